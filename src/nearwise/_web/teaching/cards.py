"""A row as the page shows it: pictures, texts, and cells with their differences marked."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearwise.io import Dataset

# Nobody compares more than this by eye, and a wide table or a long text would slow the page.
_MOST_FIELDS = 100
_LONGEST_TEXT = 3000
# Numbers that differ by more than this many standard deviations are marked.
_CLOSE = 0.3


class CardLine(NamedTuple):
    """A cell beside the `other` row's. Its text is in `parts`, each with whether to mark it."""

    column: str
    other: str
    parts: list[tuple[str, bool]]
    is_same: bool
    direction: int = 0


class Card(NamedTuple):
    """One row. `pictures` are addresses on the page's server, with None for a blank."""

    row: int
    title: str
    pictures: list[str | None]
    texts: dict[str, str]
    fields: list[CardLine]


class Cards:
    """Makes the cards of a lesson's rows, which are on side 0, and its candidates, on side 1.

    `columns` maps each name that is shown to the columns that hold it on either side. `kinds` says
    which are pictures or texts. Records that are to be linked have no `kinds`. `per_screen` is
    how many candidates fit beside a row.
    """

    def __init__(
        self,
        sides: Sequence[Dataset],
        columns: Mapping[str, tuple[Sequence[str], Sequence[str]]],
        kinds: Mapping[str, str] | None,
    ) -> None:
        left = sides[0]
        self.sides, self._columns = (left, sides[-1]), columns
        are_records, kinds = kinds is None, kinds or {}
        self._pictures = [name for name in columns if kinds.get(name) == "picture"]
        self._texts = [name for name in columns if kinds.get(name) == "text"]
        others = (name for name in columns if kinds.get(name) not in ("picture", "text", "vector"))
        self._fields = list(others)[:_MOST_FIELDS]
        self._spreads = {name: _spread(left.table[columns[name][0][0]]) for name in self._fields}
        # The rows of an array have no columns with names, so their features stand in.
        self._matrix = None if columns else left.table.matrix
        self.layout = "records" if are_records else "table"
        if self._pictures:
            self.layout = "pictures"
        elif self._texts and not self._fields:
            self.layout = "texts"
        self.per_screen = 9
        if self.layout in ("table", "records"):
            self.per_screen = 4 if are_records or self._texts else 6

    def subject(self, row: int) -> Card:
        """The row that others are compared with."""
        return self._card(0, row, row)

    def candidate(self, candidate: int, row: int) -> Card:
        """A candidate, with its cells beside those of `row`."""
        return self._card(1, candidate, row)

    def title(self, side: int, row: int) -> str:
        data = self.sides[side]
        return data.ids[row] if data.id is not None and data.ids[row] else f"Row {row + 1:,}"

    def picture(self, side: int, row: int, place: int) -> str:
        """The file that a row names. Nothing else can be asked for."""
        return str(self._cell(side, row, self._pictures[place]))

    def find(self, query: str) -> list[int]:
        """The left rows with this id, or else this number, or else this text in a cell."""
        data = self.sides[0]
        if data.id is not None and query in data.ids:
            return list(np.flatnonzero(data.ids == query).tolist())
        number = re.fullmatch(r"(?:row\s*)?(\d{1,12})", query.lower().replace(",", ""))
        if number and 1 <= int(number[1]) <= len(data):
            return [int(number[1]) - 1]
        found = np.zeros(len(data), dtype=bool)
        shown = (each for name in self._texts + self._fields for each in self._columns[name][0])
        for name in {data.id, *shown} - {None}:
            cells = data.table[name].cast(pl.String, strict=False).str.to_lowercase()
            found |= cells.str.contains(query.lower(), literal=True).fill_null(False).to_numpy()
        return list(np.flatnonzero(found).tolist())

    def _card(self, side: int, row: int, subject: int) -> Card:
        pictures = [
            f"pictures/{side}/{row}/{place}" if self._cell(side, row, name) else None
            for place, name in enumerate(self._pictures)
        ]
        texts = {name: _text(self._cell(side, row, name)) for name in self._texts}
        fields = [
            _line(name, self._cell(side, row, name), self._cell(0, subject, name), spread)
            for name, spread in self._spreads.items()
        ]
        if self._matrix is not None:
            fields = _features(self._matrix[[row, subject]])
        return Card(row, self.title(side, row), pictures, texts, fields)

    def _cell(self, side: int, row: int, name: str) -> Any:
        frame = self.sides[side].table.frame
        cells = [frame[row, column] for column in self._columns[name][side]]
        return cells[0] if len(cells) == 1 else " ".join(filter(None, map(_text, cells)))


def _spread(column: pl.Series) -> float:
    spread: Any = column.cast(pl.Float64).drop_nans().std() if column.dtype.is_numeric() else 0
    return float(spread or 0)


def _features(two_rows: Any) -> list[CardLine]:
    cells = two_rows[:, :_MOST_FIELDS]
    own, other = cells.toarray() if hasattr(cells, "toarray") else cells
    spread = float(np.std([own, other]))
    pairs = enumerate(zip(own.tolist(), other.tolist(), strict=True))
    return [_line(f"x{place}", a, b, spread) for place, (a, b) in pairs]


def _line(column: str, cell: Any, other: Any, spread: float) -> CardLine:
    text, other_text = _text(cell), _text(other)
    if text == other_text:
        return CardLine(column, other_text, [(text, False)], True)
    if text and other_text and all(type(each) in (int, float) for each in (cell, other)):
        is_far = abs(cell - other) > _CLOSE * spread
        return CardLine(column, other_text, [(text, is_far)], False, 1 if cell > other else -1)
    return CardLine(column, other_text, _marked_words(text, other_text), False)


def _marked_words(text: str, other: str) -> list[tuple[str, bool]]:
    """Mark the words that the other text lacks, or the whole text if they share none."""
    known = set(map(_bare, other.split()))
    if known.isdisjoint(map(_bare, text.split())):
        return [(text, bool(text))]
    pieces = filter(None, re.split(r"(\s+)", text))
    return [(piece, not piece.isspace() and _bare(piece) not in known) for piece in pieces]


def _bare(word: str) -> str:
    return word.casefold().strip(",.;:()\"'")


def _text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    if isinstance(cell, float):
        # Six digits are enough to compare by eye, but a price keeps all of its own.
        return f"{cell:.6g}" if abs(cell) < 1e5 or abs(cell) >= 1e15 else f"{cell:.0f}"
    text = str(cell).strip().removesuffix(" 00:00:00")
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
