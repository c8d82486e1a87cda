"""The grammar of operations: the generic form, and the custom forms of builtin, func and tosa."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tosakit.formats.mlir.attributes import AttributeParser
from tosakit.formats.mlir.dialect import CALLS, FUNCTIONS, MODULES, TERMINATORS
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.scanner import NAME, STRING, Scanner
from tosakit.formats.mlir.syntax import Chunk, Elements, FunctionType, Operation, Region, ValueType

_ID = r"[\w$.-]++"
_VALUE = re.compile(rf"%({_ID})", re.ASCII)
_RESULT = re.compile(rf"%({_ID})(?:\s*:\s*(\d{{1,9}})\b)?", re.ASCII)
_USE = re.compile(rf"%({_ID})(?:#0\b|(#\d+))?", re.ASCII)
_USES = re.compile(rf"%{_ID}(?:#\d+)?(?:\s*,\s*%{_ID}(?:#\d+)?)*+", re.ASCII)
_LABEL = re.compile(rf"\^{_ID}", re.ASCII)
_NAME = re.compile(rf'{NAME.pattern}|"({NAME.pattern})"', re.ASCII)
_VISIBILITY = re.compile(r"(?:private|public|nested)\b")
_LOCATION = re.compile(r"loc\s*(?=\()")
_RESOURCE = re.compile(rf'({NAME.pattern}|{STRING})\s*:\s*(?=")')
_RESOURCE_GROUP = re.compile(rf"(?:{NAME.pattern}|{STRING})\s*:\s*(?:\{{|\w+)|[,}}]")
_WARNING = re.compile(r"WARNING: .*")
"""`tosa-translate` prints these to the same stream as the text."""
_FOREIGN_TOKEN = re.compile(r'[^\s"(){}\[\]/]+|/')
_STATEMENT = re.compile(rf'%{_ID}\s*[=,:]|[}}^"]|[a-z_]\w*\.\w|(?:return|call|module)\b|[#!]\w+ =')


def parse_chunk(scanner: Scanner) -> Chunk:
    return _OperationParser(scanner).chunk()


class _OperationParser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._chunk = Chunk()
        self._results_left = scanner.end - scanner.position  # each takes text, for its type
        self._attributes = AttributeParser(scanner, self._chunk.aliases)
        self._forms: dict[str, Callable[[Operation], None]] = {
            **dict.fromkeys(MODULES, self._module),
            **dict.fromkeys(FUNCTIONS, self._function),
            **dict.fromkeys(CALLS, self._call),
            **dict.fromkeys(TERMINATORS, self._terminator),
            "tosa.cond_if": self._branch,
            "tosa.while_loop": self._loop,
            "tosa.variable": self._variable,
        }

    def chunk(self) -> Chunk:
        scanner = self._scanner
        while scanner.position < scanner.end:
            if scanner.at(("#", "!")):
                self._attributes.alias_definition()
            elif scanner.take("{-#"):
                self._resources()
            elif not scanner.match(_WARNING):
                self._chunk.operations.append(self._operation())
        return self._chunk

    def _resources(self) -> None:
        """Their names are enough to find them by, so their grouping is not kept."""
        scanner = self._scanner
        for _ in scanner.within("#-}"):
            if name := scanner.match(_RESOURCE):
                end = scanner.string_end()
                if end == scanner.end or not scanner.at('"0x'):
                    scanner.string()
                    continue
                self._chunk.resources[name[1].strip('"')] = scanner.text[scanner.position + 1 : end]
                scanner.advance(end + 1)
            else:
                scanner.require(_RESOURCE_GROUP, "a resource")

    def _operation(self) -> Operation:
        scanner = self._scanner
        results = self._results() if scanner.at("%") else []
        place = scanner.place()
        name = scanner.require(_NAME, "an operation")
        op = Operation(name[1] or name[0], place, results)
        if name[1]:
            self._generic(op)
        elif form := self._forms.get(op.name):
            form(op)
        elif op.name.startswith("tosa."):
            self._custom(op)
        elif "." in op.name:
            self._foreign(op, name.end())
        else:
            raise MlirRule.SYNTAX.error(f"expected an operation, but found {op.name!r}", place)
        op.location = self._location()
        if op.type:
            _require_count(op, "operand", op.operands, op.type.inputs)
            if results:
                _require_count(op, "result", results, op.type.results)
        return op

    def _results(self) -> list[str]:
        scanner, results = self._scanner, list[str]()
        while not results or scanner.take(","):
            found = scanner.require(_RESULT, "a result's name")
            first, count = found[1], int(found[2] or 1)
            self._results_left -= count
            if self._results_left < 0:
                message = "these are more results than the text has types for"
                raise MlirRule.SYNTAX.error(message, scanner.place(found.start()))
            results += [first, *[f"{first}#{number}" for number in range(1, count)]]
        scanner.expect("=")
        return results

    def _generic(self, op: Operation) -> None:
        scanner = self._scanner
        op.operands = self._bracketed_operands()
        if scanner.at("["):
            scanner.group()  # the blocks that it may branch to
        if scanner.take("<"):
            op.attributes = self._attributes.dictionary()
            scanner.expect(">")
        if scanner.take("("):
            op.regions = scanner.listed(")", self._region)
        self._dictionary(op)
        scanner.expect(":")
        op.type = self._attributes.signature()

    def _custom(self, op: Operation) -> None:
        """Operands, then attributes as `name(value)`, `name<VALUE>` or a dictionary, then types."""
        scanner, named = self._scanner, dict[str, Any]()
        if scanner.at("@"):
            named["name"] = self._attributes.symbol()
            scanner.take(",")
        op.operands = self._operands()
        while name := scanner.match(NAME):
            if scanner.at("<"):
                named[name[0]] = scanner.group().strip().encode()
            else:
                named[name[0]] = self._attributes.argument()
        op.attributes = named
        self._dictionary(op)
        scanner.expect(":")
        if scanner.at("("):
            op.type = self._attributes.signature()
        else:
            one = (self._attributes.type(),)
            op.type = FunctionType(one * len(op.operands), one * len(op.results))

    def _foreign(self, op: Operation, start: int) -> None:
        """Only its dialect knows its grammar. It is taken to end before a line that starts anew."""
        scanner, last = self._scanner, start
        while scanner.position < scanner.end and not scanner.at(("}", ")", "]")):
            if scanner.peek(_STATEMENT) and "\n" in scanner.text[last : scanner.position]:
                break
            last = scanner.position
            if scanner.at(("(", "[", "{")):
                last += len(scanner.group()) + 2
            elif scanner.at('"'):
                scanner.string()
            else:
                scanner.require(_FOREIGN_TOKEN, "an operand")

    def _module(self, op: Operation) -> None:
        if self._scanner.at("@"):
            self._attributes.symbol()
        self._keyed_dictionary(op)
        op.regions = [self._region()]

    def _function(self, op: Operation) -> None:
        scanner = self._scanner
        visibility = scanner.match(_VISIBILITY)
        name = self._attributes.symbol()
        scanner.expect("(")
        inputs = scanner.listed(")", self._parameter)
        results = []
        if scanner.take("->"):
            is_list = scanner.take("(")
            results = scanner.listed(")", self._parameter) if is_list else [self._result()]
        op.attributes = {
            "sym_name": name,
            "sym_visibility": visibility and visibility[0].encode(),
            "function_type": FunctionType(
                *(tuple(of for _, of, _ in x) for x in (inputs, results))
            ),
            "arg_attrs": [attributes for _, _, attributes in inputs],
            "res_attrs": [attributes for _, _, attributes in results],
        }
        self._keyed_dictionary(op)
        if scanner.at("{") and not scanner.at("{-#"):
            op.regions = [self._region([(value, of) for value, of, _ in inputs if value])]

    def _parameter(self) -> tuple[str, ValueType, dict[str, Any]]:
        scanner = self._scanner
        if value := scanner.match(_VALUE):
            scanner.expect(":")
        of = self._attributes.type()
        attributes = self._attributes.dictionary() if scanner.at("{") else {}
        self._location()
        return value[1] if value else "", of, attributes

    def _result(self) -> tuple[str, ValueType, dict[str, Any]]:
        return "", self._attributes.type(), {}

    def _call(self, op: Operation) -> None:
        op.attributes = {"callee": self._attributes.symbol()}
        op.operands = self._bracketed_operands()
        self._dictionary(op)
        self._scanner.expect(":")
        op.type = self._attributes.signature()

    def _terminator(self, op: Operation) -> None:
        scanner, types = self._scanner, list[ValueType]()
        self._dictionary(op)
        op.operands = self._operands()
        self._dictionary(op)
        while op.operands and scanner.take("," if types else ":"):
            types.append(self._attributes.type())
        op.type = FunctionType(tuple(types), ())

    def _variable(self, op: Operation) -> None:
        scanner, named = self._scanner, dict[str, Any](sym_name=self._attributes.symbol())
        op.attributes = named
        self._dictionary(op)
        if scanner.take("="):
            value = self._attributes.attribute()
            named = {"initial_value": value, "type": isinstance(value, Elements) and value.type}
        else:
            scanner.expect(":")
            named = {"type": self._attributes.type()}
        op.attributes = {**op.attributes, **named}

    def _branch(self, op: Operation) -> None:
        """Early releases state no type for the condition, and pass no operands."""
        scanner = self._scanner
        condition = self._operands()
        names, passed = self._assignments()
        op.operands = condition + passed
        first = self._attributes.type() if scanner.take(":") else ValueType("")
        inputs = (first, *(self._attributes.results() if scanner.at("(") else ()))
        op.type = FunctionType(inputs, self._attributes.results() if scanner.take("->") else ())
        arguments = list(zip(names, inputs[1:], strict=False))
        then = self._region(arguments)
        op.regions = [then, self._region(arguments)] if scanner.take("else") else [then]
        self._dictionary(op)

    def _loop(self, op: Operation) -> None:
        names, op.operands = self._assignments()
        self._scanner.expect(":")
        op.type = self._attributes.signature()
        condition = self._region(list(zip(names, op.type.inputs, strict=False)))
        self._scanner.expect("do")
        op.regions = [condition, self._region()]
        self._keyed_dictionary(op)

    def _assignments(self) -> tuple[list[str], list[str]]:
        """The two sides of `(%a = %x, %b = %y)`."""
        scanner = self._scanner

        def assignment() -> tuple[str, str]:
            name = scanner.require(_VALUE, "an argument's name")[1]
            scanner.expect("=")
            return name, "".join(scanner.require(_USE, "a value").groups(""))

        pairs = scanner.listed(")", assignment) if scanner.take("(") else []
        return [name for name, _ in pairs], [value for _, value in pairs]

    def _region(self, arguments: Sequence[tuple[str, ValueType]] = ()) -> Region:
        scanner, first = self._scanner, list[Operation]()
        scanner.expect("{")
        operations = first
        for _ in scanner.within("}"):
            if not scanner.match(_LABEL):
                operations.append(self._operation())
                continue
            parameters = scanner.listed(")", self._parameter) if scanner.take("(") else []
            scanner.expect(":")
            if first:
                operations = []
            else:
                arguments = [(value, of) for value, of, _ in parameters]
        return Region(arguments, first)

    def _operands(self) -> list[str]:
        names: list[str] = []
        while (not names or self._scanner.take(",")) and (uses := self._scanner.match(_USES)):
            names += map("".join, _USE.findall(uses[0]))
        return names

    def _bracketed_operands(self) -> list[str]:
        self._scanner.expect("(")
        operands = self._operands()
        self._scanner.expect(")")
        return operands

    def _dictionary(self, op: Operation) -> None:
        if self._scanner.at("{"):
            entries = self._attributes.dictionary()
            op.attributes = {**entries, **op.attributes} if op.attributes else entries

    def _keyed_dictionary(self, op: Operation) -> None:
        if self._scanner.take("attributes"):
            op.attributes = {**self._attributes.dictionary(), **op.attributes}

    def _location(self) -> str | None:
        return self._scanner.group() if self._scanner.match(_LOCATION) else None


def _require_count(
    op: Operation, what: str, values: Sequence[str], types: Sequence[object]
) -> None:
    if len(values) != len(types):
        message = f"{op.name} has {len(values)} {what} values, but {len(types)} {what} types"
        raise MlirRule.SYNTAX.error(message, op.place)
