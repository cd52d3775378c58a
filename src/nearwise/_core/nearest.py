"""Exact nearest rows by Euclidean distance, in tiles: memory is linear in the rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.linalg import dense, squared_norms

_QUERIES = 128
_REFERENCES = 1024
_CALL_COST = 20_000  # Distances that take as long as setting up a search does.
_INSERTION_LIMIT = 64  # Beyond this k, partitioning a whole row beats sorted insertion.


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first. Missing ones have index −1, at infinity."""

    indices: np.ndarray
    squared: np.ndarray

    def pairs(self) -> np.ndarray:
        """The (query, neighbour) pairs that exist."""
        rows, places = np.nonzero(self.indices >= 0)
        return np.column_stack([rows, self.indices[rows, places]])


def nearest(
    queries: Any,
    reference: Any,
    k: int,
    *,
    exclude: tuple[np.ndarray, np.ndarray] | None = None,
    only: bool = False,
    n_jobs: int | None = None,
) -> Neighbors:
    """The `k` nearest reference rows of each query; `reference=None` means the other queries.

    `exclude` holds an integer for each query and each reference row: rows with the query's
    integer are passed over or, with `only`, are the only ones searched. Work is in float32 if
    both inputs are, else in float64.
    """
    from nearwise._core.kernels.smallest import keep_smallest

    if reference is None:
        reference = queries
        exclude = exclude or (np.arange(queries.shape[0]),) * 2
    n, m = queries.shape[0], reference.shape[0]
    dtype = np.float32 if queries.dtype == reference.dtype == np.float32 else np.float64
    found = Neighbors(np.full((n, k), -1), np.full((n, k), np.inf, dtype))
    if min(n, m, k) == 0:
        return found
    center = None
    if sparse.issparse(reference):
        reference = sparse.csr_array(reference, dtype=dtype)
    else:
        # An offset would cancel the digits. A median, unlike the mean, keeps exact ties.
        some = np.sort(reference[:: -(-m // 7)], axis=0)
        center = some[len(some) // 2].astype(dtype)
        reference = reference - center
    bias = squared_norms(reference)
    few = k <= _INSERTION_LIMIT
    tiles = [
        (part, sparse.csr_array(reference[part].T) if center is None else reference[part].T)
        for part in row_slices(m, _REFERENCES if few else m)
    ]

    passed_over = np.not_equal if only else np.equal

    def search(rows: slice) -> None:
        block = queries[rows].astype(dtype) if center is None else dense(queries[rows], dtype)
        block = block if center is None else block - center
        doubled = -2 * block
        indices, values = found.indices[rows], found.squared[rows]
        for part, transposed in tiles:
            tile = np.ascontiguousarray(dense(doubled @ transposed, dtype))
            if exclude is not None:
                np.putmask(tile, passed_over(exclude[0][rows, None], exclude[1][part]), np.inf)
            if few:
                keep_smallest(tile, bias[part], part.start, values, indices)
            else:
                tile += bias
                _sort_smallest(tile, values[:, :m], indices[:, :m])
        values += squared_norms(block)[:, None]
        np.maximum(values, 0, out=values)

    map_blocks(search, row_slices(n, _QUERIES if few else min(_QUERIES, 2**22 // m + 1)), n_jobs)
    return found


def _sort_smallest(tile: np.ndarray, values: np.ndarray, indices: np.ndarray) -> None:
    k = values.shape[1]
    chosen = np.sort(np.argpartition(tile, k - 1, axis=1)[:, :k], axis=1)
    order = np.argsort(np.take_along_axis(tile, chosen, axis=1), axis=1, kind="stable")
    chosen = np.take_along_axis(chosen, order, axis=1)
    values[:] = np.take_along_axis(tile, chosen, axis=1)
    indices[:] = np.where(np.isfinite(values), chosen, -1)


def class_members(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each label that occurs, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def class_neighbors(
    Z: Any, labels: np.ndarray, n_same: int, n_other: int, *, n_jobs: int | None = None
) -> tuple[Neighbors, Neighbors]:
    """Each row's nearest rows of its own class (never itself), and of other classes."""
    other = nearest(Z, None, n_other, exclude=(labels, labels), n_jobs=n_jobs)
    n, classes = len(labels), class_members(labels)
    if n * n <= _CALL_COST * len(classes):
        found = nearest(Z, Z, n_same + 1, exclude=(labels, labels), only=True, n_jobs=n_jobs)
        # A row is among its own nearest, but behind any copies of it.
        places = np.argsort(found.indices == np.arange(n)[:, None], axis=1, kind="stable")[:, :-1]
        return Neighbors(*(np.take_along_axis(a, places, axis=1) for a in found)), other
    shape = (n, n_same)
    same = Neighbors(np.full(shape, -1), np.full(shape, np.inf, other.squared.dtype))
    for rows in classes:
        if len(rows) > 1:
            found = nearest(Z[rows], None, n_same, n_jobs=n_jobs)
            same.indices[rows] = np.where(found.indices >= 0, rows[found.indices], -1)
            same.squared[rows] = found.squared
    return same, other


def neighbor_means(
    queries: Any, reference: Any, values: np.ndarray, k: int, *, n_jobs: int | None = None
) -> np.ndarray:
    """k-NN regression: the mean of `values` over each query's nearest rows, as `nearest` finds."""
    available = len(values) - (reference is None)
    return values[nearest(queries, reference, min(k, available), n_jobs=n_jobs).indices].mean(
        axis=1
    )
