"""Convolutions and matrix products."""

import math
from dataclasses import replace

import numpy as np

from tosakit.compiler.dot_products import (
    Contraction,
    Depthwise,
    Factor,
    TransposedContraction,
    WeightedSum,
)
from tosakit.compiler.expr import Expr, Unsupported, load
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elementwise import fitted
from tosakit.compiler.matrix_products import MatrixProduct, gains_by_packing
from tosakit.compiler.matrix_unit import on_matrix_unit
from tosakit.compiler.steps import Accumulation
from tosakit.compiler.views import NeedsCopy, View
from tosakit.compiler.winograd import Convolution
from tosakit.ir.extents import is_fixed, is_tracing, same, same_shape
from tosakit.ir.types import Shape
from tosakit.kernels.types import F32, I16
from tosakit.kernels.window import InputAxis
from tosakit.numerics.dtypes import DType


def _factor(context: NodeContext, index: int, zero_point: str, view: View | None = None) -> Factor:
    view = view or (context.weights(index) if index else context.view(index))
    is_centred = context.op.inputs[index].dtype is DType.INT8 and view.buffer.type == I16
    known = (-255, 255) if is_centred else None
    return Factor(context.numbers(view, index), int(context.op.scalar(zero_point)), known)


def _bound(context: NodeContext, input: Factor, weights: Factor, summed: tuple[int, ...]) -> int:
    """A bound on every partial sum. If the accumulator might overflow, the reference decides."""
    if context.dtype.is_float:
        return 0
    view = weights.view
    bound = input.peak * weights.peak * math.prod(view.shape[axis] for axis in summed)
    if bound > 1 << 30 and view.buffer.data is not None:
        sizes = np.abs(view.array().astype(np.int32) - weights.zero_point)
        bound = input.peak * int(sizes.sum(summed, np.int64).max())
    if bound > context.dtype.limits[1]:
        raise Unsupported
    return bound if is_fixed(bound) else context.dtype.limits[1]


def _totals(context: NodeContext, accumulation: Accumulation, shape: Shape, bound: int) -> Expr:
    if context.dtype.is_float:
        return context.steps.compute(accumulation, F32, shape).expr
    return context.steps.compute(accumulation, context.storage, shape, (-bound, bound)).expr


def _with_bias(context: NodeContext, accumulation: WeightedSum) -> TensorExpr:
    totals = _totals(context, accumulation, context.shape, accumulation.bound)
    return fitted(context, totals + context.number(2))


def _sliding_input(context: NodeContext, kernel: Shape) -> tuple[Factor, tuple[InputAxis, ...]]:
    """The input and its axes. A PAD with the zero point is absorbed."""
    op = context.op
    befores = [0, *op.ints("pad")[::2]]
    padding = context.operand(0).padding
    view = None
    is_zero = padding and padding.fill.tobytes() == op.value("input_zp").tobytes()
    if padding and is_zero and padding.inner.shape[-1] == op.inputs[0].shape[-1]:
        befores = [own + more for own, more in zip(befores, padding.before, strict=False)]
        view = padding.inner
    geometry = (1, *map(int, kernel)), (1, *op.ints("stride")), (1, *op.ints("dilation")), befores
    axes = tuple(InputAxis(*each) for each in zip(context.shape[:-1], *geometry, strict=True))
    return _factor(context, 0, "input_zp", view), axes


def _dense(
    context: NodeContext, kind: type[Contraction], input: Factor, axes: tuple[InputAxis, ...]
) -> TensorExpr:
    weights = _factor(context, 1, "weight_zp")
    columns, *depth = weights.view.shape
    bound = _bound(context, input, weights, tuple(range(1, len(depth) + 1)))
    shape = tuple(map(int, (1, columns, 1, *depth)))  # packed weights have no extents
    matrix = replace(weights, view=weights.view.reshape(shape))
    plain = kind(input, matrix, axes, bound)
    return _with_bias(context, plain if kind is TransposedContraction else _placed(context, plain))


def _placed(context: NodeContext, plain: Contraction) -> Contraction:
    input, weights = context.op.inputs[:2]
    return on_matrix_unit(plain, (input.dtype, weights.dtype), context.target)


def _convolution(context: NodeContext) -> TensorExpr:
    op = context.op
    columns, *kernel, depth = op.inputs[1].shape
    input, axes = _sliding_input(context, tuple(kernel))
    is_product = all((x.taps, x.stride) == (1, 1) and same(x.before, 0) for x in axes)
    is_product = is_product and same_shape(input.view.shape[:-1], context.shape[:-1])
    if is_product and context.dtype.is_float and not context.packs_matrices:
        rows = math.prod(context.shape[:-1])
        right = _factor(context, 1, "weight_zp").view.reshape((1, columns, depth))
        if not _is_worth_packing(context, rows, right):
            left = _in_shape(context, input.view, (1, rows, depth))
            totals = _unpacked_totals(context, Factor(left), Factor(right))
            return fitted(context, totals + context.number(2))
    is_free = op.node.op == "CONV2D" and not (context.dtype.is_float and op.attr("local_bound"))
    return _dense(context, Convolution if is_free else Contraction, input, axes)


def _transposed_convolution(context: NodeContext) -> TensorExpr:
    op = context.op
    taps = map(int, op.inputs[1].shape[1:3])
    geometry = (1, *taps), (1, *op.ints("stride")), (0, *op.ints("out_pad")[::2])
    axes = tuple(
        InputAxis(outputs, taps, stride, before=before)
        for outputs, taps, stride, before in zip(context.shape[:-1], *geometry, strict=True)
    )
    return _dense(context, TransposedContraction, _factor(context, 0, "input_zp"), axes)


def _depthwise(context: NodeContext) -> TensorExpr:
    *kernel, channels, multiplier = map(int, context.op.inputs[1].shape)
    input, axes = _sliding_input(context, tuple(kernel))
    if multiplier > 1:
        positions = input.view.shape[:-1]
        repeated = input.view.reshape((*positions, channels, 1))
        repeated = repeated.broadcast((*positions, channels, multiplier))
        input = replace(input, view=_in_shape(context, repeated, (*positions, context.shape[-1])))
    weights = _factor(context, 1, "weight_zp")
    weights = replace(
        weights, view=_in_shape(context, weights.view, (*kernel, channels * multiplier))
    )
    return _with_bias(
        context, Depthwise(input, weights, axes, _bound(context, input, weights, (0, 1)))
    )


def _in_shape(context: NodeContext, view: View, shape: Shape) -> View:
    """A view in another shape, by way of a copy if need be."""
    try:
        return view.reshape(shape)
    except NeedsCopy:
        copy = View.new(view.buffer.type, view.shape)
        context.steps.write(TensorExpr.stored(view), copy)
        return copy.reshape(shape)


def _is_worth_packing(context: NodeContext, rows: int, weights: View) -> bool:
    """For floats as [matrix, column, depth]."""
    if weights.buffer.data is None or is_tracing():
        return False
    return context.packs_matrices or gains_by_packing(rows, weights.permute((0, 2, 1)))


def _unpacked_totals(context: NodeContext, input: Factor, weights: Factor) -> Expr:
    """[matrix, row, depth] by [matrix, column, depth], in the output's shape."""

    def widened(factor: Factor) -> View:
        difference = TensorExpr(load(factor.view) - factor.zero_point, factor.view.shape)
        view = context.steps.store(difference, context.storage).view
        assert view is not None
        return view

    bound = _bound(context, input, weights, (2,))
    left, right = (x.view if context.dtype.is_float else widened(x) for x in (input, weights))
    shape = *left.shape[:2], right.shape[1]
    totals = _totals(context, MatrixProduct(left, right.permute((0, 2, 1))), shape, bound)
    return totals.rewrite(lambda view: view.reshape(context.shape))


def matmul(context: NodeContext) -> TensorExpr:
    *batch, rows, columns = context.shape
    count, depth = math.prod(batch), context.op.inputs[0].shape[-1]
    input, weights = _factor(context, 0, "A_zp"), _factor(context, 1, "B_zp")
    left = _in_shape(context, input.view.broadcast((*batch, rows, depth)), (count, rows, depth))
    is_transposed = context.op.node.op != "MATMUL"
    last = (columns, depth) if is_transposed else (depth, columns)
    right = _in_shape(context, weights.view.broadcast((*batch, *last)), (count, *last))
    right = right if is_transposed else right.permute((0, 2, 1))
    is_worth_packing = _is_worth_packing(context, rows, right)
    if not is_fixed(depth, columns) or (context.dtype.is_float and not is_worth_packing):
        factors = replace(input, view=left), replace(weights, view=right)
        return context.result(_unpacked_totals(context, *factors))
    if right.strides[0] == 0:  # one matrix serves every batch
        right = right.along(0, 0, 1)
    input, weights = replace(input, view=left), replace(weights, view=right)
    axes = InputAxis(count), InputAxis(rows)
    accumulation = Contraction(input, weights, axes, _bound(context, input, weights, (2,)))
    totals = _totals(
        context, _placed(context, accumulation), (count, rows, columns), accumulation.bound
    )
    return context.result(totals.rewrite(lambda view: view.reshape(context.shape)))


LOWERINGS: dict[str, Lowering] = {
    "CONV2D": _convolution,
    "CONV3D": _convolution,
    "DEPTHWISE_CONV2D": _depthwise,
    "MATMUL": matmul,
    "TRANSPOSE_CONV2D": _transposed_convolution,
}
