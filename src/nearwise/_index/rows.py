"""Kept rows as they were given, which filters read and a new metric embeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features
from nearwise._index.where.columns import is_text
from nearwise.tables._rows import Matrix
from nearwise.tables._schema import Schema
from nearwise.tables._table import Source, Table

if TYPE_CHECKING:
    import polars as pl

# So many rows show a column's kind. More would rarely change it, and would slow every build.
_SAMPLE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class StoredRows:
    """A `Table` whose cells may still be on disk, so that only those in use are ever read."""

    count: int
    frame: pl.LazyFrame | None = None
    matrix: Features | None = None
    source: Source = field(default_factory=Source)

    @classmethod
    def of(cls, rows: Table | Matrix) -> StoredRows:
        """A view of rows in memory."""
        table, matrix = (
            (rows.beside, rows.values) if isinstance(rows, Matrix) else (rows, rows.matrix)
        )
        if table is None or not table.columns:
            return cls(len(rows), None, matrix, Source() if table is None else table.source)
        return cls(len(rows), table.frame.lazy(), matrix, table.source)

    @cached_property
    def names(self) -> list[str]:
        """The names of the frame's columns."""
        return [] if self.frame is None else list(self.frame.collect_schema())

    def take(self, positions: np.ndarray) -> StoredRows:
        """A copy of some rows."""
        import polars as pl

        frame, matrix = self.frame, None if self.matrix is None else self.matrix[positions]
        if frame is not None:
            # A filter, unlike a gather, lets Polars skip the row groups that hold no wanted row.
            wanted, order = np.unique(positions, return_inverse=True)
            if len(wanted) < self.count:
                number = "#" * (1 + max(map(len, self.names)))  # No column has so long a name.
                chosen = pl.Series(wanted, dtype=pl.get_index_type()).implode()
                frame = frame.with_row_index(number).filter(pl.col(number).is_in(chosen))
            frame = frame.collect()[self.names][order].lazy()
        return StoredRows(len(positions), frame, matrix, self.source)

    def table(self) -> Table:
        """The rows in memory."""
        import polars as pl

        frame = pl.DataFrame() if self.frame is None else self.frame.collect()
        return Table(frame, np.arange(self.count), self.matrix, source=self.source)

    def column(self, name: str, matrix_names: Sequence[str]) -> StoredRows:
        """One column of the frame or of the matrix. It is blank if these rows have neither."""
        import polars as pl

        if self.frame is not None and name in self.names:
            # By position, since Polars takes a name such as "*" or "^a.*$" for a pattern.
            frame = self.frame.select(pl.nth(self.names.index(name)))
        elif self.matrix is not None and name in matrix_names:
            frame = pl.LazyFrame({name: self.matrix[:, matrix_names.index(name)]})
        else:
            frame = pl.LazyFrame([pl.Series(name).clear(self.count)])
        return StoredRows(self.count, frame, None, self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle must hold the cells themselves, since the file may be gone when it is loaded.
        frame = None if self.frame is None else self.frame.collect().lazy()
        return StoredRows, (self.count, frame, self.matrix, self.source)


def sample_of(count: int) -> np.ndarray:
    """The positions of the rows from which a schema is inferred, spread over all."""
    return np.arange(0, count, count // _SAMPLE_ROWS + 1)


def stack_rows(batches: Sequence[StoredRows], schema: Schema) -> StoredRows:
    """Batches of rows, one after another. A column that some of them lack is blank there."""
    import polars as pl

    if len(batches) == 1:
        return batches[0]
    tables, frame = [batch.table() for batch in batches], None
    if names := list(dict.fromkeys(name for table in tables for name in table.columns)):
        frame = pl.LazyFrame([_stack_column(tables, name, schema) for name in names])
    matrix = None if tables[0].matrix is None else stack_matrices([t.matrix for t in tables])
    return StoredRows(sum(map(len, tables)), frame, matrix, batches[0].source)


def stack_matrices(matrices: Sequence[Features]) -> Features:
    """Matrices, one below another; sparse if any is."""
    if len(matrices) == 1:
        return matrices[0]
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], "csr")
    return np.vstack(matrices)


def _stack_column(tables: Sequence[Table], name: str, schema: Schema) -> pl.Series:
    """One column of several batches, which may each have stored and spelled it in their own way."""
    import polars as pl

    filled = [t for t in tables if name in t.columns and t.frame[name].count()]
    pieces = [table.frame[name] for table in filled]
    pieces = [_in_type_of(piece, pieces[0].dtype) for piece in pieces]
    # Whole numbers are written alike everywhere, so they may stand as text among other texts.
    has_commas = {
        t.source.decimal == "," or not (t.source.decimal or t.source.usually_point) for t in filled
    }
    would_change = len(has_commas) > 1 or not all(
        is_text(p) or p.dtype.is_integer() for p in pieces
    )
    if would_change and name in schema and any(piece.dtype == pl.String for piece in pieces):
        # The number 1.85 must not become text beside "1.800,25", so each is read by its own rules.
        # A note tells of a cell that would be lost by that, and then the cells stay as they are.
        values, notes = zip(*(schema.read(table, name) for table in filled), strict=True)
        pieces = pieces if any(notes) else [_in_type_of(each, pieces[0].dtype) for each in values]
    if len(set(map(_type_family, pieces))) > 1:
        pieces = [
            pl.Series(name, table.texts(name), pl.String).replace("", None) for table in filled
        ]
    by_table = dict(zip(filled, pieces, strict=True))
    frames = [by_table.get(t, pl.Series(name).clear(len(t))).to_frame() for t in tables]
    return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()


def _in_type_of(cells: pl.Series, dtype: Any) -> pl.Series:
    """Later cells in the type of the first, where a common type would change what those mean."""
    import polars as pl

    if (
        dtype == pl.Enum
        and is_text(cells)
        and cells.cast(str).is_in(dtype.categories.implode()).all()
    ):
        return cells.cast(str).cast(dtype)  # As plain text, the categories would lose their order.
    if (
        dtype == pl.Float32
        and cells.dtype == pl.Float64
        and cells.cast(dtype).cast(str).cast(float).equals(cells)
    ):
        return cells.cast(dtype)  # In double precision, the stored 0.1 would be 0.100000001.
    if (
        dtype == pl.Date
        and cells.dtype == pl.Datetime
        and cells.cast(dtype).cast(cells.dtype).equals(cells)
    ):
        return cells.cast(dtype)
    if (zone := getattr(dtype, "time_zone", None)) and cells.dtype == pl.Datetime:
        has_zone = getattr(cells.dtype, "time_zone", None)
        return (
            cells.dt.convert_time_zone(zone)
            if has_zone
            else cells.dt.replace_time_zone(zone, ambiguous="earliest")
        )
    return cells


def _type_family(column: pl.Series) -> str:
    """Columns of one family have a common type that keeps their meaning."""
    name = column.dtype.base_type().__name__
    if name in ("Date", "Datetime"):
        return f"date in {getattr(column.dtype, 'time_zone', None)}"
    return "number" if column.dtype.is_numeric() else name
