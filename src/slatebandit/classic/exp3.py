"""The multi-armed bandit: only the loss of the arm drawn is seen."""

import math

import numpy as np

from slatebandit.classic import inputs
from slatebandit.classic.schedule import as_horizon, pace, stage_end, stages
from slatebandit.geometry.chance import uniform
from slatebandit.geometry.checks import whole
from slatebandit.geometry.tree import assign, leaves, locate, new_tree, rebuild
from slatebandit.jit import Floats, Ints, kernel

MEMORY = 100_000  # a draw can be learnt until this many later ones have been made
FADED = 1e-100  # weights only fall; when their sum is below this, they are worked out afresh


class Arm(int):
    """An arm's index that remembers which draw gave it."""

    draw: int


@kernel
def _draw(tree: Floats, key: int, draw: int, position: Floats, found: Ints) -> tuple[int, float]:
    """Return an arm and its propensity."""
    position[0] = uniform(key, draw) * tree[1, 0]
    locate(tree, found[1:], position, found[:1])  # found[1] is the row, 0
    return found[0], tree[len(tree) // 2 + found[0], 0] / tree[1, 0]


@kernel
def _charge(tree: Floats, behind: Floats, eta: float, arm: int, estimate: float) -> bool:
    """Add to an arm's estimated loss, and say whether the weights have faded."""
    behind[arm] += estimate
    assign(tree, len(tree) // 2 + arm, 0, math.exp(-eta * behind[arm]))
    return tree[1, 0] < FADED


class Exp3:
    """Hedge on the estimates loss/propensity, in O(log n) a round. Losses lie in [0, 1].

    Auer, Cesa-Bianchi, Freund and Schapire, "The nonstochastic multiarmed bandit problem", 2002.
    This is the form with losses, which needs no uniform mixing.

    Args:
        n: The number of arms.
        horizon: The number of rounds, if known. The learner goes on past it.
        seed: Makes the draws repeatable.

    >>> exp3 = Exp3(3, horizon=1000, seed=0)
    >>> for _ in range(1000):
    ...     arm = exp3.choose()
    ...     exp3.update(arm, [0.6, 0.4, 0.6][arm])
    >>> int(exp3.probabilities().argmax())
    1
    >>> round(exp3.regret_bound(1000), 1)
    81.2
    """

    def __init__(self, n: int, horizon: int | None = None, seed: int | None = None) -> None:
        self.n, self._horizon = inputs.size(n), as_horizon(horizon)
        self._key = int(inputs.generator(seed).integers(2**63))
        self.rounds = self._draws = 0
        self._waiting: dict[int, tuple[int, float]] = {}  # draw: its arm and propensity
        self._behind = np.zeros(self.n)  # estimated total losses, less a common amount
        self._tree = new_tree(1, self.n)
        self._position, self._found = np.zeros(1), np.zeros(2, np.int64)
        self._reweigh()

    def probabilities(self) -> Floats:
        """Return each arm's chance in the next draw."""
        return leaves(self._tree)[0, : self.n] / self._tree[1, 0]

    def choose(self) -> int:
        """Draw an arm. Hand this very value to `update`, at once or later, in any order."""
        draw, waiting = self._draws, self._waiting
        waiting[draw] = drawn = _draw(self._tree, self._key, draw, self._position, self._found)
        waiting.pop(draw - MEMORY, None)
        self._draws = draw + 1
        arm = Arm(drawn[0])
        arm.draw = draw
        return arm

    def update(self, arm: int, loss: float) -> None:
        """Learn the loss of one draw, weighted by the propensity that the arm had then."""
        loss = inputs.number("loss", loss, 0.0, 1.0, "rescale your losses")
        draw = arm.draw if type(arm) is Arm else self._draw_of(arm)
        index, propensity = self._waiting.get(draw, (-1, 0.0))
        if index != arm:
            raise ValueError(
                f"arm {arm} awaits no loss: call update once for each choose of this learner, "
                f"within {MEMORY:,} draws"
            )
        del self._waiting[draw]
        self.rounds += 1
        faded = _charge(self._tree, self._behind, self._eta, index, loss / propensity)
        if faded or self.rounds == self._end:
            self._reweigh()

    def regret_bound(self, rounds: int) -> float:
        """Bound the expected regret to any one arm, if each loss comes before the next draw."""
        root = steps = 0.0
        for held, length in stages(self._horizon, rounds):
            root = math.sqrt(held)
            steps += length / root
        return math.sqrt(self.n * math.log(self.n) / 2) * (root + steps)

    def _draw_of(self, arm: object) -> int:
        """Return the waiting draw that a bare index stands for, or -1."""
        index = whole("arm", arm, 0, self.n - 1)
        draws = {chance: draw for draw, (drawn, chance) in self._waiting.items() if drawn == index}
        if len(draws) > 1:
            raise ValueError(
                f"arm {index} awaits losses from draws with different propensities; "
                "pass the very value that choose returned, which tells them apart"
            )
        return max(draws.values(), default=-1)

    def _reweigh(self) -> None:
        """Take the stage's η, and every weight afresh with the leader's at 1."""
        self._end = stage_end(self._horizon, self.rounds)
        self._eta = math.sqrt(2 * math.log(self.n) / (self.n * pace(self._horizon, self._end)))
        self._behind -= self._behind.min()
        leaves(self._tree)[0, : self.n] = np.exp(-self._eta * self._behind)
        rebuild(self._tree, self.n)
