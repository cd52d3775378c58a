"""Checking what a predictor is given to learn from."""

from typing import Any

import numpy as np

from nearwise._core.checks import LARGEST_SQUARABLE, as_matrix, check_finite
from nearwise._core.labels import as_column, encode
from nearwise._core.notes import note
from nearwise._learners.shared.base import MetricLearner
from nearwise._metric.value import Metric
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables._text import listed
from nearwise.tables.kinds.measured import ordinary_range


def check_settings(X: Table | Matrix, metric: Any, encoder: Any) -> None:
    """Refuse a `metric` or an `encoder` that cannot be used."""
    if not isinstance(metric, Metric | MetricLearner | None):
        raise ValueError(
            f"metric must be None, a Metric or one of nearwise's learners; got {metric!r}."
        )
    if not isinstance(encoder, TableEncoder | None):
        raise ValueError(f"encoder must be a TableEncoder or None; got {encoder!r}.")
    if encoder is not None and isinstance(X, Matrix):
        raise ValueError("encoder reads the columns of a table. Pass X as a DataFrame.")
    if encoder is not None and isinstance(metric, Metric):
        raise ValueError("A Metric carries its own encoder. Leave out encoder, or the metric.")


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


def wild_labels(target: Target, used: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
    """The rows whose quantity lies so far from all others that it would sway every answer."""
    rows = np.flatnonzero(used)
    values = target.values[rows]
    low, high = ordinary_range(values) if target.regression else (None, None)
    if low is None and high is None:
        return rows[:0]
    wild = rows[np.clip(values, low, high) != values]
    note(
        f"Labels that lie far from all others are set aside, in the row{'s' * (len(wild) > 1)} "
        f"{listed(wild if ids is None else ids[wild])}. Correct any that is a slip."
    )
    return wild


def as_features(X: Any) -> Any:
    """A matrix to learn from, in memory."""
    features = as_matrix(X, finite=False)
    check_finite(features, largest=LARGEST_SQUARABLE)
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


def as_groups(groups: Any, n_rows: int, rows: np.ndarray) -> np.ndarray | None:
    """A number for the group of each of some `rows`, or None if no two of them share one."""
    if groups is None:
        return None
    names, codes = encode(as_column(groups, n_rows, "groups")[rows], "groups")
    if len(names) < 2:
        raise ValueError("groups has one group, so no row can be held out. Give at least two.")
    return None if len(names) == len(rows) else codes
