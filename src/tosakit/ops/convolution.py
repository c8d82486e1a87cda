"""CONV2D, CONV3D, DEPTHWISE_CONV2D, TRANSPOSE_CONV2D, and the FULLY_CONNECTED of old versions."""

import math
from collections.abc import Iterator

import numpy as np

from tosakit.ir.types import Shape, format_shape
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.common import DIMENSION, LOCAL_BOUND, zero_point_of
from tosakit.ops.definition import Attribute, Bounded, Operand, Operator, Trait, constant
from tosakit.ops.dot_product import (
    Factors,
    accumulate,
    add_bias,
    dot_product_accuracy,
    factors,
    magnitudes,
)
from tosakit.ops.rules import Violation, rule
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, Rows, TypeTable, alike
from tosakit.ops.window import (
    AXIS_NAMES,
    DILATION,
    EMPTY_OUTPUT,
    NATURAL_PAD,
    PAD,
    POSITIVE_STRIDE,
    Tap,
    Window,
    at_least,
)
from tosakit.versions import Version

_VARIABLES = "in_t weight_t out_t acc_t"
_ROWS = (
    Rows("int8 int8|int4 int32 int32"),
    Rows("int16 int8 int48 int48"),
    Rows("fp16 fp16 fp16 fp16"),
    Rows("fp32 fp32 fp32 fp32"),
    *alike("T T fp32 fp32", "fp16|bf16", until=Version.V0_90),
    *alike("T T T fp32", "fp16|bf16", since=Version.V1_0_RC),
    *alike("T T fp16 fp16", FP8),
)
_NARROW = f"{FP8}|fp16|bf16|{BLOCK_SCALED}"
_BYTES = f"{FP8}|{BLOCK_SCALED}"
_ANY_FLOAT = f"{FP8}|{FLOATS}|{BLOCK_SCALED}"
_MIXED_TYPES = TypeTable(
    _VARIABLES,
    Rows(f"{_NARROW} {_NARROW} fp16 bf16|fp32", since=Version.V1_1),
    # Arm's tools have these too: an output and accumulator that hold any 16-bit operand.
    *alike(f"T|{_BYTES} T|{_BYTES} T T|fp32", "fp16|bf16", since=Version.V1_1),
    Rows(f"{_ANY_FLOAT} {_ANY_FLOAT} fp32 fp32", since=Version.V1_1),
    *_ROWS,
)

_ACCUMULATOR = (Attribute("acc_type", binds="acc_t", since=Version.V1_0_RC), LOCAL_BOUND)
POSITIVE_DILATION = at_least(DILATION, "dilation", 1)


def _inputs(input_dims: str, weight_dims: str) -> tuple[Operand, ...]:
    return (
        Operand("input", "in_t", input_dims),
        Operand("weight", "weight_t", weight_dims),
        Operand("bias", "out_t", "BC"),
        constant("input_zp", "in_t"),
        constant("weight_zp", "weight_t"),
    )


def _attributes(axes: int) -> tuple[Attribute, ...]:
    geometry = Attribute("pad", 2 * axes), Attribute("stride", axes), Attribute("dilation", axes)
    return *geometry, *_ACCUMULATOR


def _is_depthwise(op: Call) -> bool:
    return op.operator.name == "DEPTHWISE_CONV2D"


def _output_channels(op: Call) -> int:
    weight = op.shape("weight")
    return weight[2] * weight[3] if _is_depthwise(op) else weight[0]


@rule("bias-length")
def bias_length(op: Call) -> Iterator[str]:
    """The bias has one value per output channel or, from 0.80, one for all."""
    (length,), channels = op.shape("bias"), _output_channels(op)
    may_broadcast = op.version >= Version.V0_80
    if length != channels and not (length == 1 and may_broadcast):
        yield f"bias has {length} values; it must have {channels}{' or 1' if may_broadcast else ''}"


_CHECKS = (zero_point_of("input_zp", "input"), zero_point_of("weight_zp", "weight"), bias_length)
WINDOW_CHECKS = (NATURAL_PAD, POSITIVE_STRIDE, POSITIVE_DILATION)


def window(op: Call) -> Window:
    kernel = op.shape("weight")[:2] if _is_depthwise(op) else op.shape("weight")[1:-1]
    return Window(kernel, op.ints("stride"), op.ints("dilation"), op.ints("pad"))


def output_shape(op: Call) -> list[Shape]:
    batch, *size, _ = op.shape("input")
    places = window(op).output_size(tuple(size), exact=op.version > Version.V0_23)
    if op.version == Version.V0_23 and op.output.is_static and op.output.rank == len(size) + 2:
        places = tuple(map(min, places, op.output.shape[1:-1]))  # any leading part would do
    return [(batch, *places, _output_channels(op))]


def macs(op: Call) -> int:
    """Every weight is used once at each place in the output or, if transposed, in the input."""
    places = op.type("input") if op.operator.name == "TRANSPOSE_CONV2D" else op.output
    return math.prod(places.shape[:-1]) * op.type("weight").size


def _bounds(op: Call, *inputs: Array) -> Array:
    """Padding may be multiplied too, and 0 times a weight that is not finite is NaN."""
    x, weight, bias, *others = magnitudes(op, *inputs)
    (bounds,) = op.evaluate([x, weight, bias, *others], precise=True)
    is_special = ~np.isfinite(weight)
    if not is_special.any():
        return bounds
    counting = [np.ones(x.shape), is_special.astype(np.float64), np.zeros(bias.shape), *others]
    (met,) = op.evaluate(counting, precise=True)
    summed = (0, 1) if _is_depthwise(op) else tuple(range(1, weight.ndim))
    return np.where(met < is_special.sum(summed).ravel(), np.nan, bounds)


ACCURACY = dot_product_accuracy(lambda op: op.type("weight").size // _output_channels(op), _bounds)


def convolve(
    op: Call, x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Array:
    pair = factors(op, x, input_zp.item(), weight, weight_zp.item(), tuple(range(1, weight.ndim)))
    taps = window(op).taps(x.shape[1:-1], op.output.shape[1:-1])
    return add_bias(op, sum_over_taps(op, pair, taps), bias)


def sum_over_taps(op: Call, pair: Factors, taps: Iterator[Tap]) -> Array:
    """For each tap, the input elements under it times its matrix of weights."""
    weight = np.moveaxis(pair.right, 0, -1)
    terms = (
        (tap.target, product)
        for tap in taps
        for product in pair.products(pair.left[tap.source], np.asfortranarray(weight[tap.kernel]))
    )
    return accumulate(op, op.output.shape, pair.left, terms, pair.watched)


def _convolve_depthwise(
    op: Call, x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Array:
    *kernel, _, multiplier = weight.shape
    if multiplier > 1:
        x = np.repeat(x, multiplier, axis=-1)
    pair = factors(op, x, input_zp.item(), weight.reshape(*kernel, -1), weight_zp.item(), (0, 1))
    taps = window(op).taps(x.shape[1:-1], op.output.shape[1:-1])
    terms = ((tap.target, pair.left[tap.source] * pair.right[tap.kernel]) for tap in taps)
    return add_bias(op, accumulate(op, op.output.shape, pair.left, terms, pair.watched), bias)


for _name, _input, _weight, _output in (
    ("CONV2D", "N,IH,IW,IC", "OC,KH,KW,IC", "N,OH,OW,OC"),
    ("CONV3D", "N,ID,IH,IW,IC", "OC,KD,KH,KW,IC", "N,OD,OH,OW,OC"),
):
    Operator(
        _name,
        inputs=_inputs(_input, _weight),
        outputs=(Operand("output", "out_t", _output),),
        attributes=_attributes(_input.count(",") - 1),
        types=_MIXED_TYPES,
        checks=_CHECKS,
        shape_checks=WINDOW_CHECKS,
        bounded=lambda op: window(op).bounded(),
        infer=output_shape,
        macs=macs,
        compute=convolve,
        accuracy=ACCURACY,
        traits=Trait.CONVOLUTION,
    )

Operator(
    "DEPTHWISE_CONV2D",
    inputs=_inputs("N,IH,IW,C", "KH,KW,C,M"),
    outputs=(Operand("output", "out_t", "N,OH,OW,OC"),),
    attributes=_attributes(2),
    types=TypeTable(_VARIABLES, *_ROWS, *alike("T T fp32 fp32", FP8, since=Version.V1_1)),
    checks=_CHECKS,
    shape_checks=WINDOW_CHECKS,
    bounded=lambda op: window(op).bounded(),
    infer=output_shape,
    macs=macs,
    compute=_convolve_depthwise,
    accuracy=ACCURACY,
    traits=Trait.CONVOLUTION,
)

Operator(
    "FULLY_CONNECTED",
    inputs=_inputs("N,IC", "OC,IC"),
    outputs=(Operand("output", "out_t", "N,OC"),),
    types=TypeTable(_VARIABLES, *_ROWS, *alike("T T fp32 fp32", "fp16|bf16")),
    checks=_CHECKS,
    infer=lambda op: [(op.shape("input")[0], _output_channels(op))],
    macs=macs,
    compute=None,
    until=Version.V1_0_RC,
)


@rule("out-pad", since=Version.V0_40)
def _out_pad_within_kernel(op: Call) -> Iterator[str]:
    """A transposed convolution crops less than a kernel from each side."""
    out_pad, kernel = op.ints("out_pad"), op.shape("weight")[1:3]
    for axis, (name, size) in enumerate(zip(AXIS_NAMES[1:], kernel, strict=True)):
        if min(out_pad[2 * axis : 2 * axis + 2]) <= -size:
            yield (
                f"out_pad is {list(out_pad)}; with a kernel {name} of {size}, "
                f"the two {name} entries must be at least {1 - size}"
            )


@DIMENSION.check(until=Version.V0_80)
def _output_shape_attribute(op: Call) -> Iterator[str]:
    stated = op.attr("output_shape")
    if stated and op.output.is_static and tuple(stated) != op.output.shape:
        yield f"the attribute output_shape is {format_shape(stated)}, but the output is {op.output}"


def _transposed_shape(op: Call) -> list[Shape]:
    batch, *size, _ = op.shape("input")
    channels, *kernel, _ = op.shape("weight")
    if op.version == Version.V0_23:
        return [(batch, *op.ints("output_shape")[1:3], channels)]
    sign = -1 if op.version == Version.V0_30 else 1
    stride, out_pad = op.ints("stride"), op.ints("out_pad")
    places = [
        (size[axis] - 1) * stride[axis] + kernel[axis] + sign * sum(out_pad[2 * axis :][:2])
        for axis in range(2)
    ]
    if min(places) < 1:
        raise Violation(EMPTY_OUTPUT, f"out_pad {list(out_pad)} crops the output to {places}")
    return [(batch, *places, channels)]


def _transposed_bounds(op: Call) -> Iterator[Bounded]:
    return Window(op.shape("weight")[1:3], op.ints("stride"), (1, 1), op.ints("out_pad")).bounded()


def _convolve_transposed(
    op: Call, x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Array:
    pair = factors(op, x, input_zp.item(), weight, weight_zp.item(), (1, 2, 3))
    # The same pairs of elements meet as in a convolution from the output to the input.
    mirror = Window(weight.shape[1:3], op.ints("stride"), (1, 1), [-n for n in op.ints("out_pad")])
    taps = mirror.taps(op.output.shape[1:3], x.shape[1:3])
    reversed_taps = (Tap(tap.kernel, tap.target, tap.source) for tap in taps)
    return add_bias(op, sum_over_taps(op, pair, reversed_taps), bias)


Operator(
    "TRANSPOSE_CONV2D",
    inputs=_inputs("N,IH,IW,IC", "OC,KH,KW,IC"),
    outputs=(Operand("output", "out_t", "N,OH,OW,OC"),),
    attributes=(
        Attribute("out_pad", 2, until=Version.V0_23),
        Attribute("out_pad", 4, since=Version.V0_30),
        Attribute("stride", 2),
        Attribute("dilation", 2, until=Version.V0_23),
        Attribute("output_shape", 4, until=Version.V0_80),
        *_ACCUMULATOR,
    ),
    types=_MIXED_TYPES,
    checks=(*_CHECKS, _output_shape_attribute),
    shape_checks=(
        POSITIVE_STRIDE,
        _out_pad_within_kernel,
        at_least(PAD, "out_pad", 0, until=Version.V0_30),
        at_least(DILATION, "dilation", 1, until=Version.V0_23),
    ),
    bounded=_transposed_bounds,
    infer=_transposed_shape,
    macs=macs,
    compute=_convolve_transposed,
    accuracy=ACCURACY,
    traits=Trait.CONVOLUTION,
)
