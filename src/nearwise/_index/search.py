"""Searching a store: under a filter, within a radius, and past the queries' own rows."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._core.checks import Features, check_number
from nearwise._core.exact import Neighbors
from nearwise._core.linalg import EPS, squared_norms
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.notes import tell
from nearwise._index.examples import as_examples, by_relative_distance, nearest_to_any
from nearwise._index.matches import Matches
from nearwise._index.rows import StoredRows
from nearwise._index.store import Store
from nearwise._index.where import Filter
from nearwise.tables._rows import Matrix, Rows, RowsLike, as_rows
from nearwise.tables._table import Table

# Neighbours to look for at first, where only a radius limits them. More costs time for the queries
# that have few, and saves a further pass for those that have many.
_FIRST_TRY = 10

Queries = RowsLike | os.PathLike[str]
# Some of the queries, and a mask of the rows that they may find, or None for all.
QueryGroup = tuple[np.ndarray, np.ndarray | None]


def as_queries(X: Queries) -> Rows:
    """`as_rows`, where one text or one picture's path is a row too."""
    return as_rows([X] if isinstance(X, str | os.PathLike) else X)


def _qualifying(
    store: Store, where: str | None, count: int, asked: Rows | np.ndarray | None = None
) -> Iterable[QueryGroup]:
    """What a filter lets `count` queries find. They are some rows, or the places of stored ones."""
    if where is None or len(store) == 0:
        return [(np.arange(count), None)]
    rows = store.with_rows(Message("{where=}")).columns
    if isinstance(asked, np.ndarray):
        queries = rows.take(asked - store.removed.searchsorted(asked))
    elif isinstance(asked, Table | Matrix):
        queries = store.typed([StoredRows.of(asked)])
    else:
        queries = store.typed([StoredRows(count)])
    condition = Filter(where, rows, queries)
    tell(condition.notes)
    return condition.masks()


@dataclass(frozen=True)
class Search:
    """How many rows to find, how far away, and how hard to look."""

    store: Store
    n_neighbors: int | None
    effort: int
    n_jobs: int | None
    radius: float | None = None

    def __post_init__(self) -> None:
        has_radius = self.radius is not None
        check_number("n_neighbors", self.n_neighbors, at_least=1, integer=True, optional=has_radius)
        check_number("effort", self.effort, at_least=1, integer=True)

    def of_rows(self, X: Queries | None, ids: Any, where: str | None) -> Matches:
        """The matches of raw rows, or else of the indexed rows that have these ids."""
        if X is not None and ids is not None:
            raise ValueError("Give the queries as X or as ids, not both.")
        store = self.store
        asked = store.find(ids) if X is None else as_queries(X)
        if isinstance(asked, np.ndarray):
            queries, excluded = store.vectors_at(asked), asked[:, None]
        else:
            queries = store.embed(asked)
            excluded = np.empty((queries.shape[0], 0), np.int64)
        return self._run(queries, excluded, _qualifying(store, where, len(excluded), asked))

    def of_examples(self, liked: Any, disliked: Any, where: str | None) -> Matches:
        """The rows that are most like some examples, other than those themselves."""
        store = self.store
        (good, named), (bad, also_named) = as_examples(store, liked), as_examples(store, disliked)
        if good.shape[0] == 0:
            raise ValueError("liked has no rows. Give at least one example.")
        ((_, passed),) = _qualifying(store, where, 1)
        places, named = store.find(None), np.union1d(named, also_named)
        wanted = ~np.isin(places, named) & (True if passed is None else passed)
        k = min(self.n_neighbors or _FIRST_TRY, len(store) - len(named))
        if bad.shape[0]:
            return self._matches(
                by_relative_distance(store, good, bad, places[wanted], k, self.n_jobs)
            )
        _check_room(good.shape[0], k)
        return self._matches(
            nearest_to_any(store.nearest(good, k, wanted, self.effort, self.n_jobs), k)
        )

    def _run(
        self, queries: Features, excluded: np.ndarray, groups: Iterable[QueryGroup]
    ) -> Matches:
        """The matches of each query, other than the places in its row of `excluded`."""
        k = int(min(self.n_neighbors or _FIRST_TRY, max(len(self.store) - excluded.shape[1], 0)))
        _check_room(len(excluded), k)
        results = [
            result
            for rows, wanted in groups
            for result in self._deepen(queries, excluded, rows, wanted, k)
        ]
        if len(results) == 1:  # It has every query, in order.
            return self._matches(results[0][1])
        if self.n_neighbors is None:
            k = max((found.indices.shape[1] for _, found in results), default=0)
            _check_room(len(excluded), k)
        best = Neighbors.absent(len(excluded), k)
        for rows, found in results:
            width = found.indices.shape[1]
            best.indices[rows, :width], best.squared[rows, :width] = found
        return self._matches(best)

    def _matches(self, found: Neighbors) -> Matches:
        return Matches(self.store.ids_at(found.indices), np.sqrt(found.squared))

    def _deepen(
        self,
        queries: Features,
        excluded: np.ndarray,
        rows: np.ndarray,
        wanted: np.ndarray | None,
        k: int,
    ) -> Iterator[tuple[np.ndarray, Neighbors]]:
        """Find `k` rows. With no limit but a radius, go on for the queries that may have more."""
        while len(rows):
            places, squared = found = self._nearest(queries[rows], excluded[rows], wanted, k)
            if self.n_neighbors is not None:
                yield rows, found
                return
            counts = (places >= 0).sum(axis=1)
            done = (counts < k) | (k >= len(self.store))
            width = counts[done].max(initial=0)
            yield rows[done], Neighbors(places[done, :width], squared[done, :width])
            rows, k = rows[~done], min(8 * k, len(self.store))

    def _nearest(
        self, queries: Features, excluded: np.ndarray, wanted: np.ndarray | None, k: int
    ) -> Neighbors:
        # A query's own row is among its nearest, so as many more are found as will be dropped.
        n, spare = excluded.shape
        _check_room(n, k + spare)
        places, squared = self.store.nearest(queries, k + spare, wanted, self.effort, self.n_jobs)
        if self.radius is None and not spare:
            return Neighbors(places, squared)
        unwanted = squared > self._reach(queries)
        for column in excluded.T:
            unwanted |= places == column[:, None]
        places[unwanted], squared[unwanted] = -1, np.inf
        order = np.argsort(unwanted, axis=1, kind="stable")[:, :k]
        return Neighbors(*(np.take_along_axis(each, order, axis=1) for each in (places, squared)))

    def _reach(self, queries: Features) -> Any:
        """The largest squared distance that counts as within the radius."""
        if self.radius is None:
            return np.inf
        # Even a copy of the query can differ from it by the rounding of the transform.
        rounding = 64 * EPS * np.sqrt(squared_norms(queries))
        return (self.radius * (1 + 4 * EPS) + rounding[:, None]) ** 2


def _check_room(n: int, k: int) -> None:
    ensure_fits(64 * n * k, "The matches", "Pass fewer queries, or ask for fewer neighbours.")
