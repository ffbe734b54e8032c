"""Writes slates and their rewards as a log."""

import gzip
import math
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import UTC, datetime
from io import BytesIO
from numbers import Real
from pathlib import Path
from threading import RLock
from typing import Any, BinaryIO, Self

import msgspec
import numpy as np
import polars as pl

from slatebandit.atomic import check_writable, replacing
from slatebandit.dealing.rewards import Rewards, by_round, by_slot
from slatebandit.formats import first_keys
from slatebandit.logs.escapes import escape
from slatebandit.logs.fingerprints import slate_ids
from slatebandit.slate import Slate, Slates, Terms, plain
from slatebandit.tables import Table

SCHEMA = {
    "round": pl.String,
    "slot": pl.Int32,
    "item": pl.String,
    "propensity": pl.Float64,
    "reward": pl.Float64,
    "ordered": pl.Boolean,
    "candidates": pl.Int32,
    "time": pl.String,
    "context": pl.String,
}
CSV_HEADER = ",".join(SCHEMA) + "\n"
BUFFER_ROWS = 20_000

Time = datetime | float | None
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FINITE = (-sys.float_info.max, sys.float_info.max)
_encode = msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode


class LogWriter:
    """Writes a log as .csv, .jsonl or .parquet, with .gz after it or not.

    A new file appears when the writer is closed, and an error inside `with` leaves what was
    there. With `append=True`, rounds are added to the file as they come, and kept after an
    error. Threads may share a writer; processes each need their own file.
    """

    def __init__(self, path: str | os.PathLike[str], *, append: bool = False) -> None:
        self.path = Path(path)
        name = self.path.name.lower()
        self._zipped = name.endswith(".gz")
        self._format = _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
        if self._format is None:
            raise ValueError(
                f"cannot tell the format of {path}; end it in .csv, .jsonl or .parquet"
            )
        if append and self._format == "parquet":
            raise ValueError(f"Parquet cannot be appended to; write {path} anew, or use .csv")
        check_writable(self.path)
        continued = append and self.path.exists() and self.path.stat().st_size > 0
        lead = self._continue() if continued else CSV_HEADER * (self._format == "csv")
        self._lock = RLock()
        self._rows: list[tuple[Any, ...]] = []
        self._frames = [pl.DataFrame(schema=SCHEMA)]
        self._ordered: bool | None = None
        self._append = append
        self._exits = ExitStack()
        opened = self.path.open("ab") if append else replacing(self.path)
        self._file: BinaryIO = self._exits.enter_context(opened)
        self._put(lead.encode())

    def write(self, slates: Slate | Slates, rewards: Rewards | None, *, time: Time = None) -> None:
        """Add rounds, with rewards in any form that `learn` takes by slot or by item.

        `rewards=None` leaves their cells empty, to be filled in later. `time` is a `datetime` or
        seconds since 1970; give it for every round or for none.
        """
        if not isinstance(slates, Slate | Slates):
            raise TypeError(f"write takes what choose or choose_many gave, not {slates!r:.80}")
        with self._lock:
            if self._file.closed:
                raise ValueError(f"the writer of {self.path} is closed; open one with append=True")
            if self._ordered not in (None, slates.terms.ordered):
                raise ValueError("a log cannot mix ordered and unordered slates; use two files")
            if isinstance(slates, Slate):
                self._rows += _slate_rows(slates, rewards, time)
                if len(self._rows) >= BUFFER_ROWS:
                    self.flush()
            else:
                frame = log_rows(slates, rewards, time)
                self.flush()
                self._emit(frame)
            self._ordered = slates.terms.ordered

    def flush(self) -> None:
        """Hand the rounds held in memory to the file."""
        with self._lock:
            if self._rows:
                rows, self._rows = self._rows, []
                self._emit(_frame(rows))

    def close(self) -> None:
        with self._lock, self._exits:
            if not self._file.closed:
                self.flush()
                if self._format == "parquet":
                    pl.concat(self._frames).write_parquet(data := BytesIO())
                    self._frames.clear()
                    self._put(data.getvalue())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0] is None or self._append:
            self.close()
        else:
            self._exits.__exit__(*error)

    def _continue(self) -> str:
        """Check that the file is one of ours, and return what must come before a new row."""
        with self.path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(-1, os.SEEK_END)
            ended = zipped or file.read(1) == b"\n"
        if self._format == "jsonl":
            ours = set(first_keys(self.path)) == set(SCHEMA)
        else:
            table = Table(self.path, {})
            ours = table.header == list(SCHEMA) and table.separator == ","
        if not ours or zipped != self._zipped:
            raise ValueError(f"{self.path} is not as LogWriter left it; append to another file")
        return "" if ended else "\n"

    def _emit(self, frame: pl.DataFrame) -> None:
        if self._format == "csv":
            self._put(to_csv(frame, header=False).encode())
            return
        frame = frame.with_columns(escape(pl.col("item"), formulas=False))
        if self._format == "jsonl":
            self._put(_to_json_lines(frame).encode())
        else:
            self._frames.append(frame)

    def _put(self, data: bytes) -> None:
        # Each piece is a whole gzip member, so the file can be read between any two.
        if data:
            self._file.write(gzip.compress(data, 4, mtime=0) if self._zipped else data)
            self._file.flush()


def rounds_to_csv(rounds: Iterable[tuple[Slate, Rewards | None, Time]]) -> str:
    """Return the lines of (slate, rewards, time) triples, to follow `CSV_HEADER`."""
    return to_csv(_frame([row for one in rounds for row in _slate_rows(*one)]), header=False)


def to_csv(rows: pl.DataFrame, *, header: bool = True) -> str:
    """Return what `log_rows` gave as CSV."""
    cells = rows.with_columns(escape(pl.col(c), formulas=True) for c in ("round", "item"))
    return cells.write_csv(include_header=header)


def log_rows(slates: Slates, rewards: Rewards | None, time: Time = None) -> pl.DataFrame:
    """Return a batch's rows, without those of unseen slots."""
    count, slots = slates.items.shape
    earned = None if rewards is None else by_round(rewards, slates.items, _FINITE, False).ravel()
    rounds = np.arange(count).repeat(slots)
    shown = slates.items.ravel()
    contexts = None if slates.contexts is None else list(map(_context_cell, slates.contexts))
    cells = {
        "round": slate_ids(slates.stream, rounds + slates.first),
        "slot": np.tile(np.arange(slots), count),
        "item": list(map(str, shown.tolist())) if shown.dtype == object else shown,
        "propensity": slates.propensities.ravel(),
        "reward": earned,
        "ordered": slates.terms.ordered,
        "candidates": np.tile(_candidates(slates.terms, slots), count),
        "time": _time_cell(time),
        "context": None if contexts is None else pl.Series(contexts, dtype=pl.String)[rounds],
    }
    frame = pl.DataFrame(cells).cast(pl.Schema(SCHEMA))
    return frame if earned is None else frame.filter(~np.isnan(earned))


def _slate_rows(slate: Slate, rewards: Rewards | None, time: Time) -> list[tuple[Any, ...]]:
    slots = len(slate.items)
    earned = [None] * slots if rewards is None else by_slot(rewards, slate.items, _FINITE)
    name, ordered = slate.id, slate.terms.ordered
    when, context = _time_cell(time), _context_cell(slate.context)
    cells = zip(
        slate.items, slate.propensities, earned, _candidates(slate.terms, slots), strict=True
    )
    return [
        (name, slot, str(item), chance, None if r is None else float(r), ordered, n, when, context)
        for slot, (item, chance, r, n) in enumerate(cells)
        if r is None or not math.isnan(r)
    ]


def _frame(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _candidates(terms: Terms, slots: int) -> list[int]:
    return [1 if slot in terms.pinned else terms.candidates for slot in range(slots)]


def _time_cell(time: Time) -> str | None:
    if time is None:
        return None
    if isinstance(time, Real):
        if not 0 <= float(time) < 1e11:
            raise ValueError(f"time {time} is not seconds since 1970; give those, or a datetime")
        time = datetime.fromtimestamp(float(time), UTC)
    if not isinstance(time, datetime):
        raise TypeError(f"time must be a datetime or seconds since 1970, not {time!r:.80}")
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def _context_cell(context: Any) -> str | None:
    if context is None:
        return None
    try:
        return _encode(context).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"context {context!r:.80} cannot be written as JSON: {error}") from None


def _to_json_lines(rows: pl.DataFrame) -> str:
    """Return the rows, with a context that is an object or an array nested as such."""
    context = pl.col("context")
    nested = context.str.contains(r"^[\[{]").fill_null(False)
    rest = pl.struct(pl.exclude("context")).struct.json_encode().str.strip_suffix("}")
    line = (
        pl.when(nested)
        .then(rest + ',"context":' + context + "}")
        .otherwise(pl.struct(pl.all()).struct.json_encode())
    )
    return rows.select((line + "\n").str.join("")).item()
