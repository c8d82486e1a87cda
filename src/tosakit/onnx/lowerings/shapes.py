"""Operators that reshape, join, cut and pad."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.onnx.registry import Ints, choice, ints, lowers, require_positive, require_rank
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed


@lowers("Identity")
def identity(x: Any = None) -> Any:
    return x


@lowers("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = shape.ints()
    if not allowzero:
        sizes = [size or x.shape[x.axis(axis)] for axis, size in enumerate(sizes)]
    return sym.reshape(x, sizes)


@lowers("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else x.axis(axis)
    return sym.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@lowers("Squeeze")
def squeeze(x: Value, axes: Ints | None = None) -> Value:
    return sym.squeeze(x, *(ints(axes) or (at for at, size in enumerate(x.shape) if size == 1)))


@lowers("Unsqueeze")
def unsqueeze(x: Value, axes: Ints) -> Value:
    added = ints(axes)
    for axis in sorted(x.axis(each, extra=len(added)) for each in added):
        x = sym.unsqueeze(x, axis)
    return x


@lowers("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return sym.transpose(x, ints(perm, reversed(range(x.rank))))


@lowers("Expand")
def expand(x: Value, shape: Value) -> Value:
    if any(size < 0 for size in shape.ints()):
        raise Malformed(f"the shape {shape.ints()} has a negative size")
    return sym.expand(x, shape.ints())


@lowers("Tile")
def tile(x: Value, repeats: Value) -> Value:
    return sym.tile(x, repeats.ints())


@lowers("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return sym.concat(parts, axis)


def sections(x: Value, axis: int, sizes: list[int]) -> list[Value]:
    if sum(sizes) != x.shape[x.axis(axis)]:
        raise Malformed(f"the parts {sizes} do not add up to axis {axis} of {x}")
    return [sym.section(x, axis, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


@lowers("Split")
def split(
    x: Value, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Value, ...]:
    if sizes := ints(split):
        return tuple(sections(x, axis, sizes))
    if not num_outputs:
        return tuple(sym.split(x, x.axis(axis), outputs))
    if num_outputs != outputs:
        raise Malformed(f"num_outputs is {num_outputs}, but it has {outputs} outputs")
    length = x.shape[x.axis(axis)]
    step = -(-length // outputs)
    return tuple(sections(x, axis, [step] * (outputs - 1) + [length - step * (outputs - 1)]))


@lowers("Slice")
def slice_(
    x: Value, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Value:
    firsts, lasts = ints(starts), ints(ends)
    chosen, strides = ints(axes, range(len(firsts))), ints(steps, [1] * len(firsts))
    if not len(firsts) == len(lasts) == len(chosen) == len(strides):
        raise Malformed("starts, ends, axes and steps differ in length")
    if 0 in strides:
        raise Malformed("a step is 0")
    for axis, start, end, step in zip(map(x.axis, chosen), firsts, lasts, strides, strict=True):
        length = x.shape[axis]
        start = max(start, -length)  # going backwards from before the start takes the first
        x = sym.sliced(x, axis, start, end, step)
    return x


@lowers("Pad")
def pad(
    x: Value,
    pads: Ints,
    constant_value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
    value: float = 0.0,
) -> Value:
    amounts, chosen = ints(pads), [x.axis(each) for each in ints(axes, range(x.rank))]
    if len(amounts) != 2 * len(chosen):
        raise Malformed(f"pads has {len(amounts)} entries; it must have {2 * len(chosen)}")
    margins = {axis: (amounts[at], amounts[at + len(chosen)]) for at, axis in enumerate(chosen)}
    if choice("mode", mode, "constant", "reflect", "edge", "wrap") != "constant":
        for axis, (before, after) in margins.items():
            x = _pad_from_within(x, axis, before, after, mode)
        return x
    if constant_value is None or constant_value.size == 0:
        return sym.pad(x, margins, value)
    if constant_value.is_constant:
        return sym.pad(x, margins, constant_value.item())
    is_inside = sym.constant(True)
    for axis, sides in margins.items():
        line = sym.pad(sym.full([x.shape[axis]], True, is_inside.dtype), {0: sides}, False)
        is_inside &= sym.along(line, axis, x.rank)
    return sym.where(is_inside, sym.pad(x, margins), sym.reshape(constant_value, []))


def _pad_from_within(x: Value, axis: int, before: int, after: int, mode: Any) -> Value:
    x = sym.pad(x, {axis: (min(before, 0), min(after, 0))})
    before, after, length = max(before, 0), max(after, 0), x.shape[axis]
    if not x.size and (length or not before + after):
        return sym.pad(x, {axis: (before, after)})
    if not length:
        raise Malformed(f"axis {axis} of {x} is empty, so mode {mode} has nothing to pad with")
    sym.affordable([before + length + after])
    if not is_fixed(length) and mode == "reflect" and before < length and after < length:
        ends = (
            sym.section(x, axis, 1, before + 1),
            sym.section(x, axis, length - 1 - after, length - 1),
        )
        return sym.concat([sym.reverse(ends[0], axis), x, sym.reverse(ends[1], axis)], axis)
    places = np.pad(np.arange(length), (before, after), mode)
    sides = (sym.constant(places[:before]), sym.constant(places[before + length :]))
    return sym.concat([sym.take(x, sides[0], axis), x, sym.take(x, sides[1], axis)], axis)


@lowers("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require_rank(4, input=x)
    require_positive(blocksize=blocksize)
    (batch, channels, height, width), block = x.shape, blocksize
    depth, pixels = channels // (block * block), sym.move_axis(x, 1, -1)
    if choice("mode", mode, "DCR", "CRD") == "DCR":
        sizes, order = (block, block, depth), (0, 1, 3, 2, 4, 5)
    else:
        sizes, order = (depth, block, block), (0, 1, 4, 2, 5, 3)
    cells = sym.transpose(sym.reshape(pixels, (batch, height, width, *sizes)), order)
    return sym.move_axis(sym.reshape(cells, (batch, height * block, width * block, depth)), -1, 1)


@lowers("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require_rank(4, input=x)
    require_positive(blocksize=blocksize)
    (batch, channels, height, width), block = x.shape, blocksize
    rows, columns = height // block, width // block
    cells = sym.reshape(sym.move_axis(x, 1, -1), (batch, rows, block, columns, block, channels))
    is_depth_first = choice("mode", mode, "DCR", "CRD") == "DCR"
    cells = sym.transpose(cells, (0, 1, 3, 2, 4, 5) if is_depth_first else (0, 1, 3, 5, 2, 4))
    return sym.move_axis(sym.reshape(cells, (batch, rows, columns, channels * block**2)), -1, 1)


@lowers("Trilu")
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    rows, columns = sym.affordable([x.shape[x.axis(-2)], x.shape[-1]])
    diagonals = sym.iota(columns, 1, 2) - sym.iota(rows, 0, 2)
    limit = sym.reshape(k, []) if k else 0
    return sym.where(diagonals >= limit if upper else diagonals <= limit, x, 0)
