"""Least squared-residual metric learning (Liu, Guo, Zhang, Jojic and Wang 2012).

    minimise  Σ w · max(d(a, b) − d(c, d), 0)² + tr M − log det M − size

For another prior, map the rows by its factor first.
"""

import numpy as np

from nearwise._core.progress import Progress, silent
from nearwise._objectives.pair_distances import PairDistances, compared_pairs
from nearwise._solvers.logdet import solve_logdet
from nearwise._solvers.result import Solution


def solve_lsml(
    X: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """The map L under which the comparisons, as rows of indices into `X`, are least broken."""
    pairs, near, far = compared_pairs(quadruplets)

    def residuals(squared: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = np.sqrt(squared)
        excess = np.maximum(lengths[near] - lengths[far], 0)
        force = weights * excess
        net = np.bincount(near, force, len(pairs)) - np.bincount(far, force, len(pairs))
        return float(force @ excess), np.divide(net, lengths, out=net, where=lengths > 0)

    return solve_logdet(
        PairDistances(X, pairs),
        residuals,
        np.eye(X.shape[1]),
        regularization=1.0,
        max_iter=max_iter,
        tol=tol,
        progress=progress,
    )
