"""Preconditioned L-BFGS for losses with kinks, barriers or an active set.

SciPy's L-BFGS-B takes no preconditioner, gives up at kinks and infinite values, and loses its
curvature pairs whenever the active set changes. This one is for the losses that need those.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from nearwise._core.progress import Progress, silent
from nearwise._solvers.result import Solution

Differentiable = Callable[[np.ndarray], tuple[float, np.ndarray]]
Transform = Callable[[np.ndarray], np.ndarray]

# The steps that L-BFGS remembers. More estimate the curvature better, and take more memory.
_MEMORY = 10
# The evaluations after which a line search gives up.
_TRIALS = 40
# The most steps between refreshes of the active set. Longer intervals save searches, but descend
# for longer on a loss that misses terms.
_MAX_INTERVAL = 32


class _Curvature:
    """The latest steps and changes of gradient, as an estimate of the inverse Hessian."""

    def __init__(self, precondition: Transform) -> None:
        self.pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._precondition, self._scale = precondition, 1.0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        curvature = float(np.vdot(step, change))
        if curvature > 0:
            self.pairs.append((step.ravel(), change.ravel(), 1 / curvature))
            self._scale = curvature / float(np.vdot(change, self._precondition(change)))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        # The two-loop recursion, with the preconditioner as the initial inverse Hessian.
        q, shares = -gradient.ravel(), []
        for step, change, inverse in reversed(self.pairs):
            shares.append(inverse * ddot(step, q))
            q = daxpy(change, q, a=-shares[-1])
        q = self._scale * self._precondition(q.reshape(gradient.shape)).ravel()
        for step, change, inverse in self.pairs:
            q = daxpy(step, q, a=shares.pop() - inverse * ddot(change, q))
        return q.reshape(gradient.shape)


def _line_search(
    fun: Differentiable, x: np.ndarray, loss: float, direction: np.ndarray, slope: float
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A point that meets the weak Wolfe conditions, which suit kinks (Lewis and Overton 2013)."""
    low, high, length, best = 0.0, np.inf, 1.0, None
    for _ in range(_TRIALS):
        point = x + length * direction
        value, gradient = fun(point)
        if not value < loss + 1e-4 * length * slope:
            if best is not None:
                break
            high = length
            # The parabola through what is known, kept from shrinking too far or too little.
            rise = value - loss - length * slope
            length *= np.clip(-length * slope / (2 * rise), 0.1, 0.5) if rise > 0 else 0.1
            continue
        best = point, value, gradient
        if np.vdot(gradient, direction) >= 0.9 * slope:
            break
        low = length
        length = min(3 * low, (low + high) / 2)
    return best


def descend(
    fun: Differentiable,
    x: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    min_iter: int = 0,
    window: int = 2,
    atol: float = 0.0,
    precondition: Transform = lambda gradient: gradient,
    refresh: Callable[[np.ndarray], None] | None = None,
    progress: Progress = silent,
) -> Solution:
    """Minimise a non-negative ``fun(x) -> (loss, gradient)`` until steps gain under `tol` of it.

    Gains are averaged over `window` steps: a loss with kinks needs more than a smooth one.
    A loss that can approach zero needs `atol`, a gain that counts as none.
    If `fun` sees only an active set, ``refresh(x)`` must make it exact at `x`. It is called as
    often as the terms that were missed require, and always before the answer is accepted.
    """
    if refresh is not None:
        refresh(x)
    loss, gradient = fun(x)
    if not np.isfinite(loss):
        raise ValueError("The loss overflowed. Rescale the features, or fit with scale=True.")
    history, curvature = [loss], _Curvature(precondition)
    checked, interval, age = (x, loss), 1, 0
    best, reason = checked, "max_iter"
    for step in range(1, max_iter + 1):
        direction = curvature.direction(gradient)
        if not curvature.pairs and direction.any() and x.any():
            # With no curvature known yet, the first step may move x by only a fifth.
            direction *= min(1.0, float(0.2 * np.linalg.norm(x) / np.linalg.norm(direction)))
        slope = float(np.vdot(gradient, direction))
        found = _line_search(fun, x, loss, direction, slope) if slope < 0 else None
        if found is not None:
            curvature.add(found[0] - x, found[2] - gradient)
            x, loss, gradient = found
        earlier = history[-window] if step >= max(window, min_iter) else np.inf
        little = window * (tol * loss + atol)
        done = found is None or abs(earlier - loss) <= little
        age += 1
        if refresh is not None and (done or age >= interval or step == max_iter):
            listed = loss
            refresh(x)
            loss, gradient = fun(x)
            missed, gained = loss - listed, checked[1] - listed
            done = done and missed <= little
            # Refresh less often while the active set misses little of what the steps gain.
            if missed <= 0.1 * gained:
                interval = min(2 * interval, _MAX_INTERVAL)
            elif missed > 0.4 * gained:
                interval = max(interval // 2, 1)
            checked, age = (x, loss), 0
        if (refresh is None or age == 0) and loss <= best[1]:
            best = x, loss
        history.append(loss)
        progress(step, loss)
        if done:
            reason = "tol" if found is not None else "no lower loss within rounding error"
            break
    history[-1] = best[1]
    return Solution(best[0], history, reason != "max_iter", reason)


def right_inverse(scatter: np.ndarray, ridge: np.ndarray | float = 0.0) -> Transform:
    """The preconditioner for a loss whose Hessian in L acts like ``L ↦ L (scatter + ridge)``."""
    total = np.diag(scatter) + ridge
    total = np.where(total > 0, total, total.max() or 1.0)
    spread = np.outer(np.sqrt(total), np.sqrt(total))
    # At unit diagonal, a small ridge bounds the steps along directions that the pairs miss.
    unit = scatter / spread
    np.fill_diagonal(unit, 1 + 1e-6)
    inverse = np.linalg.inv(unit) / spread
    return lambda gradient: gradient @ inverse
