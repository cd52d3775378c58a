"""Block coordinate descent on the dual of the graphical lasso, for a unit diagonal.

`W` is the covariance estimate. Variable j's lasso on the others has `counts[j]` non-zeros, whose
places and values are listed down column j of `support` and `B`. The matrices share one stride, and
are padded to whole vectors in both directions.
"""

import numpy as np

from nearwise._core.kernels.glasso_lanes import (
    FAST_MATH,
    LANES,
    TILE,
    gather,
    load,
    lowest_bit,
    magnitude,
    mirror,
    prefetch,
    splat,
    step,
    store,
    tile_of,
    total,
)
from nearwise._core.kernels.glasso_lasso import MAX_TURNS, lasso
from nearwise._core.kernels.jit import kernel


@kernel(fastmath=FAST_MATH)
def sweep(
    W: np.ndarray,
    P: np.ndarray,
    penalty: np.ndarray,
    B: np.ndarray,
    support: np.ndarray,
    counts: np.ndarray,
    theta: np.ndarray,
    changes: np.ndarray,
    rows: np.ndarray,
    gram: np.ndarray,
    members: np.ndarray,
    columns: np.ndarray,
    momentum: float,
    tol: float,
) -> tuple[int, bool]:
    """Update some ascending `columns` of `W`, with their coefficients, `theta` and `changes`.

    `penalty` has a row for each variable, or one row for all. `theta` is the precision's
    diagonal, and `changes` is each column's weighted squared change. `rows`, `gram` and `members`
    are scratch space. Returns how many columns were done, and whether the next one's lasso
    stalled. If it stopped early for another reason, `W` is not definite.
    """
    size, stride = W.shape
    real = W.dtype.type
    zero, one, push, small = real(0), real(1), real(momentum), real(tol)
    shrink = one / (one + push)
    # The new column is the first of the scratch rows, where the loop below also reads it.
    column, excess, beta, residual, bound = rows[0], rows[1], rows[2], rows[3], rows[4]
    lasso_rows = beta, residual, bound, rows[5], rows[6], rows[7]
    for done in range(len(columns)):
        j = columns[done]
        batch, own, row = j - j % LANES, j % len(penalty), j * stride
        active, turns, moved = counts[j], 0 * j, splat(zero)  # A literal 0 would compile twice.
        for m in range(active):
            members[m], beta[m] = support[m, j], B[m, j] * (one + push)
        outside = 0
        while True:
            # The working set is the non-zeros, with the variables that the old column has near the
            # box's face or, in a further round, those that the new column has most outside it.
            source, at = (rows, 0) if outside else (W, row)
            for i in range(0, size, LANES):
                distance = magnitude(load(source, at + i) - load(P, row + i))
                store(excess, i, distance - load(penalty, own * stride + i))
            for m in range(active):
                excess[members[m]] = -np.inf
            excess[j], level = -np.inf, -small - small
            if outside:
                level = _level(excess, size, real(3) * small, max(active, LANES))
            k = _list_above(excess, size, level, members, active)
            if outside and k == active:
                break
            width = (k + LANES - 1) // LANES * LANES
            for m in range(k):
                a = members[m]
                # Over-relaxation is the same lasso with its target moved, so W stays in the box.
                residual[m], bound[m] = P[j, a] + push * W[j, a], penalty[own, a]
            for m in range(k, width):
                members[m], residual[m], bound[m] = j, zero, np.inf
            store(beta, active, splat(zero))
            for m in range(active + LANES, width):
                beta[m] = zero
            _gather_gram(W, batch, j, members, k, width, gram)
            turns, active = lasso(gram, k, width, lasso_rows, small, turns), 0
            for m in range(k):
                a, value, place = members[m], beta[m], np.uint64(active)
                members[place], beta[place] = a, value
                support[place, j], B[place, j] = a, value * shrink
                active += value != zero
            counts[j] = active
            if turns >= MAX_TURNS:
                return done, True

            # Over-relaxation takes a share of the old column away, as if it were one more member.
            members[active], beta[active] = j, -push
            _combine_rows(W, members, beta, active + 1, column)
            column[j], outside, moved = one, 0, splat(zero)
            for i in range(0, size, LANES):
                prefetch(P, row + stride + i)
                new = load(column, i)
                distance = magnitude(new - load(P, row + i))
                outside |= distance - load(penalty, own * stride + i) > splat(real(3) * small)
                new = new - load(W, row + i)
                moved = moved + new * new * load(theta, i)
            if not outside:
                break

        explained = 0.0
        for m in range(active):
            explained += np.float64(column[members[m]]) * beta[m]
        unexplained = 1 - explained * shrink
        if not unexplained > 0:
            return done, False
        theta[j], changes[j] = 1 / unexplained, total(moved) / unexplained
        for i in range(0, size, LANES):
            store(W, row + i, load(column, i))
        # Rows of W are copied to its columns a batch at a time, to touch each cache line once.
        for i in range(batch, batch + LANES):
            W[i, j] = column[i]
        if done + 1 == len(columns) or columns[done + 1] >= batch + LANES:
            for n in range(0, size, TILE):
                for i in range(n + 2 * TILE, n + 3 * TILE):
                    prefetch(W, i * stride + batch)
                for i in range(batch, j + 1, TILE):
                    mirror(W, i * stride + n, n * stride + i, stride)
    return len(columns), False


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
def _gather_gram(
    W: np.ndarray, batch: int, j: int, members: np.ndarray, k: int, width: int, gram: np.ndarray
) -> None:
    """The members' rows and columns of `W`. Mirroring a square is cheaper than gathering it.

    The members' rows first get the entries that they lack, from the rows `batch` to `j`.
    """
    s = W.shape[1]
    for i in range(batch, j, TILE):
        for m in range(k):
            down = (0, s, 2 * s, 3 * s, 4 * s, 5 * s, 6 * s, 7 * s)
            gather(W, i * s + members[m], down, W, members[m] * s + i)
    for m in range(0, k, TILE):
        for n in range(0, m + 1, TILE):
            across = tile_of(members, n)
            for r in range(TILE):
                gather(W, members[np.uint64(m + r)] * s, across, gram, (m + r) * width + n)
        for n in range(0, m, TILE):
            mirror(gram, m * width + n, n * width + m, width)


@step
def _combine_rows(
    W: np.ndarray, members: np.ndarray, beta: np.ndarray, count: int, out: np.ndarray
) -> None:
    """``out = beta @ W[members]``, several rows at a time so that they stream in together."""
    size, stride = W.shape
    for m in range(count, count + TILE):
        members[m], beta[m] = members[count - 1], 0
    for m in range(0, count, TILE):
        places, weights = tile_of(members, m), tile_of(beta, m)
        kept = splat(out.dtype.type(m > 0))
        for i in range(0, size, LANES):
            summed = kept * load(out, i)
            for r in range(TILE // 2):
                summed = summed + splat(weights[r]) * load(W, places[r] * stride + i)
            if count - m > TILE // 2:
                for r in range(TILE // 2, TILE):
                    summed = summed + splat(weights[r]) * load(W, places[r] * stride + i)
            store(out, i, summed)


@step
def _level(excess: np.ndarray, size: int, lowest: float, room: int) -> float:
    """A level from `lowest` up that leaves at most about `room` above it; ∞ if none is above."""
    real = excess.dtype.type
    level, trial = real(np.inf), lowest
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
