"""The directions in which a kernel model's predictions change.

The mean outer product of a predictor's gradients is a metric (Trivedi et al. 2014; Radhakrishnan
et al. 2024). Unlike a scatter of neighbours, it ignores directions in which rows differ but
their labels do not.
"""

import numpy as np

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.linalg import eigh_descending, squared_norms
from nearwise._solvers.kernel_ridge import KernelRidgeSystem

# A larger ridge gives smoother gradients, which ignore more noise and more fine structure.
_RIDGE = 0.1
# The n × n matrices are worked on in this many strips of rows. The count is fixed so that the
# result is the same on any number of threads, and it bounds the threads that can help.
_STRIPS = 4


def gradient_axes(Z: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenpairs of ``Σ_i J_iᵀ J_i``, for the Jacobians of a Laplace kernel ridge fit to `Y`.

    It holds n × n, so pass a sample of a large set.
    """
    n, norms = len(Z), squared_norms(Z)
    strips = row_slices(n, -(-n // _STRIPS))
    # slope[i, j] is kernel[i, j] / distance[i, j]. The gradient of the kernel at row i is that
    # multiple of (Z[j] − Z[i]), up to a constant. The array holds the distances at first.
    kernel, slope = np.empty((n, n), Z.dtype), np.empty((n, n), Z.dtype)

    def measure(rows: slice) -> float:
        distances = np.matmul(-2 * Z[rows], Z.T, out=slope[rows])
        lengths = norms + norms[rows, None]
        distances += lengths
        # The kernel has a cusp at distance zero, where a row or its copy gives no direction.
        distances[distances < 100 * np.finfo(Z.dtype).eps * lengths] = 0
        return float(np.sqrt(distances, out=distances).sum())

    def weigh(rows: slice) -> None:
        distances = slope[rows]
        np.exp(distances * (-1 / bandwidth), out=kernel[rows])
        np.divide(kernel[rows], distances, out=distances, where=distances > 0)

    bandwidth = sum(map_blocks(measure, strips, None)) / n**2 or 1.0
    map_blocks(weigh, strips, None)
    dual = KernelRidgeSystem(kernel.copy, _RIDGE).solve(Y - Y.mean(axis=0))
    if dual.shape[1] * Z.shape[1] > n:
        M = _sum_by_outputs(Z, slope, dual, strips)
    else:
        M = _sum_by_rows(Z, slope, dual, strips)
    values, vectors = eigh_descending(M.astype(np.float64))
    return np.maximum(values, 0), vectors


def _sum_by_rows(
    Z: np.ndarray, slope: np.ndarray, dual: np.ndarray, strips: list[slice]
) -> np.ndarray:
    """``Σ_i J_iᵀ J_i``, from each row's Jacobian."""
    n, d = Z.shape
    weighted = (dual[:, :, None] * Z[:, None]).reshape(n, -1)

    def part(rows: slice) -> np.ndarray:
        own = slope[rows] @ dual
        J = (slope[rows] @ weighted).reshape(len(own), -1, d) - own[:, :, None] * Z[rows, None]
        J = J.reshape(-1, d)
        return J.T @ J

    return np.sum(map_blocks(part, strips, None), axis=0)


def _sum_by_outputs(
    Z: np.ndarray, slope: np.ndarray, dual: np.ndarray, strips: list[slice]
) -> np.ndarray:
    """The same sum, taken over the outputs first, which is cheaper when they are many."""
    own = slope @ dual

    def part(rows: slice) -> np.ndarray:
        # The whole is symmetric, so a strip takes only its columns from the diagonal onward.
        later, width = slice(rows.start, None), rows.stop - rows.start
        inner = (slope[:, rows].T @ slope[:, later]) * (dual[rows] @ dual[later].T)
        inner[:, :width] /= 2
        cross = slope[rows] * (own[rows] @ dual.T)
        return Z[rows].T @ (inner @ Z[later] - cross @ Z)

    half = np.sum(map_blocks(part, strips, None), axis=0)
    return half + half.T + Z.T @ (squared_norms(own)[:, None] * Z)
