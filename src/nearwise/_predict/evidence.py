"""The training rows behind some predictions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearwise._core.linalg import dense
from nearwise._core.notes import collected
from nearwise._metric.value import Metric
from nearwise._metric.views import feature_names
from nearwise._metric.why import Explanation
from nearwise._predict.training import TrainingRows
from nearwise.tables._rows import Matrix
from nearwise.tables._table import Table
from nearwise.tables._text import readable

_SHOWN_QUERIES = 3


class Evidence:
    """What a predictor's `explain` found: for each query, the rows that weigh most in its answer.

    Over all training rows, a query's weights sum to one. Some are negative, which is how an answer
    can follow a trend beyond its neighbours.

    Attributes
    ----------
    rows, ids : arrays of shape (n_queries, n_rows)
        Positions among the training rows, and the ids that `fit` was given for them.
    weights, distances, targets : arrays of shape (n_queries, n_rows)
    """

    def __init__(
        self,
        metric: Metric,
        known: TrainingRows,
        X: Table | Matrix,
        found: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        self._metric, self._known, self._queries = metric, known, X
        self.rows, self.weights, self.distances = found
        self.ids, self.targets = known.names(self.rows), np.asarray(known.target)[self.rows]

    def why(self, query: int = 0) -> Explanation:
        """`Metric.why` of one query and each of its rows, which has both sides' values."""
        with collected():  # Encoding these rows has said what there was to say.
            asked = self._queries[np.array([query])]
            return self._metric.why(asked, self._known.shown(self.rows[query]))

    def table(self, query: int = 0) -> Any:
        """One query's rows as a Polars frame: each one's weight, distance, target and values."""
        import polars as pl

        values = self._known.shown(self.rows[query])
        if self._known.table is None:
            frame = pl.from_numpy(dense(values), list(feature_names(self._metric)), orient="row")
        else:
            frame = values.frame
        about = {"row": self.ids, "weight": self.weights, "distance": self.distances}
        for place, (name, cells) in enumerate((about | {"target": self.targets}).items()):
            while name in frame.columns:
                name += "_"
            frame = frame.clone().insert_column(place, pl.Series(name, cells[query].tolist()))
        return frame

    def __repr__(self) -> str:
        lines = []
        for query in range(min(len(self.rows), _SHOWN_QUERIES)):
            why = self.why(query)
            rows = [(f"query {query}", "weight", "target", "differs most in")]
            for place, weight in enumerate(self.weights[query]):
                name, target = f"row {self.ids[query, place]}", readable(self.targets[query, place])
                rows.append((name, f"{weight:+.3f}", target, why.summary(place, 2)))
            widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]
        if len(self.rows) > _SHOWN_QUERIES:
            lines.append(f"... and {len(self.rows) - _SHOWN_QUERIES:,} more queries")
        return "\n".join(lines).strip()


def heaviest(
    parts: Iterable[tuple[Any, ...]], n_queries: int, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From `Smoother.row_weights`, each query's `count` rows with the greatest weights."""
    rows = np.zeros((n_queries, count), np.intp)
    kept_weights, kept_distances = np.zeros(rows.shape), np.zeros(rows.shape)
    for queries, members, weights, distances in parts:
        places = np.argsort(-weights, axis=1, kind="stable")[:, :count]
        n_real = places.shape[1]
        places = np.pad(places, ((0, 0), (0, count - n_real)), "edge")
        rows[queries] = members[places]
        kept_weights[queries, :n_real] = np.take_along_axis(weights, places[:, :n_real], axis=1)
        kept_distances[queries] = np.take_along_axis(distances, places, axis=1)
    return rows, kept_weights, kept_distances
