"""The contextual model, as the default learner calls it."""

from slatebandit.jit import Floats, Ints
from slatebandit.learners.forecast.forecaster import Forecaster
from slatebandit.learners.problem import Problem


class ContextModel:
    """Follows the forecaster until the features have shown that they predict rewards."""

    stored: tuple[str, ...] = ()

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def describe(self, column: int, features: bytes) -> None:
        """Give a column, new or not, its item's features."""

    def remove(self, column: int, last: int) -> None:
        """Forget a column, and move the last one there."""

    def appraise(
        self, features: bytes, columns: Ints, forecaster: Forecaster
    ) -> tuple[Floats, Floats]:
        """Return the columns' scores and steepnesses in a context."""
        return forecaster.score[columns], forecaster.steepness[columns]

    def learn(self, features: bytes, slate: Ints, rewards: Floats, forecaster: Forecaster) -> None:
        """Learn from one round."""
