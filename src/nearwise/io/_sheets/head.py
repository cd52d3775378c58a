"""Finding where a table starts: below its titles, with or without a header and a row of units."""

import re
from itertools import accumulate, pairwise

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import SheetRows, distinct_names
from nearwise.io._sheets.pattern import RowPattern, filled, is_comment, number_in, sort_of
from nearwise.tables._names import name_key, numbered
from nearwise.tables._text import is_missing, is_placeholder, listed, shown

# More rows reach past longer titles. Python looks at each cell, so a wide table gives fewer.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200, 12, 2**16
_YEARS = frozenset(range(1700, 2101))


class Head:
    """The first rows of a sheet that are not blank, and what they show of its table.

    Attributes
    ----------
    names : the columns' names.
    has_header : whether the file gave those names.
    last_row : the number of the last row above the data.
    body : the rows of data, each with at least one text for each name.
    pattern : what a row of data looks like.
    """

    def __init__(self, cells: SheetRows, options: ReadOptions, ragged: bool) -> None:
        count = min(max(_MOST_CELLS // cells.frame.width, _FEWEST_ROWS), _MOST_ROWS)
        cells = cells[np.flatnonzero(~cells.blank())[:count]]
        self._numbers, self._lengths = cells.numbers.tolist(), cells.lengths.tolist()
        width = max(self._lengths)
        self._rows = [cells.texts(i) + [""] * (width - n) for i, n in enumerate(self._lengths)]
        self._known = options.known_names()
        self.pattern = RowPattern(self._rows, self._lengths, self._numbers)
        sorts = list(enumerate(self.pattern.sorts))
        self._typed = [j for j, sort in sorts if sort in ("number", "date")]
        self._textual = [j for j, sort in sorts if sort == "words"]
        # Footnotes say nothing about the header, so the rows below the last of the data go.
        last = next((i for i in range(len(cells) - 1, 0, -1) if self._is_data(i)), len(cells))
        del self._rows[last + 1 :], self._lengths[last + 1 :]

        top = 0 if options.skip else self._top()
        self.has_header = self._is_header(top) if options.header is None else options.header
        if not self.has_header:
            while top and self._typed_cells(top - 1)[0] and self._rows[top - 1][0][:1] != "#":
                top -= 1  # It is no title after all, but a row with many empty cells.
            if options.header is None:
                told = (
                    "Row {row} looks like data, so the file is taken to have no header. "
                    "If it does name the columns, pass {header=True}."
                )
                note(Message(told, row=self._numbers[top]))
        if top:
            title = next(filter(None, self._rows[0]), "")
            note(f"The table starts at row {self._numbers[top]}, below {shown(title)}.")
        start = top + self.has_header
        if self.has_header and start + 1 < len(self._rows) and self._is_units(start):
            units = listed(filter(None, self._rows[start]), 3)
            note(f"Row {self._numbers[start]} ({units}) was passed over as a row of units.")
            start += 1
        self.body = self._rows[start:]
        self.names = self._names(top) if self.has_header else self._positions(ragged)
        self.last_row = self._numbers[start - 1] if self.has_header else self._numbers[top] - 1

    def _typed_cells(self, i: int) -> tuple[list[float], list[str]]:
        """The values, and the words, that a row has in the columns of numbers and dates."""
        values, words = [], []
        for j in self._typed:
            text = self._rows[i][j]
            if (sort := sort_of(text)) == self.pattern.sorts[j]:
                values.append(np.nan if (number := number_in(text)) is None else number)
            elif sort != "blank":
                words.append(text)
        return values, words

    def _n_known(self, i: int) -> int:
        """How many of the names that the caller expects stand in a row."""
        return len(self._known.intersection(name_key(text) for text in self._rows[i] if text))

    def _is_data(self, i: int) -> bool:
        values, words = self._typed_cells(i)
        if is_comment(self._rows[i]) or len(words) >= max(len(values), 1):
            return False
        return self.pattern.is_data(self._rows[i], self._lengths[i] != self.pattern.length)

    def _is_title(self, i: int) -> bool:
        count, most = filled(self._rows[i]), self.pattern.most
        # A comment with a cell for each column may be a header, as numpy.savetxt writes one.
        if self._rows[i][0].startswith(("#", "```")) and count < max(most, 2):
            return True
        return (is_comment(self._rows[i]) and count > self.pattern.length) or 2 * count <= most > 1

    def _top(self) -> int:
        """The position of the header, or else of the first row of data."""
        count = len(self._rows)
        # Blank rows divide the sheet into blocks, such as an export's details and then its table.
        gaps = (b - a > self.pattern.spacing for a, b in pairwise(self._numbers))
        blocks = list(accumulate(gaps, initial=0))

        def rank(i: int) -> tuple[int, ...]:
            # The first column does not count, since pandas and R give their index no name.
            named = sum(bool(self._rows[i][j]) for j in self._typed + self._textual if j)
            fits = self._lengths[i] == self.pattern.length
            return named, self._n_known(i), fits, blocks[i]

        top = next((i for i in range(count) if not self._is_title(i)), 0)
        # Notes, or the names of groups of columns, may stand above the real header.
        for i in range(top + 1, count - 1):
            if self._is_data(i - 1) and blocks[i] == blocks[i - 1]:
                break
            if not self._is_title(i) and self._replaces(i, top, rank(i), rank(top)):
                top = i
        return top

    def _replaces(self, i: int, top: int, rank: tuple[int, ...], best: tuple[int, ...]) -> bool:
        """Whether a later row is a better header than `top`. A row of data must never be one."""
        values, words = self._typed_cells(i)
        if not self._typed:
            # Among words alone, a header looks much like data. So the other row must look wrong.
            # One name too few is enough only below a title, since a header can lack one as well.
            is_poor = (
                is_comment(self._rows[top]) or rank[0] > best[0] + (top == 0) or rank[1] > best[1]
            )
            return rank >= best and is_poor and not self._n_recurring(i)
        # A comment may lack the space after its mark. But a header's row of units has the mark too.
        is_marked = re.match("#.", self._rows[top][0]) and not self._rows[i][0].startswith("#")
        is_note = is_comment(self._rows[top]) or is_marked or not self._typed_cells(top)[1]
        # Beside a row that could be the header, a first row with "tbc" or "unknown" is data.
        words = words if is_note else [word for word in words if not is_placeholder(word)]
        if len(words) <= len(values) and not self._names_years(i):
            return False
        # A slip or a remark in a row of data is alone or repeats, while names all differ.
        are_names = len(set(words)) == len(words) > 1 and not self._is_units(i)
        return rank > best or (rank == best and bool(is_note or are_names))

    def _n_recurring(self, i: int) -> int:
        """How many of a row's texts recur below it in their columns, as names do not."""
        texts = [(j, self._rows[i][j]) for j in self._textual if not is_missing(self._rows[i][j])]
        return sum(any(row[j] == text for row in self._rows[i + 1 :]) for j, text in texts)

    def _is_header(self, top: int) -> bool:
        texts, below = self._rows[top], self._rows[top + 1 :]
        values, words = self._typed_cells(top)
        if (words and not values) or self._n_known(top):
            return True
        recurring = self._n_recurring(top)
        if not self._typed:
            return 2 * recurring <= len(self._textual)
        if recurring or not values:
            return False
        if len(words) > len(values) or self._names_years(top):
            return True
        # A name stands out in a column whose other texts are a few categories.
        named = (j for j in self._textual if not is_missing(texts[j]))
        stands_out = any(4 * len({row[j] for row in below}) <= len(below) for j in named)
        if _regularity(values) > _regularity(self._typed_cells(top + 1)[0] if below else []):
            if words or stands_out or values == list(range(len(values))):
                return True  # Wavelengths, or the column numbers that pandas writes.
        elif not words and not stands_out:
            return False
        told = (
            "row {row} ({cells}) could be the header or data. Pass {header=True} or {header=False}."
        )
        raise ValueError(Message(told, row=self._numbers[top], cells=listed(texts, 4)))

    def _names_years(self, i: int) -> bool:
        """Whether a row's numbers are years in order, and most of those below it are not years."""
        values = self._typed_cells(i)[0]
        if len(values) < 2 or values != sorted(set(values)) or not _YEARS.issuperset(values):
            return False
        rows = range(i + 1, min(i + 11, len(self._rows)))
        below = [value in _YEARS for row in rows for value in self._typed_cells(row)[0]]
        return 4 * sum(below) < len(below)

    def _is_units(self, i: int) -> bool:
        values, words = self._typed_cells(i)
        others = [self._rows[i][j] for j in self._textual]
        if values or not all(is_missing(text) or text[0] in "([" for text in others):
            return False
        only_dashes = {self._rows[i][j] for j in self._typed} == {"-"}
        # A lone word in a table of one column is more likely a mistyped number.
        return self.pattern.most > 1 and (bool(words) or only_dashes)

    def _positions(self, ragged: bool) -> list[str]:
        width = len(self.body[0]) if ragged else self.pattern.length
        while width > 1 and not any(row[width - 1] for row in self.body):
            width -= 1
        return [numbered(j) for j in range(width)]

    def _names(self, top: int) -> list[str]:
        names, below = self._rows[top][: self._lengths[top]], self._rows[top + 1 :]
        names[0] = names[0].removeprefix("# ")  # As numpy.savetxt writes a header.
        # R's write.table names no column for the row names, which all differ.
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


def _regularity(values: list[float]) -> int:
    """2 if numbers count up by one, 1 if they go one way for longer than chance would, or 0."""
    steps = [b - a for a, b in pairwise(values)]
    if values == [0, 1] or (len(steps) >= 2 and set(steps) == {1}):
        return 2
    return int(len(steps) >= 7 and (all(s > 0 for s in steps) or all(s < 0 for s in steps)))
