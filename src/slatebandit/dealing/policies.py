"""Asking the user's policies for advice, and checking what they say."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, Union

import numpy as np

from slatebandit.dealing.catalog import ABSENT, Catalog, as_ids, distinct
from slatebandit.geometry.arrays import best_of
from slatebandit.geometry.checks import feasible, finite, unlabelled
from slatebandit.jit import Floats
from slatebandit.learners.learner import Said
from slatebandit.learners.problem import Problem
from slatebandit.learners.scope import Scope

FAINT = 1e-20  # on all that was not advised, so that it can fill the slots that rules leave

Policy = Union[Callable[[Any], Any], "ByScores"]
Policies = Sequence[Policy] | Mapping[str, Policy]


def _read(said: Any, catalog: Catalog, problem: Problem) -> list[int] | Floats:
    """Return one policy's advice as a slate of columns, or as (rows, K) marginals."""
    slots = problem.slots
    if type(said) in (list, tuple) and len(said) == slots and type(said[0]) in (str, int):
        columns = list(map(catalog.column.__getitem__, said))
        if ABSENT not in columns and len(set(columns)) == slots:
            return columns
    shape = (slots, len(catalog)) if problem.ordered else (len(catalog),)
    if isinstance(said, str | bytes | Mapping | Set) or not hasattr(said, "__len__"):
        raise TypeError(f"{said!r:.80} is neither a list of {slots} ids nor an array {shape}")
    unlabelled("its advice", said)
    named = len(said) == 0 or isinstance(next(iter(said)), str | int | np.integer)
    if named and len(said) == slots:
        slate = distinct("the slate", as_ids("the slate", said))
        columns = [catalog.column[item] for item in slate]
        if ABSENT in columns and not catalog.shrunk:  # else it may be an item that has left
            raise ValueError(f"{slate[columns.index(ABSENT)]!r} is not among the items")
        return columns
    if named and (len(said),) != shape:
        raise ValueError(f"its slate has {len(said)} items; give {slots}")
    array = finite("its probabilities", said)
    if array.shape != shape:
        raise ValueError(f"its probabilities have shape {array.shape}; give {shape}")
    table = np.empty((problem.rows, len(catalog)))
    table[:, catalog.order] = feasible("its probabilities", np.atleast_2d(array), slots)
    return table


def _fit(advice: list[int] | Floats, scope: Scope) -> list[int] | Floats:
    """Return advice on all rows and columns as advice within a scope."""
    if not isinstance(advice, list):
        return scope.project(scope.gather(advice) + FAINT)
    if not scope.ruled and ABSENT not in advice:
        return advice
    places = scope.places[advice]
    if scope.problem.ordered:
        places = places[scope.open]
    rows, kept = np.arange(len(places)) % scope.shape[0], places >= 0
    if kept.sum() == scope.slots and not scope.grouped:
        return places[kept].tolist()
    table = np.full(scope.shape, FAINT)
    table[rows[kept], places[kept]] = 1
    return scope.project(table)


class ByScores:
    """A policy that shows the best-scored items, the best first.

    Under rules it shows the best of the items allowed, which a bare slate could not say.

    Args:
        scores: A callable that takes the context. It gives a mapping from item to score, in which
            the items left out rank last and unknown ids are ignored, or a score for each of
            `bandit.items`.

    >>> from slatebandit import SlateBandit
    >>> ranker = ByScores(lambda context: {"mars": 0.2, "opera": 0.7, "rates": 0.1})
    >>> bandit = SlateBandit(["mars", "rates", "opera"], 2, algorithm="mw", policies=[ranker])
    >>> bandit.choose(exclude=["mars"]).items
    ('opera', 'rates')
    """

    def __init__(self, scores: Callable[[Any], Any]) -> None:
        if not callable(scores):
            raise TypeError(f"scores must be a callable of the context, not {scores!r:.80}")
        self.scores = scores

    def within(self, context: Any, catalog: Catalog, scope: Scope) -> list[int]:
        """Return the best slate of a scope."""
        said, scores = self.scores(context), np.full(len(catalog) + 1, -np.inf)
        if isinstance(said, Mapping):
            columns = np.fromiter(map(catalog.column.__getitem__, said), np.int64, len(said))
            scores[columns] = finite("its scores", list(said.values()))
        else:
            unlabelled("its scores", said)
            if (array := finite("its scores", said)).shape not in (
                (len(catalog),),
                (1, len(catalog)),
            ):
                raise ValueError(
                    f"its scores have shape {array.shape}; give {len(catalog)}, one an item"
                )
            scores[catalog.order] = array.ravel()
        scores, (starts, quotas) = scores[scope.columns], scope.groups
        ranked = (
            np.argsort(-scores, kind="stable") if scope.grouped else best_of(scores, scope.slots)
        )
        slate, left = [], [*quotas.tolist(), scope.slots]
        for place in ranked:
            if left[group := bisect_right(starts, place) - 1]:
                left[group] -= 1
                slate.append(int(place))
                if len(slate) == scope.slots:
                    break
        return slate


class Panel:
    """The user's policies by name; those of a sequence are named by their places."""

    def __init__(self, policies: Policies) -> None:
        if isinstance(policies, str | Set) or not isinstance(policies, Iterable):
            raise TypeError(
                f"policies must be a list or a mapping of callables, not {policies!r:.80}"
            )
        self.named: dict[str | int, Policy] = dict(
            policies.items() if isinstance(policies, Mapping) else enumerate(policies)
        )
        for name, policy in self.named.items():
            if type(name) not in (str, int):
                raise TypeError(f"a policy's name must be a str, not {name!r:.80}")
            if not callable(policy) and not isinstance(policy, ByScores):
                raise TypeError(f"policy {name!r} must be a callable, not {policy!r:.80}")
        self.failures, self._asking = dict.fromkeys(self.named, 0), False

    def refuse_policies(self) -> None:
        """Refuse a call from inside a policy: it would recur, or change the request in hand."""
        if self._asking:
            raise ValueError(
                "a policy cannot have its own bandit choose, give probabilities or estimates, fit, "
                "add or remove; do that before the request, and pass the result in the context"
            )

    def resume(self, failures: dict[str | int, int]) -> None:
        """Take up a saved panel's order and counts, if it had the same names."""
        if failures.keys() != self.named.keys():
            raise ValueError(
                f"it was saved with the policies {list(failures)!r:.200}, and "
                f"{list(self.named)!r:.200} came; pass the same ones as `policies`"
            )
        self.named, self.failures = {name: self.named[name] for name in failures}, failures

    def consult(
        self, context: Any, catalog: Catalog, scope: Scope, *, forgiving: bool, counted: bool
    ) -> Said:
        """Return every policy's advice for `context`, projected onto the slates allowed."""
        said: Said = []
        for name, policy in self.named.items():
            try:
                self._asking = True
                if isinstance(policy, ByScores):
                    said.append(policy.within(context, catalog, scope))
                    continue
                advice = _read(policy(context), catalog, scope.problem)
            except Exception as error:
                if not forgiving:
                    raise ValueError(f"policy {name!r} gave no usable advice: {error}") from error
                if counted:
                    self._count_failure(name)
                said.append(scope.uniform)
            else:
                said.append(_fit(advice, scope))
            finally:
                self._asking = False
        return said

    def _count_failure(self, name: str | int) -> None:
        """Log the 1st, 2nd, 4th, 8th and so on, so that a broken policy does not flood the log."""
        count = self.failures[name] = self.failures[name] + 1
        if count.bit_count() == 1:
            message = "policy %r failed (%d times so far), and advises uniform play instead"
            logging.getLogger("slatebandit").warning(message, name, count, exc_info=True)
