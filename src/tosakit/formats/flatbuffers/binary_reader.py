"""Bytes to a document. Every offset is checked, and the work is linear in the size of the file."""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tosakit.errors import UnusableError, malformed
from tosakit.formats.flatbuffers.schema import (
    UINT32,
    Bytes,
    Document,
    Enum,
    Scalar,
    String,
    Table,
    Type,
    Union,
    Vector,
    storage,
)

# Offsets may share their target, so a small file can describe a vast document. Real files need
# less than one step for each byte.
_STEPS_PER_BYTE = 4

_unsigned = UINT32.packer.unpack_from
_signed = struct.Struct("<i").unpack_from
_vtable_head = struct.Struct("<HH").unpack_from

ListWatcher = Callable[[Vector, int], None]
"""Is told the length of each list of tables or strings before it is read, and may refuse it."""

_Read = Callable[["_Reader", int], Any]
_Slots = list[tuple[str, int, _Read | Union]]


def read_binary(data: memoryview, root: Table, *, strict: bool, on_list: ListWatcher) -> Document:
    """The document in `data`. Its vectors of bytes are views of `data`.

    Fields and enumerators that the schema lacks are an error only if `strict`.
    """
    reader = _Reader(data, strict, on_list)
    if len(data) < 2 * UINT32.packer.size:
        raise reader.cut_short("the header", 0)
    return reader.table(root, 0)


def root_field_offsets(data: memoryview) -> tuple[int, ...]:
    """Where the first two fields lie within the root table, which tells writers apart."""
    try:
        start = _unsigned(data, 0)[0]
        return _vtable_head(data, start - _signed(data, start)[0] + 4)
    except struct.error:
        return ()


class _Reader:
    """Each method takes the position of a scalar, or of the offset that leads to the value."""

    def __init__(self, data: memoryview, strict: bool, on_list: ListWatcher) -> None:
        self._on_list = on_list
        self._data = data
        self._size = len(data)
        self._strict = strict
        self._steps_left = _STEPS_PER_BYTE * len(data)
        self._vtables: dict[tuple[Table, int], tuple[_Slots, int]] = {}
        self._strings: dict[int, str] = {}

    def cut_short(self, what: str, position: int) -> UnusableError:
        return malformed(
            "truncated",
            f"the file is truncated or damaged: {what} does not lie within its {self._size} bytes",
            place=f"byte {position}",
        )

    def table(self, table: Table, position: int) -> Document:
        data = self._data
        start = position + _unsigned(data, position)[0]
        if start + 4 > self._size:
            raise self.cut_short(f"a {table.name}", position)
        key = (table, start - _signed(data, start)[0])
        slots, extent = self._vtables.get(key) or self._vtable(*key, start)
        if start + extent > self._size:
            raise self.cut_short(f"a {table.name}", start)
        self._spend(1 + len(slots), position)
        document: Document = {}
        for name, offset, read in slots:
            if not isinstance(read, Union):
                document[name] = read(self, start + offset)
            elif member := read.members.get(document.get(f"{name}_type", "")):
                document[name] = self.table(member, start + offset)
        return document

    def _vtable(self, table: Table, position: int, owner: int) -> tuple[_Slots, int]:
        """The fields that are present, and how far past the table's start they reach."""
        if not 0 <= position <= self._size - 4:
            raise self.cut_short(f"the field list of a {table.name}", owner)
        length, _ = _vtable_head(self._data, position)
        if length < 4 or length % 2:
            raise _damaged(f"the field list of a {table.name} has the length {length}", position)
        if position + length > self._size:
            raise self.cut_short(f"the field list of a {table.name}", position)
        self._spend(length // 2, position)
        slots, extent, has_more = _slots(table, bytes(self._data[position + 4 : position + length]))
        if self._strict and has_more:
            raise _damaged(f"a {table.name} has more fields than it should", owner)
        self._vtables[table, position] = slots, extent
        return slots, extent

    def _enumerator(self, enum: Enum, position: int) -> str | int:
        number: int = enum.storage.packer.unpack_from(self._data, position)[0]
        if self._strict and number not in enum.names:
            raise _damaged(f"{enum.name} has no value {number}", position)
        return enum.names.get(number, number)

    def _span(self, what: str, position: int, width: int) -> tuple[int, int]:
        """Where the elements of a vector start, and how many there are."""
        start = position + _unsigned(self._data, position)[0] + 4
        if start <= self._size:
            count = _unsigned(self._data, start - 4)[0]
            if start + count * width <= self._size:
                return start, count
        raise self.cut_short(what, position)

    def _string(self, position: int) -> str:
        start, count = self._span("a name", position, 1)
        text = self._strings.get(start)
        if text is None:
            self._spend(count, position)
            try:
                text = self._strings[start] = str(self._data[start : start + count], "utf-8")
            except UnicodeDecodeError:
                raise _damaged("a name is not UTF-8 text", start) from None
        return text

    def _bytes(self, position: int) -> memoryview:
        start, count = self._span("a block of data", position, 1)
        return self._data[start : start + count]

    def _numbers(self, element: Scalar, position: int) -> tuple[Any, ...]:
        start, count = self._span("a list of numbers", position, element.packer.size)
        self._spend(count // 16, position)
        return struct.unpack_from(f"<{count}{element.code}", self._data, start)

    def _references(self, vector: Vector, read: _Read, position: int) -> tuple[Any, ...]:
        start, count = self._span("a list", position, 4)
        self._on_list(vector, count)
        self._spend(count, position)
        return tuple([read(self, at) for at in range(start, start + 4 * count, 4)])

    def _spend(self, steps: int, position: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _damaged("its offsets describe far more than the file holds", position)


@lru_cache(maxsize=512)
def _slots(table: Table, vtable: bytes) -> tuple[_Slots, int, bool]:
    """Files of one writer have the same few vtables. The flag tells of fields beyond the schema."""
    offsets = struct.unpack(f"<{len(vtable) // 2}H", vtable)
    slots: _Slots = []
    extent = 0
    for (name, kind), offset in zip(table.fields.items(), offsets, strict=False):
        if offset:
            slots.append((name, offset, kind if isinstance(kind, Union) else _reading(kind)))
            extent = max(extent, offset + storage(kind).packer.size)
    return slots, extent, any(offsets[len(table.fields) :])


def _reading(kind: Type) -> _Read:
    match kind:
        case Scalar(packer=packer):
            return lambda reader, position: packer.unpack_from(reader._data, position)[0]
        case Enum():
            return lambda reader, position: reader._enumerator(kind, position)
        case String():
            return _Reader._string
        case Bytes():
            return _Reader._bytes
        case Vector(element=Scalar() as element):
            return lambda reader, position: reader._numbers(element, position)
        case Vector():
            read = _reading(kind.element)
            return lambda reader, position: reader._references(kind, read, position)
    assert isinstance(kind, Table)
    return lambda reader, position: reader.table(kind, position)


def _damaged(cause: str, position: int) -> UnusableError:
    return malformed("damaged", f"the file is damaged: {cause}", place=f"byte {position}")
