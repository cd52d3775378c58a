"""Projections to a few principal axes, in which the candidates are cheap to learn."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_rows, thread_count
from nearwise._core.checks import Features
from nearwise._core.linalg import WIDE, Moments, dense, principal_axes, product
from nearwise._core.threads import once_for_all
from nearwise._metric.value import Metric
from nearwise._metric.views import coordinates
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
        Z = transformed(self.metric, X)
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


def transformed(metric: Metric, X: Features) -> Any:
    """``metric.transform(X)``, on threads unless the result may be sparse."""
    if metric.is_sparse:
        return metric.transform(X)
    return map_rows(partial(coordinates, metric), X, n_columns=metric.n_components)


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
        axes = _leading_axes(Z.astype(np.float32), most)
    else:
        axes = principal_axes(dense(Z))[1][:, :most].T
    return Metric(axes * metric.feature_weights(), center=moments.mean)


def _leading_axes(Z: Any, count: int) -> np.ndarray:
    """About the first `count` principal axes, as rows, by a randomised SVD (Halko et al. 2011).

    scikit-learn's would hold the GIL while it factorises, and multiply on one thread.
    """
    wide = Z.shape[0] < Z.shape[1]
    A = Z.T if wide else Z
    # Ten spare directions and two power iterations make the last axes nearly as good as the first.
    basis = np.random.RandomState(0).normal(size=(A.shape[1], count + 10)).astype(np.float32)
    for _ in range(2):
        basis = product(A.T, product(A, basis))
    # QR is slow on the long side. After one on the short side, a Gram matrix is accurate enough.
    basis = principal_axes(product(A, np.linalg.qr(basis)[0]).T.astype(np.float64))[1]
    image = product(A.T, basis.astype(np.float32)).astype(np.float64)
    values, turn = principal_axes(image)
    kept = np.flatnonzero(values > 1e-10 * values[0])[:count]
    return (basis @ turn[:, kept] if wide else image @ turn[:, kept] / np.sqrt(values[kept])).T
