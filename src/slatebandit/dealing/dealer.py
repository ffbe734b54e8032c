"""Keeps a learner in step with its catalogue, and takes each request to the cheapest draw."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import msgspec
import numpy as np

from slatebandit.dealing.catalog import ABSENT, MOST_ITEMS, Catalog, as_ids, declared, distinct
from slatebandit.dealing.policies import Panel
from slatebandit.dealing.receipts import Receipts
from slatebandit.dealing.rules import Request, Rules
from slatebandit.dealing.tray import Tray
from slatebandit.features import encode
from slatebandit.geometry.narrowing import seat_pins
from slatebandit.geometry.sampling import MOST_RANKED
from slatebandit.jit import Floats, Ints
from slatebandit.learners import state
from slatebandit.learners.advice import Advice
from slatebandit.learners.algorithms import ALGORITHMS
from slatebandit.learners.auto import Guarded
from slatebandit.learners.learner import Live
from slatebandit.learners.problem import MOST_COORDINATES, Problem
from slatebandit.learners.scope import Scope
from slatebandit.learners.settings import Settings
from slatebandit.slate import Id, Slate, Terms
from slatebandit.storage import Snapshot


class Dealer:
    """All of a bandit but its draws' seed and its receipts. The caller holds the lock.

    Attributes:
        plain: Whether a request with no rules is drawn straight from the learner's plan.
        advised: Whether every request has policies or items' features to heed.
    """

    def __init__(
        self,
        catalog: Catalog,
        problem: Problem,
        settings: Settings,
        horizon: int | None,
        panel: Panel,
    ) -> None:
        _check_size(problem, problem.items)
        self.catalog, self.settings, self.horizon, self.panel = catalog, settings, horizon, panel
        self.learner, self.rules = settings.learner(problem, horizon), Rules(catalog)
        slots, learner = problem.slots, self.learner
        self.narrow, self.wide = Tray(slots, learner.plain_advisers), Tray(slots, learner.advisers)
        self._waiting: list[bytes] = []  # plain rounds that the learner has yet to count
        self._ruled = False  # whether those were under rules
        self._is_live = isinstance(self.learner, Live)
        for name in panel.named.keys() & self.learner.own_policies:
            raise ValueError(f"a built-in policy is named {name!r}; give yours another name")
        if catalog.quotas:
            self._live("quotas")
            if problem.slots > MOST_RANKED:
                raise ValueError(f"quotas take at most {MOST_RANKED} slots, not {problem.slots}")
        self._changed()

    def read(self, context: Any) -> bytes:
        """Return a context's features, if the learner has a use for them."""
        if context is None or not isinstance(self.learner, Guarded):
            return b""
        return encode("context", context, lenient=bool(self.panel.named))

    def advisers(self, featured: bool) -> int:
        """Return how many rows of advice a slate carries, with or without features."""
        return self.learner.advisers if featured or self.advised else self.learner.plain_advisers

    def deal(
        self,
        request: Request | None,
        contexts: Sequence[Any] | None,
        features: Sequence[bytes],
        key: int,
        first: int,
        slates: Ints,
        chances: Floats,
    ) -> Terms:
        """Fill in the slates numbered from `first`, and return the terms of their draw."""
        if self.plain and not (features and cast(Guarded, self.learner).informed):
            terms: Terms | None = self.terms
            if request is None:
                self.learner.draw(key, first, slates, chances)
            else:
                live = self._live("eligible, exclude or pinned")
                allowed = live.draw_without(request.bans, key, first, slates, chances)
                terms = (
                    Terms(self.terms.ordered, allowed, request.pinned, True) if allowed else None
                )
            if terms:
                if features:  # the context model repeats the forecaster
                    chances[:, -1] = chances[:, -2]
                return terms
        scope = self._scope(request)
        if not scope.slots:
            seat_pins(scope.pins, 0, slates, chances)
        elif not self.panel.named and not features:
            scope.draw(*self.mixture(scope, None, b""), key, first, slates, chances)
        else:
            for t in range(len(slates)):
                packed, row = features[t] if features else b"", slice(t, t + 1)
                if packed or self.advised or not features:
                    table, advice = self.mixture(scope, contexts[t] if contexts else None, packed)
                    scope.draw(table, advice, key, first + t, slates[row], chances[row])
                else:  # a plain round among others: its last advisers agree
                    plain = 1 + self.learner.plain_advisers
                    self.deal(request, None, (), key, first + t, slates[row], chances[row, :plain])
                    chances[t, plain:] = chances[t, plain - 1]
        return Terms(
            self.terms.ordered, scope.shape[1], request.pinned if request else (), scope.ruled
        )

    def marginals(self, request: Request | None, context: Any) -> Floats:
        """Return the (rows, K) marginals that `deal` would draw from, in the order declared."""
        scope, features = self._scope(request), self.read(context)
        table = (
            self.mixture(scope, context, features, False)[0]
            if scope.slots
            else np.zeros(scope.shape)
        )
        return np.minimum(
            1, (scope.scatter(table) if scope.ruled else table)[:, self.catalog.order]
        )

    def learn(self, slate: Slate, rewards: list[float], receipts: Receipts, drawn: int) -> bool:
        """Learn one round, or refuse it; say whether the plan moved.

        Rounds that cannot move it wait, to cross to the kernels together.
        """
        learner, ruled = self.learner, slate.terms.ruled
        tray = self.narrow if len(slate.advice) == self.narrow.advised else self.wide
        shown = map(self.catalog.column.__getitem__, slate.items)
        try:
            packed = tray.packed(*shown, *slate.propensities, *slate.advice, *rewards)
        except struct.error:
            raise ValueError(f"slate {slate.id} was altered; pass it on as it came") from None
        receipts.stamp(slate.stream, slate.number, drawn)
        if len(self._waiting) < learner.patience and ruled is self._ruled and tray is self.narrow:
            self._waiting.append(packed)
            return False
        if self._waiting:
            self.catch_up()
        tray.buffer[:], self._ruled = packed, ruled
        features = (slate.features,) if slate.features else ()
        return learner.learn(tray.shown, tray.chances, tray.rewards, ruled, features, slate.learnt)

    def catch_up(self) -> None:
        """Have the learner count the rounds that wait. Call this before any other change to it."""
        if self._waiting:
            self.learner.learn(*self.narrow.stacked(self._waiting), self._ruled, (), 0)
            self._waiting.clear()
        self.learner.patience = 0

    def describe(self, ids: list[Id], features: list[bytes]) -> None:
        """Give items the features that `read_items` returned."""
        for item, packed in zip(ids, features, strict=False):
            if packed:
                cast(Guarded, self.learner).describe(self.catalog.column[item], packed)
        self._changed()

    def read_items(self, items: object) -> list[bytes]:
        """Return the features of each item of a mapping, if the learner has a use for them."""
        if not isinstance(items, Mapping) or not isinstance(self.learner, Guarded):
            return []
        for item, features in items.items():
            if not isinstance(features, Mapping | np.ndarray | None):
                raise TypeError(
                    f"the features of {item!r} must be a mapping or a vector, not {features!r:.80}"
                )
        return [encode(f"the features of {item!r}", features) for item, features in items.items()]

    def add(self, items: object, groups: object) -> None:
        """Add items, or refuse them all."""
        catalog, ids = self.catalog, declared(items, adding=True)
        self._live("add")
        for item in ids:
            if catalog.column[item] != ABSENT:
                raise ValueError(f"{item!r} is among the items already; add only new ones")
        places, vacant = catalog.places(ids, groups), len(catalog.ids) - len(catalog)
        features = self.read_items(items)
        _check_size(self.learner.problem, len(catalog) + len(ids))
        live = self._with_room(len(catalog.ids) + len(ids))
        for item, group in zip(ids, places, strict=True):
            self._append(live, item, group)
        for _ in range(min(vacant, len(ids))):
            self._drop(live, catalog.ids.index(None))
        self.describe(ids, features)
        self._mend(live, ids)

    def remove(self, items: object) -> None:
        """Remove items, or refuse them all."""
        catalog, ids = self.catalog, distinct("items", as_ids("items", items))
        self._live("remove")
        for item in ids:
            if catalog.column[item] == ABSENT:
                raise ValueError(f"{item!r} is not among the items, so it cannot be removed")
        live = self._with_room(catalog.slots + 1)
        for item in ids:
            if len(catalog.ids) == catalog.slots:
                self._append(live, None, -1)
            self._drop(live, catalog.column[item])
        self._mend(live, ids)

    def snapshot(self) -> Snapshot:
        """Return a copy of the state."""
        self.catch_up()
        catalog = self.catalog
        settings = {
            "problem": self.learner.problem._asdict(),
            "algorithm": msgspec.to_builtins(self.settings),
            "horizon": self.horizon,
            "policies": list(map(list, self.panel.failures.items())),
            "ids": list(catalog.ids),
            "quotas": dict(catalog.quotas),
            "shrunk": catalog.shrunk,
        }
        arrays = {f"learner.{name}": held for name, held in state.capture(self.learner).items()}
        arrays |= {"order": catalog.order, "group": catalog.group[: len(catalog.ids)]}
        return settings, {name: array.copy() for name, array in arrays.items()}

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], panel: Panel
    ) -> Self:
        """Return the dealer of a `snapshot`, if `panel` has the policies that it had."""
        problem, algorithm = Problem(**settings["problem"]), settings["algorithm"]
        panel.resume(dict(settings["policies"]))
        catalog = Catalog(list(settings["ids"]), arrays["order"], problem.slots, settings["quotas"])
        catalog.group[:], catalog.shrunk = arrays["group"], settings["shrunk"]
        chosen = msgspec.convert(algorithm, ALGORITHMS[algorithm["name"]])
        dealer = cls(catalog, problem, chosen, settings["horizon"], panel)
        state.restore(dealer.learner, state.within("learner", arrays))
        dealer._changed()
        return dealer

    def _live(self, feature: str) -> Live:
        if not self._is_live:
            raise ValueError(
                f'"{self.settings.name}" cannot honour {feature}; use "auto" or the "mw" family'
            )
        return cast(Live, self.learner)

    def _scope(self, request: Request | None) -> Scope:
        self.panel.refuse_policies()
        if request:
            self._live("eligible, exclude or pinned")
        return self.rules.scope(request, self.learner.problem)

    def mixture(
        self, scope: Scope, context: Any, features: bytes, counted: bool = True
    ) -> tuple[Floats, Advice]:
        """Ask the policies, and return a scope's marginals with all the advice."""
        forgiving = self.learner.forgiving
        said = self.panel.consult(
            context, self.catalog, scope, forgiving=forgiving, counted=counted
        )
        return self.learner.mixture(scope, said, features)

    def _with_room(self, items: int) -> Live:
        """Return the learner, rebuilt with more room if it has none for `items`."""
        self.panel.refuse_policies()
        self.catch_up()
        problem = self.learner.problem
        if items > problem.room:
            roomier = problem._replace(room=max(items, problem.room * 3 // 2))
            learner = self.settings.learner(roomier, self.horizon)
            state.restore(learner, state.capture(self.learner))
            self.learner = learner
        return cast(Live, self.learner)

    def _append(self, live: Live, item: Id | None, group: int) -> None:
        self.catalog.append(item, group)
        live.add()

    def _drop(self, live: Live, column: int) -> None:
        self.catalog.drop(column)
        live.remove(column)

    def _mend(self, live: Live, edited: list[Id]) -> None:
        if edited:
            live.mend()
            self._changed()

    def _changed(self) -> None:
        catalog, self.rules.plain = self.catalog, None
        self.terms = Terms(self.learner.problem.ordered, len(catalog))  # of a plain request
        self.advised = bool(self.panel.named) or getattr(self.learner, "described", False)
        self.plain = not (self.advised or catalog.quotas or len(catalog) < catalog.slots)


def _check_size(problem: Problem, items: int) -> None:
    if items > MOST_ITEMS:
        raise ValueError(f"a bandit takes at most {MOST_ITEMS:,} items, not {items:,}; remove some")
    if problem.rows * items > MOST_COORDINATES:
        raise ValueError(
            f"slots × items is {problem.rows * items:,}, and ordered slates take at most "
            f"{MOST_COORDINATES:,}; pass ordered=False, or fewer items"
        )
