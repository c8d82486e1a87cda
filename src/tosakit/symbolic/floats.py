"""Division, roots and rounding, which TOSA lacks.

TOSA divides by multiplying with a reciprocal, which may be off in the last place. That matters only
where a step follows, such as a rounding or a comparison, and those ask for the `exactly` form.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tosakit.numerics.dtypes import DType
from tosakit.symbolic.arithmetic import equal, is_all, quotient, where
from tosakit.symbolic.layout import broadcast_shape, peeled, transpose
from tosakit.symbolic.layout import inverse as inverse_order
from tosakit.symbolic.pointwise import alike, pointwise, reinterpret
from tosakit.symbolic.types import FLOAT32
from tosakit.symbolic.value import Operand, Value, affordable, constant, next_serial

_SIGNIFICAND_BITS = 24
_LEAST_NORMAL = 2.0**-126
_WHOLE_FROM = 2.0**23  # every float32 this large is an integer
_CARRYING = {"ABS", "ADD", "CLAMP", "MUL", "NEGATE", "RESHAPE", "SLICE", "SUB"}
"""The operators that may stand between a quotient and the step that makes its last place count."""
_CARRYING_DEPTH = 3


def function(op: str, x: Value) -> Value:
    """One of TOSA's functions of a float, such as EXP."""
    return pointwise(op, [x])


def promoted(x: Value) -> Value:
    """A float in at least single precision."""
    if x.held_as is not DType.FP32:
        return pointwise("CAST", [x], FLOAT32)
    return x if x.dtype.itemsize >= 4 else reinterpret(x, FLOAT32)


def demoted(x: Value, like: Value) -> Value:
    """Back from `promoted`."""
    return x if x.dtype == like.dtype else pointwise("CAST", [x], like.dtype)


def exactly(x: Value, depth: int = _CARRYING_DEPTH) -> Value:
    """With the quotients and roots that lead to it within `depth` operators correctly rounded."""
    if x.exact:
        return x.exact()
    if x.op == "TRANSPOSE":
        source, order = peeled(x)
        inner = exactly(source, depth)
        return x if inner is source else transpose(inner, order)
    if x.op not in _CARRYING or not x.is_float or not depth:
        return x
    inputs = tuple(exactly(each, depth - 1) for each in x.inputs)
    return x if inputs == x.inputs else replace(x, inputs=inputs, name=None, serial=next_serial())


def _offer(rough: Value, correction: Callable[[], Value]) -> None:
    """Give a result its exact form, inside any transposition, which its readers take off."""
    inner, order = peeled(rough)

    def corrected() -> Value:
        step = correction()
        return transpose(where(is_finite(step), rough + step, rough), inverse_order(order))

    inner.exact = corrected


def is_nan(x: Value) -> Value:
    return ~equal(x, x)


def is_finite(x: Value) -> Value:
    return abs(x) < np.inf


def reciprocal(x: Value) -> Value:
    inner, order = peeled(x)
    return transpose(inner.inputs[0], order) if _is_root(inner) else function("RECIPROCAL", x)


def _is_root(x: Value) -> bool:
    return x.op == "RECIPROCAL" and x.inputs[0].op == "RSQRT"


def divide(left: Operand, right: Operand) -> Value:
    """Integers are rounded towards zero."""
    a, b = alike(left, right)
    if not a.is_float:
        return quotient(a, b)
    if a.array is not None and b.array is not None:
        affordable(broadcast_shape(a.shape, b.shape))
        with np.errstate(all="ignore"):
            return constant(a.array / b.array, a.dtype)
    top, bottom = promoted(a), promoted(b)
    inverse = reciprocal(bottom)
    rough = top * inverse
    result = demoted(rough, a)
    if result is rough and not _is_power_of_two(bottom) and rough is not inverse:
        _offer(rough, lambda: _residue(top, rough, bottom) * inverse)
    return result


def divide_by_any(a: Value, b: Value) -> Value:
    """Of floats, also by a subnormal, whose reciprocal may overflow where the quotient does not."""
    is_normal = b.held_as is DType.FP16 or _is_root(peeled(b)[0])  # once it is a float32
    if is_normal or is_all(a, 1) or (a.is_constant and b.is_constant):
        return divide(a, b)
    is_tiny = abs(promoted(b)) < _LEAST_NORMAL
    scale = where(is_tiny, constant(2.0**_SIGNIFICAND_BITS, FLOAT32), 1)
    if is_all(scale, 1):
        return divide(a, b)
    return demoted(divide(promoted(a) * scale, promoted(b) * scale), a)


def sqrt(x: Value) -> Value:
    if x.array is not None:
        with np.errstate(all="ignore"):
            return constant(np.sqrt(x.array), x.dtype)
    square = promoted(x)
    inverse = function("RSQRT", square)
    rough = function("RECIPROCAL", inverse)
    _offer(rough, lambda: _residue(square, rough, rough) * inverse * 0.5)
    return demoted(rough, x)


def _is_power_of_two(x: Value) -> bool:
    return x.array is not None and bool((np.abs(np.frexp(x.array)[0]) == 0.5).all())


def leading_bits(x: Value, bits: int = _SIGNIFICAND_BITS // 2) -> Value:
    """A float32 rounded to fewer significant bits, by Veltkamp's splitting."""
    scaled = x * (2.0 ** (_SIGNIFICAND_BITS - bits) + 1)
    return scaled - (scaled - x)


def _residue(total: Value, a: Value, b: Value) -> Value:
    """`total - a * b` for a product close to `total`, from halves whose products are exact."""
    a_high, b_high = leading_bits(a), leading_bits(b)
    a_low, b_low = a - a_high, b - b_high
    return total - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low


def truncate(x: Value) -> Value:
    return where(x < 0, function("CEIL", x), function("FLOOR", x))


def round_to_even(x: Value) -> Value:
    """A float32 to the nearest integer."""
    if x.array is not None:
        return constant(np.rint(x.array))
    size = abs(x)
    return where(size < _WHOLE_FROM, with_sign_of(x, size + _WHOLE_FROM - _WHOLE_FROM), x)


def sign_bit(x: Value) -> Value:
    """Whether a float is negative or -0."""
    return (x < 0) | (reciprocal(x) < 0)


def with_sign_of(x: Value, size: Value) -> Value:
    return where(sign_bit(x), -size, size)


def polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    """The highest power comes first."""
    total = constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def log1p(x: Value) -> Value:
    """`log(1 + x)`, accurate near 0: the second factor undoes the rounding of the sum."""
    total = x + 1
    factor = x / (total - 1)
    plain = function("LOG", total)
    return where(equal(total, 1), x, where(abs(x) < 1, plain * factor, plain))


def expm1(x: Value) -> Value:
    """`exp(x) - 1`, accurate near 0."""
    grown = function("EXP", x)
    return where(x < 1, function("TANH", x * 0.5) * (grown + 1), grown - 1)
