"""A plan without some of its items, for one request: changed in place, and then put back.

A *view* is a second plan on the same tree, with scales and a sampler of its own. Sums are always
taken afresh, so putting the leaves back restores the tree to the last bit. A request that
lists the eligible items gets a scratch tree of just those instead.
"""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.plan import Plan
from slatebandit.geometry.projection import cap, solve
from slatebandit.geometry.sampling import prepare
from slatebandit.geometry.tree import assign, rebuild, set_leaf
from slatebandit.jit import Flags, Floats, Ints, kernel

OPEN = -1  # a slot with no pin
FEW = 256  # uniform draws find what is allowed by trial, which is quick among this many items


class Journal(NamedTuple):
    """The leaves that were changed, and their weights before. `nodes[0]` counts them."""

    nodes: Ints
    weights: Floats


def new_journal(plan: Plan) -> Journal:
    """Return room to note every leaf, and then the full ones again."""
    most = len(plan.tree) // 2 + len(plan.solver.heavy) + 1
    return Journal(np.zeros(most, np.int64), np.zeros((most, len(plan.scale))))


@kernel
def mark(barred: Ints, flags: Flags, value: bool) -> int:
    """Set the flags of the columns in `barred` that exist; return how many changed."""
    changed = 0
    for column in barred:
        if column >= 0:
            changed += flags[column] != value
            flags[column] = value
    return changed


@kernel
def open_slots(pins: Ints, items: int, allowed: int) -> int:
    """Return how many slots are to be filled, or 0 if a view is no way to fill them."""
    count = 0
    for pin in pins:
        count += pin == OPEN
    return count if count <= allowed and (2 * allowed >= items or items <= FEW) else 0


@kernel
def shortlist(eligible: Ints, flags: Flags, listed: Ints) -> int:
    """List the sorted `eligible` whose flags are not set, each once; return how many."""
    count, last = 0, -1
    for column in eligible:
        if column != last and not flags[column]:
            listed[count] = column
            count += 1
        last = column
    return count


@kernel
def clear(tree: Floats, journal: Journal, count: int) -> None:
    """Empty a scratch tree whose first `count` leaves were used."""
    for node in range(len(tree) // 2, len(tree) // 2 + count):
        for row in range(tree.shape[1]):
            tree[node, row] = 0.0
    rebuild(tree, count)
    journal.nodes[0] = 0


@kernel
def _note(tree: Floats, journal: Journal, node: int) -> None:
    entry = journal.nodes[0] = journal.nodes[0] + 1
    journal.nodes[entry] = node
    for row in range(tree.shape[1]):
        journal.weights[entry, row] = tree[node, row]


@kernel
def withhold(tree: Floats, journal: Journal, leaf: int) -> None:
    """Set one item's weights to 0, unless they are."""
    node = len(tree) // 2 + leaf
    if tree[node, 0] > 0:
        _note(tree, journal, node)
        for row in range(tree.shape[1]):
            assign(tree, node, row, 0.0)


@kernel
def settle_view(view: Plan, journal: Journal, pins: Ints, slots: int) -> None:
    """Project the weights that are left onto the `slots` that have no pin."""
    rows = len(view.scale)
    for row in range(rows):
        view.demand[row] = slots if rows == 1 else pins[row] == OPEN
    count = solve(view.tree, view.scale, view.demand, view.solver)
    for index in range(count):
        _note(view.tree, journal, view.solver.heavy[index])
    cap(view.tree, view.scale, view.solver, count)
    prepare(view.tree, view.scale, view.sampler)


@kernel
def undo(tree: Floats, journal: Journal) -> None:
    """Put back every weight that was noted."""
    for entry in range(journal.nodes[0], 0, -1):
        set_leaf(tree, journal.nodes[entry] - len(tree) // 2, journal.weights[entry])
    journal.nodes[0] = 0


@kernel
def seat_pins(pins: Ints, slots: int, slates: Ints, chances: Floats) -> None:
    """Spread each slate's first `slots` entries over the open slots, and put in the pins."""
    for t in range(len(slates)):
        drawn = slots
        for slot in range(len(pins) - 1, -1, -1):
            drawn -= pins[slot] == OPEN
            slates[t, slot] = slates[t, drawn] if pins[slot] == OPEN else pins[slot]
            for row in range(chances.shape[1]):
                chances[t, row, slot] = chances[t, row, drawn] if pins[slot] == OPEN else 1.0
