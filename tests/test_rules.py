"""`eligible`, `exclude`, `pinned` and quotas, in every combination."""

import itertools

import naive
import numpy as np
import pytest

from slatebandit import SlateBandit

LIVE = ["auto", "mw", "mw-ix", "mw-share"]
kinds = pytest.mark.parametrize("ordered", [False, True])
algorithms = pytest.mark.parametrize("algorithm", LIVE)


def trained(items, slots, batches=60, **settings):
    """Return a bandit that has learnt that earlier items and later slots earn more."""
    bandit, rng = SlateBandit(items, slots, seed=0, **settings), np.random.default_rng(0)
    rates = 0.9 * 0.8 ** np.arange(items)
    attention = np.linspace(0.5, 1, slots) if bandit.ordered else 1
    for _ in range(batches):
        slates = bandit.choose_many(50)
        bandit.learn(slates, rng.random((50, slots)) < rates[slates.items] * attention)
    return bandit


def assert_obeyed(bandit, rules, groups, quotas, draws):
    x, slates = bandit.probabilities(**rules), bandit.choose_many(draws, **rules)
    shown = slates.items
    naive.assert_feasible(x, bandit.slots)
    naive.assert_drawn_from(shown, x)
    expected = x[range(bandit.slots), shown] if bandit.ordered else x[shown]
    np.testing.assert_allclose(slates.propensities, expected, rtol=1e-8, atol=1e-12)
    assert np.isin(shown, rules.get("eligible", shown)).all()
    assert not np.isin(shown, rules.get("exclude", [])).any()
    for slot, item in rules.get("pinned", {}).items():
        assert (shown[:, slot] == item).all()
    for group, most in quotas.items():
        members = [item for item in groups if groups[item] == group]
        assert np.isin(shown, members).sum(axis=1).max() <= most


def combinations(rules):
    for count in range(len(rules) + 1):
        yield from map(dict, itertools.combinations(rules.items(), count))


@kinds
@algorithms
@pytest.mark.parametrize("items", [14, 400])
@pytest.mark.parametrize("quotas", [{}, {"top": 2, "odd": 1, "none": 0}], ids=["free", "quotas"])
def test_frequencies_match_propensities_under_every_combination(algorithm, ordered, items, quotas):
    groups = dict.fromkeys([0, 1, 2, 4, 6], "top") | {3: "odd", 5: "odd", 7: "odd", 8: "none"}
    bandit = trained(items, 4, algorithm=algorithm, ordered=ordered, groups=groups, quotas=quotas)
    rules = {"eligible": range(12), "exclude": [0, 9, 9, 13, "gone"], "pinned": {1: 4, 3: 11}}
    for some in combinations(rules):
        assert_obeyed(bandit, some, groups, quotas, 30_000)


@kinds
@pytest.mark.parametrize("algorithm", ["auto", "mw"])
@pytest.mark.parametrize("quotas", [{}, {"top": 1}], ids=["free", "quotas"])
def test_policies_obey_every_combination_too(algorithm, ordered, quotas):
    table, groups = trained(8, 3, ordered=ordered).probabilities(), {0: "top", 1: "top", 2: "top"}
    policies = [lambda _: [0, 1, 2], lambda _: [5, 4, 3], lambda _: table]
    settings = {"ordered": ordered, "groups": groups, "quotas": quotas, "policies": policies}
    bandit = trained(8, 3, batches=3, algorithm=algorithm, **settings)
    for some in combinations({"eligible": range(7), "exclude": [0], "pinned": {0: 4}}):
        assert_obeyed(bandit, some, groups, quotas, 700)


@kinds
@pytest.mark.parametrize("algorithm", ["auto", "mw"])
def test_random_rules_are_obeyed_or_refused_just_when_no_slate_obeys_them(algorithm, ordered):
    rng = np.random.default_rng(0)
    for _ in range(60):
        items, slots = rng.integers(5, 9), rng.integers(1, 6)
        groups, quotas = (
            dict(enumerate(rng.integers(4, size=items))),
            dict(enumerate(rng.integers(4, size=3))),
        )
        order = rng.permutation(items).tolist()
        pins = dict(
            zip(rng.permutation(slots)[: rng.integers(slots + 1)].tolist(), order, strict=False)
        )
        rules = {"pinned": pins, "exclude": order[len(pins) :][: rng.integers(3)]}
        possible = any(
            set(pins.values()) <= set(slate)
            and all([groups[j] for j in slate].count(g) <= most for g, most in quotas.items())
            for slate in itertools.combinations(set(order) - set(rules["exclude"]), slots)
        )
        settings = {"algorithm": algorithm, "ordered": ordered, "groups": groups, "quotas": quotas}
        if possible:
            assert_obeyed(trained(items, slots, 10, **settings), rules, groups, quotas, 5000)
        else:
            with pytest.raises(ValueError, match=r"quota|left for"):
                trained(items, slots, 0, **settings).choose(**rules)


@kinds
def test_mw_projects_its_weights_onto_the_items_allowed(ordered):
    bandit = trained(8, 3, algorithm="mw-ix", ordered=ordered, batches=5)
    allowed = [1, 2, 4, 5, 7]
    expected = naive.project(bandit.probabilities()[..., allowed], 3)
    np.testing.assert_allclose(
        bandit.probabilities(eligible=allowed)[..., allowed], expected, atol=1e-9
    )


def test_quotas_are_the_projection_too():
    settings = {"algorithm": "mw", "ordered": False, "groups": {0: "a", 1: "a"}, "quotas": {"a": 1}}
    bandit = SlateBandit(4, 2, policies=[lambda _: [0.9, 0.6, 0.4, 0.1]], **settings)
    np.testing.assert_allclose(bandit.probabilities(), [0.6, 0.4, 0.8, 0.2])


@kinds
@algorithms
@pytest.mark.parametrize("items", [12, 400])
def test_a_request_leaves_the_plan_as_it_was_and_single_draws_match_a_batch(
    algorithm, ordered, items
):
    one, other = (trained(items, 3, algorithm=algorithm, ordered=ordered) for _ in "ab")
    before = one.probabilities()
    for rules in combinations({"eligible": [5, 0, 1, 2, 3], "exclude": {0}, "pinned": {1: 3}}):
        backwards = rules | ({"eligible": rules["eligible"][::-1]} if "eligible" in rules else {})
        assert list(one.choose_many(40, **rules)) == [other.choose(**backwards) for _ in range(40)]
    np.testing.assert_array_equal(one.probabilities(), before)


@kinds
@pytest.mark.parametrize("items", [30, 1000])
@pytest.mark.parametrize("how", ["exclude", "eligible"])
def test_without_its_favourites_auto_shows_the_next_best_and_not_junk(ordered, items, how):
    bandit, rng = SlateBandit(items, 3, ordered=ordered, seed=0), np.random.default_rng(0)
    rates = np.append([0.9] * 3 + [0.5] * 3, np.full(items - 6, 0.02))
    rules = {"exclude": [0, 1, 2]} if how == "exclude" else {"eligible": range(3, items)}
    for known in range(6):
        slates = bandit.choose_many(100, pinned={0: known})
        bandit.learn(slates, rng.random((100, 3)) < rates[slates.items])
    for batch in range(300):
        slates = bandit.choose_many(100, **rules if batch % 2 else {})
        bandit.learn(slates, rng.random((100, 3)) < rates[slates.items])
    assert np.atleast_2d(bandit.probabilities(**rules))[:, 3:6].sum() > 2.8
    assert np.atleast_2d(bandit.probabilities())[:, :3].sum() > 2.8
    assert bandit.policy_weights()["forecaster"] > 0.9


@kinds
@pytest.mark.parametrize("algorithm", ["auto", "mw", "mw-ix"])  # forgetting is mw-share's job
def test_items_that_were_not_eligible_for_long_keep_their_standing(algorithm, ordered):
    bandit, rng = (
        SlateBandit(6, 1, ordered=ordered, algorithm=algorithm, seed=0),
        np.random.default_rng(0),
    )
    rates = np.array([0.9, 0.1, 0.1, 0.4, 0.3, 0.3])
    for batch in range(400):
        slates = bandit.choose_many(20, eligible=None if batch < 200 else [3, 4, 5])
        bandit.learn(slates, rng.random((20, 1)) < rates[slates.items])
    assert bandit.probabilities().argmax() == 0


@kinds
@algorithms
def test_pinned_impressions_teach(algorithm, ordered):
    bandit = SlateBandit(6, 2, ordered=ordered, algorithm=algorithm, seed=0)
    for _ in range(50):
        slates = bandit.choose_many(20, pinned={0: 4})
        assert (slates.propensities[:, 0] == 1).all()
        bandit.learn(slates, slates.items == 4)
    assert np.atleast_2d(bandit.probabilities()).sum(axis=0).argmax() == 4


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"eligible": []}, "0 items are left for 3 open slots"),
        ({"eligible": ["a", "a", "d"]}, "2 items are left"),
        ({"exclude": list("abcd")}, "2 items are left for 3 open slots after exclude"),
        ({"eligible": list("abcd")}, r"quotas \{'news': 1\} let only 2"),
        ({"eligible": ["a", "z"]}, "'z' in eligible is not among"),
        ({"eligible": "abc"}, "list of ids"),
        ({"exclude": "a"}, "list of ids"),
        ({"exclude": [["a"]]}, "str or an int"),
        ({"pinned": ["a"]}, "must map a slot"),
        ({"pinned": {3: "a"}}, "slot of pinned 'a' must be at most 2"),
        ({"pinned": {-1: "a"}}, "at least 0"),
        ({"pinned": {"a": 0}}, "0 in pinned is not among"),
        ({"pinned": {0: "d", 1: "d"}}, "'d' is pinned twice"),
        ({"pinned": {0: "d"}, "exclude": ["d"]}, "'d' is pinned but excluded"),
        ({"pinned": {0: "d"}, "eligible": list("aef")}, "'d' is pinned but not eligible"),
        ({"pinned": {0: "a", 1: "b"}}, r"\['a', 'b'\] exceed the quota of 1 for group 'news'"),
    ],
)
def test_impossible_rules_name_their_conflict_and_change_nothing(rules, cause):
    settings = {"groups": dict.fromkeys("abc", "news"), "quotas": {"news": 1}, "seed": 0}
    bandit, twin = (SlateBandit(list("abcdef"), 3, **settings) for _ in "ab")
    for call in (bandit.choose, bandit.probabilities):
        with pytest.raises((TypeError, ValueError), match=cause):
            call(**rules)
    assert bandit.choose() == twin.choose()


@algorithms
def test_too_many_exclusions_never_give_a_short_slate(algorithm):
    with pytest.raises(ValueError, match="1 items are left for 2 open slots"):
        SlateBandit(4, 2, algorithm=algorithm).choose(exclude=[0, 1, "2"])


def test_comband_refuses_rules_and_edits_by_name():
    settings = {"algorithm": "comband", "ordered": False}
    bandit = SlateBandit(5, 2, **settings)
    for call in [
        lambda: bandit.choose(exclude=[1]),
        lambda: bandit.choose(eligible=[1, 2]),
        lambda: bandit.probabilities(pinned={0: 1}),
        lambda: bandit.add([7]),
        lambda: bandit.remove([1]),
        lambda: SlateBandit(5, 2, groups={0: 1}, quotas={1: 1}, **settings),
    ]:
        with pytest.raises(ValueError, match='"comband" cannot honour'):
            call()
