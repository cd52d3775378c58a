"""The state of block coordinate descent on one dense problem with a unit diagonal."""

from typing import Any

import numpy as np
from scipy import linalg

_MAX_RESCUES = 100


class Breakdown(ArithmeticError):
    """The covariance estimate is not positive definite, or precision ran out."""


class Pace:
    """The inner tolerance and the over-relaxation, adapted to how fast the sweeps converge."""

    def __init__(self, tol: float, care: float = 1.0) -> None:
        self.tol, self.care, self.momentum = tol * care, care, 0.0
        self.changes: list[float] = []

    def update(self, change: float, theta: np.ndarray) -> None:
        """Take note of a sweep's squared change."""
        self.changes.append(change)
        self.tol = min(self.tol, 0.25 * self.care * np.sqrt(change) / theta.sum(dtype=float))
        if self.care < 1:
            return  # Only a plain step keeps W definite when its lasso is solved inexactly.
        if len(self.changes) == 1:
            self.momentum = 0.2
        elif len(self.changes) > 2 and change < self.changes[-2]:
            # Young's formula for successive over-relaxation, from the rate just seen.
            rate, omega = np.sqrt(change / self.changes[-2]), 1 + self.momentum
            if rate > self.momentum**0.5:
                jacobi = (rate + omega - 1) ** 2 / (rate * omega**2)
                best = 2 / (1 + np.sqrt(max(1 - jacobi, 0))) - 1
                self.momentum = min(best, self.momentum + 0.2, 0.85)


def _aligned(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = shape[0] * shape[1]
    memory = np.zeros(size + 16, dtype)
    skip = -memory.ctypes.data % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


class Descent:
    """Sweeps from the covariance `W` and the coefficients `B`, in the given precision."""

    def __init__(
        self, P: np.ndarray, penalty: np.ndarray, W: np.ndarray, B: np.ndarray | None, dtype: Any
    ) -> None:
        from nearwise._core.kernels.glasso import LANES

        d = len(P)
        stride = -(-d // LANES) * LANES
        stride += LANES * (stride % 256 == 0)  # Or a column's entries share one cache set.
        self._padded = _aligned((d, stride), dtype)
        self.W = self._padded[:, :d]
        self.W[:] = W
        self.B = np.zeros((d, d), dtype) if B is None else np.array(B, dtype, order="C")
        self.theta = np.ones(d, dtype)
        self.single = dtype == np.float32
        self._finest = 3e-7 if self.single else 1e-14
        self._P = np.require(P, dtype, ["C", "W"])
        self._penalty = np.require(np.minimum(penalty, 1e30), dtype, ["C", "W"])
        self._scratch = (
            _aligned((6, stride + LANES), dtype),
            _aligned((d, stride), dtype).ravel(),
            np.zeros(stride + LANES, np.uint32),
        )
        self._chunk = LANES * max(1, 4096 // d)  # Short calls let Ctrl-C through.

    def sweep(self, pace: Pace) -> float:
        """Update each column once. Returns the squared change of `W`, weighted by `theta`."""
        from nearwise._core.kernels.glasso import sweep

        arrays = (self._padded, self._P, self._penalty, self.B, self.theta, *self._scratch)
        d, tol = len(self.W), max(pace.tol, self._finest)
        column, total, rescues = 0, 0.0, 0
        while column < d:
            last = min(d, column - column % self._chunk + self._chunk)
            reached, stalled, change = sweep(*arrays, column, last, pace.momentum, tol)
            rescues = rescues + 1 if reached == column else 0
            if reached < last:
                if not stalled or self.single or rescues > _MAX_RESCUES:
                    raise Breakdown
                self.W[:, column:reached] = self.W[column:reached].T
                self._solve_on_support(reached, pace.momentum)
            column, total = reached, total + change
        if not np.isfinite(total):
            raise Breakdown
        pace.update(total, self.theta)
        return total

    def exhausted(self, pace: Pace) -> bool:
        """Whether rounding, or a stall, leaves nothing to gain from more sweeps."""
        *earlier, last = pace.changes
        if last == 0 or (earlier and pace.tol < self._finest / 3 and last > earlier[-1] / 2):
            return True
        return len(earlier) - int(np.argmin(pace.changes)) >= (8 if self.single else 30)

    def _solve_on_support(self, j: int, momentum: float) -> None:
        """Minimise column j's lasso exactly over its non-zeros, where descent would crawl."""
        support = np.flatnonzero(self.B[j])
        beta, gram = self.B[j, support], self.W[np.ix_(support, support)]
        bound = self._penalty[j % len(self._penalty), support]
        target = self._P[j, support] + momentum * self.W[j, support] - bound * np.sign(beta)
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
        d = len(self.B)
        rows, columns = np.divmod(np.flatnonzero(self.B != 0), d)
        halves = -0.5 * self.B[rows, columns].astype(np.float64) * self.theta[rows]
        M = np.diag(self.theta.astype(np.float64))
        M[rows, columns] = halves
        M[columns, rows] += halves
        return M
