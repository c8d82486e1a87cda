"""Nodes with MLIR's attributes, as those of one version of TOSA."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tosakit.errors import Diagnostic, Kind
from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.syntax import DialectAttribute, ValueType, as_text
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Tensor
from tosakit.numerics.dtypes import UNSIGNED, DType
from tosakit.numerics.floats import round_to
from tosakit.ops import operator_named
from tosakit.ops.definition import DEFINITIONS, Attribute, Operator, Trait
from tosakit.transform.rewriter import reinterpreted
from tosakit.validate.signature import ATTRIBUTE
from tosakit.versions import Version

_CHOICES = {spelt: choice for choice, spelt in dialect.ENUMERATORS.items()}
_WANTED = {
    bool: "true or false",
    int: "an integer of 32 bits",
    float: "a number of the input's type",
    tuple: "a list of integers of 32 bits",
    DType: "an element type",
}
_BLIND_TO_SIGN = Trait.MOVES_DATA | Trait.OPAQUE | Trait.SHAPE_ARITHMETIC
_ALSO_BLIND = ("CONST", "CONCAT", "PAD", "GATHER", "SCATTER", "SELECT", "EQUAL")
_INT32 = range(-(1 << 31), 1 << 31)


def in_version(graph: Graph, version: Version, drops_constants: bool) -> Graph:
    """With `drops_constants`, those that nothing reads any longer are left out."""
    problems = list(graph.problems)
    blocks = {}
    for key, block in graph.blocks.items():
        adapter = _NodeAdapter(block, version, problems)
        block = replace(block, nodes=tuple(map(adapter.adapted, block.nodes)))
        if version < Version.V1_0:
            block = replace(block, tensors={k: _typed(x) for k, x in block.tensors.items()})
        blocks[key] = _without_unread(block) if drops_constants else block
    return replace(graph, version=version, blocks=blocks, problems=tuple(dict.fromkeys(problems)))


def unknown_attributes(graph: Graph) -> Iterator[str]:
    """A notice for each name that an operator has in no version. LLVM ignores those too."""
    nodes = (node for block in graph.blocks.values() for node in block.nodes)
    firsts: dict[tuple[str, str], Node] = {}
    for node in nodes:
        if node.op in DEFINITIONS and node.op not in CONSTANT_OPERATORS:
            for name in node.attrs:
                firsts.setdefault((node.op, name), node)
    for (op, name), node in firsts.items():
        known = (each.name for operator in DEFINITIONS[op] for each in operator.attributes)
        if "." not in name and name not in known:  # with a dot, it is some dialect's own
            operator, place = node.origin.operator, node.origin.place
            yield f"ignored {name!r} at {place}, as {operator} has no such attribute"


def attribute_problem(node: Node, message: str) -> Diagnostic:
    return node.problem(ATTRIBUTE.kind, ATTRIBUTE.id, message)


class _NodeAdapter:
    def __init__(self, block: Block, version: Version, problems: list[Diagnostic]) -> None:
        self._block = block
        self._version = version
        self._problems = problems
        sources = ((name, tensor.source) for name, tensor in block.tensors.items())
        self._unsigned = {name for name, source in sources if source and source.is_unsigned}

    def adapted(self, node: Node) -> Node:
        operator = operator_named(node.op, self._version)
        if operator is None:
            return replace(node, attrs={})
        given = node.attrs
        if self._unsigned and not self._unsigned.isdisjoint(node.inputs + node.outputs):
            signs = self._signs(node, operator)
            given = {**signs, **given} if node.op == "RESCALE" else {**given, **signs}  # as in LLVM
        attrs = self._attributes(node, operator, given) if operator.attributes else {}
        inputs = node.inputs
        if self._version < Version.V1_0 and len(inputs) == len(operator.inputs):
            inputs = self._folded(node, operator, attrs)
        return Node(node.op, inputs, node.outputs, attrs, node.origin)

    def _signs(self, node: Node, operator: Operator) -> dict[str, bool]:
        """The flags that unsigned types imply. Any other arithmetic would take them as signed."""
        sides = {"input_unsigned": node.inputs, "output_unsigned": node.outputs}
        flags = {flag: True for flag, names in sides.items() if self._unsigned & {*names[:1]}}
        first = self._first(node)
        is_exact_cast = node.op == "CAST" and not (first and first.type.dtype.is_float)
        is_blind = operator.traits & _BLIND_TO_SIGN or node.op in _ALSO_BLIND
        if not (is_blind or is_exact_cast or node.op == "RESCALE"):
            message = "it has an unsigned operand or result, but TOSA's arithmetic is signed"
            self._problems.append(MlirRule.UNSIGNED.about(node, message))
        return flags

    def _first(self, node: Node) -> Tensor | None:
        return self._block.tensors.get(node.inputs[0]) if node.inputs else None

    def _attributes(
        self, node: Node, operator: Operator, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        attrs, version = {}, self._version
        for definition in operator.attributes:
            name, raw = definition.name, given.get(definition.name)
            if raw is None or version > definition.until:
                continue
            value = _value(raw, definition, self._first(node) if definition.kind is float else None)
            if value is None:
                wanted = " or ".join(map(str, definition.choices)) or _WANTED.get(definition.kind)
                self._problems.append(attribute_problem(node, f"{name} must be {wanted or 'text'}"))
            elif version >= definition.since:
                attrs[name] = value
            elif value != definition.default and not _is_implied(raw):
                message = f"{name} is new in TOSA {definition.since}, but this is {version}"
                self._problems.append(node.problem(Kind.INVALID, "attribute-version", message))
        return attrs

    def _folded(self, node: Node, operator: Operator, attrs: dict[str, Any]) -> tuple[str, ...]:
        """The inputs that are operands in an old version. The others go into `attrs`."""
        inputs = []
        for operand, name in zip(operator.inputs, node.inputs, strict=True):
            if self._version >= operand.attribute_before:
                inputs.append(name)
                continue
            values = self._block.constant(name)
            is_number = operand.dims == "1"
            if values is None or values.dtype.names or (is_number and values.size != 1):
                message = f"{operand.name} is an attribute in TOSA {self._version}"
                self._problems.append(MlirRule.OPERAND.about(node, f"{message}, but no constant"))
                continue
            is_real = operand.name == "pad_const" and values.dtype.kind not in "biu"
            if attrs.get(operand.name.replace("_zp", "_unsigned")) is True:
                values = values.view(f"u{values.itemsize}")
            elif not is_real and values.dtype.kind not in "biu" and values.any():
                self._problems.append(attribute_problem(node, f"{operand.name} must be integers"))
                continue
            numbers = values.astype(float if is_real else int).ravel().tolist()
            attrs[operand.name] = numbers[0] if is_number else tuple(numbers)
        return tuple(inputs)


def _is_implied(raw: object) -> bool:
    """An accumulator that the file did not state has no text."""
    return isinstance(raw, ValueType) and not raw.text


def _value(raw: Any, definition: Attribute, first: Tensor | None) -> Any:
    """None unless it is of the attribute's kind."""
    kind = definition.kind
    if definition.choices:
        words = raw.body.split() if isinstance(raw, DialectAttribute) else [as_text(raw) or ""]
        choice = _CHOICES.get(words[-1], words[-1]) if words else None
        return choice if choice in definition.choices else None
    if kind is str:
        return raw if isinstance(raw, str) else as_text(raw)
    if kind is tuple:
        is_sound = isinstance(raw, list) and all(type(x) is int and x in _INT32 for x in raw)
        return tuple(raw) if is_sound else None
    if kind is DType:
        is_element = isinstance(raw, ValueType) and raw.is_element and raw.tensor
        return raw.tensor.dtype if is_element else None
    if kind is float:
        return _element(raw, first.type.dtype) if first else raw
    if kind is int:
        return raw if type(raw) is int and raw in _INT32 else None
    return raw if isinstance(raw, kind) else None


def _element(raw: object, dtype: DType) -> float | int | None:
    if not dtype.is_float:
        low, high = dtype.limits
        return raw if isinstance(raw, int) and low <= raw <= high else None
    if not isinstance(raw, float):
        return None
    rounded = float(round_to(np.array(raw), dtype))
    return raw if math.isnan(rounded) else rounded


def _typed(tensor: Tensor) -> Tensor:
    """Before 1.0, TOSA had unsigned types of its own."""
    if tensor.source and tensor.source.is_unsigned:
        return reinterpreted(tensor, replace(tensor.type, dtype=UNSIGNED[tensor.type.dtype]))
    return tensor


def _without_unread(block: Block) -> Block:
    read = {*block.outputs, *(name for node in block.nodes for name in node.inputs)}
    unread = {
        name
        for node in block.nodes
        for name in node.outputs
        if node.op in CONSTANT_OPERATORS and len(node.outputs) == 1 and name not in read
    }
    nodes = tuple(node for node in block.nodes if unread.isdisjoint(node.outputs))
    tensors = {name: tensor for name, tensor in block.tensors.items() if name not in unread}
    return replace(block, nodes=nodes, tensors=tensors)
