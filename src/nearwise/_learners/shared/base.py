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

from nearwise._core.blocks import block_threads
from nearwise._core.checks import (
    LARGEST_SQUARABLE,
    Features,
    as_matrix,
    check_finite,
    check_number,
    check_seed,
)
from nearwise._core.messages import LearnerName, Message
from nearwise._core.notes import tell, warn
from nearwise._core.progress import Progress, reporter
from nearwise._core.version import __version__
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._learners.shared.training import Supervision, Training, supervise, target_of
from nearwise._metric import views
from nearwise._metric.provenance import training_hashes
from nearwise._metric.value import Metric, revised
from nearwise._objectives.scores import default_score
from nearwise._solvers.result import Solution
from nearwise.tables._encoder import TableEncoder, encode_for_learning
from nearwise.tables._encoding import Encoded
from nearwise.tables._features import FeatureSpace
from nearwise.tables._partitions import sample
from nearwise.tables._rows import Matrix, Partitions, Rows, RowsLike, as_rows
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
# These change how a fit runs, or are saved as the encoding, so the provenance leaves them out.
_UNRECORDED = ("n_jobs", "verbose", "encoder")


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer into a space where Euclidean distance is the learned distance."""

    _supervision: ClassVar[tuple[Supervision, ...]] = ("labels", "constraints")
    _takes_dask: ClassVar[bool] = False

    encoder: Any = None
    _space: FeatureSpace

    metric_: Metric
    n_features_in_: int

    def _learn(self, data: Training) -> Metric:
        raise NotImplementedError

    @refuses_row_weights
    def fit(
        self,
        X: RowsLike,
        y: Any = None,
        *,
        constraints: Any = None,
        X_unlabeled: RowsLike | None = None,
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
            return self._keep(self._learn(data), data)

    def transform(self, X: RowsLike) -> Any:
        """Map rows into the learned space; see `Metric.transform`."""
        check_is_fitted(self, "metric_")
        chosen = getattr(self, "_sklearn_output_config", {})
        output = chosen.get("transform", get_config()["transform_output"])
        if isinstance(rows := self._new_rows(X), Partitions) and output != "default":
            raise ValueError(
                f"Output as a {output} frame would gather every row of X from the workers. Use "
                'set_output(transform="default") for a lazy Dask array, or call X.compute() first.'
            )
        return self.metric_.transform(rows)

    def score(self, X: RowsLike, y: Any) -> float:
        """How well the metric suits held-out rows, higher being better; for `GridSearchCV`.

        Labels give the accuracy of each row's nearest other row in `X`, and regression targets
        the R² of its 5 nearest. Pairs give the area under the ROC curve, and triplets or
        quadruplets the share in the right order.
        """
        check_is_fitted(self, "metric_")
        Z = self.metric_.transform(self._new_rows(X))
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

    def _new_rows(self, X: RowsLike, name: str = "X") -> Rows:
        """`as_rows`, with scikit-learn's own checks where columns can only go by position."""
        rows = as_rows(X, name)
        if self._space.encoding is None and isinstance(rows, Matrix):
            validate_data(self, rows.values, reset=False, skip_check_array=True)
        elif self._space.names is None and isinstance(rows, Table) and rows.source.has_header:
            validate_data(self, rows.frame, reset=False, skip_check_array=True)
        return rows

    def _features(self, X: RowsLike, name: str = "X") -> Features:
        """More rows, as features like those of the training rows."""
        features, notes = self._space.read(self._new_rows(X, name), name, LARGEST_SQUARABLE)
        tell(notes)
        return features

    def _first_features(
        self, rows: Rows, target: Target | None = None, *, trust_numbers: bool = False
    ) -> tuple[Features, Encoded | None]:
        """Settle how rows become features, and give those of the training `rows`.

        With `trust_numbers`, a table of plain numbers is used as it is, like a matrix.
        """
        if not isinstance(self.encoder, TableEncoder | None):
            raise ValueError(f"encoder must be a TableEncoder or None; got {self.encoder!r}.")
        if self.encoder is not None and rows.columns is None:
            raise ValueError("encoder reads the columns of a table. Pass X as a DataFrame.")
        names = rows.columns
        if isinstance(rows, Table) and rows.is_unnamed:
            names, trust_numbers = None, True
        self.n_features_in_ = rows.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        # Judging lazy numbers would take a sample from every part, which is a pass over the data.
        trust_numbers |= isinstance(rows, Partitions)
        if isinstance(rows, Matrix) or (trust_numbers and self.encoder is None and rows.is_plain):
            if names is not None:
                self.feature_names_in_ = np.array(names, dtype=object)
            self._space = FeatureSpace(rows.shape[1], None if names is None else tuple(names))
            return self._features(rows), None
        table = sample(rows) if isinstance(rows, Partitions) else rows
        encoded = encode_for_learning(self.encoder, table, target)
        tell(encoded.notes)
        self.feature_names_in_ = np.array(table.columns, dtype=object)
        feature_names = encoded.encoding.feature_names
        self._space = FeatureSpace(len(feature_names), feature_names, encoded.encoding)
        if isinstance(rows, Partitions):
            return self._features(rows), None
        check_finite(encoded.features, "X", feature_names, largest=LARGEST_SQUARABLE)
        return encoded.features, encoded

    def _check_size(self, n: int, d: int) -> None:
        if d == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape={(n, d)}) while a minimum of 1 is required."
            )
        if n < 2:
            count = "no rows (0 samples)" if n == 0 else "1 sample"
            raise ValueError(f"X has {count}, and {type(self).__name__} needs at least two rows.")

    def _prepare(
        self, X: RowsLike, y: Any, constraints: Any, X_unlabeled: RowsLike | None, marker: Any
    ) -> Training:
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
        rows, target = as_rows(X), None
        if isinstance(rows, Partitions) and not self._takes_dask:
            text = (
                "{name} needs X in memory. Call X.compute(), or use {learner:SDML}, {learner:LDM} "
                "or {learner:AutoMetric}."
            )
            raise ValueError(Message(text, name=LearnerName(name)))
        self._check_size(*rows.shape)
        if isinstance(rows, Table):
            # Some kinds of column are encoded by the labels, so those are settled first.
            target = target_of(y, rows, marker, self._accepted(), name)
        features, encoded = self._first_features(rows, target)
        d = features.shape[1]
        if (k := getattr(self, "n_components", None)) is not None:
            check_number("n_components", k, at_least=1, at_most=d, integer=True, optional=True)
        data = Training(features, encoded=encoded, distributed=isinstance(rows, Partitions))
        data = supervise(
            data, y if target is None else target, constraints, marker, self._accepted(), name
        )
        data = dataclasses.replace(data, hashes=training_hashes(self._space, rows, data.labelled))
        self._regression = data.targets is not None
        if X_unlabeled is None:
            return data
        extra = self._features(X_unlabeled, "X_unlabeled")
        if data.unlabeled is not None:
            parts = [data.unlabeled, extra]
            some_sparse = any(map(sparse.issparse, parts))
            extra = as_matrix(sparse.vstack(parts)) if some_sparse else np.concatenate(parts)
        return dataclasses.replace(data, unlabeled=extra if extra.shape[0] else None)

    def _accepted(self) -> tuple[Supervision, ...]:
        return self._supervision

    def _takes(self, target: Target) -> bool:
        return ("targets" if target.regression else "labels") in self._accepted()

    def _keep(self, metric: Metric, data: Training | int) -> Self:
        """Store the metric with its provenance. A stream knows only how many rows it has had."""
        shaping = (name for name in _defaults(type(self).__init__) if name not in _UNRECORDED)
        provenance = dataclasses.replace(
            metric.provenance,
            learner=type(self).__name__,
            parameters={name: _plain(getattr(self, name, None)) for name in shaping},
            n_samples=data if isinstance(data, int) else int(data.X.shape[0]),
            supervision=None if isinstance(data, int) else data.supervision,
            hashes=None if isinstance(data, int) else data.hashes,
            version=__version__,
        )
        # A learner may have chosen its own encoding of the table.
        encoding = views.encoding(metric) or self._space.encoding
        if encoding is not None and self.encoder is not None:
            metric = views.weighted(metric, self.encoder._feature_weights(encoding))
        self.metric_ = revised(
            metric, feature_names=self._space.names, encoding=encoding, provenance=provenance
        )
        self._space = views.space(self.metric_)
        return self

    def _progress(self) -> Progress:
        return reporter(getattr(self, "verbose", False), type(self).__name__)

    def _record(self, solution: Solution) -> None:
        """Expose a solver's history, and warn if it did not finish."""
        self.n_iter_ = max(solution.n_iter, 1)
        self.history_ = np.asarray(solution.history)
        self.converged_ = solution.converged
        if not solution.converged:
            text = (
                "{name} stopped after {steps} steps without converging ({reason}). The metric is "
                "usable; raise max_iter or tol to finish."
            )
            name = LearnerName(type(self).__name__)
            warn(
                Message(text, name=name, steps=solution.n_iter, reason=solution.reason),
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
