"""From beliefs to the scores that a plan follows.

Scores are on the scale of square roots, where a count's noise does not depend on its rate.
"""

from math import sqrt

from slatebandit.jit import Floats, vector_kernel

# Entries of an outlook.
HORIZON = 0  # the exposure of an item that was always shown; 0 until a reward has come
LASTING = 1  # the share of the variance that is worth exploring
CHOICE = 2  # how much of the usual optimism the size of the catalogue calls for
BLIND = 3  # the exposure that an item always shown gets before its feedback arrives

OPTIMISM = 0.47  # in standard deviations; an item that was always shown gets twice this
SKEW = 0.8  # what a belief that rests on no clicks adds to that: its upper tail is the longer
REACH = 3.6  # standard deviations below the bar, where an item's chance ends
CROWDING = 0.4  # the share of optimism that is dropped when every item fits in the slate
FLEETING = 2e-3  # the rate of change at which exploring loses half of what it can lose
LEAST_LASTING = 0.22  # the share of the variance still explored under the fastest change
HASTE = 0.15  # the weight of that exposure, over the item's own, in the width of its slope
WIDEST = 3.0


@vector_kernel
def foresee(outlook: Floats, horizon: float, blind: float, change: float, shown: float) -> None:
    """Set the outlook from the rate of `change` and the share of the items that is `shown`.

    Knowledge that will soon be stale is worth less. So is a search among few items, of which
    fewer can be overlooked.
    """
    outlook[HORIZON], outlook[BLIND] = horizon, blind
    outlook[LASTING] = (FLEETING + change) / (FLEETING + change / LEAST_LASTING)
    outlook[CHOICE] = 1.0 - CROWDING * sqrt(min(1.0, shown))


@vector_kernel
def appraise(
    outlook: Floats, mean: Floats, variance: Floats, score: Floats, steepness: Floats
) -> None:
    """Score each item in `mean`. Optimism grows, very slowly, with all views over its own.

    Under late feedback a doubtful item could get far more views than its doubt needs. It then
    gets less optimism and a gentler slope, so a part of a slot rather than all or none.
    """
    horizon, lasting, choice = outlook[HORIZON], outlook[LASTING], outlook[CHOICE]
    blind = outlook[BLIND]
    for j in range(len(mean)):
        rarity = lasting * variance[j] / mean[j]
        deviation = choice * sqrt(rarity) / 2
        growth = 1.0 + sqrt(sqrt(sqrt(horizon * rarity)))
        growth *= 1.0 + SKEW * variance[j] / (variance[j] + mean[j] ** 2)
        width = min(WIDEST, sqrt(1.0 + HASTE * blind * variance[j] / mean[j]))
        score[j] = sqrt(mean[j]) + OPTIMISM * deviation * growth / width
        steepness[j] = 1.0 / (REACH * deviation * width)
