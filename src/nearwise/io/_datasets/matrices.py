"""The features of an NPY, NPZ or svmlight file, which are a matrix and not columns."""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.notes import Note, note
from nearwise._metric.value import Metric
from nearwise.io._datasets.dataset import recorded
from nearwise.tables._table import Table


def svmlight_for(table: Table, metric: Metric) -> Any:
    """The matrix at the metric's width, if it counts its features as the training file did."""
    X, first, d = finite_matrix(table), recorded(metric, "first_index", int), metric.n_features
    if first is None:
        raise ValueError(
            "svmlight does not say whether it counts features from 0 or 1, and this metric was "
            "not learned from such a file. Convert the file to sparse NPZ."
        )
    has_zero = bool((X.indices == 0).any())
    # A file that counts from 1 lacks feature 0, and may reach one feature beyond the metric's.
    seems_from_one = not has_zero and X.shape[1] == d + 1
    if (first == 1 and has_zero) or (first != 1 and seems_from_one):
        raise ValueError(
            f"the features seem to count from {1 - first}, but the training file's counted from "
            f"{first}. Write both files with the same first index."
        )
    width = max(X.shape[1], d + first)
    widened = sparse.csr_array((X.data, X.indices, X.indptr), (len(table), width))
    kept = widened[:, first : d + first]
    if X.nnz > kept.nnz:
        note(Note.of_cells("Features beyond the metric's are unused: {cells}.", X.nnz - kept.nnz))
    return kept


def finite_matrix(table: Table) -> Any:
    """The table's matrix. Its first NaN or infinity is an error, by its row in the file."""
    X = table.matrix
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return X
    first = int(np.isfinite(values).argmin())
    if sparse.issparse(X):
        row = int(np.searchsorted(X.indptr, first, "right")) - 1
        column = X.indices[first] - table.source.open_ended
    else:
        row, column = divmod(first, values.shape[1])
    kind = "NaN" if np.isnan(values.flat[first]) else "infinite"
    raise ValueError(
        f"row {table.rows[row]}, column {column + 1} is {kind}. Replace it: only the missing "
        "cells of a table, such as CSV or Parquet, are filled in."
    )
