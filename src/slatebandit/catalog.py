"""Items' ids, and the columns in which learners keep them."""

import contextlib
from collections.abc import Iterable, Sequence, Set
from functools import cached_property

import numpy as np

from slatebandit.geometry.checks import whole
from slatebandit.jit import Ints
from slatebandit.slate import Id

MOST_ITEMS = 10_000_000
ABSENT = -1


def as_id(value: object) -> Id:
    """Return `value` as a plain str or int."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"an item's id must be a str or an int, not {value!r:.80}")


def as_ids(name: str, values: object) -> list[Id]:
    """Return a collection of ids as a list."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of ids, not {values!r:.80}; put one id in a list")
    if hasattr(values, "columns"):
        raise TypeError(f"{name} came as a whole table; pass its column of ids")
    return [value if type(value) in (str, int) else as_id(value) for value in values]


def distinct(name: str, ids: list[Id]) -> list[Id]:
    """Return `ids` if no two have the same text."""
    if len(set(ids if len(set(map(type, ids))) == 1 else map(str, ids))) < len(ids):
        seen: set[str] = set()
        for item in ids:
            if str(item) in seen:
                raise ValueError(f"{item!r} comes twice in {name}; list each id once")
            seen.add(str(item))
    return ids


def declared(items: object) -> list[Id]:
    """Return the ids that a bandit's `items` argument declares."""
    if isinstance(items, Set) and not isinstance(items, type({}.keys())):
        raise TypeError("items must have an order, which a set lacks; pass sorted(items)")
    ids: Sequence[Id]
    counted = isinstance(items, int | np.integer)
    ids = range(whole("items", items, 0)) if counted else as_ids("items", items)
    if not 0 < len(ids) <= MOST_ITEMS:
        raise ValueError(f"a bandit takes 1 to {MOST_ITEMS:,} items, not {len(ids):,}")
    return distinct("items", list(ids))


class Columns(dict[Id, int]):
    """From id to column. Ids match by their text, and an unknown one gives `ABSENT`."""

    def __missing__(self, key: object) -> int:
        item = as_id(key)
        if isinstance(item, int):
            return self.get(str(item), ABSENT)
        with contextlib.suppress(ValueError):
            if item[-1:].isdigit() and str(int(item)) == item:
                return self.get(int(item), ABSENT)
        return ABSENT


class Catalog:
    """The items, in columns 0 to K − 1.

    Samplers seldom show neighbouring columns together, so the columns are dealt at random.
    """

    def __init__(self, ids: list[Id], rng: np.random.Generator) -> None:
        dealt = rng.permutation(len(ids))
        self.column = Columns(zip(ids, dealt.tolist(), strict=True))  # in the order declared
        self.ids = [ids[place] for place in np.argsort(dealt).tolist()]  # by column
        self.layout = object()

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def items(self) -> tuple[Id, ...]:
        """The ids in the order declared."""
        return tuple(self.column)

    @cached_property
    def order(self) -> Ints:
        """The columns in the order declared."""
        return np.fromiter(self.column.values(), np.int64, len(self))

    @cached_property
    def array(self) -> np.ndarray:
        """The ids by column."""
        small = all(type(item) is int and abs(item) < 2**63 for item in self.ids)
        return np.array(self.ids, np.int64 if small else object)
