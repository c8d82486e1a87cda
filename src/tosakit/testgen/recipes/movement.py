"""Operators that move elements, and those of shape values."""

import math

import numpy as np

from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.dtypes import DType
from tosakit.testgen.example import Example
from tosakit.testgen.sketch import BLOCK, Sketch, Style, recipe

_LARGEST_RANK = 6


def _units(s: Sketch, rank: int) -> Shape:
    """The steps in which each axis can be cut."""
    return (*[1] * (rank - 1), BLOCK if s.has_blocks else 1)


@recipe("CONCAT")
def _concatenate(s: Sketch) -> None:
    shape, axis = s.free_shape(1), s.attrs["axis"]
    unit = _units(s, len(shape))[axis]
    sizes = [shape[axis] if s.style is Style.SAME_INPUT else unit * s.dice.randint(1, 3)] * 3
    others = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    s.parts["input1"] = [shape, *others[: s.dice.pick(0, 1, 1, 2, 3)]]


@recipe("PAD")
def _pad(s: Sketch) -> None:
    rank = len(s.shape("input1"))
    amounts = (0, 0, 0, 1) if rank > 3 or s.style is Style.LONG else (0, 1, 2, 3)
    s.give("padding", [s.dice.pick(*amounts) for _ in range(2 * rank)])


@recipe("RESHAPE", "RESHAPE_BLOCK_SCALED")
def _reshape(s: Sketch) -> None:
    _block_size(s)
    unit = _units(s, 1)[0]
    left = math.prod(s.shape(s.operator.inputs[0].name)) // unit
    sizes = [1] * s.dice.randint(0 if left == unit == 1 else 1, _LARGEST_RANK)
    for factor in (2, 2, 2, 2, 3, 3, 5, 7):
        if left % factor == 0:
            sizes[s.dice.randrange(len(sizes))] *= factor
            left //= factor
    if sizes:
        sizes[s.dice.randrange(len(sizes))] *= left
        sizes[-1] *= unit
    s.give("shape", np.array(sizes, np.int64))


@recipe("SLICE")
def _slice(s: Sketch) -> None:
    shape, starts, sizes = s.shape("input1"), [], []
    for length, unit in zip(shape, _units(s, len(shape)), strict=True):
        first = s.dice.pick(0, s.dice.randrange(length // unit))
        left = length // unit - first
        starts.append(unit * first)
        sizes.append(unit * s.dice.pick(left, s.dice.randint(1, left)))
    s.give("start", starts)
    s.give("size", sizes)


@recipe("TILE")
def _tile(s: Sketch) -> None:
    rank = len(s.shape("input1"))
    counts = (1, 1, 1, 2) if rank > 3 or s.style is Style.LONG else (1, 2, 3)
    s.give("multiples", [s.dice.pick(*counts) for _ in range(rank)])


@recipe("TRANSPOSE")
def _transpose(s: Sketch) -> None:
    axes = range(len(s.shape("input1")))
    moving = len(axes) - s.has_blocks
    s.give("perms", (*s.dice.sample(axes[:moving], moving), *axes[moving:]))


@recipe("GATHER", "ROW_GATHER", "ROW_GATHER_BLOCK_SCALED")
def _gather(s: Sketch) -> None:
    _block_size(s)
    if not s.operator.inputs[0].dims:
        s.shapes.setdefault("values", (s.size("N"), s.size("K"), _units(s, 1)[0] * s.size("C")))
        s.sizes["N"] = s.shapes["values"][0] if s.shapes["values"] else 1
    rows, count = (s.shape("values")[1:2] or (1,))[0], 1
    if s.operator.name != "GATHER":
        count = s.dice.randint(1, min(rows, 3))
        s.give("row_count", count)
    s.give("indices", s.dice.arrays.integers(0, rows - count + 1, s.shape("indices")))


@recipe("SCATTER")
def _scatter(s: Sketch) -> None:
    batch, rows, _ = s.shape("values_in")
    count = s.sizes["W"] = min(s.size("W"), rows)
    every_row = np.tile(np.arange(rows), (batch, 1))
    s.give("indices", s.dice.arrays.permuted(every_row, axis=1)[:, :count])


def _block_size(s: Sketch) -> None:
    if "block_size" in s.attrs:
        s.give("block_size", BLOCK if s.has_blocks else 1)


@recipe("CONCAT_SHAPE")
def _concatenate_shapes(s: Sketch) -> None:
    s.parts["input"] = [(s.dice.randint(1, 2),) for _ in range(s.dice.randint(1, 3))]


@recipe("SLICE_SHAPE")
def _slice_shape(s: Sketch) -> None:
    start = s.dice.randrange(s.size("L"))
    s.give("start", start)
    s.give("size", s.dice.randint(1, s.size("L") - start))


@recipe("ASSERT_EQUAL_SHAPE")
def _assert_equal(s: Sketch) -> Example:
    """It has no result, so the graph passes a tensor on as well."""
    sizes = [s.dice.randint(1, 4) for _ in range(s.dice.randint(1, 4))]
    may_differ = s.attrs["allow_broadcast"]
    s.give("input1", sizes)
    s.give("input2", [s.dice.pick(size, 1 if may_differ else size) for size in sizes])
    s.add_operator()
    declared = TensorType(DType.BOOL, tuple(sizes))
    x = s.operand(declared, s.data(declared), is_input=True)
    return s.example(s.builder.add("IDENTITY", [x], name="result-0"))
