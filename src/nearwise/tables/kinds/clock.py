"""Times of day."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._dates import parse_times
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured, on_circle

if TYPE_CHECKING:
    import polars as pl

DAY = 86_400


@dataclass(frozen=True, eq=False, kw_only=True)
class Clock(Measured):
    """A point on a circle, so that 23:50 is near 00:10."""

    kind = "time"
    unreadable = "with no readable time"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not cells.has_type("String"):
            return cells.has_type("Time")
        examples = cells.examples()
        if not any(":" in text for text in examples):
            return False
        return parse_times(examples).null_count() < 0.1 * len(examples)

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        if cells.has_type("Time"):
            return cells.series
        return cells.for_each_row(parse_times(cells.distinct[0]))

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Clock:
        return cls(cells.name).fitted(cells)

    @property
    def parts(self) -> tuple[str, ...]:
        return f"{self.name} (sine)", f"{self.name} (cosine)"

    def measure(self, cells: Cells) -> np.ndarray:
        nanoseconds = self.read(cells).to_physical().cast(float).to_numpy()
        return on_circle(nanoseconds / 1e9 / DAY)

    def describe(self, spelling: Spelling) -> str:
        return "time of day"
