"""Reducing axes. Each keeps them, with size 1."""

import math
from collections.abc import Callable, Iterable

from tosakit.ir.extents import ceiling, is_fixed
from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.arithmetic import equal, remainder
from tosakit.symbolic.casts import cast
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.floats import demoted, promoted
from tosakit.symbolic.integers import in_working_type, widened
from tosakit.symbolic.layout import pad, peeled, reshape, resized, section, split, transpose
from tosakit.symbolic.pointwise import PROPAGATE_NAN
from tosakit.symbolic.types import BOOL, INT8, INT32
from tosakit.symbolic.value import Value, apply, full

Axes = Iterable[int]


def _reduce(op: str, x: Value, axes: Axes, empty: float) -> Value:
    chosen = set(map(x.axis, axes))
    if x.size == 0:
        return full((1 if at in chosen else n for at, n in enumerate(x.shape)), empty, x.dtype)
    picks = op in ("REDUCE_MAX", "REDUCE_MIN")
    bounds, attrs = (x.known_bounds, PROPAGATE_NAN) if picks else (None, {})
    inner, order = peeled(x)
    for axis in sorted(order[axis] for axis in chosen if x.shape[axis] > 1):
        shape = resized(inner.shape, axis, 1)
        inner = apply(op, [inner], x.dtype, shape, x.held_as, bounds, axis=axis, **attrs)
    return transpose(inner, order)


def count(x: Value, axes: Axes) -> int:
    """How many elements go into each result."""
    return math.prod(x.shape[axis] for axis in set(map(x.axis, axes)))


def total(x: Value, axes: Axes) -> Value:
    axes = list(axes)
    if x.is_float:
        return demoted(_reduce("REDUCE_SUM", promoted(x), axes, 0), x)
    terms = count(x, axes)
    low, high = (each * ceiling(terms) for each in x.bounds)
    if not is_fixed(terms):
        low, high = min(low, 0), max(high, 0)
    return in_working_type(lambda each: _reduce("REDUCE_SUM", each, axes, 0), [x], (low, high))


def mean(x: Value, axes: Axes) -> Value:
    axes = list(axes)
    if x.is_float:
        return demoted(total(promoted(x), axes) / count(x, axes), x)
    terms = count(x, axes)
    if types.within((x.bounds[0] * terms, x.bounds[1] * terms), types.limits(x.dtype)):
        return total(x, axes) / terms
    # The sum may not fit, so quotients and remainders are summed apart.
    wide = x if x.dtype == INT32 else widened(x)
    rests = total(widened(remainder(wide, terms, sign_of_divisor=False)), axes)
    whole = total(wide / terms, axes) + cast(rests / terms, wide.dtype)
    rest = remainder(rests, terms, sign_of_divisor=False)
    is_above, is_below = (whole > 0) & (rest < 0), (whole < 0) & (rest > 0)
    return cast(whole - cast(is_above, wide.dtype) + cast(is_below, wide.dtype), x.dtype)


def product(x: Value, axes: Axes) -> Value:
    if x.is_float or x.size == 0:
        wide = promoted(x) if x.is_float else x
        return demoted(_reduce("REDUCE_PRODUCT", wide, axes, 1), x)
    for axis in map(x.axis, axes):  # TOSA has no integer product: multiply halves
        while x.shape[axis] > 1:
            first, second = split(pad(x, {axis: (0, x.shape[axis] % 2)}, 1), axis, 2)
            x = first * second
    return x


def greatest(x: Value, axes: Axes) -> Value:
    op = "REDUCE_ANY" if x.dtype == BOOL else "REDUCE_MAX"
    return _reduce(op, x, axes, types.extremes(x.dtype)[0])


def least(x: Value, axes: Axes) -> Value:
    op = "REDUCE_ALL" if x.dtype == BOOL else "REDUCE_MIN"
    return _reduce(op, x, axes, types.extremes(x.dtype)[1])


def mirrored(x: Value) -> Value:
    """Values in the opposite order."""
    return -x if x.is_float else ~x


def argmax(x: Value, axis: int) -> Value:
    """The place of the first greatest element, as an int64."""
    axis = x.axis(axis)
    if x.shape[axis] == 0:
        raise Malformed(f"{x} has no elements along axis {axis}")
    if x.dtype != BOOL and not x.is_float and x.held_as is not DType.INT8:
        x = equal(x, greatest(x, [axis]))
    inner, order = peeled(cast(x, INT8) if x.dtype == BOOL else x)
    attrs = {"axis": order[axis], **PROPAGATE_NAN}
    shape, bounds = resized(inner.shape, order[axis]), (0, ceiling(x.shape[axis]) - 1)
    places = widened(apply("ARGMAX", [inner], INT32, shape, None, bounds, **attrs))
    return transpose(reshape(places, resized(inner.shape, order[axis], 1)), order)


def running(combine: Callable[[Value, Value], Value], x: Value, axis: int, neutral: float) -> Value:
    """Each element combined with all those before it, in a logarithmic number of steps."""
    length, distance = x.shape[axis], 1
    while distance < length:
        earlier = pad(section(x, axis, 0, length - distance), {axis: (distance, 0)}, neutral)
        x, distance = combine(x, earlier), 2 * distance
    return x
