"""A graph as MLIR text.

Operators take the generic form. Their custom forms change from one release of LLVM to the next,
and each release parses only its own.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tosakit.errors import unsupported
from tosakit.files import StrPath, atomic_write
from tosakit.formats.mlir import dialect, literals
from tosakit.formats.mlir.literals import quoted
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Tensor
from tosakit.ir.types import TensorType
from tosakit.limits import NESTING, OPERATORS
from tosakit.locations import brief
from tosakit.numerics.dtypes import UNSIGNED, DType
from tosakit.numerics.floats import round_to
from tosakit.ops import operator_named
from tosakit.ops.definition import Attribute
from tosakit.validate.structure import schedule
from tosakit.versions import Version

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_$.-]")
_PLAIN_LOCATION = re.compile(r'loc\("[ !#-\[\]-~]*"(?::[0-9]{1,9}:[0-9]{1,9})?\)')
"""Any other is quoted, as a file of another format may hold any text there."""
_COPIES = ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE")


def write(graph: Graph, path: StrPath) -> None:
    """Write a valid graph of TOSA 1.0 or later."""
    if graph.version < Version.V1_0:
        message = f"tosakit writes MLIR for TOSA 1.0 and 1.1, but not {graph.version}"
        raise unsupported("write-version", message, file=path)
    with atomic_write(path) as file:
        file.writelines(piece.encode() for piece in _Printer(graph, None).module())


def to_text(graph: Graph, elide: int | None = None) -> str:
    """Any graph, as it stands. Constants of more than `elide` elements lose their data.

    Text with `elide` is for reading, and has neither locations nor tensors' names in full.

    LLVM takes the text if the graph is valid TOSA 1.0 or later.
    """
    return "".join(_Printer(graph, elide).module())


class _Values:
    """The values that stand for the tensors of one block."""

    def __init__(self, block: Block, indent: str) -> None:
        self.block = block
        self.indent = indent
        self.current: dict[str, str] = {}

    def variable(self, name: str) -> str | None:
        tensor = self.block.tensors.get(name)
        return tensor.variable if tensor else None

    def type(self, name: str) -> str:
        tensor = self.block.tensors.get(name)
        return literals.value_type(tensor.type) if tensor else "none"

    def types(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.type, names))


class _Printer:
    def __init__(self, graph: Graph, elide: int | None) -> None:
        self._graph = graph
        self._elide = elide
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()
        self._callers: list[str] = []
        self._operators = 0
        self._outputs = set(graph.main.outputs)

    def module(self) -> Iterator[str]:
        graph, main = self._graph, self._graph.main
        values = _Values(main, "    ")
        stamp = f"{graph.version}.0{'d' if graph.version is Version.V1_1 else ''}"
        yield f"module attributes {{{dialect.VERSION} = {quoted(stamp)}}} {{\n"
        for name, tensor in graph.variables.items():
            yield from self._variable(name, tensor)
        inputs = (f"{self._define(values, name)}: {_port(values, name)}" for name in main.inputs)
        outputs = (_port(values, name) for name in main.outputs)
        yield f"  func.func @main({', '.join(inputs)}) -> ({', '.join(outputs)}) {{\n"
        yield from self._body(values, "return")
        yield "  }\n}\n"

    def _variable(self, name: str, tensor: Tensor) -> Iterator[str]:
        shape = TensorType(DType.SHAPE, (tensor.type.rank,))
        element = literals.element_type(tensor.type)
        yield f'  "tosa.variable"() {{sym_name = {quoted(name)}, type = {element}, var_shape = '
        yield from literals.dense(np.array(tensor.type.shape, np.int64), shape)
        if tensor.data:
            yield ", initial_value = "
            yield from literals.dense(tensor.data.array, tensor.type, self._elide)
        yield "} : () -> ()\n"

    def _body(self, values: _Values, terminator: str) -> Iterator[str]:
        block = values.block
        # A block is written out for each of its callers.
        self._operators += len(block.nodes)
        OPERATORS.enforce(self._operators, "the number of operators", self._graph.source)
        NESTING.enforce(len(self._callers), "the depth of nested blocks", self._graph.source)
        self._callers.append(block.name)
        yield from self._store(values, block.inputs)
        for node in schedule(block):
            yield from self._node(values, node)
        self._callers.pop()
        yield from self._load(values, block.outputs)
        results = f" {self._uses_of(values, block.outputs)} : {values.types(block.outputs)}"
        yield f"{values.indent}{terminator}{results if block.outputs else ''}\n"

    def _node(self, values: _Values, node: Node) -> Iterator[str]:
        if node.op == "VARIABLE":
            return
        yield from self._load(values, node.inputs)
        operands = self._uses_of(values, node.inputs)
        is_copy = node.op in _COPIES and len(node.inputs) == len(node.outputs) == 1
        if is_copy and any(map(values.variable, node.inputs + node.outputs)):
            values.current[node.outputs[0]] = operands
        else:
            yield from self._operation(values, node, operands)
        yield from self._store(values, node.outputs)

    def _operation(self, values: _Values, node: Node, operands: str) -> Iterator[str]:
        operator = operator_named(node.op, self._graph.version)
        subgraphs = operator.subgraphs if operator else ()
        results = ", ".join(self._define(values, name) for name in node.outputs)
        name = quoted(f"tosa.{node.op.lower()}")
        yield f"{values.indent}{results}{' = ' * bool(results)}{name}({operands})"
        for number, attribute in enumerate(subgraphs):
            yield ", " if number else " ("
            yield from self._region(node.attrs.get(attribute, ""), values.indent)
        yield ")" * bool(subgraphs)

        tensors = values.block.tensors
        first = tensors.get(next(iter(node.inputs + node.outputs), ""))
        if node.op in CONSTANT_OPERATORS and first and first.data:
            yield " {values = "
            yield from literals.dense(first.data.array, first.type, self._elide)
            yield "}"
        attrs = {name: value for name, value in node.attrs.items() if name not in subgraphs}
        yield _attributes(
            attrs | self._name(values, node), operator.attributes if operator else (), first
        )
        outputs = values.types(node.outputs)
        outputs = outputs if len(node.outputs) == 1 else f"({outputs})"
        yield f" : ({values.types(node.inputs)}) -> {outputs}{self._location(values, node)}\n"

    def _name(self, values: _Values, node: Node) -> dict[str, str]:
        """A layer's name is what matches it with that of another model."""
        if self._elide is not None or node.op in CONSTANT_OPERATORS or not node.outputs:
            return {}
        name = node.outputs[0]
        is_port = values.block is self._graph.main and name in self._outputs
        return {} if is_port or values.current[name] == f"%{name}" else {dialect.NAME: name}

    def _location(self, values: _Values, node: Node) -> str:
        """What the operator came from, which a compiler quotes in its messages."""
        if self._elide is not None or node.op in CONSTANT_OPERATORS:
            return ""
        result = values.block.tensors.get(node.outputs[0]) if node.outputs else None
        text = node.origin.location or (result and result.source and result.source.name)
        if not text:
            return ""
        return f" {text}" if _PLAIN_LOCATION.fullmatch(text) else f" loc({quoted(brief(text))})"

    def _region(self, name: str, indent: str) -> Iterator[str]:
        yield "{\n"
        block = self._graph.blocks.get(name)
        if block and name not in self._callers:
            values = _Values(block, f"{indent}  ")
            inputs = [f"{self._define(values, each)}: {values.type(each)}" for each in block.inputs]
            if inputs:
                yield f"{indent}^bb0({', '.join(inputs)}):\n"
            yield from self._body(values, "tosa.yield")
        yield f"{indent}}}"

    def _load(self, values: _Values, names: Sequence[str]) -> Iterator[str]:
        """A graph reads a variable like any tensor. MLIR has an operation for it."""
        for name in dict.fromkeys(names):
            if variable := values.variable(name):
                read = f"tosa.variable_read @{quoted(variable)} : {values.type(name)}"
                yield f"{values.indent}{self._define(values, name)} = {read}\n"

    def _store(self, values: _Values, names: Sequence[str]) -> Iterator[str]:
        for name in names:
            if variable := values.variable(name):
                operand = f"{values.current[name]} : {values.type(name)}"
                yield f"{values.indent}tosa.variable_write @{quoted(variable)}, {operand}\n"

    def _uses_of(self, values: _Values, names: Sequence[str]) -> str:
        return ", ".join(values.current.get(name) or self._define(values, name) for name in names)

    def _define(self, values: _Values, name: str) -> str:
        """A new value, named as much like its tensor as MLIR allows."""
        stem = _NOT_IN_A_NAME.sub("_", name) or "_"
        value = stem = f"_{stem}" if stem[0].isdigit() and not stem.isdigit() else stem
        while value in self._taken:
            self._uses[stem] += 1
            value = f"{'_' * stem.isdigit()}{stem}_{self._uses[stem]}"
        self._taken.add(value)
        values.current[name] = f"%{value}"
        return f"%{value}"


def _port(values: _Values, name: str) -> str:
    attrs = {dialect.TENSOR_NAME: quoted(name)}
    tensor = values.block.tensors.get(name)
    if tensor and (source := tensor.source) and not source.is_offset:
        if source.is_unsigned and tensor.type.dtype in UNSIGNED:
            attrs[dialect.ELEMENT] = dialect.ELEMENTS[UNSIGNED[tensor.type.dtype]]
        if source.scale and math.isfinite(source.scale):
            attrs[dialect.SCALE] = f"{literals.real(source.scale)} : f64"
            attrs[dialect.ZERO_POINT] = f"{source.zero_point or 0} : i64"
    return f"{values.type(name)} {{{', '.join(map(' = '.join, attrs.items()))}}}"


def _attributes(
    attrs: Mapping[str, Any], definitions: Sequence[Attribute], first: Tensor | None
) -> str:
    """An enumeration at its default is left out, as older releases spell it differently."""
    defined = {each.name: each for each in definitions}
    defaults = {each.name: each.default for each in definitions if each.choices}
    listed = ", ".join(
        f"{name} = {_attribute(value, defined.get(name) or Attribute(name), first)}"
        for name, value in sorted(attrs.items())
        if value != defaults.get(name)
    )
    return listed and f" {{{listed}}}"


def _attribute(value: Any, definition: Attribute, first: Tensor | None) -> str:
    name = definition.name
    if definition.choices:
        enumeration = dialect.ENUM_NAMES.get(name, name)
        return f"#tosa.{enumeration}<{dialect.ENUMERATORS.get(value, value)}>"
    if definition.kind is bool or isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, DType):
        return dialect.ELEMENTS[value]
    if isinstance(value, str | bytes):
        return quoted(value)
    if isinstance(value, tuple | list):
        is_real = any(isinstance(each, float) for each in value)
        element = "f32" if is_real else "i32" if name in dialect.NARROW_ARRAYS else "i64"
        listed = ", ".join(str(each if is_real else int(each)) for each in value)
        return f"array<{element}{': ' * bool(value)}{listed}>"
    dtype = DType.FP32 if isinstance(value, float) else DType.INT32
    if definition.kind is float and first:
        dtype = first.type.dtype
    if dtype.is_float:
        (value,) = literals.numbers(round_to(np.array([value], np.float64), dtype), dtype)
    elif definition.kind is float:  # a graph made in code may have bounds beyond its type
        value = int(np.clip(value, *dtype.limits))
    return f"{value} : {dialect.ELEMENTS[dtype]}"
