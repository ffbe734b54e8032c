"""What `/metrics` reports, and so the lift and the warnings that it shares with the dashboard."""

import pytest
import visits
from prometheus_client.parser import text_string_to_metric_families
from visits import only_a

from slatebandit.service.errors import Overloaded

pytestmark = pytest.mark.anyio
site, anyio_backend = visits.site, visits.anyio_backend


async def scrape(site):
    answer = await site.http.get("/metrics")
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        (s.name.removeprefix("slatebandit_"), *sorted(s.labels.values())): s.value
        for family in text_string_to_metric_families(answer.text)
        for s in family.samples
    }


async def warnings(site):
    samples = await scrape(site)
    return {
        label for key in samples if key[0] == "warning" and samples[key] for label in key[1:]
    } - {"news"}


async def test_an_empty_service_reports_on_itself(site):
    assert await scrape(site) == {("store_up",): 1, ("waiting",): 0}


async def test_the_counts_are_those_of_the_traffic(site):
    await site.create()
    await site.play(7, lambda items: [0.5, None])
    await site.engine.choose("news", 3)
    await site.engine.reward("news", "nothing", [1, 1])
    expected = {
        ("decisions_total", "news"): 10,
        ("pending_rounds", "news"): 3,
        ("learnt_rounds_total", "news"): 7,
        ("slots_seen_total", "news"): 7,
        ("reward", "news"): 3.5,
        ("reward_calls_total", "accepted", "news"): 7,
        ("reward_calls_total", "late", "news"): 0,
        ("reward_calls_total", "news", "unknown"): 1,
    }
    assert expected.items() <= (await scrape(site)).items()


async def test_a_name_with_quotes_stays_one_label(site):
    await site.create(name := 'a"} 1 \\n é')
    assert (await scrape(site))["decisions_total", name] == 0


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-5, 20)])
@pytest.mark.parametrize("ordered", [True, False])
async def test_the_interval_holds_the_true_lift_and_leaves_out_zero(site, low, high, ordered):
    await site.create(reward_range=(low, high), ordered=ordered)
    for _ in range(30):
        status = await site.play(100, lambda items: [high if i == "a" else low for i in items])
    truth = status.progress.total_reward / 6000 - (low + (high - low) / 6)
    samples = await scrape(site)
    assert 0 < samples["lift_low", "news"] < truth < samples["lift_high", "news"]
    assert samples["lift_low", "news"] < samples["lift", "news"] < samples["lift_high", "news"]
    assert await warnings(site) == set()


async def test_a_bandit_that_hears_only_totals_has_no_lift(site):
    await site.create(algorithm="comband", ordered=False)
    await site.play(5, lambda items: 1)
    samples = await scrape(site)
    assert samples["reward", "news"] == 5
    assert ("lift", "news") not in samples


async def test_silence_is_warned_of_until_rewards_come_and_again_when_they_stop(site):
    await site.create()
    await site.play(20)
    assert await warnings(site) == set()
    await site.play(100)
    assert await warnings(site) == {"no_rewards"}
    await site.play(100, only_a)
    await site.play(5)
    site.now += 86_400  # a quiet night is no fault
    assert await warnings(site) == set()
    await site.play(100)
    assert await warnings(site) == {"no_rewards"}


async def test_many_late_rewards_are_warned_of_and_a_few_are_not(site):
    await site.create()
    await site.play(200, only_a)
    await site.play(10, only_a, delay=11)
    assert await warnings(site) == set()
    await site.play(15, only_a, delay=11)
    assert "late" in await warnings(site)


async def test_many_unknown_ids_are_warned_of_until_good_ones_outnumber_them(site):
    await site.create()
    for number in range(20):
        await site.engine.reward("news", f"id {number}", [1, 0])
    assert await warnings(site) == {"unknown"}
    await site.play(300, only_a)
    assert await warnings(site) == set()


async def test_a_bandit_that_earns_less_than_uniform_play_is_warned_of(site):
    await site.create(items=["a", "b"], slots=1, algorithm="mw", horizon=100_000)
    for _ in range(30):  # each batch pays only for the item that the bandit likes less
        status = await site.engine.status("news")
        disliked = status.bandit.items[status.bandit.probabilities().argmin()]
        await site.play(400, lambda items, paid=disliked: [int(items[0] == paid)])
    assert await warnings(site) == {"behind_uniform"}


async def test_a_service_in_trouble_still_answers(site, monkeypatch):
    async def refuse(name):
        site.engine.failure = "the disk is full"
        raise Overloaded

    await site.create()
    monkeypatch.setattr(site.engine, "status", refuse)
    assert await scrape(site) == {("store_up",): 0, ("waiting",): 0}
