"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon 2007).

    minimise  D(M, I) + Σ γ_p D(ξ_p, bound_p),   D(a, b) = tr(a b⁻¹) − log det(a b⁻¹) − size
    with d²_p ≤ ξ_p for similar pairs, and d²_p ≥ ξ_p for dissimilar ones

For another prior, map the rows by its factor first. Both solvers return L.
"""

import numpy as np

from nearwise._core.blocks import row_slices
from nearwise._core.linalg import psd_factor
from nearwise._core.progress import Progress, silent
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.logdet import solve_logdet
from nearwise._solvers.result import Solution

# More pairs give steadier percentiles, and take longer.
_SAMPLED_PAIRS = 10_000
_PRODUCTS_PER_CALL = 10**8  # A compiled call cannot be interrupted, so each is kept short.


def squared_percentiles(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The paper's bounds: the 5th and 95th percentiles of squared distances, zeros aside."""
    pairs = rng.integers(len(X), size=(_SAMPLED_PAIRS, 2))
    # One pair that surely differs, for data in which nearly all rows are the same.
    pairs[0] = 0, np.abs(X - X[0]).sum(axis=1).argmax()
    squared = PairDistances(X, pairs).squared(np.ones(X.shape[1]))
    return np.percentile(squared[squared > 1e-20 * squared.max()], [5, 95])


def itml_by_projections(
    distances: PairDistances,
    signs: np.ndarray,
    bounds: np.ndarray,
    gamma: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """The paper's sweeps, until the duals change by under `tol` of their size. γ may be ∞."""
    from nearwise._core.kernels.bregman import project

    X, pairs = np.ascontiguousarray(distances.X), distances.pairs
    d = X.shape[1]
    M, log_det = np.eye(d), 0.0
    softness, slack, duals = 1 / gamma, bounds.copy(), np.zeros(len(pairs))
    cost = np.where(np.isfinite(gamma), gamma, 0.0)
    parts = row_slices(len(pairs), max(1, _PRODUCTS_PER_CALL // d**2))
    history, converged = [0.0], False
    while len(history) <= max_iter and not converged:
        before = duals.copy()
        for p in parts:
            log_det += project(M, X, pairs[p], signs[p], softness[p], slack[p], duals[p])
        ratio = slack / bounds
        history.append(float(np.trace(M) - log_det - d + cost @ (ratio - np.log(ratio) - 1)))
        if not np.isfinite(history[-1]):
            raise ValueError("No metric meets all of these constraints. Allow them some slack.")
        progress(len(history) - 1, history[-1])
        size = np.linalg.norm(duals) + np.linalg.norm(before)
        converged = bool(np.abs(duals - before).sum() <= tol * size)
    return Solution(psd_factor(M), history, converged, "tol" if converged else "max_iter")


def itml_by_descent(
    distances: PairDistances,
    signs: np.ndarray,
    bounds: np.ndarray,
    gamma: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """L-BFGS on the same problem. The best ξ is the bound, or the distance that breaks it."""

    def broken_bounds(squared: np.ndarray) -> tuple[float, np.ndarray]:
        ratio = squared / bounds
        ratio = np.where(signs * (ratio - 1) > 0, ratio, 1.0)
        return float(gamma @ (ratio - np.log(ratio) - 1)), gamma * (1 - 1 / ratio) / bounds

    start = np.eye(distances.X.shape[1])
    return solve_logdet(
        distances,
        broken_bounds,
        start,
        regularization=1.0,
        max_iter=max_iter,
        tol=tol,
        progress=progress,
    )
