"""Sharing out a number of slots among items, as chances of at most 1, and within quotas."""

import math

from slatebandit.geometry.groups import Groups
from slatebandit.jit import Flags, Floats, Ints, kernel, vector_kernel

TOLERANCE = 1e-6  # on the sum under a bar, which a projection then makes exact
MOST_STEPS = 200  # enough for bisection alone to exhaust a float


@vector_kernel
def threshold(score: Floats, steepness: Floats, total: float, bar: float, chance: Floats) -> float:
    """Write chances that sum to `total`, and return their bar; `bar` is a first guess.

    An item's odds are (1 + steepness·(score − bar))¹⁶: like a logistic curve's, without its cost.
    The sum falls as the bar rises, so Newton's method stays inside a bracket.
    """
    low, high, reach = -math.inf, math.inf, 0.0
    for steps in range(MOST_STEPS):
        found = slope = 0.0
        for j in range(len(score)):
            base = min(max(0.0, 1 + steepness[j] * (score[j] - bar)), 1e9)
            power = base**15
            against = 1 / (1 + power * base)
            chance[j] = power * base * against
            found += chance[j]
            slope += 16 * steepness[j] * power * against * against
        if abs(found - total) <= TOLERANCE * total:
            break
        low, high = (bar, high) if found > total else (low, bar)
        # The tail is nearly exponential, so step on the sum's logarithm. On a plateau that step
        # is wild: until there is a bracket, go no further than a reach that doubles.
        reach = max(2 * reach, 1 / steepness[0])
        step = math.log(found / total) * found / slope
        bar += step if abs(step) < reach else reach if found > total else -reach
        wandering = steps > 8 and steps % 2 == 1  # Newton's steps can cycle inside a bracket
        if (wandering or not low < bar < high) and high - low < math.inf:
            bar = (low + high) / 2
    return bar


@kernel
def _share(values: Floats, steepness: Floats, total: float, chance: Floats) -> None:
    """Share out `total` by scores or, where there is no steepness, in proportion to weights."""
    if total < 1:
        for j in range(len(values)):
            chance[j] = 0.0
    elif len(steepness):
        best = values[0]
        for value in values:
            best = max(best, value)
        threshold(values, steepness, total, best, chance)
    else:
        scale, before = 0.0, -1
        while True:
            full, rest = 0, 0.0
            for j in range(len(values)):
                chance[j] = min(1.0, scale * values[j])
                full += chance[j] == 1
                rest += values[j] * (chance[j] < 1)
            if full <= before or full >= total:
                return
            scale, before = (total - full) / rest, full


@kernel
def ration(
    values: Floats,
    steepness: Floats,
    groups: Groups,
    slots: int,
    chance: Floats,
    pool: Floats,
    tight: Flags,
) -> None:
    """Share out the slots so that no group gets more than its quota.

    A group that is over shares out just its quota, and leaves the pool. That only adds to the
    others' chances, so it would be over to the end. `pool` is (3, items) scratch; so is
    `tight`, with an entry for each group and one more.
    """
    for group in range(len(tight)):
        tight[group] = False
    starts, scored, again = groups.starts, len(steepness) > 0, True
    while again:
        size, left, again = 0, float(slots), False
        for group in range(len(tight)):
            if tight[group]:
                left -= groups.quotas[group]
                continue
            for j in range(starts[group], _end(starts, group, len(values))):
                pool[0, size], pool[1, size] = values[j], steepness[j] if scored else 0.0
                size += 1
        _share(pool[0][:size], pool[1][: size * scored], left, pool[2])
        size = 0
        for group in range(len(tight)):
            first, last, held = starts[group], _end(starts, group, len(values)), 0.0
            for j in range(first, first if tight[group] else last):
                chance[j] = pool[2, size]
                held += chance[j]
                size += 1
            if group < len(groups.quotas) and held > groups.quotas[group] + 1e-13:
                tight[group] = again = True
                quota = float(groups.quotas[group])
                _share(values[first:last], steepness[first:last], quota, chance[first:last])


@kernel
def _end(starts: Ints, group: int, items: int) -> int:
    return starts[group + 1] if group + 1 < len(starts) else items
