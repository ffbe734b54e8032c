"""Random numbers that depend on a seed and a position alone (SplitMix64)."""

import numpy as np

from slatebandit.jit import Flags, Ints, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def branch(seed: int, position: int) -> int:
    """Return the seed at `position` in the sequence that `seed` starts."""
    z = np.uint64(seed) + np.uint64(position + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def uniform(seed: int, position: int) -> float:
    """Return a number in [0, 1)."""
    return (branch(seed, position) & (2**53 - 1)) * 2.0**-53


@kernel
def shuffle(slate: Ints, seed: int) -> None:
    """Put `slate` in a uniformly random order."""
    for slot in range(1, len(slate)):
        other = int(uniform(seed, slot) * (slot + 1))
        slate[slot], slate[other] = slate[other], slate[slot]


@kernel
def draw_uniform(items: int, taken: Flags, seed: int, slate: Ints) -> None:
    """Fill `slate` with distinct items that are not `taken`, each order as likely as another."""
    slot = tries = 0
    while slot < len(slate):
        item = int(uniform(seed, tries) * items)
        tries += 1
        if not taken[item]:
            taken[item] = True
            slate[slot] = item
            slot += 1
    for slot in range(len(slate)):
        taken[slate[slot]] = False
