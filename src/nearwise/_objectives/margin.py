"""LMNN's loss (Weinberger and Saul 2009): pull targets in, and push impostors a margin beyond."""

from typing import NamedTuple

import numpy as np

from nearwise._core.blocks import map_blocks, row_slices
from nearwise._core.linalg import squared_norms
from nearwise._objectives.pair_distances import PairDistances, compared_pairs, padded_zeros

_BLOCK_ROWS = 128  # Their factor stays in the L1 cache while the other streams past.
_PART_ROWS = 2500  # Fewer rows than this do not repay a thread and its own gradient.
# Each part holds a gradient of its own, so more parts use more threads and more memory.
_MAX_PARTS = 8
_STORED_CANDIDATES = 2**25  # 128 MB. Blocks over their share are searched at each evaluation.
# Candidates lie within this multiple of a row's squared radius. More slack keeps the lists valid
# for more steps, and makes them longer.
_SLACK = 1.25


class _Candidates(NamedTuple):
    """The possible impostors of a block of rows, in compressed-row form."""

    starts: np.ndarray
    rows: np.ndarray


class ImpostorLoss:
    """The loss over every (row, target, row of another class), through an active set.

    `refresh` searches all pairs in tiles and lists those near enough to matter. Calls then visit
    only the lists: the value is exact where `refresh` was called, and a lower bound elsewhere.

    With many rows the search takes most of the time, at 2(d + 2) single-precision operations for
    each pair of unlike rows. A call is bound by its two n × d × d products if there are many
    features, and by gathering the impostors' rows if there are few.
    """

    def __init__(
        self,
        X: np.ndarray,
        labels: np.ndarray,
        targets: np.ndarray,
        push: float,
        n_jobs: int | None = None,
    ) -> None:
        from nearwise._core.kernels.impostors import TILE_COLUMNS

        # Sorted by class, a block's own class is a run of columns that the search can skip.
        order = np.argsort(labels, kind="stable")
        place = np.argsort(order)
        targets, labels = targets[order], labels[order]
        self._exists = targets >= 0
        pairs = np.column_stack([np.nonzero(self._exists)[0], place[targets[self._exists]]])
        self.distances = PairDistances(X[order], pairs)
        self.pull = np.ones(len(pairs))
        self._push, self._n_jobs = push, n_jobs
        n = len(X)
        own = np.column_stack([np.searchsorted(labels, labels, side) for side in ("left", "right")])
        self._own = np.pad(own, ((0, -n % TILE_COLUMNS), (0, 0)), "edge")
        self._blocks = row_slices(n, _BLOCK_ROWS)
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
        from nearwise._core.kernels.differences import push_impostors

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
        """Two factors, laid out for the search, of ``d²(i, l) − slack · radius²(i)``."""
        from nearwise._core.kernels.impostors import TILE_COLUMNS

        Z = self.distances.Z[:, :rank]
        n, norms, radius = len(Z), squared_norms(Z), reach.max(axis=1)
        # The product cancels digits: single precision serves while its error is well under 1%.
        single = norms.max() < 1e30 and bool(((norms < 2e3 * radius) | (radius < 0)).all())
        # Rows of zeros fill the last tile: their products are not negative.
        left, right = np.zeros((2, len(self._own), rank + 2), np.float32 if single else np.float64)
        right[:n, :rank], right[:n, -2], right[:n, -1] = Z, norms, 1
        np.multiply(right, -2, out=left)
        left[:n, -2], left[:n, -1] = 1, norms - slack * radius
        return left, np.ascontiguousarray(right.reshape(-1, TILE_COLUMNS, rank + 2).swapaxes(1, 2))

    def _search(self, rows: slice, *sides: np.ndarray) -> _Candidates:
        from nearwise._core.kernels.impostors import TILE_ROWS, list_marked, mark_negative

        left, panels = sides
        tiles = slice(rows.start, rows.stop + -rows.stop % TILE_ROWS)
        words = np.zeros((tiles.stop - tiles.start, len(panels)), np.uint32)
        count = mark_negative(left[tiles], panels, self._own[tiles], words)
        found = _Candidates(
            np.zeros(rows.stop - rows.start + 1, np.intp), np.empty(count, np.int32)
        )
        list_marked(words, *found)
        return found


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
