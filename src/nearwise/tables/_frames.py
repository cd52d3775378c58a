"""From a pandas, Polars or Arrow table, a mapping of columns or a list of texts, to a `Table`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import is_dask
from nearwise._core.labels import missing
from nearwise.tables._numbers import readings
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, listed, shown
from nearwise.tables.kinds.media.picture_files import are_picture_names

if TYPE_CHECKING:
    import polars as pl

_CELLS_TO_JUDGE_BY = 100


def is_table(X: Any) -> bool:
    """Whether `X` has columns to encode, and is not a matrix or a lazy Dask frame."""
    if isinstance(X, Table):
        return X.matrix is None
    if hasattr(X, "to_dask_array") or is_dask(X) or sparse.issparse(X):
        return False
    if isinstance(X, Mapping) or hasattr(X, "collect_schema") or hasattr(X, "columns"):
        return True
    return _is_text_column(X)


def _is_text_column(X: Any) -> bool:
    """Whether `X` is a list, Series or flat array of texts or paths, with one for each row."""
    is_flat = len(getattr(X, "shape", ())) == 1 or hasattr(X, "to_pylist")
    if not (is_flat or isinstance(X, list | tuple)):
        return False
    # A pandas frame's row is a Series too. Its index holds the columns' names, and has no name.
    if hasattr(X, "iloc") and X.index.name is None and X.index.inferred_type == "string":
        return False
    first = getattr(X, "iloc", X)[:_CELLS_TO_JUDGE_BY]
    cells = np.asarray(first, object) if is_flat else first
    others = (cell for cell in cells if not isinstance(cell, str | os.PathLike))
    if any(np.ndim(cell) or as_text(cell) for cell in others):
        return False
    texts = [as_text(cell) for cell in cells if isinstance(cell, str | os.PathLike)]
    # Several numbers that are spelled as text are one row of a matrix.
    return len(texts) == 1 or not all(map(readings, texts))


def is_plain_numbers(X: Any) -> bool:
    """Whether `X` is a table of numbers with no blank, which could stand for a matrix."""
    if not is_table(X) or _is_text_column(X):
        return False
    if hasattr(X, "iloc"):
        return all(dtype.kind in "biuf" for dtype in X.dtypes) and not X.isna().any(axis=None)
    return all(column.dtype.is_numeric() and not column.has_nulls() for column in as_table(X).frame)


def row_indexable(X: Any) -> Any:
    """An object whose ``[rows]`` gives those rows of `X`. A pandas or Polars frame stays one."""
    if hasattr(X, "iloc"):
        return X.iloc
    if isinstance(X, Table):
        return X if X.matrix is None else X.matrix
    if is_table(X):
        return as_table(X).frame
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)


def as_table(X: Any) -> Table:
    """Any table, with its columns' types kept and its rows numbered from 0."""
    if isinstance(X, Table):
        return X
    if is_dask(X) or hasattr(X, "to_dask_array"):
        raise ValueError(
            "This needs X in memory. Call X.compute(), or pass the Dask frame straight to a "
            "learner such as SDML, which encodes it on the workers."
        )
    import polars as pl

    if _is_text_column(X):
        column = _series("", X)
        first = column.drop_nulls().head(_CELLS_TO_JUDGE_BY).cast(pl.String).to_list()
        kind = "picture" if are_picture_names(first) else "text"
        X = {as_text(getattr(X, "name", None)) or kind: column}
    if isinstance(X, Mapping) or hasattr(X, "iloc"):
        columns = [_series(as_text(name), cells) for name, cells in X.items()]
        if repeated := [n for n, count in Counter(c.name for c in columns).items() if count > 1]:
            raise ValueError(f"Several columns are named {listed(repeated)}. Rename all but one.")
        if len(set(map(len, columns))) > 1:
            raise ValueError("The table's columns differ in length.")
        frame = pl.DataFrame(columns)
    elif isinstance(X, pl.LazyFrame):
        frame = X.collect()
    elif is_table(X):
        frame = X if isinstance(X, pl.DataFrame) else pl.DataFrame(X)
    else:
        return _from_array(X)
    return Table(frame, np.arange(frame.height))


def _from_array(X: Any) -> Table:
    """The columns of a matrix, named 0, 1, ... as pandas would name them."""
    cells = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if cells.ndim != 2:
        raise ValueError(
            f"X must be 2-D, with one row a sample; got shape {cells.shape}. Reshape your data "
            "with .reshape(1, -1) for one sample, or .reshape(-1, 1) for one column."
        )
    return as_table(dict(enumerate(cells.T)))


def _series(name: str, column: Any) -> pl.Series:
    import polars as pl

    if isinstance(column, pl.Series):
        return column.alias(name)
    if hasattr(column, "iloc"):
        if column.dtype.name == "category":
            texts = [as_text(category) for category in column.cat.categories]
            cells = np.array([*texts, None], dtype=object)[column.cat.codes.to_numpy()]
            return pl.Series(name, cells.tolist(), pl.String).cast(pl.Categorical)
        column = _plain_pandas(column)
    if isinstance(column, list | tuple):
        # NumPy would turn a mix of text and numbers into text, and vectors into a matrix.
        column = np.fromiter(column, object, len(column))
    cells = np.atleast_1d(column)
    if cells.ndim > 1:
        raise ValueError(f"Column {shown(name)} must be one-dimensional.")
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {shown(name)} into its two parts.")
    if cells.dtype.kind in "mM":
        return pl.Series(name, cells.astype(f"{cells.dtype.kind}8[us]"))
    if cells.dtype.kind in "biuf":
        return pl.Series(name, cells)
    return _from_objects(name, cells.astype(object))


def _plain_pandas(column: Any) -> np.ndarray:
    """A pandas column in a type that NumPy has. Polars itself would need PyArrow for these."""
    if column.dtype.name.startswith("period"):
        return np.asarray(column.dt.to_timestamp())
    if getattr(column.dtype, "tz", None) is not None:
        return np.asarray(column.dt.tz_convert(None))
    return column.to_numpy(None if isinstance(column.dtype, np.dtype) else object)


def _from_objects(name: str, cells: np.ndarray) -> pl.Series:
    import polars as pl

    types = set(map(type, cells))
    if types & {list, tuple, np.ndarray}:
        values = [np.asarray(cell).tolist() if np.ndim(cell) else None for cell in cells]
        return pl.Series(name, values, strict=False)
    values = [None if blank else cell for cell, blank in zip(cells, missing(cells), strict=True)]
    has_text = any(issubclass(each, str | bytes) for each in types)
    if not has_text and (series := pl.Series(name, values, strict=False)).dtype != pl.Object:
        return series
    texts = [cell if cell is None or type(cell) is str else as_text(cell) for cell in values]
    return pl.Series(name, texts, pl.String)
