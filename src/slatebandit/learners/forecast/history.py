"""Each item's clicks and exposure so far, and the catalogue's prior that is fitted to them."""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, vector_kernel
from slatebandit.learners.forecast.evidence import Evidence

EVER, LATELY, SPANS = range(3)  # rows of the counts: all evidence alike; the older counting less
CENTRE, SPREAD = range(2)  # in `prior`: the mean rate, and the variance over its square

CAUTION = 1.5  # standard errors added to the fitted spread: too narrow a prior overlooks hits
BROADEST = 2.0  # a spread beyond it comes from a few hits, and says little of the rest
NARROWEST = 1e-8
LONGEST_STEP = 0.5  # of the prior's logarithms
PAST_PRIOR = 1.5  # clicks' worth of the catalogue's mean in an item's past
PAST_SPREAD = 0.23  # the variance of an item's good and bad days, over its squared mean


class History(NamedTuple):
    """Exposure is kept at today's level of the rates."""

    clicks: Floats  # (SPANS, capacity)
    exposure: Floats  # (SPANS, capacity)
    prior: Floats


def new_history(capacity: int) -> History:
    """Return an empty history."""
    return History(np.zeros((SPANS, capacity)), np.zeros((SPANS, capacity)), np.ones(2))


@vector_kernel
def remember(
    history: History, items: int, seen: Evidence, rows: int, kept: float, gain: float
) -> None:
    """Add a renewal's evidence, after all rates have moved by the factor `gain`."""
    history.prior[CENTRE] *= gain
    for span in range(SPANS):
        clicks, exposure = history.clicks[span], history.exposure[span]
        share = kept if span == LATELY else 1.0
        for j in range(items):
            clicks[j] *= share
            exposure[j] *= share / gain
        for r in range(rows):
            clicks[seen.item[r]] += seen.clicks[r]
            exposure[seen.item[r]] += seen.exposure[r]


@vector_kernel
def settle(history: History, items: int, mean: Floats, variance: Floats) -> None:
    """Write the beliefs that hold if nothing ever changes, and fit their prior one step further.

    Under the right prior the beliefs, pooled, have its mean and variance, however the items were
    chosen. The step is Fisher scoring on those two equations.
    """
    clicks, exposure, prior = history.clicks[EVER], history.exposure[EVER], history.prior
    centre, shape = prior[CENTRE], 1.0 / prior[SPREAD]
    gaps = squares = known = known_squared = 0.0
    for j in range(items):
        scale = 1.0 / (exposure[j] + shape / centre)
        m = mean[j] = (clicks[j] + shape) * scale
        variance[j] = m * scale
        gaps += m / centre - 1.0
        squares += (m * scale + (m - centre) ** 2) * shape / centre**2 - 1.0
        known += exposure[j] * scale
        known_squared += (exposure[j] * scale) ** 2
    widening = (squares + CAUTION * sqrt(2 * known_squared)) / (known_squared + 1.0)
    prior[CENTRE] *= exp(min(max(gaps / (known + 1.0), -LONGEST_STEP), LONGEST_STEP))
    spread = exp(min(max(widening, -LONGEST_STEP), LONGEST_STEP)) / shape
    prior[SPREAD] = min(max(spread, NARROWEST), BROADEST)


@vector_kernel
def recall(history: History, items: int, centre: float, mean: Floats, variance: Floats) -> None:
    """Write the beliefs about a day drawn from each item's past."""
    clicks, exposure = history.clicks[LATELY], history.exposure[LATELY]
    for j in range(items):
        scale = 1.0 / (exposure[j] + PAST_PRIOR / centre)
        mean[j] = (clicks[j] + PAST_PRIOR) * scale
        variance[j] = mean[j] * (scale + PAST_SPREAD * (mean[j] + scale))
