"""The forecaster's state, its renewal from feedback, and its catalogue."""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, vector_kernel
from slatebandit.learners.forecast.attention import Attention, attend, draw_orders, new_attention
from slatebandit.learners.forecast.filters import (
    BANK,
    FILTERS,
    REDRAW,
    Evidence,
    Filters,
    age,
    believe,
    new_filters,
    observe,
    pool,
)
from slatebandit.learners.forecast.tally import (
    PENDING,
    ROUNDS,
    ROWS,
    SQUARES,
    SUM,
    Tally,
    drop_item,
    new_tally,
)

# Entries of `Forecaster.scalars`.
CLOCK = 0  # clicks a slot so far; 0 until the filters have started
VIEWS = 1  # impressions a slot so far, weighted by attention
RENEWALS = 2
ADDED = 3  # items added since the filters started
TRIAL_CLICKS, TRIAL_EXPOSURE = 4, 5  # of recent new items
NEW_RATE = 6  # what a new item is expected to earn
HORIZON, LASTING = 7, 8  # see `appraise`

FEW_CLICKS = 10.0  # fewer say little about the level of the rates
FAINTEST = 1e-100  # rewards whose squares sum to less would underflow the variances
DENSEST = 0.95  # no reward counts as more certain than a coin with this chance
SWITCHING = 1.0  # changes of the right filter, each time the clock grows e-fold
WIDEST = 1.5  # the catalogue's variance over its squared mean: a few hits must not inflate it
PAST_PRIOR = 1.5  # clicks' worth of the catalogue's mean in an item's past
PAST_SPREAD = 0.25  # the variance of an item's good and bad days, over its squared mean
TRIAL = 1.0  # the expected clicks during which an item counts as new
TRIALS_KEPT = 30.0  # the clicks' worth of trials on which the next new item is judged
NEW_SPREAD = 0.5  # a new item's variance over its squared mean
OPTIMISM = 0.78  # in standard deviations, for an item that was always shown
REACH = 3.2  # standard deviations below the bar, where an item's chance ends
FLEETING = 2e-3  # the rate of change at which exploring loses half of what it can lose
LEAST_LASTING = 1 / 4  # the share of the variance still explored under the fastest change


class Forecaster(NamedTuple):
    """The live items are the first columns of every array whose length is the capacity."""

    tally: Tally
    filters: Filters
    attention: Attention
    evidence: Evidence  # scratch
    scalars: Floats
    past_clicks: Floats  # (capacity,)
    past_exposure: Floats  # (capacity,)
    trial: Floats  # (capacity,) expected clicks until the item is no longer new
    score: Floats  # (capacity,) with `steepness`, all that a plan needs
    steepness: Floats  # (capacity,)


def new_forecaster(capacity: int, slots: int, *, ordered: bool) -> Forecaster:
    """Return a forecaster whose plan is uniform, over any number of items up to `capacity`."""
    columns = slots if ordered else 1
    tally = new_tally(capacity, columns)
    scalars = np.zeros(LASTING + 1)
    scalars[[NEW_RATE, LASTING]] = 1.0
    return Forecaster(
        tally=tally,
        filters=new_filters(capacity),
        attention=new_attention(capacity, columns),
        evidence=Evidence(np.zeros(capacity, np.int64), np.zeros(capacity), np.zeros(capacity)),
        scalars=scalars,
        past_clicks=np.zeros(capacity),
        past_exposure=np.zeros(capacity),
        trial=np.zeros(capacity),
        score=np.ones(capacity),
        steepness=np.ones(capacity),
    )


@vector_kernel
def appraise(state: Forecaster, start: int, stop: int) -> None:
    """Set the score and steepness of a range of items from the consensus.

    On the scale of square roots a count's noise does not depend on its rate. Optimism grows,
    very slowly, with all views over the item's own. Only variance that lasts is worth exploring.
    """
    mean, variance = state.filters.mean[start:stop], state.filters.variance[start:stop]
    score, steepness = state.score[start:stop], state.steepness[start:stop]
    horizon, lasting = state.scalars[HORIZON], state.scalars[LASTING]
    for j in range(stop - start):
        rarity = lasting * variance[j] / mean[j]
        deviation = sqrt(rarity) / 2
        score[j] = sqrt(mean[j]) + OPTIMISM * deviation * sqrt(sqrt(sqrt(horizon * rarity)))
        steepness[j] = 1.0 / (REACH * deviation)


@vector_kernel
def weigh(
    tally: Tally, seen: Evidence, a: Floats, mean: Floats, unit: float, surprise: float
) -> None:
    """Sum each row of the tally into `seen`, each cell divided by its variance over its mean.

    A reward that is 0 or `unit` has the variance `mean * (unit - mean)`; with the mean square
    over the mean as `unit`, so has any other, on average.
    """
    for r in range(tally.counts[ROWS]):
        j = seen.item[r] = tally.item[r]
        seen.clicks[r] = seen.exposure[r] = 0.0
        for i in range(len(a)):
            weight = 1.0 / (unit - min(DENSEST * unit, surprise * a[i] * mean[j]))
            tally.impressions[r, i] *= weight
            tally.rewards[r, i] *= weight
            seen.clicks[r] += tally.rewards[r, i]
            seen.exposure[r] += a[i] * tally.impressions[r, i]


@vector_kernel
def sketch(state: Forecaster, items: int, unit: float) -> None:
    """Set the consensus from the whole tally, with the catalogue's mean as one click of prior."""
    tally, bank = state.tally, state.filters
    views = 0.0
    for r in range(tally.counts[ROWS]):
        for i in range(tally.rewards.shape[1]):
            views += tally.impressions[r, i]
    rate = state.scalars[NEW_RATE] = tally.moments[SUM] / max(1.0, views)
    state.scalars[HORIZON] = tally.counts[ROUNDS] / unit
    for j in range(items):
        clicks, exposure = 1.0, 1.0 / rate
        if tally.row[j] >= 0:
            for i in range(tally.rewards.shape[1]):
                clicks += tally.rewards[tally.row[j], i] / unit
                exposure += tally.impressions[tally.row[j], i] / unit
        bank.mean[j], bank.variance[j] = clicks / exposure, clicks / exposure**2


@vector_kernel
def remember(state: Forecaster, items: int, kept: float, gain: float) -> None:
    """Add the evidence to each item's past and to the new items' trials, and empty the tally."""
    seen, scalars = state.evidence, state.scalars
    for j in range(items):
        state.past_clicks[j] *= kept
        state.past_exposure[j] *= kept / gain
    for r in range(state.tally.counts[ROWS]):
        j, clicks, exposure = seen.item[r], seen.clicks[r], seen.exposure[r]
        state.tally.row[j] = -1
        state.past_clicks[j] += clicks
        state.past_exposure[j] += exposure
        if state.trial[j] > 0.0:
            # Trials are equally long, or the items that did well would outweigh the rest.
            expected = exposure * scalars[NEW_RATE]
            share = min(1.0, state.trial[j] / expected)
            state.trial[j] -= expected
            fading = 1.0 + share * expected / TRIALS_KEPT
            scalars[TRIAL_CLICKS] = (scalars[TRIAL_CLICKS] + share * clicks) / fading
            scalars[TRIAL_EXPOSURE] = (scalars[TRIAL_EXPOSURE] + share * exposure) / fading
    state.tally.counts[ROWS] = 0


@vector_kernel
def look_ahead(state: Forecaster, items: int, elapsed: float) -> None:
    """Carry the filters over `elapsed` clicks a slot, and judge how long knowledge lasts."""
    bank, scalars = state.filters, state.scalars
    pool(bank, items)
    mean = square = 0.0
    for j in range(items):
        mean += bank.mean[j] / items
        square += (bank.variance[j] + bank.mean[j] ** 2) / items
    catalogue = mean, min(WIDEST * mean**2, square - mean**2)
    scalars[NEW_RATE] = (scalars[TRIAL_CLICKS] + 1.0) / (scalars[TRIAL_EXPOSURE] + 1.0 / mean)
    past_mean, past_variance = state.score, state.steepness  # free until `appraise`
    for j in range(items):
        scale = 1.0 / (state.past_exposure[j] + PAST_PRIOR / mean)
        past_mean[j] = (state.past_clicks[j] + PAST_PRIOR) * scale
        past_variance[j] = past_mean[j] * (scale + PAST_SPREAD * (past_mean[j] + scale))
    switch = 1.0 - exp(-SWITCHING * elapsed / scalars[CLOCK])
    age(bank, items, elapsed, max(switch, 1e-15), catalogue, (past_mean, past_variance))
    pool(bank, items)
    change = scalars[ADDED] / (items * scalars[CLOCK])
    for f in range(FILTERS):
        change += bank.weight[f] * BANK[f, REDRAW] / 2  # an item drawn anew can still be shown
    scalars[LASTING] = (FLEETING + change) / (FLEETING + change / LEAST_LASTING)


@vector_kernel
def renew(state: Forecaster, items: int, slots: int) -> None:
    """Learn from the tally, and set the scores, the steepnesses and the orders of the slots."""
    tally, bank, scalars, a = state.tally, state.filters, state.scalars, state.attention.of_slot
    rows = tally.counts[ROWS]
    first = 0 * items  # a literal would compile each callee a second time
    tally.counts[ROUNDS] += tally.counts[PENDING]
    tally.counts[PENDING] = 0
    scalars[RENEWALS] += 1
    if rows == 0 or tally.moments[SQUARES] < FAINTEST:
        return
    unit = tally.moments[SQUARES] / tally.moments[SUM]  # the reward that counts as one click
    if scalars[CLOCK] == 0.0:
        sketch(state, items, unit)
        if tally.moments[SUM] >= FEW_CLICKS * unit:
            scalars[CLOCK] = FEW_CLICKS
            believe(bank, first, items, scalars[NEW_RATE], scalars[NEW_RATE] ** 2)
            for f in range(FILTERS):
                bank.doubt[f] = unit / tally.moments[SUM]
    if scalars[CLOCK] > 0.0:
        heard = expected = 0.0
        for r in range(rows):
            for i in range(len(a)):
                views = a[i] * tally.impressions[r, i]
                scalars[VIEWS] += views / slots
                expected += views * bank.mean[tally.item[r]] / unit
                heard += tally.rewards[r, i] / unit
        surprise = (heard + FEW_CLICKS) / (expected + FEW_CLICKS)
        elapsed = surprise * expected / slots
        scalars[CLOCK] += elapsed
        scalars[HORIZON] = scalars[VIEWS] / unit
        weigh(tally, state.evidence, a, bank.mean, unit, surprise)
        gain = observe(bank, items, state.evidence, rows, surprise)
        if len(a) > 1:
            attend(state.attention, tally, state.evidence, bank.mean, bank.variance, gain)
        remember(state, items, exp(-elapsed / scalars[CLOCK]), gain)
        look_ahead(state, items, elapsed)
    if len(a) > 1:
        draw_orders(state.attention, int(scalars[RENEWALS]))
    appraise(state, first, items)


@vector_kernel
def add(state: Forecaster, item: int) -> None:
    """Start a new item in the first free column, `item`, from how recent new items did."""
    rate, started = state.scalars[NEW_RATE], state.scalars[CLOCK] > 0.0
    believe(state.filters, item, item + 1, rate, (NEW_SPREAD if started else 1.0) * rate**2)
    state.past_clicks[item] = state.past_exposure[item] = 0.0
    state.trial[item] = TRIAL * started
    state.scalars[ADDED] += started
    sources = state.attention.sources[item]
    for i in range(len(sources)):
        sources[i] = 1.0 / len(sources)
    if state.scalars[HORIZON] > 0.0:  # until then all items keep the score that they came with
        appraise(state, item, item + 1)


@vector_kernel
def remove(state: Forecaster, item: int, last: int) -> None:
    """Forget `item`, and move the last live item into its column."""
    bank, sources = state.filters, state.attention.sources
    drop_item(state.tally, item, last)
    for f in range(FILTERS):
        bank.means[f, item] = bank.means[f, last]
        bank.variances[f, item] = bank.variances[f, last]
    for i in range(sources.shape[1]):
        sources[item, i] = sources[last, i]
    for values in (
        bank.mean,
        bank.variance,
        state.past_clicks,
        state.past_exposure,
        state.trial,
        state.score,
        state.steepness,
    ):
        values[item] = values[last]


def estimates(state: Forecaster, items: int) -> tuple[Floats, Floats, Floats]:
    """Return each item's mean reward in the best slot, its variance, and each slot's attention.

    The means and variances are NaN until a renewal has seen a reward.
    """
    bank, a = state.filters, state.attention.of_slot
    top = a.max() if state.scalars[HORIZON] > 0 else np.nan
    mean = top * bank.mean[:items]
    common = bank.weight @ bank.doubt if state.scalars[CLOCK] > 0 else 0.0
    return mean, top**2 * bank.variance[:items] + common * mean**2, a / a.max()
