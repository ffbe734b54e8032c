"""A logistic regression on every product of a context's term and an item's.

Both sides have a constant term, and each item has a term of its own. So there are weights for an
item, for its kind, for either of them in a context, and for the context alone. Each weight has an
independent Gaussian belief.
"""

from math import exp, log, log1p
from typing import Any, NamedTuple

import numpy as np

from slatebandit.features import MOST_FEATURES
from slatebandit.jit import Floats, Ints, vector_kernel
from slatebandit.learners.context.cells import (
    INFORMATION,
    PULL,
    SPEEDS,
    Cells,
    aged,
    belief,
    claim,
    find,
    gather,
    new_cells,
    posterior,
    unsettled,
)
from slatebandit.learners.context.items import MOST_RECORDS, Items
from slatebandit.learners.context.priors import (
    CANDIDATES,
    LEVELS,
    VARIANCES,
    Priors,
    judge,
    new_priors,
    waiting,
)
from slatebandit.learners.context.terms import (
    COMMON,
    LIKENESS,
    OWN,
    PLACES,
    TERM,
    VIEWS,
    Census,
    expand,
    new_census,
    scramble,
)

# Entries of `Regression.scalars`.
SEEN, SUM, SQUARES = range(3)  # of every reward so far
CLOCK = 3  # clicks a slot; 0 until there were `FEW_CLICKS`
BASE = 4  # the log odds of the first rewards
LEAD = 5  # over the forecaster, in log likelihood

FEW_CLICKS = 3.0
FAINTEST = 1e-100  # rewards whose squares sum to less count as none
LONGEST_LEAD = 20.0  # either way, so that the other can come back
LOG_ODDS = 12.0  # the most that all weights together may add or take
MEMO = 256  # items' terms whose sums over the context are kept during one appraisal
SLOT = 0  # the context's first term; it is crossed with the constant alone
SETTLING = 40.0  # the clicks during which the base follows the mean reward
BLOCK = 256  # the items whose evidence is gathered at once
RECURRING = 30.0  # a set's member is worth exploring once it has come for so many clicks an item
SINGLE = 0.03  # the share of that wait for a term that stands alone, as a segment does
RESTLESS = 2.5  # times a drifting weight's variance: its prior is fitted to the items shown alone
WIDEST_POOL = 8.0  # a trial is worth the square of rare terms' variance, and past this its multiple
TRIAL = 1.5  # how fast an item's information ends its trial


class Scratch(NamedTuple):
    """Nothing here outlasts a call."""

    context: np.ndarray  # of TERM: the slot, the constant, then the features
    item: np.ndarray  # of TERM: the constant, its own, its likeness, then its features
    means: Floats  # (CANDIDATES,)
    profile: Floats  # (PLACES,) the context's values by `likeness`; 0 between calls
    memo_keys: Ints  # (MEMO,)
    memo: Floats  # (MEMO, 2)
    found: Floats  # (3, BLOCK) see `gather`
    slack: Floats  # by the context's terms; see `_observe`


class Regression(NamedTuple):
    """All that is learnt from rewards."""

    cells: Cells
    priors: Priors
    census: Census  # of the contexts
    scalars: Floats
    scratch: Scratch


def new_regression() -> Regression:
    """Return a regression that has seen nothing."""
    context, item = (np.zeros(3 + VIEWS * most, TERM) for most in (MOST_FEATURES, MOST_RECORDS))
    context[:2] = [(0, 1, np.inf, OWN, 0, 0), (0x1D8E4E27C47D124F, 1, np.inf, COMMON, 0, 0)]
    item[:3] = [
        (3 << 32, 1, 0, COMMON, 0, 0),
        (0, 1, 0, OWN, 0, 0),
        (5 << 32, 0, 0, LIKENESS, 0, 0),
    ]
    memo = np.zeros(MEMO, np.int64), np.zeros((MEMO, 2))
    rest = np.zeros((3, BLOCK)), np.ones(len(context))
    scratch = Scratch(context, item, np.zeros(CANDIDATES), np.zeros(PLACES), *memo, *rest)
    return Regression(new_cells(), new_priors(), new_census(), np.zeros(LEAD + 1), scratch)


@vector_kernel
def _profile(profile: Floats, context: np.ndarray, shown: float) -> None:
    """Enter a context's values in `profile`, or with 0 take them out."""
    for term in context:
        profile[term.likeness] = shown * (profile[term.likeness] + term.value)
    profile[0] = 0.0


@vector_kernel
def _likeness(profile: Floats, terms: np.ndarray) -> float:
    """Return the inner product of an item's vectors and categories with the context's."""
    total = 0.0
    for term in terms:
        total += profile[term.likeness] * term.value
    return total


@vector_kernel
def _worth(term: Any, recurring: float) -> float:
    """Return a term's square, of which half counts once it has been seen `recurring` times."""
    return term.value**2 / (1 + recurring * (1.0 if term.members > 1 else SINGLE) / term.count)


@vector_kernel
def _crossed(
    cells: Cells, chosen: Ints, context: np.ndarray, key: int, now: float, recurring: float
) -> tuple[float, float]:
    """Return the mean and variance of an item's term, summed over the context."""
    mean = variance = 0.0
    for term in context:
        choice = chosen[term.group]
        if choice > 0:
            row = find(cells, term.key + key)
            m, v = belief(cells, row, choice // LEVELS, VARIANCES[choice % LEVELS], now)
            mean += term.value * m
            variance += _worth(term, recurring) * v
    return mean, variance


@vector_kernel
def _chance(base: float, mean: float) -> float:
    return 1 / (1 + exp(-base - min(max(mean, -LOG_ODDS), LOG_ODDS)))


@vector_kernel
def appraise(
    state: Regression,
    items: Items,
    records: np.ndarray,
    columns: Ints,
    keys: Ints,
    slots: int,
    mean: Floats,
    variance: Floats,
) -> float:
    """Fill in the columns' odds of a reward, and the part of their variance worth exploring.

    `keys` are the columns' own. A rare term's variance is not worth it: it may never come again.
    But where rare terms matter, an item that has had few clicks has much to learn from them
    together, and is given a trial. Return how far they matter, from 0 to 1.
    """
    cells, chosen, scratch = state.cells, state.priors.chosen, state.scratch
    now = state.scalars[CLOCK]
    context = scratch.context[1 : 2 + expand(state.census, records, scratch.context[2:], now < 0)]
    recurring = RECURRING * len(columns) / slots * state.scalars[SEEN] / (now * slots)
    common = _crossed(cells, chosen[COMMON], context, scratch.item[0].key, now, recurring)[0]
    for j in range(len(columns)):
        mean[j], variance[j] = common, 0.0
    scattered = 0.0
    for term in context:
        choice = chosen[OWN, term.group]
        if choice > 0:
            speed, prior = choice // LEVELS, VARIANCES[choice % LEVELS]
            worth = _worth(term, recurring)
            scattered += prior * (term.value**2 - worth)
            worth *= RESTLESS if speed else 1.0
            for start in range(0, len(keys), BLOCK):
                block, value = keys[start : start + BLOCK], term.value
                gather(cells, term.key, block, speed, now, scratch.found)
                pull, information, kept = scratch.found[0], scratch.found[1], scratch.found[2]
                means, variances = mean[start:], variance[start:]
                for j in range(len(block)):
                    m, v = aged(pull[j], information[j], kept[j], prior)
                    means[j] += value * m
                    variances[j] += worth * v
    if items.terms.shape[1]:
        for entry in range(MEMO):
            scratch.memo_keys[entry] = 0
        _profile(scratch.profile, context, 1.0)
        alike = _crossed(cells, chosen[LIKENESS], context[:1], scratch.item[2].key, now, recurring)
        for j in range(len(columns)):
            terms = items.terms[columns[j]][: items.sizes[columns[j], 1]]
            mean[j] += alike[0] * _likeness(scratch.profile, terms)
            for term in terms:
                entry = (term.key >> 1) % MEMO
                if scratch.memo_keys[entry] != term.key:
                    scratch.memo_keys[entry] = term.key
                    scratch.memo[entry, 0], scratch.memo[entry, 1] = _crossed(
                        cells, chosen[term.group], context, term.key, now, recurring
                    )
                mean[j] += term.value * scratch.memo[entry, 0]
                variance[j] += term.value**2 * scratch.memo[entry, 1]
        _profile(scratch.profile, context, 0.0)
    for j in range(len(columns)):
        chance = _chance(state.scalars[BASE], mean[j])
        mean[j] = chance / (1 - chance)
        known = cells[find(cells, context[0].key + keys[j]), INFORMATION]
        variance[j] += scattered * min(scattered, WIDEST_POOL) / (1 + TRIAL * known) ** 2
        variance[j] = (variance[j] + 1e-12) * mean[j] ** 2
    return min(scattered / WIDEST_POOL, 1.0)


@vector_kernel
def curvature(chance: float, variance: float, reward: float, weight: float) -> float:
    """Return the information with which one Newton step lands on the posterior's mode.

    The curvature at the start would let a rare click throw an uncertain weight far too far.
    """
    residual, reach = reward - chance, weight * variance
    least = chance * (1 - chance)
    if abs(reach * residual) < 0.1:
        return weight * least
    low, high = 0.0, min(max(reach * residual, -LOG_ODDS), LOG_ODDS)
    for _ in range(8):
        step = (low + high) / 2
        moved = chance / (chance + (1 - chance) * exp(-step))
        low, high = (step, high) if (reward - moved) * reach / step > 1 else (low, step)
    return weight * (moved - chance) / step


@vector_kernel
def _group_end(terms: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(terms) and terms[stop].group == terms[start].group:
        stop += 1
    return stop


@vector_kernel
def _update(
    state: Regression,
    item: np.ndarray,
    context: np.ndarray,
    slack: Floats,
    heard: tuple[float, float, float, float, float],
) -> None:
    """Judge one pair of groups' priors by a reward, and add it to their weights' evidence."""
    chance, variance, information, reward, weight = heard
    cells, means, now = state.cells, state.scratch.means, state.scalars[CLOCK]
    choice = state.priors.chosen[item[0].group, context[0].group]
    prior = VARIANCES[choice % LEVELS]
    for candidate in range(len(means)):
        means[candidate] = 0.0
    for theirs in item:
        for index, ours in enumerate(context):
            x, row = ours.value * theirs.value, claim(cells, ours.key + theirs.key, prior, now)
            if theirs.group != OWN and theirs.group != LIKENESS:
                x *= slack[index]
            m, v = belief(cells, row, choice // LEVELS, prior, now)
            share = x / (1 + information * max(0.0, variance - x * x * v))
            for speed in range(SPEEDS):
                pull, known = cells[row, PULL + speed], cells[row, INFORMATION + speed]
                for level in range(LEVELS):
                    means[speed * LEVELS + level] += (
                        x * pull * posterior(pull, known, VARIANCES[level])
                    )
                cells[row, PULL + speed] += share * (
                    weight * (reward - chance) + information * x * m
                )
                cells[row, INFORMATION + speed] += share * information * x
    judge(
        state.priors,
        item[0].group,
        context[0].group,
        context[0].members,
        means,
        chance,
        reward,
        weight,
    )


@vector_kernel
def _crossings(group: int, terms: int) -> tuple[int, int]:
    """Return the range of the context's terms with which an item's group is crossed."""
    return int(group != COMMON), 2 if group == LIKENESS else terms


@vector_kernel
def _observe(
    state: Regression, item: np.ndarray, context: np.ndarray, reward: float, weight: float
) -> float:
    """Learn from one slot, and return the reward that was expected of it.

    An item's own weight comes to explain its rewards, whatever its kind's is. So shared weights
    learn only by its slack, the share that is still the prior's.
    """
    mean = variance = 0.0
    slack = state.scratch.slack
    for index, term in enumerate(context):
        choice = state.priors.chosen[OWN, term.group]
        slack[index] = 1.0
        if choice > 0:
            row, prior = find(state.cells, term.key + item[1].key), VARIANCES[choice % LEVELS]
            slack[index] = unsettled(
                state.cells, row, choice // LEVELS, prior, state.scalars[CLOCK]
            )
    for term in item:
        chosen, (first, end) = state.priors.chosen[term.group], _crossings(term.group, len(context))
        m, v = _crossed(
            state.cells, chosen, context[first:end], term.key, state.scalars[CLOCK], 0.0
        )
        mean += term.value * m
        variance += term.value**2 * v
    chance, start = _chance(state.scalars[BASE], mean), 0
    heard = chance, variance, curvature(chance, variance, reward, weight), reward, weight
    while start < len(item):
        stop, (first, end) = _group_end(item, start), _crossings(item[start].group, len(context))
        while first < end and (stop > start + 1 or item[start].value != 0):
            last = _group_end(context, first)
            if not waiting(state.priors, item[start].group, context[first].group):
                _update(state, item[start:stop], context[first:last], slack[first:last], heard)
            first = last
        start = stop
    return chance


@vector_kernel
def learn(
    state: Regression,
    items: Items,
    records: np.ndarray,
    slate: Ints,
    rewards: Floats,
    forecast: Floats,
    attention: Floats,
    expected: Floats,
) -> None:
    """Learn from one round, and compare the fit with that of the forecaster's means.

    `expected` gets each slot's log odds over the base, without the slot's own effect.
    """
    scalars, scratch = state.scalars, state.scratch
    size = expand(state.census, records, scratch.context[2:], len(slate) > 0)
    context, item = scratch.context[: 2 + size], scratch.item
    _profile(scratch.profile, context, 1.0)
    for slot in range(len(slate)):
        column, reward, row = slate[slot], rewards[slot], min(slot, len(attention) - 1)
        expected[slot] = 0.0
        if column < 0 or np.isnan(reward):
            continue
        scalars[SEEN] += 1
        scalars[SUM] += reward
        scalars[SQUARES] += reward * reward
        if scalars[SQUARES] < FAINTEST:
            continue
        unit, rate = scalars[SQUARES] / scalars[SUM], scalars[SUM] / (scalars[SEEN] + 1)
        if scalars[CLOCK] == 0 and scalars[SUM] < FEW_CLICKS * unit:
            continue
        if scalars[CLOCK] * len(slate) < SETTLING:
            scalars[BASE] = log(rate / (1 - rate))
        scalars[CLOCK] += max(reward, 1e-9 * unit) / (unit * len(slate))
        terms = items.terms[column][: items.sizes[column, 1]]
        context[SLOT].key, item[1].key = scramble(-4 - row), items.keys[column]
        item[2].value = _likeness(scratch.profile, terms)
        for index in range(len(terms)):
            item[3 + index] = terms[index]
        weight = (1 - rate) / max(unit - rate, 0.05 * unit * (1 - rate))  # 1 for clicks
        chosen = state.priors.chosen[COMMON]
        seat = _crossed(state.cells, chosen, context[:1], item[0].key, scalars[CLOCK], 0.0)[0]
        ours = _observe(state, item[: 3 + len(terms)], context, reward, weight)
        expected[slot] = log(ours / (1 - ours + 1e-300)) - scalars[BASE] - seat
        theirs = min(max(forecast[column] * attention[row], 1e-6 * rate), 1 - 1e-3)
        lead = reward * log(ours / theirs) + (1 - reward) * log1p((theirs - ours) / (1 - theirs))
        scalars[LEAD] = min(max(scalars[LEAD] + weight * lead, -LONGEST_LEAD), LONGEST_LEAD)
    _profile(scratch.profile, context, 0.0)
