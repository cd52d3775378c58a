"""The losses at a cost linear in the rows: each row's neighbours are those of its batch.

The batches are fixed, so the loss is an ordinary function for L-BFGS, and the same on threads and
on Dask. A probe of rows among all the others measures what the batches leave out. It compares
the fit with its start, so it cannot see structure that is too fine for both.
"""

import operator
from functools import partial

import numpy as np

from nearwise._core.blocks import Batches, row_slices, take_rows
from nearwise._core.checks import Features
from nearwise._objectives.softmax import (
    Loss,
    Objective,
    SoftmaxObjective,
    Terms,
    block_terms,
    count_terms,
    project,
    score_factors,
    strip_rows,
)

# The fewest rows of a class in one batch. More give each row more partners, but leave a small class
# out of more batches.
_SMALLEST_PIECE = 8


def make_batches(strata: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Split the rows at random into batches of about `size`, each with its share of every class.

    A small class is cut into fewer pieces than there are batches, so that its rows keep partners.
    """
    n, count = len(strata), -(-len(strata) // size)
    if count == 1:
        return [np.arange(n)]
    sizes = np.bincount(strata)
    pieces = np.clip(sizes // _SMALLEST_PIECE, 1, count)
    order = rng.permutation(n)
    order = order[np.argsort(strata[order], kind="stable")]
    classes = strata[order]
    rank = np.arange(n) - (np.cumsum(sizes) - sizes)[classes]
    batch = np.empty(n, np.int64)
    batch[order] = ((np.cumsum(pieces) - pieces)[classes] + rank % pieces[classes]) % count
    ends = np.cumsum(np.bincount(batch))[:-1]
    return [rows for rows in np.split(np.argsort(batch, kind="stable"), ends) if len(rows)]


class BatchObjective(Objective):
    """The sum of the batches' losses. `X` is centred, of the working dtype, and may be Dask's."""

    def __init__(
        self, X: Features, y: np.ndarray, loss: Loss, batches: list[np.ndarray], n_jobs: int | None
    ) -> None:
        self.X, self.y, self.loss, self.n_jobs = X, y, loss, n_jobs
        self.n_terms = sum(count_terms(y[rows], loss) for rows in batches)
        self._batches = Batches(X, batches, y, np.arange(len(y)))

    def terms(self, L: np.ndarray, loss: Loss) -> Terms:
        return self._batches.reduce(partial(_terms, L, loss), _add, n_jobs=self.n_jobs)

    def curvature(self, gamma: np.ndarray) -> np.ndarray:
        return self._batches.reduce(partial(_curvature, gamma), operator.add, n_jobs=self.n_jobs)

    def exact_losses(self, L: np.ndarray, rows: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
        """The loss of each of `rows` among all other rows, with d² times each `sharpness`."""
        targets, regression = self.y[rows], self.loss.kind == "squared"
        probe = project(take_rows(self.X, rows), L), targets, rows
        votes = partial(_votes, L, probe, sharpness, regression)
        estimate = self._batches.reduce(votes, _merge_votes, n_jobs=self.n_jobs)[1]
        if regression:
            return (estimate - targets) ** 2
        if self.loss.kind == "linear":
            return 1 - estimate
        floor = max(self.loss.floor, 1e-15)
        return -np.log((estimate + floor) / (1 + floor))


def _terms(L: np.ndarray, loss: Loss, X: np.ndarray, y: np.ndarray, _: np.ndarray) -> Terms:
    # A thread that finds no batch left helps with the strips of another.
    return block_terms(L, X, y, loss, n_jobs=None)


def _add(a: Terms, b: Terms) -> Terms:
    return Terms(a.loss + b.loss, a.gradient + b.gradient, a.slope + b.slope)


def _curvature(gamma: np.ndarray, X: np.ndarray, y: np.ndarray, _: np.ndarray) -> np.ndarray:
    return SoftmaxObjective(X, y, Loss(), dtype=X.dtype).curvature(gamma)


def _votes(
    L: np.ndarray,
    probe: tuple[np.ndarray, np.ndarray, np.ndarray],
    sharpness: np.ndarray,
    regression: bool,
    X: np.ndarray,
    y: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    """For each probe row, a batch's log kernel mass, and its estimate of p or of the target."""
    Z, targets, own = probe
    left, right = score_factors(Z, project(X, L))
    result = np.empty((2, len(sharpness), len(Z)))
    for rows in row_slices(len(Z), strip_rows(len(X), X.itemsize) // 4):
        scores = left[rows] @ right.T
        scores[own[rows, None] == numbers] = -1e30
        top = scores.max(axis=1)
        scores -= top[:, None]
        values = (y[None, :] if regression else targets[rows, None] == y).astype(X.dtype)
        for place, factor in enumerate(sharpness.tolist()):
            weights = np.exp(np.maximum(factor * scores, -60))
            mass = weights.sum(axis=1)
            result[:, place, rows] = factor * top + np.log(mass), np.vecdot(weights, values) / mass
    return result


def _merge_votes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    mass = np.logaddexp(a[0], b[0])
    return np.stack([mass, a[1] * np.exp(a[0] - mass) + b[1] * np.exp(b[0] - mass)])
