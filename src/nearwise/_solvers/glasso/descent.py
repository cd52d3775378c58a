"""The state of block coordinate descent on one dense problem with a unit diagonal.

Methods built on whole matrix products use the processor better, but need many times the steps
unless the solution is well conditioned and nearly full.
"""

from typing import Any

import numpy as np
from scipy import linalg

from nearwise._core.linalg import aligned_zeros

# Exact solves of one stalled column before the sweep gives up. Each costs a factorisation.
_MAX_RESCUES = 100


class Breakdown(ArithmeticError):
    """The covariance estimate is not positive definite, or precision ran out."""


class SweepControl:
    """The inner tolerance and the over-relaxation, adapted to how fast the sweeps converge.

    A `tightening` below one multiplies the tolerance, and turns the over-relaxation off.
    """

    def __init__(self, tol: float, tightening: float = 1.0) -> None:
        self.tol, self.tightening, self.momentum = tol * tightening, tightening, 0.0
        self.changes: list[float] = []

    def update(self, change: float, theta: np.ndarray) -> None:
        """Take note of a sweep's squared change."""
        self.changes.append(change)
        self.tol = min(self.tol, 0.12 * self.tightening * change**0.5 / float(theta.sum()))
        if self.tightening < 1:
            return  # Only a plain step keeps W definite when its lasso is solved inexactly.
        if len(self.changes) == 1:
            self.momentum = 0.2
        elif change < self.changes[-2]:
            # Young's formula for successive over-relaxation, from the rate just seen.
            rate, omega = np.sqrt(change / self.changes[-2]), 1 + self.momentum
            if rate > self.momentum**0.5:
                jacobi = (rate + omega - 1) ** 2 / (rate * omega**2)
                best = 2 / (1 + np.sqrt(max(1 - jacobi, 0))) - 1
                # Early sweeps converge faster than later ones, so this errs on the high side.
                self.momentum = min(best + 0.05, self.momentum + 0.2, 0.85)


class Descent:
    """Sweeps from the covariance `W` and the coefficients `B`; None starts from the identity."""

    def __init__(
        self,
        P: np.ndarray,
        penalty: np.ndarray,
        W: np.ndarray | None,
        B: np.ndarray | None,
        dtype: Any,
    ) -> None:
        from nearwise._core.kernels.glasso_lanes import LANES

        d = len(P)
        size = -(-d // LANES) * LANES
        stride = size + LANES * (size % 256 == 0)  # Or a column's entries share one cache set.
        # One allocation, as a large one gets large pages, which are much faster to touch first.
        padded = aligned_zeros((4, size, stride), dtype)
        self.W, self.P, self.B = padded[:3, :d, :d]
        self.P[:] = P
        if W is None:
            np.fill_diagonal(self.W, 1)
        else:
            self.W[:] = W
        if B is not None:
            self.B[:] = B
        padded_W, padded_P, self._padded_B, gram = padded
        self._penalty = np.full((len(penalty), stride), 1e30, dtype)
        np.minimum(penalty, 1e30, out=self._penalty[:, :d])
        theta = np.ones(size, dtype)
        self.theta = theta[:d]
        rows, members = aligned_zeros((9, size + LANES), dtype), np.zeros(size + LANES, np.uint32)
        scratch = (rows, gram, members)
        self._arrays = (padded_W, padded_P, self._padded_B, self._penalty, theta, *scratch)
        self.single = dtype == np.float32
        self._finest = 3e-7 if self.single else 1e-14
        self._chunk = LANES * max(1, 4096 // d)  # Short calls let Ctrl-C through.

    def sweep(self, control: SweepControl) -> float:
        """Update each column once. Returns the squared change of `W`, weighted by `theta`."""
        from nearwise._core.kernels.glasso import sweep

        d, tol = len(self.W), max(control.tol, self._finest)
        column, total, rescues = 0, 0.0, 0
        while column < d:
            last = min(d, column - column % self._chunk + self._chunk)
            reached, stalled, change = sweep(*self._arrays, column, last, control.momentum, tol)
            rescues = rescues + 1 if reached == column else 0
            if reached < last:
                if not stalled or self.single or rescues > _MAX_RESCUES:
                    raise Breakdown
                self.W[:, column:reached] = self.W[column:reached].T
                self._solve_on_support(reached, control.momentum)
            column, total = reached, total + change
        if not np.isfinite(total):
            raise Breakdown
        control.update(total, self.theta)
        return total

    def exhausted(self, control: SweepControl) -> bool:
        """Whether rounding, or a stall, leaves nothing to gain from more sweeps."""
        *earlier, last = control.changes
        if last == 0 or (earlier and control.tol < self._finest / 6 and last > earlier[-1] / 2):
            return True
        return len(earlier) - control.changes.index(min(control.changes)) >= (
            8 if self.single else 30
        )

    def _solve_on_support(self, j: int, momentum: float) -> None:
        """Minimise column j's lasso exactly over its non-zeros, where descent would crawl."""
        support = np.flatnonzero(self.B[j])
        beta, gram = self.B[j, support], self.W[np.ix_(support, support)]
        bound = self._penalty[j % len(self._penalty), support]
        target = self.P[j, support] + momentum * self.W[j, support] - bound * np.sign(beta)
        target /= 1 + momentum
        try:
            inverse = linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(support)))
            step = inverse @ (target - gram @ beta)
        except ValueError:  # Includes LinAlgError.
            raise Breakdown from None
        # Walk toward the solution for these signs, dropping each coefficient that reaches zero.
        while (crossing := np.flatnonzero((beta * (beta + step) < 0) & (bound > 0))).size:
            reach = -beta[crossing] / step[crossing]
            out = crossing[reach.argmin()]
            beta += reach.min() * step
            step *= 1 - reach.min()
            pivot = inverse[out] / inverse[out, out]
            step -= step[out] * pivot
            inverse -= np.outer(inverse[out], pivot)
            beta[out] = step[out] = inverse[out] = inverse[:, out] = 0
        self.B[j, support] = beta + step

    def precision(self) -> np.ndarray:
        """The symmetric precision that the coefficients imply. It may not be definite yet."""
        from nearwise._core.kernels.glasso_passes import implied_precision

        M = np.zeros(self.B.shape)
        implied_precision(self._padded_B, self.theta, M)
        return M
