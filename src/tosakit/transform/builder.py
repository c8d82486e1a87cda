"""Making graphs in code, with output shapes worked out by the operators' own definitions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import Kind, error_for
from tosakit.ir.graph import Block, Constant, Graph, Node, Origin, Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.definition import Operator
from tosakit.ops.folding import fold
from tosakit.ops.profiles import NO_LEVEL
from tosakit.ops.rules import Violation
from tosakit.validate.analysis import OPERATOR, absence
from tosakit.validate.calls import judge
from tosakit.versions import Version

Output = DType | TensorType
"""An element type, whose shape is worked out, or a whole type, which is taken as it is."""


class Builder:
    """Collects the nodes of one block. Tensors are their own handles."""

    def __init__(self, version: Version = Version.V1_0, name: str = "main") -> None:
        self.version = version
        self.name = name
        self.origin: Origin | None = None
        """If set, where the nodes that are added next came from."""
        self.location: str | None = None
        """Otherwise, the place in a program that their origins record."""
        self.blocks: dict[str, Block] = {}
        """The blocks that this one's control flow names."""
        self._nodes: list[Node] = []
        self._tensors: dict[str, Tensor] = {}
        self._inputs: list[str] = []
        self._results: set[str] = set()
        self._folded: dict[str, Array] = {}

    def has_tensor(self, name: str) -> bool:
        return name in self._tensors

    def is_result(self, tensor: Tensor) -> bool:
        """Whether an operator computes it."""
        return tensor.name in self._results

    def value(self, tensor: Tensor) -> Array | None:
        """The tensor's value, if it is a constant or a shape that follows from constants."""
        if tensor.data and not tensor.variable:
            return tensor.data.array
        return self._folded.get(tensor.name)

    def operator(self, op: str) -> Operator:
        if operator := operator_named(op, self.version):
            return operator
        message = absence(op, self.version)
        raise error_for([self._node(op, (), (), {}).problem(OPERATOR.kind, OPERATOR.id, message)])

    def declare(self, declared: TensorType, name: str | None = None, **fields: Any) -> Tensor:
        """A tensor under a name that is still free: the one given, if it is."""
        stem = candidate = name or "t"
        number = len(self._tensors)
        while not name or candidate in self._tensors:
            name = candidate = f"{stem}_{number}"
            number += 1
        self._tensors[candidate] = Tensor(candidate, declared, **fields)
        return self._tensors[candidate]

    def input(
        self, dtype: Output, shape: Iterable[int] = (), name: str | None = None, **fields: Any
    ) -> Tensor:
        declared = dtype if isinstance(dtype, TensorType) else TensorType(dtype, tuple(shape))
        tensor = self.declare(declared, name or f"input-{len(self._inputs)}", **fields)
        self._inputs.append(tensor.name)
        return tensor

    def const(self, values: ArrayLike, dtype: Output, name: str | None = None) -> Tensor:
        array = np.asarray(values).astype(dtype.numpy, order="C", copy=False)
        declared = dtype if isinstance(dtype, TensorType) else TensorType(dtype, array.shape)
        tensor = self.declare(declared, name, data=Constant.of(array))
        has_own_operator = declared.dtype is DType.SHAPE and self.version >= Version.V0_90
        self.node("CONST_SHAPE" if has_own_operator else "CONST", [], [tensor])
        return tensor

    def shape(self, values: Iterable[int]) -> Tensor:
        return self.const(list(values), DType.SHAPE)

    def node(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], /, **attrs: Any
    ) -> None:
        """Add a node between declared tensors, right or wrong."""
        self._nodes.append(self._node(op, inputs, outputs, attrs))
        self._results.update(each.name for each in outputs if not each.data)

    def add(
        self,
        op: str,
        inputs: Sequence[Tensor],
        output: Output | None = None,
        /,
        name: str | None = None,
        **attrs: Any,
    ) -> Tensor:
        """Add a node with one output, by default of the first input's element type."""
        return self.add_many(op, inputs, [output or inputs[0].type.dtype], [name], **attrs)[0]

    def add_many(
        self,
        op: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Output],
        names: Sequence[str | None] | None = None,
        /,
        **attrs: Any,
    ) -> list[Tensor]:
        """Add a node. If it has to work out a shape, it raises for a node that breaks a rule."""
        types = [each if isinstance(each, TensorType) else _unshaped(each) for each in outputs]
        if any(isinstance(each, DType) for each in outputs):
            return self.add_checked(op, inputs, types, names, **attrs)
        return self._add(op, inputs, types, names, attrs)

    def add_checked(
        self,
        op: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[TensorType],
        names: Sequence[str | None] | None = None,
        /,
        **attrs: Any,
    ) -> list[Tensor]:
        """Add a node, with the shapes of its outputs worked out. Raises if it breaks a rule."""
        call = self._checked(op, inputs, outputs, attrs)
        values = None
        if all(each.dtype is DType.SHAPE for each in outputs):  # later shapes depend on them
            try:
                values = fold(call)
            except Violation as violation:
                rule = violation.rule
                raise error_for([call.node.problem(rule.kind, rule.id, str(violation))]) from None
        tensors = self._add(op, inputs, call.outputs, names, attrs)
        self._folded.update(zip((each.name for each in tensors), values or (), strict=False))
        return tensors

    def check(self, op: str, output: TensorType, *inputs: Tensor) -> None:
        """Raise if such a node would break a rule."""
        self._checked(op, inputs, [output], {})

    def block(self, outputs: Iterable[Tensor]) -> Block:
        names = tuple(tensor.name for tensor in outputs)
        return Block(self.name, tuple(self._nodes), dict(self._tensors), tuple(self._inputs), names)

    def graph(self, outputs: Iterable[Tensor]) -> Graph:
        return Graph(self.version, {self.name: self.block(outputs), **self.blocks})

    def _node(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> Node:
        origin = self.origin or Origin(op, f"#{len(self._nodes)} in {self.name!r}", self.location)
        frozen = {key: tuple(it) if isinstance(it, list) else it for key, it in attrs.items()}
        sources, targets = (tuple(each.name for each in side) for side in (inputs, outputs))
        return Node(op, sources, targets, frozen, origin)

    def _add(
        self,
        op: str,
        inputs: Sequence[Tensor],
        types: Sequence[TensorType],
        names: Sequence[str | None] | None,
        attrs: dict[str, Any],
    ) -> list[Tensor]:
        named = zip(types, names or [None] * len(types), strict=True)
        tensors = [self.declare(declared, name) for declared, name in named]
        self.node(op, inputs, tensors, **attrs)
        return tensors

    def _checked(
        self, op: str, inputs: Sequence[Tensor], types: Sequence[TensorType], attrs: dict[str, Any]
    ) -> Call:
        """The call, with the shapes that its outputs must have."""
        node = self._node(op, inputs, [Tensor("output", each) for each in types], attrs)
        known = {tensor.name: self.value(tensor) for tensor in inputs}
        operands = [tensor.type for tensor in inputs]
        call = Call(self.operator(op), node, self.version, operands, types, known.get, self.blocks)
        verdict = judge(call, NO_LEVEL, open_shapes=True)
        if verdict.findings:
            raise error_for(verdict.problems(call))
        if verdict.shapes is None:
            message = "the shape of its output depends on an operand that is not a constant"
            raise error_for([node.problem(Kind.UNSUPPORTED, "dynamic-shape", message)])
        shaped = zip(types, verdict.shapes, strict=True)
        call.outputs = [replace(each, shape=shape, ranked=True) for each, shape in shaped]
        return call


def _unshaped(dtype: DType) -> TensorType:
    return TensorType(dtype, (), ranked=False)
