"""A graph with variables as one without, which takes their values and gives their new ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tosakit.ir.graph import Block, Graph, Node, Tensor, unused_name
from tosakit.ops import operator_named
from tosakit.ops.definition import Trait
from tosakit.validate.structure import schedule


class StatelessGraph(NamedTuple):
    graph: Graph
    """Its own inputs and outputs come first."""
    inputs: Mapping[str, str]
    """The input that takes each variable."""
    outputs: Mapping[str, str]
    """The output that gives each variable that may be written."""
    names: Mapping[str, str]
    """For the other tensors of the entry block, their names in the original graph."""


def can_lose_variables(graph: Graph) -> bool:
    """A loop's condition has no outputs through which to pass a variable that it writes."""
    threading = _Threading(graph)
    nodes = (node for block in graph.blocks.values() for node in block.nodes)
    conditions = (node.attrs["cond_graph"] for node in nodes if node.op == "WHILE_LOOP")
    return not any(map(threading.written_by, conditions))


def without_variables(graph: Graph) -> StatelessGraph:
    """For a checked graph that `can_lose_variables`."""
    threading, main = _Threading(graph), graph.main
    written = [name for name in graph.variables if name in threading.written_by(main.name)]
    block, names = threading.threaded(main, main.name, written)
    inputs = dict(zip(graph.variables, block.inputs[len(main.inputs) :], strict=True))
    outputs = dict(zip(written, block.outputs[len(main.outputs) :], strict=True))
    stateless = replace(graph, blocks={main.name: block, **threading.blocks})
    return StatelessGraph(stateless, inputs, outputs, names)


class _Threading:
    """Every block takes every variable, and all but conditions give them back."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.blocks: dict[str, Block] = {}
        self._written: dict[str, set[str]] = {}

    def written_by(self, name: str) -> set[str]:
        if name not in self._written:
            block = self._graph.blocks[name]
            tensors = (x for n in block.nodes if n.op != "VARIABLE" for x in n.outputs)
            own = (block.tensors[each].variable for each in (*block.inputs, *tensors))
            called = (each for node in block.nodes for each in self._callees(node).values())
            self._written[name] = set(filter(None, own)).union(*map(self.written_by, called))
        return self._written[name]

    def threaded(self, block: Block, name: str, given: list[str]) -> tuple[Block, dict[str, str]]:
        """The block with more outputs for the variables `given`, and its tensors' old names."""
        variables = self._graph.variables
        tensors = {key: each for key, each in block.tensors.items() if not each.variable}
        names = {key: key for key in tensors}
        current: dict[str, str] = {}

        def fresh(variable: str) -> str:
            tensor = unused_name(f"{variable}@{len(tensors)}", tensors)
            tensors[tensor] = Tensor(tensor, variables[variable].type)
            return tensor

        def read(tensor: str) -> str:
            variable = block.tensors[tensor].variable
            return current[variable] if variable else tensor

        def write(tensor: str) -> str:
            if not (variable := block.tensors[tensor].variable):
                return tensor
            current[variable] = new = fresh(variable)
            tensors[new], names[new] = (
                replace(tensors[new], data=block.tensors[tensor].data),
                tensor,
            )
            return new

        current.update({each: fresh(each) for each in variables})
        state = tuple(current.values())
        inputs, nodes = (*map(write, block.inputs), *state), []
        for node in schedule(block):
            if node.op == "VARIABLE":
                continue
            sources, results, attrs = tuple(map(read, node.inputs)), {}, dict(node.attrs)
            if callees := self._callees(node):
                sources += tuple(current.values())
                results = {each: fresh(each) for each in variables}
                for key, callee in callees.items():
                    attrs[key] = self._called(callee, is_condition=key == "cond_graph")
                    current.update({each: results[each] for each in self.written_by(callee)})
            targets = (*map(write, node.outputs), *results.values())
            op = "IDENTITY" if Trait.VARIABLE in self._traits(node) else node.op
            nodes.append(Node(op, sources, targets, attrs, node.origin))
        outputs = (*map(read, block.outputs), *(current[each] for each in given))
        return Block(name, tuple(nodes), tensors, inputs, outputs), names

    def _called(self, name: str, is_condition: bool) -> str:
        new = f"{self._graph.main.name}/{'test' if is_condition else 'call'}/{name}"
        if new not in self.blocks:
            given = [] if is_condition else list(self._graph.variables)
            self.blocks[new] = self.threaded(self._graph.blocks[name], new, given)[0]
        return new

    def _callees(self, node: Node) -> dict[str, str]:
        operator = operator_named(node.op, self._graph.version)
        return {key: node.attrs[key] for key in operator.subgraphs} if operator else {}

    def _traits(self, node: Node) -> Trait:
        operator = operator_named(node.op, self._graph.version)
        return operator.traits if operator else Trait.NONE
