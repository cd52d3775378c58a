"""Rows packed as int16, which take half the time of float32 both to read and to multiply.

Each row is a multiple of its own step, which follows from its squared length. The rows lie in
panels of shape (pairs of features, `PANEL`, 2), so that a product reads memory in order, and so
that one instruction can multiply a pair of features and add the results.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearwise._core.exact import PANEL, STEPS
from nearwise._core.kernels.jit import intrinsic, kernel

_GROUP = 6  # The sums of so many queries with a panel fit in the registers of most processors.


@kernel(inline="always")
def _step(norm: float) -> np.float32:
    return np.sqrt(norm + np.float32(1e-30)) * np.float32(1 / STEPS)


@kernel
def pack(rows: np.ndarray, norms: np.ndarray, panels: np.ndarray) -> None:
    """Round float32 rows into `panels`. A row whose squared length is NaN is left out."""
    size = panels.shape[2]
    for j in range(len(rows)):
        if not np.isnan(norms[j]):
            per_unit, p, lane = 1 / np.float64(_step(norms[j])), j // size, j % size
            for f in range(rows.shape[1]):
                panels[p, f // 2, lane, f % 2] = np.rint(rows[j, f] * per_unit)


def _panel_product(count: int) -> Any:
    """A loop that writes the products of `count` queries from `i` with the rows of panel `p`.

    Numba cannot keep the sums in registers, so the loop is written in LLVM's vector operations.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        queries, query_steps, panels, steps, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:5], args[:5], strict=True)
        )
        (i, p), index = args[5:], args[5].type
        pairs, width = builder.extract_value(panels.shape, 1), builder.extract_value(out.shape, 1)
        integers, floats = (ir.VectorType(each, PANEL) for each in (ir.IntType(32), ir.FloatType()))
        shorts = ir.VectorType(ir.IntType(16), 2 * PANEL)

        def at(array: Any, kind: Any, row: Any, length: Any, column: Any) -> Any:
            """The address of an entry, where the array is taken as a matrix of this kind."""
            start = builder.bitcast(array.data, kind.as_pointer())
            return builder.gep(start, [builder.add(builder.mul(row, length), column)])

        def lanes(vector: Any, chosen: Any) -> Any:
            return builder.shuffle_vector(vector, vector, integers(list(chosen)))

        def spread(value: Any) -> Any:
            empty = ir.VectorType(value.type, PANEL)(ir.Undefined)
            return lanes(builder.insert_element(empty, value, index(0)), [0] * PANEL)

        def widened(vector: Any) -> Any:
            return builder.sext(vector, ir.VectorType(ir.IntType(32), 2 * PANEL))

        rows = [builder.add(i, index(q)) for q in range(count)]
        sums = [cgutils.alloca_once_value(builder, integers(None)) for _ in rows]
        with cgutils.for_range(builder, pairs) as loop:
            panel = widened(builder.load(at(panels, shorts, p, pairs, loop.index), align=2))
            for row, total in zip(rows, sums, strict=True):
                pair = builder.load(at(queries, ir.IntType(32), row, pairs, loop.index), align=2)
                terms = builder.mul(panel, widened(builder.bitcast(spread(pair), shorts)))
                even, odd = (lanes(terms, range(first, 2 * PANEL, 2)) for first in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        row_steps = builder.load(at(steps, floats, p, index(1), index(0)), align=4)
        for row, total in zip(rows, sums, strict=True):
            step = spread(builder.load(builder.gep(query_steps.data, [row])))
            values = builder.fmul(builder.sitofp(builder.load(total), floats), row_steps)
            place = at(out, floats, row, builder.sdiv(width, index(PANEL)), p)
            builder.store(builder.fmul(values, step), place, align=4)

    @intrinsic
    def product(
        _: Any, queries: Any, query_steps: Any, panels: Any, steps: Any, out: Any, i: Any, p: Any
    ) -> Any:
        arrays = queries, query_steps, panels, steps, out
        return types.void(*arrays, types.intp, types.intp), generate

    return product


_of_group, _of_one = _panel_product(_GROUP), _panel_product(1)


@kernel
def multiply(
    queries: np.ndarray, query_norms: np.ndarray, panels: np.ndarray, norms: np.ndarray
) -> np.ndarray:
    """−2 times each query's product with each row, and zeros up to the end of the last panel.

    The queries are packed in panels of one row. Both sides come with their squared lengths.
    """
    n, width = len(queries), len(panels) * PANEL
    query_steps, steps = np.empty(n, np.float32), np.zeros(width, np.float32)
    for i in range(n):
        query_steps[i] = -2 * _step(query_norms[i])
    for j in range(len(norms)):
        steps[j] = _step(norms[j])
    out, grouped = np.empty((n, width), np.float32), n - n % _GROUP
    for i in range(0, grouped, _GROUP):
        for p in range(len(panels)):
            _of_group(queries, query_steps, panels, steps, out, i, p)
    for p in range(len(panels)):
        for i in range(grouped, n):
            _of_one(queries, query_steps, panels, steps, out, i, p)
    return out
