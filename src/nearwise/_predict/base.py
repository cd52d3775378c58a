"""What the classifier and the regressor share."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearwise._core.archive import Contents, Place
from nearwise._core.blocks import thread_count
from nearwise._core.checks import Features, as_generator, check_number
from nearwise._core.labels import as_column, check_present
from nearwise._core.linalg import dense
from nearwise._core.notes import tell
from nearwise._core.version import __version__
from nearwise._index.drift import drift_under
from nearwise._index.where import Filter, TypedColumns
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import fit_metric
from nearwise._metric import views
from nearwise._metric.provenance import training_hashes
from nearwise._metric.value import Metric, with_provenance
from nearwise._predict import checks, preparing, updates
from nearwise._predict.answers import Asked
from nearwise._predict.evidence import Queries
from nearwise._predict.file import (
    FILE,
    Stamp,
    from_contents,
    stamp_of,
    to_contents,
    write_unless_stale,
)
from nearwise._predict.fitting import fit_predictor
from nearwise._predict.smoother import VOTERS
from nearwise._predict.state import PredictorState
from nearwise._predict.training import as_named_table
from nearwise.tables._cells import Cells
from nearwise.tables._drift import drift
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix, Partitions, RowsLike, as_rows, as_table, in_memory
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._target import Target
from nearwise.tables.kinds.number import Number

if TYPE_CHECKING:
    import polars as pl


class NeighborPredictor(BaseEstimator):
    """A global trend, and the training rows near each query under a learned distance."""

    _regression: ClassVar[bool]
    _state: PredictorState

    def __init__(
        self,
        metric: Metric | MetricLearner | None = None,
        *,
        encoder: TableEncoder | None = None,
        time: str | bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.encoder = encoder
        self.time = time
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
            Names for the rows in `explain`, `suspects` and `remove`. By default, their positions.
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
        checks.check_settings(rows, self.metric, self.encoder)
        as_column(y.values, len(rows))
        weights, rng = checks.as_weights(sample_weight, y), as_generator(self.random_state)
        checks.check_labels(y, weights > 0)
        groups = checks.as_groups(groups, weights > 0)

        metric, learner = self.metric, None
        if isinstance(metric, MetricLearner):
            learner = metric
            metric = fit_metric(learner, rows, y, groups, self.encoder or learner.encoder)
        encoding, features = preparing.encoded(rows, y, metric, self.encoder)
        time_feature = preparing.find_time_feature(self.time, encoding)
        training = preparing.training_rows(rows, y, encoding, features, weights, groups, ids)
        # Whoever gives a metric wants answers from that distance alone, so it gets no trend.
        gains = np.full(features.shape[1], float(metric is None))
        if metric is None and self.encoder is not None and encoding is not None:
            gains = self.encoder._feature_weights(encoding)
        distance = preparing.distance_for(rows, training, metric, learner, encoding, gains, rng)
        state = fit_predictor(
            training, distance, encoding, gains > 0, time_feature, rng, self.n_jobs
        )
        if metric is None:
            metric = with_provenance(
                state.metric,
                learner=name,
                n_samples=int(y.known.sum()),
                supervision="quantity" if y.regression else "classes",
                version=__version__,
                hashes=training_hashes(views.space(state.metric), rows, y.known),
            )
        return self._keep(state, metric, rows.columns)

    def _keep(self, state: PredictorState, metric: Metric, columns: list[str] | None) -> Self:
        self._state, self.metric_ = state, metric
        self._stamps: dict[Path, Stamp | None] = {}  # Each file, as this last saw it.
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = metric.n_features if columns is None else len(columns)
        if columns is not None:
            self.feature_names_in_ = np.array(columns, dtype=object)
        return self

    @property
    def _fitted(self) -> PredictorState:
        check_is_fitted(self, "metric_")
        return self._state

    @property
    def out_of_fold_(self) -> np.ndarray:
        """Each training row's answer, without its own label, its copies or its group."""
        return self._fitted.results.out_of_fold

    @property
    def ids_(self) -> np.ndarray:
        """The training rows' ids."""
        return self._fitted.rows.ids

    @property
    def labels_(self) -> np.ndarray:
        """The training rows' labels. A row without one has None, or NaN for a quantity."""
        return np.asarray(self._fitted.rows.target)

    @property
    def validation_rows_(self) -> np.ndarray:
        """The positions of the rows to score in `out_of_fold_`: no copies, and none unlabelled."""
        return np.sort(self._fitted.rows.cases.positions)

    @property
    def time_(self) -> str | None:
        """The column by which later rows are validated forward in time, if there is one."""
        state = self._fitted
        return None if state.time_column is None else state.reader.names[state.time_column]

    @property
    def schema_(self) -> Schema | None:
        """The kinds and roles of the columns, if the predictor was fitted on a table."""
        return self._fitted.rows.schema

    def times(self, X: RowsLike) -> np.ndarray:
        """Numbers that put rows in the order of `time_`. They are NaN where there is no time."""
        rows, state = in_memory(X), self._fitted
        if state.time_column is None:
            return np.full(len(rows), np.nan)
        cells = state.reader.read(rows, views.features(state.metric, rows)[0])
        return cells.numbers[:, state.time_column]

    def holds(self, X: RowsLike) -> np.ndarray:
        """For each row, whether a labelled training row has the same cells."""
        rows, known, space = in_memory(X), self._fitted.rows, views.space(self._fitted.metric)
        asked, held = space.hashes(rows), space.hashes(known.shown(known.weights > 0))
        if asked is None or held is None:
            raise ValueError("Rows are recognised by their cells, so pass X as a table.")
        return np.isin(asked, held)

    def kneighbors(
        self, X: RowsLike | None = None, n_neighbors: int = 5, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """The distances and positions of each row's nearest training rows, as in scikit-learn.

        Without `X`, they are each training row's nearest others.
        """
        state = self._fitted
        labelled = np.flatnonzero(state.rows.target.known)
        most = len(labelled) - (X is None)
        check_number("n_neighbors", n_neighbors, at_least=1, at_most=most, integer=True)
        queries = state.rows.features if X is None else self._features(in_memory(X))
        found = state.index.search(queries, n_neighbors + (X is None))
        distances, positions = found.distances, labelled[found.ids]
        if X is None:
            # A row is among its own nearest, but behind any earlier copies of it.
            own = positions == np.arange(len(positions))[:, None]
            others = np.argsort(own, axis=1, kind="stable")[:, :-1]
            distances, positions = (
                np.take_along_axis(a, others, 1) for a in (distances, positions)
            )
        return (distances, positions) if return_distance else positions

    def _explained(
        self, X: RowsLike, n_rows: int | None, where: str | None
    ) -> tuple[PredictorState, Queries, int, int | None]:
        """The arguments for either kind of evidence."""
        check_number("n_rows", n_rows, at_least=1, integer=True, optional=True)
        asked = self._asked(rows := in_memory(X), self.n_jobs)
        state = asked.state
        everyone = [(np.arange(len(rows)), np.ones(len(state.rows), bool))]
        allowed = everyone if where is None else self._passing(asked, where)
        queries = Queries(rows, asked.features, asked.answers, asked.estimates.horizons, allowed)
        return state, queries, min(n_rows or VOTERS, len(state.rows.labels)), self.n_jobs

    def _passing(self, asked: Asked, where: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each set of queries that a filter cannot tell apart, and the training rows that pass."""
        rows, metric, layout = asked.state.rows, asked.state.metric, self.metric_.provenance.layout
        schema, known = rows.cells(metric)
        # A file's id and label are kept apart from its other columns, but a filter may read them.
        for name, values in ((layout.id, rows.ids), (layout.label, np.asarray(rows.target))):
            if name is not None and name not in known.columns:
                known = dataclasses.replace(
                    known, frame=known.frame.hstack(as_table({name: values}).frame)
                )
        queries = asked.rows
        if isinstance(queries, Matrix):
            queries = as_named_table(asked.features, metric)
        condition = Filter(where, TypedColumns.of(schema, known), TypedColumns.of(schema, queries))
        tell(condition.notes)
        return list(condition.masks())

    def unusual(self, X: RowsLike) -> np.ndarray:
        """Whether each row is so unlike the training rows that its answer should not be trusted."""
        return self._answer(X, lambda asked: asked.unusual, bool)

    def drift(self, X: RowsLike) -> pl.DataFrame:
        """How a batch of new rows differs from the training rows, as a Polars frame.

        It has a line for each ``column``, which says whether it has ``shifted``. If so, ``kind`` is
        "units", "range", "distribution", "categories" or "blanks", and ``how`` is a phrase.
        """
        state, new = self._fitted, in_memory(X)
        if sparse.issparse(state.rows.features):  # Words are no columns, so the frame has no lines.
            return drift(Schema(), as_table({}), as_table({}))
        has_cells = isinstance(new, Table) and state.rows.schema is not None
        known = state.rows.cells(state.metric)[1] if has_cells else Matrix(state.rows.features)
        return drift_under(state.metric, known, new, self.time_)

    def suspects(self) -> pl.DataFrame:
        """The training rows whose labels look wrong, the worst first, as a Polars frame.

        It has each one's ``row`` (its id or position), its ``label``, what was ``expected`` from
        the other rows, and a ``doubt`` of at least 1.
        """
        rows, (answers, doubts, *_) = self._fitted.rows, self._fitted.results
        found = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts >= 1)]
        expected = answers[found]
        if rows.target.classes is not None:
            expected = rows.target.classes[expected.argmax(axis=1)]
        columns = {"row": rows.ids[found], "label": np.asarray(rows.target[found])}
        return as_table(columns | {"expected": expected, "doubt": doubts[found]}).frame

    def add(self, X: RowsLike, y: Any = None, *, ids: Any = None, replace: bool = False) -> Self:
        """Take in more labelled rows, which count at once. The distance stays as it is.

        If the predictor was fitted on a file, `y` and `ids` default to that file's label and id
        columns in `X`. An id that is known already is an error, unless its row is to be replaced.
        """
        state, rows, layout = self._fitted, in_memory(X), self.metric_.provenance.layout
        features = self._features(rows)
        if ids is None and (cells := _cells_of(rows, layout.id)) is not None:
            ids = cells.series
        if y is None:
            if (cells := _cells_of(rows, layout.label)) is None:
                column = f", or in a column {layout.label!r}" if layout.label else ""
                raise ValueError(f"The new rows need labels. Give them as y{column}.")
            texts = cells.table.texts(cells.name)
            cells.check(texts == "", "has no label", "Label every row that is added.")
            y = Number.numbers_as_spelled(cells) if self._regression else texts
        self._state = updates.with_rows_added(state, rows, features, y, ids, replace, self.n_jobs)
        return self

    def remove(self, ids: Any) -> Self:
        """Take rows out, with their cells and labels. The distance stays as it is."""
        self._state = updates.with_rows_removed(self._fitted, ids)
        return self

    def __contains__(self, id_: Any) -> bool:
        return bool(self._fitted.rows.have_ids([id_]).any())

    def ids_written_as(self, texts: Iterable[str]) -> list[Any]:
        """The ids that are written so, whatever their type. Other texts stay as they are."""
        rows, texts = self._fitted.rows, [text.strip() for text in texts]
        found = rows.have_ids(texts)
        known = dict(zip(rows.id_texts[found], rows.ids[found].tolist(), strict=True))
        return [known.get(text, text) for text in texts]

    def save(self, path: Place) -> None:
        """Write the predictor for `load`, without pickle. **The file holds the training rows.**

        If another writer has changed the file since this predictor loaded or saved it, saving
        would undo that change, and `StaleFileError` is raised.
        """
        columns = getattr(self, "feature_names_in_", None)
        contents = to_contents(
            self._fitted, self.metric_, None if columns is None else list(columns)
        )
        if not isinstance(path, str | os.PathLike):
            return FILE.write(contents, path)
        real = Path(path).resolve()
        stamp = write_unless_stale(contents, path, self._stamps.get(real))
        self._stamps = self._stamps | {real: stamp}

    def is_stale(self, path: str | os.PathLike[str]) -> bool:
        """Whether another writer has replaced a file since this predictor loaded or saved it."""
        now = stamp_of(real := Path(path).resolve())
        return now is not None and self._stamps.get(real) not in (None, now)

    @classmethod
    def load(cls, path: Place) -> Any:
        """Read a file that `save` wrote. It gives a classifier or a regressor, as was saved."""

        def build(contents: Contents) -> NeighborPredictor:
            state = from_contents(contents)
            kinds = {kind._regression: kind for kind in NeighborPredictor.__subclasses__()}
            model = kinds[state.rows.target.regression]()
            model._keep(state, state.metric, contents.header["columns"])
            return model.set_params(time=model.time_)

        # The stamp comes first, so that a change during the reading counts as a later one.
        files = [Path(path).resolve()] if isinstance(path, str | os.PathLike) else []
        stamps = {file: stamp_of(file) for file in files}
        model = FILE.read(path, build)
        model._stamps = stamps
        return model

    def _features(self, rows: Table | Matrix) -> Features:
        stored, widths = self._fitted.rows.features, (self.n_features_in_, self.metric_.n_features)
        if isinstance(rows, Matrix) and rows.shape[1] not in widths:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        features = self.metric_.encode(rows)
        # Sparse and dense coordinates do not mix.
        return sparse.csr_array(features) if sparse.issparse(stored) else dense(features)

    def _asked(self, rows: Table | Matrix, n_jobs: int | None) -> Asked:
        return Asked(self._fitted, rows, self._features(rows), n_jobs)

    def _answer(
        self, X: RowsLike, finish: Callable[[Asked], Any], dtype: Any = float, width: int = 0
    ) -> Any:
        """What `finish` makes of some queries. A Dask frame or array gives a lazy array."""
        check_is_fitted(self, "metric_")
        if isinstance(rows := as_rows(X), Partitions):
            return rows.map(lambda part: finish(self._asked(part, 1)), width, dtype)
        return finish(self._asked(rows, self.n_jobs))

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _cells_of(rows: Table | Matrix, name: str | None) -> Cells | None:
    """The cells of the column that has this name, if there is one."""
    table = rows if isinstance(rows, Table) else rows.beside
    found = None if table is None or name is None else find_columns([name], table.columns)[0]
    return None if table is None or found is None else Cells(table, found)
