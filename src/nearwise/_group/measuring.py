"""The rows of a job that needs no labels: their features, and their columns as values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import Features
from nearwise._core.labels import as_column
from nearwise._core.linalg import dense
from nearwise._core.messages import Message
from nearwise._core.notes import tell
from nearwise._learners.baseline import Baseline
from nearwise._metric import views
from nearwise._metric.value import Metric, as_metric
from nearwise._solvers.grouping.spaces import FeatureColumns
from nearwise.tables._encoder import TableEncoder
from nearwise.tables._rows import Matrix, RowsLike, in_memory
from nearwise.tables._schema import Column
from nearwise.tables._table import Table
from nearwise.tables.kinds.embedded import Embedded
from nearwise.tables.kinds.measured import Measured

if TYPE_CHECKING:
    import polars as pl

# A sparse matrix up to this wide is treated as the same dense one would be. A wider one is taken
# for counts, which are compared by angle.
_MOST_DENSE_FEATURES = 200


@dataclass(frozen=True, eq=False)
class MeasuredRows:
    """The user's `rows`, a `metric` that reads them, and the `features` that it gives."""

    rows: Table | Matrix
    metric: Metric
    features: Features

    @classmethod
    def read(cls, X: RowsLike, metric: Any, encoder: TableEncoder | None) -> MeasuredRows:
        """Read rows by the user's metric, or else by one under which all columns count alike."""
        if metric is not None and encoder is not None:
            text = "A metric reads columns as it learned them. Leave out {encoder=} or {metric=}."
            raise ValueError(Message(text))
        rows = in_memory(X)
        if len(rows) < 2:
            raise ValueError(f"At least two rows are needed; got {len(rows)} sample(s).")
        reader = (
            Baseline(encoder=encoder).fit(rows).metric_ if metric is None else as_metric(metric)
        )
        features, notes = views.features(reader, rows)
        tell([] if metric is None else notes)  # Fitting has told of these cells already.
        if not sparse.issparse(features) or features.shape[1] <= _MOST_DENSE_FEATURES:
            return cls(rows, reader, dense(features))
        return cls(rows, reader, features.astype(np.float64))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The features of each of the user's columns, under the name that `Metric.why` uses."""
        return views.spans(self.metric)

    def feature_columns(self) -> FeatureColumns:
        """What a solver should know of the features."""
        sizes = [span.stop - span.start for span in self.spans.values()]
        owner, features = np.repeat(np.arange(len(sizes)), sizes), self.features
        is_category = np.zeros(len(owner), bool)
        if not sparse.issparse(features):
            ends = (features == features.min(axis=0)) | (features == features.max(axis=0))
            is_category = ends.all(axis=0)
        if (encoding := views.encoding(self.metric)) is not None:
            for step, span in zip(encoding.steps, encoding.spans, strict=True):
                if isinstance(step, Embedded) or step.kind == "vector":
                    is_category[span] = False
                elif not isinstance(step, Measured):
                    is_category[span] = True
        # Whether a number is blank is a yes-or-no column of its own.
        owner = np.unique(2 * owner + is_category, return_inverse=True)[1]
        return FeatureColumns(views.unit_weights(self.metric), owner, is_category)

    def values(self, name: str) -> Iterator[tuple[Column, pl.Series]]:
        """The column that is a key of `spans`, with its values. A place gives two columns."""
        import polars as pl

        encoding, span = views.encoding(self.metric), self.spans[name]
        if encoding is None or isinstance(self.rows, Matrix):
            yield (
                Column(name, "number"),
                pl.Series(name, dense(self.features[:, [span.start]]).ravel()),
            )
            return
        step, table = encoding.steps[encoding.spans.index(span)], encoding.select(self.rows)
        for source in step.sources if step.kind != "vector" else ():
            yield encoding.schema[source], encoding.schema.read(table, source)[0].alias(source)


def row_names(ids: Any, n_rows: int) -> np.ndarray:
    """What messages and results call each row: its id, or else its position."""
    return np.arange(n_rows) if ids is None else as_column(ids, n_rows, "ids")
