"""What convolutions and matrix products share: from operands of any kind to their output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.convolution import ZeroPoints, convolve
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.integers import magnitude
from tosakit.symbolic.rescaling import rescale_by
from tosakit.symbolic.types import FLOAT32, INT8, INT32, INT64
from tosakit.symbolic.windows import WindowAxis
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import bounded, scaled, scaled_wide
from tosakit.tflite.invocation import BYTES, Invocation

_BYTE_SPAN = 255


def dense(rows: Value, weight: Value, bias: Value | None, points: ZeroPoints = (0, 0)) -> Value:
    """`rows @ weight.T + bias` as one row of pixels, for the caller to reshape."""
    if weight.rank != 2 or rows.shape[1:] != weight.shape[1:] or not weight.size:
        raise Malformed(f"{rows} cannot be multiplied by the weights {weight}")
    pixels = sym.reshape(rows, (1, 1, *rows.shape))
    kernel = sym.reshape(weight, (weight.shape[0], 1, 1, weight.shape[1]))
    axes = WindowAxis(), WindowAxis(rows.shape[0], count=rows.shape[0])
    return convolve(pixels, kernel, axes, bias, 1, points)


def with_reach(sums: Value, taps: int, bias: Value | None = None) -> Value:
    """Sums of products of bytes, with the bounds that follow from how many they are."""
    return bounded(sums, taps * _BYTE_SPAN**2 + (magnitude(bias) if bias else 0))


def weight_zero_point(op: Invocation, at: int) -> int:
    """Weights with a scale for each channel have none."""
    tensor = op.tensor(at)
    return op.grid(at).zero_point if tensor.scales.size == 1 and tensor.zero_points.any() else 0


def bias_of(op: Invocation, at: int, x: Value, channels: int) -> Value | None:
    if not op.has(at):
        return None
    dtypes = [x.dtype] if x.is_float else [INT32] if x.dtype in BYTES else [INT64, INT32, x.dtype]
    bias = op.input(at, dtypes)
    if bias.size != channels:
        raise Malformed(f"its bias is {bias}; it must have {channels} elements")
    if bias.dtype == INT64 and not types.within(bias.bounds, (-(1 << 47), (1 << 47) - 1)):
        bias.value()
        raise Refusal("its bias does not fit the 48 bits of TOSA's sums")
    return sym.reshape(bias, [channels])


def factors_of(given: Grid, scales: Array, wanted: Grid) -> Array:
    """From sums to the output."""
    return np.asarray(scales.astype(float) * given.scale / wanted.scale)


def requantized(sums: Value, factors: Array, wanted: Grid, has_int32_sums: bool = False) -> Value:
    """From the int32 sums of bytes or the int48 of int16, which a kernel may keep in 32 bits."""
    if sums.dtype == INT64 and not has_int32_sums:
        return scaled_wide(sums, factors, wanted.dtype, wanted.zero_point)
    if sums.dtype == INT64:
        sums = rescale_by(sums, np.array(1 << 14), np.array(14), INT32, scale32=False)
    return scaled(sums, factors, wanted.dtype, 0, wanted.zero_point)


def has_int32_sums(op: Invocation, bias: Value | None) -> bool:
    """Whether the kernel for int16 inputs adds in 32 bits."""
    return bias.dtype == INT32 if bias else op.option("bias_type") == "INT32"


def signed_weights(op: Invocation, at: int) -> Value:
    """Those for float inputs, which old files declare as uint8 though they are int8."""
    weight = op.input(at, BYTES)
    return weight if weight.dtype == INT8 else sym.constant(weight.value().view(INT8))


@dataclass(frozen=True, slots=True)
class QuantizedRows:
    """Floats as the kernels for dynamic-range weights quantise them: each row by its own range."""

    codes: Value
    """Whole floats within int8."""
    scale: Value
    zero_point: Value

    @classmethod
    def of(cls, x: Value, axes: range, is_asymmetric: bool) -> "QuantizedRows":
        if not is_asymmetric:
            reach = sym.greatest(abs(x), axes)
            reach = sym.where(reach > 0, reach, 127)
            codes = _round_away(x * sym.exactly(127 / reach))
            return cls(sym.clamp(codes, -127, 127), reach / 127, sym.constant(0, FLOAT32))
        most, least = sym.maximum(sym.greatest(x, axes), 0), sym.minimum(sym.least(x, axes), 0)
        span = sym.where(most > least, most - least, _BYTE_SPAN)
        scale = sym.exactly(span / _BYTE_SPAN)
        zero_point = _round_away(127 - sym.exactly(most / span) * _BYTE_SPAN)
        codes = _round_away(x * sym.exactly(1 / scale)) + zero_point
        return cls(sym.clamp(codes, -128, 127), scale, zero_point)

    def times(self, product: Callable[[Value], Value], weight_sums: Value, scales: Array) -> Value:
        """`product` gives int32 sums for int8 rows. `weight_sums` are those for rows of ones."""
        sums = product(sym.rounded(self.codes, INT8))
        sums -= sym.rounded(self.zero_point, INT32) * weight_sums
        return sym.as_float32(sums) * (self.scale * scales)


def _round_away(x: Value) -> Value:
    whole = sym.function("FLOOR", abs(x))
    return sym.with_sign_of(x, sym.where(abs(x) - whole >= 0.5, whole + 1, whole))


def float_dense(op: Invocation, rows: Value, at: int, bias: Value | None = None) -> Value:
    """`rows @ weights.T + bias` of floats. If the weights are bytes, the rows are quantised."""
    weight = op.input(at, (rows.dtype, *BYTES), rank=2)
    shape = rows.shape[0], weight.shape[0]
    if weight.is_float:
        return sym.reshape(dense(rows, weight, bias), shape)
    weight = signed_weights(op, at)
    quantized = QuantizedRows.of(sym.promoted(rows), range(1, 2), op.option("asymmetric"))
    result = quantized.times(
        lambda codes: sym.reshape(dense(codes, weight, None), shape),
        summed(weight, 1),
        op.channel_scales(at, 0),
    )
    result = sym.demoted(result, rows)
    return result + bias if bias else result


def summed(weight: Value, axis: int) -> Value:
    """Along one axis, which is dropped, as int32."""
    if weight.is_constant:
        return sym.constant(weight.value().sum(axis, dtype=INT32))
    return sym.squeeze(sym.total(sym.cast(weight, INT32), [axis]), axis)
