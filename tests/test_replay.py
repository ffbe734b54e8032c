from itertools import permutations

import numpy as np
import pytest

from slatebandit.replay.comparison import compare, replay_once
from slatebandit.replay.popularity import Popularity
from slatebandit.replay.thompson import Slates, Thompson
from slatebandit.replay.world import World


def world_of(counts, slots=2, *, ordered=False, periods=12, rounds=10):
    counts = np.array(counts, dtype=float)
    labels, items = ([str(i) for i in range(size)] for size in counts.shape)
    popularity = Popularity("test", labels, items, counts)
    return World(popularity, slots, ordered=ordered, periods=periods, rounds=rounds)


def shifting(**settings):
    return world_of(np.random.default_rng(0).integers(1, 50, (5, 6)), **settings)


class Fixed:
    """Always shows the same slate, and keeps what it is told."""

    def __init__(self, slate):
        self.slate, self.calls, self.rewards = slate, [], []

    def choose_many(self, n):
        self.calls.append("choose")
        return Slates(np.tile(self.slate, (n, 1)))

    def learn(self, slates, rewards):
        self.calls.append("learn")
        self.rewards.extend(rewards)


def run(learner, world):
    seed = np.random.SeedSequence(0)
    return replay_once(lambda *_: learner, world, seed, np.arange(world.items), lambda: None)


def test_a_short_table_is_stretched_over_the_periods():
    world = world_of([[3, 1], [1, 3]], slots=1, periods=5)
    assert world.rates[world.stage, 0] == pytest.approx([0.1, 0.1, 0.1, 0.1 / 3, 0.1 / 3])


def test_a_long_table_is_averaged_so_that_no_period_is_skipped():
    world = world_of([[1, 0], [0, 1], [1, 0], [0, 1], [0, 1]], slots=1, periods=2)
    assert world.rates[world.stage] == pytest.approx(np.array([[0.05, 0.05], [0.1 / 3, 0.2 / 3]]))


@pytest.mark.parametrize("ordered", [False, True])
def test_the_references_agree_with_trying_every_slate(ordered):
    world = shifting(slots=3, ordered=ordered)
    attention = [1, 2**-0.7, 3**-0.7] if ordered else [1, 1, 1]
    rates = world.popularity.rates(3)[np.arange(12) * 5 // 12]
    clicks = 10 * rates[:, list(permutations(range(6), 3))] @ attention  # [period, slate]
    comparison = compare(world, seeds=1, seed=0)
    assert comparison.oracle.clicks[0] == pytest.approx(clicks.max(axis=1).cumsum())
    assert comparison.uniform.clicks[0] == pytest.approx(clicks.mean(axis=1).cumsum())
    assert comparison.hindsight == pytest.approx(clicks.cumsum(axis=0).max(axis=1))
    assert comparison.best_fixed.total_clicks == pytest.approx(clicks.sum(axis=0).max())


def test_a_learner_hears_clicks_once_a_period_at_the_rate_times_the_attention():
    world = world_of([[6, 2, 2]], ordered=True, periods=4, rounds=10_000)
    learner = Fixed([2, 0])
    clicks, shown = run(learner, world)
    chances = np.array([0.05, 0.15 * 2**-0.7])
    assert learner.calls == ["choose", "learn"] * 4
    error = np.sqrt(chances * (1 - chances) / 40_000)
    assert (abs(np.mean(learner.rewards, axis=0) - chances) < 4 * error).all()
    assert clicks == pytest.approx(10_000 * chances.sum() * np.arange(1, 5))
    assert shown.tolist() == [[1, 0, 1]] * 4


def test_favourites_are_the_items_longest_in_the_best_slate_in_the_order_of_their_peaks():
    world = world_of([[1, 4, 0, 5], [1, 4, 0, 5], [5, 4, 0, 1]], slots=1)
    assert world.favourites(2).tolist() == [3, 0]


@pytest.mark.parametrize("ordered", [False, True])
def test_learners_beat_uniform_play_and_mw_keeps_its_bound(ordered):
    world = world_of([[30, 20, 1, 1, 1, 1]], ordered=ordered, periods=300, rounds=50)
    comparison = compare(world, seeds=2, seed=0)
    for learner in comparison.learners:
        assert 0 < learner.total_missed < 0.8 * comparison.uniform.total_missed
        assert learner.total_clicks + learner.total_missed == pytest.approx(
            comparison.oracle.total_clicks
        )
    mw = next(learner for learner in comparison.learners if learner.name == "mw")
    assert (comparison.regret(mw).mean(axis=0) <= mw.bound).all()


def test_a_run_depends_on_its_own_seed_alone():
    few, many, other = (
        compare(shifting(), seeds=seeds, seed=seed).learners
        for seeds, seed in [(2, 0), (3, 0), (2, 1)]
    )
    for first, second, third in zip(few, many, other, strict=True):
        assert (first.clicks == second.clicks[:2]).all()
        assert len({*second.clicks[:, -1], *third.clicks[:, -1]}) == 5


@pytest.mark.parametrize("bar", [1e-9, 0.05, 0.15, 0.25, 0.5, 1.5, 30.0])
def test_thompson_ranks_items_as_plain_beta_draws_do_wherever_the_bar_is(bar):
    hits = np.array([1, 1, 1, 2, 3, 12, 40, 300, 2.5, 5, 1])
    misses = np.array([2, 8, 30, 12, 25, 70, 260, 1700, 9.5, 60, 5000])
    n, slots = 100_000, 3
    learner = Thompson(len(hits), slots, seed=0)
    learner.hits, learner.misses, learner.bar = hits, misses, bar
    drawn = learner.choose_many(n).items
    plain = np.argsort(-np.random.default_rng(1).beta(hits, misses, (n, len(hits))))[:, :slots]
    ours, theirs = ((slates[..., None] == range(len(hits))).mean(0) for slates in (drawn, plain))
    pooled = (ours + theirs) / 2
    assert (abs(ours - theirs) <= 4.5 * np.sqrt(2 * pooled * (1 - pooled) / n)).all()
    assert (np.diff(np.sort(drawn)) > 0).all()


def test_thompson_fills_as_many_slots_as_there_are_items():
    learner = Thompson(4, 4, seed=0)
    for _ in range(20):
        slates = learner.choose_many(5)
        assert (np.sort(slates.items) == range(4)).all()
        learner.learn(slates, (slates.items == 2).astype(float))
    assert learner.hits.tolist() == [1, 1, 101, 1]
    assert learner.misses.tolist() == [101, 101, 1, 101]
