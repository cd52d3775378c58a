"""The methods that metric-learn's classes share."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Container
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
    Preprocessor,
    as_preprocessor,
    is_set,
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


class BaseMetricLearner(BaseEstimator, metaclass=ABCMeta):
    """Parameters, input and the record of a fit."""

    _tuple_size: ClassVar[int] = 2
    _old_names: ClassVar[tuple[str, ...]] = ()

    components_: np.ndarray
    preprocessor: Any

    def __init__(self, preprocessor: Any = None) -> None:
        self.preprocessor = preprocessor

    def _move_old_names(self, but: Container[str] = ()) -> None:
        """Hand each value that has an old name to the new name, unless that is in `but`."""
        for old in self._old_names:
            new, value = _NEW_NAMES[old], getattr(self, old, UNSET)
            if is_set(value) and new not in but:
                setattr(self, new, renamed(old, value, new, None))
                setattr(self, old, UNSET)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, by their present or their old names."""
        super().set_params(**params)
        # scikit-learn expects to read back what it set. So if both names of a parameter are
        # given, the old one takes over only at the next fit or clone.
        self._move_old_names(but=params)
        return self

    def __sklearn_clone__(self) -> Any:
        self._move_old_names()
        return super().__sklearn_clone__()

    def _begin(self) -> None:
        self.__dict__.pop("components_", None)  # A failed fit must not leave the last one's.
        self._move_old_names()
        self.preprocessor_ = as_preprocessor(self.preprocessor)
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


class MetricTransformer(metaclass=ABCMeta):
    """Any learner that maps points to where Euclidean distance is the learned distance."""

    @abstractmethod
    def transform(self, X: Any) -> np.ndarray:
        """The mapped points."""


class MahalanobisMixin(BaseMetricLearner, MetricTransformer):
    """A learned distance ``‖L (x − z)‖``. A subclass's ``fit`` puts ``L`` in ``components_``."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _components(self) -> np.ndarray:
        """``L`` as a matrix, though it may have been set by hand as a single row."""
        check_is_fitted(self)
        return np.atleast_2d(self.components_)

    def _fitted_preprocessor(self) -> Preprocessor:
        """The preprocessor of the last fit, or the parameter if ``L`` came from elsewhere."""
        check_is_fitted(self)
        if hasattr(self, "preprocessor_"):
            return self.preprocessor_
        return as_preprocessor(getattr(self, "preprocessor", None))

    def transform(self, X: Any) -> np.ndarray:
        """Map points, or their indices, to where Euclidean distance is the learned distance."""
        X, L = read_points(X, self._fitted_preprocessor()), self._components()
        if X.shape[1] != (d := L.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {d} "
                "features as input."
            )
        return np.asarray(X @ L.T)

    def _read(self, tuples: Any, size: int) -> np.ndarray:
        return read_tuples(tuples, size, self._fitted_preprocessor())

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance within each pair of points, or of indices."""
        pairs = self._read(pairs, 2)
        return np.linalg.norm(np.asarray(self.transform(pairs[:, 1] - pairs[:, 0])), axis=1)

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
        return partial(_distance, self._components().copy())

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """``M = LᵀL``."""
        L = self._components()
        return L.T @ L


class _PointLearner(TransformerMixin, MahalanobisMixin):
    """A learner that is fitted on points, and so has ``fit_transform``."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _distance(L: np.ndarray, u: Any, v: Any, squared: bool = False) -> float:
    u, v = (np.atleast_1d(np.asarray(point, dtype=np.float64).squeeze()) for point in (u, v))
    if not u.shape == v.shape == L.shape[1:]:
        raise ValueError(f"Each point must be 1-D, of {L.shape[1]} values: {u.shape}, {v.shape}.")
    mapped = L @ (u - v)
    return mapped @ mapped if squared else np.sqrt(mapped @ mapped)
