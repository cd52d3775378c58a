"""Reading pairs and triplets that name rows by their ids."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.notes import note
from nearwise.io._read import naming, read_table
from nearwise.io._reading import distinct_names
from nearwise.tables._frames import as_table
from nearwise.tables._names import name_key
from nearwise.tables._numbers import decimal_mark, readings
from nearwise.tables._table import Table
from nearwise.tables._text import as_text, listed, shown

if TYPE_CHECKING:
    from nearwise.constraints._tuples import Pairs, Triplets

_SIMILAR = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar"}
_VERDICTS = {"similar", "issimilar", "same", "alike", "match", "ismatch", "label", "y"}
_OPPOSITE = {"different", "isdifferent", "dissimilar", "isdissimilar"}
_ROLES = (
    {"anchor", "query"},
    {"near", "positive", "pos", "similar"},
    {"far", "negative", "neg", "dissimilar"},
)
_SHARED = -1  # The place of an id that several rows have.


class _Ids:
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


def find_rows(ids: Sequence[Any] | int, wanted: Iterable[Any]) -> np.ndarray:
    """The places, from 0, of the rows with the `wanted` ids.

    Parameters
    ----------
    ids : sequence or int
        Each row's id, compared as text. Or the number of rows, whose ids then count from 1.
    wanted : iterable
        The ids to find. One that no row has, or that several have, is an error.
    """
    known = _Ids(ids)
    wanted = [wanted] if isinstance(wanted, str) else wanted
    return np.array([known.find(as_text(each)) for each in wanted], np.int64)


def read_pairs(source: Any, ids: Sequence[Any] | int) -> Pairs:
    """Read judged pairs: two ids, whether the rows are alike, and an optional weight.

    Parameters
    ----------
    source : path or DataFrame
        The pairs. A file's header is optional.
    ids : sequence or int
        Each row's id, compared as text. Or the number of rows, if they have no ids: places then
        count from 1, or from 0 if the pairs mention row 0.
    """
    from nearwise.constraints._tuples import Pairs, pair_keys

    known = _Ids(ids)
    with _named(source):
        table, names, weight = _read(source, known, "two ids and a verdict (1 or 0)")
        verdict = next((n for n in names if name_key(n) in _VERDICTS | _OPPOSITE), names[2])
        table, alike = _judged(table, verdict)
        pairs = _places(table, [name for name in names if name != verdict], known)
        keys = pair_keys(pairs, known.count)
        if (bad := ~alike & (pairs[:, 0] == pairs[:, 1])).any():
            raise ValueError(f"row {table.rows[bad][0]} marks a row as different from itself.")
        if len(both := np.intersect1d(keys[alike], keys[~alike])):
            rows = [table.rows[(keys == both[0]) & kind][0] for kind in (alike, ~alike)]
            raise ValueError(
                f"rows {min(rows)} and {max(rows)} contradict each other: they mark one pair as "
                "both alike and different. Remove one."
            )
        weights = None if weight is None else _weights(table, weight)
        return Pairs.from_labeled(pairs, alike, n_samples=known.count, weights=weights)


def read_triplets(source: Any, ids: Sequence[Any] | int) -> Triplets:
    """Read triplets: the ids of an anchor, a near row and a far row, and an optional weight.

    The arguments are those of `read_pairs`.
    """
    from nearwise.constraints._tuples import Triplets

    known = _Ids(ids)
    with _named(source):
        table, names, weight = _read(source, known, "the ids of an anchor, a near and a far row")
        keys = {name: name_key(name).removesuffix("id") for name in names}
        by_role = [[name for name in names if keys[name] in role] for role in _ROLES]
        if all(len(found) == 1 for found in by_role):
            names = [found[0] for found in by_role]
        rows = _places(table, names, known)
        if (bad := (rows[:, 2:] == rows[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"row {table.rows[bad][0]}: the far row is also the anchor or the near row, "
                "which no metric can satisfy. Remove it."
            )
        weights = None if weight is None else _weights(table, weight)
        return Triplets(rows, n_samples=known.count, weights=weights)


def _named(source: Any) -> AbstractContextManager[None]:
    return naming(source) if isinstance(source, str | os.PathLike) else nullcontext()


def _read(source: Any, known: _Ids, content: str) -> tuple[Table, list[str], str | None]:
    """The tuples' table, its three columns other than the weight, and the weight's column."""
    table = _read_file(source, known) if isinstance(source, str | os.PathLike) else as_table(source)
    # A name that starts with an underscore marks a column of the writer's own records.
    names = [name for name in table.columns if not name.startswith("_")]
    if len(names) > 3:
        names = [name for name in names if any(table.texts(name))]
    weight = next((name for name in names if name_key(name) in ("weight", "weights")), None)
    if len(names) == 4 and not table._has_header:
        weight = names[3]
    names = [name for name in names if name != weight]
    if len(names) < 3:
        raise ValueError(f"the columns are {listed(names)}, but each row needs {content}.")
    if len(names) > 3:
        note(f"Only three columns and 'weight' are read, so not {listed(names[3:])}.")
    return table, names[:3], weight


def _read_file(path: str | os.PathLike[str], known: _Ids) -> Table:
    # Ids look like anything, so the first row is the header unless it holds ids.
    table = read_table(path, header=False, text=range(1, 21))
    if table.matrix is not None:
        return table._spread()
    if table._has_header or len(table) == 1:
        return table
    first = [as_text(cell) for cell in table.frame.row(0)]
    # pandas writes the header 0,1,2, which could also be a triplet of row numbers from 0.
    is_count = first == [str(i) for i in range(len(first))] and "0" not in known
    if is_count and known.are_places:
        raise ValueError("the first row, 0,1,2, could be names or data. Name the columns.")
    if not is_count and any(cell in known or cell.isdecimal() for cell in first):
        return table
    names = dict(zip(table.columns, distinct_names(first), strict=True))
    return replace(table, frame=table.frame.rename(names), _has_header=True)[1:]


def _judged(table: Table, verdict: str) -> tuple[Table, np.ndarray]:
    """The rows that have a verdict, and whether each says "alike"."""
    judged = table.texts(verdict) != ""
    if not judged.any():
        raise ValueError(f"no pair has a verdict in the column {shown(verdict)}.")
    if not judged.all():
        note(f"Pairs without a verdict were passed over: {(~judged).sum():,}.")
        table = table[judged]
    marks = [text.casefold() for text in table.texts(verdict)]
    for row, mark in zip(table.rows, marks, strict=True):
        if mark not in _SIMILAR and mark not in _DIFFERENT:
            raise ValueError(
                f"row {row}, column {shown(verdict)}: {shown(mark)} is not a verdict. Write 1, "
                "yes or similar for rows that are alike, and 0, -1, no or different for others."
            )
    alike = np.array([mark in _SIMILAR for mark in marks])
    if name_key(verdict) in _OPPOSITE:
        alike = ~alike
    return table, alike


def _weights(table: Table, name: str) -> np.ndarray:
    texts = table.texts(name)
    options = {text: readings(text) for text in set(texts)}
    mark = decimal_mark(options.values()) or ("." if table._usually_point else None)
    weights = np.empty(len(texts))
    for i, text in enumerate(texts):
        values = [value for each, value in options[text].items() if mark in (each, None)]
        if len(set(values)) != 1 or not 0 <= values[0] < np.inf:
            raise ValueError(
                f"row {table.rows[i]} needs a weight of 0 or more, written as plainly as 2 or 0.5, "
                f"and has {shown(text)}."
            )
        weights[i] = values[0]
    return weights


def _places(table: Table, names: list[str], known: _Ids) -> np.ndarray:
    if known.are_places:
        first = 0 if any("0" in table.texts(name) for name in names) else 1
        note(f"Without id=, tuples are read as row numbers that count from {first}.")
        known = _Ids(known.count, first)
    places = np.empty((len(table), len(names)), np.int64)
    for j, name in enumerate(names):
        for i, text in enumerate(table.texts(name)):
            try:
                places[i, j] = known.find(text)
            except ValueError as error:
                raise ValueError(f"row {table.rows[i]}, column {shown(name)}: {error}") from None
    return places
