"""Conversion between any two numeric types."""

import ml_dtypes
import numpy as np

from tosakit.numerics.dtypes import DType
from tosakit.numerics.floats import round_to
from tosakit.symbolic import types
from tosakit.symbolic.arithmetic import clamp, equal, minimum, shift_right, where
from tosakit.symbolic.floats import (
    exactly,
    is_finite,
    is_nan,
    leading_bits,
    promoted,
    round_to_even,
    truncate,
)
from tosakit.symbolic.integers import widened, wrapped
from tosakit.symbolic.layout import held
from tosakit.symbolic.pointwise import pointwise, reinterpret
from tosakit.symbolic.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, POWER_OF_TWO, Type
from tosakit.symbolic.value import Value, constant, integer_holder

_LIMB_BITS = 24  # as many as a float32 holds exactly


def cast(x: Value, dtype: Type, saturate: bool = True) -> Value:
    """Floats are truncated to integers, and integers wrap. `saturate` is for 8-bit floats."""
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return ~equal(as_float32(x) if x.is_float and x.dtype != FLOAT64 else x, 0)
    if types.is_integer(dtype):
        return wrapped(_truncated(x, dtype) if x.is_float else widened(x), dtype)
    if dtype == FLOAT64 and x.array is not None:
        return constant(x.array, FLOAT64)
    holder = types.run_time_holder(dtype)
    if x.dtype == FLOAT64 and holder.bits > 8 and holder.numpy == dtype:
        return constant(round_to(x.value(), holder))
    x = as_float32(x)
    if dtype == FLOAT32:
        return x
    if dtype == POWER_OF_TWO:
        return to_power_of_two(x, saturate)
    if dtype.itemsize == 1:
        return _to_tiny_float(x, dtype, saturate)
    return pointwise("CAST", [x], dtype)


def as_float32(x: Value) -> Value:
    if x.dtype == FLOAT32:
        return x
    if x.array is not None:
        return constant(x.array, FLOAT32)
    if x.is_float:
        return promoted(x)
    if x.dtype == BOOL:
        return where(x, constant(1, FLOAT32), 0)
    if x.dtype.kind == "i" and x.held_as.bits <= 32:
        return pointwise("CAST", [x], FLOAT32)
    x = widened(x)
    if types.within(x.bounds, DType.INT32.limits):
        return pointwise("CAST", [held(x, DType.INT32)], FLOAT32)
    most = 1 << 2 * _LIMB_BITS
    if not types.within(x.bounds, (-most, most)):
        # Three limbs would round twice. The bits that two cannot hold count only if any is set.
        is_short, cut = (x >= -most) & (x <= most), shift_right(x, 16) | minimum(x & 0xFFFF, 1)
        short = clamp(where(is_short, x, cut), -most, most)
        return as_float32(short) * where(is_short, constant(1, FLOAT32), 2.0**16)
    low = wrapped(x & (1 << _LIMB_BITS) - 1, INT32)
    return as_float32(shift_right(x, _LIMB_BITS)) * 2.0**_LIMB_BITS + as_float32(low)


def rounded(x: Value, dtype: Type) -> Value:
    """TOSA's own cast to int8, int16 or int32: to even, saturating. NaN gives the least value."""
    return pointwise("CAST", [where(equal(x, x), x, -np.inf)], dtype)


def _truncated(x: Value, dtype: Type) -> Value:
    """A float as an int64, if it is in the range of `dtype`."""
    if x.array is not None:
        return widened(constant(np.nan_to_num(x.array.astype(float)), _whole_type(dtype)))
    rest = truncate(as_float32(exactly(x)))
    if integer_holder(types.limits(dtype))[0] is DType.INT32:
        return widened(rounded(rest, INT32))
    total, rest = constant(0, INT64), where(is_nan(rest), 0, rest)
    for place in (2 * _LIMB_BITS, _LIMB_BITS, 0):
        limb = truncate(rest * 2.0**-place)
        total += widened(rounded(limb, INT32)) * (1 << place)
        rest -= limb * 2.0**place
    return total


def _whole_type(dtype: Type) -> Type:
    return dtype if dtype.itemsize == 8 else INT64


def to_power_of_two(x: Value, saturate: bool, rounding: str = "up") -> Value:
    """A float32's magnitude as a float8e8m0. `rounding` is up, down, or nearest with ties up."""
    size, below = abs(x), constant(2.0**-127, FLOAT32)
    for step in (64, 64, 64, 32, 16, 8, 4, 2, 1):  # the exponents span 254
        below = where(below * 2.0**step <= minimum(size, 2.0**127), below * 2.0**step, below)
    is_raised = size > below if rounding == "up" else size >= below * 1.5
    near = below if rounding == "down" else where(is_raised, below * 2, below)
    is_held = equal(x, x) if saturate else (size >= 2.0**-127) & (size <= 2.0**127)
    return reinterpret(where(is_held, minimum(near, 2.0**127), np.nan), POWER_OF_TWO)


def _to_tiny_float(x: Value, dtype: Type, saturate: bool) -> Value:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    largest, step = float(info.max), float(info.smallest_subnormal)
    has_nan = info.bits == 8
    if saturate or not has_nan:
        x = clamp(x, -largest, largest)
    if types.holder(dtype) is not DType.FP32:
        return pointwise("CAST", [x], dtype)
    is_subnormal = abs(x) < float(info.smallest_normal)
    near = where(
        is_subnormal, round_to_even(x * (1 / step)) * step, leading_bits(x, info.nmant + 1)
    )
    if has_nan:  # these are the `fnuz` types, whose NaN takes the place of -0
        near = where(equal(near, 0), 0, near)
        near = where(is_finite(x) & (abs(near) <= largest), near, np.nan)
    return reinterpret(near, dtype)
