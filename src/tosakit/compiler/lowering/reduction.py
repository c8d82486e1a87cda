"""Reductions, ARGMAX and pools."""

import math

import numpy as np

from tosakit.compiler.expr import (
    Expr,
    Range,
    Unsupported,
    clamp,
    constant,
    is_nan,
    load,
    maximum,
    minimum,
    require_within,
    select,
)
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr, inverse
from tosakit.compiler.lowering.movement import padded
from tosakit.compiler.lowering.rescale import Scaling
from tosakit.compiler.reductions import Reduction
from tosakit.compiler.views import View
from tosakit.ir.extents import bounds, ceiling, is_fixed
from tosakit.kernels.types import F32, F64, I32, I64
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.fixed_point import reciprocal_scale

_GREATEST_FP8E4M3 = 448.0
"""The type has no infinity."""
_MOST_PADDING_PER_ELEMENT = 64
"""Pools read a padded copy. One that is nearly all padding is not worth the memory."""
_COUNTDOWNS = (1 << 12, 1 << 16, 1 << 20)
"""The lengths of ARGMAX's table for a dynamic axis. Each serves all the sizes up to it."""


def _reduce(context: NodeContext, source: TensorExpr, axes: list[int], combine: str) -> Expr:
    """`source` combined along `axes`, in the output's shape. Other axes keep their memory order."""
    kept = [axis for axis in source.memory_order if axis not in axes]
    arranged = source.permute([*kept, *axes])
    shape, window = arranged.shape[: len(kept)], arranged.shape[len(kept) :]
    expr = arranged.expr
    known: Range | None = None if expr.type.is_float else (expr.low, expr.high)
    if known and combine == "add":
        count = math.prod(window)
        ends = [end * each for end in known for each in (bounds(count)[0], ceiling(count))]
        known = min(ends), max(ends)
        expr = expr.to(I32 if I32.holds(*known) else I64)
    totals = context.steps.compute(Reduction(expr, window, combine), expr.type, shape, known)
    return totals.permute(inverse(kept)).expr.rewrite(lambda view: view.reshape(context.shape))


def _along_axis(context: NodeContext, expr: Expr, combine: str) -> Expr:
    return _reduce(
        context, TensorExpr(expr, context.op.inputs[0].shape), [context.op.attr("axis")], combine
    )


def _input(context: NodeContext) -> Expr:
    return context.decode(context.operand(0).expr, 0)


def _with_nan_mode(context: NodeContext, extreme: str) -> str:
    return f"{extreme}_number" if context.op.attr("nan_mode") == "IGNORE" else extreme


def _simple(combine: str) -> Lowering:
    return lambda context: context.result(
        _along_axis(context, _input(context), _with_nan_mode(context, combine))
    )


def _sum(context: NodeContext) -> TensorExpr:
    value = _input(context)
    if value.type.is_float:
        return context.result(_along_axis(context, value, "add") + 0.0)  # the sum starts from +0
    count = ceiling(context.op.inputs[0].shape[context.op.attr("axis")])
    low, high = context.dtype.limits
    if low <= value.low * count and value.high * count <= high:
        return context.result(_along_axis(context, value, "add"))
    if not I64.holds(value.low * count, value.high * count):
        raise Unsupported
    # Every partial sum lies between the sum of the negative terms and that of the positive ones.
    value = context.repeatable(0).expr
    losses, gains = (
        require_within(_along_axis(context, part, "add"), low, high)
        for part in (minimum(value, 0), maximum(value, 0))
    )
    return context.result((losses + gains).to(context.storage))


def _product(context: NodeContext) -> TensorExpr:
    """In fp64, as the specification checks it: fp32 may overflow on the way to a modest result."""
    return context.result(_along_axis(context, _input(context).to(F64), "mul").to(F32))


def _arg_extreme(context: NodeContext) -> TensorExpr:
    """The greatest of keys that hold the value above, and the distance from the end below."""
    shape, axis = context.op.inputs[0].shape, context.op.attr("axis")
    value = 0 - _input(context) if context.op.node.op == "ARGMIN" else _input(context)
    if value.type.is_float:
        value = _rank(value, ignores_nan=context.op.attr("nan_mode") == "IGNORE")
    roomy = () if is_fixed(shape[axis]) else (n for n in _COUNTDOWNS if shape[axis] <= n)
    last = (next(iter(roomy), None) or int(shape[axis])) - 1
    width = last.bit_length()
    countdown = np.arange(last, -1, -1).reshape(-1, *[1] * (len(shape) - 1 - axis))
    keys = (value << width) + constant(countdown, I32, shape)
    distance = _along_axis(context, keys, "max") & ((1 << width) - 1)
    return context.result((last - distance).within(0, last))


def _rank(value: Expr, *, ignores_nan: bool) -> Expr:
    """Integers in the order of the floats. The zeros are alike, and NaN is least or greatest."""
    least, greatest = I32.limits
    bits = (value + 0.0).reinterpret(I32)
    ordered = bits ^ ((bits >> 31) & greatest)
    return select(is_nan(value), least if ignores_nan else greatest, ordered)


def _windows(context: NodeContext, fill: Array) -> TensorExpr:
    """The input as [batch, output row, output column, channel, kernel row, kernel column]."""
    image = context.view(0)
    top, _, left, _ = context.op.ints("pad")
    batch, height, width, channels = image.shape
    kernel, stride = context.op.ints("kernel"), context.op.ints("stride")
    sides = [(context.shape[1 + at] - 1) * stride[at] + kernel[at] for at in (0, 1)]
    shape = batch, max(sides[0], top + height), max(sides[1], left + width), channels
    if math.prod(shape) > _MOST_PADDING_PER_ELEMENT * image.size:
        raise Unsupported
    if shape != image.shape:
        image = padded(context, image, (0, top, left, 0), shape, fill)
    places = image.slice((0, 0, 0, 0), context.shape, (1, *stride, 1))
    strides = (*places.strides, *image.strides[1:3])
    windows = View(image.buffer, (*context.shape, *kernel), strides, image.offset)
    return TensorExpr(context.decode(load(windows), 0), windows.shape)


def _max_pool(context: NodeContext) -> TensorExpr:
    combine = _with_nan_mode(context, "max")
    if context.dtype.is_float:
        least = -_GREATEST_FP8E4M3 if context.dtype is DType.FP8E4M3 else -math.inf
        fill: float = least if combine == "max" else math.nan
    else:
        fill = context.dtype.limits[0]
    windows = _windows(context, np.array(fill).astype(context.dtype.numpy))
    return context.result(_reduce(context, windows, [4, 5], combine))


def _window_counts(context: NodeContext) -> Array:
    """How many of each window's elements are inside the image, as [row, column, 1].

    An axis without padding has one count for all, whatever its size.
    """
    counts = []
    for axis in (0, 1):
        if not any(context.op.ints("pad")[2 * axis : 2 * axis + 2]):
            counts.append(np.array([int(context.op.ints("kernel")[axis])]))
            continue
        starts = np.arange(int(context.shape[1 + axis])) * context.op.ints("stride")[axis]
        starts -= int(context.op.ints("pad")[2 * axis])
        stops = np.minimum(
            starts + int(context.op.ints("kernel")[axis]), int(context.op.inputs[0].shape[1 + axis])
        )
        counts.append(stops - np.maximum(starts, 0))
    return np.expand_dims(np.outer(*counts), -1)


def _average_pool(context: NodeContext) -> TensorExpr:
    input_zp, counts = context.op.value("input_zp"), _window_counts(context)
    taps = int(math.prod(context.op.ints("kernel")))
    may_overflow = context.dtype.is_integer and (taps << context.dtype.bits) > I32.limits[1]
    if counts.min() < 1 or may_overflow:
        raise Unsupported
    total = _reduce(context, _windows(context, input_zp), [4, 5], "add")
    if context.dtype.is_float:
        return context.result((total + 0.0) / constant(counts, F32, context.shape))
    multiplier, shift = reciprocal_scale(counts)
    scaling = Scaling(multiplier, shift, context.shape, zero_point=context.op.scalar("output_zp"))
    mean = scaling.apply(total + constant(-taps * input_zp.item(), I32))
    return context.result(clamp(mean, *context.dtype.limits))


LOWERINGS: dict[str, Lowering] = {
    "ARGMAX": _arg_extreme,
    "ARGMIN": _arg_extreme,
    "AVG_POOL2D": _average_pool,
    "AVG_POOL2D_ADAPTIVE": _average_pool,
    "MAX_POOL2D": _max_pool,
    "MAX_POOL2D_ADAPTIVE": _max_pool,
    "REDUCE_ALL": _simple("min"),
    "REDUCE_ANY": _simple("max"),
    "REDUCE_MAX": _simple("max"),
    "REDUCE_MIN": _simple("min"),
    "REDUCE_PRODUCT": _product,
    "REDUCE_SUM": _sum,
}
