"""Implicit exploration (Neu, 2015) on slates. docs/variants.md has the proof."""

import math

from slatebandit.learners.mw import Rates, Stages, Tuning
from slatebandit.learners.problem import Problem


class MWIX(Tuning, frozen=True, kw_only=True, tag="mw-ix"):
    """A bound that holds with high probability, also against an adversary who adapts.

    Attributes:
        delta: The chance that the bound fails. By default 0.01.
        eta: The step. By default √(C/(dT)), with C = D + s ln(2M/δ).
    """

    delta: float = 0.01
    eta: float | None = None

    def __post_init__(self) -> None:
        self.require("delta", 1e-300, 1)
        self.require("eta", 1e-300, 1e6)

    def difficulty(self, problem: Problem) -> float:
        """Return C."""
        return problem.divergence + problem.slots * math.log(2 * problem.weights / self.delta)

    def rates(self, problem: Problem, horizon: float) -> Rates:
        """Return η. Losses count down from the top reward, over the propensity plus η/2."""
        eta = self.eta or math.sqrt(self.difficulty(problem) / (problem.coordinates * horizon))
        return Rates(eta, origin=problem.high, unit=problem.high - problem.low, bias=eta / 2)

    def bound(self, problem: Problem, stages: Stages, delay: int) -> float:
        """Bound the regret with probability 1 − δ."""
        last, steps = stages[-1][0], sum(rates.eta * rounds for rates, rounds in stages)
        luck = problem.slots * math.log(2 / self.delta)
        bound = self.difficulty(problem) / last.eta + problem.coordinates * steps + luck
        return last.unit * bound if delay == 1 else math.inf
