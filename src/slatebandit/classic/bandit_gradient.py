"""Bandit convex optimisation: only the loss at the point played is seen."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.classic import inputs
from slatebandit.classic.domains import Domain, as_domain
from slatebandit.classic.gradient import descend
from slatebandit.classic.schedule import as_horizon, pace, stage_end, stages
from slatebandit.geometry.checks import SLACK
from slatebandit.jit import Floats, kernel

BLOCK = 4096  # random numbers are drawn about this many at a time


@kernel
def _probe(
    centre: Floats, anchor: Floats, shrink: float, delta: float, direction: Floats, point: Floats
) -> None:
    for i in range(len(point)):
        point[i] = centre[i] + shrink * (anchor[i] - centre[i]) + delta * direction[i]


class BanditGradientDescent:
    """Play a random point near y, and take its loss times its direction for the gradient.

    Flaxman, Kalai and McMahan, "Online convex optimization in the bandit setting: gradient
    descent without a gradient", 2005.

    Args:
        domain: A `Ball`, `Box`, `Simplex`, or a `ConvexSet` with an `inner_radius`.
        horizon: The number of rounds, if known. The learner goes on past it.
        seed: Makes the draws repeatable.
        gradient_bound: The losses' Lipschitz constant on the domain. It cannot be checked.
        loss_bound: The greatest absolute value of a loss.

    >>> from slatebandit.classic import Simplex
    >>> descent = BanditGradientDescent(Simplex(3), horizon=5000, seed=0)
    >>> for _ in range(5000):
    ...     point = descent.choose()
    ...     descent.update(point, point @ [0.5, -0.5, 0.5])
    >>> int(descent.choose().argmax())
    1
    """

    def __init__(
        self,
        domain: Domain,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        gradient_bound: float = 1.0,
        loss_bound: float = 1.0,
    ) -> None:
        self.domain, self._horizon = as_domain(domain), as_horizon(horizon)
        if domain.inner_radius is None:
            raise ValueError("the domain has no inner_radius; give one, for room to explore in")
        self.gradient_bound = inputs.scale("gradient_bound", gradient_bound)
        self.loss_bound = inputs.scale("loss_bound", loss_bound)
        self.rounds = 0
        self._inner, self._kappa = domain.inner_radius, 2 + domain.radius / domain.inner_radius
        self._rng = inputs.generator(seed)
        self._directions = domain.directions(self._rng, 1 + BLOCK // domain.n)
        self._row = 0
        self._played: bytes | None = None
        # y is the anchor shrunk towards the centre, so projecting the anchor onto the domain
        # projects y onto the shrunken domain.
        self._anchor, self._spare, self._shrink = domain.centre.copy(), np.empty(domain.n), 1.0
        self._begin_stage()

    def choose(self) -> Floats:
        """Return this round's point, which stays the same until its loss is learnt."""
        point, direction = np.empty(self.domain.n), self._directions[self._row]
        _probe(self.domain.centre, self._anchor, self._shrink, self._delta, direction, point)
        self.domain.confine(point)  # rounding may cross the boundary
        self._played = point.tobytes()
        return point

    def update(self, point: ArrayLike, loss: float) -> None:
        """Learn the loss at the point that `choose` gave in this round."""
        domain, most = self.domain, self.loss_bound * (1 + SLACK)
        loss = inputs.number("loss", loss, -most, most, "set loss_bound to the scale of yours")
        if inputs.vector("point", point, domain.n).tobytes() != self._played:
            raise ValueError(
                f"point {point!r:.80} awaits no loss: pass the last point from choose, unchanged "
                "and once; this learner takes no late feedback"
            )
        moved = self._spare
        descend(self._anchor, self._stride * loss, self._directions[self._row], moved)
        domain.confine(moved)
        self._anchor, self._spare, self._played = moved, self._anchor, None
        self.rounds += 1
        self._row += 1
        if self._row == len(self._directions):
            self._directions, self._row = domain.directions(self._rng, self._row), 0
        if self.rounds == self._end:
            self._begin_stage()

    def regret_bound(self, rounds: int) -> float:
        """Bound the expected regret to any one point, for convex losses fixed in advance."""
        square, spread = self.domain.radius**2, self.domain.dimension * self.loss_bound
        plan = [(*self._rates(held), length) for held, length in stages(self._horizon, rounds)]
        total = square / (2 * plan[0][1]) if plan else 0.0
        for delta, eta, length in plan:
            smoothing = self._kappa * self.gradient_bound * delta
            total += length * (smoothing + eta * (spread / delta) ** 2 / 2)
        for (wider, longer, _), (delta, eta, _) in pairwise(plan):
            total += 2 * square * ((1 + (wider - delta) / self._inner) / eta - 1 / longer)
        return total

    def _rates(self, held: int) -> tuple[float, float]:
        """Return δ and η at the pace `held`."""
        radius, spread = self.domain.radius, self.domain.dimension * self.loss_bound
        best = math.sqrt(radius * spread / (self._kappa * self.gradient_bound)) * held**-0.25
        delta = min(best, self._inner / 2)
        return delta, radius * delta / (spread * math.sqrt(held))

    def _begin_stage(self) -> None:
        """Take the stage's δ and η, and leave y where it is."""
        self._end = stage_end(self._horizon, self.rounds)
        self._delta, eta = self._rates(pace(self._horizon, self._end))
        centre, shrink = self.domain.centre, 1 - self._delta / self._inner
        self._anchor = centre + (self._anchor - centre) * (self._shrink / shrink)
        self._shrink, self._stride = shrink, eta * self.domain.dimension / (self._delta * shrink)
