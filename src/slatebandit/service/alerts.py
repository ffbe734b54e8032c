"""What is going wrong with a bandit, in plain words and with the remedy."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from slatebandit.service.engine import Status
from slatebandit.service.lift import Lift

KINDS = ("no_rewards", "late", "unknown", "behind_uniform")
FIRST_SILENCE = 100  # rounds learnt without any reward
MISSED_REWARDS = 20  # those that a silence should have held, at the usual rate
LOST_SHARE, LEAST_LOST = 0.1, 10


class Alert(NamedTuple):
    """A warning, of one of the `KINDS`."""

    kind: str
    title: str
    advice: str


def alerts_of(status: Status, lift: Lift | None) -> Iterator[Alert]:
    """Yield the warnings that hold now."""
    progress, window = status.progress, status.settings["window_seconds"]
    if progress.last_reward is None:
        if progress.learnt >= FIRST_SILENCE:
            yield Alert(
                "no_rewards",
                "No rewards are arriving.",
                f"{progress.learnt:,} rounds have closed without one, and each was learnt as 0. "
                f"Send each click, with its slate's id, to POST /v1/bandits/{status.name}/rewards.",
            )
    else:
        silent = progress.unrewarded - (progress.decisions - progress.learnt)  # and closed
        usual = progress.rewards["accepted"] / max(1, progress.decisions - silent)
        if silent * usual >= MISSED_REWARDS:
            yield Alert(
                "no_rewards",
                "Rewards have stopped arriving.",
                f"The last {silent:,} rounds had none, where about {silent * usual:,.0f} would be "
                "usual, and each is learnt as 0. Check the code that sends them, and its token.",
            )
    answers = defaultdict(float, progress.recent)
    sent = sum(answers.values())
    many = max(LEAST_LOST, LOST_SHARE * sent)
    if answers["late"] >= many:
        yield Alert(
            "late",
            f"{answers['late'] / sent:.0%} of rewards come too late.",
            f"Their rounds had closed after {window:,g} s, and were learnt without them. Send "
            "rewards sooner, or create a bandit with a longer window_seconds.",
        )
    if answers["unknown"] >= many:
        yield Alert(
            "unknown",
            f"{answers['unknown'] / sent:.0%} of rewards name an unknown slate.",
            "Nothing is learnt from them. Send the id exactly as choose gave it, and to the same "
            "bandit and database.",
        )
    if lift and lift.high < 0:
        yield Alert(
            "behind_uniform",
            "Random slates would have earned more.",
            "Check that a larger reward means a better outcome, and that lists of rewards are in "
            "slot order.",
        )
