"""Draws of a slate whose marginals are exactly scale × weight, in O(s log K).

Lay the items end to end, each as long as its chance of being shown. A subset takes one point
from each unit of that line. For a ranking the line is packed into bins of mass at most 1; each
slot is matched to a different bin and takes an item within it, so no item comes twice.
"""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, uniform
from slatebandit.geometry.matchings import Matchings, new_matchings, pick, start
from slatebandit.geometry.tree import locate, mass
from slatebandit.jit import Flags, Floats, Ints, kernel

MOST_RANKED = 256  # slots in a ranking; a projection costs their cube
BIN = 1 + 4e-12  # a bin's mass, with room for the projection's tolerance


class Sampler(NamedTuple):
    """What `prepare` works out for `draw`."""

    edges: Floats  # (bins + 1, rows) the weight before each bin, or each end of an item under a cut
    rows: Ints  # (slots,) the rows of the slots to fill: all whose scale is not 0
    positions: Floats  # (slots,)
    taken: Flags  # (room,) all False between draws
    matchings: Matchings


def new_sampler(tree: Floats, slots: int, bins: int) -> Sampler:
    """Return room for drawing `slots` items from `tree`, through at most `bins`."""
    rows = tree.shape[1]
    if rows > MOST_RANKED:
        raise ValueError(
            f"an ordered slate holds at most {MOST_RANKED} slots, not {rows}; "
            "show fewer, or use unordered slates"
        )
    edges, taken = np.zeros((bins + 1, rows)), np.zeros(len(tree) // 2, np.bool_)
    matchings = new_matchings(rows, bins if rows > 1 else 1)
    return Sampler(edges, np.arange(slots) % rows, np.zeros(slots), taken, matchings)


@kernel
def _cut(tree: Floats, scale: Floats, position: float, before: Floats) -> int:
    """Return the leaf under `position` on the line, and each row's weight `before` it."""
    node = 1
    for row in range(len(scale)):
        before[row] = 0.0
    while node < len(tree) // 2:
        left = mass(tree, scale, 2 * node)
        right = position >= left
        for row in range(len(scale)):
            before[row] += tree[2 * node, row] * right
        position -= left * right
        node = 2 * node + right
    return node


@kernel
def weigh_bins(scale: Floats, sampler: Sampler, bins: int) -> int:
    """Write the slots × bins matrix from the edges, and return how many slots are to be filled."""
    slots = 0
    for row in range(len(scale)):
        if scale[row] > 0:
            for column in range(bins):
                weight = sampler.edges[column + 1, row] - sampler.edges[column, row]
                sampler.matchings.rest[slots, column] = scale[row] * weight
            sampler.rows[slots] = row
            slots += 1
    return slots


@kernel
def prepare(tree: Floats, scale: Floats, sampler: Sampler) -> None:
    """Cut the line. Call this after the weights change and before `draw`."""
    edges, rows = sampler.edges, len(scale)
    if rows == 1:
        for cut in range(1, len(sampler.rows)):
            node = _cut(tree, scale, float(cut), edges[2 * cut - 1])
            # Rounding can put one full item under two cuts; it then counts at the first alone.
            edges[2 * cut, 0] = edges[2 * cut - 1, 0] + tree[node, 0]
            edges[2 * cut - 1, 0] = max(edges[2 * cut - 1, 0], edges[2 * cut - 2, 0])
        return
    bins, reach, total = 0, 0.0, mass(tree, scale, 1)
    while reach < total:  # two bins in a row weigh over 1, so there are fewer than 2s
        reach = mass(edges, scale, bins) + BIN
        bins += 1
        if reach < total:
            _cut(tree, scale, reach, edges[bins])
        for row in range(rows):
            if reach >= total:
                edges[bins, row] = tree[1, row]
    start(sampler.matchings, weigh_bins(scale, sampler, bins), bins)


@kernel
def _place_subset(scale: float, sampler: Sampler, seed: int, slots: int) -> None:
    """Put one point in each unit of the line (Deville's systematic sampling).

    An item under a cut gets the whole of its chance from the draws that passed it over before.
    """
    edges, unit = sampler.edges, 1 / scale
    sampler.positions[0] = point = uniform(seed, 0) * unit
    for cut in range(1, slots):
        first, last, at = edges[2 * cut - 1, 0], edges[2 * cut, 0], cut * unit
        chance = 0.0 if point >= first else (last - at) / (first + unit - at)
        luck = uniform(seed, cut)
        if luck < chance:
            point = (first + last) / 2
        else:
            point = last + (luck - chance) / (1 - chance) * (at + unit - last)
        sampler.positions[cut] = point


@kernel
def _place_ranking(sampler: Sampler, seed: int, slots: int) -> None:
    """Match the slots to bins, and put a point in each slot's bin along that slot's own row."""
    edges = sampler.edges
    term = pick(sampler.matchings, uniform(seed, slots))
    for slot in range(slots):
        column, row = sampler.matchings.terms[term, slot], sampler.rows[slot]
        first, last = edges[column, row], edges[column + 1, row]
        sampler.positions[slot] = first + uniform(seed, slot) * (last - first)


@kernel
def draw(tree: Floats, scale: Floats, sampler: Sampler, seed: int, slate: Ints) -> None:
    """Fill `slate`. A subset comes in the order of the tree's leaves."""
    taken, repeated = sampler.taken, True
    while repeated:  # only when rounding puts a point across a bin's edge
        if len(scale) == 1:
            _place_subset(scale[0], sampler, seed, len(slate))
        else:
            _place_ranking(sampler, seed, len(slate))
        locate(tree, sampler.rows, sampler.positions, slate)
        repeated = False
        for slot in range(len(slate)):
            repeated |= taken[slate[slot]]
            taken[slate[slot]] = True
        for slot in range(len(slate)):
            taken[slate[slot]] = False
        seed = branch(seed, len(slate) + 1)
