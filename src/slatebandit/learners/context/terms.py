"""From packed features to the terms of a linear model, scaled by a census of those seen so far."""

from math import asinh, floor, log, sqrt
from typing import Any, NamedTuple

import numpy as np

from slatebandit.features import CATEGORY, COORDINATE
from slatebandit.jit import Floats, Ints, kernel

# A term's group is its field and view. A group shares one prior; a number has three views.
TERM = np.dtype(
    [
        ("key", "i8"),
        ("value", "f8"),
        ("count", "f4"),
        ("group", "i2"),
        ("likeness", "i2"),
        ("members", "f8"),
    ]
)
VIEWS = 3
GROUPS = 48  # on each side; the fields that come later share the group after these
COMMON, OWN, LIKENESS = GROUPS + 1, GROUPS + 2, GROUPS + 3  # the groups that need no field
PLACES = 1 << 12  # at which the context and an item can be alike
BINS = 2.5  # to a standard deviation
ONE_OFF = 1.5  # a set's member that was seen this often has half the weight of its rarity
# In a text the common members say least. In a short set, of tags say, they say as much as any.
TEXT = 24  # the members from which a set counts as a text
SLIGHT = 0.5  # a text loses the members whose square is under this share of the mean
RECENT = 0.02  # the weight of the latest set in the usual size
FARTHEST = 3.0  # in standard deviations


class Census(NamedTuple):
    """What one side's features have been like."""

    groups: Ints  # (GROUPS,) each group's key, or 0
    members: Floats  # (GROUPS + 1,) the usual size of each group's sets
    numbers: Ints  # each number's key, or 0
    moments: Floats  # (numbers + 1, 3) count, mean and summed squared deviation, of asinh
    counts: Floats  # by hashed key; entry 0 counts the contexts or items themselves


def new_census() -> Census:
    """Return a census of nothing."""
    numbers = 1 << 11
    groups = np.zeros(GROUPS, np.int64), np.zeros(GROUPS + 1)
    return Census(
        *groups, np.zeros(numbers, np.int64), np.zeros((numbers + 1, 3)), np.zeros(1 << 16)
    )


@kernel
def scramble(key: int) -> int:
    """Return a positive hash of 61 bits, so that two may be added."""
    bits = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64((bits ^ bits >> np.uint64(32)) >> np.uint64(3)) | 1  # type: ignore[return-value]


@kernel
def _place(keys: Ints, key: int, admit: bool) -> int:
    """Return a key's index, or `len(keys)` if it has none and gets none."""
    index = (key >> 32) * len(keys) >> 29
    for _ in range(GROUPS):
        if keys[index] == 0 and admit:
            keys[index] = key
        if keys[index] == key:
            return index
        if keys[index] == 0:
            break
        index = index + 1 if index + 1 < len(keys) else 0
    return len(keys)


@kernel
def _standardised(census: Census, key: int, value: float, admit: bool) -> float:
    """Return a number in standard deviations. Under asinh, no outlier or long tail swamps it."""
    moments, value = census.moments[_place(census.numbers, key, admit)], asinh(value)
    count, gap = moments[0] + 1, value - moments[1]
    deviation = gap - gap / count
    squares = moments[2] + gap * deviation
    if admit:
        moments[0], moments[1], moments[2] = count, value - deviation, squares
    return min(max(deviation / sqrt(squares / count + 1e-300), -FARTHEST), FARTHEST)


@kernel
def _normalise(terms: np.ndarray, squares: float) -> int:
    """Give a set the length 1, without the members that say little; return how many are left."""
    least, size, kept = SLIGHT * squares / len(terms) * (len(terms) >= TEXT), 0, 0.0
    for index in range(len(terms)):
        if terms[index].value ** 2 >= least:
            terms[size] = terms[index]
            size, kept = size + 1, kept + terms[size].value ** 2
    for index in range(size):
        terms[index].value /= sqrt(kept)
    return size


@kernel
def expand(census: Census, records: np.ndarray, terms: np.ndarray, admit: bool) -> int:
    """Fill `terms`, group by group, and return their number; `admit` adds them to the census.

    A set has length 1, with rare members weighted up; a vector has length 1 on average. A number
    gives a slope, a bin and, if it is whole, a category: the priors find out which of them matter.
    """
    field: Any  # these two are NumPy's integers, which kernels take as plain ones
    member: Any
    counts, size, start = census.counts, 0, 0
    counts[0] += admit
    while start < len(records):
        field, stop = np.int64(records[start].field), start + 1
        while stop < len(records) and records[stop].field == field:
            stop += 1
        kind, first, squares, z = field & 3, size, 0.0, 0.0
        for view in range(1 if kind in (CATEGORY, COORDINATE) else VIEWS):
            if view == 2 and np.floor(records[start].value) != records[start].value:
                break
            name = scramble(field * VIEWS + view)
            group = _place(census.groups, name, admit)
            usual = census.members[group] or float(stop - start)
            if admit:
                census.members[group] = usual + RECENT * (stop - start - usual)
            for record in records[start:stop]:
                member, term = np.int64(record.member), terms[size]
                if view == 1:
                    member = floor(BINS * z)
                elif view == 2:
                    member = np.int64(record.value % 2.0**53)
                key = scramble(name + member)
                counter = max(1, key >> 45)
                counts[counter] += admit
                count, value = counts[counter] + (not admit), 1.0
                if kind != CATEGORY and view == 0:
                    z = _standardised(census, key, record.value, admit)
                    value = z / sqrt(stop - start)
                elif stop - start > 1:
                    rarity = log(1 + (counts[0] + (not admit)) / count)
                    value = rarity ** min(1.0, usual / TEXT) * count / (count + ONE_OFF)
                    squares += value * value
                term.key, term.value, term.count, term.group = key, value, count, group
                term.likeness = (member + 1) % PLACES if kind in (CATEGORY, COORDINATE) else 0
                term.members = usual if kind == CATEGORY else 0.0
                size += 1
        if kind == CATEGORY and squares > 0:
            size = first + _normalise(terms[first:size], squares)
        start = stop
    return size
