"""The inverse covariance."""

from typing import Any, Self

import numpy as np

from nearwise._core.linalg import EPS, eigh_descending
from nearwise._objectives.scatter import class_scatters
from nearwise._solvers.whitening import whiten
from nearwise.compat.metric_learn._starts import column_units, triangular
from nearwise.compat.metric_learn.base_metric import _PointLearner

__all__ = ["Covariance"]


class Covariance(_PointLearner):
    """The metric whose matrix is the (pseudo-)inverse of the covariance.

    Parameters
    ----------
    preprocessor : array or callable, optional
        Turns indices into points.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Invert the covariance of `X`. `y` is ignored."""
        X = self._training_points(X)
        covariance = class_scatters(X).total / (len(X) - 1)
        L, shrinkage = whiten(covariance, len(X), shrinkage=0, unit=column_units(X))
        if shrinkage:
            values, vectors = eigh_descending(covariance)
            values[values <= values[0] * len(values) * EPS] = np.inf
            L = (vectors / np.sqrt(values)).T
        self.components_ = triangular(L)
        return self
