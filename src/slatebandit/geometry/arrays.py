"""The geometry on plain arrays: (K,) means subsets, and (s, K) means rankings."""

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.geometry.checks import as_rows, feasible, finite, whole
from slatebandit.geometry.decomposition import into_rankings, into_subsets
from slatebandit.geometry.plan import new_plan, play
from slatebandit.geometry.projection import new_solver, solve
from slatebandit.geometry.tree import new_tree, set_leaves
from slatebandit.jit import Floats, Ints

SMALLEST = 1e-304  # as a share of its row's largest weight; the scales reach its inverse


def project(weights: ArrayLike, slots: int | None = None) -> Floats:
    """Return the marginals that are nearest to `weights` in relative entropy.

    For (K,) weights they lie in [0, 1] and sum to `slots`. For (s, K) weights each row sums to 1
    and each column to at most 1. A weight of 0 stays 0.

    >>> project([8, 1, 1], slots=2)
    array([1. , 0.5, 0.5])
    >>> project([[4, 1, 1], [1, 2, 2]]).round(3)
    array([[0.667, 0.167, 0.167],
           [0.2  , 0.4  , 0.4  ]])
    """
    rows, slots = as_rows("weights", weights, slots)
    if rows.min() < 0:
        raise ValueError(f"weights must not be negative, but one is {rows.min():g}")
    held = rows > 0
    if (
        not held.all()
        and not _along(held, best_slate(held.reshape(np.shape(weights)), slots)).all()
    ):
        raise ValueError(f"no slate of {slots} has only positive weights; raise some above 0")
    rows = np.maximum(rows / rows.max(axis=1, keepdims=True), SMALLEST * held)
    tree, scale = new_tree(*rows.shape), np.ones(len(rows))
    set_leaves(tree, rows)
    if solve(tree, scale, scale * slots / len(rows), new_solver(len(rows), slots)) < 0:
        raise ValueError("these weights span too wide a range beside their zeros; raise the least")
    rows *= scale[:, None]
    return (rows / np.maximum(1, rows.sum(axis=0))).reshape(np.shape(weights))


def _along(rows: np.ndarray, slate: Ints) -> np.ndarray:
    return np.take_along_axis(rows, slate.reshape(len(rows), -1), axis=1)


def _marginals(marginals: ArrayLike) -> tuple[Floats, int]:
    array = finite("marginals", marginals)
    slots = max(1, round(np.clip(array, 0, 1).sum())) if array.ndim == 1 else None
    rows, slots = as_rows("marginals", array, slots)
    return feasible("marginals", rows, slots), slots


def sample(marginals: ArrayLike, n: int = 1, seed: int | np.random.Generator | None = None) -> Ints:
    """Return `n` independent slates, as an (n, s) array of items, with exactly these marginals.

    Only the marginals are promised, not how often two items meet. Subsets come in random order.

    >>> sorted(sample([1, 0, 1], seed=0)[0].tolist())
    [0, 2]
    """
    (rows, slots), rng = _marginals(marginals), np.random.default_rng(seed)
    order = rng.permutation(rows.shape[1])  # neighbours seldom meet, so they change with the seed
    plan = new_plan(rows[:, order], slots)
    slates = np.empty((whole("n", n, 0), slots), np.int64)
    play(plan, len(order), 0.0, int(rng.integers(2**63)), 0, slates, np.empty((n, 1, slots)))
    return order[slates]


def decompose(marginals: ArrayLike) -> tuple[Floats, Ints]:
    """Return weights (m,) that sum to 1 and slates (m, s), whose mixture has these marginals.

    There are at most K subsets, or K² rankings.

    >>> weights, slates = decompose([1, 0.25, 0.75])
    >>> weights.tolist(), slates.tolist()
    ([0.25, 0.75], [[0, 1], [0, 2]])
    """
    rows, slots = _marginals(marginals)
    return (into_subsets if len(rows) == 1 else into_rankings)(new_plan(rows, slots), rows.shape[1])


def best_of(values: Floats, count: int) -> Ints:
    """Return the places of the `count` largest values, the largest first."""
    top = np.argpartition(-values, count - 1)[:count]
    return top[np.lexsort((top, -values[top]))]


def best_slate(rewards: ArrayLike, slots: int | None = None) -> Ints:
    """Return the slate with the largest total reward: a subset best first, or a ranking by slot.

    >>> best_slate([3, -1, 5], slots=2)
    array([2, 0])
    >>> best_slate([[5, 4, 0], [5, 1, 0]])
    array([1, 0])
    """
    rows, slots = as_rows("rewards", rewards, slots)
    if len(rows) == 1:
        return best_of(rows[0], slots)
    from scipy.optimize import linear_sum_assignment  # slow to import

    return np.asarray(linear_sum_assignment(rows, maximize=True)[1], np.int64)
