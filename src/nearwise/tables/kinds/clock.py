"""Times of day."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._cells import Cells
from nearwise.tables._text import is_missing
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured, on_circle

if TYPE_CHECKING:
    import polars as pl

DAY = 86_400
_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")


@dataclass(frozen=True, eq=False, kw_only=True)
class Clock(Measured):
    """A point on a circle, so that 23:50 is near 00:10."""

    kind = "time"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not cells.has_type("String"):
            return cells.has_type("Time")
        examples = cells.examples()
        if not any(":" in text for text in examples):
            return False
        import polars as pl

        return bool(np.isfinite(seconds_of_day(pl.Series(examples))).mean() > 0.9)

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Clock:
        return cls(cells.name).settled(cells)

    @property
    def parts(self) -> tuple[str, ...]:
        return f"{self.name} (sine)", f"{self.name} (cosine)"

    def measure(self, cells: Cells) -> np.ndarray:
        import polars as pl

        texts, places = cells.distinct
        seconds = seconds_of_day(pl.Series(texts, dtype=pl.String))
        unread = [t for t, s in zip(texts, seconds, strict=True) if s != s and not is_missing(t)]
        if unread:
            cells.note_unknown(unread, "with no readable time", "a blank")
        return on_circle(seconds / DAY)[places]

    def describe(self) -> str:
        return "time of day"


def seconds_of_day(texts: pl.Series) -> np.ndarray:
    """The seconds since midnight of texts such as "18:30" or "6:30 pm", or NaN."""
    import polars as pl

    tight = pl.col("text").str.replace_all(" ", "")
    time = pl.coalesce(tight.str.to_time(form, strict=False) for form in _FORMATS)
    return texts.to_frame("text").select(time.cast(pl.Int64) / 1e9).to_series().to_numpy()
