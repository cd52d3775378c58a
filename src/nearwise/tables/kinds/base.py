"""What every kind of column has: a way to recognise it, to read its cells, and to encode them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from nearwise.tables._cells import Cells, Spelling

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Context:
    """What a column may consult while it is fitted, beside its own cells."""

    # The kind of each column that is used.
    kinds: Mapping[str, str] = field(default_factory=dict)
    # The labelled rows, and a few columns of numbers that stand for their labels.
    labelled: np.ndarray | None = None
    outputs: np.ndarray | None = None
    # The pretrained models that the user named.
    text_model: str | None = None
    image_model: str | None = None


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """A kind of column. The class reads cells as values, and an instance turns them into features.

    The schema uses only the class, so filters and the linker read cells just as a metric does. An
    instance is fitted to one column. Its fields are JSON values or arrays, and are saved.
    """

    kind: ClassVar[str]
    # Whether a file's reader must leave the cells as they were typed, such as "007".
    reads_text: ClassVar[bool] = False
    # What a note says of a cell that `parse` cannot read.
    unreadable: ClassVar[str] = "that cannot be read"

    name: str

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        """Whether a person would see this kind in these cells."""
        return False

    @classmethod
    def spelling(cls, cells: Cells) -> Spelling:
        """How these cells write their values."""
        return Spelling()

    @classmethod
    def parse(cls, cells: Cells) -> pl.Series:
        """The cells' values, with null for one that is blank or unreadable. By default, texts.

        Words such as "NA" and "None" stay, since they can be a country or a kind of garage.
        """
        if cells.has_type("Enum", "List", "Array"):
            return cells.series
        return cells.for_each_row([text or None for text in cells.distinct[0]], str)

    @classmethod
    def read(cls, cells: Cells) -> pl.Series:
        """`parse`, done once however often the values are asked for."""
        if cells.values is None:
            cells.values = cls.parse(cells)
            if cells.values.null_count():
                cells.note_unknown(cells.unread(cells.values), cls.unreadable, "a blank")
        return cells.values

    @classmethod
    def fit(cls, cells: Cells, context: Context) -> ColumnEncoder:
        """Learn how to encode cells like these."""
        raise NotImplementedError

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the features that `transform` gives."""
        raise NotImplementedError

    def transform(self, cells: Cells) -> np.ndarray:
        """The cells as finite features, one row a cell."""
        raise NotImplementedError

    def for_learning(self, cells: Cells, context: Context) -> np.ndarray:
        """`transform` of the training rows. A kind that uses labels must hide each row's own."""
        return self.transform(cells)

    def identity(self, cells: Cells) -> np.ndarray:
        """One or more numbers for each cell, which are equal for equal cells. They get hashed."""
        texts, places = cells.distinct
        digests = b"".join(
            hashlib.blake2b(self.key(text).encode("utf-8", "replace"), digest_size=4).digest()
            for text in texts
        )
        return np.frombuffer(digests, "<u2").reshape(-1, 2)[places]

    def key(self, text: str) -> str:
        """What the spellings of one value have in common."""
        return text

    def describe(self, spelling: Spelling) -> str:
        """How the column is read, in a few words."""
        return self.kind

    def gains(self, spread: np.ndarray) -> np.ndarray:
        """What puts features with this spread on one scale. By default they share one already."""
        return np.ones(len(spread))

    def typical(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Features that stand for the training cells, and the share of each, if they are known."""
        return None

    @property
    def sources(self) -> tuple[str, ...]:
        """The table's columns that this one reads."""
        return (self.name,)

    @property
    def title(self) -> str:
        """What explanations call the column. A place is one column there, and two in the table."""
        return ", ".join(self.sources)

    def state(self) -> dict[str, Any]:
        """The kind and the fields, to be saved."""
        return {"kind": self.kind} | {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The encoder that gave this `state`."""
        values = {key: value for key, value in state.items() if key != "kind"}
        if not isinstance(values["name"], str):
            raise TypeError("a column's name is not text")
        values |= {key: tuple(value) for key, value in values.items() if type(value) is list}
        return cls(**values)
