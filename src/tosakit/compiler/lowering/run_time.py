"""Operators whose zero points, multipliers or shifts are known only at run time.

Kernels check those, as the checker does for constants.
"""

from collections.abc import Iterable

import numpy as np

from tosakit.compiler.expr import (
    Expr,
    Unsupported,
    clamp,
    compare,
    literal,
    maximum,
    require,
    require_within,
    select,
)
from tosakit.compiler.lowering import block_scaled, convolution, elementwise, reduction
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elements import storage
from tosakit.compiler.views import View
from tosakit.kernels.types import I8, I16, I32, I64
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.rescale import meaning

ARGUMENTS = frozenset(
    ("input_zp", "input1_zp", "weight_zp", "A_zp", "B_zp", "output_zp", "multiplier", "shift")
)
"""The operands that need not be constants."""

_NUDGE = 1 << 30


def _position(context: NodeContext, name: str) -> int:
    return [operand.name for operand in context.op.operands].index(name)


def _argument(context: NodeContext, name: str) -> Expr:
    """An operand with one value, or with one for each channel of the output."""
    index = _position(context, name)
    if context.op.inputs[index].size == 1:
        context.view(index)
        return context.decode(context.reshaped(index, ()).expr, index)
    return context.number(index)


def _check(context: NodeContext, condition: Expr) -> None:
    """Add a step for a condition on arguments, which spares the operator's own kernel."""
    per_channel = any(view.shape for view in condition.views())
    shape = context.shape[-1:] if per_channel else ()
    start, sizes = [0] * len(context.shape), (*[1] * (len(context.shape) - 1), *shape)
    once = condition.rewrite(lambda view: view.slice(start, sizes).reshape(shape))
    context.steps.write(TensorExpr(require(literal(0, I8), once), shape), View.new(I8, shape))


def _is_known(context: NodeContext, name: str) -> bool:
    return context.op.lookup(context.op.node.inputs[_position(context, name)]) is not None


def _zero_point(context: NodeContext, name: str) -> Expr | None:
    """That of an int8 tensor. Any other has to be 0."""
    value = _argument(context, name)
    if context.op.type(name).dtype is DType.INT8:
        return value
    _check(context, compare("eq", value, 0))
    return None


def _centred(context: NodeContext, names: Iterable[str]) -> NodeContext:
    """The operator with these zero points at 0, and subtracted from its first operands instead."""
    zeros: dict[str, Array] = {}
    operands: dict[int, TensorExpr] = {}
    for index, name in enumerate(names):
        zero_point, declared = _zero_point(context, name), context.op.type(name)
        if zero_point is None or not _is_known(context, name):
            zeros[name] = np.zeros(1, declared.numpy if zero_point is None else np.int16)
            if zero_point is not None:
                value = context.operand(index)
                difference = TensorExpr(value.expr - zero_point, value.shape)
                operands[index] = context.steps.store(difference, I16)
    return context.with_operands(operands, zeros)


def _dot_product(ordinary: Lowering) -> Lowering:
    def lower(context: NodeContext) -> TensorExpr:
        return ordinary(_centred(context, (each.name for each in context.op.operands[-2:])))

    return lower


def _average_pool(context: NodeContext) -> TensorExpr:
    ordinary, output_zp = reduction.LOWERINGS["AVG_POOL2D"], _zero_point(context, "output_zp")
    inner = _centred(context, ["input_zp"]).with_operands({}, {"output_zp": np.zeros(1, np.int8)})
    if output_zp is None:
        return ordinary(inner)
    inner.dtype = DType.INT16  # so that the mean is not clamped before its zero point is added
    mean = ordinary(inner)
    return context.result(clamp(mean.expr + output_zp, *context.dtype.limits))


def _negate(context: NodeContext) -> TensorExpr:
    names = "input1_zp", "output_zp"
    input_zp, output_zp = (_zero_point(context, name) for name in names)
    if input_zp is None or output_zp is None:
        zeros = dict.fromkeys(names, np.zeros(1, np.int8))
        return elementwise.LOWERINGS["NEGATE"](context.with_operands({}, zeros))
    return context.result(clamp(input_zp + output_zp - context.number(0), *context.dtype.limits))


def _multiply(context: NodeContext) -> TensorExpr:
    shift = _argument(context, "shift")
    if context.op.inputs[0].dtype is not DType.INT32:
        _check(context, compare("eq", shift, 0))
        zero = {"shift": np.zeros(1, np.int8)}
        return elementwise.LOWERINGS["MUL"](context.with_operands({}, zero))
    _check(context, (shift >= 0) & (shift <= 63))
    product = (context.number(0) * context.number(1)).to(I64)
    rounded = ((product >> (clamp(shift, 1, 63) - 1)) + 1) >> 1
    checked = require_within(select(shift > 0, rounded, 0), *I32.limits)
    return context.result(select(shift > 0, checked.to(I32), product.to(I32)))


def _rescale_zero_point(context: NodeContext, side: str) -> Expr:
    dtype, value = meaning(context.op, side), _argument(context, f"{side}_zp")
    if dtype in (DType.UINT8, DType.UINT16):
        value = value.to(storage(context.op.type(f"{side}_zp"))).unsigned()
    if dtype is DType.UINT16:
        _check(context, compare("eq", value & 0x7FFF, 0))
    elif dtype.bits > 8:
        _check(context, compare("eq", value, 0))
        return literal(0, I32)
    return value


def _rescale(context: NodeContext) -> TensorExpr:
    """In 64 bits, as the specification has it."""
    op, value = context.op, context.number(0)
    if op.attr("rounding_mode") == "INEXACT_ROUND":
        raise Unsupported
    multiplier, shift = _argument(context, "multiplier"), _argument(context, "shift")
    _check(context, (multiplier >= 0) & (shift >= 2) & (shift <= 62))
    multiplier, shift = maximum(multiplier, 0), clamp(shift, 2, 62)
    if op.attr("input_unsigned"):
        value = value.to(storage(op.inputs[0])).unsigned()
    value = (value - _rescale_zero_point(context, "input")).to(I64)
    half = literal(1, I64) << (shift - 1)
    if op.attr("scale32"):
        value = require(value, (value >= 0 - half) & (value < half))
    total = value * multiplier + half
    if op.attr("rounding_mode") == "DOUBLE_ROUND":
        total += select(shift > 31, select(value < 0, literal(-_NUDGE, I32), _NUDGE), 0)
    scaled = total >> shift
    if not op.attr("scale32"):
        scaled = require_within(scaled, *I32.limits)
    result = scaled + _rescale_zero_point(context, "output")
    if not op.attr("scale32"):
        result = require_within(result, *I32.limits)
    result = clamp(result, *meaning(op, "output").limits).to(I32)
    return context.result(result.to(context.storage) if op.attr("output_unsigned") else result)


_DOT_PRODUCTS = convolution.LOWERINGS | {"MATMUL_T": block_scaled.LOWERINGS["MATMUL_T"]}

LOWERINGS: dict[str, Lowering] = {
    **{name: _dot_product(lowering) for name, lowering in _DOT_PRODUCTS.items()},
    "AVG_POOL2D": _average_pool,
    "AVG_POOL2D_ADAPTIVE": _average_pool,
    "MUL": _multiply,
    "NEGATE": _negate,
    "RESCALE": _rescale,
}
