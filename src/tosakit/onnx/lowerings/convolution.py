"""Convolutions of one to three dimensions, on floats or on int8."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.window import (
    AUTO_PADS,
    axes_of,
    channels_first,
    channels_last,
    kernel_of,
    per_axis,
)
from tosakit.onnx.registry import choice, lowers
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.convolution import ZeroPoints, convolve, convolve_transposed
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.windows import WindowAxis, shared_out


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
    return channels_first(convolve(channels_last(x), channels_last(w), axes, b, group, zero_points))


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
    """With groups, dilation or 3 axes, a convolution of the input with zeros put between."""
    _require_fit(x, w, w.shape[w.axis(0)], group, kernel_shape)
    axes = _transposed_axes(x.shape[2:], kernel_of(w.shape[2:], x.rank - 2), **geometry)
    inputs, (outputs, *kernel) = w.shape[0] // group, w.shape[1:]
    by_group = sym.move_axis(sym.reshape(w, (group, inputs, outputs, *kernel)), 1, 2)
    weight = channels_last(sym.reshape(by_group, (group * outputs, inputs, *kernel)))
    return channels_first(
        convolve_transposed(channels_last(x), weight, axes, b, group, zero_points)
    )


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
) -> list[WindowAxis]:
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
        axis = WindowAxis(0, kernel[at], steps[at], spacings[at], count=count)
        whole = axis.overhang + extras[at]
        before, size = margins[at], whole - margins[at] - margins[at + rank]
        if asked or auto_pad.startswith("SAME"):
            size = asked[at] if asked else min(count * axis.stride, whole)
            before = shared_out(max(whole - size, 0), auto_pad != "SAME_UPPER")[0]
        if size < 1:
            raise Malformed(f"pads is {margins}, which leaves none of {whole} elements")
        axes.append(replace(axis, size=size, before=before))
    return axes
