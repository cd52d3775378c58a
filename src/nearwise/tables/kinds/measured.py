"""What the kinds that measure something share: blanks are filled, and wild values are tamed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nearwise._core.notes import Note
from nearwise.tables._cells import Cells
from nearwise.tables._text import shown
from nearwise.tables.kinds.base import ColumnEncoder

# A value is wild if this many times the range of all ordinary values lies between it and them.
# The heavy tails of prices and counts seldom have such a gap, while a typing slip or 99999 does.
_WILD_GAP = 5
_MOST_WILD = 0.01
_FEWEST_ROWS_TO_JUDGE = 20
# Fewer blanks than this say too little to earn a feature.
_FEWEST_BLANKS, _LEAST_BLANK_SHARE = 5, 0.01
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured(ColumnEncoder):
    """A column whose cells are one or more numbers each.

    A blank becomes `fill`, and sets a feature of its own if `flags_blanks`. The first number is
    held between `low` and `high`, which are set only if the training rows had wild values.
    """

    filling: ClassVar[str] = "filled with its median"

    fill: Any = 0.0
    flags_blanks: bool = False
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.low, self.high) if limit is not None]
        if np.ndim(self.fill) > 1 or not np.isfinite(np.append(self.fill, limits)).all():
            raise ValueError(f"column {shown(self.name)} has no finite value for its blanks")

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the numbers in a cell."""
        return (self.name,)

    def measure(self, cells: Cells) -> np.ndarray:
        """The numbers in each cell, one row a cell, with NaN for a blank."""
        raise NotImplementedError

    def fitted(self, cells: Cells, values: np.ndarray | None = None) -> Self:
        """This column, having learned from the cells what is typical and what is wild."""
        values = self.measure(cells) if values is None else values
        blank = np.isnan(values[:, 0])
        present = values[~blank] if (blanks := int(blank.sum())) else values
        if len(present) == 0:
            return self
        low, high = _tame_range(present[:, 0])
        if low is not None or high is not None:
            wild = np.flatnonzero(~blank)[np.clip(present[:, 0], low, high) != present[:, 0]]
            text = (
                "Wild values lie far from the rest, in {cells}: {examples}. Each counts as the "
                "nearest ordinary value. Correct any that is a slip."
            )
            cells.notes.append(Note.of_cells(text, len(wild), map(cells.place, wild[:3])))
        middle = np.median(present[:: len(present) // _SAMPLE_ROWS + 1], axis=0).tolist()
        return replace(
            self,
            fill=middle[0] if len(middle) == 1 else tuple(middle),
            flags_blanks=blanks >= max(_FEWEST_BLANKS, _LEAST_BLANK_SHARE * len(values)),
            low=low,
            high=high,
        )

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (*self.parts, f"{self.name}=(blank)") if self.flags_blanks else self.parts

    def transform(self, cells: Cells) -> np.ndarray:
        values = self.measure(cells)
        blank = np.isnan(values[:, 0])
        if blank.any():
            values = np.where(blank[:, None], self.fill, values)
            fate = "and being blank is a feature" if self.flags_blanks else self.filling
            text = "Column {name} has {cells} with no value, {fate}."
            count, name = int(blank.sum()), shown(self.name)
            cells.notes.append(Note.of_cells(text, count, routine=True, name=name, fate=fate))
        if self.low is not None or self.high is not None:
            values = np.column_stack([np.clip(values[:, 0], self.low, self.high), values[:, 1:]])
        return np.column_stack([values, blank]) if self.flags_blanks else values

    def identity(self, cells: Cells) -> np.ndarray:
        return self.measure(cells)

    def emphasis(self, spread: np.ndarray) -> np.ndarray:
        """`gains` for the `parts` alone."""
        return np.ones(len(spread))

    def gains(self, spread: np.ndarray) -> np.ndarray:
        # A blank is as far from a filled cell as an ordinary cell is from the mean.
        own = spread[: len(self.parts)]
        gains = self.emphasis(own)
        gains /= np.linalg.norm(gains * own) or 1.0
        return np.append(gains, 1.0) if self.flags_blanks else gains


def _tame_range(values: np.ndarray) -> tuple[float | None, float | None]:
    """The least and the greatest ordinary value, each only if wild values lie beyond it."""
    if len(values) < _FEWEST_ROWS_TO_JUDGE:
        return None, None
    # Most columns are cleared by their extremes and a sample, with no need to sort them.
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    skipped = max(1, int(2 * _MOST_WILD * len(sample)))
    bottom, top = np.partition(sample, [skipped, -1 - skipped])[[skipped, -1 - skipped]].tolist()
    if max(float(values.max()) - top, bottom - float(values.min())) <= _WILD_GAP * (top - bottom):
        return None, None
    ordered, most = np.sort(values), max(1, int(_MOST_WILD * len(values)))
    high = _last_ordinary(ordered[most:], most)
    low = _last_ordinary(-ordered[:-most][::-1], most)
    return None if low is None else -low, high


def _last_ordinary(ordered: np.ndarray, most: int) -> float | None:
    """The value below the first wild gap among the `most` greatest of some ascending values."""
    below, above = ordered[-most - 1 : -1], ordered[-most:]
    spans = below - ordered[0]
    wild = (spans > 0) & ((above - below) / _WILD_GAP > spans)
    return float(below[wild.argmax()]) if wild.any() else None


def on_circle(turns: np.ndarray) -> np.ndarray:
    """Points on the unit circle, so that the end of a cycle is next to its start."""
    angles = 2 * np.pi * (turns % 1)
    return np.column_stack([np.sin(angles), np.cos(angles)]).round(12)
