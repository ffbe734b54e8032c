"""One pass over a log, to check that it can judge a policy and to learn what it tried."""

import math
from dataclasses import dataclass

import numpy as np

from slatebandit.evaluation.blocks import Block, blocks
from slatebandit.jit import Flags, Floats
from slatebandit.learners.problem import MOST_COORDINATES
from slatebandit.logs.log import Log

LEAST_CHANCE = 1e-12  # no real draw has less, and the sums would lose their precision
ROUNDING = 0.01  # how far a number that was saved with few digits may be off, as a share


@dataclass(frozen=True)
class Survey:
    """What holds for a whole log.

    Attributes:
        tried: (lines, K), 1 where the log shows the item.
        floor: A propensity that every item had in every open slot, or 0 if none is known.
        uniform_peak: The greatest propensity of uniform play in an open slot.
        pinned: Whether any slot is.
        heaviest: The most rows of traffic that a round stands for.
        single: Whether every round is one row.
        logged: The mean reward of a slot shown.
    """

    tried: Floats
    floor: float
    uniform_peak: float
    pinned: bool
    heaviest: float
    single: bool
    logged: float


def survey(log: Log, reward_range: tuple[float, float], floor: float | None) -> Survey:
    """Return the survey of a log, or name the first line that makes it unfit."""
    if log.propensity is None:
        raise ValueError(
            f"{log.name} has no propensities, so nothing corrects for what its policy preferred "
            "to show; log the chance of each item, or name that column. It can still serve `fit`"
        )
    if not log.rows:
        raise ValueError(f"{log.name} has no rows; give a log of some rounds")
    shape = log.slots if log.ordered else 1, len(log.items)
    if math.prod(shape) > MOST_COORDINATES:
        raise ValueError(
            f"{log.name} has {shape[0]:,} slots × {shape[1]:,} items, and the most is "
            f"{MOST_COORDINATES:,}; check which columns hold them"
        )
    tried, uniform, pinned = np.zeros(shape), True, False
    peak = heaviest = earned = count = 0.0
    for block in blocks(log):
        chance, even = log.propensity[block.rows], block.uniform()
        _check(log, block, chance, reward_range, floor or 0)
        tried[block.line, block.item] = 1
        pinned |= bool(block.pinned.any())
        peak = max(peak, float((even * ~block.pinned).max()))
        heaviest = max(heaviest, block.by_round(block.count).max())
        earned, count = earned + (block.count * block.reward).sum(), count + block.count.sum()
        uniform = uniform and bool(
            np.all(block.pinned | (block.candidates + block.pins == len(log.items)))
            and np.all(np.abs(chance / even - 1) <= ROUNDING)
        )
    if log.conditional and log.slots > 1:  # weights are products, which no floor keeps small
        floor = 0
    elif floor is None:
        floor = float(log.propensity.min()) if uniform else 0
    single = log.rows == log.rounds
    return Survey(tried, floor, peak, pinned, heaviest, single, float(earned / count))


def _check(
    log: Log, block: Block, chance: Floats, reward_range: tuple[float, float], floor: float
) -> None:
    def refuse(bad: Flags, name: str, values: np.ndarray, why: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(f"{log.line(block.rows.start + row)}: {name} {values[row]:g} {why}")

    low, high = reward_range
    why = f"is outside the reward range ({low:g}, {high:g}); set that to the scale of your rewards"
    refuse((block.reward < low) | (block.reward > high), "reward", block.reward, why)
    why = "is too small to be the chance of a real draw; check how it was logged"
    refuse(chance < LEAST_CHANCE, "propensity", chance, why)
    why = f"is below the floor of {floor:g}; give a floor that the logging policy kept, or none"
    refuse(chance < floor * (1 - ROUNDING), "propensity", chance, why)
    if log.conditional:
        place = np.arange(block.rows.start, block.rows.stop) - log.starts[block.first + block.round]
        why = "(from 0) follows a slot with no row, on whose item its propensity depends; "
        refuse(block.slot != place, "slot", block.slot, why + "log every earlier slot")
