"""Resampling at given places along some axes.

TOSA's RESIZE is used if it samples at just those places. Otherwise the neighbours are gathered and
weighted. `channel_axis` tells the layout of an image, whose batch comes first.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import ceiling, is_fixed
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic.types import INT32
from tosakit.symbolic.value import Value, made_from, shape_operand

Places = Mapping[int, Array]
"""For each axis that is resized, where each output lies, in input elements."""
PlacesFor = Callable[[int, int], Array]
"""The same for one axis, from its lengths before and after."""

_Ratio = tuple[int, int, int]
"""RESIZE puts output `i` at `(i * denominator + offset) / numerator`."""

_LARGEST_NUMERATOR, _LARGEST_SIDE, _LARGEST_SCALE = 2048, 16383, 256  # of RESIZE at level 8K
_NATIVE_TYPES = (DType.FP32, DType.FP16, DType.BF16, DType.INT8)
_SAME_PLACE = 1e-6
_LONGEST_SCALED = 1 << 20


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
        taps, weights = _taps(at, x.shape[axis], cubic, widths[axis], exclude_outside)
        factors = (sym.constant(each, result.dtype) for each in weights)
        result = _blend(result, axis, map(sym.constant, taps), factors)
    return sym.demoted(result, x)


def _taps(
    places: Array, size: int, cubic: float | None, width: float, exclude_outside: bool
) -> tuple[Array, Array]:
    """The neighbours of each place and their weights, with a row for each neighbour."""
    radius = _radius(cubic, width)
    sym.affordable([places.size, 2 * radius])
    taps = np.floor(places).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
    distances = np.abs(taps - places) / width
    weights = (1 - distances).clip(0) if cubic is None else cubic_weights(distances, cubic)
    if exclude_outside:
        weights *= (taps >= 0) & (taps < size)
    totals = weights.sum(0)
    return taps.clip(0, size - 1), weights / (totals + (totals == 0))


def _radius(cubic: float | None, width: float) -> int:
    return math.ceil(width * (1 if cubic is None else 2))


def _blend(x: Value, axis: int, taps: Iterable[Value], weights: Iterable[Value]) -> Value:
    result = sym.constant(0, x.dtype)
    for tap, weight in zip(taps, weights, strict=True):
        result += sym.take(x, tap, axis) * sym.along(weight, axis, x.rank)
    return result


def nearest_at_any_size(x: Value, axis: int, count: int, picks: PlacesFor) -> Value:
    """Like `nearest`, along one axis whose length is an extent."""

    def make(size: int, count: int) -> Array:
        return picks(size, count).clip(0, size - 1)

    bounds = 0, ceiling(x.shape[axis])
    return sym.take(x, made_from(make, (x.shape[axis], count), [count], INT32, bounds), axis)


def interpolated_at_any_size(
    x: Value, axis: int, count: int, places: PlacesFor, cubic: float | None, exclude_outside: bool
) -> Value:
    """Like `interpolated`, for float32 and along one axis whose length is an extent."""

    @lru_cache(1)
    def tables(size: int, count: int) -> tuple[Array, Array]:
        return _taps(places(size, count), size, cubic, 1, exclude_outside)

    sizes, shape = (x.shape[axis], count), (2 * _radius(cubic, 1), count)
    taps = made_from(lambda *n: tables(*n)[0], sizes, shape, INT32, (0, ceiling(sizes[0])))
    weights = made_from(lambda *n: tables(*n)[1], sizes, shape, x.dtype)
    rows = (sym.split(each, 0, shape[0]) for each in (taps, weights))
    return _blend(x, axis, *([sym.squeeze(row, 0) for row in each] for each in rows))


def scaled_length(size: int, factor: float) -> int:
    """`int(size * factor)` in float32. An extent stays one if the factor is a simple fraction."""
    if not is_fixed(size):
        ratio, limit = _as_ratio(factor)
        if size < limit:
            return size * ratio.numerator // ratio.denominator
    return int(np.float32(int(size)) * np.float32(factor))


@lru_cache(64)
def _as_ratio(factor: float) -> tuple[Fraction, int]:
    """A fraction, and the least length that it scales otherwise than the float32 does."""
    ratio = Fraction(factor).limit_denominator(_LARGEST_NUMERATOR)
    if ratio.numerator > _LONGEST_SCALED:
        return ratio, 0
    lengths = np.arange(_LONGEST_SCALED)
    scaled = np.floor(lengths.astype(np.float32) * np.float32(factor))
    (others,) = np.nonzero(scaled != lengths * ratio.numerator // ratio.denominator)
    return ratio, int(others[0]) if others.size else _LONGEST_SCALED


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
