"""Convolutions of one to three dimensions, on floats or on int8."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import DType
from tosakit.onnx.lowerings.window import (
    AUTO_PADS,
    Axis,
    at_least_two,
    axes_of,
    channels_first,
    channels_last,
    fitted,
    per_axis,
    shared_out,
)
from tosakit.onnx.registry import choice, lowers
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT32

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
    points = [sym.constant([each], x.dtype) for each in zero_points]
    attrs |= {"acc_type": DType.FP32 if x.is_float else DType.INT32, "local_bound": False}
    return sym.apply(op, [*operands, *points], bias.dtype, shape, **attrs)


def bias_or_zero(bias: Value | None, x: Value, channels: int) -> Value:
    if bias and bias.shape != (channels,):
        raise Malformed(f"the bias is {bias}; it must have {channels} elements")
    return bias or sym.full([channels], 0, x.dtype if x.is_float else INT32)


def _require_fit(x: Value, w: Value, channels: int, group: int, kernel_shape: Any) -> None:
    if x.rank != w.rank or x.rank < 3 or x.shape[1] != channels or group < 1 or w.shape[0] % group:
        raise Malformed(f"the weights {w} do not fit the input {x} with group {group}")
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise Malformed(f"kernel_shape is {list(kernel_shape)}, but the weights are {w}")
    if x.rank > 5:
        raise Refusal(f"it has {x.rank - 2} spatial axes, and TOSA's convolutions have up to 3")


@lowers("Conv")
def conv(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    zero_points: ZeroPoints = (0, 0),
    **geometry: Any,
) -> Value:
    _require_fit(x, w, w.shape[w.axis(1)] * group, group, kernel_shape)
    axes = axes_of(x.shape[2:], w.shape[2:], **geometry)
    return grouped(x, w, bias_or_zero(b, x, w.shape[0]), axes, group, zero_points)


def grouped(
    x: Value, w: Value, bias: Value, axes: Sequence[Axis], group: int, zero_points: ZeroPoints
) -> Value:
    axes = at_least_two(axes)
    pixels, attrs = fitted(channels_last(x), axes, zero_points[0])
    attrs["dilation"] = tuple(axis.dilation if axis.kernel > 1 else 1 for axis in axes)
    weight, places = channels_last(w), (x.shape[0], *(axis.count for axis in axes))
    if 1 < group == x.shape[1] and len(axes) == 2:
        weight = sym.reshape(sym.move_axis(weight, 0, -1), (*weight.shape[1:3], group, -1))
        operands, shape = (pixels, weight, bias), (*places, w.shape[0])
        result = dot_products("DEPTHWISE_CONV2D", operands, shape, zero_points, **attrs)
    else:
        parts = sym.split(pixels, -1, group), sym.split(weight, 0, group), sym.split(bias, 0, group)
        op, shape = f"CONV{len(axes)}D", (*places, w.shape[0] // group)
        groups = zip(*parts, strict=True)
        result = sym.concat([dot_products(op, x, shape, zero_points, **attrs) for x in groups], -1)
    return channels_first(result, x.rank)


@lowers("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    b: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    zero_points: ZeroPoints = (0, 0),
    **geometry: Any,
) -> Value:
    """With groups or three dimensions, a convolution of the input with zeros put between."""
    _require_fit(x, w, w.shape[w.axis(0)], group, kernel_shape)
    axes = _transposed_axes(x.shape[2:], w.shape[2:], **geometry)
    bias = bias_or_zero(b, x, w.shape[1] * group)
    if group > 1 or len(axes) == 3:
        return _transposed_as_forward(x, w, bias, axes, group, zero_points)
    for at, axis in enumerate(axes, 2):
        w = sym.spread(w, at, axis.dilation, zero_points[1])
    # TRANSPOSE_CONV2D crops less than a kernel from each side, and a slice takes the rest.
    axes = at_least_two(axes)
    out_pad, sizes, crops = [], [], {}
    for at, axis in enumerate(axes, 1):
        sides = -axis.before, -axis.overhang
        own = [max(side, 1 - axis.reach) for side in sides]
        crops[at] = sides[0] - own[0], sides[1] - own[1]
        out_pad += own
        sizes.append(axis.size - sum(crops[at]))
    operands = channels_last(x), channels_last(sym.move_axis(w, 0, 1)), bias
    attrs = {"out_pad": tuple(out_pad), "stride": tuple(axis.stride for axis in axes)}
    shape = x.shape[0], *sizes, bias.size
    result = dot_products("TRANSPOSE_CONV2D", operands, shape, zero_points, **attrs)
    return channels_first(sym.pad(result, crops), x.rank)


def _transposed_axes(
    counts: Sequence[int],
    kernel: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> list[Axis]:
    """Those of the convolution that would lead from the output back to the input."""
    rank, auto_pad = len(counts), choice("auto_pad", auto_pad or "NOTSET", *AUTO_PADS)
    steps, spacings = (
        per_axis("strides", strides, rank, 1),
        per_axis("dilations", dilations, rank, 1),
    )
    extras = per_axis("output_padding", output_padding, rank, 0)
    margins = per_axis("pads", pads if auto_pad == "NOTSET" else None, 2 * rank, 0)
    asked = output_shape and per_axis("output_shape", output_shape[-rank:], rank, 1)
    axes = []
    for at, count in enumerate(counts):
        axis = Axis(0, kernel[at], steps[at], spacings[at], count=count)
        whole = axis.overhang + extras[at]
        before, size = margins[at], whole - margins[at] - margins[at + rank]
        if asked or auto_pad.startswith("SAME"):
            size = asked[at] if asked else min(count * axis.stride, whole)
            before = shared_out(max(whole - size, 0), auto_pad)[0]
        if size < 1:
            raise Malformed(f"pads is {margins}, which leaves none of {whole} elements")
        axes.append(replace(axis, size=size, before=before))
    return axes


def _transposed_as_forward(
    x: Value, w: Value, bias: Value, axes: Sequence[Axis], group: int, zero_points: ZeroPoints
) -> Value:
    forward = []
    for at, axis in enumerate(axes, 2):
        w = sym.reverse(w, at)
        x = sym.spread(x, at, axis.stride, zero_points[0])
        before = axis.reach - 1 - axis.before
        if before < 0:  # the element added at the end keeps the input from being cropped away
            x = sym.pad(x, {at: (before, max(1 - before - x.shape[at], 0))}, zero_points[0])
        forward.append(
            Axis(x.shape[at], axis.kernel, 1, axis.dilation, max(before, 0), 0, axis.size)
        )
    by_group = sym.move_axis(sym.reshape(w, (group, -1, *w.shape[1:])), 1, 2)
    weight = sym.reshape(by_group, (bias.size, -1, *w.shape[2:]))
    return grouped(x, weight, bias, forward, group, zero_points)
