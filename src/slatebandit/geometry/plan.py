"""Weights in a sum tree, kept projected and ready to draw from."""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, draw_uniform, shuffle, uniform
from slatebandit.geometry.projection import Solver, cap, new_solver, solve
from slatebandit.geometry.sampling import Sampler, draw, new_sampler, prepare
from slatebandit.geometry.tree import leaves, new_tree, rebuild
from slatebandit.jit import Floats, Ints, kernel

# No marginal is let fall far below this, so none underflows and each can recover.
FLOOR = 1e-30


class Plan(NamedTuple):
    """Once settled, the chance of item j in row i is `scale[i]` times its weight in `tree`."""

    tree: Floats
    scale: Floats  # (rows,)
    demand: Floats  # (rows,) what each row sums to
    solver: Solver
    sampler: Sampler


def new_plan(weights: Floats, slots: int) -> Plan:
    """Return the settled plan for `weights`: (1, K) for subsets, (slots, K) for rankings."""
    rows, items = weights.shape
    tree, demand = new_tree(rows, items), np.full(rows, slots / rows)
    plan = Plan(tree, np.ones(rows), demand, new_solver(rows, slots), new_sampler(tree, slots))
    load(plan, weights)
    return plan


def load(plan: Plan, weights: Floats) -> None:
    """Replace the plan's weights, and settle it."""
    leaves(plan.tree)[:, : weights.shape[1]] = weights
    rebuild(plan.tree)
    settle(plan)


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
            rebuild(tree)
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
def play(
    plan: Plan, items: int, mixing: float, key: int, first: int, slates: Ints, chances: Floats
) -> None:
    """Draw the slates numbered from `first`; `chances[t, 0]` gets the propensities of each."""
    for t in range(len(slates)):
        draw_mixed(plan, items, mixing, branch(key, first + t), slates[t])
        for slot in range(slates.shape[1]):
            row = min(slot, len(plan.scale) - 1)
            mixed = (1 - mixing) * planned(plan, row, slates[t, slot])
            chances[t, 0, slot] = min(1.0, mixed + mixing * plan.demand[row] / items)
