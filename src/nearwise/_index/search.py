"""Searching a store: under a filter, within a radius, and past the queries' own rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import check_number
from nearwise._core.exact import Neighbors
from nearwise._core.linalg import EPS, squared_norms, unit_rows
from nearwise._core.memory import ensure_fits
from nearwise._index.matches import Matches
from nearwise._index.rows import Rows, as_rows
from nearwise._index.store import Store
from nearwise._index.values import column_reader
from nearwise._index.where import Filter

_FIRST_TRY = 10  # Neighbours to look for, where only a radius limits them.
_PUSH = 0.5  # How far the point of `search_like` moves from the liked rows, away from the disliked.

# Some of the queries, and a mask of the rows that they may find, or None for all.
Group = tuple[np.ndarray, np.ndarray | None]


def _qualifying(
    store: Store, where: str | None, n: int, X: Any = None, own: np.ndarray | None = None
) -> Iterable[Group]:
    """What a filter lets `n` queries find. They are the rows `X`, or those at the places `own`."""
    if where is None or len(store) == 0:
        return [(np.arange(n), None)]
    metric, names = store.metric, store.with_rows("where=").columns
    # Only a filter that names the query needs a look at the queries' cells.
    asked = Rows.of(X) if X is not None and "query" in str(where).lower() else None
    query_names = names if own is not None else asked.filterable(metric) if asked else []

    def of_rows(name: str) -> Any:
        return store.reader(name).values

    def of_queries(name: str) -> Any:
        if own is not None:
            return of_rows(name).gather(own - store.removed.searchsorted(own))
        assert asked is not None
        table = asked.column(name, metric).table()
        if name not in names:
            return column_reader(table, name, metric).values
        # A lone 01/02/2024 or 1.850 cannot show how it is meant, but the indexed rows can.
        return store.reader(name).read(table)

    return Filter(where, names, query_names).masks(len(store), n, of_rows, of_queries)


def _point_of(store: Store, liked: Any, disliked: Any) -> tuple[Any, np.ndarray]:
    """The query that stands for some examples, and the places of those that are indexed rows."""
    (good, named), (bad, also_named) = _examples(store, liked), _examples(store, disliked)
    if good is None:
        raise ValueError("liked has no rows. Give at least one example.")
    point = good if bad is None else good + _PUSH * (good - bad)
    point = unit_rows(point) if store.metric.cosine else point
    query = sparse.csr_array(point) if store.is_sparse else point
    return query, np.union1d(named, also_named)


def _examples(store: Store, given: Any) -> tuple[np.ndarray | None, np.ndarray]:
    """The mean of some transformed rows, and their places if they were given by id."""
    places = np.empty(0, np.int64)
    if given is None:
        return None, places
    if isinstance(given, list | tuple):
        by_id = not any(isinstance(each, list | np.ndarray) for each in given)
    else:
        by_id = len(getattr(given, "shape", ())) < 2 and not isinstance(given, Mapping)
    if by_id:
        places = np.unique(store.find(given))
    Z = store.vectors_at(places) if by_id else store.embed(given)
    return (np.asarray(Z.mean(axis=0)).reshape(1, -1) if Z.shape[0] else None), places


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

    def of_rows(self, X: Any, ids: Any, where: str | None) -> Matches:
        """The matches of raw rows, or else of the indexed rows that have these ids."""
        if X is not None and ids is not None:
            raise ValueError("Give the queries as X or as ids, not both.")
        X = as_rows(X)
        if X is None:
            own = self.store.find(ids)
            queries, passed_over = self.store.vectors_at(own), own[:, None]
        else:
            own, queries = None, self.store.embed(X)
            passed_over = np.empty((queries.shape[0], 0), np.int64)
        groups = _qualifying(self.store, where, len(passed_over), X, own)
        return self._run(queries, passed_over, groups)

    def of_examples(self, liked: Any, disliked: Any, where: str | None) -> Matches:
        """The matches of the one query that stands for some examples."""
        query, named = _point_of(self.store, liked, disliked)
        return self._run(query, named[None], _qualifying(self.store, where, 1))

    def _run(self, queries: Any, passed_over: np.ndarray, groups: Iterable[Group]) -> Matches:
        """The matches of each query, other than the places in its row of `passed_over`."""
        k = int(min(self.n_neighbors or _FIRST_TRY, max(len(self.store) - passed_over.shape[1], 0)))
        _check_room(len(passed_over), k)
        results = [
            result
            for rows, wanted in groups
            for result in self._deepen(queries, passed_over, rows, wanted, k)
        ]
        if len(results) == 1:  # It has every query, in order.
            return self._matches(results[0][1])
        if self.n_neighbors is None:
            k = max((found.indices.shape[1] for _, found in results), default=0)
            _check_room(len(passed_over), k)
        best = Neighbors.absent(len(passed_over), k)
        for rows, found in results:
            width = found.indices.shape[1]
            best.indices[rows, :width], best.squared[rows, :width] = found
        return self._matches(best)

    def _matches(self, found: Neighbors) -> Matches:
        return Matches(self.store.ids_at(found.indices), np.sqrt(found.squared))

    def _deepen(
        self, queries: Any, passed_over: np.ndarray, rows: np.ndarray, wanted: Any, k: int
    ) -> Iterator[tuple[np.ndarray, Neighbors]]:
        """Find `k` rows. With no limit but a radius, go on for the queries that may have more."""
        while len(rows):
            places, squared = found = self._nearest(queries[rows], passed_over[rows], wanted, k)
            if self.n_neighbors is not None:
                yield rows, found
                return
            counts = (places >= 0).sum(axis=1)
            done = (counts < k) | (k >= len(self.store))
            width = counts[done].max(initial=0)
            yield rows[done], Neighbors(places[done, :width], squared[done, :width])
            rows, k = rows[~done], min(8 * k, len(self.store))

    def _nearest(self, queries: Any, passed_over: np.ndarray, wanted: Any, k: int) -> Neighbors:
        n, spare = passed_over.shape
        _check_room(n, k + spare)
        places, squared = self.store.nearest(queries, k + spare, wanted, self.effort, self.n_jobs)
        if self.radius is None and not spare:
            return Neighbors(places, squared)
        unwanted = squared > self._reach(queries)
        for column in passed_over.T:
            unwanted |= places == column[:, None]
        places[unwanted], squared[unwanted] = -1, np.inf
        order = np.argsort(unwanted, axis=1, kind="stable")[:, :k]
        return Neighbors(*(np.take_along_axis(each, order, axis=1) for each in (places, squared)))

    def _reach(self, queries: Any) -> Any:
        """The largest squared distance that counts as within the radius."""
        if self.radius is None:
            return np.inf
        # Even a copy of the query can differ from it by the rounding of the transform.
        rounding = 64 * EPS * np.sqrt(squared_norms(queries))
        return (self.radius * (1 + 4 * EPS) + rounding[:, None]) ** 2


def _check_room(n: int, k: int) -> None:
    ensure_fits(64 * n * k, "The matches", "Pass fewer queries, or ask for fewer neighbours.")
