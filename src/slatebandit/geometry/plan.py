"""Weights in a sum tree, kept projected and ready to draw from."""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, draw_uniform, shuffle, uniform
from slatebandit.geometry.projection import Solver, cap, new_solver, solve
from slatebandit.geometry.sampling import Sampler, draw, new_sampler, prepare
from slatebandit.geometry.tree import leaves, new_tree, rebuild, set_leaves
from slatebandit.jit import Floats, Ints, kernel, unchecked

# No marginal is let fall far below this, so none underflows and each can recover.
FLOOR = 1e-30


class Plan(NamedTuple):
    """Once settled, the chance of item j in row i is `scale[i]` times its weight in `tree`."""

    tree: Floats
    scale: Floats  # (rows,)
    demand: Floats  # (rows,) what each row sums to
    solver: Solver
    sampler: Sampler


def empty_plan(tree: Floats, slots: int, bins: int = 0) -> Plan:
    """Return a plan on `tree`, still to be settled. Only quotas need more `bins` than usual."""
    rows = tree.shape[1]
    sampler = new_sampler(tree, slots, bins or 2 * slots - 1)
    return Plan(tree, np.ones(rows), np.full(rows, slots / rows), new_solver(rows, slots), sampler)


def new_plan(weights: Floats, slots: int, room: int = 0) -> Plan:
    """Return the settled plan for `weights`: (1, K) for subsets, (slots, K) for rankings."""
    plan = empty_plan(new_tree(len(weights), max(room, weights.shape[1])), slots)
    load(plan, weights)
    return plan


def load(plan: Plan, weights: Floats) -> None:
    """Replace the plan's weights, and settle it."""
    set_leaves(plan.tree, weights)
    settle_now(plan)


def marginals(plan: Plan, items: int) -> Floats:
    """Return the (rows, items) marginals of a settled plan."""
    return plan.scale[:, None] * leaves(plan.tree)[:, :items]


@kernel
def settle(plan: Plan) -> None:
    """Replace the weights by their projection, and get ready to draw."""
    tree, scale = plan.tree, plan.scale
    cap(tree, scale, plan.solver, solve(tree, scale, plan.demand, plan.solver))
    for row in range(len(scale)):
        if not FLOOR < scale[row] < 1 / FLOOR:
            for node in range(len(tree) // 2, len(tree)):
                if tree[node, row] > 0:
                    tree[node, row] = max(FLOOR, scale[row] * tree[node, row])
            scale[row] = 1.0
            rebuild(tree, len(tree) // 2)
    prepare(tree, scale, plan.sampler)


@kernel
def planned(plan: Plan, row: int, column: int) -> float:
    """Return one marginal of a settled plan."""
    return plan.scale[row] * plan.tree[len(plan.tree) // 2 + column, row]


@kernel
def draw_mixed(plan: Plan, items: int, mixing: float, seed: int, slate: Ints) -> None:
    """Fill `slate` uniformly with chance `mixing`, and otherwise by the plan."""
    if uniform(seed, 0) < mixing:
        draw_uniform(items, plan.sampler.taken, branch(seed, 1), slate)
    else:
        draw(plan.tree, plan.scale, plan.sampler, branch(seed, 1), slate)
        if len(plan.scale) == 1:
            shuffle(slate, branch(seed, 2))


@kernel
def note_chances(plan: Plan, allowed: int, mixing: float, slate: Ints, chances: Floats) -> None:
    """Write the propensities of a slate from `draw_mixed`, which chose among `allowed` items."""
    for slot in range(len(slate)):
        row = plan.sampler.rows[slot]
        mixed = (1 - mixing) * planned(plan, row, slate[slot]) + mixing * plan.demand[row] / allowed
        chances[slot] = min(1.0, mixed)


@kernel
def play(
    plan: Plan, items: int, mixing: float, key: int, first: int, slates: Ints, chances: Floats
) -> None:
    """Draw the slates numbered from `first`; `chances[t, 0]` gets the propensities of each."""
    for t in range(len(slates)):
        draw_mixed(plan, items, mixing, branch(key, first + t), slates[t])
        note_chances(plan, items, mixing, slates[t], chances[t, 0])


settle_now = unchecked(settle)
