"""Numbers, in their own units."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from nearwise._core.notes import inform
from nearwise.tables._cells import Cells
from nearwise.tables._spelling import Spelling, text_readings
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured

_LONGEST_EXACT = 15  # A float cannot hold every whole number of more digits.


@dataclass(frozen=True, eq=False, kw_only=True)
class Number(Measured):
    """One feature, which is the number itself. The column's spelling is kept for new cells."""

    kind = "number"
    required = True

    decimal: str | None = None
    unit: str = ""
    sign: str = ""
    largest: float | None = None

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if cells.is_numeric:
            return True
        if not cells.has_type("String") or are_codes(counts := cells.counts()):
            return False
        unit = Spelling.of(cells).unit
        words = [count for text, count in counts.items() if not text_readings(text, unit)]
        rows = counts.total()
        # A stray word is a slip, to be reported. But words that recur are levels, as in "2", "4",
        # "5more", and many different words are names, as in the tickets 113803 and "PC 17599".
        levels = len(counts) <= 20 and max(words, default=0) >= max(3, 0.02 * rows)
        names = len(words) > 10 and sum(words) > rows / 5
        return 2 * sum(words) <= rows and not levels and not names

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Number:
        spelling = Spelling.of(cells)
        if spelling.unit:
            inform(f"Read as numbers with a unit: {shown(cells.name)} in {shown(spelling.unit)}.")
        column = cls(cells.name, decimal=spelling.decimal, unit=spelling.unit, sign=spelling.sign)
        values = column.measure(cells)
        return replace(column.settled(cells, values), largest=_largest(values))

    def measure(self, cells: Cells) -> np.ndarray:
        values = Spelling(self.decimal, self.unit, self.sign).read(cells)
        if self.largest is not None and (self.sign == "%" or not cells.is_numeric):
            self._check_percent(cells, values, self.largest)
        return values[:, None]

    def _check_percent(self, cells: Cells, values: np.ndarray, trained: float) -> None:
        """12% is 0.12. So it may stand for a fraction and a fraction for it, but not so 12."""
        percent = not cells.is_numeric and any("%" in text for text in cells.distinct[0])
        if self.sign == "%" and not percent:
            problem = "has no % sign, which the training rows had"
            cells.check(abs(values) > max(1, 2 * trained), problem, "Write 12% or 0.12, not 12.")
        elif self.sign != "%" and percent and trained > max(1, 2 * _largest(values)):
            problem = "has a % sign, which the training rows lacked"
            cells.check(abs(values) > 0, problem, "Write the column as it was in training.")

    def describe(self) -> str:
        unit = f" in {self.unit or self.sign}" if self.unit or self.sign else ""
        return f"number{unit}; a missing cell is {self.fill:,.10g}"


def _largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0))


def are_codes(counts: Counter[str]) -> bool:
    """Whether digits name things: they have leading zeros, or are too long to be amounts."""
    digits = [text for text in counts if text.isdecimal()]
    if 2 * len(digits) <= len(counts):
        return False
    padded = sum(len(text) > 1 and text[0] == "0" for text in digits)
    widths = set(map(len, digits))
    # One "05" among numbers of other widths is only a way of typing 5.
    return padded >= (1 if len(widths) == 1 else 2) or min(widths) > _LONGEST_EXACT
