"""Simulated visitors for `serve --demo`, whose tastes follow the embedded table."""

import asyncio
from contextlib import suppress
from itertools import cycle

import numpy as np

from slatebandit.service.engine import Engine, Status
from slatebandit.service.errors import ServiceError, UnknownBandit

NAME, SLOTS, WINDOW_SECONDS, SEED = "demo", 5, 1, 1880
VISITORS, PAUSE_SECONDS = 100, 0.1  # that many come together, and then none for that long
VISITS_A_PERIOD = 10
KEPT_SECONDS = 300


class Audience:
    """Visitors who live through the table's periods, forwards and then backwards, for ever."""

    def __init__(self) -> None:
        # Imported here, since a service without the demo needs no reader of tables.
        from slatebandit.replay.popularity import read_popularity
        from slatebandit.replay.world import World

        table = read_popularity(None)
        world = World(table, SLOTS, ordered=True, periods=len(table.periods), rounds=1)
        self.items, self._attention = table.items, world.attention
        # Every period's best slate earns the same, so a dip in the curve is the bandit's own.
        best = np.take_along_axis(world.rates, world.best_slates, axis=1) @ world.attention
        level = world.rates * (best.mean() / best)[:, None]
        tastes = [dict(zip(table.items, rates, strict=True)) for rates in level.tolist()]
        self._tastes = cycle(t for t in tastes + tastes[::-1] for _ in range(VISITS_A_PERIOD))
        self._rng = np.random.default_rng(SEED)

    async def create(self, engine: Engine) -> None:
        """Create the bandit, in an engine that holds no other."""
        if names := await engine.names():
            raise ValueError(
                f"the demo needs an empty database, and this one holds {names[0]!r}; "
                "run it without --db"
            )
        settings = {"slots": SLOTS, "window_seconds": WINDOW_SECONDS, "seed": SEED}
        await engine.create(NAME, {"items": self.items, **settings})

    async def visit(self, engine: Engine) -> None:
        """Show slates to the next visitors, and send their clicks. None clicks an added item."""
        taste, slates = next(self._tastes), await engine.choose(NAME, VISITORS)
        rates = [[taste.get(str(item), 0) for item in slate.items] for slate in slates]
        clicks = self._rng.binomial(1, self._attention * rates).tolist()
        clicked = [(slate.id, row) for slate, row in zip(slates, clicks, strict=True) if any(row)]
        await asyncio.gather(*(engine.reward(NAME, *click) for click in clicked))


def is_demo(status: Status) -> bool:
    """Tell the demo's bandit from a user's own of the same name."""
    return (status.name, status.settings["seed"]) == (NAME, SEED)


async def run(engine: Engine) -> None:
    """Play until cancelled, or until the bandit is deleted. Old rounds are pruned on the way."""
    audience = await asyncio.to_thread(Audience)
    await audience.create(engine)
    pruned = engine.clock()
    # A newcomer may try anything on this bandit, such as removing most of its items.
    while True:
        with suppress(ServiceError, ValueError):
            try:
                await audience.visit(engine)
            except UnknownBandit:
                return
            if engine.clock() > pruned + KEPT_SECONDS:
                await engine.prune(NAME, pruned)
                pruned = engine.clock()
        await asyncio.sleep(PAUSE_SECONDS)
