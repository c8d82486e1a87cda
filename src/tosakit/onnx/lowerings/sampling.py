"""Sampling images at computed places: GridSample, RoiAlign and DeformConv."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.matrices import matmul
from tosakit.onnx.lowerings.window import axes_of
from tosakit.onnx.registry import (
    choice,
    in_float32,
    lowers,
    require_positive,
    require_rank,
    require_shape,
)
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT32

_CUBIC = -0.75
_MODES = {"bilinear": "linear", "bicubic": "cubic"}

_Tap = tuple[Value, Value]
"""A whole coordinate, still as a float, and its weight."""


def _taps(at: Value, mode: str) -> list[_Tap]:
    if mode == "nearest":
        return [(sym.round_to_even(at), sym.constant(1, at.dtype))]
    below = sym.function("FLOOR", at)
    part = at - below
    if mode == "linear":
        return [(below, 1 - part), (below + 1, part)]
    near, far = (_CUBIC + 2, -_CUBIC - 3, 0, 1), (_CUBIC, -5 * _CUBIC, 8 * _CUBIC, -4 * _CUBIC)
    weights = (part + 1, far), (part, near), (1 - part, near), (2 - part, far)
    return [(below + step, sym.polynomial(*pair)) for step, pair in enumerate(weights, -1)]


def _weighted_corners(x: Value, taps: Sequence[Sequence[_Tap]]) -> Iterator[Value]:
    """For each combination of taps, its share of the result as `[batch, places, channels]`.

    Outside the image there are zeros.
    """
    batch, channels, *sizes = x.shape
    rows = sym.reshape(sym.move_axis(x, 1, -1), (batch, math.prod(sizes), channels))
    for corner in product(*taps):
        place, weight, is_inside = (
            sym.constant(0, INT32),
            sym.constant(1, corner[0][0].dtype),
            sym.constant(True),
        )
        for (at, share), size in zip(corner, sizes, strict=True):
            is_inside &= (at >= 0) & (at <= size - 1)
            place = place * size + sym.rounded(
                sym.clamp(sym.where(is_inside, at, 0), 0, size - 1), INT32
            )
            weight *= share
        count = math.prod(place.shape[1:])
        taken = sym.gather_rows(rows, sym.reshape(place, (batch, count)))
        is_inside, weight = (
            sym.reshape(sym.expand(y, place.shape), (batch, count, 1)) for y in (is_inside, weight)
        )
        yield sym.where(is_inside, taken, 0) * sym.cast(weight, x.dtype)


def _reflected(at: Value, low: float, high: float) -> Value:
    span = high - low
    if span <= 0:
        return at * 0
    distance = abs(at - low)
    return high - abs(distance - sym.function("FLOOR", distance / (2 * span)) * (2 * span) - span)


@lowers("AffineGrid")
@in_float32
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    # ONNX's function for it squeezes a batch of one away, and then fails.
    if size.shape not in ((4,), (5,)):
        raise Malformed(f"size is {size}; it must have 4 or 5 entries")
    batch, _, *sides = size.ints()
    require_shape((batch, len(sides), len(sides) + 1), theta=theta)
    *lengths, columns = sym.affordable([*map(int, sides), len(sides) + 1])
    lines = [(2 * np.arange(n) + 1 - n) / (max(n - 1, 1) if align_corners else n) for n in lengths]
    places = [*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(lengths)]
    rows = sym.constant(np.stack(places, -1).reshape(-1, columns), theta.dtype)
    return sym.reshape(matmul(rows, sym.move_axis(theta, 1, 2)), (batch, *lengths, len(sides)))


@lowers("GridSample")
def grid_sample(x: Value, grid: Value, *, mode: str = "linear", **attributes: Any) -> Value:
    """Integers are blended in float32."""
    if mode == "nearest" and not x.is_float:
        return _sampled(x, sym.promoted(grid), mode=mode, **attributes)
    return in_float32(_sampled)(x, grid, mode=mode, **attributes)


def _sampled(
    x: Value,
    grid: Value,
    *,
    mode: str,
    align_corners: int = 0,
    padding_mode: str = "zeros",
) -> Value:
    mode = choice("mode", _MODES.get(mode, mode), "nearest", "linear", "cubic")
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    require_rank(3, or_more=True, X=x)
    if grid.rank != x.rank or grid.shape[-1] != x.rank - 2 or grid.shape[0] != x.shape[0]:
        raise Malformed(f"the grid is {grid}, which does not fit the input {x}")

    def brought_inside(at: Value, size: int) -> Value:
        if padding_mode == "reflection":
            at = _reflected(at, 0, size - 1) if align_corners else _reflected(at, -0.5, size - 0.5)
        return at if padding_mode == "zeros" else sym.clamp(at, 0, size - 1)

    taps = []
    for axis, size in enumerate(x.shape[2:]):
        unit = sym.element(grid, -1, x.rank - 3 - axis) + 1
        at = unit * 0.5 * (size - 1) if align_corners else (unit * size - 1) * 0.5
        at = at if mode == "cubic" else brought_inside(at, size)
        taps.append([(brought_inside(whole, size), share) for whole, share in _taps(at, mode)])
    samples = reduce(sym.add, _weighted_corners(x, taps))
    return sym.move_axis(sym.reshape(samples, (*grid.shape[:-1], x.shape[1])), -1, 1)


@lowers("RoiAlign")
@in_float32
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Value:
    """With a sampling_ratio."""
    if sampling_ratio < 1:
        raise Refusal("without a sampling_ratio, the number of samples depends on data")
    require_rank(4, X=x)
    require_rank(1, batch_indices=batch_indices)
    require_shape((batch_indices.size, 4), rois=rois)
    require_positive(output_height=output_height, output_width=output_width)
    is_centred = opset >= 16 and coordinate_transformation_mode != "output_half_pixel"
    corners = rois * spatial_scale - (0.5 if is_centred else 0)
    batch, channels, height, width = x.shape
    taps = []
    for axis, (size, bins) in enumerate(((height, output_height), (width, output_width))):
        start, end = (
            sym.reshape(sym.element(corners, 1, at - axis), (1, -1, 1, 1)) for at in (1, 3)
        )
        extent = end - start if is_centred else sym.maximum(end - start, 1)
        steps = (sym.as_float32(sym.iota(bins * sampling_ratio, 2 + axis, 4)) + 0.5) / (
            bins * sampling_ratio
        )
        at = start + extent * steps
        is_near = sym.as_float32((at >= -1) & (at <= size))
        pair = _taps(sym.clamp(at, 0, size - 1), "linear")
        taps.append([(sym.minimum(whole, size - 1), share * is_near) for whole, share in pair])
    # With the batch stacked along the height, each region's image is an offset.
    images = sym.take(sym.constant(np.arange(batch) * height, x.dtype), batch_indices, 0)
    taps[0] = [(whole + sym.reshape(images, (1, -1, 1, 1)), share) for whole, share in taps[0]]
    tall = sym.reshape(sym.move_axis(x, 1, -1), (1, batch * height, width, channels))
    is_mean = choice("mode", mode, "avg", "max") == "avg"
    shares = _weighted_corners(sym.move_axis(tall, -1, 1), taps)
    samples = reduce(sym.add if is_mean else sym.maximum, shares)
    cells = sym.reshape(
        samples,
        (batch_indices.size, output_height, sampling_ratio, output_width, sampling_ratio, channels),
    )
    pooled = (sym.mean if is_mean else sym.greatest)(cells, [2, 4])
    return sym.move_axis(sym.squeeze(pooled, 2, 4), -1, 1)


@lowers("DeformConv")
@in_float32
def deform_conv(
    x: Value,
    w: Value,
    offsets: Value,
    b: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    offset_group: int = 1,
    **geometry: Any,
) -> Value:
    require_rank(3, or_more=True, X=x)
    require_rank(x.rank, W=w, offset=offsets, mask=mask)
    require_positive(group=group, offset_group=offset_group)
    require_shape(w.shape[:1], B=b)
    axes = axes_of(x.shape[2:], w.shape[2:], **geometry)
    batch, rank, counts = x.shape[0], len(axes), [axis.count for axis in axes]
    cells, places = math.prod(w.shape[2:]), math.prod(counts)
    offsets = sym.reshape(offsets, (batch * offset_group, cells, rank, places))
    taps = []
    for number, axis in enumerate(axes):
        shape = [1] * (2 * rank)
        shape[number], shape[rank + number] = axis.kernel, axis.count
        regular = np.broadcast_to(axis.taps().T.reshape(shape), (*w.shape[2:], *counts))
        taps.append(
            _taps(sym.element(offsets, 2, number) + regular.reshape(cells, places), "linear")
        )
    images = sym.reshape(x, (batch * offset_group, x.shape[1] // offset_group, *x.shape[2:]))
    samples = reduce(sym.add, _weighted_corners(images, taps))
    if mask:
        samples *= sym.reshape(mask, (batch * offset_group, cells * places, 1))
    depth = w.shape[1] * cells
    columns = sym.reshape(sym.move_axis(samples, 2, 1), (batch, group, depth, places))
    result = matmul(sym.reshape(w, (group, w.shape[0] // group, depth)), columns)
    result = sym.reshape(result, (batch, w.shape[0], *counts))
    return result + sym.along(b, 1, x.rank) if b else result
