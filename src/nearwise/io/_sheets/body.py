"""Cutting the table out of a sheet: its rows of data, without blanks, totals and footnotes."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from nearwise._core import checks
from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import SheetRows
from nearwise.io._sheets.head import Head
from nearwise.tables._numbers import readings
from nearwise.tables._table import Source, Table
from nearwise.tables._text import is_missing, shown

_FOOTER_ROWS = 8
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?|sum|average|mean|all|overall|gesamt(summe)?|summe|totale|totaal"
    r"|somme|итого|合计|合計)"
    r"[\s:]*(\(.*\)|\d[\d,.]* \w+)?[\s:]*",  # As in "Total (120 rows)".
    re.IGNORECASE,
)


def cut_table(
    batches: Iterator[SheetRows], options: ReadOptions, *, ragged: bool = False
) -> Iterator[Table]:
    """Chunks of the table, as text. With `ragged`, rows may leave out their empty last cells."""
    first = next((rows for rows in batches if not rows.blank().all()), None)
    if first is None:
        raise ValueError("the file has no rows. Export it again.")
    head = Head(first, options, ragged)
    first = first[int(np.searchsorted(first.numbers, head.last_row, "right")) :]
    width, keeps_blanks = len(head.names), _may_have_blank_rows(head, first)
    blank_rows: list[int] = []
    n_remarks = 0
    for rows, is_last in _without_footer(chain([first], batches), head):
        blank, remark = rows.blank(), _remarks(rows, width)
        _check_lengths(rows, ~blank & ~remark, width, ragged or options.pad)
        # An empty line is no row at all, unless the table has only one column.
        is_row = ~remark & (~blank | (rows.lengths > 1) | (width == 1) | ragged)
        wanted = is_row & (~blank | keeps_blanks)
        if is_last:
            wanted[np.flatnonzero(~blank & ~remark).max(initial=-1) + 1 :] = False
        blank_rows += rows.numbers[is_row & ~wanted & (rows.lengths > 0)].tolist()
        n_remarks += int(remark.sum())
        if wanted.any():
            rows = rows if wanted.all() else rows[np.flatnonzero(wanted)]
            yield Table(
                _named(rows.frame, head.names),
                rows.numbers,
                source=Source(has_header=head.has_header),
            )
    if blank_rows:
        numbers = checks.listed(blank_rows, 6, str)
        note(f"Blank rows were passed over, and the others keep their numbers: {numbers}.")
    if n_remarks:
        note(f"Comment lines among the data were passed over: {n_remarks:,}.")


def _may_have_blank_rows(head: Head, first: SheetRows) -> bool:
    """Whether a row with no values could be data, rather than space between rows."""
    blank = first[: 2 * len(head.body)].blank()
    after_each_line = blank[::2] if head.has_header else blank[1::2]
    if len(blank) > 3 and after_each_line.all():
        return False  # The file is double-spaced.
    width = len(head.names)
    return width <= 2 or all(any(not row[j] for row in head.body) for j in range(width))


def _without_footer(batches: Iterator[SheetRows], head: Head) -> Iterator[tuple[SheetRows, bool]]:
    """The batches less totals and footnotes, each with whether it is the last."""
    rows = next(batches)
    for following in batches:
        # The last few rows wait for the next batch, since only blanks may follow them.
        cut = int(np.flatnonzero(~rows.blank())[-_FOOTER_ROWS - 1 :].min(initial=len(rows)))
        yield rows[:cut], False
        rows = rows[cut:] + following
    end = len(rows)
    # The first row is never part of the footer.
    for i in np.flatnonzero(~rows.blank())[1:][::-1][:_FOOTER_ROWS]:
        texts = rows.texts(i)
        kind = _footer_kind(texts, rows, head)
        if kind is None:
            break
        start = shown(next(filter(None, texts)))
        note(f"Row {rows.numbers[i]} ({start}) was passed over as {kind}.")
        end = int(i)
    yield rows[:end], True


def _footer_kind(texts: list[str], rows: SheetRows, head: Head) -> str | None:
    """What a last row is, if it is not data. Both kinds have words in their first cell only."""
    present = [text for text in texts if text]
    words = [text for text in present if not is_missing(text) and not readings(text)]
    if not words or words != present[:1]:
        return None
    # A category may happen to be called "Average" or "No answer", but then it recurs.
    j = texts.index(words[0])
    above = sum(row[j : j + 1] == words for row in head.body)
    nearby = (rows.frame.to_series(j).str.strip_chars() == words[0]).sum()
    if max(above, nearby) > 1:
        return None
    if _TOTAL.fullmatch(words[0]):
        return "a row of totals" if head.used > 1 else None
    is_sentence = len(present) == 1 and re.search(r"^[#`*]| ", words[0])
    is_leftmost = not any(any(row[:j]) for row in head.body)
    return "a footnote" if is_sentence and is_leftmost and head.used > 2 else None


def _remarks(rows: SheetRows, width: int) -> np.ndarray:
    """Which rows are comments. A row with the table's own length never is."""
    start = rows.frame.to_series().fill_null("")
    alone = start.str.contains("^(#|```)").to_numpy() & (rows.lengths == 1)
    return np.asarray((alone | start.str.starts_with("# ").to_numpy()) & (rows.lengths != width))


def _check_lengths(rows: SheetRows, is_data: np.ndarray, width: int, pad: bool) -> None:
    too_long = ~rows.blank(start=width)
    too_short = (rows.lengths < width) & (not pad)
    for i in np.flatnonzero(is_data & (too_long | too_short))[:1]:
        remedy = (
            "Name every column, quote cells that contain the separator, or check {separator=} "
            "and {skip=}."
            if too_long[i]
            else "Complete the row, or pass {pad=True} if only its last cells are empty."
        )
        problem = (
            f"row {rows.numbers[i]} has {rows.lengths[i]} cells, but the table has {width} columns."
        )
        raise ValueError(Message.joined(problem, Message(remedy)))


def _named(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """The frame's first columns under these names, and empty ones where it has too few."""
    empty = frame.to_series().clear(frame.height)
    frame = frame.hstack([empty.alias(str(j)) for j in range(frame.width, len(names))])
    frame = frame.drop(frame.columns[len(names) :]) if frame.width > len(names) else frame
    frame.columns = names
    return frame
