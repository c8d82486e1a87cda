"""A document to bytes. Parents come before their children, and all vectors of bytes come last."""

import struct
from typing import Any

from tosakit.formats.flatbuffers.schema import (
    UINT32,
    Bytes,
    Document,
    Enum,
    Piece,
    Scalar,
    String,
    Table,
    Type,
    Union,
    Vector,
    storage,
)

MAX_SIZE = (1 << 31) - 1
DATA_ALIGNMENT = 8

_OFFSET = UINT32.packer


def write_binary(document: Document, root: Table, identifier: bytes) -> list[Piece]:
    """The pieces of the file, in order. Vectors of bytes are not copied."""
    writer = _Writer(identifier)
    writer.link(0, writer.table(document, root))
    return writer.finish()


def padding(position: int, alignment: int) -> bytes:
    """The zeros that lead from `position` to the next multiple of `alignment`."""
    return bytes(-position % alignment)


class _Writer:
    """Each method appends a value and returns the position that an offset to it leads to."""

    def __init__(self, identifier: bytes) -> None:
        self._head = bytearray(_OFFSET.size) + identifier
        self._vtables: dict[tuple[Table, tuple[str, ...]], tuple[int, dict[str, int], int]] = {}
        self._deferred: list[tuple[int, Piece]] = []

    def link(self, position: int, target: int) -> None:
        _OFFSET.pack_into(self._head, position, target - position)

    def finish(self) -> list[Piece]:
        pieces: list[Piece] = []
        end = len(self._head)
        for position, data in self._deferred:
            lead = padding(end + _OFFSET.size, DATA_ALIGNMENT)
            self.link(position, end + len(lead))
            pieces += [memoryview(lead + _OFFSET.pack(len(data))), data]
            end += len(lead) + _OFFSET.size + len(data)
        return [memoryview(self._head), *pieces, memoryview(padding(end, DATA_ALIGNMENT))]

    def table(self, document: Document, table: Table) -> int:
        key = (table, tuple(document))
        vtable, offsets, size = self._vtables.get(key) or self._vtable(*key)
        start = self._reserve(size, alignment=8)
        struct.pack_into("<i", self._head, start, start - vtable)
        for name, value in document.items():
            kind, position = table.fields[name], start + offsets[name]
            if isinstance(kind, Union):
                kind = kind.members[document[f"{name}_type"]]
            if isinstance(kind, Enum):
                kind.storage.packer.pack_into(self._head, position, kind.numbers.get(value, value))
            elif isinstance(kind, Scalar):
                kind.packer.pack_into(self._head, position, value)
            else:
                self._child(position, value, kind)
        return start

    def _vtable(self, table: Table, names: tuple[str, ...]) -> tuple[int, dict[str, int], int]:
        offsets, size = {}, _OFFSET.size
        for name in names:
            width = storage(table.fields[name]).packer.size
            offsets[name] = size + -size % width
            size = offsets[name] + width
        slots = [offsets.get(name, 0) for name in table.fields]
        while slots and not slots[-1]:
            slots.pop()
        position = self._reserve(0, alignment=2)
        self._head += struct.pack(f"<{len(slots) + 2}H", 2 * len(slots) + 4, size, *slots)
        self._vtables[table, names] = position, offsets, size
        return position, offsets, size

    def _child(self, position: int, value: Any, kind: Type) -> None:
        match kind:
            case Bytes():
                self._deferred.append((position, value))
            case String():
                text = value.encode()
                self.link(position, self._counted(len(text), text + b"\0"))
            case Vector(element=Scalar(code=code)):
                numbers = struct.pack(f"<{len(value)}{code}", *value)
                self.link(position, self._counted(len(value), numbers))
            case Vector():
                start = self._counted(len(value), bytes(_OFFSET.size * len(value)))
                self.link(position, start)
                for number, item in enumerate(value, 1):
                    self._child(start + _OFFSET.size * number, item, kind.element)
            case Table():
                self.link(position, self.table(value, kind))

    def _counted(self, count: int, content: bytes) -> int:
        start = self._reserve(0, alignment=_OFFSET.size)
        self._head += _OFFSET.pack(count) + content
        return start

    def _reserve(self, size: int, alignment: int) -> int:
        self._head += bytes(-len(self._head) % alignment + size)
        return len(self._head) - size
