"""The types of a schema."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Document = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Scalar:
    name: str
    code: str
    """Its letter in the `struct` module."""

    @cached_property
    def packer(self) -> struct.Struct:
        return struct.Struct(f"<{self.code}")


@dataclass(frozen=True, eq=False)
class Enum:
    name: str
    storage: Scalar
    names: Mapping[int, str]

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        return {name: number for number, name in self.names.items()}


@dataclass(frozen=True, eq=False)
class String:
    pass


@dataclass(frozen=True, eq=False)
class Bytes:
    pass


@dataclass(frozen=True, eq=False)
class Vector:
    element: "Scalar | String | Table"


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    fields: Mapping[str, "Type"]
    """In the order of their slots."""


@dataclass(frozen=True, eq=False)
class Union:
    members: Mapping[str, Table]


@dataclass(frozen=True, slots=True)
class Postponed:
    """Bytes of a document that are made only as they are written, so not all are held at once."""

    size: int
    make: Callable[[], memoryview]

    def __len__(self) -> int:
        return self.size


Piece = bytes | memoryview | Postponed


def content(piece: Piece) -> bytes | memoryview:
    return piece.make() if isinstance(piece, Postponed) else piece


Type = Scalar | Enum | String | Bytes | Vector | Table | Union

UBYTE = Scalar("ubyte", "B")
UINT32 = Scalar("uint32", "I")
_BUILT_IN: dict[str, Type] = {
    "bool": Scalar("bool", "?"),
    "ubyte": UBYTE,
    "uint16": Scalar("uint16", "H"),
    "int16": Scalar("int16", "h"),
    "int32": Scalar("int32", "i"),
    "uint32": UINT32,
    "int64": Scalar("int64", "q"),
    "uint64": Scalar("uint64", "Q"),
    "float": Scalar("float", "f"),
    "double": Scalar("double", "d"),
    "string": String(),
    "bytes": Bytes(),
}


def storage(kind: Type) -> Scalar:
    """What a field of this type occupies within its table: the value itself, or an offset."""
    if isinstance(kind, Enum):
        return kind.storage
    return kind if isinstance(kind, Scalar) else UINT32


@dataclass(frozen=True)
class Declarations:
    """Named types. A table is written as its fields: `pad:[int32] round:bool mode:ResizeMode`."""

    enums: Mapping[str, Mapping[int, str]]
    unions: Mapping[str, tuple[str, ...]]
    tables: Mapping[str, str]
    enum_storage: Scalar = UINT32

    def table(self, name: str) -> Table:
        """The table of this name, with the types of its fields resolved."""
        fields: dict[str, Type] = {}
        for declaration in self.tables[name].split():
            field, type_name = declaration.split(":")
            if type_name in self.unions:
                tags = dict(enumerate(("NONE", *self.unions[type_name])))
                fields[f"{field}_type"] = Enum(type_name, UBYTE, tags)
            fields[field] = self._resolve(type_name)
        return Table(name, fields)

    def _resolve(self, name: str) -> Type:
        if name.startswith("["):
            element = self._resolve(name[1:-1])
            assert isinstance(element, Scalar | String | Table)
            return Vector(element)
        if name in self.enums:
            return Enum(name, self.enum_storage, self.enums[name])
        if name in self.unions:
            return Union({member: self.table(member) for member in self.unions[name]})
        return _BUILT_IN.get(name) or self.table(name)
