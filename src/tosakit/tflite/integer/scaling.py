"""Multiplying integers by a real factor, as the kernels do.

They round twice: a product to its upper half, and then a shift. For every shift that they use,
that is RESCALE's DOUBLE_ROUND. The two differ in which way they nudge a negative value whose upper
half is 0, and either way that ends as 0. But RESCALE requires its input to fit the shift, so where
the bounds do not prove that, the kernels' own steps are spelt out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.effects import notice
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.pointwise import PROPAGATE_NAN, pointwise
from tosakit.symbolic.rescaling import RoundingMode, rescale_by
from tosakit.symbolic.types import INT16, INT32, Type
from tosakit.tflite.integer import fixed_point

_SATURATING = 1 << 28
TOO_FAR = "its kernels shift by over 31 places, which C leaves open; this follows x86-64"


class Multiplier(NamedTuple):
    """`fraction * 2**(exponent - 31)`: one, or one for each place along the last axis."""

    fraction: Array
    exponent: Array

    @classmethod
    def of(cls, factor: ArrayLike) -> "Multiplier":
        factors = np.asarray(factor, float)
        if not ((factors >= 0) & np.isfinite(factors)).all():
            raise Malformed(f"its scales make a factor of {factors.max():g}, which no kernel takes")
        fraction, exponent = np.frexp(factors)
        fraction, carry = np.frexp(np.floor(np.ldexp(fraction, 31) + 0.5))
        exponent = exponent.astype(np.int64) + carry - 31
        if exponent.max() > 31:
            notice(f"its scales make a factor of 2**31 or more, and so {TOO_FAR}")
            exponent = np.where(exponent > 31, exponent % 32, exponent)
        is_zero = (exponent < -31) | (fraction == 0)
        whole = np.ldexp(fraction, 31).astype(np.int64)
        return cls(np.where(is_zero, 0, whole), np.where(is_zero, -31, exponent))

    @property
    def shift(self) -> Array:
        """RESCALE's."""
        return np.asarray(31 - self.exponent)

    @property
    def short_fraction(self) -> Array:
        """The fraction in 16 bits."""
        return np.asarray(np.minimum((self.fraction + (1 << 15)) >> 16, (1 << 15) - 1))

    def admits(self, x: Value, zero_point: int = 0) -> bool:
        """Whether RESCALE's requirement is proven."""
        shift = int(self.shift.min())
        low, high = (end - zero_point for end in x.bounds)
        return shift >= 2 and -(1 << shift - 1) <= low and high < 1 << shift - 1


_ONE = Multiplier.of(1)


def scaled(
    x: Value,
    factor: Multiplier | ArrayLike,
    dtype: Type = INT32,
    input_zp: int = 0,
    output_zp: int = 0,
) -> Value:
    """`(x - input_zp) * factor + output_zp`, rounded twice and saturated to `dtype`."""
    by = factor if isinstance(factor, Multiplier) else Multiplier.of(factor)
    if input_zp and x.dtype.itemsize > 1:  # RESCALE has zero points only for bytes
        x, input_zp = centred(x, input_zp), 0
    if output_zp and dtype.itemsize > 1:
        return saturated(scaled(x, by, INT32, input_zp), dtype, output_zp)
    if not by.admits(x, input_zp):
        product = fixed_point.multiplied(centred(x, input_zp), by.fraction, by.exponent)
        return saturated(product, dtype, output_zp)
    mode: RoundingMode = "DOUBLE_ROUND" if by.shift.max() > 31 else "SINGLE_ROUND"
    result = rescale_by(x, by.fraction, by.shift, dtype, input_zp, output_zp, mode)
    if dtype != INT32:
        return result
    reach = max(abs(end - input_zp) for end in x.bounds)
    most = int(((reach * by.fraction >> by.shift) + 1).max())
    return bounded(result, most)


def scaled_wide(x: Value, factor: ArrayLike, dtype: Type, output_zp: int = 0) -> Value:
    """For 48-bit sums, as the kernels treat int64: by a 16-bit fraction, and rounded once."""
    by = Multiplier.of(factor)
    if by.exponent.max() >= 8:
        raise Refusal("its scales make a factor of 128 or more, which no kernel takes for int64")
    if output_zp:
        return saturated(scaled_wide(x, factor, INT32), dtype, output_zp)
    return rescale_by(x, by.short_fraction, by.shift - 16, dtype, scale32=False)


def bounded(x: Value, most: int) -> Value:
    """An int32 whose magnitude is known to be at most this."""
    return sym.reinterpret(x, INT32, (-most, most)) if most < 1 << 31 else x


def centred(x: Value, zero_point: int = 0) -> Value:
    """`x - zero_point` as int32."""
    if x.dtype.itemsize > 1:
        return sym.cast(x, INT32) - zero_point
    result = rescale_by(x, _ONE.fraction, _ONE.shift, INT32, zero_point)
    return sym.reinterpret(result, INT32, (x.bounds[0] - zero_point, x.bounds[1] - zero_point))


def saturated(x: Value, dtype: Type, zero_point: int = 0) -> Value:
    """An int32 plus a zero point, as the nearest integer of `dtype`."""
    if dtype == INT32:
        return x + zero_point
    x = sym.clamp(x, -_SATURATING, _SATURATING)
    if dtype.itemsize > 1:
        x, zero_point = x + zero_point, 0
    return rescale_by(x, _ONE.fraction, _ONE.shift, dtype, 0, zero_point)


def limited(x: Value, low: int, high: int) -> Value:
    """One CLAMP, for int16 too."""
    low = min(low, high)
    if x.held_as is not DType.INT16 or types.within(x.bounds, (low, high)):
        return sym.clamp(x, low, high)
    return pointwise("CLAMP", [x], INT16, min_val=low, max_val=high, **PROPAGATE_NAN)


def lifted(x: Value, zero_point: int, places: int, factor: ArrayLike) -> Value:
    """`(x - zero_point) << places`, then scaled: how two operands get a common, finer scale."""
    by = Multiplier.of(factor)
    if by.exponent == 0:  # there is no second rounding, so one RESCALE does both
        return scaled(x, Multiplier(by.fraction, by.exponent + places), INT32, zero_point)
    return scaled(scaled(x, 1 << places, INT32, zero_point), by)
