"""One learner's run: the unit of work of `play` and of a replay."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slatebandit.geometry.checks import whole
from slatebandit.jit import Floats
from slatebandit.replay.seats import Seat, seat_of


def run_seeds(seed: int, runs: int) -> list[np.random.SeedSequence]:
    """Return a seed for each run. That of run i does not depend on how many there are."""
    return np.random.SeedSequence(whole("seed", seed, 0, most=np.inf)).spawn(runs)


class Run:
    """A fresh learner, its opponent's random numbers, and the score so far.

    A run depends on its arguments alone, so runs may be made in any order or process.
    """

    def __init__(
        self,
        make: Callable[[int], Any],
        seed: np.random.SeedSequence,
        seating: Callable[[Any, np.random.Generator], Seat] = lambda learner, _: seat_of(learner),
    ) -> None:
        learner_seed, opponent_seed = seed.generate_state(2).tolist()
        self.learner, self.rng = make(learner_seed), np.random.default_rng(opponent_seed)
        self.seat = seating(self.learner, self.rng)
        self.rounds, self.earned = 0, 0.0

    def play(self, rewards: Floats) -> np.ndarray:
        """Play a round on each of `rewards`, and return the choices."""
        choices = self.seat.play(rewards)
        self.rounds += len(rewards)
        self.earned += self.seat.earned(rewards, choices)
        return choices
