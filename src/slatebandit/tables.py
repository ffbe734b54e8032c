"""The one reader of users' tables: CSV and its relatives, JSON Lines and Parquet, gzipped or not.

It reads polars and pandas frames too. Rows come in batches, so memory does not grow with the file.
Every fault is a `ValueError` that names the file and, where there is one, the line.
"""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from slatebandit.formats import (
    Delimited,
    Frame,
    JsonLines,
    Parquet,
    first_lines,
    from_objects,
    is_json,
    is_parquet,
    name_key,
    opened,
)

_TRUTHS = {"true": 1.0, "false": 0.0}


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{2,3}})*[{thousands}'’\s]\d{{3}}"
    return rf"^[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = "|".join(_NUMBERS.values())
"""Matches a number under either decimal mark."""


class Table:
    """A file or frame whose header has been found; `batches` reads its rows.

    `required` and `optional` map the caller's name for a column to its name in the file, where
    letter case and spaces do not matter; an optional one may have several, best first. `header`
    holds the file's names, and `columns` the place in it of each column found. With `may_lack`,
    a row of CSV that ends early is broken unless it lacks only those columns.
    """

    def __init__(
        self,
        source: Any,
        required: Mapping[str, str],
        optional: Mapping[str, str | Sequence[str]] | None = None,
        may_lack: Collection[str] | None = None,
    ) -> None:
        self.path = source if isinstance(source, Path) else None
        self.name = "the frame" if self.path is None else str(source)
        self._marks: dict[str, str] = {}
        names = {
            column: [name] if isinstance(name, str) else name
            for column, name in {**required, **(optional or {})}.items()
        }
        self._source: Frame | Parquet | JsonLines | Delimited
        with self._open() as file:
            if self.path is None:
                self._source = Frame(source)
            elif is_parquet(file):
                self._source = Parquet(file)
            elif is_json(head := first_lines(file)):
                self._source = JsonLines(file)
            else:
                wanted = required.values() or chain.from_iterable(names.values())
                self._source = Delimited(head, wanted)
            self.header, self.unit = self._source.header, self._source.unit
            self.columns = _find_columns(self.header, names)
        self.heading, self.separator = self.name, None
        if isinstance(self._source, Delimited):
            self.heading += f": line {self._source.skip}"
            self.separator = self._source.separator
            if may_lack is not None:
                spare = {self.columns.get(column) for column in may_lack}
                needed = (
                    i for i, name in enumerate(self.header) if name.strip() and i not in spare
                )
                self._source.least_cells = max(needed, default=0) + 1
        for column, name in required.items():
            self.require(column, name)

    def require(self, column: str, name: str, otherwise: str = "") -> None:
        """Raise unless `column`, which was looked for as `name`, was found."""
        if column not in self.columns:
            names = ", ".join(f"{cell.strip()!r:.40}" for cell in self.header[:20])
            raise ValueError(
                f"{self.heading}: no column {name!r} among {names}; "
                f"name the {column} column{otherwise}"
            )

    def batches(self, numbers: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield `line` and the columns found, as text or, for those in `numbers`, finite floats.

        Text is stripped, an empty cell is null, and empty rows are left out.
        """
        for batch in self._rows(self.columns, numbers):
            yield batch.with_columns(self.numbers(batch, c) for c in numbers if c in self.columns)

    def other_columns(self) -> dict[int, pl.Series]:
        """Return the first batch of each column not asked for, by its place in `header`."""
        places = [i for i in range(len(self.header)) if i not in self.columns.values()]
        batch = next(self._rows({str(i): i for i in places}), None) if places else None
        return {} if batch is None else {i: batch[str(i)] for i in places}

    def refuse(self, batch: pl.DataFrame, bad: pl.Expr | pl.Series, column: str, why: str) -> None:
        """Raise for the first row of `batch` that is `bad`, naming its line and its cell."""
        for line, cell in batch.filter(bad).head(1).select("line", column).iter_rows():
            name = self.header[self.columns[column]].strip()
            shown = "" if cell is None else f" {cell!r:.80}"
            raise ValueError(f"{self.name}: {self.unit} {line}: {name}{shown} {why}")

    def numbers(self, batch: pl.DataFrame, column: str) -> pl.Series:
        """Read a column of text as finite floats, under one decimal mark for the whole file."""
        cells = batch[column]
        if cells.dtype == pl.String and len(cells) > 1 and cells.eq_missing(cells[0]).all():
            return self.numbers(batch.head(1), column).new_from_index(0, len(cells))
        values = cells.cast(pl.Float64, strict=False)
        all_read = values.count() == cells.count()
        unmarked = cells.dtype != pl.String or (
            all_read
            and column not in self._marks
            and not cells.str.contains(".", literal=True).any()
        )
        mark = "." if unmarked else self._decimal_mark(batch, column)
        if mark == "," or not all_read:
            cell = pl.col(column).str.replace(r"\s*%$", "")
            plain = cell.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
            scale = pl.when(pl.col(column).str.ends_with("%")).then(100).otherwise(1)
            values = batch.select(
                pl.when(cell.str.contains(_NUMBERS[mark]))
                .then(plain.cast(pl.Float64, strict=False) / scale)
                .otherwise(cell.str.to_lowercase().replace_strict(_TRUTHS, default=None))
            ).to_series()
        bad = cells.is_not_null() & ~values.is_finite().fill_null(False)
        if bad.any():
            self.refuse(
                batch, bad, column, f"is not a finite number; write one like 12 or 0{mark}5"
            )
        return values

    def _decimal_mark(self, batch: pl.DataFrame, column: str) -> str:
        """Let the first cell that only one mark can explain settle the column."""
        if column in self._marks:
            return self._marks[column]
        cell = pl.col(column)
        marked = batch.select("line", column).filter(cell.str.contains("[.,]"))
        point, comma = (
            cell.str.strip_chars_end("% ").str.contains(_NUMBERS[mark]) for mark in ".,"
        )
        telling = marked.filter(point != comma)
        if telling.height:
            self._marks[column] = "." if telling.head(1).select(point).item() else ","
        elif not self._source.implies_point:
            why = "may hold a decimal mark or a thousands separator; save the numbers without "
            self.refuse(marked, point, column, why + "thousands separators, or with four decimals")
        elif marked.height:
            self._marks[column] = "."
        return self._marks.get(column, ".")

    def _rows(
        self, columns: Mapping[str, int], numbers: Collection[str] = ()
    ) -> Iterator[pl.DataFrame]:
        with self._open() as file:
            for raw in self._source.read(file, sorted(set(columns.values()))):
                batch = pl.DataFrame(
                    {"line": raw["line"].cast(pl.Int64)}
                    | {c: _cells(raw[str(i)], c in numbers) for c, i in columns.items()}
                )
                # Files joined end to end repeat their header.
                is_header = pl.all_horizontal(
                    pl.col(c).eq_missing(self.header[i].strip())
                    if batch[c].dtype == pl.String
                    else pl.lit(False)
                    for c, i in columns.items()
                )
                filled = pl.any_horizontal(pl.col(c).is_not_null() for c in columns)
                if (batch := batch.filter(filled & ~is_header)).height:
                    yield batch

    def _open(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(io.BytesIO()) if self.path is None else opened(self.path)


def _find_columns(header: list[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, choices in names.items():
        for name in choices:
            places = [i for i, cell in enumerate(header) if name_key(cell) == name_key(name)]
            if len(places) > 1:
                raise ValueError(f"{len(places)} columns are named {name!r}; rename all but one")
            if places and places[0] in columns.values():
                raise ValueError(f"the column {name!r} is named for two purposes; name another")
            if places:
                columns[column] = places[0]
                break
    return columns


def _cells(values: pl.Series, number: bool) -> pl.Series:
    """Return a column as stripped text, or as it is if it holds numbers and is wanted so."""
    kind = values.dtype
    # A short float goes through text, which makes its 0.1 the 0.1 that was meant.
    if number and (kind.is_integer() or kind in (pl.Float64, pl.Boolean)):
        return values
    if kind.is_nested() or kind == pl.Object:
        return _cells(from_objects(values.to_list()), number)
    text = values.cast(pl.String)
    if kind.is_float():  # as whole numbers become, in a column with gaps
        text = text.str.strip_suffix(".0")
    if text.null_count() == len(text):
        return text
    text = text.str.strip_chars()
    return text.set(blank, None) if (blank := text == "").any() else text
