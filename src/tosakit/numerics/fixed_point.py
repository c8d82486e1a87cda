"""Fixed-point scaling: a multiplication, a rounding constant and a right shift, in 64 bits."""

import numpy as np

from tosakit.numerics.dtypes import Array


def scale(value: Array, multiplier: Array, shift: Array, double_round: bool = False) -> Array:
    """`value * multiplier / 2**shift` in int64, halves rounded up. Shifts are at least 1.

    Double rounding first moves the product half of 2**31 away from zero, if the shift is over 31.
    """
    multiplier, shift = multiplier.astype(np.int64), shift.astype(np.int64)
    result = value.astype(np.int64)
    result *= multiplier
    rounding = np.int64(1) << shift - 1
    if double_round and shift.max() > 31:
        nudge = np.where(shift > 31, 1 << 30, 0)
        rounding = rounding + nudge
        # The sign bit of a negative 32-bit value is worth just the two nudges to take back.
        result += value & (-2 * nudge).astype(np.int32)
    result += rounding
    result >>= shift
    return result


def reciprocal_scale(count: Array) -> tuple[Array, Array]:
    """The multiplier and shift with which TOSA divides by a positive integer."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return (np.int64((1 << 30) + 1) << bits) // count, 30 + bits


def as_unsigned(x: Array) -> Array:
    """The same bits, read as unsigned integers."""
    return x.view(f"u{x.itemsize}")
