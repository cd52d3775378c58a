"""Reading a table from a file, whole or in chunks."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.memory import ensure_fits
from nearwise.io._reading import Reading, as_names
from nearwise.tables._table import Table

FilePath = str | os.PathLike[str]

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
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
    from nearwise.io._formats import open_source
    from nearwise.io._plain import PlainNumbers

    reading = _reading(separator, decimal, encoding, header, skip, sheet, pad, text, expected)
    chunks, held = [], 0
    with naming(path), ExitStack() as stack:
        source = open_source(os.fspath(path), reading, stack)
        for chunk in source.chunks:
            chunks.append(chunk)
            held += _n_bytes(chunk, source.is_text)
            # Joining or converting the chunks takes about as much memory again.
            ensure_fits(
                2 * held / (chunk._done or 1) - held,
                f"Holding all of {display_name(path)}",
                "Fit on a sample of the rows: `nearwise transform` streams a file of any size.",
            )
            if progress:
                progress(chunk._done)
        if not chunks:
            raise ValueError(_NO_ROWS)
        # Types are settled once for all the rows, so they cannot depend on where a chunk ends.
        table = replace(joined(chunks), _path=display_name(path))
        return PlainNumbers(reading)(table) if source.is_text else table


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
    from nearwise.io._formats import open_source
    from nearwise.io._plain import PlainNumbers

    reading = _reading(separator, decimal, encoding, header, skip, sheet, pad, text, expected)
    with naming(path), ExitStack() as stack:
        chunks, is_text = open_source(os.fspath(path), reading, stack)
        chunk = None
        for chunk in map(PlainNumbers(reading), chunks) if is_text else chunks:
            yield replace(chunk, _path=display_name(path))
        if chunk is None:
            raise ValueError(_NO_ROWS)


def _reading(
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
    header: bool | None,
    skip: int,
    sheet: str | int | None,
    pad: bool,
    text: Any,
    expected: Any,
) -> Reading:
    if separator is not None:
        separator = _SEPARATORS.get(separator.lower(), separator)
        if len(separator) != 1 or separator.isalnum() or separator in "\"'\r\n":
            raise ValueError(
                "separator= must be one sign, or tab, comma, semicolon, pipe or space; "
                f"got {separator!r}."
            )
    if decimal not in (None, ".", ","):
        raise ValueError(f'Pass decimal="." or decimal=","; got {decimal!r}.')
    if header not in (None, True, False) or type(header) is int:
        # To pandas, header=0 means that the first row is the header.
        raise ValueError(f"Pass header=True or header=False; got {header!r}.")
    if not isinstance(skip, Integral) or skip < 0:
        raise ValueError(f"skip= must be a number of lines, 0 or more; got {skip!r}.")
    title = None if sheet is None else str(sheet)
    return Reading(
        separator, decimal, encoding, header, skip, title, pad, as_names(text), as_names(expected)
    )


def display_name(path: FilePath) -> str:
    """What messages call a file."""
    return "standard input" if path == "-" else os.fspath(path)


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Put the file's name before the message of any error about its content."""
    name = display_name(path)
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        UnicodeDecodeError,
    ) as error:
        raise ValueError(
            f"{name}: the file is cut short or damaged ({error}). Copy it again."
        ) from error
    except ValueError as error:
        if not str(error).startswith(f"{name}: "):
            error.args = (f"{name}: {error}",)
        raise


def joined(chunks: Sequence[Table]) -> Table:
    """Chunks that have the same columns, as one table."""
    import polars as pl

    last = chunks[-1]
    if len(chunks) == 1:
        return last
    matrix, blocks = None, [chunk.matrix for chunk in chunks]
    if sparse.issparse(last.matrix):
        # A chunk of svmlight is only as wide as its own last feature.
        width = max(block.shape[1] for block in blocks)
        blocks = [
            sparse.csr_array((block.data, block.indices, block.indptr), (block.shape[0], width))
            for block in blocks
        ]
        matrix = sparse.vstack(blocks, format="csr")
    elif last.matrix is not None:
        matrix = np.concatenate(blocks)
    frames = [chunk.frame for chunk in chunks]
    frame = pl.concat(frames, how="diagonal")
    rows = np.concatenate([chunk.rows for chunk in chunks])
    return replace(last, frame=frame, rows=rows, matrix=matrix)


def _n_bytes(table: Table, is_text: bool) -> int:
    """Roughly the memory that a chunk holds."""
    size = int(table.frame.estimated_size()) + table.rows.nbytes
    if is_text:  # Polars leaves out the 16 bytes that locate each text.
        size += 12 * len(table) * table.frame.width
    if table.matrix is not None:
        size += 12 * table.matrix.nnz if sparse.issparse(table.matrix) else 8 * table.matrix.size
    return size
