"""What the bandit asks of a learner."""

from typing import Protocol

from slatebandit.jit import Floats, Ints
from slatebandit.learners.advice import Advice
from slatebandit.learners.problem import Problem


class Learner(Protocol):
    """Rounds cross this line as arrays, whether there is one or a batch.

    `slates` holds (n, s) columns, and −1 for an item that has left. `chances` is
    (n, 1 + advisers, s): the propensities, then what each adviser advised for the items shown.
    `rewards` is (n, s), with NaN for a slot that was not seen.
    """

    problem: Problem
    advisers: int
    forgiving: bool  # whether a policy that fails advises uniform play, rather than raising
    totals: bool  # whether only a slate's total is seen; it then comes spread evenly over the slots

    @property
    def own_policies(self) -> tuple[str, ...]:
        """The names of the policies that it brings itself."""

    def marginals(self, advice: Advice | None) -> Floats:
        """Return the (rows, K) marginals of the next draw."""

    def draw(
        self, advice: Advice | None, key: int, first: int, slates: Ints, chances: Floats
    ) -> None:
        """Fill in the slates numbered from `first`; with advice, just one."""

    def learn(self, slates: Ints, chances: Floats, rewards: Floats) -> bool:
        """Learn from some rounds at once, and say whether the plan moved."""

    def policy_weights(self) -> Floats:
        """Return the weights of its own policies, and then of the user's."""

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
