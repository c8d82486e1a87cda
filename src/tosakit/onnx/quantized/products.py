"""Convolutions and matrix products of int8 tensors, with any zero points."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx.lowerings import convolution, matrices
from tosakit.symbolic import Value
from tosakit.symbolic.convolution import bias_or_zero
from tosakit.symbolic.forms import Affine
from tosakit.symbolic.types import INT8, INT32

_Product = tuple[Value, Affine | None]
"""The result as a float, and its form."""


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


def _may_overflow(weight: Affine, depth: int, reach: Array) -> bool:
    """Whether the sums may leave int32, also on the way where zero points are multiplied out."""
    most = 255 * 255 * depth if weight.zero_point.size > 1 else reach.max()
    return bool(most > DType.INT32.limits[1])


def _with_bias(form: Affine, bias: Value | None) -> _Product:
    if bias is None:
        return form.dequantized(), form
    result = form.dequantized() + bias
    is_foldable = bias.is_constant and result.shape == form.values.shape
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
    exact = (weight.values.value() - weight.zero_point) / coarsening
    centred, scale = np.rint(exact), weight.scale * coarsening
    values = sym.constant(centred + weight.zero_point, INT8)
    return replace(weight, values=values, scale=scale, error=np.abs(exact - centred) * scale)


def convolved(
    transposed: bool, x: Value, w: Value, b: Value | None = None, **attributes: Any
) -> _Product | None:
    image, weight = _int8_form(x), _int8_form(w)
    if not (image and image.grid and weight and w.rank > 2):
        return None
    depth, reach = w.size // w.shape[transposed], _reach(weight, int(transposed))
    if not _varies_only_along(weight, transposed) or _may_overflow(weight, depth, reach):
        return None
    multiply = partial(convolution.conv_transpose if transposed else convolution.conv, **attributes)
    group = attributes.get("group", 1) if transposed else 1

    def per_channel(parameters: Array) -> Array:
        repeats = max(group, 1) if parameters.size > 1 else 1
        return np.tile(parameters.ravel(), repeats).reshape(-1, *[1] * (w.rank - 2))

    def product(weight: Affine, reach: Array) -> _Product:
        zeros = (
            sym.constant(image.zero_point, INT32),
            sym.constant(per_channel(weight.zero_point), INT32),
        )
        values = centred_product(multiply, (image.values, weight.values), zeros)
        form = Affine(values, per_channel(weight.scale * image.scale), reach=per_channel(reach))
        return _with_bias(form, b and sym.along(bias_or_zero(b, x, values.shape[1]), 1, x.rank))

    result, form = product(weight, reach)
    if b and b.is_constant and weight.values.is_constant and not transposed:
        rough = _with_room(weight, sym.along(b, 0, w.rank).value() / image.grid.scale)
        if rough is not weight and (form := product(rough, _reach(rough, 0))[1]):
            error = 255 * image.grid.scale * np.sum(rough.error, tuple(range(1, w.rank)))
            form = replace(form, error=per_channel(error))
    return result, form


def matmul(a: Value, b: Value) -> _Product | None:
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
) -> _Product | None:
    left, right = _int8_form(a), _int8_form(b)
    if not (left and right and 0 < alpha < math.inf and a.rank == b.rank == 2):
        return None
    left, right = (
        transposed(x, (1, 0)) if flag else x for x, flag in ((left, transA), (right, transB))
    )
    return _matrix_product(left, right, alpha, c * beta if c and beta else None)


def _matrix_product(
    left: Affine | None, right: Affine | None, factor: float, bias: Value | None
) -> _Product | None:
    if not (left and left.grid and right and right.values.rank > 1):
        return None
    last, depth = right.values.rank - 1, right.values.shape[-2]
    is_batched = right.values.rank > 2
    reach = np.asarray([255 * 255 * depth]) if is_batched else _reach(right, last)
    if not _varies_only_along(right, last) or _may_overflow(right, depth, reach):
        return None
    zeros = (sym.constant(each.zero_point.ravel(), INT32) for each in (left, right))
    values = centred_matmul(left.values, right.values, *zeros)
    scale = right.scale.ravel() * left.grid.scale * factor
    return _with_bias(Affine(values, scale, reach=reach), bias)


def transposed(form: Affine, order: tuple[int, ...]) -> Affine:
    """Of int8 data, whose parameters have its rank if they vary."""
    scale, zero_point = (x.transpose(order) if x.ndim else x for x in (form.scale, form.zero_point))
    return Affine(sym.transpose(form.values, order), scale, zero_point)
