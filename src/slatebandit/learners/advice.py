"""What the policies advise for one request."""

from typing import NamedTuple

from slatebandit.jit import Floats, Ints, kernel


class Advice(NamedTuple):
    """Each policy gives a slate, which stays sparse, or marginals."""

    slates: Ints  # (N, s); a row that starts with −1 − k stands for `tables[k]`
    tables: Floats  # (policies that gave marginals, rows, K)


@kernel
def mix(advice: Advice, weights: Floats, marginals: Floats) -> None:
    """Add each policy's marginals, times its weight, to (rows, K) `marginals`."""
    rows, items = marginals.shape
    for policy in range(len(weights)):
        slate = advice.slates[policy]
        if slate[0] >= 0:
            for slot in range(len(slate)):
                marginals[min(slot, rows - 1), slate[slot]] += weights[policy]
        else:
            for row in range(rows):
                for item in range(items):
                    marginals[row, item] += (
                        weights[policy] * advice.tables[-1 - slate[0], row, item]
                    )


@kernel
def look_up(advice: Advice, shown: Ints, chances: Floats) -> None:
    """Fill (N, s) `chances` with each policy's marginals of the items `shown`."""
    rows = advice.tables.shape[1]
    for policy in range(len(chances)):
        slate = advice.slates[policy]
        for slot in range(len(shown)):
            if slate[0] < 0:
                chance = advice.tables[-1 - slate[0], min(slot, rows - 1), shown[slot]]
            elif rows > 1:
                chance = 1.0 * (slate[slot] == shown[slot])
            else:
                chance = 0.0
                for item in slate:
                    chance += item == shown[slot]
            chances[policy, slot] = chance
