"""Quantisation, and the operators on quantised tensors: ONNX's, and those that onnxruntime adds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.onnx.lowerings.convolution import conv
from tosakit.onnx.quantized.products import centred_matmul, centred_product
from tosakit.onnx.quantized.propagation import lower
from tosakit.onnx.registry import lowers, padded, require_attributes
from tosakit.onnx.tensors import element_type
from tosakit.symbolic import Value, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.forms import Affine, Int8Grid, simplified
from tosakit.symbolic.narrow import is_weight_matrix, widened_codes
from tosakit.symbolic.types import FLOAT32, INT8, INT32, UINT8

_BYTES = (INT8, UINT8)


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point, shaped to broadcast to `x`."""
    if parameter.size == 1:
        return sym.reshape(parameter, [])
    axis = x.axis(axis)
    if block_size > 0:
        count = (x.shape[axis] + block_size - 1) // block_size
        if parameter.rank != x.rank or parameter.shape[axis] != count:
            raise Malformed(f"a scale or zero point is {parameter}, but {x} has {count} blocks")
        return sym.take(parameter, sym.iota(x.shape[axis]) / block_size, axis)
    if parameter.shape != (x.shape[axis],):
        raise Malformed(
            f"a scale or zero point is {parameter}, which does not fit axis {axis} of {x}"
        )
    return sym.along(parameter, axis, x.rank)


def _signed(x: Value) -> Value:
    """A uint8 less 128, which is how it is held anyway."""
    if x.dtype not in _BYTES:
        raise Malformed(f"an operand is {x}; it must be int8 or uint8")
    return sym.reinterpret(x, INT8)


def _is_grid(scale: Value, zero: Value) -> bool:
    if not (
        scale.is_constant and zero.is_constant and zero.dtype in _BYTES and scale.dtype == FLOAT32
    ):
        return False
    return bool(scale.size and (np.isfinite(scale.value()) & (scale.value() > 0)).all())


def _has_whole_blocks(x: Value, scale: Value, axis: int, block_size: int) -> bool:
    """Whether they are weights whose scales need not be repeated for each element."""
    if not is_weight_matrix(x) or block_size <= 0 or scale.size == 1 or x.shape[axis] % block_size:
        return False
    return scale.shape == sym.resized(x.shape, axis, x.shape[axis] // block_size)


@lowers("DequantizeLinear", "com.microsoft::DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    zero = zero_point or sym.constant(0, x.dtype)
    data, zero = (_signed(x), _signed(zero)) if x.dtype in _BYTES else (x, zero)
    # A product sums along the blocks, or else across the axis of the scales.
    depth_axis = x.axis(axis) if block_size > 0 and scale.size > 1 else -1 if axis == 0 else 0
    codes, excess = widened_codes(data, depth_axis)
    if _has_whole_blocks(x, scale, depth_axis, block_size):
        sizes = *x.shape[:depth_axis], -1, block_size, *x.shape[depth_axis + 1 :]
        codes = sym.reshape(codes, sizes)
        scale, zero = (sym.unsqueeze(y, depth_axis + 1) if y.rank else y for y in (scale, zero))
    else:
        scale, zero = (_spread(y, x, axis, block_size) for y in (scale, zero))
    result = (codes - (sym.as_float32(zero) + excess)) * sym.as_float32(scale)
    result = sym.reshape(result, x.shape) if block_size > 0 else result
    result = sym.cast(result, element_type(output_dtype) if output_dtype else scale.dtype)
    if _is_grid(scale, zero) and not block_size and result.dtype == FLOAT32 and x.size:
        parameters = simplified(scale.value().astype(float)), simplified(zero.value().astype(int))
        result.integer_form = Affine(data, *parameters)
    return result


@lowers("QuantizeLinear", "com.microsoft::QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """Ties go to even."""
    zero_point = zero_point or sym.constant(
        0, element_type(output_dtype) if output_dtype else UINT8
    )
    scale, zero = (_spread(each, x, axis, block_size) for each in (scale, zero_point))
    dtype, working = zero.dtype, element_type(precision) if precision else scale.dtype
    if x.integer_form and _is_grid(scale, zero) and scale.size == zero.size == 1:
        grid = Int8Grid(scale.item(), _signed(zero).item())
        if working == FLOAT32 and (codes := x.integer_form.quantized(grid)):
            return sym.reinterpret(codes, dtype)
    working = working if working.itemsize == 2 else FLOAT32
    quotient = sym.divide_by_any(sym.cast(x, working), sym.cast(scale, working))
    steps = sym.as_float32(sym.exactly(quotient))
    if zero.is_float:
        return sym.cast(steps + sym.as_float32(zero), dtype, bool(saturate))
    if dtype in _BYTES and sym.is_all(_signed(zero), 0):
        return sym.reinterpret(sym.rounded(steps, INT8), dtype)
    low, high = types.limits(dtype)
    whole = sym.clamp(sym.rounded(steps, INT32), low - high, high - low)
    if dtype in _BYTES:
        codes = sym.clamp(whole + sym.cast(_signed(zero), INT32), *types.limits(INT8))
        return sym.reinterpret(sym.cast(codes, INT8), dtype)
    return sym.cast(sym.clamp(whole + sym.cast(zero, INT32), low, high), dtype)


@lowers("DynamicQuantizeLinear")
def dynamic_quantize(x: Value) -> tuple[Value, Value, Value]:
    axes = range(x.rank)
    low, high = sym.minimum(sym.least(x, axes), 0), sym.maximum(sym.greatest(x, axes), 0)
    scale = sym.reshape(sym.where(high > low, sym.exactly((high - low) / 255), 1), [])
    zero = quantize(-sym.reshape(low, []), scale)
    return quantize(x, scale, zero), scale, zero


def _centre(zero_point: Value | None, x: Value) -> Value:
    """A zero point as int32, for the signed form of `x`."""
    return sym.cast(_signed(zero_point or sym.constant(0, x.dtype)), INT32)


@lowers("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    """The zero points may be computed."""
    rows, columns = _centre(a_zero, a), _centre(b_zero, b)
    rows, columns = (sym.reshape(x, []) if x.size == 1 else x for x in (rows, columns))
    rows = sym.unsqueeze(rows, 1) if rows.rank == 1 else rows
    rows = sym.squeeze(rows, -1) if rows.rank and b.rank == 1 else rows
    columns = sym.squeeze(columns, -2) if columns.rank > 1 and a.rank == 1 else columns
    return centred_matmul(_signed(a), _signed(b), rows, columns)


@lowers("ConvInteger")
def conv_integer(
    x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attributes: Any
) -> Value:
    """The zero points may be computed."""
    zeros = sym.reshape(_centre(x_zero, x), []), sym.along(_centre(w_zero, w), 1, x.rank)
    return centred_product(partial(conv, **attributes), (_signed(x), _signed(w)), zeros)


def _fixed(scale: Value | None, zero_point: Value | None) -> tuple[Value, Value | None]:
    """RESCALE needs constants."""
    if scale is None:
        raise Malformed("a scale is missing")
    return sym.constant(scale.value(), FLOAT32), zero_point and sym.constant(zero_point.value())


def _real(
    x: Value | None, scale: Value | None, zero_point: Value | None = None, axis: int = 0
) -> Value:
    if x is None:
        raise Malformed("an operand is missing")
    scale, zero_point = _fixed(scale, zero_point)
    if scale.rank > 1 and scale.size > 1:
        raise sym.Refusal("RESCALE has scales along one axis, and these vary along more")
    return dequantize(x, scale, zero_point, axis=axis)


def _requantized(x: Value, scale: Value, zero_point: Value | None, like: Value) -> Value:
    return quantize(x, *_fixed(scale, zero_point or sym.constant(0, like.dtype)), axis=0)


def _biased(operator: str, x: Value, w: Value, bias: Array | None, **attributes: Any) -> Value:
    """A product whose bias stays exact in integers, though float32 has too few digits for it."""
    rounded = None if bias is None else sym.constant(bias, FLOAT32)
    result: Value = lower(operator, x, w, rounded, **attributes)
    if bias is not None and (form := result.integer_form):
        result.integer_form = replace(form, bias=bias.reshape(form.bias.shape))
    return result


def _real_bias(
    bias: Value | None, x_scale: Value, w_scale: Value, alpha: float = 1
) -> Array | None:
    if bias is None:
        return None
    scales = [each.value().astype(float).ravel() for each in (x_scale, w_scale)]
    sym.broadcast_shape(bias.shape, *(each.shape for each in scales))
    return np.asarray(bias.value() * (scales[0] * scales[1] * alpha))


@lowers("QLinearConv")
def qlinear_conv(*inputs: Any, **attributes: Any) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, b = padded(inputs, 9)
    operands = _real(x, x_scale, x_zero), _real(w, w_scale, w_zero)
    result = _biased("Conv", *operands, _real_bias(b, x_scale, w_scale), **attributes)
    return _requantized(result, scale, zero, x)


@lowers("QLinearMatMul")
def qlinear_matmul(*inputs: Any) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    result = lower("MatMul", _real(a, a_scale, a_zero, -2), _real(b, b_scale, b_zero, -1))
    return _requantized(result, scale, zero, a)


@lowers("com.microsoft::QGemm")
def qgemm(*inputs: Any, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, c, scale, zero = padded(inputs, 9)
    operands = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero, 0 if transB else 1)
    bias = _real_bias(c, a_scale, b_scale, alpha)
    result = _biased("Gemm", *operands, bias, alpha=alpha, transA=transA, transB=transB)
    return _requantized(result, scale, zero, a) if scale else result


@lowers("com.microsoft::QLinearConcat")
def qlinear_concat(scale: Value, zero: Value, *inputs: Any, axis: int) -> Value:
    parts = [_real(*padded(inputs[at : at + 3], 3)) for at in range(0, len(inputs) or 1, 3)]
    return _requantized(lower("Concat", *parts, axis=axis), scale, zero, inputs[0])


@lowers("com.microsoft::QLinearWhere")
def qlinear_where(condition: Value, *inputs: Any) -> Value:
    if condition.dtype != types.BOOL:
        raise Malformed(f"its condition is {condition}; it must be a bool")
    *given, scale, zero = padded(inputs, 8)
    a, b = (_requantized(_real(*given[at : at + 3]), scale, zero, given[at]) for at in (0, 3))
    return sym.where(condition, a, b)


_QLINEAR_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "AveragePool": {"auto_pad": str, "ceil_mode": int, "count_include_pad": int}
    | dict.fromkeys(("kernel_shape", "pads", "strides"), Sequence[int]),
    "LeakyRelu": {"alpha": float},
    "Softmax": {"axis": int, "opset": int},
}
_QLINEAR_NEEDS = {"AveragePool": {"kernel_shape"}, "Softmax": {"opset"}}


def _qlinear(operator: str, count: int) -> Callable[..., Value]:
    """An operator whose `count` inputs and whose output each come with a scale and a zero point."""

    def lowering(*inputs: Any, channels_last: int = 0, **attributes: Any) -> Value:
        require_attributes(attributes, _QLINEAR_ATTRIBUTES.get(operator, {}))
        if needed := _QLINEAR_NEEDS.get(operator, set()) - attributes.keys():
            raise Malformed(f"its attribute {needed.pop()} is missing")
        *given, scale, zero = padded(inputs, 3 * count + 2)
        operands = [_real(*given[3 * at : 3 * at + 3]) for at in range(count)]
        if channels_last:
            last = operands[0].axis(-1)
            operands = [lower("Transpose", operands[0], perm=(0, last, *range(1, last)))]
        if operator == "Softmax":
            attributes.setdefault("axis", -1)  # whatever `opset` says
        result = _requantized(lower(operator, *operands, **attributes), scale, zero, inputs[0])
        return sym.move_axis(result, 1, -1) if channels_last else result

    return lowering


for _name in ("Add", "Mul"):
    lowers(f"com.microsoft::QLinear{_name}")(_qlinear(_name, 2))
for _name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"):
    lowers(f"com.microsoft::QLinear{_name}")(_qlinear(_name, 1))
