"""A simulated audience whose tastes follow a table of real popularity."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from slatebandit.geometry import best_slate
from slatebandit.jit import Floats, Ints
from slatebandit.replay.popularity import Popularity

ATTENTION_DECAY = 0.7
MOST_PERIODS = 100_000
MOST_SLOTS_A_PERIOD = 10_000_000


def check_between(name: str, value: int, low: int, high: int) -> None:
    """Refuse a setting outside its limits."""
    if not low <= value <= high:
        raise ValueError(f"{name} is {value:,}; give a number from {low:,} to {high:,}")


class World:
    """Click rates over `periods` periods of `rounds` rounds each.

    An item's chance of a click in a slot is its rate times the slot's attention. A short table's
    periods are repeated, and a long table's are averaged with their neighbours, so every row of it
    counts. A *stage* is a stretch of periods with the same rates.
    """

    def __init__(
        self, popularity: Popularity, slots: int, *, ordered: bool, periods: int, rounds: int
    ) -> None:
        rates = popularity.rates(slots)
        check_between("periods", periods, 1, MOST_PERIODS)
        check_between("rounds", rounds, 1, MOST_SLOTS_A_PERIOD // slots)
        self.popularity, self.slots, self.ordered = popularity, slots, ordered
        self.periods, self.rounds, self.items = periods, rounds, len(popularity.items)
        self.attention: Floats = np.arange(1.0, slots + 1) ** -(ATTENTION_DECAY if ordered else 0)
        # The table's period at which each played period starts.
        self.source: Ints = np.arange(periods) * len(rates) // periods
        firsts, self.stage = np.unique(self.source, return_inverse=True)
        self.rates: Floats = np.add.reduceat(rates, firsts)  # [stage, item]
        self.rates /= np.diff(firsts, append=len(rates))[:, None]
        self.best_slates: Ints = np.array([best_slate(rate, slots) for rate in self.rates])

    def __sizeof__(self) -> int:
        """Tell Dask the size, so that it sends a large world ahead and not with every run."""
        return self.rates.nbytes + self.popularity.counts.nbytes

    def chances(self) -> Iterator[Floats]:
        """Yield each period's chances of a click, by round, slot (if ordered) and item."""
        for rates, periods in zip(self.rates, np.bincount(self.stage), strict=True):
            table = np.outer(self.attention, rates) if self.ordered else rates
            yield from repeat(np.broadcast_to(table, (self.rounds, *table.shape)), periods)

    def clicks_of(self, slot_rates: Floats) -> Floats:
        """Return the running expected clicks, given the rates[stage, slot] of the items shown."""
        return np.cumsum(self.rounds * (slot_rates * self.attention).sum(axis=1)[self.stage])

    def best_clicks(self) -> Floats:
        """Return the running clicks of an oracle who shows each period's best slate."""
        return self.clicks_of(np.take_along_axis(self.rates, self.best_slates, axis=1))

    def uniform_clicks(self) -> Floats:
        """Return the running clicks of slates drawn uniformly at random."""
        return self.clicks_of(self.rates.mean(axis=1, keepdims=True))

    def best_fixed_slate(self) -> Ints:
        """Return the one slate that earns most over the whole replay."""
        return best_slate(np.bincount(self.stage) @ self.rates, self.slots)

    def hindsight_clicks(self) -> Floats:
        """Return, for each period, the clicks of the fixed slate that is best up to its end.

        Regret is measured from this curve.
        """
        totals, clicks = np.zeros(self.items), np.empty(self.periods)
        for period, stage in enumerate(self.stage):
            totals += self.rates[stage]
            clicks[period] = self.rounds * totals[best_slate(totals, self.slots)] @ self.attention
        return clicks

    def favourites(self, most: int) -> Ints:
        """Return the items that are longest in the best slate, in the order of their peaks."""
        lengths = np.bincount(self.stage)
        stay = np.bincount(self.best_slates.ravel(), lengths.repeat(self.slots), self.items)
        items = np.lexsort((-(lengths @ self.rates), -stay))[:most]
        return items[np.argsort(self.rates[:, items].argmax(axis=0), kind="stable")]
