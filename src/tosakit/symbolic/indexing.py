"""Reading and writing by index.

An index outside its axis stays outside on its way to GATHER or SCATTER, which then report it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosakit.ir.extents import ceiling, is_fixed
from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.arithmetic import clamp, where
from tosakit.symbolic.casts import cast
from tosakit.symbolic.errors import Malformed, Refusal
from tosakit.symbolic.integers import widened, wrapped
from tosakit.symbolic.layout import (
    along,
    held,
    held_alike,
    move_axis,
    reshape,
    resized,
    section,
    strided,
)
from tosakit.symbolic.types import BOOL, INT8, INT32, INT64
from tosakit.symbolic.value import Value, affordable, apply, constant


def iota(length: int, axis: int = 0, rank: int = 1) -> Value:
    """0, 1, 2 and so on as int64, along one axis."""
    (length,) = shape = affordable([length])
    if is_fixed(length) or length == 0:
        return along(constant(np.arange(int(length), dtype=INT64)), axis, rank)
    places = Value("IOTA", INT64, shape, DType.INT32, known_bounds=(0, ceiling(length) - 1))
    return along(places, axis, rank)


def from_front(indices: Value, length: int) -> Value:
    """Indices as int32, with the negative ones counted from the end."""
    if length >= DType.INT32.limits[1]:
        raise Refusal(f"TOSA's indices are int32, and this axis has {length:,} elements")
    indices = widened(indices)
    if indices.is_constant and indices.size:
        for end in indices.bounds:
            if not -length <= end < length:
                raise Malformed(f"an index is {end}, but its axis has {length} elements")
    if not types.within(indices.bounds, DType.INT32.limits):
        indices = clamp(indices, *DType.INT32.limits)
    indices = wrapped(indices, INT32)
    if indices.bounds[0] >= 0:
        return indices
    return indices + where(indices < 0, constant(length, INT32), 0)


def flat_index(coordinates: Sequence[Value], sizes: Sequence[int]) -> Value:
    """The row-major place of each coordinate, or -1 for one that is outside."""
    if len(sizes) == 1:
        return from_front(coordinates[0], sizes[0])
    place, is_inside = constant(0, INT32), constant(True)
    for coordinate, size in zip(coordinates, sizes, strict=True):
        index = from_front(coordinate, size)
        if not (is_fixed(size) and types.within(index.bounds, (0, size - 1))):
            is_inside &= (index >= 0) & (index < size)
        place = place * size + clamp(index, 0, size - 1)
    return where(is_inside, place, -1)


def _indices_for(values: Value, indices: Value) -> Value:
    """TOSA takes int64 values only with int64 indices."""
    return held(widened(indices), DType.INT64) if values.held_as is DType.INT64 else indices


def gather_rows(values: Value, indices: Value) -> Value:
    """TOSA's GATHER: from `[N,K,C]` and int32 `[N,W]` to `[N,W,C]`."""
    if values.dtype == BOOL:
        return cast(gather_rows(cast(values, INT8), indices), BOOL)
    if values.size == 0 and indices.size and values.shape[2]:
        raise Malformed("it gathers from an empty tensor")
    bounds = values.bounds if values.held_as.is_integer else None
    shape = (*indices.shape, values.shape[2])
    operands = [values, _indices_for(values, indices)]
    return apply("GATHER", operands, values.dtype, shape, values.held_as, bounds)


def scatter_rows(values: Value, indices: Value, updates: Value) -> Value:
    """TOSA's SCATTER, with the shapes of `gather_rows`."""
    if updates.size == 0:
        return values
    if values.dtype == BOOL:
        return cast(scatter_rows(cast(values, INT8), indices, cast(updates, INT8)), BOOL)
    (values, updates), bounds = held_alike([values, updates])
    operands = [values, _indices_for(values, indices), updates]
    return apply("SCATTER", operands, values.dtype, values.shape, values.held_as, bounds)


def take(x: Value, indices: Value, axis: int) -> Value:
    """As `numpy.take`."""
    axis = x.axis(axis)
    indices = from_front(indices, x.shape[axis])
    shape = resized(x.shape, axis, *indices.shape)
    if indices.size == 0:
        return reshape(section(x, axis, 0, 0), shape)
    if picked := _as_range(indices):
        return reshape(strided(x, axis, picked), shape)
    front = move_axis(x, axis, 0)
    rows = reshape(front, (1, x.shape[axis], math.prod(front.shape[1:])))
    taken = gather_rows(rows, reshape(indices, (1, -1)))
    return reshape(move_axis(reshape(taken, (indices.size, *front.shape[1:])), 0, axis), shape)


def _as_range(indices: Value) -> range | None:
    if indices.array is None:
        return None
    places = indices.array.ravel()
    first, step = int(places[0]), int(places[1] - places[0]) if places.size > 1 else 1
    if step == 0 or (np.diff(places) != step).any():
        return None
    return range(first, first + step * places.size, step)


def on_rows(x: Value, axis: int, compute: Callable[[Value], Value]) -> Value:
    """Apply a function of `[rows, length]` tensors along one axis."""
    last = move_axis(x, axis, -1)
    result = compute(reshape(last, (math.prod(last.shape[:-1]), last.shape[-1])))
    return move_axis(reshape(result, (*last.shape[:-1], result.shape[-1])), -1, axis)


def take_along(x: Value, indices: Value, axis: int) -> Value:
    """As `numpy.take_along_axis`, for tensors that are alike but for that axis."""
    places = move_axis(from_front(indices, x.shape[axis]), axis, -1)

    def pick(rows: Value) -> Value:
        flat = reshape(places, (rows.shape[0], places.shape[-1]))
        return reshape(gather_rows(reshape(rows, (*rows.shape, 1)), flat), flat.shape)

    return on_rows(x, axis, pick)
