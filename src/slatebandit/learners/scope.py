"""A request's rules, and the smaller problem that they leave."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.groups import Groups, most_bins, prepare_groups, refit
from slatebandit.geometry.narrowing import OPEN, seat_pins
from slatebandit.geometry.plan import FLOOR, Plan, empty_plan, load, marginals, play
from slatebandit.geometry.tree import new_tree, set_leaves
from slatebandit.jit import Floats, Ints, unchecked
from slatebandit.learners.advice import Advice, look_up
from slatebandit.learners.problem import Problem
from slatebandit.learners.sharing import ration

_play, _prepare_groups, _ration = unchecked(play), unchecked(prepare_groups), unchecked(ration)
_NOTHING = np.zeros(0)
NO_GROUPS = Groups(np.zeros(1, np.int64), np.zeros(0, np.int64))


class Bans(NamedTuple):
    """A request's rules, which a plan can follow without visiting the items that they leave out."""

    pins: Ints  # (s,) each slot's column, or OPEN
    barred: Ints  # the columns excluded or pinned; some may repeat, or be −1
    limited: bool  # whether only the `eligible` may be shown
    eligible: Ints  # sorted; some may repeat


class Bench(dict[tuple[int, int, int], Plan]):
    """Scratch plans, kept between requests."""

    def plan(self, rows: int, slots: int, items: int) -> Plan:
        """Return a plan with room for `items`."""
        size = rows, slots, (items - 1).bit_length()
        if size not in self:
            if len(self) >= 8:
                del self[next(iter(self))]
            self[size] = empty_plan(new_tree(rows, items), slots, most_bins(slots))
        return self[size]


class Scope:
    """The open slots and the columns allowed in them. Its tables are (open rows, allowed).

    Attributes:
        columns: Those allowed, group by group.
        bans: The request's rules, unless there are quotas too.
        ruled: Whether there are any rules.
    """

    def __init__(
        self,
        problem: Problem,
        bench: Bench,
        pins: Ints,
        columns: Ints,
        groups: Groups,
        bans: Bans | None,
    ) -> None:
        self.problem, self.bench, self.pins = problem, bench, pins
        self.columns, self.groups, self.bans = columns, groups, bans
        self.open = np.flatnonzero(pins == OPEN)
        self.slots = len(self.open)
        self.rows = self.open if problem.ordered else self.open[:1] * 0
        self.shape = len(self.rows), len(columns)
        self.grouped = len(groups.quotas) > 0
        self.ruled = self.grouped or len(columns) < problem.items

    @cached_property
    def places(self) -> Ints:
        """From column to its place in `columns`, or −1. The last entry serves a column of −1."""
        places = np.full(self.problem.items + 1, -1)
        places[self.columns] = np.arange(len(self.columns))
        return places

    @cached_property
    def uniform(self) -> Floats:
        """The marginals of uniform play, as nearly as the quotas allow."""
        table = np.full(self.shape, self.slots / self.shape[0] / self.shape[1])
        return self.project(table) if self.grouped else table

    def gather(self, table: Floats) -> Floats:
        """Return this scope's part of a table on all rows and columns."""
        if not self.ruled:
            return table[:, : self.problem.items]
        return table[:, self.columns][self.rows]

    def ration(self, values: Floats, steepness: Floats = _NOTHING) -> Floats:
        """Return each item's chance, by scores and their steepness or else by weights."""
        chance, pool = np.empty(len(values)), np.empty((3, len(values)))
        tight = np.zeros(len(self.groups.starts), np.bool_)
        _ration(values, steepness, self.groups, self.slots, chance, pool, tight)
        return self.ration(np.maximum(chance, FLOOR)) if len(steepness) else chance

    def project(self, weights: Floats) -> Floats:
        """Return the marginals that are nearest to positive `weights`, and obey the rules."""
        if len(weights) == 1:
            return self.ration(np.ascontiguousarray(weights[0]))[None]
        load(plan := self.bench.plan(self.slots, self.slots, len(self.columns)), weights)
        table = np.ascontiguousarray(marginals(plan, len(self.columns)))
        if self.grouped:
            refit(table, self.ration(table.sum(axis=0)), np.empty(self.slots))
        return table

    def draw(
        self, table: Floats, advice: Advice, key: int, first: int, slates: Ints, chances: Floats
    ) -> None:
        """Fill in the slates numbered from `first`, with the marginals `table`."""
        count, (rows, items) = len(slates), self.shape
        drawn = np.empty((count, self.slots), np.int64)
        if self.grouped and self.slots > 1:  # a subset is drawn as a ranking whose rows are alike
            plan = self.bench.plan(self.slots, self.slots, items)
            set_leaves(plan.tree, table * (rows / self.slots))
            plan.scale[:] = 1
            _prepare_groups(plan, items, self.groups, np.empty((self.slots + 1, 3), np.int64))
        else:
            load(plan := self.bench.plan(rows, self.slots, items), table)
        _play(plan, items, 0.0, key, first, drawn, chances)
        look_up(advice, np.ascontiguousarray(table), self.columns, drawn, slates, chances)
        if self.slots < len(self.pins):
            seat_pins(self.pins, self.slots, slates, chances)

    def scatter(self, table: Floats) -> Floats:
        """Return marginals on all rows and columns, with the pins in."""
        whole, pinned = np.zeros((self.problem.rows, self.problem.items)), self.pins != OPEN
        whole[self.rows[:, None], self.columns] = table
        whole[np.flatnonzero(pinned) * self.problem.ordered, self.pins[pinned]] = 1
        return whole
