"""Changing an index. Each function gives a new store, which shares the old one's parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.checks import Features, listed
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._index.matches import as_ids, id_list
from nearwise._index.part import SMALL, Part
from nearwise._index.rows import StoredRows, stack_matrices, stack_rows
from nearwise._index.store import Store
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._names import find_columns, require_column
from nearwise.tables._rows import Matrix, Partitions, Rows
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables.kinds.picture import with_full_paths

# A part is merged with the later ones once they hold this many times its rows. More growth means
# fewer copies of each row, and more parts to search.
_GROWTH = 3
# So many rows show the kind of a column that only filters read. More would slow every build.
_SAMPLE_ROWS = 2000

# Rows on their way into a store: transformed, their ids, and as they were given.
Batch = tuple[Features, np.ndarray, StoredRows | None]


def added(store: Store, rows: Rows, ids: Any, may_replace: bool, n_jobs: int | None) -> Store:
    """The store with more rows. The arguments are those of `NeighborIndex.add`."""
    ids = store.id_column if ids is None else ids
    if ids is None and store.next_id is None:
        raise ValueError("Give ids for all of an index's rows, or for none.")
    if ids is None and may_replace:
        text = "{replace=True} needs the ids of the rows that are to be replaced."
        raise ValueError(Message(text))
    vectors = store.embed(rows)
    given = _in_memory(rows) if store.keeps_rows or isinstance(ids, str) else None
    if given is not None and isinstance(ids, str):
        ids = given.frame[require_column("ids", ids, given.columns)]
    ids, places = as_ids(ids, vectors.shape[0], store.next_id or 0), np.empty(0, np.int64)
    if len(ids) == 0:
        return store
    next_id = store.next_id if ids.dtype != object else None
    # Numbers that were never given out need no looking up.
    if store.parts and (next_id is None or ids.min() < next_id):
        places = store.places(ids.tolist())
        if not may_replace and (taken := ids[places >= 0].tolist()):
            text = (
                "These ids are in the index already: {ids}. To put the new rows in their place, "
                "pass {replace=True}."
            )
            raise ValueError(Message(text, ids=listed(taken)))
    kept = None
    if given is not None and store.keeps_rows:
        given = _in_form_of_store(store, _named_as_in_store(store, given))
        if isinstance(given.matrix, np.ndarray):
            ensure_fits(given.matrix.nbytes, "Keeping the rows", Message("Pass {keep_rows=False}."))
        # This is a copy, which later changes to the user's arrays do not reach.
        kept = StoredRows.of(given).take(np.arange(len(given)))
        store = replace(store, schema=store.schema.extended(given[_sample(len(given))]))
    next_id = None if next_id is None else max(next_id, int(ids.max()) + 1)
    store = replace(_without(store, places[places >= 0]), next_id=next_id)
    return _extended(store, (vectors, ids, kept), n_jobs)


def removed(store: Store, ids: Any, n_jobs: int | None) -> Store:
    """The store without the rows that have these ids."""
    return _extended(_without(store, store.find(id_list(ids))), None, n_jobs)


def reembedded(store: Store, metric: Metric, n_jobs: int | None) -> Store:
    """The same rows under another metric, as one part."""
    places = store.with_rows("Re-embedding").find(None)
    schema = (metric.schema or Schema()).joined(store.schema)
    fresh = replace(store, metric=metric, schema=schema, parts=(), removed=store.removed[:0])
    if len(places) == 0:
        return fresh
    rows = store.rows_at(places)
    vectors = fresh.embed(rows.table() if rows.matrix is None else Matrix(rows.matrix))
    return _extended(fresh, (vectors, store.ids_at(places), rows), n_jobs)


def with_schema(store: Store) -> Store:
    """A store of format 1, which saved no schema, with the one that its rows suggest."""
    schema = store.metric.schema or Schema()
    for part in store.parts:
        if part.rows is not None:
            schema = schema.extended(part.rows.take(_sample(len(part))).table())
    return replace(store, schema=schema)


def _sample(count: int) -> np.ndarray:
    return np.arange(0, count, count // _SAMPLE_ROWS + 1)


def _in_memory(rows: Rows) -> Table:
    """Any rows as a table, which holds a matrix as its `matrix`."""
    return StoredRows.of(
        Matrix(dense(rows.matrix())) if isinstance(rows, Partitions) else rows
    ).table()


def _named_as_in_store(store: Store, table: Table) -> Table:
    """New rows, such that their cells mean the same among the store's as in their own file.

    A column takes the known name that it matches, whatever its letter case. Texts and pictures are
    under the metric's names, and pictures have their full paths.
    """
    known, encoding = store.columns.names, views.encoding(store.metric)
    matched = zip(find_columns(known, table.columns), known, strict=True)
    frame = table.frame.rename({own: name for own, name in matched if own})
    if encoding is not None and table.matrix is None:
        for step in (step for step in encoding.steps if step.kind in ("text", "picture")):
            cells = encoding.select(table)
            cells = with_full_paths(cells, step.name) if step.kind == "picture" else cells
            name = find_columns([step.name], frame.columns)[0] or step.name
            frame = frame.with_columns(cells.frame[step.name].alias(name))
    return replace(table, frame=frame).with_source(path="")


def _in_form_of_store(store: Store, table: Table) -> Table:
    """New rows as a table if the store keeps one, and as a matrix if it keeps one."""
    first = store.parts[0].rows if store.parts else None
    if first is None or (first.matrix is None and table.matrix is None):
        return table
    if first.matrix is None:
        import polars as pl

        values = dense(table.matrix)
        names = store.matrix_names(values) if store.metric.feature_names else first.names
        if set(names) <= set(first.names) and len(names) == values.shape[1]:
            others = [column for column in table.frame if column.name not in names]
            frame = pl.from_numpy(values, names, orient="row").hstack(others)
            return replace(table, frame=frame, matrix=None)
    else:
        matrix = views.features(store.metric, table)[0] if table.matrix is None else table.matrix
        if matrix.shape[1] == first.matrix.shape[1]:
            return replace(table, matrix=matrix)
    form = "a table" if first.matrix is None else f"a matrix of {first.matrix.shape[1]} columns"
    raise ValueError(f"The index keeps its rows as {form}. Add new rows in the same form.")


def _without(store: Store, places: np.ndarray) -> Store:
    """The store less some rows, which stay in their parts until `_extended` merges those."""
    return replace(store, removed=np.union1d(store.removed, places)) if len(places) else store


def _extended(store: Store, new: Batch | None, n_jobs: int | None) -> Store:
    """The store with any new rows at its end, and with its last parts merged if that is due.

    Each merge that growth causes at least quadruples a row's part, so a row is seldom copied.
    """
    gone = np.diff(store.removed.searchsorted(store.starts))
    sizes = np.diff(store.starts) - gone
    # The rows that would be in one part, if each part were merged with all that follows it.
    tails = np.cumsum(sizes[::-1])[::-1] + (0 if new is None else len(new[1]))
    due = (tails >= (1 + _GROWTH) * sizes) | (gone > sizes)
    due |= (tails <= SMALL) & (new is not None)
    first = int(due.argmax()) if due.any() else len(store.parts)
    kept = replace(
        store, parts=store.parts[:first], removed=store.removed[store.removed < store.starts[first]]
    )
    batches = [] if new is None else [new]
    places = np.setdiff1d(np.arange(store.starts[first], store.starts[-1]), store.removed, True)
    if len(places):
        rows = store.rows_at(places) if store.keeps_rows else None
        batches.insert(0, (store.vectors_at(places), store.ids_at(places), rows))
    if not batches:
        return kept
    vectors, ids, given = zip(*batches, strict=True)
    rows = stack_rows(given, store.schema) if store.keeps_rows else None
    part = Part.of(stack_matrices(vectors), np.concatenate(ids), rows, store.approximate, n_jobs)
    return replace(kept, parts=(*kept.parts, part))
