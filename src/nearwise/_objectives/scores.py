"""Scores of rows that are already in a metric's space."""

from typing import Any

import numpy as np

from nearwise._core.blocks import block_rows, row_slices
from nearwise._core.checks import Features
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import squared_norms
from nearwise._core.nearest import nearest, neighbor_means
from nearwise.constraints._convert import as_quadruplets
from nearwise.constraints._tuples import Pairs, Tuples


def pair_distances(Z: Features, pairs: np.ndarray) -> np.ndarray:
    """The Euclidean distance within each pair of rows."""
    squared = np.empty(len(pairs))
    for part in row_slices(len(pairs), block_rows(Z.shape[1])):
        first, second = (Z[rows].astype(np.float64, copy=False) for rows in pairs[part].T)
        squared[part] = squared_norms(first - second)
    return np.sqrt(squared)


def margins(Z: Features, tuples: Tuples) -> np.ndarray:
    """The far pair's distance less the near pair's: positive where a comparison holds."""
    tuples._check_rows(Z.shape[0])
    indices = as_quadruplets(tuples).indices
    return pair_distances(Z, indices[:, 2:]) - pair_distances(Z, indices[:, :2])


def tuple_score(Z: Features, tuples: Tuples) -> float:
    """Weighted pair AUC, or the weighted share of comparisons that hold. Ties count half."""
    tuples._check_rows(Z.shape[0])
    remedy = "If folds of rows left too few, split with nearwise.constraints.split_tuples."
    if not isinstance(tuples, Pairs):
        if not tuples.weights.any():
            raise ValueError(f"There are no tuples to score. {remedy}")
        return float(np.average((np.sign(margins(Z, tuples)) + 1) / 2, weights=tuples.weights))
    if not (tuples.similar_weights.any() and tuples.dissimilar_weights.any()):
        raise ValueError(f"Pair AUC needs both similar and dissimilar pairs. {remedy}")
    from sklearn.metrics import roc_auc_score

    closeness = -pair_distances(Z, tuples.indices)
    return float(roc_auc_score(tuples.is_similar, closeness, sample_weight=tuples.weights))


def default_score(Z: Features, y: Any, *, regression: bool) -> float:
    """The score that `MetricLearner.score` describes."""
    if isinstance(y, Tuples):
        return tuple_score(Z, y)
    y = as_column(y, Z.shape[0])
    if len(y) < 2:
        raise ValueError("A score needs at least two rows, so that each has a neighbour.")
    if regression:
        from sklearn.metrics import r2_score

        y = y.astype(np.float64)
        return float(r2_score(y, neighbor_means(Z, None, y, 5)))
    labels = encode(y)[1]
    return float(np.mean(labels[nearest(Z, None, 1).indices[:, 0]] == labels))
