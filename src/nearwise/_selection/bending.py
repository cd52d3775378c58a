"""The non-linear step: a kernel model's scores become more coordinates of the linear metric.

Rows that the model scores alike then draw together, even where no straight line parts them from
the others. The scores are sums of a `FeatureMap`'s bumps, so the result is an ordinary `Metric`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nearwise._core.blocks import Batches
from nearwise._core.linalg import dense, principal_axes
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.value import Metric
from nearwise._selection.pool import MakePool, Pool
from nearwise._selection.sampling import Fold
from nearwise._selection.tasks import Task
from nearwise._selection.tournament import odds
from nearwise._selection.views import DIMENSIONS
from nearwise._solvers.kernel_ridge import nystroem_coefficients

# How far the scores reach, where the linear coordinates and the outputs have a variance of one.
_STRENGTHS = (0.0, 0.25, 0.5, 1.0, 2.0)
# How much of the kernel's squared distance is standardised distance, and not the learned one.
# That part lets the scores find what the linear metric has thrown away.
_PLAIN_SHARES = (0.2, 0.8)
_RIDGE = 0.1
_MOST_BUMPS = 2000


class Scores(NamedTuple):
    """A linear metric, and kernel scores that are ``bumps @ coefficients``."""

    linear: Metric
    step: FeatureMap
    coefficients: np.ndarray

    def coordinates(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows under the linear metric, and their scores."""
        return self.linear.transform(X), self.step.kernel_features(
            X @ self.step.axes
        ) @ self.coefficients


class Verdict(NamedTuple):
    """The settings to use, and the held-out losses without the scores and at their best."""

    plain_share: float
    strength: float
    straight: np.ndarray
    bent: np.ndarray

    def summary(self) -> str:
        """The outcome in words."""
        if not self.strength:
            return "Bending the space did not help, so the metric is linear."
        return (
            f"Bending the space then took that metric's held-out loss from "
            f"{self.straight.mean():.3g} to {self.bent.mean():.3g}."
        )


def judge(
    fit_linear: Callable[[Any, Task], Metric],
    make_pool: MakePool,
    X: Any,
    sample: np.ndarray,
    folds: Sequence[Fold],
) -> Verdict:
    """Validate the settings on `folds` of the rows `sample`. Everything is refitted in each."""
    score = partial(_losses, fit_linear, make_pool)
    by_fold = Batches(X, [sample] * len(folds)).map(score, each=folds)
    by_share = np.concatenate(by_fold, axis=2)
    best = int(by_share.mean(axis=2).min(axis=1).astype(np.float32).argmin())
    losses = by_share[best]
    ranking = np.argsort(losses.mean(axis=1).astype(np.float32), kind="stable")
    strength = 0.0
    if ranking[0] > 0:
        strength = float(np.average(np.take(_STRENGTHS, ranking), weights=odds(losses[ranking])))
    return Verdict(_PLAIN_SHARES[best], strength, losses[0], losses[ranking[0]])


def bend(linear: Metric, verdict: Verdict, make_pool: MakePool, X: Any, task: Task) -> Metric:
    """The `linear` metric of the rows X, with their kernel scores as further coordinates."""
    pool = make_pool(X, task)
    scores = _fit_scores(linear, pool, verdict.plain_share)
    L = block_diag(scores.linear.components, verdict.strength * scores.coefficients.T)
    center = np.append(pool.moments.mean, np.zeros(len(scores.coefficients)))
    metric = views.with_feature_map(Metric(L, center=center), scores.step, X)
    return metric if pool.n_components is None else metric.truncate(pool.n_components, X)


def _losses(
    fit_linear: Callable[[Any, Task], Metric], make_pool: MakePool, X: Any, fold: Fold
) -> np.ndarray:
    """The held-out rows' losses, of shape (shares, strengths, rows)."""
    pool = make_pool(X[fold.train], fold.known)
    if not pool.moments.spread.any():  # The training rows are one point: nothing can win.
        return np.zeros((len(_PLAIN_SHARES), len(_STRENGTHS), len(fold.test)))
    linear = fit_linear(pool.X, fold.known)
    fits = (_fit_scores(linear, pool, share) for share in _PLAIN_SHARES)
    return np.array([_by_strength(scores, pool, X[fold.test], fold) for scores in fits])


def _by_strength(scores: Scores, pool: Pool, X_test: Any, fold: Fold) -> list[np.ndarray]:
    (Z, S), (Z_test, S_test) = scores.coordinates(pool.X), scores.coordinates(X_test)
    losses = []
    for strength in _STRENGTHS:
        known, held_out = np.hstack([Z, strength * S]), np.hstack([Z_test, strength * S_test])
        if pool.n_components is not None:
            axes = principal_axes(known - known.mean(axis=0))[1][:, : pool.n_components]
            known, held_out = known @ axes, held_out @ axes
        losses.append(fold.known.losses(known, fold.held_out, held_out)[0])
    return losses


def _fit_scores(linear: Metric, pool: Pool, plain_share: float) -> Scores:
    """Laplace kernel ridge regression of the task's outputs."""
    X, outputs = pool.X, pool.task.outputs()
    assert outputs is not None
    if linear.is_sparse:  # Its factor is square, and too large to make dense if X is wide.
        linear = linear.truncate(min(2 * DIMENSIONS, *X.shape), X)
    L = linear.components / _size(linear.transform(X))
    learned, plain = L[:DIMENSIONS].T, pool.view("standardised").metric.components.T
    parts = [(learned, 1 - plain_share), (plain, plain_share)]
    # Two random rows then lie about one apart.
    axes = np.hstack([part * np.sqrt(share / 2) / _size(X @ part) for part, share in parts])
    positions = X @ axes
    centres = np.unique(positions, axis=0)
    centres = centres[np.random.default_rng(0).permutation(len(centres))[:_MOST_BUMPS]]
    step = FeatureMap(X.shape[1], kernel=(axes, centres))
    outputs = (outputs - outputs.mean(axis=0)) / _size(outputs)
    coefficients = nystroem_coefficients(step.kernel_features, centres, positions, outputs, _RIDGE)
    return Scores(Metric(L, center=pool.moments.mean), step, coefficients)


def _size(Z: Any) -> float:
    """The root of the total variance."""
    return float(np.sqrt(dense(Z).var(axis=0).sum())) or 1.0
