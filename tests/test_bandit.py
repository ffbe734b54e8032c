"""What `SlateBandit` promises under every algorithm."""

import subprocess
import sys
from decimal import Decimal

import naive
import numpy as np
import polars as pl
import pytest

from slatebandit import SlateBandit
from slatebandit.dealing import receipts

ITEMS = ["mars", "tennis", "rates", "opera"]


@pytest.fixture(
    params=[
        (name, ordered) for name in ("auto", "mw", "mw-ix", "mw-share") for ordered in (False, True)
    ],
    ids=str,
)
def make(request):
    algorithm, ordered = request.param
    defaults = {"algorithm": algorithm, "ordered": ordered, "seed": 0}
    return lambda items=ITEMS, slots=2, **settings: SlateBandit(items, slots, **defaults | settings)


def train(bandit, batches=40):
    rng = np.random.default_rng(0)
    rates = rng.random(len(bandit.items)) ** 2
    for _ in range(batches):
        slates = bandit.choose_many(50)
        bandit.learn(slates, rng.random(slates.items.shape) < rates[slates.items])
    return bandit


@pytest.mark.parametrize(("items", "slots"), [(1, 1), (6, 1), (4, 4), (7, 3), (150, 6)])
def test_frequencies_and_propensities_match_probabilities(make, items, slots):
    bandit = train(make(items, slots))
    x, slates = bandit.probabilities(), bandit.choose_many(100_000)
    assert x.shape == ((slots, items) if bandit.ordered else (items,))
    naive.assert_feasible(x, slots)
    naive.assert_drawn_from(slates.items, x)
    expected = x[range(slots), slates.items] if bandit.ordered else x[slates.items]
    np.testing.assert_allclose(slates.propensities, expected, rtol=1e-9)
    assert x.min() > 0


def test_frequencies_match_probabilities_under_policies(make):
    policies = [lambda _: [0, 1], lambda _: [1, 4], lambda _: train_on]
    train_on = train(make(5)).probabilities()
    bandit = train(make(5, policies=policies), batches=4)
    naive.assert_drawn_from(bandit.choose_many(5_000).items, bandit.probabilities())


def test_a_propensity_is_of_the_slot_if_ordered_and_of_the_slate_if_not(make):
    bandit = make(10, 3)
    assert bandit.choose().propensities == pytest.approx([0.1 if bandit.ordered else 0.3] * 3)


@pytest.mark.parametrize("horizon", [None, 10**9])
def test_uniform_slates_are_distinct_as_sets(make, horizon):
    slates = make(100, 5, horizon=horizon).choose_many(10_000)
    assert len(np.unique(np.sort(slates.items), axis=0)) >= 9_900


def test_a_batch_holds_the_slates_that_single_calls_draw(make):
    one, other = train(make(20, 4)), train(make(20, 4))
    slates = one.choose_many(200)
    assert list(slates) == [other.choose() for _ in range(200)]
    assert list(slates[150:]) == list(slates)[150:]
    assert slates[-1] == slates[199]
    assert len({slate.id for slate in slates}) == 200


def test_the_same_seed_gives_the_same_slates_in_another_process():
    code = f"import slatebandit as s; print(list(s.SlateBandit({ITEMS}, 2, seed=5).choose_many(9)))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.strip() == str(list(SlateBandit(ITEMS, 2, seed=5).choose_many(9)))


def test_ids_match_by_their_text_and_come_back_as_declared(make):
    bandit = make([7, "007", "8"], 3)
    slate = bandit.choose()
    assert bandit.items == (7, "007", "8")
    assert set(slate.items) == set(bandit.choose_many(1).items[0]) == {7, "007", "8"}
    bandit.learn(slate, {"7": 1, 8: 1})


def test_every_form_of_the_same_rewards_teaches_the_same(make):
    forms = [
        lambda items: [float(item == "mars") for item in items],
        lambda items: tuple(item == "mars" for item in items),
        lambda items: np.array(items) == "mars",
        lambda items: [Decimal(item == "mars") for item in items],
        lambda items: {item: 1 for item in items if item == "mars"},
    ]
    learnt = []
    for form in forms:
        bandit = make()
        for _ in range(30):
            slate = bandit.choose()
            bandit.learn(slate, form(slate.items))
        learnt.append(bandit.probabilities())
    assert np.atleast_2d(learnt[0]).sum(axis=0).argmax() == 0
    np.testing.assert_array_equal(learnt, [learnt[0]] * len(forms))


def test_a_batch_takes_none_and_masks_as_unseen(make):
    one, other = make(), make()
    one.learn(one.choose_many(50), [[1, None]] * 50)
    other.learn(other.choose_many(50), np.ma.array(np.ones((50, 2)), mask=[[0, 1]] * 50))
    np.testing.assert_array_equal(one.probabilities(), other.probabilities())


def test_negative_rewards_work(make):
    bandit = make(5, 2, reward_range=(-10, 0))
    for _ in range(100):
        slates = bandit.choose_many(50)
        bandit.learn(slates, np.where(slates.items < 2, -1, -9))
    assert np.atleast_2d(bandit.probabilities())[:, :2].sum() > 1.7


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [
        ([1, float("nan")], "nan for"),
        ([1, float("inf")], "inf for .* outside"),
        ([1, 1e6], "1000000.0 for .* outside"),
        ([1, -3], "-3 for .* outside"),
        ([1, "1"], "'1' for .* must be a number"),
        ([1, [1]], r"\[1\] for .* must be a number"),
        ([1], "1 rewards came for 2 slots"),
        ("11", "must be a list"),
        (1, "must be a list"),
        ({0, 1}, "must be a list"),
        ({"pluto": 1}, "'pluto' has a reward but is not on the slate"),
    ],
)
def test_bad_rewards_are_refused_by_name_and_change_nothing(make, rewards, cause):
    bandit, twin = make(), make()
    slates = bandit.choose_many(2)
    with pytest.raises((TypeError, ValueError), match=cause):
        bandit.learn(slates[0], rewards)
    with pytest.raises((TypeError, ValueError), match=cause):
        bandit.learn(slates, [[1, 1], rewards])
    bandit.learn(slates, np.eye(2))
    twin.learn(twin.choose_many(2), np.eye(2))
    np.testing.assert_array_equal(bandit.probabilities(), twin.probabilities())


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [(np.full((3, 2), np.nan), "nan for"), (np.full((3, 2), "1"), "number"), (np.ones(6), "shape")],
)
def test_a_bad_array_of_rewards_is_refused(make, rewards, cause):
    bandit = make()
    with pytest.raises((TypeError, ValueError), match=cause):
        bandit.learn(bandit.choose_many(3), rewards)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"items": []}, "not 0"),
        ({"items": 10**12}, "1 to 10,000,000 items"),
        ({"items": "abc"}, "list of ids"),
        ({"items": {"a", "b"}}, "a set"),
        ({"items": ["a", "b", "a"]}, "'a' comes twice"),
        ({"items": [7, "7"]}, "'7' comes twice"),
        ({"items": [1.5, 2.5]}, "1.5"),
        ({"items": [True, False]}, "True"),
        ({"slots": 5}, "5 slots need"),
        ({"slots": 0}, "at least 1"),
        ({"slots": 2.0}, "whole number"),
        ({"ordered": "no"}, "True or False"),
        ({"algorithm": "ucb"}, "'ucb' is unknown"),
        ({"horizon": 0}, "horizon"),
        ({"seed": -1}, "seed"),
        ({"reward_range": (1, 1)}, "low below high"),
        ({"reward_range": (0, np.inf)}, "finite"),
        ({"reward_range": 5}, "two numbers"),
        ({"policies": [3]}, "policy 0 must be a callable"),
        ({"policies": len}, "list or a mapping"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        SlateBandit(**{"items": ITEMS, "slots": 2} | arguments)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (["mars", "mars"], "'mars' comes twice"),
        (["mars", "pluto"], "'pluto' is not among"),
        (["mars"], "has 1 items"),
        ("mars", "neither"),
        (None, "neither"),
        ([0.5, 0.5, 0.5, np.nan], "finite"),
        ([1e308, 1e308, 0.0, 0.0], "chance 1e"),
        ([0.5, 0.5, 0.5, 0.4], "sum to 2"),
        ([1.0, 1.0, 0.5, -0.5], "negative"),
        (np.full((2, 4), 0.25), "shape"),
    ],
)
def test_bad_advice_is_refused_under_mw_and_changes_nothing(said, cause):
    settings = {"algorithm": "mw", "ordered": False, "policies": {"echo": lambda c: c}, "seed": 0}
    bandit, twin = SlateBandit(ITEMS, 2, **settings), SlateBandit(ITEMS, 2, **settings)
    with pytest.raises(ValueError, match=f"policy 'echo'.*{cause}"):
        bandit.choose_many(2, [ITEMS[:2], said])
    assert bandit.choose(ITEMS[2:]) == twin.choose(ITEMS[2:])


def test_a_slate_is_learnt_once_and_by_its_own_bandit(make):
    bandit = make()
    slates = bandit.choose_many(3000)
    bandit.learn(slates[2500], [1, 0])
    with pytest.raises(ValueError, match=f"{slates[2500].id} was learnt already"):
        bandit.learn(slates[2500], [1, 0])
    with pytest.raises(ValueError, match=f"{slates[2500].id} was learnt already"):
        bandit.learn(slates, np.zeros((3000, 2)))
    bandit.learn(slates[:2500], np.zeros((2500, 2)))
    with pytest.raises(ValueError, match="another bandit"):
        make(seed=1).learn(slates[2600], [1, 0])
    with pytest.raises(TypeError, match="what choose"):
        bandit.learn(["mars", "opera"], [1, 0])


def test_receipts_level_off_and_a_slate_older_than_they_reach_is_refused(make, monkeypatch):
    monkeypatch.setattr(receipts, "MEMORY", 16_000)
    bandit = make()
    old = bandit.choose()
    for _ in range(100):
        bandit.learn(bandit.choose_many(1000), np.zeros((1000, 2)))
    assert len(bandit._receipts.pages) <= 19
    with pytest.raises(ValueError, match="too old"):
        bandit.learn(old, [0, 0])


class Labelled(list):
    """Stands for a pandas Series: a sequence that has keys too."""

    def keys(self):
        return ITEMS[::-1]


def test_tables_and_labelled_series_are_refused_rather_than_read_by_position(make):
    bandit, table = make(), pl.DataFrame({"a": [0, 1], "b": [1, 0]})
    for call in [
        lambda: make(table),
        lambda: bandit.choose_many(2, table),
        lambda: bandit.learn(bandit.choose_many(2), table),
        lambda: bandit.learn(bandit.choose(), Labelled([0, 1])),
    ]:
        with pytest.raises(TypeError, match="came as a"):
            call()
