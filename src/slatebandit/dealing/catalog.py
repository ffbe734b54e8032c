"""Items' ids, and the columns in which learners keep them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from slatebandit.geometry.checks import whole
from slatebandit.jit import Ints
from slatebandit.slate import Id

MOST_ITEMS = 10_000_000
ABSENT = -1  # the column of an unknown id
FREE = -1  # the group of an item that no quota limits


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
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuU":
        return values.tolist()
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


def declared(items: object, adding: bool = False) -> list[Id]:
    """Return the ids that the argument `items` declares, to a new bandit or to `add`."""
    if isinstance(items, Set) and not isinstance(items, type({}.keys())):
        raise TypeError("items must have an order, which a set lacks; pass sorted(items)")
    ids: Sequence[Id]
    counted = isinstance(items, int | np.integer) and not adding
    ids = range(whole("items", items, 0)) if counted else as_ids("items", items)
    if not 0 < len(ids) + adding <= MOST_ITEMS:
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


def as_quotas(quotas: object) -> dict[str, int]:
    """Return a bandit's `quotas` by the text of each group's name."""
    if not isinstance(quotas, Mapping):
        raise TypeError(f"quotas must map a group to the most items of it, not {quotas!r:.80}")
    names = distinct("quotas", as_ids("quotas", quotas))
    return {
        str(name): whole(f"the quota of {name!r}", most, 0)
        for name, most in zip(names, quotas.values(), strict=True)
    }


class Catalog:
    """The items, in columns 0 to K − 1.

    There are never fewer columns than slots: while items are too few, some columns are vacant.

    Attributes:
        ids: By column; None where it is vacant.
        column: By id, in the order declared.
        array: `ids` as an array, with room to grow.
        group: By column, the place of the item's group in `quotas`, or `FREE`.
        limits: The quotas as an array, whose last entry serves the items that are free.
        layout: A token that stays the same until some item changes its column.
    """

    def __init__(self, ids: list[Any], order: Ints, slots: int, quotas: dict[str, int]) -> None:
        self.ids, self.slots, self.quotas = ids, slots, quotas
        columns = order.tolist()
        self.column = Columns(zip([ids[column] for column in columns], columns, strict=True))
        small = set(map(type, ids)) == {int} and max(map(abs, ids)) < 2**63
        self.array = np.array(ids, np.int64 if small else object)
        self.group = np.full(len(ids), FREE)
        self.limits = np.minimum(np.array([*quotas.values(), slots], np.int64), slots)
        self.layout, self.shrunk = object(), False
        self._places = {name: place for place, name in enumerate(quotas)}

    def __len__(self) -> int:
        return len(self.column)

    @cached_property
    def items(self) -> tuple[Id, ...]:
        """The ids in the order declared."""
        return tuple(self.column)

    @cached_property
    def order(self) -> Ints:
        """The columns in the order declared."""
        return np.fromiter(self.column.values(), np.int64, len(self))

    def fills(self) -> bool:
        """Say whether there are items enough for a slate within the quotas."""
        sizes = np.bincount(self.group[self.order] % len(self.limits), minlength=len(self.limits))
        return bool(np.minimum(sizes, self.limits).sum() >= self.slots)

    def places(self, ids: list[Id], groups: object) -> list[int]:
        """Return the place in `quotas` of each id's group, for an argument `groups`."""
        if groups is None:
            return [FREE] * len(ids)
        if not isinstance(groups, Mapping):
            raise TypeError(f"groups must map an item to its group, not {groups!r:.80}")
        places = dict.fromkeys(map(str, ids), FREE)
        for item, group in zip(
            distinct("groups", as_ids("groups", groups)), groups.values(), strict=True
        ):
            if str(item) not in places:
                raise ValueError(
                    f"{item!r} in groups is not among the items given here; map each of those "
                    "to its group, as in {item: group}"
                )
            if isinstance(group, bool) or not isinstance(group, str | int | np.integer | None):
                raise TypeError(f"the group of {item!r} must be one str or int, not {group!r:.80}")
            if group is not None:
                places[str(item)] = self._places.get(str(as_id(group)), FREE)
        return list(places.values())

    def append(self, item: Id | None, group: int = FREE) -> None:
        """Give an item, or a vacancy, a new last column."""
        column = len(self.ids)
        if column == len(self.array):
            self.array, self.group = (np.tile(held, 2) for held in (self.array, self.group))
        self.ids.append(item)
        self.group[column] = group
        if item is not None:
            if self.array.dtype != object and not (type(item) is int and abs(item) < 2**63):
                self.array = self.array.astype(object)
            self.column[item], self.array[column] = column, item
        self._changed()

    def drop(self, column: int) -> None:
        """Empty a column, and move the last one there."""
        gone, last = self.ids[column], len(self.ids) - 1
        moved = self.ids[column] = self.ids[last]
        self.array[column], self.group[column] = self.array[last], self.group[last]
        if moved is not None:
            self.column[moved] = column
        self.column.pop(gone, None)
        self.ids.pop()
        self.layout, self.shrunk = object(), True
        self._changed()

    def _changed(self) -> None:
        vars(self).pop("items", None)
        vars(self).pop("order", None)
