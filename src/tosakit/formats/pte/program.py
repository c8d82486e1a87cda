"""What a program holds: methods, each a list of calls on a table of values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosakit.ir.types import Shape, format_shape

MOVE = "move"
JUMP = "jump"


@dataclass(frozen=True, slots=True, eq=False)
class ProgramTensor:
    dtype: np.dtype[Any] | None
    """None for a type that TOSA has no use for."""
    shape: Shape
    """As PyTorch shows it. If it is dynamic, the largest that it may be."""
    dim_order: tuple[int, ...]
    """The axes as they lie in memory, the outermost first."""
    is_dynamic: bool
    place: tuple[int, int] | None
    """Its arena and its offset there, if the program plans its memory."""
    data: memoryview | None
    """A constant's bytes, or those that a mutable buffer starts with."""
    name: str
    is_external: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * (self.dtype.itemsize if self.dtype else 1)

    def __str__(self) -> str:
        return f"{self.dtype or 'unknown'}{format_shape(self.shape)}"


ProgramValue = ProgramTensor | bool | int | float | tuple[int, ...] | None
"""A list of integers holds the numbers of other values. Kinds that nothing here reads are None."""


@dataclass(frozen=True, slots=True, eq=False)
class Delegate:
    name: str
    """Such as `forward:0`."""
    backend: str
    payload: memoryview
    options: Mapping[str, memoryview]


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    callee: Delegate | str
    """A string is an operator such as `aten::sort.values`, or `MOVE` or `JUMP`."""
    arguments: tuple[int, ...]
    """The numbers of its inputs among the method's values, and then those of its outputs."""
    place: str


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    name: str
    values: tuple[ProgramValue, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    instructions: tuple[Instruction, ...]
    delegates: tuple[Delegate, ...]
