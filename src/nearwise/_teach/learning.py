"""A linear map from a few hundred judged pairs and many unjudged rows.

So few pairs cannot fix a full matrix. Each of three steps therefore starts where the last one
ended, and is held near it: weigh the columns, whiten what varies among neighbours, and adjust.
The steps take a fixed number of iterations, since stopping early is part of that restraint.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._core.linalg import squared_norms, unit_rows
from nearwise._core.nearest import nearest
from nearwise._solvers.lbfgs import minimize
from nearwise._teach.implied_pairs import ImpliedPairs

# The matrix is learned among this many principal axes. A fit must end between two screens, and its
# time grows with their square; what varies outside them is lost.
_MOST_AXES = 96
# More iterations fit the answers more closely, and the slips among them too.
_ITERATIONS = 25
# How firmly the last step is held to the identity. Less learns faster from many answers, and
# overfits few.
_MAP_PENALTY = 3.5
# The penalty on a weight's logarithm is quadratic up to about this size and then linear, which
# lets a few columns count for much more than the rest.
_COLUMN_PENALTY, _QUADRATIC_UP_TO = 2.0, 0.3
# Angles ignore how far a row is from the mean, which is a large loss among few features. Among
# many they often find better neighbours, and are used if they lower the mean loss by this much.
_MANY_FEATURES, _COSINE_MARGIN = 10, 0.02
# The share of the final distance that the column weights keep, however many answers there are.
_PLAIN_SHARE = 0.2

# Whitening takes each unjudged row's nearest rows to be like it. More of them give steadier
# scatter matrices, but more often come from another group. Each round costs a neighbour search.
_NEIGHBORS, _ROUNDS = 8, 2
# Scatter matrices are scaled to a mean eigenvalue of one. On that scale, the ridge bounds how far
# a direction that hardly varies is stretched, and the prior keeps directions that no pair shows.
_RIDGE, _PRIOR_SHARE = 0.25, 0.3
# Pairs of this much weight count as much as all the unjudged rows. A screen weighs about two.
_ALIKE_WEIGHT, _DIFFERENT_WEIGHT = 100, 33
# Directions that separate groups are stretched by this power of their variance. At 0.5, the few
# strongest would drown the rest.
_STRETCH = 0.2


class FeatureGroups(NamedTuple):
    """Where each of the user's columns starts among the features, and whether it is a category."""

    starts: np.ndarray
    is_category: np.ndarray


def learn_from_columns(
    sample: np.ndarray,
    judged: np.ndarray,
    implied: ImpliedPairs,
    columns: FeatureGroups,
    *,
    mixed: bool,
) -> tuple[np.ndarray, bool]:
    """A map for standardised rows, and whether to compare them by their angles after it.

    `sample` stands for all the rows, and `judged` holds those that `implied` speaks of. Rows are
    `mixed` if categories are among their columns. Those have no meaningful angles. And as
    neighbours always share a category, whitening would make it count for nearly everything.
    """
    weights, loss = _weigh_columns(judged, implied, columns, cosine=False)
    cosine = False
    if not mixed and sample.shape[1] >= _MANY_FEATURES:
        other_weights, other_loss = _weigh_columns(judged, implied, columns, cosine=True)
        if other_loss < loss - _COSINE_MARGIN * implied.weights.sum():
            weights, cosine = other_weights, True
    mapping = learn_from_space(sample * weights, judged * weights, implied, cosine, mixed=mixed)
    return weights[:, None] * mapping, cosine


def learn_from_space(
    sample: np.ndarray, judged: np.ndarray, implied: ImpliedPairs, cosine: bool, *, mixed: bool
) -> np.ndarray:
    """A map for rows whose coordinates are not the user's columns, and so get no weights."""
    axes = np.eye(sample.shape[1]) if sample.shape[1] <= _MOST_AXES else _leading_axes(sample)
    sample, judged = sample @ axes, judged @ axes
    mapping = np.eye(sample.shape[1]) if mixed else _whitening(sample, judged, implied, cosine)
    mapping = mapping @ _adjustment(judged @ mapping, implied, cosine)
    return np.asarray(axes @ _shrunk_to_start(mapping, judged, implied))


def _leading_axes(sample: np.ndarray) -> np.ndarray:
    return np.asarray(randomized_svd(sample, _MOST_AXES, n_iter=2, random_state=0)[2].T)


def _weigh_columns(
    judged: np.ndarray, implied: ImpliedPairs, columns: FeatureGroups, *, cosine: bool
) -> tuple[np.ndarray, float]:
    """Each feature's weight, which is its column's, and the loss that is left."""
    starts, is_category = columns
    # Summed by column, so that an iteration's cost does not grow with a column's features.
    squares = np.add.reduceat(judged**2, starts, axis=1)
    products = np.add.reduceat(judged[implied.first] * judged[implied.second], starts, axis=1)
    # A category of many values differs in nearly every pair, which evens out their distances.
    # Where the answers are hard to foresee, that alone lowers the loss, and the category would
    # take over. So the more evenly it differs, the more firmly its weight is held.
    gaps = squares[implied.first] + squares[implied.second] - 2 * products
    evenness = gaps.mean(axis=0) / (gaps.std(axis=0) + 1e-9)
    penalties = _COLUMN_PENALTY * np.where(is_category, np.clip(evenness, 1, 10), 1)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        threshold, logs = x[0], x[1:]
        weights = np.exp(2 * logs)
        loss = implied.loss(squares @ weights, products @ weights, threshold, cosine)
        by_logs = 2 * weights * (loss.lengths @ squares + loss.products @ products)
        sizes = np.hypot(logs, _QUADRATIC_UP_TO)
        value = loss.value + penalties @ (sizes - _QUADRATIC_UP_TO)
        return value, np.r_[loss.threshold, by_logs + penalties * logs / sizes]

    threshold = implied.typical_threshold(squares.sum(axis=1), products.sum(axis=1), cosine)
    x = np.r_[threshold, np.zeros(len(starts))]
    found = minimize(objective, x, max_iter=_ITERATIONS, tol=1e-5, bounds=(-8, 8))
    widths = np.diff(starts, append=judged.shape[1])
    return np.repeat(np.exp(found.x[1:]), widths), found.history[-1]


def _whitening(
    sample: np.ndarray, judged: np.ndarray, implied: ImpliedPairs, cosine: bool
) -> np.ndarray:
    """A map that shrinks what differs among alike rows, and stretches what differs among groups.

    This is discriminant analysis without classes: the rows' neighbourhoods stand in for them.
    """
    within, weight = implied.scatter(judged, alike=True)
    within = _normalised(within) * weight / _ALIKE_WEIGHT
    between, weight = implied.scatter(judged, alike=False)
    between = _normalised(between) * weight / _DIFFERENT_WEIGHT
    centred = sample - sample.mean(axis=0)
    total = _normalised(centred.T @ centred)
    mapping = _discriminant(within + _PRIOR_SHARE * np.eye(len(total)), between + total)
    # Better neighbours give a better map, which gives better neighbours.
    for _ in range(_ROUNDS):
        walk = _random_walk(unit_rows(sample @ mapping) if cosine else sample @ mapping)
        # Three steps average a row with those around it, which estimates its group's mean.
        smooth = walk @ (walk @ (walk @ centred))
        rough = centred - smooth
        mapping = _discriminant(
            within + _normalised(rough.T @ rough),
            between + _normalised(smooth.T @ smooth) + _PRIOR_SHARE * total,
        )
    return mapping


def _discriminant(within: np.ndarray, between: np.ndarray) -> np.ndarray:
    whiten = _matrix_power(within + _RIDGE * np.eye(len(within)), -0.5)
    return whiten @ _matrix_power(whiten @ between @ whiten, _STRETCH)


def _random_walk(points: np.ndarray) -> sparse.csr_array:
    """The chances of stepping from a row to each neighbour. Mutual neighbours are the likeliest."""
    n = len(points)
    pairs = nearest(points.astype(np.float32), None, min(_NEIGHBORS, n - 1), n_jobs=1).pairs()
    graph = sparse.csr_array((np.ones(len(pairs)), pairs.T), shape=(n, n))
    graph = graph * graph.T + 0.2 * (graph + graph.T)
    return sparse.diags_array(1 / graph.sum(axis=1)) @ graph


def _normalised(scatter: np.ndarray) -> np.ndarray:
    """The matrix, scaled to a mean eigenvalue of one."""
    return np.asarray(scatter * len(scatter) / (np.trace(scatter) or 1.0))


def _adjustment(judged: np.ndarray, implied: ImpliedPairs, cosine: bool) -> np.ndarray:
    """The matrix near the identity under which the rows best agree with the answers."""
    (n, d), first, second = judged.shape, implied.first, implied.second

    def moments(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return squared_norms(points), np.einsum("ij,ij->i", points[first], points[second])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        threshold, change = x[0], x[1:].reshape(d, d)
        points = judged + judged @ change
        loss = implied.loss(*moments(points), threshold, cosine)
        graph = sparse.coo_array((loss.products, (first, second)), shape=(n, n))
        by_points = graph @ points + graph.T @ points + 2 * loss.lengths[:, None] * points
        by_change = judged.T @ by_points + 2 * _MAP_PENALTY * change
        return loss.value + _MAP_PENALTY * (change**2).sum(), np.r_[
            loss.threshold, by_change.ravel()
        ]

    x = np.r_[implied.typical_threshold(*moments(judged), cosine), np.zeros(d * d)]
    return np.eye(d) + minimize(objective, x, max_iter=_ITERATIONS, tol=1e-4).x[1:].reshape(d, d)


def _shrunk_to_start(mapping: np.ndarray, judged: np.ndarray, implied: ImpliedPairs) -> np.ndarray:
    """A mean of the squared distances with and without `mapping`, which few answers barely move."""
    # The learned distance has half of its full share at a weight of 3, which is under two screens.
    plain = _PLAIN_SHARE + (1 - _PLAIN_SHARE) * 3 / (3 + implied.weights.sum())
    delta = judged[implied.first] - judged[implied.second]
    before, after = (implied.weights @ squared_norms(each) for each in (delta, delta @ mapping))
    # The two distances are brought to one scale, or the larger would decide the mean.
    learned = mapping @ mapping.T * (before / after if after > 0 else 0)
    return _matrix_power(plain * np.eye(len(mapping)) + (1 - plain) * learned, 0.5)


def _matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """A power of a positive semi-definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 0) ** exponent) @ vectors.T)
