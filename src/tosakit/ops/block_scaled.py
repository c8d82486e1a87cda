"""The operators of the 1.1 draft that take block-scaled data as two tensors: values and scales."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tosakit.ir.types import Shape, TensorType, format_shape
from tosakit.numerics.block_scale import join, quantize, real, split, unrounded_blocks
from tosakit.numerics.dtypes import Array
from tosakit.ops import convolution, matmul
from tosakit.ops.accuracy import Accuracy, FromBlock, rescaled_blocks
from tosakit.ops.call import Call
from tosakit.ops.common import BLOCK_SIZE, DIMENSION, RANK, same_shape
from tosakit.ops.definition import Attribute, Operand, Operator, shape_value
from tosakit.ops.dot_product import Factors, add_bias, magnitude
from tosakit.ops.gather import INDICES, PLAIN_ROWS, ROW_COUNT, SOME_ROWS, gather, gathered_shape
from tosakit.ops.layout import PLAIN, reshaped
from tosakit.ops.matmul import macs, multiply, product_shape
from tosakit.ops.rules import Check, Violation, rule
from tosakit.ops.type_rows import ABSENT, MX_VALUES, Rows, TypeTable, alike
from tosakit.versions import Version

_BLOCK = 32
_WHOLE_BLOCKS = (Attribute("block_size", choices=(_BLOCK,)),)
_ANY_BLOCKS = (Attribute("block_size", choices=(1, _BLOCK)),)


def _scale_shape(values: Shape) -> Shape:
    if not values or values[-1] % _BLOCK:
        message = f"the last size of {format_shape(values)} must be a multiple of {_BLOCK}"
        raise Violation(BLOCK_SIZE, message)
    return *values[:-1], values[-1] // _BLOCK


def _scale_faults(values: TensorType, scales: TensorType) -> Iterator[str]:
    if not (values.is_static and scales.is_static):
        return
    wanted = _scale_shape(values.shape)
    if scales.shape != wanted:
        yield f"the scales of {values} are {scales}; their shape must be {format_shape(wanted)}"


def _scales_of(values: str, scales: str) -> Check:
    return BLOCK_SIZE.check()(lambda op: _scale_faults(op.type(values), op.type(scales)))


Operator(
    "CAST_FROM_BLOCK_SCALED",
    inputs=(
        Operand("input_data", "in_t", min_rank=1),
        Operand("input_scale", "scale_t", min_rank=1),
    ),
    outputs=(Operand("output_data", "out_t", min_rank=1),),
    attributes=_WHOLE_BLOCKS,
    types=TypeTable("in_t scale_t out_t", Rows(f"{MX_VALUES} fp8ue8m0 bf16|fp32")),
    checks=(_scales_of("input_data", "input_scale"),),
    infer=same_shape,
    compute=lambda op, values, scales: real(join(values, scales)),
    accuracy=Accuracy(lambda op, *inputs: FromBlock(), lambda op, *inputs: join(*inputs)["scale"]),
    since=Version.V1_1,
)

Operator(
    "CAST_TO_BLOCK_SCALED",
    inputs=(Operand("input_data", "in_t", min_rank=1),),
    outputs=(
        Operand("output_data", "out_t", min_rank=1),
        Operand("output_scale", "scale_t", min_rank=1),
    ),
    attributes=_WHOLE_BLOCKS,
    types=TypeTable("in_t out_t scale_t", Rows(f"bf16|fp32 {MX_VALUES} fp8ue8m0")),
    infer=lambda op: [op.shape("input_data"), _scale_shape(op.shape("input_data"))],
    compute=lambda op, x: split(quantize(x, op.output.dtype, _BLOCK), _BLOCK),
    accuracy=Accuracy(
        lambda op, x: rescaled_blocks(op.output.dtype),
        reference=lambda op, x: split(unrounded_blocks(x, op.output.dtype, _BLOCK), _BLOCK),
    ),
    since=Version.V1_1,
)


@DIMENSION.check()
def _batch_broadcasts(op: Call) -> Iterator[str]:
    batch, other = op.shape("A_data")[0], op.shape("B_data")[0]
    if other not in (1, batch):
        yield f"B_data has a batch of {other}; it must be {batch} or 1"


def _bounds(compute: Callable[..., Array], op: Call, *inputs: Array) -> Array:
    """A dot product of magnitudes. Its inputs begin with two pairs of values and scales."""
    a, a_scale, b, b_scale, *rest = inputs
    dtype = op.output.dtype
    pairs = (magnitude(join(a, a_scale), dtype), np.ones_like(a_scale))
    others = (magnitude(join(b, b_scale), dtype), np.ones_like(b_scale))
    return compute(op, *pairs, *others, *(magnitude(bias, dtype) for bias in rest[:1]))


def _matmul(op: Call, a: Array, a_scale: Array, b: Array, b_scale: Array) -> Array:
    return multiply(op, join(a, a_scale), join(b, b_scale).swapaxes(-1, -2))


Operator(
    "MATMUL_T_BLOCK_SCALED",
    inputs=(
        Operand("A_data", "in_t", "N,H,C"),
        Operand("A_scale", "scale_t", "N,H,S"),
        Operand("B_data", "in_t", "D,W,C"),
        Operand("B_scale", "scale_t", "D,W,S"),
    ),
    outputs=(Operand("output_data", "out_t", "N,H,W"),),
    attributes=_WHOLE_BLOCKS,
    types=TypeTable("in_t scale_t out_t", Rows(f"{MX_VALUES} fp8ue8m0 fp32")),
    checks=(_scales_of("A_data", "A_scale"),),
    shape_checks=(_batch_broadcasts,),
    infer=lambda op: [product_shape(op.shape("A_data"), op.shape("B_data"), transposed=True)],
    macs=macs,
    compute=_matmul,
    accuracy=replace(matmul.ACCURACY, bounds=partial(_bounds, _matmul)),
    since=Version.V1_1,
)


def _convolve(
    op: Call, x: Array, x_scale: Array, weight: Array, weight_scale: Array, bias: Array, *_: Array
) -> Array:
    pair = Factors(real(join(x, x_scale)), real(join(weight, weight_scale)), None)
    taps = convolution.window(op).taps(x.shape[1:3], op.output.shape[1:3])
    return add_bias(op, convolution.sum_over_taps(op, pair, taps), bias)


Operator(
    "CONV2D_BLOCK_SCALED",
    inputs=(
        Operand("input", "in_t", "N,IH,IW,IC"),
        Operand("input_scale", "scale_t", "N,IH,IW,S"),
        Operand("weight", "weight_t", "OC,KH,KW,IC"),
        Operand("weight_scale", "scale_t", "OC,KH,KW,S"),
        Operand("bias", "out_t", "BC"),
        shape_value("pad", "4"),
        shape_value("stride", "2"),
        shape_value("dilation", "2"),
    ),
    outputs=(Operand("output", "out_t", "N,OH,OW,OC"),),
    attributes=_WHOLE_BLOCKS,
    types=TypeTable(
        "in_t weight_t scale_t out_t",
        *alike("T T fp8ue8m0 fp32", MX_VALUES.removesuffix("|mxint8"), extension="EXT-MXFP-CONV"),
    ),
    checks=(_scales_of("input", "input_scale"), convolution.bias_length),
    shape_checks=convolution.WINDOW_CHECKS,
    bounded=lambda op: convolution.window(op).bounded(),
    infer=convolution.output_shape,
    macs=convolution.macs,
    compute=_convolve,
    accuracy=replace(convolution.ACCURACY, bounds=partial(_bounds, _convolve)),
    since=Version.V1_1,
)


@rule("block-list")
def _values_and_scales(op: Call) -> Iterator[str]:
    """Values come alone with a block size of 1, and otherwise with their scales."""
    tensors, block_size = op.types("values"), op.attr("block_size")
    wanted = 1 if block_size == 1 else 2
    if len(tensors) != wanted or len(op.outputs) != wanted:
        yield (
            f"{len(tensors)} tensors go in and {len(op.outputs)} come out; "
            f"with a block size of {block_size} both must be {wanted}"
        )
    elif wanted == 2:
        yield from _scale_faults(*tensors)


def _with_scales(op: Call, values: Shape) -> list[Shape]:
    return [values] if len(op.outputs) == 1 else [values, _scale_shape(values)]


def _gathered_shapes(op: Call) -> list[Shape]:
    values, batch = op.type("values"), op.shape("indices")[0]
    if values.rank != 3:
        raise Violation(RANK, f"values is {values}; it must have rank 3")
    if values.shape[0] != batch:
        raise Violation(DIMENSION, f"values is {values}, but indices has N = {batch}")
    return _with_scales(op, gathered_shape(op, values.shape))


def _reshape(op: Call, *arrays: Array) -> list[Array]:
    return [x.reshape(output.shape) for x, output in zip(arrays[:-1], op.outputs, strict=True)]


_LIST_ELEMENTS = "in_out_t,scale_t"
_VALUES = Operand("values", _LIST_ELEMENTS, many=True)
_OUTPUTS = (Operand("output", _LIST_ELEMENTS, many=True),)

Operator(
    "RESHAPE_BLOCK_SCALED",
    inputs=(_VALUES, shape_value("shape", "R")),
    outputs=_OUTPUTS,
    attributes=_ANY_BLOCKS,
    types=TypeTable("in_out_t scale_t", Rows(f"{PLAIN} {ABSENT}"), Rows(f"{MX_VALUES} fp8ue8m0")),
    shape_checks=(_values_and_scales,),
    infer=lambda op: _with_scales(op, reshaped(op, op.shape("values"), op.ints("shape"))),
    compute=_reshape,
    since=Version.V1_1,
)

Operator(
    "ROW_GATHER_BLOCK_SCALED",
    inputs=(_VALUES, INDICES, ROW_COUNT),
    outputs=_OUTPUTS,
    attributes=_ANY_BLOCKS,
    types=TypeTable(
        "in_out_t index_t scale_t",
        *(Rows(f"{rows.columns} {ABSENT}", rows.profiles) for rows in PLAIN_ROWS),
        Rows(f"{MX_VALUES} int32|int64 fp8ue8m0"),
    ),
    shape_checks=(_values_and_scales, SOME_ROWS),
    infer=_gathered_shapes,
    compute=lambda op, *arrays: [gather(op, x, *arrays[-2:]) for x in arrays[:-2]],
    since=Version.V1_1,
)
