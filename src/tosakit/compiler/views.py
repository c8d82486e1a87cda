"""Buffers, and the strided views through which TRANSPOSE, RESHAPE and SLICE cost nothing."""

import ctypes
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tosakit.ir.extents import Sizes, is_tracing, same, shape_at, typical, value_of
from tosakit.ir.types import Shape
from tosakit.kernels.indexing import merge
from tosakit.kernels.types import Type
from tosakit.numerics.dtypes import Array
from tosakit.numerics.sharing import held_once

ALIGNMENT = 64


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory that is written once in a run, or is constant."""

    type: Type
    size: int
    data: Array | None = None
    """A constant's elements, contiguous."""
    copies: dict[Hashable, "View"] = field(default_factory=dict)
    """Constants made from this one, by how they were made, so that its readers can share them."""

    @property
    def bytes(self) -> int:
        return self.size * self.type.bytes


class View(NamedTuple):
    """A tensor within a buffer. The offset and the strides count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape) -> "View":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(buffer, shape, strides)

    @classmethod
    def new(cls, type: Type, shape: Shape) -> "View":
        return cls.whole(Buffer(type, math.prod(shape)), shape)

    @classmethod
    def constant(cls, data: Array, type: Type) -> "View":
        """A view of an array's bytes, whose elements must be as wide as `type`."""
        flat = np.ascontiguousarray(data).reshape(-1).view(type.numpy)
        return cls.whole(Buffer(type, flat.size, flat), data.shape)

    @classmethod
    def in_place(cls, data: Array, type: Type) -> "View":
        """Like `constant`, but an array that is only transposed is not copied."""
        order = sorted(range(data.ndim), key=lambda axis: -data.strides[axis])
        if not data.transpose(order).flags.c_contiguous:
            return cls.constant(data, type)
        back = sorted(range(data.ndim), key=order.__getitem__)
        return cls.constant(data.transpose(order), type).permute(back)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its buffer, in order."""
        walk = merge(zip(self.shape, self.strides, strict=True))
        return same(self.size, self.buffer.size) and [by for _, by in walk] in ([], [1])

    @property
    def memory_order(self) -> list[int]:
        """The axes, from the longest stride to the shortest. Those that do not move stay put."""
        order = list(range(len(self.shape)))
        moving = [axis for axis in order if self.shape[axis] > 1 and self.strides[axis]]
        by_stride = sorted(moving, key=lambda axis: -typical(self.strides[axis]))
        for place, axis in zip(moving, by_stride, strict=True):
            order[place] = axis
        return order

    def shared_copy(self, recipe: Hashable, make: Callable[[], "View"]) -> "View":
        """What `make` gives for this view of a constant. It is made once for each `recipe`."""
        key = self.shape, self.strides, self.offset, recipe
        if key not in self.buffer.copies:
            copy = self.buffer.copies[key] = make()
            if copy.buffer.data is not None and is_tracing():  # another plan may have made it
                copy.buffer.data = held_once(copy.buffer.data)
        return self.buffer.copies[key]

    def permute(self, order: Sequence[int]) -> "View":
        shape = tuple(self.shape[axis] for axis in order)
        return View(self.buffer, shape, tuple(self.strides[axis] for axis in order), self.offset)

    def slice(self, start: Sequence[int], shape: Shape, steps: Shape | None = None) -> "View":
        offset = self.offset + sum(at * by for at, by in zip(start, self.strides, strict=True))
        strides = self.strides
        if steps:
            strides = tuple(stride * step for stride, step in zip(strides, steps, strict=True))
        return View(self.buffer, shape, strides, offset)

    def along(self, axis: int, start: int, size: int, step: int = 1) -> "View":
        """A slice of one axis."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = size, strides[axis] * step
        return View(self.buffer, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> "View":
        """The view repeated as NumPy would, along new leading axes and axes of size 1."""
        own = (0 if size == 1 else by for size, by in zip(self.shape, self.strides, strict=True))
        leading = [0] * (len(shape) - len(self.shape))
        return View(self.buffer, shape, (*leading, *own), self.offset)

    def reshape(self, shape: Shape) -> "View":
        """The same elements in another shape. Raises `NeedsCopy` if no strides can give that."""
        dims = list(merge(zip(self.shape, self.strides, strict=True)))
        strides: list[int] = []
        left, stride = 1, 0
        for size in reversed(shape):
            if same(left, 1) and dims and not same(size, 1):
                left, stride = dims.pop()
            if dims and not same(left % size, 0):  # the outermost run takes whatever is left
                raise NeedsCopy
            strides.append(0 if same(size, 1) else stride)
            left, stride = left // size, stride * size
        return View(self.buffer, shape, tuple(reversed(strides)), self.offset)

    def array(self, memory: Array | None = None) -> Array:
        """The elements, in `memory` that holds the buffer or else in a constant's data."""
        memory = self.buffer.data if memory is None else memory
        width = self.buffer.type.bytes
        strides = tuple(stride * width for stride in self.strides)
        return np.ndarray(self.shape, self.buffer.type.numpy, memory, self.offset * width, strides)

    def at(self, sizes: Sizes) -> "View":
        """Without extents."""
        shape, strides = shape_at(self.shape, sizes), shape_at(self.strides, sizes)
        return View(self.buffer, shape, strides, value_of(self.offset, sizes))

    def distinct(self) -> Array:
        """A constant's elements, with size 1 on each axis along which they only repeat."""
        shape = tuple(size if by else 1 for size, by in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape).array()


class NeedsCopy(Exception):
    """A view cannot take a shape without moving its elements."""


def address_of(array: Array) -> int:
    try:  # three times as quick as asking NumPy, which counts in the run of a small network
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):  # it is read-only, empty, or of a type that is NumPy's alone
        return array.ctypes.data


def aligned_bytes(count: int) -> Array:
    """Zeroed memory that starts on a cache line."""
    memory = np.zeros(count + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + count]
