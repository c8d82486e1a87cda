"""Operators that move elements, and those of shape values."""

import math

import numpy as np

from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.dtypes import DType
from tosakit.testgen.example import Example
from tosakit.testgen.random_call import BLOCK, RandomCall, Style, recipe
from tosakit.testgen.rng import Unfit

_LARGEST_RANK = 6


def _units(call: RandomCall, rank: int) -> Shape:
    """The steps in which each axis can be cut."""
    return (*[1] * (rank - 1), BLOCK if call.has_blocks else 1)


@recipe("CONCAT")
def _concatenate(call: RandomCall) -> None:
    shape, axis = call.free_shape(1), call.attrs["axis"]
    unit = _units(call, len(shape))[axis]
    sizes = [shape[axis] if call.style is Style.SAME_INPUT else unit * call.rng.randint(1, 3)] * 3
    others = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    call.parts["input1"] = [shape, *others[: call.rng.pick(0, 1, 1, 2, 3)]]


@recipe("PAD")
def _pad(call: RandomCall) -> None:
    rank = len(call.shape("input1"))
    amounts = (0, 0, 0, 1) if rank > 3 or call.style is Style.LONG else (0, 1, 2, 3)
    call.give("padding", [call.rng.pick(*amounts) for _ in range(2 * rank)])


@recipe("RESHAPE", "RESHAPE_BLOCK_SCALED")
def _reshape(call: RandomCall) -> None:
    _block_size(call)
    unit = _units(call, 1)[0]
    left = math.prod(call.shape(call.operator.inputs[0].name)) // unit
    sizes = [1] * call.rng.randint(0 if left == unit == 1 else 1, _LARGEST_RANK)
    for factor in (2, 2, 2, 2, 3, 3, 5, 7):
        if left % factor == 0:
            sizes[call.rng.randrange(len(sizes))] *= factor
            left //= factor
    if sizes:
        sizes[call.rng.randrange(len(sizes))] *= left
        sizes[-1] *= unit
    call.give("shape", np.array(sizes, np.int64))


@recipe("REVERSE")
def _reverse(call: RandomCall) -> None:
    if call.dtype("in_out_t") is DType.SHAPE and call.attrs["axis"]:
        raise Unfit  # a shape value has only axis 0


@recipe("SLICE")
def _slice(call: RandomCall) -> None:
    shape, starts, sizes = call.shape("input1"), [], []
    for length, unit in zip(shape, _units(call, len(shape)), strict=True):
        first = call.rng.pick(0, call.rng.randrange(length // unit))
        left = length // unit - first
        starts.append(unit * first)
        sizes.append(unit * call.rng.pick(left, call.rng.randint(1, left)))
    call.give("start", starts)
    call.give("size", sizes)


@recipe("TILE")
def _tile(call: RandomCall) -> None:
    rank = len(call.shape("input1"))
    counts = (1, 1, 1, 2) if rank > 3 or call.style is Style.LONG else (1, 2, 3)
    call.give("multiples", [call.rng.pick(*counts) for _ in range(rank)])


@recipe("TRANSPOSE")
def _transpose(call: RandomCall) -> None:
    axes = range(len(call.shape("input1")))
    moving = len(axes) - call.has_blocks
    call.give("perms", (*call.rng.sample(axes[:moving], moving), *axes[moving:]))


@recipe("GATHER", "ROW_GATHER", "ROW_GATHER_BLOCK_SCALED")
def _gather(call: RandomCall) -> None:
    _block_size(call)
    if not call.operator.inputs[0].dims:
        call.shapes.setdefault(
            "values", (call.size("N"), call.size("K"), _units(call, 1)[0] * call.size("C"))
        )
        call.sizes["N"] = call.shapes["values"][0] if call.shapes["values"] else 1
    rows, count = (call.shape("values")[1:2] or (1,))[0], 1
    if call.operator.name != "GATHER":
        count = call.rng.randint(1, min(rows, 3))
        call.give("row_count", count)
    call.give("indices", call.rng.arrays.integers(0, rows - count + 1, call.shape("indices")))


@recipe("SCATTER")
def _scatter(call: RandomCall) -> None:
    batch, rows, _ = call.shape("values_in")
    count = call.sizes["W"] = min(call.size("W"), rows)
    every_row = np.tile(np.arange(rows), (batch, 1))
    call.give("indices", call.rng.arrays.permuted(every_row, axis=1)[:, :count])


def _block_size(call: RandomCall) -> None:
    if "block_size" in call.attrs:
        call.give("block_size", BLOCK if call.has_blocks else 1)


@recipe("CONCAT_SHAPE")
def _concatenate_shapes(call: RandomCall) -> None:
    call.parts["input"] = [(call.rng.randint(1, 2),) for _ in range(call.rng.randint(1, 3))]


@recipe("SLICE_SHAPE")
def _slice_shape(call: RandomCall) -> None:
    start = call.rng.randrange(call.size("L"))
    call.give("start", start)
    call.give("size", call.rng.randint(1, call.size("L") - start))


@recipe("ASSERT_EQUAL_SHAPE")
def _assert_equal(call: RandomCall) -> Example:
    """It has no result, so the graph passes a tensor on as well."""
    sizes = [call.rng.randint(1, 4) for _ in range(call.rng.randint(1, 4))]
    may_differ = call.attrs["allow_broadcast"]
    call.give("input1", sizes)
    call.give("input2", [call.rng.pick(size, 1 if may_differ else size) for size in sizes])
    call.add_operator()
    declared = TensorType(DType.BOOL, tuple(sizes))
    x = call.operand(declared, call.data(declared), is_input=True)
    return call.example(call.builder.add("IDENTITY", [x], name="result-0"))
