"""An ONNX model as plain data: sorted, without dead nodes, and with its tensors as arrays."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from tosakit.errors import Diagnostic, Kind, UnusableError, malformed, unsupported
from tosakit.importing.refusals import node_problem
from tosakit.ir.graph import Origin
from tosakit.numerics.dtypes import Array
from tosakit.onnx.parsing import Parsed
from tosakit.onnx.tensors import ExternalData, element_type, read_sparse_tensor, read_tensor
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import FLOAT32

NOT_A_TENSOR = np.dtype(np.void)
"""The dtype of a port that is a sequence, a map or a sparse tensor."""

Opsets = Mapping[str, int]
"""The version of each domain. The standard domain is the empty string."""


@dataclass(frozen=True, slots=True)
class OnnxAttribute:
    proto: AttributeProto
    value: Any
    """A number, string, tuple, array or `Body`; None if it refers to a function's attribute."""


@dataclass(frozen=True, slots=True, eq=False)
class OnnxNode:
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, OnnxAttribute]
    origin: Origin
    domain: str = ""
    overload: str = ""

    @property
    def operator(self) -> str:
        return _qualified(self.domain, self.op_type)

    @property
    def bodies(self) -> list["Body"]:
        return [each.value for each in self.attributes.values() if isinstance(each.value, Body)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs read from around them."""
        captured = (name for body in self.bodies for name in body.free_names)
        return [*filter(None, self.inputs), *captured]

    @property
    def tensor(self) -> str | None:
        """The output that messages name."""
        return next(filter(None, self.outputs), None)

    def problem(self, kind: Kind, message: str) -> Diagnostic:
        return node_problem("onnx", self.origin, self.tensor, kind, message)


@dataclass(frozen=True, eq=False)
class Body:
    """A graph or a function."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[OnnxNode, ...]
    constants: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def readers(self) -> Counter[str]:
        """How often each name is read."""
        return Counter([*self.outputs, *(name for node in self.nodes for name in node.reads)])

    @cached_property
    def free_names(self) -> list[str]:
        """The names that it reads and does not define."""
        written = (name for node in self.nodes for name in node.outputs)
        defined = {*self.inputs, *self.constants, *written}
        return [name for name in self.readers if name not in defined]

    @cached_property
    def _producers(self) -> dict[str, int]:
        return {name: at for at, node in enumerate(self.nodes) for name in node.outputs if name}

    def between(self, known: Container[str], wanted: Iterable[str]) -> list[OnnxNode]:
        """The nodes that lead to some tensors, if others are known."""
        places, pending = set(), list(wanted)
        while pending:
            at = None if (name := pending.pop()) in known else self._producers.get(name)
            if at is not None and at not in places:
                places.add(at)
                pending += self.nodes[at].reads
        return [self.nodes[at] for at in sorted(places)]


@dataclass(frozen=True, slots=True)
class OnnxFunction:
    body: Body
    opsets: Opsets
    defaults: Mapping[str, OnnxAttribute]


@dataclass(frozen=True, slots=True)
class OnnxModel:
    main: Body
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    opsets: Opsets
    functions: Mapping[tuple[str, str, str], OnnxFunction]
    """By domain, name and overload."""
    data_files: tuple[Path, ...]
    """Those of its external data."""


def read_model(parsed: Parsed, source: str | None) -> OnnxModel:
    proto, graph, reader = parsed.proto, parsed.proto.graph, Reader(ExternalData(source))
    if not graph.output:
        lack = "its graph has no outputs" if proto.HasField("graph") else "it has no graph"
        raise malformed("onnx-model", f"{lack}; the file may be truncated, or not a model")
    opsets = _opsets(proto.opset_import)
    _require_known_opset(opsets)
    main = reader.graph(graph, parsed.weights)
    if main.free_names:
        listed = ", ".join(map(repr, main.free_names))
        raise malformed(
            "onnx-model", f"it reads {listed}, which no input, initializer or node gives"
        )
    if len(set(main.inputs)) < len(main.inputs):
        raise malformed("onnx-model", "two of its inputs have the same name")
    asked = {name for x in main.nodes if x.operator == "OptionalHasElement" for name in x.inputs}
    optional = asked & {x.name for x in graph.input if x.type.HasField("optional_type")}
    optional |= main.constants.keys()
    inputs = tuple(_port(each, _text(each.name) in optional) for each in graph.input)
    outputs = tuple({port.name: port for port in map(_output_port, graph.output)}.values())
    functions = {
        (_domain(each.domain), _text(each.name), _text(each.overload)): reader.function(
            each, opsets
        )
        for each in proto.functions
    }
    return OnnxModel(main, inputs, outputs, opsets, functions, tuple(reader.external.files))


def _require_known_opset(opsets: Opsets) -> None:
    if not opsets:
        raise malformed("onnx-model", "it has no opset_import; the file may be truncated")
    version, newest = opsets.get("", 0), onnx.defs.onnx_opset_version()
    if version > newest:
        known = f"the installed onnx package ends at {newest}"
        raise unsupported("onnx-opset", f"the model's opset is {version}, but {known}")


def _text(name: str | bytes) -> str:
    """protobuf gives bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _qualified(domain: str, op_type: str) -> str:
    return f"{domain}::{op_type}" if domain else op_type


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _port(info: onnx.ValueInfoProto, optional: bool = False) -> TensorInfo:
    name, declared = _text(info.name), info.type.tensor_type
    if (content := info.type.optional_type.elem_type).HasField("tensor_type"):
        return _port(onnx.ValueInfoProto(name=name, type=content), optional)
    if info.type.WhichOneof("value") not in ("tensor_type", None):
        return TensorInfo(name, None, NOT_A_TENSOR)
    try:
        dtype = element_type(declared.elem_type)
    except Malformed as error:
        raise malformed("onnx-model", f"the type of {name!r}: {error}", tensor=name) from None
    shape = tuple(map(_dimension, declared.shape.dim)) if declared.HasField("shape") else None
    return TensorInfo(name, shape, dtype, optional=optional)


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return _text(dim.dim_param) or None


def _output_port(info: onnx.ValueInfoProto) -> TensorInfo:
    """An output need not declare its type. Lowering settles it."""
    is_tensor = info.type.WhichOneof("value") in ("tensor_type", None)
    if is_tensor and not info.type.tensor_type.elem_type:
        return TensorInfo(_text(info.name), None, FLOAT32)
    return _port(info)


@dataclass(frozen=True, slots=True)
class Reader:
    """Turns protos into plain data."""

    external: ExternalData = field(default_factory=ExternalData)

    def graph(self, graph: onnx.GraphProto, weights: Sequence[memoryview | None] = ()) -> Body:
        constants = {
            _text(tensor.name): read_tensor(tensor, self.external, raw)
            for tensor, raw in zip_longest(graph.initializer, weights)
        }
        for sparse in graph.sparse_initializer:
            constants[_text(sparse.values.name)] = read_sparse_tensor(sparse, self.external)
        inputs, outputs = (
            tuple(_text(x.name) for x in side) for side in (graph.input, graph.output)
        )
        nodes = self._nodes(graph.node, _text(graph.name))
        return Body(inputs, outputs, _needed(nodes, outputs, {*inputs, *constants}), constants)

    def function(self, function: onnx.FunctionProto, opsets: Opsets) -> OnnxFunction:
        inputs, outputs = (tuple(map(_text, side)) for side in (function.input, function.output))
        nodes = _needed(self._nodes(function.node, _text(function.name)), outputs, set(inputs))
        defaults = {_text(each.name): self.attribute(each) for each in function.attribute_proto}
        return OnnxFunction(
            Body(inputs, outputs, nodes), {**opsets, **_opsets(function.opset_import)}, defaults
        )

    def attribute(self, proto: AttributeProto) -> OnnxAttribute:
        if proto.ref_attr_name:
            return OnnxAttribute(proto, None)
        if proto.type == AttributeProto.GRAPH:
            return OnnxAttribute(proto, self.graph(proto.g))
        if proto.type == AttributeProto.TENSOR:
            return OnnxAttribute(proto, read_tensor(proto.t, self.external))
        if proto.type == AttributeProto.SPARSE_TENSOR:
            return OnnxAttribute(proto, read_sparse_tensor(proto.sparse_tensor, self.external))
        value = helper.get_attribute_value(proto)
        if isinstance(value, list):
            return OnnxAttribute(
                proto, tuple(_text(x) if isinstance(x, bytes) else x for x in value)
            )
        return OnnxAttribute(proto, _text(value) if isinstance(value, bytes) else value)

    def _nodes(self, protos: Iterable[onnx.NodeProto], scope: str) -> Iterator[OnnxNode]:
        for number, proto in enumerate(protos):
            op_type, domain = _text(proto.op_type), _domain(proto.domain)
            operator = _qualified(domain, op_type)
            yield OnnxNode(
                op_type,
                tuple(map(_text, proto.input)),
                tuple(map(_text, proto.output)),
                {_text(each.name): self.attribute(each) for each in proto.attribute},
                Origin(operator, f"#{number} in {scope!r}", _text(proto.name) or None),
                domain,
                _text(proto.overload),
            )


def _needed(
    nodes: Iterable[OnnxNode], outputs: Sequence[str], given: set[str]
) -> tuple[OnnxNode, ...]:
    """The nodes that the outputs depend on, in the file's order as far as that can run."""
    producers: dict[str, OnnxNode] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in given:
                raise UnusableError(node.problem(Kind.MALFORMED, f"{name!r} is defined twice"))
            producers[name] = node
    live = set(_after_operands(producers, outputs))
    return tuple(_after_operands(producers, [name for name, x in producers.items() if x in live]))


def _after_operands(producers: Mapping[str, OnnxNode], names: Iterable[str]) -> Iterator[OnnxNode]:
    is_done: dict[OnnxNode, bool] = {}
    stack: list[tuple[OnnxNode | None, Iterator[str]]] = [(None, iter(names))]
    while stack:
        reader, pending = stack[-1]
        name = next(pending, None)
        if name is None:
            stack.pop()
            if reader:
                is_done[reader] = True
                yield reader
        elif (node := producers.get(name)) and node not in is_done:
            is_done[node] = False
            stack.append((node, iter(node.reads)))
        elif node and not is_done[node]:
            raise UnusableError(node.problem(Kind.MALFORMED, f"{name!r} depends on itself"))
