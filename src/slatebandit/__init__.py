"""Decide which s of K items to show, learn from the rewards, and keep a guarantee."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slatebandit.bandit import SlateBandit
    from slatebandit.slate import Slate, Slates

__all__ = ["Slate", "SlateBandit", "Slates"]

# Loaded at first use, so that the command line starts without NumPy and Numba.
_HOMES = {"Slate": "slate", "SlateBandit": "bandit", "Slates": "slate"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'slatebandit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"slatebandit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
