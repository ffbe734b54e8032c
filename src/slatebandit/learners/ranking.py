"""The marginals of a lineup of one request's items, by any scores and within quotas."""

import numpy as np

from slatebandit.geometry.groups import Groups
from slatebandit.geometry.plan import FLOOR
from slatebandit.jit import Flags, Floats, Ints, kernel, unchecked
from slatebandit.learners.lineup import Seating, head_length, seat, sort_head, spread
from slatebandit.learners.scope import Scope
from slatebandit.learners.sharing import ration

SLIGHT = 1e-4  # items with less chance than this go to the end of the line, in any order


@unchecked
@kernel
def _rank(
    score: Floats,
    steepness: Floats,
    groups: Groups,
    pins: Ints,
    slots: int,
    seating: Seating,
    orders: Ints,
    pool: Floats,
    tight: Flags,
    line: Ints,
    table: Floats,
) -> None:
    rough, chance, items = pool[3], pool[4], len(score)
    ration(score, steepness, groups, slots, rough, pool, tight)
    for item in range(items):
        rough[item] = max(rough[item], FLOOR)
    ration(rough, steepness[:0], groups, slots, chance, pool, tight)
    likely, last = 0, items - 1
    for item in range(items):
        if chance[item] > SLIGHT:
            line[likely], likely = item, likely + 1
        else:
            line[last], last = item, last - 1
    if len(table) > 1:
        sort_head(line, score, likely, head_length(likely, slots))
    for place in range(items):
        rough[place] = chance[line[place]]
    seat(seating, orders, pins, orders[0, 0] >= 0)
    spread(seating.shares, line, rough, table)


def rank(scope: Scope, score: Floats, steepness: Floats, seating: Seating, orders: Ints) -> Floats:
    """Return the marginals for the scores of the scope's columns. `seating` is scratch."""
    line, table = np.empty(len(score), np.int64), np.empty(scope.shape)
    rules = scope.groups, scope.pins, scope.slots
    _rank(score, steepness, *rules, seating, orders, *scope.scratch, line, table)
    return table
