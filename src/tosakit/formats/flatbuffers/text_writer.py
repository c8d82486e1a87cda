"""A document to strict JSON, which `flatc` compiles."""

import json
from collections.abc import Iterator
from typing import Any

from tosakit.formats.flatbuffers.schema import Piece, content

_BYTES_PER_LINE = 32
_LINES_PER_PIECE = 1024
_DECIMAL = [str(number) for number in range(256)]
_encode = json.JSONEncoder(ensure_ascii=False).encode


def write_text(value: Any, indent: str = "") -> Iterator[str]:
    """The text in pieces, so that a large constant is never held as text all at once."""
    inner = indent + "  "
    if isinstance(value, Piece):
        yield from _data(content(value), inner, indent)
    elif isinstance(value, dict) and value:
        for number, (name, item) in enumerate(value.items()):
            yield f'{"," if number else "{"}\n{inner}"{name}": '
            yield from write_text(item, inner)
        yield f"\n{indent}}}"
    elif isinstance(value, tuple) and value and isinstance(value[0], dict):
        for number, item in enumerate(value):
            yield f"{',' if number else '['}\n{inner}"
            yield from write_text(item, inner)
        yield f"\n{indent}]"
    else:
        yield _encode(value)


def _data(data: bytes | memoryview, inner: str, indent: str) -> Iterator[str]:
    if len(data) <= _BYTES_PER_LINE:
        yield _encode(list(data))
        return
    piece = _BYTES_PER_LINE * _LINES_PER_PIECE
    for start in range(0, len(data), piece):
        numbers = [_DECIMAL[byte] for byte in data[start : start + piece]]
        firsts = range(0, len(numbers), _BYTES_PER_LINE)
        lines = (",".join(numbers[first : first + _BYTES_PER_LINE]) for first in firsts)
        yield f"{',' if start else '['}\n{inner}" + f",\n{inner}".join(lines)
    yield f"\n{indent}]"
