"""Items that come and go."""

import naive
import numpy as np
import pytest

from slatebandit import Slate, SlateBandit


@pytest.fixture(
    params=[(name, o) for name in ("auto", "mw", "mw-ix", "mw-share") for o in (False, True)],
    ids=str,
)
def make(request):
    algorithm, ordered = request.param
    defaults = {"algorithm": algorithm, "ordered": ordered, "seed": 0}
    return lambda items, slots, **settings: SlateBandit(items, slots, **defaults | settings)


def teach(bandit, good, batches=100):
    for _ in range(batches):
        slates = bandit.choose_many(30)
        bandit.learn(slates, np.isin(slates.items, good))
    return bandit


def shares(bandit):
    return dict(zip(bandit.items, np.atleast_2d(bandit.probabilities()).sum(axis=0), strict=True))


@pytest.mark.parametrize("items", [6, 600])
def test_through_any_edits_slates_follow_the_probabilities(make, items):
    bandit, rng, fresh = make(items, 3), np.random.default_rng(0), items
    expected = list(range(items))
    for step in range(60):
        pending = bandit.choose_many(20)
        count = rng.integers(1, 4)
        bandit.add(new := list(range(fresh, fresh := fresh + count)))
        gone = list({*pending.items[0, :1].tolist(), *rng.choice(expected, count - 1).tolist()})
        bandit.remove(gone)
        expected = [item for item in expected + new if item not in gone]
        assert list(bandit.items) == expected
        naive.assert_feasible(x := bandit.probabilities(), 3)
        if step % 10 == 0:
            naive.assert_drawn_from(np.searchsorted(expected, bandit.choose_many(20_000).items), x)
        bandit.learn(pending, pending.items % 3 == 0)


def test_the_others_keep_what_was_learnt_and_a_new_item_gets_its_turn(make):
    bandit = teach(make(8, 2), good=[3, 5])
    bandit.remove([0, 7])
    bandit.add(range(10, 20))
    assert sorted(sorted(shares(bandit), key=shares(bandit).get)[-2:]) == [3, 5]
    bandit.remove([5])
    assert shares(teach(bandit, good=[3, 17], batches=300))[17] > 0.7


def test_a_removed_items_reward_goes_to_no_other(make):
    learnt = []
    for reward in (1, None):
        bandit = make(5, 2)
        slates = bandit.choose_many(50, pinned={0: 2})
        bandit.remove([2])
        bandit.add([9])
        bandit.learn(slates[:25], [[reward, None]] * 25)
        for slate in slates[25:]:
            bandit.learn(slate, [reward, None])
        learnt.append(bandit.probabilities())
    np.testing.assert_array_equal(*learnt)


def test_slots_may_outnumber_the_items_for_a_while(make):
    bandit = make(["a", "b", "c"], 3)
    first, second = bandit.choose(), bandit.choose()
    bandit.remove(["a", "b"])
    bandit.learn(first, [1, 1, 1])
    bandit.remove(["c"])
    assert bandit.items == ()
    bandit.add([1, "b"])
    with pytest.raises(ValueError, match="3 slots need at least as many items, not 2"):
        bandit.choose()
    bandit.learn(second, [1, 0, 1])
    bandit.add(["d"])
    assert set(bandit.choose().items) == set(bandit.choose_many(1).items[0]) == {1, "b", "d"}


def test_estimates_work_while_items_are_too_few():
    bandit = SlateBandit(3, 2)
    bandit.remove([0, 1])
    assert bandit.estimates().items == (2,)


def test_a_new_item_joins_its_groups_quota(make):
    bandit = make(4, 2, quotas={"sport": 1})
    bandit.add(["x", "y", "z"], groups=dict.fromkeys("xyz", "sport"))
    bandit.remove([0, 1])
    assert max(len(set(slate.items) & set("xyz")) for slate in bandit.choose_many(2000)) == 1


def test_advice_for_a_removed_item_is_projected_onto_the_rest():
    bandit = SlateBandit(4, 2, algorithm="mw", policies=[lambda _: [3, 0]])
    bandit.remove([3])
    np.testing.assert_allclose(bandit.probabilities(), [[0, 0.5, 0.5], [1, 0, 0]], atol=1e-9)


def test_a_stream_of_new_items_does_not_hand_the_page_to_the_guard():
    bandit, rng = SlateBandit(40, 3, ordered=False, seed=0), np.random.default_rng(0)
    for fresh in range(40, 1540):
        slates = bandit.choose_many(50)
        bandit.learn(
            slates, rng.random((50, 3)) < np.array([0.9, 0.5, 0.4, 0.05])[slates.items.clip(0, 3)]
        )
        bandit.add([fresh])
        bandit.remove([fresh - 37])
    assert bandit.policy_weights()["forecaster"] > 0.9


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda bandit: bandit.add([9, "3"]), "'3' is among the items already"),
        (lambda bandit: bandit.add([9, 9]), "9 comes twice"),
        (lambda bandit: bandit.add("nine"), "list of ids"),
        (lambda bandit: bandit.add(9), "list of ids"),
        (lambda bandit: bandit.add([9], groups={8: "a"}), "8 in groups"),
        (lambda bandit: bandit.add([9], groups={9: ["a"]}), "group of 9"),
        (lambda bandit: bandit.remove([1, 9]), "9 is not among"),
        (lambda bandit: bandit.remove([1, "1"]), "comes twice"),
    ],
)
def test_a_bad_edit_changes_nothing(edit, cause):
    bandit, twin = SlateBandit(4, 2, seed=0), SlateBandit(4, 2, seed=0)
    with pytest.raises((TypeError, ValueError), match=cause):
        edit(bandit)
    assert (bandit.items, bandit.choose()) == (twin.items, twin.choose())


def test_a_slate_goes_to_json_and_back(make):
    bandit = make([7, "007", "é\ud800", 2**70], 4)
    slate = bandit.choose(pinned={0: 7})
    assert Slate.from_json(slate.to_json()) == slate
    bandit.learn(Slate.from_json(slate.to_json()), {2**70: 1})
    assert bandit.was_learnt(slate.id)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format":1', '"format":2', "format 2"),
        ("0.25", "0", r"not all in \(0, 1\]"),
        ('"items":[', '"items":[9,', "a propensity for each"),
        ('"number"', '"n"', "number"),
        ('"number":0', '"number":90000000', "altered"),
        ("{", "", "not what"),
    ],
)
def test_broken_json_is_refused_with_the_cause(old, new, cause):
    text = SlateBandit(4, 2, algorithm="mw").choose().to_json()
    with pytest.raises(ValueError, match=cause):
        Slate.from_json(text.replace(old, new))
