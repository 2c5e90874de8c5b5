"""Elementary functions on vectors, accurate to a few parts in a million."""

import math

from .compiler import always_inline, kernel
from .simd import (
    ROUNDING_BIAS,
    Vector,
    add_to_exponent,
    convert_bits,
    get_exponent,
    maximum,
    minimum,
    multiply_add,
)

LOG2_E = 1 / math.log(2)
DB_PER_LOG2 = 10 * math.log10(2)  # of power

_SQRT_2 = math.sqrt(2)
_LOG_1, _LOG_3, _LOG_5 = (2 * LOG2_E / power for power in (1, 3, 5))
_EXP_1, _EXP_2, _EXP_3, _EXP_4, _EXP_5 = (math.log(2) ** n / math.factorial(n) for n in range(1, 6))


@kernel
def log2(x: Vector) -> Vector:
    """Return log2 of positive normal numbers."""
    always_inline()
    exponent = get_exponent(x * _SQRT_2)
    mantissa = add_to_exponent(x, ROUNDING_BIAS - exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return multiply_add(multiply_add(multiply_add(square, _LOG_5, _LOG_3), square, _LOG_1), ratio, exponent)


@kernel
def approximate_log2(x: Vector) -> Vector:
    """Return log2, interpolated linearly between the powers of two: at most 0.086 too low."""
    always_inline()
    return multiply_add(convert_bits(x), 2.0**-23, -127.0)


@kernel
def exp2(x: Vector) -> Vector:
    """Return 2**x, with x clamped to ±40 so that products of results stay normal numbers."""
    always_inline()
    x = minimum(maximum(x, -40.0), 40.0)
    biased = x + ROUNDING_BIAS
    fraction = x - (biased - ROUNDING_BIAS)
    series = multiply_add(multiply_add(fraction, _EXP_5, _EXP_4), fraction, _EXP_3)
    series = multiply_add(multiply_add(series, fraction, _EXP_2), fraction, _EXP_1)
    return add_to_exponent(multiply_add(series, fraction, 1.0), biased)


@kernel
def sigmoid(x: Vector) -> Vector:
    always_inline()
    return 1.0 / (1.0 + exp2(x * -LOG2_E))
