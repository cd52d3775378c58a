"""The distances under which groups are looked for, and the one that is learned from the groups.

No single scaling suits every table, and a distance learned from a few pairs alone can be worse
than none. So there are several, and the hints decide among the groups that each one gives.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import Features
from nearwise._core.linalg import column_moments, dense, squared_norms, unit_rows
from nearwise._core.nearest import nearest
from nearwise._solvers.grouping.hints import Hints
from nearwise._solvers.grouping.runs import seeded_map
from nearwise._solvers.whitening import discriminants

# The principal axes that are searched for groups, and that the learned distance keeps. Fewer are
# quicker and drop more noise, but lose the detail that tells a row's nearest neighbours apart.
_SEARCHED_AXES, _KEPT_AXES = 50, 200
# Numbers are taken to share a unit, as pixels and embeddings do, if none has more of the variance.
_SHARED_UNIT = 0.1
# The weights of a category that the other columns say nothing about, and of one that they do. All
# of a category's variance lies in its steps, so at 1 it would split every group into one for each
# of its values. At 0, it could not even break a tie between neighbours.
_CATEGORY_WEIGHTS = (0.1, 0.6)
# The ridges of the distance that is learned from pairs, for each dimension a pair, and its power.
# The low ridge finds groups that hide among correlated columns, and memorises pairs among many.
_PAIR_RIDGES, _PAIR_POWER = (0.2, 1.0), 0.25
# How far the learned distance moves from the plain one, mildest first, as arguments of `stretch`.
_STRENGTHS = ((3.0, 0.0), (0.3, 0.25), (0.1, 0.5), (0.1, 1.0))
# A milder distance is preferred unless it puts this many more rows among another group's rows.
_TOLERATED_SHARE = 0.01


class FeatureColumns(NamedTuple):
    """What is known of the features beside their values.

    `scale` gives each of the user's columns its due variance, `owner` says which one each
    feature belongs to, and `is_category` marks the features whose values are kinds, not amounts.
    """

    scale: np.ndarray
    owner: np.ndarray
    is_category: np.ndarray


class TrialSpace(NamedTuple):
    """A distance: the rows' `points` under it, and those points with any ties `smoothed` away.

    It starts by multiplying the features by `scale`, and compares angles if `cosine`.
    """

    points: np.ndarray
    smoothed: np.ndarray
    scale: np.ndarray
    cosine: bool
    is_hinted: bool


def trial_spaces(
    X: Features,
    columns: FeatureColumns | None,
    hints: Hints,
    n_groups: int,
    rng: np.random.Generator,
) -> list[TrialSpace]:
    """The distances to try. Without `columns`, `X` is coordinates under the only one wanted."""
    n_axes = max(_SEARCHED_AXES, 2 * n_groups)
    related = np.ones(X.shape[1]) if columns is None else _relatedness(X, columns)
    # The less a category goes with other columns, the more it is blurred, so that it seldom makes
    # a group all by itself.
    dithered = X if sparse.issparse(X) else X + (2 - related) * _dither(X, rng)
    # Among many features, angles often find better neighbours. Among counts, they always do.
    is_counts = sparse.issparse(X)
    is_wide = is_counts or X.shape[1] > n_axes

    def spaces(start: tuple[np.ndarray, bool, bool], rng: np.random.Generator) -> list[TrialSpace]:
        scale, cosine, is_hinted = start
        mappings = [principal_map(X, scale, n_axes)]
        points = _project(X, mappings[0], cosine)
        if len(hints.together) and columns is not None and not is_hinted:
            mappings.append(mappings[0] @ _relevant_components(points, hints.together, rng))
        return [
            TrialSpace(
                _project(X, mapping, cosine),
                _project(dithered, mapping, cosine),
                scale,
                cosine,
                is_hinted or mapping is not mappings[0],
            )
            for mapping in mappings
        ]

    if columns is None:
        return spaces((np.ones(X.shape[1]), False, False), rng)
    weights = np.where(columns.is_category, np.clip(2 * related, *_CATEGORY_WEIGHTS), 1)
    standard = columns.scale * weights
    starts = [(standard * _natural_units(X, columns), is_wide, False), (standard, is_counts, False)]
    if len(hints.together) and columns.owner.any():
        starts.append((columns.scale * _agreement(X, columns, hints.together), is_counts, True))
    return [space for found in seeded_map(spaces, starts, rng) for space in found]


def _relevant_components(
    points: np.ndarray, together: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The map that shrinks whatever differs within together-pairs (Bar-Hillel et al. 2003).

    Its ridge is the one under which held-out pairs rank nearest among random pairs.
    """
    gaps = points[together[:, 0]] - points[together[:, 1]]
    random_gaps = np.subtract(*points[rng.integers(len(points), size=(2, 1000))])
    folds, total = np.arange(len(gaps)) % 5, points.T @ points

    def held_out_rank(ridge: float) -> float:
        loss = 0.0
        for fold in np.unique(folds):
            known = gaps[folds != fold]
            mapping = stretch(known.T @ known, total, ridge, _PAIR_POWER)
            others = np.sort(squared_norms(random_gaps @ mapping))
            ranks = np.searchsorted(others, squared_norms(gaps[folds == fold] @ mapping))
            loss += np.log(ranks / len(others) + 0.01).sum()
        return loss

    ridges = [max(each * points.shape[1] / len(gaps), 0.01) for each in _PAIR_RIDGES]
    return stretch(gaps.T @ gaps, total, min(ridges, key=held_out_rank), _PAIR_POWER)


def learn_distance(X: Features, labels: np.ndarray, start: TrialSpace) -> np.ndarray:
    """The map of the features that moves least from `start` and still holds the groups together.

    It is a regularised discriminant analysis that keeps every direction, so that rows of one
    group are still told apart. Rows are compared by angle if they are under `start`.
    """
    axes = principal_map(X, start.scale, _KEPT_AXES)
    if labels.max() == 0:
        return axes
    points = _project(X, axes, start.cosine)
    members = np.eye(labels.max() + 1)[labels]
    means = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
    gaps = points - means[labels]
    scatters = gaps.T @ gaps, points.T @ points
    maps = [axes @ stretch(*scatters, *each) for each in _STRENGTHS]
    strays = np.array(
        map_blocks(lambda each: _strays(_project(X, each, start.cosine), labels), maps, None)
    )
    return maps[int(np.argmax(strays <= strays.min() + _TOLERATED_SHARE))]


def _strays(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of rows whose neighbours are mostly of other groups."""
    neighbors = nearest(points, None, min(5, len(points) - 1)).indices
    return float(((labels[neighbors] != labels[:, None]).mean(axis=1) > 0.5).mean())


def stretch(within: np.ndarray, total: np.ndarray, ridge: float, power: float) -> np.ndarray:
    """The map that whitens the scatter `within` groups, and then favours wide directions.

    A larger `ridge` whitens less. Each direction is stretched by its `total` scatter to a `power`.
    """
    variances, axes = discriminants(within, total, ridge)
    mapping = axes.T * variances**power
    # The rows keep their total variance, so that distances stay of a familiar size.
    before, after = np.trace(total), (mapping * (total @ mapping)).sum()
    return np.asarray(mapping * np.sqrt(before / after)) if after > 0 else np.eye(len(mapping))


def principal_map(X: Features, scale: np.ndarray, n_axes: int) -> np.ndarray:
    """The map that scales the features, and keeps at most so many of their principal axes."""
    if X.shape[1] <= n_axes:
        return np.diag(scale)
    # Centring would fill a sparse matrix in. Leaving it out only spends one axis on the mean.
    scaled = X @ sparse.diags_array(scale) if sparse.issparse(X) else (X - X.mean(axis=0)) * scale
    axes = randomized_svd(scaled, min(n_axes, X.shape[0]), n_iter=2, random_state=0)[2]
    return np.asarray(axes.T * scale[:, None])


def _project(X: Features, mapping: np.ndarray, cosine: bool) -> np.ndarray:
    points = X @ mapping
    # Among sparse counts, zero is the true origin. Seen from the mean, all short rows look alike.
    if not (cosine and sparse.issparse(X)):
        points -= points.mean(axis=0)
    return np.asarray(unit_rows(points) if cosine else points)


def _dither(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise that fills the steps between each feature's values.

    Without it, the neighbour graph falls apart at every step of a rating or a yes-or-no column,
    and around every row that has many copies. Columns that step together still leave a gap.
    """
    steps = np.diff(np.sort(X, axis=0), axis=0)
    typical = [np.median(each[each > 0]) if each.any() else 0 for each in steps.T]
    # An even yes-or-no column has a step of two standard deviations. A rare value has a far
    # longer one, and so much noise in every row would drown the other columns.
    return (rng.random(X.shape) - 0.5) * np.minimum(typical, 2 * X.std(axis=0))


def _natural_units(X: Features, columns: FeatureColumns) -> np.ndarray:
    """What to multiply standardised numbers by, so that one that seldom varies counts for little.

    Numbers that share a unit get it back, and others are measured by their range.
    """
    spread = column_moments(X).spread
    is_number = np.bincount(columns.owner)[columns.owner] == 1
    if is_number.all() and spread.max() ** 2 <= _SHARED_UNIT * (spread**2).sum():
        return np.asarray(spread / (spread.mean() or 1))
    extent = dense(X.max(axis=0) - X.min(axis=0)).ravel()
    # An evenly spread number has a range of √12 standard deviations, and keeps its scale.
    factor = np.minimum(np.sqrt(12) * spread / np.where(extent > 0, extent, 1), 1)
    return np.where(is_number & ~columns.is_category, factor, 1)


def _relatedness(X: Features, columns: FeatureColumns) -> np.ndarray:
    """For each feature of a category, its multiple correlation with the other columns. Else 1."""
    (n, d), related = X.shape, np.ones(X.shape[1])
    if not columns.is_category.any() or n <= 2 * d:
        return related
    covariance = np.atleast_2d(np.cov(dense(X) * columns.scale, rowvar=False))
    # A category's 0/1 features sum to one, so only a ridge makes the covariance invertible.
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(d))
    for column in np.unique(columns.owner[columns.is_category]):
        own = np.ix_(*[columns.owner == column] * 2)
        # The inverse of a block of the precision is what regression on the rest leaves over.
        left = np.trace(np.linalg.inv(precision[own])) / (np.trace(covariance[own]) or 1)
        explained = 1 - left * (n - 1) / (n - 1 - d)
        related[columns.owner == column] = np.sqrt(np.clip(explained, 0, 1))
    return related


def _agreement(X: Features, columns: FeatureColumns, together: np.ndarray) -> np.ndarray:
    """Weights for the features, which favour the columns on which together-pairs agree."""
    variances = np.bincount(columns.owner, column_moments(X).spread ** 2 * columns.scale**2)
    gaps = squared_norms((X[together[:, 0]] - X[together[:, 1]]).T) * columns.scale**2
    # Random pairs give 1 each. Three imagined ones keep a few real ones from proving too much.
    relative = np.bincount(columns.owner, gaps) / np.where(variances > 0, 2 * variances, 1)
    explained = np.clip(1 - (relative + 3) / (len(together) + 3), 0, 1)
    return np.asarray(np.sqrt((explained**2 + 0.01) / (1.05 - explained))[columns.owner])
