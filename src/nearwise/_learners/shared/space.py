"""The coordinates in which dense learners work, and the way back to raw features."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import Features, as_matrix, check_choice
from nearwise._core.linalg import (
    column_moments,
    dense,
    eigh_descending,
    fix_signs,
    merge_moments,
    principal_axes,
    psd_factor,
    varying_columns,
)
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.outliers import winsorised
from nearwise._learners.shared.training import Training
from nearwise._metric.forms import check_symmetric
from nearwise._metric.value import Metric, revised

USE_SDML = Message("Use {learner:SDML}.")
_AVOID_COPY = Message(
    "Use {learner:SDML}, which keeps X sparse or streams it, or pass fewer rows or columns."
)


@dataclass(eq=False, repr=False, kw_only=True)
class ScaledLearner(MetricLearner):
    """The parameters of every learner that may standardise its columns.

    The learners are dataclasses, so that a parameter that several share is declared once. Their
    `repr` and equality stay scikit-learn's.
    """

    n_components: int | None = field(default=None, kw_only=False)
    scale: bool = True
    encoder: Any = None

    def _prepare(self, *arguments: Any) -> Training:
        data = super()._prepare(*arguments)
        # Without scaling or supervision, the values as they stand are the very problem posed.
        return winsorised(data) if self.scale is True and self._supervision else data


@dataclass(frozen=True)
class Space:
    """Centred, scaled columns without the constant ones; for wide data, their principal axes.

    Distances between training rows are unchanged by the axes, so nothing is lost by them.
    """

    center: np.ndarray
    spread: np.ndarray
    columns: np.ndarray
    unit: np.ndarray  # What each kept column is divided by.
    axes: np.ndarray | None = None

    @classmethod
    def measure(cls, data: Training, *, scale: bool, n_jobs: int | None = None) -> "Space":
        """The space of `data`'s columns, from one pass over its rows."""
        check_choice("scale", scale, (True, False))
        moments = column_moments(data.X, n_jobs)
        if data.unlabeled is not None:
            moments = merge_moments(moments, column_moments(data.unlabeled, n_jobs))
        spread, columns = moments.spread, varying_columns(moments.spread)
        unit = spread[columns] if scale else np.ones(len(columns))
        return cls(moments.mean, spread, columns, unit)

    @classmethod
    def fit(
        cls, data: Training, *, scale: bool, rotate: bool = True, n_jobs: int | None = None
    ) -> tuple["Space", np.ndarray]:
        """The space of `data`, and its labelled rows in it, in float64.

        Pass ``rotate=False`` where the features themselves matter, as for a diagonal metric.
        """
        space = cls.measure(data, scale=scale, n_jobs=n_jobs)
        Z = space.encode(data.X)
        if rotate and Z.shape[1] > Z.shape[0]:
            ensure_fits(8 * Z.size + 32 * len(Z) ** 2, "Reducing X to its span", USE_SDML)
            axes = fix_signs(principal_axes(Z)[1].T).T
            return replace(space, axes=axes), Z @ axes
        return space, Z

    def encode(self, X: Features) -> np.ndarray:
        """Raw rows in this space."""
        ensure_fits(8 * X.shape[0] * len(self.columns), "A dense working copy of X", _AVOID_COPY)
        if len(self.columns) < X.shape[1]:
            X = X[:, self.columns]
        Z = np.subtract(dense(X) if sparse.issparse(X) else X, self.center[self.columns], order="C")
        Z /= self.unit
        return Z if self.axes is None else Z @ self.axes

    def factor(self, components: Any, name: str) -> np.ndarray:
        """A user's ``L`` on raw features, as a factor in this space."""
        L = dense(as_matrix(components, name))
        if L.shape[1] != len(self.center):
            raise ValueError(f"{name} has {L.shape[1]} columns, but X has {len(self.center)}.")
        L = L[:, self.columns] * self.unit
        return L if self.axes is None else L @ self.axes

    def matrix(self, M: Any, name: str) -> np.ndarray:
        """A user's ``M`` on raw features, as a matrix in this space."""
        L = self.factor(psd_factor(check_symmetric(dense(as_matrix(M, name))), name), name)
        return L.T @ L

    def metric(
        self,
        L: np.ndarray,
        Z: np.ndarray | None,
        n_components: int | None = None,
        *,
        cosine: bool = False,
    ) -> Metric:
        """The raw-feature metric of a factor learned in this space.

        Its rows are rotated so that the first keep most of the distances between the rows `Z`.
        Pass ``Z=None`` if they are in order already. Zero rows fill it up to `n_components`.
        """
        if not np.isfinite(L).all():
            raise ValueError("The fit overflowed. Rescale the features, or fit with scale=True.")
        if Z is not None:
            T = Z @ L.T
            L = eigh_descending(T.T @ T)[1].T @ L
        L = L[:n_components]
        raw = np.zeros((n_components or len(L), len(self.center)))
        raw[: len(L), self.columns] = (L if self.axes is None else L @ self.axes.T) / self.unit
        metric = Metric(fix_signs(raw, self.spread), center=self.center, cosine=cosine)
        return revised(metric, spread=self.spread, ordered=True)

    def diagonal_metric(self, weights: np.ndarray) -> Metric:
        """The raw-feature metric of a diagonal ``M`` learned with ``rotate=False``."""
        diagonal = np.zeros(len(self.center))
        diagonal[self.columns] = weights / self.unit**2
        return revised(Metric.from_diagonal(diagonal, center=self.center), spread=self.spread)
