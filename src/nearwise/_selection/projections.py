"""Projections to a few principal axes, in which the candidates are cheap to learn."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from nearwise._core.blocks import thread_count
from nearwise._core.checks import Features
from nearwise._core.linalg import WIDE, Moments, dense, principal_axes
from nearwise._core.threads import once_for_all
from nearwise._metric.value import Metric
from nearwise._selection.tasks import Task

T = TypeVar("T")

# More axes keep weaker directions of wide data, and slow every candidate.
DIMENSIONS = 128
# Far beyond any training row, as those have a total variance of about one, and safe to square.
_FARTHEST = 1e6


def once(method: Callable[..., T]) -> Callable[..., T]:
    """Keep a method's results. A thread waits for one that another is computing, and helps it."""

    def kept(self: Any, *arguments: str) -> T:
        key = f"_result of {method.__name__}{arguments}"
        return once_for_all(vars(self), key, lambda: method(self, *arguments), thread_count(None))

    return kept


class Projection:
    """A metric, the training rows under it in float32, and their scatters."""

    def __init__(self, metric: Metric, X: Features, task: Task) -> None:
        self.metric, self._task = metric, task
        self.Z = self.embed(X)

    def embed(self, X: Features) -> Any:
        """Rows in the projection. Extreme values are clipped, or float32 would overflow."""
        Z = self.metric.transform(X)
        values = Z.data if sparse.issparse(Z) else Z
        np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        return Z.astype(np.float32)

    @once
    def local(self) -> tuple[np.ndarray, np.ndarray]:
        """The scatters of differences to near rows that are alike, and to those that are not."""
        return self._task.local_scatters(self.Z)

    @once
    def overall(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariances within and between classes."""
        return self._task.global_scatters(self.Z)


def center_for(X: Features, moments: Moments) -> np.ndarray | None:
    """The mean, unless subtracting it would make wide sparse rows dense."""
    return None if sparse.issparse(X) and X.shape[1] > WIDE else moments.mean


def column_metric(X: Features, moments: Moments, gain: np.ndarray) -> Metric:
    """Columns times `gain`, at a total variance of one so that float32 is safe."""
    gain = np.where(moments.spread > 0, gain, 0) / np.linalg.norm(gain * moments.spread)
    return Metric.from_diagonal(gain**2, center=center_for(X, moments))


def principal_metric(X: Features, moments: Moments, metric: Metric, most: int) -> Metric:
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
