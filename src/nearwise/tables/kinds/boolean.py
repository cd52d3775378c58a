"""Yes or no, however it is spelled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearwise.tables._cells import Cells, Spelling
from nearwise.tables.kinds.base import Context
from nearwise.tables.kinds.measured import Measured

if TYPE_CHECKING:
    import polars as pl

_WORDS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("on", "off"))
VALUES = {word: float(word == yes) for yes, no in (*_WORDS, ("1", "0")) for word in (yes, no)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Boolean(Measured):
    """One feature, 1 for yes. `word` is how the training rows said yes."""

    kind = "boolean"
    unreadable = "with neither yes nor no"
    filling = "filled with its usual answer"

    word: str = "TRUE"

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        if not cells.has_type("Boolean", "String") or len(cells.distinct[0]) > 12:
            return False
        words = {text.casefold() for text in cells.counts()}
        return any(words == set(pair) for pair in _WORDS)

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        if cells.has_type("Boolean"):
            return cells.series
        answers = [VALUES.get(text.casefold()) for text in cells.distinct[0]]
        return cells.for_each_row([None if a is None else bool(a) for a in answers], bool)

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> Boolean:
        spellings = (text for text, _ in cells.counts().most_common())
        word = next((text for text in spellings if VALUES.get(text.casefold())), "TRUE")
        # pandas reads the text TRUE as True, and both must give the feature one name.
        return cls(cells.name, word="TRUE" if word.casefold() == "true" else word).fitted(cells)

    @property
    def parts(self) -> tuple[str, ...]:
        return (f"{self.name}={self.word}",)

    def measure(self, cells: Cells) -> np.ndarray:
        return self.read(cells).cast(float).to_numpy()[:, None]

    def describe(self, spelling: Spelling) -> str:
        return "yes or no"
