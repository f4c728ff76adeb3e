"""Vectors of float32 or float64 for compiled loops.

numba vectorises only the simplest loops: not a search for a minimum, nor a sum that should stay
in registers. This module gives it LLVM's portable vector type, which becomes AVX, NEON or plain
scalar code to suit the processor. Vectors take ``+ - * /`` and ``< >``, with each other and with
scalars. Their size is a constant number of bytes, so one loop serves both precisions. The
functions below work in compiled code alone.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext as Context
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any  # it has no Python class
type Values = Sequence[ir.Value]
# What an intrinsic returns: its signature, and the function that writes its instructions.
type Typed = tuple[Signature, Callable[[Context, ir.IRBuilder, Signature, Values], ir.Value]]

FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()
_is_wide = "+avx" in FEATURES or "+neon" in FEATURES  # NEON's are narrow, but twice as many
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if _is_wide else 16

# Adding this to a float rounds it to an integer k, and leaves k's exponent field in its low bits.
ROUNDER_32, ROUNDER_64 = 1.5 * 2.0**23 + 127.0, 1.5 * 2.0**52 + 1023.0


class VectorType(types.Type):
    """numba's type for ``width`` floats, or for the booleans that comparing them gives."""

    def __init__(self, element: types.Float, width: int, boolean: bool = False) -> None:
        self.element, self.width = element, width
        scalar = ir.FloatType() if element.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(ir.IntType(1) if boolean else scalar, width)
        super().__init__(name=f"Vector({element}, {width}, {boolean})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _filling(element: types.Float, n_bytes: types.IntegerLiteral) -> VectorType:
    return VectorType(element, 8 * n_bytes.literal_value // element.bitwidth)


def _broadcast(
    context: Context, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, to: VectorType
) -> ir.Value:
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, to.element)
    empty = ir.VectorType(scalar.type, to.width)(ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), to.width)(None))


def _broadcast_all(
    context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
) -> Values:
    pairs = zip(values, signature.args, strict=True)
    return [_broadcast(context, builder, *pair, signature.return_type) for pair in pairs]


def _define(
    operation: Callable[..., object], emit: Callable[..., ir.Value], boolean: bool = False
) -> None:
    """Teach numba a binary operator on a vector and a vector or a float."""

    def result_type(left: types.Type, right: types.Type) -> VectorType | None:
        vectors = [side for side in (left, right) if isinstance(side, VectorType)]
        return VectorType(vectors[0].element, vectors[0].width, boolean) if vectors else None

    def lower(context: Context, builder: ir.IRBuilder, call: Signature, values: Values) -> ir.Value:
        return emit(builder, *_broadcast_all(context, builder, call, values))

    type_callable(operation)(lambda context: result_type)
    for sides in (VectorType, VectorType), (VectorType, types.Float), (types.Float, VectorType):
        lower_builtin(operation, *sides)(lower)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), boolean=True)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), boolean=True)


def _address(
    context: Context, builder: ir.IRBuilder, signature: Signature, values: Values, of: VectorType
) -> ir.Value:
    """Point at ``array[index]``, checking the vector's last lane when bounds checks are on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(of.width - 1))]
        for position, size in zip(last, cgutils.unpack_tuple(builder, array.shape), strict=True):
            cgutils.do_boundscheck(context, builder, position, size)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, of.llvm.as_pointer())


def _call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    vector = values[-1].type
    name += f".v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [value.type for value in values])
    declared = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(declared, values, fastmath=["reassoc" if "fadd" in name else "nnan"])


@intrinsic(prefer_literal=True)
def load(typing: object, array: types.Array, index: types.Type, n_bytes: types.Literal) -> Typed:
    """``load(array, index, n_bytes)``: the values from ``array[index]`` on, along the last axis."""
    vector = _filling(array.dtype, n_bytes)
    return vector(array, index, n_bytes), lambda context, builder, signature, values: builder.load(
        _address(context, builder, signature, values, vector), align=4
    )


@intrinsic
def store(typing: object, array: types.Array, index: types.Type, vector: VectorType) -> Typed:
    """``store(array, index, vector)``: the reverse of `load`, widening to the array's type."""
    stored = VectorType(array.dtype, vector.width)

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        value = values[2] if stored == vector else builder.fpext(values[2], stored.llvm)
        builder.store(value, _address(context, builder, signature, values, stored), align=4)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def full(typing: object, value: types.Float, n_bytes: types.Literal) -> Typed:
    """``full(value, n_bytes)``: one value, of its own precision, in every lane."""
    vector = _filling(types.unliteral(value), n_bytes)
    return vector(value, n_bytes), lambda context, builder, signature, values: _broadcast(
        context, builder, values[0], value, vector
    )


@intrinsic
def where(typing: object, mask: VectorType, chosen: types.Type, otherwise: types.Type) -> Typed:
    """``where(mask, chosen, otherwise)``, as in NumPy."""
    vector = VectorType(mask.element, mask.width)
    return vector(mask, chosen, otherwise), lambda context, builder, *call: builder.select(
        *_broadcast_all(context, builder, *call)
    )


@intrinsic
def any_lane(typing: object, mask: VectorType) -> Typed:
    """Whether a comparison holds in any lane."""
    bits = ir.IntType(mask.width)
    return types.boolean(mask), lambda context, builder, signature, values: builder.icmp_unsigned(
        "!=", builder.bitcast(values[0], bits), bits(0)
    )


@intrinsic
def largest(typing: object, vector: VectorType) -> Typed:
    """The largest value in a vector."""
    return vector.element(vector), lambda context, builder, signature, values: _call_llvm(
        builder, "llvm.vector.reduce.fmax", vector.llvm.element, values[0]
    )


@intrinsic
def lane_sum(typing: object, vector: VectorType) -> Typed:
    """The sum of a vector's values, added in a tree."""
    scalar = vector.llvm.element
    return vector.element(vector), lambda context, builder, signature, values: _call_llvm(
        builder, "llvm.vector.reduce.fadd", scalar, scalar(-0.0), values[0]
    )


@intrinsic
def sqrt(typing: object, vector: VectorType) -> Typed:
    """The square root of each lane."""
    return vector(vector), lambda context, builder, signature, values: _call_llvm(
        builder, "llvm.sqrt", vector.llvm, values[0]
    )


@intrinsic
def is_single(typing: object, values: VectorType | types.Array) -> Typed:
    """Whether a vector or an array holds float32. It is a constant, so a test of it is free."""
    element = values.element if isinstance(values, VectorType) else values.dtype
    return types.boolean(values), lambda *call: ir.IntType(1)(int(element.bitwidth == 32))


@intrinsic
def power_of_two(typing: object, rounded: VectorType) -> Typed:
    """``2**k`` from ``k + ROUNDER``, by shifting the lowest bits into the exponent field."""
    integers = ir.VectorType(ir.IntType(rounded.element.bitwidth), rounded.width)
    shift = integers([23 if rounded.element.bitwidth == 32 else 52] * rounded.width)
    return rounded(rounded), lambda context, builder, signature, values: builder.bitcast(
        builder.shl(builder.bitcast(values[0], integers), shift), rounded.llvm
    )
