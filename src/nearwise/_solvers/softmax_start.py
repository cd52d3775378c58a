"""Where the softmax learners start: a frame of directions, and the kernel's bandwidth.

Frames hold one direction a row, strongest first. The constants were chosen on inner splits of the
benchmark's training rows, where accuracy is flat around them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._blocks import block_rows, row_slices
from nearwise._linalg import (
    EPS,
    column_moments,
    eigh_descending,
    fix_signs,
    pair_scatter,
    principal_axes,
)
from nearwise._nearest import class_neighbors, nearest

_EXACT_AXES = 1500  # Above this many rows and columns, a randomised SVD is much quicker.
_NEIGHBORS = 5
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


def class_frame(
    Z: np.ndarray, labels: np.ndarray, pool: np.ndarray, most: int, n_jobs: int | None = None
) -> np.ndarray:
    """Discriminant directions of nearby rows, within the leading axes of the rows `pool`."""
    n = len(Z)
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centred = Z - Z.mean(axis=0)
    sums = sparse.csr_array((np.ones(n), (labels, np.arange(n)))) @ centred
    total = np.einsum("ij,ij->j", centred, centred)
    explained = _ratio((1 / counts) @ sums**2, total, 0.0)
    chance = max(len(counts) - 1, 1) / n
    axes = _weighted_axes(pool, (explained - chance) / (1 - chance), chance, most)
    T = centred @ axes.T
    same, other = class_neighbors(
        T.astype(np.float32), labels, _NEIGHBORS, _NEIGHBORS, n_jobs=n_jobs
    )
    within, between = (pair_scatter(T, p) / max(len(p), 1) for p in (same.pairs(), other.pairs()))
    return _discriminants(within, between, n) @ axes


def pair_frame(
    Z: np.ndarray,
    similar: tuple[np.ndarray, np.ndarray],
    dissimilar: tuple[np.ndarray, np.ndarray],
    pool: np.ndarray,
    most: int,
) -> np.ndarray:
    """The same from (pairs, weights) of each kind."""
    kinds = [(pairs, weights / weights.sum()) for pairs, weights in (similar, dissimilar)]
    near, far = (_mean_squares(Z, *kind) for kind in kinds)
    n = min(len(Z), len(similar[0]), len(dissimilar[0]))
    # A ratio of two variances is far noisier than a share of explained variance.
    chance = min(1 / np.sqrt(n), 0.5)
    axes = _weighted_axes(pool, 1 - _ratio(near, far, 1.0) - chance, chance, most)
    T = Z @ axes.T
    within, between = (pair_scatter(T, *kind) for kind in kinds)
    return _discriminants(within, between, n) @ axes


def _ratio(a: np.ndarray, b: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(a, b, out=np.full(len(a), otherwise), where=b > 0)


def _mean_squares(Z: np.ndarray, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros(Z.shape[1])
    for part in row_slices(len(pairs), block_rows(Z.shape[1])):
        total += weights[part] @ (Z[pairs[part, 0]] - Z[pairs[part, 1]]) ** 2
    return total


def _weighted_axes(pool: np.ndarray, explained: np.ndarray, chance: float, most: int) -> np.ndarray:
    """Principal axes after each column is weighted by the share of it that the classes explain."""
    share = np.clip(explained, 0, 1)
    odds = share / (1.02 - share)
    # No column is silenced: one with equal class means can still matter along with others.
    weights = np.sqrt(odds + 0.5 * odds.mean() + chance / 3)
    return leading_axes(pool * weights, most) * weights


def _discriminants(within: np.ndarray, between: np.ndarray, n: int) -> np.ndarray:
    """Whiten the shrunk `within`, then stretch the directions in which `between` is large."""
    d = len(within)
    level = (np.trace(within) + 1e-6 * np.trace(between)) / d or 1.0
    values, vectors = eigh_descending(within)
    whiten = vectors / np.sqrt(np.maximum(values, 0) + (0.05 + d / n) * level)
    gains, axes = eigh_descending(whiten.T @ between @ whiten)
    gains = np.maximum(gains / (gains[0] or 1.0), 1e-4)
    return fix_signs((whiten @ axes).T) * gains[:, None] ** 0.25


def neighbor_gap(Z: Any, n_jobs: int | None = None) -> float:
    """How much farther, in d², a typical row's tenth neighbour is than its first.

    A kernel of about this width weighs several neighbours, in any number of dimensions.
    """
    n = Z.shape[0]
    squared = nearest(Z[:: -(-n // _PROBES)], Z, min(n, 11), n_jobs=n_jobs).squared
    total = float(column_moments(Z, n_jobs).squares.sum() / n)
    gaps = squared[:, -1] - squared[:, min(n - 1, 1)]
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
