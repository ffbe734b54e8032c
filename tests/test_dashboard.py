"""The dashboard, as text and in headless Chromium."""

import asyncio
import html
import re
import shlex
import shutil
import socket
from contextlib import asynccontextmanager
from itertools import product

import pytest
import uvicorn
import visits
from playwright.async_api import async_playwright, expect
from visits import only_a

from slatebandit.service.app import Application
from slatebandit.service.curve import curve_of
from slatebandit.service.guards import Tokens
from slatebandit.service.progress import Bucket, Progress

pytestmark = pytest.mark.anyio
site = visits.site

HOSTILE = ["<script>", "</main><script>window.ran = 1</script>", '"><img src=x onerror=alert(1)>']
TOKEN = "sixteen-letters-or-more"
PATIENCE = 60_000  # ms


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the dashboard's browser tests need chromium on PATH")
    async with async_playwright() as playwright:
        expect.set_options(timeout=PATIENCE)
        yield await playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
async def page(browser):
    async with await browser.new_context() as context:
        page = await context.new_page()
        page.set_default_timeout(PATIENCE)
        yield page


@asynccontextmanager
async def served(site, token=None):
    application = Application(site.engine, Tokens(token and token.encode()))
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            await serving


async def text(site, **query):
    """Return the words of the page."""
    main = (await site.http.get("/", params=query)).text.partition("<main>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main.partition("</main>")[0])).split())


async def test_the_commands_on_the_empty_page_work_as_shown(site):
    async def follow(place, **blanks):
        commands = re.findall("(?s)<pre>(.*?)</pre>", (await site.http.get("/")).text)
        _, _, method, address, *_, body = shlex.split(html.unescape(commands[place]))
        for blank, value in blanks.items():
            body = body.replace(blank, value)
        headers = {"content-type": "application/json"}
        answer = await site.http.request(method, address, content=body, headers=headers)
        return answer.raise_for_status().json()

    await follow(0)
    slate = await follow(0)
    await follow(1, ID=slate["id"], ITEM=slate["items"][0])
    site.now += 60
    assert "decisions 1 pending 0 learnt 1 total reward 1 Reward over time" in await text(site)


@pytest.mark.parametrize(
    ("algorithm", "ordered"),
    [*product(["auto", "mw", "mw-ix", "mw-share"], [True, False]), ("comband", False)],
)
async def test_every_algorithm_shows_what_it_knows(site, algorithm, ordered):
    await site.create(algorithm=algorithm, ordered=ordered)
    assert "16.7%" in await text(site)
    for _ in range(5):
        await site.play(50, (lambda i: sum(only_a(i))) if algorithm == "comband" else only_a)
    words = await text(site)
    assert re.search(r"share (reward interval )?a \d", words)
    assert ("reward interval" in words) == (algorithm == "auto")
    assert ("Slot attention" in words) == (algorithm == "auto" and ordered)
    assert ("a slot, between" in words) == (algorithm != "comband")
    assert not re.search(r"\b(nan|inf|None)\b", words)


@pytest.mark.parametrize("algorithm", ["auto", "mw"])
async def test_a_catalogue_that_cannot_fill_a_slate_is_named_as_the_fault(site, algorithm):
    await site.create(algorithm=algorithm, groups=dict.fromkeys("abcde", "g"), quotas={"g": 1})
    await site.engine.change("news", remove=["f"])
    assert "No slate can be filled" in await text(site)


async def test_an_algorithm_given_with_its_constants_is_shown_by_name(site):
    body = {"items": 6, "slots": 2, "algorithm": {"name": "auto", "mixing": 0.5}}
    (await site.http.put("/v1/bandits/news", json=body)).raise_for_status()
    assert "algorithm auto;" in await text(site)


async def test_rounds_with_no_slot_seen_give_no_chart(site):
    await site.create()
    await site.play(3, lambda items: [None, None])
    assert "learnt 3 total reward 0 Next" in await text(site)


async def test_a_warning_gives_its_remedy(site):
    await site.create()
    await site.play(100, only_a, delay=11)
    words = await text(site)
    assert "100% of rewards come too late" in words
    assert "longer window_seconds" in words


async def test_the_page_stays_small_with_many_items_slots_and_bandits(site):
    await site.create("big", items=100_000, slots=12)
    for number in range(40):
        await site.create(f"small-{number}")
    await site.play(5, lambda items: [1] * 12, name="big")
    assert len((await site.http.get("/")).content) < 25_000
    assert "The other 99,985 together get" in await text(site)
    assert "small-9 2 of 6 items" in await text(site, bandit="small-9")


async def test_an_unknown_bandit_is_a_404_that_keeps_its_name_as_text(site):
    answer = await site.http.get("/", params={"bandit": "<b>\0"})
    assert answer.status_code == 404
    assert "No bandit is named &lt;b&gt;" in answer.text


def test_the_curve_pools_slots_and_breaks_where_there_was_no_traffic():
    buckets = [Bucket(0, 1, 1, 1), Bucket(1, 1, 3, 0), Bucket(2, 1, 2, 1), Bucket(159, 1, 1, 0)]
    curve = curve_of(Progress(buckets=buckets), 0.1)
    assert curve.path == "M0.00 50.0h0L1.27 0.0h0M100.00 100.0h0"
    assert (curve.baseline, curve.levels[0], curve.levels[-1]) == (80, (100, 0), (0, 0.5))


async def test_the_page_follows_the_service_from_empty_to_busy_and_asks_for_nothing_else(
    site, page
):
    asked, complaints = set(), []
    page.on("request", lambda request: asked.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    async with served(site) as address:
        await page.goto(address)
        await expect(page.locator("h1")).to_have_text("No bandits yet")
        await site.create()
        for _ in range(20):
            await site.play(100, only_a)
        await expect(page.locator("#learnt")).to_have_text("2,000")
        await expect(page.locator("#lift")).to_contain_text("Better than random slates")
        await expect(page.locator("#items tbody th").first).to_have_text("a")
        await expect(page.locator(".curve path")).to_have_css("stroke", "rgb(0, 114, 178)")
        assert (asked, complaints) == ({address}, [])
    await expect(page.locator("#stale")).to_contain_text("not answering")


async def test_an_item_named_script_stays_text_and_the_page_fits_a_phone(site, page):
    await site.create(items=[*HOSTILE, "w" * 1000])
    await site.play(10, lambda items: [1, 0])
    await page.set_viewport_size({"width": 360, "height": 740})
    async with served(site) as address:
        await page.goto(address)
        for decisions in ("10", "11"):  # as it was loaded, and as it was refreshed
            await expect(page.locator("#decisions")).to_have_text(decisions)
            assert set(HOSTILE) < set(await page.locator("#items tbody th").all_inner_texts())
            assert await page.locator("script, img").count() == 1
            await site.play(1)
        assert await page.evaluate("window.ran") is None
        assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_the_policy_stops_any_other_script(site, page):
    async with served(site) as address:
        await page.goto(address)
        await page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), "
            "{text: 'window.ran = 1'}))"
        )
        assert await page.evaluate("window.ran") is None


async def test_with_the_token_as_its_password_the_page_loads_and_refreshes(site, page):
    async with served(site, TOKEN) as address:
        await page.goto(address.replace("//", f"//anyone:{TOKEN}@"))
        await expect(page.locator("pre")).to_contain_text("Bearer $SLATEBANDIT_TOKEN")
        await site.create()
        await expect(page.locator("h1")).to_have_text("news")
        assert TOKEN not in await page.content()
