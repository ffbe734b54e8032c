"""What an added item is expected to earn, judged by how the last ones did when they were new."""

from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, vector_kernel
from slatebandit.learners.forecast.evidence import Evidence

RATE, CLICKS, EXPOSURE, ADDED = range(4)  # in `record`; the counts are of recent trials

TRIAL = 1.0  # the expected clicks during which an item counts as new
TRIALS_KEPT = 30.0  # the clicks' worth of trials on which the next new item is judged
NEW_SPREAD = 0.5  # a new item's variance over its squared mean


class Newcomers(NamedTuple):
    """Items added before the filters start are not new."""

    trial: Floats  # (capacity,) expected clicks until the item is no longer new
    record: Floats


def new_newcomers(capacity: int) -> Newcomers:
    """Return the record of no trials."""
    return Newcomers(np.zeros(capacity), np.array([1.0, 0.0, 0.0, 0.0]))


@vector_kernel
def try_out(newcomers: Newcomers, seen: Evidence, rows: int, centre: float) -> None:
    """Count the evidence on new items. The catalogue's mean, `centre`, is one click of prior."""
    trial, record = newcomers
    for r in range(rows):
        j = seen.item[r]
        if trial[j] > 0.0:
            # Trials are equally long, or the items that did well would outweigh the rest.
            expected = seen.exposure[r] * record[RATE]
            share = min(1.0, trial[j] / expected)
            trial[j] -= expected
            fading = 1.0 + share * expected / TRIALS_KEPT
            record[CLICKS] = (record[CLICKS] + share * seen.clicks[r]) / fading
            record[EXPOSURE] = (record[EXPOSURE] + share * seen.exposure[r]) / fading
    record[RATE] = (record[CLICKS] + 1.0) / (record[EXPOSURE] + 1.0 / centre)
