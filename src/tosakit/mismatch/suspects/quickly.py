"""Large integer convolutions and RESCALEs on kernels, since each suspect costs a whole run.

They check no REQUIRE, as the implementation that is being imitated would not.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tosakit.kernels.any_size import LANES, PLACES, Saturating, ShiftedProducts, WindowSums
from tosakit.kernels.types import Type
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.convolution import window
from tosakit.ops.rescale import meaning, zero_point
from tosakit.versions import Version

Addends = Callable[[Array], tuple[Array, Array]]
"""For each shift, what is added before it to a positive and to a negative product."""

_LEAST_ELEMENTS = 4096


def evaluate(op: Call, inputs: Sequence[Array]) -> Array:
    """The right result of an operator that has one."""
    if can_convolve(op):
        return convolve(op, inputs)
    return rescale(op, inputs) if can_rescale(op) else op.evaluate(inputs)[0]


def can_convolve(op: Call) -> bool:
    return (
        op.node.op in ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D")
        and op.output.dtype is DType.INT32
        and op.output.size >= _LEAST_ELEMENTS
        and LANES <= op.output.shape[-1] <= op.output.size // PLACES
        and max(op.ints("pad")) <= min(op.inputs[0].shape[1:-1])  # the padding is built
    )


def convolve(op: Call, inputs: Sequence[Array], saturating: Saturating = None) -> Array:
    x, weight, bias, input_zp, weight_zp = inputs
    is_depthwise, shape, geometry = op.node.op == "DEPTHWISE_CONV2D", op.output.shape, window(op)
    if is_depthwise:
        x = np.repeat(x, weight.shape[-1], axis=-1) if weight.shape[-1] > 1 else x
    weight = weight.reshape(-1, shape[-1]) if is_depthwise else weight.reshape(shape[-1], -1).T
    sides = list(zip(x.shape[1:-1], geometry.pad[::2], geometry.pad[1::2], strict=True))
    padded = np.zeros((len(x), *map(sum, sides), x.shape[-1]), np.int32)
    inner = padded[:, *(slice(before, before + size) for size, before, _ in sides)]
    np.subtract(x, input_zp.item(), out=inner, dtype=np.int32)
    strides = np.array(padded.strides) // padded.itemsize
    places = _offsets(shape[:-1], strides[:-1] * (1, *geometry.stride))
    steps = _offsets(
        (*geometry.kernel, 1 if is_depthwise else x.shape[-1]),
        strides[1:] * (*geometry.dilation, 1),
    )
    weights = np.ascontiguousarray(weight).astype(np.int32)
    if weight_zp.item():
        weights -= weight_zp.item()
    if saturating == "pairs" and steps.size % 2:
        steps, weights = np.pad(steps, (0, 1)), np.pad(weights, ((0, 1), (0, 0)))
    biases, output = np.full(shape[-1], bias, np.int32), np.empty(shape, np.int32)
    sizes = places.size, steps.size, shape[-1]
    WindowSums(is_depthwise, saturating)(*sizes, places, steps, padded, weights, biases, output)
    return output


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


def own_addends(op: Call) -> Addends:
    return round_twice if op.attr("rounding_mode") == "DOUBLE_ROUND" else round_once


def rescale(
    op: Call, inputs: Sequence[Array], addends: Addends | None = None, saturates: bool = True
) -> Array:
    x = inputs[0].view(meaning(op, "input").numpy).astype(np.int32, order="C", copy=False)
    if input_zp := zero_point(op, "input"):
        x = x - input_zp
    multiplier, shift = (each.astype(np.int64) for each in inputs[1:3])
    table = np.array([multiplier, shift, *(addends or own_addends(op))(shift)])
    table = table.take(np.arange(shift.size + LANES), axis=1, mode="wrap")
    limits = (meaning(op, "output") if saturates else DType.INT64).limits
    output = np.empty(x.shape, op.output.numpy)
    numbers = x.size, shift.size, zero_point(op, "output"), *limits
    ShiftedProducts(Type(8 * output.itemsize))(*numbers, table, x, output)
    return output
