"""Gathers batches of checked rows into a `Log`, holding as little as it can at any time."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatebandit.jit import Ints, kernel
from slatebandit.logs.contexts import Contexts
from slatebandit.logs.fingerprints import Hashes, fold_slates, fold_times, hash_texts
from slatebandit.logs.log import Log

MAX_ROWS = 200_000_000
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
_BY_ROUND = {"key": np.uint64, "time": np.int64, "weight": np.float64, "context": np.int32}
_TYPES = _BY_ROW | _BY_ROUND | {"round": np.int32}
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
        self._table = np.zeros(0, np.int32)  # open addressing, from keys to rounds
        self._named = True
        self._counters = True

    def add(self, batch: pl.DataFrame) -> None:
        if len(self._view("line")) + batch.height > MAX_ROWS:
            raise ValueError(f"{self.name}: over the limit of {MAX_ROWS:,} rows; split it by time")
        met = batch["item"].unique()
        self.declare(met.to_list())
        codes = pl.Series([self._codes[i] for i in met.to_list()], dtype=pl.Int32)
        batch = batch.with_columns(pl.col("item").replace_strict(met, codes))
        for column in _BY_ROW.keys() & batch.columns:
            self._append(column, batch[column].to_numpy())

        known = len(self._view("key"))
        rounds = self._number(batch)
        self._append("round", rounds)
        new = len(self._view("key")) - known
        for column in {"time", "weight"} & set(batch.columns):
            values = batch[column].to_numpy()
            self._append(column, np.full(new, values.max()))
            np.minimum.at(self._view(column), rounds, values)
        if "context" in batch.columns:
            self._append("context", np.full(new, -1))
            self._keep_contexts(batch["context"], rounds)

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
        held = {column: self._view(column) for column in self._columns}
        self._columns, self._table = {}, self._table[:0].copy()
        starts = _gather_rounds(held)
        held["slot"] -= first_slot

        items = sorted(self._codes)
        places = np.empty(len(items), np.int32)
        places[[self._codes[item] for item in items]] = range(len(items))
        _recode(held["item"], places)

        hashes = held["key"].copy()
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
            ids=held["key"],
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

    def _number(self, batch: pl.DataFrame) -> Places:
        """Return each row's round, numbered as first met, and keep the keys of the new ones."""
        names = batch["round"]
        opens = pl.when(names.is_null()).then(_changes("line")).otherwise(_changes("round"))
        firsts = np.flatnonzero(batch.select(opens).to_series().to_numpy())
        names = names.gather(firsts)
        self._named &= not names.null_count()
        self._counters = self._counters and names.str.contains(COUNTER).all()

        known = start = len(self._view("key"))
        self._append("key", np.where(names.is_null(), 0, hash_texts(names.fill_null(""))))
        if names.count() and len(self._table) < 1.5 * (known + len(names)):
            self._table, start = np.full(3 * (known + len(names)), -1, np.int32), 0
        rounds = np.empty(known - start + len(names), np.int32)
        count = _merge(self._view("key"), start, self._table, rounds)
        del self._columns["key"][count * 8 :]
        return rounds[known - start :].repeat(np.diff(firsts, append=batch.height))

    def _keep_contexts(self, texts: pl.Series, rounds: Places) -> None:
        """Keep the first context that each round brings."""
        places = self._view("context")
        rows = np.flatnonzero(texts.is_not_null().to_numpy() & (places[rounds] < 0))
        rows = rows[pl.Series(rounds[rows]).is_first_distinct().to_numpy()]
        places[rounds[rows]] = np.arange(len(rows)) + len(self._contexts)
        self._contexts.extend(texts.gather(rows).to_list())

    def _append(self, column: str, values: np.ndarray) -> None:
        held = self._columns.setdefault(column, bytearray())
        held += np.ascontiguousarray(values, _TYPES[column]).data

    def _view(self, column: str) -> np.ndarray:
        """Return a column, which cannot grow while the view lives."""
        return np.frombuffer(self._columns.get(column, b""), _TYPES[column])


def _changes(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _gather_rounds(held: dict[str, np.ndarray]) -> Ints:
    """Put the rounds in time order and the rows in theirs, and return where each round starts."""
    rounds, count = held.pop("round"), len(held["key"])
    if "time" in held and (held["time"][1:] < held["time"][:-1]).any():
        order = np.argsort(held["time"], kind="stable").astype(np.int32)
        for column in _BY_ROUND.keys() & held.keys():
            held[column] = _taken(held[column], order)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(count, dtype=np.int32)
        _recode(rounds, ranks)
        del order, ranks

    starts, rows = np.zeros(count + 1, np.int64), np.empty_like(rounds)
    moved = _arrange(rounds, held["slot"], starts, rows)
    del rounds
    if moved:
        for column in _BY_ROW.keys() & held.keys():
            held[column] = _taken(held[column], rows)
    return starts


@kernel
def _probe(table: Places, keys: Hashes, key: np.uint64) -> int:
    """Return the cell of the table that points to `key`, or the empty one where it belongs."""
    cell = np.int64(key % np.uint64(len(table)))
    while table[cell] >= 0 and keys[table[cell]] != key:
        cell = (cell + 1) % len(table)
    return int(cell)


@kernel
def _merge(keys: Hashes, start: int, table: Places, rounds: Places) -> int:
    """Close up the keys from `start` on, keeping one of each, and fill in where each went.

    Return how many are kept in all. A key of 0 is always new.
    """
    count = start
    for run, key in enumerate(keys[start:]):
        if key:
            cell = _probe(table, keys, key)
            if table[cell] >= 0:
                rounds[run] = table[cell]
                continue
            table[cell] = count
        keys[count], rounds[run] = key, count
        count += 1
    return count


@kernel
def _arrange(rounds: Places, slot: NDArray[np.int16], starts: Ints, rows: Places) -> bool:
    """Sort the rows by round, then slot; fill in `starts`, and say whether any row moves."""
    for t in rounds:
        starts[t] += 1
    for t in range(1, len(starts)):
        starts[t] += starts[t - 1]
    for row in range(len(rows) - 1, -1, -1):
        starts[rounds[row]] -= 1
        rows[starts[rounds[row]]] = row
    moved = False
    for t in range(len(starts) - 1):
        # A longer round repeats a slot, and is refused whatever its order.
        short = starts[t + 1] - starts[t] <= MAX_SLOTS + 1
        for end in range(starts[t], starts[t + 1]):
            place, row = end, rows[end]
            while short and place > starts[t] and slot[rows[place - 1]] > slot[row]:
                rows[place] = rows[place - 1]
                place -= 1
            rows[place] = row
            moved |= row != place
    return moved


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
        place = _probe(table, hashes, key)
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
