"""The contexts of a log, kept compressed until they are asked for."""

import zlib
from typing import Any

import msgspec

BLOCK = 128  # contexts packed together: enough to compress well, few enough to unpack for one


class Contexts:
    """A list of JSON texts that gives each back parsed."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._tail: list[str] = []
        self._unpacked: tuple[int, list[bytes]] = (-1, [])

    def __len__(self) -> int:
        return len(self._blocks) * BLOCK + len(self._tail)

    def extend(self, texts: list[str]) -> None:
        texts = self._tail + texts
        whole = len(texts) - len(texts) % BLOCK
        for start in range(0, whole, BLOCK):
            # Valid JSON holds no NUL.
            self._blocks.append(zlib.compress("\0".join(texts[start : start + BLOCK]).encode(), 1))
        self._tail = texts[whole:]

    def __getitem__(self, place: int) -> Any:
        block, offset = divmod(place, BLOCK)
        if block == len(self._blocks):
            return msgspec.json.decode(self._tail[offset])
        held, texts = self._unpacked
        if held != block:
            texts = zlib.decompress(self._blocks[block]).split(b"\0")
            self._unpacked = block, texts
        return msgspec.json.decode(texts[offset])
