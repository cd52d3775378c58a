"""Dates, with or without a time: their position, and their place in the year, week and day."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.clock import DAY, times_of_day
from nearwise.tables.kinds.measured import Measured, on_circle

if TYPE_CHECKING:
    import polars as pl

# Each cycle's length in days, and how much it counts before anything is learned.
_CYCLES = {"season": (365.2425, 1.0), "weekday": (7.0, 0.25), "hour": (1.0, 0.5)}
_FEWEST_DAYS = {"season": 60, "weekday": 14, "hour": 1}
_SPREADSHEET_EPOCH = 25_569  # The number that a spreadsheet gives to 1 January 1970.
_DATE_NAME = re.compile(r"(^|[\W_])(date|day|datum)($|[\W_])", re.IGNORECASE)
_PARTS = (
    r"^(?<date>.*?)(?:[ T,]+(?<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)"
    r" ?(?:(?<utc>Z|UTC|GMT)|(?<zone>[+-]\d\d):?(?<minutes>\d\d)?)?)?$"
)
# Each format has the shape that its texts must have, since %Y would also take the 24 of 1/2/24.
_FORMATS = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d\d? \p{L}+ \d{4}$": "%d %B %Y",
    r"^\d\d? \p{L}+ \d\d$": "%d %B %y",
    r"^\p{L}+ \d\d? \d{4}$": "%B %d %Y",
}
_YEARS = {r"^\d\d? \d\d? \d{4}$": "%Y", r"^\d\d? \d\d? \d\d$": "%y"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Date(Measured):
    """The days since 1970 in UTC, and a point on a circle for each of the `cycles`."""

    kind = "date"
    unreadable = "with no readable date"
    stated_order: ClassVar[bool | None] = None

    cycles: tuple[str, ...] = ()

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if cls is not Date:
            return False  # Only a user states the order.
        if cells.is_numeric:
            named = bool(_DATE_NAME.search(cells.name))
            return named and bool(cells.series.is_between(20_000, 60_000).all())
        if not cells.has_type("String", "Categorical"):
            return cells.has_type("Date", "Datetime")
        examples = cells.examples()
        if not any(re.search(r"\d.*[-/. Q]|[-/. Q].*\d", text) for text in examples):
            return False
        by_day, by_month = (_parsed(examples, order)["clock"] for order in (True, False))
        return by_day.fill_null(by_month).count() > 0.7 * len(examples)

    @classmethod
    def spelling(cls, cells: Cells) -> Spelling:
        stated = cls.stated_order
        return Spelling(day_first=_shown_order(cells) if stated is None else stated)

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        """Times in microseconds, with a zone if the cells have one."""
        import polars as pl

        if cells.has_type("Date", "Datetime"):
            return cells.series.cast(
                pl.Datetime("us", getattr(cells.series.dtype, "time_zone", None))
            )
        if cells.is_numeric:
            microseconds = (cells.series.cast(float) - _SPREADSHEET_EPOCH) * (1e6 * DAY)
            return microseconds.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        clock, offset = _parsed_cells(cells)
        if offset.count():
            clock = (clock - offset.fill_null(strategy="zero")).dt.replace_time_zone("UTC")
        return cells.for_each_row(clock)

    @classmethod
    def wall_clock(cls, cells: Cells) -> pl.Series:
        """The times as each cell's own clock showed them, without a zone."""
        instants = cls.read(cells)
        if cells.has_type("Date", "Datetime") or cells.is_numeric:
            return instants.dt.replace_time_zone(None)
        return cells.for_each_row(_parsed_cells(cells.spelled(cells.spelling))["clock"])

    @classmethod
    def days(cls, cells: Cells) -> np.ndarray:
        """The days since 1970, with NaN for a blank."""
        return cls.read(cells).to_physical().cast(float).to_numpy() / (1e6 * DAY)

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Date:
        days = cls.days(cells)
        days = days[~np.isnan(days)]
        span = float(np.ptp(days)) if len(days) else 0.0
        varies = {
            "season": True,
            # The first days of months fall on all weekdays, but that says nothing.
            "weekday": np.median(np.diff(np.unique(days))) < 7 if span else False,
            "hour": len(np.unique(days % 1)) > 2,
        }
        cycles = tuple(name for name in _CYCLES if varies[name] and span >= _FEWEST_DAYS[name])
        return Date(cells.name, cycles=cycles).fitted(cells)

    @property
    def parts(self) -> tuple[str, ...]:
        waves = (f"{self.name} ({cycle} {w})" for cycle in self.cycles for w in ("sine", "cosine"))
        return self.name, *waves

    def measure(self, cells: Cells) -> np.ndarray:
        days = self.days(cells)
        return np.column_stack([days, *(on_circle(days / _CYCLES[c][0]) for c in self.cycles)])

    def emphasis(self, spread: np.ndarray) -> np.ndarray:
        cycles = np.repeat([_CYCLES[cycle][1] for cycle in self.cycles], 2)
        return np.append(1 / (spread[0] or 1.0), cycles)

    def describe(self, spelling: Spelling) -> str:
        return f"date: {', '.join(['position', *self.cycles])}"


class DayFirst(Date):
    """Dates in which 01/02/2024 is the first of February."""

    kind = "dmy"
    stated_order = True


class MonthFirst(Date):
    """Dates in which 01/02/2024 is the second of January."""

    kind = "mdy"
    stated_order = False


def _parsed_cells(cells: Cells) -> pl.DataFrame:
    """`_parsed` of the cells' different texts."""
    texts, places = cells.distinct
    day_first = _shown_order(cells)
    if day_first is None:
        day_first = cells.spelling.day_first
    parsed = _parsed(texts, bool(day_first))
    if (
        day_first is None
        and (
            unsure := (parsed["clock"] != _parsed(texts, True)["clock"]).fill_null(False).to_numpy()
        ).any()
    ):
        text = Message(
            "In {place} could have the day or the month first, so such dates count as blank. Give "
            "{name} the kind 'dmy' or 'mdy' with {kinds=}, or write dates as 2024-12-31.",
            place=cells.place(unsure[places].argmax()),
            name=shown(cells.name),
        )
        cells.notes.append(Note(text))
        parsed = parsed.with_columns(parsed["clock"].scatter(np.flatnonzero(unsure), None))
    return parsed


def _shown_order(cells: Cells) -> bool | None:
    """Whether the day comes first, if the cells show it. With points between, it always does."""
    if not cells.has_type("String", "Categorical"):
        return None
    texts = [text for text in cells.distinct[0] if re.match(r"\d\d?[-/. ]\d\d?[-/. ]", text)]
    if not texts:
        return None
    by_day, by_month = (_parsed(texts, order)["clock"].count() for order in (True, False))
    if by_day != by_month:
        return bool(by_day > by_month)
    return True if all(re.match(r"\d+\.", text) for text in texts) else None


def _parsed(texts: list[str], day_first: bool) -> pl.DataFrame:
    """Each text's `clock`, or null if it is no date, and its `offset` from UTC if it has one."""
    import polars as pl

    parts = pl.Series(texts, dtype=pl.String).str.extract_groups(_PARTS).struct.unnest()
    order = "%d %m" if day_first else "%m %d"
    formats = _FORMATS | {shape: f"{order} {year}" for shape, year in _YEARS.items()}
    date = _spaced(pl.col("date"))
    dates = (
        pl.when(date.str.contains(shape)).then(date).str.to_date(form, strict=False)
        for shape, form in formats.items()
    )
    minutes = pl.col("minutes").cast(int).fill_null(0)
    minutes = pl.when(pl.col("zone").str.starts_with("-")).then(-minutes).otherwise(minutes)
    hours = pl.when(pl.col("utc").is_not_null()).then(0).otherwise(pl.col("zone").cast(int))
    time = times_of_day(parts["time"].fill_null("00:00"))
    return parts.select(
        clock=pl.coalesce(dates).dt.combine(pl.lit(time), "us"),
        offset=pl.duration(hours=hours, minutes=minutes, time_unit="us"),
    )


def _spaced(date: pl.Expr) -> pl.Expr:
    """A date with single spaces between its parts. A bare month or quarter gets its first day."""
    date = date.str.replace(r"^(Q\d)[ -]?(\d{4})$", "$2$1")
    for quarter, month in enumerate((1, 4, 7, 10), 1):
        date = date.str.replace(rf"^(\d{{4}})[ -]?Q{quarter}$", f"$1-{month}-01")
    date = date.str.replace(r"^(\d{4}[-/]\d\d)$", "$1-01")
    date = date.str.replace(r"^(\p{L}{3,9})[ -](\d{4})$", "1 $1 $2")
    return date.str.replace(r"(\d)(st|nd|rd|th)\b", "$1").str.replace_all(r"[-/., ]+", " ")
