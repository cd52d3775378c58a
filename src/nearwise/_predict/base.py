"""What the classifier and the regressor share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearwise._core.archive import Contents, Place
from nearwise._core.blocks import thread_count
from nearwise._core.checks import as_generator, check_number
from nearwise._core.labels import as_column, check_present
from nearwise._core.linalg import dense
from nearwise._core.version import __version__
from nearwise._metric.value import with_provenance
from nearwise._predict.evidence import Evidence, heaviest
from nearwise._predict.file import FILE, PredictorState, from_contents, to_contents
from nearwise._predict.fitting import fit_predictor
from nearwise._predict.smoother import Sums
from nearwise.tables._rows import Matrix, Partitions, RowsLike, as_rows, as_table, in_memory
from nearwise.tables._table import Table
from nearwise.tables._target import Target


class NeighborPredictor(BaseEstimator):
    """A weighted sum over the training rows, under a learned distance."""

    _regression: ClassVar[bool]
    _fitted: PredictorState

    def __init__(
        self,
        metric: Any = None,
        *,
        encoder: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.encoder = encoder
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _target(self, y: np.ndarray) -> Target:
        check_present(y, "Input y")
        return Target.of(y, regression=self._regression)

    def fit(
        self, X: RowsLike, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None
    ) -> Self:
        """Learn the distance, keep the rows, and calibrate.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_samples, n_features)
            The rows as they are. A table may have categories, dates, text and blanks.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            How much each row counts, relative to the others.
        groups : array of shape (n_samples,), optional
            Rows of one group, such as a patient's visits, never validate each other.
        ids : array of shape (n_samples,), optional
            Names for the rows in `explain` and `suspects`. By default, their positions.
        """
        self.__dict__.pop("metric_", None)  # A failed fit must not leave the last one's answers.
        name = type(self).__name__
        if y is None:
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        thread_count(self.n_jobs)
        if isinstance(rows := as_rows(X), Partitions):
            raise ValueError(
                "A predictor keeps its training rows in memory. Call X.compute() first."
            )
        if not isinstance(y, Target):
            y = column_or_1d(y, warn=True) if np.asarray(y).shape[1:] == (1,) else y
            y = self._target(as_column(y, None))
        if y.regression != self._regression:
            other = "NeighborRegressor" if y.regression else "NeighborClassifier"
            raise ValueError(f"{name} cannot predict this kind of label. Use {other}.")
        rng = as_generator(self.random_state)
        given = {"sample_weight": sample_weight, "groups": groups, "ids": ids}
        fitted = fit_predictor(rows, y, self.metric, self.encoder, rng, self.n_jobs, **given)
        metric = fitted.smoother.metric
        if self.metric is None:
            n_samples = int(y.known.sum())
            metric = with_provenance(metric, learner=name, n_samples=n_samples, version=__version__)
        return self._keep(fitted, metric, rows.columns)

    def _keep(self, fitted: PredictorState, metric: Any, columns: list[str] | None) -> Self:
        self._fitted, self.metric_, self.out_of_fold_ = fitted, metric, fitted.out_of_fold
        self._indexes: list[Any] = []
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = metric.n_features if columns is None else len(columns)
        if columns is not None:
            self.feature_names_in_ = np.array(columns, dtype=object)
        return self

    def kneighbors(
        self, X: RowsLike | None = None, n_neighbors: int = 5, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """The distances and positions of each row's nearest training rows, as in scikit-learn.

        Without `X`, they are each training row's nearest others.
        """
        from nearwise._index.index import NeighborIndex

        check_is_fitted(self, "metric_")
        rows = self._fitted.rows
        labelled = np.flatnonzero(rows.target.known)
        most = len(labelled) - (X is None)
        check_number("n_neighbors", n_neighbors, at_least=1, at_most=most, integer=True)
        if not self._indexes:
            self._indexes.append(NeighborIndex(self.metric_, rows.features[labelled]))
        queries = rows.features if X is None else self._features(in_memory(X))
        found = self._indexes[0].search(queries, n_neighbors + (X is None))
        distances, positions = found.distances, labelled[found.ids]
        if X is None:
            # A row is among its own nearest, but behind any earlier copies of it.
            own = positions == np.arange(len(positions))[:, None]
            others = np.argsort(own, axis=1, kind="stable")[:, :-1]
            distances, positions = (
                np.take_along_axis(a, others, 1) for a in (distances, positions)
            )
        return (distances, positions) if return_distance else positions

    def explain(self, X: RowsLike, n_rows: int | None = 5) -> Evidence:
        """The `n_rows` training rows that weigh most in each answer. Print the result to see them.

        With None it has all rows that take part. A large table is cut into cells, and an answer
        then comes from the few thousand rows of one cell. Rows of weight zero fill out the arrays.
        """
        check_number("n_rows", n_rows, at_least=1, integer=True, optional=True)
        queries = in_memory(X)
        features, fitted = self._features(queries), self._fitted
        most = int(fitted.smoother.cells.sizes().max())
        parts = fitted.smoother.row_weights(features, fitted.head.blend)
        cases, weights, distances = heaviest(parts, features.shape[0], min(n_rows or most, most))
        found = fitted.rows.cases[cases], weights, distances
        return Evidence(self.metric_, fitted.rows, queries, found)

    def unusual(self, X: RowsLike) -> np.ndarray:
        """Whether each row is unlike any training row, so that its answer deserves less trust."""
        return self._answer(X, self._unusual, bool)

    def _unusual(self, features: Any, sums: Sums) -> np.ndarray:
        return self._fitted.familiar.unusual(features, sums.gaps)

    def suspects(self) -> Any:
        """The training rows whose labels look wrong, the worst first, as a Polars frame.

        It has each one's ``row`` (its id or position), its ``label``, what was ``expected`` from
        the other rows, and a ``doubt`` of at least 1.
        """

        check_is_fitted(self, "metric_")
        rows, doubts = self._fitted.rows, self._fitted.doubts
        found = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts >= 1)]
        expected = self.out_of_fold_[found]
        if rows.target.classes is not None:
            expected = rows.target.classes[expected.argmax(axis=1)]
        columns = {"row": rows.names(found), "label": np.asarray(rows.target[found])}
        return as_table(columns | {"expected": expected, "doubt": doubts[found]}).frame

    def save(self, path: Place) -> None:
        """Write the predictor for `load`, without pickle. **The file holds the training rows.**"""
        check_is_fitted(self, "metric_")
        columns = getattr(self, "feature_names_in_", None)
        header = {"columns": None if columns is None else columns.tolist()}
        FILE.write(to_contents(self._fitted, self.metric_, header), path)

    @classmethod
    def load(cls, path: Place) -> Any:
        """Read a file that `save` wrote. It gives a classifier or a regressor, as was saved."""

        def build(contents: Contents) -> NeighborPredictor:
            fitted = from_contents(contents)
            kinds = {kind._regression: kind for kind in NeighborPredictor.__subclasses__()}
            kind = kinds[fitted.rows.target.regression]
            return kind()._keep(fitted, fitted.smoother.metric, contents.header["columns"])

        return FILE.read(path, build)

    def _features(self, X: Table | Matrix) -> Any:
        check_is_fitted(self, "metric_")
        widths = (self.n_features_in_, self.metric_.n_features)
        if isinstance(X, Matrix) and X.shape[1] not in widths:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        features = self.metric_.encode(X)
        # Sparse and dense coordinates do not mix.
        stored = self._fitted.rows.features
        return sparse.csr_array(features) if sparse.issparse(stored) else dense(features)

    def _summed(self, X: RowsLike, n_jobs: int | None) -> tuple[Any, Sums]:
        features = self._features(in_memory(X))
        return features, self._fitted.smoother.sums(features, n_jobs)

    def _answer(
        self, X: RowsLike, finish: Callable[[Any, Sums], Any], dtype: Any = float, width: int = 0
    ) -> Any:
        """`finish` of the rows' features and sums. A Dask frame or array gives a lazy array."""
        check_is_fitted(self, "metric_")

        def answer(rows: Any, n_jobs: int | None = 1) -> Any:
            return finish(*self._summed(rows, n_jobs))

        if isinstance(rows := as_rows(X), Partitions):
            return rows.map(answer, width, dtype)
        return answer(rows, self.n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_indexes": []} if "_indexes" in state else state

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
