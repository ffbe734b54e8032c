"""One learner's run through one world."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from slatebandit.jit import Floats, Ints
from slatebandit.replay.world import World


class Learner(Protocol):
    """What the runner needs. The batch that `choose_many` returns has `items`, an n × s array."""

    def choose_many(self, n: int, /) -> Any: ...
    def learn(self, slates: Any, rewards: Floats, /) -> None: ...


MakeLearner = Callable[[World, int], Learner]
"""Makes a fresh learner from a world and a seed."""


@dataclass(frozen=True)
class Run:
    """What a learner earned and showed."""

    clicks: Floats  # [period]: expected clicks of the slates shown so far
    shown: Floats  # [period, watched item]: the share of slates that held it


def play(
    make: MakeLearner,
    world: World,
    seed: np.random.SeedSequence,
    watched: Ints,
    after_period: Callable[[], None],
) -> Run:
    """Play every period, telling the learner its clicks when each ends.

    A run depends on its arguments alone, so runs may be made in any order or process.
    """
    learner_seed, audience_seed = seed.generate_state(2).tolist()
    learner, audience = make(world, learner_seed), np.random.default_rng(audience_seed)
    clicks, shown = np.empty(world.periods), np.empty((world.periods, len(watched)))
    for period in range(world.periods):
        slates = learner.choose_many(world.rounds)
        chances = world.chances(period, slates.items)
        learner.learn(slates, (audience.random(chances.shape) < chances).astype(float))
        clicks[period] = chances.sum()
        shown[period] = np.bincount(slates.items.ravel(), minlength=world.items)[watched]
        after_period()
    return Run(clicks.cumsum(), shown / world.rounds)
