"""Finding rows that were entered more than once, so that validation can keep them together."""

from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, row_slices
from nearwise._core.linalg import dense

# Equal rows are separate cases if chance alone would give a row this many equals.
_CHANCE_EQUALS = 0.5
# They are also separate cases if their labels differ in this share of the sets of equal rows.
_MOST_DISAGREEMENT = 0.1
# Zeros that fill more of a column than this are no evidence that two rows are the same case.
_COMMON_ZEROS = 0.6


def originals(features: Any, labels: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each row, the first `used` row of which it is a copy, or else itself.

    A copy has the same features and label. But where a table's columns have only a few values,
    different cases are bound to look alike. Those are evidence, and are not taken for copies.
    """
    first, rows = np.arange(len(labels)), np.flatnonzero(used)
    hashes = row_hashes(features)[rows]
    repeats = np.unique(hashes, return_counts=True)[1]
    if len(repeats) == len(rows):
        return first
    keys = np.column_stack([hashes, labels[rows].astype(float).view(np.uint64)])
    _, starts, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    n_labels = np.unique(hashes[starts], return_counts=True)[1]
    if np.mean(n_labels[repeats > 1] > 1) > _MOST_DISAGREEMENT:
        return first
    sources = rows[starts[kinds.ravel()]]  # NumPy 2.0.0 gives the inverse as a column.
    later = np.flatnonzero(sources != rows)
    candidates, which = np.unique(sources[later], return_inverse=True)
    copies = later[len(rows) * _chances(features, rows, candidates)[which] < _CHANCE_EQUALS]
    first[rows[copies]] = sources[copies]
    return first


def row_hashes(features: Any) -> np.ndarray:
    """A number for each row, which is the same for equal rows."""
    n, d = features.shape
    odd = np.random.default_rng(0).integers(2**63, size=d, dtype=np.uint64) * np.uint64(2) + 1

    def mixed(values: np.ndarray) -> np.ndarray:
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
        return bits ^ (bits >> np.uint64(32))

    if sparse.issparse(features):
        totals = np.cumsum(np.append(np.uint64(0), mixed(features.data) * odd[features.indices]))
        return np.diff(totals[features.indptr])
    return np.concatenate([mixed(features[at]) @ odd for at in row_slices(n, block_rows(d))])


def _chances(features: Any, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """How likely each candidate is to be drawn from `rows`, if the features were independent."""
    chances = np.ones(len(candidates))
    by_column, columns = features, np.arange(features.shape[1])
    if sparse.issparse(features):
        by_column, columns = sparse.csc_array(features), np.unique(features[candidates].indices)
    for j in columns:
        column = dense(by_column[:, [j]]).ravel()
        values, counts = np.unique(column[rows], return_counts=True)
        shares = counts / len(rows)
        # Common zeros go together, as those among a category's features do, so they say nothing.
        shares[(values == 0) & (shares > _COMMON_ZEROS)] = 1
        chances *= shares[np.searchsorted(values, column[candidates])]
        if chances.max() * len(rows) < _CHANCE_EQUALS:
            break
    return chances
