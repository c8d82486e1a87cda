"""A function as blocks of nodes, whose attributes are still as MLIR has them.

Calls are inlined, and every tensor of the graph gets a name of its own.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tosakit.errors import Diagnostic
from tosakit.formats.mlir import dialect
from tosakit.formats.mlir.functions import Function
from tosakit.formats.mlir.ports import coded, port_names
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.storage import Storage, within
from tosakit.formats.mlir.symbols import Locations, callee_of, require_within_limits
from tosakit.formats.mlir.syntax import FunctionType, Operation, Region, ValueType, as_text
from tosakit.formats.tosa.attributes import BLOCK_ATTRIBUTES
from tosakit.formats.tosa.captures import with_captures_passed
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Origin, Tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import DType
from tosakit.ops.definition import DEFINITIONS
from tosakit.versions import NEWEST

_UNTOLD = TensorType(DType.FP32, (), ranked=False)
"""For a result of another dialect's custom form, until a use tells its type, and for
one whose type is no concern of TOSA's."""
_ACCESS = re.compile(r"tosa\.variable[._](read|write)")


def decode(function: Function) -> Graph:
    require_within_limits(function)
    return _FunctionDecoder(function).graph()


@dataclass(slots=True)
class _OpenBlock:
    nodes: list[Node] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)


@dataclass(slots=True)
class _SsaValue:
    tensor: str
    type: ValueType | None
    block: _OpenBlock


_Visible = dict[str, _SsaValue]


class _FunctionDecoder:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._locations = Locations(function.module.chunk.aliases)
        self._problems: list[Diagnostic] = []
        self._storage = Storage(function.module, self._problems)
        self._blocks: dict[str, Block] = {}
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()
        self._variables: dict[str, Tensor] = {}
        self._returned: dict[tuple[Operation, str], str] = {}

    def graph(self) -> Graph:
        function, main, visible = self._function.op, _OpenBlock(), _Visible()
        body, origin = function.regions[0], Origin(function.name, function.place)
        inputs, outputs = self._name_ports(function, body)
        for (value, of), name in zip(body.arguments, inputs, strict=True):
            self._declare(main, name, of, origin)
            _define(visible, value, _SsaValue(name, of, main), function)
        self._blocks["main"] = Block("main", (), {}, (), ())  # callers come first
        results, origin = (
            self._run(function, body, visible, main),
            self._origin(body.operations[-1]),
        )
        for result, name, of in zip(results, outputs, _signature(function).results, strict=False):
            if result.tensor != name and name not in main.tensors:
                self._declare(main, name, of, origin)
                main.nodes.append(Node("IDENTITY", (result.tensor,), (name,), {}, origin))
        self._blocks["main"] = Block("main", tuple(main.nodes), main.tensors, inputs, outputs)
        return Graph(NEWEST, with_captures_passed(self._blocks), problems=tuple(self._problems))

    def _name_ports(
        self, function: Operation, body: Region
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Before any other value can take their names. A returned value is named as its port."""
        last, arguments = body.operations[-1], [value for value, _ in body.arguments]
        returned = last.operands if last.name in dialect.TERMINATORS else ()
        stated = zip(arguments, port_names(function, "inputs", len(arguments)), strict=True)
        inputs = [self._unused(name or value) for value, name in stated]
        named, outputs = dict(zip(arguments, inputs, strict=True)), []
        makers = {value: op for op in body.operations for value in op.results}
        stated = zip(returned, port_names(function, "outputs", len(returned)), strict=True)
        for number, (value, name) in enumerate(stated):
            if name is None or named.get(value) != name:
                name = self._unused(name or f"result{number}")
            outputs.append(name)
            if value not in named and value in makers:
                self._returned[makers[value], value] = named[value] = name
        return tuple(inputs), tuple(outputs)

    def _run(
        self, owner: Operation, region: Region, visible: _Visible, block: _OpenBlock
    ) -> list[_SsaValue]:
        """Add a region's operations to `block`. Gives what it returns."""
        for op in region.operations:
            operands = self._operands(op, visible)
            if op.name in dialect.TERMINATORS:
                if op is not region.operations[-1]:
                    raise MlirRule.SYNTAX.error(f"{op.name} must end its block", op.place)
                if owner.name in dialect.FUNCTIONS:
                    self._require_types(
                        op, operands, _signature(owner).results, "the function gives"
                    )
                return operands
            results = self._operation(op, operands, visible, block)
            for value, result in zip(op.results, results, strict=False):
                _define(visible, value, result, op)
        if not region.operations or not _is_foreign(region.operations[-1]):
            raise MlirRule.SYNTAX.error(f"a body of {owner.name} does not return", owner.place)
        return []

    def _operands(self, op: Operation, visible: _Visible) -> list[_SsaValue]:
        operands = []
        for value, stated in zip(op.operands, op.type.inputs if op.type else (), strict=False):
            if (operand := visible.get(value)) is None:
                raise MlirRule.SYMBOL.error(f"%{value} is not defined above its use", op.place)
            if operand.type is not stated and stated.text:
                if operand.type is None:
                    operand.type = stated
                    if stated.is_tosa:
                        self._declare(operand.block, operand.tensor, stated, self._origin(op))
                elif operand.type != stated:
                    message = f"%{value} is {operand.type.text}, but is used as {stated.text}"
                    self._report(MlirRule.TYPE, op, message)
            operands.append(operand)
        return operands

    def _operation(
        self, op: Operation, operands: list[_SsaValue], visible: _Visible, block: _OpenBlock
    ) -> list[_SsaValue]:
        if op.name in dialect.CALLS:
            return self._inline(op, operands, block)
        if op.name == "tosa.variable":
            return []
        origin = self._origin(op)
        results = list(self._results(op, block, origin))
        inputs, outputs = (tuple([each.tensor for each in side]) for side in (operands, results))
        node = Node(op.name[5:].upper(), inputs, outputs, op.attributes, origin)
        if _is_foreign(op):
            node = replace(node, op=op.name, attrs={})
            self._problems.append(MlirRule.DIALECT.about(node, "this is not an operator of TOSA"))
        elif access := _ACCESS.fullmatch(op.name):
            variable = (self._variable(op, [*operands, *results], block),)
            inputs, outputs = (variable, outputs) if access[1] == "read" else (inputs, variable)
            node = Node("IDENTITY", inputs, outputs, {}, origin)
        else:
            if node.op in CONSTANT_OPERATORS and len(outputs) == 1 and outputs[0] in block.tensors:
                block.tensors[outputs[0]] = self._storage.filled(block.tensors[outputs[0]], node)
            subgraphs = DEFINITIONS[node.op][0].subgraphs if node.op in DEFINITIONS else ()
            if subgraphs or op.regions or not op.attributes.keys().isdisjoint(BLOCK_ATTRIBUTES):
                node = replace(node, attrs=self._subgraphs(op, subgraphs, visible))
        block.nodes.append(node)
        return results

    def _results(self, op: Operation, block: _OpenBlock, origin: Origin) -> Iterator[_SsaValue]:
        types = op.type.results if op.type else [None] * len(op.results)
        stated = as_text(op.attributes.get(dialect.NAME))
        for value, of in zip(op.results or ["unused"] * len(types), types, strict=True):
            name, stated = self._returned.get((op, value)) or self._unused(stated or value), None
            if of is None or (_is_foreign(op) and not of.is_tosa):
                block.tensors[name] = Tensor(name, _UNTOLD)
            else:
                self._declare(block, name, of, origin)
            yield _SsaValue(name, of, block)

    def _inline(
        self, op: Operation, operands: list[_SsaValue], block: _OpenBlock
    ) -> list[_SsaValue]:
        callee, stated = callee_of(op, self._function.module), op.type.results if op.type else ()
        if not callee.regions or not callee.regions[0].operations:
            origin = self._origin(op)
            results = list(self._results(op, block, origin))
            node = Node(op.name, (), tuple(each.tensor for each in results), {}, origin)
            self._problems.append(MlirRule.DIALECT.about(node, "the function has no body here"))
            block.nodes.append(node)
            return results
        body, visible = callee.regions[0], _Visible()
        self._require_types(op, operands, [of for _, of in body.arguments], "the function takes")
        for (value, _), operand in zip(body.arguments, operands, strict=True):
            _define(visible, value, operand, callee)
        results = self._run(callee, body, visible, block)
        self._require_types(op, results, stated, "the call gives")
        return results

    def _subgraphs(self, op: Operation, names: Sequence[str], visible: _Visible) -> dict[str, Any]:
        """The operation's attributes, with a block's name for each of its regions."""
        if len(op.regions) != len(names):
            message = f"{op.name} has {len(op.regions)} regions; it must have {len(names)}"
            raise MlirRule.SYNTAX.error(message, op.place)
        attrs = {key: value for key, value in op.attributes.items() if key not in BLOCK_ATTRIBUTES}
        for attribute, region in zip(names, op.regions, strict=True):
            key = attrs[attribute] = f"{attribute}_{len(self._blocks)}"
            self._blocks[key] = self._blocks["main"]  # callers come first
            block, outer = _OpenBlock(), len(visible)
            for value, of in region.arguments:
                name = self._unused(value)
                self._declare(block, name, of, self._origin(op))
                _define(visible, value, _SsaValue(name, of, block), op)
            inputs = tuple(visible[value].tensor for value, _ in region.arguments)
            outputs = tuple(each.tensor for each in self._run(op, region, visible, block))
            while len(visible) > outer:
                visible.popitem()
            self._blocks[key] = Block(key, tuple(block.nodes), block.tensors, inputs, outputs)
        return attrs

    def _variable(self, op: Operation, values: Sequence[_SsaValue], block: _OpenBlock) -> str:
        """A graph reads and writes a variable as a tensor, which each block declares."""
        declared = self._storage.variable(op)
        if declared.name not in self._variables:
            self._variables[declared.name] = replace(declared, name=self._unused(declared.name))
        tensor = self._variables[declared.name]
        if not tensor.type.is_static and values and values[0].type and values[0].type.tensor:
            tensor = replace(tensor, type=within(tensor.type, values[0].type.tensor))
        block.tensors[tensor.name] = tensor
        return tensor.name

    def _declare(self, block: _OpenBlock, name: str, of: ValueType, origin: Origin) -> None:
        if of.tensor is None or not of.is_tosa:
            block.tensors.pop(name, None)
            node, message = Node("", (), (), {}, origin), f"TOSA has no type {of.text}"
            self._problems.append(MlirRule.TYPE.about(node, message, name))
        else:
            block.tensors[name] = coded(Tensor(name, of.tensor), of)

    def _require_types(
        self, op: Operation, values: Sequence[_SsaValue], types: Sequence[ValueType], what: str
    ) -> None:
        if len(values) != len(types):
            message = f"{op.name} has {len(values)} values, but {what} {len(types)}"
            raise MlirRule.SYNTAX.error(message, op.place)
        for value, of in zip(values, types, strict=True):
            if value.type and value.type != of:
                message = f"{value.tensor!r} is {value.type.text}, but {what} {of.text}"
                self._report(MlirRule.TYPE, op, message)

    def _report(self, rule: MlirRule, op: Operation, message: str) -> None:
        self._problems.append(rule.about(Node("", (), (), {}, self._origin(op)), message))

    def _origin(self, op: Operation) -> Origin:
        return Origin(op.name, op.place, op.location and self._locations.text(op.location))

    def _unused(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


def _define(visible: _Visible, name: str, value: _SsaValue, op: Operation) -> None:
    if name in visible:
        raise MlirRule.SYMBOL.error(f"%{name} is defined twice", op.place)
    visible[name] = value


def _is_foreign(op: Operation) -> bool:
    return not op.name.startswith("tosa.") and op.name not in dialect.CALLS


def _signature(function: Operation) -> FunctionType:
    attributes: Mapping[str, Any] = function.attributes
    found = attributes.get("function_type", attributes.get("type"))
    if not isinstance(found, FunctionType):
        raise MlirRule.SYNTAX.error("the function has no function_type", function.place)
    return found
