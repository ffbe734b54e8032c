"""The constants of Kale, Reyzin and Schapire's algorithms, and the bound that they earn.

docs/paper.md has the proofs.
"""

import math
from dataclasses import dataclass

from slatebandit.learners.mw import Rates
from slatebandit.learners.problem import Problem


@dataclass(frozen=True)
class MW:
    """Figures 2 to 5 of *Non-Stochastic Bandit Slate Problems* (NIPS 2010)."""

    def first_horizon(self, problem: Problem, horizon: int | None) -> float:
        """Return the horizon to tune for first: the user's, unless it is so short that γ ≥ ⅔.

        Above ⅔, η would rise when the horizon doubles, and the bound is empty anyway.
        """
        shortest = problem.coordinates * problem.divergence / problem.slots**2
        return horizon if horizon and horizon > 2.25 * shortest else max(1, 4 * shortest)

    def rates(self, problem: Problem, horizon: float) -> Rates:
        """Return the paper's γ and η."""
        d, divergence = problem.coordinates, problem.divergence
        gamma = math.sqrt(d * divergence / horizon) / problem.slots
        eta = math.sqrt((1 - gamma) * divergence / (d * horizon))
        return Rates(gamma, eta, unit=max(abs(problem.low), abs(problem.high)))

    def bound(self, problem: Problem, stages: list[tuple[Rates, int]], delay: int) -> float:
        """Bound the expected regret, given the rounds played under each set of rates."""
        slots, last = problem.slots, stages[-1][0]
        if not last.eta:
            return 0.0
        learning, mixing = problem.divergence / last.eta, 0.0
        for rates, rounds in stages:
            swing = (math.e - 1) * rates.eta
            waiting = math.expm1(min(700, delay * math.log1p(swing))) / delay - swing
            variance = (math.e - 2) * rates.eta * problem.coordinates / (1 - rates.gamma)
            learning += rounds * (variance + slots * waiting / rates.eta)
            mixing += rounds * rates.gamma * slots * (problem.high - problem.low)
        return last.unit * learning * (1 - last.gamma if len(stages) == 1 else 1) + mixing
