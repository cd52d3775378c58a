"""Splitting CSV and its relatives into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from nearwise._io.decoding import LONGEST_LINE
from nearwise._io.layout import Row
from nearwise._io.table import Reading
from nearwise._metric.cells import readings

# On a tie the earlier wins: "1,5;2,5" splits as evenly at its commas as at its semicolon.
_SEPARATORS = "\t;|,"
_END = "\x00end"


def split_rows(lines: Iterator[str], reading: Reading) -> tuple[str, Iterator[Row]]:
    """The separator, and the numbered rows."""
    lines = islice(lines, reading.skip, None)
    sample: list[str] = []
    size = 0
    for line in lines:
        sample.append(line)
        size += len(line)
        if len(sample) >= 200 or (size > 2**18 and len(sample) >= 10):
            break
    separator = reading.separator
    if sample and (hint := re.match(r'"?sep=(.)"?\W*$', sample[0], re.IGNORECASE)):
        separator = separator or hint[1]
        del sample[0]
    csv.field_size_limit(LONGEST_LINE)
    separator = separator or _separator(sample)
    return separator, _rows(chain(sample, lines), separator, reading.skip + 1)


def _separator(sample: list[str]) -> str:
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or sample

    def evenness(separator: str) -> float:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        split = [count for width, count in widths.items() if width > 1]
        # Splitting every line counts for more than splitting evenly, as short rows exist.
        return (2 * sum(split) + max(split, default=0)) / (3 * max(widths.total(), 1))

    best = max(_SEPARATORS, key=evenness)
    if evenness(best) > 0.4:
        return best
    words = lines[-1].split()[:50] if lines else []
    if len(words) > 1 and 2 * sum(bool(readings(word)) for word in words) > len(words):
        return " "
    return best if evenness(best) else ","


def _rows(lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    # The lenient parser accepts a space after a closing quote, but would let an open quote
    # swallow the rest of the file. A last line of our own shows whether that happened.
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=separator, skipinitialspace=True)
    number, line = first - 1, 0
    try:
        for number, cells in enumerate(reader, first):
            if cells and cells[-1].endswith(_END):
                if cells == [_END]:
                    return
                raise _open_quote(number)
            if reader.line_num > line + 1 and _swallowed_rows(cells, separator):
                raise _open_quote(number)
            line = reader.line_num
            yield number, cells
    except csv.Error:
        raise _open_quote(number + 1) from None


def _swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is really whole rows between two stray quotes."""
    rows = [line.split(separator) for line in separator.join(cells).splitlines()]
    if len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    numbers = [[bool(readings(cell)) for cell in row] for row in rows[:2]]
    return numbers[0] == numbers[1] and any(numbers[0])


def _open_quote(number: int) -> ValueError:
    return ValueError(f'row {number} opens a quotation mark (") and does not close it. Remove it.')
