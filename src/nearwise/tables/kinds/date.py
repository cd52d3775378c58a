"""Dates, with or without a time: their position, and their place in the year, week and day."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from nearwise._core.messages import Message
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._dates import (
    order_votes,
    parse_dates,
    shown_last_year,
    shown_order,
    usual_last_year,
)
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.clock import DAY
from nearwise.tables.kinds.measured import Measured, on_circle

if TYPE_CHECKING:
    import polars as pl

# Each cycle's length in days, and how much it counts before anything is learned.
_CYCLES = {"season": (365.2425, 1.0), "weekday": (7.0, 0.25), "hour": (1.0, 0.5)}
# A cycle gets features only if the dates span enough days for it to mean something.
_FEWEST_DAYS = {"season": 60, "weekday": 14, "hour": 1}
_SPREADSHEET_EPOCH = 25_569  # The number that a spreadsheet gives to 1 January 1970.
_DATE_NAME = re.compile(r"(^|[\W_])(date|day|datum)($|[\W_])", re.IGNORECASE)
# This many dates that fit only the other order, and none against, show a file from elsewhere.
# One or two could be slips, which must not turn their neighbours round.
_DATES_TO_CHANGE_ORDER = 3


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
        by_day, by_month = (parse_dates(examples, order)[0] for order in (True, False))
        return by_day.fill_null(by_month).count() > 0.7 * len(examples)

    @classmethod
    def spelling(cls, cells: Cells) -> Spelling:
        if cells.is_numeric or cells.has_type("Date", "Datetime"):
            return Spelling(zone=getattr(cells.series.dtype, "time_zone", None))
        texts, is_stated = cells.distinct[0], cls.stated_order is not None
        offsets = parse_dates(cells.examples(), True)[1]
        return Spelling(
            day_first=cls.stated_order if is_stated else shown_order(texts),
            order_is_stated=is_stated,
            last_year=shown_last_year(cells.name, texts),
            zone=None
            if offsets is None
            else offsets.dt.total_minutes().drop_nulls().mode().sort()[0],
        )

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
        if offset is not None:
            # A cell without an offset, among cells that have one, is in the column's zone.
            clock = (clock - offset).fill_null(_in_utc(clock, cells.spelling.zone))
            clock = clock.dt.replace_time_zone("UTC")
        return cells.for_each_row(clock)

    @classmethod
    def wall_clock(cls, cells: Cells) -> pl.Series:
        """The times as each cell's own clock showed them, without a zone."""
        instants = cls.read(cells)
        if cells.has_type("Date", "Datetime") or cells.is_numeric:
            return instants.dt.replace_time_zone(None)
        return cells.for_each_row(_parsed_cells(cells)[0])

    @classmethod
    def days(cls, cells: Cells) -> np.ndarray:
        """The days since 1970, in UTC, with NaN for a blank."""
        times = cls.read(cells)
        if getattr(times.dtype, "time_zone", None) is None:
            times = _in_utc(times, cells.spelling.zone)
        return times.cast(float).to_numpy() / (1e6 * DAY)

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


def _in_utc(clock: pl.Series, zone: str | int | None) -> pl.Series:
    """Times that have no zone, taken to be in this one."""
    if not zone:
        return clock
    if isinstance(zone, int):
        return clock - timedelta(minutes=zone)
    zoned = clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def _parsed_cells(cells: Cells) -> tuple[pl.Series, pl.Series | None]:
    """`parse_dates` of the cells' different texts."""
    last_year = cells.spelling.last_year or usual_last_year(cells.name)
    return parse_dates(cells.distinct[0], _day_first(cells), last_year)


def _day_first(cells: Cells) -> bool:
    """The order in which to read these cells. They are refused if it matters and is unknown."""
    (texts, places), known = cells.distinct, cells.spelling.day_first
    if all(text[:4].isdigit() for text in texts):  # The year comes first.
        return False
    by_day, by_month, either = order_votes(texts)
    if known is not None:
        agree, differ = (by_day, by_month) if known else (by_month, by_day)
        if differ < 2 or differ <= agree:
            return known
        if differ >= _DATES_TO_CHANGE_ORDER and not agree and not cells.spelling.order_is_stated:
            return not known
    elif (order := shown_order(texts)) is not None:
        return order
    if known is None:
        problem = "could have the day or the month first"
        text = "Give {name} the kind 'dmy' or 'mdy' with {kinds=}, or write dates as 2024-12-31."
    else:
        problem = f"may not have the {'day' if known else 'month'} first, as others near it do not"
        text = "Write the dates of {name} in that one order, or as 2024-12-31."
    cells.check(either[places], problem, Message(text, name=shown(cells.name)))
    return bool(known)
