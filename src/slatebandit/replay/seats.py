"""How each kind of learner plays a stretch of rounds, and what it is compared with."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from slatebandit.bandit import SlateBandit
from slatebandit.classic import BanditGradientDescent, Exp3, Hedge, OnlineGradientDescent
from slatebandit.geometry import best_slate
from slatebandit.jit import Floats, Ints

FAR = 1e7  # in radii: a point this far off projects to within 1/FAR of the best, rounding included


def shown_rewards(rewards: Floats, slates: Ints) -> Floats:
    """Return the (n, s) rewards of the items shown, from (n, K) or (n, s, K) rewards."""
    rounds = np.arange(len(slates))[:, None]
    if rewards.ndim == 2:
        return rewards[rounds, slates]
    return rewards[rounds, np.arange(slates.shape[1]), slates]


class Seat(ABC):
    """A learner that shows items, and competes with the best fixed slate."""

    slots = 1

    def __init__(self, learner: Any) -> None:
        self.learner = learner

    @abstractmethod
    def play(self, rewards: Floats) -> np.ndarray:
        """Play a round on each of `rewards`, and return a row for each choice."""

    def earned(self, rewards: Floats, choices: np.ndarray) -> float:
        """Return the total reward of those choices."""
        return float(shown_rewards(rewards, choices).sum())

    def best(self, totals: Floats) -> float:
        """Return the total reward of the best fixed choice."""
        return float(shown_rewards(totals[None], best_slate(totals, self.slots)[None]).sum())


class Bandit(Seat):
    """A `SlateBandit`. If it is ordered, (n, K) rewards hold for every slot."""

    def play(self, rewards: Floats) -> Ints:
        self.slots = self.learner.slots
        return self.learner.simulate(rewards)


class Audience(Seat):
    """Rewards are chances of a click. A stretch is drawn at once, and its clicks heard after."""

    def __init__(self, learner: Any, rng: np.random.Generator) -> None:
        self.learner, self.rng = learner, rng

    def play(self, rewards: Floats) -> Ints:
        slates = self.learner.choose_many(len(rewards))
        chances = shown_rewards(rewards, slates.items)
        self.learner.learn(slates, (self.rng.random(chances.shape) < chances).astype(float))
        return slates.items


class Guest(Seat):
    """A user's own learner. It shows one item or a slate, and hears one reward or a list."""

    slots = 0  # until its first choice

    def play(self, rewards: Floats) -> Ints:
        slates = []
        for row in rewards:
            choice = self.learner.choose()
            given = np.asarray(getattr(choice, "items", choice))
            slate = self._checked(choice, np.atleast_1d(given), row.shape)
            heard = (row[slate] if row.ndim == 1 else row[range(self.slots), slate]).tolist()
            self.learner.learn(choice, heard if given.ndim else heard[0])
            slates.append(slate)
        return np.array(slates)

    def _checked(self, choice: object, slate: np.ndarray, shape: tuple[int, ...]) -> list[int]:
        items = slate.tolist()
        if slate.ndim > 1 or slate.dtype.kind not in "iu" or not items:
            raise TypeError(
                f"choose() gave {choice!r:.80}; give an item's number, or a list of them"
            )
        if min(items) < 0 or max(items) >= shape[-1] or len(set(items)) < len(items):
            raise ValueError(
                f"choose() gave {choice!r:.80}; give distinct items from 0 to {shape[-1] - 1}"
            )
        self.slots = shape[0] if len(shape) == 2 else self.slots or len(items)
        if len(items) != self.slots:
            raise ValueError(f"choose() gave {choice!r:.80}; give {self.slots} in every round")
        return items


def _one_each(rewards: Floats, n: int) -> Floats:
    if rewards.shape[1:] != (n,):
        raise ValueError(f"a round's rewards have shape {rewards.shape[1:]}; give ({n},)")
    return rewards


def _losses(rewards: Floats, n: int) -> Floats:
    for extreme in (rewards.min(), rewards.max()):
        if not 0 <= extreme <= 1:
            raise ValueError(f"reward {extreme} is outside [0, 1]; rescale your rewards")
    return 1 - _one_each(rewards, n)


class Arms(Seat):
    """`Exp3`, on the losses 1 − reward."""

    def play(self, rewards: Floats) -> Ints:
        arms = np.empty((len(rewards), 1), np.int64)
        for t, losses in enumerate(_losses(rewards, self.learner.n)):
            arms[t, 0] = arm = self.learner.choose()
            self.learner.update(arm, losses.item(arm))
        return arms


class Experts(Seat):
    """`Hedge`, on the losses 1 − reward. It earns the mean reward under its weights."""

    def play(self, rewards: Floats) -> Floats:
        weights = np.empty(rewards.shape)
        for t, losses in enumerate(_losses(rewards, self.learner.n)):
            weights[t] = self.learner.probabilities()
            self.learner.update(losses)
        return weights

    def earned(self, rewards: Floats, choices: Floats) -> float:
        return float((rewards * choices).sum())


class Points(Experts):
    """Either gradient descent, on the linear losses −rewards·point."""

    def play(self, rewards: Floats) -> Floats:
        points, learner = np.empty(rewards.shape), self.learner
        for t, gradient in enumerate(-_one_each(rewards, learner.domain.n)):
            points[t] = point = learner.choose()
            if isinstance(learner, OnlineGradientDescent):
                learner.update(gradient)
            else:
                learner.update(point, gradient @ point)
        return points

    def best(self, totals: Floats) -> float:
        """Find the best point by the projection alone, which is all that a user's set has."""
        domain = self.learner.domain
        point = domain.centre + totals / (math.hypot(*totals) or 1) * FAR * domain.radius
        domain.confine(point)
        return float(totals @ point)


SEATS: dict[type, type[Seat]] = {
    SlateBandit: Bandit,
    Exp3: Arms,
    Hedge: Experts,
    OnlineGradientDescent: Points,
    BanditGradientDescent: Points,
}


def seat_of(learner: Any) -> Seat:
    """Return the seat that fits a learner."""
    for kind, seat in SEATS.items():
        if isinstance(learner, kind):
            return seat(learner)
    if not all(callable(getattr(learner, method, None)) for method in ("choose", "learn")):
        raise TypeError(
            f"make gave {learner!r:.80}; return a learner of slatebandit, "
            "or an object with choose() and learn(choice, rewards)"
        )
    return Guest(learner)
