"""Reading the tables that a `Linker` compares, and the pairs of their records that are known."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.notes import inform, note
from nearwise._link.fields import is_key
from nearwise.io import _tuples
from nearwise.io._answers import AnswerFile
from nearwise.io._dataset import Dataset
from nearwise.io._dataset_roles import Roles
from nearwise.io._read import FilePath, display_name, naming, read_table
from nearwise.tables._cells import Cells
from nearwise.tables._names import name_key
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown


def read_records(path: FilePath, *, id: str | None = None, **options: Any) -> Dataset:
    """Read a table to be linked. Unlike `read_dataset`, this looks for no labels or features.

    `id` is the column that names the rows. By default it is one with a name such as "id" or
    "sku", if no two rows share a value. Other `options` are those of `read_table`.
    """
    roles = Roles(id=id)
    options.setdefault("text", roles.as_typed())
    table = read_table(path, **options)
    with naming(path):
        table = table if table.matrix is None else table._spread()
        table, roles = replace(table, _path=display_name(path)), roles.resolved(table.columns)
    keys = (name for name in table.columns if is_key(Cells(table, name)))
    if id is None and (key := next(keys, None)) is not None:
        inform(f"The rows of {table._path} are named by column {shown(key)}; id= names another.")
        roles = replace(roles, id=key)
    return Dataset(table, table, roles)


def read_links(
    path: FilePath, left: Dataset, right: Dataset | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Read known pairs of records as `Linker.fit` takes them: ``(pairs, same)``.

    Each row has a left id, a right id, and 1 or 0 for a match or not. If there are only two
    columns, all are matches. Records without ids are named by their row numbers, as in
    `read_pairs`. The answers that `nearwise teach` keeps are such a file.
    """
    if AnswerFile.is_at(path):
        return AnswerFile(path, left, right).judged()
    sides = left, left if right is None else right
    with naming(path):
        table = _tuples._read_file(os.fspath(path), _tuples._Ids([*left.ids, *sides[1].ids]))
        names, verdict = _roles(table)
        if verdict is None:
            return _places(table, names, sides), np.ones(len(table), bool)
        table, same = _tuples._judged(table, verdict)
        return _places(table, names, sides), same


def _roles(table: Table) -> tuple[list[str], str | None]:
    """The columns of left and right ids, and that of the verdicts if there is one."""
    names = [name for name in table.columns if not name.startswith("_")]
    verdicts = [name for name in names if name_key(name) in _tuples._VERDICTS | _tuples._OPPOSITE]
    # A column of verdicts that nobody filled in must not turn all its pairs into matches.
    names = [name for name in names if name in verdicts or any(table.texts(name))]
    if len(names) < 2:
        raise ValueError(f"the columns are {listed(table.columns)}, but each row needs two ids.")
    verdict = next(iter(verdicts + names[2:]), None) if len(names) > 2 else None
    names = [name for name in names if name != verdict]
    if unread := names[2:]:
        note(f"Only two ids and a verdict are read from the pairs, so not {listed(unread)}.")
    is_reversed = "right" in name_key(names[0]) and "left" in name_key(names[1])
    return names[1::-1] if is_reversed else names[:2], verdict


def _places(table: Table, names: list[str], sides: tuple[Dataset, Dataset]) -> np.ndarray:
    numbered = [name for name, side in zip(names, sides, strict=True) if side.id is None]
    first = 0 if any("0" in table.texts(name) for name in numbered) else 1
    if numbered:
        caution = "" if first else " The command's results count from 1 all the same."
        note(f"Without id=, pairs are read as row numbers that count from {first}.{caution}")
    places = np.empty((len(table), 2), np.int64)
    for j, (name, side) in enumerate(zip(names, sides, strict=True)):
        known = _tuples._Ids(side._keys, first)
        for i, text in enumerate(table.texts(name)):
            try:
                places[i, j] = known.find(text)
            except ValueError as error:
                place = f"row {table.rows[i]}, column {shown(name)}"
                order = "The left table's id comes first in each pair."
                raise ValueError(f"{place}: in {side.name}, {error} {order}") from None
    return places
