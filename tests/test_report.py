import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from slatebandit.replay.comparison import compare
from slatebandit.replay.popularity import Popularity
from slatebandit.replay.world import World
from slatebandit.report import replay_charts as charts
from slatebandit.report.replay import replay_page

NAMES = ["<script>a</script>", r"$\oops{$", "寿司 🍣", 'a & "b"', "bell\x07", "long " * 40]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.texts = html, [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.extend(attributes)

    def handle_data(self, data):
        self.texts.append(data)


def replayed(counts, items, slots, periods, seeds):
    labels = [str(2001 + i) for i in range(len(counts))]
    popularity = Popularity("<i>shop</i>", labels, items, np.array(counts, float), "A & B")
    world = World(popularity, slots, ordered=True, periods=periods, rounds=10)
    return compare(world, seeds=seeds, seed=0)


@pytest.fixture(scope="module")
def comparison():
    return replayed(np.random.default_rng(0).integers(1, 99, (4, 6)), NAMES, 2, 40, 2)


@pytest.fixture(scope="module")
def page(comparison):
    return Page(replay_page(comparison))


def test_the_page_needs_no_other_file_and_its_ids_are_distinct(page):
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    links += re.findall(r"url\((.*?)\)", page.html)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert links
    assert all(link.startswith("data:") or link.removeprefix("#") in ids for link in links)


def test_users_text_stays_text(page):
    assert not {"script", "i"} & set(page.tags)
    assert {*NAMES[:4], "<i>shop</i>"} <= set(page.texts)


def test_the_page_holds_every_score_every_chart_and_the_credit(page, comparison):
    assert page.tags.count("svg") == 3 + len(comparison.learners)
    for player in comparison.players:
        assert {player.name, f"{player.total_clicks:,.0f}"} <= set(page.texts)
    assert "Data: A & B." in page.texts


def test_the_page_is_the_same_each_time_whatever_the_users_matplotlib_settings(page, comparison):
    with matplotlib.rc_context({"text.usetex": True, "svg.image_inline": False, "font.size": 30}):
        assert replay_page(comparison) == page.html


def test_curves_end_at_the_figures_of_the_summary(comparison):
    missed, regret = Figure().subplots(2)
    charts.draw_missed(comparison, missed)
    charts.draw_regret(comparison, regret)
    missed, regret = (
        {line.get_label(): line.get_ydata()[-1] for line in axes.lines} for axes in (missed, regret)
    )
    learners = comparison.summary()["learners"]
    for name, totals in learners.items():
        assert missed[name] == pytest.approx(totals["missed_clicks"])
        assert regret[name] == pytest.approx(totals["regret"])


def test_a_bound_is_drawn_unless_it_is_the_trivial_one_which_the_page_says():
    comparison = replayed([[1, 3, 2]], ["a", "b", "c"], 1, 300, 1)
    bounds = {name: row["regret_bound"] for name, row in comparison.summary()["learners"].items()}
    axes = Figure().subplots()
    charts.draw_regret(comparison, axes)
    drawn = {line.get_label(): line.get_ydata()[-1] for line in axes.lines}
    assert drawn["bound for mw"] == bounds["mw"] < 3000 == bounds["auto"]
    assert "bound for auto" not in drawn
    html = replay_page(comparison)
    assert html.count("its proof promises nothing: the bound is 3,000") == 1
    assert html.count("is proved to be at most") == 1


def test_each_row_of_the_popularity_picture_has_its_own_items_name():
    comparison = replayed([[1, 3], [3, 1]], ["late", "early"], 1, 2, 1)
    axes = Figure().subplots()
    charts.draw_popular(comparison, axes)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["early", "late"]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["2001", "2002"]
    assert axes.images[0].get_array().argmax(axis=1).tolist() == [0, 1]


def test_one_item_in_one_period_still_makes_a_page():
    html = replay_page(replayed([[1]], ["only"], 1, 1, 1))
    assert "1 item, 1 ordered slot, 1 period of 10 rounds" in html
    assert "The best slate holds the same items throughout." in html
