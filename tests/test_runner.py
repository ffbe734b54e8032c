"""`play` scores any learner as a plain loop would."""

import tracemalloc
from itertools import permutations, product

import numpy as np
import pytest

from slatebandit import SlateBandit, play
from slatebandit.classic import Ball, Box, ConvexSet, Hedge, OnlineGradientDescent, Simplex
from slatebandit.replay import curves as module


class Scripted:
    """Makes the given choices in turn, and keeps what it is told."""

    def __init__(self, *choices):
        self.choices, self.heard = choices, []

    def choose(self):
        return self.choices[len(self.heard) % len(self.choices)]

    def learn(self, choice, rewards):
        self.heard.append((choice, rewards))


class Wrapper:
    """Hides a bandit's type, so that it is played by `choose` and `learn`."""

    def __init__(self, bandit):
        self.choose, self.learn = bandit.choose, bandit.learn


def bandit(seed, ordered=False):
    return SlateBandit(4, 2, ordered=ordered, algorithm="mw", seed=seed)


def table(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize("shape", [(4,), (2, 4)])
def test_the_curves_agree_with_trying_every_slate_in_every_round(shape, monkeypatch):
    monkeypatch.setattr(module, "STRETCH", 16)
    rewards = table(30, *shape) - 0.7
    by_slot = np.broadcast_to(rewards.reshape(30, -1, 4), (30, 2, 4))
    paid = {slate: by_slot[:, (0, 1), slate].sum(axis=1) for slate in permutations(range(4), 2)}
    curves = play(lambda _: Scripted([3, 0], (1, 2)), rewards, seeds=1, points=4)
    earned = np.where(np.arange(30) % 2, paid[1, 2], paid[3, 0]).cumsum()
    best = np.cumsum(list(paid.values()), axis=1).max(axis=0)
    assert curves.rounds.tolist() == [7, 15, 22, 30]
    assert curves.earned[0] == pytest.approx(earned[curves.rounds - 1])
    assert curves.regret[0] == pytest.approx((best - earned)[curves.rounds - 1])


@pytest.mark.parametrize(("choice", "heard"), [(2, 7), (np.int32(2), 7), ([2, 0], [7, 5])])
def test_a_users_learner_hears_its_own_choice_and_rewards_of_the_same_form(choice, heard):
    learner = Scripted(choice)
    play(lambda _: learner, [[5, 6, 7]], seeds=1)
    assert learner.heard == [(choice, heard)]


@pytest.mark.parametrize(("ordered", "shape"), [(False, (4,)), (True, (4,)), (True, (2, 4))])
def test_the_compiled_loop_scores_as_choose_and_learn_do(ordered, shape):
    rewards = table(300, *shape)
    fast = play(lambda seed: bandit(seed, ordered), rewards, seeds=2)
    slow = play(lambda seed: Wrapper(bandit(seed, ordered)), rewards, seeds=2)
    assert fast.regret == pytest.approx(slow.regret)


def test_columns_follow_the_order_of_a_bandits_items():
    def make(seed):
        return SlateBandit([2, 0, "1"], 1, algorithm="mw", seed=seed)

    assert play(make, [[1, 0, 0]] * 2000).earned[:, -1].min() > 1500


def test_an_adversary_sees_the_rounds_before_and_cannot_rewrite_them():
    seen, learner = [], Scripted([0, 1], [2, 0])

    def adversary(history):
        seen.append(history)
        return [1, 0, history.round]

    play(lambda _: learner, adversary, rounds=3, seeds=1)
    assert [history.choices.tolist() for history in seen] == [[], [[0, 1]], [[0, 1], [2, 0]]]
    assert [history.totals.tolist() for history in seen] == [0, [1, 0, 0], [2, 0, 1]]
    assert seen[0].learner is learner
    for array in (seen[-1].choices, seen[-1].totals):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_run_depends_on_its_own_seed_alone():
    few, many, other = (
        play(bandit, lambda history: history.rng.random(4), rounds=20, seeds=seeds, seed=seed)
        for seeds, seed in [(2, 0), (3, 0), (2, 1)]
    )
    assert (few.regret == many.regret[:2]).all()
    assert len({*many.best[:, -1], *other.best[:, -1]}) == 5


@pytest.mark.parametrize(
    ("domain", "best"),
    [
        (Simplex(3), lambda totals: totals.max()),
        (Ball(3, 2, [1, 0, 0]), lambda totals: totals[0] + 2 * np.linalg.norm(totals)),
        (
            Box([-1] * 3, [3] * 3),
            lambda totals: max(totals @ np.transpose([*product((-1, 3), repeat=3)])),
        ),
        (ConvexSet(lambda x: x.clip(-1, 1), [0] * 3, 2), lambda totals: abs(totals).sum()),
    ],
)
def test_gradient_descent_is_compared_with_the_best_point_of_its_domain(domain, best):
    rewards = table(20, 3) - 0.5
    rewards[0] = 0
    curves = play(lambda _: OnlineGradientDescent(domain), rewards, seeds=1)
    assert curves.best[0] == pytest.approx([*map(best, rewards.cumsum(axis=0))], abs=1e-6)


def test_hedge_earns_the_mean_reward_under_its_weights():
    rewards, hedge, earned = table(20, 3), Hedge(3), []
    for row in rewards:
        earned.append(hedge.probabilities() @ row)
        hedge.update(1 - row)
    assert play(lambda _: Hedge(3), rewards, seeds=1).earned[0] == pytest.approx(np.cumsum(earned))


def test_memory_does_not_grow_with_the_rounds_of_an_array():
    play(bandit, table(10, 4))
    peaks = []
    for rounds in (100_000, 1_000_000):
        tracemalloc.start()
        play(bandit, np.broadcast_to([True, False, True, False], (rounds, 4)), seeds=1, points=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


ROWS = np.ones((3, 4))
SHARED = Scripted(0)


@pytest.mark.parametrize(
    ("make", "rewards", "settings", "message"),
    [
        (SHARED, ROWS, {}, "lambda seed"),
        (Hedge, ROWS, {}, "lambda seed"),
        (lambda _: None, ROWS, {}, "make gave None"),
        (lambda _: SHARED, ROWS, {}, "same learner twice"),
        (bandit, [1, 0, 1, 0], {}, r"shape .* not \(4,\)"),
        (bandit, np.ones((0, 4)), {}, r"not \(0, 4\)"),
        (bandit, [[1, 0], [1]], {}, "array of numbers"),
        (bandit, np.full((3, 4), "1"), {}, "array of numbers"),
        (bandit, np.ma.masked_equal(ROWS, 1), {}, "masked"),
        (bandit, ROWS, {"rounds": 4}, "has 3 rows"),
        (bandit, ROWS, {"rounds": 2.0}, "rounds must be a whole number"),
        (bandit, ROWS, {"seeds": 0}, "seeds must be at least 1"),
        (bandit, ROWS, {"seeds": 10**7}, "over the limit"),
        (bandit, ROWS, {"seed": -1}, "seed must be at least 0"),
        (bandit, ROWS, {"points": 0}, "points must be at least 1"),
        (bandit, lambda _: ROWS[0], {}, "give rounds"),
        (bandit, lambda _: ROWS[0], {"rounds": 10**10}, "a history holds at most"),
        (bandit, lambda _: None, {"rounds": 2}, "round 0 must be an array of numbers"),
        (bandit, lambda _: 1, {"rounds": 2}, r"round 0 have shape \(\)"),
        (bandit, lambda past: [1] * (4 + past.round), {"rounds": 2}, r"keep to \(4,\)"),
        (lambda _: Scripted(4), ROWS, {}, "from 0 to 3"),
        (lambda _: Scripted(-1), ROWS, {}, "from 0 to 3"),
        (lambda _: Scripted([1, 1]), ROWS, {}, "distinct"),
        (lambda _: Scripted("mars"), ROWS, {}, "gave 'mars'"),
        (lambda _: Scripted([]), ROWS, {}, r"gave \[\]"),
        (lambda _: Scripted([0, 1], [2]), ROWS, {}, "give 2 in every round"),
        (lambda _: Scripted(0), np.ones((3, 2, 4)), {}, "give 2 in every round"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, rewards, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        play(make, rewards, **settings)


def test_a_class_that_takes_a_seed_serves_as_make():
    class Stubborn:
        def __init__(self, seed):
            self.seed = seed

        def choose(self):
            return [0]

        def learn(self, items, rewards):
            pass

    assert play(Stubborn, [[0, 1]] * 10, seeds=1).regret[0, -1] == 10
