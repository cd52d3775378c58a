"""Changing an index. Each function gives a new store, which shares the old one's parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.checks import Features, listed
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._index.matches import as_ids, id_list, ids_like
from nearwise._index.part import LARGE, SMALL, Part, new_name
from nearwise._index.rows import StoredRows, sample_of, stack_matrices, stack_rows
from nearwise._index.store import Store
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._names import find_columns, name_key, require_column
from nearwise.tables._rows import Matrix, Partitions, Rows
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table
from nearwise.tables._text import shown
from nearwise.tables.kinds.picture import with_full_paths

# A part is merged with the later ones once they hold this many times its rows. More growth means
# fewer copies of each row, and more parts to search.
_GROWTH = 3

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
        ids = ids_like(ids, store.example_id)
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
        given = given.drop(*filter(None, find_columns(store.dropped, given.columns)))
        given = _in_form_of_store(store, _named_as_in_store(store, given))
        if isinstance(given.matrix, np.ndarray):
            ensure_fits(given.matrix.nbytes, "Keeping the rows", Message("Pass {keep_rows=False}."))
        # This is a copy, which later changes to the user's arrays do not reach.
        kept = StoredRows.of(given).take(np.arange(len(given)))
        store = replace(store, schema=store.schema.extended(given[sample_of(len(given))]))
    next_id = None if next_id is None else max(next_id, int(ids.max()) + 1)
    store = replace(_without(store, places[places >= 0]), next_id=next_id)
    return _extended(store, (vectors, ids, kept), n_jobs)


def removed(store: Store, ids: Any, n_jobs: int | None) -> Store:
    """The store without the rows that have these ids."""
    places = store.find(ids := id_list(ids))
    _check_numbers_are_meant(store, ids, places)
    # Until the index is saved, removed rows are only skipped, unless they are most of a part.
    return erased(_without(store, places), n_jobs, share=0.5)


def erased(store: Store, n_jobs: int | None, share: float = 0) -> Store:
    """The store, with new parts in place of those that have lost more than a `share` of rows."""
    if len(store.removed) == 0:
        return store
    parts, present = list[Part](), [np.empty(0, bool)]
    for start, part in zip(store.starts, store.parts, strict=False):
        kept = store.present[start : start + len(part)]
        is_due = np.count_nonzero(~kept) > share * len(part)
        parts += part.only(kept, store.approximate, n_jobs) if is_due else [part]
        present.append(kept[kept] if is_due else kept)
    return replace(store, parts=tuple(parts), removed=np.flatnonzero(~np.concatenate(present)))


def without_columns(store: Store, wanted: Sequence[str]) -> Store:
    """The store without some of its rows' columns, now and in all later rows."""
    known = store.columns.names
    # A misspelt name must be refused, or the user would believe that its cells are erased.
    dropped = find_columns(wanted, store.dropped)
    fresh = [name for name, was in zip(wanted, dropped, strict=True) if not was]
    if not (store.keeps_rows and fresh):
        return store
    names = [require_column("columns", name, known) for name in fresh]
    first, encoding = store.parts[0].rows or StoredRows(0), views.encoding(store.metric)
    # A metric that knows no names reads every column of a table.
    unnamed = first.names if first.matrix is None else ()
    used = encoding.columns if encoding else store.metric.feature_names or unnamed
    in_use = [*find_columns(used, known), *store.matrix_names(first.matrix), store.id_column]
    if needed := [name for name in names if name in in_use]:
        text = (
            "The index needs column {name}, as its ids or for its metric. To leave it out, fit "
            "with {ignore=} and build the index again."
        )
        raise ValueError(Message(text, name=shown(needed[0])))
    parts = list(store.parts)
    for j, part in enumerate(parts):
        if part.rows is not None and (own := set(names).intersection(part.rows.names)):
            parts[j] = replace(
                part, rows=StoredRows.of(part.rows.table().drop(*own)), name=new_name()
            )
    schema = replace(
        store.schema, columns=tuple(c for c in store.schema.columns if c.name not in names)
    )
    return replace(store, parts=tuple(parts), schema=schema, dropped=(*store.dropped, *names))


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
            schema = schema.extended(part.rows.take(sample_of(len(part))).table())
    return replace(store, schema=schema)


def _check_numbers_are_meant(store: Store, ids: list[Any], places: np.ndarray) -> None:
    """Refuse to remove row number 5 if the rows' own id column calls another row 5."""
    if store.next_id is None or not store.keeps_rows:
        return
    for name in store.schema.named("id"):
        if name in store.columns.names and name_key(name).endswith("id"):
            own = np.array(ids_like(store.columns.read(name).values, 0), object)
            elsewhere = set(own).difference(own[places - store.removed.searchsorted(places)])
            if clashes := [id_ for id_ in ids if id_ in elsewhere]:
                text = (
                    "The rows are numbered, and column {name} gives the id {id} to another row "
                    "than number {id}. Build the index again with {ids=}, the column or a list."
                )
                raise ValueError(Message(text, name=shown(name), id=clashes[0]))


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
    """The store less some rows, which stay in their parts until those are merged or erased."""
    return replace(store, removed=np.union1d(store.removed, places)) if len(places) else store


def _extended(store: Store, new: Batch, n_jobs: int | None) -> Store:
    """The store with new rows at its end, and with its last parts merged if that is due.

    Each merge that growth causes at least quadruples a row's part, so a row is seldom copied.
    """
    sizes = np.diff(store.starts) - np.diff(store.removed.searchsorted(store.starts))
    # The rows that would be in one part, if each part were merged with all that follows it.
    tails = np.cumsum(sizes[::-1])[::-1] + len(new[1])
    due = (tails >= (1 + _GROWTH) * sizes) | (tails <= SMALL)
    if not store.approximate:
        due[: np.flatnonzero(sizes >= LARGE // 2).max(initial=-1) + 1] = False
    first = int(due.argmax()) if due.any() else len(store.parts)
    start, batches = store.starts[first], [new]
    if len(places := start + np.flatnonzero(store.present[start:])):
        rows = store.rows_at(places) if store.keeps_rows else None
        batches.insert(0, (store.vectors_at(places), store.ids_at(places), rows))
    vectors, ids, given = zip(*batches, strict=True)
    rows = stack_rows(given, store.schema) if store.keeps_rows else None
    part = Part.of(stack_matrices(vectors), np.concatenate(ids), rows, store.approximate, n_jobs)
    return replace(
        store, parts=(*store.parts[:first], part), removed=store.removed[store.removed < start]
    )
