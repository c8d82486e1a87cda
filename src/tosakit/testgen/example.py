"""A graph with data for its inputs, and the edits that violators and the shrinker make to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tosakit.ir.graph import Constant, Graph, Node, Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.ops.profiles import NO_LEVEL
from tosakit.validate.calls import judge
from tosakit.validate.structure import operations


@dataclass(frozen=True, eq=False)
class Example:
    """A static TOSA graph and its inputs. An edit gives a new one, which need not be valid."""

    graph: Graph
    inputs: Mapping[str, Array]

    @classmethod
    def fed(cls, graph: Graph, values: Mapping[str, Array]) -> "Example":
        """The graph, with those of `values` that are its inputs."""
        return cls(graph, {name: values[name] for name in graph.main.inputs})

    @cached_property
    def operations(self) -> list[Node]:
        return operations(self.graph.main)

    @cached_property
    def sources(self) -> dict[str, Array]:
        """The data of the inputs and of the constants."""
        main = self.graph.main
        constants = {name: main.constant(name) for name in main.producers}
        return {**self.inputs, **{name: x for name, x in constants.items() if x is not None}}

    @property
    def size(self) -> int:
        """The number of elements in the inputs, constants and outputs."""
        return sum(self.type(name).size for name in {*self.sources, *self.graph.main.outputs})

    def __str__(self) -> str:
        count, size = len(self.operations), self.size
        return f"{count:,} operator{'s' * (count != 1)}, {size:,} element{'s' * (size != 1)}"

    def type(self, name: str) -> TensorType:
        return self.graph.main.tensors[name].type

    def call(self, node: Node) -> Call:
        graph = self.graph
        operator = operator_named(node.op, graph.version)
        assert operator is not None, "only a valid example is edited"
        inputs, outputs = (list(map(self.type, side)) for side in (node.inputs, node.outputs))
        return Call(operator, node, graph.version, inputs, outputs, self.sources.get, graph.blocks)

    def with_main(self, **changes: object) -> "Example":
        """With fields of the entry block replaced. Inputs that it no longer lists are dropped."""
        main = replace(self.graph.main, **changes)  # type: ignore[arg-type]
        graph = replace(
            self.graph, blocks={**self.graph.blocks, next(iter(self.graph.blocks)): main}
        )
        return Example.fed(graph, self.inputs)

    def with_tensors(self, *tensors: Tensor) -> "Example":
        return self.with_main(tensors={**self.graph.main.tensors, **{t.name: t for t in tensors}})

    def with_node(self, old: Node, new: Node) -> "Example":
        nodes = tuple(new if node is old else node for node in self.graph.main.nodes)
        return self.with_main(nodes=nodes)

    def with_data(self, data: Mapping[str, Array]) -> "Example":
        """With other data for some inputs and constants, whose shapes follow it."""
        inputs, tensors = dict(self.inputs), []
        for name, given in data.items():
            tensor, array = self.graph.main.tensors[name], np.array(given, order="C")
            tensor = replace(tensor, type=replace(tensor.type, shape=array.shape))
            if name in inputs:
                inputs[name] = array
            else:
                tensor = replace(tensor, data=Constant.of(array))
            tensors.append(tensor)
        return Example(self.graph, inputs).with_tensors(*tensors)

    def with_inferred_shapes(self) -> "Example":
        """With each result in the shape that its operator gives, where the operator can tell."""
        example = self
        for node in self.operations:
            shapes = judge(example.call(node), NO_LEVEL).shapes or ()
            results = (example.graph.main.tensors[name] for name in node.outputs)
            changed = [
                replace(tensor, type=replace(tensor.type, shape=shape, ranked=True))
                for tensor, shape in zip(results, shapes, strict=False)
                if shape != tensor.type.shape or not tensor.type.ranked
            ]
            if changed:
                example = example.with_tensors(*changed)
        return example
