"""Solving one dense block: fast where that works, with care where not."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from nearwise._core.checks import check_number
from nearwise._core.linalg import EPS
from nearwise._core.progress import Progress, silent
from nearwise._solvers.glasso.certificate import BlockSolution, certify, log_det, salvage
from nearwise._solvers.glasso.descent import SMALL, Breakdown, Descent, SweepControl
from nearwise._solvers.glasso.start import SINGULAR, cold_start, definite_start, into_box

# The solver's working memory for each entry of P.
BYTES_PER_ENTRY = 64


class StoppingRule(NamedTuple):
    """When to stop, and whom to tell of each sweep."""

    tol: float
    max_iter: int
    progress: Progress
    polish: bool = False

    @classmethod
    def of(cls, tol: float | None, max_iter: int, progress: Progress = silent) -> "StoppingRule":
        """Without a `tol`, demand 1e-8, and go on while further digits are cheap."""
        check_number("tol", tol, at_least=0, optional=True)
        check_number("max_iter", max_iter, at_least=1, integer=True)
        return cls(1e-8 if tol is None else tol, max_iter, progress, polish=tol is None)

    @property
    def aim(self) -> float:
        """The gap over d that is worth more sweeps, even in float64, though `tol` would do."""
        return min(self.tol, 1e-10) if self.polish else self.tol


def solve_scaled(
    P: np.ndarray, alpha: Any, stop: StoppingRule, warm: BlockSolution | None = None
) -> BlockSolution:
    """Solve at unit diagonal, which makes every threshold relative."""
    variances = P.diagonal()
    spread = np.sqrt(variances)
    # Equal variances, as in a correlation matrix, keep a scalar penalty scalar.
    uniform = np.ptp(spread) <= 4 * EPS * spread[0]
    units = variances[0] if uniform else np.outer(spread, spread)
    penalty = np.divide(alpha, units)
    if penalty.ndim:
        np.fill_diagonal(penalty, 0)
    else:
        penalty = np.full((1, len(P)), penalty)
    if uniform and abs(units - 1) <= 4 * EPS:
        solution = _solve(np.require(P, float, ["C", "W"]), penalty, stop, warm)
    else:
        if warm is not None:
            warm = BlockSolution(warm.precision * units, warm.covariance / units, warm.gap)
        solution = _solve(np.divide(P, units, order="C"), penalty, stop, warm)
        np.divide(solution.precision, units, out=solution.precision)
        np.multiply(solution.covariance, units, out=solution.covariance)
    np.fill_diagonal(solution.covariance, variances)
    return solution


def _solve(
    P: np.ndarray, penalty: np.ndarray, stop: StoppingRule, warm: BlockSolution | None
) -> BlockSolution:
    """`P` has a unit diagonal, to rounding. `penalty` is d × d, or a single row of equal values."""
    d = len(P)
    if not penalty.any():
        return _invert(P, penalty)

    W = None if warm is None else warm.covariance
    M = None if warm is None else warm.precision
    inner, started = 0.0, False
    history: list[float] = []
    # Large problems first converge as far as they can in float32, which is faster.
    for dtype in [np.float64] if d <= SMALL else [np.float32, np.float64]:
        descent = Descent(P, penalty, W, M, dtype)
        if not started:
            # The start is usually definite. Checking costs as much as a sweep or two, and a finite
            # gap proves it afterwards, so it waits until something goes wrong.
            if W is None:
                # A second attempt shrinks all of P toward zero, which suits any semi-definite P.
                distance, W = cold_start(descent, penalty), np.broadcast_to(0.0, P.shape)
            else:
                distance = into_box(descent.P, penalty, descent.W)
            inner = 0.01 * max(distance, 1e-6)
        with suppress(Breakdown):
            solution = _converge(P, penalty, descent, SweepControl(inner), stop, history)
            can_refine = descent.single and len(history) < stop.max_iter
            if solution.gap <= (stop.aim if can_refine else stop.tol) * d:
                return solution
            W, M, started = descent.W, solution.precision, True
            inner = min(inner, np.sqrt(history[-1]) / d)
        if len(history) >= stop.max_iter:
            break

    # The fast path broke down or stalled. Start again from a point that is known to be definite,
    # with tighter inner solves, and keep the best certificate.
    start = definite_start(P, penalty)
    best = salvage(P, penalty, descent.precision(), descent.W, start)
    for tightening in (1e-2, 1e-6):
        if len(history) >= stop.max_iter or best.gap <= max(stop.tol, 1e-12) * d:
            break
        descent = Descent(P, penalty, start, None, np.float64)
        with suppress(Breakdown):
            solution = _converge(
                P, penalty, descent, SweepControl(inner, tightening), stop, history
            )
            best = min(best, solution, key=lambda found: found.gap)
        solution = salvage(P, penalty, descent.precision(), descent.W, start)
        best = min(best, solution, key=lambda found: found.gap)
    return best._replace(history=tuple(history))


def _invert(P: np.ndarray, penalty: np.ndarray) -> BlockSolution:
    factor, failed = lapack.dpotrf(P)
    half = lapack.dpotri(factor)[0]
    if failed or not half.trace() < 1 / SINGULAR:  # The trace bounds 1 / the least eigenvalue.
        definite_start(P, penalty)  # Raises if P is singular.
    M = np.add(half, half.T, order="C")
    np.fill_diagonal(M, half.diagonal())
    gap = np.vdot(P, M) - len(P) - log_det(M) - 2 * np.log(factor.diagonal()).sum()
    return BlockSolution(M, P.copy(), float(max(gap, EPS * M.trace())), (0.0,))


def _converge(
    P: np.ndarray,
    penalty: np.ndarray,
    descent: Descent,
    control: SweepControl,
    stop: StoppingRule,
    history: list,
) -> BlockSolution:
    """Sweep until the gap is small enough, or this precision or `max_iter` allows no more."""
    d = len(P)
    # Further digits cost a small problem next to nothing.
    goal = d * ((1e-15 if d <= SMALL else 1e-11) if stop.polish else stop.tol)
    while True:
        change = descent.sweep(control)
        history.append(change)
        stop.progress(len(history), change)
        spent = len(history) >= stop.max_iter or descent.exhausted(control)
        if spent or control.likely_gap <= goal or len(history) % 50 == 0:
            solution = certify(P, penalty, descent.precision(), descent.padded_W)
            if spent or solution.gap <= stop.aim * d:
                return solution._replace(history=tuple(history))
            goal = control.likely_gap * max(0.5 * stop.aim * d / solution.gap, 1e-4)
