"""What the bandit asks of a learner."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from slatebandit.jit import Floats, Ints
from slatebandit.learners.advice import Advice
from slatebandit.learners.problem import Problem
from slatebandit.learners.scope import Bans, Scope

Said = list[list[int] | Floats]  # each of the user's policies' slate or marginals, in a scope


class Learner(Protocol):
    """Rounds cross this line as arrays, whether there is one or a batch.

    `slates` holds (n, s) columns, and −1 for an item that has left. `chances` is
    (n, 1 + advisers, s): the propensities, then what each adviser advised for the items shown.
    `rewards` is (n, s), with NaN for a slot that was not seen. `features` is each round's packed
    context, or empty. `learnt` is what `planned` was at the draw.
    """

    problem: Problem
    advisers: int
    plain_advisers: int  # the same, in a round with no features and no policies of the user's
    planned: int  # the rounds that its plan has learnt, if it heeds how late feedback is
    patience: int  # so many more rounds without features would not move its plan
    forgiving: bool  # whether a policy that fails advises uniform play, rather than raising
    totals: bool  # whether only a slate's total is seen; it then comes spread evenly over the slots
    own_policies: tuple[str, ...]  # the names of the policies that it brings itself
    stored: tuple[str, ...]  # the attributes that hold its state: see `state.py`

    def draw(self, key: int, first: int, slates: Ints, chances: Floats) -> None:
        """Fill in the slates numbered from `first`, for requests with no rules or advice."""

    def mixture(self, scope: Scope, said: Said, features: bytes) -> tuple[Floats, Advice]:
        """Return the marginals for any request, and the advice of all its advisers."""

    def learn(
        self,
        slates: Ints,
        chances: Floats,
        rewards: Floats,
        ruled: bool,
        features: Sequence[bytes],
        learnt: int,
    ) -> bool:
        """Learn from some rounds, `ruled` if drawn under rules; say whether the plan moved."""

    def policy_weights(self) -> Floats:
        """Return the weights of its own policies, and then of the user's."""

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the regret after `rounds` that are learnt in batches of `delay`."""


@runtime_checkable
class Live(Learner, Protocol):
    """A learner that also follows rules and a changing catalogue, of at least s items."""

    def draw_without(self, bans: Bans, key: int, first: int, slates: Ints, chances: Floats) -> int:
        """Draw as `mixture` would under `bans`, without visiting every item.

        Return how many items were allowed, or 0 if it could not draw this way.
        """

    def add(self) -> None:
        """Start a new last column, for which there is room. Call `mend` after the last edit."""

    def remove(self, column: int) -> None:
        """Forget a column, and move the last one there. Call `mend` after the last edit."""

    def mend(self) -> None:
        """Make the plan fit the catalogue."""
