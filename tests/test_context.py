"""The contextual model: its kernels against plain formulas, and what it learns."""

import io

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit

from slatebandit import SlateBandit
from slatebandit.features import MOST_FEATURES, RECORD, encode
from slatebandit.learners.context import cells, priors, regression, terms
from slatebandit.learners.context.items import MOST_RECORDS, thinned
from slatebandit.learners.context.model import ContextModel
from slatebandit.learners.forecast.forecaster import new_forecaster
from slatebandit.learners.problem import Problem

ITEMS = 6


def late_share(bandit, visit, rounds=3000, scale=1.0):
    """Return how often the last third's one slot shows the item that the visitor wants."""
    rng, right = np.random.default_rng(0), []
    for _ in range(rounds):
        context, wanted = visit(rng)
        slate = bandit.choose(context)
        right.append(slate.items[0] == wanted)
        bandit.learn(slate, [scale * (rng.random() < (0.6 if right[-1] else 0.05))])
    return np.mean(right[-rounds // 3 :])


def visits(describe, kinds=3):
    def visit(rng):
        kind = int(rng.integers(kinds))
        return describe(kind, rng), kind

    return visit


def expanded(census, context):
    out = np.zeros(100, terms.TERM)
    return out[: terms.expand(census, np.frombuffer(encode("", context), RECORD), out, True)]


@pytest.mark.parametrize("speed", range(cells.SPEEDS))
def test_evidence_ages_as_in_a_kalman_filter(speed):
    table, prior, mean, variance = cells.new_cells(), 0.5, 0.0, 0.5
    kept = 1 / (1 + 300 * cells.DRIFTS[speed])
    for step, (seen, precision) in enumerate([(1.0, 2.0), (-0.5, 0.3), (2.0, 5.0)]):
        row = cells.claim(table, 12345, prior, 300.0 * step)
        table[row, cells.PULL + speed] += seen * precision
        table[row, cells.INFORMATION + speed] += precision
        gain = variance / (variance + 1 / precision)
        mean = kept * (mean + gain * (seen - mean))
        variance = kept**2 * (1 - gain) * variance + (1 - kept**2) * prior
        found = cells.belief(table, row, speed, prior, 300.0 * (step + 1))
        assert found == pytest.approx((mean, variance), rel=1e-5)


def test_a_flood_of_new_keys_does_not_evict_a_well_known_weight():
    table, key = cells.new_cells(), 77 + (5 << cells.BITS)
    table[cells.claim(table, key, 1.0, 0.0), cells.INFORMATION :] = 50
    for rival in range(6, 200):
        assert cells.find(table, 77 + (rival << cells.BITS)) > cells.MASK
        table[cells.claim(table, 77 + (rival << cells.BITS), 1.0, 0.0), cells.INFORMATION :] = 1
    assert table[cells.find(table, key), cells.INFORMATION] == 50


@pytest.mark.parametrize("chance", [1e-4, 0.03, 0.5, 0.9])
@pytest.mark.parametrize("reward", [0.0, 0.3, 1.0])
def test_the_series_give_the_likelihood_and_the_step_lands_on_the_mode(chance, reward):
    z = logit(chance)
    for change in (-1.0, -0.1, 0.2, 1.0):
        exact = reward * change + log_expit(-z - change) - log_expit(-z)
        assert priors.advantage(change, chance, reward) == pytest.approx(exact, abs=2e-3)
    for variance in (0.05, 1.0, 10.0):
        mode = brentq(lambda d, v=variance: d - v * (reward - expit(z + d)), -20, 20)
        information = regression.curvature(chance, variance, reward, 1.0)
        step = variance * (reward - chance) / (1 + variance * information)
        assert step == pytest.approx(mode, rel=0.03)


def test_a_number_is_standardised_and_a_text_has_length_one_with_rare_members_ahead():
    census, prices = terms.new_census(), np.random.default_rng(0).lognormal(14, 1, 200)
    slopes = [expanded(census, {"price": price})["value"][0] for price in prices]
    assert slopes[-1] == pytest.approx(
        (np.log(prices[-1]) - np.log(prices).mean()) / np.log(prices).std()
    )
    for word in range(100):
        found = expanded(census, {"words": [*range(terms.TEXT), f"w{word % 10}"]})
    assert (found["value"] ** 2).sum() == pytest.approx(1)
    assert found["count"][found["value"].argsort()].tolist() == [100] * terms.TEXT + [10]
    common, rare = (np.log1p(300 / n) * n / (n + terms.ONE_OFF) for n in (100, 10))
    assert found["value"].max() / found["value"].min() == pytest.approx(rare / common)


def test_a_text_loses_the_words_that_every_text_has():
    census = terms.new_census()
    for text in range(100):
        found = expanded(
            census, {"words": ["the", "of", *(f"{text % 10}.{word}" for word in range(terms.TEXT))]}
        )
    assert len(found) == terms.TEXT
    assert found["count"].max() < 100
    assert (found["value"] ** 2).sum() == pytest.approx(1)


def test_texts_are_followed_from_the_first_clicks_and_dropped_if_they_are_noise():
    bandit, rng = SlateBandit(10, 2, seed=0), np.random.default_rng(0)
    rates, informed = np.linspace(0.02, 0.3, 10), []
    for _ in range(3000):
        slate = bandit.choose({"words": rng.integers(500, size=40).tolist()})
        bandit.learn(slate, rng.random(2) < rates[list(slate.items)])
        informed.append(bandit._dealer.learner.informed)
    assert any(informed[:30])
    assert not any(informed[1000:])


def test_in_a_short_set_common_members_count_about_as_much_as_rare_ones():
    census = terms.new_census()
    for tag in range(100):
        found = expanded(census, {"tags": ["news", str(tag % 10)]})
    assert found["value"] == pytest.approx([0.5**0.5] * 2, rel=0.05)


def test_an_item_with_too_many_features_keeps_its_short_fields():
    records = np.frombuffer(encode("", {"words": list(range(999)), "a": "x", "b": 2}), RECORD)
    counts = np.unique(thinned(records)["field"], return_counts=True)[1]
    assert sorted(counts) == [1, 1, MOST_RECORDS - 2]


CONTEXTS = {
    "a category": lambda kind, rng: {"segment": "abc"[kind], "user": str(rng.integers(10**9))},
    "a large id": lambda kind, rng: {"site": 10**12 + [5, 0, 6][kind]},
    "a tiny number": lambda kind, rng: {"x": 1e-9 * (kind + rng.random() / 2)},
    "a Unix time": lambda kind, rng: {"x": 1.8e9 + 1000 * (kind + rng.random() / 2)},
    "words": lambda kind, rng: {"words": ["abc"[kind], *rng.integers(300, size=5)]},
    "a vector": lambda kind, rng: np.eye(8)[kind] + 0.1 * rng.standard_normal(8),
}


@pytest.mark.parametrize("kind", CONTEXTS)
def test_it_learns_who_wants_what_from(kind):
    # Without the context, no learner is right more than a third of the time.
    assert late_share(SlateBandit(ITEMS, 1, seed=0), visits(CONTEXTS[kind])) > 0.75


def test_it_learns_from_rewards_that_are_tiny_against_their_range():
    assert late_share(SlateBandit(ITEMS, 1, seed=0), visits(CONTEXTS["words"]), scale=1e-4) > 0.75


def test_it_follows_tastes_that_change():
    bandit, describe = SlateBandit(ITEMS, 1, seed=0), CONTEXTS["a category"]
    late_share(bandit, visits(describe))
    assert late_share(bandit, visits(lambda kind, rng: describe((kind + 1) % 3, rng))) > 0.75


def test_a_new_item_inherits_from_its_kind_in_each_context():
    rng, topics = np.random.default_rng(0), ("news", "sport")
    bandit = SlateBandit({j: {"topic": topics[j % 2]} for j in range(10)}, 2, seed=0)
    for item in range(10, 70):
        for fan in rng.integers(2, size=40):
            slate = bandit.choose({"fan": bool(fan)})
            bandit.learn(slate, [rng.random() < 0.05 + 0.4 * (j % 2 == fan) for j in slate.items])
        bandit.add({item: {"topic": topics[item % 2]}})
        bandit.remove([item - 10])
    bandit.add({"a": {"topic": "news"}, "b": {"topic": "sport"}})
    for fan, liked, other in (False, "a", "b"), (True, "b", "a"):
        chance = dict(
            zip(bandit.items, bandit.probabilities({"fan": fan}).sum(axis=0), strict=True)
        )
        assert chance[liked] > 5 * chance[other]


def test_matching_embeddings_are_learnt_faster_than_their_products_could_be():
    vectors = np.random.default_rng(1).standard_normal((40, 256))
    bandit = SlateBandit({j: {"text": row} for j, row in enumerate(vectors)}, 1, seed=0)
    visit = visits(lambda kind, rng: {"query": vectors[kind] + rng.standard_normal(256) / 2}, 40)
    assert late_share(bandit, visit, rounds=1500) > 0.75


def test_noise_leaves_the_forecaster_in_charge():
    rng, bandit, informed = np.random.default_rng(0), SlateBandit(20, 3, seed=0), []
    for _ in range(5000):
        slate = bandit.choose({"device": "abc"[rng.integers(3)], "hour": int(rng.integers(24))})
        bandit.learn(slate, rng.random(3) < np.array(slate.items) / 100)
        informed.append(bandit._dealer.learner.personal.informed)
    assert np.mean(informed) < 0.1


def trained(problem):
    model, rng = ContextModel(problem), np.random.default_rng(0)
    forecaster = new_forecaster(problem.items, 1, ordered=True)
    for column in range(problem.items):
        model.describe(column, encode("", {"size": column % 4}))
    for column, kind in rng.integers([problem.items, 3], size=(2000, 2)):
        reward = np.array([rng.random() < 0.1 + 0.7 * (column == kind)], float)
        model.learn(encode("", {"kind": str(kind)}), np.array([column]), reward, forecaster)
    assert model.informed
    return model, forecaster


def test_a_removal_moves_the_last_item_and_leaves_nothing_for_the_next():
    model, forecaster = trained(Problem(ITEMS, 1, True, 0, 0, 1))
    context, columns = encode("", {"kind": "1"}), np.arange(ITEMS)
    before = model.appraise(context, columns, forecaster)[0]
    model.remove(0, 5)
    model.remove(0, 4)
    after = model.appraise(context, columns, forecaster)[0]
    assert after[:4] == pytest.approx(before[[4, 1, 2, 3]])
    assert after[4] == after[5] < after[1]


def test_unseen_slots_and_departed_items_teach_nothing():
    model, forecaster = trained(Problem(ITEMS, 1, True, 0, 0, 1))
    before = model.state.cells.copy()
    for column, reward in (-1, 1.0), (2, np.nan):
        model.learn(encode("", {"kind": "1"}), np.array([column]), np.array([reward]), forecaster)
    assert np.array_equal(model.state.cells, before)


def test_saving_growing_and_asking_change_nothing():
    bandit = SlateBandit({j: {"size": j, "tags": ["x"] * j} for j in range(ITEMS)}, 1, seed=0)
    visit = visits(CONTEXTS["a category"])
    late_share(bandit, visit, rounds=900)
    bandit.save(file := io.BytesIO())
    twin = SlateBandit.load(io.BytesIO(file.getvalue()))
    bandit.probabilities({"segment": "a", "unheard of": 3.5, "words": ["x", "y"]})
    for each in bandit, twin:
        each.add({j: {"size": j, "v": np.ones(9)} for j in range(ITEMS, 300)})
        late_share(each, visit, rounds=90)
    context = {"segment": "b"}
    assert np.array_equal(bandit.probabilities(context), twin.probabilities(context))
    assert bandit.probabilities(context).argmax() == 1


def test_the_wildest_features_allowed_leave_it_learning():
    bandit = SlateBandit({j: {"price": (-1e100) ** (j % 2)} for j in range(ITEMS)}, 1, seed=0)
    wild = [
        {"x": 1e100, "y": -1e100, "z": 5e-324, "v": np.full(999, 1e100)},
        {f"name{n}": n for n in range(MOST_FEATURES)},
        {"words": list(range(MOST_FEATURES))},
    ]
    for context in wild * 5:
        bandit.learn(bandit.choose(context), [1])
    assert late_share(bandit, visits(CONTEXTS["a category"])) > 0.75
    for context in wild:
        assert bandit.probabilities(context).sum() == pytest.approx(1)
