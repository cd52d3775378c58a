"""Checks of a linker's tables and pairs."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.notes import note
from nearwise._link.records import Records
from nearwise.tables._rows import Partitions, RowsLike, as_rows, as_table
from nearwise.tables._table import Table


def as_tables(left: RowsLike, right: RowsLike | None) -> tuple[list[Table], bool]:
    """One table or two, and whether any came from Dask. One that is given twice counts once."""
    given = {"left": left} if right is None or right is left else {"left": left, "right": right}
    tables, is_remote = [], False
    for name, rows in given.items():
        table = as_rows(rows, name)
        if isinstance(table, Partitions) and table.columns is not None:
            table, is_remote = _gathered(table), True
        if not isinstance(table, Table):
            raise ValueError(
                f"{name} must be a table with named columns, such as a DataFrame; got "
                f"{type(rows).__name__}."
            )
        if 0 in table.shape:
            raise ValueError(f"The {name} table is empty, so there is nothing to link.")
        tables.append(table)
    return tables, is_remote


def _gathered(partitions: Partitions) -> Table:
    import polars as pl

    from nearwise._core import dask_graphs

    parts = dask_graphs.compute(partitions.tasks(as_table))
    frame = pl.concat([part.frame for part in parts], how="vertical_relaxed")
    return replace(parts[0], frame=frame, rows=np.concatenate([part.rows for part in parts]))


def as_pairs(records: Records, pairs: Any) -> np.ndarray:
    """Pairs of positions, as pairs of record numbers."""
    positions = np.asarray(pairs)
    if positions.size == 0:
        return np.empty((0, 2), np.int64)
    if positions.shape[1:] != (2,) or positions.dtype.kind not in "iu":
        raise ValueError(
            "pairs must have shape (n, 2), and hold positions in the left and the right table; got "
            f"{positions.dtype} of shape {positions.shape}. nearwise.io.read_links takes ids."
        )
    for side, column in zip((0, -1), positions.T, strict=True):
        n = len(records.tables[side])
        if len(outside := column[(column < 0) | (column >= n)]):
            raise ValueError(
                f"pairs has the position {outside[0]} for the {('left', 'right')[side]} table, "
                f"whose rows go from 0 to {n - 1}."
            )
    return records.numbered(positions.astype(np.int64))


def as_judged(records: Records, pairs: Any, same: Any) -> tuple[np.ndarray, np.ndarray]:
    """Distinct, sorted pairs of record numbers, and whether each is a match."""
    pairs = as_pairs(records, () if pairs is None else pairs)
    marks = np.ones(len(pairs)) if same is None else np.asarray(same)
    if marks.shape != (len(pairs),) or not set(marks.tolist()) <= {1, 0, -1}:
        raise ValueError(
            f"same must say of each of the {len(pairs):,} pairs whether it is a match, with True "
            "or 1 for yes, and False, 0 or -1 for no."
        )
    keys, matches = records.keys(pairs), marks == 1
    is_disputed = np.isin(keys, np.intersect1d(keys[matches], keys[~matches]))
    if count := len(set(keys[is_disputed])):
        i, j = pairs[is_disputed][0] - [0, records.offset]
        note(
            f"Pairs that are marked both as a match and as a non-match were passed over: "
            f"{count:,}, such as that of the rows {i} and {j}, counted from 0."
        )
    first = np.unique(keys, return_index=True)[1]
    first = first[~is_disputed[first] & (pairs[first, 0] != pairs[first, 1])]
    return pairs[first], matches[first]
