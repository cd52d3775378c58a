"""LDM's bound optimisation (Yang, Jin, Sukthankar and Liu, 2006), by projected Newton steps.

The negated log-likelihood is ``all(γ) − similar(γ)``, two convex sums of log-sum-exps. The
tangent of the second at the current γ, whose slopes are the φ-weighted squared differences, leaves
a convex bound that touches the loss there. So whatever lowers the bound lowers the loss.

Near separable data the bound is far more curved than the loss, and its steps are short. They are
lengthened while that lowers the loss further (Salakhutdinov and Roweis, 2003).

From labels, the Hessian takes every heavy pair and a weighted sample of the light ones. The bound
and its gradient are exact, so the sample affects only the speed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nearwise._core.progress import Progress, silent
from nearwise._objectives.softmax import Loss, Objective
from nearwise._solvers.result import Solution
from nearwise._solvers.softmax import weight_penalty

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]

_NEWTON_STEPS = 2  # Solving one bound more exactly gains less than moving to the next.
# Limits on shortening and on lengthening a step. Each trial costs a pass over all pairs.
_HALVINGS = 30
_DOUBLINGS = 6


def maximize_bounds(
    objective: Objective,
    n_weights: int,
    *,
    regularization: float,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Weights γ ≥ 0 of the objective's columns, from γ = 1. The history never rises."""
    n = max(objective.n_terms, 1)

    def convex_part(gamma: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient, _ = objective.terms(gamma, Loss("all"))
        penalty, pull = weight_penalty(gamma, regularization)
        return loss + penalty, gradient + pull

    gamma = np.ones(n_weights)
    value, gradient = convex_part(gamma)
    similar, tangent, _ = objective.terms(gamma, Loss("similar"))
    history = [(value - similar) / n]
    for step in range(1, max_iter + 1):
        hessian = objective.curvature(gamma) + regularization / 2 * np.eye(n_weights)
        newton = partial(_newton_step, convex_part, tangent, hessian)
        point = gamma, value, gradient
        for _ in range(_NEWTON_STEPS):
            if (moved := newton(*point)) is None:
                break
            point = moved
        similar, tangent, _ = objective.terms(point[0], Loss("similar"))
        if not (loss := (point[1] - similar) / n) < history[-1]:
            return Solution(gamma, history, True, "no lower loss within rounding error")
        for _ in range(_DOUBLINGS):
            farther = np.maximum(2 * point[0] - gamma, 0)
            convex, terms = convex_part(farther), objective.terms(farther, Loss("similar"))
            if not (lower := (convex[0] - terms.loss) / n) < loss:
                break
            point, tangent, loss = (farther, *convex), terms.gradient, lower
        gamma, value, gradient = point
        history.append(loss)
        progress(step, loss)
        if history[-2] - loss <= tol * max(loss, 1):
            return Solution(gamma, history, True, "tol")
    return Solution(gamma, history, False, "max_iter")


def _newton_step(
    convex_part: Function,
    tangent: np.ndarray,
    hessian: np.ndarray,
    gamma: np.ndarray,
    value: float,
    gradient: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A point with a lower bound, and the convex part's value and gradient there, if any."""
    slope, diagonal = gradient - tangent, np.diag(hessian)
    if not diagonal.max() > 0:
        return None
    spread = np.sqrt(np.maximum(diagonal, 1e-30 * diagonal.max()))
    # Weights that their own Newton step would take past zero go there (Bertsekas, 1982).
    free = gamma * spread**2 > slope
    reduced = hessian[np.ix_(free, free)] / np.outer(spread[free], spread[free])
    np.fill_diagonal(reduced, 1 + 1e-6)
    direction = -gamma
    direction[free] = -np.linalg.solve(reduced, slope[free] / spread[free]) / spread[free]
    for _ in range(_HALVINGS):
        moved = np.maximum(gamma + direction, 0)
        if (promised := slope @ (moved - gamma)) < 0:
            new_value, new_gradient = convex_part(moved)
            # Armijo's condition, on the bound.
            if new_value - tangent @ (moved - gamma) <= value + 1e-4 * promised:
                return moved, new_value, new_gradient
            if -promised <= 1e-13 * abs(value):
                break
        direction /= 2
    return None
