"""Gathers and scatters."""

import math

from tosakit import symbolic as sym
from tosakit.onnx.registry import choice, lowers, require_rank, require_shape
from tosakit.symbolic import Value, types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, FLOAT32, INT64

_MOST_PAIRS = 1 << 16
_COMBINATIONS = {
    "add": (sym.total, sym.add),
    "mul": (sym.product, sym.multiply),
    "max": (sym.greatest, sym.maximum),
    "min": (sym.least, sym.minimum),
}


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return sym.take(x, indices, axis)


def _require_element_indices(x: Value, indices: Value, axis: int) -> None:
    others = zip(sym.resized(x.shape, axis), sym.resized(indices.shape, axis), strict=False)
    if indices.rank != x.rank or any(size < count for size, count in others):
        raise Malformed(f"the indices are {indices}, which does not fit inside {x}")


@lowers("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = x.axis(axis)
    _require_element_indices(x, indices, axis)
    for other, size in enumerate(indices.shape):
        x = x if other == axis else sym.section(x, other, 0, size)
    return sym.take_along(x, indices, axis)


def _rows_at(x: Value, indices: Value, batch_dims: int = 0) -> tuple[Value, Value]:
    """`x` as `[batches, rows, row length]`, and the row that each tuple of indices names."""
    depth = indices.shape[indices.axis(-1)]
    end = batch_dims + depth
    is_sound = 0 <= batch_dims < end <= x.rank and batch_dims < indices.rank
    if not is_sound or x.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise Malformed(f"the indices are {indices}, which does not fit {x}")
    batches, sizes = math.prod(x.shape[:batch_dims]), x.shape[batch_dims:end]
    places = sym.flat_index([sym.element(indices, -1, at) for at in range(depth)], sizes)
    rows = sym.reshape(x, (batches, math.prod(sizes), math.prod(x.shape[end:])))
    return rows, sym.reshape(places, (batches, math.prod(indices.shape[batch_dims:-1])))


@lowers("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    taken = sym.gather_rows(*_rows_at(x, indices, batch_dims))
    return sym.reshape(taken, indices.shape[:-1] + x.shape[batch_dims + indices.shape[-1] :])


def scatter_rows(rows: Value, places: Value, updates: Value, reduction: str = "none") -> Value:
    """SCATTER may not write a row twice, so each pair of updates is compared.

    Without a reduction ONNX forbids that too, and only a short list of updates is sifted.
    """
    updates = sym.reshape(updates, (*places.shape, rows.shape[2]))
    (_, count, width), length = updates.shape, rows.shape[1]
    if choice("reduction", reduction, "none", "mean", *_COMBINATIONS) == "mean":
        return _scattered_means(rows, places, updates)
    if reduction in ("add", "mul") and rows.is_float and rows.dtype.itemsize == 2:
        wide = scatter_rows(sym.promoted(rows), places, sym.promoted(updates), reduction)
        return sym.demoted(wide, rows)
    is_plain = reduction == "none"
    if updates.size == 0 or (is_plain and places.size * count > _MOST_PAIRS):
        return sym.scatter_rows(rows, places, updates)
    sym.affordable([places.size, count, 1 if is_plain else width])
    is_same = sym.equal(sym.unsqueeze(places, 2), sym.unsqueeze(places, 1))
    if not is_plain:
        reduce, combine = _COMBINATIONS[reduction]
        lowest, highest = types.extremes(rows.dtype)
        neutral = {"add": 0, "mul": 1, "max": lowest, "min": highest}[reduction]
        met = sym.where(sym.unsqueeze(is_same, 3), sym.unsqueeze(updates, 1), neutral)
        updates = combine(sym.gather_rows(rows, places), sym.squeeze(reduce(met, [2]), 2))
    # The last update of a row writes it, and the others go to spare rows.
    is_later = sym.iota(count) > sym.iota(count, 0, 2)
    is_replaced = sym.squeeze(sym.greatest(is_same & is_later, [2]), 2)
    if sym.is_all(is_replaced, False):
        return sym.scatter_rows(rows, places, updates)
    spare = sym.cast(sym.iota(count) + length, places.dtype)
    targets = sym.where(is_replaced, spare, sym.where(places < length, places, -1))
    written = sym.scatter_rows(sym.pad(rows, {1: (0, count)}), targets, updates)
    return sym.section(written, 1, 0, length)


def _scattered_means(rows: Value, places: Value, updates: Value) -> Value:
    """Of each row and its updates. Integers are rounded down."""
    dtype = FLOAT32 if rows.is_float else INT64
    sums = scatter_rows(sym.cast(rows, dtype), places, sym.cast(updates, dtype), "add")
    own, ones = (sym.full((*each.shape[:2], 1), 1, dtype) for each in (rows, updates))
    counts = scatter_rows(own, places, ones, "add")
    whole = sums if rows.is_float else sums - sym.remainder(sums, counts)
    return sym.cast(whole / counts, rows.dtype)


@lowers("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    """A reduction takes memory in the square of the number of updates. Without one, a repeated
    index keeps the last of up to 256 updates, and is reported among more."""
    return sym.reshape(scatter_rows(*_rows_at(x, indices), updates, reduction), x.shape)


@lowers("ScatterElements", "Scatter")
def scatter_elements(
    x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    """As ScatterND."""
    axis = x.axis(axis)
    _require_element_indices(x, indices, axis)
    if updates.shape != indices.shape:
        raise Malformed(f"the updates are {updates}, but the indices are {indices}")
    margins = {at: (0, size - indices.shape[at]) for at, size in enumerate(x.shape) if at != axis}
    part = sym.move_axis(sym.pad(x, {at: (0, -n) for at, (_, n) in margins.items()}), axis, -1)
    lines = math.prod(part.shape[:-1])
    places = sym.move_axis(sym.from_front(indices, x.shape[axis]), axis, -1)
    written = scatter_rows(
        sym.reshape(part, (lines, x.shape[axis], 1)),
        sym.reshape(places, (lines, indices.shape[axis])),
        sym.move_axis(updates, axis, -1),
        reduction,
    )
    written = sym.move_axis(sym.reshape(written, part.shape), -1, axis)
    is_written = sym.pad(sym.full(written.shape, True, BOOL), margins, False)
    return sym.where(is_written, sym.pad(written, margins), x)


@lowers("TensorScatter")
def tensor_scatter(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    axis = cache.axis(axis)
    if axis == 0:
        raise Malformed("axis is 0, which is the batch")
    require_rank(cache.rank, update=update)
    require_shape(sym.resized(cache.shape, axis, update.shape[axis]), update=update)
    require_shape(cache.shape[:1], write_indices=starts)
    rows, updates = (sym.move_axis(each, axis, 1) for each in (cache, update))
    (batches, length), count = rows.shape[:2], updates.shape[1]
    starts = starts or sym.full([batches], 0, INT64)
    if choice("mode", mode, "linear", "circular") == "circular":
        places = sym.remainder(
            sym.unsqueeze(sym.remainder(starts, length), 1) + sym.iota(count), length
        )
    else:
        places = sym.unsqueeze(sym.clamp(starts, -length - 1, length), 1) + sym.iota(count)
    flat = sym.reshape(rows, (batches, length, math.prod(rows.shape[2:])))
    updates = sym.reshape(updates, (batches, count, flat.shape[2]))
    written = sym.scatter_rows(flat, sym.from_front(places, length), updates)
    return sym.move_axis(sym.reshape(written, rows.shape), 1, axis)


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    if {batch_axis, time_axis} != {0, 1}:
        raise Malformed("of batch_axis and time_axis, one must be 0 and the other 1")
    require_rank(2, or_more=True, input=x)
    rows = sym.move_axis(x, batch_axis, 0)
    batches, count = rows.shape[:2]
    steps, ends = sym.iota(count), sym.reshape(sym.clamp(lengths, 0, count + 1), (batches, 1))
    places = sym.from_front(sym.where(steps < ends, ends - 1 - steps, steps), count)
    taken = sym.gather_rows(sym.reshape(rows, (batches, count, math.prod(x.shape[2:]))), places)
    return sym.move_axis(sym.reshape(taken, rows.shape), 0, batch_axis)
