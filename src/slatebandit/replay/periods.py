"""Put the periods of a table in time order, under labels that do not depend on their spelling."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import polars as pl

from slatebandit.tables import NUMBER, Table

MAX_PERIODS = 100_000
# Events are grouped into the longest unit of which they span this many.
MIN_UNITS = 7

_CLOCK = (
    r"(?i)^(?<day>.+?)(?:T|,?\s+(?:at\s+)?)(?<hour>\d{1,2}):(?<minute>\d\d)"
    r"(?::(?<second>\d\d)(?:[.,]\d+)?)?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_PLAIN_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b-%y"),
)
_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
_MONTH = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)(?![a-z])"
)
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
    # A slice at a time, since the pieces of a timestamp are far larger as text than as numbers.
    parts = pl.concat(_split_clock(table, rows) for rows in periods.iter_slices(100_000))
    first = parts["day"].is_first_distinct()
    days = periods.filter(first).with_columns(parts["day"].filter(first))
    _check_size(table, days.height)
    dates = _dates(table, days)
    if dates is None:
        return None
    day = pl.col("day").replace_strict(dates, return_dtype=pl.Date).cast(pl.Datetime("us"))
    # Local midnights name days, even where summer time changes their offset.
    differ = parts["zone"].n_unique() > 1 and (parts["seconds"] > 0).any()
    seconds = pl.col("seconds") - pl.col("zone") * int(differ)
    return parts.select(day + pl.duration(seconds=seconds)).to_series()


def _split_clock(table: Table, periods: pl.DataFrame) -> pl.DataFrame:
    """Return the `day` as text, the `seconds` since its midnight, and the `zone`'s offset."""
    parts = periods.with_columns(clock=pl.col("period").str.extract_groups(_CLOCK)).unnest("clock")
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Int32, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    impossible = (hour > 24) | (minute > 59) | (second > 60)
    table.refuse(parts, impossible, "period", "has no such time of day; write it like 23:59")
    afternoon = pl.col("half").str.to_lowercase() == "p"
    return parts.select(
        day=pl.coalesce("day", "period"),
        seconds=3600 * pl.coalesce(hour % 12 + 12 * afternoon, hour) + 60 * minute + second,
        zone=(3600 * zone_hour + 60 * zone_minute) * (1 - 2 * pl.col("sign").eq_missing("-")),
    )


def _dates(table: Table, days: pl.DataFrame) -> dict[str, date] | None:
    """Read each `day`, under the one order of day and month that fits them all."""
    words = {day: _date_words(day) for day in days["day"]}
    plain = _parse(words, _PLAIN_FORMATS)
    rest = {day: text for day, text in words.items() if day not in plain}
    # Only dates with dashes are written with a short year first.
    orders = _ORDERS if all("-" in day for day in rest) else _ORDERS[:2]
    readings = [_parse(rest, formats) for formats in orders]
    dates = max(readings, key=len)
    if len(dates) < len(rest):
        if not any(len(words[day].split()) == 3 for day in (*plain, *dates)):
            return None
        unread = pl.col("day").is_in(list(rest.keys() - dates.keys()))
        if days["period"].str.contains(r"^\d+$").all():
            return None
        table.refuse(days, unread, "period", f"is not a date like the others; {_REMEDY}")
    # Dates with dots put the day first wherever they are used.
    if not all("." in day for day in rest):
        for other in (reading for reading in readings if len(reading) == len(rest)):
            if day := next((day for day in rest if other[day] != dates[day]), None):
                why = f"is ambiguous: it may be {dates[day]} or {other[day]}; {_REMEDY}"
                table.refuse(days, pl.col("day") == day, "period", why)
    dates |= plain
    if max(dates.values()).year - min(dates.values()).year > 50:
        why = f"has a year of two digits, whose century is ambiguous; {_REMEDY}"
        table.refuse(days, ~pl.col("day").str.contains(r"\d{4}"), "period", why)
    return dates


def _date_words(day: str) -> str:
    """Reduce 'Monday, January 1st, 2024' to 'jan 1 2024', and '20240101' to '2024 01 01'."""
    text = re.sub(_MONTH, r"\1", day.lower())
    # A spreadsheet shows a month as Jan-24, which is not the 24th of January.
    if re.fullmatch(r"[a-z]{3}-\d\d", text):
        return text
    # 2024.5 is a number, and 2024.1 may be what a spreadsheet left of October.
    if re.fullmatch(r"\d+[.,]\d", text):
        return ""
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)?$", r"\1 \2 \3", text)
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b", "", text)
    return " ".join(re.findall(r"\d+|[a-z]+", text))


def _parse(words: dict[str, str], formats: tuple[str, ...]) -> dict[str, date]:
    dates: dict[str, date] = {}
    for form in formats:
        for day, text in words.items():
            if day not in dates and text.count(" ") == form.count(" "):
                with suppress(ValueError):
                    dates[day] = datetime.strptime(text, form).date()
    return dates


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
    months = _parse({name: _date_words(name) for name in text}, ("%b",))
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
