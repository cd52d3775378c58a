"""Putting a file's rows into a `NeighborIndex`, with its ids and all its columns."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from nearwise._core.messages import Message
from nearwise._index.index import NeighborIndex
from nearwise._metric.value import Metric
from nearwise.tables._rows import RowsLike
from nearwise.tables._table import Table

if TYPE_CHECKING:
    from nearwise.io._datasets.dataset import Dataset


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


def new_index(metric: Metric, rows: Table, named: Dataset, approximate: bool) -> NeighborIndex:
    """An index of the rows, under their ids or else their places from 1."""
    rows, id_column = _with_ids_as_typed(rows, named)
    ids = id_column or range(1, len(rows) + 1)
    return NeighborIndex(metric, rows, ids=ids, approximate=approximate).drop(*named.ignored)


def add_rows(index: NeighborIndex, rows: Table, named: Dataset, replacing: bool) -> None:
    """Add the rows. A column that they ignore is dropped from the earlier rows too."""
    rows, id_column = _with_ids_as_typed(rows, named)
    index.add(rows, ids=id_column, replace=replacing).drop(*named.ignored)


def _with_ids_as_typed(rows: Table, named: Dataset) -> tuple[Table, str | None]:
    """The rows with their ids as text, so that 007 stays 007; and the column that holds those."""
    if named.id is None or named.id in named.ignored:
        return rows, None
    ids = pl.Series(named.id, named.ids.tolist(), pl.String).replace("", None)
    return replace(rows, frame=rows.frame.with_columns(ids)), named.id
