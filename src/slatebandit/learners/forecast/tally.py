"""The feedback since the last renewal: a row for each item shown, a column for each slot."""

from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, Ints, vector_kernel

ROWS, PENDING, ROUNDS = range(3)  # in `counts`: rows in use, rounds in them, rounds before them
SUM, SQUARES, GREATEST = range(3)  # in `moments`: of every reward so far
SCATTER, LATER_SUM, LATER_SQUARES = range(3, 6)  # and of those that were not first in their cell
# A plan is renewed once the rounds have grown by this share, so the first few take effect at once.
GROWTH = 1 / 8


class Tally(NamedTuple):
    """Unordered slates share one column."""

    counts: Ints
    moments: Floats
    row: Ints  # (capacity,) each item's row, or -1
    item: Ints  # (capacity,) each row's item
    impressions: Floats  # (capacity, columns)
    rewards: Floats  # (capacity, columns)


def new_tally(capacity: int, columns: int) -> Tally:
    """Return a tally that has heard nothing."""
    return Tally(
        counts=np.zeros(3, np.int64),
        moments=np.zeros(6),
        row=np.full(capacity, -1, np.int64),
        item=np.zeros(capacity, np.int64),
        impressions=np.zeros((capacity, columns)),
        rewards=np.zeros((capacity, columns)),
    )


@vector_kernel
def record(tally: Tally, item: int, column: int, reward: float) -> None:
    """Count one slot that was seen."""
    row = tally.row[item]
    if row < 0:
        row = tally.row[item] = tally.counts[ROWS]
        tally.counts[ROWS] += 1
        tally.item[row] = item
        for i in range(tally.rewards.shape[1]):
            tally.impressions[row, i] = tally.rewards[row, i] = 0.0
    moments, before = tally.moments, tally.impressions[row, column]
    if before > 0.0:  # Welford's update
        gap = before * reward - tally.rewards[row, column]
        moments[SCATTER] += gap * gap / (before * (before + 1.0))
        moments[LATER_SUM] += reward
        moments[LATER_SQUARES] += reward * reward
    tally.impressions[row, column] += 1.0
    tally.rewards[row, column] += reward
    moments[SUM] += reward
    moments[SQUARES] += reward * reward
    moments[GREATEST] = max(moments[GREATEST], reward)


@vector_kernel
def longest_wait(items: int, slots: int) -> float:
    """Return the most rounds between renewals: a dearer renewal is spread over more of them."""
    return 3.0 * np.sqrt(items) + 2.0 * slots + items / 128


@vector_kernel
def close_rounds(tally: Tally, rounds: int, items: int, slots: int) -> bool:
    """Count the rounds just recorded, and say whether a renewal is due."""
    tally.counts[PENDING] += rounds
    return tally.counts[PENDING] >= min(GROWTH * tally.counts[ROUNDS], longest_wait(items, slots))


@vector_kernel
def drop_item(tally: Tally, item: int, last: int) -> None:
    """Discard an item's feedback, and give its index to the item `last`."""
    hole = tally.row[item]
    if hole >= 0:
        tally.counts[ROWS] -= 1
        end = tally.counts[ROWS]
        for i in range(tally.rewards.shape[1]):
            tally.impressions[hole, i] = tally.impressions[end, i]
            tally.rewards[hole, i] = tally.rewards[end, i]
        tally.item[hole] = tally.item[end]
        tally.row[tally.item[hole]] = hole
        tally.row[item] = -1
    moved = tally.row[item] = tally.row[last]
    tally.row[last] = -1
    if moved >= 0:
        tally.item[moved] = item
