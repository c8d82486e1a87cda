"""What a text says, whichever form its operations take.

An attribute's value is a boolean, a number, bytes (a string, a symbol or a bare enumerator), a
list, a dict, or one of the classes here. The parser shares equal ones, so none may be changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tosakit.ir.types import TensorType


@dataclass(frozen=True, slots=True)
class ValueType:
    text: str = field(compare=False)
    tensor: TensorType | None = None
    """With signless integers. None for a type that TOSA does not have."""
    is_element: bool = False
    """Such as `f32`, which is not `tensor<f32>`."""
    is_unsigned: bool = False
    scale: float | None = None
    zero_point: int | None = None
    block_scales: str = field(default="", compare=False)
    """A block-scaled constant lists its scales in its type."""

    @property
    def is_tosa(self) -> bool:
        """Whether a value of TOSA can have it."""
        return self.tensor is not None and not self.is_element


class FunctionType(NamedTuple):
    inputs: tuple[ValueType, ...]
    results: tuple[ValueType, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Elements:
    """A tensor's data, not yet decoded."""

    keyword: str
    """Such as `dense` or `dense_resource`."""
    body: str
    type: ValueType


class DialectAttribute(NamedTuple):
    """Such as `#tosa.nan_mode<IGNORE>`."""

    name: str
    body: str


class Region(NamedTuple):
    """Its first block. Only the branches of other dialects lead to further ones."""

    arguments: Sequence[tuple[str, ValueType]]
    operations: Sequence["Operation"]


@dataclass(slots=True, eq=False)
class Operation:
    name: str
    place: str
    results: Sequence[str] = ()
    """Without the `%`. The second of `%1:2` is `1#1`, and the first is `1`."""
    operands: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    regions: Sequence[Region] = ()
    type: FunctionType | None = None
    """None for a custom form of another dialect, which only that dialect can parse."""
    location: str | None = None


@dataclass(slots=True, eq=False)
class Chunk:
    """The part of a file between two `// -----` lines, which shares nothing with the others."""

    operations: list[Operation] = field(default_factory=list)
    aliases: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, str] = field(default_factory=dict)


def as_text(value: object) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else None
