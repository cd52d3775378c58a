"""How well each column alone tells like rows from unlike ones."""

from typing import Any

import numpy as np

from nearwise._core.blocks import block_rows, row_slices
from nearwise._core.checks import Features


def column_relevance(
    explained: np.ndarray, chance: float, noise: float, floor: float = 0.02
) -> np.ndarray:
    """Positive weights with a mean of 1, from the share of each column's variance explained.

    For a useless column that share is about `chance`, give or take `noise`. Every column gets
    `floor` times the mean weight: one that says nothing alone may still cancel another's noise.
    """
    explained = np.clip(explained, 0, 1)
    # The 1.02 keeps the odds finite for a column that the classes explain entirely.
    odds = np.maximum(explained - chance, 0) / (1.02 - explained)
    odds += floor * odds.mean() + 0.3 * noise
    return odds / odds.mean()


def differences(X: Features, pairs: np.ndarray) -> Any:
    """``x_i − x_j`` for each pair, in float64; sparse if X is."""
    return X[pairs[:, 0]].astype(np.float64) - X[pairs[:, 1]].astype(np.float64)


def mean_squares(X: Features, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's weighted mean squared difference over the pairs; 0 if there are none."""
    total = np.zeros(X.shape[1])
    for part in row_slices(len(pairs), block_rows(X.size // X.shape[0])):
        total += weights[part] @ differences(X, pairs[part]) ** 2
    return total / (weights.sum() or 1)
