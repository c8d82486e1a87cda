"""Matrix products of block-scaled data, which is multiplied out to fp32 first.

That is exact unless it overflows, and then the run is flagged.
"""

import math

import numpy as np

from tosakit.compiler.expr import Expr, Unsupported, compare, intrinsic, require
from tosakit.compiler.lowering import convolution
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elements import decode
from tosakit.compiler.views import View
from tosakit.kernels.types import F32, I8
from tosakit.numerics.block_scale import MXINT8_UNIT, join, real
from tosakit.numerics.dtypes import Array, DType

_ZERO_POINTS = dict.fromkeys(("A_zp", "B_zp"), np.zeros(1, np.float32))


def _scaled(context: NodeContext, values: Expr, scales: Expr, dtype: DType) -> Expr:
    if dtype is DType.MXINT8:
        number = values.to(F32) * MXINT8_UNIT
    else:
        number = decode(values, dtype, context.target)
    product = number * decode(scales, DType.FP8UE8M0, context.target)
    size, before = (intrinsic("fabs", each) for each in (product, number))
    return require(product, compare("ne", size, math.inf) | (before >= math.inf))


def _constant(records: Array) -> TensorExpr:
    with np.errstate(all="ignore"):
        wide = real(records)
        numbers = wide.astype(np.float32)
    if (np.isinf(numbers) & np.isfinite(wide)).any():
        raise Unsupported
    return TensorExpr.stored(View.constant(numbers, F32))


def _from_records(context: NodeContext, index: int) -> TensorExpr:
    """An operand of a block-scaled type, in which each value has its scale in the next byte."""
    if (records := context.op.lookup(context.op.node.inputs[index])) is not None:
        return _constant(records)
    stored = context.operand(index)
    parts = stored.expr.to(I8), (stored.expr >> 8).to(I8)
    numbers = _scaled(context, *parts, context.op.inputs[index].dtype)
    return context.steps.store(TensorExpr(numbers, stored.shape), F32)


def _from_pair(context: NodeContext, index: int) -> TensorExpr:
    """An operand of values, which the next has the scales of."""
    op = context.op
    values, scales = map(op.lookup, op.node.inputs[index : index + 2])
    if values is not None and scales is not None:
        return _constant(join(values, scales))
    shape, counts = op.inputs[index].shape, op.inputs[index + 1].shape
    in_blocks = (*counts, op.attr("block_size"))
    context.view(index + 1)
    spread = context.reshaped(index + 1, (*counts, 1)).expr.rewrite(
        lambda x: x.broadcast(in_blocks)
    )
    numbers = _scaled(
        context, context.reshaped(index, in_blocks).expr, spread, op.inputs[index].dtype
    )
    output = View.new(F32, shape)
    context.steps.write(TensorExpr(numbers, in_blocks), output.reshape(in_blocks))
    return TensorExpr.stored(output)


def _matmul(context: NodeContext) -> TensorExpr:
    scaled = [index for index in (0, 1) if context.op.inputs[index].scale]
    operands = {index: _from_records(context, index) for index in scaled}
    return convolution.matmul(context.with_operands(operands, {}))


def _matmul_of_pairs(context: NodeContext) -> TensorExpr:
    operands = {0: _from_pair(context, 0), 1: _from_pair(context, 2)}
    return convolution.matmul(context.with_operands(operands, _ZERO_POINTS))


LOWERINGS: dict[str, Lowering] = {"MATMUL_T": _matmul, "MATMUL_T_BLOCK_SCALED": _matmul_of_pairs}
