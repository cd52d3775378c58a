"""A vector of `LANES` floats as a Numba type, for the graphical lasso's short loops.

LLVM's vectoriser leaves a loop of a few dozen values to the scalar remainder, and picks slow
gather instructions. Its vector types avoid both, and compile for any processor.

Vectors have ``+ - * /``, `min` and `max`; ``>`` and ``!=`` give an integer with one bit for
each lane. Arrays are addressed by a flat offset, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from nearwise._core.kernels.jit import F, if_supported, intrinsic, kernel

# Wider vectors do more in each instruction, and waste more on padding a small working set.
LANES = 16
# The side of the squares that are gathered and transposed. Their addresses fit in the registers.
TILE = 8
# The flags that assume finite values are left out, because a start that is not positive definite
# overflows, and the solver must see that.
FAST_MATH = {"reassoc", "contract", "nsz"}
_INT = ir.IntType(32)


def step(function: F) -> F:
    """Compile a part of a kernel, to be inlined in it and never called from Python."""
    # It allocates nothing, so it can do without reference counts (`_nrt`), which are atomic and
    # slow. Leaving out the wrappers for Python and C shortens the compilation.
    options = if_supported(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return kernel(fastmath=FAST_MATH, forceinline=True, **options)(function)


class SimdVector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"SimdVector({dtype})")


@register_model(SimdVector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SimdVector) -> None:
        scalar = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(scalar, LANES))


def _address(context: Any, builder: Any, signature: Any, args: Any, position: int = 0) -> Any:
    """The address in the array at `position`, at the flat offset that follows it."""
    array = context.make_array(signature.args[position])(context, builder, args[position])
    return builder.gep(array.data, [args[position + 1]])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def _store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(order))(order))


def _bits(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    mask = builder.fcmp_ordered(comparison, a, b)
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _define(function: Any, generate: Callable[..., Any], result: Any = None) -> None:
    """Give a Python operator or builtin of two arguments its meaning for vectors."""
    type_callable(function)(
        lambda _: lambda a, b: (result or a) if isinstance(a, SimdVector) and a == b else None
    )
    lower_builtin(function, SimdVector, SimdVector)(
        lambda _, builder, __, args: generate(builder, *args)
    )


_define(operator.add, lambda builder, a, b: builder.fadd(a, b))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: _bits(builder, ">", a, b), types.int64)
_define(operator.ne, lambda builder, a, b: _bits(builder, "!=", a, b), types.int64)
_define(max, _larger)
_define(min, _smaller)


@intrinsic
def magnitude(typing: Any, vector: Any) -> Any:
    """The absolute values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.fabs.v{LANES}f{vector.dtype.bitwidth}"
        function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind]))
        return builder.call(function, args)

    return vector(vector), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """`value` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.VectorType(args[0].type, LANES)(None), args[0], _INT(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return SimdVector(value)(value), generate


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """``array.flat[at:at + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return _load(builder, _address(context, builder, signature, args), vector)

    return SimdVector(array.dtype)(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """``array.flat[at:at + LANES] = vector``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _store(builder, _address(context, builder, signature, args), args[2])

    return types.void(array, types.intp, SimdVector(array.dtype)), generate


@intrinsic
def tile_of(typing: Any, array: Any, at: Any) -> Any:
    """``tuple(array[at:at + TILE])``. A loop holds a tuple in registers, and rereads an array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _address(context, builder, signature, args)
        values = [builder.load(builder.gep(start, [_INT(i)])) for i in range(TILE)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(array.dtype, TILE)(array, types.intp), generate


@intrinsic
def gather(typing: Any, source: Any, at: Any, offsets: Any, target: Any, to: Any) -> Any:
    """``target.flat[to:to + TILE] = source.flat[at + offsets]``, for a tuple of `offsets`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _address(context, builder, signature, args)
        vector = ir.VectorType(context.get_value_type(source.dtype), TILE)(None)
        for lane in range(TILE):
            value = builder.load(builder.gep(start, [builder.extract_value(args[2], lane)]))
            vector = builder.insert_element(vector, value, _INT(lane))
        _store(builder, _address(context, builder, signature, args, 3), vector)

    return types.void(source, types.intp, offsets, target, types.intp), generate


@intrinsic
def mirror(typing: Any, array: Any, source: Any, target: Any, stride: Any) -> Any:
    """Copy the square of side `TILE` at the offset `source`, transposed, to the offset `target`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, four = (
            _address(context, builder, signature, args),
            context.get_value_type(array.dtype),
        )
        four = ir.VectorType(four, 4)
        rows = [builder.gep(start, [builder.mul(args[3], args[3].type(i))]) for i in range(TILE)]
        shift = builder.sub(args[2], args[1])
        # Shuffles across the halves of a register are slow. So each half is loaded where it
        # belongs, and two rounds of interleaving then transpose the halves as 4 × 4 squares.
        low = [0, 8, 1, 9, 4, 12, 5, 13]
        for first in (0, 4):
            parts = [_load(builder, builder.gep(row, [_INT(first)]), four) for row in rows]
            joined = [_shuffle(builder, parts[i], parts[i + 4], [*range(8)]) for i in range(4)]
            for _ in range(2):
                joined = [
                    _shuffle(builder, joined[i], joined[i + 2], [lane + up for lane in low])
                    for i in (0, 1)
                    for up in (0, 2)
                ]
            for row, vector in zip(rows[first:], joined, strict=False):
                _store(builder, builder.gep(row, [shift]), vector)

    return types.void(array, types.intp, types.intp, types.intp), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start fetching ``array.flat[at]`` into the cache. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), generate


@intrinsic
def where(typing: Any, bits: Any, a: Any, b: Any) -> Any:
    """The lanes of `a` whose bits are set, and otherwise those of `b`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.trunc(args[0], ir.IntType(LANES))
        return builder.select(builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES)), *args[1:])

    return a(types.int64, a, a), generate


def _reduction(merge: Callable[..., Any]) -> Any:
    def reduce(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rest = args[0]
            while half := rest.type.count // 2:
                halves = [list(range(start, start + half)) for start in (0, half)]
                rest = merge(builder, *(_shuffle(builder, rest, rest, part) for part in halves))
            return builder.extract_element(rest, _INT(0))

        return vector.dtype(vector), generate

    return intrinsic(reduce)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
least = _reduction(_smaller)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate
