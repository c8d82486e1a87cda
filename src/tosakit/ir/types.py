"""The type of a tensor."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosakit.numerics.dtypes import DTYPES, DType

Shape = tuple[int, ...]

DYNAMIC = -1
"""A dimension that is known only once the inputs are."""


@dataclass(frozen=True, slots=True)
class BlockScale:
    """One scale shared by each run of `size` elements along the last axis (TOSA 1.1)."""

    dtype: DType
    size: int = 32


@dataclass(frozen=True, slots=True)
class TensorType:
    """An element type and a shape. A shape value is a vector of `DType.SHAPE`."""

    dtype: DType
    shape: Shape
    scale: BlockScale | None = None
    ranked: bool = True

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return self.ranked and DYNAMIC not in self.shape

    @property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of this tensor's arrays.

        A block-scaled tensor is a record array with the fields `value` and `scale`, the scale
        repeated for each element of its block, so that it moves like any other tensor.
        """
        if self.scale is None:
            return self.dtype.numpy
        return np.dtype([("value", self.dtype.numpy), ("scale", self.scale.dtype.numpy)])

    @property
    def element(self) -> str:
        """The element type as messages and type rows name it: `int8`, `bs32-fp8ue8m0-fp4e2m1`."""
        if self.scale is None:
            return self.dtype.label
        return f"bs{self.scale.size}-{self.scale.dtype}-{self.dtype}"

    def admits_shape(self, shape: Shape) -> bool:
        """Whether `shape` is this one, perhaps with its dynamic dimensions filled in."""
        if not self.ranked or shape == self.shape:
            return True
        sizes = zip(self.shape, shape, strict=False)
        return len(shape) == self.rank and all(mine in (DYNAMIC, its) for mine, its in sizes)

    def __str__(self) -> str:
        return f"{self.element}{format_shape(self.shape) if self.ranked else '[*]'}"


def type_named(element: str, shape: Shape = ()) -> TensorType:
    """The type whose elements a type row calls `int8` or `bs32-fp8ue8m0-fp4e2m1`."""
    *scaling, value = element.split("-")
    scale = BlockScale(DTYPES[scaling[1]], int(scaling[0][2:])) if scaling else None
    return TensorType(DTYPES[value], shape, scale)


def format_shape(shape: Iterable[int]) -> str:
    """A shape as messages show it: `[1,?,?,3]`."""
    return f"[{','.join('?' if size == DYNAMIC else str(size) for size in shape)}]"
