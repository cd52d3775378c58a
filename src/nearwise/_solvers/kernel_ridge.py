"""Kernel ridge regression: the one solve behind AutoMetric's kernel models and the predictors."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from nearwise._core import cholesky
from nearwise._core.blocks import iter_blocks, row_slices
from nearwise._core.nearest import class_members

# Rounding can leave a kernel matrix with a small ridge indefinite, above all in float32. These
# are added to its diagonal in turn until it factorises. More of it smooths the fit more.
_JITTERS = (0, 1e-3, 1e-2, 1e-1, 1)
# The rows whose kernel values are held at once. More are faster, and take more memory.
_BLOCK_ROWS = 2000


class KernelRidgeSystem:
    """The linear system ``(K + diag(ridge)) α = Y``, factorised once for any number of solves.

    Parameters
    ----------
    kernel_matrix : callable
        Returns a new K, in float32 or float64, of which only the upper triangle is read. The
        factor overwrites K to save memory, so this is called again if jitter must be added.
    ridge : float or array of shape (n,)
        The regularisation, or each row's noise variance.
    """

    def __init__(self, kernel_matrix: Callable[[], np.ndarray], ridge: float | np.ndarray) -> None:
        for jitter in _JITTERS:
            K = kernel_matrix()
            K.flat[:: len(K) + 1] += ridge + jitter
            with suppress(np.linalg.LinAlgError):
                self._factor = cholesky.factorise(K)
                return
        raise ValueError("The distances between the rows overflowed. Rescale the features.")

    def solve(self, Y: np.ndarray) -> np.ndarray:
        """The dual coefficients α for the columns of `Y`, in the precision of K."""
        return cholesky.solve(self._factor, Y)

    def held_out_residuals(
        self, coefficients: np.ndarray, first: int = 0, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """The residuals of the rows from `first` on, each from a fit without that row.

        With `groups`, a code for each of those rows, the row's whole group is left out. Call
        this last, because it may overwrite the factor.
        """
        # For a set of rows g, the residuals are (A⁻¹)_gg⁻¹ α_g, where A = L Lᵀ is this system.
        # The trailing block of A⁻¹ depends on the trailing block of L alone, so a caller who puts
        # the held-out rows last pays for those rows only.
        inverse, alpha = cholesky.invert(self._factor[first:, first:]), coefficients[first:]
        residuals = alpha / np.einsum("ij,ij->j", inverse, inverse)[:, None]
        for members in class_members(groups) if groups is not None else ():
            if len(members) > 1:
                block = inverse[:, members].astype(np.float64)
                residuals[members] = np.linalg.solve(block.T @ block, alpha[members])
        return residuals


def nystroem_coefficients(
    kernel: Callable[[np.ndarray], np.ndarray],
    centres: np.ndarray,
    X: np.ndarray,
    Y: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """The α for which ``kernel(X) @ α`` fits `Y`, by Nyström's approximation.

    `kernel` gives the similarity of some rows to each of the `centres`. Memory grows with the
    centres and not with the rows. If every row is a centre, this is exact kernel ridge regression.
    """

    def sums(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        K = kernel(X[rows])
        return K.T @ K, K.T @ Y[rows]

    gram, moments = ridge * kernel(centres), np.zeros((len(centres), Y.shape[1]))
    for squares, products in iter_blocks(sums, row_slices(len(Y), _BLOCK_ROWS), None):
        gram += squares
        moments += products
    # Centres that nearly coincide would make the system singular without this small ridge.
    return KernelRidgeSystem(gram.copy, 1e-9 * gram.diagonal()).solve(moments)
