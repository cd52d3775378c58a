"""Searching a store: under a filter, within a radius, and past the queries' own rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._core.checks import check_number
from nearwise._core.exact import Neighbors
from nearwise._core.linalg import EPS, squared_norms, unit_rows
from nearwise._core.memory import ensure_fits
from nearwise._neighbors.matches import Matches
from nearwise._neighbors.rows import Rows
from nearwise._neighbors.store import Store
from nearwise._neighbors.values import column_reader
from nearwise._neighbors.where import Filter
from nearwise.tables._frames import is_table

_PUSH = 0.5  # How far the point of `search_like` moves from the liked rows, away from the disliked.

# Some of the queries, and a mask of the rows that they may find, or None for all.
Group = tuple[np.ndarray, np.ndarray | None]


def qualifying(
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


def point_of(store: Store, liked: Any, disliked: Any) -> tuple[Any, np.ndarray]:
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
        by_id = not is_table(given) and len(getattr(given, "shape", ())) < 2
    if by_id:
        places = np.unique(store.find(given))
    Z = store.vectors_at(places) if by_id else store.embed(given)
    return (np.asarray(Z.mean(axis=0)).reshape(1, -1) if Z.shape[0] else None), places


@dataclass(frozen=True)
class Search:
    """How many rows to find, how far away, and how hard to look."""

    store: Store
    n_neighbors: int | None
    radius: float | None
    effort: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        check_number("n_neighbors", self.n_neighbors, at_least=1, integer=True, optional=True)
        check_number("radius", self.radius, at_least=0, optional=True)
        check_number("effort", self.effort, at_least=1, integer=True)

    @property
    def is_unlimited(self) -> bool:
        return self.n_neighbors is None and self.radius is not None

    def run(self, queries: Any, passed_over: np.ndarray, groups: Iterable[Group]) -> Matches:
        """The matches of each query, other than the places in its row of `passed_over`."""
        k = int(min(self.n_neighbors or 10, max(len(self.store) - passed_over.shape[1], 0)))
        results = [
            result
            for rows, wanted in groups
            for result in self._deepen(queries, passed_over, rows, wanted, k)
        ]
        if self.is_unlimited:
            k = max((found.indices.shape[1] for _, found in results), default=0)
        _check_room(len(passed_over), k)
        best = Neighbors.absent(len(passed_over), k)
        for rows, found in results:
            width = found.indices.shape[1]
            best.indices[rows, :width], best.squared[rows, :width] = found
        return Matches(self.store.ids_at(best.indices), np.sqrt(best.squared))

    def _deepen(
        self, queries: Any, passed_over: np.ndarray, rows: np.ndarray, wanted: Any, k: int
    ) -> Iterator[tuple[np.ndarray, Neighbors]]:
        """Find `k` rows. With no limit but a radius, go on for the queries that may have more."""
        spare = passed_over.shape[1]
        while len(rows):
            _check_room(len(rows), k + spare)
            some = queries[rows]
            places, squared = self.store.nearest(some, k + spare, wanted, self.effort, self.n_jobs)
            unwanted = (places < 0) | (squared > self._reach(some))
            for column in passed_over[rows].T:
                unwanted |= places == column[:, None]
            places[unwanted], squared[unwanted] = -1, np.inf
            counts = (~unwanted).sum(axis=1)
            done = (counts < k) | (not self.is_unlimited or k + spare >= len(self.store))
            width = min(k, counts[done].max(initial=0))
            order = np.argsort(unwanted[done], axis=1, kind="stable")[:, :width]
            found = (np.take_along_axis(each[done], order, axis=1) for each in (places, squared))
            yield rows[done], Neighbors(*found)
            rows, k = rows[~done], min(8 * k, len(self.store))

    def _reach(self, queries: Any) -> Any:
        """The largest squared distance that counts as within the radius."""
        if self.radius is None:
            return np.inf
        # Even a copy of the query can differ from it by the rounding of the transform.
        rounding = 64 * EPS * np.sqrt(squared_norms(queries))
        return (self.radius * (1 + 4 * EPS) + rounding[:, None]) ** 2


def _check_room(n: int, k: int) -> None:
    ensure_fits(64 * n * k, "The matches", "Pass fewer queries, or ask for fewer neighbours.")
