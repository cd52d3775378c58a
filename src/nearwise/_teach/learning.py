"""A linear map from a few hundred judged pairs and many unjudged rows.

So few pairs cannot fix a full matrix. Each of three steps therefore starts where the last one
ended, and is held near it: weigh the columns, whiten what varies among neighbours, and adjust.
The steps take a fixed number of iterations, since stopping early is part of that restraint.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._core.linalg import squared_norms
from nearwise._solvers.lbfgs import minimize
from nearwise._teach.evidence import Evidence
from nearwise._teach.whitening import power, whitening

_MOST_AXES = 96
_ITERATIONS = 25
_MAP_PENALTY = 3.5
# The penalty on a weight's logarithm is quadratic up to about this size and then linear, which
# lets a few columns count for much more than the rest.
_COLUMN_PENALTY, _QUADRATIC_UP_TO = 2.0, 0.3
# Angles ignore how far a row is from the mean, which is a large loss among few features. Among
# many they often find better neighbours, and are used if they lower the mean loss by this much.
_MANY_FEATURES, _COSINE_MARGIN = 10, 0.02
# The share of the final distance that the column weights keep, however many answers there are.
_PLAIN_SHARE = 0.2


class Columns(NamedTuple):
    """Where each of the user's columns starts among the features, and whether it is a category."""

    starts: np.ndarray
    is_category: np.ndarray


class Learned(NamedTuple):
    """Rows are compared as ``rows @ mapping``, and by their angles if `cosine`."""

    mapping: np.ndarray
    cosine: bool


def learn_from_columns(
    sample: np.ndarray, judged: np.ndarray, evidence: Evidence, columns: Columns, *, mixed: bool
) -> Learned:
    """Learn from standardised rows, whose features belong to the user's `columns`.

    `sample` stands for all the rows, and `judged` holds those that `evidence` speaks of. Rows are
    `mixed` if categories are among their columns. Those have no meaningful angles. And as
    neighbours always share a category, whitening would make it count for nearly everything.
    """
    weights, loss = _weigh_columns(judged, evidence, columns, cosine=False)
    cosine = False
    if not mixed and sample.shape[1] >= _MANY_FEATURES:
        other_weights, other_loss = _weigh_columns(judged, evidence, columns, cosine=True)
        if other_loss < loss - _COSINE_MARGIN * evidence.weights.sum():
            weights, cosine = other_weights, True
    found = learn_from_space(sample * weights, judged * weights, evidence, cosine, mixed=mixed)
    return Learned(weights[:, None] * found.mapping, cosine)


def learn_from_space(
    sample: np.ndarray, judged: np.ndarray, evidence: Evidence, cosine: bool, *, mixed: bool
) -> Learned:
    """Learn from rows whose coordinates are not the user's columns, and so get no weights."""
    axes = np.eye(sample.shape[1]) if sample.shape[1] <= _MOST_AXES else _leading_axes(sample)
    sample, judged = sample @ axes, judged @ axes
    mapping = np.eye(sample.shape[1]) if mixed else whitening(sample, judged, evidence, cosine)
    mapping = mapping @ _adjustment(judged @ mapping, evidence, cosine)
    return Learned(axes @ _tempered(mapping, judged, evidence), cosine)


def _leading_axes(sample: np.ndarray) -> np.ndarray:
    return np.asarray(randomized_svd(sample, _MOST_AXES, n_iter=2, random_state=0)[2].T)


def _weigh_columns(
    judged: np.ndarray, evidence: Evidence, columns: Columns, *, cosine: bool
) -> tuple[np.ndarray, float]:
    """Each feature's weight, which is its column's, and the loss that is left."""
    starts, is_category = columns
    squares = np.add.reduceat(judged**2, starts, axis=1)
    products = np.add.reduceat(judged[evidence.first] * judged[evidence.second], starts, axis=1)
    # A category of many values differs in nearly every pair, which evens out their distances.
    # Where the answers are hard to foresee, that alone lowers the loss, and the category would
    # take over. So the more evenly it differs, the more firmly its weight is held.
    gaps = squares[evidence.first] + squares[evidence.second] - 2 * products
    evenness = gaps.mean(axis=0) / (gaps.std(axis=0) + 1e-9)
    penalties = _COLUMN_PENALTY * np.where(is_category, np.clip(evenness, 1, 10), 1)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        cut, logs = x[0], x[1:]
        weights = np.exp(2 * logs)
        loss = evidence.loss(squares @ weights, products @ weights, cut, cosine)
        by_logs = 2 * weights * (loss.lengths @ squares + loss.products @ products)
        sizes = np.hypot(logs, _QUADRATIC_UP_TO)
        value = loss.value + penalties @ (sizes - _QUADRATIC_UP_TO)
        return value, np.r_[loss.cut, by_logs + penalties * logs / sizes]

    cut = evidence.typical_cut(squares.sum(axis=1), products.sum(axis=1), cosine)
    x = np.r_[cut, np.zeros(len(starts))]
    found = minimize(objective, x, max_iter=_ITERATIONS, tol=1e-5, bounds=(-8, 8))
    widths = np.diff(starts, append=judged.shape[1])
    return np.repeat(np.exp(found.x[1:]), widths), found.history[-1]


def _adjustment(judged: np.ndarray, evidence: Evidence, cosine: bool) -> np.ndarray:
    """The matrix near the identity under which the rows best agree with the answers."""
    (n, d), first, second = judged.shape, evidence.first, evidence.second

    def moments(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return squared_norms(points), np.einsum("ij,ij->i", points[first], points[second])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        cut, change = x[0], x[1:].reshape(d, d)
        points = judged + judged @ change
        loss = evidence.loss(*moments(points), cut, cosine)
        graph = sparse.coo_array((loss.products, (first, second)), shape=(n, n))
        by_points = graph @ points + graph.T @ points + 2 * loss.lengths[:, None] * points
        by_change = judged.T @ by_points + 2 * _MAP_PENALTY * change
        return loss.value + _MAP_PENALTY * (change**2).sum(), np.r_[loss.cut, by_change.ravel()]

    x = np.r_[evidence.typical_cut(*moments(judged), cosine), np.zeros(d * d)]
    return np.eye(d) + minimize(objective, x, max_iter=_ITERATIONS, tol=1e-4).x[1:].reshape(d, d)


def _tempered(mapping: np.ndarray, judged: np.ndarray, evidence: Evidence) -> np.ndarray:
    """A mean of the squared distances with and without `mapping`, which few answers barely move."""
    plain = _PLAIN_SHARE + (1 - _PLAIN_SHARE) * 3 / (3 + evidence.weights.sum())
    delta = judged[evidence.first] - judged[evidence.second]
    before, after = (evidence.weights @ squared_norms(each) for each in (delta, delta @ mapping))
    learned = mapping @ mapping.T * (before / after if after > 0 else 0)
    return power(plain * np.eye(len(mapping)) + (1 - plain) * learned, 0.5)
