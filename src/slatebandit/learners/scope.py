"""A request's rules, and the smaller problem that they leave."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.chance import branch
from slatebandit.geometry.groups import Groups, most_bins, prepare_groups, refit
from slatebandit.geometry.narrowing import OPEN, seat_pins
from slatebandit.geometry.plan import Plan, draw_mixed, empty_plan, load, marginals, settle
from slatebandit.geometry.tree import fill, new_tree
from slatebandit.jit import Flags, Floats, Ints, kernel, unchecked
from slatebandit.learners.advice import Advice, look_up
from slatebandit.learners.problem import Problem
from slatebandit.learners.sharing import ration

_ration = unchecked(ration)
NO_GROUPS = Groups(np.zeros(1, np.int64), np.zeros(0, np.int64))


class Bans(NamedTuple):
    """A request's rules, which a plan can follow without visiting the items that they leave out."""

    pins: Ints  # (s,) each slot's column, or OPEN
    barred: Ints  # the columns excluded or pinned; some may repeat, or be −1
    limited: bool  # whether only the `eligible` may be shown
    eligible: Ints  # sorted; some may repeat


@unchecked
@kernel
def _draw(
    plan: Plan,
    table: Floats,
    advice: Advice,
    scope: tuple[Ints, Ints, Ints, Ints],
    spans: Ints,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> None:
    """Load a scratch plan with `table`, and draw. `scope` is its columns, pins and groups."""
    (columns, pins, starts, quotas), slots = scope, len(plan.sampler.rows)
    fill(plan.tree, table, len(table) / len(plan.scale))
    if len(quotas) and slots > 1:
        for row in range(slots):
            plan.scale[row] = 1.0
        prepare_groups(plan, len(columns), Groups(starts, quotas), spans)
    else:
        settle(plan)
    for t in range(len(slates)):
        draw_mixed(plan, len(columns), 0.0, branch(key, first + t), slates[t][:slots])
    look_up(advice, table, columns, slates, chances)
    seat_pins(pins, slots, slates, chances)


class Bench(dict[tuple[int, int, int], Plan]):
    """Scratch plans, kept between requests."""

    def __init__(self, slots: int) -> None:
        self.spans = np.empty((slots + 1, 3), np.int64)  # for `prepare_groups`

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
        (self.open,) = (pins == OPEN).nonzero()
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
        table, (rows, items) = np.empty(self.shape), self.shape
        table[:] = self.ration(np.ones(items)) / rows if self.grouped else self.slots / rows / items
        return table

    def gather(self, table: Floats) -> Floats:
        """Return this scope's part of a table on all rows and columns."""
        if not self.ruled:
            return table[:, : self.problem.items]
        return table[:, self.columns][self.rows]

    @cached_property
    def scratch(self) -> tuple[Floats, Flags]:
        """Room for `sharing.ration`, and two more rows."""
        return np.empty((5, len(self.columns))), np.empty(len(self.groups.starts), np.bool_)

    def ration(self, weights: Floats) -> Floats:
        """Return each item's chance, as nearly in proportion to its weight as the rules allow."""
        chance = np.empty(len(weights))
        _ration(weights, chance[:0], self.groups, self.slots, chance, *self.scratch)
        return chance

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
        # Under quotas a subset is drawn as a ranking whose rows are alike.
        rows, table = self.slots if self.grouped else len(self.rows), np.ascontiguousarray(table)
        plan = self.bench.plan(rows, self.slots, len(self.columns))
        scope = self.columns, self.pins, *self.groups
        _draw(plan, table, advice, scope, self.bench.spans, key, first, slates, chances)

    def scatter(self, table: Floats) -> Floats:
        """Return marginals on all rows and columns, with the pins in."""
        whole, pinned = np.zeros((self.problem.rows, self.problem.items)), self.pins != OPEN
        whole[self.rows[:, None], self.columns] = table
        whole[np.flatnonzero(pinned) * self.problem.ordered, self.pins[pinned]] = 1
        return whole
