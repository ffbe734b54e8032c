"""The default learner: the forecaster, played as one policy inside the guard."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.narrowing import OPEN, new_journal
from slatebandit.geometry.plan import empty_plan, marginals
from slatebandit.geometry.tree import new_tree
from slatebandit.jit import Floats, Ints, unchecked
from slatebandit.learners import blend as blending
from slatebandit.learners import guard as guarding
from slatebandit.learners import lineup as lining
from slatebandit.learners import rounds as playing
from slatebandit.learners.advice import Advice, gathered
from slatebandit.learners.blend import PLAN
from slatebandit.learners.context.model import ContextModel
from slatebandit.learners.forecast import forecaster as forecasting
from slatebandit.learners.forecast.tally import GROWTH, longest_wait
from slatebandit.learners.learner import Said
from slatebandit.learners.problem import Problem
from slatebandit.learners.ranking import rank
from slatebandit.learners.rounds import BLEND, FIXED, MEMBERS
from slatebandit.learners.scope import Bans, Scope
from slatebandit.learners.settings import Settings

UNPROVED = 0.05  # scales the user's part of the next share: the guard drops a poor policy slowly
SINGLY = 0.005  # the policies' own share of the guard's prior; the blend has the rest

_apply_bans, _lift_bans = unchecked(playing.apply_bans), unchecked(playing.lift_bans)
_renew, _seat = unchecked(forecasting.renew), unchecked(lining.seat)
_forecast_add, _forecast_remove = unchecked(forecasting.add), unchecked(forecasting.remove)


class Auto(Settings, frozen=True, kw_only=True, tag="auto"):
    """The default. The forecaster has no settings; these are the guard's, and any keep its proof.

    Attributes:
        mixing: b, the guard's price: uniform play has the chance b√(K/sn). By default 0.11.
        leap: c, the most that one reward adds to an exponent; the guard's speed is b·c. By
            default 9.
        doubt: ε, the prior weight of the fixed slates. By default 0.0001.
    """

    mixing: float = 0.11
    leap: float = 9.0
    doubt: float = 1e-4

    def __post_init__(self) -> None:
        self.require("mixing", 1e-9, 1e6)
        self.require("leap", 1e-9, 100)
        self.require("doubt", 1e-100, 0.999)

    def learner(self, problem: Problem, horizon: int | None) -> "Guarded":
        """Return a fresh learner, which needs no horizon."""
        return Guarded(problem, guarding.Dials(self.mixing, self.leap, self.doubt))


class Beliefs(NamedTuple):
    """Each column's mean reward in the best slot, its variance, and each slot's attention."""

    mean: Floats
    variance: Floats
    attention: Floats


class Guarded:
    """Feedback is counted as it comes. The plan follows it at each renewal."""

    own_policies: tuple[str, ...] = ("fixed slates", "forecaster", "context")
    stored: tuple[str, ...] = (
        "guard",
        "forecaster",
        "lineup",
        "blend",
        "personal",
        "described",
        "rounds",
        "planned",
        "gamma",
        "eta",
        "wear",
    )
    forgiving, totals, plain_advisers = True, False, 2

    def __init__(self, problem: Problem, dials: guarding.Dials) -> None:
        self.problem, self.dials, self.advisers = problem, dials, MEMBERS + 1 + problem.policies
        room, slots, policies = max(problem.items, problem.room), problem.slots, problem.policies
        self.blend = blending.new_blend(policies)
        members = self.blend.weights[:PLAN].copy()
        members[blending.THEIRS :] *= UNPROVED
        trust = np.append(1 - SINGLY, SINGLY * members / members.sum())
        self.guard = guarding.new_guard(problem, dials, trust)
        self.personal: ContextModel | None = None
        self.described = False  # whether any item has features
        self._tables: tuple[Floats, Floats, Floats] | None = None
        self.forecaster = forecasting.new_forecaster(room, slots, ordered=problem.ordered)
        self.lineup = lining.new_lineup(new_tree(1, room), slots, self._new_seating())
        self.rounds = self.planned = self.patience = 0
        self.gamma, self.eta = guarding.rates(problem, dials, 0)
        self.wear = 0.0  # from edits since the last renewal; at 1 the whole line is made afresh
        self._no_pins = np.full(slots, OPEN)
        self._replan(afresh=True)

    @property
    def informed(self) -> bool:
        """Whether the context model's advice differs from the forecaster's."""
        return self.personal is not None and self.personal.informed

    @cached_property
    def _narrowing(self) -> playing.Narrowing:
        plan = empty_plan(self.lineup.plan.tree, self.problem.slots)
        return self._narrowing_of(self.lineup._replace(plan=plan, seating=self._new_seating()))

    @cached_property
    def _shortlisting(self) -> playing.Narrowing:
        tree = np.zeros(self.lineup.plan.tree.shape)
        return self._narrowing_of(lining.new_lineup(tree, self.problem.slots, self._new_seating()))

    def _narrowing_of(self, view: lining.Lineup) -> playing.Narrowing:
        lineup, state, flags = self.lineup, self.forecaster, view.plan.sampler.taken.copy()
        rest = lineup.plan.scale, state.score, state.steepness, lineup.seating.orders
        return playing.Narrowing(view, new_journal(view.plan), flags, *rest)

    def draw(self, key: int, first: int, slates: Ints, chances: Floats) -> None:
        """Fill in the slates numbered from `first`."""
        plan, weights, items = self.guard.plan, self.guard.weights, self.problem.items
        playing.play(
            plan,
            self.lineup,
            weights,
            self.blend.weights[PLAN],
            items,
            self.gamma,
            key,
            first,
            slates,
            chances,
        )

    def draw_without(self, bans: Bans, key: int, first: int, slates: Ints, chances: Floats) -> int:
        """Draw under `bans` and return how many items were allowed, or return 0."""
        narrowing, items = (
            self._shortlisting if bans.limited else self._narrowing,
            self.problem.items,
        )
        return playing.play_without(narrowing, items, self.gamma, bans, key, first, slates, chances)

    def mixture(self, scope: Scope, said: Said, features: bytes) -> tuple[Floats, Advice]:
        """Return the marginals for any request, and the advice of the blend and its members."""
        forecast, own, rest = self._ruled(scope) if scope.ruled else self._unruled(scope)
        weights = self.guard.among if scope.ruled else self.guard.weights[BLEND:]
        personal = forecast
        if (features or self.described) and self.informed:
            scores = self._model().appraise(features, scope.columns, self.forecaster)
            personal = self._rank(scope, *scores)
        advice = gathered([own, forecast, personal, *said], scope.slots, scope.shape)
        table = rest.copy()
        playing.combine(advice, self.blend.weights, weights, 1 - self.gamma, table)
        if not (said or features or self.described):
            return table, advice._replace(slates=advice.slates[: self.plain_advisers])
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
        """Learn from some rounds at once, and say whether the plan moved."""
        self.rounds += len(slates)
        problem, state = self.problem, self.forecaster
        due = playing.hear(
            state.tally,
            self.guard,
            self.blend,
            state.attention.visible,
            self.gamma,
            problem,
            slates,
            chances,
            rewards,
            ruled,
        )
        if moved := self.described or any(features):
            scaled, model = (rewards - problem.low) / (problem.high - problem.low), self._model()
            for t in range(len(slates)):
                model.learn(features[t] if features else b"", slates[t], scaled[t], state)
        if due:
            lag = max(1.0, self.rounds - len(slates) / 2 - learnt)
            forecasting.note_lag(state, lag, self.rounds - self.planned)
            self.planned = self.rounds
            self._renew()
            if self.personal:
                self.personal.renew(state)
                blending.favour(self.blend, self.personal.informed)
            before = self.eta
            self.gamma, self.eta = guarding.rates(problem, self.dials, self.rounds)
            blending.remix(self.blend, self.rounds)
            self._replan(afresh=self.eta != before)
        wait = min(GROWTH * self.planned, longest_wait(problem.items, problem.slots))
        self.patience = 0 if self.described else math.ceil(wait) - (self.rounds - self.planned) - 1
        return due or moved

    def describe(self, column: int, features: bytes) -> None:
        """Give an item its features."""
        self._model().describe(column, features)
        self.described = True

    def add(self) -> None:
        """Start a new item from how recent new items did."""
        state, column = self.forecaster, self.problem.items
        self.problem = self.problem._replace(items=column + 1)
        _forecast_add(state, column)
        if self.personal:
            self.personal.describe(column, b"")
        guarding.enter(self.guard, column, self.eta)
        lining.join(self.lineup, state.score, state.steepness, column)
        self.wear += 16 / column

    def remove(self, column: int) -> None:
        """Forget a column, and move the last one there."""
        last = self.problem.items - 1
        self.problem = self.problem._replace(items=last)
        _forecast_remove(self.forecaster, column, last)
        if self.personal:
            self.personal.remove(column, last)
        guarding.retire(self.guard, column, last, self.problem.slots)
        self.wear += 16 / last + lining.leave(self.lineup, column, last) * 2 / lining.SPARE

    def mend(self) -> None:
        """Make the plan fit the catalogue."""
        state, (items, slots, *_) = self.forecaster, self.problem
        if self.wear < 1 and 2 * slots < lining.LONGEST_HEAD:
            lining.mend(self.lineup, state.score, state.steepness, items)
        else:
            self._line_up()
        guarding.reweigh(self.guard, items, slots, self.eta, False)
        self._tables = None

    def policy_weights(self) -> Floats:
        """Return the guard's weights, with the blend's shared out among its members."""
        weights = self.guard.weights
        blended = weights[BLEND] * self.blend.weights
        members = weights[MEMBERS:] + blended[:PLAN]
        if self.personal is None:  # it has only ever advised what the forecaster did
            members[:2] = members[:2].sum(), 0
        return np.append(weights[FIXED] + blended[PLAN], members)

    def revive(self, attribute: str) -> ContextModel:
        """Make the one stored attribute that may be None."""
        return self._model()

    def beliefs(self) -> Beliefs:
        """Return what the forecaster believes, for rewards scaled to [0, 1]."""
        return Beliefs(*forecasting.estimates(self.forecaster, self.problem.items))

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
        problem = self.problem
        delay += int(longest_wait(problem.items, problem.slots))
        least = self.guard.prior[BLEND:].min()
        return (problem.high - problem.low) * guarding.bound(
            problem, self.dials, least, rounds, delay
        )

    def _new_seating(self) -> lining.Seating:
        return lining.new_seating(len(self.forecaster.attention.orders), self.problem.rows)

    def _renew(self) -> None:
        _renew(self.forecaster, self.problem.items, self.problem.slots)

    def _line_up(self) -> None:
        lining.line_up(
            self.lineup, self.forecaster.score, self.forecaster.steepness, self.problem.items
        )
        self.wear = 0.0

    def _replan(self, afresh: bool) -> None:
        informed = self.forecaster.scalars[forecasting.CLOCK] > 0
        _seat(self.lineup.seating, self.forecaster.attention.orders, self._no_pins, informed)
        self._line_up()
        guarding.reweigh(self.guard, self.problem.items, self.problem.slots, self.eta, afresh)
        self._tables = None

    def _model(self) -> ContextModel:
        """Return the context model, which is made when features first come."""
        if self.personal is None:
            self.personal = ContextModel(self.problem)
        return self.personal

    def _unruled(self, scope: Scope) -> tuple[Floats, Floats, Floats]:
        """Return the forecaster's marginals, the guard's own, and what no policy adds to play."""
        if self._tables is None:
            fixed = (1 - self.gamma) * self.guard.weights[FIXED]
            own = np.ascontiguousarray(marginals(self.guard.plan, scope.shape[1]))
            self._tables = (
                _table(self.lineup, scope.shape[1], scope),
                own,
                self.gamma * scope.uniform + fixed * own,
            )
        return self._tables

    def _ruled(self, scope: Scope) -> tuple[Floats, Floats, Floats]:
        """Return the same under rules, where the forecaster stands in for the guard's plan."""
        items, state, rest = self.problem.items, self.forecaster, self.gamma * scope.uniform
        if bans := scope.bans:
            narrowing = self._shortlisting if bans.limited else self._narrowing
            slots, allowed = _apply_bans(narrowing, items, bans)
            if slots:
                try:
                    forecast = _table(narrowing.lineup, allowed if bans.limited else items, scope)
                finally:
                    _lift_bans(narrowing, items, allowed, bans)
                return forecast, forecast, rest
        forecast = self._rank(scope, state.score[scope.columns], state.steepness[scope.columns])
        return forecast, forecast, rest

    def _rank(self, scope: Scope, score: Floats, steepness: Floats) -> Floats:
        """Return the marginals of a lineup of the scope's own items."""
        seating, orders = self._narrowing.lineup.seating, self.lineup.seating.orders
        return rank(scope, score, steepness, seating, orders)


def _table(lineup: lining.Lineup, length: int, scope: Scope) -> Floats:
    """Return the marginals of a line of that length, on a scope that has all of its open slots."""
    table, places = np.empty((len(scope.rows), length)), np.arange(length)
    lining.spread(lineup.seating.shares, places, marginals(lineup.plan, length)[0], table)
    return table.take(lineup.place[scope.columns], axis=1)
