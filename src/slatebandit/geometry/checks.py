"""Checks of the arrays that users hand to the geometry."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.jit import Floats

SLACK = 1e-6  # on sums; single precision stays within it


def whole(name: str, value: object, least: int, most: float = 1e18) -> int:
    """Return `value` as an int from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r:.80}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most:g}")
    return int(value)


def unlabelled(name: str, values: object) -> None:
    """Refuse a table or a labelled series, which could be read by position or by label."""
    if hasattr(values, "columns") or (hasattr(values, "keys") and not isinstance(values, Mapping)):
        raise TypeError(
            f"{name} came as a {type(values).__name__}, whose labels may not follow its order; "
            "pass a list, an array or a dict"
        )


def finite(name: str, values: ArrayLike) -> Floats:
    """Return `values` as an array of finite floats."""
    try:
        array = np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of numbers, not {values!r:.80}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but one is {array[~np.isfinite(array)][0]}")
    return array


def as_rows(name: str, values: ArrayLike, slots: int | None) -> tuple[Floats, int]:
    """Return (K,) values as (1, K), or (s, K) values as they are, with the number of slots."""
    array = finite(name, values)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"{name} must have shape (items,) or (slots, items), not {array.shape}")
    if array.ndim == 2:
        if slots not in (None, len(array)):
            raise ValueError(f"{name} have {len(array)} rows for {slots} slots; give one a slot")
        slots = len(array)
    elif slots is None:
        raise TypeError(f"give slots with {name} of shape (items,): how many items a slate holds")
    slots = whole("slots", slots, 1)
    if slots > array.shape[-1]:
        raise ValueError(f"{slots} slots need at least as many items, not {array.shape[-1]}")
    return np.atleast_2d(array), slots


def feasible(name: str, rows: Floats, slots: int) -> Floats:
    """Return `rows` if they are the marginals of some distribution over slates."""
    with np.errstate(over="ignore", invalid="ignore"):
        demand, sums, totals = slots / len(rows), rows.sum(axis=1), rows.sum(axis=0)
    if rows.min() < -SLACK:
        raise ValueError(f"{name} must not be negative, but one is {rows.min():g}")
    if totals.max() > 1 + SLACK:
        raise ValueError(f"{name} give an item the chance {totals.max():g}; the most is 1")
    if (errors := np.abs(sums - demand)).max() > SLACK * demand:
        where = " in each slot" if len(rows) > 1 else ""
        raise ValueError(f"{name} must sum to {demand:g}{where}, not {sums[errors.argmax()]:.9g}")
    return np.maximum(rows, 0)
