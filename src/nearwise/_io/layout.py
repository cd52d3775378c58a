"""Finding the table among a sheet's rows: titles, the header, units, totals and notes."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from nearwise._io.table import Reading, numbered
from nearwise._metric.cells import as_text, is_missing, listed, name_key, readings, shown

Row = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""

_HEAD_ROWS = 200
_HEAD_CELLS = 2**16
_FOOTER_ROWS = 8
_TOTAL = re.compile(
    r"(grand |sub-?)?totals?|sum|average|mean|gesamt(summe)?|summe"
    r"|totale|totaal|somme|итого|合计|合計",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """The names of the columns, and the data rows, each with one cell a name."""

    names: list[str]
    has_header: bool
    rows: Iterator[Row]


class _Head:
    """The first rows of a sheet, and what its columns hold in the later half of them."""

    def __init__(self, rows: list[Row]) -> None:
        self.numbers = [number for number, _ in rows]
        self.width = max(len(cells) for _, cells in rows)
        self.lengths = [len(cells) for _, cells in rows]
        self.texts = [
            [*map(as_text, cells), *[""] * (self.width - len(cells))] for _, cells in rows
        ]
        body = self.texts[len(rows) // 2 :]
        self.used = max(map(filled, body))
        self.numeric, self.textual = [], []
        for position, column in enumerate(zip(*body, strict=True)):
            present = [text for text in column if not is_missing(text)][:7]
            if 2 * sum(bool(readings(text)) for text in present) > len(present):
                self.numeric.append(position)
            elif present:
                self.textual.append(position)

    def over_numbers(self, i: int) -> tuple[list[float], int]:
        """The numbers that a row has in the numeric columns, and how many words it has there."""
        found = [readings(text) for j in self.numeric if not is_missing(text := self.texts[i][j])]
        values = [next(iter(options.values())) for options in found if options]
        return values, len(found) - len(values)

    def is_title(self, i: int) -> bool:
        cells = self.texts[i]
        if _is_remark(cells) and filled(cells) < max(self.used, 2):
            return True
        return self.used > 1 and 2 * filled(cells) <= self.used


def filled(cells: Sequence[Any]) -> int:
    """The number of cells that hold something."""
    return sum(bool(as_text(cell)) for cell in cells)


def _is_remark(cells: Sequence[Any]) -> bool:
    return as_text(cells[0]).startswith(("#", "```"))


def find_layout(rows: Iterator[Row], reading: Reading, *, ragged: bool = False) -> Layout:
    """Locate the table. With `ragged`, rows may leave out their empty last cells."""
    rows = (row for row in rows if any(map(as_text, row[1])))
    first: list[Row] = []
    cells = 0
    for row in rows:
        first.append(row)
        cells += len(row[1])
        if len(first) >= _HEAD_ROWS or (cells > _HEAD_CELLS and len(first) >= 12):
            break
    if not first:
        raise ValueError("the file has no rows. Export it again.")
    head = _Head(first)
    top = _top(head, reading)
    has_header = _is_header(head, top, reading) if reading.header is None else reading.header
    if not has_header:
        while top and head.over_numbers(top - 1)[0] and not _is_remark(head.texts[top - 1]):
            top -= 1  # Not a title after all, but a row with many empty cells.
        if reading.header is None:
            reading.note(
                f"Row {head.numbers[top]} looks like data, so the file is taken to have no header. "
                "If it does name the columns, pass --header."
            )
    if top:
        title = next(filter(None, head.texts[0]))
        reading.note(f"The table starts at row {head.numbers[top]}, below {shown(title)}.")
    start = top + has_header
    if has_header and start + 1 < len(first) and _is_units(head, start):
        units = listed(filter(None, head.texts[start]), 3)
        reading.note(f"Row {head.numbers[start]} ({units}) was passed over as a row of units.")
        start += 1
    names = _names(head, top, reading) if has_header else _positions(head, top, ragged)
    data = _without_footer(chain(first[start:], rows), head, reading)
    return Layout(names, has_header, _squared(data, len(names), reading, ragged or reading.pad))


def _names_wanted(cells: list[str], reading: Reading) -> int:
    wanted = {name_key(name) for name in reading.text + reading.expected if not readings(name)}
    return len(wanted.intersection(name_key(cell) for cell in cells if cell))


def _top(head: _Head, reading: Reading) -> int:
    """The position of the header, or else of the first data row."""
    if reading.skip:
        return 0
    count = len(head.texts)
    top = next((i for i in range(count) if not head.is_title(i)), 0)
    while top + 2 < count and filled(head.texts[top + 1]) >= filled(head.texts[top]):
        values, words = head.over_numbers(top + 1)
        here, below = (_names_wanted(head.texts[i], reading) for i in (top, top + 1))
        fuller = filled(head.texts[top + 1]) > filled(head.texts[top])
        if words <= len(values) or below < here or not (fuller or below > here):
            break
        top += 1  # A row of group names, or details of the export, above the real header.
    return top


def _is_header(head: _Head, top: int, reading: Reading) -> bool:
    cells, below = head.texts[top], head.texts[top + 1 :]
    if _names_wanted(cells, reading):
        return True
    values, words = head.over_numbers(top)
    if not values and head.numeric and words:
        return True
    recurs, strange = 0, False
    for j in head.textual:
        counts = Counter(row[j] for row in below)
        if not is_missing(cells[j]):
            recurs += cells[j] in counts
            strange |= cells[j] not in counts and 4 * len(counts) <= len(below)
    if not head.numeric:
        return 2 * recurs <= len(head.textual)
    if recurs or not values:
        return False
    if words > len(values):
        return True
    if _is_series(values) and not (below and _is_series(head.over_numbers(top + 1)[0])):
        if words or strange or values == list(range(len(values))):
            return True  # Years, wavelengths, or the column numbers that pandas writes.
    elif not words and not strange:
        return False
    raise ValueError(
        f"row {head.numbers[top]} ({listed(cells, 4)}) could be the header or data. "
        "Pass --header or --no-header."
    )


def _is_series(values: list[float]) -> bool:
    steps = [b - a for a, b in pairwise(values)]
    if len(steps) >= 7 and (min(steps) > 0 or max(steps) < 0):
        return True
    return values == [0, 1] or (len(steps) >= 2 and set(steps) == {1})


def _is_units(head: _Head, i: int) -> bool:
    values, words = head.over_numbers(i)
    others = [head.texts[i][j] for j in head.textual]
    if values or not all(is_missing(text) or text[0] in "([" for text in others):
        return False
    dashes = all(head.texts[i][j] == "-" for j in head.numeric)
    # A lone word in a table of one column is more likely a mistyped number.
    return head.used > 1 and bool(words or (dashes and head.numeric))


def _positions(head: _Head, top: int, ragged: bool) -> list[str]:
    width = head.width if ragged else Counter(head.lengths[top:]).most_common(1)[0][0]
    while width > 1 and not any(row[width - 1] for row in head.texts[top:]):
        width -= 1
    return [numbered(j) for j in range(width)]


def _names(head: _Head, top: int, reading: Reading) -> list[str]:
    cells, below = head.texts[top][: head.lengths[top]], head.texts[top + 1 :]
    cells[0] = cells[0].removeprefix("# ")  # As numpy.savetxt writes a header.
    if (
        len(cells) > 1
        and set(head.lengths[top + 1 :]) == {len(cells) + 1}
        and all(row[len(cells)] for row in below)
        and len({row[0] for row in below}) == len(below)
    ):
        reading.note("The header is one name short, so the first column is taken as row names.")
        cells.insert(0, "row.names")
    while not cells[-1] and not any(row[len(cells) - 1] for row in below):
        cells.pop()
    return distinct_names(cells, reading)


def distinct_names(cells: Sequence[str], reading: Reading) -> list[str]:
    """Name the unnamed columns, and number repeated names as pandas does."""
    taken, repeats = set(cells), Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = base = cell or numbered(position)
        while name in names or (name != cell and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    if repeats:
        reading.note(
            f"The header repeats {listed(repeats)}. Later columns of one name get '.1', '.2'..."
        )
    return list(names)


def _without_footer(rows: Iterator[Row], head: _Head, reading: Reading) -> Iterator[Row]:
    last: deque[Row] = deque()
    for row in rows:
        last.append(row)
        if len(last) > _FOOTER_ROWS:
            yield last.popleft()
    while len(last) > 1:
        number, cells = last[-1]
        texts = [text for text in map(as_text, cells) if text]
        words = [text for text in texts if not is_missing(text) and not readings(text)]
        if words == texts[:1] and _TOTAL.fullmatch(texts[0].rstrip(": ")):
            column = [as_text(cell) for cell in cells].index(texts[0])
            if column < head.width and sum(row[column] == texts[0] for row in head.texts) > 1:
                break  # A category that happens to be called "Average".
            reading.note(f"Row {number} ({shown(texts[0])}) was passed over as a row of totals.")
        elif words == texts[:1] == texts and head.used > 2 and re.search(r"^[#`*]| ", texts[0]):
            reading.note(f"Row {number} ({shown(texts[0])}) was passed over as a footnote.")
        else:
            break
        last.pop()
    yield from last


def _squared(rows: Iterator[Row], width: int, reading: Reading, pad: bool) -> Iterator[Row]:
    remarks = 0
    for number, cells in rows:
        if len(cells) != width:
            if _is_remark(cells) and (len(cells) == 1 or cells[0].startswith("# ")):
                remarks += 1
                continue
            if len(cells) > width and filled(cells[width:]):
                raise ValueError(
                    f"row {number} has {len(cells)} cells, but the table has {width} columns. "
                    "Name every column, quote cells that contain the separator, or check "
                    "--separator and --skip."
                )
            if len(cells) < width and not pad:
                raise ValueError(
                    f"row {number} has {len(cells)} cells, but the table has {width} columns. "
                    "Complete the row, or pass --pad if only its last cells are empty."
                )
            cells = [*cells[:width], *[""] * (width - len(cells))]
        yield number, cells
    if remarks:
        reading.note(f"Comment lines among the data were passed over: {remarks:,}.")
