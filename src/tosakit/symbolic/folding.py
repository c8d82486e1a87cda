"""Folding a constant scale and shift into the convolution that gives their operand."""

import numpy as np

from tosakit import symbolic as sym
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.symbolic.layout import inverse
from tosakit.symbolic.types import FLOAT32, INT32
from tosakit.symbolic.value import Value


def affine(x: Value, scale: Value | None, shift: Value | None) -> Value:
    """`x * scale + shift`."""
    if x.dtype == FLOAT32 or (x.dtype == INT32 and scale is None):
        terms = [scale or sym.constant(1, x.dtype), shift or sym.constant(0, x.dtype)]
        may_fold = all(each.is_constant and each.rank <= x.rank for each in terms)
        if may_fold and (folded := _folded(x, *(sym.with_rank(each, x.rank) for each in terms))):
            return folded
    x = x * scale if scale else x
    return x + shift if shift else x


def _folded(x: Value, scale: Value, shift: Value) -> Value | None:
    if x.is_shared or not x.rank:
        return None
    if x.op == "TRANSPOSE":
        order = x.attrs["perms"]
        inner = _folded(x.inputs[0], *(sym.transpose(y, inverse(order)) for y in (scale, shift)))
        return inner and sym.transpose(inner, order)
    channels = x.shape[-1]
    if any(
        each.size != each.shape[-1] or each.size not in (1, channels) for each in (scale, shift)
    ):
        return None
    if x.op == "RESHAPE" and x.inputs[0].shape[-1:] == (channels,):
        source = x.inputs[0]
        inner = _folded(
            source, *(sym.along(y, source.rank - 1, source.rank) for y in (scale, shift))
        )
        return inner and sym.reshape(inner, x.shape)
    if x.op not in operators_with(Trait.CONVOLUTION) or not np.isfinite(scale.value()).all():
        return None
    image, weight, bias, *zero_points = x.inputs
    if not (weight.is_constant and bias.is_constant):
        return None
    scale, shift = (sym.expand(sym.reshape(each, [-1]), [channels]) for each in (scale, shift))
    if x.op == "DEPTHWISE_CONV2D" and x.is_float:
        weight *= sym.reshape(scale, weight.shape[2:])
    elif x.is_float:
        weight *= sym.along(scale, 0, weight.rank)
    return sym.apply(
        x.op, [image, weight, bias * scale + shift, *zero_points], x.dtype, x.shape, **x.attrs
    )
