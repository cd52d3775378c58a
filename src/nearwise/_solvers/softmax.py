"""L-BFGS-B on the softmax-neighbour and logistic losses.

Each minimises the loss plus a penalty, divided by the rows that have a term: that is the history.
Without the penalty, separable data has no finite optimum, and only `tol` ends the fit.
"""

import dataclasses
from typing import Protocol

import numpy as np

from nearwise._core.progress import Progress, silent
from nearwise._objectives.softmax import Loss, Objective
from nearwise._solvers.lbfgs import minimize
from nearwise._solvers.result import Solution


class SummedLoss(Protocol):
    """A loss summed over `n_terms` rows."""

    n_terms: int

    def __call__(self, L: np.ndarray, /) -> tuple[float, np.ndarray]:
        """The loss and its gradient."""


def fit_factor(
    objective: SummedLoss,
    start: np.ndarray,
    *,
    regularization: float = 0.0,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """The L (k × d) that minimises the loss plus ``regularization · ‖L − start‖²``."""
    n = max(objective.n_terms, 1)

    def penalized(L: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(L)
        shift = L - start
        loss += regularization * float(np.vdot(shift, shift))
        return loss / n, (gradient + 2 * regularization * shift) / n

    return minimize(penalized, start, max_iter=max_iter, tol=tol, progress=progress)


def weight_penalty(gamma: np.ndarray, regularization: float) -> tuple[float, np.ndarray]:
    """The pull of weights toward one. Near there it equals the pull on ``L = diag(√γ)``."""
    return regularization / 4 * float(((gamma - 1) ** 2).sum()), regularization / 2 * (gamma - 1)


def fit_weights(
    objective: Objective,
    variances: np.ndarray,
    *,
    regularization: float,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Weights γ ≥ 0 of columns with these `variances`, from γ = 1."""
    n = max(objective.n_terms, 1)
    # Variances span many powers of ten in an eigenbasis, and the curvature follows their square.
    unit = 1 / np.sqrt(variances**2 + regularization / (2 * n) + (1e-9 * variances.max()) ** 2)

    def penalized(steps: np.ndarray) -> tuple[float, np.ndarray]:
        gamma = np.maximum(steps, 0) * unit
        loss, gradient = objective(gamma)
        penalty, pull = weight_penalty(gamma, regularization)
        return (loss + penalty) / n, (gradient + pull) * unit / n

    found = minimize(
        penalized, 1 / unit, max_iter=max_iter, tol=tol, bounds=(0, np.inf), progress=progress
    )
    return dataclasses.replace(found, x=np.maximum(found.x, 0) * unit)


def fit_logistic(
    objective: Objective,
    variances: np.ndarray,
    *,
    pairs_per_row: float,
    regularization: float,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """PGDM's weights γ ≥ 0 and, last, its threshold μ, by the mean log loss of a pair."""
    n, d = max(objective.n_terms, 1), len(variances)
    unit = 1 / np.sqrt(variances**2 + regularization / (2 * n) + (1e-9 * variances.max()) ** 2)

    # The last variable is μ less the mean d², which takes its coupling with γ out of the problem.
    def unpack(steps: np.ndarray) -> tuple[np.ndarray, float]:
        gamma = np.maximum(steps[:d], 0) * unit
        return gamma, float(steps[d] + 2 * variances @ gamma)

    def penalized(steps: np.ndarray) -> tuple[float, np.ndarray]:
        gamma, threshold = unpack(steps)
        terms = objective.terms(gamma, Loss("logistic", threshold=threshold))
        loss, slope = terms.loss / pairs_per_row, terms.slope / pairs_per_row
        penalty, pull = weight_penalty(gamma, regularization)
        gradient = terms.gradient / pairs_per_row + 2 * slope * variances + pull
        return (loss + penalty) / n, np.append(gradient * unit, slope) / n

    bounds = np.append(np.zeros(d), -np.inf), np.inf
    start = np.append(1 / unit, 0.0)
    found = minimize(penalized, start, max_iter=max_iter, tol=tol, bounds=bounds, progress=progress)
    return dataclasses.replace(found, x=np.append(*unpack(found.x)))
