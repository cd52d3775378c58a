"""Finding rows by the ids that people type, or by their numbers if they have no ids."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from nearwise._core.messages import Message
from nearwise._core.notes import note
from nearwise.io._errors import FilePath, naming
from nearwise.io._read import read_table
from nearwise.tables._cells import Cells
from nearwise.tables._names import name_key
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, shown
from nearwise.tables.kinds.number import Number

FIRST_COLUMNS = range(1, 21)
"""The positions of the columns that are kept as typed, so that the id 007 does not become 7."""

_SHARED = -1  # The place of an id that several rows have.


class IdLookup:
    """Finds rows by id or, given only the number of rows, by their place counted from `first`."""

    def __init__(self, ids: Sequence[Any] | int, first: int = 1) -> None:
        self.are_places = isinstance(ids, Integral)
        self._first = first
        texts = list(map(as_text, ids if isinstance(ids, Iterable) else range(first, first + ids)))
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
                Message(
                    "{id} is not a row number from {first} to {last}. If it is an id, name the "
                    "id column with {id=}.",
                    id=shown(text),
                    first=self._first,
                    last=self._first + self.count - 1,
                )
            )
        if place is None:
            # A spreadsheet that opens the file drops the zeros of 007.
            like = [known for known in self._places if known.lstrip("0") == text.lstrip("0")]
            hint = f"Did you mean {shown(like[0])}?" if like else "Ids must match as typed."
            raise ValueError(f"no row has the id {shown(text)}. {hint}")
        if place == _SHARED:
            raise ValueError(
                Message(
                    "several rows have the id {id}. "
                    "Make the ids unique, or choose another column with {id=}.",
                    id=shown(text),
                )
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
        known = IdLookup(self._ids_or_count)
        wanted = [ids] if isinstance(ids, str) else ids
        with naming(self.name):
            return np.array([known.find(as_text(each)) for each in wanted], np.int64)

    @property
    def _ids_or_count(self) -> Any:
        return len(self) if self.id is None else self.ids


def find_places(
    table: Table, columns: dict[str, IdLookup], what: str, files: Sequence[str] = ()
) -> np.ndarray:
    """The places of the rows that some `columns` name, each among its own ids.

    Messages call the table's rows `what`. If the columns refer to two `files`, errors say which.
    """
    numbered = [name for name, known in columns.items() if known.are_places]
    # People count from 1 and programs from 0. Only a mention of row 0 shows the latter.
    first = 0 if any("0" in table.texts(name) for name in numbered) else 1
    if numbered:
        caution = "" if first else " The command's results count from 1 all the same."
        told = "Without {id=}, {what} are read as row numbers that count from {first}." + caution
        note(Message(told, what=what, first=first))
    places = np.empty((len(table), len(columns)), np.int64)
    for j, (name, known) in enumerate(columns.items()):
        if known.are_places:
            known = IdLookup(known.count, first)
        for i, text in enumerate(table.texts(name)):
            try:
                places[i, j] = known.find(text)
            except ValueError as error:
                told = "in {file}, {cause} The left table's id comes first in each pair."
                raise ValueError(
                    Message(
                        "row {row}, column {name}: " + (told if files else "{cause}"),
                        row=table.rows[i],
                        name=shown(name),
                        file=files and files[j],
                        cause=Message.of(error),
                    )
                ) from None
    return places


def read_id_table(path: FilePath, known: IdLookup) -> Table:
    """Ids look like anything, so the first row is taken as the header unless it holds ids."""
    table = read_table(path, header=False, text=FIRST_COLUMNS)
    if table.matrix is not None or table.source.has_header or len(table) == 1:
        return table if table.matrix is None else table.as_columns()
    first = first_row(table)
    # pandas writes the header 0,1,2, which could also be a triplet of row numbers from 0.
    is_count = first == [str(i) for i in range(len(first))] and "0" not in known
    if is_count and known.are_places:
        raise ValueError("the first row, 0,1,2, could be names or data. Name the columns.")
    holds_ids = not is_count and any(cell in known or cell.isdecimal() for cell in first)
    return table if holds_ids else with_header(table)


def columns_by_role(table: Table, *roles: set[str]) -> tuple[list[str], list[str]]:
    """A column for as many roles as can have one, and the columns that are left over.

    A role takes the column that has one of its names, or else the first that no role names.
    """
    # An underscore marks the writer's own records, and a last separator makes an empty column.
    # But verdicts that nobody filled in must not vanish, which would make every pair a match.
    keys = {name: name_key(name) for name in table.columns if not name.startswith("_")}
    named = [next((name for name in keys if keys[name] in role), None) for role in roles]
    others = iter([name for name in keys if name not in named and any(table.texts(name))])
    return list(filter(None, [name or next(others, None) for name in named])), list(others)


def numbers_in(table: Table, name: str) -> np.ndarray:
    """A column of weights or grades, with NaN wherever a cell is no finite number."""
    cells = Cells(table, name)
    values = Number.parse(cells.spelled(Number.spelling(cells))).cast(float).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def first_row(table: Table) -> list[str]:
    """The cells that may turn out to be a header."""
    return [as_text(cell) for cell in table.frame.row(0)]


def with_header(table: Table) -> Table:
    """The table less its first row, which now names the columns."""
    from nearwise.io._sheets.cells import distinct_names  # It loads Polars, which is slow.

    names = dict(zip(table.columns, distinct_names(first_row(table)), strict=True))
    return replace(table, frame=table.frame.rename(names)).with_source(has_header=True)[1:]
