"""Losses over all pairs of rows, in strips: the engine of LDM, NCA, MLKR and PGDM.

With W the derivative of the loss by the scores −d², the gradient by M is minus the W-weighted
scatter of differences. That needs only W's row sums, its column sums and the product W X, so a
strip costs two GEMMs and one compiled pass, and is dropped before the next is made.

The GEMMs bound the time. The compiled pass matters as much only below about ten features.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nearwise._core.blocks import iter_blocks, row_slices
from nearwise._objectives.softmax_weights import PairWeights, weighted_covariance

# A strip has enough rows to repay BLAS for packing the reference rows, and no more, for the cache.
_STRIP_ROWS = 256
_STRIP_BYTES = 2**25
# Below this many scores a task does not repay its hand-over to a thread.
_TASK_SCORES = 2**18
# Pairs of less softmax weight are sampled for the Hessian. A lower bar is more exact, and slower.
_LIGHT_PAIR = 1 / 32


@dataclass(frozen=True)
class Loss:
    """What one row costs, where p is the softmax weight on its similar rows.

    ========== ===============================================================
    log        −log((p + floor) / (1 + floor)), as in LDM
    linear     1 − p, as in NCA
    squared    the squared error of kernel regression, as in MLKR
    logistic   its pairs' log loss with Pr(similar) = σ(threshold − d²), PGDM
    similar    log Σ exp(−d²) over similar rows
    all        log Σ exp(−d²) over all rows
    ========== ===============================================================

    Under a softmax, a row with no similar row costs nothing, and is still a neighbour of others.
    """

    kind: Literal["log", "linear", "squared", "logistic", "similar", "all"] = "log"
    floor: float = 0.0
    threshold: float = 0.0

    @property
    def form(self) -> int:
        """The kernels' code for a softmax loss."""
        return ("log", "linear", "similar", "all").index(self.kind)


class Terms(NamedTuple):
    """A summed loss, its gradient, and its derivative by a shift of every score."""

    loss: float
    gradient: np.ndarray
    slope: float


class Objective(ABC):
    """A loss summed over `n_terms` rows, as a function of L (k × d) or of diagonal weights (d)."""

    loss: Loss
    n_terms: int

    def __call__(self, L: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed loss and its gradient."""
        return self.terms(L, self.loss)[:2]

    @abstractmethod
    def terms(self, L: np.ndarray, loss: Loss) -> Terms:
        """The terms of any loss on the same rows."""

    @abstractmethod
    def curvature(self, gamma: np.ndarray) -> np.ndarray:
        """The Hessian of the loss "all" by diagonal weights, or an estimate of it."""


def project(X: np.ndarray, L: np.ndarray) -> np.ndarray:
    """Rows of X under a matrix L, or under the diagonal metric with the weights L."""
    return X * np.sqrt(L).astype(X.dtype) if L.ndim == 1 else X @ L.T.astype(X.dtype)


def strip_rows(n_reference: int, itemsize: int) -> int:
    """Rows of scores to hold at a time."""
    return max(8, min(_STRIP_ROWS, _STRIP_BYTES // (n_reference * itemsize)))


def score_factors(Z: np.ndarray, Z_reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A and B such that A Bᵀ holds the negated squared distances."""
    k = Z.shape[1]
    left, right = (np.ones((len(rows), k + 2), Z.dtype) for rows in (Z, Z_reference))
    np.multiply(Z, 2, out=left[:, :k])
    right[:, :k] = Z_reference
    left[:, k] = -np.einsum("ij,ij->i", Z, Z)
    right[:, k + 1] = -np.einsum("ij,ij->i", Z_reference, Z_reference)
    return left, right


def block_terms(
    L: np.ndarray, X: np.ndarray, y: np.ndarray, loss: Loss, *, n_jobs: int | None = 1
) -> Terms:
    """Loss and gradient of the rows X, whose neighbours are each other.

    The work is done in X's dtype, so centre the rows first. `y` holds integer class codes, or real
    targets for the squared loss.
    """
    from nearwise._core.kernels import softmax as kernels

    n, dtype, own = len(X), X.dtype, np.arange(len(X), dtype=np.int64)
    y = np.array(y, dtype if loss.kind == "squared" else np.int32)
    Z = project(X, L)
    left, right = score_factors(Z, Z)
    # For a thin L, W Z and Wᵀ Z together cost less than W X.
    thin = L.ndim == 2 and 2 * L.shape[0] < L.shape[1]
    carried = Z if thin else X
    pulled = np.empty((n, carried.shape[1]), dtype)
    row_sums = np.empty(n, dtype)
    height = strip_rows(n, dtype.itemsize)

    def task(strips: list[slice]) -> tuple[float, np.ndarray, np.ndarray | float]:
        buffer = np.empty((min(height, n), n), dtype)
        total, columns, pushed = 0.0, np.zeros(n, dtype), 0.0
        for rows in strips:
            W = np.matmul(left[rows], right.T, out=buffer[: rows.stop - rows.start])
            inputs, sums = (W, y[rows], y, own[rows]), (row_sums[rows], columns)
            if loss.kind == "squared":
                total += kernels.regression_strip(*inputs, *sums)
            elif loss.kind == "logistic":
                total += kernels.logistic_strip(*inputs, float(loss.threshold), *sums)
            else:
                total += kernels.label_strip(*inputs, loss.form, float(loss.floor), *sums)
            np.matmul(W, carried, out=pulled[rows])
            if thin:
                pushed += W.T @ Z[rows]
        return total, columns, pushed

    strips = row_slices(n, height)
    tasks = [strips[s] for s in row_slices(len(strips), -(-_TASK_SCORES // (height * n)))]
    value, column_sums, pushed = 0.0, np.zeros(n, dtype), 0.0
    for total, columns, push in iter_blocks(task, tasks, n_jobs if len(tasks) > 1 else 1):
        value += total
        column_sums += columns
        pushed += push

    if thin:
        by_row, by_column = pulled - row_sums[:, None] * Z, pushed - column_sums[:, None] * Z
        gradient = 2 * (by_row + by_column).T @ X
    else:
        pulled -= (row_sums + column_sums)[:, None] / 2 * X
        if L.ndim == 1:
            gradient = 2 * np.einsum("ij,ij->j", X, pulled, dtype=np.float64)
        else:
            half = X.T @ pulled
            gradient = 2 * L.astype(dtype) @ (half + half.T)
    return Terms(value, gradient.astype(np.float64), float(row_sums.sum(dtype=np.float64)))


class SoftmaxObjective(Objective):
    """The loss of rows with class codes or real targets `y`, each among all the others."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        loss: Loss,
        *,
        dtype: DTypeLike = np.float32,
        n_jobs: int | None = 1,
    ) -> None:
        self.loss, self.n_jobs = loss, n_jobs
        self.X = (X - X.mean(axis=0, dtype=np.float64)).astype(dtype)
        self.y = y - y.mean() if loss.kind == "squared" else y
        self.n_terms = count_terms(y, loss)

    def terms(self, L: np.ndarray, loss: Loss) -> Terms:
        return block_terms(L, self.X, self.y, loss, n_jobs=self.n_jobs)

    def weights(self, L: np.ndarray, loss: Loss) -> Iterator[PairWeights]:
        """Strips of the loss's derivatives by the scores: φ for "similar", and p for "all"."""
        from nearwise._core.kernels.softmax import label_strip

        n, dtype = len(self.X), self.X.dtype
        Z, y, own = project(self.X, L), self.y.astype(np.int32), np.arange(n)
        left, right = score_factors(Z, Z)
        for rows in row_slices(n, strip_rows(n, dtype.itemsize)):
            W = left[rows] @ right.T
            sums = np.empty(len(W), dtype), np.zeros(n, dtype)
            label_strip(W, y[rows], y, own[rows], loss.form, float(loss.floor), *sums)
            yield PairWeights(own[rows, None], own[None, :], W)

    def curvature(self, gamma: np.ndarray) -> np.ndarray:
        # All pairs would cost n² d². Light pairs are sampled in proportion to their weight.
        rng = np.random.default_rng(0)
        total = np.zeros((len(gamma), len(gamma)))
        for strip in self.weights(gamma, Loss("all")):
            chances = strip.values / _LIGHT_PAIR
            first, second, p = strip.select(chances > rng.random(chances.shape, np.float32))
            total += weighted_covariance(
                self.X, PairWeights(first, second, np.maximum(p, _LIGHT_PAIR))
            )
        return total


def count_terms(y: np.ndarray, loss: Loss) -> int:
    """Rows that have a term: under a softmax, those that share their class with another."""
    return len(y) if loss.kind in ("squared", "logistic") else int((np.bincount(y)[y] > 1).sum())
