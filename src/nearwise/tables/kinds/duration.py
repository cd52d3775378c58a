"""Spans of time."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._cells import Cells, Spelling
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured

if TYPE_CHECKING:
    import polars as pl

_SECONDS = {
    word: seconds
    for words, seconds in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w wk wks week weeks": 604_800,
        "mo month months": 2_629_746,
        "y yr yrs year years": 31_556_952,
    }.items()
    for word in words.split()
}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([a-z]+)"
# This covers "1h 30m", "1:30:00", pandas' "2 days 01:30:00" and ISO 8601's "P2DT1H30M".
_SPAN = re.compile(rf"(-?)((?:{_AMOUNT}[, ]*)*)\+?(\d+(?::[0-5]\d){{1,2}}(?:\.\d+)?)?")
_SPAN_NAME = re.compile(
    r"duration|elapsed|length|runtime|(^|[\W_])(span|lap|pace|wait|delay|took|taken|spent)",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Duration(Measured):
    """One feature, in seconds."""

    kind = "duration"
    unreadable = "with no readable span"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not cells.has_type("String"):
            return cells.has_type("Duration")
        examples = cells.examples()
        spans = [text.casefold() for text in examples if _seconds(text) is not None]
        if len(spans) <= 0.9 * len(examples):
            return False
        units = {_SECONDS[unit] for text in spans for _, unit in re.findall(_AMOUNT, _bare(text))}
        if not any(":" in text for text in spans):
            # With one unit throughout, as in "5 m", the column is a number that has that unit.
            return len(units) > 1 or all(text.startswith("p") for text in spans)
        if units or _SPAN_NAME.search(cells.name):
            return True
        # Cells such as 9:30 are times of day, unless some could not be one.
        return any(text[0] == "-" or int(text.partition(":")[0]) > 24 for text in spans)

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        import polars as pl

        if cells.has_type("Duration"):
            return cells.series
        if cells.is_numeric:
            seconds = cells.series.cast(float)
        else:
            seconds = cells.for_each_row([_seconds(text) for text in cells.distinct[0]], float)
        return (1e6 * seconds).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Duration:
        return cls(cells.name).fitted(cells)

    def measure(self, cells: Cells) -> np.ndarray:
        return self.read(cells).dt.total_microseconds().cast(float).to_numpy()[:, None] / 1e6

    def describe(self, spelling: Spelling) -> str:
        return "span of time"


def _bare(text: str) -> str:
    """A span without ISO 8601's P and T. Before the T, its M means months."""
    if found := re.fullmatch(r"p([\d.ymwd]*)t?([\d.hms]*)", text):
        return found[1].replace("m", "mo") + found[2]
    return text


def _seconds(text: str) -> float | None:
    found = _SPAN.fullmatch(_bare(text.casefold()))
    if found is None or not (found[2] or found[5]):
        return None
    amounts = re.findall(_AMOUNT, found[2])
    if any(unit not in _SECONDS for _, unit in amounts):
        return None
    in_words = sum(float(amount) * _SECONDS[unit] for amount, unit in amounts)
    # Two parts are minutes and seconds, as on a stopwatch.
    parts = reversed(found[5].split(":")) if found[5] else []
    on_clock = sum(float(part) * 60**place for place, part in enumerate(parts))
    if not found[1]:
        return in_words + on_clock
    # pandas and Python write minus one hour as "-1 days +23:00:00".
    return on_clock - in_words if amounts else -on_clock
