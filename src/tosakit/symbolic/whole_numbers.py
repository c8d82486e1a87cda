"""Exact sums, roots and logarithms of integers, whose digits float32 would lose."""

import math
from collections.abc import Callable
from decimal import Decimal

from tosakit.symbolic import types
from tosakit.symbolic.arithmetic import clamp, shift_right
from tosakit.symbolic.casts import as_float32, cast
from tosakit.symbolic.floats import sqrt
from tosakit.symbolic.integers import widened
from tosakit.symbolic.layout import squeeze, unsqueeze
from tosakit.symbolic.reductions import total
from tosakit.symbolic.types import INT64
from tosakit.symbolic.value import Value, constant

LARGEST_ROOT = math.isqrt(types.limits(INT64)[1])


def summed_in_halves(summed: Callable[[Value], Value], x: Value, terms: int) -> Value:
    """`summed(x)`, where a sum of `terms` elements overflows only if its result does not fit.

    The high and the low bits are summed apart, unless no partial sum can overflow.
    """
    if x.dtype.kind != "i" or x.dtype.itemsize < 4 or x.held_as.numpy != x.dtype:
        return summed(x)
    bits = x.held_as.bits // 2
    half, mask = 1 << bits - 1, (1 << bits) - 1
    reach = x.bounds[0] * terms, x.bounds[1] * terms
    if x.bounds[0] >= 0 or types.within(reach, x.held_as.limits) or not 2 < terms <= half:
        return summed(x)
    low = summed(x & mask)
    high = clamp(summed(shift_right(x, bits)) + shift_right(low, bits), -half - 1, half) * half
    return high + high + (low & mask)  # a product would wrap, where a sum reports its overflow


def integer_root(x: Value) -> Value:
    """The square root as an int64, rounded down: float32's, and one step of Newton's method."""
    x = widened(x)
    guess = clamp(cast(sqrt(as_float32(x)) + 0.5, INT64), 1, LARGEST_ROOT)
    root = clamp(shift_right(guess + clamp(x / guess, 0, 2 * LARGEST_ROOT), 1), 0, LARGEST_ROOT)
    return root - cast(root * root > x, INT64)


def integer_log(x: Value) -> Value:
    """The natural logarithm as an int64, rounded down: how many powers of e it has reached."""
    powers = [math.ceil(Decimal(n).exp()) for n in range(1, int(math.log(2.0**63)) + 1)]
    within = [each for each in powers if each <= x.bounds[1]]
    is_reached = unsqueeze(widened(x), -1) >= constant(within, INT64)
    return squeeze(total(cast(is_reached, INT64), [-1]), -1)
