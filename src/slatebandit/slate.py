"""What a bandit hands out: one slate, or a batch of them."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, overload

import msgspec
import numpy as np

from slatebandit.jit import Floats, Ints

Id = str | int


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
    """

    items: tuple[Id, ...]
    propensities: tuple[float, ...]
    bandit: str
    stream: str
    number: int
    advice: tuple[float, ...] = ()
    context: Any = None

    @property
    def id(self) -> str:
        """A text that no other slate of this bandit has."""
        return f"{self.stream}-{self.number}"

    def __repr__(self) -> str:
        return f"Slate(items={self.items}, propensities={self.propensities}, id={self.id!r})"


def _rows(array: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Return each row, flattened, as a tuple."""
    if not array.size:
        return repeat(())
    return zip(*[iter(array.ravel().tolist())] * (array.size // len(array)), strict=True)


@dataclass(frozen=True, eq=False)
class Slates:
    """Slates drawn together. Indexing gives a `Slate`, and slicing gives `Slates`.

    Attributes:
        items: The (n, s) ids: integers if the bandit's ids all are, and objects otherwise.
    """

    items: np.ndarray
    chances: Floats = field(repr=False)  # (n, 1 + policies, s): propensities, then advice
    bandit: str = field(repr=False)
    stream: str = field(repr=False)
    first: int = field(repr=False)
    contexts: Sequence[Any] | None = field(repr=False)
    columns: Ints = field(repr=False)  # where the catalogue kept the items,
    layout: object = field(repr=False)  # and a token that it keeps until they move

    def __post_init__(self) -> None:
        self.items.flags.writeable = self.chances.flags.writeable = False

    @property
    def propensities(self) -> Floats:
        """The (n, s) propensities, as in `Slate`."""
        return self.chances[:, 0]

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
            origin = self.bandit, self.stream, self.first + start, contexts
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
        )
