"""Turn strips of scores into loss derivatives, in place.

A score is a negated squared distance. Each kernel overwrites a score with the derivative of the
loss by it, records the row sums, adds to the column sums, and returns the loss. The inner loops
have no branch and no call, so they compile to vector instructions.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from nearwise._core.kernels.jit import intrinsic, kernel

# A row's loss as a function of p, the softmax weight on its similar rows.
LOG, LINEAR, LOG_SUM_SIMILAR, LOG_SUM_ALL = range(4)

# Stands in for minus infinity, which fast maths may not see.
_ABSENT = -1e37


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(total, x, flags=("contract",))
        total = builder.fadd(product, x.type(coefficient), flags=("contract",))
    return total


@intrinsic
def _exp(context: Any, x: Any) -> Any:
    """exp(x) for x <= 0, inline because a call to libm would keep the loop scalar.

    Values far below rounding error become zero: subnormal numbers slow a GEMM down.
    """
    mantissa, degree, cutoff = (23, 6, -40.0) if x.bitwidth == 32 else (52, 12, -200.0)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real, integer = args[0].type, ir.IntType(x.bitwidth)
        power = builder.fmul(args[0], real(1 / math.log(2)))
        rint = builder.module.declare_intrinsic("llvm.rint", [real], ir.FunctionType(real, [real]))
        whole = builder.call(rint, [power])
        series = [math.log(2) ** k / math.factorial(k) for k in range(degree + 1)]
        fraction = _polynomial(builder, builder.fsub(power, whole), series)
        # A 32-bit conversion has a vector form on every processor; a 64-bit one does not.
        exponent = builder.sext(builder.fptosi(whole, ir.IntType(32)), integer)
        bits = builder.add(
            builder.bitcast(fraction, integer), builder.shl(exponent, integer(mantissa))
        )
        kept = builder.fcmp_ordered(">", args[0], real(cutoff))
        return builder.select(kept, builder.bitcast(bits, real), real(0.0))

    return x(x), generate


@intrinsic
def _log1p(context: Any, x: Any) -> Any:
    """log(1 + x) for 0 <= x <= 1, from the series of 2 artanh(x / (2 + x))."""
    terms = 7 if x.bitwidth == 32 else 16

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        u = builder.fdiv(args[0], builder.fadd(args[0], args[0].type(2.0)))
        series = [2 / (2 * k + 1) for k in range(terms)]
        return builder.fmul(u, _polynomial(builder, builder.fmul(u, u), series))

    return x(x), generate


@intrinsic
def _larger(context: Any, x: Any, y: Any) -> Any:
    """max(x, y) in the form that the compiler recognises as a reduction."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = args[0].type
        kind = ir.FunctionType(real, [real, real])
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [real], kind)
        return builder.call(maximum, args, fastmath=("fast",))

    return x(x, x), generate


@intrinsic
def _pick(context: Any, condition: Any, x: Any, y: Any) -> Any:
    """`x if condition else y` without the branch, which would split a maximum in two."""
    return x(condition, x, x), lambda context, builder, signature, args: builder.select(*args)


@kernel
def _row_loss(form: int, floor: float, near: float, far: float) -> tuple[float, float, float]:
    """A row's loss and its derivatives by the log-sums over similar and dissimilar rows."""
    tail = math.log1p(math.exp(-abs(near - far)))
    log_p = min(near - far, 0.0) - tail
    p, q = math.exp(log_p), math.exp(min(far - near, 0.0) - tail)
    if form == LOG_SUM_SIMILAR:
        return near, 1.0, 0.0
    if form == LOG_SUM_ALL:
        return near - log_p, p, q
    if form == LINEAR:
        return q, -p * q, p * q
    if floor == 0.0:
        return -log_p, -q, q
    slope = q * p / (p + floor)
    return -math.log((p + floor) / (1.0 + floor)), -slope, slope


@kernel(fastmath=True)
def label_strip(
    scores: np.ndarray,
    labels: np.ndarray,
    reference_labels: np.ndarray,
    own: np.ndarray,
    form: int,
    floor: float,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> float:
    """Softmax loss where equal labels are similar. Row i skips column `own[i]`, unless negative."""
    real = scores.dtype.type
    absent, zero = real(_ABSENT), real(0.0)
    total = 0.0
    for i in range(scores.shape[0]):
        row, label = scores[i], labels[i]
        if own[i] >= 0:
            row[own[i]] = absent
        # Each kind has its own shift, so that neither sum underflows however far apart they are.
        top_near, top_far = absent, absent
        for j in range(row.size):
            same = reference_labels[j] == label
            score = row[j]
            top_near = _larger(top_near, _pick(same, score, absent))
            top_far = _larger(top_far, _pick(same, absent, score))
        if top_near == absent:
            for j in range(row.size):
                row[j] = zero
            row_sums[i] = zero
            continue
        sum_near, sum_far = zero, zero
        for j in range(row.size):
            same = reference_labels[j] == label
            weight = _exp(row[j] - (top_near if same else top_far))
            row[j] = weight
            sum_near += weight if same else zero
            sum_far += zero if same else weight
        mass_near, mass_far = np.float64(sum_near), max(np.float64(sum_far), 1.0)
        loss, by_near, by_far = _row_loss(
            form, floor, top_near + math.log(mass_near), top_far + math.log(mass_far)
        )
        total += loss
        row_sums[i] = by_near + by_far
        if abs(by_near) + abs(by_far) < 1e-14:  # or the products below would be subnormal
            by_near = by_far = 0.0
        scale_near, scale_far = real(by_near / mass_near), real(by_far / mass_far)
        for j in range(row.size):
            weight = row[j] * (scale_near if reference_labels[j] == label else scale_far)
            row[j] = weight
            column_sums[j] += weight
    return total


@kernel(fastmath=True)
def regression_strip(
    scores: np.ndarray,
    targets: np.ndarray,
    reference_targets: np.ndarray,
    own: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> float:
    """Squared error of the softmax-weighted mean of the reference targets."""
    real = scores.dtype.type
    absent, zero = real(_ABSENT), real(0.0)
    total = 0.0
    for i in range(scores.shape[0]):
        row = scores[i]
        if own[i] >= 0:
            row[own[i]] = absent
        top = absent
        for j in range(row.size):
            top = _larger(top, row[j])
        mass, weighted = zero, zero
        for j in range(row.size):
            weight = _exp(row[j] - top)
            row[j] = weight
            mass += weight
            weighted += weight * reference_targets[j]
        mass = _larger(mass, real(1.0))
        estimate = weighted / mass
        error = estimate - targets[i]
        total += error * error
        row_sums[i] = zero
        scale = (error + error) / mass
        for j in range(row.size):
            weight = row[j] * scale * (reference_targets[j] - estimate)
            row[j] = weight
            column_sums[j] += weight
    return total


@kernel(fastmath=True)
def logistic_strip(
    scores: np.ndarray,
    labels: np.ndarray,
    reference_labels: np.ndarray,
    own: np.ndarray,
    threshold: float,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> float:
    """Log loss of every pair, with Pr(similar) = sigmoid(threshold + score)."""
    real = scores.dtype.type
    zero, one, shift = real(0.0), real(1.0), real(threshold)
    total = 0.0
    for i in range(scores.shape[0]):
        row, label = scores[i], labels[i]
        if own[i] >= 0:
            row[own[i]] = -_ABSENT  # certainly similar, so no loss and no slope
        loss, mass = zero, zero
        for j in range(row.size):
            sign = -one if reference_labels[j] == label else one
            wrong = sign * (row[j] + shift)
            small = _exp(-abs(wrong))
            loss += _larger(wrong, zero) + _log1p(small)
            weight = sign * (one if wrong > zero else small) / (one + small)
            row[j] = weight
            mass += weight
            column_sums[j] += weight
        total += loss
        row_sums[i] = mass
    return total


@kernel
def listed_rows(
    scores: np.ndarray, starts: np.ndarray, similar: np.ndarray, form: int, floor: float
) -> float:
    """Softmax loss over lists: row i has `scores[starts[i]:starts[i + 1]]`, of both kinds."""
    total = 0.0
    for i in range(starts.size - 1):
        top_near, top_far = -np.inf, -np.inf
        for j in range(starts[i], starts[i + 1]):
            if similar[j]:
                top_near = max(top_near, scores[j])
            else:
                top_far = max(top_far, scores[j])
        sum_near, sum_far = 0.0, 0.0
        for j in range(starts[i], starts[i + 1]):
            scores[j] = _exp(scores[j] - (top_near if similar[j] else top_far))
            if similar[j]:
                sum_near += scores[j]
            else:
                sum_far += scores[j]
        loss, by_near, by_far = _row_loss(
            form, floor, top_near + math.log(sum_near), top_far + math.log(sum_far)
        )
        total += loss
        for j in range(starts[i], starts[i + 1]):
            scores[j] *= by_near / sum_near if similar[j] else by_far / sum_far
    return total


@kernel(fastmath=True)
def listed_scores(Z: np.ndarray, first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """Negated squared distances between the rows `first` and `second` of Z."""
    for pair in range(out.size):
        a, b = Z[first[pair]], Z[second[pair]]
        total = 0.0
        for k in range(a.size):
            total += (a[k] - b[k]) ** 2
        out[pair] = -total
