"""Building a block from the nodes of other graphs, and of some nodes between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosakit.ir.graph import Block, Constant, Graph, Node, Tensor, unused_name
from tosakit.ir.types import Shape, TensorType
from tosakit.numerics.dtypes import DType
from tosakit.ops import operator_named
from tosakit.transform.builder import Builder


class Splicer(Builder):
    """Nothing is checked as it is added, so that `check` finds the faults of a payload."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = "t"
        """What the next tensors are named after."""

    def declare(self, declared: TensorType, name: str | None = None, **fields: Any) -> Tensor:
        return super().declare(declared, name or self.stem, **fields)

    def reserve(self, name: str) -> None:
        """Keep a name for `fill`."""
        self.declare(TensorType(DType.BOOL, ()), name)

    def fill(self, name: str, x: Tensor) -> Tensor:
        self._tensors[name] = Tensor(name, x.type)
        self.node("IDENTITY", [x], [self._tensors[name]])
        return self._tensors[name]

    def variable(self, declared: TensorType, name: str, start: Constant) -> Tensor:
        tensor = self.declare(declared, name, data=start)
        self._tensors[tensor.name] = replace(tensor, variable=tensor.name)
        return self._tensors[tensor.name]

    def apply(self, op: str, x: Tensor, *others: Tensor, **attrs: Any) -> Tensor:
        """An operator whose result has the type of `x`."""
        return self.add(op, [x, *others], x.type, **attrs)

    def like(self, x: Tensor, values: ArrayLike) -> Tensor:
        """A constant to combine with `x`."""
        return self.const(np.array(values, ndmin=x.type.rank), x.type.dtype)

    def multiply(self, x: Tensor, values: ArrayLike) -> Tensor:
        return self.apply("MUL", x, self.like(x, values), self.const([0], DType.INT8))

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.type.dtype is dtype else self.add("CAST", [x], replace(x.type, dtype=dtype))

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if shape == x.type.shape:
            return x
        if (values := self.value(x)) is not None:
            return self.const(values.reshape(shape), x.type.dtype)
        return self.add("RESHAPE", [x, self.shape(shape)], replace(x.type, shape=shape))

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        if list(axes) == sorted(axes):
            return x
        if (values := self.value(x)) is not None:
            return self.const(values.transpose(axes), x.type.dtype)
        moved = replace(x.type, shape=tuple(x.type.shape[axis] for axis in axes))
        return self.add("TRANSPOSE", [x], moved, perms=tuple(axes))

    def splice(self, graph: Graph, inputs: Sequence[Tensor], owner: str) -> list[Tensor]:
        """Add all of a graph, which reads `inputs`. Its tensors keep the names that are free."""
        self.version = max(self.version, graph.version)
        main, *called = graph.blocks.values()
        names = {name: x.name for name, x in zip(main.inputs, inputs, strict=True)}
        for name, tensor in _owned(main.tensors, owner).items():
            if name not in names or tensor.variable:
                own = self.declare(tensor.type, name, data=tensor.data, variable=tensor.variable)
                if name in names:
                    self.node("IDENTITY", [self._tensors[names[name]]], [own])
                names[name] = own.name
        blocks = {each.name: unused_name(f"{owner}/{each.name}", self.blocks) for each in called}
        for node in main.nodes:
            sources, targets = (
                tuple(names.get(name, f"{owner}/{name}") for name in side)
                for side in (node.inputs, node.outputs)
            )
            self._nodes.append(
                replace(self._moved(node, blocks, owner), inputs=sources, outputs=targets)
            )
        for block in called:
            name, tensors = blocks[block.name], _owned(block.tensors, owner)
            nodes = tuple(self._moved(node, blocks, owner) for node in block.nodes)
            self.blocks[name] = Block(name, nodes, tensors, block.inputs, block.outputs)
        return [self._tensors[names[name]] for name in main.outputs]

    def _moved(self, node: Node, blocks: Mapping[str, str], owner: str) -> Node:
        operator = operator_named(node.op, self.version)
        calls = {
            key: blocks.get(node.attrs[key], f"{owner}/{node.attrs[key]}")
            for key in (operator.subgraphs if operator else ())
            if key in node.attrs
        }
        origin = replace(node.origin, place=f"{node.origin.place} of {owner}")
        return replace(node, attrs={**node.attrs, **calls}, origin=origin)


def _owned(tensors: Mapping[str, Tensor], owner: str) -> dict[str, Tensor]:
    """Two delegates share no variable, whatever they call theirs."""
    return {
        name: replace(each, variable=f"{owner}/{each.variable}") if each.variable else each
        for name, each in tensors.items()
    }
