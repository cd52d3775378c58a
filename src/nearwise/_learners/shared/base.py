"""What all learners share: scikit-learn's contract, around one `_learn` method."""

import dataclasses
import functools
import inspect
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from nearwise._core.blocks import block_threads, checked_rows
from nearwise._core.checks import (
    LARGEST_SQUARABLE,
    as_matrix,
    check_finite,
    check_number,
    check_seed,
    column_names,
    is_dask,
    is_dask_frame,
    lazy_array,
)
from nearwise._core.notes import warn
from nearwise._core.progress import Progress, reporter
from nearwise._core.version import __version__
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._learners.shared.training import Supervision, Training, supervise, target_of
from nearwise._metric import views
from nearwise._metric.value import Metric, revised
from nearwise._objectives.scores import default_score
from nearwise._solvers.result import Solution
from nearwise.tables._encoder import Encoded, TableEncoder, encode_for_learning
from nearwise.tables._encoding import Encoding
from nearwise.tables._frames import as_table, is_plain_numbers, is_table
from nearwise.tables._partitions import Partitions
from nearwise.tables._table import Table
from nearwise.tables._target import Target

# Parameters that mean the same in every learner that has them.
_SHARED_PARAMETERS: dict[str, dict[str, Any]] = {
    "n_neighbors": {"at_least": 1, "integer": True},
    "n_constraints": {"at_least": 1, "integer": True},
    "max_iter": {"at_least": 1, "integer": True},
    "tol": {"at_least": 0},
    "regularization": {"at_least": 0},
}
_UNRECORDED = ("n_jobs", "verbose", "encoder")


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer into a space where Euclidean distance is the learned distance."""

    _supervision: ClassVar[tuple[Supervision, ...]] = ("labels", "constraints")
    _takes_dask: ClassVar[bool] = False

    encoder: Any = None
    _encoding: Encoding | None = None

    metric_: Metric
    n_features_in_: int

    def _learn(self, data: Training) -> Metric:
        raise NotImplementedError

    @refuses_row_weights
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        constraints: Any = None,
        X_unlabeled: Any = None,
        unlabeled: Any = None,
    ) -> Self:
        """Learn a metric, and keep it as ``metric_``.

        Every row counts alike, so ``sample_weight`` is refused.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_samples, n_features)
            The rows as they are. A pandas, Polars or Arrow table may have categories, dates and
            blanks, and the metric then carries its encoding.
        y : array of shape (n_samples,), Pairs, Triplets or Quadruplets
            Labels of any type; −1 is an ordinary class.
        constraints : Pairs, Triplets or Quadruplets
            Supervision in place of `y`.
        X_unlabeled : array of shape (n_unlabeled, n_features)
            More rows, which can shape the scaling and the basis.
        unlabeled : object
            The value in `y` that marks such rows of `X`. NaN matches any missing value.
        """
        data = self._prepare(X, y, constraints, X_unlabeled, unlabeled)
        with block_threads(getattr(self, "n_jobs", None)):
            return self._keep(self._learn(data), data.X.shape[0])

    def transform(self, X: Any) -> Any:
        """Map rows into the learned space; see `Metric.transform`."""
        check_is_fitted(self, "metric_")
        chosen = getattr(self, "_sklearn_output_config", {})
        output = chosen.get("transform", get_config()["transform_output"])
        if output != "default" and is_dask(lazy_array(X)):
            raise ValueError(
                f"Output as a {output} frame would gather every row of X from the workers. Use "
                'set_output(transform="default") for a lazy Dask array, or call X.compute() first.'
            )
        return self.metric_.transform(self._features(X))

    def score(self, X: Any, y: Any) -> float:
        """How well the metric suits held-out rows, higher being better; for `GridSearchCV`.

        Labels give the accuracy of each row's nearest other row in `X`, and regression targets
        the R² of its 5 nearest. Pairs give the area under the ROC curve, and triplets or
        quadruplets the share in the right order.
        """
        check_is_fitted(self, "metric_")
        Z = self.metric_.transform(self._features(X))
        Z = Z if sparse.issparse(Z) else np.asarray(Z)
        return default_score(Z, y, regression=getattr(self, "_regression", False))

    @property
    def components_(self) -> np.ndarray:
        """The factor ``L`` of ``M = LᵀL``, of shape (n_components, n_features)."""
        check_is_fitted(self, "metric_")
        return self.metric_.components

    @property
    def _n_features_out(self) -> int:
        return self.metric_.n_components

    def _features(self, X: Any) -> Any:
        """New rows as the features of the fitted metric."""
        if self._encoding is None:
            return self._check_rows(X, reset=False)
        return self.metric_.encode(X)

    def _check_rows(self, X: Any, *, reset: bool, name: str = "X") -> Any:
        """`X` as a matrix of features, with its columns recorded or checked against the record."""
        if is_dask_frame(X):
            return self._check_partitions(X, reset=reset, name=name)
        if reset and self._must_encode(X):
            return self._fit_encoding(X, None).features
        if reset:
            self._encoding = None
        elif self._encoding is not None and is_table(X):
            return self._encoding.transform(X)
        return self._check_matrix(X, reset=reset, name=name)

    def _check_partitions(self, X: Any, *, reset: bool, name: str) -> Any:
        """A Dask frame as lazy features. Unless it is all numbers, a sample decides on them."""
        partitions = Partitions(X)
        if reset:
            self._encoding = None
            if self.encoder is not None or not partitions.is_plain:
                self._fit_encoding(partitions.sample(), None)
        if self._encoding is not None:
            return checked_rows(partitions.features(self._encoding), name)
        rows = as_matrix(lazy_array(X, partitions.sizes), name)
        # scikit-learn reads a Dask frame's names only from its empty pandas frame.
        validate_data(self, X._meta, reset=reset, skip_check_array=True)
        return checked_rows(rows, name, column_names(X))

    def _check_matrix(self, X: Any, *, reset: bool, name: str = "X") -> Any:
        if is_table(X) and not hasattr(X, "iloc"):
            X = as_table(X).frame
        rows = as_matrix(X.matrix if isinstance(X, Table) else X, name, finite=False)
        if self._encoding is None:
            validate_data(self, X if column_names(X) else rows, reset=reset, skip_check_array=True)
        elif rows.shape[1] != len(self._encoding.feature_names):
            raise ValueError(f"{name} must be a table with the columns that X had.")
        if is_dask(rows):
            return checked_rows(rows, name)
        check_finite(rows, name, column_names(X), largest=LARGEST_SQUARABLE)
        return rows

    def _must_encode(self, X: Any) -> bool:
        if self.encoder is None:
            # A frame of numbers that has neither names nor blanks is only a matrix.
            return is_table(X) and not (column_names(X) is None and is_plain_numbers(X))
        if not isinstance(self.encoder, TableEncoder):
            raise ValueError(f"encoder must be a TableEncoder or None; got {self.encoder!r}.")
        if not (is_table(X) or is_dask_frame(X)):
            raise ValueError("encoder reads the columns of a table. Pass X as a DataFrame.")
        return is_table(X)

    def _fit_encoding(self, X: Any, target: Target | None) -> Encoded:
        table = as_table(X)
        encoded = encode_for_learning(self.encoder, table, target)
        self._encoding = encoded.encoding
        self.n_features_in_ = table.shape[1]
        self.feature_names_in_ = np.array(table.columns, dtype=object)
        check_finite(encoded.features, "X", self._encoding.feature_names, largest=LARGEST_SQUARABLE)
        return encoded

    def _check_size(self, n: int, d: int) -> None:
        if d == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape={(n, d)}) while a minimum of 1 is required."
            )
        if n < 2:
            count = "no rows (0 samples)" if n == 0 else "1 sample"
            raise ValueError(f"X has {count}, and {type(self).__name__} needs at least two rows.")

    def _prepare(self, X: Any, y: Any, constraints: Any, X_unlabeled: Any, marker: Any) -> Training:
        """Check the shared parameters and all of the input."""
        name = type(self).__name__
        self.__dict__.pop("metric_", None)  # A failed fit must not leave the last one's metric.
        defaults = _defaults(type(self).__init__)
        for parameter, bounds in _SHARED_PARAMETERS.items():
            # Where the default is None or a word such as "auto", that is allowed too.
            value, default = getattr(self, parameter, None), defaults.get(parameter)
            if isinstance(default, str | None) and isinstance(value, type(default)):
                continue
            check_number(parameter, value, optional=default is None, **bounds)
        check_seed(getattr(self, "random_state", None))
        if is_dask(lazy_array(X)) and not self._takes_dask:
            raise ValueError(
                f"{name} needs X in memory. Call X.compute(), or use SDML, LDM or AutoMetric."
            )
        encoded = None
        if self._must_encode(X):
            X = as_table(X)
            self._check_size(*X.shape)
            target = target_of(y, len(X), marker, self._accepted(), name)
            y = y if target is None else target
            encoded = self._fit_encoding(X, target)
        X = self._check_rows(X, reset=True) if encoded is None else encoded.features
        self._check_size(*X.shape)
        d = X.shape[1]
        if (k := getattr(self, "n_components", None)) is not None:
            check_number("n_components", k, at_least=1, at_most=d, integer=True, optional=True)
        data = supervise(X, y, constraints, marker, self._accepted(), name)
        data = dataclasses.replace(data, encoded=encoded)
        self._regression = data.targets is not None
        if X_unlabeled is None:
            return data
        extra = self._check_rows(X_unlabeled, reset=False, name="X_unlabeled")
        if data.unlabeled is not None:
            parts = [data.unlabeled, extra]
            some_sparse = any(map(sparse.issparse, parts))
            extra = as_matrix(sparse.vstack(parts)) if some_sparse else np.concatenate(parts)
        return dataclasses.replace(data, unlabeled=extra if extra.shape[0] else None)

    def _accepted(self) -> tuple[Supervision, ...]:
        return self._supervision

    def _takes(self, target: Target) -> bool:
        return ("targets" if target.regression else "labels") in self._accepted()

    def _keep(self, metric: Metric, n_rows: int) -> Self:
        """Store the metric, with the feature names and a record of the settings."""
        shaping = (name for name in _defaults(type(self).__init__) if name not in _UNRECORDED)
        settings = {name: _plain(getattr(self, name, None)) for name in shaping}
        info = {
            "learner": type(self).__name__,
            "parameters": settings,
            "n_samples": int(n_rows),
            "nearwise": __version__,
            **metric.info,
        }
        names = getattr(self, "feature_names_in_", None)
        # A learner may have chosen its own encoding of the table.
        encoding = self._encoding = views.encoding(metric) or self._encoding
        if encoding is not None and self.encoder is not None:
            metric = views.weighted(metric, self.encoder._feature_weights(encoding))
        self.metric_ = revised(metric, feature_names=names, encoding=encoding, info=info)
        return self

    def _progress(self) -> Progress:
        return reporter(getattr(self, "verbose", False), type(self).__name__)

    def _record(self, solution: Solution) -> None:
        """Expose a solver's history, and warn if it did not finish."""
        self.n_iter_ = max(solution.n_iter, 1)
        self.history_ = np.asarray(solution.history)
        self.converged_ = solution.converged
        if not solution.converged:
            warn(
                f"{type(self).__name__} stopped after {solution.n_iter} steps without converging "
                f"({solution.reason}). The metric is usable; raise max_iter or tol to finish.",
                ConvergenceWarning,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = bool(self._supervision)
        return tags


@functools.cache
def _defaults(constructor: Any) -> dict[str, Any]:
    return {p.name: p.default for p in list(inspect.signature(constructor).parameters.values())[1:]}


def _plain(value: Any) -> Any:
    """A parameter as JSON can hold it; arrays and objects by their type alone."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple) and len(value) <= 32:
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, bool | int | float | str | None):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
