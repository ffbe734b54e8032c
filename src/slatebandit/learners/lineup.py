"""The forecaster's plan: chances by a common bar, and slots by the order of the scores.

The items stand in line by falling score, each as long as its chance of being shown. Rank k is
drawn from the line's k-th unit, and a few equally likely orders map ranks to slots. So a ranking
costs no more than a subset, to draw or to solve again.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, shuffle, uniform
from slatebandit.geometry.plan import FLOOR, Plan, new_plan, settle
from slatebandit.geometry.sampling import draw
from slatebandit.geometry.tree import rebuild, weight_before
from slatebandit.jit import Flags, Floats, Ints, kernel, vector_kernel

TOLERANCE = 1e-6  # on the chances' sum, which the projection then makes exact
MOST_STEPS = 200  # enough for bisection alone to exhaust a float
SPARE = 128  # sorted items beyond four a slot
LONGEST_HEAD = 2048  # sorting by insertion is quick only while the head is short


class Lineup(NamedTuple):
    """Leaf p of `plan` is the item in place p of the line. Only the line's head is sorted."""

    plan: Plan
    line: Ints  # (room,) from place to column
    place: Ints  # (room,) from column to place
    orders: Ints  # (orders, rows) from rank to slot
    shares: Floats  # (rows, rows + 1) how often each slot gets each rank
    shuffled: Flags  # (1,) whether ranks go to slots at random instead
    bar: Floats  # (1,)
    chance: Floats  # (room,) scratch
    ranked: Ints  # (slots,) scratch


def new_lineup(items: int, slots: int, orders: Ints) -> Lineup:
    """Return a lineup that reads `orders` as they change; `line_up` before use."""
    plan, rows = new_plan(np.ones((1, items)), slots), orders.shape[1]
    room = len(plan.tree) // 2
    scratch = np.ones(1, np.bool_), np.zeros(1), np.zeros(room), np.zeros(slots, np.int64)
    return Lineup(
        plan, np.arange(room), np.arange(room), orders, np.zeros((rows, rows + 1)), *scratch
    )


@vector_kernel
def threshold(score: Floats, steepness: Floats, total: float, bar: float, chance: Floats) -> float:
    """Write chances that sum to `total`, and return their bar; `bar` is a first guess.

    An item's odds are (1 + steepness·(score − bar))¹⁶: like a logistic curve's, without its cost.
    The sum falls as the bar rises, so Newton's method stays inside a bracket.
    """
    low, high, reach = -math.inf, math.inf, 0.0
    for _ in range(MOST_STEPS):
        found = slope = 0.0
        for j in range(len(score)):
            base = min(max(0.0, 1 + steepness[j] * (score[j] - bar)), 1e9)
            power = base**15
            against = 1 / (1 + power * base)
            chance[j] = power * base * against
            found += chance[j]
            slope += 16 * steepness[j] * power * against * against
        if abs(found - total) <= TOLERANCE * total:
            break
        low, high = (bar, high) if found > total else (low, bar)
        # The tail is nearly exponential, so step on the sum's logarithm. On a plateau that step
        # is wild: until there is a bracket, go no further than a reach that doubles.
        reach = max(2 * reach, 1 / steepness[0])
        step = math.log(found / total) * found / slope
        bar += step if abs(step) < reach else reach if found > total else -reach
        if not low < bar < high and high - low < math.inf:
            bar = (low + high) / 2
    return bar


@kernel
def head_length(items: int, slots: int) -> int:
    """Return how many places of the line are sorted."""
    return min(items, 4 * slots + SPARE, LONGEST_HEAD)


@kernel
def line_up(lineup: Lineup, score: Floats, steepness: Floats, items: int, informed: bool) -> None:
    """Make the plan follow the scores and, if they are `informed`, the orders."""
    line, tree, slots = lineup.line, lineup.plan.tree, len(lineup.ranked)
    head = head_length(items, slots)
    for place in range(1, items):  # the last line is nearly right, so few items move far
        column, to = line[place], min(place, head) - 1
        if score[column] > score[line[to]]:
            line[place] = line[to]
            while to > 0 and score[column] > score[line[to - 1]]:
                line[to] = line[to - 1]
                to -= 1
            line[to] = column
    last = line[min(slots, head) - 1]
    if not abs(score[last] - lineup.bar[0]) * steepness[last] < 1:  # the last bar is far off
        lineup.bar[0] = score[last]
    lineup.bar[0] = threshold(score[:items], steepness, float(slots), lineup.bar[0], lineup.chance)
    for place in range(items):
        lineup.place[line[place]] = place
        tree[len(tree) // 2 + place, 0] = max(FLOOR, lineup.chance[line[place]])
    rebuild(tree)
    settle(lineup.plan)
    lineup.shuffled[0] = not informed or len(lineup.shares) == 1
    for slot in range(len(lineup.shares)):
        for rank in range(len(lineup.shares)):
            lineup.shares[slot, rank] = (not informed) / len(lineup.shares)
    for order in lineup.orders:
        for rank in range(len(order)):
            lineup.shares[order[rank], rank] += informed / len(lineup.orders)


@kernel
def draw_lineup(lineup: Lineup, seed: int, slate: Ints) -> None:
    """Fill `slate` with columns."""
    plan, ranked, orders = lineup.plan, lineup.ranked, lineup.orders
    draw(plan.tree, plan.scale, plan.sampler, branch(seed, 0), ranked)
    order = orders[int(uniform(seed, 1) * len(orders))]
    for rank in range(len(slate)):
        slate[rank if lineup.shuffled[0] else order[rank]] = lineup.line[ranked[rank]]
    if lineup.shuffled[0]:
        shuffle(slate, branch(seed, 2))


@kernel
def lineup_chance(lineup: Lineup, row: int, column: int) -> float:
    """Return an item's chance in a slot or, if there is one row, in the slate."""
    tree, scale, shares = lineup.plan.tree, lineup.plan.scale[0], lineup.shares
    node = len(tree) // 2 + lineup.place[column]
    chance = scale * tree[node, 0]
    if len(shares) == 1:
        return chance
    start = scale * weight_before(tree, node)
    rank = min(int(start), len(shares) - 1)
    within = min(chance, max(0.0, rank + 1 - start))
    return within * shares[row, rank] + (chance - within) * shares[row, rank + 1]


@kernel
def lineup_marginals(lineup: Lineup, marginals: Floats) -> None:
    """Fill (rows, K) `marginals`."""
    for column in range(marginals.shape[1]):
        for row in range(len(marginals)):
            marginals[row, column] = lineup_chance(lineup, row, column)
