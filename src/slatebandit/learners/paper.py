"""The constants of Kale, Reyzin and Schapire's algorithms, and the bound that they earn.

docs/paper.md has the proof.
"""

import math

from slatebandit.learners.mw import Rates, Stages, Tuning
from slatebandit.learners.problem import Problem


class MW(Tuning, frozen=True, kw_only=True, tag="mw"):
    """Figures 2 to 5 of *Non-Stochastic Bandit Slate Problems* (NIPS 2010).

    Attributes:
        gamma: The chance of a uniform slate. By default √(dD/T)/s.
        eta: The step. By default sγ√(1−γ)/d, which is the paper's √((1−γ)D/(dT)). Above sγ/d no
            bound is proved.
    """

    gamma: float | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        self.require("gamma", 0, 1)
        self.require("eta", 0, 1e6)

    def first_horizon(self, problem: Problem, horizon: int | None) -> float:
        """Return the user's horizon, unless it is so short that γ ≥ ⅔.

        Above ⅔, η would rise when the horizon doubles, and the bound is empty anyway.
        """
        shortest = problem.coordinates * problem.divergence / problem.slots**2
        return horizon if horizon and horizon > 2.25 * shortest else max(1, 4 * shortest)

    def rates(self, problem: Problem, horizon: float) -> Rates:
        """Return γ and η. Rewards count from 0."""
        d, slots = problem.coordinates, problem.slots
        tuned = min(2 / 3, math.sqrt(d * problem.divergence / horizon) / slots)
        gamma = tuned if self.gamma is None else self.gamma
        eta = slots * gamma * math.sqrt(1 - gamma) / d if self.eta is None else self.eta
        return Rates(eta, origin=0.0, unit=max(abs(problem.low), abs(problem.high)), gamma=gamma)

    def bound(self, problem: Problem, stages: Stages, delay: int) -> float:
        """Bound the expected regret."""
        d, slots, last = problem.coordinates, problem.slots, stages[-1][0]
        if not problem.divergence and not last.gamma:
            return 0.0
        if not 0 < last.eta <= slots * last.gamma / d or last.gamma == 1:
            return math.inf
        learning, mixing = problem.divergence / last.eta, 0.0
        for rates, rounds in stages:
            swing = (math.e - 1) * rates.eta
            waiting = math.expm1(min(700, delay * math.log1p(swing))) / delay - swing
            variance = (math.e - 2) * rates.eta * d / (1 - rates.gamma)
            learning += rounds * (variance + slots * waiting / rates.eta)
            mixing += rounds * rates.gamma * slots * (problem.high - problem.low)
        return last.unit * learning * (1 - last.gamma if len(stages) == 1 else 1) + mixing
