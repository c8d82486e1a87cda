"""Pools.

TOSA's own pools serve for one and two dimensions without dilation. Other windows are gathered.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx.lowerings.indexing import scatter_rows
from tosakit.onnx.lowerings.normalization import p_norm
from tosakit.onnx.lowerings.window import (
    Axis,
    at_least_two,
    axes_of,
    channels_first,
    channels_last,
    fitted,
    flat_taps,
    per_axis,
)
from tosakit.onnx.registry import in_float32, lowers
from tosakit.symbolic import Value, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.pointwise import PROPAGATE_NAN


def _is_native(axes: Sequence[Axis]) -> bool:
    return len(axes) <= 2 and all(
        axis.reach == axis.kernel > max(axis.before, axis.overhang) for axis in axes
    )


def _native(op: str, x: Value, axes: Sequence[Axis], *more: Value, **attrs: Any) -> Value:
    axes = at_least_two(axes)
    pixels, window = fitted(channels_last(x), axes)
    shape = x.shape[0], *(axis.count for axis in axes), x.shape[1]
    attrs |= {"kernel": tuple(axis.kernel for axis in axes), **window}
    return channels_first(sym.apply(op, [pixels, *more], x.dtype, shape, **attrs), x.rank)


def _as_rows(x: Value) -> Value:
    """`[batch, channels, places]`."""
    rows = sym.reshape(sym.move_axis(x, 1, -1), (x.shape[0], math.prod(x.shape[2:]), x.shape[1]))
    return sym.move_axis(rows, -1, 1)


def _as_image(rows: Value, sizes: Sequence[int]) -> Value:
    pixels = sym.reshape(sym.move_axis(rows, 1, -1), (rows.shape[0], *sizes, rows.shape[1]))
    return sym.move_axis(pixels, -1, 1)


@lowers("MaxPool")
def max_pool(
    x: Value, *, kernel_shape: Sequence[int], storage_order: int = 0, outputs: int, **geometry: Any
) -> tuple[Value, ...]:
    axes = axes_of(x.shape[2:], kernel_shape, **geometry)
    if _is_native(axes) and outputs == 1:
        return (_native("MAX_POOL2D", x, axes, **PROPAGATE_NAN),)
    places, is_inside = flat_taps(axes)
    # A tap in the padding repeats its window's first real one, which changes no maximum.
    first = np.take_along_axis(places, is_inside.argmax(1)[:, None], 1)
    is_real = is_inside.any(1, keepdims=True)
    places = np.where(is_inside, places, first) * is_real
    windows = sym.take(_as_rows(x), sym.constant(places), 2)
    best = sym.where(sym.constant(is_real), sym.greatest(windows, [3]), types.extremes(x.dtype)[0])
    if storage_order:
        places = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:], order="F").ravel()[places]
    taps = sym.argmax(windows, 3) + sym.iota(len(places), 2, 4) * places.shape[1]
    planes = sym.reshape(sym.iota(math.prod(x.shape[:2])), (*x.shape[:2], 1, 1))
    indices = sym.take(sym.constant(places.ravel()), taps, 0) + planes * math.prod(x.shape[2:])
    counts = [axis.count for axis in axes]
    return _as_image(sym.squeeze(best, 3), counts), _as_image(sym.squeeze(indices, 3), counts)


def window_sums(x: Value, axes: Sequence[Axis]) -> Value:
    """The sum of each window, an axis at a time."""
    for at, axis in enumerate(axes, 2):
        padded = sym.pad(x, {at: (axis.before, max(axis.overhang, 0))})
        windows = sym.take(padded, sym.constant(axis.taps() + axis.before), at)
        x = sym.squeeze(sym.total(windows, [at + 1]), at + 1)
    return x


def window_counts(axes: Sequence[Axis], count_include_pad: int) -> Array:
    """How many elements each window averages. What ceil_mode adds is never counted."""
    counts = []
    for axis in axes:
        before, after = (axis.before, axis.after) if count_include_pad else (0, 0)
        counts.append(((axis.taps() >= -before) & (axis.taps() < axis.size + after)).sum(1))
    return np.asarray(reduce(np.multiply.outer, counts))


@lowers("AveragePool")
def average_pool(
    x: Value, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **geometry: Any
) -> Value:
    axes = axes_of(x.shape[2:], kernel_shape, **geometry)
    if count_include_pad:
        x = sym.pad(x, {at: (axis.before, axis.after) for at, axis in enumerate(axes, 2)})
        sized = zip(axes, x.shape[2:], strict=True)
        axes = [replace(axis, size=size, before=0, after=0) for axis, size in sized]
    if _is_native(axes):
        zero = sym.constant([0], x.dtype)
        return _native("AVG_POOL2D", x, axes, zero, zero, acc_type=DType.FP32)
    return sym.demoted(window_sums(sym.promoted(x), axes) / window_counts(axes, 0), x)


@lowers("LpPool")
@in_float32
def lp_pool(x: Value, *, kernel_shape: Sequence[int], p: int = 2, **geometry: Any) -> Value:
    axes = axes_of(x.shape[2:], kernel_shape, **geometry)
    return p_norm(x, p, lambda powers: window_sums(powers, axes))


@lowers("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    if x.rank == 4 and x.size:
        return average_pool(x, kernel_shape=x.shape[2:])
    return sym.mean(x, range(2, x.rank))


@lowers("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return sym.greatest(x, range(2, x.rank))


@lowers("GlobalLpPool")
@in_float32
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return p_norm(x, p, lambda powers: sym.total(powers, range(2, x.rank)))


@lowers("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Value:
    """Windows that overlap take memory that grows with the square of the input."""
    rank = x.rank - 2
    kernel, steps = (
        per_axis("kernel_shape", kernel_shape, rank, 1),
        per_axis("strides", strides, rank, 1),
    )
    margins = per_axis("pads", pads, 2 * rank, 0)
    sizes = [
        (count - 1) * steps[at] + kernel[at] - margins[at] - margins[at + rank]
        for at, count in enumerate(x.shape[2:])
    ]
    shape = *x.shape[:2], *sizes
    if output_shape and tuple(output_shape.ints()) != shape:
        raise sym.Refusal("ONNX's definition and its runtimes differ on a larger output_shape")
    length = math.prod(shape)
    places = sym.reshape(sym.from_front(indices, length), (1, x.size))
    rows = sym.full((1, length, 1), 0, x.dtype)
    if any(size > step for size, step in zip(kernel, steps, strict=True)):
        is_set = scatter_rows(rows, places, sym.full(x.shape, 1, x.dtype), "max") > 0
        values = scatter_rows(sym.full(rows.shape, -np.inf, x.dtype), places, x, "max")
        return sym.reshape(sym.where(is_set, values, 0), shape)
    return sym.reshape(scatter_rows(rows, places, x), shape)


@lowers("Col2Im")
def col2im(x: Value, image_shape: Value, block_shape: Value, **geometry: Any) -> Value:
    axes = axes_of(image_shape.ints(), block_shape.ints(), **geometry)
    kernel, counts = [axis.kernel for axis in axes], [axis.count for axis in axes]
    if x.rank != 3 or x.shape[2] != math.prod(counts) or x.shape[1] % math.prod(kernel):
        raise Malformed(f"the input is {x}, but there are {counts} blocks of {kernel}")
    blocks = sym.reshape(x, (x.shape[0], -1, math.prod(kernel), *counts))
    image = sym.full((*blocks.shape[:2], *image_shape.ints()), 0, x.dtype)
    for number, tap in enumerate(np.ndindex(*kernel)):
        layer = sym.element(blocks, 2, number)
        for at, axis in enumerate(axes, 2):
            layer, before = (
                sym.spread(layer, at, axis.stride),
                tap[at - 2] * axis.dilation - axis.before,
            )
            layer = sym.pad(layer, {at: (before, axis.size - before - layer.shape[at])})
        image += layer
    return image
