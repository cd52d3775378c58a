"""Which parts of two rows' cells differ enough for a person to look at."""

import re

import numpy as np

from nearwise._core.linalg import dense
from nearwise.tables._rows import Matrix, as_table
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._text import as_text

Pieces = list[tuple[str, bool]]
"""A cell's text in consecutive pieces, each with whether it differs from the other row's."""

# Nobody compares more columns than this by eye, and a wide matrix would slow every screen.
_MOST_COLUMNS = 100
# Numbers that differ by more than this many standard deviations are marked. Less would mark
# nearly every number, which tells nothing.
_CLOSE = 0.3


class CellDifferences:
    """Compares the cells that a metric learns from, other than pictures, texts and vectors."""

    def __init__(self, rows: Table | Matrix, schema: Schema | None) -> None:
        if isinstance(rows, Matrix):
            # Computed features have sixteen digits, and the seven of float32 are enough to read.
            features = dense(rows.values[:, :_MOST_COLUMNS]).astype(np.float32)
            rows, schema = as_table({f"x{j}": cells for j, cells in enumerate(features.T)}), None
        schema = schema or Schema.infer(rows, dict.fromkeys(rows.columns, "number"))[0]
        kinds = {n: k for n, k in schema.kinds.items() if k not in ("picture", "text", "vector")}
        self._table = rows
        self._names = [name for name in rows.columns if name in kinds][:_MOST_COLUMNS]
        self._standardised = {}
        for name in self._names:
            if kinds[name] == "number":
                values = schema.read(rows, name)[0].cast(float)
                self._standardised[name] = (values / (values.std() or 1.0)).to_numpy()

    def between(self, first: int, second: int) -> dict[str, tuple[Pieces, Pieces]]:
        """Both rows' cells in each column."""
        found = {}
        for name in self._names:
            a, b = (self._text(row, name) for row in (first, second))
            if (values := self._standardised.get(name)) is not None and a and b:
                is_far = bool(abs(values[first] - values[second]) > _CLOSE)
                found[name] = [(a, is_far)], [(b, is_far)]
            else:
                found[name] = _marked_words(a, b), _marked_words(b, a)
        return found

    def _text(self, row: int, name: str) -> str:
        column = self._table.frame[name]
        # A Python float would add digits to a float32 that were never typed.
        cell = column[row : row + 1].to_numpy()[0] if column.dtype.is_float() else column[row]
        return as_text(cell).removesuffix(" 00:00:00")


def _marked_words(text: str, other: str) -> Pieces:
    """Mark the words that the other text lacks, or the whole text if they share none."""
    known = set(map(_bare, other.split()))
    if known.isdisjoint(map(_bare, text.split())):
        return [(text, bool(text))]
    pieces = filter(None, re.split(r"(\s+)", text))
    return [(piece, not piece.isspace() and _bare(piece) not in known) for piece in pieces]


def _bare(word: str) -> str:
    return word.casefold().strip(",.;:()\"'")
