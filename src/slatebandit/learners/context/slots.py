"""Each slot's attention, while the items shown depend on the visitor.

The best slot then gets an item for the visitors who like it most, and the last slot for those who
like it least. Comparing an item with itself would take that for attention. So a second forecaster
compares showings of which the model expected as much: its items are strata of that expectation.
"""

import numpy as np

from slatebandit.jit import Floats, Ints, kernel, unchecked
from slatebandit.learners.forecast.attention import Attention
from slatebandit.learners.forecast.tally import Tally, record

STRATA, STRATUM = 48, 0.3  # their number, and their width in log odds


@unchecked
@kernel
def stratify(tally: Tally, expected: Floats, slate: Ints, rewards: Floats) -> None:
    """Count each slot's reward under its `expected` log odds, which average about zero."""
    for slot in range(len(slate)):
        if slate[slot] >= 0 and rewards[slot] >= 0:
            stratum = min(max(int(expected[slot] / STRATUM + STRATA / 2), 0), STRATA - 1)
            record(tally, stratum, slot, rewards[slot])


def lend(ours: Attention, theirs: Attention) -> None:
    """Replace their belief by ours, but for the common factor, which their rates have absorbed."""
    theirs.of_slot[:] = ours.of_slot * np.exp(np.log(theirs.of_slot / ours.of_slot).mean())
    theirs.precision[:], theirs.root[:], theirs.orders[:] = ours.precision, ours.root, ours.orders
    theirs.runs[:] = 0
