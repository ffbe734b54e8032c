"""The convex sets that gradient descent plays in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.classic import inputs
from slatebandit.geometry.checks import SLACK, finite
from slatebandit.jit import Floats, kernel, vector_kernel


class Domain(ABC):
    """A closed convex set that lies between two balls about its centre."""

    def __init__(self, centre: Floats, radius: float, inner_radius: float | None) -> None:
        self.centre, self.radius, self.inner_radius = centre, radius, inner_radius
        self.n = self.dimension = len(centre)  # of a point, and of the set's affine hull
        self.diameter = 2 * radius

    @abstractmethod
    def confine(self, point: Floats) -> None:
        """Move `point`, which is taken unchecked, to the nearest point of the set."""

    def directions(self, rng: np.random.Generator, count: int) -> Floats:
        """Return rows drawn uniformly from the unit sphere of the set's affine hull."""
        rows = self._tangent(rng.standard_normal((count, self.n)))
        rows *= np.einsum("ij,ij->i", rows, rows)[:, None] ** -0.5
        return rows

    def _tangent(self, rows: Floats) -> Floats:
        return rows


def as_domain(domain: object) -> Domain:
    """Return `domain` if it is one."""
    if not isinstance(domain, Domain):
        raise TypeError(f"domain must be a Ball, Box, Simplex or ConvexSet, not {domain!r:.80}")
    return domain


@vector_kernel
def _onto_ball(point: Floats, centre: Floats, radius: float) -> None:
    square = 0.0
    for i in range(len(point)):
        square += (point[i] - centre[i]) ** 2
    if square > radius**2:
        shrink = radius / math.sqrt(square)
        for i in range(len(point)):
            point[i] = centre[i] + shrink * (point[i] - centre[i])


class Ball(Domain):
    """The points of `n` coordinates within `radius` of `centre`, by default the origin."""

    def __init__(self, n: int, radius: float = 1.0, centre: ArrayLike | None = None) -> None:
        n, radius = inputs.size(n), inputs.scale("radius", radius)
        centre = np.zeros(n) if centre is None else inputs.coordinates("centre", centre)
        super().__init__(inputs.vector("centre", centre, n), radius, radius)

    def confine(self, point: Floats) -> None:
        _onto_ball(point, self.centre, self.radius)


@kernel
def _onto_box(point: Floats, low: Floats, high: Floats) -> None:
    for i in range(len(point)):
        point[i] = min(max(point[i], low[i]), high[i])


class Box(Domain):
    """The points between the corners `low` and `high`."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low = inputs.coordinates("low", low)
        self.high = inputs.vector("high", inputs.coordinates("high", high), len(self.low))
        half = (self.high - self.low) / 2
        if half[i := half.argmin()] < 1 / inputs.MOST_SCALE:
            raise ValueError(
                f"coordinate {i} runs from {self.low[i]} to {self.high[i]}; put high above low"
            )
        super().__init__(self.low + half, float(np.linalg.norm(half)), float(half[i]))

    def confine(self, point: Floats) -> None:
        _onto_box(point, self.low, self.high)


@vector_kernel
def _onto_simplex(point: Floats) -> None:
    """Lower all by the level that leaves a positive part of sum 1 (Michelot's method).

    The level only rises, so each pass but the last drops a coordinate.
    """
    level, kept = -math.inf, len(point) + 1
    while True:
        total, count = 0.0, 0
        for i in range(len(point)):
            total += point[i] * (point[i] > level)
            count += point[i] > level
        if count == kept:
            break
        level, kept = max(level, (total - 1) / count), count
    for i in range(len(point)):
        point[i] = max(point[i] - level, 0.0)


class Simplex(Domain):
    """The probability vectors of length `n`. Its radii are those within the plane of sum 1."""

    def __init__(self, n: int) -> None:
        n = inputs.size(n, 2)
        super().__init__(np.full(n, 1 / n), math.sqrt(1 - 1 / n), 1 / math.sqrt(n * (n - 1)))
        self.dimension, self.diameter = n - 1, math.sqrt(2)

    def confine(self, point: Floats) -> None:
        _onto_simplex(point)

    def _tangent(self, rows: Floats) -> Floats:
        rows -= rows.mean(axis=1, keepdims=True)
        return rows


class ConvexSet(Domain):
    """A closed convex set of your own, given by its projection.

    Args:
        project: Takes a point, and returns the set's nearest point in Euclidean distance.
        centre: A point of the set, where play starts.
        radius: No point of the set is farther than this from the centre.
        inner_radius: Every point this near the centre is in the set. Only
            `BanditGradientDescent` needs it.
    """

    def __init__(
        self,
        project: Callable[[Floats], ArrayLike],
        centre: ArrayLike,
        radius: float,
        inner_radius: float | None = None,
    ) -> None:
        if not callable(project):
            raise TypeError(f"project must be a function of a point, not {project!r:.80}")
        radius = inputs.scale("radius", radius)
        if inner_radius is not None:
            inner_radius = inputs.scale("inner_radius", inner_radius)
            if inner_radius > radius:
                raise ValueError(f"inner_radius {inner_radius} must be at most radius {radius}")
        super().__init__(inputs.coordinates("centre", centre), radius, inner_radius)
        self._project = project
        self._slack = SLACK * (radius + math.dist(self.centre, 0 * self.centre))
        nearest = self.centre.copy()
        self.confine(nearest)
        if (gap := math.dist(nearest, self.centre)) > self._slack:
            raise ValueError(f"centre is {gap:g} away from the set; give a point inside it")

    def confine(self, point: Floats) -> None:
        nearest = inputs.vector("the result of project", self._project(point.copy()), self.n)
        offset = nearest - self.centre
        if not (distance := math.sqrt(offset @ offset)) <= self.radius + self._slack:
            finite("the result of project", nearest)
            raise ValueError(
                f"project gave a point {distance:g} from the centre, beyond radius "
                f"{self.radius:g}; give a radius that covers the set"
            )
        point[:] = nearest
