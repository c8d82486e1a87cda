"""Pools."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.onnx.lowerings.indexing import scatter_rows
from tosakit.onnx.lowerings.normalization import p_norm
from tosakit.onnx.lowerings.window import (
    axes_of,
    channels_first,
    channels_last,
    kernel_of,
    per_axis,
)
from tosakit.onnx.registry import in_float32, lowers
from tosakit.symbolic import Value, pooling
from tosakit.symbolic.errors import Malformed


@lowers("MaxPool")
def max_pool(
    x: Value, *, kernel_shape: Sequence[int], storage_order: int = 0, outputs: int, **geometry: Any
) -> tuple[Value, ...]:
    sizes, axes = x.shape[2:], axes_of(x.shape[2:], kernel_shape, **geometry)
    best = channels_first(pooling.max_pool(channels_last(x), axes))
    if outputs == 1:
        return (best,)
    places = sym.iota(math.prod(sizes)).value().reshape(sizes, order="F" if storage_order else "C")
    labels = pooling.max_pool_labels(channels_last(x), axes, sym.constant(places[..., None]))
    planes = sym.reshape(sym.iota(math.prod(x.shape[:2])), (*x.shape[:2], *[1] * len(sizes)))
    return best, channels_first(sym.maximum(labels, 0)) + planes * places.size


@lowers("AveragePool")
def average_pool(
    x: Value, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **geometry: Any
) -> Value:
    axes = axes_of(x.shape[2:], kernel_shape, **geometry)
    return channels_first(pooling.average_pool(channels_last(x), axes, bool(count_include_pad)))


@lowers("LpPool")
@in_float32
def lp_pool(x: Value, *, kernel_shape: Sequence[int], p: int = 2, **geometry: Any) -> Value:
    axes = axes_of(x.shape[2:], kernel_shape, **geometry)
    return channels_first(p_norm(channels_last(x), p, lambda y: pooling.window_sums(y, axes)))


@lowers("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    if x.rank == 4 and x.size and is_fixed(*x.shape[2:]):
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
    kernel, steps = kernel_of(kernel_shape, rank), per_axis("strides", strides, rank, 1)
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
    cells = math.prod(kernel)
    blocks = sym.reshape(x, (x.shape[0], x.shape[1] // cells, cells, *counts))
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
