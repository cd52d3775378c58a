"""A flat map of the rows, on which near rows lie together."""

from typing import Any

import numpy as np

from nearwise._core.checks import as_generator
from nearwise._core.linalg import dense
from nearwise._core.nearest import nearest
from nearwise._metric.value import as_metric
from nearwise.tables._rows import RowsLike, in_memory

# t-SNE lays out this many rows, and the others are placed among them. More would sharpen the map
# of a large table, at about four seconds a thousand.
_LANDMARKS = 4000
_NEIGHBORS = 5


def map_coordinates(X: RowsLike, metric: Any, *, random_state: Any = 0) -> np.ndarray:
    """Each row's place on a flat map, by scikit-learn's t-SNE, as an array of shape (n_rows, 2).

    Rows that are near under the `metric` lie together. The axes mean nothing, and nor do the
    sizes of clumps or the distances between them.
    """
    from sklearn.manifold import TSNE

    points, rng = as_metric(metric).transform(in_memory(X)), as_generator(random_state)
    n = points.shape[0]
    chosen = np.sort(rng.permutation(n)[:_LANDMARKS])
    landmarks = dense(points[chosen])
    if n < 2 or not np.ptp(landmarks, axis=0).any():
        return np.zeros((n, 2))
    # The start needs two principal axes, even of a single column.
    padded = np.c_[landmarks, np.zeros(len(landmarks))]
    model = TSNE(
        perplexity=min(30, n / 4), max_iter=500, angle=0.7, random_state=rng.integers(2**31)
    )
    places = model.fit_transform(padded).astype(np.float64)
    if n == len(chosen):
        return np.asarray(places)
    found = nearest(points, points[chosen], _NEIGHBORS)
    around = places[found.indices]
    # A row whose neighbours lie in two clumps belongs in the nearest one's, and not between them.
    reach = 0.03 * np.ptp(places, axis=0).max()
    weights = np.exp(-((around - around[:, :1]) ** 2).sum(axis=2) / reach**2)
    weights /= found.squared + 1e-9 * landmarks.var()
    return np.asarray((weights[:, :, None] * around).sum(axis=1) / weights.sum(axis=1)[:, None])
