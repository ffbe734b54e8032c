"""What the tests of the ledger share."""

import asyncio
import csv
import functools
import io
from contextlib import asynccontextmanager

from slatebandit.service.engine import Engine

ITEMS = ["mars", "tennis", "rates", "opera", 7]
SETTINGS = {"items": ITEMS, "slots": 3, "window_seconds": 10}


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 300))

    return run


@asynccontextmanager
async def serving(db, clock, *, snapshots=True, **settings):
    """Open an engine with the bandit "news". Without `snapshots`, it stops as if it had crashed."""
    engine = await Engine.open(db, clock=clock)
    try:
        await engine.create("news", SETTINGS | settings)
        yield engine
    finally:
        if not snapshots:
            for book in engine._books.values():
                book.saved = book.head
        await engine.close()


async def exported(engine, name="news"):
    return "".join([text async for text in await engine.export(name)])


async def logged(engine):
    """Return each closed round's items and rewards, in slot order. A repeat would lengthen them."""
    rounds = {}
    for row in csv.DictReader(io.StringIO(await exported(engine))):
        items, rewards = rounds.setdefault(row["round"], ([], []))
        items.append(row["item"])
        rewards.append(float(row["reward"]))
    return rounds


async def settled(engine):
    """Return the status once no round is pending."""
    while (status := await engine.status("news")).pending:
        pass
    return status
