"""A positive definite covariance inside the box ``|W − P| ≤ penalty``, or proof of none."""

from contextlib import suppress

import numpy as np
from scipy import linalg

from nearwise._solvers.glasso.certificate import linear_part, log_det
from nearwise._solvers.glasso.descent import Breakdown, Descent, SweepControl
from nearwise.exceptions import UnboundedProblemError

SINGULAR = 1e-10  # An eigenvalue of a unit-diagonal matrix that rounding could explain.
# A variable is strongly correlated if what its correlations exceed the penalty by sums to more than
# this. A higher value gives more problems the sparse start, which costs time where it is wrong.
_STRONG = 2.0


def into_box(P: np.ndarray, penalty: np.ndarray, W: np.ndarray) -> float:
    """Move `W` straight toward `P` until it is in the box, and return the distance that is left.

    It ends definite if `P` is semi-definite, `W` was definite and the distance is not zero.
    """
    W -= P
    np.fill_diagonal(W, 0)
    length = float(max(W.max(), -W.min()))
    with np.errstate(divide="ignore", invalid="ignore"):
        room = penalty[0, 0] / length if len(penalty) == 1 else penalty / np.abs(W)
    share = float(np.fmin.reduce(room, axis=None, initial=1.0))
    W *= share
    W += P
    np.fill_diagonal(W, 1)
    return share * length


def cold_start(descent: Descent, penalty: np.ndarray) -> float:
    """Mend a start at the box's sparsest point, and return about its distance from `P`.

    Where variables are weakly correlated, the solution is close to that point. Among strongly
    correlated ones it is often indefinite, so there `P` is shrunk evenly instead.
    """
    P, W, scalar = descent.P, descent.W, len(penalty) == 1
    if descent.coupling.mean() > _STRONG:
        if not scalar:
            W.fill(0)
            return into_box(P, penalty, W)
        # The same point in fewer passes, as W's largest entry is P's less the penalty.
        np.fill_diagonal(W, 0)
        bound = float(penalty[0, 0])
        np.multiply(P, 1 - bound / (float(max(W.max(), -W.min())) + bound), out=W)
        np.fill_diagonal(W, 1)
        return bound
    if len(strong := np.flatnonzero(descent.coupling > _STRONG)):
        at = np.ix_(strong, strong)
        into_box(P[at], penalty if scalar else penalty[at], block := np.eye(len(strong)))
        W[at] = block
    return float(min(penalty[0, 0], 1) if scalar else np.abs(W - P).max())


def lowest_eigenvalue(A: np.ndarray) -> float:
    """The least eigenvalue of a symmetric matrix."""
    return float(linalg.eigvalsh(A, subset_by_index=[0, 0])[0])


def definite_start(P: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """A start that is checked to be definite. Raises `UnboundedProblemError` if none exists.

    A shift of the diagonal makes any point definite. Sweeps on the shifted problem raise the
    least eigenvalue, which lets the shift fall, until it is zero or provably cannot be.
    """
    identity = np.eye(len(P))
    shrunk = P - np.clip(P, -penalty, penalty)
    np.fill_diagonal(shrunk, 1)
    into_box(P, penalty, blended := identity.copy())
    lowest, W = max(((lowest_eigenvalue(W), W) for W in (blended, shrunk)), key=lambda s: s[0])
    M, room = None, max(-lowest, 0.1)
    while lowest <= SINGULAR:
        shift = max(room - lowest, 0)
        if room < SINGULAR or not penalty.any():
            raise _unbounded(P, lowest)
        shifted_P, shifted_W = ((A + shift * identity) / (1 + shift) for A in (P, W))
        descent = Descent(shifted_P, penalty / (1 + shift), shifted_W, M, np.float64)
        control = SweepControl(room / (1 + shift), tightening=1e-4)
        with suppress(Breakdown):
            while descent.sweep(control) > 1e-3 and len(control.changes) < 50:
                pass
        M = descent.precision()
        if linear_part(P, penalty, M) < 0 and log_det(M) > -np.inf:
            raise _unbounded(P, lowest)  # The objective falls for ever along multiples of M.
        found = P + np.clip(descent.W * (1 + shift) - P, -penalty, penalty)
        np.fill_diagonal(found, 1)
        if np.isfinite(found).all() and (value := lowest_eigenvalue(found)) > lowest:
            lowest, W = value, found
        room = min(0.3 * (lowest + shift), 0.9 * room)
    return W


def _unbounded(P: np.ndarray, lowest: float) -> UnboundedProblemError:
    # (1 − t) P + t I is definite for any t above this, so that box holds a definite point.
    deficit = max(-lowest_eigenvalue(P), 0) + 1e-6
    share = deficit / (1 + deficit)
    return UnboundedProblemError(
        "The problem is unbounded: no positive definite matrix has P's diagonal and lies within "
        f"alpha of its other entries. Raise alpha ({1.01 * share:.3g} times the largest "
        "off-diagonal |P[i, j]| is enough), or multiply P's diagonal by "
        f"1 + {1.01 * max(-lowest, 1e-6):.3g} or more."
    )
