"""`FeatureMap`: the non-linear step of a metric, which puts more features beside the given ones."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from nearwise._core.linalg import squared_norms
from nearwise._metric.forms import frozen

_PREFIX = "bend."  # What the names of its arrays start with in a saved file.


class FeatureMap:
    """The map ``F -> [F, ramps, kernel features]``, whose result a metric maps linearly.

    A ramp rises from 0 to 1 as one feature goes from `low` to `high`, so sums of ramps are the
    piecewise linear functions of a column. A kernel feature is ``exp(-|F @ axes - centre|)``, a
    Laplace kernel. Sums of those let columns interact, and count differently in different regions.

    Parameters
    ----------
    n_features : int
    ramps : (columns, low, high), optional
        Three arrays with an entry for each ramp.
    kernel : (axes, centres), optional
        Arrays of shape (n_features, r) and (n_centres, r).
    """

    def __init__(
        self,
        n_features: int,
        *,
        ramps: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
        kernel: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        columns, low, high = ramps or ((), (), ())
        axes, centres = kernel or (np.empty((n_features, 0)), np.empty((0, 0)))
        self.n_features = n_features
        self.columns, self.low, self.high = frozen(columns, np.int64), frozen(low), frozen(high)
        self.axes, self.centres = frozen(axes), frozen(centres)
        self._check()
        self.n_outputs = n_features + len(self.columns) + len(self.centres)
        self.first_kernel_feature = n_features + len(self.columns)
        # Positions are measured from here, since a large offset would cancel a distance's digits.
        self.middle = self.centres.sum(axis=0) / max(len(self.centres), 1)

    def _check(self) -> None:
        if not all(np.isfinite(array).all() for array in self.arrays().values()):
            raise ValueError("A feature map's ramps and kernel must be finite.")
        if not self.columns.shape == self.low.shape == self.high.shape == (self.columns.size,):
            raise ValueError("Each ramp needs a column, a low end and a high end.")
        known = (self.columns >= 0) & (self.columns < self.n_features)
        if not (known & (self.low < self.high)).all():
            raise ValueError("Each ramp must rise along one of the features.")
        if self.centres.ndim != 2 or self.axes.shape != (self.n_features, self.centres.shape[1]):
            raise ValueError(
                "A kernel needs axes of shape (n_features, r), and centres of r numbers."
            )

    def apply(self, features: np.ndarray) -> np.ndarray:
        """The features, then the ramps, then the kernel features."""
        return np.hstack(
            [features, self.ramps(features), self.kernel_features(features @ self.axes)]
        )

    def ramps(self, features: np.ndarray) -> np.ndarray:
        """The height of each ramp."""
        heights = features.take(self.columns, axis=1) - self.low
        heights /= self.high - self.low
        return np.clip(heights, 0, 1, out=heights)

    def kernel_features(self, positions: np.ndarray) -> np.ndarray:
        """The kernel of each centre, at positions along the `axes`."""
        positions, centres = positions - self.middle, self.centres - self.middle
        squared = positions @ (-2 * centres.T)
        squared += squared_norms(positions)[:, None]
        squared += squared_norms(centres)
        # Rounding can make a square negative, and exp is slow where it underflows.
        distances = np.sqrt(np.clip(squared, 0, 200**2, out=squared), out=squared)
        return np.exp(-distances, out=distances)

    @property
    def sources(self) -> np.ndarray:
        """The feature that each output before the kernel features depends on."""
        return np.concatenate([np.arange(self.n_features), self.columns])

    def arrays(self) -> dict[str, np.ndarray]:
        """The named arrays of a file."""
        names = ("columns", "low", "high", "axes", "centres")
        return {_PREFIX + name: getattr(self, name) for name in names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """The map among a file's arrays, if there is one."""
        own = {k.removeprefix(_PREFIX): v for k, v in arrays.items() if k.startswith(_PREFIX)}
        if not own:
            return None
        ramps, kernel = (own["columns"], own["low"], own["high"]), (own["axes"], own["centres"])
        return cls(len(own["axes"]), ramps=ramps, kernel=kernel)
