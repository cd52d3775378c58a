"""Dot products and approximate search of wide sparse rows, through an inverted index."""

import numpy as np
from scipy import sparse


def row_dots(A: sparse.csr_array, B: sparse.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of ``A[i[p]]`` and ``B[j[p]]`` for each p, with no copy of the rows."""
    from nearwise._core.kernels.postings import paired_dots

    dots, spread = np.zeros(len(i), np.float32), np.zeros(A.shape[1], np.float32)
    paired_dots(_arrays(A), _arrays(B), i.astype(np.int64), j.astype(np.int64), spread, dots)
    return dots


def shortlists(
    queries: sparse.csr_array, postings: sparse.csr_array, k: int, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the `k` columns of `postings` with the greatest dot product, and those.

    The columns are padded with −1. The values must be positive. A query reads only `budget`
    entries, from its first token on, so its cost does not grow with the number of records.
    """
    from nearwise._core.kernels.postings import read_postings

    found = np.full((queries.shape[0], k), -1, np.int32)
    dots = np.zeros(found.shape, np.float32)
    scratch = np.zeros(postings.shape[1], np.float32), np.empty(budget + 1, np.uint32)
    read_postings(_arrays(queries.sorted_indices()), _arrays(postings), *scratch, found, dots)
    return found, dots


def only_rows(X: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """A matrix of the same shape, in which all other rows are empty."""
    is_kept = np.bincount(rows, minlength=X.shape[0]) > 0
    part, starts = X[np.flatnonzero(is_kept)], np.zeros_like(X.indptr)
    starts[1:] = part.indptr[np.cumsum(is_kept)]
    return sparse.csr_array((part.data, part.indices, starts), X.shape)


def _arrays(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Fixed types keep the kernels to one compiled version each, and unsigned ones spare them a
    # test for negative positions in their innermost loops.
    indices, values = X.indices.astype(np.int32, copy=False), X.data.astype(np.float32, copy=False)
    return X.indptr.astype(np.int32, copy=False).view(np.uint32), indices.view(np.uint32), values
