"""The two ways of holding a metric: as a dense factor L, or as a sparse matrix M."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features, as_matrix
from nearwise._core.linalg import dense, psd_factor, squared_norms
from nearwise._core.memory import ensure_fits

# These fix the coordinates that a saved sparse metric gives, so they are part of the file format.
_NARROW = 512
_DENSE_BLOCK_SIZES = range(64, 8193)
_DENSE_BLOCK_DEGREE = 8


def frozen(array: Any, dtype: Any = np.float64) -> np.ndarray:
    """A read-only copy."""
    copy = np.array(array, dtype=dtype, order="C")
    copy.flags.writeable = False
    return copy


class Factor:
    """A dense ``L``, which is compact when its rank is low."""

    name = "factor"

    def __init__(self, components: Any) -> None:
        self.factor = frozen(dense(as_matrix(components, "components")))
        self.shape = self.factor.shape

    def arrays(self) -> dict[str, np.ndarray]:
        return {"components": self.factor}

    def matrix(self) -> np.ndarray:
        ensure_fits(8 * self.shape[1] ** 2, "The full matrix", "Use the components instead.")
        return self.factor.T @ self.factor

    def diagonal(self) -> np.ndarray:
        return squared_norms(self.factor.T)

    def apply(self, X: np.ndarray) -> np.ndarray:
        """``X Lᵀ``."""
        return X @ self.factor.T

    def times(self, X: Features) -> Features:
        """``X M``."""
        return (X @ self.factor.T) @ self.factor

    def sides(self, X: Features) -> tuple[Features, Features]:
        """``(A, B)`` such that ``X M Yᵀ`` is the A of X times the transposed B of Y."""
        Z = X @ self.factor.T
        return Z, Z

    def squared_within(self, features: slice, X: np.ndarray) -> np.ndarray:
        """``xᵀ M x`` for rows that are zero outside these features, which alone `X` holds."""
        return squared_norms(X @ self.factor[:, features].T)

    def weighted(self, weights: np.ndarray) -> Factor:
        """The metric under which each feature's differences count `weights` times as much."""
        return Factor(self.factor * weights)


class SparseMatrix:
    """A sparse or diagonal ``M``. Distances use it as it is; only a transform factorises it."""

    name = "sparse"

    def __init__(self, M: Any) -> None:
        M = sparse.csr_array(as_matrix(M, "M"), dtype=np.float64, copy=True)
        diagonal = M.diagonal()
        if not _equals_its_transpose(M):
            M = check_symmetric(M)
        M.eliminate_zeros()
        M.sort_indices()
        if (diagonal < 0).any() or np.diff(M.indptr)[diagonal == 0].any():
            raise ValueError("M is not positive semi-definite: its diagonal must be positive.")
        self._M, self._is_diagonal = M, M.nnz == np.count_nonzero(diagonal)
        self.shape = M.shape

    def arrays(self) -> dict[str, np.ndarray]:
        M = self._M
        return {"data": M.data, "indices": M.indices, "indptr": M.indptr}

    def matrix(self) -> sparse.csr_array:
        return self._M.copy()

    def diagonal(self) -> np.ndarray:
        return self._M.diagonal()

    def times(self, X: Features) -> Features:
        return X @ self._M

    def sides(self, X: Features) -> tuple[Features, Features]:
        return self.times(X), X

    def squared_within(self, features: slice, X: np.ndarray) -> np.ndarray:
        return np.maximum(np.vecdot(X @ self._M[features, features], X), 0)

    def weighted(self, weights: np.ndarray) -> SparseMatrix:
        return SparseMatrix(self._M * weights * weights[:, None])

    @cached_property
    def factor(self) -> Any:
        """A Cholesky factor, held dense where dense products are the faster."""
        if (d := self.shape[0]) <= _NARROW:
            return frozen(
                np.diag(np.sqrt(self.diagonal())) if self._is_diagonal else _dense_cholesky(self._M)
            )
        L = self._M.sqrt() if self._is_diagonal else _cholesky(self._M)
        # Above about 3% of its entries, a dense product beats a sparse one.
        return frozen(L.toarray()) if L.nnz > 0.03 * d * d else L

    def apply(self, X: np.ndarray) -> np.ndarray:
        return X * np.sqrt(self.diagonal()) if self._is_diagonal else X @ self.factor.T


def check_symmetric(M: Any) -> Any:
    """A dense or sparse `M`, with its rounding asymmetry averaged away."""
    if M.shape[0] != M.shape[1] or M.shape[0] == 0:
        raise ValueError(f"M must be square; got shape {M.shape}. Pass a factor L as Metric(L).")
    if abs(M - M.T).max() > 1e-6 * abs(M).max():
        raise ValueError("M must be symmetric. Pass (M + M.T) / 2, or a factor L as Metric(L).")
    return (M + M.T) / 2


def _equals_its_transpose(M: sparse.csr_array) -> bool:
    """Whether `M` is exactly symmetric, which is far quicker to see than nearly so."""
    by_column = M.tocsc()
    parts = ("indptr", "indices", "data")
    are_equal = (np.array_equal(getattr(M, part), getattr(by_column, part)) for part in parts)
    return M.shape[0] == M.shape[1] and all(are_equal)


def _cholesky(M: sparse.csr_array) -> sparse.csr_array:
    """The factor of each connected block of features, by whichever method suits the block."""
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(M, directed=False)
    sizes = np.bincount(component)
    degrees = np.bincount(component, np.diff(M.indptr)) / sizes
    rest = sizes[component] > 1
    parts: list[tuple[np.ndarray, Any]] = [
        (np.flatnonzero(~rest), sparse.diags_array(np.sqrt(M.diagonal()[~rest])))
    ]
    # A well-connected block fills in under any ordering, and LAPACK is then far quicker.
    for c in np.flatnonzero(degrees >= _DENSE_BLOCK_DEGREE):
        if int(sizes[c]) in _DENSE_BLOCK_SIZES:
            members = np.flatnonzero(component == c)
            parts.append((members, _dense_cholesky(M[members][:, members])))
            rest[members] = False
    if len(members := np.flatnonzero(rest)):
        parts.append((members, _sparse_cholesky(M[members][:, members])))
    place = np.argsort(np.concatenate([members for members, _ in parts]))
    return sparse.block_diag([sparse.csr_array(block) for _, block in parts], format="csr")[place][
        :, place
    ]


def _dense_cholesky(M: sparse.csr_array) -> np.ndarray:
    ensure_fits(32 * M.shape[0] ** 2, "Factorising the metric", "Use pairwise(), which needs none.")
    unused = M.diagonal() == 0  # A one in their place keeps the rest of the factor as it is.
    try:
        return np.linalg.cholesky(M.toarray() + np.diag(unused)).T * ~unused
    except np.linalg.LinAlgError:
        return psd_factor(M.toarray(), "M")


def _sparse_cholesky(M: sparse.csr_array) -> Any:
    from scipy.sparse.linalg import splu

    try:
        lu = splu(M.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # Exactly singular.
        return _dense_cholesky(M)
    U = sparse.csr_array(lu.U)
    pivots = U.diagonal()
    # SciPy has no sparse Cholesky. LU without row exchanges is one, scaled by its pivots.
    if (pivots <= 0).any() or (lu.perm_r != lu.perm_c).any():
        return _dense_cholesky(M)
    return sparse.csr_array(sparse.diags_array(pivots**-0.5) @ U)[lu.perm_c][:, lu.perm_c]
