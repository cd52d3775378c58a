"""The two weighted sums over training rows: kernel ridge regression, and a vote of the nearest.

Up to some thousands of rows, all of them are solved for together, once. Beyond that a sample is,
which gives the broad shape. Each query then solves for what that misses in its nearest rows
(nearest-neighbour kriging), so the cost of fitting does not grow with the cube of the rows.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearwise._core import sparse
from nearwise._core.blocks import map_blocks, row_slices, serial_blas
from nearwise._core.checks import Features
from nearwise._core.exact import Reference
from nearwise._core.linalg import dense, squared_norms
from nearwise._core.memory import ensure_fits
from nearwise._core.sphere import with_pole
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import Kernel, squared_distances
from nearwise._solvers.kernel_ridge import KernelRidgeSystem

VOTERS = 32
_VOTE_DECAY = 6.0  # The farthest voter counts exp(−6) as much as one at distance zero.
# The cost of solving for all rows grows with their cube. In many dimensions the nearest rows screen
# off the others less well, so wide tables get the higher limit.
_MOST_SOLVED_ROWS, _MOST_SOLVED_WIDE_ROWS, _ROWS_FOR_A_DIMENSION = 4096, 12_288, 24
_LOCAL_ROWS = 64  # Twice as many cost five times as much for each query, and gain little.
# The sample has at most this over the square of the rows. On very many, the trend does its job.
_SAMPLE_WORK = 1e13
# What the sample misses is mostly noise, so the nearest rows are trusted so much less.
_LOCAL_NOISE = 4.0
_BLOCK_ROWS, _PLACED_ROWS = 128, 512


def dimensions(features: Features) -> float:
    """About how many dimensions rows have. All the features of a category are one."""
    n_rows, width = features.shape
    return float(width if sparse.issparse(features) else np.count_nonzero(features) / n_rows)


def is_solved_whole(features: Features) -> bool:
    """Whether these rows are few enough to be solved for together."""
    limit = _ROWS_FOR_A_DIMENSION * dimensions(features)
    return bool(features.shape[0] <= np.clip(limit, _MOST_SOLVED_ROWS, _MOST_SOLVED_WIDE_ROWS))


def placed(metric: Metric, features: Features) -> Any:
    """Some rows' coordinates. Under a cosine metric, a row of zeros is orthogonal to all others."""
    Z = views.coordinates(metric, features)
    return with_pole(Z) if metric.cosine else Z


def _tie_breakers(n_rows: int) -> np.ndarray:
    """A fixed amount for each row, above the rounding in a squared distance but otherwise tiny.

    Without it, the processor decides which of several equally near rows vote. Steps of the golden
    angle spread the winners evenly over the table, which may be sorted by its label.
    """
    return 1e-10 * (np.arange(n_rows) * (3 - 5**0.5) / 2 % 1)


class KernelSpace(NamedTuple):
    """A metric, the root mean square of its distances between rows, and the kernel for it."""

    metric: Metric
    unit: float
    kernel: Kernel


class Known(NamedTuple):
    """The training rows that count."""

    features: Features
    outputs: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Known":
        """Some rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Known(self.features[rows], self.outputs[rows], self.weights[rows], groups)


class Sums(NamedTuple):
    """What the training rows say about each of some queries."""

    ridge: np.ndarray  # The outputs by kernel ridge regression.
    voters: np.ndarray  # The nearest rows, nearest first.
    votes: np.ndarray  # Their weights, which sum to one.
    gaps: np.ndarray  # The distance to the nearest row, where that of two random rows is 1.


class SampleFit(NamedTuple):
    """Kernel ridge regression on a sample of the known rows."""

    rows: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray  # Of every known row.


@dataclass(frozen=True, eq=False)
class Smoother:
    """The sums under one space. With `coefficients`, from `solved`, every row takes part."""

    known: Known
    space: KernelSpace
    coefficients: np.ndarray | None = None
    # The file of a large predictor holds `sample_fit` and `single_rows`, which are slow to make.
    saved_fit: SampleFit | None = None
    saved_rows: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def solved(cls, known: Known, space: KernelSpace) -> "Smoother":
        """A smoother that is ready for queries."""
        smoother = cls(known, space)
        if not is_solved_whole(known.features):
            return smoother
        system = smoother._system(np.arange(len(known.weights)))
        return cls(known, space, system.solve(known.outputs - smoother._mean_output))

    def sums(self, features: Features, n_jobs: int | None) -> Sums:
        """The sums for new rows of features."""
        if self.coefficients is None:
            return self._local_sums(features, None, self.sample_fit, n_jobs)
        reference, middle = self._rows, self._mean_output

        def of_block(at: slice) -> Sums:
            squared = squared_distances(self._coordinates(features[at]), reference)
            nearest = self._nearest_votes(squared)
            ridge = self.space.kernel.similarities(squared) @ self.coefficients
            return Sums(middle + ridge, *nearest)

        return self._joined(
            map_blocks(of_block, row_slices(features.shape[0], _BLOCK_ROWS), n_jobs)
        )

    def ridge(self, features: Features) -> np.ndarray:
        """`Sums.ridge` alone and in single precision, which is several times quicker."""
        if self.coefficients is None:
            return self.sums(features, 1).ridge
        squared = squared_distances(self._single_coordinates(features), self.single_rows)
        return self._mean_output + self.space.kernel.similarities(squared) @ self.coefficients

    def held_out_sums(self, asked: np.ndarray, held: np.ndarray, n_jobs: int | None) -> Sums:
        """The sums for the rows `asked`, each without its own group.

        The mask `held` marks whole groups, among them those of the `asked` rows.
        """
        known, groups = self.known, self.known.groups
        if not is_solved_whole(known.features):
            if groups is None:
                fit = self._fit_sample(np.flatnonzero(~held))
                return self._local_sums(known.features[asked], asked, fit, n_jobs)
            # A large group would fill its rows' neighbourhoods, so all held rows stay out.
            others = np.flatnonzero(~held)
            sums = Smoother(known.take(others), self.space).sums(known.features[asked], n_jobs)
            return sums._replace(voters=others[sums.voters])
        # Only the trailing block of the factor must be inverted to leave the last rows out.
        order, first = np.argsort(held, kind="stable"), int(np.sum(~held))
        system = self._system(order)
        coefficients = system.solve(known.outputs[order] - self._mean_output)
        ridge, last = known.outputs.astype(float), order[first:]
        ridge[last] -= system.held_out_residuals(
            coefficients, first, None if groups is None else groups[last]
        )
        units, Z = np.arange(len(held)) if groups is None else groups, self.single_rows

        def of_block(at: slice) -> Sums:
            squared = squared_distances(Z[asked[at]], Z)
            squared[units[asked[at], None] == units] = np.inf
            return Sums(ridge[asked[at]], *self._nearest_votes(squared))

        return self._joined(map_blocks(of_block, row_slices(len(asked), _BLOCK_ROWS), n_jobs))

    def nearest(
        self, features: Features, count: int, allowed: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's nearest `allowed` rows and their distances, infinite where none is left."""
        reference, rows = self.single_rows, np.zeros((features.shape[0], count), np.intp)
        distances = np.zeros(rows.shape)

        def search(at: slice) -> None:
            Z = self._coordinates(features[at])
            squared = squared_distances(Z.astype(np.float32), reference)
            squared[:, ~allowed] = np.inf
            found = np.sort(np.argpartition(squared, count - 1, axis=1)[:, :count])
            # Single precision is enough to choose the rows, but not to measure the nearest.
            apart = self._coordinates(self.known.features[found.ravel()])
            apart -= Z[np.arange(len(found)).repeat(count)]
            exact = np.where(allowed[found], squared_norms(apart).reshape(found.shape), np.inf)
            order = np.argsort(exact, axis=1, kind="stable")
            rows[at], distances[at] = (np.take_along_axis(a, order, 1) for a in (found, exact))

        map_blocks(search, row_slices(len(rows), 2**22 // len(allowed) + 1), n_jobs)
        return rows, self.space.unit * np.sqrt(distances)

    def _coordinates(self, features: Features) -> Any:
        """Where some rows lie, in the space's unit and from the middle of the known rows."""
        Z = placed(self.space.metric, features) / self.space.unit
        return Z if sparse.issparse(Z) else Z - self._middle

    def _single_coordinates(self, features: Features) -> Any:
        """`_coordinates` in single precision, as is the large product after a feature map."""
        metric = self.space.metric
        mapping, offset = views.feature_map(metric), views.offset(metric)
        if mapping is None or offset is None or metric.cosine or sparse.issparse(features):
            return self._coordinates(features).astype(np.float32)
        mapped = (mapping.apply(features) - offset).astype(np.float32)
        return mapped @ self._single_factor - self._middle.astype(np.float32)

    @cached_property
    def _single_factor(self) -> np.ndarray:
        return dense(views.factor(self.space.metric).T / self.space.unit, np.float32)

    @cached_property
    def _searchable(self) -> Reference:
        """The known rows, ready to be searched."""
        return Reference.of(self.single_rows)

    @cached_property
    def _middle(self) -> np.ndarray:
        """Distances from products of coordinates lose their digits far from the origin."""
        sample = self.known.features[:: len(self.known.weights) // 200 + 1]
        return np.asarray(placed(self.space.metric, sample).mean(axis=0) / self.space.unit)

    @cached_property
    def _rows(self) -> Any:
        return self._known_coordinates(np.float64)

    @cached_property
    def single_rows(self) -> Any:
        """The known rows' coordinates, in single precision."""
        return self._known_coordinates(np.float32) if self.saved_rows is None else self.saved_rows

    @serial_blas()  # As in the fit, so that a loaded predictor's answers are equal to the last bit.
    def _known_coordinates(self, dtype: Any) -> Any:
        features = self.known.features
        blocks = row_slices(features.shape[0], _PLACED_ROWS)
        parts = map_blocks(lambda at: self._coordinates(features[at]).astype(dtype), blocks, None)
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)

    @cached_property
    def _mean_output(self) -> np.ndarray:
        return np.asarray(np.average(self.known.outputs, axis=0, weights=self.known.weights))

    def _system(self, order: np.ndarray) -> KernelRidgeSystem:
        """The factorised covariance of some rows, in the given order."""
        n, Z, kernel = len(order), self.single_rows[order], self.space.kernel
        groups = None if self.known.groups is None else self.known.groups[order]
        ensure_fits(8 * n * n, "Fitting the predictor", "Use fewer threads, or fewer rows.")

        def kernel_matrix() -> np.ndarray:
            K = np.zeros((n, n), np.float32)

            def fill(at: slice) -> None:
                block = kernel.similarities(squared_distances(Z[at], Z[at.start :]))
                if groups is not None:
                    block[groups[at, None] == groups[at.start :]] += kernel.shared
                K[at, at.start :] = block

            map_blocks(fill, row_slices(n, _BLOCK_ROWS), None)
            return K

        return KernelRidgeSystem(kernel_matrix, kernel.noise / self.known.weights[order])

    @cached_property
    def sample_fit(self) -> SampleFit:
        """What gives the broad shape, if the rows are too many to be solved for together."""
        return self.saved_fit or self._fit_sample(np.arange(len(self.known.weights)))

    def _fit_sample(self, rows: np.ndarray) -> SampleFit:
        """The fit to the first of some rows, which are in a scattered order."""
        outputs, Z = self.known.outputs, self.single_rows
        rows = rows[: int(np.clip(_SAMPLE_WORK / len(outputs) ** 2, 1, _MOST_SOLVED_ROWS))]
        coefficients = self._system(rows).solve(outputs[rows] - self._mean_output)
        sample, residuals = Z[rows], np.array(outputs, float)

        def subtract(at: slice) -> None:
            residuals[at] -= self._from_sample(sample, coefficients, Z[at])

        map_blocks(subtract, row_slices(len(outputs), 4 * _BLOCK_ROWS), None)
        return SampleFit(rows, coefficients, residuals)

    def _from_sample(self, sample: Any, coefficients: np.ndarray, Z: Any) -> np.ndarray:
        squared = squared_distances(Z.astype(np.float32), sample)
        return self._mean_output + self.space.kernel.similarities(squared) @ coefficients

    def _local_sums(
        self, features: Features, own: np.ndarray | None, fit: SampleFit, n_jobs: int | None
    ) -> Sums:
        """The sums from each query's nearest rows, other than the known row that is its `own`."""
        reference, count = self._searchable, min(_LOCAL_ROWS, len(self.known.weights) - 1)
        sample = self.single_rows[fit.rows]

        def of_block(at: slice) -> Sums:
            Z = self._coordinates(features[at])
            found = reference.search(Z, count + (own is not None), None, 1)
            rows, squared = found if own is None else found.without(own[at])
            parts = row_slices(len(rows), _BLOCK_ROWS // 4)  # These stay in the processor's cache.
            shares = np.vstack([self._kriging_shares(rows[part], squared[part]) for part in parts])
            ridge = self._from_sample(sample, fit.coefficients, Z)
            ridge += np.einsum("ij,ijk->ik", shares, fit.residuals[rows])
            return Sums(ridge, *self._votes(rows[:, :VOTERS], squared[:, :VOTERS]))

        blocks = row_slices(features.shape[0], 4 * _BLOCK_ROWS)
        return self._joined(map_blocks(of_block, blocks, n_jobs))

    def _kriging_shares(self, rows: np.ndarray, squared: np.ndarray) -> np.ndarray:
        """The weight in ridge regression of each query's own `rows`, at these squared distances."""
        Z, kernel, (_, _, weights, groups) = self.single_rows, self.space.kernel, self.known
        if sparse.issparse(Z):
            products = np.array([dense(Z[each] @ Z[each].T) for each in rows])
        else:
            near = Z[rows] - Z[rows[:, :1]]
            products = near @ near.transpose(0, 2, 1)
        norms = products.diagonal(axis1=1, axis2=2)
        K = kernel.similarities(np.maximum(norms[:, None] + norms[..., None] - 2 * products, 0))
        if groups is not None:
            K += kernel.shared * (groups[rows][:, None] == groups[rows][..., None])
        diagonal = np.arange(rows.shape[1])
        K[:, diagonal, diagonal] += _LOCAL_NOISE * kernel.noise / weights[rows]
        return np.linalg.solve(K, kernel.similarities(squared.copy())[..., None])[..., 0]

    def _nearest_votes(self, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`_votes` of the nearest rows, from the squared distances to all."""
        count = min(VOTERS, squared.shape[1])
        ranked = squared + _tie_breakers(squared.shape[1])
        rows = np.argpartition(ranked, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(ranked, rows, axis=1), axis=1)
        rows = np.take_along_axis(rows, order, axis=1)
        return self._votes(rows, np.take_along_axis(squared, rows, axis=1))

    def _votes(
        self, rows: np.ndarray, squared: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The voters, votes and gaps of `Sums`. Rows at an infinite distance have no vote."""
        distances = np.sqrt(squared, dtype=np.float64)
        votes = closeness(distances) * self.known.weights[rows]
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        padding = (0, 0), (0, VOTERS - rows.shape[1])
        return np.pad(rows, padding, "edge"), np.pad(votes, padding), distances[:, 0]

    def _joined(self, parts: list[Sums]) -> Sums:
        ridge, voters = np.empty((0, self.known.outputs.shape[1])), np.empty((0, VOTERS), np.intp)
        nothing = Sums(ridge, voters, np.empty((0, VOTERS)), np.empty(0))
        return Sums(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def closeness(distances: np.ndarray, decay: float = _VOTE_DECAY) -> np.ndarray:
    """Weights that fall from 1 at distance zero to ``exp(−decay)`` at each query's farthest row."""
    farthest = np.max(distances, axis=1, where=np.isfinite(distances), initial=1e-6)
    return np.asarray(np.exp(-decay * distances / farthest[:, None]))
