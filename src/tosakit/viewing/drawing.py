"""A graph's blocks as Model Explorer's graphs. Constants are attributes of their readers."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from tosakit.errors import Diagnostic, printable
from tosakit.ir.graph import Graph
from tosakit.locations import brief
from tosakit.ops import operator_named
from tosakit.runtime.model import Model, TensorInfo
from tosakit.runtime.operators import OperatorInfo, operand_info, operators_of
from tosakit.validate.analysis import analyze

Json = dict[str, Any]

_MOST_VALUES = 16
_LONGEST_LABEL = 48
_SHORT = reprlib.Repr()
_SHORT.maxtuple = _MOST_VALUES
_SEPARATORS = str.maketrans("/;", ".,")
"""Model Explorer splits a namespace at each of these."""


class Drawing:
    """One block."""

    def __init__(
        self, model: Model, graph: Graph, name: str, operators: list[OperatorInfo]
    ) -> None:
        self.name = printable(name)
        self.nodes: list[Json] = []
        self.facts: dict[str, str] = {}
        """What the side panel shows while no node is selected."""
        self._model, self._graph, self._block = model, graph, graph.blocks[name]
        self._outlets: dict[str, tuple[Json, int]] = {}
        self._by_tensor: dict[str, Json] = {}
        self._by_place: dict[tuple[str | None, str | None], Json] = {}
        for each in self._block.inputs:
            self._add_source("input", operand_info(self._block, each))
        for operator, namespace in zip(operators, _namespaces(operators), strict=True):
            self._add_operator(operator, namespace)
        for each in self._block.outputs:
            self._add(f"output {each}", [operand_info(self._block, each)], ())

    def node_of(self, tensor: str) -> Json | None:
        """The node that computes a tensor or reads a constant, by its TOSA or source name."""
        return self._by_tensor.get(tensor)

    def node_with(self, problem: Diagnostic) -> Json | None:
        by_place = self._by_place
        return by_place.get((problem.place, problem.tensor)) or by_place.get((problem.place, None))

    def to_json(self) -> Json:
        return {"id": self.name, "nodes": self.nodes, "groupNodeAttributes": {"": self.facts}}

    def _add_operator(self, operator: OperatorInfo, namespace: str) -> None:
        node, origin = self._add(operator.op, operator.inputs, operator.outputs), operator.origin
        location = origin.location and brief(origin.location)
        facts = {"from": f"{origin.operator} {origin.place}", "location": location}
        node["attrs"][:0] = attributes({**facts, **operator.attributes})
        node["namespace"] = namespace
        definition = operator_named(operator.op, self._graph.version)
        called = [
            operator.attributes.get(it) for it in (definition.subgraphs if definition else ())
        ]
        node["subgraphIds"] = [
            printable(name)
            for name, block in self._graph.blocks.items()
            if called and name in called and block not in (self._block, self._graph.main)
        ]
        for tensor in (None, *(each.name for each in operator.outputs)):
            self._by_place.setdefault((origin.place, tensor), node)

    def _add_source(self, kind: str, tensor: TensorInfo) -> None:
        self._add(f"{kind} {tensor.name}", (), [tensor])

    def _add(self, label: str, inputs: Iterable[TensorInfo], outputs: Iterable[TensorInfo]) -> Json:
        """Edges come only from earlier nodes, so even a graph with a cycle can be laid out."""
        node: Json = {"label": _shortened(label), "namespace": "", "attrs": [], "incomingEdges": []}
        for number, tensor in enumerate(inputs):
            if tensor.data:
                node["attrs"] += attributes({f"input {number}": _constant_text(tensor)})
                self._index(tensor.name, node, replacing=False)
                continue
            if tensor.name not in self._outlets:
                declared = self._block.tensors.get(tensor.name)
                self._add_source("variable" if declared and declared.variable else "unset", tensor)
            source, outlet = self._outlets[tensor.name]
            ends = {"sourceNodeOutputId": str(outlet), "targetNodeInputId": str(number)}
            node["incomingEdges"].append({"sourceNodeId": source["id"], **ends})
        node |= {"id": str(len(self.nodes)), "outputsMetadata": []}
        for number, tensor in enumerate(outputs):
            facts = {
                "tensor_name": tensor.name,
                "tensor_shape": tensor.type_text,
                "scale": tensor.scale,
                "zero_point": tensor.zero_point,
            }
            node["outputsMetadata"].append({"id": str(number), "attrs": attributes(facts)})
            self._outlets[tensor.name] = node, number
            self._index(tensor.name, node, replacing=True)
        self.nodes.append(node)
        return node

    def _index(self, name: str, node: Json, replacing: bool) -> None:
        if replacing or name not in self._by_tensor:
            self._by_tensor[name] = node
        tensor = self._block.tensors.get(name)
        if tensor and (source := self._model.source_of(tensor)):
            self._by_tensor.setdefault(source.name, node)


def draw(model: Model) -> list[Drawing]:
    """The entry block first. The graph need not be valid."""
    graph = analyze(model.graph).graph
    grouped = groupby(operators_of(graph), lambda each: each.block)
    operators = {name: list(listed) for name, listed in grouped}
    return [Drawing(model, graph, name, operators.get(name, [])) for name in graph.blocks]


def attributes(facts: Mapping[str, object]) -> list[Json]:
    return [
        {"key": key, "value": printable(value if isinstance(value, str) else _SHORT.repr(value))}
        for key, value in facts.items()
        if value is not None
    ]


def _source_of(operator: OperatorInfo) -> tuple[str, str]:
    """What its group is called, and what tells groups apart. A TOSA file keeps only locations."""
    origin = operator.origin
    location = origin.location and brief(origin.location)
    if origin.operator == operator.op and location:
        return location, ""
    return f"{origin.operator} {location or origin.place.partition(' in ')[0]}", origin.place


def _namespaces(operators: list[OperatorInfo]) -> Iterator[str]:
    """Each operator's group, if any. A group is one run of them, so no edge leads back into it."""
    uses = Counter[str]()
    for (name, _), run in groupby(operators, _source_of):
        count, label = len(list(run)), _shortened(name.translate(_SEPARATORS))
        uses[label] += count > 1
        numbered = label if uses[label] == 1 else f"{label} ({uses[label]})"
        yield from [numbered if count > 1 else ""] * count


def _constant_text(tensor: TensorInfo) -> str:
    declared = tensor.tosa_type
    is_short = declared and declared.is_static and declared.size <= _MOST_VALUES
    values = tensor.value if is_short else None
    shown = "" if values is None else f" = {' '.join(map(str, values.ravel()))}"
    return f"{tensor.name}: {tensor.type_text}{shown}"


def _shortened(label: str) -> str:
    half, text = _LONGEST_LABEL // 2, printable(label)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 3]}...{text[-half:]}"
