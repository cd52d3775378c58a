"""Where a predictor's distance comes from: its own learning, or a metric that it was given."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nearwise._core.blocks import serial_blas
from nearwise._metric import views
from nearwise._metric.value import Metric
from nearwise._objectives.leave_one_out import Kernel, squared_distances
from nearwise._predict.basis import Basis
from nearwise._predict.smoother import Known
from nearwise._solvers.leave_one_out import Examples, Learned, learn_distance, learn_kernel
from nearwise.tables._encoding import Encoding

_POOL_ROWS, _POOL_VALUES = 40_000, 2**26
_KERNEL_ROWS = 2000


class Space(NamedTuple):
    """A metric, the features that it measures, its typical distance and the kernel for it."""

    metric: Metric
    features: Any
    unit: float
    kernel: Kernel


class Source(Protocol):
    """What `cross` asks of either."""

    def without(self, held: np.ndarray, rng: np.random.Generator) -> Space:
        """A space that was learned without the labels of the `held` rows."""

    def final(self, kernel: Kernel) -> Space:
        """The space for new rows, once `without` has been called for each fold."""


class OwnDistance:
    """The predictor's own distance: the mean of those that the folds learn."""

    def __init__(
        self,
        known: Known,
        examples: Examples,
        encoding: Encoding | None,
        gains: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._examples, self._gains = known.features, examples, gains
        self._rows = np.flatnonzero(known.weights)
        self._pool = min(_POOL_ROWS, max(500, _POOL_VALUES // known.features.shape[1]))
        sample = np.sort(rng.permutation(self._rows)[: self._pool])
        self._basis = Basis(known.features[sample], encoding)
        self._learned: dict[int, Learned] = {}

    def without(self, held: np.ndarray, rng: np.random.Generator) -> Space:
        rows, basis = self._rows[~held[self._rows]], self._basis
        rows = rows[self._examples[rows].draw(self._pool, rng)]
        columns = basis.columns(self._features[rows])
        examples = self._examples[rows]
        with serial_blas():  # The batches are too small for threads to help.
            found = learn_distance(columns, examples, basis.families, basis.details, rng)
        self._learned[int(held.argmax())] = found  # Folds may finish in any order.
        return self._space([found], found.kernel)

    def final(self, kernel: Kernel) -> Space:
        return self._space([self._learned[key] for key in sorted(self._learned)], kernel)

    def _space(self, found: list[Learned], kernel: Kernel) -> Space:
        metric = views.weighted(self._basis.metric(found), self._gains)
        return Space(metric, self._features, _unit(metric, self._features, self._rows), kernel)


class GivenDistance:
    """A metric from elsewhere. If it knows these labels, `relearn` makes one like it from fewer."""

    def __init__(
        self,
        known: Known,
        examples: Examples,
        metric: Metric,
        relearn: Callable[[np.ndarray], tuple[Metric, Any]] | None,
    ) -> None:
        self._features, self._examples = known.features, examples
        self._rows = np.flatnonzero(known.weights)
        self._metric, self._relearn = metric, relearn

    def without(self, held: np.ndarray, rng: np.random.Generator) -> Space:
        metric, features, rows = self._metric, self._features, self._rows
        if self._relearn is not None:
            metric, features = self._relearn(rows[~held[rows]])
            # A metric flatters the rows that it learned from, so the kernel is fitted on others.
            rows = rows[held[rows]]
        unit = _unit(metric, features, self._rows)
        rows = rows[self._examples[rows].draw(_KERNEL_ROWS, rng)]
        Z = _centred(metric, features[rows]) / unit
        squared = squared_distances(Z, Z).astype(np.float32)
        with serial_blas():
            return Space(metric, features, unit, learn_kernel(squared, self._examples[rows], rng))

    def final(self, kernel: Kernel) -> Space:
        unit = _unit(self._metric, self._features, self._rows)
        return Space(self._metric, self._features, unit, kernel)


def _centred(metric: Metric, features: Any) -> Any:
    Z = views.coordinates(metric, features)
    return Z if sparse.issparse(Z) else Z - Z.mean(axis=0)


def _unit(metric: Metric, features: Any, rows: np.ndarray) -> float:
    """The root mean square of the distances between rows, from a sample."""
    Z = _centred(metric, features[np.random.default_rng(0).permutation(rows)[:500]])
    return float(np.sqrt(squared_distances(Z, Z).mean())) or 1.0
