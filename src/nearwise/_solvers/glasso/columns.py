"""Correlations of a data matrix's columns, a tile or an entry at a time."""

import numpy as np
from scipy import sparse

from nearwise._core.blocks import iter_blocks, row_slices
from nearwise._core.checks import Features
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits

# The side of a tile of correlations. A larger one multiplies faster, and takes more memory.
_TILE = 1024


class ColumnCorrelations:
    """The correlation matrix ``rows rowsᵀ − offset offsetᵀ``; sparse rows stay uncentred."""

    def __init__(self, rows: Features, offset: np.ndarray) -> None:
        self.rows, self.offset = rows, offset

    @classmethod
    def of(cls, X: Features, mean: np.ndarray, spread: np.ndarray) -> "ColumnCorrelations":
        """From dense or CSR data and each column's mean and standard deviation."""
        factor = 1 / (spread * np.sqrt(X.shape[0]))
        if sparse.issparse(X):
            # A column whose offset dwarfs its spread has no zeros, and is centred as it stands.
            origin = mean * (np.abs(mean) * factor > 2)
            values = (X.data - origin[X.indices]) * factor[X.indices]
            scaled = sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
            return cls(sparse.csr_array(scaled.T), (mean - origin) / spread)
        rows = np.subtract(X.T, mean[:, None], order="C")
        rows *= factor[:, None]
        return cls(rows, np.zeros(len(mean)))

    def take(self, members: np.ndarray) -> "ColumnCorrelations":
        return ColumnCorrelations(self.rows[members], self.offset[members])

    def matrix(self) -> np.ndarray:
        R = dense(self.rows @ self.rows.T) - np.outer(self.offset, self.offset)
        np.fill_diagonal(R, 1)
        return R

    def entries(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        values = -self.offset[i] * self.offset[j]
        for part in row_slices(len(i), max(1, 2**18 * len(self.offset) // self.rows.size)):
            a, b = self.rows[i[part]], self.rows[j[part]]
            values[part] += (
                (a * b).sum(axis=1) if sparse.issparse(a) else np.einsum("ij,ij->i", a, b)
            )
        return values

    def above(self, reach: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Every i < j with ``|R_ij| > reach_i reach_j``, and perhaps some within rounding of it."""
        d, n = self.rows.shape
        is_sparse = sparse.issparse(self.rows)
        scaled = sparse.diags_array(1 / reach) @ self.rows
        # float32 halves the work, where its worst rounding error is small beside the threshold.
        error = (n + 2) * 2.0**-24 / reach.min() ** 2
        if is_sparse or error > 0.01:
            error = 1e-9
        else:
            scaled = scaled.astype(np.float32)
        offset, parts = self.offset / reach, row_slices(d, _TILE)
        right = [sparse.csr_array(scaled[p].T) if is_sparse else scaled[p].T for p in parts]

        def search(block: int) -> np.ndarray:
            rows, found = parts[block], []
            left = scaled[rows]
            for columns, transposed in zip(parts[block:], right[block:], strict=True):
                tile = left @ transposed
                if is_sparse:
                    tile = tile.toarray() - np.outer(offset[rows], offset[columns])
                hits = np.flatnonzero(np.abs(tile, out=tile) > 1 - error)
                i, j = np.divmod(hits, tile.shape[1])
                i, j = i + rows.start, j + columns.start
                found.append(np.array([i, j], np.int32)[:, i < j])
            return np.concatenate(found, axis=1)

        pairs, count = [], 0
        for found in iter_blocks(search, range(len(parts)), n_jobs):
            pairs.append(found)
            count += found.shape[1]
            ensure_fits(100 * count, f"A graph of over {count:,} correlated pairs", "Raise alpha.")
        first, second = np.concatenate(pairs, axis=1)
        return first, second
