"""Graphs, blocks, nodes and tensors.

A graph holds what its file said, right or wrong: `validate` judges it. Passes build new graphs and
never change the one they were given.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tosakit.errors import Diagnostic, Kind, malformed
from tosakit.ir.source import SourceTensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array
from tosakit.versions import Stamp, Version

CONSTANT_OPERATORS = ("CONST", "CONST_SHAPE")


def unused_name(name: str, taken: Container[str]) -> str:
    """`name`, with a number after it if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


class Constant:
    """A tensor's data, decoded on first use: a view of the file's bytes where the type allows."""

    def __init__(self, decode: Callable[[], Array]) -> None:
        self._decode = decode

    @classmethod
    def of(cls, array: Array) -> "Constant":
        return cls(array.view)  # unlike a lambda, it can be pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant.of, (self.array,)

    @cached_property
    def array(self) -> Array:
        """The data, read-only, in the tensor's shape and natural dtype."""
        array = self._decode().view()
        array.flags.writeable = False
        return array


@dataclass(frozen=True, slots=True)
class Tensor:
    """A named value of a block."""

    name: str
    type: TensorType
    data: Constant | None = None
    """The value of a CONST or CONST_SHAPE, or a variable's initial value."""
    variable: str | None = None
    """For a variable, the name under which its state is kept."""
    source: SourceTensor | None = None


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a node came from. Passes keep it, so that messages name what the user wrote."""

    operator: str
    place: str
    """Such as `#3 in 'main'`."""
    location: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One use of an operator.

    Attributes carry the newest specification's name for the argument, in every version, also where
    that argument later became an operand (`input_zp`, `padding`, `pad_const`, `shape`, `A_zp`).
    Their values are numbers, booleans, tuples of numbers, strings (names and enumerators such as
    `PROPAGATE`), `DType`s or bytes. One that the file leaves unset or UNKNOWN is absent.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any]
    origin: Origin

    def problem(self, kind: Kind, rule: str, message: str, tensor: str | None = None) -> Diagnostic:
        """A diagnostic about this node."""
        origin = self.origin
        tensor = tensor or next(iter(self.outputs), None)
        return Diagnostic(
            kind, rule, message, None, origin.operator, origin.place, tensor, origin.location
        )


@dataclass(frozen=True, eq=False)
class Block:
    """Nodes, in the file's order, with the tensors and shape values that they name."""

    name: str
    nodes: tuple[Node, ...]
    tensors: Mapping[str, Tensor]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @cached_property
    def producers(self) -> Mapping[str, Node]:
        """The node that writes each tensor."""
        return {name: node for node in self.nodes for name in node.outputs}

    @cached_property
    def is_static(self) -> bool:
        """Whether every tensor's shape is known."""
        return all(tensor.type.is_static for tensor in self.tensors.values())

    def constant(self, name: str) -> Array | None:
        """The tensor's value if a CONST or CONST_SHAPE writes it."""
        producer = self.producers.get(name)
        if producer is None or producer.op not in CONSTANT_OPERATORS:
            return None
        tensor = self.tensors.get(name)  # an invalid graph may not declare it
        return tensor.data.array if tensor and tensor.data is not None else None


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A TOSA graph of any version."""

    version: Version
    """The version whose signatures the nodes follow."""
    blocks: Mapping[str, Block]
    """The entry block, then those that COND_IF and WHILE_LOOP name."""
    source: str | None = None
    """The file's name, for messages."""
    stamp: Stamp | None = None
    """The version number that the file states, if it states one."""
    upgraded_from: Version | None = None
    problems: tuple[Diagnostic, ...] = ()
    """Faults that decoding met and a graph cannot hold, such as a name declared twice."""
    notices: tuple[str, ...] = ()
    """What the user should know about how the file was read, a line each."""

    @cached_property
    def main(self) -> Block:
        return next(iter(self.blocks.values()))

    @property
    def written_version(self) -> Version:
        """The version that the graph was written in, whose REQUIREs apply when it runs."""
        return self.upgraded_from or self.version

    @cached_property
    def variables(self) -> Mapping[str, Tensor]:
        """Each variable's declaration: of several, the one with an initial value."""
        declared: dict[str, Tensor] = {}
        for block in self.blocks.values():
            for tensor in block.tensors.values():
                if tensor.variable and (tensor.data or tensor.variable not in declared):
                    declared[tensor.variable] = tensor
        return declared

    def variable_named(self, name: str) -> Tensor:
        """The declaration of a variable, by its own name or its tensor's."""
        by_tensor = {tensor.name: tensor for tensor in self.variables.values()}
        if tensor := self.variables.get(name) or by_tensor.get(name):
            return tensor
        known = ", ".join(map(repr, self.variables)) or "none"
        message = f"{name!r} is not a variable of the graph; its variables are {known}"
        raise malformed("variable-name", message, file=self.source)

    def __repr__(self) -> str:
        return f"<Graph {self.source or ''} TOSA {self.version}, {len(self.main.nodes)} operators>"
