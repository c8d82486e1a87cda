"""A model as firmware holds it: the bytes of its file as an array in C."""

import re

from tosakit.errors import UnusableError, malformed
from tosakit.tflite.layout import IDENTIFIER

_NO_CODE = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#[^\n]*", re.DOTALL | re.MULTILINE)
_IDENTIFIER = re.compile(
    r"\b" + r"u?\s*,\s*".join(f"(?:{byte:#x}|{byte})" for byte in IDENTIFIER), re.IGNORECASE
)
_NUMBER = re.compile(r"(0x[\da-f]{1,2}|-?[1-9]\d{0,2}|0)u?", re.IGNORECASE)
_LENGTH = re.compile(r"\}\s*;[^;={}]*_(?:len|length|size)\s*=\s*(\d{1,12})\s*;", re.IGNORECASE)


def array_bytes(text: str) -> bytes:
    """Of the array that holds a model. Without braces, the whole text is its list of numbers."""
    code = _NO_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)
    marks = [found.start() for found in _IDENTIFIER.finditer(code)]
    if not marks:
        raise _fault("no array starts as a TFLite model does", code, 0)
    start, end = code.rfind("{", 0, marks[0]) + 1, code.find("}", marks[0])
    if end < 0 and start:
        raise _fault("the array has no closing brace, so the file is cut short", code, len(code))
    if 0 <= end < marks[-1]:
        raise _fault("a second model starts here; give each its own file", code, marks[-1])
    items = code[start : end if end >= 0 else None].rstrip().removesuffix(",").split(",")
    values = {item: _byte(item.strip()) for item in set(items)}
    if -1 in values.values():
        at = next(at for at, item in enumerate(items) if values[item] < 0)
        position = start + len(",".join(items[: at + 1]).rstrip())
        raise _fault(f"{items[at].strip()[:24]!r} is not a byte", code, position)
    if (length := _LENGTH.match(code, max(end, 0))) and int(length[1]) > len(items):
        facts = f"the array has {len(items):,} bytes, but its length is given as {int(length[1]):,}"
        raise _fault(facts, code, length.start(1))
    return bytes(map(values.__getitem__, items))


def _byte(item: str) -> int:
    """Its value, or -1."""
    number = _NUMBER.fullmatch(item)
    return value % 256 if number and -128 <= (value := int(number[1], 0)) < 256 else -1


def _fault(message: str, code: str, position: int) -> UnusableError:
    line = code.count("\n", 0, position) + 1
    return malformed("tflite-array", message, place=f"line {line}")
