"""A bandit's counts, its reward over time and its lift, in a state of fixed size."""

from itertools import chain

import msgspec
import numpy as np

from slatebandit.evaluation.evidence import Evidence
from slatebandit.jit import Floats, kernel
from slatebandit.slate import Terms
from slatebandit.window import Answer, Round

MOST_BUCKETS = 240
RECENT = 1000  # the rewards that `recent` mostly speaks of


class Bucket(msgspec.Struct):
    """The rounds drawn from `start`, for `Progress.bucket_seconds`, that have been learnt."""

    start: float
    rounds: int = 0
    slots: int = 0  # those seen
    reward: float = 0.0


class Progress(msgspec.Struct):
    """What the ledger adds up to, so every replica has the same.

    Attributes:
        total_reward: Of the rounds learnt.
        slots_seen: Of the rounds learnt.
        rewards: How many rewards were "accepted", "repeated", "late" and "unknown".
        recent: The same, with older ones counting less.
        unrewarded: The decisions since a reward was last accepted.
        last_reward: When a reward was last accepted.
        buckets: Oldest first, without empty ones. Their length doubles as history grows.
        uniform: The evidence on uniform play, with rewards scaled to [0, 1]. It stays empty
            under "comband", whose slots have no rewards of their own.
    """

    decisions: int = 0
    learnt: int = 0
    total_reward: float = 0.0
    slots_seen: int = 0
    rewards: dict[str, int] = msgspec.field(
        default_factory=lambda: {answer.value: 0 for answer in Answer}
    )
    recent: dict[str, float] = {}
    unrewarded: int = 0
    last_decision: float | None = None
    last_reward: float | None = None
    bucket_seconds: float = 1.0
    buckets: list[Bucket] = []
    uniform: Evidence = Evidence()

    def answered(self, answers: dict[str, int], time: float) -> None:
        """Count the answers that some rewards got."""
        kept = (1 - 1 / RECENT) ** sum(answers.values())
        for answer in self.rewards:
            self.rewards[answer] += answers.get(answer, 0)
            self.recent[answer] = kept * self.recent.get(answer, 0.0) + answers.get(answer, 0)
        if Answer.ACCEPTED in answers:
            self.last_reward, self.unrewarded = time, 0

    def learn(self, rounds: list[Round], drawn: float, limits: tuple[float, float]) -> None:
        """Count closed rounds that were drawn at one time."""
        if not rounds:
            return
        rewards, slots = np.array([r.rewards for r in rounds], float), len(rounds[0].slate.items)
        if rewards.ndim == 1:
            seen, reward = len(rounds) * slots, float(rewards.sum())
        else:
            terms = [r.slate.terms for r in rounds]
            alike = terms.count(terms[0]) == len(terms)
            target = np.array([_uniform(each, slots) for each in terms[: 1 if alike else None]])
            chances = np.fromiter(chain(*[r.slate.propensities for r in rounds]), float)
            sums = np.zeros((4, len(rounds)))
            seen, reward = _sum_up(rewards, target, chances.reshape(rewards.shape), *limits, sums)
            self.uniform = self.uniform.after(
                weight=sums[0], weighted=sums[1], earned=sums[2], size=sums[3]
            )
        self.learnt += len(rounds)
        self.total_reward += reward
        self.slots_seen += seen
        self._add(Bucket(drawn, len(rounds), seen, reward))
        while self.buckets[-1].start - self.buckets[0].start >= MOST_BUCKETS * self.bucket_seconds:
            finer, self.buckets = self.buckets, []
            self.bucket_seconds *= 2
            for bucket in finer:
                self._add(bucket)

    def _add(self, part: Bucket) -> None:
        start = part.start // self.bucket_seconds * self.bucket_seconds
        if not self.buckets or start > self.buckets[-1].start:  # a clock may step back
            self.buckets.append(Bucket(start))
        last = self.buckets[-1]
        last.rounds += part.rounds
        last.slots += part.slots
        last.reward += part.reward


@kernel
def _sum_up(
    rewards: Floats, target: Floats, chances: Floats, low: float, high: float, sums: Floats
) -> tuple[int, float]:
    """Add up each round as `Evidence` takes it, and return the slots seen and their reward."""
    slots, seen, total = rewards.shape[1], 0, 0.0
    for t in range(len(rewards)):
        for slot in range(slots):
            reward = rewards[t, slot]
            if not np.isnan(reward):
                weight = target[t % len(target), slot] / chances[t, slot]
                earned = (reward - low) / (high - low)
                terms = weight, weight * earned, earned, 1.0
                for row in range(len(terms)):
                    sums[row, t] += terms[row] / slots
                seen, total = seen + 1, total + reward
    return seen, total


def _uniform(terms: Terms, slots: int) -> list[float]:
    """Return the propensities that uniform play would have had under the same rules."""
    free = 1 if terms.ordered else slots - len(terms.pinned)
    return [1.0 if slot in terms.pinned else free / terms.candidates for slot in range(slots)]
