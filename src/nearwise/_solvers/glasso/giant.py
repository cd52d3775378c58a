"""Solving a component too large to hold densely.

Correlations under a sparse precision fade with distance in its graph, so the covariance is kept
only where it is not negligible. The gap is a bound that counts all that was left out.
"""

import numpy as np
from scipy import sparse

from nearwise._core.blocks import row_slices
from nearwise._core.linalg import EPS
from nearwise._core.memory import ensure_fits
from nearwise._solvers.glasso.certificate import BlockSolution
from nearwise._solvers.glasso.columns import ColumnCorrelations
from nearwise._solvers.glasso.dense import StoppingRule

# Only pairs whose |P| is above this share of their penalty are stored ("watched"). The others are
# feasible while |W| stays under the rest of it. A lower share stores more, and rechecks less.
WATCHED = 0.9
# The columns in a compiled call, which is short enough for Ctrl-C and the memory check.
_CHUNK = 1024
_BYTES_PER_ENTRY = 60
_MOST_FILL = 0.1  # Beyond this share of d × d, the dense solver is the faster.
# Sweeps without a smaller change, after which more are unlikely to help.
_PATIENCE = 30


def solve_giant(
    columns: ColumnCorrelations, reach: np.ndarray, i: np.ndarray, j: np.ndarray, stop: StoppingRule
) -> BlockSolution | None:
    """Solve with the penalty ``reach_i reach_j``, given the watched pairs i < j.

    Returns None if the covariance is not sparse enough for this method.
    """
    state = _SparseDescent(columns, reach, i, j)
    d, history = len(reach), []
    tol, drop, threshold = 0.01 * reach.min() ** 2, max(np.sqrt(stop.tol) / 8, 1e-9), stop.tol * 10
    while True:
        # While the entries are still moving, tiny ones are not worth their room.
        change = state.sweep(tol, max(drop, tol))
        if change is None:
            return None
        history.append(change)
        stop.progress(len(history), change)
        tol = max(min(tol, 0.01 * np.sqrt(change / d)), 1e-14)
        spent = len(history) >= stop.max_iter or len(history) - np.argmin(history) > _PATIENCE
        if spent or change <= threshold * d:
            solution = state.certify()._replace(history=tuple(history))
            if spent or solution.gap <= stop.tol * d:
                return solution
            drop, threshold = max(drop / 2, 1e-9), change / d / 4


def _symmetric(d: int, i: np.ndarray, j: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    ends = np.concatenate([i, j], dtype=np.int32), np.concatenate([j, i], dtype=np.int32)
    return sparse.csr_array((np.tile(values, 2), ends), shape=(d, d))


def _union(A: sparse.csr_array, B: sparse.csr_array) -> sparse.csr_array:
    """``A + B``, keeping the stored zeros that a sum would drop."""
    a, b = A.tocoo(copy=False), B.tocoo(copy=False)
    ends = np.append(a.row, b.row), np.append(a.col, b.col)
    return sparse.csr_array((np.append(a.data, b.data), ends), shape=A.shape)


class _SparseDescent:
    """The covariance `W`, and `P` and the coefficients `B` on the watched pairs."""

    def __init__(
        self, columns: ColumnCorrelations, reach: np.ndarray, i: np.ndarray, j: np.ndarray
    ) -> None:
        self.columns, self.reach, self.d = columns, reach, len(reach)
        values = columns.entries(i, j)
        self.P = _symmetric(self.d, i, j, values)
        self.B, self.theta = np.zeros(self.P.nnz), np.ones(self.d)
        linked = np.abs(values) > reach[i] * reach[j]
        edges = _symmetric(self.d, i[linked], j[linked], np.zeros(linked.sum()))
        self.W = _union(sparse.eye_array(self.d, format="csr"), edges)

    def _on_watched(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, self.P.indices, self.P.indptr), shape=self.P.shape)

    def _penalty(self) -> np.ndarray:
        return np.repeat(self.reach, np.diff(self.P.indptr)) * self.reach[self.P.indices]

    def sweep(self, tol: float, drop: float) -> float | None:
        """Update each column, then widen both patterns. None if `W` has grown too full."""
        from nearwise._core.kernels.glasso_sparse import sparse_sweep

        W, P, d = self.W, self.P, self.d
        places = np.arange(W.nnz, dtype=W.indices.dtype)
        mirror = sparse.csr_array((places, W.indices, W.indptr), shape=W.shape).tocsc().data
        arrays = (
            (W.indptr, W.indices, W.data, mirror),
            (P.indptr, P.indices, P.data, self._penalty()),
        )
        missing = (np.zeros(2**22, np.int32), np.zeros(2**22, np.int32), np.zeros(2**22))
        total, keys, values, size = 0.0, [], [], W.nnz
        for part in row_slices(d, _CHUNK):
            change, count = sparse_sweep(
                *arrays, self.B, self.theta, missing, part.start, part.stop, tol, drop
            )
            i, j, value = (array[:count] for array in missing)
            keys.append(np.minimum(i, j).astype(np.int64) * d + np.maximum(i, j))
            values.append(value.copy())
            total, size = total + change, size + count
            if size > _MOST_FILL * d * d:
                return None
            what = f"The covariance of a component of {d:,} variables"
            ensure_fits(_BYTES_PER_ENTRY * size, what, "Raise alpha or tol.")
        del places, mirror, arrays
        new, first = np.unique(np.concatenate(keys), return_index=True)
        if len(new):
            self.W = _union(W, _symmetric(d, *np.divmod(new, d), np.concatenate(values)[first]))
        self._watch_large()
        return total

    def _watch_large(self) -> None:
        """Start watching each pair whose covariance is large enough to leave the box."""
        W, reach = self.W, self.reach
        large = np.flatnonzero(np.abs(W.data) > (1 - WATCHED) * reach.min() ** 2)
        i, j = np.searchsorted(W.indptr, large, "right") - 1, W.indices[large]
        keep = (i < j) & (np.abs(W.data[large]) > (1 - WATCHED) * reach[i] * reach[j])
        known = self.P.tocoo(copy=False)
        keep &= ~np.isin(i * self.d + j, known.row.astype(np.int64) * self.d + known.col)
        if keep.any():
            i, j = i[keep], j[keep]
            self.B = _union(
                self._on_watched(self.B), _symmetric(self.d, i, j, np.zeros(len(i)))
            ).data
            self.P = _union(self.P, _symmetric(self.d, i, j, self.columns.entries(i, j)))

    def certify(self) -> BlockSolution:
        """A definite precision, a feasible covariance and a bound on their gap."""
        from scipy.sparse.linalg import eigsh

        half = sparse.diags_array(-self.theta / 2) @ self._on_watched(self.B)
        M = sparse.csr_array(half + half.T + sparse.diags_array(self.theta))
        start = np.random.default_rng(0).standard_normal(self.d)
        lowest = eigsh(M, 1, which="SA", tol=1e-2, v0=start, return_eigenvectors=False)[0]
        if lowest <= 0:  # Only when stopped early.
            M = M + sparse.eye_array(self.d) * (0.01 - 1.1 * lowest)

        at = self.P.tocoo(copy=False).coords
        penalty, signs, old = self._penalty(), np.sign(M[at]), self.W[at]
        step = np.where(signs != 0, signs * penalty, np.clip(old - self.P.data, -penalty, penalty))
        W = self.W + self._on_watched(self.P.data + step - old)

        # The gap is Σ (e − log(1 + e)) over the eigenvalues e of E = M W − I.
        squares = radius = 0.0
        for part in row_slices(self.d, _CHUNK):
            E = M[part] @ W - sparse.eye_array(part.stop - part.start, self.d, k=part.start)
            squares, radius = squares + E.data @ E.data, max(radius, abs(E).sum(axis=1).max())
        radius = min(radius, np.sqrt(squares))
        gap = max(squares / (2 * (1 - radius)), EPS * self.d) if radius < 1 else np.inf
        return BlockSolution(M, W, gap)
