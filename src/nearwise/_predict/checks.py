"""Checking what a predictor is given to learn from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, Features, as_matrix, check_finite
from nearwise._core.labels import as_column, encode
from nearwise.tables._target import Target


def check_labels(target: Target, used: np.ndarray) -> None:
    """Refuse labels from which nothing can be predicted, among the rows that are `used`."""
    if (count := used.sum()) < 2:
        rows = "1 sample" if count else "no rows (0 samples)"
        raise ValueError(f"X has {rows} to learn from, and a predictor needs at least two.")
    values = target.values[used]
    if target.regression:
        check_finite(np.where(used, target.values, 0)[:, None], "y", largest=LARGEST_SQUARABLE)
    elif values.min() == values.max():
        raise ValueError("y has only one class, and a classifier needs at least two.")
    elif len(np.unique(values)) == count > 20:
        raise ValueError(
            f"y has {count:,} values in as many rows, so it looks like ids or a quantity, and not "
            "like classes. For a quantity, use NeighborRegressor."
        )


def as_features(X: Features, names: Sequence[str] | None = None) -> Features:
    """A matrix to learn from, in memory."""
    features = as_matrix(X, finite=False)
    check_finite(features, "X", names, largest=LARGEST_SQUARABLE)
    if features.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={features.shape}) while a minimum of 1 is required."
        )
    return features.astype(np.float64)


def as_weights(sample_weight: Any, target: Target) -> np.ndarray:
    """Each row's weight, which is zero if it has no label."""
    if sample_weight is None:
        return target.known.astype(np.float64)
    weights = as_column(sample_weight, len(target), "sample_weight").astype(np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    if not (weights * target.known).any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    # A row that weighs next to nothing would only overflow its noise.
    return np.where(weights > 1e-12 * weights.max(), weights, 0) * target.known


def as_groups(groups: Any, used: np.ndarray) -> np.ndarray | None:
    """A number for the group of each row that is `used`, and −1 for the others."""
    if groups is None:
        return None
    codes = np.full(len(used), -1)
    names, codes[used] = encode(as_column(groups, len(used), "groups")[used], "groups")
    if len(names) < 2:
        raise ValueError("groups has one group, so no row can be held out. Give at least two.")
    return codes


def as_quantities(y: np.ndarray) -> np.ndarray:
    """Labels as numbers."""
    try:
        return y.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            "y must hold a number for every row. For classes, use NeighborClassifier."
        ) from None
