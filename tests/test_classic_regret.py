"""Each textbook learner keeps its bound, at lengths where uniform play breaks it."""

import math

import numpy as np
import pytest

from slatebandit.classic import (
    Ball,
    BanditGradientDescent,
    Box,
    Exp3,
    Hedge,
    OnlineGradientDescent,
    Simplex,
)

# The horizon as a share of the rounds played: none, known, and passed.
SHARES = pytest.mark.parametrize("share", [0, 1, 1 / 8])


def test_the_bounds_are_the_textbook_ones():
    t, log, root = 10**6, math.log(9), math.sqrt
    assert Hedge(9, t).regret_bound(t) == pytest.approx(root(t * log / 2))
    assert Hedge(9).regret_bound(t) == pytest.approx(root(t * log))
    assert Exp3(9, t).regret_bound(t) == pytest.approx(root(2 * 9 * t * log))
    assert OnlineGradientDescent(Ball(9), t).regret_bound(t) == pytest.approx(2 * root(t))
    assert OnlineGradientDescent(Ball(9)).regret_bound(t) == pytest.approx(2 * root(2 * t))
    bandit = BanditGradientDescent(Ball(9), t)
    assert bandit.regret_bound(t) == pytest.approx(2 * root(3 * 9) * t**0.75)


def test_stages_cost_exp3_no_more_than_the_manual_says():
    learner, ends = Exp3(9), [2**power + extra for power in range(50) for extra in (0, 1)]
    for t in [*range(1, 300), *ends]:
        assert learner.regret_bound(t) <= 2.27 * math.sqrt(9 * t * math.log(9))


@SHARES
def test_hedge_keeps_its_bound_when_its_favourite_always_loses(share):
    rounds, totals, paid = 3000, np.zeros(8), 0.0
    learner = Hedge(8, int(share * rounds) or None)
    for t in range(1, rounds + 1):
        chances = learner.probabilities()
        losses = np.ones(8)
        losses[chances[:2].argmin()] = 0
        learner.update(losses)
        totals, paid = totals + losses, paid + chances @ losses
        assert paid - totals.min() <= learner.regret_bound(t)
    assert totals.mean() - totals.min() > learner.regret_bound(rounds)


@SHARES
def test_exp3_keeps_its_bound_and_recovers_when_the_best_arm_changes(share):
    rounds, regrets, shares = 10_000, [], []
    losses = np.ones((rounds, 4))
    losses[: rounds // 5, 0] = losses[rounds // 5 :, 1] = 0
    best = losses.sum(axis=0).min()
    for seed in range(20):
        learner, paid = Exp3(4, int(share * rounds) or None, seed), 0.0
        for row in losses.tolist():
            learner.update(arm := learner.choose(), row[arm])
            paid += row[arm]
        regrets.append(paid - best)
        shares.append(learner.probabilities()[1])
    error = np.std(regrets, ddof=1) / math.sqrt(len(regrets))
    assert np.mean(regrets) - 3 * error < learner.regret_bound(rounds) < losses.mean(1).sum() - best
    assert np.median(shares) > 0.99


# A domain, a gradient of length 1, and how far the best point lies from the centre against it.
LINEAR = pytest.mark.parametrize(
    ("domain", "slope", "gap"),
    [
        (Ball(2), np.array([0.6, 0.8]), 1),
        (Box([-1, -1], [1, 1]), np.array([0.6, -0.8]), 1.4),
        (Simplex(3), np.array([-2, 1, 1]) / 6**0.5, 2 / 6**0.5),
    ],
    ids=["ball", "box", "simplex"],
)


@SHARES
@LINEAR
def test_gradient_descent_keeps_its_bound_at_a_kink(domain, slope, gap, share):
    rounds, regret = 2000, 0.0
    learner = OnlineGradientDescent(domain, int(share * rounds) or None)
    for t in range(1, rounds + 1):
        miss = (learner.choose() - domain.centre) @ slope + gap / 2  # the loss is |miss|
        learner.update(np.sign(miss) * slope)
        regret += abs(miss)
        assert regret <= learner.regret_bound(t)
    assert rounds * gap / 2 > learner.regret_bound(rounds)


@SHARES
@LINEAR
def test_bandit_descent_keeps_its_bound_on_a_slope(domain, slope, gap, share):
    rounds, regret = 2**17, 0.0
    learner = BanditGradientDescent(domain, int(share * rounds) or None, 0, loss_bound=gap)
    for _ in range(rounds):
        point = learner.choose()
        learner.update(point, loss := (point - domain.centre) @ slope)
        regret += loss + gap
    assert regret < learner.regret_bound(rounds) < rounds * gap
