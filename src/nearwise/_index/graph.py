"""Approximate search, through FAISS's HNSW graphs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nearwise._core.blocks import row_slices, thread_count
from nearwise._core.exact import Reference
from nearwise._core.optional import require

# HNSW's M and efConstruction. More of either misses fewer neighbours, and takes longer to build.
_LINKS, _BUILD_EFFORT = 32, 100
_LARGEST = 1e15  # Sums of the squares of such numbers still fit in float32.


def build_graph(reference: Reference, n_jobs: int | None) -> Any:
    """A graph of the reference rows."""
    with _faiss(n_jobs) as faiss:
        graph = faiss.IndexHNSWFlat(reference.rows.shape[1], _LINKS)
        graph.hnsw.efConstruction = _BUILD_EFFORT
        for rows in row_slices(len(reference.rows), 2**14):  # In steps, so that Ctrl-C works.
            graph.add(_single(reference, reference.rows[rows]))
    return graph


def graph_without(graph: Any, kept: np.ndarray, reference: Reference) -> Any:
    """A new graph of the rows that the mask `kept` marks, which are those of `reference`.

    FAISS cannot take a row out of a graph, and building one anew takes minutes for a million rows.
    So the links are copied, and each link to a removed row goes to one of that row's neighbours.
    """
    faiss = require("faiss", "faiss")
    old, number = graph.hnsw, np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
    levels, starts, links, level_starts = (
        faiss.vector_to_array(each).astype(np.int64 if each is old.offsets else np.int32)
        for each in (old.levels, old.offsets, old.neighbors, old.cum_nneighbor_per_level)
    )
    # Each row has one list of links for each of its levels, and each list ends in −1s.
    is_lost = np.append(~kept, False)[links] & np.repeat(kept, np.diff(starts))
    for slot in np.flatnonzero(is_lost):
        row = starts.searchsorted(slot, "right") - 1
        level = level_starts.searchsorted(slot - starts[row], "right")
        first, last = level_starts[level - 1 : level + 1]
        own = links[starts[row] + first : starts[row] + last]
        lost = own[(own >= 0) & (number[own] < 0)]
        if len(lost):  # An earlier slot of the same list may have mended them all.
            offered = links[starts[lost, None] + np.arange(first, last)]
            offered = np.setdiff1d(offered[number[offered] >= 0], [row, *own])
            gaps = reference.rows[number[offered]] - reference.rows[number[row]]
            chosen = offered[np.argsort((gaps**2).sum(axis=1), kind="stable")[: len(lost)]]
            mended = np.append(own[number[own] >= 0], chosen)
            own[:] = np.pad(mended, (0, len(own) - len(mended)), constant_values=-1)
    new = faiss.IndexHNSWFlat(graph.d, _LINKS)
    new.storage.add(_single(reference, reference.rows))
    new.ntotal, hnsw, sizes = len(reference.rows), new.hnsw, np.diff(starts)
    faiss.copy_array_to_vector(levels[kept], hnsw.levels)
    faiss.copy_array_to_vector(np.append(0, sizes[kept].cumsum()).astype(np.uint64), hnsw.offsets)
    faiss.copy_array_to_vector(
        number.astype(np.int32)[links[np.repeat(kept, sizes)]], hnsw.neighbors
    )
    hnsw.entry_point, hnsw.max_level = int(levels[kept].argmax()), int(levels[kept].max()) - 1
    return new


def walk_graph(
    graph: Any,
    reference: Reference,
    queries: np.ndarray,
    k: int,
    wanted: np.ndarray | None,
    effort: int,
    n_jobs: int | None,
) -> np.ndarray:
    """The first `k` wanted rows among about the `effort` nearest, with −1 where there are fewer."""
    found = np.empty((len(queries), k), np.int64)
    with _faiss(n_jobs) as faiss:
        settings = faiss.SearchParametersHNSW(efSearch=effort)
        for rows in row_slices(len(queries), 2**20 // effort + 1):
            single = _single(reference, queries[rows])
            near = graph.search(single, k if wanted is None else effort, params=settings)[1]
            if wanted is not None:
                # The wanted rows move to the front, and a stable sort keeps them in order.
                near[~wanted[near]] = -1
                near = np.take_along_axis(near, np.argsort(near < 0, axis=1, kind="stable"), axis=1)
            found[rows] = near[:, :k]
    return found


def _single(reference: Reference, rows: np.ndarray) -> np.ndarray:
    """Rows in single precision, centred and scaled so that an offset costs them no digits."""
    return np.clip(reference.rounded(rows)[0], -_LARGEST, _LARGEST)


@contextmanager
def _faiss(n_jobs: int | None) -> Iterator[Any]:
    """The FAISS module, whose own number of threads is put back afterwards."""
    faiss = require("faiss", "faiss")
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(thread_count(n_jobs))
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)
