"""The evidence on each weight, in a hashed table of fixed size, remembered at three speeds.

Evidence is a Gaussian likelihood, kept apart from the prior: with `pull` g and `information` h,
a prior variance p gives the variance p/(1 + hp) and g times that as the mean. So a change of
prior applies at once to all that was ever seen.
"""

import numpy as np
from numpy.typing import NDArray

from slatebandit.jit import vector_kernel

Cells = NDArray[np.float32]

DRIFTS = (0.0, 1.2e-4, 1.5e-3)  # the share of a weight that is drawn anew, for each click a slot
SPEEDS = len(DRIFTS)
TAG, TIME, PULL, INFORMATION = 0, 1, 2, 2 + SPEEDS
TAILS = 4.0  # what a weight's square adds to its prior variance
WIDE = 2.0  # the narrower priors are Gaussian: with tails they would fit, but explore too little
BITS = 20
MASK = (1 << BITS) - 1


def new_cells() -> Cells:
    """Return a table without evidence. Its last row stays empty, and stands for any absent key."""
    return np.zeros((MASK + 2, INFORMATION + SPEEDS), np.float32)


@vector_kernel
def _homes(key: int) -> tuple[int, int, np.float32]:
    """Return a key's two rows and its tag. Neighbouring keys have neighbouring rows."""
    return key & MASK, (key + (key >> BITS)) & MASK, np.float32((key >> BITS & 0x7FFFFF) + 1)


@vector_kernel
def find(cells: Cells, key: int) -> int:
    """Return a key's row, or the empty one."""
    first, second, tag = _homes(key)
    if cells[first, TAG] == tag:
        return first
    return second if cells[second, TAG] == tag else MASK + 1


@vector_kernel
def posterior(pull: float, information: float, prior: float) -> float:
    """Return a weight's variance.

    A few weights are far larger than most, so one that looks large gets a wider prior.
    """
    shrinking = (1 + prior * information) ** 2
    widened = prior * (shrinking + TAILS * (prior > WIDE) * prior * pull * pull)
    return widened / (shrinking + widened * information)


@vector_kernel
def _kept(cells: Cells, row: int, speed: int, now: float) -> float:
    """Return the share of a weight that has lasted since its evidence was last aged."""
    return 1 / (1 + DRIFTS[speed] * max(0.0, now - cells[row, TIME])) if speed else 1.0


@vector_kernel
def belief(cells: Cells, row: int, speed: int, prior: float, now: float) -> tuple[float, float]:
    """Return a weight's mean and variance, which return to the prior's as its evidence ages."""
    kept = _kept(cells, row, speed, now)
    variance = posterior(cells[row, PULL + speed], cells[row, INFORMATION + speed], prior)
    return kept * variance * cells[row, PULL + speed], prior + kept * kept * (variance - prior)


@vector_kernel
def unsettled(cells: Cells, row: int, speed: int, prior: float, now: float) -> float:
    """Return the share of a weight's mean that still comes from the prior."""
    kept = _kept(cells, row, speed, now)
    known = cells[row, INFORMATION + speed]
    return 1 - kept * kept * known * posterior(cells[row, PULL + speed], known, prior)


@vector_kernel
def claim(cells: Cells, key: int, prior: float, now: float) -> int:
    """Return a key's row, aged to `now`. A new key evicts the one of two that knows less."""
    row = find(cells, key)
    if row > MASK:
        first, second, tag = _homes(key)
        doubts = belief(cells, first, 1, 1.0, now)[1], belief(cells, second, 1, 1.0, now)[1]
        row = first if doubts[0] >= doubts[1] else second
        for entry in range(INFORMATION + SPEEDS):
            cells[row, entry] = 0
        cells[row, TAG] = tag
    age = max(0.0, np.float32(now) - cells[row, TIME])
    cells[row, TIME] = now
    for speed in range(1, SPEEDS):
        kept = 1 / (1 + DRIFTS[speed] * age)
        fading = kept / (1 + prior * cells[row, INFORMATION + speed] * (1 - kept * kept))
        cells[row, PULL + speed] *= fading
        cells[row, INFORMATION + speed] *= fading * kept
    return row
