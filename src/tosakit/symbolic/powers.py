"""Raising to a power."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.value import Value

_MOST_FACTORS = 64  # of a power that is multiplied out


def float_power(base: Value, exponent: Value) -> Value:
    """Of float32, also for the bases that POW leaves out: negative, zero and not finite."""
    number = float(exponent.value().flat[0]) if exponent.is_constant and exponent.size else np.nan
    is_simple = abs(number) == 0.5 or (number % 1 == 0 and abs(number) <= _MOST_FACTORS)
    if is_simple and sym.is_all(exponent, number):
        result = _half_power(base) if number % 1 else _multiplied_out(base, int(abs(number)))
        return sym.expand(sym.reciprocal(result) if number < 0 else result, exponent.shape)
    size = abs(base)
    is_plain = (size > 0) & sym.is_finite(size) & sym.is_finite(exponent)
    plain = pointwise("POW", [sym.where(is_plain, size, 1), sym.where(is_plain, exponent, 1)])
    result = sym.where(is_plain, plain, sym.function("EXP", sym.function("LOG", size) * exponent))
    result = sym.where(sym.equal(size, 1) | sym.equal(exponent, 0), 1, result)
    is_whole = sym.equal(sym.function("FLOOR", exponent), exponent)
    is_odd = is_whole & ~sym.equal(sym.function("FLOOR", exponent * 0.5), exponent * 0.5)
    has_no_root = ~is_whole & (base < 0) & sym.is_finite(base)
    return sym.where(is_odd & sym.sign_bit(base), -result, sym.where(has_no_root, np.nan, result))


def _half_power(base: Value) -> Value:
    """Unlike their square roots, those of -0 and -infinity are positive."""
    return sym.sqrt(sym.where(sym.equal(base, -np.inf) | sym.equal(base, 0), abs(base), base))


def _multiplied_out(base: Value, count: int) -> Value:
    if count == 0:
        return sym.full(base.shape, 1, base.dtype)
    root = _multiplied_out(base, count // 2)
    return root * root * base if count % 2 else root * root


def integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. A negative exponent leaves something only of 1 and -1."""
    result, square = sym.full(base.shape, 1, base.dtype), base
    for bit in range(max(exponent.bounds[1], 1).bit_length()):
        result = result * sym.where((exponent & 1 << bit) > 0, square, 1)
        square = square * square
    return sym.where((exponent < 0) & ((base > 1) | (base < -1)), 0, result)
