"""Writing results a chunk at a time. A file appears whole or not at all, and text stays text."""

from __future__ import annotations

import gzip
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._core.optional import require
from nearwise.tables._rows import as_table
from nearwise.tables._text import as_text

if TYPE_CHECKING:
    import polars as pl

    _Writer = Callable[[IO[bytes], Iterator[pl.DataFrame]], None]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write_table(
    path: str | os.PathLike[str], table: Any, *, as_json: bool = False, n_rows: int | None = None
) -> tuple[int, list[str]]:
    """Write a table in the format of the file's extension.

    Parameters
    ----------
    path : str or path
        A name that ends in .csv, .tsv or .json (each also with .gz), .xlsx, .parquet or .npy;
        or "-" for CSV on standard output.
    table : mapping of columns, DataFrame, Table, or iterable of those
        The rows, whole or in chunks that have the same columns.
    as_json : bool
        Write JSON, whatever the name.
    n_rows : int, optional
        How many rows are to come, so that a format too small for them is refused at once.

    Returns
    -------
    The number of rows written, and the names of their columns.
    """
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    packed = suffixes[-1:] == [".gz"]
    suffix = "".join((suffixes[:-1] if packed else suffixes)[-1:])
    writer = _json if as_json else _writer(suffix, packed)
    if writer is _workbook:
        _check_sheet(n_rows or 0, 0)
    is_whole = isinstance(table, Mapping) or hasattr(table, "columns")
    sizes, names = list[int](), list[str]()

    def frames() -> Iterator[pl.DataFrame]:
        for frame in map(_as_frame, [table] if is_whole else table):
            if sizes and frame.columns != names:
                raise ValueError("Every chunk of a table must have the same columns, in one order.")
            sizes.append(len(frame))
            names[:] = frame.columns
            yield frame
        if not sizes:
            raise ValueError("There is nothing to write: the table has no chunks.")

    with ExitStack() as stack:
        stream: IO[bytes]
        stream = sys.stdout.buffer if path == "-" else stack.enter_context(atomic_write(path))
        # Level 3 is far quicker than 9. With no name or time, equal rows give equal bytes.
        if packed:
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, stream, 0)))
        writer(stream, frames())
        stream.flush()
    return sum(sizes), names


def _writer(suffix: str, packed: bool) -> _Writer:
    binary: dict[str, _Writer] = {".xlsx": _workbook, ".parquet": _parquet, ".npy": _npy}
    if suffix in (".npz", ".xls", ".ods", ".arff", ".metric") or (packed and suffix in binary):
        raise ValueError(
            f"Results cannot be written as {suffix}{'.gz' * packed}. "
            "End the name in .csv, .tsv, .json (each also with .gz), .xlsx, .parquet or .npy."
        )
    text: dict[str, _Writer] = {".json": _json, ".tsv": partial(_delimited, separator="\t")}
    return (binary | text).get(suffix, _delimited)


def _as_frame(chunk: Any) -> pl.DataFrame:
    import polars as pl

    if isinstance(chunk, Mapping):
        return pl.DataFrame([_as_column(str(name), cells) for name, cells in chunk.items()])
    table = as_table(chunk)
    return table.frame if table.matrix is None else table.as_columns().frame


def _as_column(name: str, cells: Any) -> pl.Series:
    import polars as pl

    # Polars finds a type for the items of a list, but not for those of an array of objects.
    cells = cells.tolist() if isinstance(cells, np.ndarray) and cells.dtype.kind in "OU" else cells
    column = pl.Series(name, cells, strict=False)
    return pl.Series(name, list(map(as_text, cells))) if column.dtype == pl.Object else column


def _with_texts(frame: pl.DataFrame, guard: Callable[[str], str]) -> pl.DataFrame:
    """The frame with `guard` applied to its texts, and what a cell cannot hold made text."""
    import polars as pl

    columns = frame.get_columns()
    for j, column in enumerate(columns):
        if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
            column = pl.Series(column.name, [as_text(cell) for cell in column.to_list()], pl.String)
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            # A text that starts with a letter or a digit, and is printable, needs no guard.
            risky = column.filter(column.str.contains(r"^[^\pL\pN]|\pC")).unique()
            changes = {text: guard(text) for text in risky}
            # Polars would write an empty text as "", which only a lone column needs.
            columns[j] = column.replace(changes | ({"": None} if frame.width > 1 else {}))
    return pl.DataFrame(columns)


def _inert(text: str) -> str:
    """A spreadsheet runs a CSV cell that starts like a formula, unless an apostrophe leads."""
    is_live = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return ("'" if is_live else "") + printable(text.replace("\r\n", "\n"))


def _delimited(stream: IO[bytes], frames: Iterator[pl.DataFrame], separator: str = ",") -> None:
    for i, frame in enumerate(frames):
        frame = _with_texts(frame, _inert)
        if i == 0:
            frame.columns = [_inert(name) for name in frame.columns]
        # The text of a large frame would take several times the frame's own memory.
        for start in range(0, max(len(frame), 1), 2**15):
            rows = frame.slice(start, 2**15)
            text = rows.write_csv(separator=separator, include_header=i == start == 0)
            stream.write(text.encode())


def _json(stream: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    before = "[\n"
    for frame in frames:
        for row in frame.fill_nan(None).iter_rows(named=True):
            stream.write((before + json.dumps(row, allow_nan=False, default=str)).encode())
            before = ",\n"
    stream.write(b"\n]\n" if before == ",\n" else b"[]\n")


def _check_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows + 1 > _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise ValueError(
            f"An xlsx sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, "
            "and the result is larger. Write it as .csv or .parquet."
        )


def _workbook(stream: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    openpyxl, cells = require("openpyxl", "excel"), require("openpyxl.cell", "excel")
    # Writing is slow, so it starts only when the whole result is known to fit.
    held = []
    for frame in frames:
        held.append(frame)
        _check_sheet(sum(map(len, held)), frame.width)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("nearwise")

    def cell(value: Any) -> Any:
        # A sheet has no time zones, and would round a long id.
        if getattr(value, "tzinfo", None) or (type(value) is int and abs(value) >= 10**15):
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > _CELL_LENGTH:
            raise ValueError(
                f"An xlsx cell holds {_CELL_LENGTH:,} characters, and a text here has "
                f"{len(value):,}. Write the result as .csv or .parquet."
            )
        text = cells.WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl would make a formula of "=...".
        return text

    try:
        sheet.append([cell(printable(name)) for name in held[0].columns])
        for frame in held:
            for row in _with_texts(frame, printable).fill_nan(None).iter_rows():
                sheet.append([cell(value) for value in row])
    except BaseException:
        sheet.close()  # Or its XML writer complains when it is collected.
        raise
    book.save(stream)


def _parquet(stream: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    import polars as pl

    # Polars cannot add to a Parquet file, so the chunks wait on disk until the last has come.
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for i, frame in enumerate(frames):
            frame.write_ipc(part := Path(folder, str(i)))
            parts.append(pl.scan_ipc(part, glob=False))
        pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(
            stream, compression="snappy"
        )


def _npy(stream: IO[bytes], frames: Iterator[pl.DataFrame]) -> None:
    import polars as pl

    def header(shape: tuple[int, int]) -> None:
        # NumPy pads the header so that it keeps its length as the number of rows grows.
        fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, fields)

    n_rows = 0
    for i, frame in enumerate(frames):
        if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in frame.dtypes):
            raise ValueError("An NPY file holds only numbers. Write this as .csv or .parquet.")
        if i == 0:
            header((0, frame.width))
        stream.write(frame.cast(pl.Float64).to_numpy(order="c").astype("<f8").tobytes())
        n_rows += len(frame)
    stream.seek(0)
    header((n_rows, frame.width))
