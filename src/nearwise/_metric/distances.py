"""Coordinates and distances under either form of a metric, for rows that are already checked."""

from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, row_slices
from nearwise._core.checks import Features
from nearwise._core.linalg import dense, unit_rows
from nearwise._core.memory import ensure_fits
from nearwise._metric.forms import Factor, SparseMatrix
from nearwise._metric.state import State

Form = Factor | SparseMatrix


def coordinates(state: State, X: Features) -> Any:
    """`Metric.transform` of rows of features that are in memory."""
    form, center, feature_map = state.form, state.center, state.feature_map
    L, (k, width) = form.factor, form.shape
    stays_sparse = sparse.issparse(X) and feature_map is None
    if stays_sparse and sparse.issparse(L) and center is None:
        Z = sparse.csr_array(X @ L.T)
        return unit_rows(Z) if state.cosine else Z
    ensure_fits(8 * X.shape[0] * k, "The transformed rows", "Transform fewer rows at a time.")
    # Working in blocks keeps the temporary copies, such as the centred rows, small.
    Z = np.empty((X.shape[0], k))
    for rows in row_slices(X.shape[0], 4 * block_rows(width)):
        if stays_sparse:
            Z[rows] = dense(X[rows] @ L.T) - (0 if center is None else L @ center)
        else:
            block = X[rows] if feature_map is None else feature_map.apply(dense(X[rows]))
            Z[rows] = form.apply(dense(block) if center is None else block - center)
        if state.cosine:
            Z[rows] = unit_rows(Z[rows])
    return Z


def _row_products(A: Any, B: Any) -> np.ndarray:
    if sparse.issparse(A):
        return np.asarray(A.multiply(B).sum(axis=1)).ravel()
    return np.asarray(B.multiply(A).sum(axis=1)) if sparse.issparse(B) else np.vecdot(A, B)


def squared_lengths(form: Form, X: Features) -> np.ndarray:
    """``xᵀ M x`` for each row."""
    squared = _row_products(*form.sides(X))
    if (negative := squared < 0).any():
        # Rounding can make a tiny square negative. A clearly negative one is the matrix's fault.
        doubtful = X[negative]
        if (squared[negative] < -1e-7 * ((doubtful * doubtful) @ form.diagonal())).any():
            raise ValueError("M is not positive semi-definite: a squared distance is negative.")
    return np.maximum(squared, 0)


def on_sphere(form: Form, X: Features) -> Any:
    """Rows scaled to length one under the metric, which turns distance into cosine distance."""
    lengths = np.sqrt(squared_lengths(form, X))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ X


def at_centre(form: Form, X: Features) -> np.ndarray:
    """Which rows have no direction. Under cosine, each counts as orthogonal to every other row."""
    return squared_lengths(form, X) == 0


def all_squared(form: Form, X: Features, Y: Features) -> np.ndarray:
    """Squared distances between all rows of X and Y, which are both dense or both CSR."""
    # An offset would cancel the digits of the expanded square.
    middle = None if sparse.issparse(Y) or len(Y) == 0 else Y.mean(axis=0)
    left, right = form.sides(Y if middle is None else Y - middle)
    y_lengths = _row_products(left, right)
    transposed = sparse.csr_array(right.T) if sparse.issparse(right) else right.T
    out = np.empty((X.shape[0], Y.shape[0]))
    for rows in row_slices(X.shape[0], block_rows(Y.shape[0])):
        left, right = form.sides(X[rows] if middle is None else X[rows] - middle)
        lengths = _row_products(left, right)[:, None] + y_lengths
        out[rows] = lengths - 2 * dense(left @ transposed)
        # Close rows have lost most of their digits, so take their differences directly.
        i, j = np.nonzero(out[rows] < 1e-7 * np.abs(lengths))
        i += rows.start
        for part in row_slices(len(i), block_rows(X.shape[1])):
            out[i[part], j[part]] = squared_lengths(form, X[i[part]] - Y[j[part]])
    return out
