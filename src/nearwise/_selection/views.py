"""Views: simple metrics, in whose few coordinates the candidates are then cheap to learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.linalg import EPS, Moments, dense, eigh_descending, principal_axes
from nearwise._metric.value import Metric
from nearwise._selection.tasks import Task

DIMENSIONS = 128
_WIDE = 1000


class once:
    """As `functools.cached_property`, whose lock in Python 3.11 makes all instances take turns."""

    def __init__(self, method: Callable[[Any], Any]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> Any:
        return instance.__dict__.setdefault(self._method.__name__, self._method(instance))


class View:
    """A metric, the training rows under it in float32, and the decompositions made of them."""

    def __init__(self, metric: Metric, X: Any, task: Task) -> None:
        self.metric, self._task = metric, task
        self.Z = self.embed(X)

    def embed(self, X: Any) -> Any:
        return self.metric.transform(X).astype(np.float32)

    @once
    def local(self) -> "Whitener":
        return Whitener(*self._task.local_scatters(self.Z))

    @once
    def overall(self) -> "Whitener":
        return Whitener(*self._task.global_scatters(self.Z))


class Whitener:
    """Two scatters, with the first one decomposed once for every shrinkage."""

    def __init__(self, within: np.ndarray, between: np.ndarray) -> None:
        values, self._axes = eigh_descending(within)
        self._values = np.maximum(values, 0)
        self._level = self._values.mean() + 1e-6 * abs(np.trace(between)) / len(within) or 1.0
        self._between = self._axes.T @ between @ self._axes

    def whiten(self, shrinkage: float) -> np.ndarray:
        """Columns that whiten ``within + shrinkage · its mean eigenvalue``."""
        return self._axes / np.sqrt(self._values + shrinkage * self._level)

    def discriminants(self, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
        """The variances of `between` along such columns, and the columns that diagonalise it."""
        root = (self._values + shrinkage * self._level) ** -0.5
        gains, axes = eigh_descending(self._between * np.outer(root, root))
        return np.maximum(gains, EPS), self.whiten(shrinkage) @ axes


def center_for(X: Any, moments: Moments) -> np.ndarray | None:
    """The mean, unless subtracting it would make wide sparse rows dense."""
    return None if sparse.issparse(X) and X.shape[1] > _WIDE else moments.mean


def column_metric(X: Any, moments: Moments, gain: np.ndarray) -> Metric:
    """Columns times `gain`, at a total variance of one so that float32 is safe."""
    gain = np.where(moments.spread > 0, gain, 0) / np.linalg.norm(gain * moments.spread)
    return Metric.from_diagonal(gain**2, center=center_for(X, moments))


def principal_metric(X: Any, moments: Moments, metric: Metric, most: int) -> Metric:
    """Up to `most` principal axes of a diagonal metric."""
    Z = metric.transform(X)
    # For many rows and columns a few power iterations are quicker, and near enough.
    if min(Z.shape) > 2.5 * most:
        from sklearn.utils.extmath import randomized_svd

        _, sizes, axes = randomized_svd(Z.astype(np.float32), most, n_iter=2, random_state=0)
        axes = axes[sizes > 1e-5 * sizes[0]]
    else:
        axes = principal_axes(dense(Z))[1][:, :most].T
    return Metric(axes * metric.feature_weights(), center=moments.mean)
