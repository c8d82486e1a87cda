"""Matrix products, and convolutions of one to three dimensions: of floats, int8 or int16.

Inputs are `[batch, *places, channels]`, and weights `[outputs, *kernel, inputs of a group]`. The
sums of int16 are int48, which only RESCALE takes, so those allow neither groups nor cropping.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import DType
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT32, INT64
from tosakit.symbolic.value import Value
from tosakit.symbolic.windows import WindowAxis, as_one_row, fitted

ZeroPoints = tuple[int, int]
"""Of the input and the weights, if those are int8."""


def dot_products(
    op: str,
    operands: Sequence[Value],
    shape: Sequence[int],
    zero_points: ZeroPoints = (0, 0),
    **attrs: Any,
) -> Value:
    """One of TOSA's convolutions, of an input, weights and a bias."""
    x, weight, bias = operands
    if x.size == 0 or weight.size == 0:
        return sym.expand(bias, shape)
    points = [sym.constant([zero_points[0]], x.dtype), sym.constant([zero_points[1]], weight.dtype)]
    wide = DType.INT48 if x.held_as is DType.INT16 else None
    if wide:
        bias = replace(sym.constant(bias.value(), INT64), held_as=wide)
    attrs |= {"acc_type": DType.FP32 if x.is_float else wide or DType.INT32, "local_bound": False}
    return sym.apply(op, [x, weight, bias, *points], bias.dtype, shape, wide, **attrs)


def batched_product(
    a: Value,
    b: Value,
    zero_points: ZeroPoints = (0, 0),
    finish: Callable[[Value], Value] = lambda sums: sums,
) -> Value:
    """MATMUL of stacks of matrices that broadcast. `finish` gets the sums before any reshaping."""
    batch = sym.broadcast_shape(a.shape[:-2], b.shape[:-2])
    left, right = (
        sym.reshape(sym.expand(x, batch + x.shape[-2:]), (math.prod(batch), *x.shape[-2:]))
        for x in (a, b)
    )
    shape, wide = (*left.shape[:2], b.shape[-1]), DType.INT48 if a.held_as is DType.INT16 else None
    dtype = (
        (FLOAT32 if a.dtype.itemsize < 4 else a.dtype) if a.is_float else INT64 if wide else INT32
    )
    if a.size == 0:
        sums = sym.full(shape, 0, dtype)
    else:
        points = [sym.constant([each], a.dtype) for each in zero_points]
        sums = sym.apply("MATMUL", [left, right, *points], dtype, shape, wide)
    return sym.reshape(finish(sym.demoted(sums, a) if a.is_float else sums), (*batch, *shape[1:]))


def bias_or_zero(bias: Value | None, x: Value, channels: int) -> Value:
    if bias and bias.shape != (channels,):
        raise Malformed(f"the bias is {bias}; it must have {channels} elements")
    return bias or sym.full([channels], 0, x.dtype if x.is_float else INT32)


def convolve(
    pixels: Value,
    weight: Value,
    axes: Sequence[WindowAxis],
    bias: Value | None = None,
    group: int = 1,
    zero_points: ZeroPoints = (0, 0),
) -> Value:
    """With a group for each channel it is depthwise."""
    if len(axes) == 1:
        compute = partial(convolve, bias=bias, group=group, zero_points=zero_points)
        return as_one_row(compute, axes[0], pixels, weight)
    pixels, attrs = fitted(pixels, axes, zero_points[0])
    attrs["dilation"] = tuple(axis.dilation if axis.kernel > 1 else 1 for axis in axes)
    bias = bias_or_zero(bias, pixels, weight.shape[0])
    shape = pixels.shape[0], *(axis.count for axis in axes), bias.size // group
    if 1 < group == pixels.shape[-1] and len(axes) == 2:
        weight = sym.reshape(sym.move_axis(weight, 0, -1), (*weight.shape[1:3], group, shape[-1]))
        operands, shape = (pixels, weight, bias), (*shape[:-1], bias.size)
        return dot_products("DEPTHWISE_CONV2D", operands, shape, zero_points, **attrs)
    parts = sym.split(pixels, -1, group), sym.split(weight, 0, group), sym.split(bias, 0, group)
    op, groups = f"CONV{len(axes)}D", zip(*parts, strict=True)
    return sym.concat([dot_products(op, x, shape, zero_points, **attrs) for x in groups], -1)


def convolve_transposed(
    pixels: Value,
    weight: Value,
    axes: Sequence[WindowAxis],
    bias: Value | None = None,
    group: int = 1,
    zero_points: ZeroPoints = (0, 0),
) -> Value:
    """`axes` are those of the convolution that would lead from the result back to the input."""
    # Zeros put between the weights would turn an infinite input into NaN.
    is_dilated = pixels.is_float and any(axis.reach > axis.kernel for axis in axes)
    if group > 1 or len(axes) == 3 or is_dilated:
        return _as_forward(pixels, weight, axes, bias, group, zero_points)
    if len(axes) == 1:
        compute = partial(convolve_transposed, bias=bias, zero_points=zero_points)
        return as_one_row(compute, axes[0], pixels, weight)
    # TRANSPOSE_CONV2D crops less than a kernel from each side, and a slice takes the rest.
    out_pad, sizes, crops = [], [], {}
    for at, axis in enumerate(axes, 1):
        weight = sym.spread(weight, at, axis.dilation, zero_points[1])
        sides = -axis.before, -axis.overhang
        own = [max(side, 1 - axis.reach) for side in sides]
        crops[at] = sides[0] - own[0], sides[1] - own[1]
        out_pad += own
        sizes.append(axis.size - sum(crops[at]))
    operands = pixels, weight, bias_or_zero(bias, pixels, weight.shape[0])
    attrs = {"out_pad": tuple(out_pad), "stride": tuple(axis.stride for axis in axes)}
    shape = pixels.shape[0], *sizes, weight.shape[0]
    return sym.pad(dot_products("TRANSPOSE_CONV2D", operands, shape, zero_points, **attrs), crops)


def _as_forward(
    x: Value,
    weight: Value,
    axes: Sequence[WindowAxis],
    bias: Value | None,
    group: int,
    zero_points: ZeroPoints,
) -> Value:
    """A convolution of the input with zeros put between its elements."""
    forward = []
    for at, axis in enumerate(axes, 1):
        weight = sym.reverse(weight, at)
        x = sym.spread(x, at, axis.stride, zero_points[0])
        before = axis.reach - 1 - axis.before
        if before < 0:  # the element added at the end keeps the input from being cropped away
            x = sym.pad(x, {at: (before, max(1 - before - x.shape[at], 0))}, zero_points[0])
        forward.append(
            WindowAxis(x.shape[at], axis.kernel, 1, axis.dilation, max(before, 0), 0, axis.size)
        )
    return convolve(x, weight, forward, bias, group, zero_points)
