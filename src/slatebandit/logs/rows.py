"""Reads a table with a row for each slot shown: ours, Open Bandit's, or anyone's."""

from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import msgspec
import polars as pl

from slatebandit.formats import name_key
from slatebandit.logs.assembly import MAX_SLOTS, Assembly
from slatebandit.logs.escapes import unescape
from slatebandit.logs.log import Log
from slatebandit.tables import Table
from slatebandit.times import Clock

NAMES = {
    "round": ("round",),
    "slot": ("slot", "position"),
    "item": ("item", "item_id"),
    "propensity": ("propensity", "propensity_score"),
    "reward": ("reward", "click"),
    "ordered": ("ordered",),
    "candidates": ("candidates",),
    "time": ("time", "timestamp"),
    "context": ("context",),
}
NONE = "none"

_NUMBERS = ("slot", "propensity", "reward", "ordered", "candidates")
_ALL_OR_NONE = ("propensity", "ordered", "candidates", "time")
_OPEN_BANDIT = {"timestamp", "itemid", "position", "click", "propensityscore"}
_OPEN_BANDIT_CONTEXT = "user_feature_*"
_FEATURE = "feature "
_JSON_NUMBER = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?$"


def read_rows(source: Any, columns: Mapping[str, str], first_slot: int | None) -> Log:
    table, notes = _open(source, columns)
    assembly, clock = Assembly(table.name, table.unit), Clock(table, "time")
    first, lowest = None, MAX_SLOTS
    for batch in table.batches(_NUMBERS):
        first = batch.head(1) if first is None else first
        batch = _checked(table, _without_unused(table, batch, first), first, first_slot or 0)
        if "time" in batch.columns:
            batch = batch.with_columns(time=clock.microseconds(batch))
        batch = _with_contexts(table, batch)
        if "round" not in batch.columns:
            batch = batch.with_columns(round=pl.lit(None, pl.String))
        if "slot" not in batch.columns:
            batch = batch.with_columns(slot=first_slot or 0)
        lowest = min(lowest, int(batch["slot"].to_numpy().min()))
        assembly.add(batch.with_columns(unescape(batch["round"]), unescape(batch["item"])))
    if first is None:
        raise ValueError(f"{table.name}: no rows under the header; export some rounds")

    said = {column: cell for column, cell in first.row(0, named=True).items() if cell is not None}
    if first_slot is None:
        # Only our own logs have both columns, and they count from 0.
        first_slot = int(lowest > 0 and not {"ordered", "candidates"} <= said.keys())
        if first_slot:
            notes.append("No row has slot 0, so slot 1 is taken as the top (or give --first-slot).")
        elif lowest:
            notes.append("No row has slot 0, so it is taken as never seen (or give --first-slot).")
    if "propensity" in said and "ordered" not in said:
        notes.append(
            "The log has no 'ordered' column, so a propensity is taken as the chance of that "
            "item in that slot."
        )
    if "propensity" in said and "candidates" not in said:
        notes.append(
            "The log has no 'candidates' column, so each slot is taken to have chosen among all "
            "the items in the log."
        )
    return assembly.finish(notes, ordered=bool(said.get("ordered", 1)), first_slot=first_slot)


def _open(source: Any, columns: Mapping[str, str]) -> tuple[Table, list[str]]:
    """Find the log's columns, and say what is assumed of those that are absent."""
    if not isinstance(columns, Mapping) or not all(isinstance(n, str) for n in columns.values()):
        raise TypeError(f"columns must be like {{'item': 'sku'}}, not {columns!r:.80}")
    for column in columns.keys() - NAMES.keys():
        raise ValueError(f"columns has the key {column!r}; its keys are {', '.join(NAMES)}")
    absent = {column for column, name in columns.items() if name.lower() == NONE}
    named = {c: name for c, name in columns.items() if c not in absent and c != "context"}
    taken = set(map(name_key, columns.values()))
    usual = {
        column: [name for name in names if name_key(name) not in taken]
        for column, names in NAMES.items()
        if column not in columns
    }
    table = Table(source, named, usual, may_lack=("time", "context"))

    features = None if "context" in absent else columns.get("context")
    if "round" not in table.columns and set(map(name_key, table.header)) >= _OPEN_BANDIT:
        absent.add("round")
        if "context" not in columns and _matches(table, _OPEN_BANDIT_CONTEXT):
            features = _OPEN_BANDIT_CONTEXT
    for column in ("item", "reward"):
        table.require(column, column)
    for column in ("round", "slot"):
        if column not in absent:
            table.require(column, column, f", or say {NONE!r} if there is none")
    if features is not None:
        _add_features(table, features)

    notes = []
    if "round" in absent:
        notes.append("The log has no round ids, so each row is taken as a round of its own.")
    unread = [
        name.strip() for i, name in enumerate(table.header) if i not in table.columns.values()
    ]
    for column in (c for c in usual if c not in table.columns and c not in absent):
        for name in unread:
            if get_close_matches(name_key(name), [column], cutoff=0.75):
                remedy = f"if it is, name it as the {column} column; if not, say {NONE!r} for that"
                if column == "propensity":
                    raise ValueError(f"{table.heading}: is {name!r} the propensity? {remedy}")
                notes.append(f"The column {name!r:.40} is not read; is it meant as {column!r}?")
    return table, notes


def _matches(table: Table, pattern: str) -> list[int]:
    """Return the places of the columns not yet used that a name, with any * in it, stands for."""
    pattern = name_key(pattern).replace("[", "[[]")
    free = (i for i in range(len(table.header)) if i not in table.columns.values())
    return [i for i in free if fnmatchcase(name_key(table.header[i]), pattern)]


def _add_features(table: Table, patterns: str) -> None:
    for pattern in patterns.split(","):
        places = _matches(table, pattern)
        if not places:
            table.require("context", pattern.strip())
        table.columns |= {_FEATURE + table.header[i].strip(): i for i in places}


def _without_unused(table: Table, batch: pl.DataFrame, first: pl.DataFrame) -> pl.DataFrame:
    """Drop the optional columns that are empty throughout, and refuse those empty in part."""
    for column in (c for c in _ALL_OR_NONE if c in batch.columns):
        if first[column].null_count() and batch[column].null_count() == batch.height:
            batch = batch.drop(column)
        elif first[column].null_count() or batch[column].null_count():
            rows = first if first[column].null_count() else batch
            why = "is empty, though other rows have one; fill it in on every row"
            table.refuse(rows, pl.col(column).is_null(), column, why)
    return batch


def _checked(table: Table, batch: pl.DataFrame, first: pl.DataFrame, top: int) -> pl.DataFrame:
    slot, ordered, candidates = pl.col("slot"), pl.col("ordered"), pl.col("candidates")
    faults = [
        *((c, pl.col(c).is_null(), "is empty; fill it in") for c in ("round", "slot", "item")),
        (
            "reward",
            pl.col("reward").is_null(),
            "is empty; write 0 for no reward, or leave the row out if the slot was not seen",
        ),
        (
            "slot",
            ~slot.is_between(top, MAX_SLOTS) | (slot != slot.floor()),
            f"is not a whole number from {top} to {MAX_SLOTS:,}; number the slots from the top",
        ),
        (
            "propensity",
            ~pl.col("propensity").is_between(0, 1, closed="right"),
            "is not above 0 and at most 1; log the chance that the item had, unrounded",
        ),
        (
            "ordered",
            (ordered != 0) & (ordered != 1),
            "is neither true nor false; say whether a propensity is that of the slot",
        ),
        (
            "ordered",
            ordered != (first.row(0, named=True).get("ordered") or 0),
            "differs from the first row's; keep ordered and unordered slates in separate logs",
        ),
        (
            "candidates",
            ~candidates.is_between(1, 2**31 - 1) | (candidates != candidates.floor()),
            "is not a whole number from 1 up; log how many items the slot could have shown",
        ),
    ]
    faults = [fault for fault in faults if fault[0] in batch.columns]
    if batch.select(pl.any_horizontal(bad.any() for _, bad, _ in faults)).item():
        for column, bad, why in faults:
            table.refuse(batch, bad, column, why)
    return batch


def _with_contexts(table: Table, batch: pl.DataFrame) -> pl.DataFrame:
    """Return the batch with any context as valid JSON."""
    features = [column for column in batch.columns if column.startswith(_FEATURE)]
    for column in (c for c in ("context", *features) if c in batch.columns):
        batch = batch.with_columns(_as_json(table, batch, column))
    if not features:
        return batch
    pairs = [_quoted(column.removeprefix(_FEATURE)) + ":" + pl.col(column) for column in features]
    context = "{" + pl.concat_str(pairs, separator=",", ignore_nulls=True) + "}"
    if len(features) == 1:
        context = pl.when(pl.col(features).str.starts_with("{")).then(*features).otherwise(context)
    return batch.with_columns(context.alias("context")).drop(features)


def _as_json(table: Table, batch: pl.DataFrame, column: str) -> pl.Series:
    """Keep the cells that are JSON, and quote the others: they are plain text."""
    cell = pl.col(column)
    texts = batch[column].drop_nulls().rle().struct.field("value")
    for text in texts.filter(texts.str.contains(r'^[\[{"]')).to_list():
        try:
            msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            why = f"is not valid JSON ({error}); write an object with double quotes"
            table.refuse(batch, cell == text, column, why)
    kept = cell.str.contains(rf'^[\[{{"]|^(?:true|false|null)$|{_JSON_NUMBER}') | cell.is_null()
    if batch.select(kept.all()).item():
        return batch[column]
    quoted = pl.struct(x=cell).struct.json_encode().str.slice(len('{"x":')).str.strip_suffix("}")
    return batch.select(pl.when(kept).then(cell).otherwise(quoted)).to_series()


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
