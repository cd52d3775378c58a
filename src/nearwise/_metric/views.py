"""Summaries of a metric, for plots, reports and the command."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.linalg import column_moments
from nearwise._metric.cells import as_text
from nearwise._metric.value import Metric

_SEARCHED_FEATURES = 1000


def feature_names(metric: Metric) -> tuple[str, ...]:
    """The features' names, or x0, x1, ... as in scikit-learn."""
    names = metric.feature_names or (f"x{j}" for j in range(metric.n_features))
    return tuple(map(as_text, names))


def strongest(metric: Metric, count: int) -> np.ndarray:
    """The positions of the features with the largest weights, largest first."""
    return np.argsort(-metric.feature_weights(), kind="stable")[:count]


def block(metric: Metric, features: np.ndarray) -> Any:
    """``M`` among some features, per standard deviation of each. Sparse if the metric is."""
    spread = metric._state.spread
    scale = np.ones(len(features)) if spread is None else spread[features]
    if metric.is_sparse:
        return sparse.csr_array(metric.matrix(sparse=True)[features][:, features] * scale).T * scale
    L = metric.components[:, features] * scale
    return L.T @ L


def interactions(metric: Metric, count: int) -> list[tuple[int, int, float]]:
    """The largest off-diagonal entries of `block`, as a share of its largest diagonal entry."""
    features = strongest(metric, metric.n_features if metric.is_sparse else _SEARCHED_FEATURES)
    M = block(metric, features)
    upper = sparse.triu(sparse.coo_array(M), 1)
    values = upper.data / (M.diagonal().max() or 1)
    order = [k for k in np.argsort(-np.abs(values), kind="stable")[:count] if abs(values[k]) > 1e-9]
    return [(int(features[upper.row[k]]), int(features[upper.col[k]]), values[k]) for k in order]


def column_shares(metric: Metric, X: Any, Y: Any) -> tuple[tuple[str, ...], np.ndarray]:
    """`Metric.explain`, with the features of each categorical column added together."""
    shares, recipe = metric.explain(X, Y), metric._state.recipe
    if recipe is None:
        return feature_names(metric), shares
    starts = np.searchsorted(recipe.sources, np.arange(len(recipe.columns)))
    return recipe.columns, np.add.reduceat(shares, starts, axis=1)


def standardised(X: Any) -> Metric:
    """Euclidean distance after dividing each column by its standard deviation."""
    moments = column_moments(X)
    spread = np.where(moments.spread > 0, moments.spread, 1.0)
    return Metric.from_diagonal(spread**-2.0, center=None if sparse.issparse(X) else moments.mean)


def largest_shares(names: Sequence[str], shares: np.ndarray, count: int = 3) -> str:
    """The columns that most of one distance comes from, in words."""
    if not (total := shares.sum()) > 0:
        return ""
    largest = np.argsort(-shares, kind="stable")[:count]
    return ", ".join(f"{names[j]} {shares[j] / total:.0%}" for j in largest if shares[j] > 0)


def short(value: Any) -> str:
    """A setting or a score, for a table."""
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
