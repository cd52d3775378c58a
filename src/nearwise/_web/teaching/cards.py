"""A row as the page shows it: pictures, texts, and cells with their differences marked."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from nearwise.io import Dataset

# The rest of a longer text is folded away, since few people judge a text by its end.
_LONGEST_SHOWN = 3000
# A line may break after a path's or an address's punctuation. Only a run that is longer than a
# word is broken elsewhere.
_PARTS = re.compile(r".*?(?:[_/\\@]|[^\s_/\\@]{24}|\Z)", re.DOTALL)

Pieces = list[tuple[str, bool]]


class CardLine(NamedTuple):
    """A cell beside the `other` row's. Each is in pieces, with whether to mark each piece."""

    column: str
    other: Pieces
    own: Pieces
    direction: int  # 1 if the cell is the larger of two numbers, and -1 if it is the smaller.

    @property
    def is_same(self) -> bool:
        return not self.direction and not any(marked for _, marked in self.other + self.own)

    @property
    def lacks(self) -> str:
        """What only the other cell has, if the marks on this one would not show a difference."""
        is_silent = any(text for text, _ in self.own) and not any(m for _, m in self.own)
        return " ".join(text for text, marked in self.other if marked) if is_silent else ""


class Card(NamedTuple):
    """One row. `pictures` are addresses on the page's server, with None for a blank.

    Each of the `texts` has a part that is shown, and a rest that is folded away.
    """

    row: int
    title: str
    pictures: list[str | None]
    texts: dict[str, tuple[str, str]]
    fields: list[CardLine]


class Cards:
    """Makes the cards of a lesson's rows, which are on side 0, and its candidates, on side 1.

    `differences` is the lesson's method of that name. `kinds` says which columns are pictures or
    texts, and records that are to be linked have none. `per_screen` is how many candidates fit
    beside a row.
    """

    def __init__(
        self,
        sides: Sequence[Dataset],
        differences: Callable[[int, int], Mapping[str, tuple[Pieces, Pieces]]],
        kinds: Mapping[str, str] | None,
    ) -> None:
        self.sides, self._differences = (sides[0], sides[-1]), differences
        self._are_records, kinds = kinds is None, kinds or {}
        self._pictures = [name for name in kinds if kinds[name] == "picture"]
        self._texts = [name for name in kinds if kinds[name] == "text"]
        self.layout = "records" if self._are_records else "table"
        if self._pictures:
            self.layout = "pictures"
        elif self._texts and not differences(0, 0):
            self.layout = "texts"
        self.per_screen = 9
        if self.layout in ("table", "records"):
            self.per_screen = 4 if self._are_records or self._texts else 6

    def subject(self, row: int) -> Card:
        """The row that others are compared with. Its cells are the same beside any candidate."""
        return self._card(0, row, self._lines(row, 0))

    def candidate(self, candidate: int, row: int) -> Card:
        """A candidate, with its cells beside those of `row`."""
        return self._card(1, candidate, self._lines(row, candidate))

    def title(self, side: int, row: int) -> str:
        data = self.sides[side]
        return data.ids[row] if data.id is not None and data.ids[row] else f"Row {row + 1:,}"

    def picture(self, side: int, row: int, place: int) -> str:
        """The file that a row names. Nothing else can be asked for."""
        return str(self.sides[side].table.frame[row, self._pictures[place]])

    def find(self, query: str) -> list[int]:
        """The left rows with this id, or else this number, or else this text in a cell."""
        data = self.sides[0]
        if data.id is not None and query in data.ids:
            return list(np.flatnonzero(data.ids == query).tolist())
        number = re.fullmatch(r"(?:row\s*)?(\d{1,12})", query.lower().replace(",", ""))
        if number and 1 <= int(number[1]) <= len(data):
            return [int(number[1]) - 1]
        found = np.zeros(len(data), dtype=bool)
        for column in data.table.frame:
            # A picture's full path holds the names of folders, which every row would match.
            if not column.dtype.is_nested() and column.name not in self._pictures:
                cells = column.cast(pl.String, strict=False).str.to_lowercase()
                found |= cells.str.contains(query.lower(), literal=True).fill_null(False).to_numpy()
        if data.id in self._pictures:
            found |= [query.lower() in name.lower() for name in data.ids]
        return list(np.flatnonzero(found).tolist())

    def _card(self, side: int, row: int, lines: list[CardLine]) -> Card:
        frame = self.sides[side].table.frame
        pictures = [
            f"pictures/{side}/{row}/{place}" if frame[row, name] else None
            for place, name in enumerate(self._pictures)
        ]
        texts = {name: _folded(str(frame[row, name] or "").strip()) for name in self._texts}
        return Card(row, self.title(side, row), pictures, texts, lines)

    def _lines(self, row: int, candidate: int) -> list[CardLine]:
        return [
            # Whether a phone number is higher or lower says nothing about a match.
            CardLine(name, other, own, 0 if self._are_records else _direction(own, other))
            for name, (other, own) in self._differences(row, candidate).items()
        ]


def _direction(own: Pieces, other: Pieces) -> int:
    try:
        a, b = (float("".join(text for text, _ in pieces)) for pieces in (own, other))
    except ValueError:
        return 0
    return (a > b) - (a < b)


def _folded(text: str) -> tuple[str, str]:
    if len(text) <= _LONGEST_SHOWN:
        return text, ""
    end = text.rfind(" ", _LONGEST_SHOWN - 100, _LONGEST_SHOWN) + 1 or _LONGEST_SHOWN
    return text[:end], text[end:]


def breakable(text: str) -> Markup:
    """A cell's text as HTML, which a narrow card may break between its parts."""
    return Markup("<wbr>").join(filter(None, _PARTS.findall(text))) or Markup("<i>blank</i>")
