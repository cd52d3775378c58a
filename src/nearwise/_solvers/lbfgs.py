"""SciPy's L-BFGS-B for arrays of any shape, with a history."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from nearwise._core.progress import Progress, silent
from nearwise._solvers.result import Solution


def minimize(
    fun: Callable[[np.ndarray], tuple[float, np.ndarray]],
    x0: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    bounds: tuple[Any, Any] | None = None,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``fun(x) -> (loss, gradient)`` within optional (lower, upper) `bounds`.

    It stops when a step gains less than ``tol · max(|loss|, 1)``, so scale losses to about one.
    """
    history: list[float] = []

    def flat(x: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = fun(x.reshape(x0.shape))
        if not history:
            history.append(float(loss))
        return float(loss), np.asarray(gradient, dtype=np.float64).ravel()

    def record(intermediate_result: Any) -> None:
        history.append(float(intermediate_result.fun))
        progress(len(history) - 1, history[-1])

    result = optimize.minimize(
        flat,
        np.array(x0, dtype=np.float64).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=None if bounds is None else optimize.Bounds(*bounds),
        callback=record,
        options={"maxiter": max_iter, "maxfun": 25 * max_iter + 25, "ftol": tol, "gtol": 1e-12},
    )
    if not (np.isfinite(result.x).all() and np.isfinite(history[-1])):
        raise ValueError("The loss overflowed. Rescale the features, or fit with scale=True.")
    reason = {0: "tol", 1: "max_iter"}.get(result.status, "no lower loss within rounding error")
    return Solution(result.x.reshape(x0.shape), history, result.status != 1, reason)
