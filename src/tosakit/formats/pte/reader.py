"""A program's bytes to its methods. Every number that leads to something else is checked."""

import struct
from collections.abc import Iterator, Sequence
from typing import TypeVar

import ml_dtypes  # noqa: F401  (it gives NumPy the names of bf16 and fp8)
import numpy as np

from tosakit.errors import UnusableError, malformed
from tosakit.formats.flatbuffers.binary_reader import read_binary
from tosakit.formats.flatbuffers.schema import Document, Vector
from tosakit.formats.pte.layout import BUNDLE, BUNDLE_IDENTIFIER, IDENTIFIER, PROGRAM, SCALAR_TYPES
from tosakit.formats.pte.program import (
    JUMP,
    MOVE,
    Delegate,
    Instruction,
    Method,
    ProgramTensor,
    ProgramValue,
)
from tosakit.formats.pte.rules import ProgramRule
from tosakit.limits import OPERATORS, RANK

_T = TypeVar("_T")

# It follows the identifier in a file with segments: its own length, the FlatBuffer's, and where
# the segments start.
_EXTENDED_HEADER = struct.Struct("<8x4sIQQ")
_EXTENDED_MAGIC = b"eh00"
_NOTHING = memoryview(b"")
_DEFAULTS = {"Int": 0, "Bool": False, "Double": 0.0}


def read_program(data: memoryview) -> tuple[Method, ...]:
    """The methods. Their constants and payloads stay views of `data`."""
    if data[4:8] == BUNDLE_IDENTIFIER:
        data = read_binary(data, BUNDLE, strict=False, on_list=_limit).get("program", _NOTHING)
    if (found := bytes(data[4:8])) != IDENTIFIER:
        message = f"the program's format is {found!r}; tosakit reads ExecuTorch's {IDENTIFIER!r}"
        raise ProgramRule.VERSION.breach(message)
    document = read_binary(data, PROGRAM, strict=False, on_list=_limit)
    reader = _ProgramReader(document, tuple(_segments(data, document)))
    return tuple(map(reader.method, document.get("methods", ())))


def _limit(vector: Vector, length: int) -> None:
    OPERATORS.enforce(length, "the length of a list in the program")


def _segments(data: memoryview, document: Document) -> Iterator[memoryview]:
    base = None
    if len(data) >= _EXTENDED_HEADER.size and data[8:12] == _EXTENDED_MAGIC:
        base = _EXTENDED_HEADER.unpack_from(data)[-1]
    for number, segment in enumerate(document.get("segments", ())):
        start, size = (base or 0) + segment.get("offset", 0), segment.get("size", 0)
        if size and not base:
            raise _damaged("it has segments, and no header that says where they start")
        if size and start + size > len(data):
            facts = f"segment {number} ends at byte {start + size}, but there are {len(data)}"
            raise malformed("truncated", f"the file is truncated or damaged: {facts}")
        yield data[start : start + size]


def _damaged(cause: str) -> UnusableError:
    return malformed("damaged", f"the program is damaged: {cause}")


def _item(items: Sequence[_T], number: int, noun: str) -> _T:
    if not 0 <= number < len(items):
        raise _damaged(f"it refers to {noun} {number}, and has {len(items)}")
    return items[number]


class _ProgramReader:
    def __init__(self, document: Document, segments: Sequence[memoryview]) -> None:
        self._document = document
        self._segments = segments
        self._named = {
            each.get("key", ""): self._segment(each) for each in document.get("named_data", ())
        }

    def method(self, fields: Document) -> Method:
        name = fields.get("name", "")
        values = tuple(map(self._value, fields.get("values", ())))
        listed = enumerate(fields.get("delegates", ()))
        delegates = tuple(self._delegate(f"{name}:{number}", each) for number, each in listed)
        operators = [
            ".".join(filter(None, (each.get("name"), each.get("overload"))))
            for each in fields.get("operators", ())
        ]
        calls = (x for chain in fields.get("chains", ()) for x in chain.get("instructions", ()))
        instructions = tuple(
            Instruction(*_call(call, operators, delegates), f"#{number} in {name!r}")
            for number, call in enumerate(calls)
            if call.get("call_type") != "FreeCall"
        )
        inputs, outputs = fields.get("inputs", ()), fields.get("outputs", ())
        for numbers in (inputs, outputs, *(each.arguments for each in instructions)):
            for number in numbers:
                _item(values, number, "value")
        return Method(name, values, inputs, outputs, instructions, delegates)

    def _segment(self, fields: Document) -> memoryview:
        return _item(self._segments, fields.get("segment", 0), "segment")

    def _delegate(self, name: str, fields: Document) -> Delegate:
        reference = fields.get("data", {})
        if reference.get("in_segment"):
            payload = _item(self._segments, reference.get("index", 0), "segment")
        else:
            payload = self._buffer("delegate_data", reference.get("index", 0))
        options = {x.get("key", ""): x.get("value", _NOTHING) for x in fields.get("options", ())}
        return Delegate(name, fields.get("backend", ""), payload, options)

    def _buffer(self, table: str, number: int) -> memoryview:
        data: memoryview = _item(self._document.get(table, ()), number, "buffer").get("data")
        return data or _NOTHING

    def _value(self, slot: Document) -> ProgramValue:
        kind, fields = slot.get("value_type", ""), slot.get("value", {})
        if kind == "Tensor":
            return self._tensor(fields)
        if kind == "IntList":
            return tuple(fields.get("items", ()))
        value: ProgramValue = fields.get("value", _DEFAULTS.get(kind))
        return value

    def _tensor(self, fields: Document) -> ProgramTensor:
        shape, order = fields.get("sizes", ()), fields.get("dim_order", ())
        RANK.enforce(len(shape), "the rank of a tensor")
        if min(shape, default=0) < 0 or sorted(order) != list(range(len(shape))):
            facts = f"a tensor has the sizes {list(shape)} and the dim order {list(order[:32])}"
            raise _damaged(facts)
        if fields.get("storage_offset"):
            raise ProgramRule.TENSOR.breach("a tensor has a storage offset, as none may yet")
        extra, place = fields.get("extra", {}), None
        if (planned := fields.get("allocation")) is not None:
            place = planned.get("memory", 0), planned.get("high", 0) << 32 | planned.get("low", 0)
        name, is_external = extra.get("name", ""), extra.get("is_external", False)
        dtype = SCALAR_TYPES.get(fields.get("type", 0))
        return ProgramTensor(
            np.dtype(dtype) if dtype else None,
            shape,
            order,
            bool(fields.get("dynamism")),
            place,
            self._named.get(name) if is_external else self._data(fields, place is not None),
            name,
            is_external,
        )

    def _data(self, tensor: Document, is_mutable: bool) -> memoryview | None:
        """From where a tensor's bytes start."""
        if not (number := tensor.get("buffer", 0)):
            return None
        table = self._document.get("constant_segment", {})
        if is_mutable:
            which = tensor.get("extra", {}).get("mutable_segment", 0)
            table = _item(self._document.get("mutable_segments", ()), which, "mutable segment")
        elif not table.get("offsets"):
            return self._buffer("constant_buffers", number)
        return self._segment(table)[_item(table.get("offsets", ()), number, "constant") :]


def _call(
    fields: Document, operators: Sequence[str], delegates: Sequence[Delegate]
) -> tuple[Delegate | str, tuple[int, ...]]:
    call = fields.get("call", {})
    match fields.get("call_type"):
        case "KernelCall":
            return _item(operators, call.get("index", 0), "operator"), call.get("arguments", ())
        case "DelegateCall":
            return _item(delegates, call.get("index", 0), "delegate"), call.get("arguments", ())
        case "MoveCall":
            return MOVE, (call.get("source", 0), call.get("target", 0))
        case "JumpFalseCall":
            return JUMP, ()
    raise ProgramRule.VERSION.breach("an instruction is of a kind that tosakit does not know")
