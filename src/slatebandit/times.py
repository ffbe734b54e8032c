"""Dates and times in users' tables, however they are spelt."""

import re
from contextlib import suppress
from datetime import date, datetime

import polars as pl

from slatebandit.tables import NUMBER, Table

_CLOCK = (
    r"(?i)^(?<day>.+?)(?:T|,?\s+(?:at\s+)?)(?<hour>\d{1,2}):(?<minute>\d\d)"
    r"(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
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
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")


def iso_microseconds(texts: pl.Series) -> pl.Series:
    """Return the microseconds since 1970 of ISO 8601 times, UTC unless they say; else null."""
    texts = texts.str.replace(" ", "T", literal=True)
    times = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(texts))
    # A failed parse is slow, so the form that suits the first text goes first.
    zoned = texts.head(1).str.contains(r"T.*[Z+-]").any()
    for form in _ISO_FORMATS if zoned else _ISO_FORMATS[::-1]:
        if times.null_count() > texts.null_count():
            read = texts.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            times = times.fill_null(read.dt.epoch("us"))
    return times


class Clock:
    """Reads one column of a table as times, batch after batch."""

    def __init__(
        self, table: Table, column: str, remedy: str = "write times like 2024-01-31 13:45:10"
    ) -> None:
        self._table, self._column, self._remedy = table, column, remedy
        self._days: pl.DataFrame | None = None  # those met so far, which may settle later ones
        self._counted: bool | None = None

    def microseconds(self, batch: pl.DataFrame) -> pl.Series:
        """Return each row's time since 1970. Numbers that are no Unix times keep their order."""
        rows = batch.select("line", self._column)
        changes = rows[self._column].ne_missing(rows[self._column].shift())
        return self._microseconds(rows.filter(changes)).gather(changes.cum_sum() - 1)

    def _microseconds(self, rows: pl.DataFrame) -> pl.Series:
        if self._counted is None:
            self._counted = rows[self._column].head(1).str.contains(NUMBER).all()
        if self._counted:
            number = pl.lit(self._table.numbers(rows, self._column))
            self._refuse(rows, number.abs() > 1e20, "is too large to be a time")
            # Seconds, or thousandths, millionths or billionths of them, as the size says.
            thousands = sum((number.abs() >= size).cast(pl.Int8) for size in (1e11, 1e14, 1e17))
            return pl.select((number * 1e3 ** (2 - thousands)).round().cast(pl.Int64)).to_series()
        times = iso_microseconds(rows[self._column])
        if not times.null_count():
            return times
        parts = self.split(rows)
        midnights = self.midnights(parts)
        if midnights is None:
            self._refuse(rows, times.is_null(), "is not a time")
        assert midnights is not None
        seconds = (parts["seconds"] - parts["zone"]).cast(pl.Int64)
        return midnights.dt.epoch("us") + seconds * 1_000_000 + parts["microseconds"]

    def split(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the `day` as text, the `seconds` and `microseconds` into it, and the `zone`."""
        # A slice at a time, since the pieces of a time are far larger as text than as numbers.
        return pl.concat(map(self._split, rows.iter_slices(100_000)))

    def _split(self, rows: pl.DataFrame) -> pl.DataFrame:
        text = pl.col(self._column)
        parts = rows.with_columns(clock=text.str.extract_groups(_CLOCK)).unnest("clock")
        hour, minute, second, zone_hour, zone_minute = (
            pl.col(name).cast(pl.Int32, strict=False).fill_null(0)
            for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
        )
        impossible = (hour > 24) | (minute > 59) | (second > 60)
        why = "has no such time of day; write it like 23:59"
        self._table.refuse(parts, impossible, self._column, why)
        afternoon = pl.col("half").str.to_lowercase() == "p"
        fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6)
        return parts.select(
            "line",
            text,
            day=pl.coalesce("day", text),
            seconds=3600 * pl.coalesce(hour % 12 + 12 * afternoon, hour) + 60 * minute + second,
            microseconds=fraction.cast(pl.Int32, strict=False).fill_null(0),
            zone=(3600 * zone_hour + 60 * zone_minute) * (1 - 2 * pl.col("sign").eq_missing("-")),
        )

    def midnights(self, parts: pl.DataFrame) -> pl.Series | None:
        """Return the start of each row's day, or None if the column does not hold dates."""
        days = parts if self._days is None else pl.concat([self._days, parts])
        self._days = days.filter(pl.col("day").is_first_distinct())
        dates = self._dates(self._days)
        if dates is None:
            return None
        return parts["day"].replace_strict(dates, return_dtype=pl.Date).cast(pl.Datetime("us"))

    def _refuse(self, rows: pl.DataFrame, bad: pl.Expr | pl.Series, why: str) -> None:
        self._table.refuse(rows, bad, self._column, f"{why}; {self._remedy}")

    def _dates(self, days: pl.DataFrame) -> dict[str, date] | None:
        """Read each `day`, under the one order of day and month that fits them all."""
        words = {day: date_words(day) for day in days["day"]}
        plain = parse_dates(words, _PLAIN_FORMATS)
        rest = {day: text for day, text in words.items() if day not in plain}
        # Only dates with dashes are written with a short year first.
        orders = _ORDERS if all("-" in day for day in rest) else _ORDERS[:2]
        readings = [parse_dates(rest, formats) for formats in orders]
        dates = max(readings, key=len)
        if len(dates) < len(rest):
            if not any(len(words[day].split()) == 3 for day in (*plain, *dates)):
                return None
            unread = pl.col("day").is_in(list(rest.keys() - dates.keys()))
            if days[self._column].str.contains(r"^\d+$").all():
                return None
            self._refuse(days, unread, "is not a date like the others")
        # Dates with dots put the day first wherever they are used.
        if not all("." in day for day in rest):
            for other in (reading for reading in readings if len(reading) == len(rest)):
                if day := next((day for day in rest if other[day] != dates[day]), None):
                    why = f"is ambiguous: it may be {dates[day]} or {other[day]}"
                    self._refuse(days, pl.col("day") == day, why)
        dates |= plain
        if max(dates.values()).year - min(dates.values()).year > 50:
            why = "has a year of two digits, whose century is ambiguous"
            self._refuse(days, ~pl.col("day").str.contains(r"\d{4}"), why)
        return dates


def date_words(day: str) -> str:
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


def parse_dates(words: dict[str, str], formats: tuple[str, ...]) -> dict[str, date]:
    dates: dict[str, date] = {}
    for form in formats:
        for day, text in words.items():
            if day not in dates and text.count(" ") == form.count(" "):
                with suppress(ValueError):
                    dates[day] = datetime.strptime(text, form).date()
    return dates
