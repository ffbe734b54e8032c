"""How each kind of table is recognised, and read as batches of raw cells."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
_encode = msgspec.json.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
).encode


def first_keys(path: Path) -> list[str]:
    """Return the keys in the first lines of a file of JSON Lines; other files have none."""
    with opened(path) as file:
        head = [] if is_parquet(file) else first_lines(file)
        return JsonLines.keys(head, 0) if head and is_json(head) else []


def numbered_lines(path: Path) -> Iterator[list[tuple[int, str]]]:
    """Yield, in batches, each line of a text file that is not blank, with its number."""
    with opened(path) as file, _text(file) as text:
        done = 0
        for block in _blocks(text):
            lines = block.split("\n")[:-1]
            yield [(n, line) for n, line in enumerate(lines, done + 1) if line.strip()]
            done += len(lines)


def name_key(name: str) -> str:
    """Return what counts of a column's name."""
    return "".join(name.casefold().replace("_", " ").split())


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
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


def is_parquet(file: IO[bytes]) -> bool:
    parquet = file.read(4) == b"PAR1" and b"\0" in file.read(1000)
    file.seek(0)
    return parquet


def first_lines(file: IO[bytes]) -> list[str]:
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


def is_json(head: list[str]) -> bool:
    return any(map(_JSON_START.match, islice(filter(None, map(str.strip, head)), 2)))


def from_objects(values: list[Any]) -> pl.Series:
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


class Delimited:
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


class JsonLines:
    unit = "line"
    implies_point = True

    def __init__(self, file: IO[bytes]) -> None:
        """Take for the header every key in the file, as any line may bring a new one."""
        self.header = self.keys(first_lines(file), 0)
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


class Parquet:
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


class Frame:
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
        return from_objects(objects)
