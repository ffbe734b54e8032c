"""What a bandit hands out: one slate, or a batch of them."""

import json
import operator
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import repeat
from typing import Any, overload

import msgspec
import numpy as np

from slatebandit.features import is_packed
from slatebandit.jit import Floats, Ints

Id = str | int
FORMAT = 1  # of a slate as JSON


class Terms(msgspec.Struct, frozen=True, gc=False):
    """What a draw was free to do, which a log records.

    Attributes:
        ordered: Whether a propensity is that of the slot, or of the whole slate.
        candidates: How many items each slot without a pin could have shown.
        pinned: The slots with a pin.
        ruled: Whether any rule or quota narrowed the draw.
    """

    ordered: bool
    candidates: int
    pinned: tuple[int, ...] = ()
    ruled: bool = False


class Slate(msgspec.Struct, frozen=True):
    """The items to show, and all that `learn` needs to know of how they were drawn.

    Attributes:
        items: The ids, in slot order.
        propensities: Each item's exact chance of being in its slot (ordered), or of being
            anywhere in the slate (unordered).
        bandit: The id of the bandit that drew it.
        stream: The name of the sequence of draws that it belongs to.
        number: Its place in that sequence.
        advice: Each policy's chance for each item shown, policy by policy.
        context: What was passed to `choose`.
        terms: What the draw was free to do.
        features: The context as the built-in model read it, packed.
        learnt: The rounds that the plan had learnt, which tells how late the feedback is.
    """

    items: tuple[Id, ...]
    propensities: tuple[float, ...]
    bandit: str
    stream: str
    number: int
    advice: tuple[float, ...]
    context: Any
    terms: Terms
    features: bytes
    learnt: int

    @property
    def id(self) -> str:
        """A text that no other slate of this bandit has."""
        return f"{self.stream}-{self.number}"

    def __repr__(self) -> str:
        return f"Slate(items={self.items}, propensities={self.propensities}, id={self.id!r})"

    def _check(self) -> int:
        """Return a checksum, against accidents, of all that `learn` reads."""
        return zlib.crc32(
            ascii(msgspec.structs.astuple(msgspec.structs.replace(self, context=None))).encode()
        )

    def to_json(self) -> str:
        """Return the slate as JSON, for another process to hold until its reward comes.

        Arrays in the context become lists, and objects that JSON cannot hold become null.
        """
        fields = {"format": FORMAT, **msgspec.structs.asdict(self), "check": self._check()}
        fields["terms"] = msgspec.structs.asdict(self.terms)
        fields["features"] = b64encode(self.features).decode()
        return json.dumps(fields, separators=(",", ":"), skipkeys=True, default=plain)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Slate":
        """Return the slate that `to_json` wrote."""
        try:
            fields = json.loads(text)
            if (version := fields["format"]) != FORMAT:
                raise ValueError(f"it has format {version!r}, and this release reads {FORMAT}")
            slate = msgspec.convert(fields, cls)
            slots = len(set(map(str, slate.items)))
            if not 0 < slots == len(slate.items) == len(slate.propensities):
                raise ValueError("it needs distinct items, with a propensity for each")
            if not all(0 < chance <= 1 for chance in slate.propensities):
                raise ValueError(f"its propensities {slate.propensities} are not all in (0, 1]")
            if (
                not all(abs(value) < 1e100 for value in slate.advice)
                or not 0 <= slate.number < 2**62
            ):
                raise ValueError("its advice or its number is out of range")
            if fields["check"] != slate._check() or not is_packed(slate.features):
                raise ValueError("it was altered since")
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{text!r:.80} is not what Slate.to_json wrote: {cause}") from None
        return slate


def plain(value: Any) -> Any:
    """Return what stands in JSON for a part of a context that `json` cannot write."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, Set) else None


def _rows(array: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Return each row, flattened, as a tuple."""
    if not array.size:
        return repeat(())
    return zip(*[iter(array.ravel().tolist())] * (array.size // len(array)), strict=True)


class Slates(msgspec.Struct, frozen=True, eq=False):
    """Slates drawn together. Indexing gives a `Slate`, and slicing gives `Slates`.

    Attributes:
        items: The (n, s) ids: integers if the bandit's ids all are, and objects otherwise.
    """

    items: np.ndarray
    chances: Floats  # (n, 1 + policies, s): propensities, then advice
    bandit: str
    stream: str
    first: int
    contexts: Sequence[Any] | None
    terms: Terms
    features: Sequence[bytes]  # one for each slate, or none at all
    learnt: int
    columns: Ints  # where the catalogue kept the items,
    layout: object  # and a token that it keeps until they move

    def __post_init__(self) -> None:
        self.items.flags.writeable = self.chances.flags.writeable = False

    @property
    def propensities(self) -> Floats:
        """The (n, s) propensities, as in `Slate`."""
        return self.chances[:, 0]

    def __repr__(self) -> str:
        return f"Slates(items={self.items!r})"

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Slate]:
        return map(
            Slate,
            _rows(self.items),
            _rows(self.propensities),
            repeat(self.bandit),
            repeat(self.stream),
            range(self.first, self.first + len(self)),
            _rows(self.chances[:, 1:]),
            self.contexts or repeat(None),
            repeat(self.terms),
            self.features or repeat(b""),
            repeat(self.learnt),
        )

    @overload
    def __getitem__(self, rows: int) -> Slate: ...
    @overload
    def __getitem__(self, rows: slice) -> "Slates": ...
    def __getitem__(self, rows: int | slice) -> "Slate | Slates":
        if isinstance(rows, slice):
            start, _, step = rows.indices(len(self))
            if step != 1:
                raise ValueError(f"slates are sliced with step 1, not {step}; index them singly")
            contexts = None if self.contexts is None else self.contexts[rows]
            origin = (
                self.bandit,
                self.stream,
                self.first + start,
                contexts,
                self.terms,
                self.features[rows],
                self.learnt,
            )
            return Slates(
                self.items[rows], self.chances[rows], *origin, self.columns[rows], self.layout
            )
        items, chances = tuple(self.items[rows].tolist()), self.chances[rows].ravel().tolist()
        return Slate(
            items,
            tuple(chances[: len(items)]),
            self.bandit,
            self.stream,
            self.first + operator.index(rows) % len(self),
            tuple(chances[len(items) :]),
            None if self.contexts is None else self.contexts[rows],
            self.terms,
            self.features[rows] if self.features else b"",
            self.learnt,
        )
