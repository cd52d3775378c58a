"""Reading a table from a file, whole or in chunks."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from nearwise._core.memory import ensure_fits
from nearwise.io._chunks import joined, n_bytes
from nearwise.io._errors import FilePath, display_name, naming
from nearwise.io._options import ReadOptions
from nearwise.tables._table import Table

_NO_ROWS = "the table has no rows of data."


def read_table(
    path: FilePath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    sheet: str | int | None = None,
    pad: bool = False,
    text: Sequence[str | int] = (),
    expected: Sequence[str] = (),
    progress: Callable[[float], None] | None = None,
) -> Table:
    """Read a table, in a format that is recognised from the file's content.

    Whatever is None is worked out from the file. Each guess, and each row that is passed
    over, is reported by a `DataWarning`.

    Parameters
    ----------
    path : str or path
        A file, or "-" for standard input. Or a folder of Parquet files, pictures or texts.
    separator : str, optional
        One character, or "tab", "comma", "semicolon", "pipe" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The text's encoding, such as "cp1251".
    header : bool, optional
        Whether the table's first row names the columns.
    skip : int
        The number of lines above the table.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1; or an array of an NPZ file.
    pad : bool
        Whether a row may leave out its empty last cells.
    text : sequence of str or int
        Columns that stay as typed, by name or by position from 1. They need not be there.
    expected : sequence of str
        Names that the table probably has. They help to find its header and its sheet.
    progress : callable, optional
        Called now and then with the share of the file that has been read.

    Returns
    -------
    Table
        Columns of plain numbers are numeric. Others are text, unless the format stores types.
    """
    # These load Polars, which is too slow to import for a program that reads no file.
    from nearwise.io._formats.recognise import open_file
    from nearwise.io._sheets.numbers import PlainNumbers

    options = ReadOptions(separator, decimal, encoding, header, skip, sheet, pad, text, expected)
    chunks, held = [], 0
    with naming(path), ExitStack() as stack:
        file = open_file(os.fspath(path), options, stack)
        for chunk in file.chunks:
            chunks.append(chunk)
            held += n_bytes(chunk, file.is_text)
            # The share that has been read predicts the whole, so too large a file is refused early.
            # Joining or converting the chunks takes about as much memory again.
            ensure_fits(
                2 * held / (chunk.source.done or 1) - held,
                f"Holding all of {display_name(path)}",
                "Fit on a sample of the rows: `nearwise transform` streams a file of any size.",
            )
            if progress:
                progress(chunk.source.done)
        if not chunks:
            raise ValueError(_NO_ROWS)
        # Types are settled once for all the rows, so they cannot depend on where a chunk ends.
        table = joined(chunks).with_source(path=display_name(path))
        return PlainNumbers(options)(table) if file.is_text else table


def read_chunks(
    path: FilePath,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    sheet: str | int | None = None,
    pad: bool = False,
    text: Sequence[str | int] = (),
    expected: Sequence[str] = (),
) -> Iterator[Table]:
    """Read a table of any length in chunks of a few megabytes. The options are `read_table`'s.

    A column of a text file may be numbers in one chunk, and text in another that has a word in it.
    """
    from nearwise.io._formats.recognise import open_file
    from nearwise.io._sheets.numbers import PlainNumbers

    options = ReadOptions(separator, decimal, encoding, header, skip, sheet, pad, text, expected)
    with naming(path), ExitStack() as stack:
        chunks, is_text = open_file(os.fspath(path), options, stack)
        chunk = None
        for chunk in map(PlainNumbers(options), chunks) if is_text else chunks:
            yield chunk.with_source(path=display_name(path))
        if chunk is None:
            raise ValueError(_NO_ROWS)
