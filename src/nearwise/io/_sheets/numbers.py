"""Turning columns of plain numbers into numbers, where that loses nothing and takes no guess.

Every other column stays text. The encoder reads signs, units and doubtful marks, because it
saves their spelling with the metric.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearwise.io._chunks import chunk_rows
from nearwise.io._options import ReadOptions
from nearwise.tables._numbers import readings
from nearwise.tables._table import Table
from nearwise.tables._text import ERROR_CELL, MISSING
from nearwise.tables.kinds.number import VERSION, are_versions

# The mark in 1.850 or 1,850 may be a decimal mark, or may set off the thousands.
DOUBTFUL = re.compile(r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
_LONGEST_VERSION = len("2024.10")


class _Numbers(NamedTuple):
    """A column's values if `mark`, the one in its cells, is the decimal mark."""

    values: pl.Series
    mark: str | None
    is_certain: bool


class PlainNumbers:
    """Converts the chunks of one file, and remembers the decimal marks that they have shown."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._marks: set[str] = set()

    def __call__(self, table: Table) -> Table:
        """The table with its plain numbers as numbers, and its texts less their outer spaces."""
        columns = {column.name: column for column in table.frame.get_columns()}
        texts = [name for name, column in columns.items() if column.dtype == pl.String]
        as_typed = self._options.as_typed(list(columns))
        free = [columns[name] for name in texts if name not in as_typed]
        found: dict[str, _Numbers] = {}
        step = chunk_rows(len(table))
        for start in range(0, len(free), step):
            found.update(_numbers(free[start : start + step]))

        # A file has one decimal mark, so a column that leaves no doubt settles the doubtful ones.
        self._marks |= {each.mark for each in found.values() if each.mark and each.is_certain}
        self._marks |= _marks_shown([column for column in free if column.name not in found])
        given = self._options.decimal
        decimal = given or (next(iter(self._marks)) if len(self._marks) == 1 else None)
        numbers = {
            name: each.values.alias(name)
            for name, each in found.items()
            if each.mark in (None, decimal) or (each.is_certain and not given)
        }
        rest = pl.DataFrame([columns[name] for name in texts if name not in numbers])
        rest = rest.select(pl.all().str.strip_chars().replace("", None))
        columns |= numbers | rest.to_dict()
        frame = pl.DataFrame(list(columns.values()))
        return replace(table, frame=frame).with_source(decimal=decimal)


def _numbers(columns: list[pl.Series]) -> Iterator[tuple[str, _Numbers]]:
    """Those of these columns that hold only plain numbers and gaps."""
    # The columns are laid end to end, so that each step is one call however many there are.
    n = len(columns[0])
    cells = pl.concat(columns, rechunk=True)

    def by_column(flags: pl.Series) -> np.ndarray:
        return flags.fill_null(False).to_numpy().reshape(len(columns), n)

    floats, commas = cells.cast(pl.Float64, strict=False), np.zeros((len(columns), n), bool)
    if floats.null_count() > cells.null_count():  # Some cell has spaces, a comma or a word.
        cells = cells.str.strip_chars()
        commas = by_column(cells.str.contains(",", literal=True))
        pointed = cells.str.replace(",", ".", literal=True) if commas.any() else cells
        floats = pointed.cast(pl.Float64, strict=False)
    cells, floats = cells.fill_null(""), floats.fill_nan(None)
    is_number = by_column(floats.is_finite())
    if not is_number.any():
        return
    is_gap = np.zeros_like(is_number)
    others = cells.filter(~is_number.ravel())
    is_blank = others.str.to_lowercase().is_in(list(MISSING))
    is_gap[~is_number] = (is_blank | others.str.contains(f"^({ERROR_CELL.pattern})$")).to_numpy()
    is_plain = (is_number | is_gap).all(axis=1) & is_number.any(axis=1)
    if not is_plain.any():
        return

    points = by_column(cells.str.contains(".", literal=True)) & is_number
    # A column's first cell with a mark usually settles what the mark means.
    settles = points | commas
    firsts = cells.gather(n * np.arange(len(columns)) + settles.argmax(axis=1))
    if firsts.str.contains(DOUBTFUL.pattern).any():
        settles &= ~by_column(cells.str.contains(DOUBTFUL.pattern))
    has_point, has_comma = points.any(axis=1), commas.any(axis=1)
    # As numbers, the versions 3.1 and 3.10 would be one. Few columns need the slow test for that.
    may_be_versions = is_plain & firsts.str.contains(f"^{VERSION.pattern}$").to_numpy()
    if may_be_versions.any():
        may_be_versions &= by_column(cells.str.len_bytes() <= _LONGEST_VERSION).all(axis=1)
        may_be_versions &= (points & by_column(cells.str.ends_with("0"))).any(axis=1)
    for j in np.flatnonzero(may_be_versions).tolist():
        is_plain[j] = not are_versions(set(cells.slice(j * n, n).filter(is_number[j]).unique()))
    for j in np.flatnonzero(is_plain & (has_point != has_comma)).tolist():
        mark = "." if has_point[j] else ","
        yield columns[j].name, _Numbers(floats.slice(j * n, n), mark, bool(settles[j].any()))

    unmarked = np.flatnonzero(is_plain & ~has_point & ~has_comma)
    if not len(unmarked):
        return
    integers = cells.cast(pl.Int64, strict=False)
    is_whole = by_column(integers.is_not_null()) | is_gap
    # A leading zero, or more digits than a number can hold, makes a code.
    has_zero = by_column(cells.str.contains("^[+-]?0[0-9]"))
    for j in unmarked[~has_zero[unmarked].any(axis=1)].tolist():
        if is_whole[j].all():
            yield columns[j].name, _Numbers(integers.slice(j * n, n), None, True)
        elif not cells.slice(j * n, n).str.contains("^[+-]?[0-9]{16,}$").any():
            yield columns[j].name, _Numbers(floats.slice(j * n, n), None, True)


def _marks_shown(columns: list[pl.Series]) -> set[str]:
    """The decimal marks of the cells, such as "$1,200.50", that can be read in only one way."""
    if not columns:
        return set()
    cells = pl.concat(columns)
    marked = cells.filter(cells.str.contains(r"^\PL{0,20}[.,]\PL{1,20}$")).unique()
    # Only a number's shape matters, and a column has few shapes.
    shapes = marked.str.replace_all("[2-9]", "1").str.replace_all(r"\B0", "1").unique()
    options = (readings(shape) for shape in shapes)
    return {mark for marks in options if len(marks) == 1 for mark in marks}
