"""Checks of what users hand to the textbook learners."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.geometry.checks import finite, unlabelled, whole
from slatebandit.jit import Floats

MOST_SIZE = 10_000_000  # experts, arms or coordinates
MOST_SCALE = 1e50  # products of a few radii and bounds then stay within a float's range

_NUMBERS: Any = (float, int, np.bool_, Real)  # the quickest to test come first
_FLOAT = np.dtype(float)


def size(n: object, least: int = 1) -> int:
    """Return a number of experts, arms or coordinates."""
    return whole("n", n, least, MOST_SIZE)


def generator(seed: object) -> np.random.Generator:
    """Return the random numbers of `seed`, or fresh ones for None."""
    return np.random.default_rng(None if seed is None else whole("seed", seed, 0, math.inf))


def number(name: str, value: Any, least: float, most: float, remedy: str) -> float:
    """Return `value` as a float from `least` to `most`."""
    if not isinstance(value, _NUMBERS):
        raise TypeError(f"{name} must be one number, not {value!r:.80}")
    if not least <= value <= most:
        raise ValueError(f"{name} {value} is outside [{least:g}, {most:g}]; {remedy}")
    return float(value)


def scale(name: str, value: object) -> float:
    """Return a positive length or bound."""
    value = value.item() if isinstance(value, np.generic) else value
    return number(name, value, 1 / MOST_SCALE, MOST_SCALE, "give a positive, finite number")


def vector(name: str, values: ArrayLike, n: int) -> Floats:
    """Return `values` as n floats. They may not be finite: a kernel finds that out sooner."""
    if type(values) is not np.ndarray or values.dtype is not _FLOAT:
        unlabelled(name, values)
        values = finite(name, values)
    if values.shape != (n,):
        raise ValueError(f"{name} must have shape ({n},), not {values.shape}")
    return values


def coordinates(name: str, values: ArrayLike) -> Floats:
    """Return a copy of a finite point, of any length."""
    unlabelled(name, values)
    point = finite(name, values)
    if point.ndim != 1 or not point.size:
        raise ValueError(f"{name} must hold one number a coordinate, not shape {point.shape}")
    size(len(point))
    if (largest := np.abs(point).max()) > MOST_SCALE:
        raise ValueError(f"{name} reaches {largest:g}; rescale it to within {MOST_SCALE:g}")
    return point
