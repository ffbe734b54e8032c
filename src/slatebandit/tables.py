"""The one reader of users' tables: CSV and its relatives, JSON Lines and Parquet, gzipped or not.

It reads polars and pandas frames too. Rows come in batches, so memory does not grow with the file.
Every fault is a `ValueError` that names the file and, where there is one, the line.
"""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice, product
from pathlib import Path
from typing import IO, Any, cast

import msgspec
import polars as pl

SEPARATORS = ",;\t|"
HEADER_LINES = 100
BLOCK_CHARACTERS = 4_000_000
PARQUET_ROWS = 250_000

_JSON_START = re.compile(r'\[?\s*\{\s*("|$)')
_TRUTHS = {"true": 1.0, "false": 0.0}
_encode = msgspec.json.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
).encode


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
        self._source: _Frame | _Parquet | _JsonLines | _Delimited
        with self._open() as file:
            if self.path is None:
                self._source = _Frame(source)
            elif _is_parquet(file):
                self._source = _Parquet(file)
            elif _is_json(head := _head(file)):
                self._source = _JsonLines(file)
            else:
                wanted = required.values() or chain.from_iterable(names.values())
                self._source = _Delimited(head, wanted)
            self.header, self.unit = self._source.header, self._source.unit
            self.columns = _find_columns(self.header, names)
        self.heading, self.separator = self.name, None
        if isinstance(self._source, _Delimited):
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
        return nullcontext(io.BytesIO()) if self.path is None else _opened(self.path)


def first_keys(path: Path) -> list[str]:
    """Return the keys in the first lines of a file of JSON Lines; other files have none."""
    with _opened(path) as file:
        head = [] if _is_parquet(file) else _head(file)
        return _JsonLines.keys(head, 0) if head and _is_json(head) else []


def numbered_lines(path: Path) -> Iterator[list[tuple[int, str]]]:
    """Yield, in batches, each line of a text file that is not blank, with its number."""
    with _opened(path) as file, _text(file) as text:
        done = 0
        for block in _blocks(text):
            lines = block.split("\n")[:-1]
            yield [(n, line) for n, line in enumerate(lines, done + 1) if line.strip()]
            done += len(lines)


def name_key(name: str) -> str:
    """Return what counts of a column's name."""
    return "".join(name.casefold().replace("_", " ").split())


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, and put its name on whatever goes wrong while it is open."""
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise ValueError("a pipe cannot be read twice; save the table to a file")
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            with gzip.GzipFile(fileobj=file) if zipped else file as plain:
                yield cast(IO[bytes], plain)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: this is not UTF-8 text; save it as CSV UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path}: cannot be read ({cause}); export it again") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}; give the path of a table") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _is_parquet(file: IO[bytes]) -> bool:
    parquet = file.read(4) == b"PAR1" and b"\0" in file.read(1000)
    file.seek(0)
    return parquet


def _head(file: IO[bytes]) -> list[str]:
    """Return the first lines, and leave the file open at its start."""
    text = _text(file)
    try:
        head = list(islice(text, HEADER_LINES))
    finally:
        text.detach()
        file.seek(0)
    if not any(map(str.strip, head)):
        raise ValueError("the file is empty; it needs a header and some rows")
    return head


def _is_json(head: list[str]) -> bool:
    return any(map(_JSON_START.match, islice(filter(None, map(str.strip, head)), 2)))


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
        return _cells(_from_objects(values.to_list()), number)
    text = values.cast(pl.String)
    if kind.is_float():  # as whole numbers become, in a column with gaps
        text = text.str.strip_suffix(".0")
    if text.null_count() == len(text):
        return text
    text = text.str.strip_chars()
    return text.set(blank, None) if (blank := text == "").any() else text


def _from_objects(values: list[Any]) -> pl.Series:
    """Return Python's objects as text: containers as JSON, without the nulls that pad a struct."""

    def text(value: Any) -> str | None:
        if isinstance(value, dict):
            value = {key: inner for key, inner in value.items() if inner is not None}
        elif hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, dict | list | tuple):
            return _encode(value).decode()
        if isinstance(value, float):
            return str(value).removesuffix(".0")
        return None if value is None else str(value)

    return pl.Series(list(map(text, values)), dtype=pl.String)


def _text(file: IO[bytes]) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, encoding="utf-8-sig")


def _blocks(text: IO[str]) -> Iterator[str]:
    """Yield runs of whole lines, each ending in a newline."""
    while block := text.read(BLOCK_CHARACTERS) + text.readline():
        yield block if block.endswith("\n") else block + "\n"


# Each format's `read` yields `line` and the columns wanted, named by their place in the header.


class _Delimited:
    unit = "line"
    least_cells = 0

    def __init__(self, head: list[str], names: Iterable[str]) -> None:
        """Take for the header the first line with most of the names; failing that, the widest."""
        wanted = set(map(name_key, names))
        best = (-1, 0)
        for start, separator in product(range(len(head)), SEPARATORS):
            records = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
            try:
                cells = next(records)
            except csv.Error:
                continue
            score = len(wanted & set(map(name_key, cells))), sum(bool(c.strip()) for c in cells)
            if score > best and not (wanted and best[0] == len(wanted) and start >= self.skip):
                best, self.header, self.separator = score, cells, separator
                self.skip: int = start + records.line_num
        if best[0] < 0:
            raise ValueError("no line can be read as a header; save the table as CSV")
        self.implies_point = self.separator == ","

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        with _text(file) as text:
            done = sum(1 for _ in islice(text, self.skip))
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
        # Polars keeps a quote that follows a space as text.
        if (
            '"' in block
            and pl.Series([block]).str.contains(f'(?m)(^|[{self.separator}]) +"').item()
        ):
            return None
        header = self.separator.join(map(str, range(len(self.header))))
        try:
            data = f"{header}\n{block}".encode()
            frame = pl.read_csv(data, separator=self.separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != lines:
            return None
        # Polars reads the cells that a short row lacks as empty.
        if self.least_cells and (last := frame[str(self.least_cells - 1)]).null_count():
            texts = pl.Series(block.split("\n")[:-1]).filter(last.is_null()).to_list()
            if any(map(self._is_short, csv.reader(texts, delimiter=self.separator))):
                return None
        return frame.with_row_index("line", done + 1)

    def _is_short(self, cells: list[str]) -> bool:
        return len(cells) < self.least_cells and any(map(str.strip, cells))

    def _read_irregular(
        self, text: Iterable[str], lines: int, done: int
    ) -> tuple[pl.DataFrame, int]:
        """Read the records that start in the next `lines` lines, and count the lines they take.

        Polars neither takes a stray quote (5" nail) nor says on which line a record is broken.
        """
        records = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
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
                    f"put quotes around a cell that holds {self.separator!r}"
                )
            if self._is_short(cells):
                raise ValueError(
                    f"line {line}: {len(cells)} cells under a header of {width}, with none for "
                    f"{self.header[len(cells)].strip()!r:.40}; complete the row or remove it"
                )
            rows.append((line, *cells[:width], *[""] * (width - len(cells))))
        schema = {"line": pl.Int64} | {str(i): pl.String for i in range(width)}
        return pl.DataFrame(rows, schema, orient="row"), records.line_num


class _JsonLines:
    unit = "line"
    implies_point = True

    def __init__(self, file: IO[bytes]) -> None:
        """Take for the header every key in the file, as any line may bring a new one."""
        self.header = self.keys(_head(file), 0)
        done = 0
        with _text(file) as text:
            for block in _blocks(text):
                try:
                    self._decoder(self.header, only=True).decode_lines(block)
                except (ValueError, RecursionError):
                    keys = self.keys(block.split("\n"), done)
                    self.header = list(dict.fromkeys(self.header + keys))
                done += block.count("\n")

    @classmethod
    def keys(cls, lines: list[str], done: int) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(cls._records(lines, done))))

    @staticmethod
    def _decoder(keys: list[str], only: bool) -> msgspec.json.Decoder[Any]:
        """Return a decoder that leaves the value of the i-th key unparsed, as the field `f{i}`."""
        fields = [(f"f{i}", msgspec.Raw, msgspec.Raw()) for i in range(len(keys))]
        names = {f"f{i}": key for i, key in enumerate(keys)}
        record = msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=only, gc=False
        )
        return msgspec.json.Decoder(record)

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        schema = {self.header[i]: pl.String for i in places}
        done = 0
        with _text(file) as text:
            for block in _blocks(text):
                lines = block.split("\n")[:-1]
                filled = [n for n, line in enumerate(lines, done + 1) if line.strip()]
                try:
                    frame = pl.read_ndjson(block.encode(), schema=schema)
                    frame.columns = list(map(str, places))
                    frame = frame.with_columns(line=pl.Series(filled, dtype=pl.Int64))
                except pl.exceptions.PolarsError:
                    # Polars does not say on which line.
                    list(self._records(lines, done))
                    raise
                done += len(lines)
                yield frame.with_columns(self._exact(frame[str(i)], i, block) for i in places)

    def _exact(self, cells: pl.Series, place: int, block: str) -> pl.Series:
        """Put back objects and arrays as they were written, which Polars does not keep."""
        nested = cells.str.starts_with("{") | cells.str.starts_with("[")
        if not nested.any():
            return cells
        records = self._decoder([self.header[place]], only=False).decode_lines(block)
        raw = pl.Series(cells.name, [str(record.f0, "utf-8") for record in records])
        return raw.zip_with(nested.fill_null(False) & ~raw.str.starts_with('"'), cells)

    @staticmethod
    def _records(lines: list[str], done: int) -> Iterator[dict[str, object]]:
        for number, line in enumerate(lines, done + 1):
            try:
                record = msgspec.json.decode(line.strip() or "{}")
            except (msgspec.DecodeError, RecursionError):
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


class _Frame:
    unit = "row"
    implies_point = True

    def __init__(self, frame: Any) -> None:
        self._frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        if not isinstance(self._frame, pl.DataFrame):
            kinds: Any = getattr(sys.modules.get("pandas"), "DataFrame", ())
            if not issubclass(type(frame), kinds):
                raise TypeError(f"give a path, or a polars or pandas frame, not {frame!r:.80}")
            if any(name and name not in frame.columns for name in frame.index.names):
                self._frame = frame.reset_index(allow_duplicates=True)
        self.header = list(map(str, self._frame.columns))

    def read(self, file: IO[bytes], places: list[int]) -> Iterator[pl.DataFrame]:
        """Count rows from 0, as a frame's own positions do."""
        for done in range(0, len(self._frame), PARQUET_ROWS):
            rows = slice(done, done + PARQUET_ROWS)
            frame = pl.DataFrame({str(i): self._column(rows, i) for i in places})
            yield frame.with_row_index("line", done)

    def _column(self, rows: slice, place: int) -> pl.Series:
        if isinstance(self._frame, pl.DataFrame):
            return self._frame.to_series(place)[rows]
        # Polars' own conversion needs PyArrow, and one type for all of a column's objects.
        cells = self._frame.iloc[rows, place]
        if cells.dtype.kind == "M":
            return pl.Series(cells.to_numpy("datetime64[us]"))
        if (values := cells.to_numpy()).dtype.kind in "biuf":
            return pl.Series(values, nan_to_null=True)
        objects = cells.to_numpy(object, na_value=None).tolist()
        if set(map(type, objects)) == {str}:
            return pl.Series(objects)
        return _from_objects(objects)
