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
def play(
    plan: Plan, items: int, mixing: float, key: int, first: int, slates: Ints, chances: Floats
) -> None:
    """Draw the slates numbered from `first`: uniformly with chance `mixing`, else by the plan.

    `chances[t, 0]` gets the propensities of `slates[t]`.
    """
    tree, scale, rows = plan.tree, plan.scale, len(plan.scale)
    for t in range(len(slates)):
        seed, slate = branch(key, first + t), slates[t]
        if uniform(seed, 0) < mixing:
            draw_uniform(items, plan.sampler.taken, branch(seed, 1), slate)
        else:
            draw(tree, scale, plan.sampler, branch(seed, 1), slate)
            if rows == 1:
                shuffle(slate, branch(seed, 2))
        for slot in range(len(slate)):
            row = min(slot, rows - 1)
            planned = scale[row] * tree[len(tree) // 2 + slate[slot], row]
            mixed = (1 - mixing) * planned + mixing * plan.demand[row] / items
            chances[t, 0, slot] = min(1.0, mixed)
