"""Rewards of any scale, turned into what the filters take: counts like Poisson's.

A reward whose mean is μ is taken to have the variance φμ(top − μ), with `top` the greatest reward
so far. Clicks have φ = 1; amounts that vary and ratings that hardly do have less.
"""

from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, Ints, vector_kernel
from slatebandit.learners.forecast.tally import (
    GREATEST,
    LATER_SQUARES,
    LATER_SUM,
    ROWS,
    SCATTER,
    SQUARES,
    SUM,
    Tally,
)

DENSEST = 0.95  # no mean counts as nearer to the top than this share of it
LEAST_NOISE = 1e-3  # of rare rewards' φ: even rewards that never vary leave some doubt


class Evidence(NamedTuple):
    """One renewal's feedback, by the tally's rows. The mean of `clicks` is rate × `exposure`."""

    item: Ints
    clicks: Floats
    exposure: Floats


def new_evidence(capacity: int) -> Evidence:
    """Return room for a renewal's feedback."""
    return Evidence(np.zeros(capacity, np.int64), np.zeros(capacity), np.zeros(capacity))


@vector_kernel
def dispersion(moments: Floats) -> float:
    """Return φ, from how rewards scatter within a cell of the tally.

    μ(top − μ) is the variance plus the mean of r(top − r). The prior is one reward's worth of the
    φ that rare rewards have.
    """
    top, unit = moments[GREATEST], moments[SQUARES] / moments[SUM]
    slack = max(0.0, top * moments[LATER_SUM] - moments[LATER_SQUARES])
    phi = (moments[SCATTER] + unit * unit) / (moments[SCATTER] + slack + unit * top)
    return max(phi, LEAST_NOISE * unit / top)


@vector_kernel
def weigh(
    tally: Tally, seen: Evidence, a: Floats, mean: Floats, surprise: float, phi: float
) -> None:
    """Divide each cell of the tally by its variance over its mean, and sum the rows into `seen`."""
    top = tally.moments[GREATEST]
    for r in range(tally.counts[ROWS]):
        j = seen.item[r] = tally.item[r]
        seen.clicks[r] = seen.exposure[r] = 0.0
        for i in range(len(a)):
            weight = 1.0 / (phi * (top - min(DENSEST * top, surprise * a[i] * mean[j])))
            tally.impressions[r, i] *= weight
            tally.rewards[r, i] *= weight
            seen.clicks[r] += tally.rewards[r, i]
            seen.exposure[r] += a[i] * tally.impressions[r, i]
