"""A log in runs of whole rounds, so that the memory for working on it is fixed."""

from collections.abc import Iterator

import numpy as np

from slatebandit.jit import Floats, Ints
from slatebandit.logs.log import Log

MOST_ROWS = 65_536


class Block:
    """The rounds from `first` up to `stop`. Its arrays are by row.

    Attributes:
        round: Counted from `first`.
        line: The row of a table of marginals: the slot, or 0 in an unordered log.
        pinned: Whether the slot had no other candidate.
        count: How many rows of the whole traffic this one stands for.
    """

    def __init__(self, log: Log, first: int, stop: int) -> None:
        self.first, self.stop, starts = first, stop, log.starts[first : stop + 1]
        self.rows = rows = slice(int(starts[0]), int(starts[-1]))
        self.round: Ints = np.repeat(np.arange(stop - first), np.diff(starts))
        self.slot: Ints = log.slot[rows].astype(np.int64)
        self.item: Ints = log.item[rows].astype(np.int64)
        self.line = self.slot if log.ordered else np.zeros_like(self.slot)
        self.reward = log.reward[rows]
        self.count = np.ones(len(self.slot))
        if log.weight is not None:
            self.count = log.weight[first:stop][self.round]
        if log.candidates is None:
            self.candidates = len(log.items) - log.conditional * self.slot
            self.pinned = np.zeros(len(self.slot), bool)
        else:
            self.candidates = log.candidates[rows].astype(np.int64)
            self.pinned = (self.candidates == 1) & (not log.conditional)
        self.pins = self.by_round(self.pinned)[self.round] if self.pinned.any() else 0
        # What a row's marginals sum to, over the items that are not pinned.
        self.mass = 1 if log.ordered else np.maximum(1, log.slots - self.pins)

    def by_round(self, values: np.ndarray) -> Floats:
        """Return the sum of `values` in each round."""
        return np.bincount(self.round, values, self.stop - self.first).astype(float, copy=False)

    def uniform(self) -> Floats:
        """Return the propensities that uniform play would have logged."""
        return np.where(self.pinned, 1, np.minimum(1, self.mass / self.candidates))


def blocks(log: Log) -> Iterator[Block]:
    """Yield the log in order. Early blocks are short, as a model learns only between blocks."""
    first, most = 0, max(1, MOST_ROWS // log.slots)
    while first < log.rounds:
        stop = min(log.rounds, first + min(most, max(16, first // 8)))
        yield Block(log, first, stop)
        first = stop
