"""What the ledger holds: one entry for each bandit in each commit, as MessagePack."""

import struct
from collections.abc import Iterator
from itertools import accumulate, chain, count
from typing import Any, Self

import msgspec
from msgspec.structs import astuple

from slatebandit.slate import Id, Slate, Terms
from slatebandit.window import Held

MOST_DEPTH = 32  # so that what one process could write, any can read back

_SPAN = struct.Struct("<2I")
_ARRAY = struct.Struct(">BI")  # the head of a MessagePack array
_NESTS = (dict, list, tuple)
_UNFIT = (OverflowError, TypeError, UnicodeError, RecursionError)
encode = msgspec.msgpack.Encoder().encode


def pack(name: str, value: Any) -> bytes:
    """Return a user's data as bytes, or say why the ledger cannot hold it."""
    level = [value]
    for _ in range(MOST_DEPTH):
        nests = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, _NESTS)]
        level = list(chain.from_iterable(nests))
    if level:
        raise ValueError(f"{name} cannot be nested over {MOST_DEPTH} deep; flatten the features")
    try:
        return encode(value)
    except _UNFIT as error:
        raise ValueError(
            f"{name} cannot be stored: {error}; send plain JSON, with long numbers as text"
        ) from None


class _Row(msgspec.Struct, array_like=True, gc=False):
    items: tuple[Id, ...]
    propensities: tuple[float, ...]
    advice: tuple[float, ...]
    context: bytes  # JSON, which only the log needs, so it is never parsed again
    terms: tuple[bool, int, tuple[int, ...], bool]
    features: bytes
    learnt: int


_decode_row = msgspec.msgpack.Decoder(_Row).decode
_decode_rows = msgspec.msgpack.Decoder(list[_Row]).decode


def pack_slate(slate: Slate) -> bytes:
    """Return what sets a slate apart from the others of its commit."""
    items, propensities, _, _, _, advice, context, terms, features, learnt = astuple(slate)
    try:
        text = b"" if context is None else msgspec.json.encode(context)
    except _UNFIT as error:
        raise ValueError(f"the context cannot be stored: {error}; send plain JSON") from None
    return encode((items, propensities, advice, text, astuple(terms), features, learnt))


class Decisions(msgspec.Struct, array_like=True, gc=False):
    """One commit's slates. They stay packed while they wait, so a restart need not read them."""

    bandit: str
    stream: str
    first: int
    offsets: bytes  # where each row starts, and the last one ends
    rows: bytes

    @classmethod
    def of(cls, first: Slate, rows: list[bytes]) -> Self:
        """Join what `pack_slate` made of consecutive slates."""
        offsets = struct.pack(f"<{len(rows) + 1}I", *accumulate(map(len, rows), initial=0))
        return cls(first.bandit, first.stream, first.number, offsets, b"".join(rows))

    def __len__(self) -> int:
        return len(self.offsets) // 4 - 1

    def __getitem__(self, place: int) -> Slate:
        start, stop = _SPAN.unpack_from(self.offsets, 4 * place)
        return self._slate(place, _decode_row(self.rows[start:stop]))

    def _slate(self, place: int, row: _Row) -> Slate:
        return Slate(
            row.items,
            row.propensities,
            self.bandit,
            self.stream,
            self.first + place,
            row.advice,
            msgspec.Raw(row.context) if row.context else None,
            Terms(*row.terms),
            row.features,
            row.learnt,
        )

    def __iter__(self) -> Iterator[Slate]:
        return map(self._slate, count(), _decode_rows(_ARRAY.pack(0xDD, len(self)) + self.rows))


class Change(msgspec.Struct, array_like=True):
    """An edit of the catalogue. Items are removed first."""

    add: Any
    remove: Any
    groups: Any


class Entry(msgspec.Struct, omit_defaults=True):
    """All that one commit did to one bandit, applied in the order of these fields.

    Attributes:
        closings: The number of each entry whose rounds now close, with their final rewards.
        rewards: What each round that took a reward holds now.
        answers: How many rewards got each answer.
    """

    time: float
    closings: list[tuple[int, Held]] = []
    rewards: Held = {}
    answers: dict[str, int] = {}
    decisions: Decisions | None = None
    changes: list[Change] = []


decode_entry = msgspec.msgpack.Decoder(Entry).decode
