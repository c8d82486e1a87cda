"""From a file in any of ONNX's four forms to a ModelProto."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import onnx
import onnx.parser
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from tosakit import limits
from tosakit.errors import malformed
from tosakit.formats.relaxed_json import parse_json
from tosakit.formats.text import Buffer, CleanText
from tosakit.onnx.wire import without_weights

_LONGEST_CAUSE = 200
_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+\'"""
# These fields were enums before IR version 4, and text of that age spells out their values.
_TYPE_NAME = re.compile(
    rf"""(\b(?:elem_?[tT]ype|data_?[tT]ype)"?\s*:\s*)("?[A-Z][A-Z0-9]*"?)"""
    rf"""|(?!"(?:elem|data)_?[tT]ype")(?:{_STRING})"""
)
_BRACKET = re.compile(rf"{_STRING}|#.*|([(\[{{])|([)\]}}])")
# What ONNX's parsers do not take for white space. An open comment ends the search.
_FOREIGN_SPACE = re.compile(rf"{_STRING}|#.*|(//.*|/\*(?s:.*?)\*/|\xa0)|/\*(?s:.*)")
_SYNTAX_PLACE = re.compile(r"\(line: (\d+) column: (\d+)\)")


class Parsed(NamedTuple):
    proto: onnx.ModelProto
    weights: Sequence[memoryview | None] = ()
    """The raw data that was taken out of the main graph's initializers."""
    notices: tuple[str, ...] = ()


def parse(content: Buffer | CleanText, form: str) -> Parsed:
    """A text's `form` is "prototext", "syntax" or "json"."""
    if not isinstance(content, CleanText):
        return _binary(content)
    text, notices = content
    if form != "json" and any(mark in text for mark in ("//", "/*", "\xa0")):
        text = _FOREIGN_SPACE.sub(_blanked, text)
    if form == "syntax":
        return Parsed(_syntax(text), notices=notices)
    read = _json if form == "json" else _protobuf_text
    try:
        return Parsed(read(_TYPE_NAME.sub(_type_number, text)), notices=notices)
    except RecursionError:
        raise malformed("syntax", "the model is nested too deeply") from None


def _binary(data: Buffer) -> Parsed:
    try:
        rest, weights = without_weights(memoryview(data))
        return Parsed(onnx.ModelProto.FromString(rest), weights)
    except (ValueError, DecodeError) as error:
        raise malformed("protobuf", f"the ONNX model is truncated or damaged: {error}") from None


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r".", " ", match[1]) if match[1] else match[0]


def _type_number(match: re.Match[str]) -> str:
    name = (match[2] or "").strip('"')
    if name not in onnx.TensorProto.DataType.keys():  # noqa: SIM118 (not a dict)
        return match[0]
    return match[1] + str(onnx.TensorProto.DataType.Value(name)).ljust(len(match[2]))


def _protobuf_text(text: str) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = text_format.Parse(text, onnx.ModelProto())
    except text_format.ParseError as error:
        line, column = error.GetLine(), error.GetColumn()
        cause = str(error).partition(" : ")[2] or str(error)
        cause = cause.rpartition("': ")[2] if cause.startswith("'") else cause  # it quotes the line
        place = line and f"line {line}, column {column}"
        raise malformed("syntax", cause[:_LONGEST_CAUSE], place=place) from None
    except (ValueError, TypeError) as error:
        raise malformed("syntax", str(error)[:_LONGEST_CAUSE]) from None
    return model


def _json(text: str) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = json_format.ParseDict(parse_json(text), onnx.ModelProto())
    except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        raise malformed("syntax", str(error).partition("\n")[0][-_LONGEST_CAUSE:]) from None
    return model


def _syntax(text: str) -> onnx.ModelProto:
    steps = (bool(match[1]) - bool(match[2]) for match in _BRACKET.finditer(text))
    depth = max(accumulate(steps), default=0)  # the parser has no guard for its stack
    limits.NESTING.enforce(depth, "the nesting of brackets")
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError) as error:
        report = error.args[0] if error.args else ""
        report = report.decode(errors="replace") if isinstance(report, bytes) else str(report)
    found = _SYNTAX_PLACE.search(report)
    cause = report.strip().rpartition("\n")[2] if found else f"it cannot be parsed ({report})"
    place = f"line {found[1]}, column {found[2]}" if found else None
    raise malformed("syntax", cause[:_LONGEST_CAUSE], place=place)
