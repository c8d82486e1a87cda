"""Elementwise arithmetic, comparison and logic."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tosakit import symbolic as sym
from tosakit.onnx.registry import choice, in_float32, lowers
from tosakit.symbolic import Value, types
from tosakit.symbolic.folding import affine
from tosakit.symbolic.integers import in_working_type, magnitude, widened
from tosakit.symbolic.layout import held_alike
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.types import INT32
from tosakit.symbolic.whole_numbers import integer_root

_MOST_FACTORS = 64  # of a power that is multiplied out
_FLOAT32_RANGE_BITS = 128
_LIFT_BITS = 75  # twice this takes the least float32 to 2
_BITS_PER_DIGIT = 11
_LAST_ODD_FLOAT32 = 2**24 - 1


@lowers("Add")
def add(a: Value, b: Value) -> Value:
    """A constant for each channel goes into the bias of a convolution before it."""
    return affine(a, None, b) if b.is_constant else affine(b, None, a)


@lowers("Mul")
def multiply(a: Value, b: Value) -> Value:
    """A constant for each channel goes into the weights of a convolution before it."""
    return affine(a, b, None) if b.is_constant else affine(b, a, None)


@lowers("Div")
def divide(a: Value, b: Value) -> Value:
    """Floats are multiplied by the reciprocal, after scaling if the divisor may be subnormal."""
    return sym.divide_by_any(a, b) if a.is_float else a / b


lowers("Sub")(sym.subtract)
lowers("Neg")(sym.negate)
lowers("Abs")(sym.absolute)
lowers("Reciprocal")(sym.reciprocal)
lowers("Sqrt")(sym.sqrt)
lowers("Not", "BitwiseNot")(sym.invert)
lowers("Where")(sym.where)
for _kind in ("And", "Or", "Xor"):
    lowers(_kind, f"Bitwise{_kind}")(partial(sym.bitwise, _kind.upper()))


@lowers("Sum")
@in_float32
def sum_(*terms: Value) -> Value:
    return reduce(add, terms)


@lowers("Mean")
@in_float32
def mean(*terms: Value) -> Value:
    return reduce(sym.add, terms) / len(terms)


@lowers("Max")
def maximum(*values: Value) -> Value:
    return reduce(sym.maximum, values)


@lowers("Min")
def minimum(*values: Value) -> Value:
    return reduce(sym.minimum, values)


def _comparison(compare: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: compare(sym.exactly(a), sym.exactly(b))


lowers("Equal")(_comparison(sym.equal))
lowers("Greater")(_comparison(Value.__gt__))
lowers("GreaterOrEqual")(_comparison(Value.__ge__))
lowers("Less")(_comparison(Value.__lt__))
lowers("LessOrEqual")(_comparison(Value.__le__))


@lowers("Floor")
def floor(x: Value) -> Value:
    return sym.function("FLOOR", sym.exactly(x))


@lowers("Ceil")
def ceil(x: Value) -> Value:
    return sym.function("CEIL", sym.exactly(x))


@lowers("Round")
@in_float32
def round_(x: Value) -> Value:
    return sym.round_to_even(sym.exactly(x))


@lowers("Sign")
def sign(x: Value) -> Value:
    if not x.is_float:
        return sym.clamp(x, -1, 1)
    return sym.where(x > 0, 1, sym.where(x < 0, -1, x))


@lowers("IsNaN")
def is_nan(x: Value) -> Value:
    return sym.is_nan(sym.promoted(x))


@lowers("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    x, found = sym.promoted(x), sym.full(x.shape, False, types.BOOL)
    for wanted, infinity in ((detect_negative, -np.inf), (detect_positive, np.inf)):
        found = found | sym.equal(x, infinity) if wanted else found
    return found


@lowers("BitShift")
def bit_shift(x: Value, places: Value, *, direction: str) -> Value:
    def shift(x: Value, places: Value) -> Value:
        last = x.held_as.bits - 1
        is_past = places > last if places.bounds[0] >= 0 else (places > last) | (places < 0)
        if is_left:
            moved = pointwise("LOGICAL_LEFT_SHIFT", [x, sym.clamp(places, 0, last)])
            return sym.where(is_past, 0, moved)
        operands, _ = held_alike([x, sym.where(is_past, last, places)])
        return pointwise("ARITHMETIC_RIGHT_SHIFT", operands, round=False)

    is_left = choice("direction", direction, "LEFT", "RIGHT") == "LEFT"
    most = min(max(places.bounds[1], 0), 64) if is_left else 0
    bounds = min(x.bounds[0], 0) << most, max(x.bounds[1], 0) << most
    return in_working_type(shift, [x, places], bounds)


@lowers("Mod")
def mod(a: Value, b: Value, *, fmod: int = 0) -> Value:
    """Exact, for floats too."""
    if not a.is_float:
        return sym.remainder(a, b, sign_of_divisor=not fmod)
    if a.is_constant and b.is_constant:
        sym.affordable(sym.broadcast_shape(a.shape, b.shape))
        return sym.constant((np.fmod if fmod else np.mod)(a.value(), b.value()))
    return _float_remainder(a, b) if fmod else _floored_remainder(a, b)


@in_float32
def _floored_remainder(a: Value, b: Value) -> Value:
    rest = _float_remainder(a, b)
    is_opposed = ((rest < 0) ^ (b < 0)) & ~sym.equal(rest, 0)
    return sym.with_sign_of(b, abs(sym.where(is_opposed, rest + b, rest)))


@in_float32
def _float_remainder(a: Value, b: Value) -> Value:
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


@lowers("Pow")
def power(base: Value, exponent: Value) -> Value:
    """Also for the bases that POW leaves out: negative, zero and not finite."""
    if not base.is_float and not exponent.is_float:
        return _integer_power(base, widened(exponent))
    if base.is_constant and exponent.is_constant:
        sym.affordable(sym.broadcast_shape(base.shape, exponent.shape))
        wide = np.power(base.value().astype(float), exponent.value().astype(float))
        return sym.cast(sym.constant(wide), base.dtype)
    if not exponent.is_float and magnitude(exponent) > _LAST_ODD_FLOAT32:
        size = _float_power(abs(base), sym.as_float32(exponent))
        return sym.where(sym.sign_bit(base) & ((exponent & 1) > 0), -size, size)
    exponent = sym.as_float32(exponent)
    if base.is_float:
        return _float_power(base, exponent)
    if sym.is_all(exponent, 0.5):
        return sym.expand(sym.cast(integer_root(sym.maximum(base, 0)), base.dtype), exponent.shape)
    is_whole = sym.equal(sym.function("FLOOR", exponent), exponent)  # float32 would lose digits
    exact = _integer_power(base, widened(sym.rounded(exponent, INT32)))
    return sym.where(is_whole, exact, _float_power(base, exponent))


@in_float32
def _float_power(base: Value, exponent: Value) -> Value:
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


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. A negative exponent leaves something only of 1 and -1."""
    result, square = sym.full(base.shape, 1, base.dtype), base
    for bit in range(max(exponent.bounds[1], 1).bit_length()):
        result = result * sym.where((exponent & 1 << bit) > 0, square, 1)
        square = square * square
    return sym.where((exponent < 0) & ((base > 1) | (base < -1)), 0, result)
