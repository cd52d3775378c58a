"""`Rows`: rows of a sheet as text, before anything is known of the table in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from nearwise._core.memory import ensure_fits
from nearwise.tables._text import as_text


@dataclass(frozen=True)
class Rows:
    """Rows, with their numbers in the file and how many cells each one has.

    The frame is as wide as the longest row, and its columns are named "0", "1", and so on.
    """

    frame: pl.DataFrame
    numbers: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], first: int) -> Rows:
        """Rows of any lengths, of which the first has the number `first`."""
        lengths = np.array([len(row) for row in rows], np.int64)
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

    def __getitem__(self, key: Any) -> Rows:
        return Rows(self.frame[key], self.numbers[key], self.lengths[key])

    def __add__(self, other: Rows) -> Rows:
        return Rows(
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
