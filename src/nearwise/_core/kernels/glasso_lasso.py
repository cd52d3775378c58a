"""One column's lasso, on the Gram matrix of its working set, which has a unit diagonal.

The `k` variables are padded to a `width` of whole vectors, with zero coefficients and no bound.
`residual` is the target less ``gram @ beta``. The optimum has ``|residual| ≤ bound``, with
equality and the coefficient's sign wherever that is not zero.
"""

import numpy as np

from nearwise._core.kernels.glasso_lanes import (
    LANES,
    least,
    load,
    lowest_bit,
    magnitude,
    splat,
    step,
    store,
    total,
    where,
)

# A lasso that takes this many steps is reported as stalled. More would only delay that report.
MAX_TURNS = 1000


@step
def lasso(gram: np.ndarray, k: int, width: int, rows: tuple, tol: float, turns: int) -> int:
    """Solve until no coordinate would move by `tol`, counting on from `turns`.

    `rows` are `beta`, the target, which becomes the residual, `bound` and three for scratch.
    Coordinate steps settle the signs, and conjugate gradients the values: each coordinate step
    waits for the last, whereas a product with `gram` runs at the full width of the vectors.
    """
    beta, residual, bound, _, image, _ = rows
    zeros, first = splat(beta.dtype.type(0)), turns
    _multiply(gram, k, width, beta, image)
    for n in range(0, width, LANES):
        store(residual, n, load(residual, n) - load(image, n))
    while turns < MAX_TURNS:
        unsettled = 0
        for n in range(0, width, LANES):
            b, r, limit = load(beta, n), load(residual, n), load(bound, n)
            fall = min(max(b, zeros - limit - r), limit - r)
            unsettled |= magnitude(fall) > splat(tol)
            turning = ((b != zeros) ^ (b != fall)) | (zeros > b * (b - fall))
            while turning:
                _coordinate_step(gram, width, beta, residual, bound, n + lowest_bit(turning))
                turning &= turning - 1
        if turns > first and not unsettled:
            break
        turns += 1 + _conjugate_gradients(gram, k, width, rows, tol)
    return turns


@step
def _multiply(gram: np.ndarray, k: int, width: int, vector: np.ndarray, out: np.ndarray) -> None:
    """``out = gram @ vector``, in four sums so that no addition waits for the last."""
    for n in range(0, width, LANES):
        s0 = s1 = s2 = s3 = splat(out.dtype.type(0))
        for m in range(0, k, 4):
            at = m * width + n
            s0 = s0 + splat(vector[np.uint64(m)]) * load(gram, at)
            s1 = s1 + splat(vector[np.uint64(m + 1)]) * load(gram, at + width)
            s2 = s2 + splat(vector[np.uint64(m + 2)]) * load(gram, at + 2 * width)
            s3 = s3 + splat(vector[np.uint64(m + 3)]) * load(gram, at + 3 * width)
        store(out, n, (s0 + s1) + (s2 + s3))


@step
def _coordinate_step(
    gram: np.ndarray, width: int, beta: np.ndarray, residual: np.ndarray, bound: np.ndarray, m: int
) -> None:
    fall = min(max(beta[m], -bound[m] - residual[m]), bound[m] - residual[m])
    beta[m] -= fall
    for n in range(0, width, LANES):
        store(residual, n, load(residual, n) + splat(fall) * load(gram, m * width + n))


@step
def _conjugate_gradients(gram: np.ndarray, k: int, width: int, rows: tuple, tol: float) -> int:
    """Move the non-zeros until their slope is shorter than `tol`, or one of them reaches zero.

    Returns the number of whole steps.
    """
    beta, residual, bound, direction, image, slope = rows
    real = beta.dtype.type
    zeros, previous = splat(real(0)), real(np.inf)
    for turn in range(k + 1):
        squares = zeros
        for n in range(0, width, LANES):
            b, r, limit = load(beta, n), load(residual, n), load(bound, n)
            downhill = where(b > zeros, r - limit, where(zeros > b, r + limit, zeros))
            store(slope, n, downhill)
            squares = squares + downhill * downhill
        size = total(squares)
        if not size > (tol * tol if turn else 0):
            return turn
        kept, curve = splat(size / previous), zeros
        for n in range(0, width, LANES):
            store(direction, n, load(slope, n) + kept * load(direction, n))
        _multiply(gram, k, width, direction, image)
        for n in range(0, width, LANES):
            curve = curve + load(direction, n) * load(image, n)
        best = size / total(curve)
        if not 0 < best < np.inf:
            return turn
        reach, previous, blocked = splat(best), size, 0
        for n in range(0, width, LANES):
            b, p = load(beta, n), load(direction, n)
            crossing = zeros > b * (b + splat(best) * p)
            if crossing:
                reach, blocked = min(reach, where(crossing, magnitude(b / p), reach)), 1
        length = splat(least(reach)) if blocked else reach
        for n in range(0, width, LANES):
            store(beta, n, load(beta, n) + length * load(direction, n))
            store(residual, n, load(residual, n) - length * load(image, n))
        if blocked:
            return turn
    return k
