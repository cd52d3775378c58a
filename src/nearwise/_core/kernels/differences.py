"""Loops over the differences of listed rows, which are never stored.

Rows are padded to whole vectors of `LANES` numbers. LLVM's own vectoriser leaves loops as short
as a row scalar or mostly in their remainder, so the two inner loops are written as vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearwise._core.kernels.jit import intrinsic, kernel

LANES = 8
_FAST = ("reassoc", "contract")


def _vectors(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> tuple[Any, Any]:
    """A pointer to a row as vectors, and their number."""
    matrix = context.make_array(kind)(context, builder, array)
    width = builder.extract_value(matrix.shape, 1)
    start = builder.gep(matrix.data, [builder.mul(row, width)])
    vector = ir.VectorType(ir.DoubleType(), LANES)
    return builder.bitcast(start, vector.as_pointer()), builder.udiv(width, width.type(LANES))


def _load(builder: Any, pointer: Any, at: Any) -> Any:
    return builder.load(builder.gep(pointer, [at]), align=8)


@intrinsic
def _squared(typing_context: Any, Z: Any, i: Any, j: Any) -> Any:
    """``‖Z[i] − Z[j]‖²``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, count = _vectors(context, builder, Z, args[0], args[1])
        b, _ = _vectors(context, builder, Z, args[0], args[2])
        vector = ir.VectorType(ir.DoubleType(), LANES)
        total = cgutils.alloca_once_value(builder, vector([0.0] * LANES))
        with cgutils.for_range(builder, count) as loop:
            gap = builder.fsub(_load(builder, a, loop.index), _load(builder, b, loop.index))
            square = builder.fmul(gap, gap, flags=_FAST)
            builder.store(builder.fadd(builder.load(total), square, flags=_FAST), total)
        add_lanes = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector.element, [vector.element, vector]),
            f"llvm.vector.reduce.fadd.v{LANES}f64",
        )
        return builder.call(add_lanes, [vector.element(-0.0), builder.load(total)], fastmath=_FAST)

    return types.float64(Z, types.intp, types.intp), generate


@intrinsic
def _spread(typing_context: Any, Z: Any, G: Any, i: Any, j: Any, weight: Any) -> Any:
    """Add ``weight · (Z[i] − Z[j])`` to ``G[i]``, and take it from ``G[j]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, count = _vectors(context, builder, Z, args[0], args[2])
        b, _ = _vectors(context, builder, Z, args[0], args[3])
        factor = ir.VectorType(ir.DoubleType(), LANES)(ir.Undefined)
        for lane in range(LANES):
            factor = builder.insert_element(factor, args[4], ir.IntType(32)(lane))
        sums = [_vectors(context, builder, G, args[1], row)[0] for row in args[2:4]]
        with cgutils.for_range(builder, count) as loop:
            gap = builder.fsub(_load(builder, a, loop.index), _load(builder, b, loop.index))
            step = builder.fmul(gap, factor, flags=_FAST)
            for row, combine in zip(sums, (builder.fadd, builder.fsub), strict=True):
                total = combine(_load(builder, row, loop.index), step, flags=_FAST)
                builder.store(total, builder.gep(row, [loop.index]), align=8)

    return types.void(Z, G, types.intp, types.intp, types.float64), generate


@kernel
def pair_squares(Z: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """The squared distance of each pair."""
    for p in range(len(pairs)):
        out[p] = _squared(Z, pairs[p, 0], pairs[p, 1])


@kernel
def pair_forces(Z: np.ndarray, pairs: np.ndarray, weights: np.ndarray, G: np.ndarray) -> None:
    """Add to `G` half the gradient of the weighted squared distances with respect to `Z`."""
    for p in range(len(pairs)):
        if weights[p] != 0:
            _spread(Z, G, pairs[p, 0], pairs[p, 1], weights[p])


@kernel
def push_impostors(
    Z: np.ndarray,
    first: int,
    starts: np.ndarray,
    candidates: np.ndarray,
    reach: np.ndarray,
    pressure: np.ndarray,
    G: np.ndarray,
) -> float:
    """LMNN's hinges for the rows from `first`, each against its own run of `candidates`.

    ``reach[i, t]`` is one more than the squared distance to row i's target t. The number of
    impostors inside it goes to ``pressure[i, t]``, and their share of the gradient to `G`.
    """
    loss = 0.0
    squares = np.empty(len(Z))
    inside = np.empty(len(Z), np.intp)
    for row in range(len(starts) - 1):
        i = first + row
        radius = -np.inf
        for t in range(reach.shape[1]):
            radius = max(radius, reach[i, t])
        # Whether a candidate is inside cannot be predicted, so they are sifted without a branch.
        found = 0
        for at in range(starts[row], starts[row + 1]):
            square = _squared(Z, i, candidates[at])
            squares[found], inside[found] = square, candidates[at]
            found += square < radius
        for at in range(found):
            hinges = 0.0
            for t in range(reach.shape[1]):
                excess = reach[i, t] - squares[at]
                active = 1.0 if excess > 0 else 0.0
                loss += max(excess, 0.0)
                pressure[i, t] += active
                hinges += active
            _spread(Z, G, i, inside[at], -hinges)
    return loss
