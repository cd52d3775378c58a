"""Passes over the graphical lasso's matrices, before and after its sweeps.

In NumPy each would take several passes and temporaries, which cost as much as an easy problem's
sweeps do.
"""

import numpy as np

from nearwise._core.kernels.glasso_lanes import LANES, load, lowest_bit, splat, store
from nearwise._core.kernels.jit import kernel

_STRIP = 2 * LANES  # Columns that are worked on together, so that they stay in cache.


@kernel
def symmetrise(A: np.ndarray, spread: np.ndarray, slack: float) -> tuple[int, int]:
    """Average `A` with its transpose in place, and return (-1, -1), or stop at an uneven pair.

    An entry may move by `slack` times the product of its spreads or, if there are no spreads,
    times the smaller of the pair.
    """
    for first in range(0, len(A), 8):
        for j in range(first, len(A)):
            for i in range(first, min(first + 8, j)):
                a, b = np.uint64(i), np.uint64(j)  # Unsigned indices skip the test for negatives.
                upper, lower = A[a, b], A[b, a]
                size = spread[a] * spread[b] if len(spread) else min(upper, lower)
                if abs(upper - lower) > 2 * slack * size:  # False for two infinities.
                    return i, j
                A[a, b] = A[b, a] = (upper + lower) / 2
    return -1, -1


@kernel
def copy_block(source: np.ndarray, take: np.ndarray, target: np.ndarray, put: np.ndarray) -> None:
    """``target[np.ix_(put, put)] = source[np.ix_(take, take)]``."""
    for i in range(len(take)):
        row, into = np.uint64(take[i]), np.uint64(put[i])
        for j in range(len(take)):
            target[into, np.uint64(put[j])] = source[row, np.uint64(take[j])]


@kernel
def implied_precision(B: np.ndarray, theta: np.ndarray, M: np.ndarray) -> None:
    """Add to `M` the symmetric part of ``diag(theta) (I − B)``. The rows of `B` are padded."""
    nothing = splat(B.dtype.type(0))
    for i in range(len(M)):
        M[i, i] += theta[i]
        for first in range(0, len(M), LANES):
            bits = load(B, i * B.shape[1] + first) != nothing
            while bits:
                j = first + lowest_bit(bits)
                bits &= bits - 1
                half = 0.5 * B[i, j] * theta[i]
                M[i, j] -= half
                M[j, i] -= half


@kernel(fastmath={"reassoc", "nsz"})
def dual_point(
    P: np.ndarray, penalty: np.ndarray, M: np.ndarray, W: np.ndarray
) -> tuple[float, float, int]:
    """Put `W` on the box's face where `M` is not zero, and clip it into the box elsewhere.

    Returns ``tr(W M) − d``, the summed size of its terms, and the number of M's non-zeros.
    """
    trace, size, count = 0.0, 0.0, 0
    for i in range(len(M)):
        bound, row = penalty[i % len(penalty)], -1.0
        for j in range(len(M)):
            step = min(max(W[i, j] - P[i, j], -bound[j]), bound[j])
            step = bound[j] if M[i, j] > 0 else -bound[j] if M[i, j] < 0 else step
            value = 1.0 if i == j else P[i, j] + step
            W[i, j] = value
            row += value * M[i, j]
            size += abs(value * M[i, j])
            count += M[i, j] != 0
        trace += row
    return trace, size, count


@kernel(fastmath={"reassoc", "contract"})
def squared_residual(M: np.ndarray, W: np.ndarray, count: int, E: np.ndarray) -> float:
    """``tr(E²)``, rounded up, for ``E = M W − I`` and an `M` with `count` non-zeros.

    The product is taken in float64. What is left of it is so small that float32 can hold it.
    """
    d = len(M)
    ends, places = np.empty(d, np.uint64), np.empty(count + 1, np.int64)
    values, n = np.empty(count + 1), np.uint64(0)
    for i in range(d):
        for j in range(d):
            places[n], values[n] = j * _STRIP, M[i, j]
            n += np.uint64(M[i, j] != 0)
        ends[i] = n

    strip, product = np.zeros((d, _STRIP)), np.empty(_STRIP)
    trace = size = 0.0
    for first in range(0, d, _STRIP):
        width, start = min(_STRIP, d - first), np.uint64(0)
        for i in range(d):
            row = W[i, first:]
            for c in range(width):
                strip[i, c] = row[c]
        for i in range(d):
            left = right = splat(0.0)
            for e in range(start, ends[i]):
                left = left + splat(values[e]) * load(strip, places[e])
                right = right + splat(values[e]) * load(strip, places[e] + LANES)
            store(product, 0, left)
            store(product, LANES, right)
            if first <= i < first + width:
                product[i - first] -= 1
            start, out = ends[i], E[i, first:]
            for c in range(width):
                out[c] = product[c]
        for j in range(first + width):
            weight, out = 2.0 if j < first else 1.0, E[j, first:]
            for c in range(width):
                term = weight * out[c] * E[np.uint64(first + c), j]
                trace += term
                size += abs(term)
    return trace + 2.0**-22 * size
