"""Convolutions and matrix products."""

import math
from dataclasses import replace

import numpy as np

from tosakit.compiler.dot_products import (
    Contraction,
    Depthwise,
    DotProduct,
    Factor,
    TransposedContraction,
)
from tosakit.compiler.expr import Expr, Unsupported
from tosakit.compiler.lowering.elementwise import fitted
from tosakit.compiler.lowering.site import Lazy, Lowering, Site
from tosakit.compiler.views import NeedsCopy, View
from tosakit.ir.types import Shape
from tosakit.kernels.types import F32
from tosakit.kernels.window import Axis


def _factor(site: Site, index: int, zero_point: str, view: View | None = None) -> Factor:
    return Factor(site.numbers(view or site.view(index), index), int(site.op.scalar(zero_point)))


def _bound(site: Site, input: Factor, weights: Factor, summed: tuple[int, ...]) -> int:
    """A bound on every partial sum. If the accumulator might overflow, the reference decides."""
    if site.dtype.is_float:
        return 0
    view = weights.view
    bound = input.peak * weights.peak * math.prod(view.shape[axis] for axis in summed)
    if bound > 1 << 30 and view.buffer.data is not None:
        sizes = np.abs(view.array().astype(np.int32) - weights.zero_point)
        bound = input.peak * int(sizes.sum(summed, np.int64).max())
    if bound > site.dtype.limits[1]:
        raise Unsupported
    return bound


def _totals(site: Site, core: DotProduct, shape: Shape) -> Expr:
    if site.dtype.is_float:
        return site.steps.compute(core, F32, shape).expr
    return site.steps.compute(core, site.storage, shape, (-core.bound, core.bound)).expr


def _with_bias(site: Site, core: DotProduct) -> Lazy:
    return fitted(site, _totals(site, core, site.shape) + site.number(2))


def _sliding_input(site: Site, kernel: Shape) -> tuple[Factor, tuple[Axis, ...]]:
    """The input and its axes. A PAD with the zero point is absorbed."""
    op = site.op
    befores = [0, *op.ints("pad")[::2]]
    padding = site.operand(0).padding
    view = None
    is_zero = padding and padding.fill.tobytes() == op.value("input_zp").tobytes()
    if padding and is_zero and padding.inner.shape[-1] == op.inputs[0].shape[-1]:
        befores = [own + more for own, more in zip(befores, padding.before, strict=False)]
        view = padding.inner
    geometry = (1, *kernel), (1, *op.ints("stride")), (1, *op.ints("dilation")), befores
    axes = tuple(Axis(*each) for each in zip(site.shape[:-1], *geometry, strict=True))
    return _factor(site, 0, "input_zp", view), axes


def _dense(site: Site, kind: type[Contraction], input: Factor, axes: tuple[Axis, ...]) -> Lazy:
    weights = _factor(site, 1, "weight_zp")
    columns, *depth = weights.view.shape
    bound = _bound(site, input, weights, tuple(range(1, len(depth) + 1)))
    matrix = replace(weights, view=weights.view.reshape((1, columns, 1, *depth)))
    return _with_bias(site, kind(input, matrix, axes, bound))


def _convolution(site: Site) -> Lazy:
    return _dense(site, Contraction, *_sliding_input(site, site.op.inputs[1].shape[1:-1]))


def _transposed_convolution(site: Site) -> Lazy:
    op = site.op
    geometry = (1, *op.inputs[1].shape[1:3]), (1, *op.ints("stride")), (0, *op.ints("out_pad")[::2])
    axes = tuple(
        Axis(outputs, taps, stride, before=before)
        for outputs, taps, stride, before in zip(site.shape[:-1], *geometry, strict=True)
    )
    return _dense(site, TransposedContraction, _factor(site, 0, "input_zp"), axes)


def _depthwise(site: Site) -> Lazy:
    *kernel, channels, multiplier = site.op.inputs[1].shape
    input, axes = _sliding_input(site, tuple(kernel))
    if multiplier > 1:
        positions = input.view.shape[:-1]
        repeated = input.view.reshape((*positions, channels, 1))
        repeated = repeated.broadcast((*positions, channels, multiplier))
        input = replace(input, view=_in_shape(site, repeated, (*positions, site.shape[-1])))
    weights = _factor(site, 1, "weight_zp")
    weights = replace(weights, view=_in_shape(site, weights.view, (*kernel, site.shape[-1])))
    return _with_bias(site, Depthwise(input, weights, axes, _bound(site, input, weights, (0, 1))))


def _in_shape(site: Site, view: View, shape: Shape) -> View:
    """A view in another shape, by way of a copy if need be."""
    try:
        return view.reshape(shape)
    except NeedsCopy:
        copy = View.new(view.buffer.type, view.shape)
        site.steps.write(Lazy.stored(view), copy)
        return copy.reshape(shape)


def _matmul(site: Site) -> Lazy:
    *batch, rows, columns = site.shape
    count, depth = math.prod(batch), site.op.inputs[0].shape[-1]
    input, weights = _factor(site, 0, "A_zp"), _factor(site, 1, "B_zp")
    left = _in_shape(site, input.view.broadcast((*batch, rows, depth)), (count, rows, depth))
    is_transposed = site.op.node.op == "MATMUL_T"
    last = (columns, depth) if is_transposed else (depth, columns)
    right = _in_shape(site, weights.view.broadcast((*batch, *last)), (count, *last))
    right = right if is_transposed else right.permute((0, 2, 1))
    if right.strides[0] == 0:  # one matrix serves every batch
        right = right.along(0, 0, 1)
    input, weights = replace(input, view=left), replace(weights, view=right)
    axes = Axis(count), Axis(rows)
    core = Contraction(input, weights, axes, _bound(site, input, weights, (2,)))
    totals = _totals(site, core, (count, rows, columns))
    return site.result(totals.rewrite(lambda view: view.reshape(site.shape)))


LOWERINGS: dict[str, Lowering] = {
    "CONV2D": _convolution,
    "CONV3D": _convolution,
    "DEPTHWISE_CONV2D": _depthwise,
    "MATMUL": _matmul,
    "MATMUL_T": _matmul,
    "TRANSPOSE_CONV2D": _transposed_convolution,
}
