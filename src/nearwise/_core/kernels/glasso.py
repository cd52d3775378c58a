"""Block coordinate descent on the dual of the graphical lasso, for a unit diagonal.

`W` is the covariance estimate. Row j of `B` holds the lasso coefficients of variable j on the
others. The rows of `W` and of the scratch arrays are padded to a multiple of `LANES` values.

The short vector loops are spelled out in LLVM's portable vector types, because its vectoriser
leaves a loop of a few dozen values to the scalar remainder, and picks slow gather instructions.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearwise._core.kernels.jit import intrinsic, kernel

LANES = 16
_MAX_PASSES = 200
_PRIMES = (1_000_003, 1_299_709, 15_485_863, 32_452_843)  # Coprime to any working set's size.
_INT = ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """The address in the array at `position`, at the flat offset that follows it."""
    array = context.make_array(signature.args[position])(context, builder, args[position])
    return builder.gep(array.data, [args[position + 1]])


def _load(builder: Any, address: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar, LANES)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def _store(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, LANES)(None))


@intrinsic
def _add_scaled(typing: Any, out: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """``out[at:at + LANES] += factor * source[start:start + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, scalar, fused = (
            _address(context, builder, signature, args, 0),
            args[4].type,
            ["contract"],
        )
        values = _load(builder, _address(context, builder, signature, args, 2), scalar)
        product = builder.fmul(_splat(builder, args[4]), values, flags=fused)
        _store(builder, builder.fadd(_load(builder, into, scalar), product, flags=fused), into)

    return types.void(out, types.intp, source, types.intp, out.dtype), generate


@intrinsic
def _gather_four(
    typing: Any, out: Any, at: Any, source: Any, start: Any, index: Any, n: Any
) -> Any:
    """``out[at:at + 4] = source[start + index[n:n + 4]]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, row, indices = (_address(context, builder, signature, args, i) for i in (0, 2, 4))
        scalar = context.get_value_type(out.dtype)
        vector = ir.VectorType(scalar, 4)(None)
        for lane in map(_INT, range(4)):
            offset = builder.load(builder.gep(indices, [lane]))
            vector = builder.insert_element(vector, builder.load(builder.gep(row, [offset])), lane)
        _store(builder, vector, into)

    return types.void(out, types.intp, source, types.intp, index, types.intp), generate


@intrinsic
def _above(typing: Any, values: Any, start: Any, level: Any) -> Any:
    """``values[start:start + LANES] > level``, as the bits of an integer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load(builder, _address(context, builder, signature, args, 0), args[2].type)
        mask = builder.fcmp_ordered(">", loaded, _splat(builder, args[2]))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values, types.intp, values.dtype), generate


@intrinsic
def _lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


# Without the flags that assume finite values: a start that is not definite overflows.
@kernel(fastmath={"reassoc", "contract", "nsz"})
def sweep(
    W: np.ndarray,
    P: np.ndarray,
    penalty: np.ndarray,
    B: np.ndarray,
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
    d, stride = W.shape
    real = W.dtype.type
    zero, one, push, small = real(0), real(1), real(momentum), real(tol)
    beta, residual, bound = rows[0], rows[1], rows[2]
    column, target, excess = rows[3], rows[4], rows[5]
    change = 0.0
    for j in range(first, last):
        # Rows of W are copied to its columns a batch at a time, to touch each cache line once.
        batch, own = j - j % LANES, j % len(penalty)
        for i in range(d):
            # Over-relaxation is the same lasso with its target moved, so W stays in the box.
            target[i] = P[j, i] + push * W[j, i]
            near = abs(W[j, i] - P[j, i]) + small + small >= penalty[own, i]
            excess[i] = one if near | (B[j, i] != zero) else zero
        level, active, passes = zero, 0, 0
        while True:
            # The working set: the non-zeros, and the variables whose excess is above the level.
            excess[j] = zero
            k = active
            for i in range(0, d, LANES):
                bits = _above(excess, i, level)
                while bits:
                    a = np.uint32(i + _lowest_bit(bits))
                    bits &= bits - 1
                    members[k], beta[k] = a, B[j, a] * (one + push)
                    k += 1
            width = (k + LANES - 1) // LANES * LANES
            for m in range(k):
                a = members[m]
                for i in range(batch, j):
                    W[a, i] = W[i, a]
                for n in range(0, width, 4):
                    _gather_four(gram, m * width + n, W, a * stride, members, n)
                residual[m], bound[m] = target[a], penalty[own, a]
            for m in range(k):
                if beta[m] != zero:
                    for n in range(0, width, LANES):
                        _add_scaled(residual, n, gram, m * width + n, -beta[m])

            while k > 0 and passes < _MAX_PASSES:
                # A fixed order is several times slower when a few factors drive all variables.
                jump, place, largest = _PRIMES[passes % len(_PRIMES)] % k, 0, zero
                for _ in range(k):
                    place += jump - (k if place + jump >= k else 0)
                    u = np.uint64(place)
                    z = beta[u] + residual[u]
                    new = z - min(max(z, -bound[u]), bound[u])
                    step = beta[u] - new
                    if step != zero:
                        beta[u], largest = new, max(largest, abs(step))
                        for n in range(0, width, LANES):
                            _add_scaled(residual, n, gram, place * width + n, step)
                passes += 1
                if largest <= small:
                    break
            active = 0
            for m in range(k):
                B[j, members[m]] = beta[m] / (one + push)
                if beta[m] != zero:
                    members[active], beta[active] = members[m], beta[m]
                    active += 1
            if passes >= _MAX_PASSES:
                return j, True, change

            # column = W β, four rows at a time so that several stream from memory at once.
            for i in range(stride):
                column[i] = zero
            for m in range(active, active + 3):
                members[m], beta[m] = j, zero
            for m in range(0, active, 4):
                a0, a1, a2, a3 = members[m], members[m + 1], members[m + 2], members[m + 3]
                b0, b1, b2, b3 = beta[m], beta[m + 1], beta[m + 2], beta[m + 3]
                for i in range(0, stride, LANES):
                    _add_scaled(column, i, W, a0 * stride + i, b0)
                    _add_scaled(column, i, W, a1 * stride + i, b1)
                    _add_scaled(column, i, W, a2 * stride + i, b2)
                    _add_scaled(column, i, W, a3 * stride + i, b3)

            for i in range(d):
                excess[i] = abs(column[i] - target[i]) - penalty[own, i]
            for m in range(active + 1):  # One past the non-zeros is j itself.
                excess[members[m]] = zero
            # Raise the level until the violators would at most double the working set.
            level, trial, found = real(3) * small, real(3) * small, False
            for _ in range(32):
                count, total = 0, zero
                for i in range(d):
                    count += excess[i] > trial
                    total += excess[i] if excess[i] > trial else zero
                if count > 0:
                    level, found = trial, True
                if count <= max(active, LANES):
                    break
                trial = real((trial + total / count) / 2)
            if not found:
                break

        for i in range(d):
            column[i] -= push * W[j, i]
        column[j] = one
        unexplained = 1.0
        for m in range(active):
            unexplained -= np.float64(column[members[m]]) * B[j, members[m]]
        if not unexplained > 0:
            return j, False, change
        theta[j], moved = 1 / unexplained, zero
        for i in range(d):
            moved += (column[i] - W[j, i]) * (column[i] - W[j, i]) * theta[i]
            W[j, i] = column[i]
        change += moved * theta[j]
        for i in range(batch, min(batch + LANES, d)):
            W[i, j] = column[i]
        if j + 1 == last or j + 1 == batch + LANES:
            for n in range(d):
                for i in range(batch, j + 1):
                    W[n, i] = W[i, n]
    return last, False, change
