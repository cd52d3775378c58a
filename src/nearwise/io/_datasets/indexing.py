"""Putting a file's rows into a `NeighborIndex`, with its ids and all its columns."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from nearwise._core.messages import Message
from nearwise._index.index import NeighborIndex
from nearwise._metric.value import Metric
from nearwise.io._pairs.ids import NamedRows
from nearwise.tables._rows import RowsLike
from nearwise.tables._table import Table


def whole_rows(table: Table, X: RowsLike, metric: Metric, *, may_blank: bool) -> Table:
    """One table with all of a file's columns, from which the metric takes what it would from `X`.

    `X` differs from the table if it is a matrix, or if ignore= has dropped or blanked columns.
    """
    if isinstance(X, Table) and X.columns == table.columns:
        if X.frame.equals(table.frame):
            return table
        if not may_blank:  # Saved rows and later queries must be read alike.
            text = (
                "A saved index uses all of its metric's columns. To leave one out, fit with "
                "{ignore=}, or search the metric and the file in place of an index."
            )
            raise ValueError(Message(text))
    return replace(table, matrix=metric.encode(X))


def new_index(metric: Metric, rows: Table, named: NamedRows, approximate: bool) -> NeighborIndex:
    """An index of the rows, under their ids or else their places from 1."""
    if named.id is None:
        return NeighborIndex(metric, rows, ids=range(1, len(rows) + 1), approximate=approximate)
    rows = replace(rows, frame=rows.frame.with_columns(_typed_ids(named)))
    return NeighborIndex(metric, rows, ids=named.id, approximate=approximate)


def add_rows(index: NeighborIndex, rows: Table, named: NamedRows, replacing: bool) -> None:
    """Add the rows, with ids of the type that the index has."""
    if named.id is not None:
        ids = _typed_ids(named)
        ids = _as_numbers(ids) if _has_numbers_as_ids(index) else ids
        rows = replace(rows, frame=rows.frame.with_columns(ids))
    index.add(rows, ids=named.id, replace=replacing)


def _typed_ids(named: NamedRows) -> pl.Series:
    """Ids are text as typed, so that 7 is one row whether it comes from CSV or from Parquet."""
    return pl.Series(named.id, named.ids.tolist(), pl.String).replace("", None)


def _has_numbers_as_ids(index: NeighborIndex) -> bool:
    # Its column of ids, if it has one, tells without every id being read.
    with suppress(ValueError):
        if index.id_column is not None and index.rows([])[index.id_column].dtype == pl.String:
            return False
    return len(index) > 0 and bool(index.ids.dtype != object)


def _as_numbers(ids: pl.Series) -> pl.Series:
    """Ids for an index whose own are whole numbers."""
    numbers = ids.cast(int, strict=False)
    if len(odd := ids.filter(numbers.is_null() & ids.is_not_null())):
        raise ValueError(f"The index's ids are whole numbers, and {odd[0]!r} is not one.")
    return numbers
