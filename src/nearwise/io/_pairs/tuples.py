"""Reading pairs and triplets that name rows by their ids."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.notes import note
from nearwise.io._errors import naming
from nearwise.io._pairs.columns import columns_to_read, names_verdicts, read_id_table, read_verdicts
from nearwise.io._pairs.ids import Ids, find_places
from nearwise.tables._frames import as_table
from nearwise.tables._names import name_key
from nearwise.tables._numbers import decimal_mark, readings
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown

if TYPE_CHECKING:
    from nearwise.constraints._tuples import Pairs, Triplets

_ROLES = (
    {"anchor", "query"},
    {"near", "positive", "pos", "similar"},
    {"far", "negative", "neg", "dissimilar"},
)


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

    known = Ids(ids)
    with _named(source):
        table, names, weight = _read(source, known, "two ids and a verdict (1 or 0)")
        verdict = next(filter(names_verdicts, names), names[2])
        table, alike = read_verdicts(table, verdict)
        pairs = find_places(table, {name: known for name in names if name != verdict}, "tuples")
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

    known = Ids(ids)
    with _named(source):
        table, names, weight = _read(source, known, "the ids of an anchor, a near and a far row")
        keys = {name: name_key(name).removesuffix("id") for name in names}
        by_role = [[name for name in names if keys[name] in role] for role in _ROLES]
        if all(len(found) == 1 for found in by_role):
            names = [found[0] for found in by_role]
        rows = find_places(table, dict.fromkeys(names, known), "tuples")
        if (bad := (rows[:, 2:] == rows[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"row {table.rows[bad][0]}: the far row is also the anchor or the near row, "
                "which no metric can satisfy. Remove it."
            )
        weights = None if weight is None else _weights(table, weight)
        return Triplets(rows, n_samples=known.count, weights=weights)


def _named(source: Any) -> AbstractContextManager[None]:
    return naming(source) if isinstance(source, str | os.PathLike) else nullcontext()


def _read(source: Any, known: Ids, content: str) -> tuple[Table, list[str], str | None]:
    """The tuples' table, its three columns other than the weight, and the weight's column."""
    is_file = isinstance(source, str | os.PathLike)
    table = read_id_table(source, known) if is_file else as_table(source)
    names = columns_to_read(table)
    if len(names) > 3:
        names = [name for name in names if any(table.texts(name))]
    weight = next((name for name in names if name_key(name) in ("weight", "weights")), None)
    if len(names) == 4 and not table.source.has_header:
        weight = names[3]
    names = [name for name in names if name != weight]
    if len(names) < 3:
        raise ValueError(f"the columns are {listed(names)}, but each row needs {content}.")
    if len(names) > 3:
        note(f"Only three columns and 'weight' are read, so not {listed(names[3:])}.")
    return table, names[:3], weight


def _weights(table: Table, name: str) -> np.ndarray:
    texts = table.texts(name)
    options = {text: readings(text) for text in set(texts)}
    mark = decimal_mark(options.values()) or ("." if table.source.usually_point else None)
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
