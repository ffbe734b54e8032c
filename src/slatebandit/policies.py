"""Asking the user's policies for advice, and checking what they say."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from slatebandit.catalog import ABSENT, Catalog, as_ids, distinct
from slatebandit.geometry.checks import feasible, finite, unlabelled
from slatebandit.jit import Floats
from slatebandit.learners.advice import Advice
from slatebandit.learners.learner import Learner
from slatebandit.learners.problem import Problem

Policy = Callable[[Any], Any]
Policies = Sequence[Policy] | Mapping[str, Policy]


def _read(said: Any, catalog: Catalog, problem: Problem) -> list[int] | Floats:
    """Return one policy's advice as a slate of columns, or as (rows, K) marginals."""
    slots = problem.slots
    shape = (slots, len(catalog)) if problem.ordered else (len(catalog),)
    if isinstance(said, str | bytes | Mapping | Set) or not hasattr(said, "__len__"):
        raise TypeError(f"{said!r:.80} is neither a list of {slots} ids nor an array {shape}")
    unlabelled("its advice", said)
    named = len(said) == 0 or isinstance(next(iter(said)), str | int | np.integer)
    if named and len(said) == slots:
        slate = distinct("the slate", as_ids("the slate", said))
        columns = [catalog.column[item] for item in slate]
        if ABSENT in columns:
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
            if not callable(policy):
                raise TypeError(f"policy {name!r} must be a callable, not {policy!r:.80}")
        self.failures = dict.fromkeys(self.named, 0)

    def consult(self, context: Any, catalog: Catalog, learner: Learner, *, counted: bool) -> Advice:
        """Return every policy's advice for `context`."""
        problem, slates, tables = learner.problem, [], []
        for name, policy in self.named.items():
            try:
                advice = _read(policy(context), catalog, problem)
            except Exception as error:
                if not learner.forgiving:
                    raise ValueError(f"policy {name!r} gave no usable advice: {error}") from error
                if counted:
                    self._count_failure(name)
                advice = np.full((problem.rows, problem.items), problem.slots / problem.coordinates)
            if isinstance(advice, list):
                slates.append(advice)
            else:
                tables.append(advice)
                slates.append([-len(tables)] * problem.slots)
        shape = len(tables), problem.rows, len(catalog)
        return Advice(np.array(slates, np.int64), np.array(tables, float).reshape(shape))

    def _count_failure(self, name: str | int) -> None:
        """Log the 1st, 2nd, 4th, 8th and so on, so that a broken policy does not flood the log."""
        count = self.failures[name] = self.failures[name] + 1
        if count.bit_count() == 1:
            message = "policy %r failed (%d times so far), and advises uniform play instead"
            logging.getLogger("slatebandit").warning(message, name, count, exc_info=True)
