"""Exact nearest rows by Euclidean distance, for learners and scores."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.exact import Allowed, Neighbors, Reference, pair_distances
from nearwise._core.linalg import dense

_CALL_COST = 20_000  # Distances that take as long as setting up a search does.
# The neighbours held at a time. More make fewer searches, and take more memory.
_RANKED_AT_ONCE = 2**20
_DIRECT_WORK = 400_000  # Up to here, measuring every pair is quicker than ruling some out.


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
    integer are passed over or, with `only`, are the only ones searched. Distances are in
    float64, and equally near rows come in their order.
    """
    if reference is None:
        reference = queries
        exclude = exclude or (np.arange(queries.shape[0]),) * 2
    (n, d), m = queries.shape, reference.shape[0]
    if min(n, m, k) == 0:
        return Neighbors.absent(n, k)
    allowed = None if exclude is None else _by_label(*exclude, np.equal if only else np.not_equal)
    # A search of few rows needs no Numba, so it is the quicker until that has been imported.
    is_small = n * m * (d + 100) <= _DIRECT_WORK and "numba" in sys.modules
    if sparse.issparse(reference) or not is_small:
        return Reference.of(reference).search(queries, k, allowed, n_jobs)
    from nearwise._core.kernels.smallest import keep_smallest

    found = Neighbors.absent(n, k)
    wanted = np.ones((n, m), bool) if allowed is None else allowed(slice(n), slice(m))
    pairs = np.column_stack(np.nonzero(wanted))
    squared = pair_distances(dense(queries), reference, pairs)
    keep_smallest(pairs, squared, found.squared, found.indices, True)
    return found


def _by_label(ours: np.ndarray, theirs: np.ndarray, compare: np.ufunc) -> Allowed:
    # Narrow integers compare several times faster.
    narrow = np.min_scalar_type(-1 - max(int(np.abs(labels).max()) for labels in (ours, theirs)))
    ours, theirs = ours.astype(narrow), theirs.astype(narrow)
    return lambda rows, part: compare(ours[rows, None], theirs[part])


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
        return found.without(np.arange(n)), other
    same = Neighbors.absent(n, n_same)

    def search(rows: np.ndarray) -> None:
        found = nearest(Z[rows], None, n_same, n_jobs=n_jobs)
        same.indices[rows] = np.where(found.indices >= 0, rows[found.indices], -1)
        same.squared[rows] = found.squared

    map_blocks(search, [rows for rows in classes if len(rows) > 1], n_jobs)
    return same, other


def ranked(
    queries: Any,
    reference: Any,
    rows: np.ndarray,
    depth: int,
    n_jobs: int | None,
    needed: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Iterator[tuple[np.ndarray, Neighbors]]:
    """Some of the queries `rows` at a time, with `depth` neighbours and all that tie with the last.

    ``needed(rows, indices)`` may ask for more ranks of each query. With no `reference`, each query
    searches the others.
    """
    own = reference is None
    prepared = Reference.of(queries if own else reference)
    everyone = np.arange(len(prepared.norms))
    most, searched = len(everyone) - own, depth + 1
    while len(rows):
        searched, unfinished = min(searched, most), []
        for part in row_slices(len(rows), max(1, _RANKED_AT_ONCE // searched)):
            some = rows[part]

            def others(block: slice, tile: slice, some: np.ndarray = some) -> np.ndarray:
                return some[block, None] != everyone[tile]

            found = prepared.search(queries[some], searched, others if own else None, n_jobs)
            last = np.maximum(depth, 0 if needed is None else needed(some, found.indices)) - 1
            boundary = found.squared[np.arange(len(some)), np.minimum(last, searched - 1)]
            done = (boundary < found.squared[:, -1]) | (searched == most)
            if done.any():
                yield some[done], Neighbors(found.indices[done], found.squared[done])
            unfinished.append(some[~done])
        rows, searched = np.concatenate(unfinished), 8 * searched


def neighbor_means(
    queries: Any, reference: Any, values: np.ndarray, k: int, *, n_jobs: int | None = None
) -> np.ndarray:
    """k-NN regression: the mean of `values` over each query's nearest rows.

    Rows that tie for the last places share them, so that the order of the rows does not matter.
    """
    k, means = min(k, len(values) - (reference is None)), np.empty(queries.shape[0])
    for rows, found in ranked(queries, reference, np.arange(len(means)), k, n_jobs):
        boundary = found.squared[:, k - 1, None]
        nearer, tied = found.squared < boundary, found.squared == boundary
        share = (k - nearer.sum(axis=1)) / tied.sum(axis=1)
        means[rows] = ((nearer + tied * share[:, None]) * values[found.indices]).sum(axis=1) / k
    return means
