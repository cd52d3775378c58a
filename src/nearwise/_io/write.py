"""Writing results a chunk at a time. A file appears whole or not at all, and text stays text."""

import csv
import gzip
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from nearwise._core.atomic import atomic_write
from nearwise._core.optional import require

Columns = Mapping[str, np.ndarray]
_Writer = Callable[[IO[bytes], list[str], Iterator[Columns]], None]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that no terminal obeys them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def write_table(path: str, chunks: Iterable[Columns], *, as_json: bool = False) -> None:
    """Write to a file in the format of its extension, or to standard output for "-"."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    packed = suffixes[-1:] == [".gz"]
    writer = _json if as_json else _writer("".join(suffixes[: len(suffixes) - packed][-1:]), packed)
    with ExitStack() as stack:
        stream: IO[bytes]
        stream = sys.stdout.buffer if path == "-" else stack.enter_context(atomic_write(path))
        if packed:
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, stream, 0)))
        chunks = iter(chunks)
        first = next(chunks)
        writer(stream, list(first), chain([first], chunks))
        stream.flush()


def _writer(suffix: str, packed: bool) -> _Writer:
    binary: dict[str, _Writer] = {".xlsx": _workbook, ".parquet": _parquet, ".npy": _npy}
    if suffix in (".npz", ".xls", ".ods", ".arff", ".metric") or (packed and suffix in binary):
        raise ValueError(
            f"Results cannot be written as {suffix}{'.gz' * packed}. "
            "End the name in .csv, .tsv, .json (each also with .gz), .xlsx, .parquet or .npy."
        )
    text: dict[str, _Writer] = {".json": _json, ".tsv": partial(_delimited, separator="\t")}
    return (binary | text).get(suffix, _delimited)


def _rows(chunk: Columns, text: Callable[[str], Any]) -> Iterator[tuple[Any, ...]]:
    cells = (
        map(text, column.tolist()) if column.dtype.kind in "OU" else column.tolist()
        for column in chunk.values()
    )
    return zip(*cells, strict=True)


def _inert(text: str) -> str:
    """A spreadsheet runs a CSV cell that starts like a formula, unless an apostrophe leads."""
    live = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return "'" * bool(live) + printable(text.replace("\r\n", "\n"))


def _delimited(
    stream: IO[bytes], names: list[str], chunks: Iterator[Columns], separator: str = ","
) -> None:
    rows: list[Iterable[Any]] = [map(_inert, names)]
    for chunk in chunks:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerows(chain(rows, _rows(chunk, _inert)))
        stream.write(text.getvalue().encode("utf-8", "backslashreplace"))
        rows = []


def _json(stream: IO[bytes], names: list[str], chunks: Iterator[Columns]) -> None:
    before = "[\n"
    for chunk in chunks:
        for row in _rows(chunk, str):
            record = json.dumps(dict(zip(names, row, strict=True)), allow_nan=False)
            stream.write((before + record).encode())
            before = ",\n"
    stream.write(b"\n]\n" if before == ",\n" else b"[]\n")


def _workbook(stream: IO[bytes], names: list[str], chunks: Iterator[Columns]) -> None:
    book = require("openpyxl", "excel").Workbook(write_only=True)
    sheet, new_cell = book.create_sheet("nearwise"), require("openpyxl.cell", "excel").WriteOnlyCell

    def text(value: str) -> Any:
        cell = new_cell(sheet, printable(value))
        cell.data_type = "s"  # openpyxl would make a formula of "=...".
        return cell

    count = 1
    try:
        sheet.append([text(name) for name in names[:_SHEET_COLUMNS]])
        for chunk in chunks:
            count += len(chunk[names[0]])
            if count > _SHEET_ROWS or len(names) > _SHEET_COLUMNS:
                raise ValueError(
                    f"An xlsx sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, "
                    "and the result is larger. Write it as .csv or .parquet."
                )
            for row in _rows(chunk, text):
                sheet.append(row)
    except BaseException:
        sheet.close()  # Or its XML writer complains when it is collected.
        raise
    book.save(stream)


def _parquet(stream: IO[bytes], names: list[str], chunks: Iterator[Columns]) -> None:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    tables = (arrow.table(dict(chunk)) for chunk in chunks)
    first = next(tables)
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _npy(stream: IO[bytes], names: list[str], chunks: Iterator[Columns]) -> None:
    def header(n_rows: int) -> None:
        # NumPy pads the header so that it keeps its length as the number of rows grows.
        fields = {"descr": "<f8", "fortran_order": False, "shape": (n_rows, len(names))}
        np.lib.format.write_array_header_1_0(stream, fields)

    count = 0
    header(count)
    for chunk in chunks:
        if any(column.dtype.kind in "OU" for column in chunk.values()):
            raise ValueError("An NPY file holds only numbers. Write this as .csv or .parquet.")
        block = np.column_stack(list(chunk.values())).astype("<f8", copy=False)
        stream.write(block.tobytes())
        count += len(block)
    stream.seek(0)
    header(count)
