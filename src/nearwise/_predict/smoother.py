"""The two weighted sums over training rows: kernel ridge regression, and a vote of the nearest."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import iter_blocks, map_blocks, row_slices
from nearwise._core.memory import ensure_fits
from nearwise._core.nearest import class_members
from nearwise._core.sphere import with_pole
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import Kernel, squared_distances
from nearwise._predict.cells import CellTree
from nearwise._solvers.kernel_ridge import KernelRidgeSystem

VOTERS = 32
BLENDS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)  # The shares that the vote may have in an answer.
_VOTE_DECAY = 6.0  # The farthest voter counts exp(−6) as much as one at distance zero.
_BLOCK_ROWS = 128
_QUERY_VALUES = 2**25
_CACHE_BYTES = 2**29


def placed(metric: Metric, features: Any) -> Any:
    """Some rows' coordinates. Under a cosine metric, a row of zeros is orthogonal to all others."""
    Z = views.coordinates(metric, features)
    return with_pole(Z) if metric.cosine else Z


def _tie_breakers(rows: np.ndarray) -> np.ndarray:
    """A fixed amount for each row, above the rounding in a squared distance but otherwise tiny.

    Without it, the processor decides which of several equally near rows vote. Steps of the golden
    angle spread the winners evenly over the table, which may be sorted by its label.
    """
    return 1e-10 * (rows * (3 - 5**0.5) / 2 % 1)


class Known(NamedTuple):
    """The training rows that count."""

    features: Any
    outputs: np.ndarray  # Centred, in float32.
    weights: np.ndarray
    groups: np.ndarray | None


class Sums(NamedTuple):
    """What the training rows say about each of some queries."""

    ridge: np.ndarray  # The outputs by kernel ridge regression.
    voters: np.ndarray  # The nearest rows, nearest first.
    votes: np.ndarray  # Their weights, which sum to one.
    gaps: np.ndarray  # The distance to the nearest row, where that of two random rows is 1.

    @classmethod
    def empty(cls, n_rows: int, n_outputs: int) -> "Sums":
        """Room for the sums of this many queries."""
        voters, votes = np.zeros((n_rows, VOTERS), np.int32), np.zeros((n_rows, VOTERS))
        return cls(np.zeros((n_rows, n_outputs)), voters, votes, np.zeros(n_rows))

    def put(self, rows: np.ndarray, part: "Sums") -> None:
        """Fill in some rows."""
        for whole, values in zip(self, part, strict=True):
            whole[rows] = values

    def take(self, rows: np.ndarray) -> "Sums":
        """Some rows."""
        return Sums(*(values[rows] for values in self))

    def vote(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean of the voters' `values`."""
        starts = np.arange(0, self.votes.size + 1, VOTERS)
        entries = self.votes.ravel(), self.voters.ravel(), starts
        return np.asarray(sparse.csr_array(entries, (len(self.votes), len(values))) @ values)

    def mixed(self, outputs: np.ndarray, blend: float) -> np.ndarray:
        """Both sums in one, in which the vote has the share `blend`."""
        return (1 - blend) * self.ridge + blend * self.vote(outputs)


@dataclass(eq=False)
class Smoother:
    """Kernel ridge regression in each cell of a metric's space. `solve` makes it ready."""

    known: Known
    metric: Metric
    unit: float  # The root mean square of the distances between training rows.
    kernel: Kernel
    cells: CellTree
    coefficients: list[np.ndarray] = field(default_factory=list)
    _cache: dict[int, tuple[np.ndarray, Any, Any]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cache": {}}

    def solve(self, held: np.ndarray, into: Sums, n_jobs: int | None) -> None:
        """Fit every cell. For the `held` rows, put the sums without their own groups `into`."""

        def solve_cell(cell: int) -> np.ndarray:
            members = self.cells.members(cell)
            middle = self._mean_output(members)
            asked = held[members] & (self.cells.homes[members] == cell)
            last = asked
            if (groups := self.known.groups) is not None:
                last = np.isin(groups[members], groups[members[asked]])
            # Only the trailing block of the factor must be inverted to leave those rows out.
            order, first = np.argsort(last, kind="stable"), int(np.sum(~last))
            members, asked = members[order], asked[order][first:]
            Z = self._centred(members)[0].astype(np.float32)
            system = self._system(Z, members)
            alpha = system.solve(self.known.outputs[members] - middle)
            if asked.any():
                sums = self._left_out(Z, members, first, system, alpha)
                into.put(members[first:][asked], sums.take(asked))
            return np.asarray(alpha[np.argsort(order)])

        self.coefficients = map_blocks(solve_cell, range(self.cells.n_cells), n_jobs)

    def sums(self, features: Any, n_jobs: int | None) -> Sums:
        """The sums for new rows of features."""
        found = Sums.empty(features.shape[0], self.known.outputs.shape[1])
        for cell, queries, Z in self._by_cell(features):

            def answer(at: slice, cell: int = cell, Z: Any = Z) -> Sums:
                members, reference, _ = self._cell(cell)
                squared = squared_distances(Z[at], reference)
                nearest = self._nearest(squared, members)
                ridge = self.kernel.similarities(squared) @ self.coefficients[cell]
                return Sums(ridge + self._mean_output(members), *nearest)

            blocks = row_slices(len(queries), _BLOCK_ROWS)
            for at, part in zip(blocks, iter_blocks(answer, blocks, n_jobs), strict=True):
                found.put(queries[at], part)
        return found

    def row_weights(self, features: Any, blend: float) -> Iterator[tuple[Any, ...]]:
        """Some queries, their cell's members, and each member's weight and distance, in turn.

        A query's weights sum to one, and give the mix of both sums in which the vote has the
        share `blend`.
        """
        for cell, queries, Z in self._by_cell(features):
            members, reference, _ = self._cell(cell)
            system = self._system(reference.astype(np.float32), members)
            for at in row_slices(len(queries), _BLOCK_ROWS):
                squared = squared_distances(Z[at], reference)
                distances = self.unit * np.sqrt(squared)
                voters, votes, _ = self._nearest(squared, members)
                ridge = system.solve(self.kernel.similarities(squared).T).T
                weights = (1 - blend) * ridge.astype(np.float64)
                places = np.arange(len(votes))[:, None], np.searchsorted(members, voters)
                np.add.at(weights, places, blend * votes)
                # The outputs are centred, so what is left over goes to the members' mean.
                share = self.known.weights[members] / self.known.weights[members].sum()
                weights += (1 - weights.sum(axis=1, keepdims=True)) * share
                yield queries[at], members, weights, distances

    def _mean_output(self, members: np.ndarray) -> np.ndarray:
        weights = self.known.weights[members].astype(np.float32)
        return np.asarray(weights @ self.known.outputs[members] / weights.sum())

    def _centred(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Training rows' coordinates, and what was subtracted to save the distances' digits."""
        Z = placed(self.metric, self.known.features[rows]) / self.unit
        if sparse.issparse(Z):
            return Z, None
        middle = Z.mean(axis=0)
        Z -= middle
        return Z, middle

    def _cell(self, cell: int) -> tuple[np.ndarray, Any, Any]:
        """A cell's members and `_centred` of them, which are kept while there is room."""
        if (found := self._cache.get(cell)) is None:
            members = self.cells.members(cell)
            found = (members, *self._centred(members))
            if 8 * found[1].size * len(self._cache) > _CACHE_BYTES:
                self._cache.clear()
            self._cache[cell] = found
        return found

    def _by_cell(self, features: Any) -> Iterator[tuple[int, np.ndarray, Any]]:
        """Each cell that has queries, with some of their positions and centred coordinates."""
        size = max(_BLOCK_ROWS, _QUERY_VALUES // self.metric.n_components // 8)
        homes = np.zeros(features.shape[0], np.intp)
        if self.cells.n_cells > 1:
            for rows in row_slices(len(homes), size):
                homes[rows] = self.cells.locate(placed(self.metric, features[rows]))
        for queries in class_members(homes) if len(homes) else ():
            cell = int(homes[queries[0]])
            middle = self._cell(cell)[2]
            for at in row_slices(len(queries), size):
                Z = placed(self.metric, features[queries[at]]) / self.unit
                yield cell, queries[at], Z if middle is None else Z - middle

    def _system(self, Z: Any, members: np.ndarray) -> KernelRidgeSystem:
        """The members' covariance, factorised."""
        n, (_, _, weights, groups) = len(members), self.known
        ensure_fits(8 * n * n, "Fitting the predictor", "Use fewer threads (n_jobs), or rows.")

        def kernel_matrix() -> np.ndarray:
            K = np.zeros((n, n), np.float32)
            for at in row_slices(n, _BLOCK_ROWS):
                block = self.kernel.similarities(squared_distances(Z[at], Z[at.start :]))
                if groups is not None:
                    together = groups[members[at], None] == groups[members[at.start :]]
                    block[together] += self.kernel.shared
                K[at, at.start :] = block
            return K

        return KernelRidgeSystem(kernel_matrix, self.kernel.noise / weights[members])

    def _left_out(
        self, Z: Any, members: np.ndarray, first: int, system: KernelRidgeSystem, alpha: np.ndarray
    ) -> Sums:
        """The sums for the members from `first` on, each without the rows of its own group."""
        rows, groups = members[first:], self.known.groups
        residuals = system.held_out_residuals(
            alpha, first, None if groups is None else groups[rows]
        )
        found = Sums.empty(len(rows), alpha.shape[1])
        units = members if groups is None else groups[members]
        for at in row_slices(len(rows), _BLOCK_ROWS):
            own = slice(first + at.start, first + at.stop)
            squared = squared_distances(Z[own], Z)
            squared[units[own, None] == units] = np.inf
            ridge = self.known.outputs[rows[at]] - residuals[at]
            found.put(np.arange(at.start, at.stop), Sums(ridge, *self._nearest(squared, members)))
        return found

    def _nearest(self, squared: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, ...]:
        """The voters, votes and gaps of `Sums`. Rows at an infinite distance have no vote."""
        k = min(VOTERS, len(members))
        places = np.argpartition(squared + _tie_breakers(members), k - 1, axis=1)[:, :k]
        distances = np.sqrt(np.take_along_axis(squared, places, axis=1), dtype=np.float64)
        order = np.argsort(distances, axis=1, kind="stable")
        places, distances = (np.take_along_axis(a, order, axis=1) for a in (places, distances))
        farthest = np.max(distances, axis=1, where=np.isfinite(distances), initial=1e-6)
        votes = np.exp(-_VOTE_DECAY * distances / farthest[:, None])
        votes *= self.known.weights[members[places]]
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        padding = (0, 0), (0, VOTERS - k)
        return np.pad(members[places], padding, "edge"), np.pad(votes, padding), distances[:, 0]
