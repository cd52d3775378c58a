"""`NeighborIndex`: search and re-ranking under a metric."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearwise._core.blocks import block_rows, row_slices, thread_count
from nearwise._core.checks import check_choice, check_number, is_dask, listed
from nearwise._core.linalg import dense, squared_norms
from nearwise._core.memory import ensure_fits
from nearwise._core.nearest import nearest
from nearwise._core.optional import require
from nearwise._metric.value import as_metric
from nearwise._neighbors.matches import Matches, as_ids

_FEW_QUERIES = 16  # Up to here, preparing tiles would cost more than the search.
_GRAPH_LINKS = 32


class NeighborIndex:
    """Rows to be searched under a metric.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance.
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        Raw rows. The index keeps them transformed, in memory.
    ids : sequence of shape (n_samples,), optional
        A distinct name for each row; by default, its number.
    approximate : bool
        Search an HNSW graph (it needs ``faiss-cpu``), which is far quicker on many rows and may
        miss a neighbour. The distances reported are exact either way.
    n_jobs : int, optional
        Threads; by default, as many as BLAS may use.
    """

    def __init__(
        self,
        metric: Any,
        X: Any,
        *,
        ids: Any = None,
        approximate: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        check_choice("approximate", approximate, (True, False))
        thread_count(n_jobs)
        self._metric, self._n_jobs = as_metric(metric), n_jobs
        self._graph: Any = None
        if approximate:
            faiss = require("faiss", "faiss")
            self._graph = faiss.IndexHNSWFlat(self._metric.n_components, _GRAPH_LINKS)
            self._graph.hnsw.efConstruction = 100
        Z = self._metric.transform(X)
        if Z.shape[0] == 0:
            raise ValueError("X has no rows, so there is nothing to search.")
        self._ids = as_ids(ids, Z.shape[0])
        self._sparse = sparse.issparse(Z) and not approximate
        Z = self._uniform(Z)
        # An offset would cancel the digits. The median, unlike the mean, keeps exact ties.
        self._origin = None if self._sparse else np.median(Z[:: len(Z) // 64 + 1], axis=0)
        if self._origin is not None:
            Z -= self._origin
        self._Z, self._norms = Z, squared_norms(Z)
        self._unit = float(np.sqrt(self._norms.max())) or 1.0  # Keeps float32 in its range.
        self._named = ids is not None
        self._places: dict[Any, int] = {}
        self._link(Z)

    def __len__(self) -> int:
        return len(self._ids)

    def add(self, X: Any, *, ids: Any = None) -> Self:
        """Index more rows. Each call copies the index, so add them in large batches."""
        if self._named != (ids is not None):
            raise ValueError("Give ids for all of an index's rows, or for none.")
        Z = self._encode(X)
        ids = as_ids(ids, Z.shape[0], len(self))
        if self._named and (taken := [id_ for id_ in ids.tolist() if id_ in self._lookup()]):
            raise ValueError(f"These ids are in the index already: {listed(taken)}.")
        self._Z = sparse.vstack([self._Z, Z], "csr") if self._sparse else np.vstack([self._Z, Z])
        self._norms = np.concatenate([self._norms, squared_norms(Z)])
        self._ids = np.concatenate([self._ids, ids])
        self._link(Z)
        return self

    def search(self, X: Any = None, n_neighbors: int = 10, *, effort: int = 100) -> Matches:
        """The nearest indexed rows of each row of `X`.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_queries, n_features), optional
            Raw queries. Without them, each indexed row gets its nearest *other* rows.
        n_neighbors : int
            How many; fewer if the index has fewer. Equally near rows come in their order.
        effort : int
            Candidates that an approximate search keeps in view: more is slower and misses fewer.

        Returns
        -------
        ids, distances : arrays of shape (n_queries, n_neighbors)
            As a named tuple.
        """
        check_number("n_neighbors", n_neighbors, at_least=1, integer=True)
        check_number("effort", effort, at_least=1, integer=True)
        queries = self._Z if X is None else self._encode(X)
        n, k = queries.shape[0], min(n_neighbors + (X is None), len(self))
        ensure_fits(48 * n * k, "The matches", "Pass fewer queries, or ask for fewer neighbours.")
        if self._graph is None:
            places = self._exact(queries, k)
        else:
            with self._faiss() as faiss:
                settings = faiss.SearchParametersHNSW(efSearch=int(min(max(effort, k), len(self))))
                places = self._graph.search(self._single(queries), int(k), params=settings)[1]
            # Among many duplicates, the graph can fail to reach enough rows.
            short = (places < 0).any(axis=1)
            places[short] = self._exact(queries[short], k)
        if X is None:
            places[places == np.arange(n)[:, None]] = -1
        return self._rank(queries, places, k - (X is None))

    def rerank(self, X: Any, candidates: Any, n_neighbors: int | None = None) -> Matches:
        """Order another system's candidates by this metric.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_queries, n_features)
            Raw queries.
        candidates : sequence of n_queries sequences of ids
            They may differ in length. Repeats, and padding by None or −1, are dropped.
        n_neighbors : int, optional
            Keep only this many.

        Returns
        -------
        ids, distances : arrays of shape (n_queries, n_kept)
            As a named tuple. Short rows end in infinite distances, with the id −1 or None.
        """
        check_number("n_neighbors", n_neighbors, at_least=1, integer=True, optional=True)
        queries, known = self._encode(X), self._lookup()
        lists = list(candidates.to_numpy() if hasattr(candidates, "to_numpy") else candidates)
        if len(lists) != queries.shape[0] or any(map(np.isscalar, lists)):
            raise ValueError(
                f"candidates must hold a list of ids for each of the {queries.shape[0]} queries."
            )
        lists = [dict.fromkeys(ids.tolist() if hasattr(ids, "tolist") else ids) for ids in lists]
        places = np.full((len(lists), max(map(len, lists), default=0)), -1)
        for row, ids in zip(places, lists, strict=True):
            if unknown := [id_ for id_ in ids if id_ not in known and id_ not in (None, -1)]:
                raise ValueError(
                    f"These candidates are not in the index: {listed(unknown)}. Add their rows, "
                    "or pass the other system's ids as ids=."
                )
            row[: len(ids)] = [known.get(id_, -1) for id_ in ids]
        return self._rank(queries, places, n_neighbors)

    def _uniform(self, Z: Any) -> Any:
        if self._sparse:
            return sparse.csr_array(Z.compute() if is_dask(Z) else Z)
        if not isinstance(Z, np.ndarray):
            remedy = "Use fewer rows, or shorten them with Metric.truncate."
            ensure_fits(8 * Z.shape[0] * Z.shape[1], "Holding the transformed rows", remedy)
        return dense(Z)

    def _encode(self, X: Any) -> Any:
        Z = self._uniform(self._metric.transform(X))
        return Z if self._origin is None else Z - self._origin

    def _lookup(self) -> dict[Any, int]:
        if len(self._places) < len(self):
            self._places = {id_: place for place, id_ in enumerate(self._ids.tolist())}
        return self._places

    def _exact(self, queries: Any, k: int) -> np.ndarray:
        if self._sparse or len(queries) > _FEW_QUERIES:
            return nearest(queries, self._Z, k, n_jobs=self._n_jobs).indices
        places = np.empty((len(queries), k), np.int64)
        for found, scores in zip(places, (-2 * queries) @ self._Z.T, strict=True):
            scores += self._norms
            near = np.flatnonzero(scores <= np.partition(scores, k - 1)[k - 1])
            found[:] = near[np.argsort(scores[near], kind="stable")[:k]]
        return places

    def _rank(self, queries: Any, places: np.ndarray, k: int | None) -> Matches:
        """Sort candidates by distances taken from differences, which keep all their digits."""
        squared = np.full(places.shape, np.inf)
        i, j = np.nonzero(places >= 0)
        for part in row_slices(len(i), block_rows(16 if self._sparse else queries.shape[1])):
            at = i[part], j[part]
            squared[at] = squared_norms(self._Z[places[at]] - queries[at[0]])
        order = np.lexsort((places, squared))[:, :k]
        places, squared = (np.take_along_axis(a, order, axis=1) for a in (places, squared))
        ids = self._ids[places]
        ids[places < 0] = None if ids.dtype == object else -1
        return Matches(ids, np.sqrt(squared))

    def _link(self, Z: Any) -> None:
        if self._graph is not None:
            with self._faiss():
                for rows in row_slices(len(Z), 2**14):  # In steps, so that Ctrl-C works.
                    self._graph.add(self._single(Z[rows]))

    def _single(self, Z: np.ndarray) -> np.ndarray:
        return (Z / self._unit).astype(np.float32)

    @contextmanager
    def _faiss(self) -> Iterator[Any]:
        faiss = require("faiss", "faiss")
        before = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(thread_count(self._n_jobs))
        try:
            yield faiss
        finally:
            faiss.omp_set_num_threads(before)

    def __repr__(self) -> str:
        kind = "exact" if self._graph is None else "approximate"
        return f"NeighborIndex({len(self):,} rows, {kind}, {self._metric!r})"
