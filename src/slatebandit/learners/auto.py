"""The default learner: the forecaster, played as one policy inside the guard."""

from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch, uniform
from slatebandit.geometry.plan import Plan, draw_mixed, load, marginals, new_plan, planned, play
from slatebandit.jit import Floats, Ints, direct, kernel
from slatebandit.learners import guard as guarding
from slatebandit.learners.advice import Advice, look_up, mix
from slatebandit.learners.forecast import forecaster as forecasting
from slatebandit.learners.forecast.tally import Tally, close_rounds, longest_wait, record
from slatebandit.learners.guard import Guard, credit, reweigh
from slatebandit.learners.lineup import (
    Lineup,
    draw_lineup,
    line_up,
    lineup_chance,
    lineup_marginals,
    new_lineup,
)
from slatebandit.learners.problem import Problem
from slatebandit.learners.settings import Settings

FIXED, FORECASTER, THEIRS = range(3)  # places in the guard's weights; the user's policies are last


class Auto(Settings, frozen=True, kw_only=True, tag="auto"):
    """The default. The forecaster has no settings; these are the guard's, and any keep its proof.

    Attributes:
        mixing: b, the guard's price: uniform play has the chance b√(K/sn). By default 0.14.
        leap: c, the most that one reward adds to an exponent; the guard's speed is b·c. By
            default 9.
        doubt: ε, the prior weight of the fixed slates. By default 0.01.
    """

    mixing: float = 0.14
    leap: float = 9.0
    doubt: float = 0.01

    def __post_init__(self) -> None:
        self.require("mixing", 1e-9, 1e6)
        self.require("leap", 1e-9, 100)
        self.require("doubt", 1e-100, 0.999)

    def learner(self, problem: Problem, horizon: int | None) -> "Guarded":
        """Return a fresh learner, which needs no horizon."""
        return Guarded(problem, guarding.Terms(self.mixing, self.leap, self.doubt))


class Beliefs(NamedTuple):
    """Each column's mean reward in the best slot, its variance, and each slot's attention."""

    mean: Floats
    variance: Floats
    attention: Floats


@kernel
def _play(
    plan: Plan,
    lineup: Lineup,
    weights: Floats,
    items: int,
    gamma: float,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> None:
    """Draw each slate from the forecaster, the guard's own plan, or uniformly."""
    forecast, rows = (1 - gamma) * weights[FORECASTER], len(plan.scale)
    fixed = (1 - gamma) * weights[FIXED]
    for t in range(len(slates)):
        seed, slate = branch(key, first + t), slates[t]
        if uniform(seed, 0) < forecast:
            draw_lineup(lineup, branch(seed, 1), slate)
        else:
            draw_mixed(plan, items, gamma / (gamma + fixed), branch(seed, 1), slate)
        for slot in range(len(slate)):
            row = min(slot, rows - 1)
            advised = chances[t, FORECASTER, slot] = lineup_chance(lineup, row, slate[slot])
            rest = fixed * planned(plan, row, slate[slot]) + gamma * plan.demand[row] / items
            chances[t, 0, slot] = min(1.0, forecast * advised + rest)


@kernel
def _hear(
    tally: Tally, guard: Guard, problem: Problem, slates: Ints, chances: Floats, rewards: Floats
) -> bool:
    """Count the rewards, scaled to [0, 1], and say whether a renewal is due."""
    unit, scaled = 1 / (problem.high - problem.low), guard.plan.sampler.positions
    for t in range(len(slates)):
        for slot in range(problem.slots):
            reward = scaled[slot] = (rewards[t, slot] - problem.low) * unit
            if reward >= 0 and slates[t, slot] >= 0:
                record(tally, slates[t, slot], slot * problem.ordered, reward)
        credit(guard, slates[t], chances[t], scaled)
    return close_rounds(tally, len(slates), problem.items, problem.slots)


class Guarded:
    """Feedback is counted as it comes. The plan follows it at each renewal."""

    own_policies = ("fixed slates", "forecaster")
    forgiving, totals = True, False

    def __init__(self, problem: Problem, terms: guarding.Terms) -> None:
        self.problem, self.terms, self.advisers = problem, terms, 1 + problem.policies
        items, slots, policies = problem.items, problem.slots, problem.policies
        trust = np.append(policies or 1, np.ones(policies))
        self.guard = guarding.new_guard(problem, terms, trust / trust.sum())
        self.forecaster = forecasting.new_forecaster(items, slots, ordered=problem.ordered)
        self.lineup = new_lineup(items, slots, self.forecaster.attention.orders)
        self.mixture = new_plan(np.ones((problem.rows, items)), slots) if policies else None
        self.rounds = 0
        self.gamma, self.eta = guarding.rates(problem, terms, 0)
        self._bind()
        self._replan(afresh=True)

    def _bind(self) -> None:
        guard, lineup, state = self.guard, self.lineup, self.forecaster
        slates, chances = np.zeros((1, 1), np.int64), np.zeros((1, 1, 1))
        self._play = direct(_play, guard.plan, lineup, guard.weights, 0, 0.0, 0, 0, slates, chances)
        self._hear = direct(_hear, state.tally, guard, self.problem, slates, chances, chances[0])
        self._renew = direct(forecasting.renew, state, 0, 0)
        self._line_up = direct(line_up, lineup, state.score, state.steepness, 0, True)
        self._reweigh = direct(reweigh, guard, 0, 0, 0.0, True)

    def marginals(self, advice: Advice | None) -> Floats:
        """Return the (rows, K) marginals of the next draw."""
        floor = self.gamma * self.problem.slots / self.problem.coordinates
        return (1 - self.gamma) * self._mix(advice) + floor

    def draw(
        self, advice: Advice | None, key: int, first: int, slates: Ints, chances: Floats
    ) -> None:
        """Fill in the slates numbered from `first`; with advice, just one."""
        guard, items = self.guard, self.problem.items
        if advice is None or self.mixture is None:
            self._play(
                guard.plan,
                self.lineup,
                guard.weights,
                items,
                self.gamma,
                key,
                first,
                slates,
                chances,
            )
            return
        load(self.mixture, self._mix(advice))
        play(self.mixture, items, self.gamma, key, first, slates, chances)
        look_up(advice, slates[0], chances[0, THEIRS:])
        for slot, column in enumerate(slates[0]):
            row = slot * self.problem.ordered
            chances[0, FORECASTER, slot] = lineup_chance(self.lineup, row, column)

    def learn(self, slates: Ints, chances: Floats, rewards: Floats) -> bool:
        """Learn from some rounds at once, and say whether the plan moved."""
        self.rounds += len(slates)
        due = self._hear(self.forecaster.tally, self.guard, self.problem, slates, chances, rewards)
        if due:
            self._renew(self.forecaster, self.problem.items, self.problem.slots)
            before = self.eta
            self.gamma, self.eta = guarding.rates(self.problem, self.terms, self.rounds)
            self._replan(afresh=self.eta != before)
        return due

    def policy_weights(self) -> Floats:
        """Return the guard's weights."""
        return self.guard.weights

    def beliefs(self) -> Beliefs:
        """Return what the forecaster believes, for rewards scaled to [0, 1]."""
        return Beliefs(*forecasting.estimates(self.forecaster, self.problem.items))

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
        problem = self.problem
        delay += int(longest_wait(problem.items, problem.slots))
        least = self.guard.prior[FORECASTER:].min()
        return (problem.high - problem.low) * guarding.bound(
            problem, self.terms, least, rounds, delay
        )

    def _replan(self, afresh: bool) -> None:
        items, state = self.problem.items, self.forecaster
        informed = state.scalars[forecasting.CLOCK] > 0
        self._line_up(self.lineup, state.score, state.steepness, items, informed)
        self._reweigh(self.guard, items, self.problem.slots, self.eta, afresh)

    def _mix(self, advice: Advice | None) -> Floats:
        """Return the marginals before uniform play is mixed in."""
        weights, mixture = self.guard.weights, np.empty((self.problem.rows, self.problem.items))
        lineup_marginals(self.lineup, mixture)
        mixture *= weights[FORECASTER]
        mixture += weights[FIXED] * marginals(self.guard.plan, self.problem.items)
        if advice:
            mix(advice, weights[THEIRS:], mixture)
        return mixture
