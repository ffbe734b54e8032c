"""The one reader of users' tables: CSV and its relatives, JSON Lines and Parquet, gzipped or not.

Rows come in batches, so memory does not grow with the file. Every fault is a `ValueError` that
names the file and, where there is one, the line.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice, product
from pathlib import Path
from typing import IO, cast

import msgspec
import polars as pl

SEPARATORS = ",;\t|"
HEADER_LINES = 100
BLOCK_CHARACTERS = 4_000_000
PARQUET_ROWS = 250_000

_JSON_START = re.compile(r'\[?\s*\{\s*("|$)')
_TRUTHS = {"true": 1.0, "false": 0.0}


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{2,3}})*[{thousands}'’\s]\d{{3}}"
    return rf"^[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?$"


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NUMBER = "|".join(_NUMBERS.values())
"""Matches a number under either decimal mark."""


class Table:
    """A file whose header has been found; `batches` reads its rows.

    `required` and `optional` map the caller's name for a column to its name in the file, where
    letter case and spaces do not matter. `header` holds the file's names, and `columns` the place
    in it of each column found.
    """

    def __init__(
        self, path: Path, required: Mapping[str, str], optional: Mapping[str, str] | None = None
    ) -> None:
        self.path = path
        self._marks: dict[str, str] = {}
        with self._open() as file:
            parquet = file.read(4) == b"PAR1" and b"\0" in file.read(1000)
            file.seek(0)
            self._source: _Parquet | _JsonLines | _Delimited
            if parquet:
                self._source = _Parquet(file)
            else:
                with _text(file) as text:
                    head = list(islice(text, HEADER_LINES))
                filled = [line.strip() for line in head if line.strip()]
                if not filled:
                    raise ValueError("the file is empty; it needs a header and some rows")
                is_json = any(map(_JSON_START.match, filled[:2]))
                self._source = _JsonLines(head) if is_json else _Delimited(head, required.values())
            self.header = self._source.header
            self.columns = _find_columns(self.header, required, optional or {})

    def batches(self, numbers: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield `line` and the columns found, as text or, for those in `numbers`, finite floats.

        Text is stripped, an empty cell is null, and empty rows are left out.
        """
        for batch in self._rows(self.columns):
            yield batch.with_columns(self.numbers(batch, c) for c in numbers if c in self.columns)

    def other_columns(self) -> dict[int, pl.Series]:
        """Return the first batch of each column not asked for, by its place in `header`."""
        places = [i for i in range(len(self.header)) if i not in self.columns.values()]
        batch = next(self._rows({str(i): i for i in places}), None) if places else None
        return {} if batch is None else {i: batch[str(i)] for i in places}

    def refuse(self, batch: pl.DataFrame, bad: pl.Expr | pl.Series, column: str, why: str) -> None:
        """Raise for the first row of `batch` that is `bad`, naming its line and its cell."""
        for line, cell in batch.filter(bad).select("line", column).head(1).iter_rows():
            name = self.header[self.columns[column]].strip()
            shown = "" if cell is None else f" {cell!r:.80}"
            raise ValueError(f"{self.path}: {self._source.unit} {line}: {name}{shown} {why}")

    def numbers(self, batch: pl.DataFrame, column: str) -> pl.Series:
        """Read a column of text as finite floats, under one decimal mark for the whole file."""
        cells = batch[column]
        values = cells.cast(pl.Float64, strict=False)
        mark = self._decimal_mark(batch, column)
        if mark == "," or values.null_count() > cells.null_count():
            cell = pl.col(column)
            plain = cell.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".")
            values = batch.select(
                pl.when(cell.str.contains(_NUMBERS[mark]))
                .then(plain.cast(pl.Float64, strict=False))
                .otherwise(cell.str.to_lowercase().replace_strict(_TRUTHS, default=None))
            ).to_series()
        bad = cells.is_not_null() & ~values.is_finite().fill_null(False)
        self.refuse(batch, bad, column, f"is not a finite number; write one like 12 or 0{mark}5")
        return values

    def _decimal_mark(self, batch: pl.DataFrame, column: str) -> str:
        """Let the first cell that only one mark can explain settle the column."""
        if column in self._marks:
            return self._marks[column]
        cell = pl.col(column)
        marked = batch.select("line", column).filter(cell.str.contains("[.,]"))
        point, comma = (cell.str.contains(_NUMBERS[mark]) for mark in ".,")
        telling = marked.filter(point != comma)
        if telling.height:
            self._marks[column] = "." if telling.head(1).select(point).item() else ","
        elif not self._source.implies_point:
            why = "may hold a decimal mark or a thousands separator; save the numbers without "
            self.refuse(marked, point, column, why + "thousands separators, or with four decimals")
        elif marked.height:
            self._marks[column] = "."
        return self._marks.get(column, ".")

    def _rows(self, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        cells = {c: pl.col(str(i)).cast(pl.String).str.strip_chars() for c, i in columns.items()}
        # Files joined end to end repeat their header.
        is_header = pl.all_horizontal(
            pl.col(c).eq_missing(self.header[i].strip()) for c, i in columns.items()
        )
        with self._open() as file:
            for raw in self._source.read(file, sorted(set(columns.values()))):
                batch = raw.select(
                    pl.col("line").cast(pl.Int64),
                    *(pl.when(cell != "").then(cell).alias(c) for c, cell in cells.items()),
                ).filter(pl.any_horizontal(pl.exclude("line").is_not_null()) & ~is_header)
                if batch.height:
                    yield batch

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        """Open the file, and put its name on whatever goes wrong while it is open."""
        try:
            with self.path.open("rb") as file:
                if not file.seekable():
                    raise ValueError("a pipe cannot be read twice; save the table to a file")
                zipped = file.read(2) == b"\x1f\x8b"
                file.seek(0)
                with gzip.GzipFile(fileobj=file) if zipped else file as plain:
                    yield cast(IO[bytes], plain)
        except UnicodeDecodeError:
            raise ValueError(f"{self.path}: this is not UTF-8 text; save it as CSV UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"{self.path}: cannot be read ({cause}); export it again") from None
        except OSError as error:
            raise ValueError(f"{self.path}: {error.strerror}; give the path of a table") from None
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None


def _key(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def _find_columns(
    header: list[str], required: Mapping[str, str], optional: Mapping[str, str]
) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, name in {**required, **optional}.items():
        places = [i for i, cell in enumerate(header) if _key(cell) == _key(name)]
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are named {name!r}; rename all but one")
        if places and places[0] in columns.values():
            raise ValueError(f"the column {name!r} is named for two purposes; name another")
        if places:
            columns[column] = places[0]
        elif column in required:
            names = ", ".join(f"{cell.strip()!r:.40}" for cell in header[:20])
            raise ValueError(f"no column {name!r} among {names}; name the {column} column")
    return columns


def _text(file: IO[bytes]) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, encoding="utf-8-sig")


def _blocks(text: IO[str]) -> Iterator[str]:
    """Yield runs of whole lines, each ending in a newline."""
    while block := text.read(BLOCK_CHARACTERS) + text.readline():
        yield block if block.endswith("\n") else block + "\n"


# Each format's `read` yields `line` and the columns wanted, named by their place in the header.


class _Delimited:
    unit = "line"

    def __init__(self, head: list[str], names: Iterable[str]) -> None:
        """Take for the header the first line with most of the names; failing that, the widest."""
        wanted = set(map(_key, names))
        best = (-1, 0)
        for start, separator in product(range(len(head)), SEPARATORS):
            records = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
            try:
                cells = next(records)
            except csv.Error:
                continue
            score = len(wanted & set(map(_key, cells))), sum(bool(c.strip()) for c in cells)
            if score > best and not (wanted and best[0] == len(wanted) and start >= self._skip):
                best, self.header, self._separator = score, cells, separator
                self._skip: int = start + records.line_num
        if best[0] < 0:
            raise ValueError("no line can be read as a header; save the table as CSV")
        self.implies_point = self._separator == ","

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        with _text(file) as text:
            done = sum(1 for _ in islice(text, self._skip))
            for block in _blocks(text):
                lines = block.count("\n")
                frame = self._read_regular(block, lines, done)
                if frame is None:
                    frame, lines = self._read_irregular(
                        chain(io.StringIO(block), text), lines, done
                    )
                done += lines
                yield frame.select("line", *map(str, places))

    def _read_regular(self, block: str, lines: int, done: int) -> pl.DataFrame | None:
        """Read a block that has one well-quoted record on each line, or give None."""
        if f'{self._separator} "' in block or block.startswith(' "') or '\n "' in block:
            return None
        header = self._separator.join(map(str, range(len(self.header))))
        try:
            data = f"{header}\n{block}".encode()
            frame = pl.read_csv(data, separator=self._separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        return frame.with_row_index("line", done + 1) if frame.height == lines else None

    def _read_irregular(
        self, text: Iterable[str], lines: int, done: int
    ) -> tuple[pl.DataFrame, int]:
        """Read the records that start in the next `lines` lines, and count the lines they take.

        Polars neither takes a stray quote (5" nail) nor says on which line a record is broken.
        """
        records = csv.reader(text, delimiter=self._separator, skipinitialspace=True, strict=True)
        width = len(self.header)
        rows = []
        while records.line_num < lines:
            line = done + records.line_num + 1
            try:
                cells = next(records)
            except csv.Error as error:
                raise ValueError(
                    f"line {line}: broken quoting ({error}); close each quote at its cell's end, "
                    "and double any quote inside"
                ) from None
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"line {line}: {len(cells)} cells under a header of {width}; "
                    f"put quotes around a cell that holds {self._separator!r}"
                )
            rows.append((line, *cells[:width], *[""] * (width - len(cells))))
        schema = {"line": pl.Int64} | {str(i): pl.String for i in range(width)}
        return pl.DataFrame(rows, schema, orient="row"), records.line_num


class _JsonLines:
    unit = "line"
    implies_point = True

    def __init__(self, head: list[str]) -> None:
        self.header = list(dict.fromkeys(chain.from_iterable(self._records(head, 0))))

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        schema = {self.header[i]: pl.String for i in places}
        done = 0
        with _text(file) as text:
            for block in _blocks(text):
                lines = block.split("\n")[:-1]
                filled = [n for n, line in enumerate(lines, done + 1) if line.strip()]
                # Some versions of Polars take a line that holds no object for an empty row.
                if sum(line.lstrip().startswith("{") for line in lines) < len(filled):
                    list(self._records(lines, done))
                try:
                    frame = pl.read_ndjson(block.encode(), schema=schema)
                    frame.columns = list(map(str, places))
                    frame = frame.with_columns(line=pl.Series(filled, dtype=pl.Int64))
                except pl.exceptions.PolarsError:
                    # Polars does not say on which line.
                    list(self._records(lines, done))
                    raise
                done += len(lines)
                yield frame

    @staticmethod
    def _records(lines: list[str], done: int) -> Iterator[dict[str, object]]:
        for number, line in enumerate(lines, done + 1):
            try:
                record = msgspec.json.decode(line.strip() or "{}")
            except msgspec.DecodeError:
                record = None
            if not isinstance(record, dict):
                raise ValueError(
                    f"line {number}: {line.strip()!r:.60} is not a valid JSON object; "
                    "write one whole object on each line"
                )
            yield record


class _Parquet:
    unit = "row"
    implies_point = True

    def __init__(self, file: IO[bytes]) -> None:
        self.header = self._scan(file).collect_schema().names()

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        frame = self._scan(file).select(pl.nth(i).alias(str(i)) for i in places)
        for done in range(0, frame.select(pl.len()).collect().item(), PARQUET_ROWS):
            yield frame.slice(done, PARQUET_ROWS).collect().with_row_index("line", done + 1)

    @staticmethod
    def _scan(file: IO[bytes]) -> pl.LazyFrame:
        # Parquet is read from its end, which gzip cannot reach without unpacking it all.
        return pl.scan_parquet(file.read() if isinstance(file, gzip.GzipFile) else file)
