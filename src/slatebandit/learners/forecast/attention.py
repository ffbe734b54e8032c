"""Each slot's attention, learnt by one Newton step on its logarithm at each renewal.

An item's rate is a nuisance here. It tells slots apart only by how it did in each of them:
within this renewal, or against the slots from which its earlier evidence came.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.cholesky import divide, factor, substitute_back
from slatebandit.jit import Floats, Ints, vector_kernel
from slatebandit.learners.forecast.evidence import Evidence
from slatebandit.learners.forecast.tally import ROWS, Tally

PRIOR = 3.0  # the precision of a slot's log attention: within a factor of 3 of the others'
LONGEST_STEP = 0.5  # beyond it the quadratic model is poor
FORGETTING = 0.3  # of the log precision, each time the clock grows e-fold
# A change of layout shows as a run of renewals in which one slot is off the same way.
WINDOW = 100.0  # the information, in clicks, that a run looks back over
SHORTEST_RUN = 10.0  # but at least this many renewals
LOUDEST = 2.0  # standard errors that one renewal adds at most, so that no single upset counts
ALARM = 4.0  # standard errors of a run
AFRESH = 5.0  # the precision that an alarm leaves
HIDDEN = 1e-4  # a slot that is never seen ranks as if seen this often
ORDERS = 8  # in a plan, as mirrored pairs
NORMALS = 512  # draws kept for the orders; renewals go through them in turn


class Attention(NamedTuple):
    """Unordered slates have one column, whose attention stays 1."""

    of_slot: Floats  # (columns,) known up to a factor, which the rates absorb
    visible: Floats  # (columns,) how often each slot was seen of late
    precision: Floats  # (columns, columns) of its logarithm; the lower triangle
    root: Floats  # (columns, columns) the Cholesky factor of that
    sources: Floats  # (capacity, columns) the share of each item's evidence from each slot
    orders: Ints  # (ORDERS, columns) equally likely maps from rank to slot
    normals: Floats  # (NORMALS, columns)
    runs: Floats  # (2, columns) each slot's recent excess of clicks, and its variance
    scratch: Floats  # (4, columns)


def new_attention(capacity: int, columns: int) -> Attention:
    """Return the belief that all slots are about alike."""
    normals = np.random.default_rng(0).standard_normal((NORMALS // 2, 1, columns))
    return Attention(
        of_slot=np.ones(columns),
        visible=np.ones(columns),
        precision=PRIOR * np.eye(columns),
        root=sqrt(PRIOR) * np.eye(columns),
        sources=np.full((capacity, columns), 1 / columns),
        orders=(np.arange(columns) + np.arange(ORDERS)[:, None]) % columns,
        normals=np.hstack([normals, -normals]).reshape(NORMALS, columns),
        runs=np.zeros((2, columns)),
        scratch=np.zeros((4, columns)),
    )


@vector_kernel
def watch(runs: Floats, excess: Floats, precision: Floats, before: Floats) -> float:
    """Extend each slot's run; return the share of the precision to keep, 1 if all is well.

    `excess` is a renewal's clicks beyond those expected. Its variance is what the diagonal of
    `precision` has gained since `before`.
    """
    kept = 1.0
    for i in range(len(excess)):
        information = precision[i, i] - before[i]
        fading = 1.0 - min(information / (information + WINDOW), 1.0 / SHORTEST_RUN)
        most = LOUDEST * sqrt(information + 1.0)
        runs[0, i] = fading * runs[0, i] + min(max(excess[i], -most), most)
        runs[1, i] = fading**2 * runs[1, i] + information
        if runs[0, i] ** 2 > ALARM**2 * (runs[1, i] + 1.0):
            kept = min(kept, (AFRESH + information) / precision[i, i])
    if kept < 1.0:
        for i in range(len(excess)):
            runs[0, i] = runs[1, i] = 0.0
    return kept


@vector_kernel
def attend(
    attention: Attention,
    tally: Tally,
    seen: Evidence,
    mean: Floats,
    variance: Floats,
    gain: float,
    aged: float,
) -> None:
    """Learn from a weighed tally, given the beliefs before it and the `gain` of all rates since.

    `aged` is the share of the clock that the tally took.
    """
    a, precision, root = attention.of_slot, attention.precision, attention.root
    step, share, change = attention.scratch[0], attention.scratch[1], attention.scratch[2]
    before, slots = attention.scratch[3], len(a)
    for i in range(slots):
        step[i] = 0.0
        before[i] = precision[i, i]
    for r in range(tally.counts[ROWS]):
        j, clicks, exposure = seen.item[r], seen.clicks[r], seen.exposure[r]
        expected = exposure * mean[j] * gain
        known = 1.0 / (1.0 + expected * variance[j] / mean[j] ** 2)
        information = known * expected + (1.0 - known) * clicks
        for i in range(slots):
            share[i] = a[i] * tally.impressions[r, i] / exposure
            change[i] = share[i] - attention.sources[j, i]
            attention.sources[j, i] += (1.0 - known) * change[i]
            step[i] += tally.rewards[r, i] - clicks * share[i]
            step[i] += known * (clicks - expected) * change[i]
            precision[i, i] += information * share[i]
            for k in range(i + 1):
                precision[i, k] += information * (
                    known * change[i] * change[k] - share[i] * share[k]
                )
    kept = min(exp(-FORGETTING * aged), watch(attention.runs, step, precision, before))
    for i in range(slots):
        for k in range(i + 1):
            precision[i, k] *= kept
        precision[i, i] += (1.0 - kept) * PRIOR
        for k in range(i + 1):
            root[i, k] = precision[i, k]
    factor(root)
    divide(root, step)
    for i in range(slots):
        a[i] *= exp(min(max(step[i], -LONGEST_STEP), LONGEST_STEP))


@vector_kernel
def draw_orders(attention: Attention, renewal: int) -> None:
    """Rank the slots by draws from the belief, so that those in doubt trade places.

    A slot counts for its attention times its chance of being seen.
    """
    centre, drawn = attention.scratch[0], attention.scratch[1]
    for i in range(len(centre)):
        centre[i] = log(attention.of_slot[i] * max(attention.visible[i], HIDDEN))
    for n in range(ORDERS):
        order = attention.orders[n]
        for i in range(len(centre)):
            drawn[i] = attention.normals[(renewal * ORDERS + n) % NORMALS, i]
        substitute_back(attention.root, drawn)
        for i in range(len(centre)):
            drawn[i] += centre[i]
            rank = i
            while rank > 0 and drawn[order[rank - 1]] < drawn[i]:
                order[rank] = order[rank - 1]
                rank -= 1
            order[rank] = i
