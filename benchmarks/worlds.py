"""Held-out worlds. No setting of any learner may be chosen by its score on them.

Each is a site with its own size, click rate, delay and kind of change. As in the arena, a learner
plays `batch` rounds a period and hears the rewards when the period ends.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from slatebandit.jit import Floats

Rng = np.random.Generator


class Payments(NamedTuple):
    """Turns a click into an amount, whose mean is the same for every item.

    So missed clicks stay proportional to the missed reward.
    """

    draw: Callable[[int, Rng], float]  # takes the item
    top: float  # of the declared range


class World(NamedTuple):
    """What `missed_clicks` needs, and what a click pays if that is not 1."""

    rates: Floats  # [period, item]
    attention: Floats  # [slot]
    batch: int
    payments: Payments | None = None

    @property
    def items(self) -> int:
        return self.rates.shape[1]

    @property
    def slots(self) -> int:
        return len(self.attention)

    @property
    def ordered(self) -> bool:
        return bool(np.ptp(self.attention))

    def oracle_clicks(self) -> float:
        """Return the expected clicks of each period's best slate, summed."""
        best = np.sort(self.rates)[:, -self.slots :]
        return float(self.batch * (best @ np.sort(self.attention)).sum())


def banners(rng: Rng) -> World:
    """Ten banners for one place, with instant feedback; nothing changes."""
    return World(np.tile(rng.beta(8, 92, 10), (20_000, 1)), np.ones(1), batch=1)


def help_pages(rng: Rng) -> World:
    """A grid of four answers whose cells get unequal attention; nothing changes."""
    attention = rng.permutation([1, 0.75, 0.5, 0.35])
    return World(np.tile(rng.beta(3, 12, 25), (8_000, 1)), attention, batch=5)


def catalogue(rng: Rng) -> World:
    """A few good products among thousands; nothing changes."""
    rates = np.minimum(0.3, rng.lognormal(np.log(0.004), 0.9, 5_000))
    return World(np.tile(rates, (300, 1)), np.ones(10), batch=1_000)


def newsletter(rng: Rng) -> World:
    """Sixty mailings; topics rise or fall steadily, and each mailing is opened more or less."""
    time = np.linspace(-1, 1, 60)[:, None]
    trends = rng.normal(0, 0.5, 40) + time * rng.normal(0, 0.4, 40)
    rates = 0.02 * np.exp(trends + rng.normal(0, 0.25, time.shape))
    return World(rates, np.array([1, 0.55, 0.4]), batch=5_000)


def adverts(rng: Rng) -> World:
    """Clicks are rare, and each advertiser swaps its creative about once, at its own time."""
    versions = (rng.random((1_000, 80)) < 1 / 1_000).cumsum(axis=0)
    creatives = rng.gamma(3, 0.001, (versions.max() + 1, 80))
    return World(np.take_along_axis(creatives, versions, axis=0), np.ones(2), batch=500)


def playlist(rng: Rng) -> World:
    """Half of all songs shown are played; tastes take a random walk with occasional leaps."""
    walk = (0.006 * rng.standard_t(3, (5_000, 30))).cumsum(axis=0)
    attention = rng.permutation(np.linspace(1, 0.3, 8))
    return World(expit(rng.normal(0, 0.6, 30) + walk), attention, batch=10)


def seasons(rng: Rng) -> World:
    """Three years of recipes, each with its own season, some more seasonal than others."""
    angle = np.linspace(0, 6 * np.pi, 1_095)[:, None] + rng.uniform(0, 2 * np.pi, 200)
    logits = rng.normal(-3.2, 0.5, 200) + rng.exponential(0.35, 200) * np.cos(angle)
    return World(expit(logits), rng.permutation(0.8 ** np.arange(6)), batch=200)


def videos(rng: Rng) -> World:
    """Each video climbs after its release and then fades by a power law."""
    age = np.maximum(0, np.arange(800)[:, None] - rng.uniform(-800, 800, 1_000))
    age /= rng.lognormal(np.log(60), 0.5, 1_000)
    buzz = rng.lognormal(np.log(0.03), 0.8, 1_000) * 2 * age / (1 + age**2)
    return World(np.minimum(0.5, 0.003 + buzz), 1 / np.log2(np.arange(4) + 2), batch=250)


def redesign(rng: Rng) -> World:
    """One day all rates halve, and a third of the links get new ones."""
    before, fresh = rng.beta(2, 18, (2, 60))
    after = 0.5 * np.where(rng.random(60) < 1 / 3, fresh, before)
    early = np.arange(5_000)[:, None] < rng.integers(1_500, 3_500)
    return World(np.where(early, before, after), np.ones(5), batch=20)


def dwell_time(rng: Rng) -> World:
    """Weekends bring other readers; a read lasts about half a minute, of at most an hour."""
    tastes = rng.normal(-3, 0.5, 150) + rng.normal(0, 0.3, (2, 150))
    weekend = (np.arange(2_800) // 100 % 7 >= 5).astype(int)
    seconds = Payments(lambda _, rng: min(3_600, rng.lognormal(3, 0.9)), top=3_600)
    return World(expit(tastes[weekend]), np.ones(3), batch=50, payments=seconds)


def revenue(rng: Rng) -> World:
    """Dear products sell seldom, and none costs near the top of the range; nothing changes."""
    prices = 5 * 20 ** rng.random(500)
    sale = Payments(lambda item, rng: prices[item] * (rng.random() < 5 / prices[item]), top=2_000)
    attention = rng.permutation(1 / np.sqrt(np.arange(10) + 1))
    return World(np.tile(rng.gamma(2, 0.02, 500), (100, 1)), attention, batch=2_000, payments=sale)


HELD_OUT: dict[str, Callable[[Rng], World]] = {
    world.__name__: world
    for world in (
        *(banners, help_pages, catalogue, newsletter, adverts, playlist),
        *(seasons, videos, redesign, dwell_time, revenue),
    )
}
