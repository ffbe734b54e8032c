"""The shape of a slate problem, as a learner sees it."""

import math
from typing import NamedTuple

MOST_COORDINATES = 100_000_000  # in a plan, and in a batch of slates
LEVELLING = 1 / 256  # how far each reward moves a learner's level, its recent mean reward


class Problem(NamedTuple):
    """K items, s slots, N policies, and rewards between `low` and `high`.

    A learner keeps `room` for that many items, at least K; past it, it is built anew.
    """

    items: int
    slots: int
    ordered: bool
    policies: int
    low: float
    high: float
    room: int = 0

    @property
    def rows(self) -> int:
        """How many rows of marginals there are."""
        return self.slots if self.ordered else 1

    @property
    def coordinates(self) -> int:
        """d: the items, or the pairs of a slot and an item."""
        return self.rows * self.items

    @property
    def weights(self) -> int:
        """M: how many weights the `mw` family keeps."""
        return self.policies or self.coordinates

    @property
    def divergence(self) -> float:
        """D: s times the relative entropy from uniform weights to the farthest comparator."""
        return self.slots * math.log(self.policies or self.coordinates / self.slots)
