"""`Rows`: the three shapes that a user's rows can have, and `as_rows`, which makes them.

Every public entry calls `as_rows` once. Nothing after it needs to ask which library made `X`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import checked_rows
from nearwise._core.checks import Features, as_matrix, is_dask, lazy_array
from nearwise.tables._frames import is_one_row, table_of
from nearwise.tables._table import Table

T = TypeVar("T")


class _HasShape(Protocol):
    """`Rows`, an array, a sparse matrix or a frame, from whichever library."""

    @property
    def shape(self) -> Any: ...


class _LazyFrame(Protocol):
    def collect_schema(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Matrix:
    """Numbers without names: the user's own array, which is never written to, or a CSR array.

    `beside` holds any ids or labels that a file had with them.
    """

    values: Features
    beside: Table | None = None
    columns = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Matrix:
        return Matrix(self.values[rows], None if self.beside is None else self.beside[rows])


class Partitions:
    """Rows that stay on Dask's workers: an `array`, or `parts` that each give a table."""

    def __init__(
        self,
        parts: Sequence[Any] = (),
        columns: list[str] | None = None,
        sizes: Sequence[int] | None = None,
        *,
        array: Any = None,
        frame: Any = None,
    ) -> None:
        self.parts, self.columns, self.array = list(parts), columns, array
        self._frame, self._sizes = frame, sizes

    @cached_property
    def _surveys(self) -> list[tuple[int, bool]]:
        """One pass counts each part's rows, and finds whether they are plain numbers."""
        from nearwise._core import dask_graphs

        return list(dask_graphs.compute(dask_graphs.call_each(_survey, self.parts)))

    @cached_property
    def _chunked(self) -> Any:
        from nearwise._core import dask_graphs

        return dask_graphs.by_rows(self.array)

    @property
    def sizes(self) -> Sequence[int]:
        """The number of rows in each part."""
        if self.array is not None:
            return list(self._chunked.chunks[0])
        return [size for size, _ in self._surveys] if self._sizes is None else self._sizes

    @property
    def is_plain(self) -> bool:
        """Whether every cell is known to be a number, so that the rows can stand as a matrix."""
        if self._frame is None:
            return self.array is not None
        return all(plain for _, plain in self._surveys)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.array.shape[1] if self.columns is None else len(self.columns)

    def __len__(self) -> int:
        return int(sum(self.sizes))

    def matrix(self, name: str = "X") -> Features:
        """Plain rows as a Dask array, which refuses NaN and infinity as it is read."""
        if self.array is not None:
            return checked_rows(self._chunked, name)
        return checked_rows(
            as_matrix(lazy_array(self._frame, self.sizes), name), name, self.columns
        )

    def map(
        self, function: Callable[[Table | Matrix], np.ndarray], width: int = 0, dtype: Any = float
    ) -> Any:
        """A Dask array of `function` of each part. With a `width` of 0 it is one-dimensional."""
        import dask.array as da

        tail = (width,) if width else ()
        meta = np.empty((0, *tail), dtype)
        tasks = zip(self.tasks(function), self.sizes, strict=True)
        return da.concatenate([da.from_delayed(task, (n, *tail), meta=meta) for task, n in tasks])

    def tasks(self, function: Callable[[Any], Any]) -> list[Any]:
        """A delayed call of `function` on each part, whose rows are numbered as in the whole."""
        from nearwise._core import dask_graphs

        parts = self.parts if self.array is None else list(self._chunked.to_delayed().ravel())
        starts = np.cumsum([0, *self.sizes[:-1]]).tolist()
        return dask_graphs.call_each(partial(_on_part, function), parts, starts)

    def of_first_part(self, function: Callable[[Table | Matrix], T]) -> T:
        """`function` of the first part that has rows, on its worker. No other part is computed."""
        return self.tasks(function)[int(np.argmax(np.array(self.sizes) > 0))].compute()


Rows: TypeAlias = Table | Matrix | Partitions
RowsLike: TypeAlias = _HasShape | _LazyFrame | Mapping[Any, Any] | Sequence[Any]
"""What users pass: a frame, an array, a sparse matrix, a dict of columns or a list."""


def as_rows(X: RowsLike, name: str = "X") -> Rows:
    """Whatever a user passed, as `Rows`. Messages call it by the argument's `name`."""
    if isinstance(X, Table) and X.matrix is not None:
        return Matrix(as_matrix(X.matrix, name, finite=False), replace(X, matrix=None))
    if isinstance(X, Rows):
        return X
    given: Any = X
    if hasattr(given, "to_dask_array") and given.ndim == 2:
        return Partitions(given.to_delayed(), list(map(str, given.columns)), frame=given)
    if is_dask(lazy_array(given)):
        return Partitions(array=as_matrix(given, name))
    if (table := table_of(given)) is not None:
        return table
    return Matrix(as_matrix(given, name, finite=False))


def in_memory(X: RowsLike, name: str = "X") -> Table | Matrix:
    """`as_rows`, for work that cannot be done on Dask's workers."""
    if isinstance(rows := as_rows(X, name), Partitions):
        raise ValueError(f"This needs {name} in memory. Call {name}.compute().")
    return rows


def as_table(X: RowsLike, name: str = "X") -> Table:
    """`X` as a table. The columns of an array are named 0, 1, ..., as pandas would name them."""
    if isinstance(X, Table):
        return X
    given: Any = X.values if isinstance(X, Matrix) else X
    if isinstance(given, Partitions) or is_dask(given) or hasattr(given, "to_dask_array"):
        in_memory(given, name)
    if sparse.issparse(given):
        raise TypeError(f"{name} must be a table, and sparse input is features already.")
    if (table := table_of(given)) is not None:
        return table
    cells = given if isinstance(given, np.ndarray) else np.asarray(given, dtype=object)
    if cells.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, with one row a sample; got shape {cells.shape}. Reshape your "
            "data with .reshape(1, -1) for one sample, or .reshape(-1, 1) for one column."
        )
    return as_table(dict(enumerate(cells.T))).with_source(has_header=False)


def row_or_rows(X: RowsLike, name: str = "X") -> tuple[Rows, bool]:
    """`as_rows`, where a single flat row is allowed too; and whether `X` was one."""
    given: Any = X
    if isinstance(X, Rows) or not is_one_row(given):
        return as_rows(X, name), False
    if hasattr(given, "iloc"):
        return in_memory(given.to_frame().T.infer_objects(), name), True
    return in_memory([given.toarray() if sparse.issparse(given) else given], name), True


def subset(X: RowsLike, positions: np.ndarray) -> Any:
    """Some rows in a type that any estimator takes. A pandas frame stays one, for its pipelines."""
    given: Any = X
    if hasattr(given, "iloc"):
        return given.iloc[positions]
    if isinstance(given, Table | Matrix):
        rows = in_memory(given)[positions]
        return rows.values if isinstance(rows, Matrix) else rows
    if (table := table_of(given)) is not None:
        return table.frame[positions]
    return (sparse.csr_array(given) if sparse.issparse(given) else np.asarray(given))[positions]


def _survey(part: Any) -> tuple[int, bool]:
    table = as_table(part)
    return len(table), table.is_plain


def _on_part(function: Callable[[Any], Any], part: Any, first_row: int) -> Any:
    rows = in_memory(part)
    # A part that was read from a file knows its rows' numbers already.
    if isinstance(rows, Table) and rows is not part:
        rows = replace(rows, rows=first_row + rows.rows)
    return function(rows)
