"""Files that appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_writable(path: Path, *, source: Path | None = None) -> None:
    """Refuse a path that `replacing` could not or should not replace."""
    folder = path.resolve().parent
    if not folder.is_dir():
        cause = f"there is no folder {folder}"
    elif path.exists() and not path.is_file():
        cause = "it is not an ordinary file"
    elif path.exists() and source and source.exists() and path.samefile(source):
        cause = "it is the input"
    elif not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()):
        cause = "permission is denied"
    else:
        return
    raise ValueError(f"cannot write {path}: {cause}; name another file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` in one step, once it is whole and on the disk.

    A link is followed, and an existing file's permissions are kept.
    """
    check_writable(path)
    path = path.resolve()
    draft = path.with_name(f".slatebandit-{secrets.token_hex(8)}.tmp")
    kept = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    mode = 0o666 if kept is None else 0o600  # a private file's draft is never open to others
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if kept is not None:
                draft.chmod(kept)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the new name lasts only once its folder is on the disk too
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_whole(path: Path, text: str) -> None:
    """Replace `path` with `text`, so that a failure leaves what was there."""
    with replacing(path) as file:
        file.write(text.encode())
