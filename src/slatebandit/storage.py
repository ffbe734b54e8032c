"""The saved file: JSON settings and raw arrays, each under a checksum, and no code.

The layout is in docs/storage.md. Every format starts with the same 32 bytes, so that any release
can tell a newer file from a damaged one.
"""

import json
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from slatebandit.atomic import replacing

FORMAT = 1
Place = str | os.PathLike[str] | BinaryIO
Snapshot = tuple[dict[str, Any], dict[str, np.ndarray]]

MAGIC = b"slatebandit\0"
_START = struct.Struct("<12sIQI")  # magic, format, the header's length and its checksum
_CHECKSUM = struct.Struct("<I")


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _check_stream(place: object, method: str) -> None:
    if not hasattr(place, method) or hasattr(place, "encoding"):
        raise TypeError(f"give a path, or a file opened in binary mode, not {place!r:.80}")


def write(target: Place, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write one file. A path is replaced in one step; an open file is only written to.

    Args:
        target: A path, or a binary file.
        settings: JSON data, so tuples come back as lists and all keys as text.
        arrays: Arrays that hold no Python objects. They come back in C order.
    """
    if isinstance(target, str | os.PathLike):
        with replacing(Path(target)) as file:
            write(file, settings, arrays)
        return
    _check_stream(target, "write")
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise TypeError(f"array {name!r} holds Python objects, which a file cannot keep")
    listed = [(name, dtype_to_descr(array.dtype), array.shape) for name, array in arrays.items()]
    # Ids may be any int or str. msgspec refuses lone surrogates, and \u escapes would join pairs.
    text = json.dumps(
        {"settings": settings, "arrays": listed}, ensure_ascii=False, separators=(",", ":")
    )
    header = text.encode(errors="surrogatepass")
    start = _START.pack(MAGIC, FORMAT, len(header), crc32(header))
    target.write(start + _CHECKSUM.pack(crc32(start)))
    target.write(header)
    checksum = 0
    for data in map(_bytes_of, arrays.values()):
        checksum = crc32(data, checksum)
        target.write(data)
    target.write(_CHECKSUM.pack(checksum))


def read(source: Place) -> Snapshot:
    """Return the settings and the arrays that `write` was given. The arrays are writable."""
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return read(file)
    _check_stream(source, "readinto")
    stream: Any = source
    name = getattr(source, "name", "the file")

    def damaged(how: str) -> ValueError:
        return ValueError(f"{name} is damaged: {how}; load a backup, or copy it again")

    def fill(data: memoryview) -> memoryview:
        rest = data
        while rest:
            if not (count := stream.readinto(rest)):
                raise damaged("it is truncated")
            rest = rest[count:]
        return data

    def take(size: int) -> bytes:
        return bytes(fill(memoryview(bytearray(size))))

    def verify(found: int, expected: bytes) -> None:
        if _CHECKSUM.pack(found) != expected:
            raise damaged("it was altered after it was saved")

    if any(take(1)[0] != byte for byte in MAGIC):
        raise ValueError(f"{name} is not a slatebandit file; give one that save() wrote")
    start = MAGIC + take(_START.size - len(MAGIC))
    verify(crc32(start), take(_CHECKSUM.size))
    _, version, length, expected = _START.unpack(start)
    if version > FORMAT:
        raise ValueError(
            f"{name} has format {version}, which is newer than the {FORMAT} that this release "
            "reads; upgrade slatebandit"
        )
    text = take(length)
    verify(crc32(text), _CHECKSUM.pack(expected))
    header = json.loads(text.decode(errors="surrogatepass"))
    arrays, checksum = {}, 0
    for key, description, shape in header["arrays"]:
        dtype = descr_to_dtype(description)
        if dtype.hasobject:  # its bytes would be taken for addresses
            raise damaged(f"array {key!r} claims to hold Python objects")
        arrays[key] = np.empty(shape, dtype)
        checksum = crc32(fill(_bytes_of(arrays[key])), checksum)
    verify(checksum, take(_CHECKSUM.size))
    if stream.read(1):
        raise damaged("it was altered, and goes on past its end")
    return header["settings"], arrays
