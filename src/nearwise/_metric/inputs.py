"""From whatever rows a user has to the features that a metric measures."""

from typing import Any

import numpy as np

from nearwise._core.blocks import map_rows
from nearwise._core.checks import (
    as_matrix,
    check_finite,
    column_names,
    is_dask,
    is_dask_frame,
    listed,
)
from nearwise._core.linalg import dense
from nearwise._metric.state import State
from nearwise.tables._cells import Cells
from nearwise.tables._encoding import Encoding
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._partitions import Partitions
from nearwise.tables._spelling import Spelling
from nearwise.tables._table import Table
from nearwise.tables._text import as_text
from nearwise.tables.kinds.number import Number


def features_of(state: State, X: Any, name: str = "X") -> Any:
    """`X` as a checked matrix of the metric's features, in their order."""
    encoding, width = state.encoding, state.n_features
    if is_table(X) and encoding is not None:
        return encoding.transform(X)
    if is_dask_frame(X) and encoding is not None:
        return Partitions(X).features(encoding)
    if isinstance(X, Table) and X.matrix is not None:
        X = X.matrix
    elif is_table(X) and not hasattr(X, "iloc"):
        X = _plain_numbers(as_table(X), state.feature_names)
    # The features of a numeric table can be made from a matrix of its columns.
    numeric = encoding if encoding is not None and encoding.is_numeric else None
    X = _in_order(X, numeric.columns if numeric else state.feature_names, name)
    columns, X = column_names(X), as_matrix(X, name, finite=False)
    expected = len(numeric.columns) if numeric else width
    if numeric and numeric.changes_numbers and X.shape[1] == expected:
        X = map_rows(numeric.from_numbers, X, n_columns=width)
    elif encoding and not numeric and X.shape[1] == len(encoding.required) != width:
        # Such a table's dates and texts were once left out, and programs passed just its numbers.
        X = encoding.transform(dict(zip(encoding.required, dense(X).T, strict=True)))
    if X.shape[1] != width:
        remedy = "a table" if encoding and not numeric else "the columns that it was learned on"
        raise ValueError(
            f"{name} has {X.shape[1]} features, but the metric is expecting {expected}. "
            f"Pass {remedy}."
        )
    if not is_dask(X):
        check_finite(X, name, columns)
    return X


def _in_order(X: Any, known: tuple[str, ...] | None, name: str) -> Any:
    given = column_names(X)
    if known is None or given is None or given == known:
        return X
    if missing := sorted(set(known).difference(given)):
        raise ValueError(
            f"{name} lacks the columns {listed(missing)}, which the metric was learned on. "
            f"It has {listed(given)}."
        )
    return X[list(known)]


def _plain_numbers(table: Table, names: tuple[str, ...] | None) -> np.ndarray:
    """A table's numbers, for a metric that was learned from a matrix and cannot fill blanks."""
    if names is not None and table.source.has_header:
        table = Encoding(tuple(Number(as_text(name)) for name in names)).select(table)
    X = np.empty(table.shape, order="F")
    for j, name in enumerate(table.columns):
        X[:, j] = Spelling.of(cells := Cells(table, name)).read(cells)
        remedy = "This metric has no value to fill it with, so fill it in."
        cells.check(np.isnan(X[:, j]), "is empty", remedy)
    return X
