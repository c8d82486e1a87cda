"""The values that a user holds, and the block that each belongs to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tosakit.errors import malformed
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Tensor
from tosakit.ir.types import Shape
from tosakit.transform.builder import Builder
from tosakit.transform.cutting import without_unread


@dataclass(frozen=True, eq=False, repr=False)
class GraphValue:
    """A tensor of a graph that is being built: an input, a constant, a variable or a result."""

    tensor: Tensor
    scope: "Scope"

    @property
    def shape(self) -> Shape:
        return self.tensor.type.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.type.numpy

    def __repr__(self) -> str:
        return f"<GraphValue {self.tensor.name!r}: {self.tensor.type}>"

    # Python's own answers to these would quietly become constants of the graph.
    def __bool__(self) -> bool:
        raise malformed("argument", f"{self!r} has no value until a run; use cond_if or select")

    def __eq__(self, other: object) -> bool:
        raise malformed("argument", f"{self!r} has no value until a run; use equal, or `is`")

    __hash__ = object.__hash__


@dataclass(eq=False)
class Scope:
    """A block that is being built. TOSA's blocks see only their inputs; a function sees more."""

    builder: Builder
    parent: "Scope | None" = None
    captured: list[GraphValue] = field(default_factory=list)
    """The results of enclosing blocks that it reads, and so must be given."""
    _copies: dict[GraphValue, Tensor] = field(default_factory=dict)

    def local(self, value: GraphValue) -> Tensor:
        """The tensor that stands for a value in this block."""
        if value.scope is self:
            return value.tensor
        if value not in self._copies:
            if not self._is_within(value.scope):
                fault = "belongs to another builder, or to a branch or loop that has ended"
                raise malformed("argument", f"{value.tensor.name!r} {fault}")
            self._copies[value] = self._copy(value)
        return self._copies[value]

    def read(self, value: GraphValue) -> Tensor:
        """The same, but for a variable it is the value that the variable has now."""
        tensor = self.local(value)
        return self._identity(tensor) if tensor.variable else tensor

    def block(self, outputs: Iterable[GraphValue], more_inputs: Sequence[GraphValue] = ()) -> Block:
        """The block so far. Each output is a tensor of its own, which an operator computes."""
        inputs = [self.local(value).name for value in more_inputs]
        results: list[Tensor] = []
        for tensor in map(self.read, outputs):
            is_own = self.builder.is_result(tensor) and tensor not in results
            results.append(tensor if is_own else self._identity(tensor))
        block = self.builder.block(results)
        block = replace(block, inputs=(*block.inputs, *inputs))
        return without_unread(block, (*CONSTANT_OPERATORS, "IDENTITY"))

    def _is_within(self, outer: "Scope") -> bool:
        return self.parent is not None and (self.parent is outer or self.parent._is_within(outer))

    def _copy(self, value: GraphValue) -> Tensor:
        tensor = value.tensor
        if tensor.variable:
            return self.builder.declare(tensor.type, tensor.name, variable=tensor.variable)
        if (known := value.scope.builder.value(tensor)) is not None:
            return self.builder.const(known, tensor.type, tensor.name)
        self.captured.append(value)
        return self.builder.declare(tensor.type, tensor.name)

    def _identity(self, tensor: Tensor) -> Tensor:
        return self.builder.add_checked("IDENTITY", [tensor], [tensor.type])[0]
