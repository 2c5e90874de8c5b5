"""Short float32 vectors for Numba.

Numba's own vectoriser does not keep sums in registers. These types map onto LLVM's portable vectors, so
kernels read as ordinary Python and compile for any CPU. The stubs here work only inside compiled code.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .memory import emit_element_pointer
from .target import TARGET

LANES = TARGET.vector_width
# Python's own numbers would turn scalar float32 arithmetic into float64.
ZERO: Any = np.float32(0)
ONE: Any = np.float32(1)

Vector: TypeAlias = Any  # what annotations call a VectorType

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(_FLOAT, numba_type.lanes))


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(indices))(indices))


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, _INT(0))
    return emit_shuffle(builder, single, single, [0] * lanes)


def _emit_vector(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    return emit_splat(builder, context.cast(builder, value, source, types.float32), target.lanes)


def _define_lanewise(function: Any, arity: int, emit: Callable[..., Any]) -> Any:
    """Define `function` on vectors; a number among its arguments stands for that number in every lane."""

    def find_vector(*arguments: Any) -> VectorType | None:
        return next((argument for argument in arguments if isinstance(argument, VectorType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(
            builder, *(_emit_vector(context, builder, *pair, signature.return_type) for pair in pairs)
        )

    typers = {
        1: lambda a: find_vector(a),
        2: lambda a, b: find_vector(a, b),
        3: lambda a, b, c: find_vector(a, b, c),
    }
    type_callable(function)(lambda context: typers[arity])
    lower_builtin(function, VectorType, *[types.Any] * (arity - 1))(lower)
    if arity > 1:
        lower_builtin(function, types.Number, VectorType, *[types.Any] * (arity - 2))(lower)
    return function


def _lanewise(arity: int) -> Callable[[Callable[..., Any]], Callable[..., Vector]]:
    """Decorate an emitter. Kernels call the result without the builder."""
    return lambda emit: _define_lanewise(emit, arity, emit)


def _emit_call(builder: Any, name: str, *values: Any) -> Any:
    value_type = values[0].type
    signature = ir.FunctionType(value_type, [value_type] * len(values))
    symbol = f"llvm.{name}.f32" if value_type == _FLOAT else f"llvm.{name}.v{value_type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), values)


def _make_integers(like: Any, value: int) -> Any:
    return ir.VectorType(_INT, like.type.count)([value] * like.type.count)


def _emit_bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(_INT, vector.type.count))


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _prefix in ("", "i"):
        _define_lanewise(
            getattr(operator, _prefix + _name),
            2,
            lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=["contract"]),
        )


@_lanewise(3)
def multiply_add(builder: Any, a: Vector, b: Vector, c: Vector) -> Vector:
    # LLVM would split the optional fusion of a vector that the CPU lacks.
    return _emit_call(builder, "fma" if TARGET.is_cortex_m else "fmuladd", a, b, c)


def multiply_add_scalars(a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c. Python can call this; compiled code fuses it, in float32."""
    return a * b + c


type_callable(multiply_add_scalars)(lambda context: lambda a, b, c: types.float32)


@lower_builtin(multiply_add_scalars, types.float32, types.float32, types.float32)
def _lower_multiply_add_scalars(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return multiply_add(builder, *values)


@_lanewise(1)
def sqrt(builder: Any, a: Vector) -> Vector:
    return _emit_call(builder, "sqrt", a)


@_lanewise(2)
def maximum(builder: Any, a: Vector, b: Vector) -> Vector:
    """Return the larger value, or b if either is NaN."""
    if TARGET.is_cortex_m:  # one instruction in place of three; it differs only if b is NaN
        return _emit_call(builder, "maxnum", a, b)
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_lanewise(2)
def minimum(builder: Any, a: Vector, b: Vector) -> Vector:
    """Return the smaller value, or b if either is NaN."""
    if TARGET.is_cortex_m:
        return _emit_call(builder, "minnum", a, b)
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_lanewise(1)
def convert_bits(builder: Any, a: Vector) -> Vector:
    """Return the bit pattern of a, read as an int32."""
    return builder.sitofp(_emit_bits(builder, a), a.type)


@_lanewise(1)
def get_exponent(builder: Any, a: Vector) -> Vector:
    """Return floor(log2(a)) of a positive number."""
    biased = builder.lshr(_emit_bits(builder, a), _make_integers(a, 23))
    return builder.sitofp(builder.sub(biased, _make_integers(a, 127)), a.type)


ROUNDING_BIAS = 1.5 * 2**23  # adding this rounds a float32 to an integer, which lies in the sum's low bits


@_lanewise(2)
def add_to_exponent(builder: Any, a: Vector, biased: Vector) -> Vector:
    """Return a * 2**n, where biased = n + ROUNDING_BIAS. The result must be a normal number."""
    shifted = builder.shl(_emit_bits(builder, biased), _make_integers(a, 23))
    return builder.bitcast(builder.add(_emit_bits(builder, a), shifted), a.type)


@_lanewise(2)
def shift_in(builder: Any, previous: Vector, a: Vector) -> Vector:
    """Return the last lane of `previous`, followed by all but the last lane of a."""
    return emit_shuffle(builder, previous, a, range(a.type.count - 1, 2 * a.type.count - 1))


@_lanewise(1)
def reverse_lanes(builder: Any, a: Vector) -> Vector:
    return emit_shuffle(builder, a, a, reversed(range(a.type.count)))


def _emit_fold(builder: Any, vector: Any, lanes: int) -> Any:
    """Add the halves of a vector until it has this many lanes."""
    while (half := vector.type.count // 2) >= lanes:
        vector = builder.fadd(*(emit_shuffle(builder, vector, vector, range(i, i + half)) for i in (0, half)))
    return vector


@intrinsic
def reduce_sum(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added pairwise."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_emit_fold(builder, values[0], 1), _INT(0))

    return types.float32(vector), lower


@intrinsic
def reduce_four_sums(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four lanes: the sums of the lanes of four vectors."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = min(a.lanes, 4)
        w, x, y, z = (_emit_fold(builder, value, lanes) for value in values)
        first, second = (emit_shuffle(builder, *pair, range(2 * lanes)) for pair in ((w, x), (y, z)))
        sums = emit_shuffle(builder, first, second, range(4 * lanes))
        while (count := sums.type.count) > 4:
            sums = builder.fadd(*(emit_shuffle(builder, sums, sums, range(i, count, 2)) for i in (0, 1)))
        return sums

    return VectorType(4)(a, b, c, d), lower


@intrinsic
def interleave(typing: Any, even: Any, odd: Any) -> Any:
    """Return a vector of twice the lanes, taken alternately from the two."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        indices = (lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes))
        return emit_shuffle(builder, values[0], values[1], indices)

    return VectorType(2 * even.lanes)(even, odd), lower


@intrinsic
def get_first_lane(typing: Any, vector: Any) -> Any:
    return types.float32(vector), lambda _, builder, __, values: builder.extract_element(values[0], _INT(0))


@intrinsic
def exceeds_magnitude(typing: Any, vector: Any, limit: Any) -> Any:
    """Return whether any lane is NaN or has an absolute value above `limit`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limits = emit_splat(builder, values[1], vector.lanes)
        if TARGET.is_cortex_m:  # without the sign, bit patterns order as magnitudes do, and NaN comes last
            magnitudes = builder.and_(_emit_bits(builder, values[0]), _make_integers(limits, 2**31 - 1))
            margins = builder.sub(_emit_bits(builder, limits), magnitudes)
            lanes = (builder.extract_element(margins, _INT(i)) for i in range(vector.lanes))
            return builder.icmp_signed("<", reduce(builder.or_, lanes), _INT(0))
        flags = builder.fcmp_unordered(">", _emit_call(builder, "fabs", values[0]), limits)
        return cgutils.is_not_null(builder, builder.bitcast(flags, ir.IntType(vector.lanes)))

    return types.boolean(vector, types.float32), lower


def make_broadcast(lanes: int) -> Any:
    """Return an intrinsic that copies a number into this many lanes."""

    @intrinsic
    def broadcast(typing: Any, number: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _emit_vector(context, builder, values[0], number, signature.return_type)

        return VectorType(lanes)(number), lower

    return broadcast


def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer_type = context.get_value_type(signature.return_type).as_pointer()
    address = emit_element_pointer(context, builder, signature, values)
    return builder.load(builder.bitcast(address, pointer_type), align=4)


def make_vector_load(lanes: int) -> Any:
    """Return an intrinsic that loads floats[index : index + lanes] from a pointer or a contiguous array."""

    @intrinsic
    def load(typing: Any, floats: Any, index: Any) -> Any:
        return VectorType(lanes)(floats, types.intp), _emit_load

    return load


load, broadcast = make_vector_load(LANES), make_broadcast(LANES)
to_vector = make_broadcast(1)  # for a vector function of one number


@intrinsic
def load_like(typing: Any, floats: Any, index: Any, template: Any) -> Any:
    """Load as many lanes as `template` has."""
    return template(floats, types.intp, template), _emit_load


def make_repeating_load(count: int) -> Any:
    """Return an intrinsic that loads `count` floats, and repeats them over the lanes of `template`."""

    @intrinsic
    def load_repeated(typing: Any, floats: Any, index: Any, template: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = emit_element_pointer(context, builder, signature, values)
            group = builder.load(builder.bitcast(address, ir.VectorType(_FLOAT, count).as_pointer()), align=4)
            return emit_shuffle(builder, group, group, (lane % count for lane in range(template.lanes)))

        return template(floats, types.intp, template), lower

    return load_repeated


@intrinsic
def store(typing: Any, floats: Any, index: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = emit_element_pointer(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(floats, types.intp, vector), lower
