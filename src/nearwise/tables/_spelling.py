"""How one column spells its numbers, and reading cells by that spelling."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from nearwise.tables._cells import Cells
from nearwise.tables._numbers import CURRENCIES, decimal_mark, readings
from nearwise.tables._text import is_missing, shown

_SIGN = re.compile(f"[%{CURRENCIES}]")
_UNIT = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s.,%)$€£-][^\d]{0,9}[23]?)")
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_MULTIPLIED = re.compile(rf"(.*\d)({'|'.join(_MULTIPLIERS)})")
_NAME_THE_MARK = 'Say which mark is the decimal one, with decimal="." or decimal=",".'


@dataclass(frozen=True)
class Spelling:
    """The decimal mark, the unit, and the currency or percent sign. Each may be unknown."""

    decimal: str | None = None
    unit: str = ""
    sign: str = ""

    @classmethod
    def of(cls, cells: Cells) -> Spelling:
        """The spelling that most of the cells have."""
        if cells.is_numeric:
            return cls(cells.table.source.decimal)
        counts = cells.counts()
        unit = _usual_unit(counts)
        mark = decimal_mark(text_readings(text, unit) for text in counts)
        return cls(mark or _mark_of_table(cells), unit, _usual_sign(counts))

    def read(self, cells: Cells) -> np.ndarray:
        """The cells as numbers, with NaN for blanks. Any other cell is an error that names it."""
        if cells.is_numeric or cells.has_type("Boolean", "Null"):
            values = cells.series.cast(float).to_numpy()
        else:
            values = self._read_texts(cells)
        cells.check(np.isinf(values), "is infinite", "Correct the cell or leave it empty.")
        return values

    def _read_texts(self, cells: Cells) -> np.ndarray:
        texts, places = cells.distinct
        found = {text: text_readings(text, self.unit) for text in texts if not is_missing(text)}
        mark = decimal_mark(found.values()) or cells.table.source.decimal or self.decimal
        odd = _in_another_scale(cells.counts(), self)
        ambiguous = np.zeros(len(texts), bool)
        for place, text in enumerate(texts):
            if mark is None and len(set(found.get(text, {}).values())) > 1:
                ambiguous[place] = "," in text or not cells.table.source.usually_point
        cells.check(ambiguous[places], "is ambiguous", _NAME_THE_MARK)

        def value(text: str) -> float | None:
            options = found[text]
            # Where the cells that need each mark are equally many, neither can be trusted.
            if text in odd or (mark is None and len(options) < 2):
                return None
            return options.get(mark or ".")

        spelled = f" ({shown(self.unit or self.sign)})" if self.unit or self.sign else ""
        return cells.read(value, f"a number in the column's own format{spelled}")


def text_readings(text: str, unit: str = "") -> dict[str, float]:
    """`readings`, where a suffix such as the k of 1.2k multiplies the value."""
    found = _MULTIPLIED.fullmatch(text)
    if found is None or found[2] == unit:
        return readings(text, unit)
    return {mark: value * _MULTIPLIERS[found[2]] for mark, value in readings(found[1]).items()}


def _mark_of_table(cells: Cells) -> str | None:
    """The mark that the rest of the table uses. A frame's fractions were read with a point."""
    table = cells.table
    has_floats = any(dtype.is_float() for dtype in table.frame.dtypes)
    return table.source.decimal or ("." if table.source.usually_point and has_floats else None)


def _usual_unit(counts: Counter[str]) -> str:
    """The unit that most cells have after their number, if there is one."""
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
