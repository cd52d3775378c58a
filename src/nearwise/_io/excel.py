"""Reading xlsx workbooks with openpyxl, a row at a time."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from nearwise._core.memory import ensure_fits
from nearwise._core.optional import require
from nearwise._io.columns import to_tables
from nearwise._io.layout import Row, filled, find_layout
from nearwise._io.table import Reading, Table
from nearwise._metric.cells import listed, name_key, shown

_ZERO_PADDED = re.compile(r"00+")
# What openpyxl lets through from a damaged workbook; its XML parsers raise SyntaxError.
_DAMAGE = (KeyError, IndexError, TypeError, AttributeError, SyntaxError, ValueError, OSError)


def read_workbook(stream: IO[bytes], reading: Reading) -> Iterator[Table]:
    """Chunks of the chosen sheet, or else of the one that holds a table."""
    openpyxl = require("openpyxl", "excel")
    with zipfile.ZipFile(stream) as archive:
        parts = [part for part in archive.infolist() if "worksheets/" not in part.filename]
    ensure_fits(
        4 * sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))),
        "The workbook's text",
        "Save the sheet as CSV, which is read in pieces.",
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    except _DAMAGE as error:
        raise _damaged(error) from error
    try:
        sheet = _choose_sheet(book.worksheets, reading)
        rows = islice(_rows(sheet), reading.skip, None)
        layout = find_layout(rows, reading, ragged=True)
        yield from to_tables(layout, reading, lambda: 0.0, usually_point=False)
    finally:
        book.close()


def _damaged(error: Exception) -> ValueError:
    return ValueError(f"the workbook is damaged ({error}). Save it again, or as CSV.")


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs declare one cell, and others a million rows.
    try:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            yield number, [_value(cell) for cell in cells]
    except _DAMAGE as error:
        raise _damaged(error) from error


def _value(cell: Any) -> str | float:
    value = cell.value
    if value is None:
        return ""
    if type(value) is int:
        # Excel stores a typed 007 as the number 7 with the format "000".
        if _ZERO_PADDED.fullmatch(cell.number_format or ""):
            return str(value).zfill(len(cell.number_format))
        return float(value) if abs(value) < 2**53 else str(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    return value if isinstance(value, float) else str(value)


def _choose_sheet(sheets: list[Any], reading: Reading) -> Any:
    titles = [sheet.title for sheet in sheets]
    if reading.sheet is not None:
        for number, sheet in [*enumerate(sheets, -len(sheets)), *enumerate(sheets, 1)]:
            if name_key(reading.sheet) == (name_key(sheet.title) if number < 0 else str(number)):
                return sheet
        raise ValueError(f"--sheet {shown(reading.sheet)} is not among {listed(titles, 12)}.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if not visible:
        raise ValueError("the workbook has no sheet of cells.")
    if len(visible) == 1:
        return visible[0]
    wanted = {name_key(name) for name in reading.text + reading.expected}

    def fitness(sheet: Any) -> tuple[bool, bool, bool]:
        rows = [cells for _, cells in islice(_rows(sheet), 60)]
        header = max((len(wanted.intersection(map(name_key, row))) for row in rows), default=0)
        is_table = sum(filled(row) > 1 for row in rows) > 1
        return is_table, is_table and 2 * header > len(wanted), any(map(filled, rows))

    scores = [fitness(sheet) for sheet in visible]
    best = [sheet for sheet, score in zip(visible, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        raise ValueError(
            f"the sheets {listed(sheet.title for sheet in best)} could each be the table. "
            "Choose one with --sheet."
        )
    reading.note(f"The table was read from the sheet {shown(best[0].title)} (see --sheet).")
    return best[0]
