"""A bank of filters, each with a gamma belief about every item and its own idea of change.

Time is counted in clicks a slot, so no constant has a unit. Evidence comes as `clicks` and
`exposure`, scaled so that `clicks` is like a Poisson count with mean `rate * exposure`.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, vector_kernel
from slatebandit.learners.forecast.evidence import Evidence

# A filter's share of the switches. Then, for each click a slot: the chance that an item's rate is
# drawn anew from the catalogue; the chance that it is drawn from the item's own past; the variance
# of a factor common to all rates.
SHARE, REDRAW, RELAPSE, WANDER = range(4)
BANK = np.array(
    [
        (0.0, 0.0, 0.0, 0.0),  # STILL: nothing has ever changed, so its beliefs are the history's
        (2.0, 0.0, 0.0, 0.0),  # nothing changes for now
        *((2.0, 7e-3 / 4**k, 0.0, 0.0) for k in range(6)),  # tastes change, at six speeds
        (1.0, 5e-4, 1e-2, 0.0),  # items have good and bad days
        (1.0, 1e-4, 2e-3, 0.0),
        (1.0, 0.0, 0.0, 7e-4),  # all rates rise and fall together, as by day and night
        (1.0, 0.0, 0.0, 9e-5),
        (1.0, 0.0, 0.0, 0.0),  # SHIFT: one amount is added to all rates, as by a robot's clicks
    ]
)
BANK[:, SHARE] /= BANK[:, SHARE].sum()
FILTERS = len(BANK)
STILL, SHIFT = 0, FILTERS - 1
FAITH = 0.5  # STILL's first weight
LEAK = 0.15  # how readily STILL gives way, beside the other filters
LEAST_WEIGHT = 1e-100  # STILL's; subnormal numbers are slow
WIDEST = 1.5  # the catalogue's variance over its squared mean: a few hits must not inflate it
SHIFT_COST = 3.0  # in log likelihood, so that the shift wins only when it is plain
LEAST_SHAPE = 0.02  # of a shifted belief, which keeps its mean above 0
TRUST = 0.7  # the power of the likelihood: no filter is quite right, so none should win too soon


class Filters(NamedTuple):
    """The beliefs, and their consensus."""

    means: Floats  # (FILTERS, capacity)
    variances: Floats  # (FILTERS, capacity)
    weight: Floats  # (FILTERS,) sums to 1
    doubt: Floats  # (FILTERS,) the variance of the factor common to all rates
    gain: Floats  # (FILTERS,) scratch: that factor
    fit: Floats  # (FILTERS,) scratch: log weights
    mean: Floats  # (capacity,)
    variance: Floats  # (capacity,)


def new_filters(capacity: int) -> Filters:
    """Return filters that hold all items alike."""
    return Filters(
        means=np.ones((FILTERS, capacity)),
        variances=np.ones((FILTERS, capacity)),
        weight=np.append(FAITH, (1 - FAITH) * BANK[1:, SHARE]),
        doubt=np.ones(FILTERS),
        gain=np.ones(FILTERS),
        fit=np.zeros(FILTERS),
        mean=np.ones(capacity),
        variance=np.ones(capacity),
    )


@vector_kernel
def believe(bank: Filters, item: int, mean: float, variance: float) -> None:
    """Give every filter one belief about an item."""
    bank.mean[item], bank.variance[item] = mean, variance
    for f in range(FILTERS):
        bank.means[f, item], bank.variances[f, item] = mean, variance


@vector_kernel
def shift(bank: Filters, items: int, seen: Evidence, rows: int) -> float:
    """Add to the shift filter's rates what explains the clicks; return the log likelihood."""
    m, v = bank.means[SHIFT], bank.variances[SHIFT]
    clicks = expected = exposure = 0.0
    for r in range(rows):
        clicks += seen.clicks[r]
        exposure += seen.exposure[r]
        expected += seen.exposure[r] * m[seen.item[r]]
    step = (clicks - expected) / exposure
    for j in range(items):
        m[j] = max(m[j] + step, sqrt(LEAST_SHAPE * v[j]))
    bank.doubt[SHIFT] = 1.0 / (1.0 + clicks)
    return -SHIFT_COST - 0.5 * log(1.0 + clicks)


@vector_kernel
def observe(bank: Filters, items: int, seen: Evidence, rows: int, surprise: float) -> float:
    """Update beliefs and weights by Bayes' rule; return the factor by which all rates moved.

    `surprise` is the clicks heard over the clicks expected.
    """
    shifted = shift(bank, items, seen, rows)
    best = -np.inf
    for f in range(FILTERS):
        m, v, doubt = bank.means[f], bank.variances[f], bank.doubt[f]
        # The common factor. An item speaks of it only as far as its own rate is known.
        heard = expected = 1.0 / doubt
        for r in range(rows):
            j = seen.item[r]
            known = m[j] / (m[j] + surprise * seen.exposure[r] * v[j])
            heard += known * seen.clicks[r]
            expected += known * seen.exposure[r] * m[j]
        gain = heard / expected
        fit = (log(gain) - gain + 1.0) / doubt - 0.5 * log(doubt * heard)
        bank.doubt[f] = 1.0 / heard
        for j in range(items):
            m[j] *= gain
            v[j] *= gain * gain
        # Each item. The fit is the negative binomial's, with Gosper's form of the gamma function.
        for r in range(rows):
            j, clicks = seen.item[r], seen.clicks[r]
            prior = m[j] / v[j]
            before, scale = m[j] * prior, 1.0 / (prior + seen.exposure[r])
            after = before + clicks
            m[j] = after * scale
            v[j] = m[j] * scale
            fit += before * log(prior * scale)
            if clicks > 0.0:
                fit += (before - 1.0) * log(after / before) + clicks * log(m[j])
                fit += 0.5 * log((after + 1 / 6) / (before + 1 / 6))
        bank.fit[f] = TRUST * (fit + shifted * (f == SHIFT)) + log(bank.weight[f])
        best = max(best, bank.fit[f])
        bank.gain[f] = gain
    total = moved = 0.0
    for f in range(FILTERS):
        bank.weight[f] = exp(bank.fit[f] - best)
        total += bank.weight[f]
    for f in range(FILTERS):
        bank.weight[f] /= total
        moved += bank.weight[f] * bank.gain[f]
    return moved


@vector_kernel
def pool(bank: Filters, items: int) -> None:
    """Set the consensus to the mean and variance of the weighted filters."""
    mean, variance = bank.mean, bank.variance
    for j in range(items):
        mean[j] = variance[j] = 0.0
    for f in range(FILTERS):
        m, weight = bank.means[f], bank.weight[f]
        for j in range(items):
            mean[j] += weight * m[j]
    for f in range(FILTERS):
        m, v, weight = bank.means[f], bank.variances[f], bank.weight[f]
        for j in range(items):
            variance[j] += weight * (v[j] + (m[j] - mean[j]) ** 2)


@vector_kernel
def survey(bank: Filters, items: int) -> tuple[float, float, float]:
    """Return the mean and variance of the catalogue's rates, and how fast knowledge is lost."""
    mean = square = change = 0.0
    for j in range(items):
        mean += bank.mean[j] / items
        square += (bank.variance[j] + bank.mean[j] ** 2) / items
    for f in range(FILTERS):
        change += bank.weight[f] * BANK[f, REDRAW] / 2  # an item drawn anew can still be shown
    return mean, min(WIDEST * mean**2, square - mean**2), change


@vector_kernel
def blend(m: float, v: float, share: float, other_m: float, other_v: float) -> tuple[float, float]:
    """Return the mean and variance of a belief that is replaced by another with chance `share`."""
    gap, rest = other_m - m, max(0.0, 1.0 - share)  # no term is negative, whatever the rounding
    return rest * m + share * other_m, rest * v + share * (other_v + rest * gap * gap)


@vector_kernel
def age(
    bank: Filters,
    items: int,
    elapsed: float,
    switch: float,
    catalogue: tuple[float, float],
    past: tuple[Floats, Floats],
) -> None:
    """Let time pass, in which the right filter gives way to any other with chance `switch`.

    `catalogue` and `past` are the means and variances from which rates are drawn anew.
    """
    mean, variance = bank.mean, bank.variance
    doubt = 0.0
    for f in range(FILTERS):
        doubt += bank.weight[f] * bank.doubt[f]
    moving = 1.0 - (1.0 - LEAK) * bank.weight[STILL]
    bank.weight[STILL] = max(bank.weight[STILL] * (1.0 - LEAK * switch), LEAST_WEIGHT)
    for f in range(1, FILTERS):
        m, v = bank.means[f], bank.variances[f]
        bank.weight[f] += switch * (moving * BANK[f, SHARE] - bank.weight[f])
        inherited = moving * switch * BANK[f, SHARE] / bank.weight[f]
        bank.doubt[f] += inherited * (doubt - bank.doubt[f]) + BANK[f, WANDER] * elapsed
        redrawn = 1.0 - exp(-BANK[f, REDRAW] * elapsed)
        for j in range(items):
            mixed_m, mixed_v = blend(m[j], v[j], inherited, mean[j], variance[j])
            m[j], v[j] = blend(mixed_m, mixed_v, redrawn, catalogue[0], catalogue[1])
        if BANK[f, RELAPSE] > 0.0:
            relapsed = 1.0 - exp(-BANK[f, RELAPSE] * elapsed)
            for j in range(items):
                m[j], v[j] = blend(m[j], v[j], relapsed, past[0][j], past[1][j])
