"""Block coordinate descent on the dual of the graphical lasso, for a unit diagonal.

`W` is the covariance estimate. Row j of `B` holds the lasso coefficients of variable j on the
others. The matrices share one stride, and are padded to whole vectors in both directions.
"""

import numpy as np

from nearwise._core.kernels.glasso_lanes import (
    FAST_MATH,
    LANES,
    gather,
    load,
    lowest_bit,
    magnitude,
    mirror,
    splat,
    step,
    store,
    total,
    where,
)
from nearwise._core.kernels.glasso_lasso import MAX_TURNS, lasso
from nearwise._core.kernels.jit import kernel


@kernel(fastmath=FAST_MATH)
def sweep(
    W: np.ndarray,
    P: np.ndarray,
    B: np.ndarray,
    penalty: np.ndarray,
    theta: np.ndarray,
    rows: np.ndarray,
    gram: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    momentum: float,
    tol: float,
) -> tuple[int, bool, float]:
    """Update columns `first` to `last` of `W`, with their rows of `B` and entries of `theta`.

    `penalty` has a row for each variable, or one row for all. `theta` is the precision's
    diagonal. `rows`, `gram` and `members` are scratch space. Returns the first column not
    done, whether its lasso stalled (if not, `W` is not definite), and the squared change of `W`.
    """
    size, stride = W.shape
    real = W.dtype.type
    zero, one, push, small = real(0), real(1), real(momentum), real(tol)
    zeros, shrink = splat(zero), one / (one + push)
    column, target, excess = rows[0], rows[1], rows[2]
    beta, residual, bound = rows[3], rows[4], rows[5]
    lasso_rows = beta, residual, bound, rows[6], rows[7], rows[8]
    change = 0.0
    for j in range(first, last):
        # Rows of W are copied to its columns a batch at a time, to touch each cache line once.
        batch, own, row = j - j % LANES, j % len(penalty), j * stride
        for i in range(0, size, LANES):
            w, p = load(W, row + i), load(P, row + i)
            # Over-relaxation is the same lasso with its target moved, so W stays in the box.
            store(target, i, p + splat(push) * w)
            near = magnitude(w - p) + splat(small + small) > load(penalty, own * stride + i)
            store(excess, i, where(near | (load(B, row + i) != zeros), splat(one), zeros))
        excess[j] = level = zero
        active = turns = 0 * j  # A literal 0 would compile the steps twice.
        while level >= 0:
            # The working set: the non-zeros, and the variables whose excess is above the level.
            k = _list_above(excess, size, level, members, active)
            width = (k + LANES - 1) // LANES * LANES
            for m in range(k):
                a = members[m]
                beta[m], residual[m], bound[m] = B[j, a] * (one + push), target[a], penalty[own, a]
            for m in range(k, width):
                members[m], beta[m], residual[m], bound[m] = j, zero, zero, np.inf
            for i in range(batch, j):
                for m in range(k):
                    W[members[m], np.uint64(i)] = W[np.uint64(i), members[m]]
            _gather_gram(W, members, k, width, gram)
            turns, active = lasso(gram, k, width, lasso_rows, small, turns), 0
            for m in range(k):
                B[j, members[m]] = beta[m] * shrink
                members[np.uint64(active)], beta[np.uint64(active)] = members[m], beta[m]
                active += beta[m] != zero
            if turns >= MAX_TURNS:
                return j, True, change

            for m in range(active, active + 3):
                members[m], beta[m] = j, zero
            _combine_rows(W, members, beta, active, column)
            column[j], outside = target[j], 0
            for i in range(0, size, LANES):
                distance = magnitude(load(column, i) - load(target, i))
                store(excess, i, distance - load(penalty, own * stride + i))
                outside |= load(excess, i) > splat(real(3) * small)
            if not outside:
                break
            for m in range(active):
                excess[members[m]] = zero
            level = _level(excess, size, real(3) * small, max(active, LANES))

        unexplained = 1.0
        for m in range(active):
            a = members[m]
            unexplained -= np.float64(column[a] - push * W[j, a]) * B[j, a]
        if not unexplained > 0:
            return j, False, change
        theta[j], column[j], moved = 1 / unexplained, one + push, zeros
        for i in range(0, size, LANES):
            old = load(W, row + i)
            new = load(column, i) - splat(push) * old
            moved = moved + (new - old) * (new - old) * load(theta, i)
            store(W, row + i, new)
        W[j, j] = one
        change += total(moved) * theta[j]
        for i in range(batch, batch + LANES):
            W[i, j] = W[j, i]
        if j + 1 == last or j + 1 == batch + LANES:
            for n in range(0, size, LANES):
                mirror(W, batch * stride + n, n * stride + batch, stride)
    return last, False, change


@step
def _list_above(values: np.ndarray, size: int, level: float, members: np.ndarray, k: int) -> int:
    """Append the places of the values above `level` to `k` members, and return their number."""
    bits = 0
    for i in range(0, size, LANES):
        bits |= (load(values, i) > splat(level)) << i % 64
        # The end of the loop below is hard to predict, so it runs on whole words only.
        if i % 64 + LANES == 64 or i + LANES == size:
            while bits:
                members[np.uint64(k)] = i - i % 64 + lowest_bit(bits)
                bits &= bits - 1
                k += 1
    return k


@step
def _gather_gram(W: np.ndarray, members: np.ndarray, k: int, width: int, gram: np.ndarray) -> None:
    """The members' rows and columns of `W`. Mirroring a tile is cheaper than gathering it."""
    for n in range(0, width, LANES):
        for m in range(n, k):
            store(gram, m * width + n, gather(W, members[m] * W.shape[1], members, n))
        for m in range(n + LANES, width, LANES):
            mirror(gram, m * width + n, n * width + m, width)


@step
def _combine_rows(
    W: np.ndarray, members: np.ndarray, beta: np.ndarray, count: int, out: np.ndarray
) -> None:
    """``out = beta @ W[members]``, four rows at a time so that several stream in at once."""
    size, stride = W.shape
    for i in range(0, size, LANES):
        store(out, i, splat(out.dtype.type(0)))
    for m in range(0, count, 4):
        a0, a1 = members[m] * stride, members[m + 1] * stride
        a2, a3 = members[m + 2] * stride, members[m + 3] * stride
        b0, b1, b2, b3 = splat(beta[m]), splat(beta[m + 1]), splat(beta[m + 2]), splat(beta[m + 3])
        for i in range(0, size, LANES):
            half = load(out, i) + b0 * load(W, a0 + i) + b1 * load(W, a1 + i)
            store(out, i, half + b2 * load(W, a2 + i) + b3 * load(W, a3 + i))


@step
def _level(excess: np.ndarray, size: int, lowest: float, room: int) -> float:
    """A level from `lowest` up that leaves at most about `room` above it; −1 if none is above."""
    real = excess.dtype.type
    level, trial = real(-1), lowest
    for _ in range(32):
        count, summed = 0, real(0)
        for i in range(size):
            count += excess[i] > trial
            summed += excess[i] if excess[i] > trial else real(0)
        if count > 0:
            level = trial
        if count <= room:
            break
        trial = real((trial + summed / count) / 2)
    return level
