"""Multiplicative weights over a polytope, MW(P), with bandit feedback.

The paper's four algorithms are this one loop. Its weights lie on the coordinates of subsets or
of rankings or, when there are policies, on the policies: the subsets of one.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch
from slatebandit.geometry.narrowing import (
    Journal,
    clear,
    mark,
    new_journal,
    open_slots,
    seat_pins,
    settle_view,
    shortlist,
    undo,
    withhold,
)
from slatebandit.geometry.plan import (
    FLOOR,
    Plan,
    draw_mixed,
    empty_plan,
    load,
    marginals,
    new_plan,
    note_chances,
    play,
    settle,
    settle_now,
)
from slatebandit.geometry.sampling import prepare
from slatebandit.geometry.tree import assign, leaves, rebuild, set_leaf
from slatebandit.jit import Floats, Ints, kernel, unchecked
from slatebandit.learners.advice import Advice, gathered, mix
from slatebandit.learners.doubling import stages
from slatebandit.learners.learner import Said
from slatebandit.learners.problem import LEVELLING, Problem
from slatebandit.learners.scope import Bans, Scope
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
    rebuild(tree, count)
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
                if rates.share:  # under rules a loss may be a gain, and nothing bounds 1/x
                    exponent = min(exponent, 1.0)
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


@unchecked
@kernel
def _play_without(
    view: Plan,
    journal: Journal,
    items: int,
    gamma: float,
    bans: Bans,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> int:
    """Draw from the weights' projection onto the slates that `bans` allow."""
    allowed = items - mark(bans.barred, view.sampler.taken, True)
    slots = open_slots(bans.pins, items, allowed)
    if slots:
        for column in bans.barred:
            if column >= 0:
                withhold(view.tree, journal, column)
        settle_view(view, journal, bans.pins, slots)
        for t in range(len(slates)):
            draw_mixed(view, items, gamma, branch(key, first + t), slates[t][:slots])
            note_chances(view, allowed, gamma, slates[t][:slots], chances[t, 0])
        undo(view.tree, journal)
        seat_pins(bans.pins, slots, slates, chances)
    mark(bans.barred, view.sampler.taken, False)
    return allowed if slots else 0


@unchecked
@kernel
def _play_among(
    view: Plan,
    journal: Journal,
    listed: Ints,
    tree: Floats,
    items: int,
    gamma: float,
    bans: Bans,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> int:
    """Do the same for the eligible alone, with their weights in `tree` copied to an empty view."""
    mark(bans.barred, view.sampler.taken, True)
    allowed = shortlist(bans.eligible, view.sampler.taken, listed)
    mark(bans.barred, view.sampler.taken, False)
    slots, room = open_slots(bans.pins, allowed, allowed), len(tree) // 2
    if not slots or allowed == items:
        return 0
    for place in range(allowed):
        for row in range(tree.shape[1]):
            view.tree[room + place, row] = tree[room + listed[place], row]
    rebuild(view.tree, allowed)
    settle_view(view, journal, bans.pins, slots)
    for t in range(len(slates)):
        draw_mixed(view, allowed, gamma, branch(key, first + t), slates[t][:slots])
        note_chances(view, allowed, gamma, slates[t][:slots], chances[t, 0])
        for slot in range(slots):
            slates[t, slot] = listed[slates[t, slot]]
    clear(view.tree, journal, allowed)
    seat_pins(bans.pins, slots, slates, chances)
    return allowed


@kernel
def _follow_level(level: float, slates: Ints, chances: Floats, rewards: Floats) -> float:
    """Move the level by the slots that were seen, and not pinned, and whose items remain."""
    for t in range(len(rewards)):
        for slot, reward in enumerate(rewards[t]):
            if reward == reward and slates[t, slot] >= 0 and chances[t, 0, slot] < 1:
                level += LEVELLING * (reward - level)
    return level


_play, _update = unchecked(play), unchecked(update)


class MultiplicativeWeights:
    """The loop, in stages: when the horizon is passed, it doubles."""

    own_policies: tuple[str, ...] = ()
    stored: tuple[str, ...] = ("plan", "rounds", "first_horizon", "horizon", "level")
    forgiving = totals = False
    planned = patience = 0

    def __init__(self, problem: Problem, tuning: Tuning, horizon: int | None) -> None:
        self.problem, self.tuning, self.advisers = problem, tuning, problem.policies
        self.plain_advisers = self.advisers
        self.first_horizon = self.horizon = float(tuning.first_horizon(problem, horizon))
        self.rounds, self.count = 0, problem.policies or problem.items
        self.level = problem.low  # the recent mean reward under rules
        if problem.policies:
            self.plan = new_plan(np.ones((1, problem.policies)), 1)
        else:
            self.plan = new_plan(
                np.ones((problem.rows, problem.items)), problem.slots, problem.room
            )

    @cached_property
    def rates(self) -> Rates:
        """The constants for the present horizon and catalogue."""
        return self.tuning.rates(self.problem, self.horizon)

    @cached_property
    def _view(self) -> tuple[Plan, Journal]:
        return empty_plan(self.plan.tree, self.problem.slots), new_journal(self.plan)

    @cached_property
    def _shortlist(self) -> tuple[Plan, Journal, Ints, Floats]:
        tree = self.plan.tree
        view = empty_plan(np.zeros(tree.shape), self.problem.slots)
        return view, new_journal(view), np.zeros(len(tree), np.int64), tree

    def draw(self, key: int, first: int, slates: Ints, chances: Floats) -> None:
        """Fill in the slates numbered from `first`."""
        _play(self.plan, self.count, self.rates.gamma, key, first, slates, chances)

    def draw_without(self, bans: Bans, key: int, first: int, slates: Ints, chances: Floats) -> int:
        """Draw under `bans` and return how many items were allowed, or return 0."""
        items, gamma = self.count, self.rates.gamma
        if bans.limited:
            return _play_among(*self._shortlist, items, gamma, bans, key, first, slates, chances)
        return _play_without(*self._view, items, gamma, bans, key, first, slates, chances)

    def mixture(self, scope: Scope, said: Said, features: bytes) -> tuple[Floats, Advice]:
        """Return the marginals for any request, and the policies' advice."""
        advice, gamma = gathered(said, scope.slots, scope.shape), self.rates.gamma
        table = gamma * scope.uniform
        if said:
            mix(advice, self.policy_weights(), 1 - gamma, table)
        else:
            weights = self.plan.scale[scope.rows, None] * scope.gather(leaves(self.plan.tree))
            table += (1 - gamma) * (scope.project(weights) if scope.ruled else weights)
        return table, advice

    def learn(
        self,
        slates: Ints,
        chances: Floats,
        rewards: Floats,
        ruled: bool,
        features: Sequence[bytes],
        learnt: int,
    ) -> bool:
        """Learn from some rounds at once, and say whether the plan moved.

        Under rules, rewards count from their recent level, so the items barred keep pace.
        """
        rates = self.rates
        if ruled:
            rates = Rates(rates.eta, self.level, *rates[2:])
            self.level = _follow_level(self.level, slates, chances, rewards)
        moved = _update(self.plan, self.count, rates, slates, chances, rewards)
        self.rounds += len(slates)
        while self.rounds > self.horizon:
            self._double()
            moved = True
        return moved

    def add(self) -> None:
        """Start a new item at the share that uniform play would give it."""
        plan, column = self.plan, self.problem.items
        self._resize(column + 1)
        if not self.advisers:
            set_leaf(plan.tree, column, plan.demand / plan.scale / column)

    def remove(self, column: int) -> None:
        """Forget a column, and move the last one there."""
        tree, last = self.plan.tree, self.problem.items - 1
        self._resize(last)
        if not self.advisers:
            set_leaf(tree, column, tree[len(tree) // 2 + last])
            set_leaf(tree, last, np.zeros(self.problem.rows))

    def mend(self) -> None:
        """Make the plan fit the catalogue."""
        settle_now(self.plan)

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
        return marginals(self.plan, self.problem.policies)[0]

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
        played = [
            (self.tuning.rates(self.problem, horizon), length)
            for horizon, length in stages(self.first_horizon, rounds, delay)
        ]
        return self.tuning.bound(self.problem, played, delay)

    def _resize(self, items: int) -> None:
        self.problem, self.count = self.problem._replace(items=items), self.advisers or items
        vars(self).pop("rates", None)

    def _double(self) -> None:
        """Lower η, and flatten the weights in step: the proof then holds without a restart."""
        before, self.horizon = self.rates, 2 * self.horizon
        del self.rates
        if self.rates.eta < before.eta:
            load(self.plan, marginals(self.plan, self.count) ** (self.rates.eta / before.eta))
