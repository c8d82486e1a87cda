"""Sequences and optionals inside a model. They exist only while lowering, as lists and None."""

from typing import Any

from tosakit import symbolic as sym
from tosakit.onnx.lowerings.shapes import sections
from tosakit.onnx.registry import lowers, require_positive
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT64


def _place(position: Value | None, sequence: list[Value], last: int) -> int:
    place = int(position.item()) if position else last
    if not -len(sequence) <= place <= last or last < 0:
        raise Malformed(f"the position is {place}, but the sequence has {len(sequence)} tensors")
    return place + len(sequence) if place < 0 else place


@lowers("SequenceEmpty", "SequenceConstruct")
def construct(*tensors: Value, dtype: int = 1) -> list[Value]:
    return list(tensors)


@lowers("SequenceLength")
def length(sequence: list[Value]) -> Value:
    return sym.constant(len(sequence), INT64)


@lowers("SequenceAt")
def at(sequence: list[Value], position: Value) -> Value:
    return sequence[_place(position, sequence, len(sequence) - 1)]


@lowers("SequenceInsert")
def insert(sequence: list[Value], tensor: Value, position: Value | None = None) -> list[Value]:
    place = _place(position, sequence, len(sequence))
    return [*sequence[:place], tensor, *sequence[place:]]


@lowers("SequenceErase")
def erase(sequence: list[Value], position: Value | None = None) -> list[Value]:
    place = _place(position, sequence, len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


@lowers("SequenceMap")
def map_(sequence: list[Value], *others: Any, body: Any, outputs: int) -> tuple[list[Value], ...]:
    columns = [each if isinstance(each, list) else [each] * len(sequence) for each in others]
    if any(len(each) != len(sequence) for each in columns):
        raise Malformed("its sequences differ in length")
    rows = [body(*row) for row in zip(sequence, *columns, strict=True)]
    if any(len(row) < outputs or not all(isinstance(x, Value) for x in row) for row in rows):
        raise Malformed(f"its body must give {outputs} tensors")
    return tuple([row[column] for row in rows] for column in range(outputs))


@lowers("ConcatFromSequence")
def concat(sequence: list[Value], *, axis: int, new_axis: int = 0) -> Value:
    if not sequence:
        raise Malformed("the sequence is empty")
    return (sym.stack if new_axis else sym.concat)(sequence, axis)


@lowers("SplitToSequence")
def split(x: Value, sizes: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Value]:
    if sizes and sizes.rank:
        return sections(x, axis, sizes.ints())
    total, step = x.shape[x.axis(axis)], sizes.item() if sizes else 1
    require_positive(split=step)
    parts = sections(x, axis, [min(step, total - start) for start in range(0, total, step)])
    return parts if sizes or keepdims else [sym.squeeze(each, axis) for each in parts]


@lowers("Optional")
def optional(content: Any = None, *, type: object = None) -> Any:
    return content


@lowers("OptionalHasElement")
def has_element(content: Any = None) -> Value:
    return sym.constant(content is not None)


@lowers("OptionalGetElement")
def get_element(content: Any = None) -> Any:
    if content is None:
        raise Malformed("the optional is empty")
    return content
