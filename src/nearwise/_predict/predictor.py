"""`Predictor`: everything that a fitted predictor can do. It imports nothing that learns."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nearwise._core import sparse
from nearwise._core.archive import Contents, Place
from nearwise._core.checks import Features, check_number
from nearwise._core.exact import Neighbors
from nearwise._core.linalg import dense
from nearwise._core.notes import tell
from nearwise._index.drift import drift_under
from nearwise._index.where import Filter, TypedColumns
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._predict import updates
from nearwise._predict.answers import Asked
from nearwise._predict.evidence import AdjustmentGrid, ClassEvidence, Queries
from nearwise._predict.file import (
    FILE,
    Stamp,
    from_contents,
    stamp_of,
    to_contents,
    write_unless_stale,
)
from nearwise._predict.quantities import Quantities
from nearwise._predict.smoother import VOTERS
from nearwise._predict.state import PredictorState
from nearwise._predict.training import as_named_table
from nearwise.tables._cells import Cells
from nearwise.tables._drift import drift
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix, Partitions, RowsLike, as_rows, as_table, in_memory
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables.kinds.number import Number

if TYPE_CHECKING:
    import polars as pl


class Predictor:
    """A fitted predictor: a global trend, and the training rows near each query.

    `Predictor.load` opens a saved one in a fraction of the time that scikit-learn takes to import.
    The result has every method of a `NeighborClassifier` or a `NeighborRegressor`, as was saved,
    except those of an estimator: ``fit``, ``score``, ``get_params`` and ``set_params``.

    Attributes
    ----------
    is_regressor : bool
        Whether it predicts a quantity, and not classes.
    n_jobs : int or None
        Threads. By default, as many as BLAS uses.
    """

    is_regressor: ClassVar[bool]
    n_jobs: int | None = None
    _state: PredictorState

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
            positions, distances = Neighbors(positions, distances).without(
                np.arange(len(positions))
            )
        return (distances, positions) if return_distance else positions

    def _explained(
        self, X: RowsLike, n_rows: int | None, where: str | None
    ) -> tuple[PredictorState, Queries, int, int | None]:
        """The arguments for either kind of evidence."""
        check_number("n_rows", n_rows, at_least=1, integer=True, optional=True)
        asked = self._asked(rows := in_memory(X))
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
        the other rows, and a ``doubt``, which is 1 at the limit for being listed. For a quantity
        that limit is 2.5 times the error that nine in ten such rows stay within. For a class it is
        a probability five times lower than the class's share of the rows.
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
            y = Number.numbers_as_spelled(cells) if self.is_regressor else texts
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

        def build(contents: Contents) -> Predictor:
            return cls._restored(from_contents(contents), contents.header["columns"])

        # The stamp comes first, so that a change during the reading counts as a later one.
        files = [Path(path).resolve()] if isinstance(path, str | os.PathLike) else []
        stamps = {file: stamp_of(file) for file in files}
        model = FILE.read(path, build)
        model._stamps = stamps
        return model

    @classmethod
    def _restored(cls, state: PredictorState, columns: list[str] | None) -> Predictor:
        kind = QuantityPredictor if state.rows.target.regression else ClassPredictor
        return kind()._keep(state, state.metric, columns)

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

    def _asked(self, rows: Table | Matrix) -> Asked:
        return Asked(self._fitted, rows, self._features(rows), self.n_jobs)

    def _answer(
        self, X: RowsLike, finish: Callable[[Asked], Any], dtype: Any = float, width: int = 0
    ) -> Any:
        """What `finish` makes of some queries. A Dask frame or array gives a lazy array."""
        state = self._fitted  # Lazy rows too are refused at once if nothing is fitted.
        if isinstance(rows := as_rows(X), Partitions):
            return rows.map(
                lambda part: finish(Asked(state, part, self._features(part), 1)), width, dtype
            )
        return finish(self._asked(rows))


class ClassPredictor(Predictor):
    """A fitted predictor of classes."""

    is_regressor = False

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return np.asarray(self._fitted.rows.target.classes)

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Each class's probability."""
        return self._answer(X, lambda asked: asked.answers, width=len(self.classes_))

    def predict(self, X: RowsLike) -> np.ndarray:
        """The likeliest class."""
        classes = self.classes_
        return self._answer(X, lambda asked: classes[asked.answers.argmax(axis=1)], classes.dtype)

    def predict_columns(self, X: RowsLike) -> dict[str, np.ndarray]:
        """The columns of ``nearwise predict``, from one pass over the rows.

        They are ``prediction``, ``probability``, ``p(CLASS)``, ``unusual`` and ``why_unusual``.
        """
        asked, classes = self._asked(in_memory(X)), self.classes_
        shares = asked.answers
        return {
            "prediction": classes[shares.argmax(axis=1)],
            "probability": shares.max(axis=1),
            **{f"p({name})": share for name, share in zip(classes, shares.T, strict=True)},
            "unusual": asked.unusual,
            "why_unusual": asked.why_unusual(),
        }

    def explain(
        self, X: RowsLike, n_rows: int | None = 5, *, where: str | None = None
    ) -> ClassEvidence:
        """Each row's `n_rows` nearest cases, and each column's push on its probabilities.

        `where` is a SQL condition that a case must meet, as in `NeighborIndex.search`.
        """
        return ClassEvidence(*self._explained(X, n_rows, where))


class QuantityPredictor(Predictor):
    """A fitted predictor of a quantity."""

    is_regressor = True

    @property
    def power_(self) -> float:
        """The power to which the label is raised for fitting: 1, or a root if it is skewed."""
        scale = self._fitted.scale
        assert scale is not None
        return scale.power

    @property
    def gain_(self) -> float:
        """The factor that corrects the bias of averaging roots."""
        head = self._fitted.usual.head
        assert isinstance(head, Quantities)
        return head.gain

    def predict(self, X: RowsLike) -> np.ndarray:
        """Each row's predicted quantity."""
        return self._answer(X, lambda asked: asked.answers)

    def predict_interval(self, X: RowsLike, coverage: float = 0.9) -> np.ndarray:
        """Each row's low and high end: a range that holds the truth in the share `coverage`.

        The ranges are conformal. They are wider where the answer is harder, where a cell is blank
        or unknown, and the later a row is than the training rows.
        """
        check_number("coverage", coverage, above=0, below=1)
        return self._answer(X, lambda asked: asked.ranges(coverage), width=2)

    def predict_columns(self, X: RowsLike, coverage: float = 0.9) -> dict[str, np.ndarray]:
        """The columns of ``nearwise predict``, from one pass over the rows.

        They are ``prediction``, ``low``, ``high``, ``unusual`` and ``why_unusual``.
        """
        check_number("coverage", coverage, above=0, below=1)
        asked = self._asked(in_memory(X))
        low, high = asked.ranges(coverage).T
        columns = {"prediction": asked.answers, "low": low, "high": high}
        return columns | {"unusual": asked.unusual, "why_unusual": asked.why_unusual()}

    def explain(
        self, X: RowsLike, n_rows: int | None = 5, *, where: str | None = None
    ) -> AdjustmentGrid:
        """Each row's `n_rows` comparables, with adjustments that add up to its prediction.

        `where` is a SQL condition that a comparable must meet, as in `NeighborIndex.search`. It
        chooses what is shown, and changes no prediction.
        """
        return AdjustmentGrid(*self._explained(X, n_rows, where))


def _cells_of(rows: Table | Matrix, name: str | None) -> Cells | None:
    """The cells of the column that has this name, if there is one."""
    table = rows if isinstance(rows, Table) else rows.beside
    found = None if table is None or name is None else find_columns([name], table.columns)[0]
    return None if table is None or found is None else Cells(table, found)
