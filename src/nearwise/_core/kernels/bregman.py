"""ITML's cyclic projections (Davis, Kulis, Jain, Sra and Dhillon 2007, algorithm 1)."""

import numpy as np

from nearwise._core.kernels.jit import kernel


@kernel(fastmath=True)
def project(
    M: np.ndarray,
    X: np.ndarray,
    pairs: np.ndarray,
    signs: np.ndarray,
    softness: np.ndarray,
    bounds: np.ndarray,
    duals: np.ndarray,
) -> float:
    """Project `M` onto each pair's constraint in turn, and return the change of ``log det M``.

    A sign of +1 keeps the squared distance below its bound, and −1 above. `softness` is 1/γ.
    `M`, the slackened `bounds` and the `duals` are updated in place.
    """
    d = len(M)
    gap, mapped = np.empty(d), np.empty(d)
    log_det = 0.0
    for p in range(len(pairs)):
        a, b = X[pairs[p, 0]], X[pairs[p, 1]]
        for j in range(d):
            gap[j] = a[j] - b[j]
        square = 0.0
        for i in range(d):
            total = 0.0
            for j in range(d):
                total += M[i, j] * gap[j]
            mapped[i] = total
            square += total * gap[i]
        if square <= 0:
            continue
        step = min(duals[p], signs[p] * (1 / square - 1 / bounds[p]) / (1 + softness[p]))
        if step == 0:
            continue
        duals[p] -= step
        step *= signs[p]
        bounds[p] = 1 / (1 / bounds[p] + step * softness[p])
        log_det -= np.log(1 - step * square)
        step /= 1 - step * square
        for i in range(d):
            factor = step * mapped[i]
            for j in range(d):
                M[i, j] += factor * mapped[j]
    return log_det
