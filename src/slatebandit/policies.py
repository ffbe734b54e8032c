"""Asking the user's policies for advice, and checking what they say."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from slatebandit.catalog import ABSENT, Catalog, as_ids, distinct
from slatebandit.geometry.checks import feasible, finite
from slatebandit.jit import Floats
from slatebandit.learners.advice import Advice
from slatebandit.learners.problem import Problem

Policy = Callable[[Any], Any]
Policies = Sequence[Policy] | Mapping[str, Policy]


def by_name(policies: Policies) -> dict[str | int, Policy]:
    """Return the policies by name; those of a sequence are named by their places."""
    if isinstance(policies, str | Set) or not isinstance(policies, Iterable):
        raise TypeError(f"policies must be a list or a mapping of callables, not {policies!r:.80}")
    named: dict[str | int, Policy] = dict(
        policies.items() if isinstance(policies, Mapping) else enumerate(policies)
    )
    for name, policy in named.items():
        if not callable(policy):
            raise TypeError(
                f"policy {name!r} must be a callable of the context, not {policy!r:.80}"
            )
    return named


def _read(said: Any, catalog: Catalog, problem: Problem) -> list[int] | Floats:
    """Return one policy's advice as a slate of columns, or as (rows, K) marginals."""
    slots = problem.slots
    shape = (slots, len(catalog)) if problem.ordered else (len(catalog),)
    if isinstance(said, str | bytes | Mapping | Set) or not hasattr(said, "__len__"):
        raise TypeError(f"{said!r:.80} is neither a list of {slots} ids nor an array {shape}")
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


def consult(
    policies: dict[str | int, Policy], context: Any, catalog: Catalog, problem: Problem
) -> Advice:
    """Return every policy's advice for `context`."""
    slates, tables = [], []
    for name, policy in policies.items():
        try:
            advice = _read(policy(context), catalog, problem)
        except Exception as error:
            raise ValueError(f"policy {name!r} gave no usable advice: {error}") from error
        if isinstance(advice, list):
            slates.append(advice)
        else:
            tables.append(advice)
            slates.append([-len(tables)] * problem.slots)
    shape = len(tables), problem.rows, len(catalog)
    return Advice(np.array(slates, np.int64), np.array(tables, float).reshape(shape))
