"""Checks of rewards, in each form that `learn` takes. Past here, NaN marks an unseen slot."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from slatebandit.dealing.catalog import as_ids, distinct
from slatebandit.geometry.checks import finite, unlabelled
from slatebandit.jit import Floats
from slatebandit.learners.problem import Problem
from slatebandit.slate import Id

Range = tuple[float, float]
Rewards = Sequence[float | None] | Mapping[Any, float | None] | np.ndarray
_NUMBER: Any = (float, int, np.bool_, Real, Decimal)


def as_range(reward_range: Any) -> Range:
    """Return a bandit's `reward_range` as two floats."""
    ends = list(reward_range) if isinstance(reward_range, Iterable) else []
    if len(ends) != 2 or not all(isinstance(end, _NUMBER) for end in ends):
        raise TypeError(f"reward_range must be two numbers (low, high), not {reward_range!r:.80}")
    if not (-1e300 < ends[0] < ends[1] < 1e300 and float(ends[1]) - float(ends[0]) > 1e-300):
        raise ValueError(f"reward_range must be finite, with low below high, not {ends!r:.80}")
    return float(ends[0]), float(ends[1])


def _checked(reward: Any, item: Id, limits: Range) -> float:
    if reward is None:
        return math.nan
    if not isinstance(reward, _NUMBER):
        raise TypeError(f"reward {reward!r:.80} for {item!r} must be a number, or None if unseen")
    if reward != reward:
        raise ValueError(f"reward nan for {item!r} is not a number; give 0, or None if unseen")
    if not limits[0] <= reward <= limits[1]:
        raise ValueError(
            f"reward {reward} for {item!r} is outside reward_range "
            f"({limits[0]:g}, {limits[1]:g}); set reward_range to the scale of your rewards"
        )
    return float(reward)


def by_slot(rewards: Any, items: Sequence[Id], limits: Range) -> list[float]:
    """Return one slate's rewards in slot order."""
    if type(rewards) is list and len(rewards) == len(items):
        low, high = limits
        try:
            for reward in rewards:
                if not low <= reward <= high:
                    break
            else:
                return rewards
        except (TypeError, ArithmeticError):  # None, or something that is named below
            pass
    if isinstance(rewards, np.ndarray):
        rewards = rewards.tolist()
    elif isinstance(rewards, Mapping):
        slots = {str(item): slot for slot, item in enumerate(items)}
        given, rewards = rewards, [0] * len(items)
        if len(given) < len(items) and not limits[0] <= 0 <= limits[1]:
            raise ValueError("an item left out earns 0, which is outside reward_range; give all")
        for item, reward in zip(
            distinct("rewards", as_ids("rewards", given)), given.values(), strict=True
        ):
            if str(item) not in slots:
                raise ValueError(f"{item!r} has a reward but is not on the slate {tuple(items)}")
            rewards[slots[str(item)]] = reward
    if type(rewards) is not list:
        unlabelled("rewards", rewards)
        if isinstance(rewards, str | bytes | Set) or not isinstance(rewards, Iterable):
            raise TypeError(
                f"rewards must be a list by slot or a mapping by item, not {rewards!r:.80}"
            )
        rewards = list(rewards)
    if len(rewards) != len(items):
        raise ValueError(f"{len(rewards)} rewards came for {len(items)} slots; give one a slot")
    return [_checked(reward, item, limits) for reward, item in zip(rewards, items, strict=True)]


def by_total(total: Any, items: Sequence[Id], limits: Range) -> list[float]:
    """Return one slate's total reward, spread evenly over its slots."""
    slots = len(items)
    if not isinstance(total, _NUMBER):
        raise TypeError(
            f"this algorithm learns from a slate's total; give one number, not {total!r:.80}"
        )
    if not limits[0] <= float(total) / slots <= limits[1]:
        low, high = (slots * limit for limit in limits)
        if not math.isclose(total, low) and not math.isclose(total, high):  # a rounded sum
            raise ValueError(
                f"total {total} is not from {low:g} to {high:g}, which is {slots} slots × "
                "reward_range; set reward_range to the scale of one slot's rewards"
            )
    return [float(total) / slots] * slots


def as_table(rewards: Any, problem: Problem) -> Floats:
    """Return every item's reward in every round as a (T, rows, K) array."""
    unlabelled("rewards", rewards)
    table = finite("rewards", rewards)
    shapes = {(problem.items,), (problem.rows, problem.items)}
    if table.shape[1:] not in shapes:
        raise ValueError(
            f"a round's rewards have shape {table.shape[1:]}, for {problem.items} items; give a "
            "row for each round and a column for each item"
        )
    for extreme in (table.min(), table.max()) if table.size else ():
        if not problem.low <= extreme <= problem.high:
            place = int(np.argwhere(table == extreme)[0, -1])
            _checked(extreme, f"place {place}", (problem.low, problem.high))
    return np.ascontiguousarray(table if table.ndim == 3 else table[:, None])


def by_round(rewards: Any, items: np.ndarray, limits: Range, totals: bool) -> Floats:
    """Return a batch's rewards as an (n, s) array."""
    if isinstance(rewards, Mapping | str) or not isinstance(rewards, Iterable):
        raise TypeError(f"a batch's rewards must be an array {items.shape}, not {rewards!r:.80}")
    unlabelled("rewards", rewards)
    if hasattr(rewards, "__array__") and not totals:
        rewards = np.asanyarray(rewards)
        if rewards.shape != items.shape:
            raise ValueError(
                f"rewards have shape {rewards.shape}; give {items.shape}, like the slates"
            )
        if type(rewards) is np.ndarray and rewards.dtype.kind in "biuf" and rewards.size:
            array = np.ascontiguousarray(rewards, float)
            if limits[0] <= array.min() and array.max() <= limits[1]:
                return array
    rows = list(rewards)
    if len(rows) != len(items):
        raise ValueError(f"{len(rows)} rows of rewards came for {len(items)} slates; give one each")
    check = by_total if totals else by_slot
    checked = [check(row, shown, limits) for row, shown in zip(rows, items.tolist(), strict=True)]
    return np.array(checked, float).reshape(items.shape)
