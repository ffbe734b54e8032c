"""The forecaster's state, and the order in which its parts act on it."""

from math import exp
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, vector_kernel
from slatebandit.learners.forecast.attention import Attention, attend, draw_orders, new_attention
from slatebandit.learners.forecast.evidence import Evidence, dispersion, new_evidence, weigh
from slatebandit.learners.forecast.filters import (
    FILTERS,
    STILL,
    Filters,
    age,
    believe,
    new_filters,
    observe,
    pool,
    survey,
)
from slatebandit.learners.forecast.history import (
    CENTRE,
    SPANS,
    History,
    new_history,
    recall,
    remember,
    settle,
)
from slatebandit.learners.forecast.newcomers import (
    ADDED,
    NEW_SPREAD,
    RATE,
    TRIAL,
    Newcomers,
    new_newcomers,
    try_out,
)
from slatebandit.learners.forecast.optimism import HORIZON, appraise, foresee
from slatebandit.learners.forecast.tally import (
    GREATEST,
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
LAG = 3  # the rounds that feedback has lately taken

FEW_CLICKS = 10.0  # fewer say little about the level of the rates
FAINTEST = 1e-100  # rewards whose squares sum to less would underflow the variances
FIRST_SPREAD = 0.75  # an item's variance over its squared mean, when the filters start
SWITCHING = 0.8  # changes of the right filter, each time the clock grows e-fold


class Forecaster(NamedTuple):
    """The live items are the first columns of every array whose length is the capacity."""

    tally: Tally
    evidence: Evidence  # scratch
    filters: Filters
    history: History
    newcomers: Newcomers
    attention: Attention
    scalars: Floats
    outlook: Floats
    score: Floats  # (capacity,) with `steepness`, all that a plan needs
    steepness: Floats  # (capacity,)


def new_forecaster(capacity: int, slots: int, *, ordered: bool) -> Forecaster:
    """Return a forecaster whose plan is uniform, over any number of items up to `capacity`."""
    columns = slots if ordered else 1
    return Forecaster(
        tally=new_tally(capacity, columns),
        evidence=new_evidence(capacity),
        filters=new_filters(capacity),
        history=new_history(capacity),
        newcomers=new_newcomers(capacity),
        attention=new_attention(capacity, columns),
        scalars=np.zeros(4),
        outlook=np.zeros(4),
        score=np.ones(capacity),
        steepness=np.ones(capacity),
    )


@vector_kernel
def sketch(tally: Tally, items: int, unit: float, mean: Floats, variance: Floats) -> float:
    """Write beliefs from the whole tally, with its mean as one click of prior; return that mean."""
    views = 0.0
    for r in range(tally.counts[ROWS]):
        for i in range(tally.rewards.shape[1]):
            views += tally.impressions[r, i]
    rate = tally.moments[SUM] / max(1.0, views)
    for j in range(items):
        clicks, exposure = 1.0, 1.0 / rate
        if tally.row[j] >= 0:
            for i in range(tally.rewards.shape[1]):
                clicks += tally.rewards[tally.row[j], i] / unit
                exposure += tally.impressions[tally.row[j], i] / unit
        mean[j], variance[j] = clicks / exposure, clicks / exposure**2
    return rate


@vector_kernel
def renew(state: Forecaster, items: int, slots: int) -> None:
    """Learn from the tally, and set the scores, the steepnesses and the orders of the slots."""
    tally, seen, bank, history, newcomers, attention, scalars, outlook, score, steepness = state
    rows, a = tally.counts[ROWS], attention.of_slot
    tally.counts[ROUNDS] += tally.counts[PENDING]
    tally.counts[PENDING] = 0
    scalars[RENEWALS] += 1
    if rows == 0 or tally.moments[SQUARES] < FAINTEST:
        return
    unit = tally.moments[SQUARES] / tally.moments[SUM]  # the reward that counts as one click

    if scalars[CLOCK] == 0.0:  # the tally is kept until it holds enough to start the filters
        rate = newcomers.record[RATE] = sketch(tally, items, unit, bank.mean, bank.variance)
        foresee(outlook, max(1, tally.counts[ROUNDS]) / unit, 0.0, 0.0, slots / items)
        if tally.moments[SUM] >= FEW_CLICKS * unit:
            scalars[CLOCK], history.prior[CENTRE] = FEW_CLICKS, rate
            for j in range(items):
                believe(bank, j, rate, FIRST_SPREAD * rate**2)
            for f in range(FILTERS):
                bank.doubt[f] = unit / tally.moments[SUM]

    if scalars[CLOCK] > 0.0:
        heard = expected = 0.0
        for r in range(rows):
            tally.row[tally.item[r]] = -1
            for i in range(len(a)):
                views = a[i] * tally.impressions[r, i]
                scalars[VIEWS] += views / slots
                expected += views * bank.mean[tally.item[r]] / unit
                heard += tally.rewards[r, i] / unit
        surprise = (heard + FEW_CLICKS) / (expected + FEW_CLICKS)
        elapsed = surprise * expected / slots
        scalars[CLOCK] += elapsed
        aged, phi = elapsed / scalars[CLOCK], dispersion(tally.moments)

        weigh(tally, seen, a, bank.mean, surprise, phi)
        gain = observe(bank, items, seen, rows, surprise)
        if len(a) > 1:
            attend(attention, tally, seen, bank.mean, bank.variance, gain, aged)
        remember(history, items, seen, rows, exp(-aged), gain)
        tally.counts[ROWS] = 0

        pool(bank, items)
        centre, variance, change = survey(bank, items)
        try_out(newcomers, seen, rows, centre)
        recall(history, items, centre, score, steepness)  # those two are free until `appraise`
        settle(history, items, bank.means[STILL], bank.variances[STILL])
        switch = max(1.0 - exp(-SWITCHING * aged), 1e-15)
        age(bank, items, elapsed, switch, (centre, variance), (score, steepness))
        pool(bank, items)
        change += newcomers.record[ADDED] / (items * scalars[CLOCK])
        click = phi * tally.moments[GREATEST]
        foresee(outlook, scalars[VIEWS] / click, scalars[LAG] / click, change, slots / items)

    if len(a) > 1:
        draw_orders(attention, int(scalars[RENEWALS]))
    appraise(outlook, bank.mean[:items], bank.variance, score, steepness)


@vector_kernel
def add(state: Forecaster, item: int) -> None:
    """Start a new item in the first free column, `item`, from how recent new items did."""
    bank, newcomers, sources = state.filters, state.newcomers, state.attention.sources
    rate, started = newcomers.record[RATE], state.scalars[CLOCK] > 0.0
    believe(bank, item, rate, (NEW_SPREAD if started else 1.0) * rate**2)
    newcomers.trial[item] = TRIAL * started
    newcomers.record[ADDED] += started
    for span in range(SPANS):
        state.history.clicks[span, item] = state.history.exposure[span, item] = 0.0
    for i in range(sources.shape[1]):
        sources[item, i] = 1.0 / sources.shape[1]
    if state.outlook[HORIZON] > 0.0:  # until then all items keep the score that they came with
        mean, variance = bank.mean[item : item + 1], bank.variance[item:]
        appraise(state.outlook, mean, variance, state.score[item:], state.steepness[item:])


@vector_kernel
def remove(state: Forecaster, item: int, last: int) -> None:
    """Forget `item`, and move the last live item into its column."""
    bank, sources = state.filters, state.attention.sources
    drop_item(state.tally, item, last)
    for table in (bank.means, bank.variances, state.history.clicks, state.history.exposure):
        for row in range(len(table)):
            table[row, item] = table[row, last]
    for i in range(sources.shape[1]):
        sources[item, i] = sources[last, i]
    for values in (bank.mean, bank.variance, state.newcomers.trial, state.score, state.steepness):
        values[item] = values[last]


def note_lag(state: Forecaster, lag: float, rounds: int) -> None:
    """Average in the lag of the last `rounds`, over about twice its own length."""
    held = state.scalars.item(LAG)
    state.scalars[LAG] = held + (lag - held) * min(1.0, rounds / (2 * max(lag, held)))


def estimates(state: Forecaster, items: int) -> tuple[Floats, Floats, Floats]:
    """Return each item's mean reward in the best slot, its variance, and each slot's attention.

    The means and variances are NaN until a renewal has seen a reward. A variance includes the
    doubt about the best slot's attention, beside that of the slots in which the item was seen.
    """
    bank, a = state.filters, state.attention.of_slot
    top = a.max() if state.outlook[HORIZON] > 0 else np.nan
    mean = top * bank.mean[:items]
    common = bank.weight @ bank.doubt if state.scalars[CLOCK] > 0 else 0.0
    contrast = (np.arange(len(a)) == a.argmax()) - state.attention.sources[:items]
    common += (np.linalg.solve(state.attention.root, contrast.T) ** 2).sum(axis=0)
    return mean, top**2 * bank.variance[:items] + common * mean**2, a / a.max()
