"""`algorithm="auto"` is safe from its own forecaster, and from policies."""

import logging

import naive
import numpy as np
import pytest

from slatebandit import SlateBandit
from slatebandit.learners import guard
from slatebandit.learners.problem import Problem

kinds = pytest.mark.parametrize("ordered", [False, True])


def jam(bandit, favourites):
    """Replace the forecaster by one that always advises the items `favourites()`."""
    learner = bandit._dealer.learner

    def renew():
        forecaster = learner.forecaster
        forecaster.score[:] = 0
        forecaster.score[bandit._catalog.order[favourites()]] = 10
        forecaster.tally.counts[1] = 0

    learner._renew = renew
    renew()
    learner._replan(afresh=True)


def regrets(bandit, rates, batch=100):
    """Play rates[period, item]; return the regret against the best fixed slate so far."""
    rng, earned = np.random.default_rng(0), []
    for rate in rates:
        slates = bandit.choose_many(batch)
        bandit.learn(slates, rng.random(slates.items.shape) < rate[slates.items])
        earned.append(rate[slates.items].sum())
    best = np.sort(rates.cumsum(axis=0))[:, -bandit.slots :].sum(axis=1)
    return batch * best - np.cumsum(earned)


def phases(items, slots, periods):
    """All rates jump together in ever longer phases, while the first items stay ⅛ ahead."""
    high = np.floor(np.log(np.arange(periods) + 1) / np.log(1.6)) % 2
    return 0.875 * high[:, None] + 0.125 * (np.arange(items) < slots)


@pytest.mark.parametrize("seed", range(3))
def test_with_the_forecaster_stuck_on_a_poor_slate_it_misses_a_quarter_as_much(seed):
    bandit = SlateBandit(100, 5, ordered=False, seed=seed)
    jam(bandit, lambda: range(95, 100))
    assert regrets(bandit, phases(100, 5, 2000))[-1] <= 0.25 * 200_000 * 5 * 0.125
    assert bandit.policy_weights()["forecaster"] < 0.01


@kinds
def test_regret_grows_like_a_square_root_under_a_forecaster_that_is_always_wrong(ordered):
    rates = np.tile([0.6, 0.6, 0.3, 0.3, 0.3, 0.3], (4000, 1))
    bandit, rng = SlateBandit(6, 2, ordered=ordered, seed=0), np.random.default_rng(0)
    jam(bandit, lambda: 2 + rng.permutation(4)[:2])
    regret = regrets(bandit, rates)
    assert regret[-1] < 1.5 * 4 * regret[len(regret) // 16] < 0.1 * 400_000 * 0.6


def sleeper(periods):
    """An item looks hopeless until the forecaster has written it off, and is then the best."""
    rates = np.tile([0.5, 0.5, 0.2, 0.2, 0.2, 0.0], (periods, 1))
    rates[periods // 10 :, -1] = 1
    return rates


def flicker(periods):
    """Two pairs trade places each period, so a follower is always late; a third stays good."""
    turn = np.arange(periods)[:, None] % 2
    return np.hstack([turn, turn, 1 - turn, 1 - turn, np.full((periods, 2), 0.6)])


@kinds
@pytest.mark.parametrize("world", [sleeper, flicker, lambda periods: phases(6, 2, periods)])
def test_worlds_built_to_fool_the_forecaster_cost_little(ordered, world):
    rates = world(3000)
    regret = regrets(SlateBandit(6, 2, ordered=ordered, seed=0), rates)[-1]
    assert regret < 4 * np.sqrt(6 * 2**ordered * 2 * np.log(6) * 300_000)  # the paper's bound


@kinds
def test_no_propensity_is_0(ordered):
    bandit = SlateBandit(8, 2, ordered=ordered, seed=0)
    regrets(bandit, np.tile([1.0, 1, 0, 0, 0, 0, 0, 0], (100, 1)), batch=10_000)
    naive.assert_feasible(bandit.probabilities(), 2)
    assert bandit.probabilities().min() > 1e-5


def test_the_bound_grows_like_a_square_root_and_is_never_above_the_worst_case():
    problem = Problem(100, 5, False, 0, 0, 1)
    far, farther = (
        guard.bound(problem, guard.Dials(0.1, 5, 0.01), 0, 4**power, 30) for power in (20, 21)
    )
    assert farther / far == pytest.approx(2, rel=0.01)
    assert SlateBandit(100, 5).regret_bound(1000) == 5000


@kinds
def test_a_policy_that_reads_the_context_wins_over_the_forecaster(ordered):
    bandit = SlateBandit(6, 2, ordered=ordered, policies={"reader": lambda c: c}, seed=0)
    rng = np.random.default_rng(0)
    for _ in range(1500):
        slate = bandit.choose(liked := rng.permutation(6)[:2].tolist())
        bandit.learn(slate, [item in liked for item in slate.items])
    assert bandit.policy_weights()["reader"] > 0.9


@kinds
@pytest.mark.parametrize("policy", [lambda _: 1 / 0, lambda _: [0, 0], lambda _: [np.nan] * 4])
def test_a_policy_that_fails_advises_uniform_play_and_is_counted(ordered, policy, caplog):
    bandit = SlateBandit(4, 2, ordered=ordered, policies={"broken": policy}, seed=0)
    with caplog.at_level(logging.WARNING, "slatebandit"):
        slates = bandit.choose_many(10)
    np.testing.assert_allclose(slates.propensities, 0.25 if ordered else 0.5)
    np.testing.assert_allclose(bandit.probabilities(), 0.25 if ordered else 0.5)
    assert bandit.policy_failures() == {"broken": 10}
    assert len(caplog.records) == 4
    assert "'broken'" in caplog.text
