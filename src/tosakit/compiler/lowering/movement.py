"""Data movement. Most of it only changes how a later step addresses its operands."""

import math
from dataclasses import replace

from tosakit.compiler.expr import Expr, Unsupported, constant, gather, require_within
from tosakit.compiler.lowering.context import Lowering, NodeContext, Padding, TensorExpr, new_view
from tosakit.compiler.lowering.elements import stored_range
from tosakit.compiler.scattering import DistinctRows, Scatter
from tosakit.compiler.steps import Step
from tosakit.compiler.views import View
from tosakit.ir.extents import same, typical
from tosakit.ir.types import Shape
from tosakit.kernels.types import I32, I64
from tosakit.numerics.dtypes import Array


def _transpose(context: NodeContext) -> TensorExpr:
    value, order = context.operand(0), context.op.ints("perms")
    padding = value.padding and value.padding._replace(
        inner=value.padding.inner.permute(order),
        before=tuple(value.padding.before[axis] for axis in order),
    )
    return replace(value.permute(order), padding=padding)


def _slice(context: NodeContext) -> TensorExpr:
    start = context.op.ints("start")
    return context.repeatable(0).moved(lambda view: view.slice(start, context.shape), context.shape)


def _reverse(context: NodeContext) -> TensorExpr:
    axis = context.op.attr("axis")
    size = context.shape[axis]
    return context.operand(0).moved(
        lambda view: view.along(axis, size - 1, size, -1), context.shape
    )


def _tile(context: NodeContext) -> TensorExpr:
    value = context.repeatable(0)
    if all(
        size == 1 or same(size, whole)
        for size, whole in zip(value.shape, context.shape, strict=True)
    ):
        return value.moved(lambda view: view.broadcast(context.shape), context.shape)
    pairs = [(whole // size, size) for size, whole in zip(value.shape, context.shape, strict=True)]
    once = tuple(part for _, size in pairs for part in (1, size))
    repeated = tuple(part for pair in pairs for part in pair)
    output = View.new(context.storage, context.shape)
    copies = value.moved(lambda view: view.reshape(once).broadcast(repeated), repeated)
    context.steps.write(copies, output.reshape(repeated))
    return TensorExpr.stored(output, stored_range(context.op.output))


def _concat(context: NodeContext) -> TensorExpr:
    """Each part is written straight into its place, by the step that makes it if fusion can."""
    axis = context.op.attr("axis")
    parts = [context.operand(at) for at in range(len(context.op.inputs))]
    largest = max(parts, key=lambda part: typical(math.prod(part.shape)))
    output = new_view(context.storage, context.shape, largest.memory_order)
    start = 0
    for part in parts:
        context.steps.write(part, output.along(axis, start, part.shape[axis]))
        start += part.shape[axis]
    return TensorExpr.stored(output, stored_range(context.op.output))


def padded(context: NodeContext, inner: View, before: Shape, shape: Shape, fill: Array) -> View:
    """A copy of `inner` within a border of `fill`, which is one element of the same type."""
    type = inner.buffer.type
    output = rest = new_view(type, shape, inner.memory_order)
    border = constant(fill.view(type.numpy), type)
    for axis in inner.memory_order:
        stop = before[axis] + inner.shape[axis]
        for start, size in ((0, before[axis]), (stop, shape[axis] - stop)):
            if size:
                slab = rest.along(axis, start, size)
                context.steps.write(TensorExpr(border, slab.shape), slab)
        rest = rest.along(axis, before[axis], inner.shape[axis])
    context.steps.write(TensorExpr.stored(inner), rest)
    return output


def _pad(context: NodeContext) -> TensorExpr:
    padding = Padding(
        context.view(0), context.op.ints("padding")[::2], context.op.value("pad_const")
    )
    output = padded(context, padding.inner, padding.before, context.shape, padding.fill)
    return replace(TensorExpr.stored(output, stored_range(context.op.output)), padding=padding)


def gather_along(view: View, axis: int, index: Expr, shape: Shape) -> Expr:
    """The elements of `view`, broadcast to `shape`, with `index` in place of one coordinate."""
    size, stride = view.shape[axis], view.strides[axis]
    if stride < 0:  # offsets only go forwards, so count from the other end
        view = view.along(axis, size - 1, 1)
        index, stride = size - 1 - index, -stride
    first = view.along(axis, 0, 1).broadcast(shape)
    return gather(first, index * stride, (size - 1) * stride)


def _gather(context: NodeContext) -> TensorExpr:
    values, indices = context.weights(0), context.repeatable(1)
    spread = indices.expr.rewrite(
        lambda view: view.reshape((*view.shape, 1)).broadcast(context.shape)
    )
    index = require_within(spread, 0, values.shape[1] - 1).to(I64)
    rows = gather_along(values, 1, index, context.shape)
    known = stored_range(context.op.output)
    return TensorExpr(rows.within(*known) if known else rows, context.shape)


def _row_gather(context: NodeContext) -> TensorExpr:
    """Each index picks one of the overlapping runs of rows."""
    values, indices, count = context.view(0), context.repeatable(1), context.op.scalar("row_count")
    batches, rows, columns = values.shape
    if count > rows:
        raise Unsupported
    shape, pitch = (*indices.shape, count, columns), values.strides[1]
    strides = values.strides[0], pitch, *values.strides[1:]
    runs = values._replace(shape=(batches, rows - count + 1, count, columns), strides=strides)
    spread = indices.expr.rewrite(lambda view: view.reshape((*view.shape, 1, 1)).broadcast(shape))
    index = require_within(spread, 0, rows - count).to(I64)
    output = View.new(context.storage, context.shape)
    gathered = TensorExpr(gather_along(runs, 1, index, shape), shape)
    context.steps.write(gathered, output.reshape(shape))
    return TensorExpr.stored(output, stored_range(context.op.output))


def _scatter(context: NodeContext) -> TensorExpr:
    """Into a copy of the values, which is dropped if they are state that nothing reads again."""
    indices, steps = context.view(1), context.steps
    steps.compute(DistinctRows(indices), I32, context.shape[:2])
    output = View.new(context.storage, context.shape)
    steps.write(context.operand(0), output)
    scatter = Scatter(output, indices, context.operand(2).expr)
    steps.steps.append(Step(scatter, Expr("total", context.storage), output, steps.nodes))
    return TensorExpr.stored(output, stored_range(context.op.output))


LOWERINGS: dict[str, Lowering] = {
    "CONCAT": _concat,
    "GATHER": _gather,
    "IDENTITY": lambda context: context.operand(0),
    "PAD": _pad,
    "RESHAPE": lambda context: context.reshaped(0, context.shape),
    "REVERSE": _reverse,
    "ROW_GATHER": _row_gather,
    "SCATTER": _scatter,
    "SLICE": _slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}
