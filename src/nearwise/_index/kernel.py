"""Classification by the kernel-weighted vote of all training rows."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.checks import Features, as_matrix, check_choice, check_finite, check_number
from nearwise._core.copies import originals
from nearwise._core.labels import as_column, encode, marked
from nearwise._core.linalg import dense, squared_norms
from nearwise._core.sphere import with_pole
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._metric.value import Metric
from nearwise._objectives.softmax import strip_rows
from nearwise._solvers.softmax_start import neighbor_gap
from nearwise.tables._rows import Matrix, RowsLike, in_memory
from nearwise.tables._table import Table

_VALIDATION_ROWS = 1000  # More choose the bandwidth a little better, at a cost in proportion.
_WIDTHS = 2.0 ** np.arange(2, -6, -1)  # Times the gap between near neighbours, widest first.


class KernelKNNClassifier(ClassifierMixin, BaseEstimator):
    """Each training row votes for its class with the weight ``exp(−d² / bandwidth)``.

    With no learner this is the Euclidean baseline, EDM, of Yang, Jin, Sukthankar and Liu (2006).

    Parameters
    ----------
    learner : estimator, Metric or None
        Gives the distance. An estimator is cloned and fitted; a `Metric` is used as it is.
    bandwidth : "auto" or float, default="auto"
        "auto" takes the one whose leave-one-out probabilities have the least squared error, on up
        to 1,000 training rows. With `LDM`, 1 is the kernel that it learned.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.

    Attributes
    ----------
    learner_ : the fitted learner, the Metric or None
    bandwidth_ : float
    classes_ : array of shape (n_classes,)
    """

    def __init__(
        self, learner: Any = None, *, bandwidth: float | str = "auto", n_jobs: int | None = None
    ) -> None:
        self.learner = learner
        self.bandwidth = bandwidth
        self.n_jobs = n_jobs

    @refuses_row_weights
    def fit(
        self, X: RowsLike, y: Any, *, X_unlabeled: RowsLike | None = None, unlabeled: Any = None
    ) -> Self:
        """Learn the distance and the bandwidth, and keep the labelled rows.

        `X_unlabeled`, and the rows whose label is `unlabeled`, go to the learner and do not vote.
        """
        self.__dict__.pop("bandwidth_", None)
        if isinstance(self.bandwidth, str):
            check_choice("bandwidth", self.bandwidth, ("auto",))
        else:
            check_number("bandwidth", self.bandwidth, above=0)
        if y is None:
            raise ValueError(
                "KernelKNNClassifier requires y to be passed, but the target y is None."
            )
        rows = self._check_rows(X, reset=True)
        if np.asarray(y).shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        y = as_column(y, rows.shape[0])
        known = np.flatnonzero(~marked(y, unlabeled))
        self.classes_, labels = encode(y[known])
        if self.classes_.dtype.kind == "f":
            check_classification_targets(y[known])
        if len(self.classes_) < 2:
            raise ValueError("y has only one class among its labelled rows. Give at least two.")

        self.learner_ = self.learner
        if not (self.learner is None or isinstance(self.learner, Metric)):
            extras = {"X_unlabeled": X_unlabeled, "unlabeled": unlabeled}
            given = {name: value for name, value in extras.items() if value is not None}
            self.learner_ = clone(self.learner).fit(X, y, **given)
        order = np.argsort(labels, kind="stable")
        Z, labels = self._embed(X, rows)[known[order]], labels[order]
        if isinstance(self.bandwidth, str):
            # A duplicate of a held-out row would make the narrowest kernel look best.
            first = originals(Z, labels, np.ones(len(labels), bool))
            distinct = np.unique(first)
            self._keep(Z[distinct], labels[distinct])
            bandwidth = self._validated_bandwidth(labels[distinct])
        else:
            bandwidth = float(self.bandwidth)
        self._keep(Z, labels)
        self.bandwidth_ = bandwidth
        return self

    def _keep(self, Z: Features, labels: np.ndarray) -> None:
        """Make these rows, which are sorted by class, the voters."""
        # An offset would cancel the digits of the distances.
        self._center = None if sparse.issparse(Z) else Z.mean(axis=0)
        self._reference = Z if self._center is None else Z - self._center
        self._norms = squared_norms(self._reference)
        self._starts = np.searchsorted(labels, np.arange(len(self.classes_)))

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Each class's share of the vote. Far from all training rows, the nearest one decides."""
        check_is_fitted(self, "bandwidth_")
        Z = self._embed(X, self._check_rows(X, reset=False))
        return self._vote(Z, np.array([self.bandwidth_]), None)[0]

    def predict(self, X: RowsLike) -> np.ndarray:
        """The class with the largest share."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _check_rows(self, X: RowsLike, *, reset: bool) -> Table | Matrix:
        """The rows, with the checks and the wording that scikit-learn's conventions ask for."""
        rows = in_memory(X)
        if isinstance(rows, Table) and self.learner is not None:
            if reset:
                validate_data(self, rows.frame, skip_check_array=True)
            return rows  # The metric reads its text and blanks, and checks its columns.
        values = rows.values if isinstance(rows, Matrix) else as_matrix(rows.frame)
        check_finite(values, "X")
        if len(rows) == 0:
            raise ValueError("X has no rows (0 samples). Pass at least one.")
        if rows.shape[1] == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
            )
        named = rows.frame if isinstance(rows, Table) and not rows.is_unnamed else values
        validate_data(self, named, reset=reset, skip_check_array=True)
        return Matrix(values)

    def _embed(self, X: RowsLike, rows: Table | Matrix) -> Features:
        # The learner may be any scikit-learn transformer, so it gets `X` as the user gave it.
        if self.learner_ is None and isinstance(rows, Matrix):
            Z = rows.values
        else:
            Z = as_matrix(self.learner_.transform(X))
        Z = Z.astype(np.float64, copy=False)
        metric = getattr(self.learner_, "metric_", self.learner_)
        return with_pole(Z) if isinstance(metric, Metric) and metric.cosine else Z

    def _vote(self, Z: Features, bandwidths: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """Shares by (bandwidth, row, class). With `own`, Z holds those reference rows."""
        shares = np.empty((len(bandwidths), Z.shape[0], len(self.classes_)))
        reference = self._reference.T
        reference = sparse.csr_array(reference) if self._center is None else reference

        def fill(rows: slice) -> None:
            queries = Z[rows]
            if self._center is not None and own is None:
                queries = dense(queries) - self._center
            # Less the query's own length, which all its scores share and which could overflow.
            scores = dense(queries @ reference)
            scores -= self._norms / 2
            if own is not None:
                scores[np.arange(len(scores)), own[rows]] = -np.inf
            top = scores.max(axis=1, keepdims=True)
            if not np.isfinite(top).all():
                raise ValueError("The distances overflowed. Rescale the features.")
            scores -= top
            for share, bandwidth in zip(shares, bandwidths, strict=True):
                weights = np.maximum(scores, -300 * bandwidth)  # exp is slow where it underflows.
                weights *= 2 / bandwidth
                votes = np.add.reduceat(np.exp(weights, out=weights), self._starts, axis=1)
                share[rows] = votes / votes.sum(axis=1, keepdims=True)

        size = max(32, strip_rows(len(self._norms), 8) // 4)
        map_blocks(fill, row_slices(Z.shape[0], size), self.n_jobs)
        return shares

    def _validated_bandwidth(self, labels: np.ndarray) -> float:
        n = len(labels)
        own = np.linspace(0, n - 1, min(n, _VALIDATION_ROWS)).round().astype(np.intp)
        # A learner has fitted these rows. Where they are few, narrow kernels then score too well.
        learned = not (self.learner is None or isinstance(self.learner, Metric))
        widths = _WIDTHS[_WIDTHS >= 0.25] if learned and n < 50 * self.n_features_in_ else _WIDTHS
        bandwidths = widths * neighbor_gap(self._reference, self.n_jobs)
        shares = self._vote(self._reference[own], bandwidths, own)
        shares[:, np.arange(len(own)), labels[own]] -= 1
        errors = (shares**2).sum(axis=2).mean(axis=1)
        # Near ties go to the widest.
        return float(bandwidths[np.argmax(errors <= errors.min() + 2e-3)])

    def __sklearn_is_fitted__(self) -> bool:
        return "bandwidth_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
