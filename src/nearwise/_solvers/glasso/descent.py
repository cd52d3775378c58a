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
# Up to this size, a sweep costs little more than its call, so neither float32 nor sweeps over part
# of the columns save anything.
SMALL = 100


class Breakdown(ArithmeticError):
    """The covariance estimate is not positive definite, or precision ran out."""


class SweepControl:
    """The inner tolerance and the over-relaxation, adapted to how fast the sweeps converge.

    A `tightening` below one multiplies the tolerance, and turns the over-relaxation off.
    """

    def __init__(self, tol: float, tightening: float = 1.0) -> None:
        self.tol, self.tightening, self.momentum = tol * tightening, tightening, 0.0
        self.changes: list[float] = []

    def update(self, change: float, W: np.ndarray, theta: np.ndarray) -> None:
        """Take note of a sweep's squared change, and of the state that it left."""
        self.changes.append(change)
        self.tol = min(self.tol, 0.08 * self.tightening * change**0.5 / float(theta.sum()))
        if self.tightening < 1:
            return  # Only a plain step keeps W definite when its lasso is solved inexactly.
        if len(self.changes) == 1:
            # The more the variables are correlated, the more over-relaxation they need.
            coupling = max(float(np.einsum("ij,ij", W, W)) / len(theta) - 1, 0)
            self.momentum = min(0.2 * coupling**0.5, 0.4)
        elif change < self.changes[-2]:
            # Young's formula for successive over-relaxation, from the rate just seen.
            rate, omega = (change / self.changes[-2]) ** 0.5, 1 + self.momentum
            if rate > self.momentum**0.75:
                jacobi = (rate + omega - 1) ** 2 / (rate * omega**2)
                best = 2 / (1 + max(1 - jacobi, 0) ** 0.5) - 1
                # Early sweeps converge faster than later ones, so this errs on the high side.
                # Too much cannot be told from too little, so only slow problems may go high.
                most = min(0.55 + 0.01 * len(self.changes), 0.85)
                self.momentum = min(best + 0.05, self.momentum + 0.2, most)

    @property
    def likely_gap(self) -> float:
        """A free guess at the duality gap: the next change, kept to 1% to 10% of the last."""
        *earlier, last = self.changes
        return last * (min(max(last / earlier[-1], 0.01), 0.1) if earlier and last else 0.1)


class Descent:
    """Sweeps from the covariance `W` and the precision `M`.

    Without a `W`, it starts at the box's sparsest point, and `coupling` holds that point's summed
    correlations for each variable. Without an `M`, all coefficients start at zero.
    """

    def __init__(
        self,
        P: np.ndarray,
        penalty: np.ndarray,
        W: np.ndarray | None,
        M: np.ndarray | None,
        dtype: Any,
    ) -> None:
        from nearwise._core.kernels.glasso_lanes import LANES
        from nearwise._core.kernels.glasso_passes import sparsest_point

        d = len(P)
        size = -(-d // LANES) * LANES
        stride = size + LANES * (size % 128 == 0)  # Or a column's entries share a few cache sets.
        # One allocation, as a large one gets large pages, which are much faster to touch first.
        self.padded_W, padded_P, gram = padded = aligned_zeros((3, size, stride), dtype)
        self.W, self.P = padded[:2, :d, :d]
        self.coupling = np.zeros(d)
        if W is None:
            sparsest_point(P, penalty, padded_P, self.padded_W, self.coupling)
        else:
            self.P[:], self.W[:] = P, W
        self._penalty = np.full((len(penalty), stride), 1e30, dtype)
        np.minimum(penalty, 1e30, out=self._penalty[:, :d])
        self._B, self._support = np.empty((d, stride), dtype), np.empty((d, stride), np.uint32)
        self._counts = np.zeros(d, np.intp)
        if M is not None:
            self._list_coefficients(M)
        theta, self.changes = np.ones(size, dtype), np.zeros(d)
        self.theta = theta[:d]
        rows, members = aligned_zeros((8, size + LANES), dtype), np.zeros(size + LANES, np.uint32)
        lassos = (self._B, self._support, self._counts, theta, self.changes)
        self._arrays = (self.padded_W, padded_P, self._penalty, *lassos, rows, gram, members)
        self._slow = np.arange(0)
        self.single = dtype == np.float32
        self._finest = 3e-7 if self.single else 1e-14
        self._chunk = LANES * max(1, 16384 // d)  # Short calls let Ctrl-C through.

    def _list_coefficients(self, M: np.ndarray) -> None:
        """Start each variable's lasso at the coefficients that its row of `M` implies."""
        linked = M != 0
        np.fill_diagonal(linked, False)
        j, a = np.divmod(np.flatnonzero(linked), len(M))
        self._counts[:] = np.bincount(j, minlength=len(M))
        rank = np.arange(len(j)) - (self._counts.cumsum() - self._counts)[j]
        self._support[rank, j], self._B[rank, j] = a, -M[j, a] / M[j, j]

    def sweep(self, control: SweepControl) -> float:
        """Update each column once. Returns the squared change of `W`, weighted by `theta`."""
        if control.changes and control.tightening == 1 and len(self.W) > SMALL:
            self._catch_up(control)
        self._update(np.arange(len(self.W)), control.momentum, control.tol)
        change = float(self.changes.sum())
        if not np.isfinite(change):
            raise Breakdown
        control.update(change, self.padded_W, self.theta)
        return change

    def _catch_up(self, control: SweepControl) -> None:
        """Update the few columns that made nearly all of a sweep's change, until they make little.

        A small group of strongly correlated variables would otherwise set the number of sweeps.
        """
        d, total = len(self.W), control.changes[-1]
        above = np.flatnonzero(self.changes > total / d)
        # The group is kept, as it falls behind again with each sweep over the others.
        if len(above) <= d / 10 and self.changes[above].sum() > 0.9 * total:
            self._slow = above
        if not len(slow := self._slow):
            return
        change = self.changes[slow].sum()
        rest = total - change
        momentum = max(control.momentum, 0.5)  # What strongly correlated problems settle on.
        # Scattered columns cost twice as much each, so this takes at most half a sweep's time.
        for _ in range(d // (4 * len(slow))):
            self._update(slow, momentum, control.tol * min(change / total, 1) ** 0.5)
            if (change := self.changes[slow].sum()) < 0.001 * rest:
                break

    def _update(self, columns: np.ndarray, momentum: float, tol: float) -> None:
        """Update some columns, in ascending order."""
        from nearwise._core.kernels.glasso import sweep

        rescues = 0
        while len(chunk := columns[: self._chunk]):
            done, stalled = sweep(*self._arrays, chunk, momentum, max(tol, self._finest))
            rescues = 0 if done else rescues + 1
            if done < len(chunk):
                if not stalled or self.single or rescues > _MAX_RESCUES:
                    raise Breakdown
                self.W[:, chunk[:done]] = self.W[chunk[:done]].T
                self._solve_on_support(chunk[done], momentum)
            columns = columns[done:]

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
        support, beta = self._support[: self._counts[j], j], self._B[: self._counts[j], j]
        gram = self.W[np.ix_(support, support)]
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
        beta += step

    def precision(self) -> np.ndarray:
        """The symmetric precision that the coefficients imply. It may not be definite yet."""
        from nearwise._core.kernels.glasso_passes import implied_precision

        M = np.zeros(self.W.shape)
        implied_precision(self._B, self._support, self._counts, self.theta, M)
        return M
