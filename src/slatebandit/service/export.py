"""Reads closed rounds back from the ledger, as the CSV that `evaluate` reads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from slatebandit.service.entries import Entry, decode_entry
from slatebandit.service.store import Rows
from slatebandit.slate import Slate
from slatebandit.window import Held, as_learnt

CHUNK = 2_000  # rounds

Line = tuple[Slate, list[float | None], float]


async def as_csv(
    read: Callable[[int, int], Awaitable[Rows]], head: int, totals: bool
) -> AsyncIterator[str]:
    """Yield the header, and then the rounds that entries up to `head` closed, in that order.

    `totals` stand on each row of their slate under a name of their own, so that nothing takes
    them for the rewards of slots.
    """
    from slatebandit.logs.writing import CSV_HEADER, rounds_to_csv  # polars is slow to import

    yield CSV_HEADER.replace("reward", "slate_total") if totals else CSV_HEADER
    lines: list[Line] = []
    openings: dict[int, bytes] = {}
    first, covered = 1, range(0)
    while rows := await read(first, head):
        first = rows[-1][0] + 1
        for number, held in [closing for _, row in rows for closing in decode_entry(row).closings]:
            # Rounds close in nearly the order of their opening, so one page serves many closings.
            if number not in covered:
                openings = dict(await read(number, head))
                covered = range(number, max(openings, default=head) + 1)
            if number not in openings:  # the operator deleted it
                continue
            for line in _lines(decode_entry(openings[number]), held, totals):
                lines.append(line)
                if len(lines) == CHUNK:
                    yield await asyncio.to_thread(rounds_to_csv, lines)
                    lines = []
    if lines:
        yield await asyncio.to_thread(rounds_to_csv, lines)


def _lines(opening: Entry, held: Held, totals: bool) -> Iterator[Line]:
    for slate in opening.decisions or ():
        slots = len(slate.items)
        rewards = held.get(slate.id) or (0.0,) * slots
        if totals:
            rewards = (rewards[0],) * slots
        yield slate, as_learnt(rewards), opening.time
