"""Hashes that name rounds. Models store them, so they must never change."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slatebandit.jit import Ints, kernel

Hashes = NDArray[np.uint64]


@kernel
def _mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """Fold a value into a hash, with the finaliser of SplitMix64."""
    z = (state ^ value) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _hash_pieces(data: NDArray[np.uint8], ends: Ints, hashes: Hashes) -> None:
    start = 0
    for piece, end in enumerate(ends):
        state = _mix(np.uint64(0), np.uint64(end - start))
        for byte in data[start:end]:
            state = _mix(state, np.uint64(byte))
        hashes[piece], start = state, end


def hash_texts(texts: pl.Series) -> Hashes:
    """Hash each text's UTF-8 bytes. Polars' own hash differs between its releases."""
    data = np.frombuffer(texts.str.join("").item().encode(), np.uint8)
    hashes = np.empty(len(texts), np.uint64)
    _hash_pieces(data, np.cumsum(texts.str.len_bytes().to_numpy(), dtype=np.int64), hashes)
    return hashes


def slate_ids(stream: str, numbers: Ints) -> pl.Series:
    """Return the ids of a stream's slates, as they stand in a log."""
    return f"{stream}-" + pl.Series(numbers).cast(pl.String)


@kernel
def fold_times(hashes: Hashes, times: Ints, step: int) -> None:
    """Fold each round's time, in whole steps, into its hash."""
    for t in range(len(hashes)):
        hashes[t] = _mix(hashes[t], np.uint64(times[t] // step))


@kernel
def fold_slates(hashes: Hashes, starts: Ints, item: NDArray[np.int32], names: Hashes) -> None:
    """Fold each round's items, in slot order, into its hash."""
    for t in range(len(hashes)):
        hashes[t] = _mix(hashes[t], np.uint64(0))  # or round 1 with item 2 is round 2 with item 1
        for row in range(starts[t], starts[t + 1]):
            hashes[t] = _mix(hashes[t], names[item[row]])
