"""Cutting some of a graph's operators out, as a graph of their own."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node
from tosakit.numerics.dtypes import DType
from tosakit.ops import operator_named
from tosakit.validate.structure import operations, schedule


class Cutter:
    """Makes graphs of some of the operators of a checked graph's entry block."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._main = graph, graph.main
        self._positions = {node: place for place, node in enumerate(operations(graph.main))}
        self.stateful = {
            name for node in self._positions if self._has_state(node) for name in node.outputs
        }
        """The results that depend on variables, and so cannot be worked out on their own."""

    def ancestors(self, names: Iterable[str], given: Container[str] = ()) -> list[Node]:
        """The operators, in order, that lead from the `given` tensors and the inputs to these."""
        pending, found = list(names), set[Node]()
        while pending:
            name = pending.pop()
            node = self._main.producers.get(name)
            if node and node in self._positions and node not in found and name not in self.stateful:
                found.add(node)
                pending += (
                    each for each in node.inputs if each not in given or self._is_shape(each)
                )
        return sorted(found, key=self._positions.__getitem__)

    def needs(self, nodes: Sequence[Node], outputs: Iterable[str] = ()) -> list[str]:
        """The tensors that a graph of these operators must be fed."""
        made = {name for node in nodes for name in node.outputs}
        read = dict.fromkeys([*(name for node in nodes for name in node.inputs), *outputs])
        return [
            name
            for name in read
            if name not in made
            and not self._constant(name)
            and not self._main.tensors[name].variable
        ]

    def loose_ends(self, nodes: Sequence[Node]) -> list[str]:
        """The results of these operators that others read, or none does, or that are outputs."""
        inside = set(nodes)
        read_inside = {name for node in nodes for name in node.inputs}
        read_outside = {
            name for node in self._positions if node not in inside for name in node.inputs
        }

        def is_loose(name: str) -> bool:
            if self._main.tensors[name].variable:
                return False
            is_wanted = name in read_outside or name not in read_inside
            return name in self._main.outputs or (is_wanted and not self._is_shape(name))

        return [name for node in nodes for name in node.outputs if is_loose(name)]

    def cut(self, nodes: Sequence[Node], outputs: Sequence[str]) -> Graph:
        """The graph of these operators, whose inputs are what it `needs`."""
        inputs = self.needs(nodes, outputs)
        used = dict.fromkeys([*(n for node in nodes for n in node.inputs + node.outputs), *outputs])
        constants = filter(None, map(self._constant, used))
        tensors = {name: self._main.tensors[name] for name in used}
        main = Block(self._main.name, (*constants, *nodes), tensors, tuple(inputs), tuple(outputs))
        blocks = {next(iter(self._graph.blocks)): main, **dict(self._callees(nodes))}
        return replace(self._graph, blocks=blocks)

    def _constant(self, name: str) -> Node | None:
        node = self._main.producers.get(name)
        return node if node and node.op in CONSTANT_OPERATORS else None

    def _is_shape(self, name: str) -> bool:
        return self._main.tensors[name].type.dtype is DType.SHAPE

    def _callees(self, nodes: Iterable[Node]) -> Iterator[tuple[str, Block]]:
        for node in nodes:
            operator = operator_named(node.op, self._graph.version)
            for attribute in operator.subgraphs if operator else ():
                block = self._graph.blocks[node.attrs[attribute]]
                yield node.attrs[attribute], block
                yield from self._callees(block.nodes)

    def _has_state(self, node: Node) -> bool:
        if not self._graph.variables:
            return False
        tensors = [self._main.tensors[name] for name in node.inputs + node.outputs]
        tensors += (each for _, block in self._callees([node]) for each in block.tensors.values())
        return any(tensor.variable for tensor in tensors)


def without_unread(block: Block, removable: Container[str]) -> Block:
    """Drop the nodes of the `removable` operators whose results nothing reads."""
    variables = (name for name, tensor in block.tensors.items() if tensor.variable)
    used = {*block.inputs, *block.outputs, *variables}
    nodes = []
    for node in reversed(schedule(block)):
        if node.op not in removable or not used.isdisjoint(node.outputs):
            used.update(node.inputs, node.outputs)
            nodes.append(node)
    tensors = {name: tensor for name, tensor in block.tensors.items() if name in used}
    return replace(block, nodes=tuple(reversed(nodes)), tensors=tensors)
