"""What a bandit has earned beyond uniform play, estimated from its own rounds."""

from typing import NamedTuple

from slatebandit.service.engine import Status

CONFIDENCE = 0.95


class Lift(NamedTuple):
    """Mean rewards of a slot seen, over all the rounds learnt.

    Attributes:
        uniform: The inverse-propensity estimate of what uniform play would have earned.
        estimate: What the bandit earned, less `uniform`.
        low: The lower end of an interval for `estimate`, which holds however often one looks.
        high: Its upper end.
        likely: A closer lower end, with no guarantee. `low` allows that items seldom shown earn a
            lot; this takes the spread seen so far for the whole story, as a normal interval does.
    """

    uniform: float
    estimate: float
    low: float
    high: float
    likely: float


def lift_of(status: Status) -> Lift | None:
    """Return the lift, or None if no slot's own reward has been learnt."""
    progress, (least, most) = status.progress, status.bandit.reward_range
    hits, width = progress.uniform.hits, most - least
    if not hits.size:
        return None
    earned = progress.total_reward / progress.slots_seen
    below, above = progress.uniform.difference(1 - CONFIDENCE)
    low, high = max(earned - most, -width * above), min(earned - least, -width * below)
    # One large weight can throw the estimate outside what is possible.
    estimate = min(high, max(low, earned - least - width * hits.total / hits.size))
    likely = max(low, -width * progress.uniform.difference(1 - CONFIDENCE, most_weight=1)[1])
    return Lift(earned - estimate, estimate, min(low, high), high, min(likely, estimate))
