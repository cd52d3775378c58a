"""The duality gap, from a definite precision and a feasible, definite covariance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearwise._core.linalg import EPS, aligned_zeros

_NEAR = 1e-5  # Below this tr(E²), the bound from it is within 0.5% of the gap.


class BlockSolution(NamedTuple):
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


def linear_part(P: np.ndarray, penalty: np.ndarray, M: np.ndarray) -> float:
    """``tr(P M)`` plus the penalty."""
    at = np.nonzero((M != 0) & ~np.eye(len(M), dtype=bool))
    return float(np.trace(M) + P[at] @ M[at] + np.broadcast_to(penalty, M.shape)[at] @ abs(M[at]))


def certify(P: np.ndarray, penalty: np.ndarray, M: np.ndarray, W: np.ndarray) -> BlockSolution:
    """Pair `M` with a feasible covariance near `W`. The gap is ∞ if either is not definite.

    The covariance sits on the box's face wherever `M` is not zero. That makes ``tr(W M)`` the
    objective's linear part, so the gap is of second order in the error, as the objective is.
    `W` may be padded beyond the shape of `M`.
    """
    from nearwise._core.kernels.glasso_passes import STRIP, dual_point, squared_residual

    d, dual = len(M), np.empty(M.shape)
    starts, places, values = nonzeros = _nonzeros(M)
    trace, size = dual_point(P, penalty, np.ascontiguousarray(W), *nonzeros, dual)
    rounding = EPS * size
    if len(places) < d * d / 8:
        # The gap is Σ (e − log(1 + e)) over the eigenvalues e of E = M W − I. If either matrix is
        # definite they are real, so √tr(E²) bounds each, and a bound under one proves the other
        # definite too.
        scratch = np.empty((d, d), np.float32)
        squares = squared_residual(*nonzeros, dual, aligned_zeros((d + 1, STRIP)), scratch)
        if 0 <= squares < _NEAR and (
            _is_dominant(M, starts, values) or _is_definite(dual, scratch)
        ):
            return BlockSolution(M, dual, max(squares / (2 * (1 - squares**0.5)), rounding))
    return BlockSolution(M, dual, _gap(M, dual, trace, rounding))


def _nonzeros(M: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`M` in the compressed sparse row format: where its rows start, columns and values."""
    flat = np.flatnonzero(M != 0)
    starts = flat.searchsorted(np.arange(0, M.size + 1, len(M)))
    return starts, flat - flat // len(M) * len(M), M.take(flat)


def _is_dominant(M: np.ndarray, starts: np.ndarray, values: np.ndarray) -> bool:
    """Whether most rows of `M` are diagonally dominant, and that proves it definite.

    Each link of such a row, with its size taken from both ends of the diagonal, is a semi-definite
    term. So only what is then left of the other rows needs a factorisation.
    """
    diagonal = M.diagonal()
    if not (diagonal > 0).all():
        return False
    links = np.add.reduceat(np.abs(values), starts[:-1]) - diagonal
    others = np.flatnonzero(links > 0.99 * diagonal)
    if not 0 < len(others) <= len(M) / 2:
        return len(others) == 0
    left = M[np.ix_(others, others)]
    np.fill_diagonal(left, np.abs(left).sum(axis=1) - links[others])
    return log_det(left) > -np.inf


def _is_definite(W: np.ndarray, scratch: np.ndarray) -> bool:
    """Whether a symmetric matrix with a unit diagonal is positive definite."""
    # Rounding in a float32 factorisation moves no eigenvalue by as much as this margin.
    margin = 1.01 * len(W) * (len(W) + 3) * 2.0**-24
    if margin < 0.25:
        scratch[:] = W
        np.fill_diagonal(scratch, 1 - margin)
        if not lapack.spotrf(scratch.T, lower=True, clean=False, overwrite_a=True)[1]:
            return True
    return log_det(W) > -np.inf


def _gap(M: np.ndarray, W: np.ndarray, trace: float, rounding: float) -> float:
    """The gap from two factorisations, where `trace` is the objective's linear part less d."""
    gap = trace - log_det(M)
    return float(max(gap - log_det(W), rounding)) if np.isfinite(gap) else np.inf


def salvage(
    P: np.ndarray, penalty: np.ndarray, M: np.ndarray, W: np.ndarray, start: np.ndarray
) -> BlockSolution:
    """A definite pair and its finite gap from an unfinished `M` and `W`, keeping M's zeros."""
    identity = np.eye(len(P))
    M = M if np.isfinite(M).all() else identity
    W = P + np.clip(np.nan_to_num(W) - P, -penalty, penalty)
    np.fill_diagonal(W, 1)

    def definite(A: np.ndarray, safe: np.ndarray) -> np.ndarray:
        blends = (A + share * (safe - A) for share in (0, 1e-6, 1e-4, 0.01, 0.03, 0.1, 0.3, 0.6))
        return next((blend for blend in blends if log_det(blend) > -np.inf), safe)

    M, W = definite(M, identity * M), definite(W, start)
    linear, d = linear_part(P, penalty, M), len(P)
    return BlockSolution(M, W, _gap(M, W, linear - d, EPS * (abs(linear) + 2 * d)))
