"""A column's cells as values that compare as a person expects: "$9" is less than "$10"."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearwise._core.notes import collected, note
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._cells import Cells
from nearwise.tables._table import Table, distinct_texts
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import ColumnEncoder, Context
from nearwise.tables.kinds.clock import DAY, Clock, times_of_day
from nearwise.tables.kinds.date import Date
from nearwise.tables.kinds.duration import Duration
from nearwise.tables.kinds.number import Number

if TYPE_CHECKING:
    import polars as pl

_ORDERED = (Date, Duration, Clock, Number)
_SAMPLE_ROWS = 2000


class Reader(NamedTuple):
    """A column's values, and a function that reads another table's column of that name alike."""

    values: pl.Series
    read: Callable[[Table], pl.Series]


def column_reader(table: Table, name: str, metric: Metric) -> Reader:
    """Read a column as the metric does or, where it does not, as its cells suggest."""
    try:
        read = partial(_read, name, _fitted(table, name, metric), table.frame[name].head(1000))
        return Reader(read(table), read)
    except ValueError as error:
        cause = str(error).partition(". ")[0]
        note(f"Column {shown(name)} is compared as text, letter by letter, since {cause}.")
    read = partial(_read, name, None, as_texts(table.frame[name].head(1000)))
    return Reader(read(table), read)


def _read(name: str, kind: ColumnEncoder | None, model: pl.Series, table: Table) -> pl.Series:
    """A column in the terms of its `kind`, or else in those of some `model` cells."""
    column = table.frame[name]
    if isinstance(kind, Date) and not column.dtype.is_temporal():
        return _measured(kind, Cells(table, name))
    if kind is not None:
        return _measured(kind, Cells(table, name)) if _is_text(column) else _widened(column)
    if _is_boolean(model) and _is_boolean(column):
        return as_texts(column).str.to_lowercase() == "true" if _is_text(column) else column
    return as_texts(column) if _is_text(model) or _is_text(column) else _widened(column)


def _is_text(column: pl.Series) -> bool:
    return column.dtype.base_type().__name__ in ("String", "Categorical", "Enum")


def _is_boolean(column: pl.Series) -> bool:
    """Whether it is, or says true and false. Other words, such as yes and no, stay as typed."""
    if not _is_text(column):
        return column.dtype.base_type().__name__ == "Boolean"
    words = as_texts(column).drop_nulls().str.to_lowercase()
    return len(words) > 0 and bool(words.is_in(["true", "false"]).all())


def as_texts(column: pl.Series) -> pl.Series:
    """Cells as text without outer spaces. An empty one is null."""
    import polars as pl

    if not _is_text(column):
        texts, places = distinct_texts(column)
        column = pl.Series(column.name, texts, pl.String).gather(places)
    return column.cast(pl.String).str.strip_chars().replace("", None)


def _fitted(table: Table, name: str, metric: Metric) -> ColumnEncoder | None:
    """How the metric reads the column, or else how its cells suggest, if they have an order."""
    encoding = views.encoding(metric)
    for step in encoding.steps if encoding else ():
        if step.name == name and isinstance(step, _ORDERED):
            return step
    sample = Cells(table[:: len(table) // _SAMPLE_ROWS + 1], name)
    if sample.series.null_count() < len(sample):
        for kind in _ORDERED:
            if kind.suits(sample):
                with collected():  # Notes on fitting concern learning, not reading.
                    return kind.fit(sample.spelled(kind.spelling(sample)), Context())
    return None


def _measured(kind: ColumnEncoder, cells: Cells) -> pl.Series:
    import polars as pl

    if isinstance(kind, Clock):
        nanoseconds = (
            times_of_day(cells.series.cast(pl.String)).to_physical().cast(float).to_numpy()
        )
        return pl.Series(cells.name, nanoseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Time)
    assert isinstance(kind, Date | Duration | Number)
    cells = cells.spelled(kind.spelling(cells))
    values = pl.Series(cells.name, np.array(kind.measure(cells)[:, 0]), nan_to_null=True)
    if isinstance(kind, Number):
        return values
    if isinstance(kind, Duration):
        return (1000 * values).round().cast(pl.Int64).cast(pl.Duration("ms"))
    if (values == values.floor()).all():
        return values.cast(pl.Int32).cast(pl.Date)
    return (1000 * DAY * values).round().cast(pl.Int64).cast(pl.Datetime("ms"))


def _widened(column: pl.Series) -> pl.Series:
    """Polars would rank NaN above every number, and let differences of small integers wrap."""
    import polars as pl

    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128):
        return column.cast(pl.Int64)
    return column
