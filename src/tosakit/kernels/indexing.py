"""Arithmetic on indices and sizes: walks through strided memory, and cutting axes into blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from tosakit.ir.extents import Extent, is_fixed, larger, same
from tosakit.kernels.dsl import Code, Index

Dims = tuple[tuple[int, int], ...]
"""The size and stride of each of several nested loops, outermost first."""

_NARROW_LANES = 4


def merge(dims: Iterable[tuple[int, int]]) -> Dims:
    """The same walk through memory in as few dimensions as possible."""
    merged: list[tuple[int, int]] = []
    for size, stride in dims:
        if merged and same(merged[-1][1], size * stride):
            merged[-1] = merged[-1][0] * size, stride
        elif not same(size, 1):
            merged.append((size, stride))
    return tuple(merged)


def unravel(index: Index, sizes: Sequence[int]) -> list[Index]:
    """The coordinates of the `index`th element of an array of these sizes."""
    coordinates: list[Index] = []
    is_outermost = True
    for axis, size in enumerate(sizes):
        if size == 1:
            coordinates.append(0)
        else:
            place = index // math.prod(sizes[axis + 1 :])
            coordinates.append(place if is_outermost else place % size)
            is_outermost = False
    return coordinates


def locate(index: Index, dims: Dims) -> Index:
    """The offset of the `index`th step of a walk through `dims`."""
    coordinates = unravel(index, [size for size, _ in dims])
    return sum(at * stride for at, (_, stride) in zip(coordinates, dims, strict=True) if stride)


def block_start(code: Code, index: Index, block: int, size: int) -> Index:
    """Where a block starts. The last one moves back to end with the axis, so none is partial."""
    divides = block == 1 or (is_fixed(size, block) and size % block == 0)
    return index * block if divides else code.minimum(index * block, size - block)


def blocks(size: int, block: int) -> int:
    """How many blocks cover `size`."""
    is_open = isinstance(block, Extent)  # then the first form has bounds that rule out 0
    return (size - 1) // block + 1 if is_open else (size + (block - 1)) // block


def round_up(size: int, multiple: int) -> int:
    return blocks(size, multiple) * multiple


def even_block(size: int, most: int) -> int:
    """The smallest block that covers `size` in as few as one of `most` does."""
    return blocks(size, blocks(size, larger(most, 1)))


def floor_power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def narrowing(widest: int) -> list[int]:
    """The widths of the vectors for a count that only a run tells, each of which costs code."""
    return [widest, *(lanes for lanes in (_NARROW_LANES, 1) if lanes < widest)]


def widths(code: Code, count: Index, widest: int) -> Iterator[int]:
    """The lanes of the widest vector that `count` elements fill: a branch for each, if need be."""
    if isinstance(count, int):
        yield floor_power_of_two(min(count, widest))
        return
    choices = narrowing(widest)
    for wider, lanes in zip([None, *choices], choices, strict=False):
        suits = code.compare("sle", lanes, count)
        with code.when(suits & code.compare("slt", count, wider) if wider else suits):
            yield lanes


def cover(code: Code, count: Index, widest: int, unroll: int = 1) -> Iterator[tuple[Index, int]]:
    """The start and lanes of vectors that cover `count` elements. The last one may overlap."""
    size = cast(int, count)
    for lanes in widths(code, count, widest):
        for vector in code.range(blocks(size, lanes), unroll=unroll):
            yield block_start(code, vector, lanes, size), lanes


def pieces(count: int, widest: int) -> list[tuple[int, int]]:
    """The start and lanes of vectors that cover `count` elements exactly, widest first."""
    result, start = [], 0
    while start < count:
        lanes = floor_power_of_two(min(widest, count - start))
        result.append((start, lanes))
        start += lanes
    return result
