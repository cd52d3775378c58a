"""Reading workbooks with calamine."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import polars as pl

from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise._core.optional import require
from nearwise.io._chunks import in_chunks
from nearwise.io._formats.xlsx_cells import UNSAVED, WorkbookXml
from nearwise.io._options import ReadOptions
from nearwise.io._sheets.body import cut_table
from nearwise.io._sheets.cells import SheetRows
from nearwise.io._sheets.numbers import DOUBTFUL, PlainNumbers
from nearwise.tables._names import name_key
from nearwise.tables._numbers import decimal_mark, readings
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, is_missing, listed, shown

Grid = list[list[Any]]

_TYPES: dict[frozenset[type], Any] = {
    frozenset({bool}): pl.Boolean,
    frozenset({datetime.date}): pl.Date,
    frozenset({datetime.datetime}): pl.Datetime,
    frozenset({datetime.date, datetime.datetime}): pl.Datetime,
    frozenset({datetime.time}): pl.Time,
    frozenset({datetime.timedelta}): pl.Duration,
}


def read_workbook(stream: IO[bytes], options: ReadOptions) -> Iterator[Table]:
    """Chunks of the chosen sheet, or else of the one that holds a table."""
    grid = _chosen_grid(stream, options)
    while grid and grid[0] and all(row[0] == "" for row in grid):  # A margin left of the table.
        for row in grid:
            del row[0]
    texts = [[_text(cell) for cell in row] for row in grid[options.skip :]]
    batches = [SheetRows.of(texts, options.skip + 1)] if texts else []
    del texts  # The frame holds them in far less memory.
    for table in cut_table(iter(batches), options, ragged=True):
        yield from in_chunks(_with_types(table, grid, options), table.frame.width)


def _chosen_grid(stream: IO[bytes], options: ReadOptions) -> Grid:
    calamine = require("python_calamine", "excel")
    try:
        xml = WorkbookXml(stream)
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        visible = [s for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        titles = [sheet.name for sheet in visible or sheets]
        if options.sheet is not None:
            titles = [options.named_sheet([sheet.name for sheet in sheets])]

        def grid(title: str, n_rows: int | None = None) -> Grid:
            xml.check_size(title)
            return list(
                book.get_sheet_by_name(title).to_python(skip_empty_area=False, nrows=n_rows)
            )

        if not titles:
            raise ValueError("the workbook has no sheet of cells.")
        if len(titles) > 1:  # Sixty rows reach past any titles, and are quick to convert.
            titles = [_likeliest_sheet({title: grid(title, 60) for title in titles}, options)]
        return xml.corrected(titles[0], grid(titles[0]))
    except calamine.PasswordError as error:
        raise ValueError("the workbook has a password. Save a copy without one.") from error
    except OverflowError as error:
        raise ValueError(
            "a cell has the format of a span of time, but its number is too large for one. "
            "Format it as a number, or save the sheet as CSV."
        ) from error
    except (calamine.CalamineError, LookupError, SyntaxError, OSError) as error:
        raise ValueError(f"the workbook is damaged ({error}). Save it again, or as CSV.") from error


def _likeliest_sheet(heads: dict[str, Grid], options: ReadOptions) -> str:
    """A table beats a page of notes, and one with most of the expected names beats the others."""
    wanted = options.known_names()
    scores = {}
    for title, rows in heads.items():
        counts = [sum(cell != "" for cell in row) for row in rows]
        is_table = sum(count > 1 for count in counts) > 1
        n_known = max((len(wanted.intersection(map(name_key, row))) for row in rows), default=0)
        scores[title] = (is_table, is_table and 2 * n_known > len(wanted), any(counts))
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise ValueError(
            Message(
                "the sheets {names} could each be the table. Choose one with {sheet=}.",
                names=listed(best),
            )
        )
    note(
        Message(
            "The table was read from the sheet {name}. Choose another with {sheet=}.",
            name=shown(best[0]),
        )
    )
    return best[0]


def _text(cell: Any) -> str:
    """A cell as the workbook's own CSV file would have it."""
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    if cell is UNSAVED:
        return "0"  # Most formulas give numbers, and the search for the table goes by that.
    return str(cell).upper() if isinstance(cell, bool) else as_text(cell)


def _with_types(table: Table, grid: Grid, options: ReadOptions) -> Table:
    """The table, whose cells are text so far, with the types that they have in the sheet."""
    as_typed = options.as_typed(table.columns)
    stored = zip(*(grid[row - 1] for row in table.rows), strict=True)
    columns = []
    for texts, cells in zip(table.frame.get_columns(), stored, strict=False):
        if UNSAVED in cells:
            raise ValueError(
                f"row {table.rows[cells.index(UNSAVED)]}, column {shown(texts.name)} holds a "
                "formula with no saved value. Open the workbook in a spreadsheet program, and "
                "save it there."
            )
        columns.append(texts if texts.name in as_typed else _column(texts, cells, options))
    typed = replace(table, frame=pl.DataFrame(columns))
    # A number that a sheet holds as text was typed in some locale, so "1.234" is in doubt.
    return PlainNumbers(options)(typed.with_source(usually_point=False))


def _column(texts: pl.Series, cells: Sequence[Any], options: ReadOptions) -> pl.Series:
    values = [None if type(cell) is str and is_missing(cell.strip()) else cell for cell in cells]
    types = frozenset(map(type, values)) - {type(None)}
    if types in _TYPES:
        return pl.Series(texts.name, values, _TYPES[types], strict=False)
    if types and types <= {int, float}:
        numbers = pl.Series(texts.name, values, pl.Float64, strict=False)
        # A sheet stores every number as a float, which is exact for whole numbers up to 2⁵³.
        is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    if float not in types:
        return texts
    # Numbers among text become text too, with the text's decimal mark and beyond doubt.
    words = {value for value in values if type(value) is str}
    mark = options.decimal or decimal_mark(map(readings, words)) or "."
    spelled = [
        (text + "0" if DOUBTFUL.match(text) else text).replace(".", mark)
        if type(value) is float
        else text
        for text, value in zip(texts, values, strict=True)
    ]
    return pl.Series(texts.name, spelled, pl.String)
