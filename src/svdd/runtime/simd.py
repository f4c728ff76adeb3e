"""Vectors of float64 for compiled loops.

numba vectorises only the simplest loops: not a search for a minimum, nor a sum that should stay
in registers. This module gives it LLVM's portable vector type, which becomes AVX, NEON or plain
scalar code to suit the processor. Vectors take ``+ - * /`` and ``< >``, with each other and with
scalars. Widths must be compile-time constants. The names below work in compiled code alone.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
DOUBLE = ir.DoubleType()

# Adding this to a float rounds it to an integer k and leaves k + 1023 in the lowest bits.
ROUNDER = 1.5 * 2.0**52 + 1023.0


class VectorType(types.Type):
    """numba's type for ``width`` floats, or for the booleans that comparing them gives."""

    def __init__(self, width: int, boolean: bool = False) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.IntType(1) if boolean else DOUBLE, width)
        super().__init__(name=f"Vector({width}, {boolean})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.VectorType(DOUBLE, width)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)(None))


def _define(operation: Any, emit: Callable[..., Any], boolean: bool = False) -> None:
    """Teach numba a binary operator on a vector and a vector or a float."""

    def result_type(left: Any, right: Any) -> VectorType | None:
        widths = [side.width for side in (left, right) if isinstance(side, VectorType)]
        return VectorType(widths[0], boolean) if widths else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = signature.return_type.width
        return emit(builder, *(_broadcast(builder, value, width) for value in arguments))

    type_callable(operation)(lambda context: result_type)
    for sides in (VectorType, VectorType), (VectorType, types.float64), (types.float64, VectorType):
        lower_builtin(operation, *sides)(lower)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), boolean=True)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), boolean=True)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """Point at ``array[index]``, checking the vector's last lane when bounds checks are on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, arguments[1]) if is_tuple else [arguments[1]]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(vector.width - 1))]
        for position, size in zip(last, cgutils.unpack_tuple(builder, array.shape), strict=True):
            cgutils.do_boundscheck(context, builder, position, size)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, vector.llvm.as_pointer())


def _call_llvm(builder: Any, name: str, result: Any, vector: Any) -> Any:
    declared = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(result, [vector.type]), f"{name}.v{vector.type.count}f64"
    )
    return builder.call(declared, [vector], fastmath=["nnan"])


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """``load(array, index, width)``: the values from ``array[index]`` on, along the last axis."""
    vector = VectorType(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=8)

    return vector(array, index, width), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """``store(array, index, vector)``: the reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector)
        builder.store(arguments[2], address, align=8)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def full(typing: Any, value: Any, width: Any) -> Any:
    """``full(value, width)``: one value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], width.literal_value)

    return VectorType(width.literal_value)(types.float64, width), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``where(mask, chosen, otherwise)``, as in NumPy."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (_broadcast(builder, value, mask.width) for value in arguments[1:])
        return builder.select(arguments[0], *sides)

    return VectorType(mask.width)(mask, chosen, otherwise), emit


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest value in a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm(builder, "llvm.vector.reduce.fmax", DOUBLE, arguments[0])

    return types.float64(vector), emit


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_llvm(builder, "llvm.sqrt", vector.llvm, arguments[0])

    return vector(vector), emit


@intrinsic
def power_of_two(typing: Any, rounded: Any) -> Any:
    """``2**k`` from ``k + ROUNDER``, by shifting the lowest bits into the exponent field."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), rounded.width)
        bits = builder.bitcast(arguments[0], integers)
        return builder.bitcast(builder.shl(bits, integers([52] * rounded.width)), rounded.llvm)

    return rounded(rounded), emit
