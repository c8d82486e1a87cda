"""Softmax and its kin, along the last axis."""

import math

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT16, INT32, UINT8
from tosakit.tflite.integer import fixed_point
from tosakit.tflite.integer.scaling import Multiplier, centred, saturated, scaled
from tosakit.tflite.integer.tables import between_entries, interpolated, segment_table
from tosakit.tflite.invocation import BYTES, FLOATS, QUANTIZED, Invocation
from tosakit.tflite.registry import lowers

_DIFFERENCE_BITS, _SUM_BITS = 5, 12
"""The integer bits of an exponent, and of a sum of exponentials."""
_SMALLEST_NORM = 1e-6
_INT16_SPAN = 65535


def _below_top(x: Value) -> Value:
    """How far each element is from the greatest of its row."""
    if x.is_float:
        return x - sym.greatest(x, [-1])
    low, high = types.limits(x.dtype)
    return sym.reinterpret(centred(x) - centred(sym.greatest(x, [-1])), INT32, (low - high, 0))


@lowers("SOFTMAX")
def softmax(op: Invocation) -> Value:
    x, beta = op.input(0, (*FLOATS, *QUANTIZED)), op.option("beta")
    if x.is_float:
        powers = sym.function("EXP", _below_top(sym.promoted(x)) * beta)
        return sym.demoted(powers / sym.total(powers, [-1]), x)
    dtype = op.output.dtype
    if dtype not in (x.dtype, INT16):
        raise Refusal(f"it has no kernel from {x.dtype} to {dtype}")
    if x.dtype == INT16:
        return _softmax_of_int16(op, x, beta)
    powers, total = _exponentials(_below_top(x), *_exponent_scale(op, beta))
    inverse, zeros = fixed_point.reciprocal(total)
    # Up to 34 places in all, which is more than one shift may take.
    share = sym.shift_right(fixed_point.product(powers, inverse), 4)
    places = (_SUM_BITS + 31 - 8 * dtype.itemsize - 4) - zeros
    steps = fixed_point.shifted_right(share, places, rounds_up=True)
    return saturated(sym.reinterpret(steps, INT32, (0, 1 << 16)), dtype, types.limits(dtype)[0])


def _exponent_scale(op: Invocation, beta: float) -> tuple[Multiplier, int]:
    """From differences to exponents, and the least difference whose exponent fits."""
    unit = 2 ** (31 - _DIFFERENCE_BITS)
    by = Multiplier.of(min(beta * op.grid().scale * unit, 2**31 - 1))
    if by.exponent < 1:
        raise Malformed("its beta times its input's scale is too small for its kernels")
    return by, -math.floor((2**_DIFFERENCE_BITS - 1) * unit / 2 ** int(by.exponent))


def _exponentials(differences: Value, by: Multiplier, least: int) -> tuple[Value, Value]:
    """As Q0, and the sum of each row as Q12."""
    steps = np.arange(-255, 1)
    exponents = scaled(sym.constant(np.maximum(steps, least), INT32), by)
    table = fixed_point.exp_of_negative(exponents, _DIFFERENCE_BITS).value() * (steps >= least)
    # Two TABLEs of int16, which every NPU has, hold the halves. Each entry stands twice, so that no
    # slope after it is too steep.
    place = scaled(differences + 127, 256, INT16)
    high, low = (
        interpolated(place, np.append(half.repeat(2), half[-1]))
        for half in (table >> 16, (table & 0xFFFF) - (1 << 15))
    )
    powers = fixed_point.shifted_left(high, 9) + (sym.shift_right(low, 7) + (1 << 15))
    return powers, sym.total(fixed_point.shifted_right(powers, _SUM_BITS, rounds_up=True), [-1])


def _softmax_of_int16(op: Invocation, x: Value, beta: float) -> Value:
    """By tables of `exp` from -10 to 0, and of `1 / (1 + x)` from 0 to 1."""
    real = FLOAT32 if op.is_micro else float

    def scales(span: float) -> Array:
        return np.asarray(np.array([span, 2], real) / _INT16_SPAN)

    exp = segment_table(lambda x, c: c("exp", x), scales(10), 32767)
    inverse = segment_table(lambda x, _: 1 / (1 + x), scales(1), -32768)
    exponents = scaled(
        _below_top(x), op.grid().scale * beta / (10 / _INT16_SPAN), INT16, output_zp=32767
    )
    powers = centred(between_entries(exponents, exp))
    total = sym.total(powers, [-1])
    zeros = fixed_point.leading_zeros(total)
    fraction = fixed_point.shifted_right(fixed_point.shifted_left(total, zeros - 1), 14, True)
    factor = centred(between_entries(saturated(fraction, INT16, -(3 << 15)), inverse))
    return saturated(fixed_point.shifted_right(powers * factor, 31 - zeros, True), INT16)


@lowers("LOG_SOFTMAX")
def log_softmax(op: Invocation) -> Value:
    x = op.input(0, (*FLOATS, *BYTES))
    differences = _below_top(x)
    if x.is_float:
        return differences - sym.function("LOG", sym.total(sym.function("EXP", differences), [-1]))
    by, least = _exponent_scale(op, 1)
    logarithm = fixed_point.logarithm(_exponentials(differences, by, least)[1])
    back = Multiplier.of(2 ** int(by.shift) / int(by.fraction))
    floor = fixed_point.multiplied(logarithm + -(1 << 31), back.fraction, back.exponent)
    is_kept = differences > sym.maximum(floor, least - 1)
    exponents = scaled(sym.where(is_kept, differences, 0), by)
    steps = sym.where(is_kept, fixed_point.halved(exponents - logarithm, 22), -255)
    return saturated(steps, x.dtype, types.limits(x.dtype)[1])


@lowers("L2_NORMALIZATION")
def l2_normalization(op: Invocation) -> Value:
    x = op.input(0, (*FLOATS, *BYTES))
    if op.option("activation", "NONE") != "NONE":
        raise Refusal("its kernels take no fused activation")
    if x.is_float:
        return x / sym.maximum(sym.sqrt(sym.total(x * x, [-1])), _SMALLEST_NORM)
    steps = centred(x, op.grid().zero_point)
    fraction, exponent = fixed_point.inverse_root(sym.total(steps * steps, [-1]))
    if x.dtype == UINT8:
        return saturated(fixed_point.multiplied(steps * 128, fraction, exponent), UINT8, 128)
    return saturated(fixed_point.multiplied(steps, fraction, exponent + 7), x.dtype)
