"""RESIZE, as one pass along the width and one along the height."""

import numpy as np

from tosakit.compiler.expr import Expr, constant
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.movement import gather_along
from tosakit.compiler.views import View
from tosakit.ir.types import Shape
from tosakit.kernels.types import F32, I32, Type
from tosakit.numerics.dtypes import Array


def _resample(context: NodeContext, image: View, axis: int, shape: Shape, known: Expr) -> Expr:
    """`image` with one axis resized. Its elements are within the range of `known`."""
    unit, step = map(int, context.op.ints("scale")[2 * axis - 2 : 2 * axis])
    places = np.arange(int(shape[axis])) * step + int(context.op.ints("offset")[axis - 1])
    whole, fraction = np.divmod(places, unit)
    last = int(image.shape[axis]) - 1
    below, above = whole.clip(0, last), (whole + 1).clip(0, last)

    def along_axis(values: Array, type: Type) -> Expr:
        return constant(values.reshape(-1, *[1] * (3 - axis)), type, shape)

    def sample(indices: Array) -> Expr:
        elements = gather_along(image, axis, along_axis(indices, I32), shape)
        return elements.within(known.low, known.high)

    if context.op.attr("mode") == "NEAREST":
        return sample(np.where(2 * fraction >= unit, above, below))
    if context.dtype.is_float:
        weight = fraction / unit
        return sample(below) * along_axis(1 - weight, F32) + sample(above) * along_axis(weight, F32)
    first = sample(below)
    blend = first * unit + (sample(above) - first) * along_axis(fraction, I32)
    return blend.within(min(known.low, 0) * unit, max(known.high, 0) * unit)


def _resize(context: NodeContext) -> TensorExpr:
    image, is_nearest = context.view(0), context.op.attr("mode") == "NEAREST"
    if not is_nearest:
        image = context.numbers(image, 0)
    batch, height, _, channels = image.shape
    shape = batch, height, context.shape[2], channels
    lines = _resample(context, image, 2, shape, TensorExpr.stored(image).expr)
    stored = context.steps.store(TensorExpr(lines, shape), lines.type, image.memory_order)
    assert stored.view is not None
    result = _resample(context, stored.view, 1, context.shape, stored.expr)
    return TensorExpr(result, context.shape) if is_nearest else context.result(result)


LOWERINGS: dict[str, Lowering] = {"RESIZE": _resize}
