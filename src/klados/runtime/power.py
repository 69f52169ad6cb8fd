"""Vectorized powers. The C math library would be called once for each lane.

A power is `exp2(exponent * log2(base))`. Both functions take the integer part from the exponent field of a float64, and
the small remainder from a series.
"""

import math

from klados.runtime.jit import inline, step
from klados.runtime.simd import Lanes, maximum, minimum, multiply_add, reinterpret_bits, sqrt, to_float64, where

# A float64 is (1 + fraction) × 2^(exponent − bias), with the fraction in its low bits.
_FRACTION_BITS = 52
_BIAS = 1023
_FRACTION_MASK = (1 << _FRACTION_BITS) - 1
_BITS_OF_ONE = _BIAS << _FRACTION_BITS
_ROUNDING_OFFSET = 1.5 * 2.0**_FRACTION_BITS  # adding it leaves the nearest integer in the low bits

# Coefficients, from the highest power down, of 2 atanh(r) / (r ln 2) in r², and of 2^x in x.
_LOG2_SERIES = tuple(2 / math.log(2) / n for n in range(19, 0, -2))
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(12, -1, -1))

_MAX_DOUBLED_EXPONENT = 32  # up to an exponent of 16, multiplying is faster than the series


@inline
def power(base: Lanes, exponent: float) -> Lanes:
    """Return `base ** exponent` for base >= 0 and exponent > 0, within a few units in the last place."""
    doubled_exponent = 2 * exponent
    if doubled_exponent > _MAX_DOUBLED_EXPONENT or doubled_exponent != int(doubled_exponent):
        return _compute_power_by_series(base, exponent)
    is_integer = int(doubled_exponent) % 2 == 0
    result = base if is_integer else sqrt(base)
    for _ in range((int(doubled_exponent) - 1) // 2):
        result = result * base
    return result


@step
def _compute_power_by_series(base: Lanes, exponent: float) -> Lanes:
    return where(base > 0, compute_exp2(compute_log2(base) * exponent), 0.0)


@inline
def compute_log2(value: Lanes) -> Lanes:
    """Decompose `value` as m × 2^e with m within a factor of √2 of 1, where ln m = 2 atanh((m − 1) / (m + 1))."""
    bit_pattern = reinterpret_bits(value)
    mantissa = reinterpret_bits((bit_pattern & _FRACTION_MASK) | _BITS_OF_ONE)
    is_high = mantissa > math.sqrt(2)
    mantissa = where(is_high, mantissa * 0.5, mantissa)
    exponent = to_float64(bit_pattern >> _FRACTION_BITS) - where(is_high, _BIAS - 1.0, _BIAS + 0.0)
    ratio = (mantissa - 1) / (mantissa + 1)
    return multiply_add(ratio, _evaluate_polynomial(_LOG2_SERIES, ratio * ratio), exponent)


@inline
def compute_exp2(value: Lanes) -> Lanes:
    """Split `value` into an integer and a remainder in [−0.5, 0.5], and multiply their powers of 2."""
    value = minimum(maximum(value, -_BIAS), _BIAS + 1)  # these two limits give exactly 0 and infinity
    shifted = value + _ROUNDING_OFFSET
    remainder = value - (shifted - _ROUNDING_OFFSET)
    power_of_integer = reinterpret_bits((reinterpret_bits(shifted) + _BIAS) << _FRACTION_BITS)
    return _evaluate_polynomial(_EXP2_SERIES, remainder) * power_of_integer


@inline
def _evaluate_polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Evaluate a polynomial by Horner's rule. The coefficient of the highest power comes first."""
    result = multiply_add(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        result = multiply_add(result, x, coefficients[index])
    return result
