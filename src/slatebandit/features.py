"""Contexts and items' features, packed into bytes that are the same in every process.

The bytes are sorted `RECORD`s, so those of one name stand together. `field` is the CRC-32 of the
name with the kind in its two lowest bits; `member` is the CRC-32 of a category's text, or a
coordinate's index; `value` is the number, and 1 for a category.
"""

import math
import struct
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np

RECORD = np.dtype([("field", "<u4"), ("member", "<u4"), ("value", "<f8")])
CATEGORY, NUMBER, COORDINATE = range(3)
MOST_FEATURES = 10_000  # categories, numbers and coordinates, in one context or item
MOST_COORDINATES = 65_536  # in a vector as it is given
FOLDED = 64  # a longer vector is projected onto this many coordinates
LARGEST = 1e100

_REMEMBERED, _LONGEST_REMEMBERED = 50_000, 100  # texts, and the characters of each
_record, _number = struct.Struct("<IId").pack, struct.Struct("<d").pack
_FLOATS, _TEXT = (float, np.floating), frozenset([str])
_SIGNS = np.frombuffer(bytes(crc32(b"%d" % i) % 251 & 1 for i in range(4099)), np.uint8) * 2.0 - 1


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


class _Field(dict[str, bytes]):
    """One name's categories, as records."""

    def __init__(self, key: str) -> None:
        self.code = _hash(key) & ~3
        self.number = _record(self.code | NUMBER, 0, 0)[:8]

    def __missing__(self, text: str) -> bytes:
        record = _record(self.code | CATEGORY, _hash(text), 1)
        if _fields.admits(text):
            self[text] = record
        return record


class _Fields(dict[object, _Field]):
    """The names met lately. Only text is kept, as 1, 1.0 and True are one key to a dict."""

    held = 0

    def admits(self, text: str) -> bool:
        """Make room to remember a text, unless it is long."""
        self.held += 1
        if self.held > _REMEMBERED:
            self.clear()
            self.held = 0
        return len(text) <= _LONGEST_REMEMBERED

    def __missing__(self, key: object) -> _Field:
        if not isinstance(key, str | int | np.integer):
            raise TypeError("has a name that is not text or an integer; name it by a string")
        field = _Field(text := _text(key))
        if isinstance(key, str) and self.admits(text):
            self[key] = field
        return field


_fields = _Fields()


def _text(value: object) -> str:
    """Return a category's text. An enum of texts or integers gives its value, as in JSON."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    raise TypeError(
        f"holds a value of type {type(value).__name__}; give a list of texts or integers "
        "(categories), or of floats (a vector), and flatten what is nested"
    )


def _out_of_range(value: object) -> ValueError:
    return ValueError(
        f"holds {value}; give a number within ±{LARGEST:g}, or None for one that is missing"
    )


@lru_cache(maxsize=16)
def _folding(length: int) -> tuple[np.ndarray, np.ndarray]:
    index = np.arange(length)
    return index % FOLDED, _SIGNS[index % len(_SIGNS)]


def _vector(field: _Field, vector: np.ndarray) -> bytes:
    if vector.ndim != 1 or len(vector) > MOST_COORDINATES:
        raise ValueError(
            f"has the shape {vector.shape}; give one row of at most {MOST_COORDINATES:,} numbers"
        )
    values = np.asarray(vector, np.float64)
    if not (sound := np.abs(values) <= LARGEST).all():
        raise _out_of_range(values[sound.argmin()])
    if len(values) > FOLDED:  # signed sums keep lengths and angles, on average
        places, signs = _folding(len(values))
        values = np.bincount(places, signs * values).clip(-LARGEST, LARGEST)
    records = np.empty(len(values), RECORD)
    records["field"], records["member"] = field.code | COORDINATE, np.arange(len(values))
    records["value"] = values
    return records.tobytes()


def _collection(field: _Field, values: Collection[Any]) -> bytes:
    if len(values) > MOST_COORDINATES:
        raise ValueError(
            f"has {len(values):,} entries; keep the {MOST_FEATURES:,} that matter most"
        )
    if (kinds := set(map(type, values))) != _TEXT:
        numeric = all(issubclass(kind, Real) for kind in kinds)
        floating = any(issubclass(kind, _FLOATS) for kind in kinds)
        if numeric and floating and isinstance(values, list | tuple):
            return _vector(field, np.array(values, np.float64))
        values = [_text(value) for value in values if value is not None]
    return b"".join(sorted(set(map(field.__getitem__, values))))


def _records(field: _Field, value: object) -> bytes:
    if value is None:
        return b""
    if isinstance(value, list | tuple | set | frozenset):
        return _collection(field, value)
    if isinstance(value, str | bool | np.bool_):
        return field[_text(value)]
    if isinstance(value, np.ndarray):
        dense = value.ndim > 0 and value.dtype.kind in "biuf"
        return _vector(field, value) if dense else _records(field, value.tolist())
    if isinstance(value, Real | Decimal):
        if not math.fabs(number := float(value)) <= LARGEST:
            raise _out_of_range(number)
        return field.number + _number(number)
    remedy = 'flatten it, as in {"user.age": 31}' if isinstance(value, Mapping) else "convert it"
    raise TypeError(
        f"is of type {type(value).__name__}, not text, a number, a list or a vector; {remedy}"
    )


def encode(name: str, value: object, *, lenient: bool = False) -> bytes:
    """Pack a mapping of features, or a NumPy vector. Any other object has no features.

    Args:
        name: What `value` is, for errors.
        value: In a mapping, text and bools are categories, and None is absent. A list, tuple or
            set is a set of categories; but a list or tuple of numbers with a float among them is
            a vector.
        lenient: Skip the entries that are no features, and those past the limit, and refuse none.

    >>> encode("context", {"a": "x", "b": [1, 2]}) == encode("context", {"b": {"2", "1"}, "a": "x"})
    True
    """
    if type(value) is not dict:
        if isinstance(value, np.ndarray):
            value = {"": value}
        elif not isinstance(value, Mapping):
            return b""
    parts = []
    entry: Any
    for key, entry in value.items():
        try:
            kind = type(entry)
            if kind is str:
                parts.append(_fields[key][entry])
            elif (kind is int or kind is float) and -LARGEST <= entry <= LARGEST:
                parts.append(_fields[key].number + _number(entry))
            else:
                parts.append(_records(_fields[key], entry))
        except (TypeError, ValueError, OverflowError) as error:
            if not lenient:
                cause = _out_of_range("a huge number") if type(error) is OverflowError else error
                where = name if key == "" else f"{key!r:.80} in the {name}"
                raise type(cause)(f"{where} {cause}") from None
    parts.sort()
    packed = b"".join(parts)
    if len(packed) > 16 * MOST_FEATURES and not lenient:
        raise ValueError(
            f"there are {len(packed) // 16:,} features in the {name}; keep the "
            f"{MOST_FEATURES:,} that matter most"
        )
    return packed[: 16 * MOST_FEATURES]


def is_packed(data: bytes) -> bool:
    """Say whether bytes from outside are safe to learn from, as those of `encode` are."""
    if len(data) % RECORD.itemsize or len(data) > RECORD.itemsize * MOST_FEATURES:
        return False
    records = np.frombuffer(data, RECORD)
    return bool(((records["field"] & 3 <= COORDINATE) & (abs(records["value"]) <= LARGEST)).all())
