"""A confidence sequence for the mean of terms that are never negative.

It is the empirical Bernstein mixture of Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro,
"Anytime-valid off-policy inference for contextual bandits". docs/evaluate.md derives it.
"""

import math
from typing import Self

import msgspec
from scipy.optimize import brentq
from scipy.special import gammainc

from slatebandit.jit import Floats, kernel

RHO = 3.0  # the mixture's one constant; any fixed value is valid


def _log_integral(shape: float, excess: float) -> float:
    """Return ln ∫₀¹ u^(shape − 1) · exp((shape + excess)(1 − u)) du."""
    if shape < 1e6:
        peak = math.lgamma(shape) + shape - shape * math.log(shape)
    else:  # Stirling's formula, since those three terms would cancel
        peak = math.log(2 * math.pi / shape) / 2
    below = math.log(gammainc(shape, shape + excess))
    return excess - shape * math.log1p(excess / shape) + peak + below


def log_wealth(excess: float, spread: float) -> float:
    """Return ln M for a sum that is `excess` above its mean, with squared errors `spread`.

    >>> round(log_wealth(40, 100), 6)
    4.959215
    """
    return _log_integral(spread + RHO, excess) - _log_integral(RHO, 0)


def radius(spread: float, alpha: float, scale: float = 1) -> float:
    """Return the excess that a sum ever reaches with chance at most `alpha`.

    No term may fall more than `scale` below its forecast.
    """
    spread, bar = spread / scale**2, -math.log(alpha)
    far = math.sqrt(spread + RHO)
    while log_wealth(far, spread) < bar:
        far *= 2
    return scale * brentq(lambda excess: log_wealth(excess, spread) - bar, 0, far)


@kernel
def _accumulate(
    top: float, size: float, total: float, spread: float, terms: Floats, sizes: Floats
) -> tuple[float, float, float]:
    """A term's forecast is the mean of those before it, started from half of `top`."""
    for t in range(len(terms)):
        spread += (terms[t] - sizes[t] * min(top, (top / 2 + total) / (1 + size))) ** 2
        size, total = size + sizes[t], total + terms[t]
    return size, total, spread


class Sums(msgspec.Struct, frozen=True):
    """All that the sequence keeps of its terms.

    Attributes:
        top: The greatest mean that a term of size 1 can have.
        size: The terms' sizes, summed.
        total: The terms, summed.
        spread: The squared errors of their forecasts, summed.
    """

    top: float
    size: float = 0.0
    total: float = 0.0
    spread: float = 0.0

    def after(self, terms: Floats, sizes: Floats) -> Self:
        """Return the sums with these later terms, each the worth of a size in [0, 1]."""
        held = float(self.top), float(self.size), float(self.total), float(self.spread)
        return type(self)(self.top, *_accumulate(*held, terms, sizes))

    def lower(self, alpha: float) -> float:
        """Return a bound that ever exceeds the running mean with chance at most `alpha`."""
        if not self.size:
            return 0.0
        return min(self.top, max(0, self.total - radius(self.spread, alpha, self.top)) / self.size)

    def upper(self, alpha: float, most: float) -> float:
        """Return the like bound from above, if no term can exceed `most`."""
        if not self.size or most == math.inf:
            return self.top
        return min(self.top, (self.total + radius(self.spread, alpha, most)) / self.size)
