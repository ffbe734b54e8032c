"""What the default learner promises, through the public API."""

import itertools

import numpy as np
import pytest
from scipy.stats import sem

from slatebandit import SlateBandit


def play(bandit, rates, rounds, rng, attention=1.0, batch=50):
    """Return the expected clicks missed."""
    attention = np.broadcast_to(attention, bandit.slots)
    missed = rounds * np.sort(rates)[-bandit.slots :] @ np.sort(attention)
    for _ in range(rounds // batch):
        slates = bandit.choose_many(batch)
        chances = rates[slates.items.astype(int)] * attention
        missed -= chances.sum()
        bandit.learn(slates, rng.random(chances.shape) < chances)
    return missed


def catalogue(rng, items, rate=0.05):
    return rate * np.exp(0.6 * rng.normal(size=items))


def uniform_misses(rates, slots, rounds):
    return rounds * (np.sort(rates)[-slots:].sum() - slots * rates.mean())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("slots", "ordered"), [(1, True), (2, True), (2, False)])
def test_a_clear_winner_of_four_is_favoured_within_three_dozen_rounds(slots, ordered, seed):
    bandit = SlateBandit(4, slots, ordered=ordered, seed=seed)
    for _ in range(36):
        slate = bandit.choose()
        bandit.learn(slate, [item == 2 for item in slate.items])
    assert np.atleast_2d(bandit.probabilities()).sum(axis=0)[2] > 0.8


@pytest.mark.parametrize("attention", [*itertools.permutations([1.0, 0.6, 0.3])], ids=str)
def test_attention_is_learnt_in_any_order_and_the_best_item_gets_the_best_slot(attention):
    rates, bandit = np.array([0.5, 0.3, 0.2, *[0.05] * 7]), SlateBandit(10, 3, seed=0)
    play(bandit, rates, 10_000, np.random.default_rng(0), attention)
    assert np.argsort(bandit.estimates().attention).tolist() == np.argsort(attention).tolist()
    assert bandit.probabilities()[np.argmax(attention), 0] > 0.8


@pytest.mark.parametrize("top", [1, 1e3, 1e9])
def test_rewards_far_below_the_top_of_the_range_are_learnt_as_well(top):
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rates, bandit = catalogue(rng, 30), SlateBandit(30, 3, reward_range=(0, top), seed=seed)
        shares.append(play(bandit, rates, 20_000, rng) / uniform_misses(rates, 3, 20_000))
    assert np.mean(shares) + 3 * sem(shares) < 1 / 5


def test_it_follows_a_change_of_tastes():
    rng = np.random.default_rng(0)
    rates, bandit = np.sort(catalogue(rng, 30)), SlateBandit(30, 3, ordered=False, seed=0)
    play(bandit, rates, 20_000, rng)
    assert play(bandit, rates[::-1], 20_000, rng) < uniform_misses(rates, 3, 20_000) / 3


@pytest.mark.parametrize("attention", [[1.0], [0.5, 1.0, 0.3]], ids=str)
def test_intervals_cover_the_true_rates_and_are_narrow_for_the_leader(attention):
    covered, widths = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rates, bandit = catalogue(rng, 20), SlateBandit(20, len(attention), seed=seed)
        play(bandit, rates, 10_000, rng, attention)
        found = bandit.estimates()
        covered.extend((found.low <= rates) & (rates <= found.high))
        widths.append(((found.high - found.low) / rates)[found.share.argmax()])
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(covered))
    assert np.median(widths) < 1


def test_nothing_is_claimed_until_a_reward_has_come():
    bandit = SlateBandit(5, 2, reward_range=(0, 7), seed=0)
    bandit.learn(bandit.choose_many(100), np.zeros((100, 2)))
    found = bandit.estimates()
    assert (found.low.tolist(), found.high.tolist()) == ([0] * 5, [7] * 5)
    assert found.share == pytest.approx(0.2)


def test_no_propensity_falls_to_zero_however_clear_the_winners():
    bandit = SlateBandit(20, 2, seed=0)
    play(bandit, 1.0 * (np.arange(20) < 2), 20_000, np.random.default_rng(0))
    assert bandit.probabilities().min() > 1e-5


def test_it_follows_a_change_of_layout():
    rng = np.random.default_rng(0)
    rates, bandit = catalogue(rng, 30, rate=0.1), SlateBandit(30, 3, seed=0)
    play(bandit, rates, 100_000, rng, [1.0, 0.6, 0.3])
    play(bandit, rates, 15_000, rng, [0.3, 0.6, 1.0])
    assert np.argsort(bandit.estimates().attention).tolist() == [0, 1, 2]


def test_rewards_that_hardly_vary_give_intervals_as_narrow_as_their_noise():
    rng, stars, rounds = np.random.default_rng(0), np.linspace(2, 3, 10), 2000
    bandit = SlateBandit(10, 1, reward_range=(0, 5), seed=0)
    for _ in range(rounds):
        slate = bandit.choose()
        bandit.learn(slate, [stars[slate.items[0]] + rng.normal(0, 0.1)])
    found = bandit.estimates()
    assert found.share[-1] > 0.95
    assert found.low[-1] < 3 < found.high[-1] < found.low[-1] + 20 * 0.1 / np.sqrt(rounds)
