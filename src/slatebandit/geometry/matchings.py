"""Birkhoff's decomposition of a small slots × bins matrix, carried only as far as draws need."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slatebandit.jit import Floats, Ints, kernel


class Matchings(NamedTuple):
    """A doubly stochastic matrix, as the matchings found so far and what is left of it."""

    rest: Floats  # (bins, bins); rows past the slots are slack
    bins: Ints  # (1,) how many rows and columns of `rest` are in use
    found: Ints  # (1,) how many matchings are known
    terms: NDArray[np.int16]  # (most, slots) each slot's bin
    ends: Floats  # (most + 1,) matching k has the weight ends[k + 1] − ends[k]
    bin_of: Ints  # (bins,) the current matching by row, or −1
    row_of: Ints  # (bins,) and by bin
    reached_by: Ints
    queue: Ints


def new_matchings(slots: int, bins: int) -> Matchings:
    """Return room for a decomposition. Each matching empties an entry, which bounds their count."""
    most = (slots + 5) * bins
    bin_of, row_of, reached_by, queue = np.zeros((4, bins), np.int64)
    terms, ends = np.zeros((most, slots), np.int16), np.zeros(most + 1)
    rest, counts = np.zeros((bins, bins)), np.zeros((2, 1), np.int64)
    return Matchings(rest, counts[0], counts[1], terms, ends, bin_of, row_of, reached_by, queue)


@kernel
def add_slack(rest: Floats, first: int, last: int, row: int, count: int) -> int:
    """Add `count` rows from `row` that fill up bins `first` to `last` − 1; return the next row.

    Every matching gives each such row one of these bins, so the slots get at most the others.
    """
    for slack in range(row, row + count):
        for column in range(len(rest)):
            rest[slack, column] = 0.0
    slack, room = row, 1.0
    for column in range(first, last):
        missing = 1.0
        for above in range(row):
            missing -= rest[above, column]
        while missing > 0 and slack < row + count:
            rest[slack, column] = share = min(missing, room)
            missing -= share
            room -= share
            if room <= 0:
                slack, room = slack + 1, 1.0
    return row + count


@kernel
def start(matchings: Matchings, rows: int, bins: int) -> None:
    """Begin on the matrix in the first `rows` of `rest`, once slack rows have made it square."""
    add_slack(matchings.rest, 0 * bins, bins, rows, bins - rows)
    matchings.bins[0], matchings.found[0] = bins, 0
    for column in range(bins):
        matchings.bin_of[column] = matchings.row_of[column] = -1


@kernel
def _augment(matchings: Matchings, free: int) -> bool:
    """Match row `free` along a shortest alternating path, if there is one."""
    reached_by, queue = matchings.reached_by, matchings.queue
    for column in range(matchings.bins[0]):
        reached_by[column] = -1
    queue[0], head, tail = free, 0, 1
    while head < tail:
        row = queue[head]
        head += 1
        for column in range(matchings.bins[0]):
            if reached_by[column] < 0 and matchings.rest[row, column] > 0:
                reached_by[column] = row
                if matchings.row_of[column] < 0:
                    while column >= 0:
                        row = matchings.row_of[column] = reached_by[column]
                        matchings.bin_of[row], column = column, matchings.bin_of[row]
                    return True
                queue[tail] = matchings.row_of[column]
                tail += 1
    return False


@kernel
def _extend(matchings: Matchings) -> bool:
    """Take one more matching out of the matrix; say whether there was one."""
    rest, bin_of, term = matchings.rest, matchings.bin_of, matchings.found[0]
    for row in range(matchings.bins[0]):
        if bin_of[row] < 0 and not _augment(matchings, row):
            return False
    weight = 1.0
    for row in range(matchings.bins[0]):
        weight = min(weight, rest[row, bin_of[row]])
    for slot in range(matchings.terms.shape[1]):
        matchings.terms[term, slot] = bin_of[slot]
    matchings.ends[term + 1] = matchings.ends[term] + weight
    matchings.found[0] += 1
    for row in range(matchings.bins[0]):
        rest[row, bin_of[row]] -= weight
        if rest[row, bin_of[row]] <= 0:
            matchings.row_of[bin_of[row]] = -1
            bin_of[row] = -1
    return True


@kernel
def pick(matchings: Matchings, position: float) -> int:
    """Return the matching at `position` in [0, 1); the last one takes what rounding left over."""
    while matchings.ends[matchings.found[0]] <= position and _extend(matchings):
        pass
    term, span = 0, matchings.found[0]
    while span > 1:
        half = span // 2
        term += half * (matchings.ends[term + half] <= position)
        span -= half
    return term
