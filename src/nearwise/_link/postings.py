"""Dot products and approximate search of wide sparse rows, through an inverted index."""

import numpy as np
from scipy import sparse


def row_dots(A: sparse.csr_array, B: sparse.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of ``A[i[p]]`` and ``B[j[p]]`` for each p, with no copy of the rows."""
    from nearwise._core.kernels.postings import paired_dots

    return paired_dots(_arrays(A), _arrays(B), A.shape[1], i.astype(np.int64), j.astype(np.int64))


def shortlists(
    queries: sparse.csr_array, postings: sparse.csr_array, k: int, budget: int
) -> np.ndarray:
    """For each query, the `k` columns of `postings` with the greatest dot product, padded with −1.

    The values must be positive. A query reads only `budget` entries, from its rarest tokens on, so
    its cost does not grow with the number of records.
    """
    from nearwise._core.kernels.postings import read_postings

    return read_postings(_arrays(queries), _arrays(postings), postings.shape[1], budget, k)


def _arrays(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Fixed types keep the kernels to one compiled version each, and unsigned ones spare them a
    # test for negative positions in their innermost loops.
    indices, values = X.indices.astype(np.int32, copy=False), X.data.astype(np.float32, copy=False)
    return X.indptr.astype(np.uint32), indices.view(np.uint32), values
