"""A loss on pair distances, plus the LogDet divergence of the metric from the identity.

ITML, LSML and regularised MMC are all of this form, once the rows are mapped by the prior. Each
is convex in M, and a square invertible L adds no other local minimum.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from nearwise._core.progress import Progress, silent
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.descent import descend
from nearwise._solvers.result import Solution

PairLoss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the pairs' squared distances to the loss, and its derivative by each."""


def divergence(L: np.ndarray) -> tuple[float, np.ndarray]:
    """``tr M − log det M − d`` for ``M = LᵀL``, and its gradient. A 1-D `L` is a diagonal."""
    if L.ndim == 1:
        pivots, inverse = L, 1 / L
    else:
        factors, swaps, _ = lapack.dgetrf(L.T)
        pivots, inverse = np.diag(factors), lapack.dgetri(factors, swaps)[0]
    return float(np.vdot(L, L) - 2 * np.log(np.abs(pivots)).sum() - len(L)), 2 * (L - inverse)


def solve_logdet(
    distances: PairDistances,
    pair_loss: PairLoss,
    start: np.ndarray,
    *,
    regularization: float,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``pair_loss(d²) + regularization · divergence(L)``."""
    latest = start

    def objective(L: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        latest = L
        # A singular trial point gives an infinite loss, from which the line search backs away.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            value, slopes = pair_loss(distances.squared(L))
            penalty, pull = divergence(L)
            gradient = distances.gradient(slopes) + regularization * pull
        return value + regularization * penalty, gradient

    def relative(gradient: np.ndarray) -> np.ndarray:
        # Steps of the form A·L: the barrier's Hessian is then the same at every L.
        gradient = gradient / (4 * regularization)
        return gradient * latest**2 if start.ndim == 1 else gradient @ latest.T @ latest

    return descend(
        objective, start, max_iter=max_iter, tol=tol, precondition=relative, progress=progress
    )
