"""Reading pairs, triplets and known links that name rows by their ids."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._core.notes import note
from nearwise.io._errors import FilePath, naming
from nearwise.io._pairs.answers import read_answers
from nearwise.io._pairs.ids import (
    IdLookup,
    NamedRows,
    columns_by_role,
    find_places,
    numbers_in,
    read_id_table,
)
from nearwise.io._saved import saved_kind
from nearwise.tables._names import name_key
from nearwise.tables._rows import as_table
from nearwise.tables._table import Table
from nearwise.tables._text import listed, shown

if TYPE_CHECKING:
    from nearwise.constraints._tuples import Pairs, Triplets

_SIMILAR = {"1", "+1", "1.0", "true", "yes", "y", "same", "similar", "alike", "match"}
_DIFFERENT = {"0", "-1", "0.0", "-1.0", "false", "no", "n", "different", "dissimilar"}
_OPPOSITE = {"different", "isdifferent", "dissimilar", "isdissimilar"}
VERDICT = {"similar", "issimilar", "same", "alike", "match", "ismatch", "label", "y", *_OPPOSITE}
# The names that a column may have in each role. The two rows of a pair go by their order alone.
_PAIR: tuple[set[str], ...] = set(), set(), VERDICT
_TRIPLET = tuple(
    {name + end for name in names.split() for end in ("", "id")}
    for names in ("anchor query", "near positive pos similar", "far negative neg dissimilar")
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

    known = IdLookup(ids)
    with _named(source):
        table, names, weight = _read(source, known, _PAIR, "two ids and a verdict (1 or 0)")
        table, alike = judged_rows(table, names[2])
        pairs = find_places(table, dict.fromkeys(names[:2], known), "tuples")
        keys = pair_keys(pairs, known.count)
        if (bad := ~alike & (pairs[:, 0] == pairs[:, 1])).any():
            raise ValueError(f"row {table.rows[bad][0]} marks a row as different from itself.")
        if len(both := np.intersect1d(keys[alike], keys[~alike])):
            rows = [table.rows[(keys == both[0]) & kind][0] for kind in (alike, ~alike)]
            raise ValueError(
                f"rows {min(rows)} and {max(rows)} contradict each other: they mark one pair as "
                "both alike and different. Remove one."
            )
        return Pairs.from_labeled(
            pairs, alike, n_samples=known.count, weights=_weights(table, weight)
        )


def read_triplets(source: Any, ids: Sequence[Any] | int) -> Triplets:
    """Read triplets: the ids of an anchor, a near row and a far row, and an optional weight.

    The arguments are those of `read_pairs`.
    """
    from nearwise.constraints._tuples import Triplets

    known = IdLookup(ids)
    with _named(source):
        table, names, weight = _read(source, known, _TRIPLET, "an anchor, a near and a far row")
        rows = find_places(table, dict.fromkeys(names, known), "tuples")
        if (bad := (rows[:, 2:] == rows[:, :2]).any(axis=1)).any():
            raise ValueError(
                f"row {table.rows[bad][0]}: the far row is also the anchor or the near row, "
                "which no metric can satisfy. Remove it."
            )
        return Triplets(rows, n_samples=known.count, weights=_weights(table, weight))


def read_links(
    path: FilePath, left: NamedRows, right: NamedRows | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Read known pairs of records as `Linker.fit` takes them: ``(pairs, same)``.

    `left` and `right` come from `read_records`. Each row of the file has a left id, a right id,
    and 1 or 0 for a match or not. If there are only two columns, all are matches. Records without
    ids are named by their row numbers, as in `read_pairs`. The answers that `nearwise teach` keeps
    are such a file.
    """
    if saved_kind(path) == "answers":
        return read_answers(path, left, right)
    sides = left, left if right is None else right
    with naming(path):
        table = read_id_table(path, IdLookup([*sides[0].ids, *sides[1].ids]))
        names, unread = columns_by_role(table, *_PAIR)
        check_columns(table, names[:2], unread, 2, "two ids")
        same = np.ones(len(table), bool)
        if len(names) == 3:
            table, same = judged_rows(table, names.pop())
        if "right" in name_key(names[0]) and "left" in name_key(names[1]):
            names.reverse()
        known = {
            name: IdLookup(side._ids_or_count) for name, side in zip(names, sides, strict=True)
        }
        return find_places(table, known, "pairs", [side.name for side in sides]), same


def _named(source: Any) -> AbstractContextManager[None]:
    return naming(source) if isinstance(source, str | os.PathLike) else nullcontext()


def _read(
    source: Any, known: IdLookup, roles: tuple[set[str], ...], content: str
) -> tuple[Table, list[str], str | None]:
    """The tuples' table, the columns of its three `roles`, and the weight's column if any."""
    is_file = isinstance(source, str | os.PathLike)
    table = read_id_table(source, known) if is_file else as_table(source)
    weights = [name for name in table.columns if name_key(name) in ("weight", "weights")]
    names, unread = columns_by_role(table.drop(*weights), *roles)
    if len(unread) == 1 and not table.source.has_header:
        weights, unread = unread, []
    check_columns(table, names, unread, 3, content)
    return table, names, next((name for name in weights if any(table.texts(name))), None)


def check_columns(
    table: Table, names: list[str], unread: list[str], least: int, content: str
) -> None:
    """Refuse fewer than `least` columns of the `content`, and name any that go `unread`."""
    if len(names) < least:
        raise ValueError(f"the columns are {listed(table.columns)}, but each row needs {content}.")
    if unread:
        note(f"The tuples have no use for {listed(unread)}, so that was not read.")


def _weights(table: Table, name: str | None) -> np.ndarray | None:
    weights = None if name is None else numbers_in(table, name)
    if weights is not None and (bad := ~(weights >= 0)).any():
        raise ValueError(
            f"row {table.rows[bad][0]} needs a weight of 0 or more, written as plainly as 2 or 0.5."
        )
    return weights


def judged_rows(table: Table, verdict: str) -> tuple[Table, np.ndarray]:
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
    # Under the heading "different", a yes means that the rows are not alike.
    return table, np.isin(marks, list(_DIFFERENT if name_key(verdict) in _OPPOSITE else _SIMILAR))
