"""The grammar of types and attributes, each of which may hold the other."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from tosakit.formats.mlir import data
from tosakit.formats.mlir.dialect import ELEMENTS
from tosakit.formats.mlir.rules import MlirRule, enforce
from tosakit.formats.mlir.scanner import NAME, Scanner
from tosakit.formats.mlir.syntax import DialectAttribute, Elements, FunctionType, ValueType
from tosakit.ir.types import DYNAMIC, BlockScale, TensorType
from tosakit.limits import RANK
from tosakit.numerics.dtypes import DType

T = TypeVar("T")

_DTYPES = {name: dtype for dtype, name in ELEMENTS.items()} | {"mxi8": DType.MXINT8}
_CONSTANTS = {"true": True, "false": False, "unit": True}
_HOLDERS_OF_DATA = ("dense", "dense_resource", "sparse", "opaque")

_ALIAS = re.compile(r"[#!][A-Za-z_][\w$.]*+", re.ASCII)
_ELEMENT = re.compile(r"(?:[su]?i\d+|index|[bt]?f\d\w*|mxi8|none)\b")
_TYPE = re.compile(rf"[!(]|{_ELEMENT.pattern}|(?:tensor|memref|vector|complex|tuple)\s*<")
_SIZES = re.compile(r"(\*\s*x)|(?:(?:\d{1,18}|\?)\s*x\s*)*+")
_SIZE = re.compile(r"\d+|\?")
_RANK = re.compile(r"<\s*(\d{1,9})\s*>")
_REAL = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"0x[0-9A-Fa-f]+|{_REAL}")
_QUANTIZED = re.compile(
    rf"\s*+([su]?i|u)(\d+)\s*+(?:<[^<>]*>)?\s*+(?::\s*+\w+\s*+"
    rf"(?:,\s*+({_NUMBER.pattern})\s*+(?::\s*+([-+]?\d{{1,18}})\s*+)?|:.*)?)?",
    re.DOTALL,
)
_BLOCK_SCALED = re.compile(
    r"\s*+BLOCK_SHAPE_(32)\s*+:\s*+(\w+)\s*+:\s*+([\w!.]+)\s*+(?:,\s*+\{([^{}]*)\}\s*+)?"
)
# Networks repeat these over and over. Each pattern ends where its parser would.
_PLAIN_TYPE = re.compile(r"(?:tensor|!tosa\.shape)<[\w?*]*+>")
_PLAIN_SIGNATURE = re.compile(rf'\([^()"/\n]*+\) -> {_PLAIN_TYPE.pattern}')
_PLAIN_DICTIONARY = re.compile(r'\{[^{}"/\n]{0,400}+\}')
_PLAIN_ARGUMENT = re.compile(r'\([^()"/\n]{0,400}+\)')


class AttributeParser:
    """For one chunk, whose aliases it knows."""

    def __init__(self, scanner: Scanner, aliases: dict[str, Any]) -> None:
        self._scanner = scanner
        self._aliases = aliases
        self._known: dict[str, Any] = {}
        self._greatest_rank = RANK.value

    def alias_definition(self) -> None:
        scanner, start = self._scanner, self._scanner.position
        name = scanner.require(_ALIAS, "an alias")[0]
        if name in self._aliases:
            raise MlirRule.SYMBOL.error(f"{name} is defined twice", scanner.place(start))
        scanner.expect("=")
        self._aliases[name] = self.type() if name.startswith("!") else self.attribute()

    def signature(self) -> FunctionType:
        return self._remembered(_PLAIN_SIGNATURE, self._signature)

    def dictionary(self) -> dict[str, Any]:
        return self._remembered(_PLAIN_DICTIONARY, self._dictionary)

    def argument(self) -> Any:
        """The `([1, 1])` of `stride([1, 1])`."""
        return self._remembered(_PLAIN_ARGUMENT, self._argument)

    def results(self) -> tuple[ValueType, ...]:
        """One type, or any number in brackets."""
        if self._scanner.take("("):
            return tuple(self._scanner.listed(")", self.type))
        return (self.type(),)

    def type(self) -> ValueType:
        return self._remembered(_PLAIN_TYPE, self._type)

    def attribute(self) -> Any:
        scanner, start = self._scanner, self._scanner.position
        if number := scanner.match(_NUMBER):
            return self._number(number, self.type() if scanner.take(":") else None)
        if scanner.take("["):
            return scanner.listed("]", self.attribute)
        if scanner.at("{"):
            return self.dictionary()
        if scanner.at('"'):
            return self._whatever_its_type(scanner.string())
        if scanner.at("@"):
            return self.symbol()
        if scanner.peek(_TYPE):
            return self.signature() if scanner.at("(") else self.type()
        name = (scanner.match(_ALIAS) or scanner.require(NAME, "an attribute"))[0]
        if name in _HOLDERS_OF_DATA and scanner.at("<"):
            return self._elements(name)
        if name == "array" and scanner.take("<"):
            return self._array()
        if name == "distinct" and scanner.at("["):
            scanner.group()
        if scanner.at("<") or (name == "loc" and scanner.at("(")):
            return self._whatever_its_type(DialectAttribute(name, scanner.group()))
        if name.startswith("#") and "." not in name:
            return self._aliased(name, start)
        return _CONSTANTS.get(name, name.encode())

    def symbol(self) -> bytes:
        """The name after an `@`. That of a nested symbol has `::` between its parts."""
        parts: list[str] = []
        while not parts or self._scanner.take("::"):
            self._scanner.expect("@")
            parts.append(self._scanner.name("a symbol's name"))
        return "::".join(parts).encode()

    def _remembered(self, pattern: re.Pattern[str], parse: Callable[[], T]) -> T:
        plain = self._scanner.peek(pattern)
        if plain is None:
            return parse()
        if plain[0] in self._known:
            self._scanner.advance(plain.end())
        else:
            self._known[plain[0]] = parse()
        known: T = self._known[plain[0]]
        return known

    def _whatever_its_type(self, value: T) -> T:
        if self._scanner.take(":"):
            self.type()
        return value

    def _aliased(self, name: str, start: int) -> Any:
        if name not in self._aliases:
            raise MlirRule.SYMBOL.error(f"{name} is not defined above", self._scanner.place(start))
        return self._aliases[name]

    def _type(self) -> ValueType:
        scanner, start = self._scanner, self._scanner.position
        if scanner.at("("):
            self.signature()
            return ValueType("a function")
        if element := scanner.match(_ELEMENT):
            return _element(element[0])
        name = (scanner.match(_ALIAS) or scanner.require(NAME, "a type"))[0]
        if name == "tensor" and scanner.take("<"):
            return self._tensor()
        if name == "!tosa.shape" and (rank := scanner.match(_RANK)):
            return ValueType(f"{name}<{rank[1]}>", TensorType(DType.SHAPE, (int(rank[1]),)))
        if scanner.at("<"):
            return _parametric(name, scanner.group())
        if "." in name:
            return _element(name)
        if not name.startswith("!"):
            scanner.advance(start)
            raise scanner.expected("a type")
        aliased: ValueType = self._aliased(name, start)
        return aliased

    def _signature(self) -> FunctionType:
        self._scanner.expect("(")
        inputs = self._scanner.listed(")", self.type)
        self._scanner.expect("->")
        return FunctionType(tuple(inputs), self.results())

    def _argument(self) -> Any:
        self._scanner.expect("(")
        value = self.attribute()
        self._scanner.expect(")")
        return value

    def _dictionary(self) -> dict[str, Any]:
        scanner, entries = self._scanner, dict[str, Any]()

        def entry() -> None:
            start, name = scanner.position, scanner.name("an attribute's name")
            if name in entries:
                raise MlirRule.SYNTAX.error(f"{name!r} is given twice", scanner.place(start))
            entries[name] = self.attribute() if scanner.take("=") else True

        scanner.expect("{")
        scanner.listed("}", entry)
        return entries

    def _tensor(self) -> ValueType:
        scanner = self._scanner
        sizes = scanner.require(_SIZES, "a shape")
        parsers = iter([self.type])  # an encoding may follow it
        parts: list[Any] = scanner.listed(">", lambda: next(parsers, self.attribute)())
        if not parts:
            raise MlirRule.SYNTAX.error(
                "this tensor has no element type", scanner.place(sizes.end())
            )
        element: ValueType = parts[0]
        text = f"tensor<{''.join(sizes[0].split())}{element.text}>"
        if element.tensor is None or not element.is_element:
            return ValueType(text[:200])
        shape = tuple(DYNAMIC if each == "?" else int(each) for each in _SIZE.findall(sizes[0]))
        if len(shape) > self._greatest_rank:
            enforce(RANK, len(shape), "the rank of this tensor", scanner.place(sizes.start()))
        tensor = TensorType(element.tensor.dtype, shape, element.tensor.scale, not sizes[1])
        return replace(element, text=text, tensor=tensor, is_element=False)

    def _array(self) -> list[Any]:
        scanner, element = self._scanner, self.type()
        if not scanner.take(":"):
            scanner.expect(">")
            return []

        def item() -> Any:
            number = scanner.match(_NUMBER)
            return self._number(number, element) if number else self.attribute()

        return scanner.listed(">", item)

    def _number(self, literal: re.Match[str], of: ValueType | None) -> int | float:
        try:
            return data.scalar(literal[0], of)
        except data.BadLiteral as error:
            raise MlirRule.SYNTAX.error(str(error), self._scanner.place(literal.start())) from None

    def _elements(self, keyword: str) -> Elements:
        scanner, text = self._scanner, self._scanner.text
        start = scanner.position
        scanner.expect("<")
        if keyword == "dense" and scanner.at(("tensor", "!")):  # the type may come first
            of = self.type()
            scanner.expect(":")
            body_start = scanner.position
            scanner.advance(start)
            return Elements(keyword, scanner.group()[body_start - start - 1 :], of)
        if scanner.at('"0x') and text.startswith('">', end := scanner.string_end()):
            body = text[scanner.position : end + 1]
            scanner.advance(end + 2)
        else:
            scanner.advance(start)
            body = scanner.group()
        scanner.expect(":")
        return Elements(keyword, body, self.type())


def _element(name: str) -> ValueType:
    is_unsigned = name in ("ui8", "ui16")
    dtype = _DTYPES.get(name[1:] if is_unsigned or name.startswith("si") else name)
    return ValueType(name, dtype and TensorType(dtype, ()), True, is_unsigned)


def _parametric(name: str, body: str) -> ValueType:
    text = f"{name}<{body if len(body) < 80 else '...'}>"
    if name.startswith("!quant.") and (quantized := _QUANTIZED.fullmatch(body)):
        sign, bits, scale, zero_point = quantized.groups()
        storage = replace(_element(f"{'ui' if 'u' in sign else 'i'}{bits}"), text=text)
        if scale is None:  # it has one for each channel, or none
            return storage
        return replace(storage, scale=data.double(scale), zero_point=int(zero_point or 0))
    if name == "!tosa.block_scaled" and (parts := _BLOCK_SCALED.fullmatch(body)):
        scales, values = _DTYPES.get(parts[2]), _DTYPES.get(parts[3])
        if scales and values:
            tensor = TensorType(values, (), BlockScale(scales, int(parts[1])))
            return ValueType(text, tensor, is_element=True, block_scales=parts[4] or "")
    return ValueType(text)
