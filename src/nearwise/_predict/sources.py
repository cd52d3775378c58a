"""Where a predictor's distance comes from: its own learning, or a metric that it was given."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nearwise._core.blocks import map_blocks, serial_blas
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import Kernel, squared_distances
from nearwise._predict.basis import Basis
from nearwise._predict.smoother import placed
from nearwise._solvers.leave_one_out import (
    Examples,
    Learned,
    learn_distance,
    learn_kernel,
    mean_kernel,
)
from nearwise.tables._encoding import Encoding

_POOL_ROWS, _POOL_VALUES = 40_000, 2**26
_MOST_LEARNED_SPARSE_FEATURES = 2048
_KERNEL_ROWS, _UNIT_ROWS = 2000, 500
# For each distance that a fold learns, whether its loss is the marginal likelihood. The two
# losses err in different ways, so the mean of their distances does better than either.
_LOSSES = (False, True, False, True)


class Space(NamedTuple):
    """A metric, the features that it measures, its typical distance and the kernel for it."""

    metric: Metric
    features: Any
    unit: float
    kernel: Kernel
    parts: Sequence[Learned] = ()  # The distances of which a predictor's own is the mean.


class Source(Protocol):
    """What `cross` asks of either."""

    def without(self, held: np.ndarray, rng: np.random.Generator, n_jobs: int | None) -> Space:
        """A space that was learned without the labels of the `held` rows."""

    def final(self, spaces: list[Space]) -> Space:
        """The space for new rows, given those of the folds."""


class OwnDistance:
    """The predictor's own distance: the mean of those that the folds learn."""

    def __init__(
        self,
        features: Any,
        examples: Examples,
        encoding: Encoding | None,
        gains: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._examples, self._gains = features, examples, gains
        self._pool = min(_POOL_ROWS, max(500, _POOL_VALUES // features.shape[1]))
        self._basis = Basis(features[rng.permutation(len(examples))[: self._pool]], encoding)

    def without(self, held: np.ndarray, rng: np.random.Generator, n_jobs: int | None) -> Space:
        rows, basis = np.flatnonzero(~held), self._basis
        rows = rows[self._examples[rows].draw(self._pool, rng)]
        columns, examples = basis.columns(self._features[rows]), self._examples[rows]

        def learn(task: tuple[bool, np.random.Generator]) -> Learned:
            return learn_distance(columns, examples, basis.families, basis.details, *task)

        tasks = zip(_LOSSES, rng.spawn(len(_LOSSES)), strict=True)
        return self._space(map_blocks(learn, tasks, n_jobs))

    def final(self, spaces: list[Space]) -> Space:
        return self._space([part for space in spaces for part in space.parts])

    def _space(self, parts: list[Learned]) -> Space:
        metric = views.weighted(self._basis.metric(parts), self._gains)
        kernel = mean_kernel([part.kernel for part in parts])
        return Space(metric, self._features, _unit(metric, self._features), kernel, parts)


class GivenDistance:
    """A metric from elsewhere. If it knows these labels, `relearn` makes one like it from fewer."""

    def __init__(
        self,
        features: Any,
        examples: Examples,
        metric: Metric,
        relearn: Callable[[np.ndarray], tuple[Metric, Any]] | None,
    ) -> None:
        self._features, self._examples = features, examples
        self._metric, self._relearn = metric, relearn

    def without(self, held: np.ndarray, rng: np.random.Generator, n_jobs: int | None) -> Space:
        metric, features, rows = self._metric, self._features, np.flatnonzero(~held)
        if self._relearn is not None:
            metric, features = self._relearn(rows)
            # A metric flatters the rows that it learned from, so the kernel is fitted on others.
            rows = np.flatnonzero(held)
        unit = _unit(metric, features)
        rows = rows[self._examples[rows].draw(_KERNEL_ROWS, rng)]
        Z = _centred(metric, features[rows]) / unit
        squared = squared_distances(Z, Z).astype(np.float32)
        with serial_blas():  # The batches are too small for threads to help.
            return Space(metric, features, unit, learn_kernel(squared, self._examples[rows], rng))

    def final(self, spaces: list[Space]) -> Space:
        kernel = mean_kernel([space.kernel for space in spaces])
        return Space(self._metric, self._features, _unit(self._metric, self._features), kernel)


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
