"""`NeighborIndex`: search and re-ranking under a metric."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nearwise._core.blocks import thread_count
from nearwise._core.checks import check_choice, check_number, listed
from nearwise._core.messages import Message
from nearwise._core.optional import require
from nearwise._index import updates
from nearwise._index.drift import drift_under
from nearwise._index.folder import Revisions
from nearwise._index.index_files import INDEX, read_store, store_files
from nearwise._index.matches import Matches, id_list, ids_written_as
from nearwise._index.search import Queries, Search
from nearwise._index.store import Store
from nearwise._metric.value import Metric, as_metric
from nearwise.tables._rows import Matrix, Partitions, RowsLike, as_rows, in_memory
from nearwise.tables._schema import Schema
from nearwise.tables._table import Table

if TYPE_CHECKING:
    import polars as pl

# So many of the indexed rows show what is usual. More would find rarer categories, more slowly.
_DRIFT_ROWS = 20_000


class NeighborIndex:
    """Rows to be searched under a metric.

    Parameters
    ----------
    metric : Metric or fitted learner
        The distance.
    X : table, array or sparse matrix of shape (n_samples, n_features)
        Raw rows. A table may have more columns than the metric uses, for filters.
    ids : sequence of shape (n_samples,), or str, optional
        A distinct name for each row, or the column that holds those. By default rows are numbered
        from 0. With a `range`, they are numbered from its start.
    columns : table, optional
        Further columns for filters, where `X` is a matrix.
    approximate : bool
        Search an HNSW graph (it needs ``faiss-cpu``), which is far quicker on many rows and may
        miss a neighbour. The distances reported are exact either way.
    keep_rows : bool
        Keep a copy of `X`, which filters, `rows` and `reembed` need. A Dask array is never kept.
    n_jobs : int, optional
        Threads; by default, as many as BLAS may use.

    Examples
    --------
    >>> metric = Metric.from_diagonal([1.0], feature_names=["area"])
    >>> houses = {"area": [50, 60, 90], "city": ["Ely", "Ayr", "Ely"]}
    >>> index = NeighborIndex(metric, houses, ids=["a", "b", "c"])
    >>> index.search({"area": [65], "city": ["Ely"]}, 2, where="city = query.city").ids.tolist()
    [['a', 'c']]
    """

    def __init__(
        self,
        metric: Any,
        X: RowsLike,
        *,
        ids: Any = None,
        columns: RowsLike | None = None,
        approximate: bool = False,
        keep_rows: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        check_choice("approximate", approximate, (True, False))
        check_choice("keep_rows", keep_rows, (True, False))
        thread_count(n_jobs)
        if approximate:
            require("faiss", "faiss")
        metric, rows = as_metric(metric), as_rows(X)
        self._store = Store(
            metric,
            bool(approximate),
            bool(keep_rows) and not isinstance(rows, Partitions),
            id_column=ids if isinstance(ids, str) else None,
            next_id=0 if ids is None or isinstance(ids, range) else None,
            schema=metric.schema or Schema(),
        )
        self._n_jobs = n_jobs
        # State is replaced and never changed in place, so `copy.copy` gives an index of its own.
        self._revisions: Revisions = {}
        if len(self.add(rows, ids=ids, columns=columns)) == 0:
            raise ValueError("X has no rows, so there is nothing to search.")

    def __len__(self) -> int:
        return len(self._store)

    def __contains__(self, id_: Any) -> bool:
        return bool(self._store.places(id_list([id_]))[0] >= 0)

    @property
    def metric(self) -> Metric:
        """The distance."""
        return self._store.metric

    @property
    def ids(self) -> np.ndarray:
        """The rows' ids, in the order in which they were added."""
        return self._store.ids_at(np.flatnonzero(self._store.present))

    @property
    def id_column(self) -> str | None:
        """The column that the ids come from, if ``ids=`` named one."""
        return self._store.id_column

    @property
    def schema(self) -> Schema:
        """How the cells of each kept column are read."""
        return self._store.schema

    def ids_written_as(self, texts: Iterable[str]) -> list[Any]:
        """The ids that some texts stand for, such as 1042 for "1042". Other texts are kept."""
        return ids_written_as(texts, self, self._store.example_id)

    def rows(self, ids: Any = None) -> Table:
        """The rows with these ids, or all, as they were given. An array is the table's `matrix`."""
        store = self._store.with_rows("Giving rows back")
        return store.rows_at(store.find(ids)).table()

    def add(
        self,
        X: RowsLike,
        *,
        ids: Any = None,
        columns: RowsLike | None = None,
        replace: bool = False,
    ) -> Self:
        """Index more rows, at a cost in proportion to their number.

        An id that is in the index already is an error, unless its row is to be replaced.
        """
        rows = as_rows(X)
        if columns is not None:
            self._store.with_rows(Message("{columns=}"))
            if not isinstance(rows, Matrix):
                raise ValueError(
                    "columns is for a matrix X. Put a table's further columns into it."
                )
            beside = in_memory(columns, "columns")
            if not isinstance(beside, Table) or len(beside) != len(rows):
                raise ValueError(f"columns must be a table with a row for each of X's {len(rows)}.")
            rows = Matrix(rows.values, beside)
        self._store = updates.added(self._store, rows, ids, replace, self._n_jobs)
        return self

    def remove(self, ids: Any) -> Self:
        """Take rows out, and have `save` erase them. A number is never given out again."""
        self._store = updates.removed(self._store, ids, self._n_jobs)
        return self

    def drop(self, *columns: str) -> Self:
        """Keep these columns no longer, even if later rows have them. `save` erases them."""
        self._store = updates.without_columns(self._store, columns)
        return self

    def reembed(self, metric: Any) -> Self:
        """Search under another metric from now on, by transforming the kept rows again."""
        self._store = updates.reembedded(self._store, as_metric(metric), self._n_jobs)
        return self

    def search(
        self,
        X: Queries | None = None,
        n_neighbors: int = 10,
        *,
        ids: Any = None,
        where: str | None = None,
        effort: int = 100,
    ) -> Matches:
        """The nearest indexed rows of each row of `X`.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_queries, n_features), optional
            Raw queries, or one text or picture's path. Without them, each indexed row gets its
            nearest *other* rows.
        n_neighbors : int
            How many; fewer if the index has fewer. Equally near rows come in their order.
        ids : sequence, optional
            In place of `X`, the indexed rows that are the queries.
        where : str, optional
            A SQL condition that a row must meet, such as ``"beds >= 3 AND sold < query.sold"``.
        effort : int
            Candidates that an approximate search keeps in view: more is slower and misses fewer.

        Returns
        -------
        ids, distances : arrays of shape (n_queries, n_neighbors)
            As a named tuple. Short rows end in infinite distances, with the id −1 or None.
        """
        return Search(self._store, n_neighbors, effort, self._n_jobs).of_rows(X, ids, where)

    def search_within(
        self,
        radius: float,
        X: Queries | None = None,
        n_neighbors: int | None = None,
        *,
        ids: Any = None,
        where: str | None = None,
        effort: int = 100,
    ) -> Matches:
        """All indexed rows within `radius` of each query, or the nearest `n_neighbors` of them.

        Without queries, this finds each row's near-duplicates. The result is as wide as its
        longest row. The other arguments are those of `search`.
        """
        check_number("radius", radius, at_least=0)
        return Search(self._store, n_neighbors, effort, self._n_jobs, radius).of_rows(X, ids, where)

    def search_like(
        self,
        liked: Any,
        disliked: Any = None,
        n_neighbors: int = 10,
        *,
        where: str | None = None,
        effort: int = 100,
    ) -> Matches:
        """More rows like some examples, and unlike others. The result has one row.

        `liked` and `disliked` each hold raw rows, or are a flat list of indexed rows' ids, which
        are then left out of the result. A row's distance is that to its nearest liked example.
        With disliked ones, it is ``near / (near + far)``, where those are the mean distances to
        the three nearest liked and disliked examples. The other arguments are those of `search`.
        """
        search = Search(self._store, n_neighbors, effort, self._n_jobs)
        return search.of_examples(liked, disliked, where)

    def rerank(self, X: RowsLike, candidates: Any, n_neighbors: int | None = None) -> Matches:
        """Order another system's candidates by this metric.

        Parameters
        ----------
        X : table, array or sparse matrix of shape (n_queries, n_features)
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
        store = self._store
        queries = store.embed(as_rows(X))
        lists = list(candidates.to_numpy() if hasattr(candidates, "to_numpy") else candidates)
        if len(lists) != queries.shape[0] or any(map(np.isscalar, lists)):
            raise ValueError(
                f"candidates must hold a list of ids for each of the {queries.shape[0]} queries."
            )
        lists = [dict.fromkeys(id_list(ids)) for ids in lists]
        every = [id_ for ids in lists for id_ in ids]
        found = store.places(every)
        if unknown := [
            every[at] for at in np.flatnonzero(found < 0) if every[at] not in (None, -1)
        ]:
            text = (
                "These candidates are not in the index: {unknown}. Add their rows, or pass the "
                "other system's ids as {ids=}."
            )
            raise ValueError(Message(text, unknown=listed(unknown)))
        sizes = np.array([len(ids) for ids in lists], np.int64)
        places = np.full((len(lists), sizes.max(initial=0)), -1)
        places[np.arange(places.shape[1]) < sizes[:, None]] = found
        places, squared = store.ranked(queries, places, n_neighbors)
        return Matches(store.ids_at(places), np.sqrt(squared))

    def drift(self, X: RowsLike) -> pl.DataFrame:
        """How some queries differ from the indexed rows, as for `NeighborRegressor.drift`."""
        store = self._store.with_rows("drift")
        known = store.rows_at(store.find(None)[:: len(store) // _DRIFT_ROWS + 1]).table()
        return drift_under(store.metric, in_memory(known), in_memory(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index, with its metric, as a folder. Saving it again writes only what is new.

        When this returns, no file of the folder holds a removed or replaced row, or a dropped
        column: the parts that held one are written anew. Whatever interrupts it, the folder holds
        the old index or the new one. It raises `StaleFileError` where `is_stale` is true.
        """
        self._store = store = updates.erased(self._store, self._n_jobs)
        self._revisions = INDEX.save(Path(path), *store_files(store), self._revisions)

    def is_stale(self, path: str | os.PathLike[str]) -> bool:
        """Whether another writer has saved to a folder since this index read or wrote it."""
        return INDEX.is_stale(Path(path), self._revisions)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, n_jobs: int | None = None) -> Self:
        """Open a folder that `save` wrote. Its rows are read as they are needed.

        Raises `nearwise.exceptions.MetricFileError` if it is damaged, foreign or too new.
        """
        thread_count(n_jobs)
        index = cls.__new__(cls)
        index._store, index._revisions = INDEX.load(Path(path), read_store)
        index._n_jobs = n_jobs
        return index

    def __repr__(self) -> str:
        kind = "approximate" if self._store.approximate else "exact"
        return f"NeighborIndex({len(self):,} rows, {kind}, {self.metric!r})"
