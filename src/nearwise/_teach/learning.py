"""A metric from a few hundred judged pairs and many unjudged rows.

So few pairs cannot fix a full matrix. Each of three steps therefore starts where the last one
ended, and is held near it: weigh the columns, whiten what varies among neighbours, and adjust.
The steps take a fixed number of iterations, since stopping early is part of that restraint.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve_triangular

from nearwise._core.linalg import squared_norms, unit_rows
from nearwise._metric.feature_map import FeatureMap
from nearwise._solvers.grouping.graph import NeighborGraph
from nearwise._solvers.grouping.spaces import principal_map, stretch
from nearwise._solvers.lbfgs import minimize
from nearwise._teach.implied_pairs import ImpliedPairs

# The matrix is learned among this many principal axes. A fit must end between two screens, and its
# time grows with their square; what varies outside them is lost.
_MOST_AXES = 96
# More iterations fit the answers more closely, and the slips among them too.
_ITERATIONS = 25
# How firmly the last step is held to no change. Less learns faster from many answers, and
# overfits few.
_MAP_PENALTY = 3.0
# The penalty on a weight's logarithm is quadratic up to about this size and then linear, which
# lets a few columns count for much more than the rest.
_COLUMN_PENALTY, _QUADRATIC_UP_TO = 2.0, 0.3
# Angles ignore how far a row is from the mean, which is a large loss among few features, and
# usually a gain among many. The answers overrule that rule if the mean loss differs by the margin.
_FEW_FEATURES, _MANY_FEATURES, _COSINE_MARGIN = 10, 50, 0.02
# The share of the whitened distance that the column weights keep, however many answers there are.
_PLAIN_SHARE = 0.05

# A random walk of this many steps averages a row with those around it, which estimates its group's
# mean. Longer walks stray into other groups. Each round of whitening costs a neighbour search.
_STEPS, _ROUNDS = 3, 2
# Questions move closer until about half are alike. If alike pairs still have less than this share
# of the weight, groups are smaller than a neighbourhood, and a walk takes only one step.
_SHARE_IN_TINY_GROUPS = 0.2
# Scatter matrices are scaled to a mean eigenvalue of one. On that scale, the ridge bounds how far
# a direction that hardly varies is stretched, and the prior keeps directions that no pair shows.
_RIDGE, _PRIOR_SHARE = 0.2, 0.3
# Pairs of this much weight count as much as all the unjudged rows. A screen weighs about two.
_ALIKE_WEIGHT, _DIFFERENT_WEIGHT = 100, 33
# Directions that separate groups are stretched by this power of their variance. At 0.5, the few
# strongest would drown the rest.
_STRETCH = 0.2

# More centres follow finer detail, and make every later use of the metric slower.
_CENTRES = 400
# The kernel's principal components become coordinates, since they tell dense regions apart. Later
# ones describe single rows more than regions.
_KERNEL_AXES = 30


class FeatureGroups(NamedTuple):
    """Where each of the user's columns starts among the features, and whether it is a category."""

    starts: np.ndarray
    is_category: np.ndarray


class KernelStep(NamedTuple):
    """The map ``(features.apply(rows) - center) @ mapping``."""

    features: FeatureMap
    center: np.ndarray
    mapping: np.ndarray


def column_weights(
    judged: np.ndarray, implied: ImpliedPairs, columns: FeatureGroups, *, mixed: bool
) -> tuple[np.ndarray, bool]:
    """Weights for standardised features, and whether to compare rows by their angles.

    `judged` holds the rows that `implied` speaks of. Rows are `mixed` if categories are among
    their columns, and those have no meaningful angles.
    """
    weights, loss = _weigh_columns(judged, implied, columns, cosine=False)
    if mixed or len(weights) < _FEW_FEATURES:
        return weights, False
    cosine_weights, cosine_loss = _weigh_columns(judged, implied, columns, cosine=True)
    margin = _COSINE_MARGIN * implied.weights.sum() * (-1 if len(weights) > _MANY_FEATURES else 1)
    return (cosine_weights, True) if cosine_loss < loss - margin else (weights, False)


def linear_map(
    sample: np.ndarray,
    judged: np.ndarray,
    implied: ImpliedPairs,
    cosine: bool,
    whiten: bool,
    *,
    adjust: bool,
) -> np.ndarray:
    """A matrix that maps the rows. `sample` stands for all of them, judged or not.

    If a `kernel_step` follows, it does the adjusting, and this need not `adjust`.
    """
    axes = principal_map(sample, np.ones(sample.shape[1]), _MOST_AXES)
    sample, judged = sample @ axes, judged @ axes
    mapping = _whitening(sample, judged, implied, cosine) if whiten else np.eye(axes.shape[1])
    if adjust:
        points = judged @ mapping
        mapping = mapping + mapping @ _adjustment(points, points, implied, cosine)
    return np.asarray(axes @ _shrunk_to_start(mapping, judged, implied))


def kernel_step(
    sample: np.ndarray, judged: np.ndarray, mapping: np.ndarray, implied: ImpliedPairs, cosine: bool
) -> KernelStep:
    """Follow a linear `mapping` with kernel features, and adjust both to the answers.

    A matrix treats every region alike. With these features, a dense group can move away from the
    scattered rows around it, and an answer changes the distances near its own rows most.
    The `sample` must be centred, and in a random order.
    """
    points = sample @ mapping
    # The kernel falls by a factor of e over the typical distance between two rows.
    width = np.median(np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1))
    axes = mapping / (width or _size(points))
    centres = sample[:_CENTRES] @ axes
    features = FeatureMap(len(axes), kernel=(axes, centres))
    kernel = features.kernel_features(sample @ axes)
    mean = kernel.mean(axis=0)
    # In Nyström's basis, the squared size of the coefficients measures a function's roughness.
    identity = np.eye(len(centres))
    root = np.linalg.cholesky(kernel[:_CENTRES] + 1e-4 * identity)
    basis = solve_triangular(root, identity, lower=True).T
    smooth = (kernel - mean) @ basis
    leading = principal_map(smooth, np.ones(len(basis)), _KERNEL_AXES)

    # The linear coordinates and the kernel's components start out with equal shares.
    start = block_diag(mapping / _size(points), basis @ leading / _size(smooth @ leading))
    # The adjustment may mix those coordinates, and add any smooth function to each of them. The
    # functions are scaled to the coordinates, whose two parts have a squared size of one each.
    functions = np.vstack([np.zeros((len(axes), len(basis))), basis])
    inputs = np.hstack([start, np.sqrt(2) * functions])
    center = np.r_[np.zeros(len(axes)), mean]
    rows = features.apply(judged) - center
    change = _adjustment(rows @ start, rows @ inputs, implied, cosine)
    return KernelStep(features, center, start + inputs @ change)


def _size(points: np.ndarray) -> float:
    """The root mean square of the rows' lengths, or 1 if they are all zero."""
    return float(np.sqrt(squared_norms(points).mean())) or 1.0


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
    # An imagined ordinary screen keeps the first real one from deciding this alone.
    steps = _STEPS if (weight + 3) / (implied.weights.sum() + 7) > _SHARE_IN_TINY_GROUPS else 1
    between, weight = implied.scatter(judged, alike=False)
    between = _normalised(between) * weight / _DIFFERENT_WEIGHT
    centred = sample - sample.mean(axis=0)
    total = _normalised(centred.T @ centred)
    # The first neighbours are found almost without whitening, since few answers support it yet.
    mapping = stretch(within + 0.5 * np.eye(len(total)), between + total, _RIDGE, _STRETCH)
    # Better neighbours give a better map, which gives better neighbours.
    for _ in range(_ROUNDS):
        points = unit_rows(sample @ mapping) if cosine else sample @ mapping
        smooth = NeighborGraph(points.astype(np.float32)).local_means(centred, steps)
        rough = centred - smooth
        mapping = stretch(
            within + _normalised(rough.T @ rough),
            between + _normalised(smooth.T @ smooth) + _PRIOR_SHARE * total,
            _RIDGE,
            _STRETCH,
        )
    return mapping


def _normalised(scatter: np.ndarray) -> np.ndarray:
    """The matrix, scaled to a mean eigenvalue of one."""
    return np.asarray(scatter * len(scatter) / (np.trace(scatter) or 1.0))


def _adjustment(
    judged: np.ndarray, inputs: np.ndarray, implied: ImpliedPairs, cosine: bool
) -> np.ndarray:
    """The small `change` under which ``judged + inputs @ change`` best agrees with the answers."""
    (n, d), first, second = judged.shape, implied.first, implied.second
    # The best change lies in the span of the inputs, which has no more dimensions than rows.
    span, triangle = np.linalg.qr(inputs.T)
    inputs = triangle.T

    def moments(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return squared_norms(points), np.einsum("ij,ij->i", points[first], points[second])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        threshold, change = x[0], x[1:].reshape(-1, d)
        points = judged + inputs @ change
        loss = implied.loss(*moments(points), threshold, cosine)
        graph = sparse.coo_array((loss.products, (first, second)), shape=(n, n))
        by_points = graph @ points + graph.T @ points + 2 * loss.lengths[:, None] * points
        by_change = inputs.T @ by_points + 2 * _MAP_PENALTY * change
        value = loss.value + _MAP_PENALTY * (change**2).sum()
        return value, np.r_[loss.threshold, by_change.ravel()]

    x = np.r_[implied.typical_threshold(*moments(judged), cosine), np.zeros(inputs.shape[1] * d)]
    found = minimize(objective, x, max_iter=_ITERATIONS, tol=1e-4)
    return np.asarray(span @ found.x[1:].reshape(-1, d))


def _shrunk_to_start(mapping: np.ndarray, judged: np.ndarray, implied: ImpliedPairs) -> np.ndarray:
    """A mean of the squared distances with and without `mapping`, which few answers barely move."""
    # The learned distance has half of its full share at a weight of 3, which is under two screens.
    plain = _PLAIN_SHARE + (1 - _PLAIN_SHARE) * 3 / (3 + implied.weights.sum())
    delta = judged[implied.first] - judged[implied.second]
    before, after = (implied.weights @ squared_norms(each) for each in (delta, delta @ mapping))
    # The two distances are brought to one scale, or the larger would decide the mean.
    learned = mapping @ mapping.T * (before / after if after > 0 else 0)
    return np.linalg.cholesky(plain * np.eye(len(mapping)) + (1 - plain) * learned)
