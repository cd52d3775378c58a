"""Small pieces of linear algebra that several layers share. No absolute tolerances."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, map_blocks, reduce_rows, row_slices

EPS = float(np.finfo(np.float64).eps)
# Sparse rows with more columns than this are not centred. Centring saves digits under a large
# offset, but makes the rows dense.
WIDE = 1000
# Threads share a product of more multiplications than the first, in strips of at most so many rows.
# Shorter strips suit more threads, and BLAS then spends longer on packing the other factor.
_SHARED_WORK, _STRIP_ROWS = 2**25, 1024


def dense(X: Any, dtype: Any = np.float64) -> np.ndarray:
    """`X` as an ndarray, without a copy if it is one of that dtype."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a 64-byte cache line. A vector that straddles two costs two loads."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, dtype)
    skip = -memory.ctypes.data % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def ratio(a: np.ndarray, b: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    """``a / b`` where `b` is positive, and `otherwise` elsewhere."""
    return np.divide(a, b, out=np.full(len(a), otherwise), where=b > 0)


def squared_norms(X: Any) -> np.ndarray:
    """The squared length of each row."""
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def _strips(n_rows: int, work: float) -> list[slice]:
    """An even number of equal strips. It ignores the thread count, so results do too."""
    count = 2 * math.ceil(n_rows / (2 * _STRIP_ROWS)) if work > _SHARED_WORK else 1
    return row_slices(n_rows, math.ceil(n_rows / count))


def product(A: Any, B: np.ndarray) -> np.ndarray:
    """``A @ B`` on the threads of a fit, which holds BLAS to one. `A` may be sparse."""
    if sparse.issparse(A):
        return np.asarray(A @ B)
    result = np.empty((len(A), B.shape[1]), np.result_type(A, B))
    strips = _strips(len(A), len(A) * B.size)
    map_blocks(lambda rows: np.matmul(A[rows], B, out=result[rows]), strips, None)
    return result


def gram(Z: np.ndarray) -> np.ndarray:
    """``ZᵀZ`` on the threads of a fit."""
    size = _strips(len(Z), Z.size * Z.shape[1] / 2)[0].stop
    return np.asarray(reduce_rows(lambda rows: rows.T @ rows, np.add, Z, size=size))


def unit_rows(Z: Any) -> Any:
    """Rows scaled to length one. A row of zeros stays so."""
    lengths = np.sqrt(squared_norms(Z))
    lengths[lengths == 0] = 1
    if sparse.issparse(Z):
        return sparse.csr_array(sparse.diags_array(1 / lengths) @ Z)
    return Z / lengths[:, None]


def fix_signs(rows: np.ndarray, spread: np.ndarray | None = None) -> np.ndarray:
    """Make each row's largest entry (times `spread`) positive: eigenvectors have either sign."""
    size = np.abs(rows if spread is None else rows * spread)
    # The first of the nearly largest, so that rounding does not decide between ties.
    lead = (size >= size.max(axis=1, keepdims=True) * (1 - 1e-6)).argmax(axis=1)
    return rows * np.where(rows[np.arange(len(rows)), lead] < 0, -1.0, 1.0)[:, None]


def eigh_descending(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues of a symmetric matrix, largest first, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(A)
    return values[::-1].copy(), np.ascontiguousarray(vectors[:, ::-1])


def principal_axes(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenpairs of ``ZᵀZ`` that are above rounding error, by the smaller Gram matrix."""
    wide = Z.shape[0] < Z.shape[1]
    values, vectors = eigh_descending(Z @ Z.T if wide else Z.T @ Z)
    keep = values > values[0] * max(Z.shape) * EPS
    values, vectors = values[keep], vectors[:, keep]
    return values, Z.T @ (vectors / np.sqrt(values)) if wide else vectors


def psd_factor(M: np.ndarray, name: str = "The matrix") -> np.ndarray:
    """A square ``L`` with ``LᵀL = M``, to the precision of each feature's own scale."""
    diagonal = np.diag(M)
    spread = np.sqrt(np.where(diagonal > 0, diagonal, np.abs(M).max() or 1.0))
    values, vectors = eigh_descending((M + M.T) / 2 / np.outer(spread, spread))
    if values[-1] < -1e-7 * max(values[0], 0):
        raise ValueError(
            f"{name} is not positive semi-definite, so some squared distances would be "
            "negative. Set its negative eigenvalues to zero first."
        )
    return fix_signs(vectors.T) * np.sqrt(np.maximum(values, 0))[:, None] * spread


def pair_scatter(X: Any, pairs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """``Σ w (x_i − x_j)(x_i − x_j)ᵀ`` through the pairs' sparse Laplacian."""
    total = np.zeros((X.shape[1], X.shape[1]))
    if len(pairs) == 0:
        return total
    weights = np.ones(len(pairs)) if weights is None else weights
    if sparse.issparse(X):  # Centring would fill it in, but differences stay sparse and exact.
        delta = X[pairs[:, 0]].astype(np.float64) - X[pairs[:, 1]].astype(np.float64)
        return dense(delta.T @ (sparse.diags_array(weights, dtype=np.float64) @ delta))
    mentioned = np.bincount(pairs.ravel(), minlength=X.shape[0]) > 0
    used, (i, j) = np.flatnonzero(mentioned), (np.cumsum(mentioned) - 1)[pairs].T
    n, own = len(used), np.arange(len(used))
    degrees = np.bincount(i, weights, n) + np.bincount(j, weights, n)
    places = np.concatenate([i, j, own]), np.concatenate([j, i, own])
    laplacian = sparse.csr_array((np.concatenate([-weights, -weights, degrees]), places))
    rows = X[used].astype(np.float64, copy=False)
    rows -= rows.mean(axis=0)  # The Laplacian ignores offsets, but rounding does not.
    for block in row_slices(n, 8 * block_rows(X.shape[1])):
        total += rows[block].T @ (laplacian[block] @ rows)
    return (total + total.T) / 2


class Moments(NamedTuple):
    """Each column's mean and sum of squared deviations, over `n_rows` rows."""

    n_rows: int
    mean: np.ndarray
    squares: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """Standard deviations, exactly zero for columns that vary only by rounding."""
        spread = np.sqrt(self.squares / self.n_rows)
        return np.where(spread > 4 * EPS * np.abs(self.mean), spread, 0.0)


def varying_columns(spread: np.ndarray) -> np.ndarray:
    """The positions of the columns that are not constant. It raises if there are none."""
    if not spread.any():
        raise ValueError("Every column of X is constant, so all rows are the same point.")
    return np.flatnonzero(spread)


def merge_moments(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together."""
    n, shift = a.n_rows + b.n_rows, b.mean - a.mean
    between = shift**2 * (a.n_rows * b.n_rows / n)
    return Moments(n, a.mean + shift * (b.n_rows / n), a.squares + b.squares + between)


def _block_moments(X: Any) -> Moments:
    n, d = X.shape
    if sparse.issparse(X):
        mean = np.bincount(X.indices, X.data, d) / n
        stored = np.bincount(X.indices, minlength=d)
        # A second pass mends the mean, so that a constant column's spread is exactly zero.
        mean += (np.bincount(X.indices, X.data - mean[X.indices], d) - (n - stored) * mean) / n
        squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, d)
        return Moments(n, mean, squares + (n - stored) * mean**2)
    first = X[0].astype(np.float64)
    shifted = X - first
    mean = shifted.mean(axis=0)
    shifted -= mean
    return Moments(n, first + mean, np.einsum("ij,ij->j", shifted, shifted))


def column_moments(X: Any, n_jobs: int | None = None) -> Moments:
    """`Moments` of a dense, CSR or Dask matrix, in one pass and in float64."""
    size = X.shape[0] if sparse.issparse(X) else None
    return reduce_rows(_block_moments, merge_moments, X, n_jobs=n_jobs, size=size)
