"""Operators that pick elements by index. An index outside its axis is reported, not wrapped."""

import math

from tosakit import symbolic as sym
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT32
from tosakit.tflite.invocation import BYTES, FLOATS, INDICES, Invocation
from tosakit.tflite.lowerings.products import signed_weights
from tosakit.tflite.registry import lowers


@lowers("SLICE")
def slice_(op: Invocation) -> Value:
    x = op.input(0)
    sizes, starts = op.ints(2, x.rank), op.shaped(1, INDICES, x.rank)
    for axis, size in enumerate(sizes):
        start = sym.element(starts, 0, axis)
        if start.is_constant or size < 0:
            first = start.item()
            x = sym.section(x, axis, first, x.shape[axis] if size == -1 else first + size)
        elif size != x.shape[axis]:
            x = _gathered(x, sym.cast(sym.iota(size), start.dtype) + start, axis)
    return x


@lowers("STRIDED_SLICE")
def strided_slice(op: Invocation) -> Value:
    x, begins = op.input(0), op.ints(1)
    ends, steps = op.ints(2, len(begins)), op.ints(3, len(begins))

    def marked(mask: str, at: int) -> bool:
        return bool(op.option(f"{mask}_mask") >> at & 1)

    adds = [marked("new_axis", at) and not marked("ellipsis", at) for at in range(len(begins))]
    if any(adds) or op.option("ellipsis_mask"):
        op.note_fault("micro", "ignores its masks for new axes and for an ellipsis")
    skipped, axis = x.rank - (len(begins) - sum(adds)) + 1, 0
    for at, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        if marked("ellipsis", at):
            if skipped < 1:
                op.note_fault("litert", "takes its ellipsis for at least one axis")
            axis, skipped = axis + max(skipped, 0), 1
            continue
        if adds[at]:
            x, axis = sym.unsqueeze(x, axis), axis + 1
            continue
        if not step:
            raise Malformed("one of its strides is 0")
        size, first = x.shape[x.axis(axis)], None if marked("begin", at) else begin
        if step == 1 and not op.option("offset") and not marked("shrink_axis", at):
            x = sym.sliced(x, axis, first or 0, size if marked("end", at) else end)
            axis += 1
            continue
        start = slice(first, None, step).indices(size)[0]
        if marked("shrink_axis", at):
            x = sym.element(x, axis, start)
            continue
        last = None if marked("end", at) else end + start * op.option("offset")
        x, axis = sym.strided(x, axis, range(size)[first:last:step]), axis + 1
    lengths = (len(range(0, end, step or 1)) for end, step in zip(ends, steps, strict=True))
    if op.option("offset") and x.shape != tuple(lengths):
        op.note_fault("litert", "takes its lengths for its shape, whatever its input and masks are")
    return x


def _inside(indices: Value, length: int) -> Value:
    """As int32, with a negative one kept outside, where a GATHER reports it."""
    if indices.is_constant and indices.bounds[0] < 0:
        raise Malformed(f"an index is {indices.bounds[0]}; it must not be negative")
    return sym.from_front(sym.where(indices < 0, length, sym.cast(indices, INDICES[1])), length)


def _gathered(x: Value, indices: Value, axis: int) -> Value:
    return sym.take(x, _inside(indices, x.shape[axis]), axis)


@lowers("GATHER")
def gather(op: Invocation) -> Value:
    x, indices = op.input(0), op.input(1, INDICES)
    axis, batch = x.axis(op.option("axis")), op.option("batch_dims")
    batch += indices.rank if batch < 0 else 0
    if not batch:
        return _gathered(x, indices, axis)
    if not 0 < batch <= min(axis, indices.rank) or x.shape[:batch] != indices.shape[:batch]:
        raise Malformed(f"{x} and {indices} do not share {batch} axes before axis {axis}")
    front, count = sym.move_axis(x, axis, batch), math.prod(x.shape[:batch])
    rows = sym.reshape(front, (count, x.shape[axis], math.prod(front.shape[batch + 1 :])))
    places = sym.reshape(_inside(indices, x.shape[axis]), (count, math.prod(indices.shape[batch:])))
    taken = sym.reshape(
        sym.gather_rows(rows, places), sym.resized(front.shape, batch, places.shape[1])
    )
    shape = sym.resized(x.shape, axis, *indices.shape[batch:])
    return sym.reshape(sym.move_axis(taken, batch, axis), shape)


@lowers("GATHER_ND")
def gather_nd(op: Invocation) -> Value:
    x, indices = op.input(0), op.input(1, INDICES)
    if not indices.rank or not 0 < (depth := indices.shape[-1]) <= x.rank:
        raise Malformed(f"{indices} does not hold coordinates in {x}")
    sizes = x.shape[:depth]
    coordinates = [_inside(sym.element(indices, -1, at), n) for at, n in enumerate(sizes)]
    rows = sym.reshape(x, (1, math.prod(sizes), math.prod(x.shape[depth:])))
    places = sym.reshape(sym.flat_index(coordinates, sizes), (1, indices.size // depth))
    return sym.reshape(sym.gather_rows(rows, places), indices.shape[:-1] + x.shape[depth:])


@lowers("EMBEDDING_LOOKUP")
def embedding_lookup(op: Invocation) -> Value:
    indices, table = op.input(0, [INT32], rank=1), op.input(1)
    table.axis(1)
    if table.dtype not in BYTES or op.output.dtype not in FLOATS:
        return _gathered(table, indices, 0)
    rows = sym.as_float32(_gathered(signed_weights(op, 1), indices, 0))
    scales = sym.constant(op.channel_scales(1, 0)[: 1 if op.is_micro else None])
    scales = _gathered(scales, indices, 0) if scales.size > 1 else scales
    return sym.cast(rows * sym.along(scales, 0, rows.rank), op.output.dtype)


@lowers("ONE_HOT")
def one_hot(op: Invocation) -> Value:
    indices, on = op.input(0, INDICES), sym.reshape(op.input(2), ())
    axis = indices.axis(op.option("axis"), extra=1)
    places = sym.cast(sym.iota(op.ints(1, 1)[0], axis, indices.rank + 1), indices.dtype)
    off = sym.reshape(op.input(3, [on.dtype]), ())
    return sym.where(sym.equal(sym.unsqueeze(indices, axis), places), on, off)


@lowers("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: Invocation) -> Value:
    """Each start is moved so that the update fits."""
    x = op.input(0)
    update, starts = op.input(1, [x.dtype], x.rank), op.shaped(2, INDICES, x.rank)
    if any(own > size for own, size in zip(update.shape, x.shape, strict=True)):
        raise Malformed(f"the update {update} is larger than {x}")
    is_inside = sym.constant(True)
    for axis, (own, size) in enumerate(zip(update.shape, x.shape, strict=True)):
        if own < size and update.size:
            start = sym.cast(sym.clamp(sym.element(starts, 0, axis), 0, size - own), INT32)
            places = sym.cast(sym.iota(size), INT32) - start
            is_inside &= sym.along((places >= 0) & (places < own), axis, x.rank)
            update = sym.take(update, sym.clamp(places, 0, own - 1), axis)
    return sym.where(is_inside, update, x) if update.size else x
