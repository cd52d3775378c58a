"""`Cells`: one column of a table, as the kinds of column see it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from nearwise._core.notes import Note, note
from nearwise.tables._table import Table, distinct_texts
from nearwise.tables._text import is_missing, shown

if TYPE_CHECKING:
    import polars as pl


class Cells:
    """A column's cells, with the table that they stand in."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self.series: pl.Series = table.frame.get_column(name)
        self._distinct: tuple[list[str], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.series)

    def has_type(self, *names: str) -> bool:
        """Whether the column's Polars type is one of these, such as "Date" or "String"."""
        return self.series.dtype.base_type().__name__ in names

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are numbers already, and not text to be read."""
        return self.series.dtype.is_numeric()

    @property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different texts, and each row's place among them."""
        if self._distinct is None:
            self._distinct = distinct_texts(self.series)
        return self._distinct

    def counts(self, *, blanks: bool = False) -> Counter[str]:
        """How many rows have each text. Texts that mean "no value" count only with `blanks`."""
        texts, places = self.distinct
        totals = zip(texts, np.bincount(places, minlength=len(texts)).tolist(), strict=True)
        return Counter({text: n for text, n in totals if blanks or not is_missing(text)})

    def examples(self, most: int = 200) -> list[str]:
        """Some of the different texts, from all over the column, to tell its kind by."""
        texts = self.distinct[0]
        return [text for text in texts[:: len(texts) // most + 1] if not is_missing(text)]

    @property
    def mostly_distinct(self) -> bool:
        """Whether too few cells repeat for them to be categories."""
        counts = self.counts()
        rows = counts.total()
        return len(counts) > max(10, rows / 2) or len(counts) == rows > 2

    def read(self, function: Callable[[str], float | None], what: str) -> np.ndarray:
        """`function` of each cell's text, with NaN for a blank. It gives None to refuse a cell."""
        texts, places = self.distinct
        values = [np.nan if is_missing(text) else function(text) for text in texts]
        self.check(np.array([value is None for value in values], bool)[places], f"is not {what}")
        return np.array(values, np.float64)[places]

    def check(self, bad: np.ndarray, problem: str, remedy: str = "") -> None:
        """Raise if any row is `bad`, naming the first."""
        if bad.any():
            self._refuse(np.flatnonzero(bad), problem, remedy)

    def _refuse(self, positions: np.ndarray, problem: str, remedy: str) -> NoReturn:
        more = f" (the first of {len(positions):,} such cells)" if len(positions) > 1 else ""
        remedy = remedy or "Correct the cell or leave it empty; or use kinds= or ignore=."
        raise self.table.error(f"{self.place(positions[0])} {problem}{more}. {remedy}")

    def note_unknown(self, unknown: Collection[str], problem: str, instead: str) -> None:
        """Say that the cells with these texts have a `problem`, and what they count as."""
        counts, column = self.counts(blanks=True), f"Column {shown(self.name)} has {{cells}}"
        if "" in unknown:
            note(Note(f"{column} with no value, counted as {instead}.", True, counts[""]))
        if texts := [text for text in unknown if text]:
            message = f"{column} {problem}, such as {{examples}}, counted as {instead}."
            note(Note(message, cells=sum(counts[t] for t in texts), examples=(shown(texts[0]),)))

    def place(self, position: Any) -> str:
        """Where a cell is and what it holds, for a message."""
        cell = shown(self.series[int(position)])
        return f"row {self.table.rows[position]}, column {shown(self.name)}: {cell}"
