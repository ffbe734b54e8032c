"""A command's progress, on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str, steps: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. The bar goes to stderr, on a terminal only."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task(description, total=steps)
        yield lambda: progress.advance(task)
