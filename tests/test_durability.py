"""Every acknowledged decision and reward survives, and counts once."""

import asyncio
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from ledgers import Clock, in_a_loop, logged, serving, settled

from slatebandit.service import book
from slatebandit.service.errors import StoreUnavailable

KILLS = 50


async def visitor(here, there, acknowledge):
    """Draw a slate and reward its slots one by one, sending each again until it is taken."""
    while True:
        try:
            (slate,) = await here.choose("news")
        except StoreUnavailable:
            await asyncio.sleep(0.01)
            continue
        acknowledge(slate.id, list(map(str, slate.items)), None)
        for slot in range(slate.number % 3):
            answer = None
            while answer is None:
                with suppress(StoreUnavailable):
                    answer = await there.reward("news", slate.id, {slate.items[slot]: 1})
                await asyncio.sleep(0 if answer else 0.01)
            assert answer != "unknown"
            if answer != "late":
                acknowledge(slate.id, None, slot)


async def audit(engine, clock, acknowledged):
    """Close every round, and hold the log and the counts against what clients were told."""
    clock.now = time.time() + 1e6
    counts, rounds = (await settled(engine)).progress, await logged(engine)
    drawn = [name for name, items, _ in acknowledged if items]
    assert len(set(drawn)) == len(drawn) > 0
    for name, items, slot in acknowledged:
        assert rounds[name][0] == items if items else rounds[name][1][slot] == 1
    for name, (_, rewards) in rounds.items():
        sent = int(name.partition("-")[2]) % 3
        assert rewards[sent:] == [0] * (3 - sent)
    assert counts.decisions == counts.learnt == len(rounds)
    assert counts.total_reward == counts.rewards["accepted"]
    assert counts.total_reward == sum(sum(rewards) for _, rewards in rounds.values())


def kill_repeatedly(db, record):
    """Serve in forked children, which are spared the time to import, and kill each under load."""

    async def warm_up():
        async with serving(f"{record}.db", clock := Clock()) as engine:
            for _ in range(3):
                await engine.choose("news", 100)
                clock.now += 10

    async def serve(ready):
        file = os.open(record, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

        def acknowledge(*what):  # the newline comes first, to end a line that a kill cut short
            os.write(file, b"\n" + json.dumps(what).encode())

        async with serving(db, time.time, window_seconds=0.1) as engine:
            await engine.choose("news")
            os.write(ready, b"!")
            await asyncio.gather(*(visitor(engine, engine, acknowledge) for _ in range(16)))

    asyncio.run(warm_up())
    book.REPLAY_SECONDS, rng = 0.002, random.Random(0)  # so that kills also land in snapshots
    for _ in range(KILLS):
        waiting, ready = os.pipe()
        if not (child := os.fork()):
            asyncio.run(serve(ready))
        os.close(ready)
        assert os.read(waiting, 1)
        os.close(waiting)
        time.sleep(rng.uniform(0, 0.08))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@in_a_loop
async def test_kill_9_at_random_moments_loses_nothing(db, tmp_path):
    record = tmp_path / "acknowledged"
    subprocess.run([sys.executable, Path(__file__), db, record], check=True)
    lines = [line for line in record.read_text().splitlines() if line.endswith(("l]", "0]", "1]"))]
    async with serving(db, clock := Clock(), window_seconds=0.1) as engine:
        await audit(engine, clock, list(map(json.loads, lines)))


class Crowd:
    """Visitors at work, and all that they were told."""

    def __init__(self, *pairs):
        self.told = []
        self.tasks = [
            asyncio.create_task(visitor(*pair, lambda *what: self.told.append(what)))
            for pair in pairs * 8
        ]

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)
            for task in self.tasks:
                assert not task.done(), task.exception()

    async def serve(self, count):
        goal = len(self.told) + count
        await self.until(lambda: len(self.told) >= goal)

    async def leave(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.wait(self.tasks)


@pytest.mark.parametrize("fault", ["no pages left", "writes fail"])
@in_a_loop
async def test_a_full_disk_refuses_and_then_recovers(tmp_path, fault):
    def set_room(pages):
        if fault == "no pages left":  # SQLITE_FULL, which is what ENOSPC becomes
            engine._thread.submit(engine._store._run, f"PRAGMA max_page_count = {pages or 2**30}")
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (pages * 4096 or usual[0], usual[1]))

    usual, clock = resource.getrlimit(resource.RLIMIT_FSIZE), Clock()
    async with serving(tmp_path / "db", clock, snapshots=False) as engine:
        crowd = Crowd((engine, engine))
        await crowd.serve(200)
        try:
            set_room(16)
            await crowd.until(lambda: engine.failure)
            with pytest.raises(StoreUnavailable, match="disk"):
                await engine.choose("news", 5000)
            assert 0 < (await engine.status("news")).progress.decisions < 5000
        finally:
            set_room(0)
        await crowd.serve(200)
        await crowd.leave()
        before = await engine.status("news")
        assert engine.failure is None
    async with serving(tmp_path / "db", clock) as engine:
        assert (await engine.status("news")).progress == before.progress
        await audit(engine, clock, crowd.told)


@in_a_loop
async def test_two_replicas_ride_out_crashes_of_postgresql(cluster, postgres):
    clock = Clock()
    async with serving(postgres, clock) as one, serving(postgres, clock) as two:
        crowd = Crowd((one, two), (two, one))
        for _ in range(3):
            await crowd.serve(200)
            clock.now += 6
            await asyncio.to_thread(cluster.crash)
            try:
                await crowd.until(lambda: one.failure and two.failure)
                with pytest.raises(StoreUnavailable):
                    await one.choose("news")
                assert await two.names() == ["news"]
            finally:
                await asyncio.to_thread(cluster.start)
        await crowd.serve(200)
        await crowd.leave()
        for engine in (one, two):
            await audit(engine, clock, crowd.told)
        first, second = [(await engine.status("news")).bandit for engine in (one, two)]
        assert (first.probabilities() == second.probabilities()).all()


if __name__ == "__main__":
    kill_repeatedly(*sys.argv[1:])
