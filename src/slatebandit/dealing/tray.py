"""The buffer in which one round crosses to the kernels and back."""

import struct
from functools import partial

import numpy as np

from slatebandit.jit import Floats, Ints


class Tray:
    """A round's columns, propensities, advice and rewards, end to end.

    Kernels see them as a batch of one. Python packs and unpacks them with `struct`, several
    times faster than NumPy could.
    """

    def __init__(self, slots: int, advisers: int) -> None:
        layout = struct.Struct(f"{slots}q{(2 + advisers) * slots}d")
        buffer = self.buffer = bytearray(layout.size)
        self.advised = advisers * slots
        self.packed, self.unpack = layout.pack, partial(layout.unpack, buffer)
        self.shown = np.frombuffer(buffer, np.int64, slots).reshape(1, slots)
        floats = np.frombuffer(buffer, offset=8 * slots).reshape(1, -1, slots)
        self.chances, self.rewards = floats[:, :-1], floats[:, -1]

    def stacked(self, rounds: list[bytes]) -> tuple[Ints, Floats, Floats]:
        """Return `packed` rounds as a batch's slates, chances and rewards."""
        floats = np.frombuffer(b"".join(rounds)).reshape(len(rounds), -1, self.shown.size)
        return floats[:, 0].copy().view(np.int64), floats[:, 1:-1].copy(), floats[:, -1].copy()
