"""What a bandit believes of its items and slots."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from slatebandit.jit import Floats
from slatebandit.slate import Id

_Z = NormalDist().inv_cdf(0.975)
_LISTED = 10


@dataclass(frozen=True, eq=False)
class Estimates:
    """The arrays follow `items`, but for `attention`. Printing it lists the best items.

    Attributes:
        items: The ids, as in `SlateBandit.items`.
        reward: Each item's estimated mean reward, now, in the slot with the most attention.
        low: The lower end of a 95% interval for `reward`.
        high: Its upper end. Until any reward has come, the interval is all of `reward_range`.
        share: The share of all slots that each item gets now. These sum to 1.
        attention: For each slot, what an item earns there as a share of what it earns in the
            best. It is 1 everywhere for unordered slates.
    """

    items: tuple[Id, ...]
    reward: Floats
    low: Floats
    high: Floats
    share: Floats
    attention: Floats

    def __repr__(self) -> str:
        best = np.argsort(-self.reward, kind="stable")[:_LISTED]
        names = [repr(self.items[j]) for j in best]
        width = max(map(len, ["item", *names]))
        lines = [f"{'item':{width}} {'reward':>9} {'low':>9} {'high':>9} {'share':>6}"]
        for name, j in zip(names, best, strict=True):
            numbers = " ".join(f"{values[j]:9.3g}" for values in (self.reward, self.low, self.high))
            lines.append(f"{name:{width}} {numbers} {self.share[j]:6.1%}")
        if len(self.items) > _LISTED:
            lines.append(f"and {len(self.items) - _LISTED:,} more")
        return "\n".join([*lines, "attention: " + " ".join(f"{a:.2f}" for a in self.attention)])


def with_interval(mean: Floats, variance: Floats, low: float, high: float) -> list[Floats]:
    """Return gamma beliefs on [0, 1] as their means and central 95%, on the scale of the rewards.

    The quantiles are Wilson and Hilferty's. A belief of NaN stands for no knowledge.
    """
    spread = variance / (9 * mean**2)
    ends = [mean * (1 - spread + z * np.sqrt(spread)) ** 3 for z in (-_Z, _Z)]
    known = (
        np.nan_to_num(mean),
        np.nan_to_num(ends[0]),
        np.nan_to_num(np.maximum(mean, ends[1]), nan=1),
    )
    return [low + (high - low) * np.clip(values, 0, 1) for values in known]
