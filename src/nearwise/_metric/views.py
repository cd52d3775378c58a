"""What the rest of the library may ask of a metric, beyond its public methods."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.linalg import column_moments
from nearwise._metric.value import Metric, revised
from nearwise._metric.why import column_spans
from nearwise.tables._encoding import Encoding
from nearwise.tables._text import as_text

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
    deviations = spread(metric)
    scale = np.ones(len(features)) if deviations is None else deviations[features]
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


def factor(metric: Metric) -> Any:
    """``L``, which unlike `Metric.components` stays sparse if it is."""
    return metric._state.form.factor


def times(metric: Metric, X: Any) -> Any:
    """``X M``, for rows of features."""
    return metric._state.form.times(X)


def spread(metric: Metric) -> np.ndarray | None:
    """The features' standard deviations among the training rows, if they are known."""
    return metric._state.spread


def unit_weights(metric: Metric) -> np.ndarray:
    """The distance moved by one unit of each feature."""
    return np.sqrt(metric._state.form.diagonal())


def encoding(metric: Metric) -> Encoding | None:
    """How a table becomes the metric's features, if it was learned from one."""
    return metric._state.encoding


def column_weights(metric: Metric) -> dict[str, float]:
    """The distance moved by a typical difference in each of the user's columns, largest first."""
    weights = metric.feature_weights()
    spans = column_spans(metric._state).items()
    sizes = {name: float(np.linalg.norm(weights[span])) for name, span in spans}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def weighted(metric: Metric, weights: np.ndarray) -> Metric:
    """The metric under which each feature's differences count `weights` times as much."""
    if (weights == 1).all():
        return metric
    return revised(metric, form=metric._state.form.weighted(weights), ordered=False)


def fingerprint(metric: Metric) -> str:
    """The same for metrics that give the same coordinates, whatever their names and notes."""
    digest = hashlib.sha256(bytes([metric.cosine]))
    for name, array in sorted(metric._state.arrays().items()):
        if name != "spread":
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def standardised(X: Any) -> Metric:
    """Euclidean distance after dividing each column by its standard deviation."""
    moments = column_moments(X)
    unit = np.where(moments.spread > 0, moments.spread, 1.0)
    return Metric.from_diagonal(unit**-2.0, center=None if sparse.issparse(X) else moments.mean)
