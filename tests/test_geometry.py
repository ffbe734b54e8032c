import naive
import numpy as np
import pytest
from scipy.optimize import linprog

from slatebandit.geometry import best_slate, decompose, project, sample

SIZES = [(1, 1), (2, 1), (2, 2), (3, 2), (5, 5), (7, 1), (7, 3), (9, 8), (20, 4)]
sizes = pytest.mark.parametrize(("items", "slots"), SIZES)
kinds = pytest.mark.parametrize("ordered", [False, True])


def shape(items, slots, ordered):
    return (slots, items) if ordered else (items,)


def wild_weights(rng, size):
    """Weights from 1e-300 to 1: scattered, in a few tiers, or with favourites that slots share."""
    exponents = [
        rng.uniform(0, 300, size),
        rng.choice([0, 150, 300], size),
        np.clip(rng.uniform(0, 300, size[-1]) + rng.normal(size=size), 0, 300),
        rng.uniform(0, 300, size[-1]) * rng.random((*size[:-1], 1)),
    ]
    return 10.0 ** -exponents[rng.integers(4)]


def assert_optimal(x, weights, slots):
    """There are u_i and v_j ≥ 0, zero unless j is full, with ln(x_ij / w_ij) = u_i − v_j."""
    naive.assert_feasible(x, slots)
    x, weights = np.atleast_2d(x, weights)
    rows, items = x.shape
    terms = np.hstack([np.repeat(np.eye(rows), items, 0), -np.tile(np.eye(items), (rows, 1))])
    logs = (np.log(np.maximum(x, 1e-290)) - np.log(weights)).ravel()
    exact = x.ravel() > 1e-290  # the others may have underflowed, so they bound from above only
    bounds = [(None, None)] * rows + [(0, None if c > 1 - 1e-9 else 0) for c in x.sum(axis=0)]
    result = linprog(
        np.zeros(rows + items),
        np.vstack([terms, -terms[exact]]),
        np.concatenate([logs, -logs[exact]]) + 5e-10,
        bounds=bounds,
        options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
    )
    assert result.success


@sizes
@kinds
def test_projection_agrees_with_a_general_solver(items, slots, ordered):
    rng = np.random.default_rng(items)
    for _ in range(3):
        weights = rng.lognormal(size=shape(items, slots, ordered)) * rng.lognormal(size=items)
        expected = naive.project_by_solver(weights, slots)
        np.testing.assert_allclose(project(weights, slots), expected, rtol=0, atol=1e-6)


@sizes
@kinds
def test_projection_is_optimal_on_weights_from_1e_300_to_1(items, slots, ordered):
    rng = np.random.default_rng(slots)
    for _ in range(20):
        weights = wild_weights(rng, shape(items, slots, ordered))
        assert_optimal(project(weights, slots), weights, slots)


def test_projection_is_not_the_feasible_point_found_by_shrinking_columns_first():
    np.testing.assert_allclose(
        project([[4, 1, 1], [1, 2, 2]]), [[4 / 6, 1 / 6, 1 / 6], [0.2, 0.4, 0.4]]
    )


def test_zero_weights_stay_zero():
    np.testing.assert_allclose(project([3, 0, 1, 1], 2), [1, 0, 0.5, 0.5])
    np.testing.assert_allclose(project([[1, 1], [1, 0]]), [[0, 1], [1, 0]], atol=1e-9)


def some_marginals(rng, items, slots, ordered):
    """Yield mild, extreme, uniform and deterministic marginals, and a mixture of two slates."""
    size = shape(items, slots, ordered)
    yield project(rng.lognormal(size=size) * rng.lognormal(0, 2, items), slots)
    yield project(wild_weights(rng, size), slots)
    yield project(np.ones(size), slots)
    for count in (1, 2):
        yield naive.frequencies([rng.permutation(items)[:slots] for _ in range(count)], size)


@sizes
@kinds
def test_samples_have_the_marginals_and_repeat_no_item(items, slots, ordered):
    rng = np.random.default_rng(0)
    for x in some_marginals(rng, items, slots, ordered):
        naive.assert_drawn_from(sample(x, 100_000, rng), x)


def test_a_subset_comes_in_random_order():
    slates = sample([1, 0.5, 0.5], 50_000, seed=0)
    naive.assert_drawn_from(slates, np.array([[0.5, 0.25, 0.25]] * 2))


@kinds
def test_uniform_slates_are_distinct_as_sets(ordered):
    slates = sample(project(np.ones(shape(100, 5, ordered)), 5), 10_000, seed=0)
    assert len(np.unique(np.sort(slates), axis=0)) >= 9_900


@pytest.mark.parametrize(("items", "slots"), [*SIZES, (300, 12)])
@kinds
def test_a_decomposition_mixes_few_slates_back_into_the_marginals(items, slots, ordered):
    rng = np.random.default_rng(1)
    for _ in range(5):
        for x in some_marginals(rng, items, slots, ordered):
            weights, slates = decompose(x)
            assert weights.min() > 0
            assert len(weights) <= (items**2 if ordered else items)
            assert (np.diff(np.sort(slates), axis=1) > 0).all()
            np.testing.assert_allclose(naive.frequencies(slates, x.shape, weights), x, atol=1e-9)


@pytest.mark.parametrize(("items", "slots"), SIZES[:7])
@kinds
def test_no_slate_beats_the_best_slate(items, slots, ordered):
    rewards = np.random.default_rng(2).normal(size=shape(items, slots, ordered))
    shown = naive.frequencies([best_slate(rewards, slots)], rewards.shape)
    assert (shown * rewards).sum() == pytest.approx(naive.best_total(rewards, slots))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: project([1, 2], 3), "3 slots need"),
        (lambda: project([1, 2]), "give slots"),
        (lambda: project([1, -2], 1), "negative"),
        (lambda: project([1, np.nan], 1), "finite"),
        (lambda: project(["1", "2"], 1), "numbers"),
        (lambda: project([], 1), "shape"),
        (lambda: project([1, 0, 0], 2), "positive weights"),
        (lambda: project([[1, 0, 0], [1, 0, 0]]), "positive weights"),
        (lambda: project([[1, 1, 1]], 2), "1 rows for 2 slots"),
        (lambda: sample([0.5, 0.7]), "sum to 1"),
        (lambda: sample([1.5, 0.5]), "chance 1.5"),
        (lambda: sample(np.eye(300)), "at most 256 slots"),
        (lambda: decompose([[1, 0], [1, 0]]), "chance 2"),
        (lambda: best_slate([1, 2], 1.5), "whole number"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
