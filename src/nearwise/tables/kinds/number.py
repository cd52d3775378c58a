"""Numbers, in their own units, however the column spells them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import Note
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._numbers import CURRENCIES, decimal_mark, readings
from nearwise.tables._text import is_missing, is_placeholder, shown
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured

if TYPE_CHECKING:
    import polars as pl

_LONGEST_EXACT = 15  # A float cannot hold every whole number of more digits.
_SIGN = re.compile(f"[%{CURRENCIES}]")
_UNIT = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s.,%)$€£-][^\d]{0,9}[23]?)")
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_MULTIPLIED = re.compile(rf"(.*\d)({'|'.join(_MULTIPLIERS)})")
VERSION = re.compile(r"\d+(\.[12]?\d)?")
_NAME_THE_MARK = Message('Say which mark is the decimal one, with {decimal="."} or {decimal=","}.')


@dataclass(frozen=True, eq=False, kw_only=True)
class Number(Measured):
    """One feature, which is the number itself. `largest` is the size of the largest in training."""

    kind = "number"
    unreadable = "with no readable number"

    largest: float | None = None

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if cells.is_numeric:
            return True
        if not cells.has_type("String") or are_codes(counts := _stated(cells)) or not counts:
            return False
        unit = _usual_unit(counts)
        words = [count for text, count in counts.items() if not text_readings(text, unit)]
        rows = counts.total()
        # A stray word is a slip, to be reported. But words that recur are levels, as in "2", "4",
        # "5more", and many different words are names, as in the tickets 113803 and "PC 17599".
        levels = len(counts) <= 20 and max(words, default=0) >= max(3, 0.02 * rows)
        names = len(words) > 10 and sum(words) > rows / 5
        return 2 * sum(words) <= rows and not (levels or names or are_versions(counts))

    @classmethod
    def spelling(cls, cells: Cells) -> Spelling:
        source = cells.table.source
        if cells.is_numeric:
            return Spelling(source.decimal)
        counts = _stated(cells)
        unit = _usual_unit(counts)
        mark = decimal_mark(text_readings(text, unit) for text in counts) or source.decimal
        # A frame's other fractions were read with a point, so the comma of "1,200" is no decimal.
        if not mark and source.usually_point:
            mark = "." if any(dtype.is_float() for dtype in cells.table.frame.dtypes) else None
        return Spelling(mark, unit, _usual_sign(counts))

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        if cells.is_numeric or cells.has_type("Boolean", "Null"):
            return cells.series
        (texts, places), spelling, source = cells.distinct, cells.spelling, cells.table.source
        found = [{} if is_missing(text) else text_readings(text, spelling.unit) for text in texts]
        # New rows may come from a program with another locale, so their own evidence goes first.
        mark = decimal_mark(found) or source.decimal or spelling.decimal
        if mark is None:
            ambiguous = [
                len(set(options.values())) > 1 and ("," in text or not source.usually_point)
                for text, options in zip(texts, found, strict=True)
            ]
            cells.check(np.array(ambiguous, bool)[places], "is ambiguous", _NAME_THE_MARK)
        odd = _in_another_scale(cells.counts(), spelling)
        # Where the cells that need each mark are equally many, neither can be trusted.
        values = [
            None if text in odd or (mark is None and len(options) < 2) else options.get(mark or ".")
            for text, options in zip(texts, found, strict=True)
        ]
        return cells.for_each_row(values, float)

    @classmethod
    def numbers(cls, cells: Cells) -> np.ndarray:
        """The cells as floats, with NaN for a blank. Any other cell is an error that names it."""
        read = cls.read(cells)
        if read is not cells.series:
            mark = cells.spelling.unit or cells.spelling.sign
            spelled = f" ({shown(mark)})" if mark else ""
            cells.check(cells.unread(read), f"is not a number in the column's own format{spelled}")
        values = read.cast(float).to_numpy()
        cells.check(np.isinf(values), "is infinite", "Correct the cell or leave it empty.")
        return values

    @classmethod
    def numbers_as_spelled(cls, cells: Cells) -> np.ndarray:
        """`numbers` of a column that no schema knows, such as a label, by its own spelling."""
        return cls.numbers(cells.spelled(cls.spelling(cells)))

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Number:
        if unit := cells.spelling.unit:
            text = f"Read as numbers with a unit: {shown(cells.name)} in {shown(unit)}."
            cells.notes.append(Note(text, routine=True))
        values = cls.numbers(cells)[:, None]
        return replace(cls(cells.name).fitted(cells, values), largest=_largest(values))

    def measure(self, cells: Cells) -> np.ndarray:
        values = self.numbers(cells)
        if self.largest is not None and (cells.spelling.sign == "%" or not cells.is_numeric):
            _check_percent(cells, values, self.largest)
        return values[:, None]

    def describe(self, spelling: Spelling) -> str:
        unit = spelling.unit or spelling.sign
        return f"number{f' in {unit}' if unit else ''}; a blank counts as {self.fill:,.10g}"


def text_readings(text: str, unit: str = "") -> dict[str, float]:
    """`readings`, where a suffix such as the k of 1.2k multiplies the value."""
    found = _MULTIPLIED.fullmatch(text)
    if found is None or found[2] == unit:
        return readings(text, unit)
    return {mark: value * _MULTIPLIERS[found[2]] for mark, value in readings(found[1]).items()}


def are_codes(counts: Counter[str]) -> bool:
    """Whether digits name things: they have leading zeros, or are too long to be amounts."""
    digits = [text for text in counts if text.isdecimal()]
    if 2 * len(digits) <= len(counts):
        return False
    padded = sum(len(text) > 1 and text[0] == "0" for text in digits)
    widths = set(map(len, digits))
    # One overlong number could be a key that stuck.
    has_long_codes = sum(len(text) > _LONGEST_EXACT for text in digits) >= min(2, len(digits))
    # One "05" among numbers of other widths is only a way of typing 5.
    return padded >= (1 if len(widths) == 1 else 2) or has_long_codes


def are_versions(texts: Collection[str]) -> bool:
    """Whether texts count on after the point, as versions do, so that 3.10 is not 3.1.

    Amounts that are typed both ways, such as 2.5 and 2.50, also have endings such as 05 and 99.
    """
    if not all(map(VERSION.fullmatch, texts)):
        return False
    return any(f"{text}0" in texts for text in texts if "." in text)


def _stated(cells: Cells) -> Counter[str]:
    """How many rows have each text, apart from those that stand for no number."""
    return Counter({text: n for text, n in cells.counts().items() if not is_placeholder(text)})


def _usual_unit(counts: Counter[str]) -> str:
    """The unit that three cells in four have after their number, if there is one."""
    units = Counter[str]()
    for text, count in counts.most_common(500):
        found = None if _MULTIPLIED.fullmatch(text) else _UNIT.fullmatch(text)
        units[found[1] if found else ""] += count
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit if count >= 0.75 * units.total() else ""


def _usual_sign(counts: Counter[str]) -> str:
    """The percent sign if most cells have it, or else the commonest currency."""
    signs = Counter[str]()
    for text, count in counts.items():
        if found := _SIGN.search(text):
            signs[found[0]] += count
    if 2 * signs.pop("%", 0) > counts.total():
        return "%"
    return signs.most_common(1)[0][0] if signs else ""


def _in_another_scale(counts: Counter[str], spelling: Spelling) -> set[str]:
    """The cells with a stray %, a second currency, or no unit where their neighbours have one."""
    sign = _usual_sign(counts)
    if sign and spelling.sign:
        sign = spelling.sign
    has_units = bool(spelling.unit) and any(text.endswith(spelling.unit) for text in counts)
    odd = set()
    for text in counts:
        found = _SIGN.search(text)
        lacks_percent = sign == "%" and found is None
        lacks_unit = has_units and not text.endswith(spelling.unit)
        is_zero = not text.strip("0.,")  # Zero is the same in every scale.
        if (found and found[0] != sign) or ((lacks_percent or lacks_unit) and not is_zero):
            odd.add(text)
    return odd


def _check_percent(cells: Cells, values: np.ndarray, trained: float) -> None:
    """Refuse 12 for 12%, and the reverse. The fraction 0.12 may stand for either spelling."""
    percent = not cells.is_numeric and any("%" in text for text in cells.distinct[0])
    if cells.spelling.sign == "%" and not percent:
        problem = "has no % sign, which the training rows had"
        cells.check(abs(values) > max(1, 2 * trained), problem, "Write 12% or 0.12, not 12.")
    elif cells.spelling.sign != "%" and percent and trained > max(1, 2 * _largest(values)):
        problem = "has a % sign, which the training rows lacked"
        cells.check(abs(values) > 0, problem, "Write the column as it was in training.")


def _largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values), axis=None, initial=0.0))
