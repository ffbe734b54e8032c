"""Reads the DSJSON of Vowpal Wabbit and Azure Personalizer: one decision on each line."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl
from msgspec import Meta, Struct, field

from slatebandit.formats import first_keys, numbered_lines
from slatebandit.logs.assembly import MAX_SLOTS, Assembly
from slatebandit.logs.log import Log
from slatebandit.times import iso_microseconds

Place = Annotated[int, Meta(ge=0)]
Cost = Annotated[float, Meta(ge=-1e300, le=1e300)]
Chance = Annotated[float, Meta(ge=0, le=1)]

_SCHEMA = {
    "line": pl.Int64,
    "round": pl.String,
    "time": pl.String,
    "weight": pl.Float64,
    "context": pl.String,
    "slot": pl.Int32,
    "item": pl.String,
    "propensity": pl.Float64,
    "reward": pl.Float64,
    "candidates": pl.Int32,
}
_NOTES = {
    "unnamed": "Actions without a _tag or an i.id are named by their place in _multi, from 0.",
    "reward": "Lines with only a reward, which came too late to be joined, are left out: {}.",
    "inactive": "Decisions marked _skipLearn, which were never shown, are left out: {}.",
    "untimed": "Some decisions have no Timestamp, so all are taken in the file's order.",
}


class _Outcome(Struct):
    cost: Cost = field(name="_label_cost")
    places: Place | Annotated[list[Place], Meta(min_length=1)] = field(name="_a")
    chances: Chance | Annotated[list[Chance], Meta(min_length=1)] = field(name="_p")


class _Decision(Struct):
    c: dict[str, Any] | None = None
    outcomes: Annotated[list[_Outcome], Meta(max_length=MAX_SLOTS)] | None = field(
        name="_outcomes", default=None
    )
    event: str | int | None = field(name="EventId", default=None)
    time: str | None = field(name="Timestamp", default=None)
    pdrop: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    inactive: bool = field(name="_skipLearn", default=False)
    late_reward: float | None = field(name="RewardValue", default=None)
    # A decision with one slot has these in place of `_outcomes`, and counts actions from 1.
    cost: Cost | None = field(name="_label_cost", default=None)
    a: Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1)] | None = None
    p: Annotated[list[Chance], Meta(min_length=1)] | None = None


_decode = msgspec.json.Decoder(_Decision, strict=False).decode


def is_dsjson(path: Path) -> bool:
    keys = set(first_keys(path))
    return "c" in keys and bool(keys & {"_outcomes", "_label_cost"})


def read_dsjson(path: Path) -> Log:
    assembly = Assembly(str(path), "line")
    met: Counter[str] = Counter()
    for lines in numbered_lines(path):
        rows: list[tuple[Any, ...]] = []
        offered: set[str] = set()
        for number, line in lines:
            try:
                rows += _rows(number, _decode(line), offered, met)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{path}: line {number}: {error}; mend or remove it") from None
        if not rows:
            continue
        batch = pl.DataFrame(rows, _SCHEMA, orient="row")
        times = iso_microseconds(batch["time"])
        unread = batch.filter(times.is_null() & batch["time"].is_not_null())
        for number, text in unread.select("line", "time").head(1).iter_rows():
            why = "is not a time; write it like 2024-01-31T13:45:10Z"
            raise ValueError(f"{path}: line {number}: Timestamp {text!r:.80} {why}")
        met.update(timed=times.count(), untimed=times.null_count())
        assembly.declare(offered)
        assembly.add(batch.with_columns(time=times.fill_null(0)))
    if met["untimed"]:
        assembly.drop("time")
    if not met["timed"]:
        del met["untimed"]
    notes = [note.format(f"{met[kind]:,}") for kind, note in _NOTES.items() if met[kind]]
    return assembly.finish(notes, ordered=True, conditional=True)


def _rows(
    line: int, decision: _Decision, offered: set[str], met: Counter[str]
) -> Iterator[tuple[Any, ...]]:
    if decision.inactive or (decision.c is None and decision.late_reward is not None):
        met["inactive" if decision.inactive else "reward"] += 1
        return
    shared = decision.c or {}
    actions = shared.get("_multi")
    if not isinstance(actions, list) or not all(isinstance(action, dict) for action in actions):
        raise ValueError("the field c._multi, a list of the actions, is missing")
    names = list(map(_name, actions))
    met["unnamed"] += None in names
    items = [str(place) if name is None else name for place, name in enumerate(names)]
    offered.update(items)

    features = dict(_flatten("", shared))
    context = msgspec.json.encode(features).decode() if features else None
    event = None if decision.event is None else str(decision.event)
    common = line, event, decision.time, 1 / (1 - decision.pdrop), context
    shown: set[int] = set()
    for slot, outcome in enumerate(_outcomes(decision)):
        places = outcome.places if isinstance(outcome.places, list) else [outcome.places]
        chances = outcome.chances if isinstance(outcome.chances, list) else [outcome.chances]
        if places[0] >= len(items):
            raise ValueError(f"slot {slot} shows action {places[0]}, past the end of c._multi")
        if not chances[0]:
            raise ValueError(f"slot {slot} has the propensity _p 0 for the action that it showed")
        if len(places) > 1 and math.isclose(sum(chances), 1, abs_tol=1e-3):
            candidates = len(places)
        else:
            candidates = max(1, len(_allowed(shared, slot, len(items)) - shown))
        shown.add(places[0])
        yield (*common, slot, items[places[0]], chances[0], 0.0 - outcome.cost, candidates)


def _outcomes(decision: _Decision) -> list[_Outcome]:
    if decision.outcomes:
        return decision.outcomes
    if decision.cost is None or decision.a is None or decision.p is None:
        raise ValueError("the field _outcomes (or for one slot _label_cost, a and p) is missing")
    return [_Outcome(decision.cost, [action - 1 for action in decision.a], decision.p)]


def _name(action: dict[str, Any]) -> str | None:
    inner = action.get("i")
    name = action.get("_tag", inner.get("id") if isinstance(inner, dict) else None)
    return None if name is None else str(name)


def _allowed(shared: dict[str, Any], slot: int, actions: int) -> set[int]:
    match shared.get("_slots"):
        case list(slots) if slot < len(slots):
            match slots[slot]:
                case {"_inc": list(places)}:
                    return {place for place in range(actions) if place in places}
    return set(range(actions))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield features under dotted names. A leading underscore marks a field that is no feature."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("_") or key == "_text":
                yield from _flatten(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for inner in value:
            yield from _flatten(name, inner)
    elif value is not None:
        yield name, value
