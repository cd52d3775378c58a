"""One part of an index: rows that were prepared together, and never change."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearwise._core.checks import Features
from nearwise._core.exact import Neighbors, Reference, pair_distances
from nearwise._core.nearest import nearest
from nearwise._index.graph import build_graph, graph_without, walk_graph
from nearwise._index.ids import Ids
from nearwise._index.rows import StoredRows

# Parts up to this size get no graph, and are merged at every addition. A larger value means fewer
# parts to search, and more rows to copy when one is added.
SMALL = 1024
# A scan reads at least this many rows while a graph search weighs one candidate. Below it, the
# scan is both exact and quicker.
_WALK_COST = 100
# A graph that loses a greater share of its rows at once is built anew, which is then about as
# quick as mending it, and gives better links.
_MOST_MENDED = 0.05
# An exact part that loses a row is cut into pieces of at most this size, and parts of over half of
# it are never merged. Smaller pieces make the next removal cheaper, and each search slower.
LARGE = 2**17


def new_name() -> str:
    """The start of some files' names, which no earlier file of any folder has had."""
    return secrets.token_hex(8)


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows: ready to be searched, with their ids, as they were given, and as a graph."""

    reference: Reference
    ids: Ids
    rows: StoredRows | None
    graph: Any
    name: str = field(default_factory=new_name)

    @classmethod
    def of(
        cls,
        vectors: Features,
        ids: np.ndarray,
        rows: StoredRows | None,
        approximate: bool,
        n_jobs: int | None,
    ) -> Part:
        """Prepare transformed rows to be searched."""
        reference = Reference.of(vectors, packed=True)
        graph = build_graph(reference, n_jobs) if approximate and len(ids) > SMALL else None
        return cls(reference, Ids(ids), rows, graph)

    def __len__(self) -> int:
        return len(self.reference.norms)

    def only(self, kept: np.ndarray, approximate: bool, n_jobs: int | None) -> Iterator[Part]:
        """New parts with the rows that a mask marks, and with no trace of the others."""
        positions = np.flatnonzero(kept)
        mends = self.graph is not None and len(positions) > max(
            SMALL, (1 - _MOST_MENDED) * len(self)
        )
        # A search walks every graph, so a part that has one stays whole.
        pieces = np.array_split(positions, 1 if approximate else len(positions) // LARGE + 1)
        for at in filter(len, pieces):
            rows = None if self.rows is None else self.rows.take(at)
            part = Part.of(
                self.reference.rows[at], self.ids.at(at), rows, approximate and not mends, n_jobs
            )
            yield (
                replace(part, graph=graph_without(self.graph, kept, part.reference))
                if mends
                else part
            )

    def nearest(
        self, queries: Features, k: int, wanted: np.ndarray | None, effort: int, n_jobs: int | None
    ) -> Neighbors:
        """The `k` nearest of the wanted rows. Those from the graph are not in order."""
        count = len(self) if wanted is None else int(np.count_nonzero(wanted))
        k = min(k, count)
        if k == 0:
            return Neighbors.absent(queries.shape[0], 0)
        # A walk must see more rows, the fewer of them are wanted. Past a point, a scan is quicker.
        effort = int(max(effort, k) * len(self) / count)
        if self.graph is None or _WALK_COST * effort > count:
            return self._scan(queries, k, wanted, count, n_jobs)
        indices = walk_graph(self.graph, self.reference, queries, k, wanted, effort, n_jobs)
        found = Neighbors(indices, np.full(indices.shape, np.inf))
        found.squared[indices >= 0] = pair_distances(queries, self.reference.rows, found.pairs())
        # The wanted rows may lie elsewhere, and among many duplicates a graph can lose its way.
        short = (indices < 0).any(axis=1)
        indices[short], found.squared[short] = self._scan(queries[short], k, wanted, count, n_jobs)
        return found

    def _scan(
        self, queries: Features, k: int, wanted: np.ndarray | None, count: int, n_jobs: int | None
    ) -> Neighbors:
        if wanted is None or count == len(self):
            return self.reference.search(queries, k, None, n_jobs)
        # Copying a row out costs as much as comparing it with 100 queries, and reading it as 4.
        n, mask = queries.shape[0], wanted[None]
        if n == 0 or count * (100 + n) > len(self) * (4 + n):
            return self.reference.search(queries, k, lambda _, part: mask[:, part].copy(), n_jobs)
        chosen = np.flatnonzero(wanted)
        found = nearest(queries, self.reference.rows[chosen], k, n_jobs=n_jobs)
        return Neighbors(chosen[found.indices], found.squared)
