"""The search for LMNN's impostors: which entries of a matrix product are negative.

With few features, BLAS spends its time writing the product, not computing it. Here a tile of it
lives in vector registers, and only one bit of each entry is written.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearwise._core.kernels.jit import intrinsic, kernel

TILE_ROWS = 4
TILE_COLUMNS = 32  # The bits of one word.


@intrinsic
def _sign_bits(typing_context: Any, left: Any, panels: Any, row: Any, panel: Any) -> Any:
    """For `TILE_ROWS` rows from `row`, the bits of ``left[row] @ panels[panel] < 0``."""
    words = types.UniTuple(types.int64, TILE_ROWS)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = context.make_array(left)(context, builder, args[0])
        columns = context.make_array(panels)(context, builder, args[1])
        depth, lane = builder.extract_value(rows.shape, 1), ir.IntType(32)
        vector = ir.VectorType(context.get_value_type(left.dtype), TILE_COLUMNS)
        zero = vector([0.0] * TILE_COLUMNS)
        everywhere = ir.VectorType(lane, TILE_COLUMNS)([0] * TILE_COLUMNS)
        a = builder.gep(rows.data, [builder.mul(args[2], depth)])
        b = builder.bitcast(columns.data, vector.as_pointer())
        b = builder.gep(b, [builder.mul(args[3], depth)])
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(TILE_ROWS)]
        with cgutils.for_range(builder, depth) as loop:
            column = builder.load(builder.gep(b, [loop.index]), align=4)
            for i, total in enumerate(sums):
                at = builder.add(builder.mul(depth, depth.type(i)), loop.index)
                first = builder.insert_element(zero, builder.load(builder.gep(a, [at])), lane(0))
                factor = builder.shuffle_vector(first, zero, everywhere)
                term = builder.fmul(factor, column, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        signs = [builder.fcmp_ordered("<", builder.load(total), zero) for total in sums]
        bits = [builder.zext(builder.bitcast(sign, lane), ir.IntType(64)) for sign in signs]
        return context.make_tuple(builder, words, bits)

    return words(left, panels, types.intp, types.intp), generate


@intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def mark_negative(left: np.ndarray, panels: np.ndarray, own: np.ndarray, words: np.ndarray) -> int:
    """Set the bits of `words` where the product is negative, and count them.

    `panels` holds the right factor's columns, `TILE_COLUMNS` at a time. Row i passes over the
    columns from ``own[i, 0]`` to ``own[i, 1]``, which never decrease with i.
    """
    count = 0
    for panel in range(len(panels)):
        first = panel * TILE_COLUMNS
        for row in range(0, len(left), TILE_ROWS):
            last = row + TILE_ROWS - 1
            if own[last, 0] <= first and first + TILE_COLUMNS <= own[row, 1]:
                continue
            bits = _sign_bits(left, panels, row, panel)
            if bits[0] | bits[1] | bits[2] | bits[3] == 0:
                continue
            for i in range(TILE_ROWS):
                begin = min(max(own[row + i, 0] - first, 0), TILE_COLUMNS)
                end = min(max(own[row + i, 1] - first, 0), TILE_COLUMNS)
                word = bits[i] & ~((1 << end) - (1 << begin))
                words[row + i, panel] = word
                count += _count_bits(word)
    return count


@kernel
def list_marked(words: np.ndarray, starts: np.ndarray, columns: np.ndarray) -> None:
    """The set bits of each row of `words`, in compressed-row form."""
    count = 0
    for row in range(len(starts) - 1):
        for panel in range(words.shape[1]):
            word = np.int64(words[row, panel])
            while word:
                lowest = word & -word
                columns[count] = panel * TILE_COLUMNS + _count_bits(lowest - 1)
                count += 1
                word ^= lowest
        starts[row + 1] = count
