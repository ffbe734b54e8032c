"""What an evaluation finds, as data and in words."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from slatebandit.evaluation.evidence import Evidence, Interval


class Reading(NamedTuple):
    """How evidence is turned into intervals on the rewards' own scale."""

    alpha: float
    most_weight: float
    low: float
    high: float

    def intervals(self, evidence: Evidence) -> tuple[Interval, Interval]:
        """Return those of the value and of the difference."""
        alpha, most, low, high = self
        (a, b), (c, d) = evidence.value(alpha, most), evidence.difference(alpha, most)
        width = high - low
        return (low + width * a, low + width * b), (width * c, width * d)


@dataclass(frozen=True)
class Outcome:
    """What a policy would have earned. All means are of the reward of one slot shown.

    Attributes:
        logged: What the log itself earned.
        ips: The inverse-propensity estimate.
        snips: The self-normalised one; None if some slot never held what the policy would show.
        dr: The doubly robust one.
        interval: For the policy's mean. It stays valid however often you look.
        difference: The like interval for the policy's mean less the logging policy's.
        effective_sample_size: How many slots shown by the policy itself the log is worth.
        untried: The share of what the policy would show that the log never showed there.
        verdict: Whether `difference` lies above 0, below it, or around it.
        more_rounds: Under "unknown", about how many more would tell; None if that cannot be said.
        notes: Cautions, in plain words.
    """

    logged: float
    ips: float
    snips: float | None
    dr: float
    interval: Interval
    difference: Interval
    effective_sample_size: float
    untried: float
    verdict: Literal["better", "worse", "unknown"]
    more_rounds: int | None
    notes: list[str]
    _reading: Reading = field(repr=False)
    _evidence: list[tuple[int, Evidence]] = field(repr=False)

    def history(self) -> list[tuple[int, Interval, Interval]]:
        """Return the rounds so far with their `interval` and `difference`, as the log grew."""
        return [(rounds, *self._reading.intervals(held)) for rounds, held in self._evidence]

    def __str__(self) -> str:
        low, high = sorted(map(abs, self.difference))
        if self.verdict != "unknown":
            return f"{self.verdict} than the logging policy, by {low:.3g} to {high:.3g} a slot"
        if self.more_rounds:
            return f"not known yet; about {self.more_rounds:,} more rounds like these would tell"
        if self.untried:
            return "not known; more traffic will tell only if it tries what this policy shows"
        return "not known; the log shows too little difference to say how much traffic would tell"


@dataclass(frozen=True)
class Evaluation:
    """Several policies' outcomes on one log. All their intervals hold together at `confidence`."""

    log: str
    rounds: int
    rows: int
    slots: int
    items: int
    ordered: bool
    logged: float
    confidence: float
    notes: list[str]
    policies: dict[str, Outcome]

    def summary(self) -> dict[str, Any]:
        """Return JSON data."""
        shown = [entry.name for entry in fields(Outcome) if entry.repr]
        policies = {
            name: {key: getattr(outcome, key) for key in shown}
            for name, outcome in self.policies.items()
        }
        return vars(self) | {"policies": policies}
