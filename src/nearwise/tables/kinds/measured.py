"""What the kinds that measure something share: blanks are filled, and far values are compressed."""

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
_MOST_WILD = 0.01  # More rows than this are a second mode, which needs no help to count.
_FEWEST_ROWS_TO_JUDGE = 20  # With fewer, any one value can look far from the rest.
# The standard deviation that wild values may add to a column of variance one. More would let a
# lone slip weaken the column for every other row, and less would hide a few real large values.
_EXCESS_SPREAD = 1 / 3
# Fewer blanks than this say too little to earn a feature.
_FEWEST_BLANKS, _LEAST_BLANK_SHARE = 5, 0.01
_SAMPLE_ROWS = 20_000  # Enough for a median, without sorting millions of rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured(ColumnEncoder):
    """A column whose cells are one or more numbers each.

    A blank becomes `fill`, and sets a feature of its own if `flags_blanks`.

    If the training rows had wild values, a cell's first number is split in two. The part between
    `low` and `high` stays in the first feature, where a slip cannot crowd the ordinary values
    together. The rest goes into a last feature, the excess, on a logarithmic scale whose unit is
    `tail`. So large values keep their order, and a learner can find out whether they matter.
    Files of format 2 have limits and no `tail`, and lose the excess.
    """

    filling: ClassVar[str] = "filled with its median"

    fill: Any = 0.0
    flags_blanks: bool = False
    low: float | None = None
    high: float | None = None
    tail: float | None = None

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.low, self.high, self.tail) if limit is not None]
        if np.ndim(self.fill) > 1 or not np.isfinite(np.append(self.fill, limits)).all():
            raise ValueError(f"column {shown(self.name)} has no finite value for its blanks")

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the numbers in a cell."""
        return (self.name,)

    @property
    def limits(self) -> tuple[float, float]:
        """`low` and `high`, or infinities where they are not set."""
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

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
        (low, high), tail = ordinary_range(present[:, 0]), None
        if low is not None or high is not None:
            within = np.clip(present[:, 0], low, high)
            tail, wild = float(np.ptp(within)), np.flatnonzero(~blank)[within != present[:, 0]]
            text = (
                "Wild values lie far from the rest, in {cells}: {examples}. They keep their order, "
                "on a logarithmic scale. Correct any that is a slip."
            )
            cells.notes.append(Note.of_cells(text, len(wild), map(cells.place, wild[:3])))
        flags_blanks = blanks >= max(_FEWEST_BLANKS, _LEAST_BLANK_SHARE * len(values))
        if flags_blanks:
            self._note_blanks(cells, blanks, "and being blank is a feature")
        middle = np.median(present[:: len(present) // _SAMPLE_ROWS + 1], axis=0).tolist()
        return replace(
            self,
            fill=middle[0] if len(middle) == 1 else tuple(middle),
            flags_blanks=flags_blanks,
            low=low,
            high=high,
            tail=tail,
        )

    @property
    def feature_names(self) -> tuple[str, ...]:
        flag = [f"{self.name}=(blank)"] if self.flags_blanks else []
        excess = [f"{self.name} (excess)"] if self.tail else []
        return (*self.parts, *flag, *excess)

    def transform(self, cells: Cells) -> np.ndarray:
        values = self.measure(cells)
        blank = np.isnan(values[:, 0])
        if blank.any():
            self._check_format(cells, blank)
            values = np.where(blank[:, None], self.fill, values)
            if not self.flags_blanks:
                self._note_blanks(cells, int(blank.sum()), self.filling)
        extras = [blank] if self.flags_blanks else []
        if self.low is not None or self.high is not None:
            within = np.clip(values[:, 0], self.low, self.high)
            if self.tail:
                beyond = values[:, 0] - within
                extras.append(np.sign(beyond) * self.tail * np.log1p(np.abs(beyond) / self.tail))
            values = np.column_stack([within, values[:, 1:]])
        return np.column_stack([values, *extras]) if extras else values

    def _note_blanks(self, cells: Cells, count: int, fate: str) -> None:
        text, name = "Column {name} has {cells} with no value, {fate}.", shown(self.name)
        cells.notes.append(Note.of_cells(text, count, routine=True, name=name, fate=fate))

    def _check_format(self, cells: Cells, blank: np.ndarray) -> None:
        """A few unreadable cells count as blank. If most are unreadable, the format is wrong."""
        if cells.values is None or not (unread := cells.unread(cells.values)).any():
            return
        texts, places = cells.distinct
        # A word, such as "pending", stands for no value in any format.
        unread &= np.array([any(map(str.isdigit, text)) for text in texts])[places]
        if unread.sum() > (~blank).sum():
            cells.check(unread, f"cannot be read as a {self.kind}, like most of this column")

    def identity(self, cells: Cells) -> np.ndarray:
        return self.measure(cells)

    def emphasis(self, spread: np.ndarray) -> np.ndarray:
        """`gains` for the `parts` alone."""
        return np.ones(len(spread))

    def gains(self, spread: np.ndarray) -> np.ndarray:
        own = spread[: len(self.parts)]
        gains = self.emphasis(own)
        gains /= np.linalg.norm(gains * own) or 1.0
        # A blank is as far from a filled cell as an ordinary cell is from the mean.
        extras = [1.0] if self.flags_blanks else []
        if self.tail:
            extras.append(min(gains[0], _EXCESS_SPREAD / (spread[-1] or 1.0)))
        return np.append(gains, extras)


def ordinary_range(values: np.ndarray) -> tuple[float | None, float | None]:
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
