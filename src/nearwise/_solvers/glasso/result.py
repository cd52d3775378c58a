"""What the graphical lasso returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearwise._core.notes import warn
from nearwise._solvers.glasso.certificate import BlockSolution


@dataclass(frozen=True, eq=False)
class GraphicalLassoResult:
    """A solution of the graphical lasso, with its certificate.

    Attributes
    ----------
    precision : ndarray or sparse array of shape (d, d)
        The estimate ``M``: symmetric and positive definite, with exact zeros.
    covariance : ndarray or sparse array of shape (d, d)
        The dual point ``W``: positive definite, with P's diagonal, and within `alpha` of P
        elsewhere. It is the inverse of `precision` to about ``sqrt(gap / d)``.
    alpha : float or ndarray
        The penalty that was used.
    gap : float
        The duality gap. The objective is at most this far above its minimum.
    converged : bool
        Whether ``gap <= tol * d``.
    n_iter : int
        Sweeps over the columns, in the component that took most. Zero for a diagonal solution.
    history : ndarray of shape (n_iter,)
        The weighted squared change of the covariance in each sweep.
    """

    precision: Any = field(repr=False)
    covariance: Any = field(repr=False)
    alpha: Any = field(repr=False)
    gap: float
    converged: bool
    n_iter: int
    history: np.ndarray = field(repr=False)


def summarise(
    precision: Any, covariance: Any, alpha: Any, solutions: Sequence[BlockSolution], tol: float
) -> GraphicalLassoResult:
    """The result of a problem whose independent blocks had these solutions."""
    history = np.zeros(max((len(solution.history) for solution in solutions), default=0))
    for solution in solutions:
        history[: len(solution.history)] += solution.history
    gap = float(sum(solution.gap for solution in solutions))
    converged = bool(gap <= tol * precision.shape[0])
    return GraphicalLassoResult(precision, covariance, alpha, gap, converged, len(history), history)


def warn_if_unfinished(result: GraphicalLassoResult, tol: float, max_iter: int) -> None:
    """Warn if the gap is above the tolerance."""
    if result.converged:
        return
    from sklearn.exceptions import ConvergenceWarning

    remedy = "Raise max_iter" if result.n_iter >= max_iter else "Progress had stopped: raise alpha"
    warn(
        f"The graphical lasso stopped after {result.n_iter} sweeps with a duality gap of "
        f"{result.gap:.3g}, above tol × d = {tol * result.precision.shape[0]:.3g}. The precision "
        f"is positive definite and usable. {remedy} or tol.",
        ConvergenceWarning,
    )
