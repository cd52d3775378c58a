"""A cell or a name as text: as typed, as compared, and as quoted in a message."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence, Sized
from numbers import Real
from typing import Any

import numpy as np

from nearwise._core import checks

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"}
    | {"?", ".", "-", "--", "\u2013", "\u2014", "\\n"}
)

# A spreadsheet's formula that failed, in any language. Some formats can only give a blank for it.
ERROR_CELL = re.compile(r"#[^\W\d][\w/]*[!?]|#NV|Err:\d{3}")
# Words that say that there is no value, in a column of any kind.
NO_VALUE = (
    r"missing|unknown|undefined|unspecified|unavailable|no ?(data|value|record)|tb[acd]"
    r"|not (applicable|available|known|given|provided|specified|measured|recorded|reported)"
)
# What publishers print in place of a figure that they lack or withhold.
_PLACEHOLDER = re.compile(
    r"[*.…:?#_/\u2013\u2014-]+|[(\[]?(x|nd|n/d|n\.d\.|na|tb[acd])[)\]]?|[(\[][a-z][)\]]"
    rf"|{NO_VALUE}|suppressed|withheld|unreliable|pending",
    re.IGNORECASE,
)
INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")


def as_text(cell: Any) -> str:
    """A cell as typed, less outer spaces. A missing value is the empty string."""
    if isinstance(cell, str):
        if cell.isascii() and cell.isprintable():
            return cell.strip()
        return unicodedata.normalize("NFC", INVISIBLE.sub("", cell)).replace("\xa0", " ").strip()
    if isinstance(cell, float | np.floating):
        if math.isnan(cell):
            return ""
        return str(int(cell)) if abs(float(cell)) < 1e16 and cell == int(cell) else str(cell)
    if isinstance(cell, bytes):
        return as_text(cell.decode("utf-8", "backslashreplace"))
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    return str(cell)


def readable(cell: Any, digits: int = 6) -> str:
    """A cell for a person to read. A price is 199,900, and a year is 1999."""
    if isinstance(cell, Sized) and not isinstance(cell, str | bytes):
        return f"[{len(cell):,} numbers]"
    if isinstance(cell, bool) or not isinstance(cell, Real):
        return as_text(cell).removesuffix(" 00:00:00")
    number = float(cell)
    if math.isnan(number):
        return ""
    if not 1e-6 <= abs(number) < 1e15:
        return f"{number:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(number))))
    text = f"{number:{',' if abs(number) >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of cells as lines, in which each column is as wide as its longest cell."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def is_missing(text: str) -> bool:
    """Whether a text is one of the usual ways to write "no value"."""
    return text.casefold() in MISSING or is_error_cell(text)


def is_error_cell(text: str) -> bool:
    """Whether a text is a spreadsheet's error, such as #DIV/0!."""
    return text[:1] in "#E" and ERROR_CELL.fullmatch(text) is not None


def is_placeholder(text: str) -> bool:
    """Whether a text means "no value" among numbers or dates. Among words it could be a value."""
    return is_missing(text) or _PLACEHOLDER.fullmatch(text) is not None


def shown(cell: Any) -> str:
    """Quote a cell or a name for a message: short, on one line, without control characters."""
    text = as_text(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Iterable[Any], limit: int = 6) -> str:
    """Quote the first few of some cells or names for a message."""
    return checks.listed(list(names), limit, shown)
