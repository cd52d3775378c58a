"""Approximate search of wide sparse rows, such as tf-idf vectors, through an inverted index."""

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, row_slices

_QUERIES = 4096
_ENTRIES_PER_TEN_RESULTS = 2000
_SHORTLIST = 3


def row_dots(A: sparse.csr_array, B: sparse.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of ``A[i[p]]`` and ``B[j[p]]`` for each p, with no copy of the rows."""
    from nearwise._core.kernels.postings import paired_dots

    return paired_dots(_arrays(A), _arrays(B), A.shape[1], i.astype(np.int64), j.astype(np.int64))


def search_postings(queries: sparse.csr_array, reference: sparse.csr_array, k: int) -> np.ndarray:
    """For each query, the `k` reference rows with the greatest dot product, padded with −1.

    The values must be positive. A query looks only at the rows that share its rarest columns, so
    its cost depends on `k` and not on the number of rows.
    """
    from nearwise._core.kernels.postings import read_postings

    postings, n_rows = _arrays(sparse.csr_array(reference.T)), reference.shape[0]
    budget = _ENTRIES_PER_TEN_RESULTS * max(1, k // 10)
    found = np.empty((queries.shape[0], k), np.int64)

    def search(rows: slice) -> None:
        block = queries[rows]
        shortlist = read_postings(_arrays(block), postings, n_rows, budget, _SHORTLIST * k)
        # The common columns that were not read still decide the order within the shortlist.
        i, place = np.nonzero(shortlist >= 0)
        dots = np.full(shortlist.shape, -np.inf)
        dots[i, place] = row_dots(block, reference, i, shortlist[i, place])
        best = np.argsort(-dots, axis=1, kind="stable")[:, :k]
        found[rows] = np.take_along_axis(shortlist, best, axis=1)

    map_blocks(search, row_slices(len(found), _QUERIES), None)
    return found


def _arrays(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Fixed types keep the kernels to one compiled version each.
    indices, values = X.indices.astype(np.int32, copy=False), X.data.astype(np.float32, copy=False)
    return X.indptr.astype(np.int64, copy=False), indices, values
