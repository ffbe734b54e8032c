"""Other libraries' learners, behind the arena's `choose` and `learn`.

No feedback arrives within a period, so what a peer believes is read once a period. That saves most
of its time and leaves the distribution of its slates as it is. These adapters therefore measure
clicks, never speed.
"""

import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, cast

import gittins
import numpy as np
import vowpal_wabbit_next as vw
from river.bandit import UCB
from worlds import World

from slatebandit.replay.thompson import Thompson as BetaSampler


class Learner(Protocol):
    """Hears of its slates in the order in which it chose them."""

    def choose(self) -> Sequence[int]: ...
    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None: ...


class Thompson:
    """The arena's Thompson sampler, drawing a period's slates at once.

    One that is `told` each slot's true attention counts a showing as that share of a trial.
    """

    def __init__(self, world: World, seed: int, half_life: float, told: bool) -> None:
        self.sampler, self.batch = BetaSampler(world.items, world.slots, seed), world.batch
        self.keep, self.trial = 0.5 ** (1 / half_life), world.attention if told else 1.0
        self.counts = np.zeros((2, world.items))  # hits, misses
        self.ready: list[list[int]] = []
        self.heard: list[tuple[Sequence[int], Sequence[float]]] = []

    def choose(self) -> list[int]:
        if not self.ready:
            # Misses fall below 0 where rewards exceed the trials that they are counted against.
            self.sampler.hits, self.sampler.misses = 1 + np.maximum(0, self.counts)
            self.ready = self.sampler.choose_many(self.batch).items.tolist()
        return self.ready.pop()

    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None:
        self.heard.append((items, rewards))
        if len(self.heard) == self.batch:
            shown, hits = map(np.array, zip(*self.heard, strict=True))
            weights = self.keep ** np.arange(self.batch)[::-1, None]
            self.counts *= self.keep**self.batch
            np.add.at(self.counts[0], shown, weights * hits)
            np.add.at(self.counts[1], shown, weights * (self.trial - hits))
            self.heard.clear()


class Greedy(ABC):
    """The rule by which river and gittins decide, applied slot by slot to the items not yet shown.

    With chance `epsilon` it takes any item; otherwise any of those with the highest score.
    """

    epsilon = 0.0

    def __init__(self, world: World, seed: int) -> None:
        self.items, self.slots, self.rng = range(world.items), world.slots, random.Random(seed)
        self.tiers: list[list[int]] = []  # the leading items, grouped by equal score

    @abstractmethod
    def scores(self) -> Sequence[float]: ...

    @abstractmethod
    def update(self, item: int, reward: float) -> None: ...

    def choose(self) -> list[int]:
        if not self.tiers:
            scores = np.array(self.scores())
            leading = np.unique(scores)[::-1][: self.slots]
            self.tiers = [np.flatnonzero(scores == score).tolist() for score in leading]
        slate: dict[int, None] = {}
        tiers = iter(self.tiers)
        tier = next(tiers)
        for _ in range(self.slots):
            while all(map(slate.__contains__, tier)):
                tier = next(tiers)
            pool = self.items if self.rng.random() < self.epsilon else tier
            while (item := self.rng.choice(pool)) in slate:
                pass
            slate[item] = None
        return list(slate)

    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None:
        self.tiers = []
        for item, reward in zip(items, rewards, strict=True):
            self.update(item, reward)


class River(Greedy):
    """river's UCB."""

    def __init__(self, world: World, seed: int) -> None:
        super().__init__(world, seed)
        self.policy = UCB(delta=0.15)

    def scores(self) -> list[float]:
        return list(self.policy._upper_bounds(self.items).values())

    def update(self, item: int, reward: float) -> None:
        self.policy.update(item, reward)


class Gittins(Greedy):
    """gittins with its defaults. Its model learns from a decision's item and reward alone."""

    def __init__(self, world: World, seed: int) -> None:
        super().__init__(world, seed)
        self.state = gittins.create(bits=14, horizon=1.0)  # time stands still, so nothing expires
        self.candidates: list[tuple[str, dict[str, float]]] = [(str(j), {}) for j in self.items]

    def scores(self) -> list[float]:
        scores: list[float] = []

        def read(estimates: list[float], epsilon: float) -> list[float]:
            scores[:], self.epsilon = estimates, epsilon
            return [1 / len(estimates)] * len(estimates)

        record = gittins.decide(self.state, {}, self.candidates, 0.0, "", explore=read)
        gittins.learn(self.state, record.decision_id, 0.0, 0.0, train=lambda *_: None)
        return scores

    def update(self, item: int, reward: float) -> None:
        record = gittins.decide(self.state, {}, [self.candidates[item]], 0.0, "")
        gittins.learn(self.state, record.decision_id, reward, 0.0)


class VowpalWabbit:
    """Conditional contextual bandits with one feature an item; the examples are parsed once."""

    def __init__(self, world: World, seed: int, options: Sequence[str] = ()) -> None:
        self.model = vw.Workspace(["--ccb_explore_adf", "--random_seed", str(seed), *options])
        parse = vw.TextFormatParser(self.model).parse_line
        actions = [f"ccb action |A item{j}" for j in range(world.items)]
        shared = [parse(line) for line in ("ccb shared |", *actions)]
        asked, self.slots = ([parse("ccb slot |") for _ in range(world.slots)] for _ in range(2))
        self.question, self.answer = shared + asked, shared + self.slots
        self.pending: deque[list[tuple[int, float]]] = deque()

    def choose(self) -> list[int]:
        ranked = cast("list[list[tuple[int, float]]]", self.model.predict_one(self.question))
        self.pending.append([slot[0] for slot in ranked])
        return [item for item, _ in self.pending[-1]]

    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None:
        for slot, drawn, reward in zip(self.slots, self.pending.popleft(), rewards, strict=True):
            slot.set_label(vw.CCBLabel(vw.CCBExampleType.Slot, outcome=(-reward, [drawn])))
        self.model.learn_one(self.answer)


Peers = dict[str, Callable[[World, int], Learner]]
HALF_LIVES = {"": np.inf, "-80k": 80_000, "-20k": 20_000}


def samplers(name: str, told: bool) -> Peers:
    """Return a Thompson sampler for each half-life."""
    return {
        name + suffix: partial(Thompson, half_life=half_life, told=told)
        for suffix, half_life in HALF_LIVES.items()
    }


# Where all slots get the same attention, being told it changes nothing.
UNORDERED_TWINS = {f"slot-thompson{suffix}": f"thompson{suffix}" for suffix in HALF_LIVES}
SLOW: Peers = {
    "vw-squarecb": partial(VowpalWabbit, options=["--squarecb", "--gamma_scale", "1000"]),
    "vw": VowpalWabbit,
}
PEERS: Peers = {
    **samplers("thompson", told=False),
    **samplers("slot-thompson", told=True),
    "river": River,
    "gittins": Gittins,
    **SLOW,
}
