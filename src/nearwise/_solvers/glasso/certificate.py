"""The duality gap, from a definite precision and a feasible, definite covariance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearwise._core.blocks import row_slices
from nearwise._core.linalg import EPS


class Answer(NamedTuple):
    """The solution of one block, at unit diagonal. `history` is each sweep's squared change."""

    precision: Any
    covariance: Any
    gap: float
    history: tuple[float, ...] = ()


def log_det(A: np.ndarray) -> float:
    """The log determinant of a symmetric matrix, or −∞ if it is not positive definite."""
    factor, failed = lapack.dpotrf(A.T, lower=True, clean=False)
    value = -np.inf if failed else 2 * float(np.log(factor.diagonal()).sum())
    return value if np.isfinite(value) else -np.inf


def _support(M: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.divmod(np.flatnonzero(M != 0), len(M))
    return rows[rows != columns], columns[rows != columns]


def linear_part(P: np.ndarray, penalty: np.ndarray, M: np.ndarray) -> float:
    """``tr(P M)`` plus the penalty."""
    at = _support(M)
    return float(np.trace(M) + P[at] @ M[at] + np.broadcast_to(penalty, M.shape)[at] @ abs(M[at]))


def certify(P: np.ndarray, penalty: np.ndarray, M: np.ndarray, W: np.ndarray) -> Answer:
    """Pair `M` with a feasible covariance near `W`. The gap is ∞ if either is not definite.

    The covariance sits on the box's face wherever `M` is not zero. That makes ``tr(W M)`` the
    objective's linear part, so the gap is of second order in the error, as the objective is.
    """
    at = _support(M)
    dual = np.empty(M.shape)
    for rows in row_slices(len(M), 32):  # Each strip stays in cache through all three steps.
        bound = penalty[0, 0] if len(penalty) == 1 else penalty[rows]
        strip = np.subtract(W[rows], P[rows], out=dual[rows])
        np.clip(strip, -bound, bound, out=strip)
        strip += P[rows]
    dual[at] = P[at] + np.copysign(np.broadcast_to(penalty, M.shape)[at], M[at])
    np.fill_diagonal(dual, 1)
    return Answer(M, dual, _gap(M, dual, np.append(dual[at] * M[at], M.diagonal() - 1)))


def _gap(M: np.ndarray, W: np.ndarray, terms: np.ndarray) -> float:
    rounding = EPS * (np.abs(terms).sum() + len(M))
    gap = terms.sum() - log_det(M)
    return float(max(gap - log_det(W), rounding)) if np.isfinite(gap) else np.inf


def salvage(
    P: np.ndarray, penalty: np.ndarray, M: np.ndarray, W: np.ndarray, start: np.ndarray
) -> Answer:
    """A definite pair and its finite gap from an unfinished `M` and `W`, keeping M's zeros."""
    identity = np.eye(len(P))
    M = M if np.isfinite(M).all() else identity
    W = P + np.clip(np.nan_to_num(W) - P, -penalty, penalty)
    np.fill_diagonal(W, 1)

    def definite(A: np.ndarray, safe: np.ndarray) -> np.ndarray:
        blends = (A + share * (safe - A) for share in (0, 1e-6, 1e-4, 0.01, 0.03, 0.1, 0.3, 0.6))
        return next((blend for blend in blends if log_det(blend) > -np.inf), safe)

    M, W = definite(M, identity * M), definite(W, start)
    return Answer(M, W, _gap(M, W, np.array([linear_part(P, penalty, M), -len(P)])))
