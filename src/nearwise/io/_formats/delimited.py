"""Splitting CSV and its relatives into cells.

Polars splits each batch of lines in which every line is a row of the same length. It refuses or
pads other batches without saying where, so those go to the slower `csv` module, which also
takes titles, stray spaces and an inch sign in its stride. Both know only the standard's quoting,
so other programs' is put in that form first.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from nearwise.io._formats.quotes import (
    SEPARATORS,
    escapes_by_backslash,
    quote_mark,
    unescaped,
    with_bare_quotes_doubled,
)
from nearwise.io._formats.text import LONGEST_LINE, batch_of
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import SheetRows
from nearwise.tables._numbers import readings

# Enough to outvote any titles, and few enough to split once for each separator.
_SAMPLE_LINES = 200
_FEWEST_LINES = 20  # However long they are, it takes these to find the header.
_END = "\x00end"
_COMMENT = re.compile(rf"#(\s|#|[^{SEPARATORS}]*$)")
# Three words in a row, and no separator but a comma that is followed by a space.
_SENTENCE = re.compile(r"(?!.*([\t;|]|,\S)).*\b[^\W\d]+ [^\W\d]+ [^\W\d]+")


def split_lines(lines: Iterator[str], options: ReadOptions) -> tuple[str, Iterator[SheetRows]]:
    """The separator, and the cells in batches."""
    lines, n_above = _below_comments(islice(lines, options.skip, None))
    sample = batch_of(islice(lines, _SAMPLE_LINES), least=_FEWEST_LINES)
    separator = options.separator
    # Excel takes the separator from a first line such as "sep=;", and does not count that line.
    if sample and (hint := re.match(r'"?sep=(.)"?\W*$', sample[0], re.IGNORECASE)):
        separator = separator or hint[1]
        del sample[0]
    csv.field_size_limit(LONGEST_LINE)
    # The start of each line is enough to go by, however wide the table is.
    starts = [line[:2000] for line in sample if line.strip() and not line.startswith("#")]
    quote = quote_mark(starts)
    if not separator:
        escaped = escapes_by_backslash("".join(sample), quote)
        separator = _separator(
            [unescaped(line, quote) for line in sample] if escaped else sample, quote
        )
    lines = chain(sample, lines)
    if separator == " ":
        # A comment's mark stays with its first word, as it does before any other separator.
        lines = (
            re.sub(r'^# ([^\s"]+)', r'"# \1"', " ".join(line.split())) + "\n" for line in lines
        )
    return separator, _batches(lines, separator, quote, options.skip + n_above + 1)


def _below_comments(lines: Iterator[str]) -> tuple[Iterator[str], int]:
    """The lines less most of the comments that lead them, and how many went.

    The last three stay, because one of them may name the columns.
    """
    comments = deque[str](maxlen=3)
    for count, line in enumerate(lines):
        if line.strip() and not _COMMENT.match(line):
            return chain(comments, [line], lines), count - len(comments)
        # A lone quotation mark in a comment must not open a cell that swallows the table.
        comments.append(line.replace('"', "") if line.count('"') % 2 else line)
    return iter(()), 0


def _separator(sample: list[str], quote: str) -> str:
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or sample
    # Long notes could outvote a small table, with their commas or with their lack of its separator.
    if len(others := [line for line in lines if not _SENTENCE.match(line[:2000])]) > 2:
        lines = others
    if sum(map(len, lines)) > 2**18:
        lines = lines[:_FEWEST_LINES]

    def evenness(separator: str) -> float:
        rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
        widths = Counter(map(len, rows))
        split = [count for width, count in widths.items() if width > 1]
        # Splitting every line counts for more than splitting evenly, as short rows exist.
        return (2 * sum(split) + max(split, default=0)) / (3 * max(widths.total(), 1))

    best = max(SEPARATORS, key=evenness)
    if evenness(best) > 0.4:  # Below this, most lines do not have it at all.
        return best
    # Any sentence splits at spaces, so they separate only numbers, or texts in quotes as R's are.
    words = re.findall(r'"[^"]*"|\S+', lines[len(lines) // 2][:2000]) if lines else []
    n_cells = sum(word[0] == '"' or bool(readings(word)) for word in words)
    if len(words) > 1 and 2 * n_cells > len(words):
        return " "
    return best if evenness(best) else ","


def _batches(lines: Iterator[str], separator: str, quote: str, number: int) -> Iterator[SheetRows]:
    is_escaped = False
    while batch := batch_of(lines, least=_FEWEST_LINES):
        if not is_escaped and (is_escaped := escapes_by_backslash("".join(batch), quote)):
            batch = [unescaped(line, quote) for line in batch]
            lines = (unescaped(line, quote) for line in lines)
        batch = with_bare_quotes_doubled(batch, separator, quote)
        frame = _even_rows(batch, separator, quote)
        if frame is None:
            cells = SheetRows.of(_any_rows(batch, lines, separator, quote, number), number)
        else:
            cells = SheetRows(
                frame, number + np.arange(len(batch)), np.full(len(batch), frame.width)
            )
        number += len(cells)
        yield cells


def _even_rows(batch: list[str], separator: str, quote: str) -> pl.DataFrame | None:
    """The lines as a frame, or None unless each is one row, and all have the same length."""
    if "\n" in batch:  # Polars cannot tell an empty line from one empty cell.
        return None
    text = "".join(batch)
    if not separator.isascii() or (separator != " " and f" {quote}" in text):
        return None
    width = len(next(csv.reader(batch[:1], delimiter=separator, quotechar=quote)))
    between = text.count(separator)
    if between < len(batch) * (width - 1):
        return None
    header = separator.join(map(str, range(width)))
    try:
        frame = pl.read_csv(
            f"{header}\n{text}".encode(), separator=separator, quote_char=quote, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    # Polars has refused long rows, so a short one shows as a separator too few.
    if quote in text:
        within = pl.concat(frame.get_columns()).str.count_matches(separator, literal=True)
        between -= int(within.sum())
    is_even = frame.shape == (len(batch), width) and between == len(batch) * (width - 1)
    return frame if is_even else None


def _any_rows(
    batch: list[str], later: Iterator[str], separator: str, quote: str, first: int
) -> list[list[str]]:
    """The rows that start in a batch. The last of them may run on into the `later` lines."""
    # The lenient parser accepts a space after a closing quote, but would let an open quote
    # swallow the rest of the file. A last line of our own shows whether that happened.
    lines = chain(batch, later, [_END])
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        while (start := reader.line_num) < len(batch):
            cells = next(reader)
            if reader.line_num > start + 1 and _swallowed_rows(cells, separator):
                raise csv.Error
            rows.append(cells)
    except csv.Error:
        raise ValueError(
            f"row {first + len(rows)} opens a quotation mark ({quote}) and does not close it. "
            "Remove it."
        ) from None
    return rows


def _swallowed_rows(cells: list[str], separator: str) -> bool:
    """Whether a cell of several lines is really whole rows, after a stray quote."""
    if cells[-1].endswith(_END):
        return True
    rows = [line.split(separator) for line in separator.join(cells).splitlines()]
    if len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    numbers = [[bool(readings(cell)) for cell in row] for row in rows[:2]]
    return numbers[0] == numbers[1] and any(numbers[0])
