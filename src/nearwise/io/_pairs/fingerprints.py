"""Knowing a row by its content, wherever in the file it has moved to."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from nearwise.tables._table import Table
from nearwise.tables._text import as_text, is_missing
from nearwise.tables.kinds.media.cache import file_checksum
from nearwise.tables.kinds.media.picture_files import SUFFIXES

if TYPE_CHECKING:
    import polars as pl


def fingerprints(table: Table) -> list[str]:
    """A text for each row that no other row has. Copies of a row are numbered in order.

    It does not depend on the order of the columns, or on whether 7 was read as a number or a text.
    Saved answers hold these, so a change here needs a new first letter.
    """
    names, folder = sorted(table.columns), Path(table.source.path or "").parent
    if names in (["file", "picture"], ["file", "label", "picture"]):
        names = ["picture"]  # In a folder, a picture may be renamed or sorted into a subfolder.
    columns = [_parts(table.frame[name], folder) for name in names]
    numbers = np.array([part for part, _ in columns], dtype="<f8").reshape(-1, len(table)).T
    texts = [part for _, part in columns if part is not None]
    copies, found = Counter[str](), []
    for row in range(len(table)):
        digest = hashlib.sha256(numbers[row].tobytes() + _matrix_row(table, row))
        digest.update(json.dumps([part[row] for part in texts if part[row]]).encode())
        # The letter stops a spreadsheet from reading 12e34 as a number.
        key = "k" + digest.hexdigest()[:16]
        copies[key] += 1
        found.append(key if copies[key] == 1 else f"{key}x{copies[key]}")
    return found


def _parts(column: pl.Series, folder: Path) -> tuple[np.ndarray, list[str] | None]:
    """A column's numbers, with infinity for other cells, and those other cells as text."""
    import polars as pl

    if not column.dtype.is_numeric():
        column = pl.Series([as_text(cell) for cell in column.to_list()], dtype=pl.String)
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None).fill_null(np.inf).to_numpy() + 0
    if column.dtype.is_float():
        return numbers, None
    # A float cannot tell long whole numbers apart.
    is_text = np.abs(numbers) >= 2**53
    cells = zip(column.cast(pl.String).fill_null(""), is_text, strict=True)
    return numbers, [_content(cell, folder) if wanted else "" for cell, wanted in cells]


def _content(text: str, folder: Path) -> str:
    """A picture is known by its bytes, so that its folder may move."""
    if text.lower().endswith(SUFFIXES) and os.path.isfile(folder / text):
        return file_checksum(folder / text).hex()
    return "" if is_missing(text) else text


def _matrix_row(table: Table, row: int) -> bytes:
    if table.matrix is None:
        return b""
    if not sparse.issparse(table.matrix):
        return bytes(table.matrix[row].astype("<f8").tobytes())
    span = slice(*table.matrix.indptr[row : row + 2])
    return np.array([table.matrix.indices[span], table.matrix.data[span]], "<f8").tobytes()
