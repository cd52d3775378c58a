"""Where a predictor's distance comes from: its own learning, or a metric that it was given."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks
from nearwise._core.checks import Features
from nearwise._core.notes import collected
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import fit_metric
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import squared_distances
from nearwise._predict.basis import Basis
from nearwise._predict.smoother import KernelSpace, dimensions, is_solved_whole, placed
from nearwise._predict.training import TrainingRows
from nearwise._solvers.leave_one_out import (
    BasisWeights,
    KernelTargets,
    learn_distance,
    learn_kernel,
    mean_kernel,
)
from nearwise.tables._encoding import Encoding
from nearwise.tables.kinds.base import Context

# A distance has only hundreds of weights, so more rows than this sharpen it little for their cost.
# On a large table the trend does most of the work, and the distance is learned quickly.
_POOL_ROWS, _QUICK_POOL_ROWS, _POOL_VALUES = 8000, 4000, 2**26
_MOST_LEARNED_SPARSE_FEATURES = 2048
_KERNEL_ROWS, _UNIT_ROWS = 2000, 500  # Enough to settle the kernel's four numbers, and the unit.
# For each distance that a fold learns, whether its loss is the marginal likelihood. The two
# losses err in different ways, so the mean of their distances does better than either. All four are
# learned only for so many rows. Fewer say too little to repay it, and with more the trend leads.
_LOSSES, _THOROUGH_ROWS = (False, True, False, True), range(60, 12_289)
# Each query is compared with every row, so a large table keeps only so many coordinates in all.
# Texts and pictures have no trend to make up for that, so they keep half of their dimensions.
_MOST_COORDINATES, _FEWEST_COMPONENTS = 2**22, (24, 256)
_LEAST_CLASS_SHARE = 0.2  # Of an even share. Rarer classes are drawn more often.


class FoldDistance(NamedTuple):
    """A space that was learned from some of the cases, and all cases' features for its metric."""

    space: KernelSpace
    features: Features
    parts: Sequence[BasisWeights] = ()  # The distances of which a predictor's own is the mean.


class OwnDistance:
    """The predictor's own distance: the mean of those that the folds learn."""

    def __init__(
        self,
        features: Features,
        targets: KernelTargets,
        encoding: Encoding | None,
        gains: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._targets, self._gains = features, targets, gains
        self._pool = min(_POOL_ROWS, max(500, _POOL_VALUES // features.shape[1]))
        self._basis = Basis(features[rng.permutation(len(targets))[: self._pool]], encoding)
        self._is_large = not is_solved_whole(features)

    def learn(
        self, rows: np.ndarray, rng: np.random.Generator, quick: bool = False
    ) -> FoldDistance:
        """A distance from these rows' labels alone. If `quick`, it is the mean of fewer."""
        basis, n_rows = self._basis, len(self._targets)
        pool = min(self._pool, _QUICK_POOL_ROWS) if quick or self._is_large else self._pool
        rows = rows[self._targets[rows].draw(pool, rng)]
        columns, targets = basis.columns(self._features[rows]), self._targets[rows]

        def learn_one(task: tuple[bool, np.random.Generator]) -> BasisWeights:
            return learn_distance(columns, targets, basis.families, basis.details, *task)

        losses = _LOSSES if n_rows in _THOROUGH_ROWS and not quick else _LOSSES[:2]
        tasks = zip(losses, rng.spawn(len(losses)), strict=True)
        parts = map_blocks(learn_one, tasks, None)
        return FoldDistance(self._space(parts), self._features, parts)

    def final(self, folds: Sequence[FoldDistance]) -> KernelSpace:
        """The space for new rows."""
        return self._space([part for fold in folds for part in fold.parts])

    def _space(self, parts: list[BasisWeights]) -> KernelSpace:
        metric = views.weighted(self._basis.metric(parts), self._gains)
        n_rows, unit = self._features.shape[0], _unit(metric, self._features)
        fewest = int(np.clip(dimensions(self._features) / 2, *_FEWEST_COMPONENTS))
        most = max(_MOST_COORDINATES // n_rows, fewest)
        if self._is_large and metric.n_components > most:
            metric = metric.truncate(most, self._features[:: n_rows // _KERNEL_ROWS + 1])
        return KernelSpace(metric, unit, mean_kernel([part.kernel for part in parts]))


class GivenDistance:
    """A metric that knows none of these labels, and so serves every fold as it is."""

    def __init__(self, features: Features, targets: KernelTargets, metric: Metric) -> None:
        self._features, self._targets, self._metric = features, targets, metric

    def learn(
        self, rows: np.ndarray, rng: np.random.Generator, quick: bool = False
    ) -> FoldDistance:
        """The metric, with a kernel from these rows' labels alone."""
        return self._with_kernel(self._metric, self._features, rows, rng)

    def final(self, folds: Sequence[FoldDistance]) -> KernelSpace:
        """The space for new rows."""
        kernel = mean_kernel([fold.space.kernel for fold in folds])
        return KernelSpace(self._metric, _unit(self._metric, self._features), kernel)

    def _with_kernel(
        self, metric: Metric, features: Features, rows: np.ndarray, rng: np.random.Generator
    ) -> FoldDistance:
        unit, rows = _unit(metric, features), rows[self._targets[rows].draw(_KERNEL_ROWS, rng)]
        Z = _centred(metric, features[rows]) / unit
        squared = squared_distances(Z, Z).astype(np.float32)
        kernel = learn_kernel(squared, self._targets[rows], rng)
        return FoldDistance(KernelSpace(metric, unit, kernel), features)


class RelearnedDistance(GivenDistance):
    """A metric that was trained on these rows. Each fold refits it, so that scores stay honest.

    Where there is no `learner` to do that, or it fails, the predictor's own distance stands in.
    """

    def __init__(
        self,
        features: Features,
        targets: KernelTargets,
        metric: Metric,
        learner: MetricLearner | None,
        rows: TrainingRows,
    ) -> None:
        super().__init__(features, targets, metric)
        self._learner, self._target = learner, rows.target[rows.cases.positions]
        self._encoding, self._unseen_features = views.encoding(metric), features
        if self._encoding is not None and rows.table is not None:
            # Some kinds of column are encoded by their labels, and must hide each row's own.
            labelled = np.flatnonzero(rows.target.known)
            context = Context(labelled=labelled, outputs=rows.target._outputs())
            with suppress(ValueError):  # The metric may have learned other labels.
                hidden = self._encoding.for_learning(rows.table, context)
                self._unseen_features = hidden[rows.cases.positions]

    def learn(
        self, rows: np.ndarray, rng: np.random.Generator, quick: bool = False
    ) -> FoldDistance:
        """A metric like the given one, from these rows' labels alone."""
        features, targets, metric = self._unseen_features, self._targets, by_rarity(self._features)
        if self._learner is not None:
            # The fold's notes would repeat the first fit's. A fold can be too small to learn from.
            with collected(), suppress(ValueError):
                labels, groups = self._target[rows], targets[rows].groups
                metric = fit_metric(self._learner, features[rows], labels, groups, None)
        if metric is None:
            own = OwnDistance(features, targets, self._encoding, np.ones(features.shape[1]), rng)
            return own.learn(rows, rng, quick)
        # A metric looks too good on its training rows, so the kernel is fitted on the others.
        return self._with_kernel(metric, features, np.delete(np.arange(len(targets)), rows), rng)


def kernel_targets(
    outputs: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> KernelTargets:
    """What a distance learns to predict, from a column of quantities or the classes' indicators."""
    chances = np.ones(len(outputs))
    if outputs.shape[1] == 1:
        # A few extreme labels must not decide the distance.
        outputs = np.clip(outputs, *np.quantile(outputs, [0.002, 0.998]))
    else:
        counts = outputs.sum(axis=0)
        chances = np.maximum(_LEAST_CLASS_SHARE * counts.mean() / (outputs @ counts), 1)
        outputs = outputs[:, :1] if len(counts) == 2 else outputs
    outputs = (outputs - outputs.mean(axis=0)) / (np.sqrt(outputs.var(axis=0).mean()) or 1.0)
    return KernelTargets(outputs.astype(np.float32), weights.astype(np.float32), groups, chances)


def by_rarity(features: Features) -> Metric | None:
    """For wide sparse rows such as word counts, the cosine in which rare features count more.

    Most of their features never meet a batch, so a distance that is learned from batches is worse.
    """
    n, d = features.shape
    if not sparse.issparse(features) or d <= _MOST_LEARNED_SPARSE_FEATURES:
        return None
    rarity = 1 + np.log((1 + n) / (1 + np.bincount(features.indices, minlength=d)))
    return Metric.from_diagonal(rarity**2, cosine=True)


def _centred(metric: Metric, features: Features) -> Any:
    Z = placed(metric, features)
    return Z if sparse.issparse(Z) else Z - Z.mean(axis=0)


def _unit(metric: Metric, features: Features) -> float:
    """The root mean square of the distances between rows, from a sample."""
    sample = np.random.default_rng(0).permutation(features.shape[0])[:_UNIT_ROWS]
    Z = _centred(metric, features[sample])
    return float(np.sqrt(squared_distances(Z, Z).mean())) or 1.0
