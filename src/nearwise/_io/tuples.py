"""Reading pairs and triplets that name rows by their ids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearwise._io.layout import distinct_names
from nearwise._io.read import naming, read_table
from nearwise._io.table import Reading, Table
from nearwise._metric.cells import as_text, finite_numbers, listed, name_key, shown
from nearwise.constraints._tuples import Pairs, Triplets, pair_keys

_SIMILAR = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar"}
_VERDICTS = {"similar", "issimilar", "same", "alike", "match", "ismatch", "label", "y"}
_OPPOSITE = {"different", "isdifferent", "dissimilar", "isdissimilar"}
_ROLES = (
    {"anchor", "query"},
    {"near", "positive", "pos", "similar"},
    {"far", "negative", "neg", "dissimilar"},
)


class RowIds:
    """Finds rows by id. Without an id column, the ids are the rows' places, from 1."""

    def __init__(self, ids: Sequence[str], column: str | None) -> None:
        self.column = column
        self._places: dict[str, int] = {}
        for place, text in enumerate(ids):
            self._places[text] = -1 if text in self._places else place
        self._places.pop("", None)
        self.count = len(ids)

    def __contains__(self, text: str) -> bool:
        return text in self._places

    def find(self, text: str) -> int:
        """The place of the one row with this id, from 0."""
        place = self._places.get(text)
        if place is None and self.column is None:
            numbers = list(self._places)
            raise ValueError(
                f"{shown(text)} is not a row number from {numbers[0]} to {numbers[-1]}. "
                "If it is an id, name the id column with --id."
            )
        if place is None:
            like = [known for known in self._places if known.lstrip("0") == text.lstrip("0")]
            hint = f"Did you mean {shown(like[0])}?" if like else "Ids must match as typed."
            raise ValueError(f"no row has the id {shown(text)} in {shown(self.column)}. {hint}")
        if place < 0:
            raise ValueError(
                f"several rows have the id {shown(text)} in {shown(self.column)}. "
                "Make the ids unique, or choose another column with --id."
            )
        return place


def read_pairs(path: str, ids: RowIds, reading: Reading) -> Pairs:
    """Columns: two ids, whether the rows are alike, and an optional weight."""
    table, names, weights = _read(path, ids, reading, "two ids and a verdict (1 or 0)")
    with naming(path):
        verdict = next((n for n in names if name_key(n) in _VERDICTS | _OPPOSITE), names[2])
        pairs = _places(table, [name for name in names if name != verdict], ids, reading)
        marks = [text.casefold() for text in table.texts(verdict)]
        for row, mark in zip(table.rows, marks, strict=True):
            if mark not in _SIMILAR | _DIFFERENT:
                raise ValueError(
                    f"row {row}, column {shown(verdict)}: {shown(mark)} is not a verdict. Write 1, "
                    "yes or similar for rows that are alike, and 0, -1, no or different for others."
                )
        alike = np.array([mark in _SIMILAR for mark in marks])
        if name_key(verdict) in _OPPOSITE:
            alike = ~alike
        keys = pair_keys(pairs, ids.count)
        if (bad := ~alike & (pairs[:, 0] == pairs[:, 1])).any():
            raise ValueError(f"row {table.rows[bad][0]} marks a row as different from itself.")
        if len(both := np.intersect1d(keys[alike], keys[~alike])):
            rows = [table.rows[(keys == both[0]) & kind][0] for kind in (alike, ~alike)]
            raise ValueError(
                f"rows {min(rows)} and {max(rows)} contradict each other: they mark one pair as "
                "both alike and different. Remove one."
            )
        return Pairs.from_labeled(pairs, alike, n_samples=ids.count, weights=weights)


def read_triplets(path: str, ids: RowIds, reading: Reading) -> Triplets:
    """Columns: the ids of an anchor, a near row and a far row, and an optional weight."""
    table, names, weights = _read(path, ids, reading, "the ids of an anchor, a near and a far row")
    with naming(path):
        keys = {name: name_key(name).removesuffix("id") for name in names}
        by_role = [[name for name in names if keys[name] in role] for role in _ROLES]
        if all(len(found) == 1 for found in by_role):
            names = [found[0] for found in by_role]
        rows = _places(table, names, ids, reading)
        if (bad := (rows[:, 2:] == rows[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"row {table.rows[bad][0]}: the far row is also the anchor or the near row, "
                "which no metric can satisfy. Remove it."
            )
        return Triplets(rows, n_samples=ids.count, weights=weights)


def _read(
    path: str, ids: RowIds, reading: Reading, content: str
) -> tuple[Table, list[str], np.ndarray | None]:
    # Ids look like anything, so the header is the first row unless that row names known ids.
    reading = replace(reading, header=False, text=tuple(map(str, range(1, 21))))
    table = read_table(path, reading)
    from_array = table.matrix is not None
    table = table.spread() if from_array else table
    first = [as_text(cells[0]) for cells in table.columns.values()]
    # pandas writes the header 0,1,2, which could also be a triplet of row numbers from 0.
    numbers = first == [str(i) for i in range(len(first))] and "0" not in ids
    if numbers and ids.column is None and not table.has_header and not from_array:
        raise ValueError(f"{path}: the first row, 0,1,2, could be names or data. Name the columns.")
    numbers = numbers and not from_array
    words = not any(cell in ids or cell.isdecimal() for cell in first)
    if not table.has_header and len(table) > 1 and (numbers or words):
        columns = dict(zip(distinct_names(first, reading), table.columns.values(), strict=True))
        table = replace(table, columns=columns, has_header=True).take(slice(1, None))
    names = [name for name in table.columns if any(table.texts(name))]
    with naming(path):
        weight = next((name for name in names if name_key(name) in ("weight", "weights")), None)
        if len(names) == 4 and not table.has_header:
            weight = names[3]
        names = [name for name in names if name != weight]
        if len(names) < 3:
            raise ValueError(f"the columns are {listed(names)}, but each row needs {content}.")
        if len(names) > 3:
            reading.note(f"Only three columns and 'weight' are read, so not {listed(names[3:])}.")
        if weight is None:
            return table, names[:3], None
        cells = table.columns[weight]
        weights = finite_numbers(cells, weight, decimal=reading.decimal, rows=table.rows)
        if (bad := ~(weights >= 0)).any():
            raise ValueError(f"row {table.rows[bad][0]} needs a weight of 0 or more.")
        return table, names[:3], weights


def _places(table: Table, names: list[str], ids: RowIds, reading: Reading) -> np.ndarray:
    if ids.column is None:
        first = 0 if any("0" in table.texts(name) for name in names) else 1
        reading.note(f"Without --id, tuples are read as row numbers that count from {first}.")
        ids = RowIds([str(first + place) for place in range(ids.count)], None)
    places = np.empty((len(table), len(names)), np.int64)
    for j, name in enumerate(names):
        for i, text in enumerate(table.texts(name)):
            try:
                places[i, j] = ids.find(text)
            except ValueError as error:
                raise ValueError(f"row {table.rows[i]}, column {shown(name)}: {error}") from None
    return places
