"""Operators that move data: CONCAT, PAD, RESHAPE, REVERSE, SLICE, TILE and TRANSPOSE."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tosakit.ir.types import Shape, format_shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call
from tosakit.ops.common import (
    AXIS,
    BLOCK_SIZE,
    DIMENSION,
    RANK,
    axis_in_range,
    rank_at_most,
    same_shape,
    zero_point_of,
)
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant, shape_value
from tosakit.ops.rules import Check, Rule, Violation, rule
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, INTEGERS, Rows, TypeTable
from tosakit.ops.window import PAD, at_least
from tosakit.versions import Version

PLAIN = f"bool|{INTEGERS}|int64|{FP8}|{FLOATS}"
ARGUMENT_LENGTH = Rule("argument-length", "An argument with an entry per axis fits the rank.")
RESHAPE_SIZE = Rule("reshape-size", "A new shape is positive and keeps the number of elements.")
MULTIPLES = Rule("tile-multiples", "TILE repeats each axis at least once.")
SLICE_BOUNDS = Rule("slice-bounds", "A slice is not empty and lies inside its input.")

_TYPES = TypeTable("in_out_t", Rows(f"{PLAIN}|{BLOCK_SCALED}"))
_OLD_SHAPE_ROW = Rows("shape", until=Version.V0_80)
_INPUT = Operand("input1", "in_out_t", min_rank=1)
_OUTPUTS = (Operand("output", "in_out_t", min_rank=1),)


def _per_axis(name: str, entries: int = 1) -> Check:
    @ARGUMENT_LENGTH.check()
    def check(op: Call) -> Iterator[str]:
        length, rank = len(op.ints(name)), op.type("input1").rank
        if length != entries * rank:
            yield f"{name} has {length} entries; for rank {rank} it must have {entries * rank}"

    return check


@rule("concat-inputs")
def some_inputs(op: Call) -> Iterator[str]:
    """There is something to concatenate."""
    if not op.inputs:
        yield "there are no inputs; there must be at least one"


def _concat_shape(op: Call) -> list[Shape]:
    axis = op.attr("axis")
    first, *others = shapes = [each.shape or (1,) for each in op.inputs]
    if any(each.rank == 0 and each.dtype is not DType.SHAPE for each in op.inputs):
        raise Violation(RANK, "an input has rank 0; each must have at least rank 1")
    for number, shape in enumerate(others, 1):
        facts = f"input {number} is {format_shape(shape)} and input 0 is {format_shape(first)}"
        if len(shape) != len(first):
            raise Violation(RANK, f"{facts}; their ranks must be equal")
        if shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]:
            raise Violation(DIMENSION, f"{facts}; they may differ only in axis {axis}")
    return [(*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])]


Operator(
    "CONCAT",
    inputs=(Operand("input1", "in_out_t", many=True),),
    outputs=_OUTPUTS,
    attributes=(AXIS,),
    types=TypeTable(
        "in_out_t",
        Rows(f"{PLAIN}|{BLOCK_SCALED}"),
        Rows("int16", extension="EXT-INT16"),
        _OLD_SHAPE_ROW,
    ),
    shape_checks=(some_inputs, axis_in_range),
    infer=_concat_shape,
    compute=lambda op, *parts: np.concatenate(list(map(np.atleast_1d, parts)), op.attr("axis")),
)


def _padded_shape(op: Call) -> list[Shape]:
    padding = op.ints("padding")
    sides = zip(padding[::2], op.shape("input1"), padding[1::2], strict=True)
    return [tuple(map(sum, sides))]


@rule("pad-value", until=Version.V0_90)
def _old_pad_value(op: Call) -> Iterator[str]:
    """An old PAD's integer value, which is an int32 in the file, fits the tensor's type."""
    dtype, value = op.type("input1").dtype, op.attr("pad_const")
    if dtype.is_integer and not dtype.limits[0] <= value <= dtype.limits[1]:
        low, high = dtype.limits
        yield f"pad_const is {value}; for {dtype} it must be from {low} to {high}"


def _region(start: Shape, size: Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + count) for first, count in zip(start, size, strict=True))


def _pad(op: Call, x: Array, padding: Array, fill: Array) -> Array:
    padded = np.full(op.output.shape, fill[0], x.dtype)
    padded[_region(padding[::2].tolist(), x.shape)] = x
    return padded


Operator(
    "PAD",
    inputs=(_INPUT, shape_value("padding", "P", Version.V0_90), constant("pad_const", "in_out_t")),
    outputs=_OUTPUTS,
    attributes=(Attribute("input_zp", default=0, until=Version.V0_23),),
    types=TypeTable("in_out_t", Rows(PLAIN)),
    checks=(_old_pad_value, replace(zero_point_of("input_zp", "input1"), until=Version.V0_23)),
    shape_checks=(_per_axis("padding", 2), at_least(PAD, "padding", 0)),
    infer=_padded_shape,
    compute=_pad,
)


def reshaped(op: Call, old: Shape, new: Shape) -> Shape:
    """The new shape, with a -1 worked out in the versions that allow one."""
    size = math.prod(old)
    may_infer = op.version in (Version.V0_23, Version.V0_70, Version.V0_80, Version.V1_1)
    facts = f"the input {format_shape(old)} has {size} elements, and the new shape is {list(new)}"
    if new.count(-1) == 1 and (may_infer or not op.output.is_static):
        known = -math.prod(new)
        if known < 1 or size % known:
            raise Violation(RESHAPE_SIZE, f"{facts}; its other sizes must divide {size}")
        new = tuple(size // known if each == -1 else each for each in new)
    if any(each < 1 for each in new):
        exception = ", but for one -1" if may_infer else ""
        raise Violation(RESHAPE_SIZE, f"{facts}; each size must be at least 1{exception}")
    if math.prod(new) != size:
        raise Violation(RESHAPE_SIZE, f"{facts}, which has {math.prod(new)}; they must be equal")
    return new


Operator(
    "RESHAPE",
    inputs=(Operand("input1", "in_out_t"), shape_value("shape", "R", Version.V0_90)),
    outputs=(Operand("output", "in_out_t"),),
    types=_TYPES,
    infer=lambda op: [reshaped(op, op.shape("input1"), op.ints("shape"))],
    compute=lambda op, x, shape: x.reshape(op.output.shape),
    traits=Trait.MOVES_DATA,
)


def _reverse(op: Call, x: Array) -> Array:
    return np.flip(x, op.attr("axis"))


Operator(
    "REVERSE",
    inputs=(_INPUT,),
    outputs=_OUTPUTS,
    attributes=(AXIS,),
    types=TypeTable("in_out_t", Rows(f"{PLAIN}|{BLOCK_SCALED}"), _OLD_SHAPE_ROW),
    checks=(axis_in_range,),
    infer=same_shape,
    compute=_reverse,
    traits=Trait.MOVES_DATA,
)


def slice_faults(shape: Shape, starts: Shape, sizes: Shape) -> Iterator[str]:
    """What keeps a slice from lying inside a shape."""
    for axis, (length, start, size) in enumerate(zip(shape, starts, sizes, strict=False)):
        if start < 0:
            yield f"start is {start} in axis {axis}; it must be at least 0"
        elif size < 1:
            yield f"size is {size} in axis {axis}; it must be at least 1"
        elif start + size > length:
            yield f"start {start} and size {size} reach past the {length} elements of axis {axis}"


@SLICE_BOUNDS.check()
def _slice_inside(op: Call) -> Iterator[str]:
    return slice_faults(op.shape("input1"), op.ints("start"), op.ints("size"))


@BLOCK_SIZE.check()
def _slice_starts_on_block(op: Call) -> Iterator[str]:
    scale = op.type("input1").scale
    for start in op.ints("start")[-1:]:
        if scale and start % scale.size:
            yield f"start is {start} in the last axis; it must be a multiple of {scale.size}"


Operator(
    "SLICE",
    inputs=(
        _INPUT,
        shape_value("start", "S", Version.V0_90),
        shape_value("size", "Z", Version.V0_90),
    ),
    outputs=_OUTPUTS,
    types=_TYPES,
    checks=(_slice_starts_on_block, rank_at_most(4, until=Version.V0_50)),
    shape_checks=(_per_axis("start"), _per_axis("size"), _slice_inside),
    infer=lambda op: [op.ints("size")],
    compute=lambda op, x, start, size: x[_region(start.tolist(), size.tolist())],
    traits=Trait.MOVES_DATA,
)


def _tiled_shape(op: Call) -> list[Shape]:
    return [tuple(map(math.prod, zip(op.shape("input1"), op.ints("multiples"), strict=True)))]


Operator(
    "TILE",
    inputs=(_INPUT, shape_value("multiples", "M", Version.V0_90)),
    outputs=_OUTPUTS,
    types=_TYPES,
    shape_checks=(_per_axis("multiples"), at_least(MULTIPLES, "multiples", 1)),
    infer=_tiled_shape,
    compute=lambda op, x, multiples: np.tile(x, multiples),
    traits=Trait.MOVES_DATA,
)


@rule("permutation")
def _permutation(op: Call) -> Iterator[str]:
    """`perms` names each axis once."""
    perms, rank = op.ints("perms"), op.type("input1").rank
    if sorted(perms) != list(range(rank)):
        yield f"perms is {list(perms)}; it must hold each of 0 to {rank - 1} once"


@BLOCK_SIZE.check()
def _blocks_stay_last(op: Call) -> Iterator[str]:
    source, perms = op.type("input1"), op.ints("perms")
    if source.scale and perms[-1:] != (source.rank - 1,):
        yield f"perms is {list(perms)}; the last axis of block-scaled data must stay last"


Operator(
    "TRANSPOSE",
    inputs=(_INPUT,),
    outputs=_OUTPUTS,
    attributes=(Attribute("perms", holds=tuple),),
    types=_TYPES,
    checks=(_blocks_stay_last,),
    shape_checks=(_permutation,),
    infer=lambda op: [tuple(op.shape("input1")[axis] for axis in op.ints("perms"))],
    compute=lambda op, x: x.transpose(op.ints("perms")),
    traits=Trait.MOVES_DATA,
)
