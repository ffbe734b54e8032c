import math
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from scipy.integrate import quad

from slatebandit.evaluation.evidence import Evidence
from slatebandit.evaluation.sequence import RHO, Sums, log_wealth, radius


def after(evidence, weights, rewards):
    ones = np.ones(len(rewards))
    return evidence.after(weight=weights, weighted=weights * rewards, earned=rewards, size=ones)


@pytest.mark.parametrize(("excess", "spread"), [(0, 0), (3, 0), (40, 100), (7, 0.5), (90, 900)])
def test_the_wealth_is_the_mixture_of_the_bets(excess, spread):
    def prior(bet):
        return (1 - bet) ** (RHO - 1) * math.exp(RHO * bet)

    def mixed(bet):
        return prior(bet) * math.exp(bet * excess + (math.log1p(-bet) + bet) * spread)

    expected = math.log(quad(mixed, 0, 1)[0] / quad(prior, 0, 1)[0])
    assert log_wealth(excess, spread) == pytest.approx(expected, abs=1e-7)


def test_the_radius_is_smooth_and_grows_with_the_spread_up_to_huge_weights():
    assert radius(1e6 - RHO - 1e-3, 0.05) == pytest.approx(radius(1e6, 0.05), rel=1e-5)
    spreads = 10.0 ** np.arange(3, 27)
    in_deviations = np.array([radius(spread, 0.05) for spread in spreads]) / np.sqrt(spreads)
    assert np.all(np.diff(in_deviations) > 0)
    assert 3 < in_deviations[0] < in_deviations[-1] < 8


def test_the_sums_follow_their_definition_in_batches_of_any_size():
    rng = np.random.default_rng(0)
    terms, sizes = rng.exponential(0.7, 200), rng.random(200)
    spread = sum(
        (terms[t] - sizes[t] * min(1, (0.5 + terms[:t].sum()) / (1 + sizes[:t].sum()))) ** 2
        for t in range(200)
    )
    sums = Sums(1)
    for start, stop in pairwise([0, 1, 1, 50, 200]):
        sums = sums.after(terms[start:stop], sizes[start:stop])
    assert (sums.size, sums.total, sums.spread) == pytest.approx((sizes.sum(), terms.sum(), spread))


def test_evidence_is_plain_data_and_without_rounds_says_nothing():
    evidence = after(Evidence(), np.full(9, 2.0), np.ones(9))
    assert msgspec.json.decode(msgspec.json.encode(evidence), type=Evidence) == evidence
    assert (Evidence().value(0.05), Evidence().difference(0.05)) == ((0, 1), (-1, 1))
    assert Evidence().growth_to_tell(0.05, math.inf, 0) is None


def test_the_intervals_hold_at_every_look_where_the_usual_one_does_not():
    """Rates drift, and the logger shuns the target's item whenever it has just done badly."""
    rng, runs, looks, alpha = np.random.default_rng(1), 100, 30, 0.1
    missed = np.zeros((runs, 3), bool)
    for run in range(runs):
        evidence, chance, value, lead, terms = Evidence(), 0.5, 0.0, 0.0, []
        for look in range(1, looks + 1):
            rate = 0.3 + 0.2 * math.sin(look / 5)
            shown = rng.random(50) < chance
            rewards = 1.0 * (rng.random(50) < np.where(shown, rate, 0.3))
            evidence = after(evidence, shown / chance, rewards)
            terms += list(shown / chance * rewards)
            value, lead = value + rate, lead + (1 - chance) * (rate - 0.3)
            chance = 0.9 if rewards[shown].sum() > 0.3 * shown.sum() else 0.05
            (a, b), (c, d) = evidence.value(alpha, 20), evidence.difference(alpha, 20)
            usual = abs(np.mean(terms) - value / look) > 1.645 * np.std(terms) / len(terms) ** 0.5
            missed[run] |= [not a <= value / look <= b, not c <= lead / look <= d, usual]
    assert np.all(missed.mean(axis=0)[:2] <= alpha)
    assert missed[:, 2].mean() > alpha + 3 * math.sqrt(alpha * (1 - alpha) / runs)


def test_the_forecast_of_traffic_is_about_when_the_verdict_comes():
    weights, rewards = (
        np.tile([2.0] * 10 + [0.0] * 10, 20),
        np.tile([1.0] * 6 + [0.0] * 9 + [1.0] * 5, 20),
    )
    evidence = after(Evidence(), weights, rewards)
    growth, logs = evidence.growth_to_tell(0.05, math.inf, 0), 1
    while evidence.difference(0.05)[0] <= 0:
        evidence, logs = after(evidence, weights, rewards), logs + 1
    assert logs > 3
    assert growth == pytest.approx(logs, rel=0.2)
