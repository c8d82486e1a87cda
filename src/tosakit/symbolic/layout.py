"""Moving elements.

A transposition stays outermost for as long as it can: other operators work on the tensor inside it
and transpose their result. So the one after a convolution meets, and cancels, the one before the
next.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tosakit.ir.extents import is_fixed, same, same_shape, typical
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT64, Bounds
from tosakit.symbolic.value import (
    Value,
    affordable,
    apply,
    apply_like,
    constant,
    full,
    next_serial,
    shape_operand,
)

Order = tuple[int, ...]

_LONGEST_LIST = 64  # of level 8K
_HIGHEST_RANK = 6


def inverse(order: Sequence[int]) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def peeled(x: Value) -> tuple[Value, Order]:
    """A tensor and the order of its axes that gives `x`."""
    if x.op == "TRANSPOSE":
        return x.inputs[0], x.attrs["perms"]
    return x, tuple(range(x.rank))


def peeled_alike(values: Sequence[Value]) -> tuple[list[Value], Order]:
    """Tensors of one rank and one order for them all: the one that spares the largest a copy."""
    leader = max(values, key=lambda x: (not x.is_constant, typical(x.size), x.op == "TRANSPOSE"))
    order = peeled(leader)[1]
    back = inverse(order)
    return [transpose(each, back) for each in values], order


def is_reshape(x: Value) -> bool:
    """Whether `x` has its input's elements in the same order."""
    if x.op != "TRANSPOSE":
        return x.op == "RESHAPE"
    moved = [axis for axis in x.attrs["perms"] if x.inputs[0].shape[axis] != 1]
    return moved == sorted(moved)


def transpose(x: Value, order: Iterable[int]) -> Value:
    order, unchanged = tuple(order), tuple(range(x.rank))
    if order == unchanged:
        return x
    if tuple(sorted(order)) != unchanged:
        raise Malformed(f"the order {list(order)} does not name each axis of {x} once")
    if x.array is not None:
        return replace(constant(x.array.transpose(order)), held_as=x.held_as)
    inner, earlier = peeled(x)
    order = tuple(earlier[axis] for axis in order)
    if order == unchanged:
        return inner
    return apply_like("TRANSPOSE", inner, [], (inner.shape[axis] for axis in order), perms=order)


def move_axis(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(target), x.axis(source))
    return transpose(x, order)


def reshape(x: Value, shape: Iterable[int]) -> Value:
    """As in NumPy, one size may be -1."""
    sizes = asked = tuple(shape)
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise Malformed(f"{x} has {x.size} elements, so it cannot take the shape {list(asked)}")
    if same_shape(sizes, x.shape):
        return x
    if not x.size:
        return full(sizes, 0, x.dtype)
    if x.array is not None:
        return replace(constant(x.array.reshape(sizes)), held_as=x.held_as)
    while is_reshape(x):
        x = x.inputs[0]
    if x.op == "TRANSPOSE" and x.rank > _HIGHEST_RANK:
        x = _with_fewest_axes(x)
    return (
        x if same_shape(sizes, x.shape) else apply_like("RESHAPE", x, [shape_operand(sizes)], sizes)
    )


def _with_fewest_axes(x: Value) -> Value:
    """The same transposition, with the axes that stay neighbours merged."""
    inner, order = peeled(x)
    kept = [axis for axis in range(x.rank) if inner.shape[axis] != 1]
    runs: list[list[int]] = []
    for place in (kept.index(axis) for axis in order if axis in kept):
        if runs and runs[-1][-1] == place - 1:
            runs[-1].append(place)
        else:
            runs.append([place])
    sizes = [math.prod(inner.shape[kept[place]] for place in run) for run in sorted(runs)]
    return transpose(reshape(inner, sizes), map(sorted(runs).index, runs))


def with_rank(x: Value, rank: int) -> Value:
    """With axes of size 1 put in front."""
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def along(x: Value, axis: int, rank: int) -> Value:
    """A vector laid along one axis of `rank`, to broadcast over the others."""
    return reshape(x, (x.size if each == axis else 1 for each in range(rank)))


def unsqueeze(x: Value, axis: int) -> Value:
    axis = x.axis(axis, extra=1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Value, *axes: int) -> Value:
    dropped = set(map(x.axis, axes))
    return reshape(x, (size for axis, size in enumerate(x.shape) if axis not in dropped))


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with other sizes in place of one."""
    return *shape[:axis], *sizes, *shape[axis + 1 :]


def section(x: Value, axis: int, start: int, stop: int) -> Value:
    """`x[start:stop]` along one axis."""
    axis = x.axis(axis)
    if not 0 <= start <= stop <= x.shape[axis]:
        raise Malformed(f"{x} has no elements {start} to {stop} along axis {axis}")
    if same(stop - start, x.shape[axis]):
        return x
    if x.array is not None and is_fixed(start, stop):
        return constant(x.array[(slice(None),) * axis + (slice(start, stop),)])
    inner, order = peeled(x)
    sizes, starts = resized(inner.shape, order[axis], stop - start), [0] * x.rank
    if inner.op == "SLICE":
        inner, starts = inner.inputs[0], inner.inputs[1].ints()
    starts[order[axis]] += start
    operands = [shape_operand(starts), shape_operand(sizes)]
    return transpose(apply_like("SLICE", inner, operands, sizes), order)


def sliced(x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
    """`x[start:stop:step]` along one axis, with Python's rules for places outside it."""
    length = x.shape[x.axis(axis)]
    if step != 1:
        return strided(x, axis, range(length)[start:stop:step])
    first, end = (max(at + length, 0) if at < 0 else min(at, length) for at in (start, stop))
    return section(x, axis, first, max(end, first))


def element(x: Value, axis: int, index: int) -> Value:
    """`x[index]` along one axis, which is dropped."""
    return squeeze(section(x, axis, index, index + 1), axis)


def split(x: Value, axis: int, parts: int) -> list[Value]:
    """Equal parts."""
    step, left = divmod(x.shape[x.axis(axis)], max(parts, 1))
    if left or parts < 1:
        raise Malformed(f"axis {axis} of {x} does not divide into {parts} parts")
    return [section(x, axis, part * step, (part + 1) * step) for part in range(parts)]


def reverse(x: Value, axis: int) -> Value:
    axis = x.axis(axis)
    if x.shape[axis] <= 1:
        return x
    inner, order = peeled(x)
    return transpose(apply_like("REVERSE", inner, [], inner.shape, axis=order[axis]), order)


def strided(x: Value, axis: int, picked: range) -> Value:
    """The elements at these places along one axis."""
    if not picked or not x.size:
        return section(x, axis, 0, len(picked))
    if picked.step < 0:
        return reverse(strided(x, axis, picked[::-1]), axis)
    if picked.step == 1 or len(picked) == 1:
        return section(x, axis, picked[0], picked[-1] + 1)
    inner, order = peeled(x)
    axis, end = order[axis], picked[0] + len(picked) * picked.step
    inner = pad(inner, {axis: (-picked[0], end - inner.shape[axis])})
    rows = reshape(inner, (math.prod(inner.shape[:axis]) * len(picked), picked.step, -1))
    return transpose(
        reshape(section(rows, 1, 0, 1), resized(inner.shape, axis, len(picked))), order
    )


def spread(x: Value, axis: int, step: int, fill: float = 0) -> Value:
    """With `step - 1` elements of `fill` between neighbours along one axis."""
    if step == 1 or x.shape[axis] == 1:
        return x
    inner, order = peeled(x)
    axis, length = order[axis], x.shape[axis] * step
    sizes = math.prod(inner.shape[: axis + 1]), 1, math.prod(inner.shape[axis + 1 :])
    rows = pad(reshape(inner, sizes), {1: (0, step - 1)}, fill)
    whole = reshape(rows, resized(inner.shape, axis, length))
    return transpose(section(whole, axis, 0, length - step + 1), order)


def pad(x: Value, margins: dict[int, tuple[int, int]], fill: float = 0) -> Value:
    """With elements before and after along some axes. A negative margin crops."""
    shape = list(x.shape)
    for axis, (before, after) in margins.items():
        shape[axis] += before + after
    if x.size == 0 or any(min(*sides, sum(sides)) <= -x.shape[at] for at, sides in margins.items()):
        return full(shape, fill, x.dtype)
    for axis, (before, after) in margins.items():
        x = section(x, axis, max(-before, 0), x.shape[axis] - max(-after, 0))
    if tuple(shape) == x.shape:
        return x
    inner, order = peeled(x)
    (inner, filler), bounds = held_alike([inner, constant([fill], x.dtype)])
    back = inverse(order)
    padding = shape_operand(max(side, 0) for axis in back for side in margins.get(axis, (0, 0)))
    sizes = (shape[axis] for axis in back)
    padded = apply("PAD", [inner, padding, filler], x.dtype, sizes, inner.held_as, bounds)
    return transpose(padded, order)


def tile(x: Value, multiples: Sequence[int]) -> Value:
    if len(multiples) != x.rank or any(count < 0 for count in multiples):
        raise Malformed(f"the repeats {list(multiples)} must give a count for each axis of {x}")
    if all(count == 1 for count in multiples):
        return x
    inner, order = peeled(x)
    counts = [multiples[axis] for axis in inverse(order)]
    shape = (size * count for size, count in zip(inner.shape, counts, strict=True))
    return transpose(apply_like("TILE", inner, [shape_operand(counts)], shape), order)


def broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = [
        [size for size in each if size != 1]
        for each in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)
    ]
    if any(size != sizes[0] for sizes in columns for size in sizes):
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise Malformed(f"the shapes {listed} do not broadcast")
    return tuple(sizes[0] if sizes else 1 for sizes in columns)


def expand(x: Value, shape: Iterable[int]) -> Value:
    """Broadcast together with a shape."""
    sizes = broadcast_shape(x.shape, tuple(shape))
    if x.array is not None and is_fixed(*sizes):
        return constant(np.broadcast_to(x.array, affordable(sizes, x.dtype.itemsize)))
    if 0 in sizes:
        return full(sizes, 0, x.dtype)
    x = with_rank(x, len(sizes))
    return tile(x, [size // own for size, own in zip(sizes, x.shape, strict=True)])


def concat(parts: Sequence[Value], axis: int) -> Value:
    filled = [each for each in parts if each.size]
    first = (filled or parts)[0]
    axis = first.axis(axis)
    if not filled:
        length = sum(x.shape[x.axis(axis)] for x in parts)
        return full(resized(first.shape, axis, length), 0, first.dtype)
    kinds = [(x.dtype, x.rank, resized(x.shape, axis)) for x in filled]
    if any(kind != kinds[0] for kind in kinds):
        raise Malformed(f"{', '.join(map(repr, parts))} may differ only along axis {axis}")
    if len(filled) == 1:
        return filled[0]
    if len(filled) > _LONGEST_LIST:
        starts = range(0, len(filled), _LONGEST_LIST)
        return concat([concat(filled[at : at + _LONGEST_LIST], axis) for at in starts], axis)
    inner, order = peeled_alike(filled)
    inner, bounds = held_alike(inner)
    axis = order[axis]
    shape = resized(inner[0].shape, axis, sum(each.shape[axis] for each in inner))
    joined = apply("CONCAT", inner, first.dtype, shape, inner[0].held_as, bounds, axis=axis)
    return transpose(joined, order)


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([unsqueeze(each, axis) for each in parts], axis)


def held(x: Value, held_as: DType) -> Value:
    """An int64 in the other of its two holders. The caller knows that it fits."""
    if x.held_as is held_as:
        return x
    if x.is_constant or x.sizes is not None:
        return replace(x, held_as=held_as, name=None, serial=next_serial())
    inner, order = peeled(x)
    if inner.op == "CAST" and inner.inputs[0].dtype == INT64 and held_as is DType.INT32:
        return transpose(inner.inputs[0], order)
    bounds = x.bounds if types.within(x.bounds, held_as.limits) else held_as.limits
    return transpose(apply("CAST", [inner], INT64, inner.shape, held_as, bounds), order)


def held_alike(values: Sequence[Value]) -> tuple[list[Value], Bounds | None]:
    """Values of one type in one holder and, if they are integers, the bounds of them all."""
    if not values[0].held_as.is_integer:
        return list(values), None
    widest = max((each.held_as for each in values), key=lambda each: each.bits)
    lows, highs = zip(*(each.bounds for each in values), strict=True)
    return [held(each, widest) for each in values], (min(lows), max(highs))
