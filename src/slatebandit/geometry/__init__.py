"""Subsets and rankings: project onto them, sample them, decompose into them, find the best."""

from slatebandit.geometry.arrays import best_slate, decompose, project, sample

__all__ = ["best_slate", "decompose", "project", "sample"]
