"""The engine's promises, on each store."""

import asyncio
import copy
import csv
import math

import numpy as np
import pytest
from ledgers import ITEMS, SETTINGS, Clock, exported, in_a_loop, logged, serving, settled

from slatebandit import SlateBandit, Window, evaluate, window
from slatebandit.service import book, draft, progress, store
from slatebandit.service import engine as engines
from slatebandit.service.errors import Conflict, Overloaded, StoreUnavailable, UnknownBandit


@pytest.fixture
def clock():
    return Clock()


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


async def visit(engines, clock, steps):
    """Each second, draw on one engine and send the clicks on "mars" to the next."""
    for step in steps:
        here, there = (engines[(step + i) % len(engines)] for i in range(2))
        slates = await here.choose("news", 4, [{"hour": step % 3}] * 4 if step % 5 == 0 else None)
        clicked = [slate for slate in slates if "mars" in slate.items]
        answers = await asyncio.gather(*(there.reward("news", s.id, {"mars": 1}) for s in clicked))
        assert set(answers) <= {"accepted"}
        clock.now += 1


def same(one, other):
    return (one.progress, one.pending) == (other.progress, other.pending) and np.array_equal(
        one.bandit.probabilities(), other.bandit.probabilities()
    )


@in_a_loop
async def test_rewards_get_four_answers_and_a_round_is_learnt_once(db, clock):
    async with serving(db, clock) as engine:
        loud, quiet = await engine.choose("news", 2)
        first, second = {loud.items[0]: 1}, {loud.items[1]: 0.5, loud.items[2]: None}
        together = [engine.reward("news", loud.id, sent) for sent in (first, second, first)]
        assert await asyncio.gather(*together) == ["accepted", "accepted", "repeated"]
        assert await engine.reward("news", loud.id, second) == "repeated"
        assert await engine.reward("news", "0-0", first) == "unknown"
        assert await logged(engine) == {}
        clock.now += 10
        for _ in range(2):  # before its closing, and after
            assert await engine.reward("news", quiet.id, [1, 1, 1]) == "late"
        counts = (await settled(engine)).progress
        assert (counts.decisions, counts.learnt, counts.total_reward) == (2, 2, 1.5)
        assert counts.rewards == {"accepted": 2, "repeated": 2, "late": 2, "unknown": 1}
        assert (counts.last_reward, counts.slots_seen) == (1000, 5)
        assert await logged(engine) == {
            loud.id: (list(map(str, loud.items[:2])), [1, 0.5]),
            quiet.id: (list(map(str, quiet.items)), [0, 0, 0]),
        }


@pytest.mark.parametrize("algorithm", ["auto", "mw"])
@in_a_loop
async def test_the_service_draws_and_learns_what_a_window_does(tmp_path, clock, algorithm):
    twin = Window(SlateBandit(ITEMS, 3, seed=4, algorithm=algorithm), 10)
    async with serving(tmp_path / "db", clock, seed=4, algorithm=algorithm) as engine:
        for step in range(60):
            request = ([{"hour": step % 3}] * 3, {"exclude": [7]}) if step % 4 else (None, {})
            await engine.status("news")
            slates = await engine.choose("news", 3, *request)
            mirrors = twin.choose_many(3, request[0], **request[1], now=clock.now)
            for slate, mirror in zip(slates, mirrors, strict=True):
                assert (slate.items, slate.propensities) == (mirror.items, mirror.propensities)
                rewards = [float(item == "mars") for item in slate.items]
                await engine.reward("news", slate.id, rewards)
                twin.reward(mirror.id, rewards, clock.now)
            clock.now += 1


@pytest.mark.parametrize("snapshots", ["none", "at the end", "often"])
@in_a_loop
async def test_a_restart_is_exact(db, clock, snapshots, monkeypatch):
    monkeypatch.setattr(book, "REPLAY_SECONDS", 0 if snapshots == "often" else math.inf)
    async with serving(db, clock, snapshots=snapshots == "at the end") as engine:
        await visit([engine], clock, range(20))
        await engine.change("news", {"quake": {"live": 1}}, ["opera"])
        await visit([engine], clock, range(5))
        (slate,) = await engine.choose("news")
        await engine.reward("news", slate.id, [1, None, 0])
        before, log = await engine.status("news"), await exported(engine)
        twin = copy.deepcopy(engine._books["news"].window.bandit)
        original = engine._books["news"].window
    async with serving(db, clock) as engine:
        assert same(await engine.status("news"), before)
        assert await exported(engine) == log
        assert await engine.reward("news", slate.id, [1, None, 0]) == "repeated"
        clock.now += 10
        for closed in original.close(clock.now):
            twin.learn(closed.slate, closed.rewards)
        assert np.array_equal((await settled(engine)).bandit.probabilities(), twin.probabilities())


@in_a_loop
async def test_a_seeded_bandit_never_repeats_an_id(db, clock):
    ids = []
    for again in range(3):
        async with serving(db, clock, snapshots=False, seed=1) as engine:
            ids += [slate.id for slate in await engine.choose("news", 5)]
            if again == 1:
                await engine.delete("news")
    assert len(set(ids)) == 15


@in_a_loop
async def test_the_same_settings_change_nothing_and_others_conflict(db, clock):
    async with serving(db, clock) as engine:
        await engine.change("news", ["quake"], ["mars"])
        assert not await engine.create("news", SETTINGS | {"reward_range": (0.0, 1.0)})
        with pytest.raises(Conflict, match="differs in slots"):
            await engine.create("news", SETTINGS | {"slots": 2})
        assert (await engine.status("news")).bandit.items == (*ITEMS[1:], "quake")
        assert await engine.create("<b> é", SETTINGS)
        assert await engine.names() == ["<b> é", "news"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"slots": 9}, "9 slots"),
        ({"slot": 2}, "'slot' is not a setting"),
        ({"window_seconds": 0}, "above 0"),
        ({"items": [2**70, 1, 2]}, "long numbers as text"),
        ({"items": {"a": nested(99)}, "slots": 1, "algorithm": "mw"}, "nested"),
    ],
)
@in_a_loop
async def test_bad_settings_create_nothing(tmp_path, clock, settings, cause):
    async with serving(tmp_path / "db", clock) as engine:
        with pytest.raises(ValueError, match=cause):
            await engine.create("other", SETTINGS | settings)
        assert await engine.names() == ["news"]


@in_a_loop
async def test_a_bad_request_changes_nothing_and_spoils_no_other_in_its_commit(db, clock):
    async with serving(db, clock, algorithm="mw") as engine:
        (slate,) = await engine.choose("news")
        *refused, (plain,), (ruled,) = await asyncio.gather(
            engine.choose("news", rules={"eligible": ["mars"]}),
            engine.choose("news", 1, [object()]),
            engine.reward("news", slate.id, [1, 7, 0]),
            engine.change("news", ["tennis"], ["mars"]),
            engine.choose("old"),
            engine.choose("nul\0"),
            engine.choose("news"),
            engine.choose("news", 1, [{"long": 2**70, "deep": nested(200)}], {"pinned": {0: 7}}),
            return_exceptions=True,
        )
        assert list(map(type, refused)) == [ValueError] * 4 + [UnknownBandit] * 2
        assert await engine.reward("news", ruled.id, {7: 1}) == "accepted"
        clock.now += 10
        status = await settled(engine)
        assert (status.bandit.items, status.progress.total_reward) == (tuple(ITEMS), 1)
        assert set(await logged(engine)) == {slate.id, plain.id, ruled.id}
        assert str(2**70) in await exported(engine)


@in_a_loop
async def test_an_item_removed_while_its_reward_is_pending_harms_nothing(db, clock):
    async with serving(db, clock) as engine:
        (slate,) = await engine.choose("news", rules={"pinned": {0: "mars"}})
        await engine.change("news", remove=["mars"])
        assert await engine.reward("news", slate.id, {"mars": 1}) == "accepted"
        clock.now += 10
        assert (await settled(engine)).progress.total_reward == 1


@in_a_loop
async def test_an_idle_bandits_rounds_close_unasked(db, clock):
    async with serving(db, clock) as engine:
        await engine.choose("news", 5000)
        await engine.choose("news", 5000)
        clock.now += 10
        while engine._books["news"].progress.learnt < 10_000:
            await asyncio.sleep(0.02)
        assert engine._books["news"].window.pending == 0


@in_a_loop
async def test_overload_is_refused_and_passes(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(engines, "MOST_WAITING", 10)
    monkeypatch.setattr(window, "MOST_PENDING", 12)
    async with serving(tmp_path / "db", clock) as engine:
        asked = [engine.choose("news") for _ in range(15)]
        answers = await asyncio.gather(*asked, return_exceptions=True)
        assert list(map(type, answers)) == [list] * 10 + [Overloaded] * 5
        with pytest.raises(Overloaded, match="at most 12 pending"):
            await engine.choose("news", 3)
        clock.now += 10
        assert (await settled(engine)).progress.decisions == 10
        monkeypatch.setattr(draft, "MOST_PENDING_BYTES", 100)
        await engine.choose("news", 3)
        with pytest.raises(Overloaded, match="100 bytes"):
            await engine.choose("news")


@pytest.mark.parametrize("stored", [False, True])
@in_a_loop
async def test_a_failed_commit_counts_only_if_it_was_stored(db, clock, stored, monkeypatch):
    async with serving(db, clock, snapshots=False) as engine:
        (slate,) = await engine.choose("news")
        append = engine._store.append

        def fail(entries):
            if stored:
                append(entries)
            raise StoreUnavailable("the line went dead")

        with monkeypatch.context() as patch:
            patch.setattr(engine._store, "append", fail)
            answers = await asyncio.gather(
                engine.reward("news", slate.id, [1, 0, 0]),
                engine.choose("news"),
                engine.change("news", ["quake"]),
                return_exceptions=True,
            )
        assert set(map(type, answers)) == {StoreUnavailable}
        retry = await engine.reward("news", slate.id, [1, 0, 0])
        assert retry == ("repeated" if stored else "accepted")
        await engine.choose("news")
        clock.now += 10
        before = await settled(engine)
        assert (before.progress.learnt, before.progress.total_reward) == (2 + stored, 1)
        assert ("quake" in before.bandit.items, engine.failure) == (stored, None)
    async with serving(db, clock) as engine:
        assert same(await engine.status("news"), before)


@in_a_loop
async def test_callers_that_leave_harm_nothing_and_closing_answers_those_that_wait(db, clock):
    async with serving(db, clock) as engine:
        asked = [asyncio.create_task(engine.choose("news")) for _ in range(4)]
        await asyncio.sleep(0)
        asked[0].cancel()
    assert len({slate.id for (slate,) in await asyncio.gather(*asked[1:])}) == 3
    with pytest.raises(StoreUnavailable, match="stopping"):
        await engine.choose("news")
    async with serving(db, clock) as engine:
        assert (await engine.status("news")).pending == 3


@in_a_loop
async def test_pruning_deletes_only_closed_rounds_before_the_time(db, clock):
    async with serving(db, clock, snapshots=False) as engine:
        await visit([engine], clock, range(30))
        before, rounds = await engine.status("news"), await logged(engine)
        assert await engine.prune("news", 1005) == 20
        assert await logged(engine) == dict(list(rounds.items())[20:])
        assert await engine.prune("news", 1e12) == len(rounds) - 20
        assert await logged(engine) == {}
    async with serving(db, clock) as engine:
        assert same(await engine.status("news"), before)
        clock.now += 10
        assert len(await logged(engine)) == before.pending > 0


@in_a_loop
async def test_a_deleted_bandit_is_gone_and_cuts_off_its_export_loudly(db, clock):
    async with serving(db, clock) as engine:
        await visit([engine], clock, range(12))
        stream = await engine.export("news")
        await engine.delete("news")
        with pytest.raises(UnknownBandit):
            _ = [text async for text in stream]
        for call in (engine.delete, engine.status, engine.choose, engine.export):
            with pytest.raises(UnknownBandit):
                await call("news")
        assert await engine.names() == []


@pytest.mark.parametrize("ordered", [True, False])
@in_a_loop
async def test_the_running_evidence_is_what_evaluate_finds_in_the_log(tmp_path, clock, ordered):
    rng = np.random.default_rng(0)
    async with serving(tmp_path / "db", clock, ordered=ordered, reward_range=(-1, 2)) as engine:
        for step in range(store.PAGE):
            rules = [None, {"exclude": [7]}, {"pinned": {1: "opera"}}][step % 3]
            for slate in await engine.choose("news", 2, rules=rules):
                rewards = [rng.uniform(-1, 1) + (item == "mars") for item in slate.items]
                await engine.reward("news", slate.id, [*rewards[:2], None] if step % 2 else rewards)
            clock.now += 7
        clock.now += 10
        counts = (await settled(engine)).progress
        (tmp_path / "log.csv").write_text(await exported(engine))
    outcome = evaluate(tmp_path / "log.csv", reward_range=(-1, 2))
    assert outcome.logged == pytest.approx(counts.total_reward / counts.slots_seen)
    assert outcome.difference == pytest.approx(3 * np.array(counts.uniform.difference(0.05)))
    assert progress.MOST_BUCKETS / 2 <= len(counts.buckets) <= progress.MOST_BUCKETS
    assert sum(bucket.rounds for bucket in counts.buckets) == counts.learnt == 2 * store.PAGE
    assert sum(bucket.reward for bucket in counts.buckets) == pytest.approx(counts.total_reward)


@in_a_loop
async def test_a_total_is_logged_as_such_and_never_evaluated_as_a_reward(tmp_path, clock):
    async with serving(tmp_path / "db", clock, algorithm="comband", ordered=False) as engine:
        (slate,) = await engine.choose("news")
        await engine.reward("news", slate.id, 1.5)
        clock.now += 10
        assert (await settled(engine)).progress.total_reward == 1.5
        (log := tmp_path / "log.csv").write_text(await exported(engine))
    with log.open() as rows:
        assert [float(row["slate_total"]) for row in csv.DictReader(rows)] == [1.5] * 3
    with pytest.raises(ValueError, match="reward"):
        evaluate(log, "uniform")


@in_a_loop
async def test_replicas_take_each_others_rewards_and_learn_the_same(postgres, clock):
    async with serving(postgres, clock, seed=0) as one, serving(postgres, clock, seed=0) as two:
        await visit([one, two], clock, range(15))
        await two.change("news", remove=["opera"])
        drawn = await asyncio.gather(*(each.choose("news", 9) for each in (one, two) * 3))
        assert not any("opera" in slate.items for slates in drawn for slate in slates)
        retries = [each.reward("news", drawn[0][0].id, [1, 1, 1]) for each in (one, two)]
        assert sorted(await asyncio.gather(*retries)) == ["accepted", "repeated"]
        clock.now += 10
        first, second = await asyncio.gather(settled(one), settled(two))
        assert same(first, second)
        assert len(await logged(one)) == first.progress.learnt == 15 * 4 + 6 * 9


@in_a_loop
async def test_a_replica_that_slept_through_a_pruning_or_a_deletion_loads_again(postgres, clock):
    async with serving(postgres, clock) as one, serving(postgres, clock) as two:
        async with two._turn:
            await visit([one], clock, range(15))
            assert await one.prune("news", 1e12) > 0
        assert same(await one.status("news"), await two.status("news"))
        async with two._turn:
            await one.delete("news")
            await one.create("news", {"items": ["only"], "slots": 1})
        assert (await two.choose("news"))[0].items == ("only",)


@in_a_loop
async def test_a_replica_follows_a_database_that_was_set_back(postgres, clock):
    async with serving(postgres, clock) as engine:
        (kept,), (lost,) = await engine.choose("news"), await engine.choose("news")
        async with engine._turn:
            await engine._call(
                engine._store._run, "DELETE FROM slatebandit_ledger WHERE number > 1"
            )
            await engine._call(engine._store._run, "UPDATE slatebandit_bandits SET head = 1")
        (new,) = await engine.choose("news")
        clock.now += 10
        assert set(await logged(engine)) == {kept.id, new.id}
        assert await engine.reward("news", lost.id, [1, 1, 1]) == "unknown"
