"""The exact remainders of float32 tensors, with the sign of the divisor or of the dividend."""

import math

from tosakit import symbolic as sym
from tosakit.symbolic import types
from tosakit.symbolic.value import Value

_FLOAT32_RANGE_BITS = 128
_LIFT_BITS = 75  # twice this takes the least float32 to 2
_BITS_PER_DIGIT = 11


def floored_remainder(a: Value, b: Value) -> Value:
    rest = float_remainder(a, b)
    is_opposed = ((rest < 0) ^ (b < 0)) & ~sym.equal(rest, 0)
    return sym.with_sign_of(b, abs(sym.where(is_opposed, rest + b, rest)))


def float_remainder(a: Value, b: Value) -> Value:
    """A small divisor's multiples go first, so that no quotient is beyond float32."""
    divisors = [abs(b)]
    for _ in range(2):
        is_small = divisors[-1] < 2
        if not sym.is_all(is_small, False):
            divisors.append(divisors[-1] * sym.where(is_small, _float32(2**_LIFT_BITS), 1))
    rest = _long_division(abs(a), divisors.pop(), _FLOAT32_RANGE_BITS)
    for divisor in reversed(divisors):
        rest = _long_division(rest, divisor, _LIFT_BITS)
    return sym.where(sym.sign_bit(a), -rest, rest)


def _long_division(total: Value, divisor: Value, quotient_bits: int) -> Value:
    """The remainder, by digits so short that each product with half the divisor is exact."""
    scale = sym.where(divisor < 1, _float32(2**40), 2.0**-16)  # away from both ends of the range
    rest, unit = total * scale, divisor * scale
    high, inverse = sym.leading_bits(unit), sym.reciprocal(unit)
    for _ in range(math.ceil(quotient_bits / _BITS_PER_DIGIT)):
        digit = sym.function("FLOOR", sym.leading_bits(rest * inverse * 2.0**-16) * 2.0**16 + 0.5)
        rest = rest - digit * high - digit * (unit - high)
    rest = sym.where(rest < 0, rest + unit, rest)
    return sym.where(total < divisor, total, rest * sym.reciprocal(scale))


def _float32(number: float) -> Value:
    return sym.constant(number, types.FLOAT32)
