"""Fixed share (Herbster and Warmuth, 1998) on slates. docs/variants.md has the proof."""

import math

from slatebandit.learners.mw import Rates, Stages, Tuning
from slatebandit.learners.problem import Problem


class MWShare(Tuning, frozen=True, kw_only=True, tag="mw-share"):
    """Competes with the best *changing* slate, or the best changing policy.

    Attributes:
        changes: How many items the comparator replaces in all (in a ranking a swap counts
            two), or how often it changes policy. By default as many as ten whole changes take.
        eta: The step. By default √(2·D_n/(dT)).
    """

    changes: float | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        self.require("changes", 0, 1e18)
        self.require("eta", 1e-300, 1e6)

    def turns(self, problem: Problem) -> float:
        """Return the changes, counted in whole slates or policies."""
        if self.changes is None:
            return 10
        return self.changes / (1 if problem.policies else problem.slots)

    def rates(self, problem: Problem, horizon: float) -> Rates:
        """Return η and the share α. Losses count down from the top reward."""
        share = min(0.5, self.turns(problem) / max(1, horizon - 1))
        cost = problem.divergence + self._switching(problem, share)
        cost -= problem.slots * horizon * math.log1p(-share)
        eta = self.eta or math.sqrt(2 * cost / (problem.coordinates * horizon))
        return Rates(eta, origin=problem.high, unit=problem.high - problem.low, share=share)

    def bound(self, problem: Problem, stages: Stages, delay: int) -> float:
        """Bound the expected regret."""
        last = stages[-1][0]
        if not last.eta:
            return 0.0
        bound = (problem.divergence + self._switching(problem, last.share)) / last.eta
        for rates, rounds in stages:
            sharing = -problem.slots * math.log1p(-rates.share) / rates.eta
            bound += rounds * (sharing + rates.eta * problem.coordinates / 2)
        return last.unit * bound if delay == 1 else math.inf

    def _switching(self, problem: Problem, share: float) -> float:
        """Return what all the changes add to s times the relative entropy."""
        if not share:
            return 0.0
        return self.turns(problem) * (problem.divergence - problem.slots * math.log(share))
