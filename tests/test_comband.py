"""ComBand, against the enumeration of all subsets."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from slatebandit import ComBand, SlateBandit
from slatebandit.geometry.pairs import pair_chances, tabulate
from slatebandit.learners.problem import Problem

SHAPES = [(1, 1), (2, 1), (7, 1), (7, 3), (8, 4), (7, 6), (7, 7)]


def subsets(items, slots):
    return np.array(
        [np.isin(range(items), c) for c in itertools.combinations(range(items), slots)], float
    )


def mixture(vectors, exponents, gamma):
    """Return each subset's chance, and Γ."""
    chances = (1 - gamma) * softmax(vectors @ exponents) + gamma / len(vectors)
    return chances, vectors.T @ (chances[:, None] * vectors)


def comband(items, slots, algorithm="comband", **settings):
    return SlateBandit(items, slots, ordered=False, algorithm=algorithm, **{"seed": 0} | settings)


def restored(exponents, slots, gamma):
    learner = ComBand(gamma=gamma, eta=1).learner(
        Problem(len(exponents), slots, False, 0, 0.0, 1.0), None
    )
    learner.gains, learner.rounds = exponents.copy(), 1
    return learner


def drawn(learner, n):
    slots = learner.problem.slots
    slates, chances = np.empty((n, slots), np.int64), np.empty((n, 1 + learner.advisers, slots))
    learner.draw(1, 0, slates, chances)
    return slates, chances


@pytest.mark.parametrize(("items", "slots"), SHAPES)
@pytest.mark.parametrize("spread", [0, 1e-9, 1, 30, 500, 1e5])
def test_the_chances_of_pairs_match_enumeration_however_wide_the_weights(items, slots, spread):
    rng = np.random.default_rng(items)
    exponents = spread * rng.integers(-2, 3, items) + min(spread, 1) * rng.normal(size=items)
    take, pairs = np.full((items, slots + 1), np.nan), np.full((items, items), np.nan)
    tabulate(exponents, take, np.full(slots + 1, np.nan))
    pair_chances(take, pairs, np.full((slots + 1, items + 1), np.nan))
    expected = mixture(subsets(items, slots), exponents, 0)[1]
    assert np.tril(pairs) == pytest.approx(np.tril(expected), abs=1e-14 * (1 + spread))


@pytest.mark.parametrize(("items", "slots"), SHAPES)
def test_every_subset_is_drawn_at_its_chance_in_random_order(items, slots):
    n, vectors = 20_000, subsets(items, slots)
    exponents = np.random.default_rng(0).normal(size=items)
    expected, pairs = mixture(vectors, exponents, 0.2)
    slates, chances = drawn(restored(exponents, slots, 0.2), n)
    counts = Counter(map(frozenset, slates.tolist()))
    seen = np.array([counts[frozenset(np.flatnonzero(v).tolist())] for v in vectors])
    assert seen.sum() == n
    assert (abs(seen - n * expected) <= 4.5 * np.sqrt(n * expected * (1 - expected))).all()
    assert chances[:, 0] == pytest.approx(np.diag(pairs)[slates], abs=1e-14)
    leading = n * np.diag(pairs) / slots
    assert (abs(np.bincount(slates[:, 0]) - leading) <= 4.5 * np.sqrt(leading)).all()


@pytest.mark.parametrize(("items", "slots"), [(2, 1), (5, 1), (5, 2), (5, 4)])
@pytest.mark.parametrize("spread", [1, 500])
def test_the_estimate_of_every_item_is_unbiased(items, slots, spread):
    rng = np.random.default_rng(0)
    exponents, rewards = spread * rng.normal(size=items), rng.random(items)
    vectors, learner = subsets(items, slots), restored(exponents, slots, 0.1)
    slates, chances = drawn(learner, 2_000)
    mean, shown = np.zeros(items), np.eye(items)[slates].sum(axis=1)
    for vector, chance in zip(vectors, mixture(vectors, exponents, 0.1)[0], strict=True):
        row = np.flatnonzero((shown == vector).all(axis=1))[:1]
        learner.gains[:] = 0
        spread_total = np.full((1, slots), vector @ rewards / slots)
        learner.learn(slates[row], chances[row], spread_total, False, (), 0)
        mean += chance * learner.gains
    assert mean == pytest.approx(rewards - 0.5, abs=1e-11)


@pytest.mark.parametrize("slots", [1, 150, 299])
def test_a_large_lopsided_plan_at_the_least_gamma_keeps_estimates_within_the_proofs_limit(slots):
    learner = restored(300 * np.random.default_rng(0).normal(size=300), slots, 1e-6)
    slates, chances = drawn(learner, 20)
    carried = chances[:, 1:].reshape(20, -1)[:, :300]
    assert learner._marginals.sum() == pytest.approx(slots, rel=1e-12)
    leverage = np.take_along_axis(carried, slates, axis=1).sum(axis=1)
    assert (leverage >= 1 - 1e-6).all()
    assert (leverage <= 300 / 1e-6).all()


@pytest.mark.parametrize("horizon", [None, 40, 10_000])
def test_late_totals_follow_the_rule_with_the_pairs_of_their_draw(horizon):
    items, slots, low, high = 5, 2, -1, 3
    bandit = comband(items, slots, horizon=horizon, reward_range=(low, high))
    rng, vectors = np.random.default_rng(0), subsets(items, slots)
    size = items * math.log(len(vectors))
    gains, waiting, learnt, horizon = np.zeros(items), [], 0, horizon or 4 * size / 3
    for _ in range(200):
        horizon *= 2 if learnt > horizon else 1
        gamma = math.sqrt(size / (3 * horizon))
        pairs = mixture(vectors, 2 * gamma / (slots * items) * gains, gamma)[1]
        assert bandit.probabilities() == pytest.approx(np.diag(pairs), abs=1e-12)
        slate = bandit.choose()
        waiting.append((slate, np.linalg.pinv(pairs) @ np.isin(range(items), slate.items)))
        if len(waiting) > 5:
            slate, direction = waiting.pop(rng.integers(len(waiting)))
            total = rng.uniform(slots * low, slots * high)
            bandit.learn(slate, total)
            gains += ((total - slots * low) / (high - low) - slots / 2) * direction
            learnt += 1


def test_a_batch_draws_and_learns_as_single_rounds_do():
    single, batch = comband(11, 3), comband(11, 3)
    for _ in range(3):
        slates, totals = batch.choose_many(50), np.linspace(0, 3, 50)
        assert list(slates) == [single.choose() for _ in range(50)]
        batch.learn(slates, totals)
        for slate, total in zip(slates, totals, strict=True):
            single.learn(slate, total)
    assert (single.probabilities() == batch.probabilities()).all()


def test_the_stored_attributes_restore_the_draws():
    learner = restored(np.arange(6.0), 2, 0.1)
    learner.learn(*drawn(learner, 5), np.ones((5, 2)), False, (), 0)
    copy = learner.settings.learner(learner.problem, None)
    drawn(copy, 1)
    for name in learner.stored:
        setattr(copy, name, getattr(learner, name))
    assert all(map(np.array_equal, drawn(copy, 20), drawn(learner, 20)))


@pytest.mark.parametrize("items", [1, 4])
def test_showing_every_item_has_no_regret(items):
    bandit = comband(items, items)
    for _ in range(5):
        slate = bandit.choose()
        assert (sorted(slate.items), slate.propensities) == (list(range(items)), (1,) * items)
        bandit.learn(slate, 1)
    assert bandit.regret_bound(1_000) == 0


@pytest.mark.parametrize(("items", "slots"), [(2, 1), (10, 3), (100, 5), (100, 99), (1_000, 500)])
def test_the_bound_is_within_its_closed_forms(items, slots):
    size, anytime = items * math.log(math.comb(items, slots)), comband(items, slots)
    for rounds in np.geomspace(1, 1e11, 40).astype(int).tolist():
        closed = slots * math.sqrt(3 * size * rounds)
        known = comband(items, slots, horizon=rounds)
        assert known.regret_bound(rounds) <= closed
        assert known.regret_bound(9 * rounds) <= 2 * 3 * closed
        assert anytime.regret_bound(rounds) <= 2 * closed
        assert anytime.regret_bound(rounds, delay=50) >= 0.7 * anytime.regret_bound(rounds)


def test_the_bound_for_given_rates_and_batches_is_the_formula_of_the_manual():
    gamma, eta, rounds, batch = 0.02, 0.002, 100_000, 10
    bandit = comband(6, 2, ComBand(gamma=gamma, eta=eta), reward_range=(0, 3))
    z = eta * 2 * 6 / (2 * gamma)
    g = (math.exp(z) - 1 - z) / z**2
    y = eta * 2 * (1 + g * z) / 2
    w = ((1 + y) ** batch - 1) / batch - y
    learning = math.log(15) / eta + rounds * (g * eta * 4 * 6 / (4 * (1 - gamma)) + w / eta)
    expected = 3 * ((1 - gamma) * learning + rounds * gamma * 2)
    assert bandit.regret_bound(rounds, batch) == pytest.approx(expected)


@pytest.mark.parametrize("eta", [1e-300, 1, 8, 58, 1e6])
def test_a_useless_step_gets_the_greatest_possible_regret_as_its_bound(eta):
    assert comband(6, 2, ComBand(gamma=0.5, eta=eta)).regret_bound(1_000, delay=10) == 2_000


@pytest.mark.parametrize(("horizon", "batch"), [(8_000, 1), (None, 1), (500, 1), (8_000, 10)])
def test_regret_stays_under_a_bound_that_uniform_play_breaks(horizon, batch):
    rounds, bandit, earned = 8_000, comband(5, 2, horizon=horizon), 0
    rewards = np.zeros((rounds, 5))
    rewards[:1_000, :2] = rewards[1_000:, 3:] = 1  # the early leaders are a trap
    for rows in rewards.reshape(-1, batch, 5):
        slates = bandit.choose_many(batch)
        totals = np.take_along_axis(rows, slates.items, axis=1).sum(axis=1)
        bandit.learn(slates, totals)
        earned += totals.sum()
    best = rewards[:, 3:].sum()
    assert best - earned < bandit.regret_bound(rounds, batch) < best - rewards.sum() * 2 / 5


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        (5, {"ordered": True}, "unordered slates only; pass ordered=False"),
        (5, {"ordered": False, "policies": [lambda _: [0, 1]]}, "no policies; leave them out"),
        (1_001, {"ordered": False}, "at most 1,000 items, not 1,001"),
    ],
)
def test_a_problem_that_it_does_not_cover_is_refused_with_the_remedy(items, settings, message):
    with pytest.raises(ValueError, match=message):
        SlateBandit(items, 2, algorithm="comband", **settings)


@pytest.mark.parametrize("name", ["gamma", "eta"])
@pytest.mark.parametrize("value", [0, -1, 1e300, math.nan, math.inf, "0.1", True])
def test_a_rate_out_of_range_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        ComBand(**{name: value})
