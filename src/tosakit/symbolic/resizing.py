"""Resampling at given places along some axes.

TOSA's RESIZE is used if it samples at just those places. Otherwise the neighbours are gathered and
weighted. `channel_axis` tells the layout of an image, whose batch comes first.
"""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic.types import INT32
from tosakit.symbolic.value import Value, shape_operand

Places = Mapping[int, Array]
"""For each axis that is resized, where each output lies, in input elements."""

_Ratio = tuple[int, int, int]
"""RESIZE puts output `i` at `(i * denominator + offset) / numerator`."""

_LARGEST_NUMERATOR, _LARGEST_SIDE, _LARGEST_SCALE = 2048, 16383, 256  # of RESIZE at level 8K
_NATIVE_TYPES = (DType.FP32, DType.FP16, DType.BF16, DType.INT8)
_SAME_PLACE = 1e-6


def nearest(x: Value, picks: Places, channel_axis: int = -1) -> Value:
    """The elements at whole places. One outside its axis is taken from the edge."""
    picks = {axis: at.clip(0, x.shape[axis] - 1).astype(np.int64) for axis, at in picks.items()}
    ratios = {axis: _nearest_ratio(x.shape[axis], at) for axis, at in picks.items()}
    if native := _native(x, picks, ratios, "NEAREST", channel_axis):
        return native
    for axis, at in picks.items():
        x = sym.take(x, sym.constant(at), axis)
    return x


def interpolated(
    x: Value,
    places: Places,
    channel_axis: int = -1,
    cubic: float | None = None,
    widths: Mapping[int, float] | None = None,
    exclude_outside: bool = False,
) -> Value:
    """Of floats: linearly, or with this `cubic` coefficient. `widths` stretch the kernel."""
    widths = widths or dict.fromkeys(places, 1)
    is_plain = cubic is None and set(widths.values()) <= {1}
    ratios = {axis: _linear_ratio(at) for axis, at in places.items()}
    if is_plain and (native := _native(x, places, ratios, "BILINEAR", channel_axis)):
        return native
    result = sym.promoted(x)
    for axis, at in places.items():
        size, radius = x.shape[axis], math.ceil(widths[axis] * (1 if cubic is None else 2))
        sym.affordable([at.size, 2 * radius])
        taps = np.floor(at).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
        distances = np.abs(taps - at) / widths[axis]
        weights = (1 - distances).clip(0) if cubic is None else cubic_weights(distances, cubic)
        if exclude_outside:
            weights *= (taps >= 0) & (taps < size)
        totals = weights.sum(0)
        source, result = result, sym.constant(0, result.dtype)
        for tap, weight in zip(
            taps.clip(0, size - 1), weights / (totals + (totals == 0)), strict=True
        ):
            factor = sym.along(sym.constant(weight, source.dtype), axis, x.rank)
            result += sym.take(source, sym.constant(tap), axis) * factor
    return sym.demoted(result, x)


def weighted_sums(x: Value, places: Places) -> tuple[Value, int] | None:
    """Of int8 pixels: RESIZE's linear interpolation as int32, and the unit that this counts."""
    ratios = {axis: _linear_ratio(at) for axis, at in places.items()}
    sums = _native(x, places, ratios, "BILINEAR", -1)
    return (sums, math.prod(ratio[0] for ratio in ratios.values() if ratio)) if sums else None


def cubic_weights(distance: Array, a: float) -> Array:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _linear_ratio(places: Array) -> _Ratio | None:
    if places.size < 2:
        return None
    start, step = (
        Fraction(each).limit_denominator(_LARGEST_NUMERATOR)
        for each in (places[0], places[1] - places[0])
    )
    unit = math.lcm(start.denominator, step.denominator)
    error = np.abs(float(start) + np.arange(places.size) * float(step) - places).max()
    return (unit, int(step * unit), int(start * unit)) if error < _SAME_PLACE else None


def _nearest_ratio(size: int, picks: Array) -> _Ratio | None:
    ratio = Fraction(picks.size, size or 1)
    unit, step = 2 * ratio.numerator, 2 * ratio.denominator
    for offset in (ratio.denominator - ratio.numerator, -ratio.numerator, 0) if unit else ():
        closest = (np.arange(picks.size) * step + offset + unit // 2) // unit
        if np.array_equal(closest.clip(0, size - 1), picks):
            return unit, step, offset
    return None


def _native(
    x: Value, places: Places, ratios: Mapping[int, _Ratio | None], mode: str, channel_axis: int
) -> Value | None:
    """TOSA's RESIZE, if it can be used."""
    if x.rank != 4 or x.held_as not in _NATIVE_TYPES or not ratios or not x.size:
        return None
    sides = [axis for axis in (1, 2, 3) if axis != x.axis(channel_axis)]
    scale, offsets, borders, counts = [1, 1, 1, 1], [0, 0], [0, 0], [x.shape[at] for at in sides]
    for axis, ratio in ratios.items():
        size, count = x.shape[axis], places[axis].size
        if ratio is None or axis not in sides or size > _LARGEST_SIDE:
            return None
        (unit, step, offset), at = ratio, sides.index(axis)
        border = (count - 1) * step + offset - (size - 1) * unit
        fits = unit <= min(_LARGEST_NUMERATOR, _LARGEST_SCALE * step) and step < 16 * unit
        if not (fits and -unit <= offset < 16 * unit and -16 * unit <= border < unit):
            return None
        scale[2 * at : 2 * at + 2] = unit, step
        offsets[at], borders[at], counts[at] = offset, border, count
    if max(counts) > _LARGEST_SIDE:
        return None
    operands = [sym.move_axis(x, channel_axis, -1), *map(shape_operand, (scale, offsets, borders))]
    shape = x.shape[0], *counts, x.shape[channel_axis]
    dtype = x.dtype if x.is_float or mode == "NEAREST" else INT32
    return sym.move_axis(sym.apply("RESIZE", operands, dtype, shape, mode=mode), -1, channel_axis)
