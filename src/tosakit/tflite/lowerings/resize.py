"""Resizing images."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Value, resizing
from tosakit.symbolic.effects import notice
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.rescaling import rescale, rescale_by
from tosakit.symbolic.types import FLOAT32, INT8, INT32, UINT8
from tosakit.tflite.integer.grids import round_away
from tosakit.tflite.integer.scaling import bounded, centred, saturated
from tosakit.tflite.invocation import FLOATS, NUMBERS, QUANTIZED, Invocation
from tosakit.tflite.registry import lowers

_BITS = 10
"""Of the fraction of a place, in the integer kernel."""
_UNIT = 1 << _BITS
_EXACT_UNIT = 1 << 15
"""A byte and a half in such fractions fit a float32."""

_Places = dict[int, Array]


def _spans(op: Invocation, x: Value) -> dict[int, tuple[int, int, int]]:
    """For each axis its new size, and the lengths in the input and the output that correspond."""
    counts = op.ints(1, 2)
    if min(*counts, *x.shape[1:3]) < 1:
        raise Malformed(f"it resizes {x} to {counts}; each size must be at least 1")
    sym.affordable(counts)
    less = [int(op.option("align_corners") and count > 1) for count in counts]
    return {at + 1: (n, x.shape[at + 1] - less[at], n - less[at]) for at, n in enumerate(counts)}


def _centres(op: Invocation, x: Value) -> _Places:
    """In float32, and not yet moved back by half a pixel."""
    half = 0.5 * op.option("half_pixel_centers")
    return {
        axis: (np.arange(count, dtype=FLOAT32) + half) * (np.float32(source) / np.float32(target))
        for axis, (count, source, target) in _spans(op, x).items()
    }


@lowers("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(op: Invocation) -> Value:
    x, pick = op.input(0, NUMBERS, rank=4), round_away if op.option("align_corners") else np.floor
    return resizing.nearest(x, {axis: pick(at) for axis, at in _centres(op, x).items()})


@lowers("RESIZE_BILINEAR")
def resize_bilinear(op: Invocation) -> Value:
    x, is_centred = op.input(0, (*FLOATS, *QUANTIZED), rank=4), op.option("half_pixel_centers")
    spans, half = _spans(op, x), 0.5 * is_centred
    if x.is_float:
        places = {at: (np.arange(n) + half) * a / b - half for at, (n, a, b) in spans.items()}
        return resizing.interpolated(x, places)
    if x.dtype == UINT8:
        return _of_uint8(x, {axis: at - half for axis, at in _centres(op, x).items()})
    places = {}
    for axis, (count, source, target) in spans.items():
        step = (source * _UNIT + target // 2) // target
        places[axis] = (np.arange(count) * step + (step // 2 - _UNIT // 2) * is_centred) / _UNIT
    x, places = _without_copies(x, places)
    if not places:
        return x
    if x.dtype == INT8 and (native := resizing.weighted_sums(x, places)):
        # The multiplier's last bit takes halves away from zero, and is too small to do more.
        return rescale_by(
            native[0], np.array(2**30 + 1), np.array(native[1].bit_length() + 29), INT8
        )
    return _gathered(x, places)


def _without_copies(x: Value, places: _Places) -> tuple[Value, _Places]:
    """With the axes done that need no interpolation."""
    rest = {
        axis: at
        for axis, at in places.items()
        if x.shape[axis] > 1 and not np.array_equal(at, np.arange(x.shape[axis]))
    }
    counts = (at.size if x.shape[axis] == 1 else 1 for axis, at in places.items())
    return sym.tile(x, [1, *counts, 1]), rest


def _neighbours(x: Value, axis: int, places: Array) -> list[Value]:
    ends = (end(places).clip(0, x.shape[axis] - 1) for end in (np.floor, np.ceil))
    return [sym.take(x, sym.constant(at, INT32), axis) for at in ends]


def _gathered(x: Value, places: _Places) -> Value:
    """A sum has up to 36 bits, so after the first axis its two parts are blended apart."""

    def blended(y: Value, axis: int) -> Value:
        if axis not in places:
            return y * _UNIT
        first, second = _neighbours(y, axis, places[axis])
        weight = sym.along(sym.constant(places[axis] % 1 * _UNIT, INT32), axis, 4)
        return first * (_UNIT - weight) + second * weight

    lines = bounded(blended(centred(x), 2), _UNIT << 15)
    high, low = blended(sym.shift_right(lines, _BITS), 1), blended(lines & _UNIT - 1, 1)
    is_negative = sym.shift_right(high + sym.shift_right(low, _BITS), 31)
    total = high + sym.shift_right(low + is_negative, _BITS)
    return saturated(sym.shift_right(total + _UNIT // 2, _BITS), x.dtype)


def _of_uint8(x: Value, places: _Places) -> Value:
    """The kernel works in float32. If no step of that rounds, integers give the same."""
    copied, rest = _without_copies(x, {axis: at.astype(float) for axis, at in places.items()})
    if not rest:
        return copied
    if not any((at * _UNIT % 1).any() for at in places.values()):
        native = resizing.weighted_sums(copied, rest)
        if native and native[1] <= _EXACT_UNIT and native[1].bit_count() == 1:
            return sym.reinterpret(rescale(native[0], 1 / native[1], INT8), UINT8)
    notice("its reference kernel rounds floats, so to be exact it is not in integer operators")
    fractions = [places[axis] - np.floor(places[axis]).clip(0) for axis in (1, 2)]
    down, across = ([1 - at, at] for at in fractions)
    rows, total = _neighbours(sym.as_float32(x), 1, places[1]), sym.constant(0, FLOAT32)
    for column in (0, 1):
        for row in (0, 1):
            corner = _neighbours(rows[row], 2, places[2])[column]
            total += corner * down[row][:, None, None] * across[column][:, None]
    return saturated(sym.rounded(sym.function("FLOOR", total + 0.5), INT32), UINT8)
