"""The directions in which a kernel model's predictions change.

The mean outer product of a predictor's gradients is a metric (Trivedi et al. 2014; Radhakrishnan
et al. 2024). Unlike a scatter of neighbours, it ignores directions in which rows differ but
their labels do not.
"""

import numpy as np
from scipy import linalg

from nearwise._core.linalg import eigh_descending, squared_norms

_RIDGE = 0.1


def gradient_axes(Z: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenpairs of ``Σ_i J_iᵀ J_i``, for the Jacobians of a Laplace kernel ridge fit to `Y`.

    It holds n × n, so pass a sample of a large set.
    """
    n, norms = len(Z), squared_norms(Z)
    D = Z @ (-2 * Z.T)
    D += norms
    D += norms[:, None]
    # The kernel has a cusp at distance zero, where a row or its copy gives no direction.
    D[100 * np.finfo(Z.dtype).eps * (norms + norms[:, None]) > D] = 0
    np.sqrt(D, out=D)
    K = np.exp(D * (-1 / (D.mean() or 1)))
    slope = np.divide(K, D, out=D, where=D > 0)
    K.flat[:: n + 1] += _RIDGE
    factor = linalg.cho_factor(K.T, overwrite_a=True, check_finite=False)
    dual = linalg.cho_solve(factor, (Y - Y.mean(axis=0)).astype(Z.dtype), check_finite=False)
    own = slope @ dual
    if dual.shape[1] * Z.shape[1] > n:
        # With many outputs, summing over them first is the cheaper order.
        cross = slope * (own @ dual.T)
        inner = (slope.T @ slope) * (dual @ dual.T) - cross - cross.T
        M = Z.T @ (inner @ Z + squared_norms(own)[:, None] * Z)
    else:
        J = (slope @ (dual[:, :, None] * Z[:, None]).reshape(n, -1)).reshape(n, -1, Z.shape[1])
        J = (J - own[:, :, None] * Z[:, None]).reshape(-1, Z.shape[1])
        M = J.T @ J
    values, vectors = eigh_descending(M.astype(np.float64))
    return np.maximum(values, 0), vectors
