"""The baseline: Beta-Bernoulli Thompson sampling, drawn exactly without a draw for every item.

A slate is the s largest of K Beta draws, and only draws above some *bar* can be among them. On the
scale y = −ln(1 − θ) a posterior has the log-concave density (1 − e^−y)^(a−1) e^(−by) / B(a, b), so
its tail beyond the bar lies under an exponential of known mass. An item with a thin tail is
proposed in that share of the rounds, and accepted by the ratio of density to envelope. A round in
which fewer than s draws clear the bar draws the other items too, given that they lie below it. So
the bar sets the speed, and never the distribution.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, Ints, kernel

# From this mass on, a plain draw in every round is as cheap as proposals.
THICK_TAIL = 0.5


class Slates(NamedTuple):
    """A batch of slates."""

    items: Ints  # [round, slot]


class Thompson:
    """Shows the s items with the largest posterior draws, largest first, from Beta(1, 1) priors."""

    def __init__(self, items: int, slots: int, seed: int) -> None:
        self.slots, self.rng = slots, np.random.default_rng(seed)
        self.hits, self.misses = np.ones(items), np.ones(items)
        self.bar = 1.0

    def choose_many(self, n: int) -> Slates:
        """Draw n independent slates."""
        items, draws = np.full((n, self.slots), -1), np.zeros((n, self.slots))
        settled = np.full(len(self.hits), -1)
        for step in (draw_above_bar, draw_below_bar):
            step(self.hits, self.misses, self.bar, self.rng, items, draws, settled)
        # About one round in n of the next batch will fall short of this batch's lowest draw.
        self.bar = draws[:, -1].min()
        return Slates(items)

    def learn(self, slates: Slates, rewards: Floats) -> None:
        """Count each slot's reward as a hit or a miss of its item."""
        np.add.at(self.hits, slates.items, rewards)
        np.add.at(self.misses, slates.items, 1 - rewards)


@kernel
def draw_above_bar(
    hits: Floats,
    misses: Floats,
    bar: float,
    rng: np.random.Generator,
    items: Ints,
    draws: Floats,
    settled: Ints,
) -> None:
    """Offer every draw above the bar, and all draws of the items with thick tails.

    `settled[item]` is the last round for which the item is known to need no further draw.
    """
    rounds = len(items)
    log_rate, odds = math.log(-math.expm1(-bar)), math.expm1(bar)
    for item in range(len(hits)):
        a, b = hits[item], misses[item]
        slope = b - (a - 1) / odds
        log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        density = math.exp((a - 1) * log_rate - b * bar - log_beta)
        if density >= THICK_TAIL * slope:
            settled[item] = rounds
            for row in range(rounds):
                offer(items, draws, row, item, draw(a, b, rng))
        elif density > 0:
            # The gaps between proposals are geometric. `at` is a float since they can be huge.
            hazard = -math.log1p(-density / slope)
            at = np.floor(rng.standard_exponential() / hazard)
            while at < rounds:
                y = bar + rng.standard_exponential() / slope
                below_tangent = (y - bar) / odds - math.log(-math.expm1(-y)) + log_rate
                if rng.standard_exponential() >= (a - 1) * below_tangent:
                    offer(items, draws, int(at), item, y)
                at += 1 + np.floor(rng.standard_exponential() / hazard)


@kernel
def draw_below_bar(
    hits: Floats,
    misses: Floats,
    bar: float,
    rng: np.random.Generator,
    items: Ints,
    draws: Floats,
    settled: Ints,
) -> None:
    """Complete the rounds in which too few draws cleared the bar."""
    for row in range(len(items)):
        if draws[row, -1] > bar:
            continue
        for item in items[row]:
            if item >= 0:
                settled[item] = max(settled[item], row)
        for item in range(len(hits)):
            while settled[item] < row:
                y = draw(hits[item], misses[item], rng)
                if y <= bar:
                    offer(items, draws, row, item, y)
                    settled[item] = row


@kernel
def draw(a: float, b: float, rng: np.random.Generator) -> float:
    """Return −ln(1 − θ) for θ drawn from Beta(a, b)."""
    return math.log1p(rng.standard_gamma(a) / rng.standard_gamma(b))


@kernel
def offer(items: Ints, draws: Floats, row: int, item: int, y: float) -> None:
    """Insert a draw into its round's sorted list, if it is among the largest."""
    slot = items.shape[1] - 1
    if y <= draws[row, slot]:
        return
    while slot > 0 and draws[row, slot - 1] < y:
        items[row, slot], draws[row, slot] = items[row, slot - 1], draws[row, slot - 1]
        slot -= 1
    items[row, slot], draws[row, slot] = item, y
