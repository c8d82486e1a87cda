"""Convolutions and pools."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tosakit import symbolic as sym
from tosakit.symbolic import Refusal, Value, pooling
from tosakit.symbolic.convolution import ZeroPoints, convolve, convolve_transposed
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT8, INT16, UINT8
from tosakit.symbolic.windows import WindowAxis
from tosakit.tflite.integer.scaling import centred, saturated
from tosakit.tflite.invocation import BYTES, FLOATS, QUANTIZED, Invocation
from tosakit.tflite.lowerings import products
from tosakit.tflite.registry import lowers

_Convolve = Callable[[Value, Value, Sequence[WindowAxis], Value | None, int, ZeroPoints], Value]

_REALS = (*FLOATS, *QUANTIZED)
_EXACT_MEAN_BITS = 28
"""AVG_POOL2D multiplies by a reciprocal, which rounds as a division does for sums this wide."""


def _window(op: Invocation, sizes: Sequence[int], kernel: Sequence[int]) -> list[WindowAxis]:
    axes = []
    for letter, size, taps in zip("dhw"[-len(sizes) :], sizes, kernel, strict=True):
        stride, dilation = op.option(f"stride_{letter}"), op.option(f"dilation_{letter}", 1)
        if min(size, taps, stride, dilation) < 1:
            facts = f"size {size}, kernel {taps}, stride {stride} and dilation {dilation}"
            raise Malformed(f"an axis has {facts}; each must be at least 1")
        axis, padding = WindowAxis(size, taps, stride, dilation), op.option("padding", "SAME")
        if padding not in ("SAME", "VALID"):
            raise Malformed(f"its padding is {padding}, which is neither SAME nor VALID")
        axes.append(axis.same() if padding == "SAME" else axis.counted())
    return axes


def _weights(op: Invocation, x: Value, rank: int = 4) -> Value:
    dtypes = (x.dtype, *BYTES) if x.is_float else [UINT8 if x.dtype == UINT8 else INT8]
    weight = op.input(1, dtypes, rank)
    if not weight.size:
        raise Malformed(f"its weights are {weight}, which is empty")
    return products.signed_weights(op, 1) if x.is_float and not weight.is_float else weight


@lowers("CONV_2D")
def conv_2d(op: Invocation) -> Value:
    x = op.input(0, _REALS, rank=4)
    weight = _weights(op, x)
    group, left = divmod(x.shape[3], weight.shape[3])
    if left or not group or weight.shape[0] % group:
        raise Malformed(f"the channels of {x} do not divide into groups for the weights {weight}")
    return _convolved(op, convolve, x, weight, _window(op, x.shape[1:3], weight.shape[1:3]), group)


@lowers("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(op: Invocation) -> Value:
    x = op.input(0, _REALS, rank=4)
    weight = _weights(op, x)
    if weight.shape[0] != 1 or not x.shape[3] or weight.shape[3] % x.shape[3]:
        raise Malformed(f"the weights {weight} do not have some filters for each channel of {x}")
    axes = _window(op, x.shape[1:3], weight.shape[1:3])
    return _convolved(op, convolve, x, sym.transpose(weight, (3, 1, 2, 0)), axes, x.shape[3])


@lowers("TRANSPOSE_CONV")
def transpose_conv(op: Invocation) -> Value:
    x, shape = op.input(2, _REALS, rank=4), op.ints(0, 4)
    weight = _weights(op, x)
    if (x.shape[3], shape[3]) != (weight.shape[3], weight.shape[0]) or 0 in x.shape[1:]:
        raise Malformed(f"the weights {weight} do not lead from {x} to the shape {shape}")
    windows = zip(_window(op, shape[1:3], weight.shape[1:3]), x.shape[1:3], strict=True)
    axes = [replace(axis, count=size) for axis, size in windows]
    if any(axis.overhang >= axis.kernel for axis in axes):
        raise Malformed(f"{x} is too large for an output of the shape {shape}")
    return _convolved(op, convolve_transposed, x, weight, axes, 1)


@lowers("CONV_3D")
def conv_3d(op: Invocation) -> Value:
    x = op.input(0, FLOATS, rank=5)
    op.input(1, [x.dtype])
    weight = sym.move_axis(_weights(op, x, rank=5), 4, 0)
    if weight.shape[4] != x.shape[4]:
        raise Malformed(f"its weights have {weight.shape[4]} input channels, but its input is {x}")
    return _convolved(op, convolve, x, weight, _window(op, x.shape[1:4], weight.shape[1:4]), 1)


def _convolved(
    op: Invocation,
    compute: _Convolve,
    x: Value,
    weight: Value,
    axes: Sequence[WindowAxis],
    group: int,
) -> Value:
    """For weights whose output channels come first."""
    input_at, bias_at = (2, 3) if op.name == "TRANSPOSE_CONV" else (0, 2)
    bias = products.bias_of(op, bias_at, x, weight.shape[0])
    if weight.is_float:
        return op.activated(compute(x, weight, axes, bias, group, (0, 0)))
    scales = op.channel_scales(1, 3 if op.name == "DEPTHWISE_CONV_2D" else 0)
    if x.is_float:
        # Padding needs a zero point that is data, so the whole numbers are multiplied as floats.
        is_asymmetric = op.name != "CONV_2D" or group > 1 or bool((scales != scales[0]).any())
        rows = products.QuantizedRows.of(op.input(input_at, [FLOAT32]), range(1, 4), is_asymmetric)
        sums = compute(
            rows.codes - rows.zero_point, sym.as_float32(weight), axes, None, group, (0, 0)
        )
        result = sums * scales * rows.scale
        return op.activated(result + bias if bias else result)
    given, wanted = op.grid(input_at), op.output_grid([x.dtype])
    factors = products.factors_of(given, scales, wanted)
    if x.dtype in BYTES:
        weight_zp = products.weight_zero_point(op, 1) if x.dtype == UINT8 else 0
        sums = compute(x, weight, axes, bias, group, (given.zero_point, weight_zp))
        sums = products.with_reach(sums, weight.size // weight.shape[0], bias)
        return op.activated(products.requantized(sums, factors, wanted))
    if given.zero_point or wanted.zero_point:
        raise Refusal("its kernels for int16 take no zero points")
    is_narrow = op.name != "DEPTHWISE_CONV_2D" and products.has_int32_sums(op, bias)
    parts = 1 if group == x.shape[3] else group  # int48 sums cannot be concatenated
    results = []
    for part, pixels in enumerate(sym.split(x, 3, parts)):
        start, stop = (weight.shape[0] // parts * end for end in (part, part + 1))
        own, own_bias = (y and sym.section(y, 0, start, stop) for y in (weight, bias))
        sums = compute(pixels, own or weight, axes, own_bias, group // parts, (0, 0))
        own_factors = factors[start:stop] if factors.size > 1 else factors
        results.append(products.requantized(sums, own_factors, wanted, is_narrow))
    return op.activated(sym.concat(results, 3))


def _pooled(op: Invocation) -> tuple[Value, list[WindowAxis]]:
    x = op.input(0, FLOATS if op.name == "L2_POOL_2D" else _REALS, rank=4)
    return x, _window(op, x.shape[1:3], (op.option("filter_h"), op.option("filter_w")))


@lowers("MAX_POOL_2D")
def max_pool(op: Invocation) -> Value:
    return op.activated(pooling.max_pool(*_pooled(op)))


@lowers("AVERAGE_POOL_2D")
def average_pool(op: Invocation) -> Value:
    """The kernels ignore scales and zero points."""
    x, axes = _pooled(op)
    most = min(axes[0].kernel, axes[0].size) * min(axes[1].kernel, axes[1].size)
    if x.is_float or most << (16 if x.dtype == INT16 else 8) <= 1 << _EXACT_MEAN_BITS:
        return op.activated(pooling.average_pool(x, axes))
    sums, counts = pooling.window_sums(centred(x), axes), pooling.window_counts(axes)[..., None]
    means = (sums + sym.clamp(sums, -1, 1) * (counts // 2)) / counts
    return op.activated(saturated(means, x.dtype))


@lowers("L2_POOL_2D")
def l2_pool(op: Invocation) -> Value:
    x, axes = _pooled(op)
    return op.activated(sym.sqrt(pooling.average_pool(x * x, axes)))
