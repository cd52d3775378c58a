"""The graph of nearest rows, and the spectral embeddings in which its groups are round."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from nearwise._core.linalg import eigh_descending, unit_rows
from nearwise._core.nearest import nearest
from nearwise._solvers.grouping.hints import Hints, chance_together

# More neighbours hold a noisy group together, and fewer follow a thin or small one.
_NEIGHBORS = 10
# Up to this many rows for each eigenvector, a full decomposition is quicker than ARPACK.
_DENSE_ROWS_A_VECTOR = 8


class NeighborGraph:
    """Each row's `neighbors`, and the smoothest functions on the graph that they make."""

    def __init__(self, points: np.ndarray, n_vectors: int = 0) -> None:
        n = len(points)
        k = int(np.clip(n // 6, 1, _NEIGHBORS))  # In a tiny table, ten would reach other groups.
        self.neighbors = nearest(points, None, k).indices
        # Weights fall with rank and not with distance, so sparse regions count as dense ones do.
        weights = np.tile(1 / np.arange(2, k + 2), n)
        edges = sparse.csr_array((weights, self.neighbors.ravel(), np.arange(n + 1) * k), (n, n))
        self._edges = edges + edges.T
        self._roughness, self._vectors = _laplacian_eigenmap(self._edges, min(n_vectors, n))

    def local_means(self, values: np.ndarray, steps: int) -> np.ndarray:
        """For each row, the expected `values` at the end of a random walk of so many `steps`."""
        walk = sparse.diags_array(1 / self._edges.sum(axis=1)) @ self._edges
        for _ in range(steps):
            values = walk @ values
        return values

    def cut(self, labels: np.ndarray) -> float:
        """The share of edges that join different groups, over that share for random edges."""
        # The small extra share keeps a few outliers, which cost nothing to cut off, from winning.
        crossing = (labels[self.neighbors] != labels[:, None]).mean() + 0.002
        return float(crossing / max(1 - chance_together(labels), 1e-9))

    def normalized_cut(self, labels: np.ndarray) -> float:
        """Like `cut`, but the mean over groups, so that a small and ragged group counts fully."""
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        crossing = np.bincount(labels, (labels[self.neighbors] != labels[:, None]).mean(axis=1))
        return float(np.mean(crossing / sizes / np.maximum(1 - sizes / len(labels), 1e-9)))

    def embedding(self, n_groups: int) -> np.ndarray:
        """The embedding of Ng, Jordan and Weiss (2002): an eigenvector a group, on the sphere."""
        return np.asarray(unit_rows(self._vectors[:, :n_groups]))

    def steered(self, n_groups: int, hints: Hints, trust: float) -> np.ndarray:
        """An embedding that hints steer, each speaking for the rows that the graph joins it to.

        It starts from many more eigenvectors than groups, the smoother ones counting for more.
        Of their combinations it keeps those that vary most over all rows, and in which together-
        pairs agree and apart-pairs disagree. `trust`, from 0 to 1, is the hints' part in that.
        """
        roughness, vectors = self._roughness[1:], self._vectors[:, 1:]
        offset = roughness[min(n_groups, len(roughness)) - 1] / 2 + 1e-6
        points = unit_rows((vectors - vectors.mean(axis=0)) / np.sqrt(roughness + offset))
        gain = (1 - trust) * points.T @ points / len(points)
        for pairs, sign in ((hints.together, 1), (hints.apart, -1)):
            agreement = points[pairs[:, 0]].T @ points[pairs[:, 1]] / max(len(pairs), 1)
            gain += trust * sign * (agreement + agreement.T) / 2
        values, axes = eigh_descending(gain)
        kept = slice(max(n_groups - 1, 2))
        return np.asarray(unit_rows(points @ axes[:, kept] * np.maximum(values[kept], 0) ** 0.25))


def _laplacian_eigenmap(edges: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The normalised Laplacian's least eigenvalues, and its eigenvectors as functions of rows.

    scikit-learn's `spectral_embedding` gives no eigenvalues, and needs a connected graph.
    """
    n, degrees = edges.shape[0], edges.sum(axis=1)
    root = np.sqrt(degrees)
    walk = sparse.diags_array(1 / root) @ edges @ sparse.diags_array(1 / root)
    # Each connected component has an eigenvalue of zero, and ARPACK misses repeated eigenvalues.
    # So those vectors are written down, largest component first, and the rest are searched for.
    component = connected_components(edges, directed=False)[1]
    volumes = np.bincount(component, degrees)
    order = np.argsort(-volumes, kind="stable")
    known = sparse.csr_array((root / np.sqrt(volumes)[component], (np.arange(n), component)))
    values, vectors = np.ones(min(len(order), count)), known[:, order[:count]].toarray()
    if (missing := count - len(order)) > 0:

        def deflated(x: np.ndarray) -> np.ndarray:
            return np.asarray(walk @ x - 3 * vectors @ (vectors.T @ x))

        if n <= _DENSE_ROWS_A_VECTOR * count:
            more_values, more = eigh_descending(deflated(np.eye(n)))
        else:
            start = np.random.default_rng(0).normal(size=n)
            operator = LinearOperator((n, n), deflated, dtype=float)
            more_values, more = eigsh(operator, missing, which="LA", tol=1e-4, v0=start)
        best = np.argsort(-more_values)[:missing]
        values, vectors = np.r_[values, more_values[best]], np.c_[vectors, more[:, best]]
    vectors = vectors / root[:, None]
    return np.maximum(1 - values, 0), vectors / np.sqrt((vectors**2).mean(axis=0))
