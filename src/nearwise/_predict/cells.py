"""Cutting a metric's space into cells, so that time and memory grow linearly with the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from nearwise._core.blocks import map_blocks, row_slices

_AXES, _SAMPLE_ROWS = 16, 2000
_SHARED = 0.25
_SMALL_CELL, _LEAST_WHOLE, _MOST_WHOLE = 3000, 4096, 12_288


def cell_rows(features: Any) -> int:
    """The most rows that are solved together.

    In many dimensions a cut parts more rows from their neighbours, so cells are larger. Past one
    cell they shrink only so fast that the total work stays level, and accuracy does not dip.
    """
    n_rows, width = features.shape
    if not sparse.issparse(features):  # All the features of a category are one dimension.
        width = np.count_nonzero(features) / n_rows
    whole = int(np.clip(24 * width, _LEAST_WHOLE, _MOST_WHOLE))
    return n_rows if n_rows <= whole else max(_SMALL_CELL, int(whole * (whole / n_rows) ** 0.5))


class CellTree(NamedTuple):
    """A tree of cuts across the principal axes. Node 0 is the root, and −1 − c is cell c."""

    axes: np.ndarray  # (n_components, n_axes)
    across: np.ndarray  # Each node's axis.
    cuts: np.ndarray  # Each node's threshold.
    children: np.ndarray  # (n_nodes, 2): the nodes at or below it, and above it.
    homes: np.ndarray  # Each training row's cell.
    shared: np.ndarray  # A sample of rows that joins every cell, to carry the overall trend.

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self.cuts) + 1

    def members(self, cell: int) -> np.ndarray:
        """The training rows that answer for a cell, in ascending order."""
        return np.union1d(np.flatnonzero(self.homes == cell), self.shared)

    def sizes(self) -> np.ndarray:
        """The number of each cell's members."""
        unshared = np.delete(self.homes, self.shared)
        return np.bincount(unshared, minlength=self.n_cells) + len(self.shared)

    def locate(self, Z: Any) -> np.ndarray:
        """The cell of each row of coordinates."""
        positions = Z @ self.axes
        nodes = np.full(len(positions), 0 if len(self.cuts) else -1)
        while len(rows := np.flatnonzero(nodes >= 0)):
            at = nodes[rows]
            above = positions[rows, self.across[at]] > self.cuts[at]
            nodes[rows] = self.children[at, above.astype(np.intp)]
        return -1 - nodes


def cut(
    coordinates: Callable[[np.ndarray], Any], n_rows: int, size: int, n_jobs: int | None
) -> CellTree:
    """Cells of at most `size` members, by cuts at medians."""
    rows, homes = np.arange(n_rows), np.zeros(n_rows, np.intp)
    if n_rows <= size:
        axes, none = np.empty((coordinates(rows[:1]).shape[1], 0)), rows[:0]
        return CellTree(axes, none, np.empty(0), none.reshape(0, 2), homes, none)
    shuffled = np.random.default_rng(0).permutation(rows)
    sample = coordinates(shuffled[:_SAMPLE_ROWS])
    sample = sample if sparse.issparse(sample) else sample - sample.mean(axis=0)
    axes = randomized_svd(sample, min(_AXES, *sample.shape), random_state=0)[2].T
    blocks = row_slices(n_rows, _SAMPLE_ROWS)
    positions = np.vstack(map_blocks(lambda at: coordinates(rows[at]) @ axes, blocks, n_jobs))
    shared = np.sort(shuffled[: int(_SHARED * size)])
    nodes: list[Any] = []
    leaves: list[np.ndarray] = []

    def grow(places: np.ndarray, n_cells: int) -> int:
        if len(places) <= size - len(shared):
            leaves.append(places)
            return -len(leaves)
        axis, node = int(positions[places].var(axis=0).argmax()), len(nodes)
        nodes.append(None)
        places = places[np.argsort(positions[places, axis], kind="stable")]
        n_cells = max(n_cells, 2)
        at, threshold = _gap(positions[places, axis], len(places) * (n_cells // 2) // n_cells)
        below = grow(places[:at], n_cells // 2)
        nodes[node] = axis, threshold, (below, grow(places[at:], n_cells - n_cells // 2))
        return node

    grow(rows, int(np.ceil(1.02 * n_rows / (size - len(shared)))))
    for cell, places in enumerate(leaves):
        homes[places] = cell
    across, cuts, children = map(np.array, zip(*nodes, strict=True))
    return CellTree(axes, across, cuts, children, homes, shared)


def _gap(ordered: np.ndarray, wanted: int) -> tuple[int, float]:
    """The place nearest to `wanted` that parts no equal values, and a threshold there."""
    gaps = np.flatnonzero(np.diff(ordered) > 1e-9 * np.ptp(ordered)) + 1
    at = int(gaps[np.abs(gaps - wanted).argmin()]) if len(gaps) else wanted
    return at, float(ordered[at - 1] + ordered[at]) / 2
