"""Online convex optimisation: the gradient at the point played is seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.classic import inputs
from slatebandit.classic.domains import Domain, as_domain
from slatebandit.classic.schedule import as_horizon, cost, pace
from slatebandit.geometry.checks import SLACK, finite
from slatebandit.jit import Floats, vector_kernel


@vector_kernel
def descend(point: Floats, eta: float, gradient: Floats, moved: Floats) -> float:
    """Set `moved` to point − η·gradient, and return the gradient's length."""
    square = 0.0
    for i in range(len(point)):
        moved[i] = point[i] - eta * gradient[i]
        square += gradient[i] ** 2
    return math.sqrt(square)


class OnlineGradientDescent:
    """Step against the gradient of each convex loss, and project back onto the domain.

    Zinkevich, "Online convex programming and generalized infinitesimal gradient ascent", 2003.

    Args:
        domain: A `Ball`, `Box`, `Simplex` or `ConvexSet`. Play starts at its centre.
        horizon: The number of rounds, if known. The learner goes on past it.
        gradient_bound: The greatest Euclidean length of a gradient.

    >>> from slatebandit.classic import Ball
    >>> descent = OnlineGradientDescent(Ball(2), horizon=400, gradient_bound=2)
    >>> for _ in range(400):
    ...     descent.update(descent.choose() - [0.3, -0.4])
    >>> descent.choose().round(3)
    array([ 0.3, -0.4])
    >>> descent.regret_bound(400)
    80.0
    """

    def __init__(
        self, domain: Domain, horizon: int | None = None, *, gradient_bound: float = 1.0
    ) -> None:
        self.domain, self._horizon = as_domain(domain), as_horizon(horizon)
        self.gradient_bound = inputs.scale("gradient_bound", gradient_bound)
        self.rounds = 0
        self._point, self._spare = domain.centre.copy(), np.empty(domain.n)

    def choose(self) -> Floats:
        """Return this round's point."""
        return self._point.copy()

    def update(self, gradient: ArrayLike) -> None:
        """Learn a gradient, or a subgradient, of this round's loss at the point chosen."""
        domain, most = self.domain, self.gradient_bound
        gradient, moved = inputs.vector("gradient", gradient, domain.n), self._spare
        eta = domain.diameter / (most * math.sqrt(pace(self._horizon, self.rounds + 1)))
        if not descend(self._point, eta, gradient, moved) <= most * (1 + SLACK):
            length = math.hypot(*finite("gradient", gradient))
            raise ValueError(
                f"the gradient's length {length:.8g} is above gradient_bound {most:g}; "
                "set gradient_bound to the scale of your gradients"
            )
        domain.confine(moved)
        self._point, self._spare = moved, self._point
        self.rounds += 1

    def regret_bound(self, rounds: int) -> float:
        """Bound the total loss less that of the best fixed point, on any sequence."""
        return self.domain.diameter * self.gradient_bound / 2 * cost(self._horizon, rounds)
