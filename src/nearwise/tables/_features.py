"""`FeatureSpace`: the one way from any `Rows` to the features that a metric measures."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import map_rows
from nearwise._core.checks import Features, check_finite
from nearwise._core.linalg import dense
from nearwise._core.notes import Note, tell
from nearwise.tables._cells import Cells
from nearwise.tables._encoding import Encoding
from nearwise.tables._rows import Matrix, Partitions, Rows, as_table
from nearwise.tables._table import Table, select_columns
from nearwise.tables._text import as_text
from nearwise.tables.kinds.number import Number


@dataclass(frozen=True)
class FeatureSpace:
    """The number of features, their names if they have any, and the encoding that makes them."""

    width: int
    names: tuple[str, ...] | None = None
    encoding: Encoding | None = None

    def read(
        self, rows: Rows, name: str = "X", largest: float = np.inf
    ) -> tuple[Features, list[Note]]:
        """The rows' features, which are smaller than `largest`, and notes on their cells.

        The features of `Partitions` are lazy, and are checked as they are read.
        """
        if isinstance(rows, Partitions):
            if rows.array is None and not self._is_whole_of(rows):
                return rows.map(self._of_part, self.width), []
            return self._from_matrix(rows.matrix(name), name), []
        if isinstance(rows, Table) and self.encoding is not None:
            features, notes = self.encoding.features(rows)
        else:
            values = rows.values if isinstance(rows, Matrix) else self._numbers(rows, name)
            features, notes = self._from_matrix(values, name), []
        check_finite(features, name, self.names, largest=largest)
        return features, notes

    def _is_whole_of(self, rows: Partitions) -> bool:
        """Whether a lazy frame is the features as it stands, which saves reading it as tables."""
        in_order = self.names is None or list(self.names) == rows.columns
        return self.encoding is None and in_order and rows.is_plain

    def _of_part(self, part: Table | Matrix) -> np.ndarray:
        features, notes = self.read(part)
        tell(told for told in notes if not told.routine)  # One part's counts would mislead.
        return dense(features)

    def _from_matrix(self, X: Features, name: str) -> Features:
        """A matrix holds features already, or else the columns of a numeric table."""
        encoding, expected = self.encoding, self.width
        if encoding is not None and encoding.is_numeric and encoding.changes_numbers:
            expected = len(encoding.columns)
            if X.shape[1] == expected:
                return map_rows(self._of_columns, X, n_columns=self.width)
        self._check_width(X.shape[1], expected, name)
        return X

    def _check_width(self, width: int, expected: int, name: str) -> None:
        if width != self.width:
            is_mixed = self.encoding is not None and not self.encoding.is_numeric
            remedy = "a table" if is_mixed else "the columns that it was learned on"
            raise ValueError(
                f"{name} has {width} features, but the metric is expecting {expected} features as "
                f"input. Pass {remedy}."
            )

    def _of_columns(self, X: Features) -> np.ndarray:
        assert self.encoding is not None
        return self._of_part(as_table(dict(zip(self.encoding.columns, dense(X).T, strict=True))))

    def _numbers(self, table: Table, name: str = "X") -> np.ndarray:
        """A table's numbers, for a metric that was learned from a matrix and cannot fill blanks."""
        if self.names is not None and table.source.has_header:
            table = select_columns(table, list(map(as_text, self.names)))
        self._check_width(table.shape[1], self.width, name)
        if (X := table.numbers()) is not None:
            return X
        X = np.empty(table.shape, order="F")
        for j, column in enumerate(table.columns):
            X[:, j] = Number.numbers_as_spelled(cells := Cells(table, column))
            remedy = "This metric has no value to fill it with, so fill it in."
            cells.check(np.isnan(X[:, j]), "is empty or NaN", remedy)
        return X

    def hashes(self, rows: Table | Matrix) -> np.ndarray | None:
        """A hash of each row's values, or None for features that cannot be traced back to cells.

        A row has the same hash in every kind of frame and file, and in float32 or float64.
        """
        encoding = self.encoding
        if isinstance(rows, Table):
            return _hashed(self._numbers(rows) if encoding is None else encoding.identity(rows))
        if encoding is None or (encoding.is_numeric and rows.shape[1] == len(encoding.columns)):
            return _hashed(rows.values)
        return None


def _hashed(X: Features) -> np.ndarray:
    """The sum of each row's bits, with an odd multiplier for each column, scrambled.

    A zero adds nothing, so a sparse row hashes as the same dense row does.
    """
    multipliers = _scrambled(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if not sparse.issparse(X):
        return _scrambled(np.einsum("ij,j->i", _bits(X), multipliers))
    running = np.cumsum(np.append(np.uint64(0), _bits(X.data) * multipliers[X.indices]))
    return _scrambled(running[X.indptr[1:]] - running[X.indptr[:-1]])


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    single += 0  # This turns −0 into 0.
    single[np.isnan(single)] = np.inf  # NaN has many bit patterns.
    return single.view(np.uint32)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. Saved hashes depend on it, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
