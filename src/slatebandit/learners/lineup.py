"""The forecaster's plan: chances by a common bar, and slots by the order of the scores.

The items stand in line by falling score, each as long as its chance of being shown. Rank k is
drawn from the line's k-th unit, and a few equally likely orders map ranks to slots. So a ranking
costs no more than a subset, to draw or to solve again.
"""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, shuffle, uniform
from slatebandit.geometry.narrowing import OPEN, Journal, settle_view, undo, withhold
from slatebandit.geometry.plan import FLOOR, Plan, empty_plan, settle
from slatebandit.geometry.sampling import draw
from slatebandit.geometry.tree import assign, rebuild, weight_before
from slatebandit.jit import Flags, Floats, Ints, kernel, unchecked
from slatebandit.learners.sharing import threshold

SPARE = 128  # sorted items beyond four a slot
LONGEST_HEAD = 2048  # sorting by insertion is quick only while the head is short


class Seating(NamedTuple):
    """How ranks go to the open slots. Unordered slates have one row, and are shuffled."""

    orders: Ints  # (orders, rows) from rank to slot; a first entry of −1 means at random
    shares: Floats  # (rows, rows + 1) how often each slot gets each rank


class Lineup(NamedTuple):
    """Leaf p of `plan` is the item in place p of the line. Only the line's head is sorted."""

    plan: Plan
    line: Ints  # (room,) from place to column
    place: Ints  # (room,) from column to place
    seating: Seating
    bar: Floats  # (1,)
    scratch: Floats  # (4, room)


def new_seating(orders: int, rows: int) -> Seating:
    """Return ranks that go to slots at random."""
    return Seating(np.full((orders, rows), -1), np.full((rows, rows + 1), 1 / rows))


def new_lineup(tree: Floats, slots: int, seating: Seating) -> Lineup:
    """Return a lineup on a tree of one row; `line_up` before use."""
    room = len(tree) // 2
    line, place = np.arange(room), np.arange(room)
    return Lineup(empty_plan(tree, slots), line, place, seating, np.zeros(1), np.zeros((4, room)))


@kernel
def seat(seating: Seating, orders: Ints, pins: Ints, informed: bool) -> None:
    """Follow `orders`, if they are `informed`, with the pinned slots left out."""
    rows, slots = len(seating.shares), 0
    for pin in pins:
        slots += pin == OPEN
    informed &= rows > 1
    for slot in range(rows):
        for rank in range(rows):
            seating.shares[slot, rank] = 0.0 if informed else 1 / min(rows, slots)
    seating.orders[0, 0] = -1
    for n in range(len(orders) * informed):
        rank = 0
        for slot in orders[n]:
            if pins[slot] == OPEN:
                seated = slot
                for before in range(slot * (slots < rows)):
                    seated -= pins[before] != OPEN
                seating.orders[n, rank] = seated
                seating.shares[seated, rank] += 1 / len(orders)
                rank += 1


@kernel
def head_length(items: int, slots: int) -> int:
    """Return how many places of the line are sorted."""
    return min(items, 4 * slots + SPARE, LONGEST_HEAD)


@kernel
def sort_head(line: Ints, score: Floats, items: int, head: int) -> None:
    """Bring the best of the first `items` to the head. The last line is nearly right."""
    for place in range(1, items):
        column, to = line[place], min(place, head) - 1
        if score[column] > score[line[to]]:
            line[place] = line[to]
            while to > 0 and score[column] > score[line[to - 1]]:
                line[to] = line[to - 1]
                to -= 1
            line[to] = column


@unchecked
@kernel
def line_up(lineup: Lineup, score: Floats, steepness: Floats, items: int) -> None:
    """Make the plan follow the scores."""
    line, tree, slots = lineup.line, lineup.plan.tree, len(lineup.plan.sampler.rows)
    head, chance = head_length(items, slots), lineup.scratch[0]
    sort_head(line, score, items, head)
    last = line[min(slots, head) - 1]
    if not abs(score[last] - lineup.bar[0]) * steepness[last] < 1:  # the last bar is far off
        lineup.bar[0] = score[last]
    lineup.bar[0] = threshold(score[:items], steepness, float(slots), lineup.bar[0], chance)
    for place in range(items):
        lineup.place[line[place]] = place
        tree[len(tree) // 2 + place, 0] = max(FLOOR, chance[line[place]])
    rebuild(tree, items)
    settle(lineup.plan)


@kernel
def _solve_head(
    lineup: Lineup,
    score: Floats,
    steepness: Floats,
    head: int,
    barred: Flags,
    slots: int,
    scale: float,
) -> None:
    """Give the head's allowed items the share of `slots` that the tail leaves, by a new bar.

    Rescaling the old chances instead would show junk when the favourites are barred. `scale`
    turns the leaves into chances on a whole slate.
    """
    tree, line, room = lineup.plan.tree, lineup.line, len(lineup.plan.tree) // 2
    scores, steeps, chance = lineup.scratch[0], lineup.scratch[1], lineup.scratch[2]
    count = 0
    for place in range(head):
        scores[count], steeps[count] = score[line[place]], steepness[line[place]]
        count += not barred[line[place]]
        tree[room + place, 0] = 0.0
    rebuild(tree, head)
    scale *= slots / len(lineup.plan.sampler.rows)
    total = min(max(slots - scale * tree[1, 0], 1e-6), count)
    threshold(scores[:count], steeps, total, scores[min(slots, count - 1)], chance)
    count = 0
    for place in range(head):
        if not barred[line[place]]:
            tree[room + place, 0] = max(FLOOR, chance[count]) / scale
            count += 1
    rebuild(tree, head)


@kernel
def narrow(
    view: Lineup,
    journal: Journal,
    score: Floats,
    steepness: Floats,
    scale: float,
    items: int,
    barred: Ints,
    flags: Flags,
    pins: Ints,
    slots: int,
) -> bool:
    """Make `view` the plan without the `barred` items, whose `flags` are set; `widen` after.

    Return False, with nothing changed, if they leave too little of the head.
    """
    tree, head, left = view.plan.tree, head_length(items, len(pins)), 0
    for place in range(head):
        view.scratch[3, place] = tree[len(tree) // 2 + place, 0]
        left += not flags[view.line[place]]
    if head < items and left < 2 * len(pins) + SPARE // 4:
        return False
    for column in barred:
        if column >= 0 and view.place[column] >= head:
            withhold(tree, journal, view.place[column])
    _solve_head(view, score, steepness, head, flags, slots, scale)
    settle_view(view.plan, journal, pins, slots)
    return True


@kernel
def line_up_few(
    view: Lineup,
    journal: Journal,
    score: Floats,
    steepness: Floats,
    count: int,
    flags: Flags,
    pins: Ints,
    slots: int,
) -> None:
    """Make `view`, on an empty tree, the plan of the first `count` in its line; `clear` after."""
    if len(view.seating.shares) > 1:
        sort_head(view.line, score, count, min(count, 4 * slots + SPARE // 16))
    for place in range(count):
        view.place[view.line[place]] = place
    _solve_head(view, score, steepness, count, flags, slots, 1.0)
    settle_view(view.plan, journal, pins, slots)


@kernel
def widen(view: Lineup, journal: Journal, items: int) -> None:
    """Put back the plan that `narrow` changed."""
    tree, head = view.plan.tree, head_length(items, len(view.plan.sampler.rows))
    undo(tree, journal)
    for place in range(head):
        tree[len(tree) // 2 + place, 0] = view.scratch[3, place]
    rebuild(tree, head)


@kernel
def _move(lineup: Lineup, source: int, target: int) -> None:
    """Move an item and its leaf to another place, leaving 0 behind."""
    tree, room = lineup.plan.tree, len(lineup.plan.tree) // 2
    lineup.line[target] = lineup.line[source]
    lineup.place[lineup.line[target]] = target
    assign(tree, room + target, 0 * room, tree[room + source, 0])
    assign(tree, room + source, 0 * room, 0.0)


@unchecked
@kernel
def join(lineup: Lineup, score: Floats, steepness: Floats, column: int) -> None:
    """Put a new last column at the line's end or, if it scores well enough, at the head's."""
    tree, place = lineup.plan.tree, column
    last = head_length(column + 1, len(lineup.plan.sampler.rows)) - 1
    if last < place and score[column] > score[lineup.line[last]]:
        _move(lineup, last, place)
        place = last
    lineup.line[place], lineup.place[column] = column, place
    odds = min(max(0.0, 1 + steepness[column] * (score[column] - lineup.bar[0])), 1e9) ** 16
    weight = max(FLOOR, odds / (1 + odds)) / lineup.plan.scale[0]
    assign(tree, len(tree) // 2 + place, 0 * place, weight)


@unchecked
@kernel
def leave(lineup: Lineup, column: int, last: int) -> bool:
    """Take `column` out and give its number to the `last`; say whether it was in the head."""
    place = lineup.place[column]
    _move(lineup, last, place)
    if column != last:
        lineup.line[lineup.place[last]], lineup.place[column] = column, lineup.place[last]
    return place < head_length(last + 1, len(lineup.plan.sampler.rows))


@unchecked
@kernel
def mend(lineup: Lineup, score: Floats, steepness: Floats, items: int) -> None:
    """Settle the plan after items have joined or left, visiting the head alone."""
    plan, slots = lineup.plan, len(lineup.plan.sampler.rows)
    head = head_length(items, slots)
    sort_head(lineup.line, score, head, head)
    for place in range(head):
        lineup.place[lineup.line[place]] = place
    _solve_head(lineup, score, steepness, head, plan.sampler.taken, slots, plan.scale[0])
    settle(plan)


@kernel
def draw_lineup(lineup: Lineup, seed: int, slate: Ints) -> None:
    """Fill `slate` with columns."""
    plan, orders, ranked = lineup.plan, lineup.seating.orders, lineup.plan.solver.heavy
    draw(plan.tree, plan.scale, plan.sampler, branch(seed, 0), ranked[: len(slate)])
    order, shuffled = orders[int(uniform(seed, 1) * len(orders))], orders[0, 0] < 0
    for rank in range(len(slate)):
        slate[rank if shuffled else order[rank]] = lineup.line[ranked[rank]]
    if shuffled:
        shuffle(slate, branch(seed, 2))


@kernel
def _seated(shares: Floats, row: int, start: float, chance: float) -> float:
    """Return a slot's part of the stretch of line that has this start and length."""
    rank = min(int(start), len(shares) - 1)
    within = min(chance, max(0.0, rank + 1 - start))
    return within * shares[row, rank] + (chance - within) * shares[row, rank + 1]


@kernel
def lineup_chance(lineup: Lineup, row: int, column: int) -> float:
    """Return an item's chance in an open slot or, if there is one row, in the slate."""
    tree, scale, shares = lineup.plan.tree, lineup.plan.scale[0], lineup.seating.shares
    node = len(tree) // 2 + lineup.place[column]
    if len(shares) == 1:
        return scale * tree[node, 0]
    return _seated(shares, row, scale * weight_before(tree, node), scale * tree[node, 0])


@kernel
def spread(shares: Floats, line: Ints, chance: Floats, marginals: Floats) -> None:
    """Fill (rows, items) `marginals` for the items of `line`, whose chances are in its order."""
    start = 0.0
    for place in range(len(line)):
        for row in range(len(marginals)):
            part = chance[place] if len(shares) == 1 else _seated(shares, row, start, chance[place])
            marginals[row, line[place]] = part
        start += chance[place]
