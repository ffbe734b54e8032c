"""The guard: MW(P) over the fixed slates and the policies together.

Its weights are always worked out afresh from the estimated totals G, as the projection of
prior × exp(ηG). They fall in two parts: a weight for each policy, and one for a plan of its own,
which stands for all fixed slates. docs/guard.md has the proof.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.plan import Plan, new_plan
from slatebandit.geometry.projection import cap, solve
from slatebandit.geometry.sampling import prepare
from slatebandit.geometry.tree import assign, mass, rebuild
from slatebandit.jit import Flags, Floats, Ints, kernel, unchecked
from slatebandit.learners.problem import LEVELLING, Problem

# exp(ηG) spans far more than floats do. So each row is kept relative to its scale in the last
# projection, and clipped to a window. While no scale moves by more than DRIFT, an item clipped
# from above is full anyway, and one clipped from below is as good as never shown.
DRIFT = 20.0
CEILING, BASEMENT = 2 * DRIFT, -4 * DRIFT


class Dials(NamedTuple):
    """b, c and ε, as `Auto` describes them."""

    mixing: float
    leap: float
    doubt: float


class Guard(NamedTuple):
    """Entry 0 of `prior`, `earned` and `weights` is the fixed slates'; the rest are policies'."""

    plan: Plan
    gains: Floats  # (room, rows) G on the coordinates
    stale: Flags  # (room,) whose leaves no longer follow from `gains`
    queue: Ints  # (room + 1,) their count, and then those columns
    shifts: Floats  # (rows,) the leaves are exp(ηG + shift)
    level: Floats  # (rows,) the recent mean reward
    prior: Floats  # logarithms
    earned: Floats  # G on the policies; entry 0 is added to the logarithm of the plan's weight
    weights: Floats
    among: Floats  # the policies' weights among themselves


def new_guard(problem: Problem, dials: Dials, trust: Floats) -> Guard:
    """Return a guard that shares its prior on policies by `trust`; `reweigh` it before use."""
    plan = new_plan(np.ones((problem.rows, problem.items)), problem.slots, problem.room)
    room, prior = len(plan.tree) // 2, np.append(dials.doubt, (1 - dials.doubt) * trust)
    gains, stale = np.zeros((room, problem.rows)), np.zeros(room, np.bool_)
    shifts, earned = np.log(plan.scale), 0 * prior
    earned[0] = shifts[0]  # ln(s/d): the prior is spread over the coordinates
    queue = np.zeros(room + 1, np.int64)
    return Guard(
        plan, gains, stale, queue, shifts, 0 * shifts, np.log(prior), earned, prior, 1.0 * trust
    )


def rates(problem: Problem, dials: Dials, rounds: int) -> tuple[float, float]:
    """Return γ and η once `rounds` have been learnt."""
    n = 1 << (rounds + 1).bit_length() - 1
    gamma = min(0.5, dials.mixing * math.sqrt(problem.items / (problem.slots * n)))
    return gamma, dials.leap * problem.slots * gamma / problem.coordinates


def bound(problem: Problem, dials: Dials, least_prior: float, rounds: int, delay: int) -> float:
    """Bound the expected regret, for rewards in [0, 1] that reach the plan within `delay`."""
    d, slots, h = problem.coordinates, problem.slots, math.expm1(dials.leap) / dials.leap
    starts = [1 << stage for stage in range(rounds.bit_length())]
    mixing = sum(rates(problem, dials, n - 1)[0] * min(n, rounds + 1 - n) for n in starts)
    divergence = max(math.log(d / (slots * dials.doubt)), -least_prior)
    waiting = slots * (delay - 1) * math.sqrt(dials.leap * h / (2 * d))
    price = (1 + waiting) * mixing + (delay - 1) * math.log2(rounds)
    return slots * (divergence / rates(problem, dials, rounds - 1)[1] + h * price)


@kernel
def _touch(guard: Guard, column: int) -> None:
    if not guard.stale[column]:
        guard.stale[column] = True
        guard.queue[0] += 1
        guard.queue[guard.queue[0]] = column


@kernel
def credit(guard: Guard, slate: Ints, chances: Floats, rewards: Floats, ruled: bool) -> None:
    """Add one round's estimated rewards to G. `chances` is the propensities, then the advice.

    Policies past its last row advised the same as that.

    Rewards count from their row's recent level. That moves every comparator alike, and takes
    away most of the noise when rewards are common. Under rules the fixed slates sit the round
    out, and policies gain only what they earn beyond the slate shown.
    """
    level, last = guard.level, len(guard.level) - 1
    for slot in range(len(slate)):
        if rewards[slot] >= 0 and slate[slot] >= 0:
            estimate = (rewards[slot] - level[min(slot, last)]) / chances[0, slot]
            if not ruled:
                guard.gains[slate[slot], min(slot, last)] += estimate
                _touch(guard, slate[slot])
            for policy in range(1, len(guard.earned)):
                advised = chances[min(policy, len(chances) - 1), slot]
                guard.earned[policy] += estimate * (advised - ruled * chances[0, slot])
    for slot in range(len(slate)):  # afterwards, so that no estimate depends on its own round
        if rewards[slot] >= 0 and slate[slot] >= 0 and not (ruled and chances[0, slot] == 1):
            level[min(slot, last)] += LEVELLING * (rewards[slot] - level[min(slot, last)])


@kernel
def _overshoot(guard: Guard, eta: float, column: int) -> float:
    """Return how far an item's exponents are lowered to fit under the ceiling."""
    most = CEILING
    for row in range(len(guard.shifts)):
        most = max(most, eta * guard.gains[column, row] + guard.shifts[row])
    return most - CEILING


@kernel
def _project(guard: Guard, items: int, eta: float, afresh: bool) -> int:
    """Solve for the projection of exp(ηG), moving the window until it holds the answer."""
    tree, scale, shifts = guard.plan.tree, guard.plan.scale, guard.shifts
    while True:
        queued = guard.queue[0]
        for entry in range(queued + items * afresh):
            column = guard.queue[entry + 1] if entry < queued else entry - queued
            guard.stale[column] = False
            node, overshoot = len(tree) // 2 + column, _overshoot(guard, eta, column)
            for row in range(len(scale)):
                exponent = eta * guard.gains[column, row] + shifts[row] - overshoot
                tree[node, row] = math.exp(max(BASEMENT, exponent)) * (column < items)
                if not afresh and queued < items // 16:
                    assign(tree, node, row, tree[node, row])
        if afresh or queued >= items // 16:
            rebuild(tree, len(tree) // 2)
        guard.queue[0] = 0
        count, moved = solve(tree, scale, guard.plan.demand, guard.plan.solver), 0.0
        for row in range(len(scale)):
            moved = max(moved, abs(math.log(scale[row])))
        if moved <= DRIFT:
            return count
        for row in range(len(scale)):  # the problem is convex, so part of a step still descends
            shifts[row] += math.log(scale[row]) * DRIFT / moved
        afresh = True


@kernel
def softmax(values: Floats) -> None:
    """Replace logarithms of weights by the weights' shares."""
    most, total = values[0], 0.0
    for value in values:
        most = max(most, value)
    for index in range(len(values)):
        values[index] = math.exp(values[index] - most)
        total += values[index]
    for index in range(len(values)):
        values[index] /= total


@unchecked
@kernel
def reweigh(guard: Guard, items: int, slots: int, eta: float, afresh: bool) -> None:
    """Bring the plan and the weights up to G. Pass `afresh` if η has changed."""
    plan, weights = guard.plan, guard.weights
    tree, scale, rows = plan.tree, plan.scale, len(plan.scale)
    count = _project(guard, items, eta, afresh)

    # The plan's weight is exp(−Σ q ln(q/ŷ)), which the projection's multipliers give in O(s).
    weights[0] = guard.prior[0] + guard.earned[0]
    for row in range(rows):
        weights[0] -= (guard.shifts[row] + math.log(scale[row])) / rows
    for index in range(count):
        node = plan.solver.heavy[index]
        column = node - len(tree) // 2
        weights[0] += (
            max(0.0, math.log(mass(tree, scale, node)) + _overshoot(guard, eta, column)) / slots
        )
        _touch(guard, column)  # capping changes its leaf
    cap(tree, scale, plan.solver, count)
    prepare(tree, scale, plan.sampler)

    for policy in range(1, len(weights)):
        exponent = guard.prior[policy] + eta * guard.earned[policy] / slots
        weights[policy] = guard.among[policy - 1] = exponent
    softmax(weights)
    softmax(guard.among)


@unchecked
@kernel
def enter(guard: Guard, column: int, eta: float) -> None:
    """Start a new last column at the share that uniform play would give it.

    The plan's weight is lowered by what that adds to it. Otherwise a stream of new items, each
    untried and so as good as any, would let the fixed slates take over without earning it.
    """
    plan = guard.plan
    for row in range(len(plan.scale)):
        leaf = math.log(plan.demand[row] / column / plan.scale[row])
        guard.gains[column, row] = (leaf - guard.shifts[row]) / eta
    guard.earned[0] -= 1 / column
    _touch(guard, column)


@unchecked
@kernel
def retire(guard: Guard, column: int, last: int, slots: int) -> None:
    """Forget a column, making good its share of the plan's weight, and move the `last` there."""
    tree = guard.plan.tree
    guard.earned[0] += mass(tree, guard.plan.scale, len(tree) // 2 + column) / slots
    for row in range(tree.shape[1]):
        guard.gains[column, row] = guard.gains[last, row]
        tree[len(tree) // 2 + column, row] = tree[len(tree) // 2 + last, row]
    _touch(guard, column)
    _touch(guard, last)
