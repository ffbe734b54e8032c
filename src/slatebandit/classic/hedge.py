"""Prediction with expert advice: every expert's loss is seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.classic import inputs
from slatebandit.classic.schedule import as_horizon, cost, pace
from slatebandit.jit import Floats, kernel, vector_kernel


@kernel
def _add(behind: Floats, losses: Floats) -> bool:
    """Add the losses and take off the leader's total, unless one is outside [0, 1]."""
    valid = True
    for expert in range(len(losses)):
        valid &= (losses[expert] >= 0) & (losses[expert] <= 1)
    if valid:
        # Floats from 0 up are ordered like their bits, and a minimum of integers is vectorised.
        bits = np.int64(2**63 - 1)
        for expert in range(len(losses)):
            behind[expert] += losses[expert]
            bits = min(bits, np.float64(behind[expert]).view(np.int64))
        least = np.int64(bits).view(np.float64)
        for expert in range(len(losses)):
            behind[expert] -= least
    return valid


@vector_kernel
def _normalise(weights: Floats) -> None:
    total = 0.0
    for expert in range(len(weights)):
        total += weights[expert]
    for expert in range(len(weights)):
        weights[expert] /= total


class Hedge:
    """Weigh each of `n` experts by exp(−η × its total loss). Losses lie in [0, 1].

    Freund and Schapire, "A decision-theoretic generalization of on-line learning and an
    application to boosting", 1997.

    Args:
        n: The number of experts.
        horizon: The number of rounds, if known. The learner goes on past it.

    >>> hedge = Hedge(3, horizon=100)
    >>> for _ in range(10):
    ...     hedge.update([0.0, 0.5, 1.0])
    >>> hedge.probabilities().round(3)
    array([0.782, 0.178, 0.04 ])
    >>> round(hedge.regret_bound(100), 2)
    7.41
    """

    def __init__(self, n: int, horizon: int | None = None) -> None:
        self.n, self._horizon = inputs.size(n), as_horizon(horizon)
        self.rounds = 0
        self._behind = np.zeros(self.n)  # total losses less the leader's, whose weight is so 1
        self._step = math.sqrt(8 * math.log(self.n))

    def probabilities(self) -> Floats:
        """Return each expert's share of this round."""
        eta = self._step / math.sqrt(pace(self._horizon, self.rounds + 1))
        weights = np.exp(self._behind * -eta)
        _normalise(weights)
        return weights

    def update(self, losses: ArrayLike) -> None:
        """Learn every expert's loss in this round."""
        losses = inputs.vector("losses", losses, self.n)
        if not _add(self._behind, losses):
            expert = np.argmin((losses >= 0) & (losses <= 1))
            raise ValueError(
                f"loss {losses[expert]} of expert {expert} is outside [0, 1]; rescale your losses"
            )
        self.rounds += 1

    def regret_bound(self, rounds: int) -> float:
        """Bound Σ probabilities·losses less the best expert's total, on any sequence."""
        return math.sqrt(math.log(self.n) / 8) * cost(self._horizon, rounds)
