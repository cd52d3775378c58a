"""A column whose cells are vectors of numbers, such as embeddings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured


@dataclass(frozen=True, eq=False, kw_only=True)
class Vector(Measured):
    """A feature for each of the `length` numbers."""

    kind = "vector"

    length: int

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not holds_vectors(cells):
            return False
        # Lists of whole numbers that differ in length are sets of ids, and not vectors.
        floats = cells.series.dtype.inner.is_float()  # type: ignore[attr-defined]
        return floats or len(set(_lengths(cells).tolist()) - {0}) == 1

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Vector:
        if not holds_vectors(cells):
            raise ValueError(f"column {shown(cells.name)} does not hold lists of numbers.")
        usual = int(np.bincount(_lengths(cells), minlength=2)[1:].argmax()) + 1
        return cls(cells.name, length=usual).fitted(cells)

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{j}]" for j in range(self.length))

    def measure(self, cells: Cells) -> np.ndarray:
        return vectors(cells, self.length)

    def describe(self, spelling: Spelling) -> str:
        return f"vector of {self.length:,} numbers"


def holds_vectors(cells: Cells) -> bool:
    """Whether the cells are lists of numbers."""
    inner = getattr(cells.series.dtype, "inner", None)
    return cells.has_type("List", "Array") and inner is not None and inner.is_numeric()


def _lengths(cells: Cells) -> np.ndarray:
    lists = cells.series.arr.to_list() if cells.has_type("Array") else cells.series
    return lists.list.len().fill_null(0).to_numpy().astype(np.intp)


def vectors(cells: Cells, length: int | None = None) -> np.ndarray:
    """The cells as a matrix. A vector that is empty or has a gap is a row of NaN."""
    if not holds_vectors(cells):
        cells.check(cells.series.is_not_null().to_numpy(), "is not a vector of numbers")
        return np.full((len(cells), length or 1), np.nan)
    lengths = _lengths(cells)
    length = length or int(lengths.max(initial=1))
    cells.check((lengths > 0) & (lengths != length), f"is not a vector of {length:,} numbers")
    values = np.full((len(cells), length), np.nan)
    if lengths.any():
        numbers = cells.series.filter(lengths > 0).explode().cast(float).to_numpy()
        values[lengths > 0] = numbers.reshape(-1, length)
    cells.check(np.isinf(values).any(axis=1), "holds an infinity")
    values[np.isnan(values).any(axis=1)] = np.nan
    return values
