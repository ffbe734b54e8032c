"""The simulated visitors of `serve --demo`."""

import asyncio
import time

import pytest
import serving
import visits

from slatebandit.replay.popularity import read_popularity
from slatebandit.service import demo
from slatebandit.service.lift import lift_of

pytestmark = pytest.mark.anyio
site, anyio_backend = visits.site, visits.anyio_backend


async def beliefs_after(site, audience, years):
    for _ in range(years * demo.VISITS_A_PERIOD):
        await audience.visit(site.engine)
        site.now += demo.PAUSE_SECONDS
    return (await site.engine.status(demo.NAME)).bandit.estimates()


async def until(site, holds):
    async with asyncio.timeout(120):
        while not await site.engine.names() or not holds(await site.engine.status(demo.NAME)):
            await asyncio.sleep(0.01)


async def test_the_bandit_finds_the_favourite_and_follows_when_tastes_shift(site):
    audience = demo.Audience()
    await audience.create(site.engine)
    early, late = [await beliefs_after(site, audience, years) for years in (10, 60)]
    assert early.items[early.reward.argmax()] == "Mary"
    # Which rising name it meets first is luck, so the later slates are judged as a whole.
    table = read_popularity(None)
    counts = table.counts[table.periods.index("1949")]
    assert late.share @ counts > early.share @ counts
    fading = table.items.index("Anna")  # second in 1889, and rare by 1949
    assert late.share[fading] < early.share[fading] / 2
    assert lift_of(await site.engine.status(demo.NAME)).likely > 0


async def test_a_database_with_bandits_is_refused_and_left_as_it_was(site):
    await site.create()
    with pytest.raises(ValueError, match="empty database, and this one holds 'news'"):
        await demo.run(site.engine)
    assert await site.engine.names() == ["news"]


async def test_the_demo_outlives_catalogue_changes_and_ends_with_its_bandit(site):
    playing = asyncio.create_task(demo.run(site.engine))
    await until(site, lambda status: status.progress.decisions)
    items = (await site.engine.status(demo.NAME)).bandit.items
    await site.engine.change(demo.NAME, add=[1, 2, 3, 4, 5], remove=list(items))
    before = (await site.engine.status(demo.NAME)).progress.decisions
    await until(site, lambda status: status.progress.decisions > before + demo.VISITORS)
    await site.engine.delete(demo.NAME)
    await asyncio.wait_for(playing, 120)
    assert await site.engine.names() == []


async def test_old_rounds_are_pruned_so_that_the_demo_does_not_fill_the_disk(site):
    playing = asyncio.create_task(demo.run(site.engine))
    await until(site, lambda status: status.progress.decisions)
    for _ in range(3):
        before = (await site.engine.status(demo.NAME)).progress.decisions
        await until(site, lambda s, n=before: s.progress.decisions > n + 2 * demo.VISITORS)
        site.now += demo.KEPT_SECONDS + 1
    learnt = (await site.engine.status(demo.NAME)).progress.learnt
    rows = "".join([text async for text in await site.engine.export(demo.NAME)]).count("\n")
    await site.engine.delete(demo.NAME)
    await playing
    assert 1 < rows <= 1 + demo.SLOTS * (learnt - demo.VISITORS)


async def test_only_the_demo_is_said_to_be_simulated(site):
    await site.create(demo.NAME)
    assert "visitors are simulated" not in (await site.http.get("/")).text
    await site.engine.delete(demo.NAME)
    await demo.Audience().create(site.engine)
    assert "visitors are simulated" in (await site.http.get("/")).text


def test_the_command_plays_on_a_database_of_its_own_and_removes_it(tmp_path):
    places = {"SLATEBANDIT_DB": str(tmp_path / "real.db"), "TMPDIR": str(tmp_path)}
    with serving.as_command("--demo", **places) as (process, http):
        deadline = time.monotonic() + 120
        while not http.get(f"/v1/bandits/{demo.NAME}").json().get("total_reward"):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert [path.name for path in tmp_path.rglob("*.db")] == ["demo.db"]
        process.terminate()
        assert process.wait(120) == 0
    assert list(tmp_path.rglob("*.db")) == []
