"""Arithmetic on indices and sizes: walks through strided memory, and cutting axes into blocks."""

import math
from collections.abc import Iterable, Sequence

from tosakit.kernels.dsl import Code, Index

Dims = tuple[tuple[int, int], ...]
"""The size and stride of each of several nested loops, outermost first."""


def merge(dims: Iterable[tuple[int, int]]) -> Dims:
    """The same walk through memory in as few dimensions as possible."""
    merged: list[tuple[int, int]] = []
    for size, stride in dims:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = merged[-1][0] * size, stride
        elif size != 1:
            merged.append((size, stride))
    return tuple(merged)


def unravel(index: Index, sizes: Sequence[int]) -> list[Index]:
    """The coordinates of the `index`th element of an array of these sizes."""
    coordinates: list[Index] = []
    total = inner = math.prod(sizes)
    for size in sizes:
        is_outermost = inner == total
        inner //= size
        if size == 1:
            coordinates.append(0)
        else:
            coordinates.append(index // inner if is_outermost else index // inner % size)
    return coordinates


def locate(index: Index, dims: Dims) -> Index:
    """The offset of the `index`th step of a walk through `dims`."""
    coordinates = unravel(index, [size for size, _ in dims])
    return sum(at * stride for at, (_, stride) in zip(coordinates, dims, strict=True) if stride)


def block_start(code: Code, index: Index, block: int, size: int) -> Index:
    """Where a block starts. The last one moves back to end with the axis, so none is partial."""
    return index * block if size % block == 0 else code.minimum(index * block, size - block)


def blocks(size: int, block: int) -> int:
    """How many blocks cover `size`."""
    return -(-size // block)


def round_up(size: int, multiple: int) -> int:
    return blocks(size, multiple) * multiple


def even_block(size: int, most: int) -> int:
    """The smallest block that covers `size` in as few as one of `most` does."""
    return blocks(size, blocks(size, max(most, 1)))


def floor_power_of_two(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def pieces(count: int, widest: int) -> list[tuple[int, int]]:
    """The start and lanes of vectors that cover `count` elements exactly, widest first."""
    result, start = [], 0
    while start < count:
        lanes = floor_power_of_two(min(widest, count - start))
        result.append((start, lanes))
        start += lanes
    return result
