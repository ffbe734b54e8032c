"""Subsets whose chance is the product of their items' weights: draws, and the chances of pairs.

Such a subset is drawn by passing the items in order. `take[j, r]` is the chance of taking item j
when r more are needed. Draws and chances both come from that one table, so they agree exactly.
"""

import math

from slatebandit.geometry.chance import uniform
from slatebandit.jit import Floats, Ints, kernel


@kernel
def tabulate(exponents: Floats, take: Floats, sums: Floats) -> None:
    """Fill (K, s + 1) `take` for the weights exp(`exponents`).

    `sums` is scratch for the logarithms of the elementary symmetric polynomials, of degrees 0 to
    s, in the weights of the items yet to be passed. No weight itself is ever formed.
    """
    items, slots = len(take), len(sums) - 1
    sums[0] = 0.0
    for item in range(items - 1, -1, -1):
        take[item, 0] = 0.0
        for needed in range(slots, 0, -1):
            if needed >= items - item:
                take[item, needed] = 1.0
                sums[needed] = exponents[item] + sums[needed - 1]
            else:
                taking, leaving = exponents[item] + sums[needed - 1], sums[needed]
                odds = math.exp(-abs(taking - leaving))
                take[item, needed] = (1.0 if taking > leaving else odds) / (1 + odds)
                sums[needed] = max(taking, leaving) + math.log1p(odds)


@kernel
def draw_subset(take: Floats, seed: int, slate: Ints) -> None:
    """Fill `slate` with a subset, in falling order."""
    needed = len(slate)
    for item in range(len(take)):
        if uniform(seed, item) < take[item, needed]:
            needed -= 1
            slate[needed] = item


@kernel
def pair_chances(take: Floats, pairs: Floats, joint: Floats) -> None:
    """Fill the lower triangle of (K, K) `pairs` with the chance that both items are drawn.

    In the (s + 1, K + 1) scratch, `joint[r, i]` is the chance that item i was taken and r more are
    needed. The column of the item being passed holds the chance of needing r, whatever was taken.
    """
    items, slots = len(take), len(joint) - 1
    for needed in range(slots + 1):
        joint[needed, 0] = needed == slots
    for item in range(items):
        both = pairs[item]
        for other in range(item + 1):
            both[other] = 0.0
        for needed in range(slots + 1):
            joint[needed, item + 1] = joint[needed, item]
        for needed in range(max(1, slots - item), min(slots, items - item) + 1):
            chance, before, after = take[item, needed], joint[needed], joint[needed - 1]
            for other in range(item):
                moved = chance * before[other]
                before[other] -= moved
                after[other] += moved
                both[other] += moved
            moved = chance * before[item]
            before[item], after[item] = 0.0, moved
            before[item + 1] -= moved
            after[item + 1] += moved
            both[item] += moved
