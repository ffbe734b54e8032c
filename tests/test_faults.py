"""Inputs that have broken other bandit tools, as they come on a live page."""

import gc
import io
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from slatebandit import Slate, SlateBandit
from slatebandit.dealing import receipts


@pytest.fixture(
    params=[
        (name, ordered) for name in ("auto", "mw", "mw-ix", "mw-share") for ordered in (False, True)
    ],
    ids=str,
)
def make(request):
    algorithm, ordered = request.param
    defaults = {"algorithm": algorithm, "ordered": ordered, "seed": 0}
    return lambda items=8, slots=2, **settings: SlateBandit(items, slots, **defaults | settings)


def shares(bandit, *context, **rules):
    """Return each item's chance of being shown."""
    table = np.atleast_2d(bandit.probabilities(*context, **rules))
    return dict(zip(bandit.items, table.sum(axis=0), strict=True))


def pay(bandit, winners, batches=60, size=50, **rules):
    for _ in range(batches):
        slates = bandit.choose_many(size, **rules)
        bandit.learn(slates, np.isin(slates.items, winners))
    return bandit


@pytest.mark.parametrize("ordered", [False, True])
def test_after_two_million_rounds_of_one_item_paying_auto_is_finite_and_recovers(ordered):
    bandit = pay(SlateBandit(8, 2, ordered=ordered, seed=0), [0], 200, 10_000)
    assert sum(shares(bandit).values()) == pytest.approx(2)
    assert min(shares(bandit).values()) > 0
    assert shares(pay(bandit, [5], 100, 1000))[5] > 0.9


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("poison", [1e308, np.nan, -np.inf])
def test_auto_learns_on_when_a_policy_advises_a_huge_number_or_nan(ordered, poison):
    advice = np.full((2, 8) if ordered else 8, poison)
    bandit = SlateBandit(8, 2, ordered=ordered, policies=[lambda _: advice], seed=0)
    assert shares(pay(bandit, [3], 20))[3] > 0.8
    assert bandit.policy_failures() == {0: 1000}


def test_with_fewer_items_than_slots_only_choose_objects(make):
    bandit = make(3, 3)
    slate = bandit.choose()
    assert sorted(slate.items) == [0, 1, 2]
    for leaving in ([1], [0, 2]):
        bandit.remove(leaving)
        with pytest.raises(ValueError, match="3 slots"):
            bandit.choose()
    bandit.learn(slate, [1, 0, 0])
    bandit.add(["a", "b", "c"])
    assert shares(bandit) == pytest.approx({"a": 1, "b": 1, "c": 1})
    assert sorted(bandit.choose().items) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda bandit: bandit.choose(pinned={0: 7, 1: "7"}), "7.* twice"),
        (lambda bandit: bandit.add(["new", "new"]), "'new'.* twice"),
        (lambda bandit: bandit.add(["new", "7"]), "7.* already"),
        (lambda bandit: bandit.choose(exclude=range(7)), "2 (open )?slots"),
        (lambda bandit: bandit.choose(eligible=[]), "2 (open )?slots"),
        (lambda bandit: bandit.choose(eligible=[1, 2], exclude=[2]), "2 (open )?slots"),
        (lambda bandit: bandit.choose_many(5, eligible=[1]), "2 (open )?slots"),
    ],
)
def test_an_id_given_twice_or_too_few_items_are_refused_and_change_nothing(make, call, cause):
    bandit = make()
    with pytest.raises(ValueError, match=cause):
        call(bandit)
    assert bandit.items == tuple(range(8))
    assert bandit.choose() == make().choose()


def test_requests_limited_to_some_items_leave_the_others_what_they_earned(make):
    bandit, subset = pay(make(slots=1), [0]), [4, 5, 6, 7]
    limited = shares(bandit, eligible=subset)
    assert sum(limited[item] for item in subset) == pytest.approx(1)
    slate = bandit.choose(eligible=subset)
    assert slate.propensities[0] == pytest.approx(limited[slate.items[0]])
    pay(bandit, [5], eligible=subset)
    assert shares(bandit, eligible=subset)[5] > 0.7
    if bandit.algorithm.name != "mw-share":  # which forgets a little of everything in each round
        assert shares(bandit, eligible=[0, 1, 2, 3])[0] > 0.7


def test_feedback_for_a_removed_item_is_credited_to_no_other(make):
    learnt = []
    for reward in (0, 1):
        bandit = pay(make(), [0, 1], 5)
        slates = bandit.choose_many(300, pinned={0: 3})
        bandit.remove([3])
        bandit.add(["heir"])  # it may well take the place that 3 had
        bandit.learn(slates[:200], [[reward, 0]] * 200)
        for slate in slates[200:]:
            bandit.learn(slate, {3: reward})
        learnt.append(shares(bandit))
    assert learnt[0] == pytest.approx(learnt[1])


def three_of_twelve_on_screen(bandit, requests, below_the_fold=None):
    """Play a page on which item 0 is by far the best."""
    rng, rates = np.random.default_rng(0), np.where(np.arange(30) == 0, 0.9, 0.3)
    for pinned in requests:
        slates = bandit.choose_many(100, pinned=pinned)
        clicks = (rng.random((100, 3)) < rates[slates.items[:, :3]]).tolist()
        bandit.learn(slates, [row + [below_the_fold] * 9 for row in clicks])
    return bandit


@pytest.mark.parametrize("algorithm", ["auto", "mw", "mw-ix"])
def test_unseen_is_not_unclicked(algorithm):
    def share_of_the_best(below_the_fold):
        bandit = SlateBandit(30, 12, ordered=False, algorithm=algorithm, seed=0)
        requests = [None, {11: 0}, {11: 0}, {11: 0}] * 60
        return shares(three_of_twelve_on_screen(bandit, requests, below_the_fold))[0]

    assert share_of_the_best(None) > 0.9
    assert share_of_the_best(0) < 0.5


def test_auto_puts_its_best_items_in_the_slots_that_are_seen():
    bandit = three_of_twelve_on_screen(SlateBandit(30, 12, seed=0), [None] * 100)
    assert bandit.probabilities()[:3, 0].sum() > 0.8


def test_a_slate_may_wait_as_text_in_another_process_and_is_still_learnt_once(make):
    bandit, twin = make(), make()
    text = bandit.choose().to_json()
    bandit.learn(Slate.from_json(text), [1, 0])
    twin.learn(twin.choose(), [1, 0])
    with pytest.raises(ValueError, match="learnt already"):
        bandit.learn(Slate.from_json(text), [1, 0])
    assert shares(bandit) == shares(twin)


def growth(step, steps):
    """Return the bytes that `steps` more calls keep, after as many to settle."""
    tracemalloc.start()
    try:
        held = []
        for start in (0, steps):
            for turn in range(start, start + steps):
                step(turn)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
        return held[1] - held[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("algorithm", ["auto", "mw"])
def test_decisions_without_feedback_and_ids_that_come_and_go_take_no_memory(algorithm, monkeypatch):
    monkeypatch.setattr(receipts, "MEMORY", 16_000)
    bandit = SlateBandit([f"story {n}" for n in range(-100, 0)], 3, algorithm=algorithm, seed=0)

    def step(turn):
        new = [f"story {n}" for n in range(20 * turn, 20 * turn + 20)]
        bandit.remove(bandit.items[:20])
        bandit.add(new, dict.fromkeys(new, f"section {turn}"))
        bandit.choose_many(500)
        bandit.learn(bandit.choose(exclude=new), [1, 0, 0])

    for turn in range(1000, 1020):  # compiling keeps memory too
        step(turn)
    # 10,000 ids and 250,000 decisions: one pointer for each id would be 80,000 bytes.
    assert growth(step, 500) < 20_000


def test_threads_may_choose_learn_change_the_catalogue_and_save_at_once(make):
    bandit, interval = make(12, 3), sys.getswitchinterval()

    def work(thread):
        slates = []
        for turn in range(200):
            bandit.add([own := f"{thread}:{turn}"])
            slates += bandit.choose(pinned={1: own}), bandit.choose(), *bandit.choose_many(2)
            assert slates[-4].items[1] == own
            bandit.remove([own])
            for slate in slates[-4:]:
                bandit.learn(slate, [item == 0 for item in slate.items])
            assert bandit.probabilities().sum() == pytest.approx(3)
            if turn % 50 == 0:
                bandit.save(file := io.BytesIO())
                loaded = SlateBandit.load(io.BytesIO(file.getvalue()))
                assert sum(shares(loaded).values()) == pytest.approx(3)
        return slates

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            slates = [slate for part in pool.map(work, range(4)) for slate in part]
    finally:
        sys.setswitchinterval(interval)
    assert sorted(slate.number for slate in slates) == list(range(3200))
    assert all(len(set(slate.items)) == 3 and bandit.was_learnt(slate.id) for slate in slates)
    assert bandit.items == tuple(range(12))


def test_of_threads_that_race_to_learn_a_slate_just_one_succeeds():
    bandit = SlateBandit(8, 2, seed=0)
    slates = list(bandit.choose_many(5000))

    def succeeds(slate):
        try:
            bandit.learn(slate, [1, 0])
        except ValueError:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        successes = list(pool.map(lambda _: list(map(succeeds, slates)), range(4)))
    assert (np.sum(successes, axis=0) == 1).all()


def test_asking_for_probabilities_in_a_context_changes_nothing(make):
    asked, left = make(), make()
    asked.probabilities({"hour": "night"})
    assert asked.snapshot()[1].keys() == left.snapshot()[1].keys()
    assert pay(asked, [3], batches=5).policy_weights() == pay(left, [3], batches=5).policy_weights()
    assert asked.choose() == left.choose()


def test_simulate_refuses_a_table_whose_labels_may_not_follow_the_items():
    with pytest.raises(TypeError, match="labels may not follow"):
        SlateBandit(["a", "b"], 1, algorithm="mw").simulate(pl.DataFrame({"b": [1], "a": [0]}))


def test_was_learnt_asks_for_the_id_when_given_the_slate():
    bandit = SlateBandit(4, 2, algorithm="mw")
    with pytest.raises(TypeError, match=r"slate\.id"):
        bandit.was_learnt(bandit.choose())
