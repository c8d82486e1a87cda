"""The operators that read weights as narrow as they are stored: matrix products and GATHER."""

import math

import numpy as np

from tosakit.compiler.expr import Expr, constant, require_within
from tosakit.compiler.lowering.context import NodeContext, TensorExpr
from tosakit.compiler.lowering.movement import gather_along
from tosakit.compiler.narrow_products import NarrowMatrix, NarrowProduct
from tosakit.compiler.views import View
from tosakit.ir.extents import same
from tosakit.kernels.types import F32, I32, I64


def product(matrix: NarrowMatrix, context: NodeContext) -> TensorExpr:
    columns, depth = matrix.codes.shape
    rows = math.prod(context.shape[:-1])
    context.view(0)  # so that products with the same rows share them
    value = TensorExpr(context.decode(context.reshaped(0, (rows, depth)).expr, 0), (rows, depth))
    if value.view is None or not same(value.view.strides[1], 1):
        value = context.steps.store(value, F32, (0, 1))
    assert value.view is not None
    totals = context.steps.compute(NarrowProduct(value.view, matrix), F32, (rows, columns)).expr
    totals = totals.rewrite(lambda view: view.reshape(context.shape))
    return context.result(totals + context.number(2) if context.op.node.op == "CONV2D" else totals)


def embedding(matrix: NarrowMatrix, context: NodeContext) -> TensorExpr:
    """Only the columns that are gathered are widened, as [index, block, byte or code, field]."""
    (columns, depth), fields = matrix.codes.shape, max(8 // matrix.bits, 1)
    count, blocks = context.shape[1], depth // matrix.block
    shape = count, blocks, matrix.block // fields, fields
    places = context.repeatable(1).expr.rewrite(
        lambda view: view.reshape((count, 1, 1, 1)).broadcast(shape)
    )
    index = require_within(places, 0, columns - 1).to(I64)
    whole = matrix.codes.reshape((columns, *shape[1:])).along(3, 0, 1)
    stored = whole._replace(strides=tuple(by // fields for by in whole.strides))
    code = gather_along(stored, 0, index, shape)
    if fields > 1:
        code = (code >> constant(np.arange(0, 8, matrix.bits), I32, shape)) & (1 << matrix.bits) - 1

    def gathered(node: Expr) -> Expr | None:
        if node.view and node.view.shape:
            return gather_along(node.view.reshape((columns, blocks, 1, 1)), 0, index, shape)
        return code.to(node.type) if node.operation == "total" else None

    output = View.new(context.storage, context.shape)
    weights = context.result(matrix.weight.rewrite(replace=gathered)).expr
    context.steps.write(TensorExpr(weights, shape), output.reshape(shape))
    return TensorExpr.stored(output)
