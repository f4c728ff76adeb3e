"""Vectors of float32 or float64 for compiled loops.

numba vectorises only the simplest loops: not a search for a minimum, nor a sum that should stay
in registers. This module gives it LLVM's portable vector type, which becomes AVX, NEON or plain
scalar code to suit the processor. Each number in a vector is a *lane*. Vectors take ``+ - * /``
and ``< >``, with each other and with scalars. Their size is a constant number of bytes, so one
loop serves both precisions.

An ``@intrinsic`` works in compiled code alone. Its Python body runs while numba compiles a call:
it gets the *types* of the arguments, and returns the call's signature and a function that emits
the instructions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext as Context
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from svdd.runtime.jit import allocator

type Vector = Any  # it has no Python class
type Builder = ir.IRBuilder
type Values = Sequence[ir.Value]
type Typed = tuple[Signature, Callable[[Context, Builder, Signature, Values], ir.Value]]

FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()

if "+avx512f" in FEATURES:
    REGISTER_BYTES = 64
elif "+avx" in FEATURES or "+neon" in FEATURES:  # NEON's have 16 bytes, but are twice as many
    REGISTER_BYTES = 32
else:
    REGISTER_BYTES = 16

CACHE_LINE_BYTES = 64


@allocator
def aligned_empty(size: int, dtype: DTypeLike) -> np.ndarray:
    """An unfilled array that starts on a cache line, so that no load of a vector straddles two."""
    space = np.empty(size + CACHE_LINE_BYTES, dtype)
    bytes_to_skip = -np.intp(space.ctypes.data) % CACHE_LINE_BYTES
    start = bytes_to_skip // space.itemsize
    return space[start : start + size]


# The type


class VectorType(types.Type):
    """numba's type for ``width`` floats, or for the booleans that comparing them gives."""

    def __init__(self, element: types.Float, width: int, boolean: bool = False) -> None:
        self.element = element
        self.width = width
        if boolean:
            lane = ir.IntType(1)
        elif element.bitwidth == 32:
            lane = ir.FloatType()
        else:
            lane = ir.DoubleType()
        self.llvm = ir.VectorType(lane, width)
        super().__init__(name=f"Vector({element}, {width}, {boolean})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    """Tells numba to hold a vector as LLVM's own."""

    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _vector_of(element: types.Float, n_bytes: types.IntegerLiteral) -> VectorType:
    n_bits = 8 * n_bytes.literal_value
    return VectorType(element, n_bits // element.bitwidth)


def _broadcast(
    context: Context, builder: Builder, value: ir.Value, kind: types.Type, like: VectorType
) -> ir.Value:
    """A scalar of this ``kind``, in every lane. A vector stays as it is."""
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, like.element)
    empty = ir.VectorType(scalar.type, like.width)(ir.Undefined)
    in_first_lane = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    all_from_first_lane = ir.VectorType(ir.IntType(32), like.width)(None)
    return builder.shuffle_vector(in_first_lane, empty, all_from_first_lane)


def _broadcast_all(context: Context, builder: Builder, call: Signature, values: Values) -> Values:
    return [
        _broadcast(context, builder, value, kind, call.return_type)
        for value, kind in zip(values, call.args, strict=True)
    ]


# Operators


def _define_operator(
    operation: Callable[..., object], instruction: Callable[..., ir.Value], boolean: bool = False
) -> None:
    """Teach numba a binary operator on two vectors, or on a vector and a float."""

    def result_type(left: types.Type, right: types.Type) -> VectorType | None:
        for side in left, right:
            if isinstance(side, VectorType):
                return VectorType(side.element, side.width, boolean)
        return None  # numba's own rules apply

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return instruction(builder, *_broadcast_all(context, builder, call, values))

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, VectorType, VectorType)(emit)
    lower_builtin(operation, VectorType, types.Float)(emit)
    lower_builtin(operation, types.Float, VectorType)(emit)


# "contract" lets LLVM fuse a multiplication with an addition.
_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define_operator(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), boolean=True)
_define_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), boolean=True)


# Reading and writing


def _address(
    context: Context, builder: Builder, call: Signature, values: Values, vector: VectorType
) -> ir.Value:
    """Point at a vector at ``array[index]``, which are the first two arguments of a call."""
    array_type, index_type = call.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        index = cgutils.unpack_tuple(builder, values[1])
    else:
        index = [values[1]]
    if context.enable_boundscheck:
        last_lane = builder.add(index[-1], index[-1].type(vector.width - 1))
        shape = cgutils.unpack_tuple(builder, array.shape)
        for position, size in zip([*index[:-1], last_lane], shape, strict=True):
            cgutils.do_boundscheck(context, builder, position, size)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, vector.llvm.as_pointer())


ALIGNMENT_BYTES = 4  # all that LLVM may assume of an address, as a vector may start at any float


@intrinsic(prefer_literal=True)
def load(typing: object, array: types.Array, index: types.Type, n_bytes: types.Literal) -> Typed:
    """``load(array, index, n_bytes)``: the values from ``array[index]`` on, along the last axis."""
    vector = _vector_of(array.dtype, n_bytes)

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        address = _address(context, builder, call, values, vector)
        return builder.load(address, align=ALIGNMENT_BYTES)

    return vector(array, index, n_bytes), emit


@intrinsic
def store(typing: object, array: types.Array, index: types.Type, vector: VectorType) -> Typed:
    """``store(array, index, vector)``: the reverse of `load`, widening to the array's type."""
    stored = VectorType(array.dtype, vector.width)

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> None:
        value = values[2]
        if stored != vector:
            value = builder.fpext(value, stored.llvm)
        address = _address(context, builder, call, values, stored)
        builder.store(value, address, align=ALIGNMENT_BYTES)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def full(typing: object, value: types.Float, n_bytes: types.Literal) -> Typed:
    """``full(value, n_bytes)``: one value, of its own precision, in every lane."""
    vector = _vector_of(types.unliteral(value), n_bytes)

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return _broadcast(context, builder, values[0], value, vector)

    return vector(value, n_bytes), emit


# Functions of vectors


@intrinsic
def where(typing: object, mask: VectorType, chosen: types.Type, otherwise: types.Type) -> Typed:
    """``where(mask, chosen, otherwise)``, as in NumPy."""
    vector = VectorType(mask.element, mask.width)

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return builder.select(*_broadcast_all(context, builder, call, values))

    return vector(mask, chosen, otherwise), emit


@intrinsic
def any_lane(typing: object, mask: VectorType) -> Typed:
    """Whether a comparison holds in any lane."""
    integer = ir.IntType(mask.width)  # with one bit for each lane

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        bits = builder.bitcast(values[0], integer)
        return builder.icmp_unsigned("!=", bits, integer(0))

    return types.boolean(mask), emit


def _call_llvm(
    builder: Builder, name: str, result: ir.Type, arguments: Values, flag: str
) -> ir.Value:
    """Call one of LLVM's own functions, with a fast-math flag. The last argument is a vector."""
    vector = arguments[-1].type
    full_name = f"{name}.v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, arguments, fastmath=[flag])


@intrinsic
def largest(typing: object, vector: VectorType) -> Typed:
    """The largest value in a vector, which must hold no NaN."""

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return _call_llvm(builder, "llvm.vector.reduce.fmax", vector.llvm.element, values, "nnan")

    return vector.element(vector), emit


@intrinsic
def lane_sum(typing: object, vector: VectorType) -> Typed:
    """The sum of a vector's values, added in a tree."""
    scalar = vector.llvm.element

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        start = scalar(-0.0)  # adding it changes nothing at all, so LLVM leaves it out
        return _call_llvm(builder, "llvm.vector.reduce.fadd", scalar, [start, *values], "reassoc")

    return vector.element(vector), emit


@intrinsic
def sqrt(typing: object, vector: VectorType) -> Typed:
    """The square root of each lane."""

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return _call_llvm(builder, "llvm.sqrt", vector.llvm, values, "nnan")

    return vector(vector), emit


@intrinsic
def is_single(typing: object, floats: VectorType | types.Array) -> Typed:
    """Whether a vector or an array holds float32. It is a constant, so a test of it is free."""
    element = floats.element if isinstance(floats, VectorType) else floats.dtype

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        return ir.IntType(1)(int(element.bitwidth == 32))

    return types.boolean(floats), emit


# A float near 1.5 * 2**23 (or 2**52) has no bits left for a fraction. So adding one of these to a
# float rounds it to an integer k, and the sum's lowest bits are k plus the exponent's bias.
ROUNDER_32 = 1.5 * 2.0**23 + 127.0
ROUNDER_64 = 1.5 * 2.0**52 + 1023.0


@intrinsic
def power_of_two(typing: object, rounded: VectorType) -> Typed:
    """``2**k`` from ``k + ROUNDER``, by shifting the lowest bits into the exponent field."""
    n_bits = rounded.element.bitwidth
    integers = ir.VectorType(ir.IntType(n_bits), rounded.width)
    n_fraction_bits = 23 if n_bits == 32 else 52

    def emit(context: Context, builder: Builder, call: Signature, values: Values) -> ir.Value:
        bits = builder.bitcast(values[0], integers)
        shifted = builder.shl(bits, integers([n_fraction_bits] * rounded.width))
        return builder.bitcast(shifted, rounded.llvm)

    return rounded(rounded), emit
