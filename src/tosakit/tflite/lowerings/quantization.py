"""From one type to another."""

from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.effects import notice
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.forms import Tabulated
from tosakit.symbolic.narrow import kept_narrow
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.types import BOOL, FLOAT32, INT32
from tosakit.symbolic.value import ancestry
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import centred, saturated, scaled
from tosakit.tflite.integer.tables import looked_up
from tosakit.tflite.invocation import BYTES, FLOATS, NUMBERS, QUANTIZED, Invocation, table_of
from tosakit.tflite.registry import lowers

_SEARCHED_PLACES = 4
_ROUGH = {
    *("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "AVG_POOL2D", "RESIZE"),
    *("REDUCE_SUM", "REDUCE_PRODUCT", "RECIPROCAL", "RSQRT", "POW", "EXP", "LOG", "SIN", "COS"),
    *("TANH", "SIGMOID", "ERF", "RESULT"),
}
"""The operators whose floats may differ from a reference kernel's in their last bits."""
_SLACK = 2.0**-21
"""How far they are taken to differ: a few last places of the result, or of 1 if that is more."""


@lowers("QUANTIZE")
def quantize(op: Invocation) -> Value:
    x = op.input(0, (FLOAT32, *QUANTIZED, INT32))
    if x.is_float:
        return _from_float(x, op.output_grid())
    given, wanted = op.grid(), op.output_grid((*QUANTIZED, INT32))
    ends = [grid.zero_point - grid.limits[0] for grid in (given, wanted)]
    if (given.scale, x.dtype.itemsize, ends[0]) == (wanted.scale, wanted.dtype.itemsize, ends[1]):
        return sym.reinterpret(x, wanted.dtype)
    factor = given.scale / wanted.scale
    return scaled(x, factor, wanted.dtype, given.zero_point, wanted.zero_point)


def _from_float(x: Value, grid: Grid) -> Value:
    if x.is_constant:
        return sym.constant(grid.nearest(x.value()))
    table = table_of(x)
    if _is_rough(x) and (not table or _is_near_a_half(table.table.value(), grid)):
        notice("its input is computed in floats, so a result near a half may be one step off")
    if table:
        return looked_up(table.source, grid.nearest(table.table.value()))
    # TOSA cannot divide. A product finds the code or the one below, and a comparison decides.
    low, high = (end - grid.zero_point for end in grid.limits)
    bounds: dict[str, Any] = {
        "min_val": float(low),
        "max_val": float(high - 1),
        "nan_mode": "IGNORE",
    }
    below = sym.function("FLOOR", pointwise("CLAMP", [x * (1 / grid.scale)], **bounds))
    place = pointwise("CAST", [below], INT32, bounds=(low, high - 1)) - low
    is_above = x >= sym.take(sym.constant(_thresholds(grid)), place, 0)
    return saturated(place + sym.cast(is_above, INT32) + low, grid.dtype, grid.zero_point)


def _is_rough(x: Value) -> bool:
    """A quotient is too, since it is a product with a reciprocal."""
    floats = (y for y in ancestry([x], lambda y: not y.is_float) if y.is_float)
    return any(y.op in _ROUGH or y.exact for y in floats)


def _is_near_a_half(reals: Array, grid: Grid) -> bool:
    slack = np.nan_to_num(np.maximum(abs(reals), 1) * _SLACK)
    return not np.array_equal(grid.nearest(reals - slack), grid.nearest(reals + slack))


def _thresholds(grid: Grid) -> Array:
    """The least float32 that gets each code but the first."""
    codes = grid.codes()[1:]
    reals = ((codes - grid.zero_point - 0.5) * grid.scale).astype(FLOAT32)
    for _ in range(_SEARCHED_PLACES):
        reals = np.nextafter(reals, np.float32(-np.inf))
    for _ in range(2 * _SEARCHED_PLACES):
        reals = np.where(
            grid.nearest(reals) < codes, np.nextafter(reals, np.float32(np.inf)), reals
        )
    return np.asarray(reals)


@lowers("DEQUANTIZE")
def dequantize(op: Invocation) -> Value:
    x = op.input(0)
    if x.is_float:
        return sym.as_float32(kept_narrow(x))
    result = dequantized(op, 0)
    if x.dtype in BYTES and not x.is_constant and op.tensor(0).scales.size == 1:
        result.integer_form = Tabulated(x, sym.constant(op.grid().reals()))
    return result


def dequantized(op: Invocation, at: int) -> Value:
    """An input as float32, with one scale or with one for each place along an axis."""
    x, tensor = op.input(at, QUANTIZED), op.tensor(at)
    codes = kept_narrow(x)
    if tensor.scales.size <= 1:
        grid = op.grid(at)
        if codes is not x:
            return (sym.as_float32(codes) - grid.zero_point) * grid.scale
        return sym.as_float32(centred(x, grid.zero_point)) * grid.scale
    axis = x.axis(tensor.axis)
    if abs(tensor.zero_points).max() >> 16:
        raise Malformed(f"a zero point of {tensor.name!r} is no {x.dtype}")
    scales, points = (
        sym.along(sym.constant(each, FLOAT32), axis, x.rank)
        for each in (op.channel_scales(at, axis), tensor.zero_points)
    )
    return (sym.as_float32(codes) - points) * scales


@lowers("CAST")
def cast(op: Invocation) -> Value:
    x, dtype = op.input(0), op.output.dtype
    if dtype not in (*NUMBERS, BOOL) and not types.is_float(dtype):
        raise Refusal(f"there is no lowering of a cast to {dtype.name}")
    if x.dtype in FLOATS and dtype in QUANTIZED:  # LiteRT saturates
        x = sym.clamp(sym.as_float32(x), *types.limits(dtype))
    return sym.cast(x, dtype)


@lowers("DENSIFY")
def densify(op: Invocation) -> Value:
    """A sparse constant is dense as soon as it is read."""
    return op.input(0)
