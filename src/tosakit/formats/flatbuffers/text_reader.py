"""Parsed JSON to a document, checking names and types as `flatc` does."""

import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tosakit.errors import malformed
from tosakit.formats.flatbuffers.schema import (
    UBYTE,
    Bytes,
    Document,
    Enum,
    Scalar,
    String,
    Table,
    Type,
    Union,
    Vector,
)
from tosakit.formats.relaxed_json import describe, parse_word

_SURROGATE = re.compile("[\ud800-\udfff]")


class _MismatchError(Exception):
    """A value that does not suit its field. The path to it is gathered on the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.path = ""

    def within(self, step: str) -> "_MismatchError":
        self.path = step + self.path
        return self


def read_text(value: Any, root: Table) -> Document:
    """The document that a parsed JSON value stands for."""
    try:
        return _table(value, root)
    except _MismatchError as error:
        raise malformed("schema", str(error), place=error.path.lstrip(".") or None) from None


def _table(value: Any, table: Table) -> Document:
    if not isinstance(value, dict):
        raise _expected(f"a {table.name} in braces", value)
    document: Document = {}
    for name, item in value.items():
        kind = table.fields.get(name)
        if kind is None:
            raise _unknown(f"{table.name} has no field", name, table.fields)
        if item is None:
            continue
        try:
            if isinstance(kind, Union):
                kind = _member(table, kind, name, value)
            document[name] = _CONVERTERS[type(kind)](item, kind)
        except _MismatchError as error:
            raise error.within(f".{name}") from None
    return document


def _member(table: Table, union: Union, name: str, value: dict[str, Any]) -> Table:
    tag_field = f"{name}_type"
    tags = table.fields[tag_field]
    assert isinstance(tags, Enum)
    tag = _enumerator(value.get(tag_field) or 0, tags)
    if tag not in union.members:
        raise _MismatchError(f"{tag_field} must say which table this is")
    return union.members[str(tag)]


def _enumerator(value: Any, enum: Enum) -> str | int:
    if isinstance(value, str) and not value.isdecimal():
        name = value.rpartition(".")[2]
        if name not in enum.numbers:
            raise _unknown(f"{enum.name} has no value", value, enum.numbers)
        return name
    number: int = _scalar(value, enum.storage)
    return enum.names.get(number, number)


def _scalar(value: Any, scalar: Scalar) -> Any:
    number = parse_word(value) if isinstance(value, str) else value
    if isinstance(number, float) and number.is_integer() and scalar.code != "f":
        number = int(number)
    try:
        if scalar.code != "?" or number in (0, 1):
            return scalar.packer.unpack(scalar.packer.pack(number))[0]
    except (struct.error, OverflowError):
        pass
    raise _expected(f"a value of type {scalar.name}", value)


def _string(value: Any, _: String) -> str:
    if isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value)):
        return value
    raise _expected("Unicode text in quotes", value)


def _bytes(value: Any, _: Bytes) -> bytes:
    if isinstance(value, list):
        with suppress(TypeError, ValueError):
            return bytes(value)
    return bytes(_vector(value, Vector(UBYTE)))


def _vector(value: Any, vector: Vector) -> tuple[Any, ...]:
    if not isinstance(value, list):
        raise _expected("a list in square brackets", value)
    element = vector.element
    if isinstance(element, Scalar):
        layout = f"<{len(value)}{element.code}"
        try:
            return struct.unpack(layout, struct.pack(layout, *value))
        except (struct.error, OverflowError):
            pass  # one at a time, numbers in quotes are read and the wrong one is named
    convert = _CONVERTERS[type(element)]
    items: list[Any] = []
    try:
        for item in value:
            items.append(convert(item, element))
    except _MismatchError as error:
        raise error.within(f"[{len(items)}]") from None
    return tuple(items)


_CONVERTERS: dict[type[Type], Any] = {
    Table: _table,
    Enum: _enumerator,
    Scalar: _scalar,
    String: _string,
    Bytes: _bytes,
    Vector: _vector,
}


def _expected(what: str, value: Any) -> _MismatchError:
    return _MismatchError(f"expected {what}, found {describe(value)}")


def _unknown(what: str, name: str, known: Iterable[str]) -> _MismatchError:
    from difflib import get_close_matches

    spellings = {each.lower(): each for each in known}
    close = get_close_matches(name[:100].lower(), spellings, n=1)
    advice = f"; did you mean {spellings[close[0]]!r}?" if close else ""
    return _MismatchError(f"{what} {describe(name)}{advice}")
