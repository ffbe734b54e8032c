"""The running sums behind one target's estimates."""

import numpy as np

from slatebandit.evaluation.blocks import Block
from slatebandit.evaluation.evidence import Evidence
from slatebandit.evaluation.means import Means
from slatebandit.evaluation.survey import LEAST_CHANCE, Survey
from slatebandit.evaluation.targets import Target
from slatebandit.logs.log import Log


class Estimators:
    """Scores a target on a log, block by block. Estimates are mean rewards of a slot shown.

    Attributes:
        history: The rounds so far and their evidence, after each block.
    """

    def __init__(
        self, log: Log, survey: Survey, target: Target, reward_range: tuple[float, float]
    ) -> None:
        self._log, self._survey, self.target, self._range = log, survey, target, reward_range
        self._count, self._weight, self._weighted = np.zeros((3, len(survey.tried)))  # by line
        self._robust = self._squares = self._tried = 0.0
        self.evidence = Evidence()
        self.history: list[tuple[int, Evidence]] = []

    def add(self, block: Block, means: Means) -> None:
        """Score a block, with a model that has not seen it."""
        assert self._log.propensity is not None
        answer, count, lines = self.target.answer(block, means), block.count, len(self._count)
        ratio = answer.chance / self._log.propensity[block.rows]
        if self._log.conditional:
            for slot in range(1, self._log.slots):
                later = np.flatnonzero(block.slot == slot)
                ratio[later] *= ratio[later - 1]
                ratio[later] = ratio[later].clip(max=1 / LEAST_CHANCE)  # the bounds hold for less
        weight, base = count * ratio, means.base[block.line]
        weighted = weight * block.reward
        self._count += np.bincount(block.line, count, lines)
        self._weight += np.bincount(block.line, weight, lines)
        self._weighted += np.bincount(block.line, weighted, lines)
        modelled = count * (base + answer.mean_lift) - weight * (base + answer.lift)
        self._robust += float(modelled.sum() + weighted.sum())
        self._squares += float(np.square(weight).sum())
        self._tried += float((count * answer.tried).sum())

        (low, high), heaviest = self._range, self._survey.heaviest
        reward = (block.reward - low) / (high - low)
        self.evidence = self.evidence.after(
            weight=block.by_round(weight) / heaviest,
            weighted=block.by_round(weight * reward) / heaviest,
            earned=block.by_round(count * reward) / heaviest,
            size=block.by_round(count) / heaviest,
        )
        self.history.append((block.stop, self.evidence))

    @property
    def ips(self) -> float:
        return float(self._weighted.sum() / self._count.sum())

    @property
    def snips(self) -> float | None:
        """Each slot is normalised apart, unless the log's rows come without their slates."""
        sums = np.array([self._count, self._weight, self._weighted])[:, self._count > 0]
        count, weight, weighted = sums.sum(axis=1, keepdims=True) if self._survey.single else sums
        return float(np.average(weighted / weight, weights=count)) if weight.all() else None

    @property
    def dr(self) -> float:
        return float(self._robust / self._count.sum())

    @property
    def effective_sample_size(self) -> float:
        return float(self._weight.sum() ** 2 / self._squares) if self._squares else 0.0

    @property
    def mean_weight(self) -> float:
        return float(self._weight.sum() / self._count.sum())

    @property
    def untried(self) -> float:
        return max(0.0, round(float(1 - self._tried / self._count.sum()), 9))
