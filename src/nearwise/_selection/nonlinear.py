"""The non-linear step: a kernel model's scores become more coordinates of the linear metric.

Rows that the model scores alike then draw together, even where no straight line parts them from
the others. The scores are linear in a `FeatureMap`'s kernel features, so the result is an ordinary
`Metric`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from nearwise._core.blocks import Batches
from nearwise._core.checks import Features
from nearwise._core.linalg import dense, principal_axes
from nearwise._metric import views
from nearwise._metric.feature_map import FeatureMap
from nearwise._metric.value import Metric
from nearwise._selection.fitter import Fitter, MakeFitter
from nearwise._selection.projections import DIMENSIONS
from nearwise._selection.racing import odds
from nearwise._selection.sampling import ValidationFold
from nearwise._selection.tasks import Task
from nearwise._solvers.kernel_ridge import nystroem_coefficients

# The weights of the scores that validation tries, where the linear coordinates and the outputs have
# a variance of one. Zero is the linear metric.
_STRENGTHS = (0.0, 0.25, 0.5, 1.0, 2.0)
# How much of the kernel's squared distance is standardised distance, and not the learned one.
# That part lets the scores find what the linear metric has thrown away.
_UNLEARNED_SHARES = (0.2, 0.8)
# A larger ridge gives smoother scores, which fit less noise and less detail.
_RIDGE = 0.1
# More centres fit finer detail. Each is stored in the metric's file, and slows every transform.
_MOST_CENTRES = 2000


class KernelModel(NamedTuple):
    """A linear metric, and kernel scores that are ``kernel_features @ coefficients``."""

    linear: Metric
    step: FeatureMap
    coefficients: np.ndarray

    def coordinates(self, X: Features) -> tuple[np.ndarray, np.ndarray]:
        """The rows under the linear metric, and their scores."""
        similarities = self.step.kernel_features(X @ self.step.axes)
        return self.linear.transform(X), similarities @ self.coefficients


class KernelChoice(NamedTuple):
    """The settings to use, and the held-out losses without the scores and at their best."""

    unlearned_share: float
    strength: float
    linear_losses: np.ndarray
    kernel_losses: np.ndarray

    def summary(self) -> str:
        """The outcome in words."""
        if not self.strength:
            return "A non-linear step did not help, so the metric is linear."
        return (
            f"A non-linear step then took that metric's held-out loss from "
            f"{self.linear_losses.mean():.3g} to {self.kernel_losses.mean():.3g}."
        )


def choose_kernel(
    fit_linear: Callable[[Features, Task], Metric],
    make_fitter: MakeFitter,
    X: Features,
    sample: np.ndarray,
    folds: Sequence[ValidationFold],
) -> KernelChoice:
    """Validate the settings on `folds` of the rows `sample`. Everything is refitted in each."""
    score = partial(_losses, fit_linear, make_fitter)
    by_fold = Batches(X, [sample] * len(folds)).map(score, each=folds)
    by_share = np.concatenate(by_fold, axis=2)
    # Losses are compared in float32, so that rounding does not decide between equal settings.
    best = int(by_share.mean(axis=2).min(axis=1).astype(np.float32).argmin())
    losses = by_share[best]
    ranking = np.argsort(losses.mean(axis=1).astype(np.float32), kind="stable")
    strength = 0.0
    if ranking[0] > 0:
        # Averaging the strengths that may be best is steadier than taking the winner.
        strength = float(np.average(np.take(_STRENGTHS, ranking), weights=odds(losses[ranking])))
    return KernelChoice(_UNLEARNED_SHARES[best], strength, losses[0], losses[ranking[0]])


def with_kernel_scores(
    linear: Metric, choice: KernelChoice, make_fitter: MakeFitter, X: Features, task: Task
) -> Metric:
    """The `linear` metric of the rows X, with their kernel scores as further coordinates."""
    fitter = make_fitter(X, task)
    model = _fit_kernel_model(linear, fitter, choice.unlearned_share)
    L = block_diag(model.linear.components, choice.strength * model.coefficients.T)
    center = np.append(fitter.moments.mean, np.zeros(len(model.coefficients)))
    metric = views.with_feature_map(Metric(L, center=center), model.step, X)
    return metric if fitter.n_components is None else metric.truncate(fitter.n_components, X)


def _losses(
    fit_linear: Callable[[Features, Task], Metric],
    make_fitter: MakeFitter,
    X: Features,
    fold: ValidationFold,
) -> np.ndarray:
    """The held-out rows' losses, of shape (shares, strengths, rows)."""
    fitter = make_fitter(X[fold.train], fold.known)
    if not fitter.moments.spread.any():  # The training rows are one point: nothing can win.
        return np.zeros((len(_UNLEARNED_SHARES), len(_STRENGTHS), len(fold.test)))
    linear = fit_linear(fitter.X, fold.known)
    fits = (_fit_kernel_model(linear, fitter, share) for share in _UNLEARNED_SHARES)
    return np.array([_by_strength(model, fitter, X[fold.test], fold) for model in fits])


def _by_strength(
    model: KernelModel, fitter: Fitter, X_test: Features, fold: ValidationFold
) -> list[np.ndarray]:
    (Z, S), (Z_test, S_test) = model.coordinates(fitter.X), model.coordinates(X_test)
    losses = []
    for strength in _STRENGTHS:
        known, held_out = np.hstack([Z, strength * S]), np.hstack([Z_test, strength * S_test])
        if fitter.n_components is not None:
            axes = principal_axes(known - known.mean(axis=0))[1][:, : fitter.n_components]
            known, held_out = known @ axes, held_out @ axes
        losses.append(fold.known.losses(known, fold.held_out, held_out)[0])
    return losses


def _fit_kernel_model(linear: Metric, fitter: Fitter, unlearned_share: float) -> KernelModel:
    """Laplace kernel ridge regression of the task's outputs."""
    X, outputs = fitter.X, fitter.task.outputs()
    assert outputs is not None
    if linear.is_sparse:  # Its factor is square, and too large to make dense if X is wide.
        linear = linear.truncate(min(2 * DIMENSIONS, *X.shape), X)
    L = linear.components / _size(linear.transform(X))
    learned, plain = L[:DIMENSIONS].T, fitter.projection("standardised").metric.components.T
    parts = [(learned, 1 - unlearned_share), (plain, unlearned_share)]
    # Two random rows then lie about one apart.
    axes = np.hstack([part * np.sqrt(share / 2) / _size(X @ part) for part, share in parts])
    positions = X @ axes
    centres = np.unique(positions, axis=0)
    centres = centres[np.random.default_rng(0).permutation(len(centres))[:_MOST_CENTRES]]
    step = FeatureMap(X.shape[1], kernel=(axes, centres))
    outputs = (outputs - outputs.mean(axis=0)) / _size(outputs)
    coefficients = nystroem_coefficients(step.kernel_features, centres, positions, outputs, _RIDGE)
    return KernelModel(Metric(L, center=fitter.moments.mean), step, coefficients)


def _size(Z: Features) -> float:
    """The root of the total variance."""
    return float(np.sqrt(dense(Z).var(axis=0).sum())) or 1.0
