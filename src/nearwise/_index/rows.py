"""Indexed rows as they were given, which filters read and a new metric embeds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import as_matrix, is_dask
from nearwise._core.memory import ensure_fits
from nearwise._core.notes import collected
from nearwise._index.values import as_texts, column_reader
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._names import find_columns, numbered
from nearwise.tables._table import Source, Table
from nearwise.tables.kinds.picture import with_full_paths

# What a table remembers of how its file was written.
_HABITS = ("_decimal", "_usually_point", "_has_header")


def as_rows(X: Any) -> Any:
    """One text, or the path of one picture, as a list of one. Other rows stay as they are."""
    return [X] if isinstance(X, str | os.PathLike) else X


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's cells, or a matrix, or a matrix with some columns beside it.

    The `frame` is a Polars LazyFrame, so that of a saved index only the cells in use are read.
    """

    count: int
    frame: Any = None
    matrix: Any = None
    habits: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any, columns: Any = None) -> Rows:
        """A view of a user's rows, with any further `columns`."""
        if isinstance(X, Table) or is_table(X):
            table = as_table(X)
            habits = {name: getattr(table.source, name[1:]) for name in _HABITS}
            frame = table.frame.lazy() if table.columns else None
            rows = cls(len(table), frame, table.matrix, habits)
        else:
            matrix = as_matrix(X, finite=False)
            matrix = matrix.compute() if is_dask(matrix) else matrix
            rows = cls(matrix.shape[0], None, matrix)
        if columns is None:
            return rows
        if not is_table(columns) or (more := cls.of(columns)).count != rows.count:
            raise ValueError(f"columns must be a table with a row for each of X's {rows.count}.")
        if rows.frame is not None:
            raise ValueError("columns is for a matrix X. Put a table's further columns into it.")
        return replace(more, matrix=rows.matrix)

    @cached_property
    def names(self) -> list[str]:
        """The names of the frame's columns."""
        return [] if self.frame is None else list(self.frame.collect_schema())

    def take(self, positions: np.ndarray) -> Rows:
        """A copy of some rows."""
        import polars as pl

        frame, matrix = self.frame, None if self.matrix is None else self.matrix[positions]
        if frame is not None:
            # A filter, unlike a gather, lets Polars pass over most of a file.
            wanted, order = np.unique(positions, return_inverse=True)
            if len(wanted) < self.count:
                number = "#" * (1 + max(map(len, self.names)))
                chosen = pl.col(number).is_in(
                    pl.Series(wanted, dtype=pl.get_index_type()).implode()
                )
                frame = frame.with_row_index(number).filter(chosen).drop(number)
            frame = frame.collect().select(pl.all().gather(order)).lazy()
        return Rows(len(positions), frame, matrix, self.habits)

    def copy(self) -> Rows:
        """Rows that later changes to the user's arrays do not reach."""
        if isinstance(self.matrix, np.ndarray):
            ensure_fits(self.matrix.nbytes, "Keeping the rows", "Pass keep_rows=False.")
        return self.take(np.arange(self.count))

    def table(self) -> Table:
        """The rows in memory."""
        import polars as pl

        frame = pl.DataFrame() if self.frame is None else self.frame.collect()
        return Table(
            frame,
            np.arange(self.count),
            self.matrix,
            source=Source(**{k.lstrip("_"): v for k, v in self.habits.items()}),
        )

    def for_metric(self) -> Any:
        """The rows as a metric takes them."""
        return self.table() if self.matrix is None else self.matrix

    def filterable(self, metric: Metric) -> list[str]:
        """The columns that a filter can read, which include those of a dense matrix."""
        return list(dict.fromkeys(self.names + self._matrix_names(metric)))

    def column(self, name: str, metric: Metric) -> Rows:
        """One of the `filterable` columns. Any other is blank."""
        import polars as pl

        if name in self.names:
            # A column of fractions beside it shows that the comma of "1,200" is no decimal mark.
            floats = [dtype.is_float() for dtype in self.frame.collect_schema().dtypes()]
            positions = {self.names.index(name), *np.flatnonzero(floats)[:1].tolist()}
            frame = self.frame.select(pl.nth(list(positions)))
        elif name in (features := self._matrix_names(metric)):
            frame = pl.LazyFrame({name: self.matrix[:, features.index(name)]})
        else:
            frame = pl.Series(name, [None]).new_from_index(0, self.count).to_frame().lazy()
        return Rows(self.count, frame, None, self.habits)

    def _matrix_names(self, metric: Metric) -> list[str]:
        if not isinstance(self.matrix, np.ndarray):
            return []
        width, encoding = self.matrix.shape[1], views.encoding(metric)
        own = encoding.columns if encoding else None
        known = [names for names in (metric.feature_names, own) if len(names or ()) == width]
        return list(known[0] or ()) if known else [numbered(j) for j in range(width)]

    def named_like(self, known: Sequence[str], metric: Metric, path: str) -> Rows:
        """These rows from the file at `path`, such that they mean the same among the index's.

        A column takes the `known` name that it matches, whatever its letter case. Texts and
        pictures are under the metric's names, and pictures have their full paths.
        """
        if self.frame is None:
            return self
        table, encoding = self.table().with_source(path=path), views.encoding(metric)
        matched = zip(find_columns(known, self.names), known, strict=True)
        frame = table.frame.rename({own: name for own, name in matched if own})
        if encoding is not None and self.matrix is None:
            for step in (step for step in encoding.steps if step.kind in ("text", "picture")):
                with collected():  # Transforming these rows has said what there was to say.
                    cells = encoding.select(table)
                cells = with_full_paths(cells, step.name) if step.kind == "picture" else cells
                name = find_columns([step.name], frame.columns)[0] or step.name
                frame = frame.with_columns(cells.frame[step.name].alias(name))
        return replace(self, frame=frame.lazy())

    def in_form_of(self, model: Rows, metric: Metric) -> Rows:
        """These rows as a table if `model` is one, and as a matrix if it is one."""
        if model.matrix is None and self.matrix is not None:
            import polars as pl

            dense = self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix
            names = replace(self, matrix=dense)._matrix_names(metric)
            names = names if metric.feature_names else model.names
            if set(names) <= set(model.names) and len(names) == dense.shape[1]:
                frame = pl.from_numpy(dense, names, orient="row")
                others = [column for column in self.table().frame if column.name not in names]
                return replace(self, frame=frame.hstack(others).lazy(), matrix=None)
        elif model.matrix is None:
            return self
        else:
            matrix = metric.encode(self.table()) if self.matrix is None else self.matrix
            if matrix.shape[1] == model.matrix.shape[1]:
                return replace(self, matrix=matrix)
        form = "a table" if model.matrix is None else f"a matrix of {model.matrix.shape[1]} columns"
        raise ValueError(f"The index keeps its rows as {form}. Add new rows in the same form.")

    def __reduce__(self) -> tuple[Any, ...]:
        frame = None if self.frame is None else self.frame.collect().lazy()
        return Rows, (self.count, frame, self.matrix, self.habits)


def stack_rows(batches: Sequence[Rows], metric: Metric) -> Rows:
    """Batches of rows, one after another. A column that some of them lack is blank there."""
    import polars as pl

    if len(batches) == 1:
        return batches[0]
    tables, frame = [batch.table() for batch in batches], None
    if names := list(dict.fromkeys(name for table in tables for name in table.columns)):
        frame = pl.DataFrame([_stack_column(tables, name, metric) for name in names]).lazy()
    matrix = None if tables[0].matrix is None else stack_matrices([t.matrix for t in tables])
    return Rows(sum(map(len, tables)), frame, matrix, batches[0].habits)


def stack_matrices(matrices: Sequence[Any]) -> Any:
    """Matrices, one below another; sparse if any is."""
    if len(matrices) == 1:
        return matrices[0]
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], "csr")
    return np.vstack(matrices)


def _stack_column(tables: Sequence[Table], name: str, metric: Metric) -> Any:
    import polars as pl

    present = [t for t in tables if name in t.columns and t.frame[name].null_count() < len(t)]
    pieces = [table.frame[name] for table in present]
    spellings = {(t.frame[name].dtype, t.source.decimal, t.source.usually_point) for t in present}
    written = [t for t in present if t.frame[name].dtype == pl.String]
    if len(spellings) > 1 and written:
        # The number 1.85 must not become text beside "1.800,25", so each is read by its own rules.
        with suppress(ValueError), collected():
            read = column_reader(written[0], name, metric).read
            pieces = [read(table) for table in present]
    if len(set(map(_family, pieces))) > 1:
        pieces = [as_texts(piece) for piece in pieces]
    known = dict(zip(map(id, present), pieces, strict=True))
    blank = pl.Series(name, [None])
    frames = [known.get(id(t), blank.new_from_index(0, len(t))).to_frame() for t in tables]
    return pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()


def _family(column: Any) -> str:
    """Columns of one family have a common type that keeps their meaning."""
    name = column.dtype.base_type().__name__
    return "number" if column.dtype.is_numeric() else "Date" if name == "Datetime" else name
