"""The Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell 2002).

The paper minimises the similar pairs' squared distances while the dissimilar pairs' distances sum
to at least one. Up to the scale of M, that has the same answer as the unconstrained, convex

    minimise  s(M) / s(start) + (f(start) / f(M))²,    s = Σ_S w d²,   f = Σ_D w d

and so has the paper's diagonal form, ``s − c log f``.
"""

import numpy as np

from nearwise._core.linalg import EPS
from nearwise._core.messages import Message
from nearwise._core.progress import Progress, silent
from nearwise._objectives.pair_distances import PairDistances
from nearwise._solvers.descent import descend, right_inverse
from nearwise._solvers.logdet import solve_logdet
from nearwise._solvers.result import Solution
from nearwise.exceptions import UnboundedProblemError


def solve_mmc(
    distances: PairDistances,
    similar: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    *,
    regularization: float = 0.0,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """The map L, diagonal if `start` is 1-D. `regularization` weighs its LogDet divergence."""
    pull, push = weights * similar, weights * ~similar
    squared = distances.squared(start)
    apart = push @ np.sqrt(squared)
    if apart == 0:
        raise ValueError(
            "Every dissimilar pair joins identical rows, so no metric can separate them. "
            "Add features that tell them apart."
        )
    pull, push = pull / (pull @ squared or 1.0), push / apart

    def compactness(squared: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = np.sqrt(squared)
        spread = push @ lengths
        slopes = np.divide(push / spread**3, lengths, out=np.zeros_like(push), where=lengths > 0)
        return float(pull @ squared + spread**-2), pull - slopes

    if regularization:
        return solve_logdet(
            distances,
            compactness,
            start,
            regularization=regularization,
            max_iter=max_iter,
            tol=tol,
            progress=progress,
        )

    def objective(L: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = compactness(distances.squared(L))
        return value, distances.gradient(slopes)

    within, between = distances.scatter(pull), distances.scatter(push)
    if start.ndim == 1:
        within, between = np.diag(np.diag(within)), np.diag(np.diag(between))
    _check_bounded(within, between)
    return descend(
        objective, start, max_iter=max_iter, tol=tol,
        precondition=right_inverse(within), progress=progress,
    )  # fmt: skip


def _check_bounded(within: np.ndarray, between: np.ndarray) -> None:
    """Raise if some direction separates dissimilar pairs, and no similar pair."""
    total = within / (np.trace(within) or 1.0) + between / np.trace(between)
    spread = np.sqrt(np.where(np.diag(total) > 0, np.diag(total), 1.0))
    values, vectors = np.linalg.eigh(total / np.outer(spread, spread))
    kept = values > values[-1] * np.sqrt(EPS)
    whiten = vectors[:, kept] / np.sqrt(values[kept]) / spread[:, None]
    if np.linalg.eigvalsh(whiten.T @ within @ whiten)[0] <= np.sqrt(EPS) * np.trace(within):
        raise UnboundedProblemError(
            Message(
                "Some direction separates the dissimilar pairs and no similar pair, so "
                "{learner:MMC} would stretch it without end. Give more similar pairs, or set "
                "regularization above 0."
            )
        )
