"""What a table's cell means: a number, a category or nothing.

The command's readers and a loaded metric both go through these functions, so they agree.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise._core import checks

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"}
    | {"?", ".", "-", "--", "\u2013", "\u2014", "\\n"}
)
CURRENCIES = "$€£¥₹₩₽₺₪"

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")
_SIGN = re.compile(f"[%{CURRENCIES}]")
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_FORMS = {
    # Groups of two digits are the Indian lakh and crore.
    ".": re.compile(
        rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d)*(?:[, '\u2019]\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}"
    ),
    ",": re.compile(rf"(?:\d+|[1-9]\d{{0,2}}(?:[. '\u2019]\d{{3}})+)(?:,\d+)?{_EXPONENT}"),
}
_TO_PLAIN = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}


def as_text(cell: Any) -> str:
    """Return a cell as typed, less outer spaces; a missing value is the empty string."""
    if isinstance(cell, str):
        if cell.isascii() and cell.isprintable():
            return cell.strip()
        return unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).replace("\xa0", " ").strip()
    if isinstance(cell, float | np.floating):
        if math.isnan(cell):
            return ""
        return str(int(cell)) if abs(float(cell)) < 1e16 and cell == int(cell) else str(cell)
    if isinstance(cell, bytes):
        return as_text(cell.decode("utf-8", "backslashreplace"))
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    return str(cell)


def is_missing(text: str) -> bool:
    """Say whether a text is one of the usual ways to write "no value"."""
    return text.casefold() in MISSING


def name_key(name: Any) -> str:
    """Return a column name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_]+|-(?!\d)", "", unicodedata.normalize("NFKC", as_text(name)).casefold())


def category_key(text: str) -> str:
    """Return what the spellings of one category share, such as "Red.", "red" and "RED"."""
    if is_missing(text):
        return ""
    text = unicodedata.normalize("NFKC", text).casefold()
    if _FORMS["."].fullmatch(text) and len(text) < 16:
        # Other readers turn the code "007" into the number 7.
        return as_text(float(text.translate(_TO_PLAIN["."])))
    text = text.replace("\u2019", "'").replace("\u2013", "-")
    return " ".join(text.removesuffix(".").split())


def readings(text: str, unit: str = "") -> dict[str, float]:
    """Return the value of a text under each decimal mark with which it is a number."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if unit:
        text = text.removesuffix(unit).rstrip()
    sign, divisor = 1.0, 1.0
    text = text.strip(CURRENCIES + " ")
    if text.startswith("(") and text.endswith(")"):
        sign, text = -1.0, text[1:-1]
    elif text.startswith(("-", "+")):
        sign, text = (-1.0 if text[0] == "-" else 1.0), text[1:]
    elif text.endswith("-"):
        sign, text = -1.0, text[:-1]
    if text.endswith("%"):
        # A spreadsheet stores 12% as 0.12, so its xlsx and CSV files must read alike.
        divisor, text = 100.0, text[:-1]
    text = text.strip(CURRENCIES + " ")
    if text.casefold() in ("inf", "infinity", "∞"):
        return dict.fromkeys(_FORMS, sign * math.inf)
    return {
        mark: sign * float(text.translate(_TO_PLAIN[mark])) / divisor
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }


def decimal_mark(found: Iterable[dict[str, float]]) -> str | None:
    """Return the mark that most cells require, or None if none does or it is a tie."""
    votes = Counter(next(iter(options)) for options in found if len(options) == 1)
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def read_numbers(
    cells: NDArray[Any], decimal: str | None = None, unit: str = ""
) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """Read a column as numbers, with NaN for missing cells.

    The column's own cells choose the decimal mark, and ``decimal`` does where they cannot.
    Also returns the positions of the cells that are not numbers, and of those such as
    "1,234" that are one of two numbers. Both kinds are left as NaN.
    """
    if cells.dtype.kind in "biuf":
        nowhere = np.empty(0, np.intp)
        return cells.astype(np.float64), nowhere, nowhere
    values = np.full(len(cells), np.nan)
    found: dict[int, dict[str, float]] = {}
    known: dict[str, dict[str, float]] = {}
    texts = []
    for position, cell in enumerate(cells.tolist()):
        if isinstance(cell, Number | np.bool_) and not isinstance(cell, complex):
            values[position] = float(cell)  # type: ignore[arg-type]
        elif not is_missing(text := as_text(cell)):
            if text not in known:
                known[text] = readings(text, unit)
            found[position] = known[text]
            texts.append(text)
    mark = decimal_mark(found.values()) or decimal
    odd = _odd_signs(Counter(texts), len(texts) + int(np.isfinite(values).sum()))
    wrong, ambiguous = [], []
    for (position, options), text in zip(found.items(), texts, strict=True):
        if text in odd:
            wrong.append(position)
        elif mark is not None and mark in options:
            values[position] = options[mark]
        elif len(options) < 2:
            wrong.append(position)
        elif options["."] == options[","]:
            values[position] = options["."]
        else:
            ambiguous.append(position)
    return values, np.array(wrong, np.intp), np.array(ambiguous, np.intp)


def _odd_signs(texts: Counter[str], total: int) -> set[str]:
    """The cells in another scale than their column: a stray %, or a second currency."""
    signs = {text: found[0] for text in texts if (found := _SIGN.search(text))}
    counts = Counter[str]()
    for text, sign in signs.items():
        counts[sign] += texts[text]
    if 2 * counts["%"] > total:  # Then it is the plain numbers that stand out, except zero.
        return {text for text in texts if signs.get(text) != "%" and text.strip("0.,")}
    usual = max(CURRENCIES, key=counts.__getitem__)
    return {text for text, sign in signs.items() if sign != usual}


def shown(cell: Any) -> str:
    """Quote a cell or a name for a message: short, on one line, without control characters."""
    text = as_text(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Iterable[Any], limit: int = 6) -> str:
    """Quote the first few of some cells or names for a message."""
    return checks.listed(list(names), limit, shown)


def finite_numbers(
    cells: NDArray[Any],
    name: str,
    *,
    decimal: str | None = None,
    unit: str = "",
    rows: NDArray[np.intp] | None = None,
    remedy: str = "Correct the cell or leave it empty.",
) -> NDArray[np.float64]:
    """Read a column as numbers, or raise a ValueError that gives a bad cell's row and column."""
    values, wrong, ambiguous = read_numbers(cells, decimal, unit)
    for positions, problem, advice in (
        (wrong, "is not a number in the column's own format", remedy),
        (np.flatnonzero(np.isinf(values)), "is infinite", "Correct the cell or leave it empty."),
        (
            ambiguous,
            "is ambiguous",
            "Say which mark is the decimal one, with --decimal point or --decimal comma.",
        ),
    ):
        if len(positions):
            first = positions[0]
            more = f" (the first of {len(positions):,} such cells)" if len(positions) > 1 else ""
            raise ValueError(
                f"row {first if rows is None else rows[first]}, column {shown(name)}: "
                f"{shown(cells[first])} {problem}{more}. {advice}"
            )
    return values
