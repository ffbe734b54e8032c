"""The guard's kernels against its definition."""

import naive
import numpy as np
import pytest

from slatebandit.geometry import best_slate, project
from slatebandit.geometry.plan import marginals
from slatebandit.learners import guard as guards
from slatebandit.learners.problem import Problem

DIALS = guards.Dials(mixing=0.1, leap=5, doubt=0.02)
sizes = pytest.mark.parametrize(("items", "slots"), [(1, 1), (5, 1), (4, 4), (9, 3), (40, 6)])
kinds = pytest.mark.parametrize("ordered", [False, True])


@sizes
@kinds
def test_its_weights_are_the_projection_of_the_prior_times_exp_gains(items, slots, ordered):
    problem, rng = Problem(items, slots, ordered, 0, 0, 1), np.random.default_rng(0)
    trust, eta = np.array([0.9, 0.1]), 1.0
    guard = guards.new_guard(problem, DIALS, trust)
    gains, earned = np.zeros((problem.rows, items)), np.zeros(2)
    for step in range(120):
        slate = np.argsort(rng.random(items) - np.linspace(1, 0, items))[:slots]
        chances, rewards = rng.uniform(0.5, 1, (3, slots)), rng.random(slots)
        estimates = (rewards - guard.level) / chances[0]
        guards.credit(guard, slate, chances, rewards, False)
        gains[np.arange(slots) * ordered, slate] += estimates
        earned += chances[1:] @ estimates / slots
        eta *= 0.7 if step % 40 == 0 else 1
        guards.reweigh(guard, items, slots, eta, step % 40 == 0)

        y = DIALS.doubt / gains.size * np.exp(eta * gains)
        q = project(y if ordered else y[0], slots).reshape(y.shape) / slots
        own = np.exp(-np.sum(q * np.log(np.maximum(q, 1e-300) / y)))
        weights = np.append(own, (1 - DIALS.doubt) * trust * np.exp(eta * earned))
        np.testing.assert_allclose(marginals(guard.plan, items), slots * q, rtol=0, atol=1e-9)
        np.testing.assert_allclose(guard.weights, weights / weights.sum(), rtol=1e-7)


@sizes
@kinds
def test_gains_far_beyond_the_range_of_floats_give_the_best_slate(items, slots, ordered):
    problem, rng = Problem(items, slots, ordered, 0, 0, 1), np.random.default_rng(1)
    guard = guards.new_guard(problem, DIALS, np.ones(1))
    for _ in range(3):
        guard.gains[:items] += rng.uniform(0, 1e5, (items, problem.rows))
        guards.reweigh(guard, items, slots, 1.0, True)
        gains = guard.gains[:items].T if ordered else guard.gains[:items, 0]
        best = naive.frequencies([best_slate(gains, slots)], gains.shape)
        np.testing.assert_allclose(marginals(guard.plan, items), np.atleast_2d(best), atol=1e-6)
        assert guard.weights[0] == 1
