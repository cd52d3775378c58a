"""What a table's rows of data look like, and so which rows above and below it are notes.

One rule serves titles, comments, footnotes and totals: a row is a note when it shows two signs of
one. A single sign is never enough, because a row of data may have a slip or be nearly empty.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

from nearwise.tables._numbers import readings
from nearwise.tables._text import is_missing

# A column with a cell of this many words holds free text, which no sentence is unlike.
_PROSE_WORDS = 5
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T][\d:.+Z -]+)?")
_MARK = re.compile(r"[#*†‡`]|[-=_]{3}|[(\[]?\w{1,2}[)\]/] |[^:]+:( |$)")
_HEADING = re.compile(r"(?i)(data )?(sources?|(foot)?notes?|quelle)\b.{0,5}:|.*:$|©|copyright\b")
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|all|overall|gesamt(summe)?|summe|totale|totaal"
    r"|somme|итого|合计|合計)"
    r"[\s:]*(\(.*\)|\d[\d,.]* \w+)?[\s:]*",  # As in "Total (120 rows)".
    re.IGNORECASE,
)


def filled(texts: Sequence[str]) -> int:
    """The number of cells that hold something."""
    return sum(map(bool, texts))


def number_in(text: str) -> float | None:
    """A text's value with either decimal mark, or None if it is not a number."""
    try:
        return float(text)  # This is ten times as fast, which counts in a wide table.
    except ValueError:
        # A laboratory writes <0.01 for too little to measure, and that is no name or unit.
        return next(iter(readings(text.lstrip("<>≤≥~")).values()), None)


def sort_of(text: str) -> str:
    """Whether a cell is "blank", a "number", a "date" or "words"."""
    # Publishers write *** or .. for a blank, while # and % are the names of columns.
    if is_missing(text) or not text.strip("*.…:_-"):
        return "blank"
    return "number" if number_in(text) is not None else "date" if _DATE.fullmatch(text) else "words"


def is_comment(texts: Sequence[str]) -> bool:
    """Whether a row starts as a program's comment does. "#" and "#ff0000" are cells."""
    return bool(re.match(r"#.* |##|```", texts[0]))


class RowPattern:
    """The pattern of the data among a sheet's first rows, which are padded to one length.

    Attributes
    ----------
    sorts : the `sort_of` most cells in each column.
    most : the most cells that a row of data fills.
    length : the usual number of cells in a row, empty ones included.
    spacing : the usual step from one row's number to the next, which is 2 if double-spaced.
    """

    def __init__(self, rows: list[list[str]], lengths: list[int], numbers: list[int]) -> None:
        counts = [0 if is_comment(row) else filled(row) for row in rows]
        # Notes can outnumber the rows of a small table, but they fill few cells. So the usual
        # count is one that recurs, with a strong preference for a large one. A count of one cell,
        # or of one row, weighs next to nothing, and so wins only where there is no other.
        votes = Counter(counts)
        self._usual = max(votes, key=lambda n: (votes[n] - 0.99) * max(n - 0.99, 0) ** 2)
        typical = [i for i, count in enumerate(counts) if count >= self._usual]
        # The header is among the typical rows, and so may be notes. Their later half is data.
        later = typical[len(typical) // 2 :]
        self.most = max(filled(rows[i]) for i in later)
        self.length = Counter(lengths[i] for i in later).most_common(1)[0][0]
        self.spacing = min((b - a for a, b in pairwise(numbers)), default=1)
        # In a table that has nearly empty rows of its own, one more is no sign of a note.
        inner = counts[typical[len(typical) // 4] : later[-1] + 1]
        self._fewest = min(filter(None, inner), default=0)
        self._columns = list(zip(*rows[later[0] : later[-1] + 1], strict=True))
        self.sorts = [usual_sort(column) for column in self._columns]

    def is_data(self, texts: list[str], is_misshapen: bool) -> bool:
        """Whether a row is beyond doubt data. It is misshapen if it has the wrong length."""
        is_full = filled(texts) >= self._usual or self._has_values(texts)
        return is_full and not is_misshapen and not self.signs(texts, False, False)

    def is_total(self, texts: list[str]) -> bool:
        """Whether a row has only numbers, after a word such as "Total"."""
        first, *others = filter(None, texts)
        is_sum = _TOTAL.fullmatch(first) and "words" not in map(sort_of, others)
        return bool(is_sum) and self.most > 1

    def opens_notes(self, texts: list[str]) -> bool:
        """Whether a row is certainly no data: it has totals, or starts as "Source:" does."""
        j, first = next(each for each in enumerate(texts) if each[1])
        is_heading = (
            self._stands_out(_HEADING, j, first) and self._most_words(j, first) < _PROSE_WORDS
        )
        return is_heading or self.is_total(texts)

    def signs(self, texts: list[str], is_misshapen: bool, follows_gap: bool) -> int:
        """How many signs of a note a row shows. Two make it likely to be one, and three certain."""
        cells = [(j, text) for j, text in enumerate(texts) if text]
        j, first = cells[0]
        if self.opens_notes(texts):
            return 3
        # A row with values may have been cut short, but that is an error to report.
        if self._has_values(texts) and not (
            is_misshapen and follows_gap and self._is_unlike(j, first)
        ):
            return 0
        is_unlike = 2 * sum(self._is_unlike(*cell) for cell in cells) > len(cells)
        is_sparse = 2 * len(cells) < self._usual and len(cells) < self._fewest
        # One word alone on the last line is more likely a row that was cut short.
        is_misshapen &= " " in first or is_unlike
        # A text that awaits its label is both sparse and short, so those two then count as one.
        is_prose = self._most_words(j) >= _PROSE_WORDS
        shape = max(is_sparse, is_misshapen) if is_prose else is_sparse + is_misshapen
        count = is_unlike + self._stands_out(_MARK, j, first) + shape
        if follows_gap:  # No slip explains a row of the wrong length that also stands apart.
            return count + 1 + is_misshapen
        # A note seldom has a cell for each of several columns, whatever is in them.
        return min(count, 1) if len(cells) >= self._usual > 2 and not is_misshapen else count

    def _stands_out(self, form: re.Pattern[str], j: int, text: str) -> bool:
        """Whether a text has a form that no other in its column has."""
        return bool(form.match(text)) and not any(map(form.match, set(self._column(j)) - {text}))

    def _has_values(self, texts: list[str]) -> bool:
        """Whether a row has a number or a date where it belongs. The first cell may be a mark."""
        cells = [each for each in zip(texts, self.sorts, strict=False) if each[0]][1:]
        return any(sort in ("number", "date") and sort_of(text) == sort for text, sort in cells)

    def _is_unlike(self, j: int, text: str) -> bool:
        sort = self.sorts[j] if j < len(self.sorts) else "blank"
        if sort == "words":
            # Two words may be a category among single ones, as "no answer" is among "yes".
            return max(self._most_words(j), 2) < min(len(text.split()), _PROSE_WORDS)
        return sort_of(text) not in (sort, "blank")

    def _column(self, j: int) -> Sequence[str]:
        return self._columns[j] if j < len(self._columns) else ()

    def _most_words(self, j: int, but: str = "") -> int:
        return max((len(text.split()) for text in self._column(j) if text != but), default=0)


def usual_sort(column: Sequence[str]) -> str:
    """The `sort_of` most of a column's cells that are not blank."""
    # Seven cells outvote a slip or two, and keep a table of many thousand columns quick.
    sorts = Counter(islice((sort for sort in map(sort_of, column) if sort != "blank"), 7))
    typed = (sort for sort in ("number", "date") if 2 * sorts[sort] > sorts.total())
    return next(typed, "words" if sorts else "blank")
