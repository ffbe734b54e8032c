"""Reward over time, laid out for an SVG. Matplotlib would hold up requests while it drew."""

import math
from collections import defaultdict
from typing import NamedTuple

from slatebandit.service.progress import Progress

MOST_POINTS = 80


class Curve(NamedTuple):
    """A line in a square of side 100, with y downwards.

    Attributes:
        path: SVG path data, broken where no round was seen.
        levels: The y and the value of each grid line.
        baseline: The y of the value given for comparison.
        start: The time at the left edge.
        end: The time at the right edge.
    """

    path: str
    levels: list[tuple[float, float]]
    baseline: float | None
    start: float
    end: float


def curve_of(progress: Progress, baseline: float | None) -> Curve | None:
    """Return the mean reward of a slot over time, or None if no slot has been seen."""
    buckets, fine = [bucket for bucket in progress.buckets if bucket.slots], progress.bucket_seconds
    if not buckets:
        return None
    start, end = buckets[0].start, buckets[-1].start + fine
    width = fine * math.ceil((end - start) / fine / MOST_POINTS)
    rewards, slots = defaultdict[int, float](float), defaultdict[int, int](int)
    for bucket in buckets:
        step = int((bucket.start - start) // width)
        rewards[step] += bucket.reward
        slots[step] += bucket.slots
    means = {step: rewards[step] / slots[step] for step in slots}
    values = [0, baseline or 0, *means.values()]
    levels = round_levels(min(values), max(values))

    def y(value: float) -> float:
        return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)

    last = max(means)
    path = "".join(
        # A line of no length still shows, as a dot.
        f"{'L' if step - 1 in means else 'M'}{100 * step / last if last else 100:.2f} {y(mean)}h0"
        for step, mean in means.items()
    )
    grid = [(y(level), level) for level in levels]
    return Curve(path, grid, None if baseline is None else y(baseline), start, end)


def round_levels(low: float, high: float) -> list[float]:
    """Return a few evenly spaced round numbers that span a range.

    >>> round_levels(-3, 17)
    [-5, 0, 5, 10, 15, 20]
    """
    if high - low < 1e-300:
        return [0, 1]
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if 5 * unit * size >= high - low)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
