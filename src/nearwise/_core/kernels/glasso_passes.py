"""Passes over the graphical lasso's matrices, before and after its sweeps.

In NumPy each would take several passes and temporaries, which cost as much as an easy problem's
sweeps do.
"""

import numpy as np

from nearwise._core.kernels.glasso_lanes import LANES, load, prefetch, splat, store
from nearwise._core.kernels.jit import kernel

STRIP = 2 * LANES  # Columns that are worked on together, so that they stay in cache.


@kernel
def symmetrise(
    A: np.ndarray, spread: np.ndarray, slack: float, mean: np.ndarray
) -> tuple[int, int]:
    """Set `mean` to that of `A` and its transpose and return (-1, -1), or stop at an uneven pair.

    An entry may move by `slack` times the product of its spreads or, if there are no spreads,
    times the smaller of the pair.
    """
    for first in range(0, len(A), 8):
        for j in range(first, len(A)):
            for i in range(first, min(first + 8, j + 1)):
                a, b = np.uint64(i), np.uint64(j)  # Unsigned indices skip the test for negatives.
                upper, lower = A[a, b], A[b, a]
                size = spread[a] * spread[b] if len(spread) else min(upper, lower)
                if abs(upper - lower) > 2 * slack * size:  # False for two infinities.
                    return i, j
                mean[a, b] = mean[b, a] = (upper + lower) / 2
    return -1, -1


@kernel
def copy_block(source: np.ndarray, take: np.ndarray, target: np.ndarray, put: np.ndarray) -> None:
    """``target[np.ix_(put, put)] = source[np.ix_(take, take)]``."""
    for i in range(len(take)):
        row, into = np.uint64(take[i]), np.uint64(put[i])
        for j in range(len(take)):
            target[into, np.uint64(put[j])] = source[row, np.uint64(take[j])]


@kernel(fastmath={"reassoc", "nsz"})
def sparsest_point(
    P: np.ndarray, penalty: np.ndarray, copy: np.ndarray, W: np.ndarray, coupling: np.ndarray
) -> None:
    """Copy `P`, and make `W` the box's point nearest zero. Both may be padded.

    `coupling` gets the summed size of each row of `W`, off the diagonal.
    """
    for i in range(len(P)):
        own, size = i % len(penalty), 0.0
        for j in range(len(P)):
            value, bound = P[i, j], penalty[own, j]
            left = value - (bound if value > bound else -bound if value < -bound else value)
            copy[i, j], W[i, j] = value, left
            size += abs(left)
        coupling[i], W[i, i] = size - abs(W[i, i]), 1


@kernel
def implied_precision(
    B: np.ndarray, support: np.ndarray, counts: np.ndarray, theta: np.ndarray, M: np.ndarray
) -> None:
    """Write into the zeros of `M` the symmetric precision that the sweeps' state implies."""
    for j in range(len(M)):
        M[j, j] = theta[j]
        for m in range(counts[j]):
            half = 0.5 * B[m, j] * theta[j]
            M[j, support[m, j]] -= half
            M[support[m, j], j] -= half


@kernel(fastmath={"reassoc", "nsz"})
def dual_point(
    P: np.ndarray,
    penalty: np.ndarray,
    W: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    dual: np.ndarray,
) -> tuple[float, float]:
    """Make `dual` the box's face where the sparse M is not zero, and the clipped `W` elsewhere.

    Returns ``tr(dual M) − d`` and the summed size of its terms.
    """
    trace = size = 0.0
    for i in range(len(P)):
        own, row = i % len(penalty), -1.0
        for j in range(len(P)):
            step, bound = W[i, j] - P[i, j], penalty[own, j]
            dual[i, j] = P[i, j] + (bound if step > bound else -bound if step < -bound else step)
        for e in range(starts[i], starts[i + 1]):
            a, value = places[e], values[e]
            entry = 1.0 if a == i else P[i, a] + np.copysign(penalty[own, a], value)
            dual[i, a] = entry
            row += entry * value
            size += abs(entry * value)
        dual[i, i] = 1.0
        trace += row
    return trace, size


@kernel(fastmath={"reassoc", "contract"})
def squared_residual(
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    W: np.ndarray,
    strip: np.ndarray,
    E: np.ndarray,
) -> float:
    """``tr(E²)``, rounded up, for ``E = M W − I`` and a sparse M.

    The product is taken in float64, a `strip` of columns at a time, whose spare last row holds the
    result. What is left of the product is so small that the float32 `E` can hold it.
    """
    d = len(W)
    trace = size = 0.0
    for first in range(0, d, STRIP):
        width, left_edge = min(STRIP, d - first), np.uint64(first)
        for i in range(d):
            for c in range(width):
                strip[i, c] = W[i, left_edge + np.uint64(c)]
        for i in range(d):
            left = right = splat(0.0)
            for e in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                left = left + splat(values[e]) * load(strip, places[e] * STRIP)
                right = right + splat(values[e]) * load(strip, places[e] * STRIP + LANES)
            store(strip, d * STRIP, left)
            store(strip, d * STRIP + LANES, right)
            if first <= i < first + width:
                strip[d, i - first] -= 1
            prefetch(E, (i + 4) * d + first)
            prefetch(E, (i + 4) * d + first + LANES)
            for c in range(width):
                E[i, left_edge + np.uint64(c)] = strip[d, c]
        for j in range(first + width):
            weight = 2.0 if j < first else 1.0
            for c in range(left_edge, left_edge + np.uint64(width)):
                term = weight * E[j, c] * E[c, j]
                trace += term
                size += abs(term)
    return trace + 2.0**-22 * size
