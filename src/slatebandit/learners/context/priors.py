"""For each pair of a context's group and an item's, the prior and the drift that predict best.

Each candidate is scored by the likelihood that the model would have had with it. A prior of zero
is among them and starts ahead, so features count only once they have shown that they matter.
"""

from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, Ints, vector_kernel
from slatebandit.learners.context.cells import SPEEDS
from slatebandit.learners.context.terms import COMMON, LIKENESS, OWN, TEXT

VARIANCES = np.array([0.0, 0.05, 0.18, 0.65, 2.5, 8.4, 25.0, 70.0])
LEVELS = len(VARIANCES)
CANDIDATES = SPEEDS * LEVELS  # speed by speed
SIDE = LIKENESS + 1
HEAD_START = 3.0  # of a prior of zero, in log likelihood
FORGIVEN = 12.0  # no candidate falls further behind, so each can come back
WIDEST = 2.5  # the largest change of log odds that is scored
# A text gets a wide prior or none, and the wide ones start ahead. A narrow one would learn too
# slowly ever to find the few words that matter, and so would never be shown wrong.
TEXT_LEVEL = 5
FIRST = 3  # the candidate with which the model's constant and the items' own weights start


class Priors(NamedTuple):
    """Indexed by the item's group, then the context's."""

    fit: Floats  # (SIDE, SIDE, CANDIDATES) log likelihoods, against the chosen candidate's
    chosen: Ints  # (SIDE, SIDE)
    telling: Ints  # (1,) how many pairs of groups let features change the order of the items


def new_priors() -> Priors:
    """Return priors under which no feature matters."""
    priors = Priors(
        np.zeros((SIDE, SIDE, CANDIDATES)), np.zeros((SIDE, SIDE), np.int64), np.zeros(1, np.int64)
    )
    priors.chosen[[COMMON, OWN], COMMON] = FIRST
    priors.fit[[COMMON, OWN], COMMON, FIRST] = 1.0
    return priors


@vector_kernel
def advantage(change: float, chance: float, reward: float) -> float:
    """Return what a change of log odds adds to the log likelihood, by series that vectorise."""
    change = min(max(change, -WIDEST), WIDEST)
    x = change / 16
    growth = chance * ((1 + x * (1 + x * (1 / 2 + x / 6))) ** 16 - 1)
    u = growth / (2 + growth)
    square = u * u
    return reward * change - u * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 5))))


@vector_kernel
def waiting(priors: Priors, item_group: int, context_group: int) -> bool:
    """Say whether this is a feature's effect on all items, and none on single items is known yet.

    While one item is shown the two look alike, and only the second leads to trying others.
    """
    chosen = priors.chosen[COMMON, context_group] + priors.chosen[OWN, context_group]
    return item_group == COMMON and context_group < COMMON and chosen == 0


@vector_kernel
def judge(
    priors: Priors,
    item_group: int,
    context_group: int,
    members: float,
    means: Floats,
    chance: float,
    reward: float,
    weight: float,
) -> None:
    """Score the candidates by the `means` that they would add to the log odds, and choose one."""
    fit, before = priors.fit[item_group, context_group], priors.chosen[item_group, context_group]
    plain = context_group == COMMON and item_group in (COMMON, OWN)
    text = members >= TEXT and item_group == OWN
    start = -HEAD_START if text else HEAD_START
    mean, level, ahead = means[before], fit[before], 0
    for candidate in range(len(fit)):
        gain = weight * advantage(means[candidate] - mean, chance, reward)
        fit[candidate] = max(fit[candidate] + gain - level, -FORGIVEN)
        ahead += fit[candidate] > (start if before == 0 else 0.0)
    if ahead == 0 and (before == 0 or plain or fit[0] < -start):
        return
    best, most = 0, -np.inf if plain else fit[0] + start
    for candidate in range(len(fit)):
        if fit[candidate] > most and candidate % LEVELS >= (TEXT_LEVEL if text else 1):
            best, most = candidate, fit[candidate]
    priors.chosen[item_group, context_group] = best
    if item_group != COMMON and not plain:
        priors.telling[0] += (best > 0) - (before > 0)
