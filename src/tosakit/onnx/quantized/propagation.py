"""Lowering a node, and working out its integer form if its inputs have one."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.onnx.lowerings import activations, reductions, resize
from tosakit.onnx.lowerings.window import axes_of, channels_first, channels_last
from tosakit.onnx.quantized import products
from tosakit.onnx.registry import LOWERINGS, ints
from tosakit.symbolic import Value
from tosakit.symbolic.convolution import convolve
from tosakit.symbolic.forms import CODES, Affine, Deferred, Form, Int8Grid, Summed, Tabulated
from tosakit.symbolic.layout import peeled
from tosakit.symbolic.pooling import window_counts
from tosakit.symbolic.rescaling import rescale
from tosakit.symbolic.types import FLOAT32, INT8, INT32

_MOST_SUMMED = 1 << 22
_FRACTION_BITS = 12

_PRODUCTS: dict[str, Callable[..., tuple[Value, Form | None] | None]] = {
    "Conv": partial(products.convolved, False),
    "ConvTranspose": partial(products.convolved, True),
    "Gemm": products.gemm,
    "MatMul": products.matmul,
}
_POINTWISE = {
    *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Celu", "Clip"),
    *("Cos", "Cosh", "Div", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish"),
    *("LeakyRelu", "Log", "Max", "Min", "Mish", "Mul", "Neg", "Pow", "PRelu", "Reciprocal"),
    *("Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign"),
    *("Sqrt", "Sub", "Swish", "Tan", "Tanh", "ThresholdedRelu"),
}
_PICKING = {
    *("DepthToSpace", "Expand", "Flatten", "Gather", "GlobalMaxPool", "MaxPool", "ReduceMax"),
    *("ReduceMin", "Reshape", "Resize", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile"),
    *("Transpose", "Unsqueeze", "Upsample"),
}
"""Each output element is one of the first input's, picked alike however that is quantised."""


def lower(operator: str, *inputs: Any, **attributes: Any) -> Any:
    """What the operator's lowering gives."""
    function = LOWERINGS[operator].function
    if not any(isinstance(each, Value) and each.integer_form for each in inputs):
        return function(*inputs, **attributes)
    if operator in _PRODUCTS and (product := _PRODUCTS[operator](*inputs, **attributes)):
        product[0].integer_form = product[1]
        return product[0]
    results = function(*inputs, **attributes)
    for position, result in enumerate(results if isinstance(results, tuple) else [results]):
        if isinstance(result, Value) and result.dtype == FLOAT32 and result.size:
            result.integer_form = result.integer_form or _form(
                operator, position, inputs, attributes
            )
    return results


def _form(operator: str, position: int, inputs: Any, attributes: dict[str, Any]) -> Form | None:
    function = partial(LOWERINGS[operator].function, **attributes)
    if operator in _PICKING and inputs[0].integer_form and _picks(attributes):
        if operator == "Transpose" and _is_per_channel_data(inputs[0].integer_form):
            order = ints(attributes.get("perm"), reversed(range(inputs[0].rank)))
            return products.transposed(inputs[0].integer_form, tuple(order))
        return _picked(inputs[0].integer_form, lambda x: _nth(function(x, *inputs[1:]), position))
    if operator in _POINTWISE and (table := _tabulated(function, inputs)):
        return table
    return _RULES[operator](*inputs, **attributes) if operator in _RULES else None


def _picks(attributes: dict[str, Any]) -> bool:
    """Whether a Resize neither blends nor extrapolates. It is true of the other operators."""
    is_cropped = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    return attributes.get("mode") in (None, "nearest", "DCR", "CRD") and not is_cropped


def _nth(results: Any, position: int) -> Value:
    result: Value = results[position] if isinstance(results, tuple) else results
    return result


def _is_per_channel_data(form: Form) -> bool:
    return isinstance(form, Affine) and form.values.dtype == INT8 and not form.grid


def _on_grid(x: Value | None) -> Affine | None:
    form = x and x.integer_form
    return form if isinstance(form, Affine) and form.grid else None


def _picked(form: Form, pick: Callable[[Value], Value]) -> Form:
    if isinstance(form, Affine) and form.grid:
        return form.with_values(pick(form.values))
    return _then(form, lambda codes, grid: pick(codes))


def _then(form: Form, finish: Callable[[Value, Int8Grid], Value]) -> Deferred:
    """Quantise first, and do the operator's work on the int8."""
    return Deferred(lambda grid: (codes := form.quantized(grid)) and finish(codes, grid))


def _tabulated(function: Callable[..., Value], inputs: Any) -> Tabulated | None:
    """An operator whose inputs are all numbers or functions of one int8 tensor is one too."""
    tables, arguments = [], []
    for x in inputs:
        data = _on_grid(x)
        if x is None or (x.is_constant and x.size == 1):
            arguments.append(x)
        elif data or isinstance(x.integer_form, Tabulated):
            tables.append(data.tabulated() if data else x.integer_form)
            arguments.append(sym.reshape(tables[-1].table, [-1]))
        else:
            return None
    if len({peeled(each.source) for each in tables}) != 1:
        return None
    if any(x and x.rank > tables[0].source.rank for x in inputs):
        return None
    return Tabulated(tables[0].source, function(*arguments))


def _sum(sign: int, a: Value, b: Value) -> Form | None:
    left, right = _on_grid(a), _on_grid(b)
    if left and right:
        return Summed(left, right, sign)
    for x, bias in ((a, b), (b, a)) if sign > 0 else ((a, b),):
        form = Summed(data) if (data := _on_grid(x)) else x.integer_form
        is_sum = isinstance(form, Summed) or (
            isinstance(form, Affine) and form.values.dtype == INT32
        )
        if is_sum and bias.is_constant and sym.broadcast_shape(x.shape, bias.shape) == x.shape:
            return replace(form, bias=form.bias + sign * bias.value().astype(float))
    return None


def _product(a: Value, b: Value) -> Form | None:
    left, right = _on_grid(a), _on_grid(b)
    if left and right:
        values = left.in_steps_of(left.scale.item()) * right.in_steps_of(right.scale.item())
        return Affine(values, left.scale * right.scale, reach=255 * 255)
    return None


def _clipped(x: Value, min: Any = None, max: Any = None, *, opset: int = 11) -> Form | None:
    bounds = activations.clip(sym.constant([-np.inf, np.inf], FLOAT32), min, max, opset=opset)
    if not (x.integer_form and bounds.is_constant):
        return None
    return _then(
        x.integer_form, lambda codes, grid: sym.clamp(codes, *grid.codes(bounds.value()).tolist())
    )


def _joined(*parts: Value, axis: int) -> Form | None:
    def quantized(grid: Int8Grid) -> Value | None:
        codes = [_quantized(each, grid) for each in parts]
        return sym.concat(list(filter(None, codes)), axis) if all(codes) else None

    return Deferred(quantized)


def _quantized(x: Value, grid: Int8Grid) -> Value | None:
    if x.is_constant:
        return sym.constant(grid.codes(x.value()))
    return x.integer_form.quantized(grid) if x.integer_form else None


def _padded(
    x: Value, pads: Any, fill: Value | None = None, *axes: Value, value: float = 0, **mode: str
) -> Form | None:
    fill = fill or sym.constant(value, FLOAT32)
    if not (x.integer_form and fill.is_constant):
        return None
    pad = partial(LOWERINGS["Pad"].function, **mode)
    return _then(
        x.integer_form, lambda codes, grid: pad(codes, pads, _quantized(fill, grid), *axes)
    )


def _averaged(
    x: Value, *, kernel_shape: Any, count_include_pad: int = 0, **geometry: Any
) -> Form | None:
    """A depthwise convolution with ones sums each window."""
    form, axes = _on_grid(x), axes_of(x.shape[2:], kernel_shape, **geometry)
    counts = window_counts(axes, bool(count_include_pad))
    common = math.lcm(*np.unique(counts).tolist())
    if not form or len(axes) > 2 or not 0 < common <= _MOST_SUMMED:
        return None
    channels = x.shape[1]
    ones, zeros = sym.full((channels, *kernel_shape, 1), 1, INT8), (form.zero_point.item(), 0)
    sums = channels_first(convolve(channels_last(form.values), ones, axes, None, channels, zeros))
    return Affine(sums * (common // counts), form.scale / common, reach=255 * common)


def _globally_averaged(x: Value) -> Form | None:
    return _averaged(x, kernel_shape=x.shape[2:]) or _reduced(True, x, range(2, x.rank))


def _reduced(is_mean: bool, x: Value, *axes: Any, **attributes: Any) -> Form | None:
    if not (form := _on_grid(x)):
        return None
    sums = reductions.reduction(sym.total)(form.in_steps_of(form.scale.item()), *axes, **attributes)
    count = x.size // sums.size
    scale = form.scale / count if is_mean else form.scale
    return Affine(sums, scale, reach=255 * count) if 0 < count <= _MOST_SUMMED else None


def _resized(x: Value, *inputs: Value | None, **attributes: Any) -> Form | None:
    """A bilinear RESIZE of int8 gives sums whose weights add up to its two numerators' product."""
    form, (blend, order) = _on_grid(x), peeled(resize.resize(x, *inputs, **attributes))
    if (
        not form
        or blend.op != "RESIZE"
        or blend.attrs["mode"] != "BILINEAR"
        or blend is peeled(x)[0]
    ):
        return None
    operands = [sym.move_axis(form.values, 1, -1), *blend.inputs[1:]]
    sums = sym.transpose(sym.apply("RESIZE", operands, INT32, blend.shape, mode="BILINEAR"), order)
    weight = math.prod(blend.inputs[1].ints()[::2])
    return Affine(sums, form.scale / weight, reach=128 * weight, bias=-form.zero_point * form.scale)


def _softmax(x: Value, *, axis: int | None = None, opset: int) -> Form | None:
    """Exponentials come from a table of the distances below the greatest, in fixed point."""
    if not (form := _on_grid(x)):
        return None
    decay = np.exp(-np.arange(256) * form.scale.item())
    first = activations.softmax_axis(x, axis, opset)
    length = x.shape[first] if opset >= 13 else math.prod(x.shape[first:])

    def quantized(grid: Int8Grid) -> Value | None:
        def shares(codes: Value, axis: int) -> Value:
            distance = sym.cast(sym.greatest(codes, [axis]), INT32) - sym.cast(codes, INT32)
            distance = sym.reinterpret(distance, INT32, (0, 255))

            def looked_up(table: Array) -> Value:
                return sym.take(sym.constant(np.rint(table), INT32), distance, 0)

            terms = decay * unit
            total = sym.total(looked_up(terms), [axis])
            if length * len(CODES) > unit:  # the roundings could add up to half a step
                errors = looked_up((terms - np.rint(terms)) * 2**_FRACTION_BITS)
                total += sym.shift_right(sym.total(errors, [axis]), _FRACTION_BITS)
            return (looked_up(terms / grid.scale) + sym.shift_right(total, 1)) / total

        unit = 2.0**28 / max(length, 1 / grid.scale)
        if unit < 1 << _FRACTION_BITS:
            return None
        steps = activations.along_softmax_axis(shares, form.values, axis, opset)
        return rescale(steps, np.ones(()), INT8, output_zp=grid.zero_point)

    return Deferred(quantized)


_RULES: dict[str, Callable[..., Form | None]] = {
    "Add": partial(_sum, 1),
    "Sub": partial(_sum, -1),
    "Mul": _product,
    "Relu": partial(_clipped, min=0.0),
    "Clip": _clipped,
    "Concat": _joined,
    "Pad": _padded,
    "AveragePool": _averaged,
    "GlobalAveragePool": _globally_averaged,
    "ReduceMean": partial(_reduced, True),
    "ReduceSum": partial(_reduced, False),
    "Resize": _resized,
    "Softmax": _softmax,
}

INTEGER_OPERATORS = frozenset({*_PRODUCTS, *_POINTWISE, *_PICKING, *_RULES})
"""Those that may do without floats between a DequantizeLinear and a QuantizeLinear."""
