"""The contextual model, as the default learner calls it."""

import numpy as np

from slatebandit.features import NUMBER, RECORD
from slatebandit.jit import Floats, Ints, unchecked
from slatebandit.learners.context import regression
from slatebandit.learners.context.cells import TAG
from slatebandit.learners.context.items import FRESH, new_items, restate, thinned
from slatebandit.learners.context.slots import STRATA, lend, stratify
from slatebandit.learners.context.terms import TEXT, VIEWS, new_census
from slatebandit.learners.forecast import optimism
from slatebandit.learners.forecast.forecaster import Forecaster, new_forecaster, renew
from slatebandit.learners.problem import Problem

_appraise, _learn = unchecked(regression.appraise), unchecked(regression.learn)
_restate, _score, _renew = unchecked(restate), unchecked(optimism.appraise), unchecked(renew)

MARGIN = 3.0  # the lead in log likelihood at which the model takes over from the forecaster
TRUSTED = 50.0  # texts are followed for so many first clicks, which shows their worth sooner
FIRMNESS = 2.0  # of the steepness: varying contexts already spread the showings among the items
VARIETY = 40.0  # what is added to that where no two contexts are alike


class ContextModel:
    """Follows the forecaster until the features have shown that they predict rewards better."""

    stored: tuple[str, ...] = (
        *("evidence", "priors", "contexts", "scalars", "strata"),
        *("census", "width", "items", "removed", "described", "stale"),
    )

    def __init__(self, problem: Problem) -> None:
        self.slots = problem.slots
        self.state, self.census = regression.new_regression(), new_census()
        _, self.priors, self.contexts, self.scalars, _ = self.state
        self.strata = new_forecaster(STRATA, problem.slots, ordered=problem.ordered)
        self._expected, self._seated = np.zeros(problem.slots), problem.rows > 1
        self.items = new_items(max(problem.items, problem.room), 0)
        self.removed = 0
        self.described = 0  # no column from this one on has features
        self.stale = 0  # descriptions since all items' terms were worked out

    @property
    def evidence(self) -> np.ndarray:
        """The table's rows in use, each after its number, which single precision holds exactly."""
        rows = np.flatnonzero(self.state.cells[:, TAG] > 0)
        return np.column_stack([rows.astype(np.float32), self.state.cells.take(rows, axis=0)])

    @evidence.setter
    def evidence(self, evidence: np.ndarray) -> None:
        self.state.cells[evidence[:, 0].astype(np.int64)] = evidence[:, 1:]

    @property
    def width(self) -> int:
        """The most terms that an item can hold. It is restored before `items`, to make room."""
        return self.items.terms.shape[1]

    @width.setter
    def width(self, width: int) -> None:
        wider = new_items(len(self.items.keys), width)
        for old, new in zip(self.items, wider, strict=True):
            new[tuple(map(slice, old.shape))] = old
        self.items = wider

    def describe(self, column: int, features: bytes) -> None:
        """Give a column, new or not, its item's features."""
        self.items.sizes[column] = 0
        if not features:
            return
        records = thinned(np.frombuffer(features, RECORD))
        terms = len(records) + (VIEWS - 1) * sum(
            kind & 3 == NUMBER for kind in records["field"].tolist()
        )
        if terms > self.width:
            self.width = terms + self.width // 2
        self.items.records[column, : len(records)] = records
        self.items.sizes[column, 0] = len(records)
        _restate(self.census, self.items, column, column + 1, True)
        self.described, self.stale = max(self.described, column + 1), self.stale + 1
        if 8 * self.stale > self.described:
            _restate(self.census, self.items, 0, self.described, False)
            self.stale = 0

    def remove(self, column: int, last: int) -> None:
        """Forget a column, and move the last one there."""
        for array in self.items:
            array[column] = array[last]
        self.items.keys[last], self.items.sizes[last] = FRESH + self.removed, 0
        self.removed, self.described = self.removed + 1, min(self.described, last)

    @property
    def informed(self) -> bool:
        """Whether the features predict rewards. If not, the forecaster advises in its place."""
        if not self.priors.telling[0]:
            return False
        early = self.scalars[regression.CLOCK] * self.slots < TRUSTED
        trusted = early and self.contexts.members.max() >= TEXT
        return bool(trusted or self.scalars[regression.LEAD] > MARGIN)

    def appraise(
        self, features: bytes, columns: Ints, forecaster: Forecaster
    ) -> tuple[Floats, Floats]:
        """Return the columns' scores and steepnesses in a context."""
        table = np.empty((4, len(columns)))
        mean, variance, score, steepness = table[0], table[1], table[2], table[3]
        records, columns = np.frombuffer(features, RECORD), np.ascontiguousarray(columns)
        keys = self.items.keys[columns]
        varied = _appraise(
            self.state, self.items, records, columns, keys, self.slots, mean, variance
        )
        _score(forecaster.outlook, mean, variance, score, steepness)
        return score, steepness * (FIRMNESS + VARIETY * varied)

    def learn(self, features: bytes, slate: Ints, rewards: Floats, forecaster: Forecaster) -> None:
        """Learn from one round. A reward of NaN, or a column of −1, teaches nothing."""
        slate, rewards = np.ascontiguousarray(slate), np.ascontiguousarray(rewards)
        _learn(
            self.state,
            self.items,
            np.frombuffer(features, RECORD),
            slate,
            rewards,
            forecaster.filters.mean,
            forecaster.attention.of_slot,
            self._expected,
        )
        if self._seated:
            stratify(self.strata.tally, self._expected, slate, rewards)

    def renew(self, forecaster: Forecaster) -> None:
        """Follow the forecaster's renewal, and correct its attention if the model is in charge."""
        if self._seated:
            self.strata.attention.visible[:] = forecaster.attention.visible
            _renew(self.strata, STRATA, self.slots)
            if self.informed:
                lend(self.strata.attention, forecaster.attention)
