"""A target policy's intervals, from a running summary of fixed size."""

import math
from typing import Self

import msgspec

from slatebandit.evaluation.sequence import Sums
from slatebandit.jit import Floats

Interval = tuple[float, float]
MOST_GROWTH = 1e6  # a forecast of more traffic than this many logs says nothing


class Evidence(msgspec.Struct, frozen=True):
    """What rounds say of one target, with rewards r in [0, 1] and weights w = target / logged.

    It is plain data, which `msgspec.json` can store, and batches of any size give the same sums.
    Items that the log could not show only lower the means of all four sums, so the bounds that
    come from them hold without any claim of support.

    >>> import numpy as np
    >>> ones, clicks = np.ones(1000), np.tile([0.0, 1.0], 500)
    >>> evidence = Evidence().after(weight=ones, weighted=clicks, earned=clicks, size=ones)
    >>> [round(end, 2) for end in evidence.value(alpha=0.05)]
    [0.44, 0.56]
    """

    hits: Sums = Sums(1)  # of w·r, whose mean is the target's value
    misses: Sums = Sums(1)  # of w·(1 − r): 1 less that value
    gains: Sums = Sums(2)  # of w·r + 1 − r: 1 plus the target's lead over the logger
    losses: Sums = Sums(2)  # of w·(1 − r) + r: 1 less that lead

    def after(self, *, weight: Floats, weighted: Floats, earned: Floats, size: Floats) -> Self:
        """Return the evidence with later rounds.

        The arrays hold each round's sums of w, w·r, r and 1 over the slots seen, divided by the
        most slots that a round can have.
        """
        missed = weight - weighted
        return type(self)(
            self.hits.after(weighted, size),
            self.misses.after(missed, size),
            self.gains.after(weighted + size - earned, size),
            self.losses.after(missed + earned, size),
        )

    def value(self, alpha: float, most_weight: float = math.inf) -> Interval:
        """Return an interval for the target's mean reward of a slot, over the rounds so far.

        It ever misses with chance at most `alpha`. `most_weight` narrows it from above, and must
        bound w for every item that the target may show, whether or not it was drawn.
        """
        return _interval(self.hits, self.misses, alpha, most_weight)

    def difference(self, alpha: float, most_weight: float = math.inf) -> Interval:
        """Return the like interval for the target's mean less the logging policy's."""
        low, high = _interval(self.gains, self.losses, alpha, most_weight + 1)
        return low - 1, high - 1

    def growth_to_tell(self, alpha: float, most_weight: float, untried: float) -> float | None:
        """Return by what factor the log must grow for `difference` to leave out 0, if any will do.

        This is a forecast: it takes the self-normalised estimate for the truth, on the share of
        the target that is not `untried`.
        """
        size, weight = self.hits.size, self.hits.total + self.misses.total
        if not weight:
            return None
        logged = 1 - (self.gains.total - self.hits.total) / size
        lead = (1 - untried) * self.hits.total / weight - logged
        growth = 1.0
        while (growth := growth * 1.1) < MOST_GROWTH:
            gains, losses = (
                Sums(2, growth * size, growth * size * mean, growth * sums.spread)
                for sums, mean in ((self.gains, 1 + lead), (self.losses, 1 - lead - untried))
            )
            low, high = Evidence(gains=gains, losses=losses).difference(alpha, most_weight)
            if low > 0 or high < 0:
                return growth
        return None


def _interval(sums: Sums, opposite: Sums, alpha: float, most: float) -> Interval:
    """Spend half of `alpha` below, and a quarter on each of the two bounds from above."""
    low = sums.lower(alpha / 2)
    high = min(sums.top - opposite.lower(alpha / 4), sums.upper(alpha / 4, most))
    return min(low, high), max(low, high)
