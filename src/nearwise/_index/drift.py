"""How new rows differ from known ones, in the columns that a metric uses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nearwise._core import sparse
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._drift import drift
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl


def drift_under(
    metric: Metric, known: Table | Matrix, new: Table | Matrix, time: str | None = None
) -> pl.DataFrame:
    """`drift` of the metric's columns, or of its features where either side has no cells."""
    encoding = views.encoding(metric)
    if encoding is not None and isinstance(known, Table) and isinstance(new, Table):
        return drift(encoding.schema, encoding.select(known), encoding.select(new), time)
    sides, names = (
        [views.features(metric, rows)[0] for rows in (known, new)],
        views.feature_names(metric),
    )
    if any(map(sparse.issparse, sides)):
        raise ValueError("drift compares columns, and sparse features have none to name.")
    before, after = (as_table(dict(zip(names, each.T, strict=True))) for each in sides)
    return drift(Schema(tuple(Column(name, "number") for name in names)), before, after, time)
