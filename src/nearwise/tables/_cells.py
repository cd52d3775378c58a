"""`Cells`: one column of a table while it is being read, and the `Spelling` that it is read by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise.tables._table import Table, distinct_texts
from nearwise.tables._text import is_missing, is_placeholder, shown

if TYPE_CHECKING:
    import polars as pl

_USUAL_REMEDY = Message("Correct the cell or leave it empty; or use {kinds=} or {ignore=}.")


@dataclass(frozen=True)
class Spelling:
    """How a column writes its values. A field is empty where the cells did not show it."""

    decimal: str | None = None  # The decimal mark, "." or ",".
    unit: str = ""  # What follows each number, such as "kg".
    sign: str = ""  # A currency or the percent sign.
    day_first: bool | None = None  # Whether 01/02/2024 is in February.
    order_is_stated: bool = False  # Whether the user said so, which no cell can then overrule.
    last_year: int | None = None  # The latest year that two digits can stand for.
    zone: str | int | None = None  # The time zone, by its name or in minutes east of UTC.


class Cells:
    """A column's cells, with the table that they stand in.

    It keeps what has been worked out about them, so that each cell is parsed once. Whatever the
    user should hear about them gathers in `notes`, for the caller to pass on.
    """

    def __init__(self, table: Table, name: str, spelling: Spelling | None = None) -> None:
        self.table, self.name, self.spelling = table, name, spelling or Spelling()
        self.series: pl.Series = table.frame.get_column(name)
        self.dtype = self.series.dtype
        self.is_numeric = self.dtype.is_numeric()
        self.values: pl.Series | None = None  # `ColumnEncoder.read` keeps the parsed values here.
        self.notes: list[Note] = []
        self._distinct: tuple[list[str], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.table)

    def spelled(self, spelling: Spelling) -> Cells:
        """The same cells, to be parsed by another spelling."""
        cells = Cells(self.table, self.name, spelling)
        cells._distinct = self._distinct
        return cells

    def has_type(self, *names: str) -> bool:
        """Whether the column's Polars type is one of these, such as "Date" or "String"."""
        return type(self.dtype).__name__ in names

    @property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different texts, and each row's place among them."""
        if self._distinct is None:
            self._distinct = distinct_texts(self.series)
        return self._distinct

    def counts(self, *, blanks: bool = False) -> Counter[str]:
        """How many rows have each text. Texts that mean "no value" count only with `blanks`."""
        return self._totals.copy() if blanks else self._filled_totals

    @cached_property
    def _totals(self) -> Counter[str]:
        texts, places = self.distinct
        totals = np.bincount(places, minlength=len(texts)).tolist()
        return Counter(dict(zip(texts, totals, strict=True)))

    @cached_property
    def _filled_totals(self) -> Counter[str]:
        """Each kind of column consults these, so they are counted once."""
        return Counter({text: n for text, n in self._totals.items() if not is_missing(text)})

    def examples(self, most: int = 200) -> list[str]:
        """Some of the different texts, from all over the column, to tell its kind by."""
        texts = self.distinct[0]
        return [text for text in texts[:: len(texts) // most + 1] if not is_placeholder(text)]

    @property
    def mostly_distinct(self) -> bool:
        """Whether too few cells repeat for them to be categories."""
        counts = self.counts()
        rows = counts.total()
        return len(counts) > max(10, rows / 2) or len(counts) == rows > 2

    def for_each_row(self, values: Sequence[Any] | pl.Series, dtype: Any = None) -> pl.Series:
        """A column made from one value for each of the `distinct` texts."""
        import polars as pl

        column = pl.Series(self.name, values, dtype)
        return column if len(self) == 1 else column[self.distinct[1]]

    def unread(self, values: pl.Series) -> np.ndarray:
        """Which rows hold something, and yet have no value among the parsed `values`."""
        if values is self.series or not values.null_count():
            return np.zeros(len(self), bool)
        texts, places = self.distinct
        blank = np.array([is_placeholder(text) for text in texts], bool)[places]
        return values.is_null().to_numpy() & ~blank

    def check(self, bad: np.ndarray, problem: str, remedy: str = _USUAL_REMEDY) -> None:
        """Raise if any row is `bad`, naming the first."""
        if not bad.any():
            return
        more = f" (the first of {bad.sum():,} such cells)" if bad.sum() > 1 else ""
        raise self.table.error(
            Message.joined(f"{self.place(bad.argmax())} {problem}{more}.", remedy)
        )

    def note_unknown(self, rows: np.ndarray, problem: str, instead: str) -> None:
        """Say that the `rows` of this mask have a `problem`, and what they count as."""
        if not rows.any():
            return
        texts, places = self.distinct
        empty = rows & (places == (texts.index("") if "" in texts else -1))
        words: dict[str, Any] = {"name": shown(self.name), "instead": instead}
        if count := int(empty.sum()):
            template = "Column {name} has {cells} with no value, counted as {instead}."
            self.notes.append(Note.of_cells(template, count, routine=True, **words))
        if len(others := places[rows & ~empty]):
            template = (
                "Column {name} has {cells} {problem}, such as {examples}, counted as {instead}."
            )
            example = [shown(texts[others.min()])]
            self.notes.append(
                Note.of_cells(template, len(others), example, problem=problem, **words)
            )

    def place(self, position: Any) -> str:
        """Where a cell is and what it holds, for a message."""
        cell = shown(self.series[int(position)])
        return f"row {self.table.rows[position]}, column {shown(self.name)}: {cell}"
