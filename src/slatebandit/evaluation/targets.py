"""The policy under evaluation, as the chances that it gives to what a log showed."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slatebandit.dealing.catalog import ABSENT, Columns
from slatebandit.evaluation.blocks import Block
from slatebandit.evaluation.means import Means
from slatebandit.evaluation.survey import Survey
from slatebandit.jit import Floats, Ints
from slatebandit.logs.log import Log
from slatebandit.slate import Id

Pins = dict[int, str]
Marginals = Callable[[Any, Pins | None], Floats]
MOST_REQUESTS = 256  # held at once


class Answer(NamedTuple):
    """What a target says of each row of a block."""

    chance: Floats  # of the item shown, in the log's kind of propensity
    lift: Floats  # the model's, for the item shown
    mean_lift: Floats  # the model's, averaged over what the target would show
    tried: Floats  # the share of what it would show that occurs in the log


class Uniform:
    """Uniform play over each slot's candidates."""

    def __init__(self, log: Log, survey: Survey) -> None:
        self._items, self._tried = len(log.items), survey.tried.sum(axis=1)
        self.peak = survey.uniform_peak or 1.0
        self.notes: list[str] = []

    def answer(self, block: Block, means: Means) -> Answer:
        # A log counts its candidates and does not name them, so items' own means serve only
        # where all were candidates.
        everything = block.candidates == self._items
        return Answer(
            block.uniform(),
            everything * means.lift[block.line, block.item],
            everything * means.lift.mean(axis=1)[block.line],
            np.minimum(1, self._tried[block.line] / block.candidates),
        )


class Tabulated:
    """A policy whose `marginals`, for a request and pins, are (s, K) or (K,) over `items`.

    `request` is called with every round's context, so it may be random. Without it, the
    marginals depend on the pins alone.

    Attributes:
        peak: The greatest chance that it can give an item.
    """

    def __init__(
        self,
        log: Log,
        survey: Survey,
        items: Sequence[Id],
        marginals: Marginals,
        request: Callable[[Any], Any] | None = None,
    ) -> None:
        self._log, self._survey, self._marginals, self._request = log, survey, marginals, request
        self._items = Columns(zip(items, range(len(items)), strict=True))
        self._columns = np.fromiter(map(self._items.__getitem__, log.items), np.int64)
        self._known = self._columns != ABSENT
        self._fixed, self.peak = None, 1.0
        self.notes: list[str] = []
        if request is None and not survey.pinned:
            self._fixed = self._table(None, None)
            self.peak = float(self._fixed.max()) or 1.0

    def answer(self, block: Block, means: Means) -> Answer:
        chance, mean_lift, tried = np.empty((3, len(block.slot)))
        for rows, table in self._tables(block):
            line = block.line[rows]
            chance[rows] = table[line, block.item[rows]]
            mean_lift[rows] = np.einsum("ij,ij->i", table, means.lift)[line]
            tried[rows] = np.einsum("ij,ij->i", table, self._survey.tried)[line]
        lift, pinned = means.lift[block.line, block.item], block.pinned
        mean_lift, tried = mean_lift / block.mass, tried / block.mass
        chance[pinned], mean_lift[pinned], tried[pinned] = 1, lift[pinned], 1
        return Answer(chance, lift, mean_lift, tried)

    def _tables(self, block: Block) -> Iterator[tuple[Ints | slice, Floats]]:
        """Yield the rows of the rounds that share a request and pins, with their marginals."""
        if self._fixed is not None:
            yield slice(None), self._fixed
            return
        log, offset = self._log, block.rows.start
        pins: defaultdict[int, Pins] = defaultdict(dict)
        for round, slot, item in np.c_[block.round, block.slot, block.item][block.pinned].tolist():
            pins[round][slot] = log.items[item]
        # Pickled, any request can be a key, and is safe from a policy that reuses its array.
        groups: defaultdict[bytes, list[int]] = defaultdict(list)
        starts, row = (log.starts[block.first : block.stop + 1] - offset).tolist(), 0
        try:
            for round, (row, stop) in enumerate(pairwise(starts)):
                request = self._request and self._request(log.context(block.first + round))
                groups[pickle.dumps((request, pins.get(round)))] += range(row, stop)
                if len(groups) == MOST_REQUESTS or stop == starts[-1]:
                    for key, rows in groups.items():
                        row = rows[0]
                        yield np.array(rows), self._table(*pickle.loads(key))
                    groups.clear()
        except Exception as error:
            raise ValueError(f"for {log.line(offset + row)}: {error}") from error

    def _table(self, request: Any, pins: Pins | None) -> Floats:
        """Return the marginals of the open slots over the log's items, in the log's kind."""
        log, table = self._log, self._marginals(request, pins)
        if pins:
            table = table.copy()
            table[..., [self._items[item] for item in pins.values()]] = 0
        table = in_kind(table, log)
        if log.conditional and log.slots > 1 and np.abs(table - table.round()).max() > 1e-9:
            raise ValueError(
                f"the propensities of {log.name} are conditional on earlier slots, and this policy "
                "draws at random and gives only marginals; evaluate uniform, a fixed list, or a "
                "policy that gives one slate for a context"
            )
        return np.atleast_2d(table)[:, self._columns] * self._known


def in_kind(table: Floats, log: Log) -> Floats:
    """Return marginals as (s, K) for an ordered log, and as (K,) for an unordered one.

    A subset comes in random order, and an unordered log takes it that order does not matter.
    """
    if not log.ordered:
        return np.atleast_2d(table).sum(axis=0)
    if table.ndim == 1:
        return np.tile(table / max(1, round(table.sum())), (log.slots, 1))
    return table[: log.slots]


Target = Uniform | Tabulated
