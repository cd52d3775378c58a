"""Large-margin nearest neighbours: L-BFGS on the linear map, over an active set of impostors.

All pairs are searched again as often as the missed impostors require, and always before the solver
stops, so the final loss is exact.
"""

import numpy as np

from nearwise._core.progress import Progress, silent
from nearwise._objectives.margin import ComparisonLoss, ImpostorLoss
from nearwise._solvers.descent import descend, right_inverse
from nearwise._solvers.result import Solution


def scale_to_margin(
    loss: ImpostorLoss | ComparisonLoss, L: np.ndarray, size: float = 4.0
) -> np.ndarray:
    """`L` rescaled so that the margin of one is a modest share of a target's squared distance."""
    typical = np.average(loss.distances.squared(L), weights=loss.pull)
    return L * np.sqrt(size / typical) if typical > 0 else L


def solve_lmnn(
    loss: ImpostorLoss | ComparisonLoss,
    start: np.ndarray,
    *,
    regularization: float = 0.0,
    max_iter: int,
    tol: float,
    atol: float | None = None,
    min_iter: int = 0,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``loss(L) + regularization · ‖L − start‖² / (‖start‖² / rows of start)``."""
    weight = regularization and regularization * len(start) / float(np.vdot(start, start))

    def penalised(L: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(L)
        moved = L - start
        return value + weight * float(np.vdot(moved, moved)), gradient + 2 * weight * moved

    return descend(
        penalised,
        start,
        max_iter=max_iter,
        tol=tol,
        min_iter=min_iter,
        window=5,
        atol=tol * loss.pull.max() if atol is None else atol,
        precondition=right_inverse(loss.distances.scatter(loss.pull), weight),
        refresh=loss.refresh if isinstance(loss, ImpostorLoss) else None,
        progress=progress,
    )
