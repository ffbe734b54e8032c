"""Marginals as a convex combination of slates."""

import numpy as np

from slatebandit.geometry.matchings import pick
from slatebandit.geometry.plan import Plan, marginals
from slatebandit.geometry.tree import leaves
from slatebandit.jit import Floats, Ints

SLIVER = 1e-11  # a shorter term is rounding's work, and may repeat an item


def _terms(breaks: Floats) -> tuple[Floats, Floats]:
    """Cut [0, 1] at `breaks`; return each piece's weight and its middle."""
    ends = np.unique(np.clip(np.append(breaks, [0, 1]), 0, 1))
    weights = np.diff(ends)
    kept = weights > SLIVER
    return weights[kept] / weights[kept].sum(), (ends[:-1] + weights / 2)[kept]


def into_subsets(plan: Plan, items: int) -> tuple[Floats, Ints]:
    """Slide a comb with s teeth along the line of items: each item's end starts one subset."""
    line = np.cumsum(marginals(plan, items))
    weights, middles = _terms(line[:-1] % 1)
    return weights, np.searchsorted(line[:-1], middles[:, None] + np.arange(plan.demand[0]))


def into_rankings(plan: Plan, items: int) -> tuple[Floats, Ints]:
    """Refine the sampler's matchings of slots to bins.

    Sorted by a slot's bin, the matchings lie along that slot's row of items. A new ranking
    starts wherever a matching or an item ends.
    """
    matchings = plan.sampler.matchings
    count = pick(matchings, np.inf) + 1
    ends, bins = matchings.ends[: count + 1], matchings.terms[:count].T
    lines = plan.scale[:, None] * np.cumsum(leaves(plan.tree)[:, : items - 1], axis=1)
    shifts, breaks = np.zeros(bins.shape), [ends]  # from a place in [0, 1] to one along the row
    for shift, line, order in zip(shifts, lines, np.argsort(bins, kind="stable"), strict=True):
        along = np.cumsum(np.diff(ends)[order])
        shift[order] = along - ends[1:][order]
        breaks.append(line - shift[order[np.searchsorted(along[:-1], line)]])
    weights, middles = _terms(np.concatenate(breaks))
    places = middles + shifts[:, np.searchsorted(ends[1:-1], middles)]
    return weights, np.stack(list(map(np.searchsorted, lines, places)), axis=1)
