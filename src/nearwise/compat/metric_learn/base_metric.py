"""The methods that metric-learn's classes share."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nearwise._core.checks import check_number
from nearwise._core.linalg import dense
from nearwise._core.progress import Progress, reporter
from nearwise._solvers.result import Solution
from nearwise.compat.metric_learn._inputs import (
    UNSET,
    as_preprocessor,
    read_points,
    read_tuples,
    renamed,
)

__all__ = ["BaseMetricLearner", "MahalanobisMixin", "MetricTransformer"]

_NEW_NAMES = {
    "num_constraints": "n_constraints",
    "num_chunks": "n_chunks",
    "convergence_threshold": "tol",
    "k": "n_neighbors",
}


class BaseMetricLearner(BaseEstimator):
    """Parameters, input and the record of a fit."""

    _tuple_size: ClassVar[int] = 2

    components_: np.ndarray
    preprocessor: Any

    def _accept_old_names(self, **old: Any) -> None:
        for name, value in old.items():
            new = _NEW_NAMES[name]
            setattr(self, new, renamed(name, value, new, getattr(self, new)))
            # `clone` wants the very object back, and must not see the old name as set.
            setattr(self, name, value if isinstance(value, str) else UNSET)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, by their present or their old names."""
        super().set_params(**params)
        old = [name for name in params if hasattr(self, _NEW_NAMES.get(name, ""))]
        self._accept_old_names(**{name: params[name] for name in old})
        return self

    def _begin(self) -> None:
        self.__dict__.pop("components_", None)  # A failed fit must not leave the last one's.
        self.preprocessor_ = as_preprocessor(self.preprocessor)
        if hasattr(self, "max_iter"):
            check_number("max_iter", self.max_iter, at_least=0, integer=True)
        check_number("tol", getattr(self, "tol", None), at_least=0, optional=True)

    def _training_points(self, X: Any) -> np.ndarray:
        self._begin()
        X = dense(read_points(X, self.preprocessor_))
        if len(X) < 2:
            raise ValueError("X has 1 sample, and at least two rows are needed.")
        self.n_features_in_ = X.shape[1]
        return X

    def _training_tuples(self, tuples: Any) -> np.ndarray:
        self._begin()
        tuples = read_tuples(tuples, self._tuple_size, self.preprocessor_)
        self.n_features_in_ = tuples.shape[2]
        return tuples

    def _progress(self) -> Progress:
        return reporter(getattr(self, "verbose", False), type(self).__name__)

    def _record(self, solution: Solution, warn: bool = True) -> None:
        self.n_iter_, self.converged_ = solution.n_iter, solution.converged
        if warn and not solution.converged:
            warnings.warn(
                f"{type(self).__name__} stopped after {solution.n_iter} steps without converging. "
                "The metric is usable; raise max_iter to finish.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in self.__dict__


class MahalanobisMixin(BaseMetricLearner):
    """A learned distance ``‖L (x − z)‖``, with ``L`` in ``components_``."""

    def transform(self, X: Any) -> np.ndarray:
        """Map points, or their indices, to where Euclidean distance is the learned distance."""
        check_is_fitted(self)
        return self._map(read_points(X, self.preprocessor_))

    def _map(self, X: Any) -> np.ndarray:
        if X.shape[1] != (d := self.components_.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {d} "
                "features as input."
            )
        return np.asarray(X @ self.components_.T)

    def _read(self, tuples: Any, size: int) -> np.ndarray:
        check_is_fitted(self)
        return read_tuples(tuples, size, self.preprocessor_)

    def _lengths(self, differences: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._map(differences), axis=1)

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance within each pair of points, or of indices."""
        pairs = self._read(pairs, 2)
        return self._lengths(pairs[:, 0] - pairs[:, 1])

    def pair_score(self, pairs: Any) -> np.ndarray:
        """The similarity of each pair: its distance, negated."""
        return -self.pair_distance(pairs)

    def score_pairs(self, pairs: Any) -> np.ndarray:
        """The old name of `pair_distance`."""
        message = "score_pairs returns distances: call pair_distance, or pair_score to negate them."
        warnings.warn(message, FutureWarning, stacklevel=2)
        return self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """A function ``(u, v, squared=False)`` of two points, which later fits do not change."""
        check_is_fitted(self)
        return partial(_distance, self.components_.copy())

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """``M = LᵀL``."""
        check_is_fitted(self)
        return self.components_.T @ self.components_


class MetricTransformer(TransformerMixin, MahalanobisMixin):
    """A learner that is fitted on points, and so has ``fit_transform``."""


def _distance(L: np.ndarray, u: Any, v: Any, squared: bool = False) -> float:
    u, v = (np.atleast_1d(np.asarray(point, dtype=np.float64).squeeze()) for point in (u, v))
    if not u.shape == v.shape == L.shape[1:]:
        raise ValueError(f"Each point must be 1-D, of {L.shape[1]} values: {u.shape}, {v.shape}.")
    mapped = L @ (u - v)
    return mapped @ mapped if squared else np.sqrt(mapped @ mapped)
