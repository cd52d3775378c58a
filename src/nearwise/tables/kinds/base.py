"""What every kind of column has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from nearwise.tables._cells import Cells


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
    """A fitted column. Its fields are JSON values or arrays, and are saved with the metric."""

    kind: ClassVar[str]
    # Format 1 left out all but numbers and categories, so a table may lack a column of any other
    # kind. Its cells then count as blank.
    required: ClassVar[bool] = False
    # Whether a file's reader must leave the cells as they were typed, such as "007".
    reads_text: ClassVar[bool] = False

    name: str

    @classmethod
    def suits(cls, cells: Cells) -> bool:
        """Whether a person would see this kind in these cells."""
        return False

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

    def describe(self) -> str:
        """How the column is read, in a few words."""
        return self.kind

    def for_learning(self, cells: Cells, context: Context) -> np.ndarray:
        """`transform` of the training rows. A kind that uses labels must hide each row's own."""
        return self.transform(cells)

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

    def state(self) -> dict[str, Any]:
        """The kind and the fields, to be saved."""
        return {"kind": self.kind} | {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The column that gave this `state`."""
        values = {key: value for key, value in state.items() if key != "kind"}
        if not isinstance(values["name"], str):
            raise TypeError("a column's name is not text")
        values |= {key: tuple(value) for key, value in values.items() if type(value) is list}
        return cls(**values)
