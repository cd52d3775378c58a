"""New records on their way into the table: checked, named, and in the place of any they replace."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.checks import listed
from nearwise._core.messages import Message
from nearwise._dedupe.entities import NEW, Entities
from nearwise._index.matches import as_ids, as_objects
from nearwise._index.rows import StoredRows, sample_of, stack_rows
from nearwise.tables._names import find_columns
from nearwise.tables._rows import RowsLike, in_memory
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table, select_columns
from nearwise.tables._text import as_text


def as_records(X: RowsLike) -> Table:
    """A user's records, as a copy that later changes to their arrays do not reach."""
    if not isinstance(table := in_memory(X), Table):
        raise ValueError("X must be a table with named columns, such as a DataFrame.")
    return table[np.arange(len(table))]


def first_state(table: Table, id_column: str | None, kinds: Any, first_id: int) -> Entities:
    """The state of a table in which no record has an entity yet."""
    if 0 in table.shape:
        raise ValueError("The table is empty, so it has no duplicates to find.")
    name = None if id_column is None else table.find(id_column, "id")
    ids = _storable(as_ids(None if name is None else table[name], len(table), first_id))
    schema = Schema.infer(table[sample_of(len(table))], kinds)[0]
    next_id = first_id + len(ids) if name is None else None
    return Entities(table, schema, ids, np.full(len(ids), NEW), name, next_id)


def arrived(
    state: Entities,
    table: Table,
    needed: list[str],
    may_replace: bool = False,
    *,
    named: bool = True,
) -> tuple[Entities, np.ndarray]:
    """The state with more records, and their positions. They must have the `needed` columns.

    Records that are only to be checked are not `named`, and need no ids.
    """
    id_column = state.id_column if named else None
    # A column that is absent or misspelt would count as blank, and its matches would be missed.
    select_columns(table, [*needed, *filter(None, [id_column])], "The deduplicator")
    known = state.table.columns
    matched = zip(find_columns(known, table.columns), known, strict=True)
    table = replace(table, frame=table.frame.rename({own: name for own, name in matched if own}))
    if may_replace and id_column is None:
        raise ValueError(Message("{replace=True} needs the records' ids. Fit with {id=}."))
    given = None if id_column is None else state.typed_ids(table[id_column])
    ids = _storable(as_ids(given, len(table), state.next_id or 0))
    old = np.full(len(ids), -1) if id_column is None else state.positions(ids.tolist())
    if not may_replace and (taken := ids[old >= 0].tolist()):
        text = (
            "These ids are among the records already: {ids}. To put the new records in their "
            "place, pass {replace=True}."
        )
        raise ValueError(Message(text, ids=listed(taken)))
    count, is_new = len(state), old < 0
    positions = np.where(is_new, count + np.cumsum(is_new) - 1, old)
    order = np.arange(count + is_new.sum())
    order[positions] = count + np.arange(len(table))
    schema = state.schema.extended(table[sample_of(len(table))])
    stacked = stack_rows([StoredRows.of(state.table), StoredRows.of(table)], schema).table()
    # A replaced record's pairs were those of its former cells.
    current = slice(None) if is_new.all() else ~np.isin(state.pairs, old[~is_new]).any(axis=1)
    all_ids = np.append(state.ids, ids[is_new])
    return replace(
        state,
        table=stacked if is_new.all() else stacked[order],
        schema=schema,
        # A first id that is no number turns all into text.
        ids=all_ids if ids.dtype == state.ids.dtype or not named else _storable(all_ids),
        entity=np.append(state.entity, np.full(is_new.sum(), NEW)),
        next_id=None if state.next_id is None else state.next_id + len(ids),
        pairs=state.pairs[current],
        probabilities=state.probabilities[current],
    ), positions


def _storable(ids: np.ndarray) -> np.ndarray:
    """Whole numbers, or else texts, which is what comes back from a sheet or a saved table."""
    if ids.dtype != object:
        return ids
    # Ids that differ only in their outer spaces, or as 7 and "7" do, are refused as repeats.
    return as_ids(as_objects([as_text(id_) or None for id_ in ids]), len(ids))
