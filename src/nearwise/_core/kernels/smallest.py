"""The loops of the exact search: shortlisting by bounds in float32, and ranking in float64.

`allowed` marks the entries of a tile that may be chosen. It has a row for each query, or one row
for all of them. An entry's bounds are its product plus its column's squared length, less or more
the share `error` of that. Columns beyond the squared lengths are padding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearwise._core.kernels.jit import intrinsic, kernel

_RUN = 32


@intrinsic
def _passing_bits(
    context: Any, row: Any, norms: Any, wanted: Any, first: Any, limit: Any, low: Any
) -> Any:
    """For `_RUN` entries from `first`, the bits of ``wanted & ~(row + low * norms > limit)``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def load(position: int, element: Any) -> Any:
            array = context.make_array(signature.args[position])(context, builder, args[position])
            vector = ir.VectorType(element, _RUN).as_pointer()
            return builder.load(
                builder.bitcast(builder.gep(array.data, [args[3]]), vector), align=1
            )

        def spread(value: Any) -> Any:
            one = builder.insert_element(products, value, word(0))
            return builder.shuffle_vector(one, one, ir.VectorType(word, _RUN)([0] * _RUN))

        products, lengths = load(0, ir.FloatType()), load(1, ir.FloatType())
        flags, word = load(2, ir.IntType(8)), ir.IntType(_RUN)
        values = builder.fadd(products, builder.fmul(spread(args[5]), lengths))
        passing = builder.and_(
            builder.fcmp_unordered("<=", values, spread(args[4])),
            builder.icmp_unsigned("!=", flags, flags.type([0] * _RUN)),
        )
        return builder.zext(builder.bitcast(passing, word), ir.IntType(64))

    return types.int64(row, norms, wanted, types.intp, types.float32, types.float32), generate


@intrinsic
def _lowest_bit(context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@kernel
def seed_bounds(
    tile: np.ndarray, norms: np.ndarray, error: float, allowed: np.ndarray, bounds: np.ndarray
) -> None:
    """Deal each row's upper bounds out to the cells of `bounds`, which keep their least."""
    width, groups, high = len(norms), bounds.shape[1], np.float32(1 + error)
    for i in range(tile.shape[0]):
        row, wanted, least = tile[i], allowed[i % len(allowed)], bounds[i]
        for first in range(0, width, groups):
            for group in range(np.uint64(min(groups, width - first))):
                j = np.uint64(first) + group
                value = row[j] + high * norms[j]
                least[group] = value if wanted[j] & (value < least[group]) else least[group]


@kernel
def shortlist(
    tile: np.ndarray,
    norms: np.ndarray,
    error: float,
    allowed: np.ndarray,
    start: int,
    limits: np.ndarray,
    bounds: np.ndarray,
    pairs: np.ndarray,
    floors: np.ndarray,
) -> int:
    """List the entries whose lower bound is not above their row's limit, and count them.

    Their places go to `pairs`, with columns counted from `start`, and those bounds to `floors`.
    A NaN passes every limit. Only a listed entry can lower a cell of `bounds` that matters.
    """
    count, width, groups = 0, len(norms), np.uint32(bounds.shape[1])
    low, high = np.float32(1 - error), np.float32(1 + error)
    for i in range(tile.shape[0]):
        row, wanted, limit = tile[i], allowed[i % len(allowed)], limits[i]
        for first in range(0, width, _RUN):
            if first + _RUN <= width:
                bits = _passing_bits(row, norms, wanted, first, limit, low)
            else:
                bits = 0
                for j in range(first, width):
                    bits |= (wanted[j] and not row[j] + low * norms[j] > limit) << (j - first)
            while bits:
                j = first + _lowest_bit(bits)
                bits &= bits - 1
                pairs[count, 0], pairs[count, 1] = i, start + j
                floors[count] = row[j] + low * norms[j]
                count += 1
                group, ceiling = np.uint32(start + j) % groups, row[j] + high * norms[j]
                bounds[i, group] = ceiling if ceiling < bounds[i, group] else bounds[i, group]
    return count


@kernel
def squared_differences(queries: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The squared distance of each (query, row) pair, summed in float64.

    The order of the sum is fixed, so that `exact._summed_squares` can give the same bits. Four
    running totals keep the processor busy.
    """
    squared, d = np.empty(len(pairs)), queries.shape[1]
    for at in range(len(pairs)):
        query, row = queries[pairs[at, 0]], rows[pairs[at, 1]]
        a = b = c = e = 0.0
        for group in range(d // 4):
            j = 4 * group
            a += (query[j] - row[j]) ** 2
            b += (query[j + 1] - row[j + 1]) ** 2
            c += (query[j + 2] - row[j + 2]) ** 2
            e += (query[j + 3] - row[j + 3]) ** 2
        total = a + b + c + e
        for j in range(d - d % 4, d):
            total += (query[j] - row[j]) ** 2
        squared[at] = total
    return squared


@kernel(inline="always")
def _is_after(value: float, index: int, other: float, other_index: int) -> Any:
    """Whether an entry ranks after another. Read as unsigned, an absent one's −1 comes last."""
    return (value > other) | ((value == other) & (np.uint64(index) > np.uint64(other_index)))


@kernel
def _replace_top(
    values: np.ndarray, indices: np.ndarray, size: int, value: float, index: int
) -> None:
    """Put an entry in the place of the worst one, in the heap of the first `size` entries."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += _is_after(values[child + 1], indices[child + 1], values[child], indices[child])
        if not _is_after(values[child], indices[child], value, index):
            break
        values[place], indices[place] = values[child], indices[child]
        place = child
    values[place], indices[place] = value, index


@kernel
def keep_smallest(
    pairs: np.ndarray, squared: np.ndarray, values: np.ndarray, indices: np.ndarray, sort: bool
) -> None:
    """Offer each pair to its query's heap, whose worst entry is first. `sort` ends the heaps."""
    k = values.shape[1]
    for at in range(len(pairs)):
        i, j = pairs[at, 0], pairs[at, 1]
        if _is_after(values[i, 0], indices[i, 0], squared[at], j):
            _replace_top(values[i], indices[i], k, squared[at], j)
    for i in range(len(values) if sort else 0):
        for last in range(k - 1, 0, -1):
            value, index = values[i, last], indices[i, last]
            values[i, last], indices[i, last] = values[i, 0], indices[i, 0]
            _replace_top(values[i], indices[i], last, value, index)
