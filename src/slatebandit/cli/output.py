"""Where a command's work goes: files that appear whole, and progress on a terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: Path, *, source: Path | None) -> None:
    """Refuse, before any long work, a path that `write_whole` could not or should not replace."""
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


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a failure leaves what was there."""
    path = path.resolve()
    draft = path.with_name(f".slatebandit-{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def progress_bar(description: str, steps: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. The bar goes to stderr, on a terminal only."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task(description, total=steps)
        yield lambda: progress.advance(task)
