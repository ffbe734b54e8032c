"""One suite of checks over every learner of the package."""

from functools import partial

import numpy as np
import pytest

from slatebandit import SlateBandit, classic, play
from slatebandit.learners.algorithms import ALGORITHMS

ITEMS = 3


def slates(algorithm, ordered, horizon, seed):
    return SlateBandit(ITEMS, 2, ordered=ordered, algorithm=algorithm, horizon=horizon, seed=seed)


LENGTH = ITEMS**0.5
LEARNERS = {
    "Hedge": lambda horizon, _: classic.Hedge(ITEMS, horizon),
    "Exp3": partial(classic.Exp3, ITEMS),
    "OnlineGradientDescent": lambda horizon, _: classic.OnlineGradientDescent(
        classic.Simplex(ITEMS), horizon, gradient_bound=LENGTH
    ),
    "BanditGradientDescent": partial(
        classic.BanditGradientDescent, classic.Simplex(ITEMS), gradient_bound=LENGTH
    ),
    **{
        name + ", ordered" * ordered: partial(slates, name, ordered)
        for name in ALGORITHMS
        for ordered in (False, True)
        if not (ordered and name == "comband")
    },
}


@pytest.fixture(params=LEARNERS)
def family(request):
    return LEARNERS[request.param]


@pytest.fixture(params=[None, 100, 20_000], ids=["no horizon", "a horizon passed", "a horizon"])
def make(request, family):
    return partial(family, request.param)


def clicks(rounds):
    return np.random.default_rng(0).random((rounds, ITEMS)) < [0.9, 0.6, 0.1]


def test_it_learns_and_its_regret_stays_within_its_bound(make):
    curves = play(make, clicks(20_000), seeds=2, points=10)
    regret, bound = curves.regret.mean(axis=0), make(0).regret_bound
    assert (regret <= [bound(rounds) for rounds in curves.rounds]).all()
    uniform = curves.best[0, -1] - getattr(make(0), "slots", 1) * clicks(20_000).sum() / ITEMS
    assert regret[-1] < uniform / 2


def test_it_leaves_a_leader_that_stops_paying(make):
    rewards = np.repeat([[1, 1, 0], [0, 1, 1]], [2_000, 18_000], axis=0)
    curves = play(make, rewards, seeds=1, points=10)
    assert np.diff(curves.regret[0])[-1] < 2_000 / 3 / 2  # half of what uniform play loses


def test_its_bound_starts_at_zero_never_falls_and_is_sublinear(make):
    bounds = np.array([make(0).regret_bound(rounds) for rounds in (0, *10 ** np.arange(15))])
    assert bounds[0] == 0
    assert (np.diff(bounds) >= 0).all()
    assert bounds[-1] < 100**0.8 * bounds[-3]


def test_a_seed_fixes_its_run_whether_rewards_come_as_an_array_or_one_by_one(make):
    rewards = clicks(300)
    whole = play(make, rewards, seeds=2, points=3)
    singly = play(make, lambda history: rewards[history.round], rounds=300, seeds=2, points=3)
    assert singly.regret == pytest.approx(whole.regret)


@pytest.mark.parametrize("reward", [0, 1])
def test_when_all_pay_alike_it_has_no_regret(family, reward):
    curves = play(partial(family, None), np.full((1_000, ITEMS), reward), seeds=1)
    assert curves.regret == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ([[0.5, np.nan, 0.5]], "finite, but one is nan"),
        ([[np.inf, 0.5, 0.5]], "finite, but one is inf"),
        ([[7, 7, 7]], "outside|above"),
        ([[-7, -7, -7]], "outside|above"),
        ([[0.5] * 4], r"shape \(.*4,?\)"),
        ([[[0.5] * 3] * 3], r"shape \(.*3, 3\)"),
    ],
)
def test_bad_rewards_are_refused_and_change_nothing(family, rewards, message):
    tried, spared = family(None, 0), family(None, 0)
    with pytest.raises(ValueError, match=message):
        play(lambda _: tried, rewards, seeds=1)
    after = [play(lambda _, it=it: it, clicks(100), seeds=1).earned for it in (tried, spared)]
    assert (after[0] == after[1]).all()


@pytest.mark.parametrize("horizon", [0, -1, 2.5, True, "100"])
def test_a_bad_horizon_is_refused_by_name(family, horizon):
    with pytest.raises((TypeError, ValueError), match="horizon"):
        family(horizon, 0)
