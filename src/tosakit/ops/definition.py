"""What an operator is: its signature, type rows, rules and meaning, in one place."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cache
from typing import TYPE_CHECKING, Any

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.accuracy import Accuracy
from tosakit.ops.rules import Check
from tosakit.ops.type_rows import TypeTable
from tosakit.versions import NEWEST, OLDEST, Version

if TYPE_CHECKING:
    from tosakit.ops.call import Call

Bounded = tuple[str, str, float]
"""A quantity that levels limit: the field of `Level`, what it is called, and its value."""

DEFINITIONS: dict[str, list["Operator"]] = {}
"""Each operator's definitions. There are several only where a version replaced the operator."""


class Trait(Flag):
    """What kind of operator it is. Code that treats a kind alike asks this, and lists no names."""

    NONE = 0
    ELEMENTWISE = auto()
    """Each result depends only on the elements at its own position."""
    COMPARISON = auto()
    CONVOLUTION = auto()
    """It takes an input, weights, a bias and two zero points. The block-scaled one does not."""
    MATRIX_PRODUCT = auto()
    """It takes two matrices and their zero points."""
    AVERAGE_POOL = auto()
    REDUCTION = auto()
    """It combines the values along one axis, which keeps a size of 1."""
    MOVES_DATA = auto()
    """It only moves the elements of its first input, so each keeps the error that it may have."""
    SHAPE_ARITHMETIC = auto()
    VARIABLE = auto()
    """It declares, reads or writes a variable."""
    OPAQUE = auto()
    """It runs blocks, or a function of the user's."""


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """An input or an output."""

    name: str
    element: str | None
    """A type variable such as `in_t`, an element type such as `bool`, or None for any.
    A list whose members differ has a variable for each, joined by commas."""
    dims: str | None = None
    """Such as `N,H,W,C`. A number is that size; a name is the same size in every input."""
    min_rank: int = 0
    constant: bool = False
    """A compile-time constant, unless the implementation has EXT-DYNAMIC."""
    attribute_before: Version = OLDEST
    """Versions before this one have an attribute of the same name instead."""
    many: bool = False
    """A list of tensors, as long as the other operands leave room for."""


def constant(
    name: str, element: str | None, dims: str = "1", attribute_before: Version = Version.V1_0
) -> Operand:
    """An input that is a compile-time constant, such as a zero point."""
    return Operand(name, element, dims, constant=True, attribute_before=attribute_before)


def shape_value(name: str, length: str, attribute_before: Version = OLDEST) -> Operand:
    """An input of the shape type."""
    return constant(name, "shape", length, attribute_before)


@dataclass(frozen=True, slots=True)
class Attribute:
    """An argument that is part of the node."""

    name: str
    length: int | None = None
    choices: tuple[Any, ...] = ()
    default: Any = None
    """Its value in a file that leaves it out. Without one, it must be there."""
    binds: str | None = None
    """The type variable that it sets."""
    since: Version = OLDEST
    until: Version = NEWEST
    holds: type = int
    """Where nothing above tells. `float` stands for a number of the first input's type."""

    @property
    def kind(self) -> type:
        """The type of its values."""
        if self.choices or self.default is not None:
            return type(self.choices[0] if self.choices else self.default)
        return DType if self.binds else tuple if self.length else self.holds


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator, over the versions in which it is recognisably the same."""

    name: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    types: TypeTable
    infer: Callable[["Call"], Sequence[Shape]]
    """The output shapes. It may count on the signature and on `shape_checks`."""
    compute: Callable[..., Array | Sequence[Array]] | None
    """From the call and its input arrays to the outputs, which the caller rounds or truncates to
    their types. None for an operator that the upgrade always replaces."""
    attributes: tuple[Attribute, ...] = ()
    checks: tuple[Check, ...] = ()
    shape_checks: tuple[Check, ...] = ()
    """The checks without which there is no output shape."""
    bounded: Callable[["Call"], Iterable[Bounded]] = field(default=lambda op: ())
    """What levels limit, besides the ranks, sizes and list lengths of every operator."""
    extensions: Callable[["Call"], Iterable[str]] = field(default=lambda op: ())
    """The extensions that attributes call for."""
    macs: Callable[["Call"], int] | None = None
    """How many multiply-accumulates a call takes."""
    accuracy: Accuracy = field(default_factory=Accuracy)
    """How far from `compute` an implementation may be. By default, not at all."""
    subgraphs: tuple[str, ...] = ()
    """The attributes that name blocks."""
    traits: Trait = Trait.NONE
    since: Version = OLDEST
    until: Version = NEWEST

    def __post_init__(self) -> None:
        DEFINITIONS.setdefault(self.name, []).append(self)

    def __repr__(self) -> str:
        return f"<Operator {self.name} {self.since} to {self.until}>"


@cache
def inputs_in(operator: Operator, version: Version) -> tuple[Operand, ...]:
    """The inputs that are operands, not attributes, in a version."""
    return tuple(each for each in operator.inputs if each.attribute_before <= version)


@cache
def attributes_in(operator: Operator, version: Version) -> tuple[Attribute, ...]:
    """An operator's attributes in a version, without those that later became operands."""
    return tuple(each for each in operator.attributes if each.since <= version <= each.until)


@cache
def assign(operands: tuple[Operand, ...], count: int) -> tuple[Operand, ...] | None:
    """The operand that each of `count` tensors stands for, or None if they cannot fit."""
    spare = count - sum(not each.many for each in operands)
    if spare < 0 or (spare and not any(each.many for each in operands)):
        return None
    return tuple(each for each in operands for _ in range(spare if each.many else 1))
