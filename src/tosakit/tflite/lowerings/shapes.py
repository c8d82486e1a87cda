"""Operators that make tensors from shapes, or move elements by rule."""

import itertools
import math

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32, INT32, INT64, UINT8
from tosakit.tflite.integer.grids import Grid, round_away
from tosakit.tflite.integer.tables import looked_up
from tosakit.tflite.invocation import INDICES, Invocation
from tosakit.tflite.registry import lowers


@lowers("RESHAPE")
def reshape(op: Invocation) -> Value:
    x = op.input(0)
    if op.has(1) and op.input(1).rank == 1 and op.input(1).dtype == INT32:
        return sym.reshape(x, op.ints(1))
    shape = op.option("new_shape", op.output.shape)
    return sym.reshape(x, () if shape == (0,) and x.size else shape)  # how old files say "scalar"


@lowers("SQUEEZE")
def squeeze(op: Invocation) -> Value:
    x = op.input(0)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    return sym.squeeze(x, *(op.option("squeeze_dims", ()) or ones))


@lowers("EXPAND_DIMS")
def expand_dims(op: Invocation) -> Value:
    return sym.unsqueeze(op.input(0), *op.ints(1, 1))


@lowers("TRANSPOSE")
def transpose(op: Invocation) -> Value:
    x = op.input(0)
    return sym.transpose(x, map(x.axis, op.ints(1, x.rank)))


@lowers("REVERSE_V2")
def reverse(op: Invocation) -> Value:
    x = op.input(0)
    for axis in sorted(set(map(x.axis, op.ints(1)))):
        x = sym.reverse(x, axis)
    return x


@lowers("TILE")
def tile(op: Invocation) -> Value:
    return sym.tile(op.input(0), op.ints(1))


@lowers("BROADCAST_TO")
def broadcast_to(op: Invocation) -> Value:
    x, shape = op.input(0), tuple(op.ints(1))
    if any(size < 0 for size in shape) or sym.broadcast_shape(x.shape, shape) != shape:
        raise Malformed(f"{x} does not broadcast to {list(shape)}")
    return sym.expand(x, shape)


@lowers("BROADCAST_ARGS")
def broadcast_args(op: Invocation) -> Value:
    return sym.constant(
        sym.broadcast_shape(tuple(op.ints(0)), tuple(op.ints(1))), op.input(0).dtype
    )


@lowers("SHAPE", "RANK")
def shape(op: Invocation) -> Value:
    x = op.input(0)
    dtype = INT64 if op.output.dtype == INT64 else INT32
    return sym.constant(x.shape if op.name == "SHAPE" else x.rank, dtype)


@lowers("FILL")
def fill(op: Invocation) -> Value:
    return sym.expand(sym.reshape(op.input(1), ()), sym.affordable(op.ints(0)))


@lowers("ZEROS_LIKE")
def zeros_like(op: Invocation) -> Value:
    return sym.full(op.input(0).shape, 0, op.input(0).dtype)


@lowers("RANGE")
def arange(op: Invocation) -> Value:
    dtype = op.input(0, (FLOAT32, *INDICES)).dtype
    start, limit, step = (op.input(at, [dtype]).item() for at in range(3))
    if not is_fixed(start, limit) and dtype != FLOAT32 and step > 0 and limit >= start:
        return sym.cast(sym.iota(-((start - limit) // step)) * step + start, dtype)
    length = np.asarray(limit - start, FLOAT32 if dtype == FLOAT32 else float) / step
    if not 0 <= length < np.inf:
        raise Malformed(f"steps of {step} do not lead from {start} to {limit}")
    terms = np.full(sym.affordable([math.ceil(length)]), step, dtype)
    terms[:1] = start
    return sym.constant(terms.cumsum(dtype=dtype))


@lowers("CONCATENATION")
def concatenation(op: Invocation) -> Value:
    first, parts = op.input(0), op.all_inputs()
    if op.option("activation", "NONE") != "NONE":
        raise Refusal("its kernels take no fused activation")
    if len({(x.dtype, x.rank) for x in parts}) > 1:
        raise Malformed(f"{', '.join(map(repr, parts))} differ in type or rank")
    if first.dtype == UINT8:  # only these may differ in their scales
        parts = [
            x
            if op.tensor(at).coding == op.output.coding
            else looked_up(x, _recoded(op.grid(at), op.output_grid([UINT8])))
            for at, x in enumerate(parts)
        ]
    return sym.concat(parts, op.option("axis"))


def _recoded(given: Grid, wanted: Grid) -> Array:
    scale = np.float32(given.scale) * np.float32(1 / wanted.scale)
    steps = given.codes().astype(FLOAT32) * scale + np.float32(-given.zero_point) * scale
    return wanted.saturated(round_away(steps))


@lowers("PACK")
def pack(op: Invocation) -> Value:
    first = op.input(0)
    parts = [op.shaped(at, [first.dtype], *first.shape) for at in range(len(op.operands))]
    return sym.stack(parts, op.option("axis"))


@lowers("UNPACK")
def unpack(op: Invocation) -> list[Value]:
    x = op.input(0)
    axis, count = x.axis(op.option("axis")), len(op.operator.outputs)
    if x.shape[axis] != count:
        raise Malformed(f"it has {count} outputs for axis {axis} of {x}")
    return [sym.element(x, axis, at) for at in range(count)]


@lowers("SPLIT")
def split(op: Invocation) -> list[Value]:
    x = op.input(1)
    return sym.split(x, x.axis(*op.ints(0, 1)), len(op.operator.outputs) or 1)


@lowers("SPLIT_V")
def split_v(op: Invocation) -> list[Value]:
    x, sizes = op.input(0), op.ints(1, len(op.operator.outputs))
    axis = x.axis(*op.ints(2, 1))
    rest = x.shape[axis] - sum(sizes) - 1
    ends = [0, *itertools.accumulate(rest if size == -1 else size for size in sizes)]
    if ends[-1] != x.shape[axis]:
        raise Malformed(f"the sizes {sizes} do not add up to axis {axis} of {x}")
    return [sym.section(x, axis, *span) for span in itertools.pairwise(ends)]


def _margins(op: Invocation, at: int, count: int, first: int = 0) -> dict[int, tuple[int, int]]:
    sides = op.ints(at, 2 * count)
    if any(side < 0 for side in sides):
        raise Malformed(f"the margins {sides} must not be negative")
    return dict(enumerate(zip(sides[::2], sides[1::2], strict=True), first))


def _zero(op: Invocation) -> int:
    return op.output_grid([op.input(0).dtype]).zero_point if op.output.coding[1] else 0


@lowers("PAD", "PADV2")
def pad(op: Invocation) -> Value:
    x = op.input(0)
    filler = op.input(2, [x.dtype]).item() if op.has(2) else _zero(op)
    return sym.pad(x, _margins(op, 1, x.rank), filler)


@lowers("MIRROR_PAD")
def mirror_pad(op: Invocation) -> Value:
    x, edge = op.input(0), 0 if op.option("symmetric") else 1
    for axis, (before, after) in _margins(op, 1, x.rank).items():
        if before or after:
            size, mirror = x.shape[axis], sym.reverse(x, axis)
            front = sym.section(mirror, axis, size - edge - before, size - edge)
            x = sym.concat([front, x, sym.section(mirror, axis, edge, edge + after)], axis)
    return x


@lowers("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def between_space_and_depth(op: Invocation) -> Value:
    x, block = op.input(0, rank=4), op.option("block_size")
    if block < 1:
        raise Malformed(f"its block size is {block}; it must be at least 1")
    batch, height, width, depth = x.shape
    if op.name == "SPACE_TO_DEPTH":
        tiles = batch * (height // block), block, width // block, block * depth
        result = batch, height // block, width // block, depth * block**2
    else:
        tiles = batch * height, width, block, depth // block
        result = batch, height * block, width * block, depth // block**2
    return sym.reshape(sym.transpose(sym.reshape(x, tiles), (0, 2, 1, 3)), result)


def _blocks(op: Invocation) -> tuple[Value, list[int], dict[int, tuple[int, int]]]:
    x, blocks = op.input(0), op.ints(1)
    if not 0 < len(blocks) == x.rank - 2 or min(blocks) < 1:
        raise Malformed(f"the blocks {blocks} do not suit {x}")
    return x, blocks, _margins(op, 2, len(blocks), 1)


@lowers("SPACE_TO_BATCH_ND")
def space_to_batch(op: Invocation) -> Value:
    x, blocks, margins = _blocks(op)
    x = sym.pad(x, margins, 0 if op.is_micro else _zero(op))
    counts = [size // block for size, block in zip(x.shape[1:], blocks, strict=False)]
    pairs = itertools.chain(*zip(counts, blocks, strict=True))
    tiles, last = sym.reshape(x, (x.shape[0], *pairs, x.shape[-1])), 2 * len(blocks) + 1
    tiles = sym.transpose(tiles, (*range(2, last, 2), 0, *range(1, last, 2), last))
    return sym.reshape(tiles, (x.shape[0] * math.prod(blocks), *counts, x.shape[-1]))


@lowers("BATCH_TO_SPACE_ND")
def batch_to_space(op: Invocation) -> Value:
    x, blocks, crops = _blocks(op)
    rank, batch = len(blocks), x.shape[0] // math.prod(blocks)
    order = itertools.chain(*((rank + 1 + at, at) for at in range(rank)))
    tiles = sym.transpose(
        sym.reshape(x, (*blocks, batch, *x.shape[1:])), (rank, *order, 2 * rank + 1)
    )
    sizes = (size * block for size, block in zip(x.shape[1:], blocks, strict=False))
    x = sym.reshape(tiles, (batch, *sizes, x.shape[-1]))
    for axis, (before, after) in crops.items():
        x = sym.section(x, axis, before, x.shape[axis] - after)
    return x
