"""The relative-entropy projection onto subsets and rankings.

Both have the form x_ij = a_i·w_ij / max(1, c_j), where c_j = Σ_i a_i·w_ij. Rankings have a row
for each slot, summing to 1; subsets have one row, summing to s. The scales a = exp(u) minimise
the convex function Σ_j h(c_j) − Σ_i demand_i·u_i, with h(c) = c up to 1 and 1 + ln c beyond.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.tree import assign, mass
from slatebandit.jit import Floats, Ints, kernel

TOLERANCE = 1e-12  # on a row's sum, as a share of its demand
HEAVY = 0.9  # items of less mass than this enter a step only through their rows' totals
LEAST_DAMPING = 0.05  # keeps a step in ln a within 20
MOST_STEPS = 100_000


class Solver(NamedTuple):
    """Scratch space for `solve`."""

    heavy: Ints  # the nodes of the items that are full or nearly so
    stack: Ints
    light: Floats  # (rows,) the mass of the other items
    excess: Floats  # (rows,) row sums less their demands: the gradient
    step: Floats  # (rows,)
    growth: Floats  # (rows,) exp(step) − 1
    hessian: Floats  # (rows, rows)


def new_solver(rows: int, slots: int) -> Solver:
    """Return scratch space for a tree of `rows` rows."""
    heavy, stack = np.zeros(2 * slots + 2, np.int64), np.zeros(64, np.int64)
    light, excess, step, growth = np.zeros((4, rows))
    return Solver(heavy, stack, light, excess, step, growth, np.zeros((rows, rows)))


@kernel
def _split(tree: Floats, scale: Floats, solver: Solver) -> int:
    """List the heavy items, total the others by row, and return how many are heavy."""
    stack, light = solver.stack, solver.light
    for row in range(len(scale)):
        light[row] = 0.0
    stack[0], depth, count = 1, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        leaf = node >= len(tree) // 2
        if not mass(tree, scale, node) > HEAVY or (leaf and count == len(solver.heavy)):
            for row in range(len(scale)):
                light[row] += scale[row] * tree[node, row]
        elif leaf:
            solver.heavy[count] = node
            count += 1
        else:
            stack[depth], stack[depth + 1] = 2 * node, 2 * node + 1
            depth += 2
    return count


@kernel
def _derivatives(tree: Floats, scale: Floats, demand: Floats, solver: Solver, count: int) -> float:
    """Return the worst row's error, leaving the gradient and the Hessian in `solver`.

    The Hessian is a graph's Laplacian plus a diagonal. Its diagonal holds each row's mass on items
    that are not full, and its upper triangle the links Σ_full x_ij·x_kj.
    """
    rows, excess, hessian, x = len(scale), solver.excess, solver.hessian, solver.step
    for i in range(rows):
        excess[i] = -demand[i]
        hessian[i, i] = solver.light[i]
        for k in range(i + 1, rows):
            hessian[i, k] = 0.0
    for index in range(count):
        node = solver.heavy[index]
        total = mass(tree, scale, node)
        for i in range(rows):
            x[i] = scale[i] * tree[node, i] / max(1.0, total)
        for i in range(rows):
            if total < 1:
                hessian[i, i] += x[i]
            else:
                excess[i] += x[i]
                for k in range(i + 1, rows):
                    hessian[i, k] += x[i] * x[k]
    error = 0.0
    for i in range(rows):
        excess[i] += hessian[i, i]
        error = max(error, abs(excess[i]) / max(1.0, demand[i]))
    return error


@kernel
def _newton_step(solver: Solver, ridge: float) -> None:
    """Solve (Hessian + ridge)·step = −gradient.

    Eliminating a row of a Laplacian only adds to the links that remain, so nothing cancels.
    """
    hessian, step, pivots = solver.hessian, solver.step, solver.growth
    rows = len(step)
    for i in range(rows):
        step[i] = -solver.excess[i]
        hessian[i, i] += ridge
    for i in range(rows):
        pivots[i] = 0.0
        for k in range(i, rows):
            pivots[i] += hessian[i, k]
        for k in range(i + 1, rows):
            share = hessian[i, k] / pivots[i]
            step[k] += share * step[i]
            hessian[k, k] += share * hessian[i, i]
            for other in range(k + 1, rows):
                hessian[k, other] += share * hessian[i, other]
    for i in range(rows - 1, -1, -1):
        for k in range(i + 1, rows):
            step[i] += hessian[i, k] * step[k]
        step[i] /= pivots[i]


@kernel
def _descends(tree: Floats, scale: Floats, demand: Floats, solver: Solver, count: int) -> bool:
    """Say whether the step lowers the objective enough, by differences that stay exact."""
    change, growth = 0.0, solver.growth
    for i in range(len(scale)):
        growth[i] = math.expm1(solver.step[i])
        change += solver.light[i] * growth[i]
        change -= (demand[i] + 0.1 * solver.excess[i]) * solver.step[i]
    for index in range(count):
        node = solver.heavy[index]
        total, rise = mass(tree, scale, node), 0.0
        for i in range(len(scale)):
            rise += scale[i] * tree[node, i] * growth[i]
        gap = 1 - total
        if gap > 0:
            change += rise if rise <= gap else gap + math.log1p(rise - gap)
        else:
            change += math.log1p(rise / total) if rise >= gap else rise - gap - math.log(total)
    return change <= 0


@kernel
def solve(tree: Floats, scale: Floats, demand: Floats, solver: Solver) -> int:
    """Set `scale` to the projection's a; return how many items `solver.heavy` lists.

    One row is solved exactly, by capping items until none is over. More rows take damped Newton
    steps. The result is −1 if the steps run out, as when the weights' zeros admit no slate.
    """
    for i in range(len(scale)):
        scale[i] = demand[i] / tree[1, i] if demand[i] else 0.0
    damping = LEAST_DAMPING
    for _ in range(MOST_STEPS):
        count = _split(tree, scale, solver)
        error = _derivatives(tree, scale, demand, solver, count)
        if error <= TOLERANCE:
            return count
        if len(scale) == 1:
            scale[0] *= 1 - solver.excess[0] / solver.hessian[0, 0]
            continue
        _newton_step(solver, damping * error)
        if _descends(tree, scale, demand, solver, count):
            for i in range(len(scale)):
                scale[i] *= math.exp(solver.step[i])
            damping = max(LEAST_DAMPING, damping / 4)
        else:
            damping *= 4
    return -1


@kernel
def cap(tree: Floats, scale: Floats, solver: Solver, count: int) -> None:
    """Shrink the items that `solve` found over 1, so that the marginals are scale × weight."""
    for index in range(count):
        node = solver.heavy[index]
        total = mass(tree, scale, node)
        if total > 1:
            for row in range(len(scale)):
                assign(tree, node, row, tree[node, row] / total)
