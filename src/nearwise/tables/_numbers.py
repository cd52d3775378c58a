"""Numbers as people write them: with marks, signs, brackets and units."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

CURRENCIES = "$€£¥₹₩₽₺₪"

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


def readings(text: str, unit: str = "") -> dict[str, float]:
    """The value of a text under each decimal mark, "." or ",", with which it is a number."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if unit:
        text = text.removesuffix(unicodedata.normalize("NFKC", unit)).rstrip()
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
    """The mark that most of these `readings` require, or None if none does or it is a tie."""
    votes = Counter(next(iter(options)) for options in found if len(options) == 1)
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)
