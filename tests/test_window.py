import copy
import gc
import io
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import permutations

import msgspec
import numpy as np
import pytest

from slatebandit import Slate, SlateBandit, Window, window
from slatebandit.service.staged import StagedWindow

ITEMS = ["mars", "tennis", "rates", "opera", 7]


def make(algorithm="auto", seed=0, **settings):
    return Window(SlateBandit(ITEMS, 3, algorithm=algorithm, seed=seed, **settings), 10)


def reloaded(original):
    original.save(file := io.BytesIO())
    return Window.load(io.BytesIO(file.getvalue()))


def same_model(one, other):
    return np.array_equal(one.probabilities(), other.probabilities())


def test_silence_is_learnt_as_zero_once_when_the_window_closes():
    shop = make()
    shop.bandit.learn(shop.bandit.choose(), [1, 0, 0])
    twin = copy.deepcopy(shop.bandit)
    slate = shop.choose(now=0)
    assert (shop.close(9.999), shop.pending) == ([], 1)
    assert shop.close(10) == [window.Round(slate, [0, 0, 0])]
    assert (shop.close(11), shop.pending) == ([], 0)
    assert not same_model(shop.bandit, twin)
    twin.learn(twin.choose(), [0, 0, 0])
    assert same_model(shop.bandit, twin)


def test_a_retry_counts_once_even_after_another_slots_reward():
    shop = make()
    slate = shop.choose(now=0)
    first, second = {slate.items[0]: 1}, {slate.items[1]: 1}
    answers = [shop.reward(slate.id, sent, 1) for sent in (first, second, first)]
    assert answers == ["accepted", "accepted", "repeated"]
    assert shop.close(10)[0].rewards == [1, 1, 0]


@pytest.mark.parametrize(
    ("messages", "learnt"),
    [
        ([[0.5, 0, 0], [0.25, 1, 0]], [0.5, 1, 0]),
        ([[None, None, None], [0, None, -1]], [0, None, -1]),
        ([{0: -1}, {1: None}, {}], [-1, None, 0]),
        ([{0: -1}, {0: -0.5}, {0: None}, {2: True}], [-0.5, 0, 1]),
        ([{0: -1}, (0, 0, 0), np.array([-1, 1, -1])], [0, 1, 0]),
    ],
)
def test_each_slot_keeps_its_largest_reward_in_whatever_order_they_come(messages, learnt):
    for order in permutations(messages):
        shop = make(reward_range=(-1, 1))
        slate = shop.choose(now=0)
        sent = [
            {slate.items[slot]: r for slot, r in said.items()} if type(said) is dict else said
            for said in order
        ]
        for said in sent:
            shop.reward(slate.id, said, 1)
        assert {shop.reward(slate.id, said, 2) for said in sent} == {"repeated"}
        assert shop.close(10)[0].rewards == learnt


def test_an_item_is_matched_by_its_text():
    shop = make()
    slate = shop.choose(pinned={1: 7}, now=0)
    assert shop.reward(slate.id, {"7": 1}, 1) == "accepted"
    assert shop.reward(slate.id, {np.int64(7): 1}, 1) == "repeated"
    assert shop.close(10)[0].rewards == [0, 1, 0]


def test_a_list_that_the_caller_reuses_does_not_change_the_round():
    shop, rewards = make(), [1, 0, 0]
    shop.reward(shop.choose(now=0).id, rewards, 1)
    rewards[:] = 0, 1, 1
    assert shop.close(10)[0].rewards == [1, 0, 0]


def test_a_reward_after_the_window_is_late_whether_or_not_the_round_was_closed():
    shop = make()
    slate = shop.choose(now=0)
    assert shop.reward(slate.id, [1, 1, 1], 10) == "late"
    assert shop.close(10)[0].rewards == [0, 0, 0]
    assert shop.reward(slate.id, [1, 1, 1], 11) == "late"
    assert reloaded(shop).reward(slate.id, [1, 1, 1], 11) == "late"


def test_an_id_that_was_never_opened_is_unknown():
    shop = make()
    stream = shop.choose(now=0).stream
    shop.close(10)
    endings = ["", "1", "00", "-1", "+0", " 0", "٠", "²", "9" * 5000]
    strangers = ["", "-", "mars", "\ud800-0", make(seed=1).choose().id]
    for name in strangers + [f"{stream}-{ending}" for ending in endings]:
        assert shop.reward(name, [1, 1, 1], 11) == "unknown", name[:40]


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [
        ([1, math.nan, 0], "nan"),
        ([1, -math.inf, 0], "outside reward_range"),
        ([1, 1e6, 0], "outside reward_range"),
        ([1, "1", 0], "must be a number"),
        ([1, 1], "2 rewards came for 3 slots"),
        ({"pluto": 1}, "'pluto' has a reward but is not on the slate"),
        ({7: 2}, "outside reward_range"),
        ({7: math.nan}, "nan"),
        ({7.0: 1}, "must be a str or an int"),
        (1, "a list by slot or a mapping by item"),
    ],
)
def test_bad_rewards_are_refused_at_once_and_change_nothing(rewards, cause):
    shop = make()
    with pytest.raises((ValueError, TypeError), match=cause):
        shop.reward(shop.choose(pinned={0: 7}, now=0).id, rewards, 1)
    assert shop.close(10)[0].rewards == [0, 0, 0]


@pytest.mark.parametrize("now", [math.nan, math.inf, "5", True, datetime(2030, 1, 1)])
def test_a_time_that_is_no_number_of_seconds_is_refused(now):
    shop = make()
    slate = shop.choose(now=0)
    for call in (
        lambda: shop.choose(now=now),
        lambda: shop.open(shop.bandit.choose(), now),
        lambda: shop.reward(slate.id, [1, 1, 1], now),
        lambda: shop.close(now),
    ):
        with pytest.raises((ValueError, TypeError), match=r"now must be a .*number of seconds"):
            call()
    assert shop.close(1e12) == [window.Round(slate, [0, 0, 0])]


@pytest.mark.parametrize("seconds", [0, -1, math.nan, math.inf, None, timedelta(minutes=10)])
def test_a_bad_length_is_refused(seconds):
    with pytest.raises((ValueError, TypeError), match="seconds must be"):
        Window(SlateBandit(3, 1), seconds)


def test_a_range_without_zero_is_refused_since_silence_could_not_be_learnt():
    with pytest.raises(ValueError, match=r"silence as 0.*\(1, 5\)"):
        make(reward_range=(1, 5))


def test_comband_keeps_the_largest_total():
    shop = make("comband", ordered=False)
    loud, quiet = shop.choose(now=0), shop.choose(now=0)
    answers = [shop.reward(loud.id, total, 1) for total in (1, 2.5, 1)]
    assert answers == ["accepted", "accepted", "repeated"]
    with pytest.raises(ValueError, match="total 4"):
        shop.reward(quiet.id, 4, 1)
    assert [closed.rewards for closed in reloaded(shop).close(10)] == [2.5, 0]


def test_the_clock_is_used_when_no_time_is_given(monkeypatch):
    shop = make()
    monkeypatch.setattr(window.time, "time", lambda: 100.0)
    assert shop.reward(shop.choose().id, [1, 0, 0]) == "accepted"
    assert (len(shop.close(109)), len(shop.close(110))) == (0, 1)


def test_choose_closes_what_is_due_before_it_draws():
    shop, twin = make(), make().bandit
    shop.reward(shop.choose(now=0).id, [1, 0, 0], 1)
    twin.learn(twin.choose(), [1, 0, 0])
    assert shop.choose(now=10) == twin.choose()
    assert shop.pending == 1


def test_rounds_close_by_time_and_then_by_turn_even_if_the_clock_steps_back():
    shop = make()
    slates = list(shop.bandit.choose_many(5))
    for slate, now in zip(slates[::-1], [1e9, 5, 3, 5, 4], strict=True):
        shop.open(slate, now)
    for each in (reloaded(shop), copy.deepcopy(shop), shop):
        assert [closed.slate.number for closed in each.close(15)] == [2, 0, 3, 1]


def test_a_batch_is_the_rounds_of_single_calls():
    batched, single, opened = make(), make(), make()
    slates = batched.choose_many(20, exclude=["mars"], now=0)
    opened.open(opened.bandit.choose_many(20, exclude=["mars"]), 0)
    assert [single.choose(exclude=["mars"], now=0) for _ in range(20)] == list(slates)
    for shop in (batched, single, opened):
        assert shop.reward(slates[4].id, [0, 1, 0], 1) == "accepted"
    assert batched.close(10) == single.close(10) == opened.close(10)
    assert same_model(batched.bandit, single.bandit)


def test_a_slate_is_opened_once_and_a_refused_batch_opens_nothing():
    shop = make()
    slates = shop.bandit.choose_many(4)
    shop.open(Slate.from_json(slates[3].to_json()), 0)
    with pytest.raises(ValueError, match=f"{slates[3].id} is open or learnt"):
        shop.open(slates, 0)
    assert len(shop.close(10)) == 1
    with pytest.raises(ValueError, match="open or learnt"):
        shop.open(slates[3], 10)
    with pytest.raises(ValueError, match="another bandit"):
        shop.open(make(seed=1).choose(), 10)
    with pytest.raises(ValueError, match="was altered"):
        shop.open(msgspec.structs.replace(slates[0], items=("mars",)), 10)
    assert shop.pending == 0


def test_a_save_and_a_log_of_the_calls_after_it_give_the_same_window():
    shop = make()
    visit(shop, range(20))
    restarted, later = reloaded(shop), [shop.choose(now=19) for _ in range(3)]
    for slate in later:
        restarted.open(slate, 19)
    assert visit(restarted, range(20, 50)) == visit(shop, range(20, 50))


def test_a_round_learnt_behind_the_windows_back_is_dropped_and_holds_up_no_other(caplog):
    shop = make()
    first, second = shop.choose(now=0), shop.choose(now=0)
    shop.bandit.learn(first, [1, 0, 0])
    assert [closed.slate for closed in shop.close(10)] == [second]
    assert f"round {first.id} is dropped" in caplog.text


def test_past_its_limit_it_refuses_and_draws_nothing_until_rounds_close(monkeypatch):
    monkeypatch.setattr(window, "MOST_PENDING", 3)
    shop = make()
    shop.choose_many(2, now=0)
    with pytest.raises(ValueError, match="at most 3 rounds"):
        shop.choose_many(2, now=0)
    assert shop.choose(now=0).number == 2
    with pytest.raises(ValueError, match="at most 3 rounds"):
        shop.choose(now=9)
    assert shop.choose(now=10).number == 3


def visit(shop, times):
    """Click each slate some time after it was drawn, and return all that was seen."""
    seen = []
    for now in times:
        slate = shop.choose(now=now)
        earlier = f"{slate.stream}-{slate.number - now % 12}"
        seen += slate, shop.reward(earlier, [now % 2, None, now % 3 / 2], now)
    return seen


@pytest.mark.parametrize("algorithm", ["auto", "mw"])
@pytest.mark.parametrize(
    "clone", [reloaded, copy.copy, copy.deepcopy, lambda shop: pickle.loads(pickle.dumps(shop))]
)
@pytest.mark.parametrize("rounds", [0, 50])
def test_a_saved_or_copied_window_goes_on_as_the_original_does(algorithm, clone, rounds):
    shop = make(algorithm)
    visit(shop, range(rounds))
    twin = clone(shop)
    assert (twin.pending, twin.seconds) == (shop.pending, 10)
    assert visit(twin, range(50, 100)) == visit(shop, range(50, 100))
    assert twin.close(200) == shop.close(200)


def test_an_unseeded_window_takes_rewards_for_rounds_opened_before_a_restart():
    shop = make(seed=None)
    slate = shop.choose(now=0)
    restarted = reloaded(shop)
    assert restarted.reward(slate.id, [0, 0, 1], 5) == "accepted"
    assert restarted.close(10) == [window.Round(slate, [0, 0, 1])]


def test_pending_slates_keep_every_field_through_a_save():
    policies = [lambda context: ITEMS[:3]]
    shop = make(policies=policies)
    slates = [shop.choose({"hour": [9]}, exclude=[7], now=0), shop.choose(0, now=0)]
    assert [done.slate for done in Window.restore(*shop.snapshot(), policies).close(10)] == slates


def test_batches_and_loads_leave_the_cycle_collector_running():
    shop = make()
    shop.choose_many(3, now=0)
    assert reloaded(shop).pending == 3
    assert gc.isenabled()


def test_a_context_that_is_no_json_does_not_stop_a_save():
    shop = make()
    slate = shop.choose(object(), now=0)
    assert [closed.slate.id for closed in reloaded(shop).close(10)] == [slate.id]


def test_a_window_pickled_beside_its_bandit_keeps_that_bandit():
    shop = make()
    bandit, twin = pickle.loads(pickle.dumps((shop.bandit, shop)))
    assert twin.bandit is bandit


def test_each_kind_of_file_names_the_call_that_loads_it(tmp_path):
    make().save(tmp_path / "window")
    make().bandit.save(tmp_path / "bandit")
    with pytest.raises(ValueError, match=r"SlateBandit\.load"):
        Window.load(tmp_path / "bandit")
    with pytest.raises(ValueError, match="not saved from a SlateBandit"):
        SlateBandit.load(tmp_path / "window")


def test_every_slate_of_overlapping_batches_is_found_until_its_batch_closes():
    shop, sizes = make(), [1, window.PAGE - 2, 2, 0, 3 * window.PAGE, 1]
    batches = [shop.bandit.choose_many(size) for size in sizes]
    for now, slates in enumerate(reversed(batches)):
        shop.open(slates, now)
    assert len(shop.close(11)) == sum(sizes[-2:])
    answers = [shop.reward(slate.id, [1, 0, 0], 11) for slates in batches for slate in slates]
    assert answers == ["accepted"] * sum(sizes[:-2]) + ["late"] * sum(sizes[-2:])
    shop.close(20)
    assert (shop._pages, shop._held) == ({}, {})


def test_a_staged_window_changes_only_when_told_and_then_as_a_plain_one():
    staged, plain, held = StagedWindow(make().bandit, 10), make(), {}
    slates = plain.choose_many(5, now=0)
    assert [*staged.draw(0, 2, None), *staged.draw(2, 3, None)] == list(slates)
    assert staged.check(slates[1].id, [1, 0, 0], 1, held) == "unknown"
    staged.admit(staged.draw(0, 5, None), slates.stream, slates.first, 0)
    for sent in ([1, 0, None], [1, 0, None], [0, 1, None]):
        assert staged.check(slates[1].id, sent, 1, held) == plain.reward(slates[1].id, sent, 1)
    assert (staged.due(9, 99), [rewards for _, rewards in staged.due(10, 1)]) == ([], [{}])
    staged.keep(held)
    assert [rewards for _, rewards in staged.due(10, 1)] == [held]
    assert staged.settle(1) == plain.close(10)
    assert staged.draw(0, 1, None)[0] == plain.choose(now=10)


@pytest.fixture
def busy_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_under_threads_each_round_closes_once_with_just_the_rewards_accepted(busy_threads):
    shop = make()

    def serve(_):
        expected, closed = {}, []
        for now in range(1000):
            shop.open(slate := shop.bandit.choose(), now)
            expected[slate.id] = [shop.reward(slate.id, [1, 0, 0], now) == "accepted", 0, 0]
            closed += shop.close(now)
            if now % 250 == 0:
                saved = reloaded(shop)
                assert saved.pending == len(saved.close(1e9))
        return expected, closed

    results = list(busy_threads.map(serve, range(4)))
    closed = [each for _, rounds in results for each in rounds] + shop.close(1e9)
    expected = {name: rewards for sent, _ in results for name, rewards in sent.items()}
    assert len(closed) == len(expected) == 4000
    assert {each.slate.id: each.rewards for each in closed} == expected
