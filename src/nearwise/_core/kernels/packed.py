"""Rows packed as int16, which a query reads in half the time of float32.

Each row is a multiple of its own step, which follows from its squared length. The rows lie in
panels of shape (n_features, `PANEL`), so a product reads memory in order and sums whole vectors.
"""

import numpy as np

from nearwise._core.kernels.jit import kernel

PANEL = 256
STEPS = 32_000  # A row's length in steps. It leaves room below 2**15 for the length's own error.


@kernel(inline="always")
def _step(norm: float) -> np.float32:
    return np.sqrt(norm + np.float32(1e-30)) * np.float32(1 / STEPS)


@kernel
def pack(rows: np.ndarray, norms: np.ndarray, panels: np.ndarray) -> None:
    """Round float32 rows into `panels`. A row whose squared length is NaN is left out."""
    for j in range(len(rows)):
        if not np.isnan(norms[j]):
            per_unit = 1 / np.float64(_step(norms[j]))
            for f in range(rows.shape[1]):
                panels[j // PANEL, f, j % PANEL] = np.rint(rows[j, f] * per_unit)


@kernel
def unpack(panels: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """The rows in float32, with one in each column."""
    columns = np.empty((panels.shape[1], len(norms)), np.float32)
    steps = np.empty(PANEL, np.float32)
    for p in range(len(panels)):
        first, width = np.uint64(p * PANEL), np.uint64(min(PANEL, len(norms) - p * PANEL))
        for j in range(width):
            steps[j] = _step(norms[first + j])
        for f in range(panels.shape[1]):
            for j in range(width):
                columns[f, first + j] = np.float32(panels[p, f, j]) * steps[j]
    return columns


@kernel(fastmath={"contract"})
def multiply(queries: np.ndarray, panels: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """``queries @ unpack(panels, norms)``, which for a few queries is quicker done directly."""
    products = np.empty((len(queries), len(norms)), np.float32)
    sums = np.empty(PANEL, np.float32)
    for p in range(len(panels)):
        first, width = np.uint64(p * PANEL), np.uint64(min(PANEL, len(norms) - p * PANEL))
        for i in range(len(queries)):
            for j in range(PANEL):
                sums[j] = 0
            for f in range(panels.shape[1]):
                weight = queries[i, f]
                for j in range(PANEL):
                    sums[j] += weight * np.float32(panels[p, f, j])
            for j in range(width):
                products[i, first + j] = sums[j] * _step(norms[first + j])
    return products
