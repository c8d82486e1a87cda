"""Convolutions and matrix products of int8 tensors, with any zero points."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array
from tosakit.onnx.lowerings import convolution, matrices
from tosakit.symbolic import Value
from tosakit.symbolic.convolution import bias_or_zero
from tosakit.symbolic.forms import Affine
from tosakit.symbolic.types import INT8, INT32


def centred_product(
    multiply: Callable[..., Value],
    operands: tuple[Value, Value],
    zero_points: tuple[Value, Value],
    ones: tuple[Shape, Shape] | None = None,
) -> Value:
    """The product of int8 operands less their int32 zero points, which broadcast to the result.

    TOSA takes one constant zero point for each. Others are multiplied out, with tensors of ones
    whose shapes are `ones`, or else those of the operands.
    """
    (x, w), (x_zero, w_zero) = operands, zero_points
    x_own, w_own = (each.bounds[0] if _is_uniform(each) else 0 for each in zero_points)
    x_ones, w_ones = (sym.full(shape, 1, INT8) for shape in ones or (x.shape, w.shape))
    product = multiply(x, w, zero_points=(x_own, w_own))
    if not _is_uniform(x_zero):
        product -= x_zero * multiply(x_ones, w, zero_points=(0, w_own))
    if not _is_uniform(w_zero):
        sums = multiply(x, w_ones, zero_points=(x_own, 0))
        if not _is_uniform(x_zero):
            sums -= x_zero * multiply(x_ones, w_ones, zero_points=(0, 0))
        product -= w_zero * sums
    return product


def _is_uniform(zero_point: Value) -> bool:
    return zero_point.is_constant and zero_point.bounds[0] == zero_point.bounds[1]


def centred_matmul(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
    depth = a.shape[a.axis(-1)]
    ones = ((1, depth), (depth, 1)) if min(a.rank, b.rank) > 1 else None
    return centred_product(matrices.matmul, (a, b), (a_zero, b_zero), ones)


def _int8_form(x: Value) -> Affine | None:
    form = x.integer_form
    return form if isinstance(form, Affine) and form.values.dtype == INT8 else None


def _varies_only_along(form: Affine, axis: int) -> bool:
    return all(
        each.size == 1 or each.shape[axis] == each.size for each in (form.scale, form.zero_point)
    )


def _reach(weight: Affine, axis: int) -> Array:
    """How large a dot product with each slice of the weights along an axis can be."""
    values, others = weight.values, tuple(set(range(weight.values.rank)) - {axis})
    if not values.is_constant:
        return np.asarray([255 * 255 * sym.count(values, others)])
    centred = values.value().astype(np.int16) - weight.zero_point.astype(np.int16)
    return np.asarray(255 * np.abs(centred).sum(others, np.int64))


def _sums(
    values: Value, scale: Array, reach: Array, bias: Value | None
) -> tuple[Value, Affine | None]:
    """The result as a float, and its form."""
    form = Affine(values, scale, reach=reach)
    if bias is None:
        return form.dequantized(), form
    result = form.dequantized() + bias
    is_foldable = bias.is_constant and result.shape == values.shape
    return result, replace(form, bias=bias.value().astype(float)) if is_foldable else None


def _with_room(weight: Affine, bias: Array) -> Affine:
    """Weights in coarser steps, in those channels whose bias would leave the sums no room in int32.

    Such weights have all but vanished in training, and count for next to nothing beside the bias.
    """
    coarsening = np.ceil(
        np.abs(np.nan_to_num(bias, posinf=0, neginf=0) / weight.scale) / 2**30
    ).clip(1)
    if (coarsening == 1).all():
        return weight
    centred = np.rint((weight.values.value() - weight.zero_point) / coarsening)
    values = sym.constant(centred + weight.zero_point, INT8)
    return replace(weight, values=values, scale=weight.scale * coarsening)


def convolved(
    transposed: bool, x: Value, w: Value, b: Value | None = None, **attributes: Any
) -> tuple[Value, Affine | None] | None:
    image, weight = _int8_form(x), _int8_form(w)
    if not (
        image and image.grid and weight and w.rank > 2 and _varies_only_along(weight, transposed)
    ):
        return None
    group = attributes.get("group", 1)
    if b and b.is_constant and w.is_constant and not transposed and b.shape == w.shape[:1]:
        weight = _with_room(weight, sym.along(b, 0, w.rank).value() / image.grid.scale)

    def per_channel(parameters: Array) -> Array:
        repeats = group if transposed and parameters.size > 1 else 1
        return np.tile(parameters.ravel(), repeats).reshape(-1, *[1] * (x.rank - 2))

    multiply = partial(convolution.conv_transpose if transposed else convolution.conv, **attributes)
    zeros = (
        sym.constant(image.zero_point, INT32),
        sym.constant(per_channel(weight.zero_point), INT32),
    )
    values = centred_product(multiply, (image.values, weight.values), zeros)
    bias = b and sym.along(bias_or_zero(b, x, values.shape[1]), 1, x.rank)
    reach = per_channel(_reach(weight, int(transposed)))
    return _sums(values, per_channel(weight.scale) * image.grid.scale, reach, bias)


def matmul(a: Value, b: Value) -> tuple[Value, Affine | None] | None:
    return _matrix_product(_int8_form(a), _int8_form(b), 1, None)


def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> tuple[Value, Affine | None] | None:
    left, right = _int8_form(a), _int8_form(b)
    if not (left and right and 0 < alpha < math.inf and a.rank == b.rank == 2):
        return None
    left, right = (
        transposed(x, (1, 0)) if flag else x for x, flag in ((left, transA), (right, transB))
    )
    return _matrix_product(left, right, alpha, c and c * beta)


def _matrix_product(
    left: Affine | None, right: Affine | None, factor: float, bias: Value | None
) -> tuple[Value, Affine | None] | None:
    if not (
        left and left.grid and right and right.values.rank > 1 and _varies_only_along(right, -1)
    ):
        return None
    zeros = (sym.constant(each.zero_point.ravel(), INT32) for each in (left, right))
    values = centred_matmul(left.values, right.values, *zeros)
    reach = _reach(right, right.values.rank - 1)
    if right.values.rank > 2:
        reach = np.minimum(reach, 255 * 255 * right.values.shape[-2])
    return _sums(values, right.scale.ravel() * left.grid.scale * factor, reach, bias)


def transposed(form: Affine, order: tuple[int, ...]) -> Affine:
    """Of int8 data, whose parameters have its rank if they vary."""
    scale, zero_point = (x.transpose(order) if x.ndim else x for x in (form.scale, form.zero_point))
    return Affine(sym.transpose(form.values, order), scale, zero_point)
