"""Changing an index. Each function gives a new store, which shares the old one's parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._core.checks import listed
from nearwise._index.matches import as_ids, id_list
from nearwise._index.part import SMALL, Part
from nearwise._index.rows import Rows, stack_matrices, stack_rows
from nearwise._index.store import Store
from nearwise._metric.value import Metric
from nearwise.tables._frames import as_table, is_table
from nearwise.tables._names import require_column

_GROWTH = 3  # A part is merged with the later ones once they hold this many times its rows.

# Rows on their way into a store: transformed, their ids, and as they were given.
Batch = tuple[Any, np.ndarray, Rows | None]


def added(
    store: Store, X: Any, ids: Any, columns: Any, may_replace: bool, n_jobs: int | None
) -> Store:
    """The store with more rows. The arguments are those of `NeighborIndex.add`."""
    ids = store.id_column if ids is None else ids
    if ids is None and store.next_id is None:
        raise ValueError("Give ids for all of an index's rows, or for none.")
    if ids is None and may_replace:
        raise ValueError("replace=True needs the ids of the rows that are to be replaced.")
    if columns is not None and not store.keeps_rows:
        raise ValueError("columns needs the rows kept: X in memory, and keep_rows=True.")
    if is_table(X) and hasattr(X, "collect"):
        X = as_table(X)  # A lazy frame is computed once.
    Z = store.embed(X)
    if isinstance(ids, str):
        table = Rows.of(X, columns).table()
        ids = table.frame[require_column("ids", ids, table.columns)]
    ids, places = as_ids(ids, Z.shape[0], store.next_id or 0), np.empty(0, np.int64)
    if len(ids) == 0:
        return store
    whole = ids.dtype != object
    # Numbers that were never given out need no looking up.
    if store.parts and not (whole and store.next_id is not None and ids.min() >= store.next_id):
        places = store.places(ids.tolist())
        if not may_replace and (taken := ids[places >= 0].tolist()):
            raise ValueError(
                f"These ids are in the index already: {listed(taken)}. To put the new rows in "
                "their place, pass replace=True."
            )
    rows = _kept(store, X, columns) if store.keeps_rows else None
    next_id = (
        max(store.next_id, int(ids.max()) + 1) if whole and store.next_id is not None else None
    )
    store = replace(_without(store, places[places >= 0]), next_id=next_id)
    return _extended(store, (Z, ids, rows), n_jobs)


def _kept(store: Store, X: Any, columns: Any) -> Rows:
    """A copy of new rows, in the form of those that the store has."""
    rows = Rows.of(X, columns).copy()
    rows = rows.named_like(store.columns, store.metric, getattr(X, "_path", ""))
    model = store.parts[0].rows if store.parts else None
    return rows if model is None else rows.in_form_of(model, store.metric)


def removed(store: Store, ids: Any, n_jobs: int | None) -> Store:
    """The store without the rows that have these ids."""
    return _extended(_without(store, store.find(id_list(ids))), None, n_jobs)


def reembedded(store: Store, metric: Metric, n_jobs: int | None) -> Store:
    """The same rows under another metric, as one part."""
    places = store.with_rows("Re-embedding").find(None)
    fresh = replace(store, metric=metric, parts=(), removed=store.removed[:0])
    if len(places) == 0:
        return fresh
    rows = store.rows_at(places)
    return _extended(fresh, (fresh.embed(rows.for_metric()), store.ids_at(places), rows), n_jobs)


def _without(store: Store, places: np.ndarray) -> Store:
    """The store less some rows, which stay in their parts until `_extended` merges those."""
    return replace(store, removed=np.union1d(store.removed, places)) if len(places) else store


def _extended(store: Store, new: Batch | None, n_jobs: int | None) -> Store:
    """The store with any new rows at its end, and with its last parts merged if that is due.

    Each merge that growth causes at least quadruples a row's part, so a row is seldom copied.
    """
    gone = np.diff(store.removed.searchsorted(store.starts))
    sizes = np.diff(store.starts) - gone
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
    rows = stack_rows(given, store.metric) if store.keeps_rows else None
    part = Part.of(stack_matrices(vectors), np.concatenate(ids), rows, store.approximate, n_jobs)
    return replace(kept, parts=(*kept.parts, part))
