"""`Table`: the one shape in which rows travel, whether they came from a file or a frame."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.messages import Message
from nearwise.tables._names import find_columns, name_key, numbered, require_column
from nearwise.tables._text import as_text, listed, shown

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Source:
    """What a table remembers of the file or frame that its rows came from."""

    # What messages call the file, if there is one.
    path: str = ""
    # The decimal mark, if the caller named it or some cell of the file left no doubt.
    decimal: str | None = None
    # Whether "1.234" is a fraction unless something says otherwise. Between semicolons it is not.
    usually_point: bool = True
    # Whether the columns are named. If not, they are numbered.
    has_header: bool = True
    # Whether the matrix is from svmlight, which states neither its width nor its first index.
    open_ended: bool = False
    # The share of the file that had been read with these rows, or 0 if that is unknown.
    done: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Rows as they were read. Every learner and metric takes a table in place of a DataFrame.

    ``table["price"]`` is a column, and ``table[positions]`` is a table of some of the rows.

    Attributes
    ----------
    frame : polars.DataFrame
        The cells. A column of plain numbers is numeric, and other columns are as typed.
    rows : array of shape (n_rows,)
        Each row's number for messages: in a file, the one that a spreadsheet would show.
    matrix : array or sparse matrix, optional
        The features of an NPY, NPZ or svmlight file, whose frame has only labels or ids.
    source : Source
        The file's name, and how it was written.
    """

    frame: pl.DataFrame
    rows: np.ndarray
    matrix: Any = None
    source: Source = field(default_factory=Source, kw_only=True)

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return self.frame.columns

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.rows), self.frame.width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.frame.get_column(require_column("key", key, self.columns))
        if isinstance(key, tuple) and key[1:] == (...,):  # As scikit-learn indexes arrays.
            key = key[0]
        if not isinstance(key, slice):
            key = np.atleast_1d(np.arange(len(self))[key])
        return replace(
            self,
            frame=self.frame[key] if self.frame.width else self.frame,
            rows=self.rows[key],
            matrix=None if self.matrix is None else self.matrix[key],
        )

    def find(self, name: str, argument: str) -> str:
        """The exact name of the column that `name` means. An error blames the `argument`."""
        return require_column(argument, name, self.columns)

    def drop(self, *names: str) -> Table:
        """The table without these columns."""
        found = {require_column("names", name, self.columns) for name in names}
        return replace(self, frame=self.frame.drop(found))

    def texts(self, name: str) -> np.ndarray:
        """A column's cells as text, in which a missing value is the empty string."""
        distinct, codes = distinct_texts(self.frame.get_column(name))
        return np.array(distinct, dtype=object)[codes]

    @property
    def is_unnamed(self) -> bool:
        """Whether it is an array, or a frame whose columns are only numbered."""
        return not (self.source.has_header or self.source.path)

    @property
    def is_plain(self) -> bool:
        """Whether every cell is a finite number, so that the table could stand as a matrix."""
        return self.numbers() is not None

    def numbers(self) -> np.ndarray | None:
        """The cells as a matrix, if every one is a finite number."""
        import polars as pl

        dtypes = set(self.frame.dtypes)
        if not all(t.is_float() or t.is_integer() or t.to_python() is bool for t in dtypes):
            return None
        # Left to itself, Polars would choose a common type that may be too narrow for some column.
        values = (self.frame if len(dtypes) == 1 else self.frame.cast(pl.Float64)).to_numpy()
        # Nulls become NaN among numbers, and objects among Booleans. A sum finds NaN in one pass.
        with np.errstate(over="ignore", invalid="ignore"):
            return values if values.dtype != object and np.isfinite(values.sum()) else None

    def with_source(self, **changes: Any) -> Table:
        """The same rows, with other values for some fields of `source`."""
        return replace(self, source=replace(self.source, **changes))

    def error(self, message: str) -> ValueError:
        """An error about these rows, which names their file."""
        return ValueError(Message.joined(self.source.path, message, separator=": "))

    def as_columns(self) -> Table:
        """The same rows, with each column of a dense matrix as a column of the frame."""
        import polars as pl

        if sparse.issparse(self.matrix):
            raise ValueError("A sparse matrix can hold only features. Give labels or ids as CSV.")
        names = [numbered(position) for position in range(self.matrix.shape[1])]
        frame = pl.from_numpy(self.matrix, names, orient="row").hstack(self.frame.get_columns())
        return replace(self, frame=frame, matrix=None).with_source(has_header=False)

    def __repr__(self) -> str:
        if self.matrix is None:
            return f"Table of {self.frame!r}"
        return f"Table(a matrix of shape {self.matrix.shape}, with the columns {self.columns})"


def select_columns(table: Table, wanted: Sequence[str], reader: str = "The metric") -> Table:
    """The `wanted` columns of a table, in that order and under those names."""
    names = table.columns
    found = find_columns(wanted, names)
    if absent := [name for name, own in zip(wanted, found, strict=True) if own is None]:
        spare = {name_key(name): name for name in names if name not in found}
        close = difflib.get_close_matches(name_key(absent[0]), spare, 1)
        hint = f" Is {shown(spare[close[0]])} meant to be {shown(absent[0])}?" if close else ""
        raise table.error(
            f"{reader} needs the column{'s' * (len(absent) > 1)} {listed(absent)}, but the table's "
            f"feature names are {listed(names)}.{hint} Add or rename the columns."
        )
    if names == list(wanted):
        return table
    frame = table.frame[list(filter(None, found))]
    frame.columns = list(wanted)
    return replace(table, frame=frame)


def distinct_texts(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """A column's different texts, and each row's place among them.

    Columns repeat themselves, so whatever Python has to do to a cell is done once for each text.
    """
    import polars as pl

    if len(column) == 1:  # One query at a time is common, and needs no sorting.
        return [as_text(column.to_list()[0])], np.zeros(1, np.intp)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null, pl.Binary):
        column = pl.Series([as_text(cell) for cell in column.to_list()], dtype=pl.String)
    # A dense rank numbers the different values from 1, and leaves the missing ones out.
    ranks = column.rank("dense").fill_null(0).to_numpy()
    present = np.zeros(int(ranks.max(initial=0)) + 1, bool)
    present[ranks] = True
    example = np.zeros(len(present), np.int64)
    example[ranks] = np.arange(len(ranks))
    # Cells that differ only in their outer spaces are one text.
    places: dict[str, int] = {}
    place_of_rank = np.zeros(len(present), np.intp)
    place_of_rank[present] = [
        places.setdefault(as_text(cell), len(places))
        for cell in column.gather(example[present]).to_list()
    ]
    return list(places), place_of_rank[ranks]
