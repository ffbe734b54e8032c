"""A request's rules: read from ids, checked for conflicts, and turned into a scope."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from slatebandit.dealing.catalog import ABSENT, Catalog, as_ids
from slatebandit.geometry.checks import whole
from slatebandit.geometry.groups import Groups, by_group
from slatebandit.geometry.narrowing import OPEN
from slatebandit.jit import Ints
from slatebandit.learners.problem import Problem
from slatebandit.learners.scope import NO_GROUPS, Bans, Bench, Scope
from slatebandit.slate import Id

Ids = Iterable[Id] | None
Pins = Mapping[int, Id] | None
_NONE = np.zeros(0, np.int64)


class Request(NamedTuple):
    """The rules in columns."""

    bans: Bans
    pinned: tuple[int, ...] = ()  # the slots


class Rules:
    """Reads the rules of one bandit's requests."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.bench = catalog, Bench(catalog.slots)
        self.no_pins = np.full(catalog.slots, OPEN)
        self.plain: Scope | None = None  # for requests with no rules, until the catalogue changes

    def read(self, eligible: Ids, exclude: Ids, pinned: Pins) -> Request | None:
        """Return a request's rules, or None if they leave everything open."""
        barred = [] if exclude is None else self._columns("exclude", exclude)
        allowed = None if eligible is None else self._eligible(eligible)
        pins = self.no_pins if pinned is None else self._pins(pinned, barred, allowed)
        if allowed is None and barred.count(ABSENT) == len(barred):
            return None
        banned = np.array(barred, np.int64) if barred else _NONE
        bans = Bans(pins, banned, allowed is not None, _NONE if allowed is None else allowed)
        return Request(bans, tuple(sorted(map(int, pinned))) if pinned else ())

    def scope(self, request: Request | None, problem: Problem) -> Scope:
        """Return what the rules and the quotas leave to choose, or name their conflict."""
        catalog, slots = self.catalog, problem.slots
        if len(catalog) < slots:
            raise ValueError(
                f"{slots} slots need at least as many items, not {len(catalog)}; add some"
            )
        if request is None and self.plain:
            return self.plain
        bans = request.bans if request else Bans(self.no_pins, _NONE, False, _NONE)
        if not bans.limited:
            barred = np.zeros(problem.items + 1, np.bool_)
            barred[bans.barred] = barred[ABSENT] = True
            (columns,) = (~barred).nonzero()
        else:
            columns = np.fromiter(set(bans.eligible.tolist()) - set(bans.barred.tolist()), np.int64)
            columns.sort()
        wanted = bans.pins.tolist().count(OPEN)
        if len(columns) < wanted:
            rules = "eligible and exclude" if bans.limited else "exclude"
            raise ValueError(
                f"{len(columns)} items are left for {wanted} open slots after {rules}; allow more"
            )
        if catalog.quotas:
            scope = Scope(problem, self.bench, bans.pins, *self._grouped(columns, bans.pins), None)
        else:
            scope = Scope(problem, self.bench, bans.pins, columns, NO_GROUPS, bans)
        if request is None:
            self.plain = scope
        return scope

    def _columns(self, name: str, ids: Any) -> list[int]:
        plain = type(ids) in (list, tuple, set)
        try:
            return list(map(self.catalog.column.__getitem__, ids if plain else as_ids(name, ids)))
        except TypeError:
            if plain:
                as_ids(name, ids)  # names the culprit
            raise

    def _eligible(self, ids: Any) -> Ints:
        """Return their columns, sorted."""
        ids = ids if type(ids) in (list, tuple, set, range) else as_ids("eligible", ids)
        with contextlib.suppress(TypeError):
            columns = np.fromiter(map(self.catalog.column.__getitem__, ids), np.int64, len(ids))
            columns.sort()
            if not ids or columns[0] != ABSENT:
                return columns
        return np.array(self._known("eligible", ids))  # which names the culprit

    def _known(self, name: str, ids: Any) -> list[int]:
        ids = ids if type(ids) in (list, tuple, set) else as_ids(name, ids)
        columns = self._columns(name, ids)
        if ABSENT in columns:
            unknown = list(ids)[columns.index(ABSENT)]
            raise ValueError(
                f"{unknown!r} in {name} is not among the items; add it, or leave it out"
            )
        return columns

    def _pins(self, pinned: Any, barred: list[int], eligible: Ints | None) -> Ints:
        """Return each slot's pin, and add the pins to `barred`."""
        if type(pinned) is not dict and not isinstance(pinned, Mapping):
            raise TypeError(f"pinned must map a slot (from 0) to an item, not {pinned!r:.80}")
        pins, held = self.no_pins.copy(), self._known("pinned", list(pinned.values()))
        for (slot, item), column in zip(pinned.items(), held, strict=True):
            if type(slot) is not int or not 0 <= slot < len(pins):
                whole(f"the slot of pinned {item!r}", slot, 0, most=len(pins) - 1)
            if held.count(column) > 1:
                raise ValueError(f"{item!r} is pinned twice; give it one slot")
            if column in barred or (eligible is not None and column not in eligible):
                fault = "excluded" if column in barred else "not eligible"
                raise ValueError(f"{item!r} is pinned but {fault}; drop one of those rules")
            pins[slot] = column
        barred += held
        return pins

    def _grouped(self, columns: Ints, pins: Ints) -> tuple[Ints, Groups]:
        """Return the columns that quotas allow, those of groups that they limit first."""
        catalog, held = self.catalog, [pin for pin in pins.tolist() if pin != OPEN]
        left, wanted = catalog.limits.copy(), len(pins) - len(held)
        for column in held:
            left[place := catalog.group[column]] -= 1
            if left[place] < 0:
                group = list(catalog.quotas)[place]
                items = [catalog.ids[j] for j in held if catalog.group[j] == place]
                raise ValueError(
                    f"pinned {items} exceed the quota of {catalog.quotas[group]} for group "
                    f"{group!r}; pin fewer"
                )
        sizes, listed = np.empty((2, len(left)), np.int64), np.empty_like(columns)
        room = Groups(np.empty_like(left), np.empty_like(left))
        most, limited, count = by_group(columns, catalog.group, left, wanted, sizes, listed, room)
        if most < wanted:
            over = zip(catalog.quotas.items(), sizes[0] > left, strict=False)
            full = dict(quota for quota, is_over in over if is_over)
            raise ValueError(
                f"the quotas {full!r:.200} let only {most} of the items allowed fill {wanted} open "
                "slots; allow items of other groups"
            )
        return listed[:count], Groups(room.starts[: limited + 1], room.quotas[:limited])
