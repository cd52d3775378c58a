"""Cutting the table out of a sheet: its rows of data, without blanks, totals and footnotes."""

import re
from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np
import polars as pl

from nearwise._core import checks
from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.cells import SheetRows
from nearwise.io._sheets.head import Head
from nearwise.io._sheets.pattern import usual_sort
from nearwise.tables._table import Source, Table
from nearwise.tables._text import shown

# Publishers write up to a few hundred lines of notes. Each costs a look from Python.
_MOST_FOOTNOTES = 1000
_COMMENT, _SUBTOTAL = "^#+ ", r"^(?i:(\w+ )?(sub-?)?totals?):?\s*$"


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
    n_remarks, pad = 0, ragged or options.pad
    for rows, is_last in _without_footer(chain([first], batches), head, pad):
        blank, remark = rows.blank(), _remarks(rows, head)
        _check_lengths(rows, ~blank & ~remark, width, pad)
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
        note(f"Comments or subtotals among the data were passed over: {n_remarks:,}.")


def _may_have_blank_rows(head: Head, first: SheetRows) -> bool:
    """Whether a row with no values could be data, rather than space between rows."""
    blank = first[: 2 * len(head.body)].blank()
    after_each_line = blank[::2] if head.has_header else blank[1::2]
    if len(blank) > 3 and after_each_line.all():
        return False  # The file is double-spaced.
    width = len(head.names)
    # With few columns, or gaps in every one, a row can be all gaps by chance.
    return width <= 2 or all(any(not row[j] for row in head.body) for j in range(width))


def _without_footer(
    batches: Iterator[SheetRows], head: Head, pad: bool
) -> Iterator[tuple[SheetRows, bool]]:
    """The batches less totals and footnotes, each with whether it is the last."""
    rows = next(batches)
    for following in batches:
        # Rows that could be notes wait for the next batch, which shows whether data follows them.
        cut = _last_data(rows, head, pad)
        yield rows[:cut], False
        rows = rows[cut:] + following
    places = np.flatnonzero(~rows.blank())
    places = places[places >= _last_data(rows, head, pad)]
    footer = _footer(rows, places, head, pad).tolist()
    for is_total, group in groupby(footer, lambda i: head.pattern.is_total(rows.texts(i))):
        first, *others = group
        start = shown(next(filter(None, rows.texts(first))))
        more = f", with {len(others):,} more below it" if others else ""
        kind = "a row of totals" if is_total else "a footnote"
        note(f"Row {rows.numbers[first]} ({start}) was passed over as {kind}{more}.")
    yield rows[: footer[0]] if footer else rows, True


def _last_data(rows: SheetRows, head: Head, pad: bool) -> int:
    """The position of the last row that is beyond doubt data. The first row always is."""
    places = np.flatnonzero(~rows.blank())[-_MOST_FOOTNOTES:].tolist() or [len(rows)]
    for i in reversed(places[1:]):
        if head.pattern.is_data(texts := rows.texts(i), _is_misshapen(texts, head, pad)):
            return i
    return places[0]


def _footer(rows: SheetRows, places: np.ndarray, head: Head, pad: bool) -> np.ndarray:
    """Those of these places that hold the footer. All are in doubt but the first, which is data."""
    gaps = np.diff(rows.numbers[places]) > head.pattern.spacing
    places = places[1:]
    lines = [rows.texts(i) for i in places]
    signs = np.array([
        head.pattern.signs(texts, _is_misshapen(texts, head, pad), bool(gap))
        for texts, gap in zip(lines, gaps, strict=True)
    ])  # fmt: skip
    for k in np.flatnonzero(signs >= 2):
        # One odd row among many sparse ones must not take them all with it.
        is_footer = signs[k] >= 3 or np.mean(signs[k:] >= 2) >= 0.5
        if is_footer and not _recurs(lines[k], rows[: places[k]], head):
            # A heading such as "Notes" or "End" shows one sign only, just above its notes.
            is_headed = (
                k and signs[k - 1] and not gaps[k] and not head.pattern.opens_notes(lines[k])
            )
            return places[k - bool(is_headed) :]
    return places[:0]


def _recurs(texts: list[str], above: SheetRows, head: Head) -> bool:
    """Whether a row's first text is a category, which may be called "Average" or "No answer"."""
    j, first = next(each for each in enumerate(texts) if each[1])
    if head.pattern.sorts[j : j + 1] != ["words"]:
        return False
    in_head = sum(row[j] == first for row in head.body)
    return in_head > 1 or bool((above.frame.to_series(j).str.strip_chars() == first).any())


def _is_misshapen(texts: list[str], head: Head, pad: bool) -> bool:
    width = len(head.names)
    return any(texts[width:]) or (len(texts) < width and not pad)


def _remarks(rows: SheetRows, head: Head) -> np.ndarray:
    """Which rows among the data are comments or subtotals."""
    start = rows.frame.to_series().fill_null("")
    is_misshapen = rows.lengths != len(head.names)
    alone = start.str.contains("^(#|```)").to_numpy() & (rows.lengths == 1) & is_misshapen
    # Where the first column holds words, "# 1" or "Total" may be one of those words.
    own = [row[0] for row in head.body if not re.match(f"{_SUBTOTAL}|{_COMMENT}", row[0])]
    sort = usual_sort(own)
    has_words = sort == "words" or (sort == "blank" and 2 * len(own) <= len(head.body))
    is_comment = start.str.contains(_COMMENT).to_numpy() & (is_misshapen | (not has_words))
    is_subtotal = start.str.contains(_SUBTOTAL).to_numpy() & (not has_words)
    return np.asarray(alone | is_comment | is_subtotal)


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
