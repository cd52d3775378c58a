"""What text and pictures share: each cell is embedded, by the kind's own recipe or by a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearwise._core.messages import Message
from nearwise.tables._cells import Cells, Spelling
from nearwise.tables._text import is_missing, shown
from nearwise.tables.kinds.base import ColumnEncoder
from nearwise.tables.kinds.media.cache import cache_file
from nearwise.tables.kinds.media.models import Pretrained

_SAMPLE = 256  # Cells to average for a blank. More would cost time and barely move the mean.


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedded(ColumnEncoder):
    """A vector for each cell. An empty cell gets `blank`, which is the training rows' average.

    An `idle` column was found to say nothing about the label, and has one feature that is always 0.
    """

    reads_text = True

    blank: np.ndarray
    model: Pretrained | None = None
    idle: bool = False

    def __post_init__(self) -> None:
        if self.blank.ndim != 1 or not self.width or not np.isfinite(self.blank).all():
            raise ValueError(f"column {shown(self.name)} has no finite value for its blanks")
        if self.model is not None:  # A file holds the model's record as a plain list.
            object.__setattr__(self, "model", Pretrained(*map(str, self.model)))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.blank)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{j}]" for j in range(self.width))

    @property
    def is_cached(self) -> bool:
        """Whether the vectors are slow enough to make that the cache keeps them."""
        return self.model is not None

    def embed(self, texts: Sequence[str], cells: Cells) -> np.ndarray:
        """The vectors of some of the different texts in the `cells`, with NaN for any that fail."""
        raise NotImplementedError

    def fitted(self, cells: Cells) -> Self:
        """This column, having learned the average from a sample of the cells."""
        if not (texts := sorted(filled(cells))):
            raise ValueError(
                Message(
                    "column {name} is empty. Leave it out with {ignore=}.", name=shown(self.name)
                )
            )
        if self.is_cached and cache_file() is not None:
            self.embed(texts, cells)  # All are needed next, and their progress is then one count.
        sample = self.embed(texts[:: len(texts) // _SAMPLE + 1], cells)
        usable = sample[np.isfinite(sample).all(axis=1)]
        return replace(self, blank=usable.sum(axis=0, dtype=np.float64) / max(len(usable), 1))

    def silenced(self) -> Self:
        """An idle column in place of this one."""
        return type(self)(self.name, blank=np.zeros(1), idle=True)

    @property
    def recipe(self) -> str:
        """What the features are made from when there is no model, in a few words."""
        raise NotImplementedError

    def describe(self, spelling: Spelling) -> str:
        if self.idle:
            return f"{self.kind}: not counted, as it says nothing about the label"
        return f"{self.kind}: {self.width} features from {self.model or self.recipe}"

    def transform(self, cells: Cells) -> np.ndarray:
        if self.idle:
            return np.zeros((len(cells), 1))
        texts, places = cells.distinct
        present = [at for at, text in enumerate(texts) if not is_missing(text)]
        features = np.tile(self.blank.astype(np.float32), (len(texts), 1))
        if present:
            features[present] = self.embed([texts[at] for at in present], cells)
        if "" in texts:
            cells.note_unknown(places == texts.index(""), "", "the average row")
        return features[places]


def filled(cells: Cells) -> list[str]:
    """The different texts that are not blank."""
    return [text for text in cells.distinct[0] if not is_missing(text)]
