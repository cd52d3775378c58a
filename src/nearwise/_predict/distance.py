"""Where a predictor's distance comes from: its own learning, or a metric that it was given."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, serial_blas
from nearwise._core.notes import collected, note
from nearwise._learners.shared.base import MetricLearner
from nearwise._learners.shared.relearning import fit_metric
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import Kernel, squared_distances
from nearwise._predict.basis import Basis
from nearwise._predict.smoother import placed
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

_POOL_ROWS, _POOL_VALUES = 40_000, 2**26
_MOST_LEARNED_SPARSE_FEATURES = 2048
_KERNEL_ROWS, _UNIT_ROWS = 2000, 500
# For each distance that a fold learns, whether its loss is the marginal likelihood. The two
# losses err in different ways, so the mean of their distances does better than either.
_LOSSES = (False, True, False, True)


class KernelSpace(NamedTuple):
    """A metric, the features that it measures, its typical distance and the kernel for it."""

    metric: Metric
    features: Any
    unit: float
    kernel: Kernel
    parts: Sequence[BasisWeights] = ()  # The distances of which a predictor's own is the mean.


class OwnDistance:
    """The predictor's own distance: the mean of those that the folds learn."""

    def __init__(
        self,
        features: Any,
        examples: KernelTargets,
        encoding: Encoding | None,
        gains: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._examples, self._gains = features, examples, gains
        self._pool = min(_POOL_ROWS, max(500, _POOL_VALUES // features.shape[1]))
        self._basis = Basis(features[rng.permutation(len(examples))[: self._pool]], encoding)

    def without(
        self, held: np.ndarray, rng: np.random.Generator, n_jobs: int | None
    ) -> KernelSpace:
        rows, basis = np.flatnonzero(~held), self._basis
        rows = rows[self._examples[rows].draw(self._pool, rng)]
        columns, examples = basis.columns(self._features[rows]), self._examples[rows]

        def learn(task: tuple[bool, np.random.Generator]) -> BasisWeights:
            return learn_distance(columns, examples, basis.families, basis.details, *task)

        tasks = zip(_LOSSES, rng.spawn(len(_LOSSES)), strict=True)
        return self._space(map_blocks(learn, tasks, n_jobs))

    def final(self, spaces: list[KernelSpace]) -> KernelSpace:
        return self._space([part for space in spaces for part in space.parts])

    def _space(self, parts: list[BasisWeights]) -> KernelSpace:
        metric = views.weighted(self._basis.metric(parts), self._gains)
        kernel = mean_kernel([part.kernel for part in parts])
        return KernelSpace(metric, self._features, _unit(metric, self._features), kernel, parts)


class GivenDistance:
    """A metric from elsewhere. If it knows these labels, `relearn` makes one like it from fewer."""

    def __init__(
        self,
        features: Any,
        examples: KernelTargets,
        metric: Metric,
        relearn: Callable[[np.ndarray], tuple[Metric, Any]] | None,
    ) -> None:
        self._features, self._examples = features, examples
        self._metric, self._relearn = metric, relearn

    def without(
        self, held: np.ndarray, rng: np.random.Generator, n_jobs: int | None
    ) -> KernelSpace:
        metric, features, rows = self._metric, self._features, np.flatnonzero(~held)
        if self._relearn is not None:
            metric, features = self._relearn(rows)
            # A metric looks too good on its training rows, so the kernel is fitted on others.
            rows = np.flatnonzero(held)
        unit = _unit(metric, features)
        rows = rows[self._examples[rows].draw(_KERNEL_ROWS, rng)]
        Z = _centred(metric, features[rows]) / unit
        squared = squared_distances(Z, Z).astype(np.float32)
        with serial_blas():  # The batches are too small for threads to help.
            return KernelSpace(
                metric, features, unit, learn_kernel(squared, self._examples[rows], rng)
            )

    def final(self, spaces: list[KernelSpace]) -> KernelSpace:
        kernel = mean_kernel([space.kernel for space in spaces])
        return KernelSpace(
            self._metric, self._features, _unit(self._metric, self._features), kernel
        )


def by_rarity(features: Any) -> Metric | None:
    """For wide sparse rows such as word counts, the cosine in which rare features count more.

    Most of their features never meet a batch, so a distance that is learned from batches is worse.
    """
    n, d = features.shape
    if not sparse.issparse(features) or d <= _MOST_LEARNED_SPARSE_FEATURES:
        return None
    rarity = 1 + np.log((1 + n) / (1 + np.bincount(features.indices, minlength=d)))
    return Metric.from_diagonal(rarity**2, cosine=True)


def _centred(metric: Metric, features: Any) -> Any:
    Z = placed(metric, features)
    return Z if sparse.issparse(Z) else Z - Z.mean(axis=0)


def _unit(metric: Metric, features: Any) -> float:
    """The root mean square of the distances between rows, from a sample."""
    sample = np.random.default_rng(0).permutation(features.shape[0])[:_UNIT_ROWS]
    Z = _centred(metric, features[sample])
    return float(np.sqrt(squared_distances(Z, Z).mean())) or 1.0


def relearner(
    learner: MetricLearner, metric: Metric, rows: TrainingRows
) -> Callable[[np.ndarray], tuple[Metric, Any]]:
    """A function from some cases to a metric like `metric`, and all cases' features for it."""
    features, encoding, target = rows.features, views.encoding(metric), rows.target
    if encoding is not None and rows.table is not None and learner._takes(target):
        # Some kinds of column are encoded by their labels, and must hide each row's own.
        context = Context(labelled=np.flatnonzero(target.known), outputs=target._outputs())
        with suppress(ValueError):  # The metric may have learned other labels.
            features = encoding.for_learning(rows.table, context)
    features, target = features[rows.cases], target[rows.cases]

    def relearn(some: np.ndarray) -> tuple[Metric, Any]:
        groups = None if rows.groups is None else rows.groups[some]
        try:
            with collected():
                return fit_metric(learner, features[some], target[some], groups, None), features
        except ValueError:  # A fold can be too small, or the learner may have taken tuples.
            warn_of_label_leakage()
            return metric, rows.features[rows.cases]

    return relearn


def warn_of_label_leakage() -> None:
    note(
        "The metric seems to have learned from these rows, and cannot be learned again without "
        "some of them. Probabilities and ranges may be too confident. Give no metric to be safe."
    )
