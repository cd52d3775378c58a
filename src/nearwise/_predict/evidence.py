"""What `explain` gives: the comparable rows, and how each column bears on the answer."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import block_rows, map_blocks, row_slices
from nearwise._core.checks import Features
from nearwise._core.linalg import dense
from nearwise._metric import views
from nearwise._metric.why import Explanation, squared_alone
from nearwise._predict.smoother import closeness
from nearwise._predict.state import PredictorState
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._text import aligned, as_text, listed, readable, shown

if TYPE_CHECKING:
    import polars as pl

_SHOWN_QUERIES, _SHOWN_COLUMNS = 3, 8  # What is printed, so that it fits on a screen.
# The farthest comparable counts exp(−1.5) as much as one at distance zero would. A steeper fall
# would leave the weight on one or two rows, and so on their accidents.
_DECAY = 1.5
_FEWEST_BRACKETING = 3  # Whoever asks for fewer comparables wants the very nearest.
_MOVED_ROWS = 1024  # The rows that are predicted at once.


class Queries(NamedTuple):
    """The rows that are explained, with their answers."""

    rows: Table | Matrix
    features: Features
    answers: np.ndarray
    horizons: np.ndarray
    # Sets of queries, each with a mask of the training rows that may be its comparables.
    allowed: list[tuple[np.ndarray, np.ndarray]]


class Evidence:
    """Each query's comparables: the nearest training rows that qualify, the nearest first.

    Attributes
    ----------
    columns : tuple of str
    rows, ids : arrays of shape (n_queries, n_rows)
        Positions among the training rows, and their ids.
    targets, distances, weights : arrays of shape (n_queries, n_rows)
        The weights are not negative, and sum to one.
    found : array of shape (n_queries, n_rows)
        False where too few rows qualify. Such a place has the row −1, and the weight zero.
    """

    def __init__(
        self, state: PredictorState, queries: Queries, n_rows: int, n_jobs: int | None
    ) -> None:
        self._state, self._queries, self._n_jobs = state, queries, n_jobs
        self.rows, self.distances = self._comparables(n_rows)
        self.columns, self.found = tuple(state.reader.names), self.rows >= 0
        self.ids = self._where_found(state.rows.ids)
        self.targets = self._where_found(np.asarray(state.rows.target))

    def _comparables(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `count` nearest rows that qualify, and their distances."""
        queries, smoother = self._queries, self._state.ensemble.smoother
        cases, shape = self._state.rows.cases.positions, (len(queries.answers), count)
        nearest, distances = np.zeros(shape, np.intp), np.zeros(shape)
        for some, mask in queries.allowed:
            found = smoother.nearest(queries.features[some], count, mask[cases], self._n_jobs)
            nearest[some], distances[some] = found
        return np.where(np.isfinite(distances), cases[nearest], -1), distances

    def _where_found(self, values: np.ndarray) -> np.ndarray:
        """The comparables' `values`, with NaN or None in the places that are empty."""
        if self.found.all():
            return np.asarray(values[self.rows])
        blank: Any = np.nan if values.dtype.kind == "f" else None
        return np.where(self.found, values[self.rows], blank)

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each comparable counts."""
        weights = self._relevance()
        return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))

    def _relevance(self) -> np.ndarray:
        return closeness(self.distances, _DECAY)

    def why(self, query: int = 0) -> Explanation:
        """`Metric.why` of one query and each of its comparables, which has both sides' values."""
        rows = self.rows[query, self.found[query]]
        asked = self._queries.rows[np.full(len(rows), query)]
        return views.why(self._state.metric, asked, self._state.rows.shown(rows))

    def table(self, query: int = 0) -> pl.DataFrame:
        """One query's comparables as a Polars frame, with their weights and their cells."""
        import polars as pl

        found, metric = self.found[query], self._state.metric
        cells = self._state.rows.shown(self.rows[query, found])
        if isinstance(cells, Table):
            frame = cells.frame
        else:
            names = list(views.feature_names(metric))
            frame = pl.from_numpy(dense(cells.values), names, orient="row")
        for place, (name, values) in enumerate(self._about().items()):
            while name in frame.columns:
                name += "_"
            frame = frame.clone().insert_column(
                place, pl.Series(name, values[query, found].tolist())
            )
        return frame

    def _about(self) -> dict[str, np.ndarray]:
        about = {"row": self.ids, "weight": self.weights, "distance": self.distances}
        return about | {"target": self.targets}

    def _lines(self, query: int) -> list[list[str]]:
        why, lines = self.why(query), [[f"query {query}", "weight", "target", "differs most in"]]
        for place in range(self.found[query].sum()):
            name, target = f"row {self.ids[query, place]}", readable(self.targets[query, place])
            lines.append([name, f"{self.weights[query, place]:.2f}", target, why.summary(place, 2)])
        return lines

    def __repr__(self) -> str:
        texts = []
        for query in range(min(len(self.rows), _SHOWN_QUERIES)):
            texts += [*aligned(self._lines(query)), ""]
        if len(self.rows) > _SHOWN_QUERIES:
            texts.append(f"... and {len(self.rows) - _SHOWN_QUERIES:,} more queries")
        return "\n".join(texts).strip()

    def _changes(self, starts: Features, queries: np.ndarray, priorities: np.ndarray) -> np.ndarray:
        """How the answer changes as each of the `starts` takes its query's cells, one at a time.

        The columns go in the order of their `priorities`, the highest first. The result has the
        shape (n_starts, n_columns, n_outputs), and adds up to the difference of the two answers.
        """
        state, horizons = self._state, self._queries.horizons[queries]
        starts, ends = dense(starts), dense(self._queries.features[queries])
        differs = np.logical_or.reduceat(starts != ends, [s.start for s in state.spans], axis=1)
        turns = np.argsort(np.argsort(np.where(differs, -priorities, np.inf), kind="stable")) + 1
        # After its turn 0, a row is still as it started.
        pairs, steps = np.nonzero(np.arange(differs.shape[1] + 1) <= differs.sum(axis=1)[:, None])

        def answers(at: slice) -> np.ndarray:
            moved = (turns[pairs[at]] <= steps[at, None])[:, state.column_of_feature]
            rows = np.where(moved, ends[pairs[at]], starts[pairs[at]])
            rows = sparse.csr_array(rows) if sparse.issparse(state.rows.features) else rows
            found = state.smooth_answers(rows, horizons[pairs[at]])
            return found.reshape(len(found), -1)

        blocks = row_slices(len(pairs), min(_MOVED_ROWS, 4 * block_rows(starts.shape[1])))
        along = np.concatenate(map_blocks(answers, blocks, self._n_jobs))
        own, columns = np.nonzero(differs)
        after = np.flatnonzero(steps == 0)[own] + turns[own, columns]
        changes = np.zeros((*differs.shape, along.shape[1]))
        changes[own, columns] = along[after] - along[after - 1]
        return changes

    def _query_blocks(self, rows_a_query: int) -> list[slice]:
        """So many queries at a time that a dense row for each of their comparisons fits."""
        size = 2**22 // (rows_a_query * self._state.metric.n_features) + 1
        return row_slices(len(self.rows), size)


class AdjustmentGrid(Evidence):
    """A quantity's comparables, each adjusted for the columns in which it differs from the query.

    ``predictions = (weights * adjusted).sum(axis=1) + remainder``. The attributes are those of
    `Evidence`, and these.

    Attributes
    ----------
    predictions, remainder : arrays of shape (n_queries,)
    adjustments : array of shape (n_queries, n_rows, n_columns)
        In the label's units. Equal cells get none.
    adjusted : array of shape (n_queries, n_rows)
        Each comparable's target plus its adjustments.
    """

    def __init__(
        self, state: PredictorState, queries: Queries, n_rows: int, n_jobs: int | None
    ) -> None:
        super().__init__(state, queries, n_rows, n_jobs)
        self.predictions = queries.answers
        # An empty place holds zero, so that the grid adds up all the same.
        self.targets = np.nan_to_num(self.targets)

    def _comparables(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest rows, which should bracket the answer as an appraiser's do.

        If all of them are adjusted to one side of it, the farthest gives way to the nearest of as
        many more that lies on the other side.
        """
        rows, distances = super()._comparables(min(2 * count, len(self._state.rows.labels)))
        if _FEWEST_BRACKETING <= count < rows.shape[1]:
            sides = self._sides(np.arange(len(rows)), rows[:, :count])
            lopsided = np.flatnonzero(np.abs(sides.sum(axis=1)) == count)
            opposite = self._sides(lopsided, rows[lopsided, count:]) == -sides[lopsided, :1]
            mended = opposite.any(axis=1)
            queries, places = lopsided[mended], count + opposite[mended].argmax(axis=1)
            for values in (rows, distances):
                values[queries, count - 1] = values[queries, places]
        return rows[:, :count], distances[:, :count]

    def _sides(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """1 where an adjusted target is above its query's answer, −1 below, and 0 for no row."""
        state, asked, sides = self._state, self._queries, np.zeros(rows.shape)
        for at in row_slices(len(queries), _MOVED_ROWS // rows.shape[1] + 1):
            own, horizons = rows[at].ravel(), asked.horizons[queries[at]]
            # The adjustments add up to the difference between these two.
            ends = state.smooth_answers(asked.features[queries[at]], horizons)
            starts = state.smooth_answers(state.rows.features[own], horizons.repeat(rows.shape[1]))
            misses = (state.rows.target.values[own] - starts).reshape(len(ends), -1)
            sides[at] = np.sign(misses + (ends - asked.answers[queries[at]])[:, None])
        return np.where(rows >= 0, sides, 0)

    @cached_property
    def adjustments(self) -> np.ndarray:
        """What each column adds to each comparable."""
        state, adjustments = self._state, np.zeros((*self.rows.shape, len(self.columns)))
        for at in self._query_blocks(self.rows.shape[1]):
            queries, places = np.nonzero(self.found[at])
            queries += at.start
            if len(queries):
                starts = state.rows.features[self.rows[queries, places]]
                ends = self._queries.features[queries]
                # The largest difference goes first, as an appraiser's does.
                sizes = squared_alone(state.metric._state, starts, ends, state.spans)
                adjustments[queries, places] = self._changes(starts, queries, sizes)[..., 0]
        return adjustments

    @property
    def adjusted(self) -> np.ndarray:
        """What each comparable indicates for the query."""
        return np.asarray(self.targets + self.adjustments.sum(axis=-1))

    @property
    def remainder(self) -> np.ndarray:
        """What the answer owes to rows beyond the comparables."""
        return np.asarray(self.predictions - np.vecdot(self.weights, self.adjusted))

    def _relevance(self) -> np.ndarray:
        """A comparable that stays out of line when adjusted says less, however near it is."""
        apart = np.abs(self.adjusted - self.predictions[:, None]) * self.found
        usual = apart.sum(axis=1, keepdims=True) / self.found.sum(axis=1, keepdims=True).clip(1)
        return np.asarray(super()._relevance() / (1 + (2 * apart / (usual + 1e-300)) ** 2))

    def _about(self) -> dict[str, np.ndarray]:
        return super()._about() | {"adjusted": self.adjusted}

    def _lines(self, query: int) -> list[list[str]]:
        found = self.found[query]
        adjustments = self.adjustments[query, found].T
        # Every amount gets the decimals that suit the answer.
        decimals = max(0, 3 - int(np.log10(abs(self.predictions[query]) or 1)))

        def line(name: str, amounts: Any, sign: str = "") -> list[str]:
            cells = [f"{each:{sign}z,.{decimals}f}" if each or not sign else "" for each in amounts]
            return [name, *cells, *[""] * (max(found.sum(), 1) - len(cells))]

        order = np.argsort(-np.abs(adjustments).sum(axis=1), kind="stable")
        order = order[: np.count_nonzero(adjustments.any(axis=1))]
        largest, rest = order[:_SHOWN_COLUMNS], order[_SHOWN_COLUMNS:]
        names = [f"row {name}" for name in self.ids[query, found]] or ["no row qualifies"]
        lines = [[f"query {query}", *names], line("target", self.targets[query, found])]
        lines += [line(self.columns[place], adjustments[place], "+") for place in largest]
        if len(rest):
            lines.append(line(f"{len(rest)} more", adjustments[rest].sum(axis=0), "+"))
        return [
            *lines,
            line("adjusted", self.adjusted[query, found]),
            ["weight", *([f"{weight:.3f}" for weight in self.weights[query, found]] or [""])],
            line("remainder", [self.remainder[query]], "+"),
            line("prediction", [self.predictions[query]]),
        ]


class ClassEvidence(Evidence):
    """The nearest cases, and each column's push on each class's probability.

    ``probabilities = base_rates + pushes.sum(axis=1)``. The attributes are those of `Evidence`, and
    these.

    Attributes
    ----------
    classes, base_rates : arrays of shape (n_classes,)
        The base rate is the class's share of the training rows.
    probabilities : array of shape (n_queries, n_classes)
    pushes : array of shape (n_queries, n_columns, n_classes)
    """

    def __init__(
        self, state: PredictorState, queries: Queries, n_rows: int, n_jobs: int | None
    ) -> None:
        super().__init__(state, queries, n_rows, n_jobs)
        self.classes, self.probabilities = np.asarray(state.rows.target.classes), queries.answers
        self.base_rates = np.average(state.ensemble.labels, 0, state.rows.cases.weights)

    @cached_property
    def pushes(self) -> np.ndarray:
        """Shapley values, from walks to each query that start at a sample of the training rows."""
        donors, shape = self._state.donors, (len(self.columns), len(self.classes))
        n_donors, pushes = donors.shape[0], np.zeros((len(self.rows), *shape))
        # Similar donors take the columns in opposite orders, which cancels much of their luck.
        orders = np.random.default_rng(0).random((n_donors // 2, len(self.columns)))
        orders = np.stack([orders, -orders], axis=1).reshape(n_donors, -1)
        for at in self._query_blocks(n_donors):
            queries, which = np.divmod(np.arange(at.start * n_donors, at.stop * n_donors), n_donors)
            changes = self._changes(donors[which], queries, orders[which])
            pushes[at] = changes.reshape(-1, n_donors, *shape).mean(axis=1)
        # The sample's mean answer is not quite the base rate. The columns share that gap by size.
        gaps = self.probabilities - self.base_rates - pushes.sum(axis=1)
        sizes = np.abs(pushes).sum(axis=2, keepdims=True) + 1e-300
        return np.asarray(pushes + gaps[:, None] * (sizes / sizes.sum(axis=1, keepdims=True)))

    def of_class(self, name: Any) -> ClassEvidence:
        """The same evidence, with the nearest cases of one class in place of the nearest of all."""
        texts = list(map(as_text, self.classes.tolist()))
        if as_text(name) not in texts:
            raise ValueError(f"There is no class {shown(name)}. The classes are {listed(texts)}.")
        members = self._state.rows.target.values == texts.index(as_text(name))
        allowed = [(some, mask & members) for some, mask in self._queries.allowed]
        queries = self._queries._replace(allowed=allowed)
        return ClassEvidence(self._state, queries, self.rows.shape[1], self._n_jobs)
