"""Finding rows by the ids that people type, or by their numbers if they have no ids."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.notes import note
from nearwise.io._errors import naming
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, shown

_SHARED = -1  # The place of an id that several rows have.


class Ids:
    """Finds rows by id or, given only the number of rows, by their place counted from `first`."""

    def __init__(self, ids: Sequence[Any] | int, first: int = 1) -> None:
        self.are_places = isinstance(ids, Integral)
        self._first = first
        given: Any = ids
        texts = list(map(as_text, range(first, first + given) if self.are_places else given))
        self.count = len(texts)
        self._places: dict[str, int] = {}
        for place, text in enumerate(texts):
            self._places[text] = _SHARED if text in self._places else place
        self._places.pop("", None)

    def __contains__(self, text: str) -> bool:
        return text in self._places

    def find(self, text: str) -> int:
        """The place of the one row with this id, from 0."""
        place = self._places.get(text)
        if place is None and self.are_places:
            raise ValueError(
                f"{shown(text)} is not a row number from {self._first} to "
                f"{self._first + self.count - 1}. If it is an id, name the id column with id=."
            )
        if place is None:
            like = [known for known in self._places if known.lstrip("0") == text.lstrip("0")]
            hint = f"Did you mean {shown(like[0])}?" if like else "Ids must match as typed."
            raise ValueError(f"no row has the id {shown(text)}. {hint}")
        if place == _SHARED:
            raise ValueError(
                f"several rows have the id {shown(text)}. "
                "Make the ids unique, or choose another column with id=."
            )
        return place


class NamedRows:
    """The part of a `Dataset` that other files refer to: its cells and its ids."""

    def __init__(self, table: Table, id: str | None, first_place: int = 1) -> None:
        self.table = self._typed = table
        self.id, self._first_place = id, first_place

    def __len__(self) -> int:
        return len(self.table)

    @property
    def name(self) -> str:
        """The file's name."""
        return self.table.source.path

    @cached_property
    def ids(self) -> np.ndarray:
        """Each row's id as it was typed, or else its place among the rows, from 1."""
        if self.id is None:
            return np.arange(len(self)) + self._first_place
        return self._typed.texts(self.id)

    def find(self, ids: Any) -> np.ndarray:
        """The positions, from 0, of the rows that have these `ids`.

        Ids are compared as text. One that no row has, or that several have, is an error.
        """
        known = Ids(self._ids_or_count)
        wanted = [ids] if isinstance(ids, str) else ids
        with naming(self.name):
            return np.array([known.find(as_text(each)) for each in wanted], np.int64)

    @property
    def _ids_or_count(self) -> Any:
        return len(self) if self.id is None else self.ids


def find_places(
    table: Table, columns: dict[str, Ids], what: str, files: Sequence[str] = ()
) -> np.ndarray:
    """The places of the rows that some `columns` name, each among its own ids.

    Messages call the table's rows `what`. If the columns refer to two `files`, errors say which.
    """
    numbered = [name for name, known in columns.items() if known.are_places]
    first = 0 if any("0" in table.texts(name) for name in numbered) else 1
    if numbered:
        caution = "" if first else " The command's results count from 1 all the same."
        note(f"Without id=, {what} are read as row numbers that count from {first}.{caution}")
    places = np.empty((len(table), len(columns)), np.int64)
    for j, (name, known) in enumerate(columns.items()):
        if known.are_places:
            known = Ids(known.count, first)
        for i, text in enumerate(table.texts(name)):
            try:
                places[i, j] = known.find(text)
            except ValueError as error:
                cause = str(error)
                if files:
                    cause = f"in {files[j]}, {cause} The left table's id comes first in each pair."
                raise ValueError(f"row {table.rows[i]}, column {shown(name)}: {cause}") from None
    return places
