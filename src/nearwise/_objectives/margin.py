"""LMNN's loss (Weinberger and Saul 2009): pull targets in, and push impostors a margin beyond."""

from typing import NamedTuple

import numpy as np

from nearwise._blocks import map_blocks, row_slices
from nearwise._linalg import squared_norms
from nearwise._objectives.pair_distances import PairDistances, compared_pairs, padded_zeros

_TILE_CELLS = 2**17  # A float32 tile stays in the L2 cache between the product and the comparison.
_MIN_BLOCK_ROWS = 32
_PART_ROWS = 2500  # Fewer rows than this do not repay a thread and its own gradient.
_MAX_PARTS = 8
_STORED_CANDIDATES = 2**25  # 128 MB. Blocks over their share are searched at each evaluation.
_SLACK = 1.25  # Candidates lie within this multiple of a row's squared radius.


class _Candidates(NamedTuple):
    """The possible impostors of a block of rows, in compressed-row form."""

    starts: np.ndarray
    rows: np.ndarray


class ImpostorLoss:
    """The loss over every (row, target, row of another class), through an active set.

    `refresh` searches all pairs in tiles and lists those near enough to matter. Calls then visit
    only the lists: the value is exact where `refresh` was called, and a lower bound elsewhere.
    """

    def __init__(
        self,
        X: np.ndarray,
        labels: np.ndarray,
        targets: np.ndarray,
        push: float,
        n_jobs: int | None = None,
    ) -> None:
        # Sorted by class, a block's own class is a run of columns that the search can skip.
        order = np.argsort(labels, kind="stable")
        place = np.argsort(order)
        targets, self._labels = targets[order], labels[order]
        self._exists = targets >= 0
        pairs = np.column_stack([np.nonzero(self._exists)[0], place[targets[self._exists]]])
        self.distances = PairDistances(X[order], pairs)
        self.pull = np.ones(len(pairs))
        self._push, self._n_jobs = push, n_jobs
        n = len(X)
        self._blocks = row_slices(n, max(_MIN_BLOCK_ROWS, min(128, _TILE_CELLS // n)))
        n_parts = min(_MAX_PARTS, 2 ** int(np.log2(max(1, n // _PART_ROWS))))
        self._parts = [range(part, len(self._blocks), n_parts) for part in range(n_parts)]
        self._lists: list[_Candidates | None] = [None] * len(self._blocks)

    def refresh(self, L: np.ndarray) -> None:
        """List the impostors under `L`, and the rows that nearly are."""
        sides = self._sides(self._reach(self.distances.squared(L)), len(L), _SLACK)

        def search(part: range) -> None:
            room = _STORED_CANDIDATES // len(self._parts)
            for block in part:
                found = self._search(self._blocks[block], *sides) if room > 0 else None
                self._lists[block] = found
                room -= 0 if found is None else len(found.rows)

        map_blocks(search, self._parts, self._n_jobs)

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        from nearwise._kernels.differences import push_impostors

        near = self.distances.squared(L)
        Z, reach = self.distances.Z, self._reach(near)
        pressure = np.zeros(reach.shape)
        sides = self._sides(reach, len(L), 1.01) if None in self._lists else ()

        def visit(part: range) -> tuple[float, np.ndarray]:
            loss = 0.0
            forces = padded_zeros(*Z.shape) if part.start else self.distances.forces
            for block in part:
                rows = self._blocks[block]
                found = self._lists[block] or self._search(rows, *sides)
                loss += push_impostors(Z, rows.start, *found, reach, pressure, forces)
            return loss, forces

        results = map_blocks(visit, self._parts, self._n_jobs if len(self._parts) > 1 else 1)
        for _, forces in results[1:]:
            self.distances.forces += forces
        pull = (1 - self._push) / self._push
        loss = pull * near.sum() + sum(loss for loss, _ in results)
        gradient = self.distances.gradient(pull + pressure[self._exists])
        return self._push * loss, self._push * gradient

    def _reach(self, near: np.ndarray) -> np.ndarray:
        reach = np.full(self._exists.shape, -1.0)
        reach[self._exists] = near + 1
        return reach

    def _sides(self, reach: np.ndarray, rank: int, slack: float) -> tuple[np.ndarray, ...]:
        """Two matrices whose product is ``d²(i, l) − slack · radius²(i)``."""
        Z = self.distances.Z[:, :rank]
        norms, radius = squared_norms(Z), reach.max(axis=1)
        # The product cancels digits: single precision serves while its error is well under 1%.
        single = norms.max() < 1e30 and bool((norms < 2e3 * np.abs(radius)).all())
        left = np.empty((len(Z), rank + 2), np.float32 if single else np.float64)
        right = np.empty_like(left)
        left[:, :rank], left[:, -2], left[:, -1] = -2 * Z, 1, norms - slack * radius
        right[:, :rank], right[:, -2], right[:, -1] = Z, norms, 1
        return left, right

    def _search(self, rows: slice, *sides: np.ndarray) -> _Candidates:
        left, right = sides
        labels, n = self._labels, len(right)
        inside = np.zeros((rows.stop - rows.start, n), dtype=bool)
        edges = [np.searchsorted(labels, labels[rows], side) for side in ("left", "right")]
        pure = edges[0][0] == edges[0][-1]
        width = _TILE_CELLS // len(inside)
        for begin, end in ((0, edges[0][0]), (edges[1][0], n)) if pure else ((0, n),):
            for start in range(begin, end, width):
                columns = slice(start, min(start + width, end))
                np.less(left[rows] @ right[columns].T, 0, out=inside[:, columns])
        if not pure:
            own = slice(edges[0][0], edges[1][-1])
            inside[:, own] &= labels[rows, None] != labels[own]
        hits = np.flatnonzero(inside)
        origins = np.arange(len(inside) + 1) * n
        starts = np.searchsorted(hits, origins)
        hits -= np.repeat(origins[:-1], np.diff(starts))
        return _Candidates(starts, hits.astype(np.int32))


class ComparisonLoss:
    """The same loss on given comparisons: near pairs are targets, and far ones impostors."""

    def __init__(
        self, X: np.ndarray, quadruplets: np.ndarray, weights: np.ndarray, push: float
    ) -> None:
        pairs, self._near, self._far = compared_pairs(quadruplets)
        self.distances = PairDistances(X, pairs)
        self._weights, self._push = weights, push
        # As with labels, a target is pulled once, however many impostors it is compared with.
        target = 2 * self._near + (quadruplets[:, 0] > quadruplets[:, 1])
        self.pull = np.bincount(self._near, weights / np.bincount(target)[target], len(pairs))

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        squared = self.distances.squared(L)
        excess = 1 + squared[self._near] - squared[self._far]
        active = self._push * self._weights * (excess > 0)
        pull, m = (1 - self._push) * self.pull, len(squared)
        slopes = pull + np.bincount(self._near, active, m) - np.bincount(self._far, active, m)
        return float(pull @ squared + active @ excess), self.distances.gradient(slopes)
