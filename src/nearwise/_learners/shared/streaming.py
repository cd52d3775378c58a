"""`partial_fit`, for the learners that need only class scatters."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from nearwise._core.checks import Features, check_number
from nearwise._core.labels import as_column, encode
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.nearest import class_members
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.row_weights import refuses_row_weights
from nearwise._learners.shared.training import Training
from nearwise._metric.provenance import training_hashes
from nearwise._metric.value import Metric
from nearwise._objectives.scatter import Scatters, class_scatters, merge
from nearwise.constraints._tuples import Tuples
from nearwise.tables._rows import Rows, RowsLike, as_rows


class StreamingLearner(MetricLearner):
    """A learner that can also take its rows in batches."""

    # Whether `_from_scatters` reads `similar` or `dissimilar`, which need a scatter for each class.
    _needs_pair_scatters: ClassVar[bool] = True
    _stream: "Stream"

    def _from_scatters(self, scatters: Scatters) -> Metric:
        """The metric of the scatters of all raw rows so far."""
        raise NotImplementedError

    @refuses_row_weights
    def partial_fit(self, X: RowsLike, y: Any = None) -> Self:
        """Add a batch of rows, and learn the metric of all the batches so far.

        The result does not depend on how the rows are batched, and new classes may come at any
        time. The learner stays unfitted until it has seen enough to learn from, such as a second
        class. Each call solves the d × d problem again, so prefer large batches. It
        cannot add to the result of `fit`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows as they are. The first batch of a table fixes its categories and medians.
        y : array of shape (n_samples,)
            Labels of any type, if the learner takes labels.
        """
        name, stream = type(self).__name__, self.__dict__.get("_stream")
        fitted = self.__sklearn_is_fitted__()
        first = stream is None and not fitted
        # One batch is no basis for judging which numbers are wild, or which columns are ids.
        given = as_rows(X)
        rows = (
            self._first_features(given, trust_numbers=True)[0] if first else self._features(given)
        )
        n, d = rows.shape
        if min(n, d) == 0:
            raise ValueError(f"X has shape {rows.shape}, and a batch needs a row and a column.")
        k = getattr(self, "n_components", None)
        check_number("n_components", k, at_least=1, at_most=d, integer=True, optional=True)
        if self._supervision and (y is None or isinstance(y, Tuples)):
            raise ValueError(f"{name}.partial_fit requires y to be labels. For tuples, use fit.")
        values = encode(as_column(y, n) if self._supervision else np.zeros(n, np.int8))
        if stream is None:
            if fitted:
                self._check_nothing_is_lost(given)
            stream = Stream(self._needs_pair_scatters)
        stream.add(rows, *values, n_jobs=getattr(self, "n_jobs", None))
        self._stream = stream
        self.__dict__.pop("metric_", None)
        scatters = stream.scatters()
        classes_needed = 2 if self._supervision else 1
        if len(scatters.counts) < classes_needed or not (
            scatters.n_similar and scatters.spread.any()
        ):
            return self
        return self._keep(self._from_scatters(scatters), int(scatters.n_samples))

    def _check_nothing_is_lost(self, batch: Rows) -> None:
        """`fit` keeps no sums to add to, so only a batch of its own rows can take its place."""
        fitted, given = self.metric_.provenance.hashes, training_hashes(self._space, batch)
        if fitted is None or given is None or not np.array_equal(fitted, given):
            raise ValueError(
                "partial_fit cannot continue from fit, whose rows would be forgotten. Give every "
                "batch to the partial_fit of a new learner, or all the rows to fit."
            )

    def _prepare(self, *arguments: Any) -> Training:
        self.__dict__.pop("_stream", None)  # fit starts afresh.
        return super()._prepare(*arguments)


class Stream:
    """Scatters of the batches so far.

    The pairs' scatter weights each class by its final size, which is not yet known. So with
    `by_class`, each class keeps its own scatter, or its rows while they take less room.
    """

    def __init__(self, by_class: bool) -> None:
        self._by_class = by_class
        self._codes: dict[Any, int] = {}
        self._sums: Scatters | None = None
        self._large: dict[int, Scatters] = {}
        self._small: dict[int, np.ndarray] = {}

    def add(self, X: Features, classes: np.ndarray, places: np.ndarray, n_jobs: int | None) -> None:
        """Count rows whose labels are ``classes[places]``. On an error, nothing is counted."""
        codes = dict(self._codes)
        names = classes.tolist()
        if codes and isinstance(names[0], str) != isinstance(next(iter(codes)), str):
            raise ValueError("y mixes text and numbers across batches. Convert it to one type.")
        labels = np.array([codes.setdefault(name, len(codes)) for name in names])[places]
        sums = _joined(self._sums, class_scatters(X, labels, n_jobs=n_jobs))
        if self._by_class:
            d = X.shape[1]
            held = sum(map(len, self._small.values())) + d * len(self._large)
            ensure_fits(
                8 * d * (int(np.minimum(sums.counts, d).sum()) - held),
                "Keeping a scatter for each class",
                "Use fit on a memory map or a Dask array, which needs none.",
            )
            for rows in class_members(labels):
                self._add_class(int(labels[rows[0]]), X[rows], n_jobs)
        self._codes, self._sums = codes, sums

    def _add_class(self, code: int, X: Features, n_jobs: int | None) -> None:
        earlier = self._small.pop(code, np.empty((0, X.shape[1])))
        if code not in self._large and len(earlier) + X.shape[0] < X.shape[1]:
            self._small[code] = np.vstack([earlier, dense(X)])
            return
        before = class_scatters(earlier) if len(earlier) else self._large.get(code)
        joined = _joined(before, class_scatters(X, n_jobs=n_jobs))
        self._large[code] = dataclasses.replace(joined, similar=joined.within)  # Saves a matrix.

    def scatters(self) -> Scatters:
        """As `class_scatters` of all the rows; without `by_class`, `similar` is unknown (NaN)."""
        assert self._sums is not None
        similar = np.full_like(self._sums.within, 0 if self._by_class else np.nan)
        for one in self._large.values():
            similar += one.n_samples * one.within
        if small := list(self._small.values()):
            labels = np.repeat(np.arange(len(small)), [len(rows) for rows in small])
            similar += class_scatters(np.vstack(small), labels).similar
        return dataclasses.replace(self._sums, similar=similar)


def _joined(before: Scatters | None, new: Scatters) -> Scatters:
    """Both together, except for `similar`."""
    return new if before is None else merge(before, new, sizes=np.zeros(new.classes[-1] + 1))
