"""Scaling integers in fixed point."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.types import INT8, INT16, INT32, Type
from tosakit.symbolic.value import Value

RoundingMode = Literal["SINGLE_ROUND", "DOUBLE_ROUND"]

_LEAST_SHIFT, _MOST_SHIFT = 2, 62


def fixed_point(factor: Array | float, bits: int = 31) -> tuple[Array, Array]:
    """Multipliers and shifts for factors from 0 to 2**(bits - 2), with halves rounded up."""
    fraction, exponent = np.frexp(np.asarray(factor, float))
    fraction, carry = np.frexp(np.floor(np.ldexp(fraction, bits) + 0.5))
    shift = 2 * bits - exponent - carry
    assert (shift >= _LEAST_SHIFT).all(), "the caller bounds its factors"
    multiplier = np.rint(np.ldexp(fraction, bits - np.maximum(shift - _MOST_SHIFT, 0)))
    return np.asarray(multiplier, INT32), np.asarray(np.minimum(shift, _MOST_SHIFT), INT8)


def rescale(
    x: Value,
    factor: Array | float,
    dtype: Type,
    input_zp: int = 0,
    output_zp: int = 0,
    rounding_mode: RoundingMode = "SINGLE_ROUND",
) -> Value:
    """RESCALE by factors that broadcast to `x` and vary along one axis at most.

    The result saturates to `dtype`, but before that it must be below 2**29 in magnitude.
    """
    return rescale_by(x, *fixed_point(factor), dtype, input_zp, output_zp, rounding_mode)


def rescale_by(
    x: Value,
    multiplier: Array,
    shift: Array,
    dtype: Type,
    input_zp: int = 0,
    output_zp: int = 0,
    rounding_mode: RoundingMode = "SINGLE_ROUND",
    scale32: bool = True,
) -> Value:
    """RESCALE by `multiplier / 2**shift`. Without `scale32`, the multipliers have 16 bits."""
    more = [
        sym.constant(multiplier.ravel(), INT32 if scale32 else INT16),
        sym.constant(shift.ravel(), INT8),
        replace(sym.constant([input_zp], x.dtype), held_as=x.held_as),
        sym.constant([output_zp], dtype),
    ]
    attrs = {
        "scale32": scale32,
        "rounding_mode": rounding_mode,
        "per_channel": shift.size > 1,
        "input_unsigned": False,
        "output_unsigned": False,
    }
    if shift.size == 1:
        return pointwise("RESCALE", [x], dtype, None, None, more, **attrs)
    axis = shift.shape.index(shift.size) - shift.ndim
    last = sym.move_axis(x, axis, -1)
    return sym.move_axis(
        sym.apply("RESCALE", [last, *more], dtype, last.shape, None, None, **attrs), -1, axis
    )
