"""What an index holds: parts that never change, and the places of the rows that were removed.

New rows make a new part, so adding them copies nothing else, in memory or on disk. A row's place
counts through the parts in order, and through removed rows too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from nearwise._core import sparse
from nearwise._core.checks import Features, listed
from nearwise._core.exact import Neighbors, pair_distances
from nearwise._core.linalg import dense
from nearwise._core.memory import ensure_fits
from nearwise._core.messages import Message
from nearwise._core.sphere import with_pole
from nearwise._index.matches import id_list
from nearwise._index.part import Part
from nearwise._index.rows import StoredRows, stack_matrices, stack_rows
from nearwise._index.where import TypedColumn, TypedColumns
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise.tables._names import numbered
from nearwise.tables._rows import Rows
from nearwise.tables._schema import Schema


@dataclass(frozen=True, eq=False)
class Store:
    """An index at one moment. A change makes a new store, so one that fails leaves no trace."""

    metric: Metric
    approximate: bool
    keeps_rows: bool
    parts: tuple[Part, ...] = ()
    removed: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    # The column that holds the ids, or else the next id if the rows are numbered.
    id_column: str | None = None
    next_id: int | None = None
    # The metric's own schema, extended by the other columns that are kept.
    schema: Schema = field(default_factory=Schema)
    dropped: tuple[str, ...] = ()  # Columns that are never kept, even if later rows have them.

    @cached_property
    def starts(self) -> np.ndarray:
        """The place of each part's first row, and then the number of places."""
        return np.cumsum([0, *map(len, self.parts)])

    def __len__(self) -> int:
        return int(self.starts[-1]) - len(self.removed)

    @cached_property
    def present(self) -> np.ndarray:
        """Whether each place holds a row."""
        present = np.ones(self.starts[-1], bool)
        present[self.removed] = False
        return present

    @property
    def is_sparse(self) -> bool:
        return bool(self.parts) and sparse.issparse(self.parts[0].reference.rows)

    def places(self, ids: list[Any]) -> np.ndarray:
        """Where the rows with these ids are, or −1."""
        places = np.full(len(ids), -1)
        # A replaced row is also in an earlier part, so the later part has the last word.
        for start, part in zip(self.starts, self.parts, strict=False):
            found = part.ids.find(ids)
            places = np.where(found >= 0, start + found, places)
        return np.where(np.isin(places, self.removed), -1, places)

    def find(self, ids: Any) -> np.ndarray:
        """The places of ids that must be there, or of all rows for None."""
        if ids is None:
            return np.flatnonzero(self.present)
        places = self.places(ids := id_list(ids))
        if unknown := [ids[at] for at in np.flatnonzero(places < 0)]:
            known, hint = self.example_id, ""
            if known is not None and type(known) is not type(unknown[0]):
                hint = f" Its ids are of type {type(known).__name__}, such as {known!r}."
            raise ValueError(f"These ids are not in the index: {listed(unknown)}.{hint}")
        return places

    @property
    def example_id(self) -> Any:
        """The first row's id, which shows their type, or None if there is no row."""
        return self.ids_at(np.array([self.present.argmax()])).tolist()[0] if len(self) else None

    def embed(self, rows: Rows) -> Features:
        """Raw rows, transformed and in memory: sparse or dense as the stored ones are."""
        Z = self.metric.transform(rows)
        # The first rows decide. FAISS has no graphs of sparse rows.
        if self.is_sparse if self.parts else sparse.issparse(Z) and not self.approximate:
            Z = sparse.csr_array(Z if sparse.issparse(Z) else dense(Z))
        elif not isinstance(Z, np.ndarray):
            remedy = "Use fewer rows, or shorten them with Metric.truncate."
            ensure_fits(8 * Z.shape[0] * Z.shape[1], "Holding the transformed rows", remedy)
            Z = dense(Z)
        return with_pole(Z) if self.metric.cosine else Z

    def with_rows(self, what: str) -> Store:
        """This store, if it has the rows that something needs."""
        if not self.keeps_rows:
            text = (
                "{what} needs the rows themselves, which this index did not keep. Build it from "
                "rows in memory, with {keep_rows=True}."
            )
            raise ValueError(Message(text, what=what))
        return self

    def matrix_names(self, matrix: Features | None) -> list[str]:
        """What a filter calls the columns of a matrix. Those of a sparse one cannot be named."""
        if not isinstance(matrix, np.ndarray):
            return []
        width, encoding = matrix.shape[1], views.encoding(self.metric)
        # A matrix holds the metric's features, or else the columns of its numeric table.
        for names in (self.metric.feature_names, encoding and encoding.columns):
            if names and len(names) == width:
                return list(names)
        return [numbered(j) for j in range(width)]

    def typed(self, batches: list[StoredRows], wanted: np.ndarray | None = None) -> TypedColumns:
        """Some rows as a filter reads them: all, or those that the mask `wanted` marks."""
        in_matrix = self.matrix_names(batches[0].matrix if batches else None)
        names = list(dict.fromkeys([*(n for batch in batches for n in batch.names), *in_matrix]))
        schema = self.schema  # If `read` held the store, its files would stay open for longer.

        def read(name: str) -> TypedColumn:
            table = stack_rows([batch.column(name, in_matrix) for batch in batches], schema).table()
            return TypedColumn.read(schema, table if wanted is None else table[wanted], name)

        count = sum(batch.count for batch in batches) if wanted is None else int(wanted.sum())
        return TypedColumns(count, names, read)

    @cached_property
    def columns(self) -> TypedColumns:
        """The rows that are present, as a filter reads them."""
        batches = [part.rows for part in self.parts if part.rows]
        return self.typed(batches, self.present if len(self.removed) else None)

    def __reduce__(self) -> tuple[Any, ...]:
        # This leaves out the cached properties.
        return Store, tuple(getattr(self, each.name) for each in fields(self))

    def _by_part(self, places: np.ndarray) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Each part, a mask of the `places` that lie in it, and their positions there."""
        for start, part in zip(self.starts, self.parts, strict=False):
            inside = (places >= start) & (places < start + len(part))
            yield part, inside, places[inside] - start

    def ids_at(self, places: np.ndarray) -> np.ndarray:
        """The ids at these places. For a place of −1 it is −1, or None if ids are not integers."""
        whole = all(part.ids.are_integers for part in self.parts)
        ids = np.full(places.shape, -1 if whole else None)
        for part, inside, positions in self._by_part(places):
            ids[inside] = part.ids.at(positions)
        return ids

    def vectors_at(self, places: np.ndarray) -> Features:
        """The transformed rows at these places."""
        pieces = [part.reference.rows[positions] for part, _, positions in self._by_part(places)]
        if len(pieces) == 1:
            return pieces[0]
        return stack_matrices(pieces)[self._unsorted(places)] if pieces else np.empty((0, 1))

    def rows_at(self, places: np.ndarray) -> StoredRows:
        """The rows at these places, as they were given."""
        pieces = [part.rows.take(at) for part, _, at in self._by_part(places) if part.rows]
        if len(pieces) <= 1:
            return pieces[0] if pieces else StoredRows(0)
        return stack_rows(pieces, self.schema).take(self._unsorted(places))

    def _unsorted(self, places: np.ndarray) -> np.ndarray:
        """The order that takes rows which were gathered part by part back to that of `places`."""
        return np.argsort(np.argsort(self.starts.searchsorted(places, "right"), kind="stable"))

    def nearest(
        self, queries: Features, k: int, wanted: np.ndarray | None, effort: int, n_jobs: int | None
    ) -> Neighbors:
        """The places of the `k` nearest rows. `wanted` marks those to search, among the rows."""
        if len(self.removed) and wanted is None:
            wanted = self.present
        elif len(self.removed):
            mask = self.present.copy()
            mask[self.present] = wanted
            wanted = mask
        elif wanted is None and len(self.parts) == 1 and not self.approximate and k <= len(self):
            # One part's result needs no merging, which is much of the time of a single query.
            return _finite(self.parts[0].reference.search(queries, k, None, n_jobs))
        found = [Neighbors.absent(queries.shape[0], k)]
        for start, part in zip(self.starts, self.parts, strict=False):
            own = None if wanted is None else wanted[start : start + len(part)]
            indices, squared = part.nearest(queries, k, own, effort, n_jobs)
            found.append(Neighbors(start + indices, squared))
        places, squared = (np.hstack(arrays) for arrays in zip(*found, strict=True))
        return _in_order(places, squared, k)

    def ranked(self, queries: Features, places: np.ndarray, k: int | None) -> Neighbors:
        """Each query's own candidates, nearest first."""
        squared = np.full(places.shape, np.inf)
        for part, inside, positions in self._by_part(places):
            pairs = np.column_stack([np.nonzero(inside)[0], positions])
            squared[inside] = pair_distances(queries, part.reference.rows, pairs)
        return _in_order(places, squared, k)


def _finite(found: Neighbors) -> Neighbors:
    if np.isinf(found.squared[found.indices >= 0]).any():
        raise ValueError("The distances overflowed. Rescale the features.")
    return found


def _in_order(places: np.ndarray, squared: np.ndarray, k: int | None) -> Neighbors:
    _finite(Neighbors(places, squared))
    order = np.lexsort((places, squared))[:, :k]
    return Neighbors(*(np.take_along_axis(each, order, axis=1) for each in (places, squared)))
