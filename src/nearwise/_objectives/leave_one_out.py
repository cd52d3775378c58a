"""Two losses of kernel ridge regression that judge each row by the others, and their gradients."""

from typing import Any, NamedTuple

import numpy as np

from nearwise._core import cholesky
from nearwise._core.linalg import dense, squared_norms

_FARTHEST = 40.0  # exp is slow where it underflows.
_TINY = 1e-9  # Stands in for the error of a batch whose outputs are all equal.


class Kernel(NamedTuple):
    """How much two rows say about each other, by their distance.

    The similarity is ``exp(√rounding − √(sharpness · d² + rounding))``. With little rounding it
    has a cusp at zero, which suits rough targets. With more it is a bell, for smooth ones.
    """

    sharpness: float
    rounding: float
    noise: float  # The variance of a row's own chance deviation, where a similarity is at most 1.
    shared: float  # The variance of a deviation that the rows of one group have in common.

    def similarities(self, squared: np.ndarray) -> np.ndarray:
        """The similarities at some squared distances, which are overwritten."""
        squared *= self.sharpness
        squared += self.rounding
        np.minimum(np.sqrt(squared, out=squared), _FARTHEST, out=squared)
        return np.exp(np.subtract(self.rounding**0.5, squared, out=squared), out=squared)


class Gradient(NamedTuple):
    """The derivatives of a loss, which is a negative log-likelihood for each row."""

    error: float  # The mean squared error of rows that are left out, whichever the loss.
    squared: np.ndarray  # By each squared distance.
    kernel: np.ndarray  # By the logarithm of each of the kernel's fields.


def squared_distances(A: Any, B: Any) -> np.ndarray:
    """All squared distances between two sets of centred or sparse rows, in their own precision."""
    squared = dense(A @ B.T, A.dtype)
    squared *= -2
    squared += squared_norms(A)[:, None]
    squared += squared_norms(B)
    return np.maximum(squared, 0, out=squared)


def gradient(
    squared: np.ndarray,
    kernel: Kernel,
    outputs: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    marginal: bool,
) -> Gradient:
    """The gradient of one of two losses, for centred `outputs`.

    The first is half the logarithm of the error in predicting each row from all other groups.
    With ``P`` the inverse of the rows' covariance, the residuals of a group ``g`` are
    ``(P_gg)⁻¹ (P y)_g``, so one factorisation leaves out every group in turn. The second, if
    `marginal`, is a Gaussian process's marginal likelihood at the best overall scale.
    """
    K = kernel.similarities(squared.copy())
    slope = -K / (2 * np.sqrt(kernel.sharpness * squared + kernel.rounding))
    # The derivative by the rounding has a second term, from the constant that keeps K at most 1.
    by_rounding = slope + K / (2 * kernel.rounding**0.5)
    K.flat[:: len(K) + 1] += kernel.noise / weights
    if groups is not None:
        together = (groups[:, None] == groups).astype(K.dtype)
        K += kernel.shared * together
    P = _inverse(K)
    alpha = P @ outputs
    share = (weights / (weights.sum() * outputs.shape[1]))[:, None]
    if groups is None:
        residuals = alpha / P.diagonal()[:, None]
        pull = share * residuals / P.diagonal()[:, None]
    else:
        blocks = _inverse(P * together)
        residuals = blocks @ alpha
        pull = blocks @ (share * residuals)
    error = float(np.vdot(share * residuals, residuals))

    if marginal:
        scale = max(float(np.vdot(alpha, outputs)), _TINY)
        by_K = P / (2 * len(P)) - (alpha / (2 * scale)) @ alpha.T
    else:
        if groups is None:
            by_K = (P * np.vecdot(pull, residuals)) @ P
        else:
            by_K = P @ (together * (pull @ residuals.T)) @ P
        by_K -= (P @ pull) @ alpha.T
        by_K = (by_K + by_K.T) / (2 * max(error, _TINY))
    by_squared = kernel.sharpness * by_K * slope
    by_squared.flat[:: len(K) + 1] = 0
    by_kernel = [
        np.vdot(by_squared, squared),
        np.vdot(by_K, by_rounding) * kernel.rounding,
        (by_K.diagonal() / weights).sum() * kernel.noise,
        0.0 if groups is None else np.vdot(by_K, together) * kernel.shared,
    ]
    return Gradient(error, by_squared, np.array(by_kernel, float))


def _inverse(A: np.ndarray) -> np.ndarray:
    try:
        half = cholesky.invert(cholesky.factorise(A.copy()))
    except np.linalg.LinAlgError:  # Single precision could not tell near-equal rows apart.
        return np.linalg.pinv(A.astype(np.float64), 1e-7, hermitian=True).astype(A.dtype)
    return np.asarray(half.T @ half)
