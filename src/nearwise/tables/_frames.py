"""From a pandas, Polars or Arrow table, a mapping of columns or a list of texts, to a `Table`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.labels import missing
from nearwise.tables._numbers import readings
from nearwise.tables._table import Source, Table
from nearwise.tables._text import as_text, listed, shown
from nearwise.tables.kinds.media.picture_files import are_picture_names

if TYPE_CHECKING:
    import polars as pl

_CELLS_TO_JUDGE_BY = 100  # Enough to tell texts from numbers, without a pass over a long list.


def table_of(X: Any) -> Table | None:
    """`X` as a table with its columns' types kept, or None if it has no columns, like a matrix."""
    if _is_text_column(X):
        column = _series("", X)
        first = column.drop_nulls().head(_CELLS_TO_JUDGE_BY).cast(str).to_list()
        kind = "picture" if are_picture_names(first) else "text"
        X = {as_text(getattr(X, "name", None)) or kind: column}
    if not _has_columns(X):
        return None
    import polars as pl

    has_header = True
    if hasattr(X, "iloc"):
        frame, has_header = _from_pandas(X), all(isinstance(name, str) for name in X.columns)
    elif isinstance(X, Mapping):
        frame = _from_columns(X)
    elif isinstance(X, pl.LazyFrame):
        frame = X.collect()
    else:
        frame = X if isinstance(X, pl.DataFrame) else pl.DataFrame(X)
    return Table(frame, np.arange(frame.height), source=Source(has_header=has_header))


def is_one_row(X: Any) -> bool:
    """Whether `X` is a single row: a flat list or array of numbers, or a pandas frame's row."""
    return not _has_columns(X) and not _is_text_column(X) and np.ndim(X) == 1


def _has_columns(X: Any) -> bool:
    if sparse.issparse(X):  # One of SciPy's formats is a dict.
        return False
    # A lazy Polars frame warns when it is asked for its columns, so it is recognised first.
    return isinstance(X, Mapping) or hasattr(X, "collect_schema") or hasattr(X, "columns")


def _is_text_column(X: Any) -> bool:
    """Whether `X` is a list, Series or flat array of texts or paths, with one for each row."""
    if _has_columns(X):
        return False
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


def _from_pandas(X: Any) -> pl.DataFrame:
    import polars as pl

    names, dtypes = [as_text(name) for name in X.columns], set(X.dtypes)
    is_one_type = len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype)
    if is_one_type and dtype.kind in "fiu" and len(X) and len(set(names)) == len(names):
        # A frame of thousands of plain columns need not pay for taking each out on its own.
        return pl.from_numpy(X.to_numpy(), names, orient="row")
    return _from_columns(X)


def _from_columns(X: Any) -> pl.DataFrame:
    import polars as pl

    names = [as_text(name) for name in X]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listed(repeated)}. Rename all but one.")
    given = [cells for _, cells in X.items()]
    if given and all(map(_is_one_plain_cell, given)) and all(names):
        # A server gets one row at a time, and making a Series of each cell would take most of it.
        return pl.from_dicts([{name: cell for name, (cell,) in zip(names, given, strict=True)}])
    columns = list(map(_series, names, given))
    if len(set(map(len, columns))) > 1:
        raise ValueError("The table's columns differ in length.")
    return pl.DataFrame(columns)


def _is_one_plain_cell(cells: Any) -> bool:
    if type(cells) is not list or len(cells) != 1:
        return False
    return type(cells[0]) is str or (type(cells[0]) in (int, float) and abs(cells[0]) < 2**63)


def _series(name: str, column: Any) -> pl.Series:
    import polars as pl

    if isinstance(column, pl.Series):
        return column.alias(name)
    if hasattr(column, "iloc"):
        return _from_pandas_column(name, column)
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


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    """Polars' own conversion would need PyArrow for all but NumPy's types."""
    import polars as pl

    if column.dtype.name == "category":
        texts = [as_text(category) for category in column.cat.categories]
        cells = np.array([*texts, None], dtype=object)[column.cat.codes.to_numpy()]
        dtype = pl.Enum(list(dict.fromkeys(texts))) if column.cat.ordered else pl.Categorical
        return pl.Series(name, cells.tolist(), pl.String).cast(dtype)
    if column.dtype.name.startswith("period"):
        return _series(name, np.asarray(column.dt.to_timestamp()))
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        instants = _series(name, np.asarray(column.dt.tz_convert(None))).dt.replace_time_zone("UTC")
        try:
            return instants.dt.convert_time_zone(str(zone).removeprefix("UTC") or "UTC")
        except pl.exceptions.ComputeError:
            # Polars has no name for an offset such as +05:30, but text can carry it.
            return _series(name, column.astype(object).map(as_text).to_numpy())
    return _series(name, column.to_numpy(None if isinstance(column.dtype, np.dtype) else object))


def _from_objects(name: str, cells: np.ndarray) -> pl.Series:
    import polars as pl

    types = set(map(type, cells))
    if types == {str}:
        return pl.Series(name, cells.tolist(), pl.String)
    if types & {list, tuple, np.ndarray}:
        values = [np.asarray(cell).tolist() if np.ndim(cell) else None for cell in cells]
        return pl.Series(name, values, strict=False)
    values = [None if blank else cell for cell, blank in zip(cells, missing(cells), strict=True)]
    has_text = any(issubclass(each, str | bytes) for each in types)
    if not has_text and (series := pl.Series(name, values, strict=False)).dtype != pl.Object:
        return series
    texts = [cell if cell is None or type(cell) is str else as_text(cell) for cell in values]
    return pl.Series(name, texts, pl.String)
