"""Data movement. Most of it only changes how a later step addresses its operands."""

import math
from dataclasses import replace

from tosakit.compiler.expr import Expr, constant, gather, require_within
from tosakit.compiler.lowering.elements import stored_range
from tosakit.compiler.lowering.site import Lazy, Lowering, Padding, Site, new_view
from tosakit.compiler.views import View
from tosakit.ir.types import Shape
from tosakit.kernels.types import I64
from tosakit.numerics.dtypes import Array


def _transpose(site: Site) -> Lazy:
    value, order = site.operand(0), site.op.ints("perms")
    padding = value.padding and value.padding._replace(
        inner=value.padding.inner.permute(order),
        before=tuple(value.padding.before[axis] for axis in order),
    )
    return replace(value.permute(order), padding=padding)


def _slice(site: Site) -> Lazy:
    start = site.op.ints("start")
    return site.repeatable(0).moved(lambda view: view.slice(start, site.shape), site.shape)


def _reverse(site: Site) -> Lazy:
    axis = site.op.attr("axis")
    size = site.shape[axis]
    return site.operand(0).moved(lambda view: view.along(axis, size - 1, size, -1), site.shape)


def _tile(site: Site) -> Lazy:
    value = site.repeatable(0)
    if all(size in (1, whole) for size, whole in zip(value.shape, site.shape, strict=True)):
        return value.moved(lambda view: view.broadcast(site.shape), site.shape)
    pairs = [(whole // size, size) for size, whole in zip(value.shape, site.shape, strict=True)]
    once = tuple(part for _, size in pairs for part in (1, size))
    repeated = tuple(part for pair in pairs for part in pair)
    output = View.new(site.storage, site.shape)
    copies = value.moved(lambda view: view.reshape(once).broadcast(repeated), repeated)
    site.steps.write(copies, output.reshape(repeated))
    return Lazy.stored(output, stored_range(site.op.output))


def _concat(site: Site) -> Lazy:
    """Each part is written straight into its place, by the step that makes it if fusion can."""
    axis = site.op.attr("axis")
    parts = [site.operand(at) for at in range(len(site.op.inputs))]
    largest = max(parts, key=lambda part: math.prod(part.shape))
    output = new_view(site.storage, site.shape, largest.memory_order)
    start = 0
    for part in parts:
        site.steps.write(part, output.along(axis, start, part.shape[axis]))
        start += part.shape[axis]
    return Lazy.stored(output, stored_range(site.op.output))


def padded(site: Site, inner: View, before: Shape, shape: Shape, fill: Array) -> View:
    """A copy of `inner` within a border of `fill`, which is one element of the same type."""
    type = inner.buffer.type
    output = rest = new_view(type, shape, inner.memory_order)
    border = constant(fill.view(type.numpy), type)
    for axis in inner.memory_order:
        stop = before[axis] + inner.shape[axis]
        for start, size in ((0, before[axis]), (stop, shape[axis] - stop)):
            if size:
                slab = rest.along(axis, start, size)
                site.steps.write(Lazy(border, slab.shape), slab)
        rest = rest.along(axis, before[axis], inner.shape[axis])
    site.steps.write(Lazy.stored(inner), rest)
    return output


def _pad(site: Site) -> Lazy:
    padding = Padding(site.view(0), site.op.ints("padding")[::2], site.op.value("pad_const"))
    output = padded(site, padding.inner, padding.before, site.shape, padding.fill)
    return replace(Lazy.stored(output, stored_range(site.op.output)), padding=padding)


def gather_along(view: View, axis: int, index: Expr, shape: Shape) -> Expr:
    """The elements of `view`, broadcast to `shape`, with `index` in place of one coordinate."""
    size, stride = view.shape[axis], view.strides[axis]
    if stride < 0:  # offsets only go forwards, so count from the other end
        view = view.along(axis, size - 1, 1)
        index, stride = size - 1 - index, -stride
    first = view.along(axis, 0, 1).broadcast(shape)
    return gather(first, index * stride, (size - 1) * stride)


def _gather(site: Site) -> Lazy:
    values, indices = site.view(0), site.repeatable(1)
    spread = indices.expr.rewrite(lambda view: view.reshape((*view.shape, 1)).broadcast(site.shape))
    index = require_within(spread, 0, values.shape[1] - 1).to(I64)
    rows = gather_along(values, 1, index, site.shape)
    known = stored_range(site.op.output)
    return Lazy(rows.within(*known) if known else rows, site.shape)


LOWERINGS: dict[str, Lowering] = {
    "CONCAT": _concat,
    "GATHER": _gather,
    "IDENTITY": lambda site: site.operand(0),
    "PAD": _pad,
    "RESHAPE": lambda site: site.reshaped(0, site.shape),
    "REVERSE": _reverse,
    "SLICE": _slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}
