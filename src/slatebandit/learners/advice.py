"""What the policies advise for one request, on the open slots and the columns allowed."""

from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, Ints, kernel


class Advice(NamedTuple):
    """Each policy gives a slate, which stays sparse, or marginals."""

    slates: Ints  # (N, slots); a row that starts with −1 − k stands for `tables[k]`
    tables: Floats  # (policies that gave marginals, rows, items)


def gathered(advice: list[list[int] | Floats], slots: int, shape: tuple[int, int]) -> Advice:
    """Return each policy's slate or table as one `Advice`."""
    slates: list[int] = []
    tables: list[Floats] = []
    for said in advice:
        if isinstance(said, list):
            slates += said
            continue
        if len(tables) < 2 or said is not tables[-1]:  # the first may be written to
            tables.append(said)
        slates += [-len(tables)] * slots
    stacked = np.array(tables, float, order="C") if tables else np.empty((0, *shape))
    return Advice(np.array(slates, np.int64).reshape(len(advice), slots), stacked)


@kernel
def mix(advice: Advice, weights: Floats, share: float, marginals: Floats) -> None:
    """Add each policy's marginals, times its weight and `share`, to (rows, items) `marginals`."""
    rows, items = marginals.shape
    for policy in range(len(weights)):
        slate, weight = advice.slates[policy], share * weights[policy]
        if slate[0] >= 0:
            for slot in range(len(slate)):
                marginals[min(slot, rows - 1), slate[slot]] += weight
        else:
            for row in range(rows):
                mixed, advised = marginals[row], advice.tables[-1 - slate[0], row]
                for item in range(items):
                    mixed[item] += weight * advised[item]


@kernel
def look_up(
    advice: Advice, marginals: Floats, columns: Ints, slates: Ints, chances: Floats
) -> None:
    """Turn the places in `slates` into columns; write their `marginals` and all the advice."""
    rows = len(marginals)
    for t in range(len(slates)):
        for slot in range(advice.slates.shape[1]):
            row, item = min(slot, rows - 1), slates[t, slot]
            slates[t, slot], chances[t, 0, slot] = columns[item], min(1.0, marginals[row, item])
            for policy in range(len(advice.slates)):
                slate, chance = advice.slates[policy], 0.0
                if slate[0] < 0:
                    chance = advice.tables[-1 - slate[0], row, item]
                else:
                    for other in range(row, row + 1 if rows > 1 else len(slate)):
                        chance += slate[other] == item
                chances[t, 1 + policy, slot] = chance
