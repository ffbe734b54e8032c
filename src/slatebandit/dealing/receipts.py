"""Which slates have been learnt, in bounded memory."""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from slatebandit.jit import Ints

MEMORY = 10_000_000  # a slate can be learnt until this many later ones have been drawn
PAGE = 1024  # slates to a page of bits


class Receipts:
    """One bit for each recent slate, in pages that exist once a slate of theirs is learnt."""

    def __init__(self) -> None:
        self.pages: dict[tuple[str, int], int] = {}
        self._swept = 0

    def holds(self, stream: str, number: int) -> bool:
        """Say whether a slate is known to have been learnt."""
        return bool(self.pages.get((stream, number // PAGE), 0) >> number % PAGE & 1)

    def packed(self) -> tuple[list[tuple[str, int]], np.ndarray]:
        """Return the pages' keys, and their bits as one array of bytes."""
        bits = b"".join(page.to_bytes(PAGE // 8, "little") for page in self.pages.values())
        return list(self.pages), np.frombuffer(bits, np.uint8).reshape(-1, PAGE // 8)

    def numbers(self) -> Iterator[tuple[str, Ints]]:
        """Yield the slates learnt, as a stream and some of its numbers."""
        keys, bits = self.packed()
        for stream, places in groupby(range(len(keys)), lambda place: keys[place][0]):
            while some := list(islice(places, 256)):
                row, bit = np.unpackbits(bits[some], axis=1, bitorder="little").nonzero()
                yield stream, PAGE * np.array([keys[place][1] for place in some])[row] + bit

    def unpack(self, keys: list[tuple[str, int]], bits: np.ndarray) -> None:
        """Take the pages that `packed` returned."""
        for (stream, page), held in zip(keys, bits, strict=True):
            self.pages[stream, page] = int.from_bytes(held.tobytes(), "little")

    def stamp(self, stream: str, number: int, drawn: int) -> None:
        """Record a slate as learnt, or refuse it; `drawn` is the next slate's number."""
        key, bit = (stream, number // PAGE), 1 << number % PAGE
        held = self.pages.get(key)
        if held and not held & bit and drawn - number <= MEMORY:
            self.pages[key] = held | bit
        else:
            self.stamp_many(stream, range(number, number + 1), drawn)

    def stamp_many(self, stream: str, numbers: range, drawn: int) -> None:
        """Record consecutive slates as learnt, or refuse them all."""
        if drawn - numbers.start > MEMORY:
            raise ValueError(
                f"slate {stream}-{numbers.start} is too old to learn from: {MEMORY:,} later ones "
                "have been drawn; drop its rewards"
            )
        stamped = {}
        for base in range(numbers.start // PAGE * PAGE, numbers.stop, PAGE):
            bits = (1 << min(numbers.stop - base, PAGE)) - (1 << max(numbers.start - base, 0))
            held = self.pages.get((stream, base // PAGE), 0)
            if held & bits:
                raise ValueError(
                    f"slate {stream}-{base + (held & bits).bit_length() - 1} was learnt already; "
                    "call learn once for each slate, with all of its rewards"
                )
            stamped[stream, base // PAGE] = held | bits
        self.pages.update(stamped)
        if drawn - self._swept > MEMORY // 16:
            oldest, self._swept = (drawn - MEMORY) // PAGE, drawn
            self.pages = {key: bits for key, bits in self.pages.items() if key[1] >= oldest}
