"""Folding a constant scale and shift into the convolution that gives their operand.

A fold may change the last places of a float, and nothing else: it is left undone where it would
change the sign of a zero, or where a constant would overflow or lose digits by underflow.
"""

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed, same_shape
from tosakit.numerics.dtypes import Array
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.symbolic.layout import inverse
from tosakit.symbolic.pointwise import alike, pointwise
from tosakit.symbolic.types import FLOAT32, INT32
from tosakit.symbolic.value import Value

_LARGEST_SCALE = 2.0**16  # folded, it scales each product, which may overflow before they cancel


def affine(x: Value, scale: Value | None, shift: Value | None) -> Value:
    """`x * scale + shift`."""
    if x.dtype == FLOAT32 or (x.dtype == INT32 and scale is None):
        terms = [scale or sym.constant(1, x.dtype), shift or sym.constant(-0.0, x.dtype)]
        may_fold = all(y.is_constant and y.dtype == x.dtype and y.rank <= x.rank for y in terms)
        if may_fold and (folded := _folded(x, *(sym.with_rank(each, x.rank) for each in terms))):
            return folded
    x = x * scale if scale else x
    if shift and x.is_float and sym.is_all(shift, 0) and not np.signbit(shift.value()).all():
        return pointwise("ADD", alike(x, shift))  # `+` would drop it, but it turns -0 into 0
    return x + shift if shift else x


def _folded(x: Value, scale: Value, shift: Value) -> Value | None:
    if x.is_shared or not x.rank:
        return None
    if x.op == "TRANSPOSE":
        order = x.attrs["perms"]
        inner = _folded(x.inputs[0], *(sym.transpose(y, inverse(order)) for y in (scale, shift)))
        return inner and sym.transpose(inner, order)
    channels = x.shape[-1]
    if not is_fixed(channels) or any(
        each.size != each.shape[-1] or each.size not in (1, channels) for each in (scale, shift)
    ):
        return None
    if x.op == "RESHAPE" and same_shape(x.inputs[0].shape[-1:], [channels]):
        source = x.inputs[0]
        inner = _folded(
            source, *(sym.along(y, source.rank - 1, source.rank) for y in (scale, shift))
        )
        return inner and sym.reshape(inner, x.shape)
    if x.op not in operators_with(Trait.CONVOLUTION):
        return None
    image, weight, bias, *zero_points = x.inputs
    if not (weight.is_constant and bias.is_constant):
        return None
    gain, offset = (np.broadcast_to(each.value().ravel(), channels) for each in (scale, shift))
    if x.is_float:
        layout = weight.shape[2:] if x.op == "DEPTHWISE_CONV2D" else (-1, *[1] * (weight.rank - 1))
        constants = _scaled(weight, bias.value(), gain.reshape(layout), offset)
    else:
        total = bias.value().astype(np.int64) + offset
        constants = (weight, total) if (total == total.astype(INT32)).all() else None
    if constants is None:
        return None
    operands = [image, constants[0], sym.constant(constants[1], x.dtype), *zero_points]
    return sym.apply(x.op, operands, x.dtype, x.shape, **x.attrs)


def _scaled(weight: Value, bias: Array, gain: Array, offset: Array) -> tuple[Value, Array] | None:
    """The new weights and bias. `gain` is shaped to broadcast to the weights."""
    keeps_sign = (offset == 0) & np.signbit(offset)  # of a zero, which a sum always gives as +0
    if (keeps_sign & ~(gain.ravel() > 0)).any() or not (np.abs(gain) <= _LARGEST_SCALE).all():
        return None
    try:
        with np.errstate(all="raise"):
            scaled = weight if (gain == 1).all() else sym.constant(weight.value() * gain)
            return scaled, bias * gain.ravel() + offset
    except FloatingPointError:
        return None
