"""The evidence on each weight, in a hashed table of fixed size, remembered at three speeds.

Evidence is a Gaussian likelihood, kept apart from the prior: with `pull` g and `information` h,
a prior variance p gives the variance p/(1 + hp) and g times that as the mean. So a change of
prior applies at once to all that was ever seen.
"""

import numpy as np
from numpy.typing import NDArray

from slatebandit.jit import Floats, Ints, vector_kernel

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
    """Return a key's row, or an empty one. No key takes its second row while its first is free."""
    first, second, tag = _homes(key)
    held = cells[first, TAG]
    if held * (held - tag) == 0:  # one branch, and a predictable one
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
def _kept(time: float, speed: int, now: float) -> float:
    """Return the share of a weight that has lasted since its evidence was aged, at `time`."""
    return 1 / (1 + DRIFTS[speed] * max(0.0, now - time))


@vector_kernel
def aged(pull: float, information: float, kept: float, prior: float) -> tuple[float, float]:
    """Return a weight's mean and variance, which return to the prior's as less of it is `kept`."""
    variance = posterior(pull, information, prior)
    return kept * variance * pull, prior + kept * kept * (variance - prior)


@vector_kernel
def belief(cells: Cells, row: int, speed: int, prior: float, now: float) -> tuple[float, float]:
    """Return the mean and variance of a row's weight."""
    kept = _kept(cells[row, TIME], speed, now)
    return aged(cells[row, PULL + speed], cells[row, INFORMATION + speed], kept, prior)


@vector_kernel
def gather(cells: Cells, key: int, keys: Ints, speed: int, now: float, found: Floats) -> None:
    """Fill the rows of `found` with the first arguments of `aged`, for `key` plus each of `keys`.

    With the look-ups done apart, the arithmetic runs on vector units.
    """
    pull, information, kept = found[0], found[1], found[2]
    for j in range(len(keys)):
        row = cells[np.uint64(find(cells, key + keys[j]))]
        pull[j], kept[j] = row[np.uint64(PULL + speed)], row[TIME]
        information[j] = row[np.uint64(INFORMATION + speed)]
    for j in range(len(keys)):
        kept[j] = _kept(kept[j], speed, now)


@vector_kernel
def unsettled(cells: Cells, row: int, speed: int, prior: float, now: float) -> float:
    """Return the share of a weight's mean that still comes from the prior."""
    kept = _kept(cells[row, TIME], speed, now)
    known = cells[row, INFORMATION + speed]
    return 1 - kept * kept * known * posterior(cells[row, PULL + speed], known, prior)


@vector_kernel
def claim(cells: Cells, key: int, prior: float, now: float) -> int:
    """Return a key's row, aged to `now`. A new key evicts the one of two that knows less."""
    row = find(cells, key)
    if cells[row, TAG] == 0:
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
