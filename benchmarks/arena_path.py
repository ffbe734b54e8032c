"""Loads the arena, whose path each benchmark takes as an argument."""

import runpy
from pathlib import Path
from types import SimpleNamespace


def load_arena(path: Path) -> SimpleNamespace:
    """Return the names that the arena's file defines."""
    return SimpleNamespace(**runpy.run_path(str(path)))
