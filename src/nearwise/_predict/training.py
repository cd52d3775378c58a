"""The training rows of a predictor: as they were given, and as the cases that it learns from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.copies import originals
from nearwise._core.linalg import column_moments, dense
from nearwise._core.memory import ensure_fits
from nearwise._core.notes import note
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._predict.labels import LabelScale, possible_range, slips
from nearwise._predict.smoother import Known
from nearwise.tables._encoding import Encoding
from nearwise.tables._names import find_columns
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._schema import Column, Schema
from nearwise.tables._table import Table, select_columns
from nearwise.tables._target import Target
from nearwise.tables._text import as_text, listed


class Cases(NamedTuple):
    """The rows that count: each has a label that is no slip, has a weight, and is no copy."""

    positions: np.ndarray
    weights: np.ndarray  # With those of each case's copies added. The mean is one.
    originals: np.ndarray  # For each row, the first of which it is a copy, or else itself.
    slips: np.ndarray  # The positions of the rows whose labels were set aside.

    @classmethod
    def among(cls, features: Features, target: Target, weights: np.ndarray) -> Cases:
        """The cases among some rows, of which those without a label have the weight zero."""
        aside, weights = np.empty(0, np.intp), weights.copy()
        if target.regression:
            aside = slips(target.values, features, np.flatnonzero(weights))
            weights[aside] = 0
        first = originals(features, target.values, weights > 0)
        weights = np.bincount(first, weights, len(first))
        positions = _in_own_order(features, target.values, np.flatnonzero(weights))
        return cls(positions, weights[positions] / weights[positions].mean(), first, aside)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """What a predictor keeps of its training rows. Each array has an entry for every row."""

    features: Features
    table: Table | None  # The schema's columns, unless the features are just those.
    schema: Schema | None
    ids: np.ndarray
    next_id: int | None  # The number that an added row gets, if rows are numbered.
    target: Target
    weights: np.ndarray
    groups: np.ndarray | None
    cases: Cases

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each case's quantity, or its place among the classes."""
        return self.target.values[self.cases.positions]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest quantity that is possible."""
        return possible_range(self.labels)

    @cached_property
    def id_texts(self) -> np.ndarray:
        """The ids as a flag or an address would spell them, so that "1042" finds the row 1042."""
        return np.array(list(map(as_text, self.ids.tolist())), object)

    def have_ids(self, ids: list[Any]) -> np.ndarray:
        """Which rows have one of these ids."""
        wanted = set(map(as_text, ids))
        return np.fromiter(map(wanted.__contains__, self.id_texts), bool, len(self))

    def shown(self, positions: np.ndarray | slice = slice(None)) -> Table | Matrix:
        """Some rows as the user gave them."""
        return Matrix(self.features[positions]) if self.table is None else self.table[positions]

    def cells(self, metric: Metric) -> tuple[Schema, Table]:
        """All rows as a table, for a predictor that has this metric."""
        if self.table is not None and self.schema is not None:
            return self.schema, self.table
        table = as_named_table(self.features, metric)
        return schema_of_numbers(table) if self.schema is None else self.schema, table

    def outputs(self, scale: LabelScale | None) -> np.ndarray:
        """What is predicted of each case: its quantity on a `scale`, or its classes' indicators."""
        if scale is not None:
            return scale.outputs(self.labels)[:, None]
        count = 0 if self.target.classes is None else len(self.target.classes)
        remedy = "If y is a quantity, use NeighborRegressor. Otherwise merge rare classes."
        ensure_fits(96 * len(self.labels) * count, f"Predicting {count:,} classes", remedy)
        return (self.labels[:, None] == np.arange(count)).astype(np.float64)

    def known(self, outputs: np.ndarray) -> Known:
        """The cases as a smoother takes them. Their groups are None if no two share one."""
        positions, groups = self.cases.positions, None
        if self.groups is not None:
            names, groups = np.unique(self.groups[positions], return_inverse=True)
            groups = None if len(names) == len(positions) else groups
        return Known(self.features[positions], outputs, self.cases.weights, groups)


def kept_cells(X: Table | Matrix, encoding: Encoding | None) -> tuple[Table | None, Schema | None]:
    """The columns to keep for showing and filtering, unless the features are just those."""
    if encoding is None or isinstance(X, Matrix):
        return None, None if encoding is None else encoding.schema
    table, schema = encoding.select(X), encoding.schema
    # The schema lacks the columns that the user ignored, so those are never kept.
    unlearned = [column.name for column in schema.columns if column.name not in table.columns]
    if others := [
        a for a, b in zip(unlearned, find_columns(unlearned, X.columns), strict=True) if b
    ]:
        return replace(table, frame=table.frame.hstack(select_columns(X, others).frame)), schema
    return None if table.is_plain and not encoding.changes_numbers else table, schema


def note_slips(ids: np.ndarray) -> None:
    """Name the rows whose labels were set aside, if there are any."""
    if len(ids):
        note(
            "Labels that lie far from all others, with nothing in their rows to explain it, are "
            f"set aside, in the row{'s' * (len(ids) > 1)} {listed(ids)}. Correct any that is a "
            "slip."
        )


def next_number(ids: np.ndarray) -> int | None:
    """The id that follows these, if they merely count the rows."""
    is_count = ids.dtype.kind == "i" and ids[0] in (0, 1) and (np.diff(ids) == 1).all()
    return int(ids[-1]) + 1 if is_count else None


def as_named_table(features: Features, metric: Metric) -> Table:
    """Features as a table, under the metric's names for them."""
    return as_table(dict(zip(views.feature_names(metric), dense(features).T, strict=True)))


def schema_of_numbers(table: Table) -> Schema:
    """The schema that reads every column as a number."""
    return Schema(tuple(Column(name, "number") for name in table.columns))


def _in_own_order(features: Features, labels: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The `cases` in an order that follows from their content, whatever order they came in."""
    features = features[cases]
    spread = column_moments(features).spread
    direction = np.random.default_rng(0).normal(size=len(spread)) / np.where(spread > 0, spread, 1)
    # BLAS may round equal rows differently, according to where they stand.
    is_dense = isinstance(features, np.ndarray)
    positions = np.einsum("ij,j->i", features, direction) if is_dense else features @ direction
    # Scattering the sorted rows makes any slice of them, or the first of some ties, a fair sample.
    scattered = np.random.default_rng(0).permutation(len(cases))
    return cases[np.lexsort([labels[cases], positions])][scattered]
