"""Large integer convolutions and RESCALEs on kernels, since each suspect costs a whole run.

They check no REQUIRE, as the implementation that is being imitated would not.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosakit.kernels.any_size import LANES, Saturating, ShiftedProducts, WindowSums
from tosakit.kernels.types import Type
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.convolution import window
from tosakit.ops.rescale import meaning, zero_point
from tosakit.versions import Version

Layer = Callable[[Array], Array]
"""An operator with all its operands but the first."""
Addends = Callable[[Array], tuple[Array, Array]]
"""For each shift, what is added before it to a positive and to a negative product."""

_LEAST_ELEMENTS = 4096


def evaluate(op: Call, inputs: Sequence[Array]) -> Array:
    """The right result of an operator that has one."""
    layer = prepared(op, inputs)
    return layer(inputs[0]) if layer else op.evaluate(inputs)[0]


def prepared(op: Call, inputs: Sequence[Array]) -> Layer | None:
    if can_convolve(op):
        return convolution(op, inputs)
    return rescaling(op, inputs) if can_rescale(op) else None


def can_convolve(op: Call) -> bool:
    return (
        op.node.op in ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D")
        and op.output.dtype is DType.INT32
        and max(op.output.size, op.inputs[1].size) >= _LEAST_ELEMENTS
        and op.output.shape[-1] >= LANES
        and max(op.ints("pad")) <= min(op.inputs[0].shape[1:-1])  # the padding is built
    )


def convolution(op: Call, inputs: Sequence[Array], saturating: Saturating = None) -> Layer:
    (batch, *size, depth), (weight, bias, input_zp, weight_zp) = inputs[0].shape, inputs[1:]
    is_depthwise, shape, geometry = op.node.op == "DEPTHWISE_CONV2D", op.output.shape, window(op)
    channels, copies = shape[-1], weight.shape[-1] if is_depthwise else 1
    sides = list(zip(size, geometry.pad[::2], geometry.pad[1::2], strict=True))
    padded_shape = (batch, *map(sum, sides), depth * copies)
    inner = slice(None), *(slice(before, before + length) for length, before, _ in sides)
    strides = np.cumprod((1, *padded_shape[:0:-1]))[::-1]
    places = _offsets(shape[:-1], strides[:-1] * (1, *geometry.stride))
    taps = (*geometry.kernel, 1 if is_depthwise else depth)
    steps = _offsets(taps, strides[1:] * (*geometry.dilation, 1))
    weight = weight.reshape(-1, channels) if is_depthwise else weight.reshape(channels, -1).T
    weights, biases = weight.astype(np.int16, order="C"), np.full(channels, bias, np.int32)
    weights -= weight_zp.item()
    if saturating == "pairs" and steps.size % 2:
        steps, weights = np.pad(steps, (0, 1)), np.pad(weights, ((0, 1), (0, 0)))
    kernel = partial(WindowSums(is_depthwise, saturating), places.size, steps.size, channels)

    def convolve(x: Array) -> Array:
        padded, output = np.zeros(padded_shape, np.int32), np.empty(shape, np.int32)
        x = np.repeat(x, copies, axis=-1) if copies > 1 else x
        np.subtract(x, input_zp.item(), out=padded[inner], dtype=np.int32)
        kernel(places, steps, padded, weights, biases, output)
        return output

    return convolve


def _offsets(shape: Sequence[int], strides: Array) -> Array:
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return offsets


def can_rescale(op: Call) -> bool:
    return (
        op.node.op == "RESCALE"
        and op.output.size >= _LEAST_ELEMENTS
        and op.inputs[0].dtype.bits <= 32
        and op.attr("rounding_mode") != "INEXACT_ROUND"
        and op.engine.written_version != Version.V0_23  # which truncates before it saturates
    )


def round_once(shift: Array) -> tuple[Array, Array]:
    half = 1 << shift - 1
    return half, half


def round_twice(shift: Array) -> tuple[Array, Array]:
    half, nudge = 1 << shift - 1, np.where(shift > 31, 1 << 30, 0)
    return half + nudge, half - nudge


def _own_addends(op: Call) -> Addends:
    return round_twice if op.attr("rounding_mode") == "DOUBLE_ROUND" else round_once


def rescaling(
    op: Call, inputs: Sequence[Array], addends: Addends | None = None, saturates: bool = True
) -> Layer:
    multiplier, shift = (each.astype(np.int64) for each in inputs[1:3])
    table = np.array([multiplier, shift, *(addends or _own_addends(op))(shift)])
    table = table.take(np.arange(shift.size + LANES), axis=1, mode="wrap")
    source, input_zp, result = meaning(op, "input").numpy, zero_point(op, "input"), op.output.numpy
    limits = (meaning(op, "output") if saturates else DType.INT64).limits
    numbers = op.output.size, shift.size, zero_point(op, "output"), *limits
    kernel = partial(ShiftedProducts(Type(8 * result.itemsize)), *numbers, table)

    def rescale(x: Array) -> Array:
        values = x.view(source).astype(np.int32, order="C", copy=False)
        output = np.empty(x.shape, result)
        kernel(values - input_zp if input_zp else values, output)
        return output

    return rescale
