"""Arithmetic, comparison and logic, with NumPy's meaning for every type."""

import math

import numpy as np

from tosakit.ir.extents import Extent
from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import in_working_type, integer_operator, magnitude, widened
from tosakit.symbolic.layout import expand, held_alike
from tosakit.symbolic.pointwise import PROPAGATE_NAN, alike, pointwise
from tosakit.symbolic.types import BOOL, FLOAT32
from tosakit.symbolic.value import Operand, Value, constant


def is_all(x: Value, number: float) -> bool:
    """Whether `x` is a constant that holds only this number."""
    if x.array is None or not x.size or x.array.flat[0] != number:
        return False
    return bool((x.array == number).all())


def add(left: Operand, right: Operand) -> Value:
    a, b = alike(left, right)
    for kept, other in ((a, b), (b, a)):
        if is_all(other, 0):
            return expand(kept, other.shape)
    if a.is_float:
        return pointwise("ADD", [a, b])
    return integer_operator("ADD", [a, b], (a.bounds[0] + b.bounds[0], a.bounds[1] + b.bounds[1]))


def subtract(left: Operand, right: Operand) -> Value:
    a, b = alike(left, right)
    if is_all(b, 0) and not (b.is_float and np.signbit(b.value()).any()):
        return expand(a, b.shape)
    if a.is_float:
        return pointwise("SUB", [a, b])
    return integer_operator("SUB", [a, b], (a.bounds[0] - b.bounds[1], a.bounds[1] - b.bounds[0]))


def multiply(left: Operand, right: Operand) -> Value:
    a, b = alike(left, right)
    for kept, other in ((a, b), (b, a)):
        if is_all(other, 1):
            return expand(kept, other.shape)
    if a.is_float:
        return pointwise("MUL", [a, b])
    corners = [one * other for one in a.bounds for other in b.bounds]
    return integer_operator("MUL", [a, b], (min(corners), max(corners)))


def quotient(left: Operand, right: Operand) -> Value:
    """Of integers, rounded towards zero."""
    a, b = alike(left, right)
    bounds = -magnitude(a), magnitude(a)
    if b.bounds[0] >= 0:
        bounds = min(a.bounds[0], 0), max(a.bounds[1], 0)
    return integer_operator("INTDIV", [a, b], bounds)


def remainder(left: Operand, right: Operand, sign_of_divisor: bool = True) -> Value:
    """Of integers."""

    def compute(a: Value, b: Value) -> Value:
        if a.bounds[0] == a.held_as.limits[0] and b.bounds[0] <= -1 <= b.bounds[1]:
            b = where(equal(b, -1), 1, b)  # the same remainder, from a quotient that fits
        rest = a - quotient(a, b) * b
        if not sign_of_divisor:
            return rest
        return rest + where(((rest < 0) ^ (b < 0)) & ~equal(rest, 0), b, 0)

    a, b = alike(left, right)
    most = max(magnitude(b) - 1, 0)
    is_natural = (b if sign_of_divisor else a).bounds[0] >= 0
    return in_working_type(compute, [a, b], (0 if is_natural else -most, most))


def negate(x: Value) -> Value:
    if not x.is_float:
        return subtract(0, x)
    return pointwise("NEGATE", [x], more=[constant([0], x.dtype)] * 2)


def absolute(x: Value) -> Value:
    if x.is_float:
        return pointwise("ABS", [x])
    return x if x.bounds[0] >= 0 else integer_operator("ABS", [x], (0, magnitude(x)))


def maximum(left: Operand, right: Operand) -> Value:
    return _extreme("MAXIMUM", *alike(left, right))


def minimum(left: Operand, right: Operand) -> Value:
    return _extreme("MINIMUM", *alike(left, right))


def _extreme(op: str, a: Value, b: Value) -> Value:
    if a.is_float:
        return pointwise(op, [a, b], **PROPAGATE_NAN)
    low, high = map(max if op == "MAXIMUM" else min, a.bounds, b.bounds)
    return integer_operator(op, [a, b], (low, high), **PROPAGATE_NAN)


def clamp(x: Value, low: float, high: float) -> Value:
    """If the bounds cross, the upper one wins."""
    if isinstance(low, Extent) or isinstance(high, Extent):
        return minimum(maximum(x, low), high)
    if math.isnan(low) or math.isnan(high):
        raise Malformed(f"its bounds are {low} and {high}; they must be numbers")
    low = min(low, high)
    if x.is_float:
        least, most = constant([low, high], x.dtype).value().astype(float).tolist()
        return pointwise("CLAMP", [x], min_val=least, max_val=most, **PROPAGATE_NAN)
    first, last = types.limits(x.dtype)
    least, most = (int(min(max(each, first), last)) for each in (low, high))
    if types.within(x.bounds, (least, most)):
        return x
    if x.held_as is DType.INT8:
        offset = types.offset(x.dtype)
        attrs = {"min_val": least - offset, "max_val": most - offset, **PROPAGATE_NAN}
        return pointwise("CLAMP", [x], bounds=(least, most), **attrs)
    x = maximum(x, least) if x.bounds[0] < least else x
    return minimum(x, most) if x.bounds[1] > most else x


def compare(op: str, left: Operand, right: Operand) -> Value:
    """With EQUAL, GREATER or GREATER_EQUAL."""
    operands = alike(left, right)
    if not operands[0].is_float:
        operands, _ = held_alike([widened(each) for each in operands])
    return pointwise(op, operands, BOOL)


def equal(left: Operand, right: Operand) -> Value:
    return compare("EQUAL", left, right)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    (a, b), bounds = held_alike(alike(if_true, if_false))
    for truth, kept, other in ((True, a, b), (False, b, a)):
        if is_all(condition, truth):
            return expand(expand(kept, other.shape), condition.shape)
    if a.is_float and a.held_as.bits == 8:  # SELECT takes no fp8
        wide = (pointwise("CAST", [each], FLOAT32) for each in (a, b))
        return pointwise("CAST", [where(condition, *wide)], a.dtype)
    return pointwise("SELECT", [condition, a, b], bounds=bounds)


def bitwise(kind: str, left: Operand, right: Operand) -> Value:
    """With AND, OR or XOR, of bools or integers."""
    a, b = alike(left, right)
    if a.dtype == BOOL:
        return pointwise(f"LOGICAL_{kind}", [a, b])
    low, high = min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
    span = 1 << max(high, ~low).bit_length()
    return integer_operator(f"BITWISE_{kind}", [a, b], (0 if low >= 0 else -span, span - 1))


def invert(x: Value) -> Value:
    if x.dtype == BOOL:
        return pointwise("LOGICAL_NOT", [x])
    ends = sum(types.limits(x.dtype))
    return pointwise("BITWISE_NOT", [x], bounds=(ends - x.bounds[1], ends - x.bounds[0]))


def shift_right(x: Value, places: int) -> Value:
    """`floor(x / 2**places)`."""
    bounds = x.bounds[0] >> places, x.bounds[1] >> places
    return integer_operator("ARITHMETIC_RIGHT_SHIFT", alike(x, places), bounds, round=False)
