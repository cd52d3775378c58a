"""Dates as people write them, and what a column's cells show of their order and their century."""

from __future__ import annotations

import datetime
import re
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import polars as pl

_ISO = re.compile(r"(\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?", re.ASCII)
_PARTS = (
    r"^(?<date>.*?)(?:[ T,]+(?<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)"
    r" ?(?:(?<utc>Z|UTC|GMT)|(?<zone>[+-]\d\d):?(?<minutes>\d\d)?)?)?$"
)
_TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
# Each format has the shape that its texts must have, since %Y would also take the 24 of 1/2/24.
_FORMATS = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d\d? \p{L}+ \d{4}$": "%d %B %Y",
    r"^\d\d? \p{L}+ \d\d$": "%d %B %y",
    r"^\p{L}+ \d\d? \d{4}$": "%B %d %Y",
}
_YEARS = {r"^\d\d? \d\d? \d{4}$": "%Y", r"^\d\d? \d\d? \d\d$": "%y"}
_IN_EITHER_ORDER = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]")
_SHORT_YEAR = re.compile(r"\d\d?[-/., ]+(?:\d\d?|[^\W\d]+)[-/., ]+(\d\d)(?![\d:])")
_PAST_NAME = re.compile(r"birth|born|dob|death|died|found|built", re.IGNORECASE)
_FUTURE_NAME = re.compile(r"expir|matur|due|until|deadline", re.IGNORECASE)
# How far a two-digit year may lie ahead. Further would send more old dates to the next century.
_YEARS_AHEAD, _YEARS_AHEAD_IF_NAMED = 10, 50


def parse_dates(
    texts: list[str], day_first: bool, last_year: int = 2068
) -> tuple[pl.Series, pl.Series | None]:
    """Each text's time on its own clock, or null if it is no date; and any offsets from UTC.

    A year of two digits is taken to lie in the hundred years that end with `last_year`.
    """
    import polars as pl

    if all(map(_ISO.fullmatch, texts)):
        # NumPy reads the commonest form in microseconds, where the patterns take milliseconds.
        with suppress(ValueError):  # A day such as 30 February takes the long way, to become null.
            return pl.Series(np.array(texts, "M8[us]")), None
    parts = pl.Series(texts, dtype=pl.String).str.extract_groups(_PARTS).struct.unnest()
    order = "%d %m" if day_first else "%m %d"
    formats = _FORMATS | {shape: f"{order} {year}" for shape, year in _YEARS.items()}
    parts = parts.with_columns(_spaced(pl.col("date")))
    dates = []
    for shape, form in formats.items():
        text = pl.when(pl.col("date").str.contains(shape)).then(pl.col("date"))
        date = text.str.to_date(form, strict=False)
        if "%y" in form:
            centuries = (last_year - date.dt.year()) // 100
            date = date.dt.offset_by(pl.format("{}y", 100 * centuries))
        dates.append(date)
    minutes = pl.col("minutes").cast(int).fill_null(0)
    minutes = pl.when(pl.col("zone").str.starts_with("-")).then(-minutes).otherwise(minutes)
    hours = pl.when(pl.col("utc").is_not_null()).then(0).otherwise(pl.col("zone").cast(int))
    time = parse_times(parts["time"].fill_null("00:00"))
    clock, offset = parts.select(
        clock=pl.coalesce(dates).dt.combine(pl.lit(time), "us"),
        offset=pl.duration(hours=hours, minutes=minutes, time_unit="us"),
    )
    return clock, offset if offset.count() else None


def parse_times(texts: list[str] | pl.Series) -> pl.Series:
    """The times of texts such as "18:30" or "6:30 pm", with null for any other."""
    import polars as pl

    tight = pl.col("text").str.replace_all(" ", "")
    time = pl.coalesce(tight.str.to_time(form, strict=False) for form in _TIME_FORMATS)
    return pl.Series("text", texts, pl.String).to_frame().select(time).to_series()


def _spaced(date: pl.Expr) -> pl.Expr:
    """A date with single spaces between its parts. A bare month or quarter gets its first day."""
    date = date.str.replace(r"^(Q\d)[ -]?(\d{4})$", "$2$1")
    for quarter, month in enumerate((1, 4, 7, 10), 1):
        date = date.str.replace(rf"^(\d{{4}})[ -]?Q{quarter}$", f"$1-{month}-01")
    date = date.str.replace(r"^(\d{4}[-/]\d\d)$", "$1-01")
    date = date.str.replace(r"^(\p{L}{3,9})[ -](\d{4})$", "1 $1 $2")
    return date.str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace_all(r"[-/., ]+", " ")


def order_votes(texts: list[str]) -> tuple[int, int, np.ndarray]:
    """How many texts must have the day first, how many the month, and which could have either."""
    found = (_IN_EITHER_ORDER.match(text) for text in texts)
    numbers = [(int(each[1]), int(each[2])) if each else (0, 0) for each in found]
    first, second = np.array(numbers, int).reshape(-1, 2).T
    by_day = (first <= 31) & (second <= 12) & (first * second > 0)
    by_month = (second <= 31) & (first <= 12) & (first * second > 0)
    either = by_day & by_month & (first != second)
    return int((by_day & ~by_month).sum()), int((by_month & ~by_day).sum()), either


def shown_order(texts: list[str]) -> bool | None:
    """Whether the day comes first, if the texts show it. With points between, it always does."""
    by_day, by_month, either = order_votes(texts)
    if by_day != by_month:
        return by_day > by_month
    dated = [text for text in texts if _IN_EITHER_ORDER.match(text)]
    if dated and all(re.match(r"\d+\.", text) for text in dated):
        return True
    if by_day or either.sum() < 5:
        return None
    # The first days of months are evenly spaced, and in the other order they bunch in January.
    # A ratio of about 2 allows for a missing month.
    uneven = [_unevenness(dated, day_first) for day_first in (False, True)]
    return uneven[1] < uneven[0] if min(uneven) < 2.2 and max(uneven) > 10 else None


def _unevenness(texts: list[str], day_first: bool) -> float:
    """The longest gap between the dates, as a multiple of the usual gap."""
    days = parse_dates(texts, day_first)[0].dt.epoch("d").drop_nulls().to_numpy()
    gaps = np.diff(np.unique(days))
    return float(gaps.max() / np.median(gaps)) if len(gaps) > 3 else np.nan


def usual_last_year(name: str) -> int:
    """The latest year that two digits can mean in a column of this name. No birth lies ahead."""
    this_year = datetime.date.today().year
    if _PAST_NAME.search(name):
        return this_year
    return this_year + (_YEARS_AHEAD_IF_NAMED if _FUTURE_NAME.search(name) else _YEARS_AHEAD)


def shown_last_year(name: str, texts: list[str]) -> int | None:
    """Another last year than the usual one, if that would cut a run of the texts' years in two."""
    years = {int(found[1]) for found in map(_SHORT_YEAR.match, texts) if found}
    usual = usual_last_year(name)

    def cuts_a_run(last: int) -> bool:
        before, after = range(last - 2, last + 1), range(last + 1, last + 4)
        return all(any(year % 100 in years for year in side) for side in (before, after))

    if _PAST_NAME.search(name) or not cuts_a_run(usual):
        return None
    # Where every year occurs, as births do, the run can only end in the present.
    nearest_first = sorted(range(usual - 30, usual + 31), key=lambda year: abs(year - usual))
    gaps = (year for year in nearest_first if not cuts_a_run(year))
    return next(gaps, datetime.date.today().year)
