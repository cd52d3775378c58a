"""Finding where a table starts: below its titles, with or without a header and a row of units."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import SheetRows, distinct_names
from nearwise.tables._names import name_key, numbered
from nearwise.tables._numbers import readings
from nearwise.tables._text import is_missing, listed, shown

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200, 12, 2**16
_YEARS = frozenset(range(1700, 2101))


def filled(texts: Sequence[str]) -> int:
    """The number of cells that hold something."""
    return sum(map(bool, texts))


class Head:
    """The first rows of a sheet that are not blank. Their later half is taken to be data.

    Attributes
    ----------
    names : the columns' names.
    has_header : whether the file gave those names.
    last_row : the number of the last row above the data.
    body : the rows of data, each with at least one text for each name.
    used : the most cells that a row of data fills.
    """

    def __init__(self, cells: SheetRows, options: ReadOptions, ragged: bool) -> None:
        count = min(max(_MOST_CELLS // cells.frame.width, _FEWEST_ROWS), _MOST_ROWS)
        cells = cells[np.flatnonzero(~cells.blank())[:count]]
        self._numbers, self._lengths = cells.numbers.tolist(), cells.lengths.tolist()
        width = max(self._lengths)
        self._rows = [cells.texts(i) + [""] * (width - n) for i, n in enumerate(self._lengths)]
        self._known = options.known_names()
        later_half = self._rows[len(cells) // 2 :]
        self.used = max(map(filled, later_half))
        self._numeric, self._textual = _sort_columns(later_half)

        top = 0 if options.skip else self._top()
        self.has_header = self._is_header(top) if options.header is None else options.header
        if not self.has_header:
            while top and self._over_numbers(top - 1)[0] and not self._is_remark(top - 1):
                top -= 1  # It is no title after all, but a row with many empty cells.
            if options.header is None:
                note(
                    Message(
                        "Row {row} looks like data, so the file is taken to have no "
                        "header. If it does name the columns, pass {header=True}.",
                        row=self._numbers[top],
                    )
                )
        if top:
            title = next(filter(None, self._rows[0]), "")
            note(f"The table starts at row {self._numbers[top]}, below {shown(title)}.")
        start = top + self.has_header
        if self.has_header and start + 1 < len(cells) and self._is_units(start):
            units = listed(filter(None, self._rows[start]), 3)
            note(f"Row {self._numbers[start]} ({units}) was passed over as a row of units.")
            start += 1
        self.names = self._names(top) if self.has_header else self._positions(top, ragged)
        self.last_row = self._numbers[start - 1] if self.has_header else self._numbers[top] - 1
        self.body = self._rows[start:]

    def _over_numbers(self, i: int) -> tuple[list[float], int]:
        """The numbers that a row has in the numeric columns, and how many words it has there."""
        texts = [self._rows[i][j] for j in self._numeric]
        found = [_value(text) for text in texts if not is_missing(text)]
        values = [value for value in found if value is not None]
        return values, len(found) - len(values)

    def _n_known(self, i: int) -> int:
        """How many of the names that the caller expects stand in a row."""
        return len(self._known.intersection(name_key(text) for text in self._rows[i] if text))

    def _is_remark(self, i: int) -> bool:
        return self._rows[i][0].startswith(("#", "```"))

    def _is_title(self, i: int) -> bool:
        count = filled(self._rows[i])
        if self._is_remark(i) and count < max(self.used, 2):
            return True
        return self.used > 1 and 2 * count <= self.used

    def _top(self) -> int:
        """The position of the header, or else of the first row of data."""
        count = len(self._rows)
        top = next((i for i in range(count) if not self._is_title(i)), 0)
        # Group names, or details of the export, may stand above the real header.
        while top + 2 < count and self._is_better_header(top + 1, top):
            top += 1
        return top

    def _is_better_header(self, i: int, other: int) -> bool:
        values, words = self._over_numbers(i)
        if words <= len(values):
            return False
        more_cells = filled(self._rows[i]) - filled(self._rows[other])
        more_known = self._n_known(i) - self._n_known(other)
        return min(more_cells, more_known) >= 0 and max(more_cells, more_known) > 0

    def _is_header(self, top: int) -> bool:
        texts, below = self._rows[top], self._rows[top + 1 :]
        values, words = self._over_numbers(top)
        if (words and not values) or self._n_known(top):
            return True
        # A name does not recur in its column, and stands out where the other texts do recur.
        recurring, stands_out = 0, False
        for j in self._textual:
            others = {row[j] for row in below}
            if not is_missing(texts[j]):
                recurring += texts[j] in others
                stands_out |= texts[j] not in others and 4 * len(others) <= len(below)
        if not self._numeric:
            return 2 * recurring <= len(self._textual)
        if recurring or not values:
            return False
        if words > len(values) or self._names_years(top):
            return True
        if _regularity(values) > _regularity(self._over_numbers(top + 1)[0] if below else []):
            if words or stands_out or values == list(range(len(values))):
                return True  # Wavelengths, or the column numbers that pandas writes.
        elif not words and not stands_out:
            return False
        raise ValueError(
            Message(
                "row {row} ({cells}) could be the header or data. "
                "Pass {header=True} or {header=False}.",
                row=self._numbers[top],
                cells=listed(texts, 4),
            )
        )

    def _names_years(self, i: int) -> bool:
        """Whether a row's numbers are years in order, and most of those below it are not years."""
        values = self._over_numbers(i)[0]
        if len(values) < 2 or values != sorted(set(values)) or not _YEARS.issuperset(values):
            return False
        rows = range(i + 1, min(i + 11, len(self._rows)))
        below = [value in _YEARS for row in rows for value in self._over_numbers(row)[0]]
        return 4 * sum(below) < len(below)

    def _is_units(self, i: int) -> bool:
        values, words = self._over_numbers(i)
        others = [self._rows[i][j] for j in self._textual]
        if values or not all(is_missing(text) or text[0] in "([" for text in others):
            return False
        only_dashes = {self._rows[i][j] for j in self._numeric} == {"-"}
        # A lone word in a table of one column is more likely a mistyped number.
        return self.used > 1 and (words > 0 or only_dashes)

    def _positions(self, top: int, ragged: bool) -> list[str]:
        lengths = self._lengths[top:]
        width = max(lengths) if ragged else Counter(lengths).most_common(1)[0][0]
        while width > 1 and not any(row[width - 1] for row in self._rows[top:]):
            width -= 1
        return [numbered(j) for j in range(width)]

    def _names(self, top: int) -> list[str]:
        names, below = self._rows[top][: self._lengths[top]], self._rows[top + 1 :]
        names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes a header.
        if (
            len(names) > 1
            and set(self._lengths[top + 1 :]) == {len(names) + 1}
            and all(row[len(names)] for row in below)
            and len({row[0] for row in below}) == len(below)
        ):
            note("The header is one name short, so the first column is taken as row names.")
            names.insert(0, "row.names")
        while len(names) > 1 and not names[-1] and not any(row[len(names) - 1] for row in below):
            names.pop()
        return distinct_names(names)


def _value(text: str) -> float | None:
    """A text's value with either decimal mark, or None if it is not a number."""
    try:
        return float(text)  # This is ten times as fast, which counts in a wide table.
    except ValueError:
        return next(iter(readings(text).values()), None)


def _sort_columns(rows: list[list[str]]) -> tuple[list[int], list[int]]:
    """The positions of the columns that hold mostly numbers, and of those that hold words."""
    numeric, textual = [], []
    for j, column in enumerate(zip(*rows, strict=True)):
        present = [text for text in column if not is_missing(text)][:7]
        if 2 * sum(_value(text) is not None for text in present) > len(present):
            numeric.append(j)
        elif present:
            textual.append(j)
    return numeric, textual


def _regularity(values: list[float]) -> int:
    """2 if numbers count up by one, 1 if they go one way for longer than chance would, or 0."""
    steps = [b - a for a, b in pairwise(values)]
    if values == [0, 1] or (len(steps) >= 2 and set(steps) == {1}):
        return 2
    return int(len(steps) >= 7 and (min(steps) > 0 or max(steps) < 0))
