"""The fixed-point functions of gemmlowp, which the kernels are built on.

A number is an int32 tensor. "Qn" has n integer bits, and the rest of `bits` after its sign are its
fraction. Given constants, these work out tables.
"""

import math

from tosakit import symbolic as sym
from tosakit.symbolic import Value
from tosakit.symbolic.pointwise import alike, pointwise
from tosakit.symbolic.types import INT8, INT32
from tosakit.symbolic.value import Operand

_MOST = (1 << 31) - 1


def fixed(real: float, integer_bits: int = 0, bits: int = 32) -> int:
    """A constant. One of 16 bits is rounded from that of 32."""
    raw = round(abs(real) * 2 ** (31 - integer_bits))
    return int(math.copysign(raw if bits == 32 else (raw + (1 << 15)) >> 16, real))


def product(a: Operand, b: Operand, bits: int = 32) -> Value:
    """With halves rounded up. Its integer bits are those of both factors."""
    return pointwise("MUL", alike(a, b), more=[sym.constant([bits - 1], INT8)])


def shifted_left(x: Operand, places: Operand) -> Value:
    """It wraps."""
    return pointwise("LOGICAL_LEFT_SHIFT", alike(x, places))


def shifted_right(x: Operand, places: Operand, rounds_up: bool = False) -> Value:
    """Rounded down, or else with halves rounded up."""
    return pointwise("ARITHMETIC_RIGHT_SHIFT", alike(x, places), round=rounds_up)


def halved(x: Value, times: Operand) -> Value:
    """`x / 2**times`, with halves rounded away from zero."""
    x, count = alike(x, times)
    if sym.is_all(count, 0):
        return x
    is_negative = shifted_right(x, 31) * sym.minimum(count, 1)
    return shifted_right(x + is_negative, count, rounds_up=True)


def doubled(x: Value, times: int, bits: int = 32) -> Value:
    """`x * 2**times`, saturating."""
    most = (1 << bits - 1 - times) - 1
    kept = sym.clamp(x, -most - 1, most)
    return shifted_left(kept, times) + sym.clamp(x - kept, 0, 1) * ((1 << times) - 1)


def leading_zeros(x: Value) -> Value:
    return pointwise("CLZ", [x], bounds=(0, 32))


def multiplied(x: Value, fraction: Operand, exponent: Operand) -> Value:
    """`x * fraction * 2**exponent` for a Q0 fraction, rounded twice. The exponent may be data."""
    _, places = alike(x, exponent)
    high = product(shifted_left(x, sym.maximum(places, 0)), fraction)
    return halved(high, sym.maximum(-places, 0))


def exp_of_negative(x: Value, integer_bits: int, bits: int = 32) -> Value:
    """As Q0: a Taylor series around -1/8, and a factor for each higher bit of `x`."""
    fraction_bits, one = bits - 1 - integer_bits, (1 << bits - 1) - 1
    quarter = 1 << fraction_bits - 2
    rest = (x & quarter - 1) - quarter
    t = shifted_left(rest, integer_bits) + fixed(1 / 8, 0, bits)
    square = product(t, t, bits)
    higher = halved(product(square, square, bits), 2) + product(square, t, bits)
    series = t + halved(product(higher, fixed(1 / 3, 0, bits), bits) + square, 1)
    centre = fixed(math.exp(-1 / 8), 0, bits)
    result = sym.minimum(product(series, centre, bits), one - centre) + centre
    for power in range(-2, min(integer_bits, 5)):
        is_set = ~sym.equal((rest - x) & 1 << fraction_bits + power, 0)
        factor = fixed(math.exp(-(2.0**power)), 0, bits)
        result = sym.where(is_set, product(result, factor, bits), result)
    if integer_bits > 5:  # gemmlowp's bound is -32, which it rounds to the type like any constant
        result = sym.where(x < fixed(-32, integer_bits, bits), 0, result)
    return sym.where(sym.equal(x, 0), one, result)


def _two_over_one_plus(x: Value, bits: int) -> Value:
    """Of a Q0 from 0 to 1, as Q2, by Newton's method."""
    half = sym.shift_right(x, 1) + (1 << bits - 2)
    guess = product(half, fixed(-32 / 17, 2, bits), bits) + fixed(48 / 17, 2, bits)
    for _ in range(3):
        error = (1 << bits - 3) - product(half, guess, bits)
        guess += shifted_left(product(guess, error, bits), 2)
    return guess


def one_over_one_plus(x: Value, bits: int = 32) -> Value:
    """Of a Q0 from 0 to 1, as Q0."""
    return doubled(_two_over_one_plus(x, bits), 1, bits)


def reciprocal(x: Value) -> tuple[Value, Value]:
    """Of a positive integer: a Q0 `fraction` and `zeros`, for `fraction * 2**(zeros - 31)`."""
    zeros = leading_zeros(x)
    return one_over_one_plus(shifted_left(shifted_left(x, zeros - 1) - (1 << 30), 1)), zeros


def logistic(x: Value, integer_bits: int, bits: int = 32) -> Value:
    """As Q0."""
    above = one_over_one_plus(exp_of_negative(-abs(x), integer_bits, bits), bits)
    below = (1 << bits - 1) - 1 - above
    return sym.where(sym.equal(x, 0), 1 << bits - 2, sym.where(x > 0, above, below))


def tanh(x: Value, integer_bits: int, bits: int = 32) -> Value:
    """As Q0."""
    small = exp_of_negative(-abs(x), integer_bits + 1, bits)
    size = doubled(_two_over_one_plus(small, bits) - (1 << bits - 3), 2, bits)
    return sym.where(sym.equal(x, 0), 0, sym.where(x < 0, -size, size))


def inverse_root(x: Value) -> tuple[Value, Value]:
    """`1 / sqrt(x)` of an integer, as the fraction and the exponent that `multiplied` takes."""
    is_large = sym.minimum(sym.shift_right(sym.maximum(x, 0), 29), 1)
    reduced = shifted_right(sym.maximum(x, 2), is_large * 2)
    pairs = sym.shift_right(leading_zeros(reduced) - 1, 1) - 1
    half = halved(sym.shift_right(shifted_left(reduced, pairs * 2), 1), 1)
    guess = sym.constant(fixed(1, 3), INT32)
    for _ in range(5):
        cube = doubled(product(product(guess, guess), guess), 6)
        guess = doubled(product(guess, fixed(1.5, 3)) - product(half, cube), 3)
    exponent = pairs - is_large - 11
    fraction = shifted_left(product(guess, fixed(math.sqrt(0.5))), sym.maximum(exponent, 0))
    return sym.where(x > 1, fraction, _MOST), sym.where(x > 1, sym.minimum(exponent, 0), 0)


def logarithm(x: Value) -> Value:
    """Of a Q12 that is at least 1, as Q5: a power of sqrt(2), and a rational function."""
    root_half, fourth_root = fixed(math.sqrt(0.5)), 2**0.25
    zeros = leading_zeros(x)
    rest = doubled(product(shifted_left(x, zeros - 1), root_half), 1)
    room = leading_zeros(product(x, root_half)) - 1
    other = sym.where(x > shifted_right(_MOST, room), _MOST, shifted_left(x, room))
    rest = sym.minimum(rest, other)
    quarters = sym.maximum((12 - zeros) * 4 + 1, (12 - room) * 4 - 1)
    centre = fixed(1 / fourth_root)
    mean, gap = sym.shift_right(rest, 1) + (centre + 1) // 2, (rest - centre) * 2
    square = product(gap, gap)
    top = product(gap, rest) + product(product(gap, square), fixed(11 / 240 * fourth_root))
    series = gap + fixed(2 / fourth_root - fourth_root) + product(square, fixed(fourth_root / 20))
    bottom = product(mean, series) + product(gap, fixed(fourth_root / 4))
    whole = product(shifted_left(quarters, 23), fixed(math.log(2)))
    return doubled(whole + product(halved(top, 6), one_over_one_plus(bottom)), 1)
