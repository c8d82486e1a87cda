"""Faults in what an operator reads: zero points, padding, weights and the bias."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tosakit.mismatch.suspects.arithmetic import average
from tosakit.mismatch.suspects.registry import (
    AVERAGE_POOLS,
    CONVOLUTIONS,
    evaluate_with,
    is_integer,
    suspect,
    swap_nibbles,
)
from tosakit.numerics import fixed_point
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operators_with
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait

_ZERO_POINTS = ("input_zp", "input1_zp", "weight_zp", "output_zp", "A_zp", "B_zp")
_DOT_PRODUCTS = " ".join(operators_with(Trait.CONVOLUTION | Trait.MATRIX_PRODUCT))
# The order in which a weight's axes are stored, for each order that it may be mistaken for.
_WEIGHT_ORDERS = {"OIHW": (0, 3, 1, 2), "HWIO": (1, 2, 3, 0), "OWHI": (0, 2, 1, 3)}


def _set_zero_points(op: Call, names: Sequence[str] = _ZERO_POINTS) -> list[str]:
    present = (each.name for each in op.operands if each.name in names)
    return [name for name in present if is_integer(op) and op.scalar(name)]


def _without(op: Call, inputs: Sequence[Array], names: Sequence[str]) -> Array:
    zeros = {name: np.zeros_like(op.value(name)) for name in _set_zero_points(op, names)}
    return evaluate_with(op, inputs, None, **zeros)


for _name in _ZERO_POINTS:
    suspect(
        "dropped-zero-point", f"takes {_name} for 0", when=partial(_set_zero_points, names=[_name])
    )(partial(_without, names=[_name]))
suspect(
    "dropped-zero-point", "takes both zero points for 0", when=lambda op: _set_zero_points(op)[1:]
)(partial(_without, names=_ZERO_POINTS))


@suspect(
    "zero-extended-zero-point",
    "reads a negative zero point as unsigned",
    _DOT_PRODUCTS,
    lambda op: any(op.scalar(name) < 0 for name in _set_zero_points(op)),
)
def _unsigned_zero_points(op: Call, inputs: Sequence[Array]) -> Array:
    unsigned = {name: fixed_point.as_unsigned(op.value(name)) for name in _set_zero_points(op)}
    return evaluate_with(op, inputs, None, **unsigned)


def _is_padded(op: Call) -> bool:
    return any(op.ints("pad"))


def _padded_with_zeros(op: Call, inputs: Sequence[Array]) -> Array:
    pad = op.ints("pad")
    x = np.pad(inputs[0], [(0, 0), *zip(pad[::2], pad[1::2], strict=True), (0, 0)])
    none = np.zeros(len(pad), np.int64)
    return evaluate_with(op, inputs, {"pad": tuple(none.tolist())}, input=x, pad=none)


suspect(
    "zero-padding",
    "pads with 0 instead of the zero point",
    f"CONV2D CONV3D DEPTHWISE_CONV2D {AVERAGE_POOLS}",
    lambda op: _is_padded(op) and _set_zero_points(op, ["input_zp"]),
)(_padded_with_zeros)
suspect(
    "zero-padding",
    "pads with 0, which can be the maximum",
    "MAX_POOL2D MAX_POOL2D_ADAPTIVE",
    _is_padded,
)(_padded_with_zeros)


@suspect("zero-padding", "pads with 0 instead of pad_const", "PAD")
def _zero_for_pad_const(op: Call, inputs: Sequence[Array]) -> Array:
    return evaluate_with(op, inputs, pad_const=np.zeros_like(op.value("pad_const")))


@suspect(
    "padding-counted", "divides by the whole kernel, padding included", AVERAGE_POOLS, _is_padded
)
def _padding_counted(op: Call, inputs: Sequence[Array]) -> Array:
    cells = np.asarray(math.prod(op.ints("kernel")))

    def divide(total: Array, _count: Array) -> Array:
        if is_integer(op):
            return fixed_point.scale(total, *fixed_point.reciprocal_scale(cells))
        return np.asarray(total / cells)

    return average(op, inputs, divide)


def _kernel_axes(op: Call) -> tuple[int, ...]:
    shape = op.shape("weight")
    axes = (0, 1) if op.node.op == "DEPTHWISE_CONV2D" else range(1, len(shape) - 1)
    return tuple(axis for axis in axes if shape[axis] > 1)


@suspect("flipped-kernel", "flips the kernel", CONVOLUTIONS, _kernel_axes)
def _flipped_kernel(op: Call, inputs: Sequence[Array]) -> Array:
    return evaluate_with(op, inputs, weight=np.flip(inputs[1], _kernel_axes(op)))


@suspect("missing-bias", "leaves out the bias", CONVOLUTIONS)
def _missing_bias(op: Call, inputs: Sequence[Array]) -> Array:
    return evaluate_with(op, inputs, bias=np.zeros_like(op.value("bias")))


@suspect(
    "swapped-nibbles",
    "unpacks int4 weights high nibble first",
    CONVOLUTIONS,
    lambda op: op.type("weight").dtype is DType.INT4,
)
def _swapped_weights(op: Call, inputs: Sequence[Array]) -> Array:
    return evaluate_with(op, inputs, weight=swap_nibbles(inputs[1], 4))


def _misread(op: Call, inputs: Sequence[Array], name: str, order: tuple[int, ...]) -> Array:
    """The operand's elements are taken to be stored with its axes in this order."""
    x = op.value(name)
    stored = x.reshape([x.shape[axis] for axis in order])
    return evaluate_with(op, inputs, None, **{name: stored.transpose(np.argsort(order))})


for _name, _order in _WEIGHT_ORDERS.items():
    suspect("swapped-layout", f"reads its weights as {_name}", "CONV2D TRANSPOSE_CONV2D")(
        partial(_misread, name="weight", order=_order)
    )
suspect(
    "swapped-layout",
    "reads its input as NCHW",
    f"CONV2D DEPTHWISE_CONV2D TRANSPOSE_CONV2D MAX_POOL2D RESIZE {AVERAGE_POOLS}",
)(partial(_misread, name="input", order=(0, 3, 1, 2)))
suspect("swapped-layout", "reads B transposed", "MATMUL", lambda op: op.type("B").rank == 3)(
    partial(_misread, name="B", order=(0, 2, 1))
)
