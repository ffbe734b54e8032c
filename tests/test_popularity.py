from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from slatebandit.replay import periods, popularity
from slatebandit.replay.popularity import Popularity, read_popularity

DAYS = [date(2024, 2, 1), date(2023, 12, 31), date(2024, 1, 2)]
DAY_LABELS = ["2023-12-31", "2024-01-02", "2024-02-01"]


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding="utf-8")
        return read_popularity(path, **columns)

    return read


@pytest.fixture
def read_periods(read):
    """Give the nth period the count n, so that a result shows where each one went."""

    def read_periods(texts):
        table = read(
            "period,item,count\n" + "".join(f'"{t}",a,{n}\n' for n, t in enumerate(texts, 1))
        )
        return table.periods, table.counts[:, 0].tolist()

    return read_periods


def test_repeated_rows_add_up_and_silent_periods_are_left_out(read):
    table = read("period,item,count\n10,7,1\n2,007,2\n10.0,7,3\n5,7,0\n10,007,0.5\n")
    assert (table.title, table.credit) == ("table.csv", "")
    assert (table.periods, table.items) == (["2", "10"], ["007", "7"])
    assert table.counts.tolist() == [[2, 0], [0.5, 4]]


def test_options_name_the_columns(read):
    table = read(
        "Day,Product Name,Sold,count\n1,a,5,9\n", period="day", item="product_name", count="sold"
    )
    assert table.counts.tolist() == [[5]]


def test_without_counts_each_row_is_one_event(read):
    table = read(",period,item,user_id,town\n0,1,a,11,Oslo\n1,1,a,12,Rome\n2,1,b,11,Oslo\n")
    assert table.counts.tolist() == [[2, 1]]


@pytest.mark.parametrize("name", ["cuont", "views", "paid", ""])
def test_numbers_under_another_name_are_not_silently_taken_for_events(read, name):
    text = f"period,item,{name}\n1,a,5\n1,a,2\n1,b,9\n"
    with pytest.raises(ValueError, match=f"{name!r} holds numbers"):
        read(text)
    assert read(text, count=name).counts.tolist() == [[7, 9]]
    assert read(text, count="rows").counts.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%y"),
        *("%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT00:00:00.000Z"),
        "%m/%d/%Y 12:00:00 AM",
    ],
)
def test_the_spelling_of_dates_changes_neither_order_nor_labels(read_periods, form):
    assert read_periods(day.strftime(form) for day in DAYS) == (DAY_LABELS, [2, 3, 1])


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["Feb 1st 2024", "31/12/2023", "2024-01-02"], DAY_LABELS),
        (["45323", "45291", "45293"], DAY_LABELS),
        (["45323.4244", "45291.9", "45293.01"], DAY_LABELS),
        (["1706745601", "1703980800", "1704153600"], DAY_LABELS),
        (["1706745601000", "1703980800000", "1704153600000"], DAY_LABELS),
        (["01.02.2024", "01.12.2023", "01.01.2024"], ["2023-12", "2024-01", "2024-02"]),
        (["2024-10", "2023-12", "2024-2"], ["2023-12", "2024-02", "2024-10"]),
        (["10.2024", "12.2023", "2.2024"], ["2023-12", "2024-02", "2024-10"]),
        (["Oct-24", "Dec-23", "February 2024"], ["2023-12", "2024-02", "2024-10"]),
        (["2024-W10", "2023W52", "W2 2024"], ["2023-W52", "2024-W02", "2024-W10"]),
        (["Q2 2024", "Q4 2023", "2024-Q1"], ["2023-Q4", "2024-Q1", "2024-Q2"]),
        (["week 10", "Week 1", "week 2"], ["Week 1", "week 2", "week 10"]),
        (
            ["decade 2000", "decade 1980", "decade 1990"],
            [f"decade {y}" for y in (1980, 1990, 2000)],
        ),
        (["2000/01", "1998/99", "1999/00"], ["1998/99", "1999/00", "2000/01"]),
        (["10", "-1", "2,5"], ["-1", "2.5", "10"]),
        (
            ["2024-01-02 1:00 PM", "2024-01-02 12:00 AM", "2024-01-02 9:00"],
            ["2024-01-02 00:00", "2024-01-02 09:00", "2024-01-02 13:00"],
        ),
        (
            ["2024-01-02T01:00-05:00", "2024-01-02T03:00+02:00", "2024-01-02T02:00Z"],
            ["2024-01-02 01:00", "2024-01-02 02:00", "2024-01-02 06:00"],
        ),
        (["2024-02-01T00:00+02", "2023-12-31T00:00+01", "2024-01-02T00:00+01"], DAY_LABELS),
    ],
)
def test_periods_come_in_time_order(read_periods, texts, labels):
    assert read_periods(texts) == (labels, [2, 3, 1])


def test_months_without_a_year_are_taken_in_calendar_order(read_periods):
    assert read_periods(["January", "Feb", "April", "Jan"]) == (["Jan", "Feb", "Apr"], [5, 2, 3])


@pytest.mark.parametrize(
    ("last", "labels"),
    [
        ("2024-03-20 08:15:01", ["2024-03-05", "2024-03-20"]),
        ("2024-03-05 20:15:01", ["2024-03-05 09:00", "2024-03-05 20:00"]),
        ("2024-03-05 09:50:01", ["2024-03-05 09:01", "2024-03-05 09:50"]),
    ],
)
def test_moments_are_grouped_by_a_unit_that_suits_their_span(read_periods, last, labels):
    assert read_periods([last, "2024-03-05 09:01:02", "2024-03-05 09:01:59.5"]) == (labels, [5, 1])


def test_parquet_timestamps_and_integer_ids_are_read(tmp_path):
    times = pl.Series([datetime(d.year, d.month, d.day, 9, 1) for d in DAYS])
    frame = pl.DataFrame({"period": times.dt.replace_time_zone("Europe/Oslo"), "item": [1, 2, 1]})
    frame.write_parquet(tmp_path / "events")
    table = read_popularity(tmp_path / "events")
    assert (table.periods, table.items) == (DAY_LABELS, ["1", "2"])
    assert table.counts.tolist() == [[0, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: .* ambiguous: it may be 2024-02-01 or 2024-01-02"),
        (["24-01-15", "24-01-16"], "line 2: .* ambiguous"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4: .* not a date like the others"),
        (["2024-02-28", "2024-02-30"], "line 3: period '2024-02-30' is not a date"),
        (["2024-02-28 25:00"], "line 2: .* no such time of day"),
        (["31/12/68", "31/12/69"], "century is ambiguous"),
        (["Dec", "Jan"], "line 3: .* year is ambiguous"),
        (["1", "2", "Total"], "line 4: period 'Total' cannot be put in time order"),
        (["spring", "autumn"], "cannot be put in time order"),
        (["day -1", "day 1"], "line 2: .* cannot be put in time order"),
        (["2 days ago", "3 days ago"], "cannot be put in time order"),
    ],
)
def test_periods_with_no_sure_order_are_refused(read_periods, texts, message):
    with pytest.raises(ValueError, match=message):
        read_periods(texts)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("1,a,0\n", "every count is 0"),
        ("1,a,1\n1,b,-2\n", "line 3: count -2.0 is negative"),
        ("1,a,1e308\n", "line 2: .* too large"),
        ("1,a\n", "line 2: count is empty"),
        ("1,,1\n", "line 2: item is empty"),
        (",a,1\n", "line 2: period is empty"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read("period,item,count\n" + rows)


@pytest.mark.parametrize(
    ("module", "limit", "size"),
    [(popularity, "MAX_ROWS", 3), (popularity, "MAX_CELLS", 6), (periods, "MAX_PERIODS", 3)],
)
def test_limits_of_size_hold_exactly(read, monkeypatch, module, limit, size):
    text = "period,item\n1,a\n2,b\n3,a\n"
    monkeypatch.setattr(module, limit, size)
    assert read(text).counts.shape == (3, 2)
    monkeypatch.setattr(module, limit, size - 1)
    with pytest.raises(ValueError, match=f"over the limit of {size - 1}"):
        read(text)


def test_rates_follow_shares_and_the_best_slates_average_a_tenth():
    table = Popularity("t", ["1", "2"], list("abc"), np.array([[1.0, 1, 2], [0, 30, 10]]))
    # The two best shares of each period average (1/4 + 1/2 + 3/4 + 1/4) / 4 = 7/16.
    np.testing.assert_allclose(table.rates(2), np.array([[1, 1, 2], [0, 3, 1]]) * 0.4 / 7)


def test_rates_are_capped_at_one():
    table = Popularity("t", ["1"], list(map(str, range(20))), np.eye(1, 20))
    assert table.rates(20).tolist() == np.eye(1, 20).tolist()


@pytest.mark.parametrize("slots", [0, 3])
def test_slots_must_fit_the_items(read, slots):
    with pytest.raises(ValueError, match=f"cannot fill {slots} slots from the 2 items"):
        read("period,item\n1,a\n1,b\n").rates(slots)


def test_the_embedded_table_is_credited_and_its_favourite_changes():
    names = read_popularity(None)
    assert names.periods == [str(year) for year in range(1880, 2018)]
    assert len(names.items) == 200
    assert names.counts[0, names.items.index("Mary")] == 7065
    assert names.items[names.counts[-1].argmax()] == "Emma"
    assert "Social Security Administration" in names.credit
