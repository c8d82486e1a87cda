"""Making graphs in code, with output shapes worked out by the operators' own definitions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import error_for
from tosakit.ir.graph import Block, Constant, Graph, Node, Origin, Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.profiles import NO_LEVEL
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
        self.blocks: dict[str, Block] = {}
        """The blocks that this one's control flow names."""
        self._nodes: list[Node] = []
        self._tensors: dict[str, Tensor] = {}
        self._inputs: list[str] = []

    def declare(self, declared: TensorType, name: str | None = None, **fields: Any) -> Tensor:
        """A tensor under a name that is still free: the one given, if it is."""
        stem = candidate = name or "t"
        number = len(self._tensors)
        while not name or candidate in self._tensors:
            name = candidate = f"{stem}_{number}"
            number += 1
        self._tensors[candidate] = Tensor(candidate, declared, **fields)
        return self._tensors[candidate]

    def input(self, dtype: Output, shape: Iterable[int] = (), name: str | None = None) -> Tensor:
        declared = dtype if isinstance(dtype, TensorType) else TensorType(dtype, tuple(shape))
        tensor = self.declare(declared, name or f"input-{len(self._inputs)}")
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
            types = self._infer(op, inputs, types, attrs)
        named = zip(types, names or [None] * len(types), strict=True)
        tensors = [self.declare(declared, name) for declared, name in named]
        self.node(op, inputs, tensors, **attrs)
        return tensors

    def block(self, outputs: Iterable[Tensor]) -> Block:
        names = tuple(tensor.name for tensor in outputs)
        return Block(self.name, tuple(self._nodes), dict(self._tensors), tuple(self._inputs), names)

    def graph(self, outputs: Iterable[Tensor]) -> Graph:
        return Graph(self.version, {self.name: self.block(outputs), **self.blocks})

    def _node(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> Node:
        origin = self.origin or Origin(op, f"#{len(self._nodes)} in {self.name!r}")
        frozen = {key: tuple(it) if isinstance(it, list) else it for key, it in attrs.items()}
        sources, targets = (tuple(each.name for each in side) for side in (inputs, outputs))
        return Node(op, sources, targets, frozen, origin)

    def _infer(
        self, op: str, inputs: Sequence[Tensor], types: list[TensorType], attrs: dict[str, Any]
    ) -> list[TensorType]:
        operator = operator_named(op, self.version)
        if operator is None:
            raise ValueError(f"TOSA {self.version} has no operator {op}")
        node = self._node(op, inputs, [Tensor("output", each) for each in types], attrs)
        input_types = [tensor.type for tensor in inputs]
        call = Call(operator, node, self.version, input_types, types, self._value, self.blocks)
        verdict = judge(call, NO_LEVEL, open_shapes=True)
        if verdict.findings:
            raise error_for(verdict.problems(call))
        if verdict.shapes is None:
            raise ValueError(f"the shape of this {op} is not known yet; give its whole type")
        shaped = zip(types, verdict.shapes, strict=True)
        return [replace(each, shape=shape, ranked=True) for each, shape in shaped]

    def _value(self, name: str) -> Array | None:
        tensor = self._tensors[name]
        return tensor.data.array if tensor.data and not tensor.variable else None


def _unshaped(dtype: DType) -> TensorType:
    return TensorType(dtype, (), ranked=False)
