"""Where the softmax learners start: a frame of directions, and the kernel's bandwidth.

The default start is made in four steps:

1. Weight each column by the share of its variance that the classes explain.
2. Given at least two rows for each column, refine those weights as a diagonal metric.
3. Whiten the differences between near classmates, and stretch the directions in which near rows
   of other classes differ most.
4. Scale so that d² typically grows by 2 from a row's first neighbour to its tenth. From pairs,
   the scale is fitted.

Frames hold one direction a row, strongest first. The constants were chosen on inner splits of the
benchmark's training rows, where accuracy is flat around them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.linalg import (
    EPS,
    column_moments,
    fix_signs,
    pair_scatter,
    principal_axes,
    ratio,
)
from nearwise._core.nearest import class_neighbors, nearest
from nearwise._objectives.relevance import column_relevance, mean_squares
from nearwise._objectives.softmax import Objective
from nearwise._solvers.softmax import fit_weights
from nearwise._solvers.whitening import discriminants

Weighted = tuple[np.ndarray, np.ndarray]  # Pairs, and their weights.

_EXACT_AXES = 1500  # Above this many rows and columns, a randomised SVD is much quicker.
# The neighbours in a local scatter. More give a steadier estimate that is less local.
_NEIGHBORS = 5
# The rows whose neighbours set a bandwidth. More give a steadier one, and take longer.
_PROBES = 512


def leading_axes(Z: np.ndarray, most: int | None, offset: np.ndarray | None = None) -> np.ndarray:
    """Up to `most` principal axes of Z or, given an `offset`, of the uncentred Z + offset."""
    mean = Z.mean(axis=0)
    if most is not None and min(Z.shape) > max(_EXACT_AXES, 4 * most):
        from sklearn.utils.extmath import randomized_svd

        _, singular, axes = randomized_svd(Z - mean, most + 1, n_iter=3, random_state=0)
    else:
        values, vectors = principal_axes(Z - mean)
        singular, axes = np.sqrt(values), vectors.T
    if offset is not None:
        # Squaring a large offset would drown the other eigenvalues, so it joins in an SVD.
        stacked = np.vstack([np.sqrt(len(Z)) * (mean + offset), singular[:, None] * axes])
        _, singular, axes = np.linalg.svd(stacked, full_matrices=False)
    kept = singular > singular[0] * 100 * EPS
    return fix_signs(axes[kept][:most])


def class_weights(Z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A weight for each column, from the share of its variance that the classes explain."""
    n = len(Z)
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centred = Z - Z.mean(axis=0)
    sums = sparse.csr_array((np.ones(n), (labels, np.arange(n)))) @ centred
    explained = ratio((1 / counts) @ sums**2, np.einsum("ij,ij->j", centred, centred))
    chance = max(len(counts) - 1, 1) / n
    return _column_weights(explained, chance)


def contrast_weights(Z: np.ndarray, similar: Weighted, dissimilar: Weighted) -> np.ndarray:
    """The same, from how much less similar pairs differ than dissimilar ones."""
    near, far = (mean_squares(Z, *kind) for kind in (similar, dissimilar))
    # A ratio of two variances is far noisier than a share of explained variance.
    chance = min(min(len(Z), len(similar[0]), len(dissimilar[0])) ** -0.5, 0.5)
    return _column_weights(1 - ratio(near, far, 1.0), chance)


def relevance(objective: Objective, variances: np.ndarray) -> np.ndarray:
    """A further factor for each column, from a few steps on a diagonal metric.

    It finds columns that matter only together, and drops noise that a full metric would fit.
    """
    gamma = fit_weights(objective, variances, regularization=0.2, max_iter=20, tol=3e-4).x
    return np.sqrt(gamma / (gamma.mean() or 1.0) + 0.02)


def class_frame(T: np.ndarray, labels: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """Directions that tell each row's nearest classmates from its nearest rows of other classes."""
    rounded = (T - T.mean(axis=0)).astype(np.float32)
    same, other = class_neighbors(rounded, labels, _NEIGHBORS, _NEIGHBORS, n_jobs=n_jobs)
    within, between = (pair_scatter(T, p) / max(len(p), 1) for p in (same.pairs(), other.pairs()))
    return _frame(within, between, len(T))


def pair_frame(T: np.ndarray, similar: Weighted, dissimilar: Weighted) -> np.ndarray:
    """Directions that tell similar pairs from dissimilar ones."""
    within, between = (pair_scatter(T, pairs, w / w.sum()) for pairs, w in (similar, dissimilar))
    return _frame(within, between, min(len(T), len(similar[0]), len(dissimilar[0])))


def _column_weights(explained: np.ndarray, chance: float) -> np.ndarray:
    return np.sqrt(column_relevance(explained, chance, noise=chance, floor=0.5))


def _frame(within: np.ndarray, between: np.ndarray, n: int) -> np.ndarray:
    """The discriminants, mildly stretched by their gains. Fewer rows `n` get a larger ridge."""
    gains, axes = discriminants(within, between, 0.05 + len(within) / n)
    return fix_signs(axes) * np.maximum(gains / gains[0], 1e-4)[:, None] ** 0.25


def neighbor_gap(Z: Any, n_jobs: int | None = None, probes: int = _PROBES) -> float:
    """How much farther, in d², a typical row's tenth neighbour is than its first.

    A kernel of about this width weighs several neighbours, in any number of dimensions.
    """
    n = Z.shape[0]
    squared = nearest(Z[:: -(-n // probes)], Z, min(n, 11), n_jobs=n_jobs).squared
    total = float(column_moments(Z, n_jobs).squares.sum() / n)
    return typical_gap(squared[:, -1] - squared[:, min(n - 1, 1)], total)


def typical_gap(gaps: np.ndarray, total: float) -> float:
    """The mean of such gaps, less the extreme ones, among rows with this `total` variance."""
    gaps = gaps[gaps > 1e-13 * total]  # Copies of one row say nothing about the scale.
    if len(gaps) == 0:
        return total / 4 or 1.0
    return float(np.minimum(gaps, 5 * np.median(gaps)).mean())


def best_sharpness(loss: Callable[[float], float]) -> float:
    """The power of two from 1/16 to 4 with the least `loss`, walking downhill from one.

    The limit matters on separable data, where a sharper kernel always fits better.
    """
    best, lowest = 1.0, loss(1.0)
    for factor in (0.5, 2.0):
        while 1 / 16 <= best * factor <= 4 and (value := loss(best * factor)) < lowest:
            best, lowest = best * factor, value
        if best != 1:
            break
    return best
