"""Turning rows of cells into columns, with plain numbers converted in bulk."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nearwise._io.layout import Layout
from nearwise._io.table import Reading, Table, chunk_rows, locate, objects
from nearwise._metric.cells import decimal_mark, readings

_NOT_PLAIN = re.compile(r"[^0-9eE+\-.\n ]")
_LEADING_ZERO = re.compile(r"\n0\d")
_GAPS = frozenset({"", " ", "NA", "N/A", "n/a", "NaN", "nan", "?", "NULL", "null", "#N/A"})


def typed_columns(names: Sequence[str], reading: Reading) -> set[str | None]:
    """The columns that must stay as typed."""
    return {locate(wanted, names) for wanted in reading.text}


def to_tables(
    layout: Layout, reading: Reading, done: Callable[[], float], *, usually_point: bool
) -> Iterator[Table]:
    """Chunks of the table. With `usually_point`, "1.234" needs no other sign to be a fraction."""
    as_typed = typed_columns(layout.names, reading)
    decimal = reading.decimal
    while batch := list(islice(layout.rows, chunk_rows(len(layout.names)))):
        cells = dict(zip(layout.names, zip(*(row for _, row in batch), strict=True), strict=True))
        decimal = decimal or _decimal([cells[name] for name in cells if name not in as_typed])
        mark = decimal or ("." if usually_point else None)
        columns = {}
        for name, column in cells.items():
            values = None if name in as_typed else _plain_numbers(column, mark)
            if values is None:
                shared: dict[Any, Any] = {}  # One object for each category, not for each cell.
                values = objects([shared.setdefault(cell, cell) for cell in column])
            columns[name] = values
        rows = np.array([number for number, _ in batch])
        yield Table(columns, rows, has_header=layout.has_header, decimal=decimal, done=done())


def _decimal(columns: list[tuple[Any, ...]]) -> str | None:
    depth = max(5, 5000 // max(len(columns), 1))
    marked = (
        (cell for cell in column if type(cell) is str and ("." in cell or "," in cell))
        for column in columns
    )
    return decimal_mark(readings(cell.strip()) for cells in marked for cell in islice(cells, depth))


def _plain_numbers(cells: Sequence[Any], mark: str | None) -> np.ndarray | None:
    """The column as floats, or None unless that certainly loses nothing."""
    try:
        text = "\n".join(cells)
    except TypeError:  # A workbook's numbers are numbers already.
        if all(type(cell) is float or cell == "" for cell in cells):
            return np.array([np.nan if cell == "" else cell for cell in cells])
        return None
    if mark != "." and "." in text:
        return None
    if mark == "," and "," in text:
        text, count = text.replace(",", "."), len(cells)
        if len(cells := text.split("\n")) != count:
            return None
    gaps = "" in cells
    if _NOT_PLAIN.search(text):
        text, gaps = "\n".join(cell for cell in cells if cell not in _GAPS), True
        if not text or _NOT_PLAIN.search(text):
            return None
    if "." not in text and _LEADING_ZERO.search("\n" + text):
        return None
    if gaps:
        cells = ["nan" if cell in _GAPS else cell for cell in cells]
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    # Long whole numbers are ids more often than amounts, and floats would round them.
    return None if "." not in text and (np.abs(values) >= 2**53).any() else values
