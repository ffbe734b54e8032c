"""Multiplicative weights over a polytope, MW(P), with bandit feedback.

The paper's four algorithms are this one loop. Its weights lie on the coordinates of subsets or
of rankings or, when there are policies, on the policies: the subsets of one.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from slatebandit.geometry.plan import FLOOR, Plan, load, marginals, new_plan, play, settle
from slatebandit.geometry.tree import assign
from slatebandit.jit import Floats, Ints, direct, kernel
from slatebandit.learners.advice import Advice, look_up, mix
from slatebandit.learners.problem import Problem

REACH = 32.0  # a batch is summed into one update while η times its rounds stays below this


class Rates(NamedTuple):
    """The constants of one stage."""

    gamma: float  # the chance of a uniform slate
    eta: float  # the step
    unit: float  # rewards are divided by this


class Tuning(Protocol):
    """What sets one member of the family apart."""

    def first_horizon(self, problem: Problem, horizon: int | None) -> float: ...
    def rates(self, problem: Problem, horizon: float) -> Rates: ...
    def bound(self, problem: Problem, stages: list[tuple[Rates, int]], delay: int) -> float: ...


@kernel
def _multiply(plan: Plan, row: int, column: int, exponent: float) -> None:
    node, scale = len(plan.tree) // 2 + column, plan.scale[row]
    weight = plan.tree[node, row] * math.exp(exponent)
    assign(plan.tree, node, row, min(max(weight, FLOOR / scale), FLOOR**-3 / scale))


@kernel
def update(plan: Plan, rates: Rates, slates: Ints, chances: Floats, rewards: Floats) -> bool:
    """Multiply the weights by exp(η × the estimated rewards), project, and say if they moved."""
    slots, policies = slates.shape[1], chances.shape[1] - 1
    reach, moved = 0.0, False
    for t in range(len(slates)):
        for slot in range(slots):
            if abs(rewards[t, slot]) > 0 and slates[t, slot] >= 0:
                moved = True
                exponent = rates.eta * (rewards[t, slot] / rates.unit) / chances[t, 0, slot]
                if not policies:
                    _multiply(plan, min(slot, len(plan.scale) - 1), slates[t, slot], exponent)
                for policy in range(policies):
                    if chances[t, 1 + policy, slot] > 0:
                        _multiply(plan, 0, policy, exponent * chances[t, 1 + policy, slot] / slots)
        reach += rates.eta
        if moved and (reach > REACH or t == len(slates) - 1):
            settle(plan)
            reach = 0.0
    return moved


class MultiplicativeWeights:
    """The loop, in stages: when the horizon is passed, it doubles."""

    own_policies = ()
    forgiving = False

    def __init__(self, problem: Problem, tuning: Tuning, horizon: int | None) -> None:
        self.problem, self.tuning, self.advisers = problem, tuning, problem.policies
        self.first_horizon = self.horizon = tuning.first_horizon(problem, horizon)
        self.rates = tuning.rates(problem, self.horizon)
        self.rounds = 0
        self.plan = new_plan(np.ones((problem.rows, problem.items)), problem.slots)
        self.weights = (
            new_plan(np.ones((1, problem.policies)), 1) if problem.policies else self.plan
        )
        slates, chances = np.zeros((1, 1), np.int64), np.zeros((1, 1, 1))
        self._play = direct(play, self.plan, 0, 0.0, 0, 0, slates, chances)
        self._update = direct(update, self.plan, self.rates, slates, chances, chances[0])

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
        moved = self._update(self.weights, self.rates, slates, chances, rewards)
        self.rounds += len(slates)
        while self.rounds > self.horizon:
            self._double()
            moved = True
        return moved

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
            held = marginals(self.weights, self.problem.policies or self.problem.items)
            load(self.weights, held ** (self.rates.eta / before.eta))
