"""Labels, regression targets and tuples, behind the few questions that AutoMetric asks of them."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import Features
from nearwise._core.linalg import pair_scatter
from nearwise._core.nearest import class_neighbors, nearest
from nearwise._objectives import pair_statistics
from nearwise._objectives.pair_statistics import PairStatistics
from nearwise._objectives.scatter import class_scatters
from nearwise._objectives.scores import margins, pair_distances
from nearwise._objectives.softmax import Loss, Objective, SoftmaxObjective
from nearwise._objectives.softmax_batches import BatchObjective, make_batches
from nearwise._objectives.softmax_pairs import relative_objective
from nearwise._objectives.vote import average_precision, kernel_errors, vote_errors
from nearwise._solvers.softmax_start import neighbor_gap, typical_gap
from nearwise.constraints._convert import as_pairs
from nearwise.constraints._tuples import Pairs, Tuples

# The neighbours in a local scatter. More give a steadier estimate that is less local.
_NEIGHBORS = 7
# A held-out row's loss is the mean of two votes, so that no one way of voting is favoured. One
# weighs neighbours by rank, and the other by a kernel at the best of these inverse bandwidths.
_VOTES = 0.7 ** np.arange(15)
_SHARPNESS = (1, 2, 4, 8)
# MAP@R is cut off at this rank. A deeper search is truer for large classes, and slower.
_RETRIEVAL_DEPTH = 64
# A quantity is cut into this many classes. More follow it closer, with fewer rows in each.
_SLICES = 8
# The rows that are each other's neighbours while refining. The cost of a row grows with them.
_BATCH = 2500
# The kernel model's outputs. More tell many classes apart better, and take longer.
_MOST_OUTPUTS = 64
# With this many tuples, the learned and the unlearned distance weigh the same. A larger number
# is safer from overfitting, and learns less. A weight below the least is not worth a blend.
_EVEN_TUPLES = 60
_LEAST_BASELINE_WEIGHT, _MOST_BASELINE_WEIGHT = 0.05, 2.0
# The floor bounds the pull of a mislabelled row, and so also that of a hard one.
_LIKELIHOOD = Loss(floor=0.5)

# Held-out losses, and how much farther a held-out row's tenth neighbour is than its first.
HeldOutLosses = tuple[np.ndarray, float]


@dataclass(frozen=True)
class LabelTask:
    """Rows with classes. Regression targets are sliced into classes wherever those are needed."""

    labels: np.ndarray
    targets: np.ndarray | None = None
    retrieval: bool = False

    @classmethod
    def of_targets(cls, targets: np.ndarray) -> "LabelTask":
        """Targets get the variance of a class indicator, so that penalties carry over."""
        slices = min(_SLICES, max(2, len(targets) // 10))
        levels = np.unique(targets, return_inverse=True)[1]
        quantiles = ((rankdata(targets) - 1) * slices // len(targets)).astype(int)
        labels = quantiles if quantiles.min() < quantiles.max() else levels
        standard = (targets - targets.mean()) / (2 * targets.std())
        return cls(np.unique(labels, return_inverse=True)[1], standard)

    def __getitem__(self, rows: np.ndarray) -> "LabelTask":
        targets = None if self.targets is None else self.targets[rows]
        return LabelTask(self.labels[rows], targets, self.retrieval)

    @property
    def learnable(self) -> bool:
        return 1 < len(np.unique(self.labels)) < len(self.labels)

    @property
    def refinable(self) -> bool:
        """LDM's likelihood rewards the first few neighbours only, and so can harm a ranking."""
        return not self.retrieval

    @property
    def baseline_weight(self) -> float:
        """Labels need none: every row is validated, and the baselines join a blend on merit."""
        return 0.0

    @property
    def _codes(self) -> np.ndarray:
        return np.unique(self.labels, return_inverse=True)[1]

    def statistics(self, X: Features, limit: int) -> PairStatistics:
        return pair_statistics.from_labels(X, self._codes, limit, None)

    def local_scatters(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean scatters of the differences to near rows of the same class, and of others."""
        found = class_neighbors(Z, self.labels, _NEIGHBORS, _NEIGHBORS)
        pairs = [each.pairs() for each in found]
        within, between = map_blocks(lambda own: pair_scatter(Z, own) / len(own), pairs, None)
        return within, between

    def global_scatters(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariances within and between classes."""
        scatters = class_scatters(Z, self._codes)
        return scatters.within / len(Z), scatters.between / len(Z)

    def outputs(self) -> np.ndarray | None:
        """What a kernel model should predict. Many classes get random codes, not indicators."""
        if self.targets is not None:
            return self.targets[:, None]
        codes = self._codes
        if (count := codes.max() + 1) > _MOST_OUTPUTS:
            return np.random.default_rng(0).normal(size=(count, _MOST_OUTPUTS))[codes]
        return np.eye(count)[codes, int(count == 2) :]

    def objective(self, Z: np.ndarray) -> Objective:
        codes, Z = self._codes, (Z - Z.mean(axis=0)).astype(np.float32)
        y, loss = (codes, _LIKELIHOOD) if self.targets is None else (self.targets, Loss("squared"))
        batches = make_batches(codes, _BATCH, np.random.default_rng(0))
        if len(batches) == 1:
            return SoftmaxObjective(Z, y, loss, n_jobs=None)
        return BatchObjective(Z, y, loss, batches, None)

    def losses(self, Z: Features, held_out: "LabelTask", Z_held_out: Features) -> HeldOutLosses:
        """Each held-out row's loss among these rows, whose mean squared length is one."""
        # Where groups hold whole classes out, those rows can only find one another.
        unseen = self.targets is None and not np.isin(held_out.labels, self.labels).any()
        unseen = unseen and len(held_out.labels) > 1
        labels = held_out.labels if unseen else self.labels
        depth = min(_RETRIEVAL_DEPTH if self.retrieval else len(_VOTES), len(labels) - unseen)
        found = nearest(Z_held_out, None if unseen else Z, depth)
        hits = labels[found.indices] == held_out.labels[:, None]
        beyond = (found.squared - found.squared[:, :1]).astype(np.float64)
        gap = typical_gap(beyond[:, :10].max(axis=1), 1.0)
        if self.retrieval:
            sizes = np.bincount(labels, minlength=held_out.labels.max() + 1) - unseen
            R, ranks = np.clip(sizes[held_out.labels], 1, depth), np.arange(1, depth + 1)
            return 1 - average_precision(hits, ranks, R), gap
        misses = 1.0 - hits
        if self.targets is not None and held_out.targets is not None:
            misses = self.targets[found.indices] - held_out.targets[:, None]
        by_kernel = kernel_errors(misses, beyond / gap, _SHARPNESS)
        return (by_kernel + vote_errors(misses, _VOTES[:depth])) / 2, gap


@dataclass(frozen=True)
class TupleTask:
    """Rows with pairs, triplets or quadruplets."""

    tuples: Tuples
    refinable: bool = True

    @property
    def learnable(self) -> bool:
        return self.tuples.n_tuples > 0 and as_pairs(self.tuples).n_tuples > 0

    @property
    def baseline_weight(self) -> float:
        """The weight that the unlearned distance keeps, beside a weight of one for the learned.

        A few tuples can be put in order by a metric that ruins the neighbours of all other rows,
        and are too few for validation to notice. The rarer kind of pair sets what can be learned.
        """
        counts = [self.tuples.n_tuples]
        if isinstance(self.tuples, Pairs):
            counts = [len(self.tuples.similar), len(self.tuples.dissimilar)]
        weight = _EVEN_TUPLES / min(count for count in counts if count)
        return min(weight, _MOST_BASELINE_WEIGHT) if weight >= _LEAST_BASELINE_WEIGHT else 0.0

    def statistics(self, X: Features, limit: int) -> PairStatistics:
        return pair_statistics.from_pairs(X, as_pairs(self.tuples), limit, None)

    def local_scatters(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean scatters of the similar and dissimilar pairs; random pairs stand in for none."""
        pairs = as_pairs(self.tuples)
        within, between = (
            pair_scatter(Z, pairs.indices[kind], pairs.weights[kind] / pairs.weights[kind].sum())
            if kind.any()
            else 2 * np.atleast_2d(np.cov(Z.T))
            for kind in (pairs.is_similar, ~pairs.is_similar)
        )
        return within, between

    def global_scatters(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        within, between = self.local_scatters(Z)
        return within, between - within

    def outputs(self) -> None:
        return None

    def objective(self, Z: np.ndarray) -> Objective:
        return relative_objective(Z.astype(np.float64), as_pairs(self.tuples), _LIKELIHOOD)

    def losses(self, Z: Features, held_out: "TupleTask", Z_held_out: Features) -> HeldOutLosses:
        """For a comparison, whether it fails. For a pair, the share of the other kind (or of
        random pairs, if there is none) that it is out of order with.
        """
        tuples, gap = held_out.tuples, neighbor_gap(Z_held_out)
        weights = tuples.weights / tuples.weights.mean()
        if not isinstance(tuples, Pairs):
            return weights * (1 - np.sign(margins(Z_held_out, tuples))) / 2, gap
        distances, alike = pair_distances(Z_held_out, tuples.indices), tuples.is_similar
        losses = np.empty(len(distances))
        for kind in (alike, ~alike):
            others = distances[~kind]
            if len(others) == 0:
                random = np.random.default_rng(0).integers(tuples.n_samples, size=(1000, 2))
                others = pair_distances(Z_held_out, random)
            others = np.sort(others)
            places = [np.searchsorted(others, distances[kind], side) for side in ("left", "right")]
            losses[kind] = np.mean(places, axis=0) / len(others)
        return weights * np.where(alike, losses, 1 - losses), gap


Task = LabelTask | TupleTask
