"""`"mw-ix"`, `"mw-share"`, settings objects and `simulate`."""

import naive
import numpy as np
import pytest

from slatebandit import MW, MWIX, Auto, MWShare, SlateBandit

kinds = pytest.mark.parametrize("ordered", [False, True])


@kinds
@pytest.mark.parametrize("advised", [False, True])
@pytest.mark.parametrize("algorithm", [MWIX(delta=0.1), MWShare(changes=6)], ids=["ix", "share"])
def test_every_round_agrees_with_the_formulas(algorithm, ordered, advised):
    rng, horizon, slates = np.random.default_rng(0), 300, [[0, 1], [2, 3], [4, 0], [1, 3]]
    advice = [naive.frequencies([slate], (2, 5) if ordered else (5,)) for slate in slates]
    policies = [lambda _, slate=slate: slate for slate in slates] * advised
    settings = {"ordered": ordered, "horizon": horizon, "policies": policies}
    bandit = SlateBandit(5, 2, algorithm=algorithm, reward_range=(-1, 3), seed=0, **settings)
    figure = naive.Figure(5, 2, ordered, horizon, advice if advised else None)
    d, weights = figure.d, 4 if advised else figure.d
    divergence, figure.gamma, bias, share = figure.bound**2 / (16 * d * horizon), 0, 0, 0
    if isinstance(algorithm, MWIX):
        figure.eta = np.sqrt((divergence + 2 * np.log(2 * weights / 0.1)) / (d * horizon))
        bias = figure.eta / 2
    else:
        turns = 6 if advised else 3
        share = turns / (horizon - 1)
        cost = (
            divergence + turns * (divergence - 2 * np.log(share)) - 2 * horizon * np.log1p(-share)
        )
        figure.eta = np.sqrt(2 * cost / (d * horizon))
    for _ in range(100):
        x = figure.marginals()
        np.testing.assert_allclose(bandit.probabilities(), x, rtol=0, atol=1e-8)
        slate, rewards = bandit.choose(), rng.uniform(-1, 3, 2)
        bandit.learn(slate, rewards)
        figure.update(figure.estimate(slate.items, (3 - rewards) / 4, x + bias))
        held = figure.r if advised else figure.p
        held += share * (1 / weights - held)


@kinds
@pytest.mark.parametrize("horizon", [None, 30_000])
def test_mw_share_tracks_a_changing_slate_within_its_bound_where_mw_ix_does_not(ordered, horizon):
    table = np.repeat([[1.0, 1, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]], 10_000, axis=0)
    regrets, bounds = [], []
    for algorithm in (MWShare(changes=4), "mw-ix"):
        bandit = SlateBandit(4, 2, ordered=ordered, algorithm=algorithm, horizon=horizon, seed=0)
        regrets.append(2 * len(table) - np.take_along_axis(table, bandit.simulate(table), 1).sum())
        bounds.append(bandit.regret_bound(len(table)))
    assert regrets[0] < bounds[0] < len(table)  # what uniform play loses
    assert regrets[0] < regrets[1] / 2


@kinds
@pytest.mark.parametrize("horizon", [None, 10_000])
def test_every_run_of_mw_ix_is_within_its_bound(ordered, horizon):
    table = np.random.default_rng(0).random((10_000, 4)) < [0.9, 0.8, 0.3, 0.1]
    best = np.sort(table.sum(axis=0))[-2:].sum()
    for seed in range(20):
        bandit = SlateBandit(4, 2, ordered=ordered, algorithm="mw-ix", horizon=horizon, seed=seed)
        regret = best - np.take_along_axis(table, bandit.simulate(table), 1).sum()
        assert regret < bandit.regret_bound(10_000) < best - table.sum() / 2


@kinds
@pytest.mark.parametrize("algorithm", ["auto", "mw", "mw-ix", "mw-share"])
def test_simulate_is_choose_and_learn_in_turn(algorithm, ordered):
    table = np.random.default_rng(0).random((600, 3, 7) if ordered else (600, 7))
    one, other = (SlateBandit(7, 3, ordered=ordered, algorithm=algorithm, seed=1) for _ in "ab")
    for rewards, shown in zip(table, one.simulate(table), strict=True):
        slate = other.choose()
        assert slate.items == tuple(shown)
        other.learn(slate, rewards[range(3), shown] if ordered else rewards[shown])
    assert one.choose() == other.choose()


@pytest.mark.parametrize(
    ("table", "cause"),
    [(np.ones((5, 3)), "shape"), (np.full((5, 4), 2), "outside"), (np.full((5, 4), np.nan), "nan")],
)
def test_a_bad_table_is_refused_before_any_round(table, cause):
    bandit = SlateBandit(4, 2, algorithm="mw")
    with pytest.raises(ValueError, match=cause):
        bandit.simulate(table)
    assert bandit.choose().number == 0


def test_constants_that_a_researcher_sets_are_used_and_void_the_bound_if_they_must():
    bandit = SlateBandit(4, 1, algorithm=MW(gamma=0.2, eta=np.float32(0.5)), seed=0)
    bandit.learn(slate := bandit.choose(), [1])
    expected = 0.8 * np.e**2 / (np.e**2 + 3) + 0.05
    assert bandit.probabilities()[0, slate.items[0]] == pytest.approx(expected)
    assert bandit.regret_bound(10**6) == 10**6


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (MW, "gamma", 2),
        (MW, "eta", "1"),
        (MWIX, "delta", None),
        (MWShare, "changes", -1),
        (Auto, "leap", np.nan),
    ],
)
def test_bad_settings_are_refused_by_name(kind, field, value):
    with pytest.raises((TypeError, ValueError), match=field):
        kind(**{field: value})
