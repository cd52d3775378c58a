"""What the rest of the library may ask of a metric, beyond its public methods."""

import hashlib
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise._core.linalg import column_moments, dense
from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise._metric import distances
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.value import Metric, require_linear, revised
from nearwise._metric.why import Explanation, column_spans, feature_spans, squared_alone
from nearwise.tables._encoding import Encoding
from nearwise.tables._features import FeatureSpace
from nearwise.tables._rows import Matrix, Rows
from nearwise.tables._table import Table
from nearwise.tables._text import as_text

# Interactions are sought among this many of the strongest features, as their matrix is quadratic.
_SEARCHED_FEATURES = 1000
# Random pairs that measure a feature's weight. More would cost a pass of the kernel for each.
_REACH_PAIRS = 128


def space(metric: Metric) -> FeatureSpace:
    """What turns rows into the metric's features."""
    return metric._state.space


def features(metric: Metric, rows: Rows) -> tuple[Features, list[Note]]:
    """`Metric.encode`, with the notes returned to the caller and not told."""
    return metric._state.space.read(rows)


def why(metric: Metric, first: Table | Matrix, second: Table | Matrix) -> Explanation:
    """`Metric.why`, for rows whose notes the user has had already."""
    return metric._why([first, second], [features(metric, rows)[0] for rows in (first, second)])


def feature_names(metric: Metric) -> tuple[str, ...]:
    """The features' names, or x0, x1, ... as in scikit-learn."""
    names = metric.feature_names or (f"x{j}" for j in range(metric.n_features))
    return tuple(map(as_text, names))


def strongest(metric: Metric, count: int) -> np.ndarray:
    """The positions of the features with the largest weights, largest first."""
    return np.argsort(-metric.feature_weights(), kind="stable")[:count]


def block(metric: Metric, features: np.ndarray) -> Any:
    """``M`` among some features, per standard deviation of each. Sparse if the metric is."""
    require_linear(metric, "The matrix M")
    deviations = spread(metric)
    scale = np.ones(len(features)) if deviations is None else deviations[features]
    if metric.is_sparse:
        return sparse.csr_array(metric.matrix(sparse=True)[features][:, features] * scale).T * scale
    L = metric.components[:, features] * scale
    return L.T @ L


def interactions(metric: Metric, count: int) -> list[tuple[int, int, float]]:
    """The largest off-diagonal entries of `block`, as a share of its largest diagonal entry."""
    if not metric.linear:
        return []
    features = strongest(metric, metric.n_features if metric.is_sparse else _SEARCHED_FEATURES)
    M = block(metric, features)
    upper = sparse.triu(sparse.coo_array(M), 1)
    values = upper.data / (M.diagonal().max() or 1)
    # How one column's own features combine is a detail of its encoding.
    column = np.searchsorted(
        [s.stop for s in column_spans(metric._state).values()], features, "right"
    )
    values[column[upper.row] == column[upper.col]] = 0
    order = [k for k in np.argsort(-np.abs(values), kind="stable")[:count] if abs(values[k]) > 1e-9]
    return [(int(features[upper.row[k]]), int(features[upper.col[k]]), values[k]) for k in order]


def factor(metric: Metric) -> Any:
    """``L``, which unlike `Metric.components` stays sparse if it is."""
    return metric._state.form.factor


def feature_map(metric: Metric) -> FeatureMap | None:
    """The non-linear step that comes before ``L``, if there is one."""
    return metric._state.feature_map


def offset(metric: Metric) -> np.ndarray | None:
    """What is subtracted just before ``L``, after any feature map."""
    return metric._state.center


def coordinates(metric: Metric, features: Features) -> Any:
    """`Metric.transform` of rows that `Metric.encode` has already given and checked."""
    return distances.coordinates(metric._state, features)


def with_feature_map(linear: Metric, step: FeatureMap, features: Features) -> Metric:
    """The metric that applies `step`, and then a `linear` metric of its outputs.

    `features` are training rows, on which each feature's weight is measured.
    """
    blank = np.zeros(step.n_features)
    metric = revised(linear, feature_map=step, reach=blank, spread=None, feature_names=None)
    rng = np.random.default_rng(0)
    first, second = (features[rng.integers(features.shape[0], size=_REACH_PAIRS)] for _ in "ab")
    alone = squared_alone(metric._state, dense(first), dense(second), feature_spans(len(blank)))
    # The squared difference of two random rows is twice the variance.
    reach = np.sqrt(alone.mean(axis=0) / 2)
    return revised(metric, reach=reach, spread=column_moments(features).spread)


def times(metric: Metric, X: Features) -> Features:
    """``X M``, for rows of features under a linear metric."""
    return metric._state.form.times(X)


def spread(metric: Metric) -> np.ndarray | None:
    """The features' standard deviations among the training rows, if they are known."""
    return metric._state.spread


def unit_weights(metric: Metric) -> np.ndarray:
    """The distance moved by one unit of each feature."""
    if metric.linear:
        return np.sqrt(metric._state.form.diagonal())
    deviations = metric._state.spread
    return metric.feature_weights() / np.where(deviations > 0, deviations, 1)


def encoding(metric: Metric) -> Encoding | None:
    """How a table becomes the metric's features, if it was learned from one."""
    return metric._state.encoding


def spans(metric: Metric) -> dict[str, slice]:
    """The features of each of the user's columns, under the names that `Metric.why` uses."""
    return column_spans(metric._state)


def column_weights(metric: Metric) -> dict[str, float]:
    """The distance moved by a typical difference in each of the user's columns, largest first."""
    state, weights = metric._state, metric.feature_weights()
    spans = column_spans(state)
    sizes = {name: float(np.linalg.norm(weights[span])) for name, span in spans.items()}
    if state.encoding is not None and metric.linear:
        # A column's own features move together, so their weights alone would overstate it.
        for step, (name, span) in zip(state.encoding.steps, spans.items(), strict=True):
            if (typical := step.typical()) is not None:
                features, shares = typical
                centred = features - np.average(features, axis=0, weights=shares)
                squared = state.form.squared_within(span, centred)
                sizes[name] = float(np.sqrt(np.average(squared, weights=shares)))
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def weighted(metric: Metric, weights: np.ndarray) -> Metric:
    """The metric under which each feature's differences count `weights` times as much."""
    if (weights == 1).all():
        return metric
    form, step = metric._state.form, feature_map(metric)
    if step is None:
        return revised(metric, form=form.weighted(weights), ordered=False)
    if len(step.centres):
        raise ValueError(
            Message(
                "{weights=} cannot be applied to a metric in which columns interact non-linearly. "
                "Leave it out, or learn the metric with {linear=True}."
            )
        )
    reach = metric.feature_weights() * weights
    return revised(metric, form=form.weighted(weights[step.sources]), ordered=False, reach=reach)


def fingerprint(metric: Metric) -> str:
    """The same for metrics that give the same coordinates, whatever their names and notes."""
    digest = hashlib.sha256(bytes([metric.cosine]))
    for name, array in sorted(metric._state.arrays().items()):
        if name not in ("spread", "reach", "hashes"):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def standardised(X: Features) -> Metric:
    """Euclidean distance after dividing each column by its standard deviation."""
    moments = column_moments(X)
    unit = np.where(moments.spread > 0, moments.spread, 1.0)
    return Metric.from_diagonal(unit**-2.0, center=None if sparse.issparse(X) else moments.mean)
