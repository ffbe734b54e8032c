"""The textbook algorithms of online learning. They minimise losses; see docs/classic.md."""

from slatebandit.classic.bandit_gradient import BanditGradientDescent
from slatebandit.classic.domains import Ball, Box, ConvexSet, Simplex
from slatebandit.classic.exp3 import Exp3
from slatebandit.classic.gradient import OnlineGradientDescent
from slatebandit.classic.hedge import Hedge

__all__ = [
    "Ball",
    "BanditGradientDescent",
    "Box",
    "ConvexSet",
    "Exp3",
    "Hedge",
    "OnlineGradientDescent",
    "Simplex",
]
