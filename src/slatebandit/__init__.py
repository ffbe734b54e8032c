"""Decide which s of K items to show, learn from the rewards, and keep a guarantee."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slatebandit import classic as classic
    from slatebandit import geometry as geometry
    from slatebandit.bandit import SlateBandit as SlateBandit
    from slatebandit.dealing.policies import ByScores as ByScores
    from slatebandit.estimates import Estimates as Estimates
    from slatebandit.evaluation.scoring import evaluate as evaluate
    from slatebandit.evaluation.scoring import evaluate_all as evaluate_all
    from slatebandit.learners.auto import Auto as Auto
    from slatebandit.learners.comband import ComBand as ComBand
    from slatebandit.learners.implicit import MWIX as MWIX
    from slatebandit.learners.paper import MW as MW
    from slatebandit.learners.share import MWShare as MWShare
    from slatebandit.logs.log import Log as Log
    from slatebandit.logs.reading import read_log as read_log
    from slatebandit.logs.writing import LogWriter as LogWriter
    from slatebandit.replay.curves import Curves as Curves
    from slatebandit.replay.curves import History as History
    from slatebandit.replay.curves import play as play
    from slatebandit.slate import Slate as Slate
    from slatebandit.slate import Slates as Slates
    from slatebandit.window import Window as Window

# Loaded at first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "Auto": "learners.auto",
    "ComBand": "learners.comband",
    "Curves": "replay.curves",
    "ByScores": "dealing.policies",
    "Estimates": "estimates",
    "History": "replay.curves",
    "Log": "logs.log",
    "LogWriter": "logs.writing",
    "MW": "learners.paper",
    "MWIX": "learners.implicit",
    "MWShare": "learners.share",
    "Slate": "slate",
    "SlateBandit": "bandit",
    "Slates": "slate",
    "Window": "window",
    "classic": "classic",
    "evaluate": "evaluation.scoring",
    "evaluate_all": "evaluation.scoring",
    "geometry": "geometry",
    "play": "replay.curves",
    "read_log": "logs.reading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'slatebandit' has no attribute {name!r}")
    home = importlib.import_module(f"slatebandit.{_HOMES[name]}")
    return home if _HOMES[name] == name else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
