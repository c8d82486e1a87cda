"""A TFLite model that ends at other tensors. Only a few offsets change in a copy of its bytes."""

import struct
from collections.abc import Sequence

from tosakit.tflite.importer import TfliteImporter

# The places of fields in their tables.
_SUBGRAPHS, _METADATA, _SIGNATURES = 2, 6, 7
_INPUTS, _OUTPUTS, _OPERATORS = 1, 2, 3
_WORD = struct.Struct("<i")


def head(importer: TfliteImporter, path: str, outputs: Sequence[str]) -> bytes:
    """The entry's subgraph as the main one, without the operators after the last of `outputs`."""
    entry, subgraphs = importer.signature, importer.model.subgraphs
    number = next(at for at, x in enumerate(subgraphs) if x.tensors is entry.subgraph.tensors)
    subgraph = subgraphs[number]
    by_name = {tensor.name: tensor for tensor in subgraph.tensors} | dict(entry.outputs)
    wanted = [by_name[name] for name in outputs]
    places = {tensor: at for at, tensor in enumerate(subgraph.tensors)}
    is_needed = [not set(wanted).isdisjoint(each.outputs) for each in subgraph.operators]
    length = max((at + 1 for at, needed in enumerate(is_needed) if needed), default=0)

    file = _Patcher(bytes(importer.data))
    root = file.follow(0)
    first = file.follow(file.field(root, _SUBGRAPHS)) + _WORD.size
    table = file.follow(first + number * _WORD.size)
    file.point(first, table)
    for field, tensors in ((_INPUTS, entry.inputs.values()), (_OUTPUTS, wanted)):
        if position := file.field(table, field):
            file.point(position, file.append([places[tensor] for tensor in tensors]))
    file.shorten(table, _OPERATORS, length)
    file.shorten(root, _SIGNATURES, 0)
    if wanted != list(subgraph.outputs):  # a memory plan for TFLite Micro would overwrite them
        file.shorten(root, _METADATA, 0)
    return bytes(file.data)


class _Patcher:
    """Edits a checked FlatBuffer. Offsets lead forwards, so it can grow at its end."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data + bytes(-len(data) % _WORD.size))

    def follow(self, position: int) -> int:
        return position + self._word(position)

    def field(self, table: int, place: int) -> int:
        """Its position, or 0 if the table lacks it."""
        vtable = table - self._word(table)
        (size,) = struct.unpack_from("<H", self.data, vtable)
        offsets = struct.unpack_from(f"<{size // 2}H", self.data, vtable)[2:]
        return table + offsets[place] if place < len(offsets) and offsets[place] else 0

    def point(self, position: int, target: int) -> None:
        _WORD.pack_into(self.data, position, target - position)

    def append(self, numbers: Sequence[int]) -> int:
        """The position of a new vector."""
        position = len(self.data)
        self.data += b"".join(map(_WORD.pack, (len(numbers), *numbers)))
        return position

    def shorten(self, table: int, place: int, length: int) -> None:
        if position := self.field(table, place):
            _WORD.pack_into(self.data, self.follow(position), length)

    def _word(self, position: int) -> int:
        return int(_WORD.unpack_from(self.data, position)[0])
