"""The one shape that every reader produces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._metric.cells import as_text, listed, shown
from nearwise._metric.recipe import find_columns

CHUNK_CELLS = 2**18

Note = Callable[[str], None]
"""Told, in a sentence, about each guess or adjustment that reading made."""


def _ignore(message: str) -> None:
    pass


@dataclass(frozen=True)
class Reading:
    """How to read a file. Whatever is None is worked out from the file.

    Columns in ``text`` stay as typed. They and ``expected`` help to recognise the header.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    pad: bool = False
    text: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    note: Note = _ignore


@dataclass(frozen=True)
class Table:
    """Some rows of a file.

    Array formats put their features in ``matrix``, and only labels or ids in ``columns``.
    ``rows`` holds the numbers that a spreadsheet would show, for messages.
    """

    columns: dict[str, np.ndarray]
    rows: np.ndarray
    matrix: Any = None
    has_header: bool = True
    decimal: str | None = None
    categorical: frozenset[str] = field(default_factory=frozenset)
    open_ended: bool = False  # svmlight states neither its width nor where it counts from.
    done: float = 1.0  # The share of the file read so far.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Any) -> Table:
        """The given rows."""
        return replace(
            self,
            columns={name: cells[positions] for name, cells in self.columns.items()},
            rows=self.rows[positions],
            matrix=None if self.matrix is None else self.matrix[positions],
        )

    def texts(self, name: str) -> np.ndarray:
        """A column as text."""
        return objects([as_text(cell) for cell in self.columns[name].tolist()])

    def spread(self) -> Table:
        """The same rows, with each column of a dense matrix as a column of its own."""
        if sparse.issparse(self.matrix):
            raise ValueError("A sparse matrix can hold only features. Give labels or ids as CSV.")
        columns = {numbered(i): cells for i, cells in enumerate(self.matrix.T)}
        return replace(self, columns=columns | self.columns, matrix=None, has_header=False)

    def n_bytes(self) -> int:
        """Roughly the memory held."""
        size = sum(cells.nbytes for cells in self.columns.values()) + self.rows.nbytes
        for cells in self.columns.values():
            if cells.dtype == object:
                size += sum(50 + len(cell) for cell in set(map(str, cells.tolist())))
        if self.matrix is not None:
            size += 12 * self.matrix.nnz if sparse.issparse(self.matrix) else 8 * self.matrix.size
        return size


def objects(cells: Sequence[Any]) -> np.ndarray:
    """Cells as an array that keeps each as it is."""
    return np.fromiter(cells, object, len(cells))


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"column{position + 1}"


def chunk_rows(width: int) -> int:
    """The rows in a chunk: enough to outweigh the cost per column, and few enough to be small."""
    return max(CHUNK_CELLS // max(width, 4), min(64, 2**21 // max(width, 1)), 1)


def locate(wanted: str, names: Sequence[str]) -> str | None:
    """The column that a user means by a name, a position from 1, "first" or "last"."""
    (position,) = find_columns([as_text(wanted)], names)
    if position is None and names:
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            position = int(wanted) - 1
        else:
            position = {"first": 0, "last": -1}.get(wanted.lower())
    return None if position is None else names[position]


def column_for(flag: str, wanted: str, table: Table) -> str:
    """Like `locate`, but an absent column is an error that names the flag."""
    import difflib

    names = list(table.columns)
    if (name := locate(wanted, names)) is not None:
        return name
    if close := difflib.get_close_matches(wanted, names, 1):
        hint = f"Did you mean {shown(close[0])}?"
    elif table.matrix is not None and not names:
        hint = "The file holds only a matrix; labels can come from --labels FILE."
    elif not table.has_header:
        hint = f"The file has no header, so give a position from 1 to {len(names)}, or 'last'."
    else:
        hint = f"The columns are {listed(names if len(names) <= 12 else names[:8], 12)}"
        hint += "." if len(names) <= 12 else f", ..., {listed(names[-3:])}."
    raise ValueError(f"{flag} names the column {shown(wanted)}, which is not there. {hint}")


def joined(chunks: Sequence[Table]) -> Table:
    """All the chunks of one file as one table."""
    last = chunks[-1]
    if len(chunks) == 1:
        return last
    columns = {}
    for name in last.columns:
        parts = [chunk.columns[name] for chunk in chunks]
        if len({part.dtype for part in parts}) > 1:
            parts = [part.astype(object) for part in parts]
        columns[name] = np.concatenate(parts)
    matrix, blocks = None, [chunk.matrix for chunk in chunks]
    if sparse.issparse(last.matrix):
        width = max(block.shape[1] for block in blocks)
        matrix = sparse.vstack([widened(block, width) for block in blocks], format="csr")
    elif last.matrix is not None:
        matrix = np.concatenate(blocks)
    rows = np.concatenate([chunk.rows for chunk in chunks])
    return replace(last, columns=columns, rows=rows, matrix=matrix)


def widened(block: Any, width: int) -> Any:
    """A CSR matrix with empty columns added on the right."""
    return sparse.csr_array((block.data, block.indices, block.indptr), (block.shape[0], width))


def check_matrix(table: Table) -> None:
    """Raise at a matrix's first NaN or infinity, by its row in the file."""
    values = table.matrix.data if sparse.issparse(table.matrix) else table.matrix
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return
    first = int(np.isfinite(values).argmin())
    if sparse.issparse(table.matrix):
        row = int(np.searchsorted(table.matrix.indptr, first, "right")) - 1
        column = table.matrix.indices[first] - table.open_ended
    else:
        row, column = divmod(first, values.shape[1])
    kind = "NaN" if np.isnan(values.flat[first]) else "infinite"
    raise ValueError(
        f"row {table.rows[row]}, column {column + 1} is {kind}. Replace it: only the "
        "missing cells of a table, such as CSV or Parquet, are filled in."
    )
