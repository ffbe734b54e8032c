"""How steps shrink, with a horizon, past it, and without one.

A learner whose regret is at most A/η_T + B·Σ η_t takes the step η_t = √(A / (B·m_t)), which
would be the best fixed step for m_t rounds. m_t is the pace. A horizon of 0 stands for none.
"""

import math
from collections.abc import Iterator

from slatebandit.geometry.checks import whole


def as_horizon(horizon: object) -> int:
    """Return a user's horizon, with 0 for None."""
    return 0 if horizon is None else whole("horizon", horizon, 1)


def pace(horizon: int, t: int) -> int:
    """Return m_t for round t, counted from 1."""
    return horizon if t <= horizon else 2 * t - horizon


def cost(horizon: int, rounds: int) -> float:
    """Bound √m_T + Σ 1/√m_t, which is the regret in units of √(AB)."""
    if not whole("rounds", rounds, 0):
        return 0.0
    root = math.sqrt(pace(horizon, rounds))
    return root + (rounds / root if rounds <= horizon else root)


def stage_end(horizon: int, rounds: int) -> int:
    """Return the last round of the stage that follows `rounds`. Each end is twice the last."""
    first = horizon or 1
    return first << (rounds // first).bit_length()


def stages(horizon: int, rounds: int) -> Iterator[tuple[int, int]]:
    """Yield the pace and the length of each stage. A stage keeps the pace of its last round."""
    done, rounds = 0, whole("rounds", rounds, 0)
    while done < rounds:
        end = stage_end(horizon, done)
        yield pace(horizon, end), min(end, rounds) - done
        done = end
