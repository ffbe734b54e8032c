"""Turns one bandit's waiting requests into a ledger entry and their answers, changing nothing."""

import copy
from asyncio import Future
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from slatebandit import window as windows
from slatebandit.bandit import SlateBandit
from slatebandit.service.book import Book, edit
from slatebandit.service.entries import Change, Decisions, Entry, pack, pack_slate
from slatebandit.service.errors import Overloaded
from slatebandit.slate import Slate

MOST_CLOSED = 2_000  # beyond those that a commit opens, so that a backlog holds up no request
MOST_PENDING_BYTES = 2**30


class Choose(msgspec.Struct, gc=False):
    n: int
    contexts: Sequence[Any] | None
    rules: Mapping[str, Any] | None


class Reward(msgspec.Struct, gc=False):
    id: str
    rewards: Any


Request = Choose | Reward | Change | None  # None only waits for the bandit to be up to date
Waiting = tuple[Request, Future[Any]]


class Draft:
    """An entry in the making.

    Attributes:
        entry: What to store, or None if there is nothing.
        answers: Each request's result or refusal, to be given once `entry` is stored.
    """

    def __init__(self, book: Book, waiting: list[Waiting], now: float) -> None:
        self._book, window, entry = book, book.window, Entry(now)
        self._edited = window.bandit
        self._rows: list[bytes] = []
        self._first: Slate | None = None
        self._room = windows.MOST_PENDING - window.pending
        self._spare_bytes = MOST_PENDING_BYTES - book.pending_bytes
        self.answers: list[tuple[Future[Any], Any]] = []
        plain, counts = [], Counter[str]()
        for request, future in waiting:
            answer: Any = None
            try:
                if type(request) is Choose:
                    if future.cancelled():  # nobody would show it, and it would earn 0
                        continue
                    if request.n == 1 and request.contexts is None and not request.rules:
                        plain.append(future)
                        continue
                    answer = self._choose(request)
                elif type(request) is Reward:
                    answer = window.check(request.id, request.rewards, now, entry.rewards)
                    counts[answer.value] += 1
                elif type(request) is Change:
                    entry.changes.append(self._try(request))
            except Exception as refusal:  # it changed nothing, so the others go on
                answer = refusal
            self.answers.append((future, answer))
        if plain:
            self._choose_together(plain)
        entry.answers = dict(counts)
        waits = bool(self._rows) and not book.is_overdue(now)
        due = [] if waits else window.due(now, MOST_CLOSED + len(self._rows))
        entry.closings = [(book.numbers[batch.first], held) for batch, held in due]
        if self._first:
            entry.decisions = Decisions.of(self._first, self._rows)
        self.entry = None if entry == Entry(now) else entry

    def _choose_together(self, futures: list[Future[Any]]) -> None:
        try:
            slates = self._choose(Choose(len(futures), None, None))
        except (ValueError, Overloaded) as refusal:
            self.answers += [(future, copy.copy(refusal)) for future in futures]
        else:
            self.answers += [(future, [s]) for future, s in zip(futures, slates, strict=True)]

    def _choose(self, request: Choose) -> list[Slate]:
        if request.n > self._room or self._spare_bytes <= 0:
            raise Overloaded(
                f"a bandit holds at most {windows.MOST_PENDING:,} pending rounds, in "
                f"{MOST_PENDING_BYTES:,} bytes; wait for some to close, or use a shorter window"
            )
        window, rules = self._book.window, request.rules or {}
        slates = list(window.draw(len(self._rows), request.n, request.contexts, **rules))
        rows = list(map(pack_slate, slates))
        self._first = self._first or next(iter(slates), None)
        self._rows += rows
        self._room -= len(rows)
        self._spare_bytes -= sum(map(len, rows))
        return slates

    def _try(self, change: Change) -> Change:
        """Make a change to a copy, in the form that other replicas will read."""
        stored = msgspec.msgpack.decode(pack("the change", astuple(change)), type=Change)
        trial: SlateBandit = copy.copy(self._edited)
        edit(trial, stored)
        self._edited = trial
        return stored
