"""The kernels' integer logistic function and tanh, as their results for every input."""

import math
from functools import cache, lru_cache

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic.types import INT8, INT16, INT32
from tosakit.tflite.integer import fixed_point
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import Multiplier, saturated, scaled

_INT16_CODES = np.arange(-(1 << 15), 1 << 15)
_RAISED = 0x800000000000000000000000000000800011009020440005C0467BAEFA7BD110
"""The kernels tabulate `logistic(i / 24)` in 16 bits. Bit `i` says that theirs is 1 higher."""


def power_of_two(scale: float) -> int | None:
    """Its exponent, if the kernels take it for one."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def stretch(is_tanh: bool, scale: float) -> tuple[int, int]:
    """The multiplier and the shift that bring an int16 to steps of 1 / (3 * 4096)."""
    exponent = power_of_two(scale)
    if exponent == -12 or (is_tanh and exponent == -11):
        return 3 << exponent + 12, 0
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return int(min(multiplier, 1 << 31)), shift


@lru_cache(16)
def interpolated(is_tanh: bool, multiplier: int, shift: int) -> Array:
    """Of int16, from the kernels' table: `tanh(x)` is `2 * logistic(2 * x) - 1`."""
    entries = np.rint(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    entries += [_RAISED >> at & 1 for at in range(256)]
    x = (_INT16_CODES * multiplier + (1 << shift >> 1)).astype(INT32).astype(np.int64) >> shift
    bits = 8 if is_tanh else 9
    at, rest = np.minimum(abs(x) >> bits, 254), abs(x) & (1 << bits) - 1
    size = (entries[at] << bits) + rest * (entries[at + 1] - entries[at])
    size = np.where(abs(x) >> bits > 254, 0xFFFF << 8 if is_tanh else 0x7FFF << 10, size)
    if is_tanh:
        result = np.where(x >= 0, size - (1 << 23), (1 << 23) - size - 1) + (1 << 7) >> 8
    else:
        result = np.where(x >= 0, size, (1 << 25) - size - 1) + (1 << 9) >> 10
    return np.asarray(result, INT16)


@cache
def in_fixed_point(is_tanh: bool, integer_bits: int) -> Array:
    """Of int16, in gemmlowp's 16-bit arithmetic."""
    function = fixed_point.tanh if is_tanh else fixed_point.logistic
    return function(sym.constant(_INT16_CODES, INT32), integer_bits, 16).value().astype(INT16)


def of_bytes(is_tanh: bool, given: Grid) -> Array:
    """TFLite Micro's, of int8, in gemmlowp's 32-bit arithmetic."""
    by = Multiplier.of(given.scale * 2**27)
    radius, steps = (
        math.floor(15 * 2.0 ** (27 - int(by.exponent))),
        given.codes() - given.zero_point,
    )
    x = scaled(sym.constant(np.where(abs(steps) < radius, steps, 0), INT32), by)
    if is_tanh:
        codes = saturated(fixed_point.halved(fixed_point.tanh(x, 4), 24), INT8)
    else:
        codes = saturated(fixed_point.halved(fixed_point.logistic(x, 4), 23), INT8, -128)
    return np.select([steps <= -radius, steps >= radius], [-128, 127], codes.value()).astype(INT8)
