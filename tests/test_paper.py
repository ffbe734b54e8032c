"""`algorithm="mw"` is the paper's Figures 2 to 5, and keeps their bounds."""

import naive
import numpy as np
import pytest

from slatebandit import SlateBandit
from slatebandit.geometry import best_slate, project

kinds = pytest.mark.parametrize("ordered", [False, True])
comparators = pytest.mark.parametrize("advised", [False, True])


def fixed(advice):
    return [lambda _, said=said: said for said in advice]


def pair(ordered, advised, rng, items=6, slots=3, horizon=400):
    """Return a bandit and the transcription of its figure."""
    shape, advice, policies = (slots, items) if ordered else (items,), None, ()
    if advised:
        slate = rng.permutation(items)[:slots].tolist()
        advice = [project(rng.lognormal(0, 2, shape), slots) for _ in range(3)]
        policies = fixed([*advice, slate])
        advice.append(naive.frequencies([slate], shape))
    settings = {"ordered": ordered, "horizon": horizon, "policies": policies}
    bandit = SlateBandit(items, slots, algorithm="mw", reward_range=(-2, 4), seed=1, **settings)
    return bandit, naive.Figure(items, slots, ordered, horizon, advice)


def rewards_for(slate, rng):
    """Item 0 pays most, so that it fills up and the projection has work to do."""
    return [4.0 if item == 0 else rng.uniform(-2, 1) for item in slate.items]


@kinds
@comparators
def test_every_round_agrees_with_the_figure(ordered, advised):
    rng = np.random.default_rng(0)
    bandit, figure = pair(ordered, advised, rng)
    for _ in range(150):
        x = figure.marginals()
        np.testing.assert_allclose(bandit.probabilities(), x, rtol=0, atol=1e-9)
        slate = bandit.choose()
        shown = x[range(3), slate.items] if ordered else x[list(slate.items)]
        np.testing.assert_allclose(slate.propensities, shown, rtol=0, atol=1e-9)
        rewards = rewards_for(slate, rng)
        bandit.learn(slate, rewards)
        figure.update(figure.estimate(slate.items, -np.array(rewards) / 4, x))
    if advised:
        np.testing.assert_allclose(list(bandit.policy_weights().values()), figure.r, atol=1e-9)


@kinds
@comparators
def test_late_rewards_are_weighted_by_the_propensities_at_their_draws(ordered, advised):
    rng = np.random.default_rng(1)
    (bandit, figure), pending = pair(ordered, advised, rng), []
    for _ in range(100):
        pending.append((bandit.choose(), figure.marginals()))
        if len(pending) > 20:
            slate, x = pending.pop(rng.integers(len(pending)))
            rewards = rewards_for(slate, rng)
            bandit.learn(slate, rewards)
            figure.update(figure.estimate(slate.items, -np.array(rewards) / 4, x))
    np.testing.assert_allclose(bandit.probabilities(), figure.marginals(), rtol=0, atol=1e-9)


@kinds
@comparators
def test_a_batch_is_summed_into_one_update(ordered, advised):
    rng = np.random.default_rng(2)
    bandit, figure = pair(ordered, advised, rng)
    for _ in range(5):
        slates, x = bandit.choose_many(30), figure.marginals()
        rewards = np.array([rewards_for(slate, rng) for slate in slates])
        bandit.learn(slates, rewards)
        figure.update(sum(map(figure.estimate, slates.items, -rewards / 4, [x] * 30)))
    np.testing.assert_allclose(bandit.probabilities(), figure.marginals(), rtol=0, atol=1e-9)


@kinds
def test_past_its_horizon_it_flattens_its_weights_and_goes_on(ordered):
    rng = np.random.default_rng(3)
    bandit, figure = pair(ordered, False, rng, horizon=80)
    for _ in range(81):
        slate, x = bandit.choose(), figure.marginals()
        bandit.learn(slate, rewards := rewards_for(slate, rng))
        figure.update(figure.estimate(slate.items, -np.array(rewards) / 4, x))
    later = naive.Figure(6, 3, ordered, 160)
    later.p = naive.project(figure.p ** (later.eta / figure.eta), 3) / 3
    np.testing.assert_allclose(bandit.probabilities(), later.marginals(), rtol=0, atol=1e-9)


def stochastic(t, x, rng):
    return np.where(rng.random(4) < [0.9, 0.9, 0.1, 0.1], 1.0, -1.0)


def switching(t, x, rng):
    """One pair pays for a fifth of the run, and the other for the rest."""
    return np.array([1.0, 1, -1, -1]) * (1 if t < 0.2 else -1)


def adaptive(t, x, rng):
    """Of three items, the one shown least pays; the fourth always does."""
    rewards = np.array([-1.0, -1, -1, 1])
    rewards[np.atleast_2d(x).sum(axis=0)[:3].argmin()] = 1
    return rewards


@kinds
@comparators
@pytest.mark.parametrize("adversary", [stochastic, switching, adaptive])
def test_mean_regret_is_within_the_papers_bound_where_uniform_play_is_not(
    ordered, advised, adversary
):
    horizon, slates, regrets, uniform = 3000, [[0, 1], [3, 2], [0, 3], [1, 3]], [], []
    advice = [naive.frequencies([slate], (2, 4) if ordered else (4,)) for slate in slates]
    bound = naive.Figure(4, 2, ordered, horizon, advice if advised else None).bound
    for seed in range(3):
        rng, total, earned = np.random.default_rng(seed), np.zeros(4), 0.0
        settings = {"ordered": ordered, "horizon": horizon, "policies": fixed(slates) * advised}
        bandit = SlateBandit(4, 2, algorithm="mw", reward_range=(-1, 1), seed=seed, **settings)
        for t in range(horizon):
            rewards = adversary(t / horizon, bandit.probabilities(), rng)
            slate = bandit.choose()
            bandit.learn(slate, shown := rewards[list(slate.items)])
            total, earned = total + rewards, earned + shown.sum()
        best = max(total[slate].sum() for slate in (slates if advised else [best_slate(total, 2)]))
        regrets.append(best - earned)
        uniform.append(best - total.sum() / 2)
    assert np.mean(regrets) < bandit.regret_bound(horizon) <= bound < np.mean(uniform)


@kinds
@pytest.mark.parametrize("delay", [1, 20])
def test_without_a_horizon_regret_is_within_its_bound_at_every_stage(ordered, delay):
    rates, regret = np.array([1.0, 1, 0, 0, 0]), 0.0
    bandit = SlateBandit(5, 2, ordered=ordered, algorithm="mw", seed=0)
    for done in range(delay, 20_001, delay):
        slates = bandit.choose_many(delay)
        bandit.learn(slates, rates[slates.items])
        regret += 2 * delay - rates[slates.items].sum()
        if done % 500 == 0:
            assert regret < bandit.regret_bound(done, delay)
    assert bandit.regret_bound(done, delay) < 1.2 * done  # what uniform play loses


@kinds
@pytest.mark.parametrize(("items", "slots"), [(2, 1), (5, 4), (100, 5), (10_000, 20)])
def test_the_bound_without_a_horizon_is_at_most_twice_the_papers(ordered, items, slots):
    bandit = SlateBandit(items, slots, ordered=ordered, algorithm="mw", reward_range=(-1, 1))
    product = naive.Figure(items, slots, ordered, 10**12).bound ** 2 / 10**12
    for rounds in np.geomspace(1, 1e12, 100).astype(int):
        assert bandit.regret_bound(rounds) <= 2 * np.sqrt(product * rounds)


@kinds
@pytest.mark.parametrize("slots", [1, 3])
def test_ten_million_rounds_of_one_item_paying_stay_finite_and_it_recovers(ordered, slots):
    bandit = SlateBandit(6, slots, ordered=ordered, algorithm="mw", horizon=10**7, seed=0)
    for paying, batches in [(0, 100), (5, 30)]:
        for _ in range(batches):
            slates = bandit.choose_many(100_000)
            bandit.learn(slates, slates.items == paying)
        naive.assert_feasible(bandit.probabilities(), slots)
        assert np.atleast_2d(bandit.probabilities())[:, paying].sum() > 0.99


@kinds
def test_a_horizon_too_short_for_the_papers_constants_still_learns(ordered):
    bandit = SlateBandit(10, 2, ordered=ordered, algorithm="mw", horizon=1, seed=0)
    for _ in range(50):
        slates = bandit.choose_many(100)
        bandit.learn(slates, slates.items == 7)
    assert np.atleast_2d(bandit.probabilities())[:, 7].sum() > 0.8


def test_a_single_policy_is_followed():
    bandit = SlateBandit(5, 2, algorithm="mw", policies=[lambda context: context])
    slate = bandit.choose([4, 1])
    bandit.learn(slate, [0, 1])
    assert (slate.items, slate.propensities) == ((4, 1), (1, 1))
    assert bandit.policy_weights() == {0: 1}


def test_the_policy_that_reads_the_context_wins():
    policies = {"reader": lambda context: [context], "stuck": lambda _: ["a"]}
    bandit = SlateBandit(["a", "b", "c"], 1, algorithm="mw", policies=policies, seed=0)
    for _ in range(10):
        slates = bandit.choose_many(90, contexts=["a", "b", "c"] * 30)
        bandit.learn(slates, [[slate.items[0] == slate.context] for slate in slates])
    assert bandit.policy_weights()["reader"] > 0.95
