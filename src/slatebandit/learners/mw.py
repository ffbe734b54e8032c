"""Multiplicative weights over a polytope, MW(P), with bandit feedback.

The paper's four algorithms are this one loop. Its weights lie on the coordinates of subsets or
of rankings or, when there are policies, on the policies: the subsets of one.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.plan import FLOOR, Plan, load, marginals, new_plan, play, settle
from slatebandit.geometry.sampling import prepare
from slatebandit.geometry.tree import assign, rebuild
from slatebandit.jit import Floats, Ints, direct, kernel
from slatebandit.learners.advice import Advice, look_up, mix
from slatebandit.learners.problem import Problem
from slatebandit.learners.settings import Settings

REACH = 32.0  # a batch is summed into one update while η times its rounds stays below this


class Rates(NamedTuple):
    """The constants of one stage. A reward r is estimated as (r − origin)/unit/(x + bias)."""

    eta: float  # the step
    origin: float
    unit: float
    gamma: float = 0.0  # the chance of a uniform slate
    bias: float = 0.0
    share: float = 0.0  # how far each round draws the weights back to uniform


Stages = list[tuple[Rates, int]]  # with the rounds played under each


class Tuning(Settings, frozen=True, kw_only=True):
    """What sets one member of the family apart."""

    def learner(self, problem: Problem, horizon: int | None) -> "MultiplicativeWeights":
        """Return a fresh learner."""
        return MultiplicativeWeights(problem, self, horizon)

    def first_horizon(self, problem: Problem, horizon: int | None) -> float:
        """Return the user's horizon, or else about the shortest at which a bound says anything."""
        return horizon or max(1, 4 * problem.coordinates * problem.divergence / problem.slots**2)

    def rates(self, problem: Problem, horizon: float) -> Rates:
        """Return the constants for a horizon."""
        raise NotImplementedError

    def bound(self, problem: Problem, stages: Stages, delay: int) -> float:
        """Bound the regret, for rounds that are learnt in batches of `delay`."""
        raise NotImplementedError


@kernel
def _multiply(plan: Plan, row: int, column: int, exponent: float) -> None:
    node, scale = len(plan.tree) // 2 + column, plan.scale[row]
    weight = plan.tree[node, row] * math.exp(min(exponent, 300.0))
    assign(plan.tree, node, row, min(max(weight, FLOOR / scale), FLOOR**-3 / scale))


@kernel
def _share(plan: Plan, count: int, share: float) -> None:
    """Mix a settled plan over `count` columns with uniform weights."""
    tree = plan.tree
    for row in range(len(plan.scale)):
        kept, given = (1 - share) * plan.scale[row], share * plan.demand[row] / count
        for node in range(len(tree) // 2, len(tree) // 2 + count):
            tree[node, row] = kept * tree[node, row] + given
        plan.scale[row] = 1.0
    rebuild(tree)
    prepare(tree, plan.scale, plan.sampler)


@kernel
def update(
    plan: Plan, count: int, rates: Rates, slates: Ints, chances: Floats, rewards: Floats
) -> bool:
    """Multiply `count` columns' weights by exp(η × the estimates), and project them.

    Return whether they moved.
    """
    slots, policies = slates.shape[1], chances.shape[1] - 1
    summed, moved = 0, rates.share > 0
    for t in range(len(slates)):
        for slot in range(slots):
            gain = (rewards[t, slot] - rates.origin) / rates.unit
            if abs(gain) > 0 and slates[t, slot] >= 0:
                moved = True
                exponent = rates.eta * gain / (chances[t, 0, slot] + rates.bias)
                if not policies:
                    _multiply(plan, min(slot, len(plan.scale) - 1), slates[t, slot], exponent)
                for policy in range(policies):
                    if chances[t, 1 + policy, slot] > 0:
                        _multiply(plan, 0, policy, exponent * chances[t, 1 + policy, slot] / slots)
        summed += 1
        if moved and (summed * rates.eta > REACH or t == len(slates) - 1):
            settle(plan)
            if rates.share:
                _share(plan, count, 1 - (1 - rates.share) ** summed)
            summed = 0
    return moved


@kernel
def _simulate(
    plan: Plan,
    rates: Rates,
    key: int,
    first: int,
    table: Floats,
    places: Ints,
    slates: Ints,
    chances: Floats,
    rewards: Floats,
) -> None:
    """Draw and learn each round in turn, with the rewards table[t, row, places[column]]."""
    for t in range(len(slates)):
        play(plan, len(places), rates.gamma, key, first + t, slates[t : t + 1], chances)
        for slot in range(slates.shape[1]):
            rewards[0, slot] = table[t, min(slot, table.shape[1] - 1), places[slates[t, slot]]]
        update(plan, len(places), rates, slates[t : t + 1], chances, rewards)


class MultiplicativeWeights:
    """The loop, in stages: when the horizon is passed, it doubles."""

    own_policies = ()
    forgiving = totals = False

    def __init__(self, problem: Problem, tuning: Tuning, horizon: int | None) -> None:
        self.problem, self.tuning, self.advisers = problem, tuning, problem.policies
        self.first_horizon = self.horizon = tuning.first_horizon(problem, horizon)
        self.rates = tuning.rates(problem, self.horizon)
        self.rounds, self.count = 0, problem.policies or problem.items
        self.plan = new_plan(np.ones((problem.rows, problem.items)), problem.slots)
        self.weights = (
            new_plan(np.ones((1, problem.policies)), 1) if problem.policies else self.plan
        )
        slates, chances = np.zeros((1, 1), np.int64), np.zeros((1, 1, 1))
        self._play = direct(play, self.plan, 0, 0.0, 0, 0, slates, chances)
        self._update = direct(update, self.plan, 0, self.rates, slates, chances, chances[0])

    def marginals(self, advice: Advice | None) -> Floats:
        """Return the (rows, K) marginals of the next draw."""
        self._follow(advice)
        items, gamma = self.problem.items, self.rates.gamma
        return (1 - gamma) * marginals(self.plan, items) + gamma * self.plan.demand[0] / items

    def draw(
        self, advice: Advice | None, key: int, first: int, slates: Ints, chances: Floats
    ) -> None:
        """Fill in the slates numbered from `first`; with advice, just one."""
        if advice:
            self._follow(advice)
        self._play(self.plan, self.problem.items, self.rates.gamma, key, first, slates, chances)
        if advice:
            look_up(advice, slates[0], chances[0, 1:])

    def learn(self, slates: Ints, chances: Floats, rewards: Floats) -> bool:
        """Learn from some rounds at once, and say whether the plan moved."""
        moved = self._update(self.weights, self.count, self.rates, slates, chances, rewards)
        self.rounds += len(slates)
        while self.rounds > self.horizon:
            self._double()
            moved = True
        return moved

    def simulate(self, key: int, first: int, table: Floats, places: Ints, slates: Ints) -> int:
        """Play `table` until this stage ends, in one compiled loop; return the rounds played."""
        slates = slates[: int(self.horizon) + 1 - self.rounds]
        chances, rewards = np.empty((1, 1, slates.shape[1])), np.empty((1, slates.shape[1]))
        _simulate(self.plan, self.rates, key, first, table, places, slates, chances, rewards)
        self.rounds += len(slates)
        if self.rounds > self.horizon:
            self._double()
        return len(slates)

    def policy_weights(self) -> Floats:
        """Return each policy's share of the plan."""
        return marginals(self.weights, self.problem.policies)[0]

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
        stages, horizon, done = [], self.first_horizon, 0
        while done < rounds:
            end = min(rounds, (int(horizon // delay) + 1) * delay)
            stages.append((self.tuning.rates(self.problem, horizon), end - done))
            horizon, done = 2 * horizon, end
        return self.tuning.bound(self.problem, stages, delay)

    def _follow(self, advice: Advice | None) -> None:
        """Make the plan the policies' mixture."""
        if advice:
            mixture = np.zeros((self.problem.rows, self.problem.items))
            mix(advice, self.policy_weights(), mixture)
            load(self.plan, mixture)

    def _double(self) -> None:
        """Lower η, and flatten the weights in step: the proof then holds without a restart."""
        self.horizon *= 2
        before, self.rates = self.rates, self.tuning.rates(self.problem, self.horizon)
        if self.rates.eta < before.eta:
            held = marginals(self.weights, self.count)
            load(self.weights, held ** (self.rates.eta / before.eta))
