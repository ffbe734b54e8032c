"""Gathers batches of checked rows into a `Log`, holding as little as it can at any time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatebandit.jit import Ints, kernel
from slatebandit.logs.contexts import Contexts
from slatebandit.logs.fingerprints import Hashes, fold_slates, fold_times, hash_texts
from slatebandit.logs.log import Log

MAX_SLOTS = 32_000
COUNTER = r"^[A-Za-z_ #-]{0,7}\d{0,9}$"
SECOND = 1_000_000

_BY_ROW = {
    "line": np.uint32,
    "slot": np.int16,
    "item": np.int32,
    "propensity": np.float64,
    "reward": np.float64,
    "candidates": np.int32,
}
# A run is a stretch of neighbouring rows of one round.
_BY_RUN = {
    "key": np.uint64,
    "size": np.int32,
    "time": np.int64,
    "weight": np.float64,
    "context": np.int32,
}
_TYPES = _BY_ROW | _BY_RUN
Places = NDArray[np.int32]


class Assembly:
    """Takes frames with `line`, `slot`, `item`, `reward` and any other columns of a log.

    `round` and `context` (JSON) are text and `time` is in microseconds. Rows with a null
    `round` are one round if they share a line.
    """

    def __init__(self, name: str, unit: str) -> None:
        self.name, self.unit = name, unit
        # A bytearray grows in place, where joining arrays would need twice the room.
        self._columns: dict[str, bytearray] = {}
        self._codes: dict[str, int] = {}
        self._contexts = Contexts()
        self._named = True
        self._counters = True

    def add(self, batch: pl.DataFrame) -> None:
        met = batch["item"].unique()
        self.declare(met.to_list())
        codes = pl.Series([self._codes[i] for i in met.to_list()], dtype=pl.Int32)
        batch = batch.with_columns(pl.col("item").replace_strict(met, codes))
        for column in _BY_ROW.keys() & batch.columns:
            self._append(column, batch[column].to_numpy())

        names = batch["round"]
        opens = pl.when(names.is_null()).then(_changes("line")).otherwise(_changes("round"))
        firsts = np.flatnonzero(batch.select(opens).to_series().to_numpy())
        self._append("size", np.diff(firsts, append=batch.height))
        names = names.gather(firsts)
        self._append("key", np.where(names.is_null(), 0, hash_texts(names.fill_null(""))))
        self._named &= not names.null_count()
        self._counters = self._counters and names.str.contains(COUNTER).all()
        for column in {"time", "weight"} & set(batch.columns):
            self._append(column, np.minimum.reduceat(batch[column].to_numpy(), firsts))
        if "context" in batch.columns:
            fresh = batch.select(_changes("context") & pl.col("context").is_not_null()).to_series()
            places = np.cumsum(fresh.to_numpy()) + len(self._contexts) - 1
            places[batch["context"].is_null().to_numpy()] = -1
            self._contexts.extend(batch["context"].filter(fresh).to_list())
            self._append("context", np.maximum.reduceat(places, firsts))

    def declare(self, items: Iterable[str]) -> None:
        """Count these among the log's items, even if no row shows them."""
        for item in items:
            self._codes.setdefault(item, len(self._codes))

    def drop(self, column: str) -> None:
        self._columns.pop(column, None)

    def finish(
        self, notes: list[str], *, ordered: bool, conditional: bool = False, first_slot: int = 0
    ) -> Log:
        if not self._columns:
            raise ValueError(f"{self.name}: the log has no rows; export some rounds")
        held: dict[str, Any] = {c: np.frombuffer(b, _TYPES[c]) for c, b in self._columns.items()}
        self._columns.clear()
        starts = _gather_rounds(held)
        held["slot"] -= first_slot

        items = sorted(self._codes)
        places = np.empty(len(items), np.int32)
        places[[self._codes[item] for item in items]] = range(len(items))
        _recode(held["item"], places)

        hashes = held["key"]
        if not self._named and "time" not in held:
            hashes += np.arange(len(hashes), dtype=np.uint64)
        if "time" in held:
            # Beside an id, whole seconds are enough, and they survive more exports.
            fold_times(hashes, held.pop("time"), SECOND if self._named else 1)
            self._counters = False
        fold_slates(hashes, starts, held["item"], hash_texts(pl.Series(items)))
        if not self._named and not self._counters:
            _tell_twins_apart(hashes)

        weight = held.get("weight")
        log = Log(
            name=self.name,
            starts=starts,
            slot=held["slot"],
            item=held["item"],
            items=items,
            propensity=held.get("propensity"),
            reward=held["reward"],
            ordered=ordered,
            candidates=held.get("candidates"),
            conditional=conditional,
            weight=None if weight is None or (weight == 1).all() else weight,
            slots=int(held["slot"].max()) + 1,
            fingerprints=hashes,
            numbered=self._counters,
            notes=notes,
            lines=held["line"],
            unit=self.unit,
            contexts=self._contexts,
            context_places=held["context"] if len(self._contexts) else None,
        )
        _refuse_repeats(log, first_slot)
        return log

    def _append(self, column: str, values: np.ndarray) -> None:
        held = self._columns.setdefault(column, bytearray())
        held += np.ascontiguousarray(values, _TYPES[column]).data


def _changes(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _gather_rounds(held: dict[str, Any]) -> Ints:
    """Turn the columns by run into columns by round, put all in order, and return the starts."""
    rounds = np.empty(len(held["key"]), np.int32)
    count = _number(held["key"], np.full(len(rounds) * 3 // 2 + 1, -1, np.int32), rounds)
    by_round = [column for column in _BY_RUN if column in held and column != "size"]
    if count < len(rounds):
        for column in by_round:
            merged = np.empty(count, held[column].dtype)
            merged[rounds] = held[column]
            (np.maximum if column == "context" else np.minimum).at(merged, rounds, held[column])
            held[column] = merged
    if "time" in held and (held["time"][1:] < held["time"][:-1]).any():
        order = np.argsort(held["time"], kind="stable").astype(np.int32)
        for column in by_round:
            held[column] = held[column][order]
        ranks = np.empty_like(order)
        ranks[order] = np.arange(count, dtype=np.int32)
        _recode(rounds, ranks)
        del order, ranks

    starts = np.zeros(count + 1, np.int64)
    rows = np.empty(len(held["slot"]), np.int32)
    moved = _arrange(rounds, held.pop("size"), held["slot"], starts, rows)
    del rounds
    if moved:
        for column in _BY_ROW.keys() & held.keys():
            held[column] = _taken(held[column], rows)
    return starts


@kernel
def _number(keys: Hashes, table: Places, rounds: Places) -> int:
    """Number the keys as first met, through a hash table of runs. A key of 0 is always new."""
    count = 0
    for run, key in enumerate(keys):
        place = np.int64(key % np.uint64(len(table)))
        while key and table[place] >= 0 and keys[table[place]] != key:
            place = (place + 1) % len(table)
        if key and table[place] >= 0:
            rounds[run] = rounds[table[place]]
            continue
        if key:
            table[place] = run
        rounds[run] = count
        count += 1
    return count


@kernel
def _arrange(
    rounds: Places, sizes: Places, slot: NDArray[np.int16], starts: Ints, rows: Places
) -> bool:
    """Sort the rows by round, then slot; fill in `starts`, and say whether any row moves."""
    for run in range(len(rounds)):
        starts[rounds[run]] += sizes[run]
    for t in range(1, len(starts)):
        starts[t] += starts[t - 1]
    row = len(rows)
    for run in range(len(rounds) - 1, -1, -1):
        for _ in range(sizes[run]):
            row -= 1
            starts[rounds[run]] -= 1
            rows[starts[rounds[run]]] = row
    moved = False
    for t in range(len(starts) - 1):
        # A longer round repeats a slot, and is refused whatever its order.
        for end in range(starts[t], min(starts[t + 1], starts[t] + MAX_SLOTS + 2)):
            place, row = end, rows[end]
            while place > starts[t] and slot[rows[place - 1]] > slot[row]:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
            moved |= row != place
    return moved or rows[-1] != len(rows) - 1


@kernel
def _recode(codes: Places, places: Places) -> None:
    for row in range(len(codes)):
        codes[row] = places[codes[row]]


def _taken(column: np.ndarray, rows: Places) -> np.ndarray:
    """Return `column[rows]`, in pieces, since NumPy first widens an index to 64 bits."""
    taken = np.empty_like(column)
    for start in range(0, len(rows), 1 << 16):
        taken[start : start + (1 << 16)] = column[rows[start : start + (1 << 16)]]
    return taken


def _tell_twins_apart(hashes: Hashes) -> None:
    """Add to each hash how often it came before: without ids, two rounds can look the same."""
    _count_up(
        hashes, np.full(len(hashes) * 3 // 2 + 1, -1, np.int32), np.zeros(len(hashes), np.int32)
    )


@kernel
def _count_up(hashes: Hashes, table: Places, twins: Places) -> None:
    for t, key in enumerate(hashes):
        place = np.int64(key % np.uint64(len(table)))
        while table[place] >= 0 and hashes[table[place]] != key:
            place = (place + 1) % len(table)
        if table[place] < 0:
            table[place] = t
        else:
            twins[table[place]] += 1
            hashes[t] += np.uint64(twins[table[place]])


@kernel
def _first_repeat(starts: Ints, values: np.ndarray, last: Ints) -> tuple[int, int]:
    """Return two rows of one round that hold the same value, or (−1, −1)."""
    for t in range(len(starts) - 1):
        for row in range(starts[t], starts[t + 1]):
            if last[values[row]] >= starts[t]:
                return last[values[row]], row
            last[values[row]] = row
    return -1, -1


def _refuse_repeats(log: Log, first_slot: int) -> None:
    remedy = "remove repeated rows, or give each slate shown its own round id"
    for values, count in (log.slot, log.slots), (log.item, len(log.items)):
        first, second = _first_repeat(log.starts, values, np.full(count, -1))
        if first >= 0:
            value = int(values[first])
            what = f"slot {value + first_slot}" if values is log.slot else repr(log.items[value])
            raise ValueError(
                f"{log.line(second)}: this round already has {what:.80}, "
                f"on {log.unit} {log.lines[first]}; {remedy}"
            )
