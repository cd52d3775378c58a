"""A sheet's cells as text, before anything is known of the table in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from nearwise._core.memory import ensure_fits
from nearwise._core.notes import note
from nearwise.tables._names import numbered
from nearwise.tables._text import as_text, listed


@dataclass(frozen=True)
class SheetRows:
    """Rows, with their numbers in the file and how many cells each one has.

    The frame is as wide as the longest row, and its columns are named "0", "1", and so on.
    """

    frame: pl.DataFrame
    numbers: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], first: int) -> SheetRows:
        """Rows of any lengths, of which the first has the number `first`."""
        lengths = np.array([len(row) for row in rows], np.int64)
        # One overlong row makes every row of the frame that wide, at about 24 bytes a cell.
        ensure_fits(
            24 * len(rows) * lengths.max(),
            f"Reading rows as long as row {first + lengths.argmax()}",
            f"Check why it has {lengths.max():,} cells.",
        )
        columns = list(zip_longest(*rows, fillvalue="")) or [("",) * len(rows)]
        frame = pl.DataFrame([pl.Series(str(j), c, pl.String) for j, c in enumerate(columns)])
        return cls(frame, first + np.arange(len(rows)), lengths)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Any) -> SheetRows:
        return SheetRows(self.frame[key], self.numbers[key], self.lengths[key])

    def __add__(self, other: SheetRows) -> SheetRows:
        return SheetRows(
            pl.concat([self.frame, other.frame], how="diagonal"),
            np.concatenate([self.numbers, other.numbers]),
            np.concatenate([self.lengths, other.lengths]),
        )

    def texts(self, i: int) -> list[str]:
        """One row's cells."""
        return [as_text(cell) for cell in self.frame.row(int(i))[: self.lengths[i]]]

    def blank(self, start: int = 0) -> np.ndarray:
        """Which rows hold nothing in the column at `start`, nor in any after it."""
        # Few rows pass the first column, so the others are rarely looked at.
        places = np.arange(len(self))
        for j in range(start, self.frame.width):
            cells = self.frame.to_series(j).gather(places)
            places = places[(cells.str.strip_chars().fill_null("") == "").to_numpy()]
            if not len(places):
                break
        blank = np.zeros(len(self), bool)
        blank[places] = True
        return blank


def distinct_names(cells: Sequence[str]) -> list[str]:
    """Name the unnamed columns, and number repeated names as pandas does."""
    taken, repeats = set(cells), Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = base = cell or numbered(position)
        while name in names or (name != cell and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    if repeats:
        note(f"The header repeats {listed(repeats)}. Later columns of one name get '.1', '.2'...")
    return list(names)
