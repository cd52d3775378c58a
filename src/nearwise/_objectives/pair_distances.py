"""Squared distances of listed pairs of rows under a linear map, and gradients through them."""

import numpy as np

from nearwise._core.linalg import aligned_zeros


def padded_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """Aligned zeros, with rows as wide as the kernels of `differences` need."""
    from nearwise._core.kernels.differences import LANES

    return aligned_zeros((n_rows, -(-n_columns // LANES) * LANES))


class PairDistances:
    """Maps the rows once for all pairs, so that a pair costs O(d) and not O(d²).

    Call `squared`, then `gradient` for the same map.
    """

    def __init__(self, X: np.ndarray, pairs: np.ndarray) -> None:
        self.X = X - X.mean(axis=0)
        self.pairs = np.array(pairs, dtype=np.intp, order="C")
        self.Z = self.forces = np.empty((0, 0))
        self._rank = -1

    def squared(self, L: np.ndarray) -> np.ndarray:
        """``‖L (x_i − x_j)‖²`` of each pair. A 1-D `L` is a diagonal."""
        from nearwise._core.kernels.differences import pair_squares

        if len(L) != self._rank:
            self._rank = len(L)
            self.Z, self.forces = (padded_zeros(len(self.X), len(L)) for _ in range(2))
        apply = np.multiply if L.ndim == 1 else np.matmul
        apply(self.X, L.T, out=self.Z[:, : len(L)])
        self._diagonal = L.ndim == 1
        self.forces.fill(0)
        out = np.empty(len(self.pairs))
        pair_squares(self.Z, self.pairs, out)
        return out

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """The gradient of the weighted sum of `squared`, with any `forces` added since."""
        from nearwise._core.kernels.differences import pair_forces

        pair_forces(self.Z, self.pairs, weights, self.forces)
        forces = self.forces[:, : self._rank]
        return 2 * (np.einsum("ij,ij->j", forces, self.X) if self._diagonal else forces.T @ self.X)

    def scatter(self, weights: np.ndarray) -> np.ndarray:
        """``Σ w (x_i − x_j)(x_i − x_j)ᵀ``."""
        from nearwise._core.kernels.differences import pair_forces

        n, d = self.X.shape
        rows, forces = padded_zeros(n, d), padded_zeros(n, d)
        rows[:, :d] = self.X
        pair_forces(rows, self.pairs, weights, forces)
        total = forces[:, :d].T @ self.X
        return (total + total.T) / 2


def compared_pairs(quadruplets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of some quadruplets, and which is each one's near and far pair."""
    ends = np.sort(quadruplets.reshape(-1, 2), axis=1).astype(np.int64)
    n = int(ends.max()) + 1
    keys, which = np.unique(ends[:, 0] * n + ends[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, n)), which[0::2].copy(), which[1::2].copy()
