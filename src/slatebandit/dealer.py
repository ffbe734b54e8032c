"""Keeps a learner in step with its catalogue, and takes each request to the cheapest draw."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import msgspec
import numpy as np

from slatebandit.catalog import ABSENT, MOST_ITEMS, Catalog, as_ids, declared, distinct
from slatebandit.geometry.narrowing import seat_pins
from slatebandit.geometry.sampling import MOST_RANKED
from slatebandit.jit import Floats, Ints
from slatebandit.learners import state
from slatebandit.learners.advice import Advice
from slatebandit.learners.algorithms import ALGORITHMS
from slatebandit.learners.learner import Live
from slatebandit.learners.problem import MOST_COORDINATES, Problem
from slatebandit.learners.scope import Scope
from slatebandit.learners.settings import Settings
from slatebandit.policies import Panel
from slatebandit.rules import Request, Rules
from slatebandit.slate import Id
from slatebandit.storage import Snapshot


class Dealer:
    """All of a bandit but its draws' seed and its receipts. The caller holds the lock.

    Attributes:
        plain: Whether a request with no rules is drawn straight from the learner's plan.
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
        self._is_live = isinstance(self.learner, Live)
        for name in panel.named.keys() & self.learner.own_policies:
            raise ValueError(f"a built-in policy is named {name!r}; give yours another name")
        if catalog.quotas:
            self._live("quotas")
            if problem.slots > MOST_RANKED:
                raise ValueError(f"quotas take at most {MOST_RANKED} slots, not {problem.slots}")
        self._changed()

    def deal(
        self,
        request: Request | None,
        contexts: Sequence[Any] | None,
        key: int,
        first: int,
        slates: Ints,
        chances: Floats,
    ) -> bool:
        """Fill in the slates numbered from `first`, and say whether rules narrowed them."""
        if self.plain and request is None:
            self.learner.draw(key, first, slates, chances)
            return False
        if request and self.plain and request.eligible is None:
            live = self._live("exclude or pinned")
            if live.draw_without(request.bans, key, first, slates, chances):
                return True
        scope = self._scope(request)
        if not scope.slots:
            seat_pins(scope.pins, 0, slates, chances)
        elif not self.panel.named:
            scope.draw(*self._mixture(scope, None), key, first, slates, chances)
        else:
            for t, context in enumerate(contexts or [None] * len(slates)):
                mixture, row = self._mixture(scope, context), slice(t, t + 1)
                scope.draw(*mixture, key, first + t, slates[row], chances[row])
        return scope.ruled

    def marginals(self, request: Request | None, context: Any) -> Floats:
        """Return the (rows, K) marginals that `deal` would draw from, in the order declared."""
        scope = self._scope(request)
        table = self._mixture(scope, context, False)[0] if scope.slots else np.zeros(scope.shape)
        return np.minimum(
            1, (scope.scatter(table) if scope.ruled else table)[:, self.catalog.order]
        )

    def add(self, items: object, groups: object) -> None:
        """Add items, or refuse them all."""
        catalog, ids = self.catalog, declared(items, adding=True)
        self._live("add")
        for item in ids:
            if catalog.column[item] != ABSENT:
                raise ValueError(f"{item!r} is among the items already; add only new ones")
        places, vacant = catalog.places(ids, groups), len(catalog.ids) - len(catalog)
        _check_size(self.learner.problem, len(catalog) + len(ids))
        live = self._with_room(len(catalog.ids) + len(ids))
        for item, group in zip(ids, places, strict=True):
            self._append(live, item, group)
        for _ in range(min(vacant, len(ids))):
            self._drop(live, catalog.ids.index(None))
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
        state.restore(
            dealer.learner, {name.removeprefix("learner."): arrays[name] for name in arrays}
        )
        return dealer

    def _live(self, feature: str) -> Live:
        if not self._is_live:
            raise ValueError(
                f'"{self.settings.name}" cannot honour {feature}; use "auto" or the "mw" family'
            )
        return cast(Live, self.learner)

    def _scope(self, request: Request | None) -> Scope:
        if request:
            self._live("eligible, exclude or pinned")
        return self.rules.scope(request, self.learner.problem)

    def _mixture(self, scope: Scope, context: Any, counted: bool = True) -> tuple[Floats, Advice]:
        forgiving = self.learner.forgiving
        said = self.panel.consult(
            context, self.catalog, scope, forgiving=forgiving, counted=counted
        )
        return self.learner.mixture(scope, said)

    def _with_room(self, items: int) -> Live:
        """Return the learner, rebuilt with more room if it has none for `items`."""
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
        self.plain = not (self.panel.named or catalog.quotas or len(catalog) < catalog.slots)


def _check_size(problem: Problem, items: int) -> None:
    if items > MOST_ITEMS:
        raise ValueError(f"a bandit takes at most {MOST_ITEMS:,} items, not {items:,}; remove some")
    if problem.rows * items > MOST_COORDINATES:
        raise ValueError(
            f"slots × items is {problem.rows * items:,}, and ordered slates take at most "
            f"{MOST_COORDINATES:,}; pass ordered=False, or fewer items"
        )
