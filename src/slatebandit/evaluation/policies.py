"""Every form in which a user may give a policy, as a target."""

import csv
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from slatebandit.bandit import SlateBandit
from slatebandit.dealing.catalog import as_ids, distinct
from slatebandit.dealing.policies import FAINT, ByScores, Policy
from slatebandit.evaluation.files import holds_model, read_model, read_probabilities
from slatebandit.evaluation.survey import ROUNDING, Survey
from slatebandit.evaluation.targets import Pins, Tabulated, Target, Uniform, in_kind
from slatebandit.geometry.arrays import project
from slatebandit.geometry.checks import finite, unlabelled
from slatebandit.jit import Floats
from slatebandit.logs.log import Log
from slatebandit.slate import Id
from slatebandit.window import Window


def as_target(policy: Any, log: Log, survey: Survey, items: Sequence[Id] | None) -> Target:
    """Return the target that `policy` describes. Arrays follow the order of `items`."""
    if isinstance(policy, str) and policy == "uniform":
        return Uniform(log, survey)
    if isinstance(policy, str) and policy.startswith("top:"):
        cells = next(csv.reader(policy[4:].splitlines(), skipinitialspace=True), [])
        return _slate([cell.strip() for cell in cells], log, survey)
    if isinstance(policy, str | os.PathLike):
        if not (path := Path(policy)).is_file():
            raise ValueError("there is no such file; give uniform, top:A,B,C, a model or a table")
        if holds_model(path):
            return _model(read_model(path), log, survey)
        return _array(*read_probabilities(path, log.slots), log, survey)
    if isinstance(policy, SlateBandit | Window):
        return _model(policy.bandit if isinstance(policy, Window) else policy, log, survey)
    if callable(policy) or isinstance(policy, ByScores):
        return _advice(policy, items, log, survey)
    if not isinstance(policy, Iterable) or isinstance(policy, bytes | Mapping | Set):
        raise TypeError(
            f'{policy!r:.80} is no policy; give "uniform", a list of ids, an array of '
            "probabilities, a callable, a bandit or a path"
        )
    unlabelled("the policy", policy)
    values = list(policy)
    if all(isinstance(value, str | int | np.integer) for value in values):
        return _slate(as_ids("the list", values), log, survey)
    array = finite("its probabilities", values)
    return _array(items or _counted(log, array.shape[-1]), array, log, survey)


def _counted(log: Log, width: int) -> Sequence[Id]:
    """Return the items of an array that came without any: 0 to `width` − 1."""
    if not set(log.items) <= set(map(str, range(width))):
        raise ValueError(f"nothing says which items its {width} columns stand for; pass items=")
    return range(width)


def _slate(ids: list[Id], log: Log, survey: Survey) -> Target:
    if "" in ids:
        raise ValueError("one of its ids is empty; write it like top:A,B,C")
    if len(distinct("the list", ids)) != log.slots:
        raise ValueError(f"it lists {len(ids)} items, and the log's slates hold {log.slots}")
    target = _array(ids, np.eye(log.slots), log, survey)
    if unknown := sorted(set(map(str, ids)).difference(log.items)):
        target.notes.append(f"The log never shows {', '.join(map(repr, unknown))}.")
    return target


def _array(items: Sequence[Id], array: Floats, log: Log, survey: Survey) -> Target:
    slots, width = log.slots, len(items)
    if array.shape not in ((slots, width), (width,)):
        raise ValueError(
            f"its probabilities have shape {array.shape}; give {(slots, width)} or {(width,)}"
        )
    if array.min() < 0:
        raise ValueError(f"its probabilities must not be negative, but one is {array.min():g}")
    sums, due = array.sum(axis=-1, keepdims=True), 1 if array.ndim == 2 else slots
    if (off := np.abs(sums / due - 1)).max() > 2 * ROUNDING:
        where = " in each slot" if array.ndim == 2 else ", the number of slots"
        raise ValueError(
            f"its probabilities must sum to {due}{where}, not {sums.flat[off.argmax()]:g}"
        )
    table = array * (due / sums)
    if (totals := np.atleast_2d(table).sum(axis=0)).max() > 1 + 2 * ROUNDING:
        raise ValueError(
            f"it gives {items[int(totals.argmax())]!r} the chance {totals.max():g} over all "
            "slots; a slate holds an item once, so the most is 1"
        )
    if not survey.pinned:
        return Tabulated(log, survey, items, lambda *_: table)
    items = [*items, *sorted(set(log.items).difference(map(str, items)))]
    padded = np.pad(np.atleast_2d(in_kind(table, log)), ((0, 0), (0, len(items) - width)))
    advice = project(padded + FAINT) if log.ordered else project(padded[0] + FAINT, slots)
    return _asked(_follower(lambda _: advice, items, log), log, survey, None)


def _advice(policy: Any, items: Sequence[Id] | None, log: Log, survey: Survey) -> Target:
    known, scored = set(log.items), isinstance(policy, ByScores)
    if items is None and known == set(map(str, range(len(known)))):
        items = range(len(known))

    def checked(said: Any) -> Any:
        if isinstance(said, Mapping):
            if scored and items is None and not known.issuperset(map(str, said)):
                raise ValueError("it scores items that the log never shows; pass items=")
            return said
        # The order of the log's items is none that a policy could know.
        if items is None and (scored or np.asarray(said).dtype.kind == "f" or np.ndim(said) > 1):
            raise ValueError("nothing says which items its numbers stand for; pass items=")
        is_table = not scored and isinstance(said, np.ndarray) and said.dtype.kind == "f"
        # A sum that is off must reach the bandit's check, and not be rescaled away.
        return in_kind(said, log) if is_table and abs(said.sum() - log.slots) < 0.5 else said

    follower = _follower(ByScores(checked) if scored else checked, items or log.items, log)
    return _asked(follower, log, survey, policy.scores if scored else policy)


def _follower(policy: Policy, items: Sequence[Id], log: Log) -> SlateBandit:
    """With one policy to compete with, the paper's algorithm just follows it, within the rules."""
    given = {"target": policy}
    return SlateBandit(items, log.slots, ordered=log.ordered, algorithm="mw", policies=given)


def _model(bandit: SlateBandit, log: Log, survey: Survey) -> Target:
    # A log may hold only the slots that were on screen; but its subsets' size is unknown then.
    if bandit.slots < log.slots or (bandit.slots > log.slots and not log.ordered):
        raise ValueError(f"it fills {bandit.slots} slots, and the log's slates hold {log.slots}")
    if (fitted := bandit.has_seen(log)).any():
        raise ValueError(
            f"it was fitted on {fitted.sum():,} of the log's {log.rounds:,} rounds (the first at "
            f"{log.line(int(log.starts[fitted.argmax()]))}), which would flatter it; "
            "evaluate it on later rounds"
        )
    target = _asked(bandit, log, survey, (lambda context: context) if log.has_contexts else None)
    if bandit.ordered and not log.ordered and log.slots > 1:
        target.notes.append("The log is unordered, so the model's order counts for nothing.")
    return target


def _asked(
    bandit: SlateBandit, log: Log, survey: Survey, request: Callable[[Any], Any] | None
) -> Target:
    def marginals(context: Any, pins: Pins | None) -> Floats:
        return bandit.probabilities(context, pinned=pins)

    return Tabulated(log, survey, bandit.items, marginals, request)
