"""Put the periods of a table in time order, under labels that do not depend on their spelling."""

from datetime import timedelta

import polars as pl

from slatebandit.tables import NUMBER, Table
from slatebandit.times import Clock, date_words, parse_dates

MAX_PERIODS = 100_000
# Events are grouped into the longest unit of which they span this many.
MIN_UNITS = 7

_UNIX_TIME = r"^[1-3][0-9]{9}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?$"
# Spreadsheets count days from the end of 1899; these are the years 1982 to 2064.
_SERIAL_DAY = r"^[3-5][0-9]{4}(?:[.,][0-9]+)?$"
_SERIAL_OF_1970 = 25_569
_REMEDY = "write periods as dates like 2024-01-31, or as numbers"


def order_periods(table: Table, periods: pl.DataFrame) -> tuple[list[str], pl.Series]:
    """Return the labels in time order, and for each row of `periods` the place of its label.

    `periods` holds each distinct `period` with the `line` on which it first stands, in file order.
    """
    text = periods["period"]
    if (times := _times(table, periods)) is not None:
        keys, form = _group_times(times)
        labels = keys.unique().sort().dt.to_string(form)
    elif text.str.contains(NUMBER).all():
        keys = table.numbers(periods, "period")
        labels = keys.unique().sort().cast(pl.String).str.strip_suffix(".0")
    else:
        keys, names = _from_words(table, periods)
        first = keys.is_first_distinct()
        labels = names.filter(first).gather(keys.filter(first).arg_sort())
    _check_size(table, len(labels))
    return labels.to_list(), keys.rank("dense") - 1


def _check_size(table: Table, periods: int) -> None:
    if periods > MAX_PERIODS:
        raise ValueError(
            f"{table.path}: {periods:,} periods are over the limit of {MAX_PERIODS:,}; "
            "use longer periods"
        )


def _times(table: Table, periods: pl.DataFrame) -> pl.Series | None:
    """Read dates with or without a time of day, or give None if the periods are not dates."""
    text = periods["period"]
    if text.str.contains(_UNIX_TIME).all():
        return pl.from_epoch(text.str.head(10).cast(pl.Int64), "s")
    if text.str.contains(_SERIAL_DAY).all():
        since_1970 = text.str.replace(",", ".").cast(pl.Float64) - _SERIAL_OF_1970
        return pl.from_epoch((since_1970 * 86_400).round().cast(pl.Int64), "s")
    clock = Clock(table, "period", _REMEDY)
    parts = clock.split(periods)
    _check_size(table, parts["day"].n_unique())
    midnights = clock.midnights(parts)
    if midnights is None:
        return None
    # Local midnights name days, even where summer time changes their offset.
    differ = parts["zone"].n_unique() > 1 and (parts["seconds"] > 0).any()
    seconds = pl.col("seconds") - pl.col("zone") * int(differ)
    return parts.select(midnights + pl.duration(seconds=seconds)).to_series()


def _group_times(times: pl.Series) -> tuple[pl.Series, str]:
    """Group the moments of events into periods, and give the shortest format that parts them."""

    def whole(unit: str) -> bool:
        return (times.dt.truncate(unit) == times).all()

    if not whole("5m"):
        span = (times - times.min()).max()
        units = (timedelta(days=1), timedelta(hours=1))
        assert isinstance(span, timedelta)
        unit = next((u for u in units if span >= MIN_UNITS * u), timedelta(minutes=1))
        times = times.dt.truncate(unit)
    forms = {"1y": "%Y", "1mo": "%Y-%m"} if times.n_unique() > 1 else {}
    form = next((f for u, f in (forms | {"1d": "%F"}).items() if whole(u)), "%F %H:%M")
    return times, form


def _from_words(table: Table, periods: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Order periods that have the same words around a number, or around a year and a number."""
    text = periods["period"].str.to_lowercase()
    months = parse_dates({name: date_words(name) for name in text}, ("%b",))
    if len(months) == text.n_unique():
        month = text.replace_strict(months, return_dtype=pl.Date)
        why = "comes after a later month, so its year is ambiguous; write months like 2024-01"
        seen = month.is_first_distinct()
        table.refuse(periods, seen & (month < month.cum_max()), "period", why)
        return month, month.dt.to_string("%b")
    wording = text.str.replace_all(r"[\d\s_/,.-]", "")
    usual = wording.mode().sort()[0]
    numbers = text.str.extract_all(r"\d+").cast(pl.List(pl.Int64), strict=False)
    size = numbers.list.len()
    small, large = numbers.list.min(), numbers.list.max()
    dated = size.mode().min() == 2
    fits = (size == 2) & (small < 1000) & large.is_between(1000, 9999) if dated else size == 1
    if not usual and not dated:
        fits &= text.str.contains(NUMBER)
    counts_back = text.str.contains(r"[\s=(]-[0-9]{1,3}\b|\bago\b")
    bad = (wording != usual) | counts_back | ~fits.fill_null(False) | small.is_null()
    table.refuse(periods, bad, "period", f"cannot be put in time order; {_REMEDY}")
    if not dated:
        return small, periods["period"]
    labels = periods["period"]
    if usual in ("w", "wk", "week", "kw", "cw"):
        labels = large.cast(pl.String) + "-W" + small.cast(pl.String).str.zfill(2)
    elif usual in ("q", "quarter"):
        labels = large.cast(pl.String) + "-Q" + small.cast(pl.String)
    return 1000 * large + small, labels
