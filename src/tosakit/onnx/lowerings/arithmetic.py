"""Elementwise arithmetic, comparison and logic."""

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
from tosakit.symbolic.powers import float_power, integer_power
from tosakit.symbolic.remainders import float_remainder, floored_remainder
from tosakit.symbolic.types import INT32
from tosakit.symbolic.whole_numbers import integer_root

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
    return in_float32(float_remainder if fmod else floored_remainder)(a, b)


_float_power = in_float32(float_power)


@lowers("Pow")
def power(base: Value, exponent: Value) -> Value:
    """Also for the bases that POW leaves out: negative, zero and not finite."""
    if not base.is_float and not exponent.is_float:
        return integer_power(base, widened(exponent))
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
    exact = integer_power(base, widened(sym.rounded(exponent, INT32)))
    return sym.where(is_whole, exact, _float_power(base, exponent))
