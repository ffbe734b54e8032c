"""Each of the forecaster's kernels against the same mathematics in NumPy and SciPy."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, softmax

from slatebandit.learners.forecast import attention, evidence, filters, history, newcomers, optimism
from slatebandit.learners.forecast import forecaster as forecasting
from slatebandit.learners.forecast import tally as tallying

ITEMS, SLOTS = 12, 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hear(state, rng, rounds, items=ITEMS):
    rates, a = np.linspace(0.05, 0.4, items), [0.5, 1.0, 0.7]
    for _ in range(rounds):
        for slot, j in enumerate(rng.choice(items, SLOTS, replace=False)):
            tallying.record(state.tally, j, slot, float(rng.random() < rates[j] * a[slot]))
    tallying.close_rounds(state.tally, rounds, items, SLOTS)


@pytest.fixture
def state(rng):
    """A forecaster in mid-life, with a tally that waits for its renewal."""
    state = forecasting.new_forecaster(ITEMS, SLOTS, ordered=True)
    for _ in range(10):
        hear(state, rng, 20)
        forecasting.renew(state, ITEMS, SLOTS)
    hear(state, rng, 40)
    assert state.tally.counts[tallying.ROWS] == ITEMS
    return state


@pytest.fixture
def seen(state):
    evidence.weigh(
        state.tally, state.evidence, state.attention.of_slot, state.filters.mean, 1.0, 1.0
    )
    return state.evidence


def by_item(seen):
    order = np.argsort(seen.item)
    return seen.clicks[order], seen.exposure[order]


def mixture(shares, means, variances):
    mean = sum(p * m for p, m in zip(shares, means, strict=True))
    square = sum(p * (v + m**2) for p, m, v in zip(shares, means, variances, strict=True))
    return mean, square - mean**2


def leaves(nest):
    return [nest] if isinstance(nest, np.ndarray) else [x for part in nest for x in leaves(part)]


def test_the_tally_matches_a_table_while_items_are_dropped(rng):
    tally, table, items = tallying.new_tally(30, 2), np.zeros((30, 2, 2)), 30
    while items > 1:
        for j, column in rng.integers([items, 2], size=(3, 2)):
            tallying.record(tally, j, column, reward := rng.random())
            table[j, :, column] += 1, reward
        items -= 1
        tallying.drop_item(tally, j, items)
        table[j] = table[items]
        found, shown = np.zeros((items, 2, 2)), tally.item[: tally.counts[tallying.ROWS]]
        found[shown] = np.stack([tally.impressions, tally.rewards], axis=1)[: len(shown)]
        assert_allclose(found, table[:items])
        assert tally.row[shown].tolist() == list(range(len(shown)))
        assert (tally.row >= 0).sum() == len(shown)


def test_renewals_come_at_once_at_first_and_never_later_than_the_longest_wait():
    state, due = forecasting.new_forecaster(100, 5, ordered=False), []
    for t in range(1000):
        if tallying.close_rounds(state.tally, 1, 100, 5):
            forecasting.renew(state, 100, 5)
            due.append(t)
    assert due[:8] == list(range(8))
    assert np.diff(due).max() == np.ceil(tallying.longest_wait(100, 5))


@pytest.mark.parametrize("scale", [1, 1e-6])
@pytest.mark.parametrize("trials", [1, 4, 20])
def test_the_mean_of_n_coins_has_the_dispersion_one_over_n(rng, trials, scale):
    tally, rates, draws = tallying.new_tally(4, 1), [0.1, 0.3, 0.6, 0.9], 10_000
    for j in rng.integers(4, size=draws):
        tallying.record(tally, j, 0, scale * rng.binomial(trials, rates[j]) / trials)
    assert evidence.dispersion(tally.moments) == pytest.approx(
        1 / trials, rel=4 * (2 / draws) ** 0.5
    )


def test_cells_are_weighed_by_their_mean_over_their_variance(state):
    tally, a, mean = deepcopy(state.tally), state.attention.of_slot, state.filters.mean
    evidence.weigh(state.tally, state.evidence, a, mean, 3.0, 0.5)
    expected = 3.0 * np.outer(mean[tally.item], a)
    assert expected.min() < evidence.DENSEST < expected.max()
    weight = 1 / (0.5 * (1 - np.minimum(expected, evidence.DENSEST)))
    assert_allclose(state.evidence.clicks, (weight * tally.rewards).sum(axis=1))
    assert_allclose(state.evidence.exposure, weight * tally.impressions @ a)


def test_filters_follow_bayes_rule_with_the_exact_gamma_function(state, seen):
    (c, e), (m, v, weight, doubt, *_) = by_item(seen), deepcopy(state.filters)
    lifted = m[filters.SHIFT] + (c.sum() - e @ m[filters.SHIFT]) / e.sum()
    m[filters.SHIFT] = np.maximum(lifted, np.sqrt(filters.LEAST_SHAPE * v[filters.SHIFT]))
    doubt[filters.SHIFT] = 1 / (1 + c.sum())
    known = 1 / (1 + 1.1 * e * v / m)
    heard = 1 / doubt + known @ c
    gain = heard / (1 / doubt + (known * m) @ e)
    shape, rate = m**2 / v, m / v / gain[:, None]
    fit = (
        gammaln(shape + c) - gammaln(shape) + shape * np.log(rate) - (shape + c) * np.log(rate + e)
    )
    fit = fit.sum(axis=1) + (np.log(gain) - gain + 1) / doubt - np.log(doubt * heard) / 2
    fit[filters.SHIFT] -= filters.SHIFT_COST + np.log(1 + c.sum()) / 2
    weight = softmax(np.log(weight) + filters.TRUST * fit)

    moved = filters.observe(state.filters, ITEMS, seen, ITEMS, 1.1)
    assert_allclose(state.filters.means, (shape + c) / (rate + e))
    assert_allclose(state.filters.variances, (shape + c) / (rate + e) ** 2)
    assert_allclose(state.filters.doubt, 1 / heard)
    assert_allclose(state.filters.weight, weight, rtol=1e-3)  # Gosper's error
    assert moved == pytest.approx(state.filters.weight @ gain)


def test_the_consensus_has_the_moments_of_the_mixture(state, rng):
    bank = state.filters
    bank.weight[:] = rng.dirichlet(np.ones(filters.FILTERS))
    filters.pool(bank, ITEMS)
    assert_allclose((bank.mean, bank.variance), mixture(bank.weight, bank.means, bank.variances))
    mean, variance = mixture(np.full(ITEMS, 1 / ITEMS), bank.mean, bank.variance)
    change = bank.weight @ filters.BANK[:, filters.REDRAW] / 2
    assert_allclose(filters.survey(bank, ITEMS), (mean, variance, change))


def test_ageing_mixes_each_belief_with_the_consensus_the_catalogue_and_the_past(state, rng):
    old, past = deepcopy(state.filters), (rng.random(ITEMS), rng.random(ITEMS))
    filters.age(state.filters, ITEMS, 50.0, 0.2, (0.3, 0.04), past)
    leaving = 0.2 * old.weight
    leaving[filters.STILL] *= filters.LEAK
    arriving = leaving.sum() * filters.BANK[:, filters.SHARE]
    weight = old.weight - leaving + arriving
    assert_allclose(state.filters.weight, weight)
    assert weight.sum() == pytest.approx(1)
    kinds = [filters.REDRAW, filters.RELAPSE]
    chances = arriving / weight, *(1 - np.exp(-50 * filters.BANK[:, kinds].T))
    m, v = old.means, old.variances
    for p, other in zip(chances, [(old.mean, old.variance), (0.3, 0.04), past], strict=True):
        m, v = mixture([1 - p[:, None], p[:, None]], [m, other[0]], [v, other[1]])
    assert_allclose((state.filters.means, state.filters.variances), (m, v))
    doubt = old.doubt + chances[0] * (old.weight @ old.doubt - old.doubt)
    assert_allclose(state.filters.doubt, doubt + 50 * filters.BANK[:, filters.WANDER])


def test_history_adds_evidence_at_the_new_level_and_recalls_a_day_around_it(state, seen):
    old, (c, e), kept = deepcopy(state.history), by_item(seen), np.array([[1], [0.9]])
    history.remember(state.history, ITEMS, seen, ITEMS, 0.9, 2.0)
    assert_allclose(state.history.clicks, kept * old.clicks + c)
    assert_allclose(state.history.exposure, kept * old.exposure / 2 + e)
    mean, variance = np.zeros((2, ITEMS))
    history.recall(state.history, ITEMS, 0.2, mean, variance)
    shape = history.PAST_PRIOR + state.history.clicks[history.LATELY]
    rate = history.PAST_PRIOR / 0.2 + state.history.exposure[history.LATELY]
    assert_allclose(mean, shape / rate)
    assert_allclose(variance + mean**2, (1 + history.PAST_SPREAD) * shape * (shape + 1) / rate**2)


@pytest.mark.parametrize("spread", [0.05, 0.4])
def test_the_catalogues_prior_is_recovered_though_good_items_were_shown_more(rng, spread):
    items = 20_000
    rates, past = rng.gamma(1 / spread, 0.1 * spread, items), history.new_history(items)
    first = rng.poisson(50 * rates)
    more = 500 * (first > 5)
    past.clicks[:], past.exposure[:] = first + rng.poisson(more * rates), 50 + more
    mean, variance = np.zeros((2, items))
    for _ in range(50):
        history.settle(past, items, mean, variance)
    shape, rate = 1 / spread + past.clicks[0], 10 / spread + past.exposure[0]
    error = np.sqrt((2 + 6 * spread) / np.sum((past.exposure[0] / rate) ** 2))
    assert_allclose(past.prior, [0.1, spread], rtol=(history.CAUTION + 3) * error)
    centre, spread = past.prior
    history.settle(past, items, mean, variance)
    shape, rate = 1 / spread + past.clicks[0], 1 / spread / centre + past.exposure[0]
    assert_allclose((mean, variance), (shape / rate, shape / rate**2))


def test_new_items_are_judged_by_their_trials_and_not_by_the_catalogue(rng):
    record, found = newcomers.new_newcomers(1), []
    for _ in range(3000):
        record.trial[0], rate = newcomers.TRIAL, rng.choice([0.1, 0.3])
        for _ in range(20 if rate > 0.2 else 8):
            seen = evidence.Evidence(np.zeros(1, int), 1.0 * rng.poisson(rate, 1), np.ones(1))
            newcomers.try_out(record, seen, 1, 0.1)
        found.append(record.record[newcomers.RATE])
    kept = newcomers.TRIALS_KEPT
    expected = (kept + 1) / (kept / 0.2 + 1 / 0.1)
    assert np.mean(found[100:]) == pytest.approx(expected, rel=4 * np.sqrt(1.25 / 2900))


def test_attention_takes_one_newton_step(state, seen):
    old, tally, bank = deepcopy(state.attention), state.tally, state.filters
    score, precision = np.zeros(SLOTS), old.precision + np.tril(old.precision, -1).T
    for r, (j, c, e) in enumerate(zip(*seen, strict=True)):
        p, expected = old.of_slot * tally.impressions[r] / e, 1.1 * e * bank.mean[j]
        d, known = p - old.sources[j], 1 / (1 + expected * bank.variance[j] / bank.mean[j] ** 2)
        score += tally.rewards[r] - c * p + known * (c - expected) * d
        information = np.diag(p) - np.outer(p, p) + known * np.outer(d, d)
        precision += (known * expected + (1 - known) * c) * information
        old.sources[j] += (1 - known) * d
    kept = np.exp(-attention.FORGETTING * 0.1)
    precision = kept * precision + (1 - kept) * attention.PRIOR * np.eye(SLOTS)

    attention.attend(state.attention, tally, seen, bank.mean, bank.variance, 1.1, 0.1)
    step = np.linalg.solve(precision, score)
    assert_allclose(state.attention.of_slot, old.of_slot * np.exp(step))
    assert_allclose(state.attention.root, np.linalg.cholesky(precision))
    assert_allclose(state.attention.sources, old.sources)


def test_a_run_of_errors_sounds_the_alarm_and_one_upset_does_not():
    def kept(errors):
        runs, precision, before = np.zeros((2, 1)), np.array([[1000.0]]), np.array([975.0])
        return min(attention.watch(runs, np.array([5.0 * z]), precision, before) for z in errors)

    assert kept([1, -1] * 20 + [100] + [1, -1] * 20) == 1
    assert kept([1.5] * 20) == pytest.approx((attention.AFRESH + 25) / 1000)


def test_orders_rank_the_slots_by_draws_from_the_belief(state):
    belief = state.attention
    belief.of_slot[:] = 1.0, 1.05, 0.95
    attention.draw_orders(belief, 3)
    normals = belief.normals[3 * attention.ORDERS : 4 * attention.ORDERS]
    drawn = np.log(belief.of_slot) + np.linalg.solve(belief.root.T, normals.T).T
    assert belief.orders.tolist() == np.argsort(-drawn).tolist()
    assert len(np.unique(belief.orders, axis=0)) > 1


def test_scores_are_optimistic_roots(rng):
    mean, variance = rng.random((2, ITEMS))
    score, steepness = np.zeros((2, ITEMS))
    outlook = np.zeros(4)
    optimism.foresee(outlook, 500.0, 40.0, optimism.FLEETING, 0.25)
    optimism.appraise(outlook, mean, variance, score, steepness)
    lasting = 2 / (1 + 1 / optimism.LEAST_LASTING) * variance
    deviation = (1 - optimism.CROWDING / 2) * np.sqrt(lasting) / (2 * np.sqrt(mean))  # of the root
    width = np.minimum(optimism.WIDEST, np.sqrt(1 + optimism.HASTE * 40 * variance / mean))
    growth = 1 + (500 * lasting / mean) ** (1 / 8)
    growth *= 1 + optimism.SKEW / (1 + mean**2 / variance)
    assert_allclose(score, np.sqrt(mean) + optimism.OPTIMISM * deviation * growth / width)
    assert_allclose(1 / steepness, optimism.REACH * deviation * width)


def test_removing_an_item_moves_everything_of_the_last_into_its_column(state):
    old = deepcopy(state)
    forecasting.remove(state, 4, ITEMS - 1)
    for before, after in zip(leaves(old[1:]), leaves(state[1:]), strict=True):
        if ITEMS in before.shape and not any(after is scratch for scratch in state.evidence):
            axis = before.shape.index(ITEMS)
            assert_allclose(after.take(4, axis), before.take(ITEMS - 1, axis))


def test_an_added_item_inherits_nothing_from_the_columns_last_owner(state, rng):
    other = deepcopy(state)
    for values in leaves(other[1:]):
        if ITEMS in values.shape and values.dtype == float:
            np.moveaxis(values, values.shape.index(ITEMS), 0)[-1] = np.nan
    for each in state, other:
        forecasting.remove(each, ITEMS - 1, ITEMS - 1)
        forecasting.add(each, ITEMS - 1)
        hear(each, np.random.default_rng(1), 20)
        forecasting.renew(each, ITEMS, SLOTS)
    assert np.array_equal(other.score, state.score)


def test_a_state_copied_into_the_corner_of_a_larger_one_goes_on_alike(state):
    larger = forecasting.new_forecaster(40, SLOTS, ordered=True)
    for old, new in zip(leaves(state), leaves(larger), strict=True):
        new[tuple(map(slice, old.shape))] = old
    for each in state, larger:
        forecasting.renew(each, ITEMS, SLOTS)
    assert_allclose(larger.score[:ITEMS], state.score)


@pytest.mark.parametrize(
    "reward",
    [
        lambda t, j: 1.0,
        lambda t, j: 0.5,
        lambda t, j: j / ITEMS,
        lambda t, j: float(t == 0),
        lambda t, j: float(t // 100 % 2),
        lambda t, j: 1e-40 * j if t < 200 else j / ITEMS,
        lambda t, j: 1.0 if t == 150 else 1e-9 * j,
    ],
    ids=["full", "constant", "exact", "once", "on and off", "leap", "outlier"],
)
def test_scores_stay_finite_on_degenerate_rewards(rng, reward):
    state = forecasting.new_forecaster(ITEMS, SLOTS, ordered=True)
    for t in range(400):
        for j, slot in rng.integers([ITEMS, SLOTS], size=(30, 2)):
            tallying.record(state.tally, j, slot, reward(t, j))
        tallying.close_rounds(state.tally, 10, ITEMS, SLOTS)
        forecasting.renew(state, ITEMS, SLOTS)
        assert np.isfinite([state.score, state.steepness, 1 / state.steepness]).all()
