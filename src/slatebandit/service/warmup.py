"""Compiles, or loads from disk, every kernel that a request can reach."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from slatebandit.bandit import SlateBandit
from slatebandit.learners.algorithms import ALGORITHMS
from slatebandit.service.progress import Progress
from slatebandit.window import Round

_RULES: list[dict[str, Any]] = [{}, {"exclude": [0]}, {"eligible": range(6), "pinned": {0: 1}}]
_CONTEXTS = [None, {"place": "north", "age": 31, "taste": [0.5, -0.5]}]
_ITEMS = 100  # enough that one edit mends a plan, and many lay it out anew
_ROUNDS = 40  # past the first renewals of a plan


def _bandits() -> Iterator[SlateBandit]:
    """Yield a small bandit of each kind that has kernels of its own."""
    yield SlateBandit(_ITEMS, 3, ordered=False, algorithm="comband", seed=0)
    live = [name for name in ALGORITHMS if name != "comband"]
    for name, ordered, quotas in product(live, [True, False], [None, {"a": 1}]):
        groups = {0: "a", 2: "a"}
        yield SlateBandit(
            _ITEMS, 3, ordered=ordered, algorithm=name, groups=groups, quotas=quotas, seed=0
        )
    yield SlateBandit({item: {"size": item} for item in range(_ITEMS)}, 3, seed=0)


def warm_up() -> None:
    """Do once all that a request can ask for, so that none waits for Numba."""
    for bandit in _bandits():
        name = bandit.algorithm.name
        totals = name == "comband"
        rewards: Any = 1 if totals else [1, 0, None]
        for rules, context in product(_RULES[:1] if totals else _RULES, _CONTEXTS):
            bandit.learn(bandit.choose(context, **rules), rewards)
            bandit.learn(bandit.choose_many(2, [context] * 2, **rules), [rewards] * 2)
            bandit.probabilities(context, **rules)
        for _ in range(_ROUNDS):
            bandit.learn(bandit.choose(), rewards)
        if name == "auto":
            bandit.estimates()
        if not totals:
            bandit.add([_ITEMS])
            bandit.remove(range(_ITEMS // 2))
        SlateBandit.restore(*bandit.snapshot()).choose()
    _follow_contexts()
    Progress().learn([Round(bandit.choose(), [1, 0, None])], 0, bandit.reward_range)


def _follow_contexts() -> None:
    """The contextual model advises only once contexts have predicted rewards, so let them."""
    bandit = SlateBandit(4, 2, seed=0)
    for turn in range(_ROUNDS):
        slates = bandit.choose_many(10, [{"parity": str(turn % 2)}] * 10)
        bandit.learn(slates, slates.items % 2 == turn % 2)
