"""Dot products of sparse rows: of given pairs, and with the rows that share a rare column.

The callers make all arrays, since Numba takes longer to compile that than the loops.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearwise._core.kernels.jit import if_supported, intrinsic, kernel

CSR = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's indptr, indices and data.

_AHEAD = 8  # How many turns early a row is sent for. With more, it may leave the cache again.
_VALUES_A_LINE = 16  # The lines of a cache have 64 bytes.
_PLAIN = if_supported(_nrt=False, no_cfunc_wrapper=True)  # What is left out need not be compiled.


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Have the processor fetch an array's value at a flat `place`, and do not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(values, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # To be read, soon, and as data.
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return types.none(array, types.intp), generate


@kernel(fastmath={"reassoc"}, **_PLAIN)
def paired_dots(
    a: CSR, b: CSR, i: np.ndarray, j: np.ndarray, spread: np.ndarray, dots: np.ndarray
) -> None:
    """Write the dot product of ``a[i[p]]`` and ``b[j[p]]`` for each p. A sorted `i` is quicker.

    `spread` has a zero for each column.
    """
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = a, b
    for p in range(len(i)):
        if p + 2 * _AHEAD < len(j):
            prefetch(b_starts, j[p + 2 * _AHEAD])
            for u in range(b_starts[j[p + _AHEAD]], b_starts[j[p + _AHEAD] + 1], _VALUES_A_LINE):
                prefetch(b_columns, u)
                prefetch(b_values, u)
        if p == 0 or i[p] != i[p - 1]:
            for v in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[v]] = a_values[v]
        total = np.float32(0)
        for v in range(b_starts[j[p]], b_starts[j[p] + 1]):
            total += spread[b_columns[v]] * b_values[v]
        dots[p] = total
        if p + 1 == len(i) or i[p] != i[p + 1]:
            for v in range(a_starts[i[p]], a_starts[i[p] + 1]):
                spread[a_columns[v]] = 0


@kernel(**_PLAIN)
def read_postings(
    queries: CSR,
    postings: CSR,
    scores: np.ndarray,
    touched: np.ndarray,
    found: np.ndarray,
    best: np.ndarray,
) -> None:
    """Write each query's best rows by the dot product over its first columns, and those products.

    `postings` lists each column's rows, and `scores` has a zero for each row. A query reads fewer
    entries than `touched` has places.
    """
    (starts, columns, values), (list_starts, rows, weights) = queries, postings
    last = found.shape[1] - 1
    for q in range(len(found)):
        count, unspent = 0, len(touched) - 1
        for v in range(starts[q], starts[q + 1]):
            if v + 2 * _AHEAD < len(columns):
                prefetch(list_starts, columns[v + 2 * _AHEAD])
                prefetch(rows, list_starts[columns[v + _AHEAD]])
                prefetch(weights, list_starts[columns[v + _AHEAD]])
            first, end = list_starts[columns[v]], list_starts[columns[v] + 1]
            unspent = unspent - end + first
            if unspent < 0:
                break
            for u in range(first, end):
                row = rows[u]
                touched[count] = row
                count += scores[row] == 0
                scores[row] += values[v] * weights[u]
        for place in range(count):
            row = touched[place]
            score, scores[row] = scores[row], 0
            if score > best[q, last]:
                at = last
                while at > 0 and best[q, at - 1] < score:
                    best[q, at], found[q, at] = best[q, at - 1], found[q, at - 1]
                    at -= 1
                best[q, at], found[q, at] = score, row
