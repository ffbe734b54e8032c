"""The buffer in which one round crosses to the kernels and back."""

import struct
from functools import partial

import numpy as np


class Tray:
    """A round's columns, propensities, advice and rewards, end to end.

    Kernels see them as a batch of one. Python packs and unpacks them with `struct`, several
    times faster than NumPy could.
    """

    def __init__(self, slots: int, advisers: int) -> None:
        layout = struct.Struct(f"{slots}q{(2 + advisers) * slots}d")
        buffer, self.advised = bytearray(layout.size), advisers * slots
        self.pack, self.unpack = (
            partial(layout.pack_into, buffer, 0),
            partial(layout.unpack, buffer),
        )
        self.shown = np.frombuffer(buffer, np.int64, slots).reshape(1, slots)
        floats = np.frombuffer(buffer, offset=8 * slots).reshape(1, -1, slots)
        self.chances, self.rewards = floats[:, :-1], floats[:, -1]
