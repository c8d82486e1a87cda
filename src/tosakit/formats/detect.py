"""Telling what a file is by its content."""

import re
from enum import Enum

from tosakit.errors import UnusableError, malformed
from tosakit.formats.text import ONNX_FIELD, ONNX_SIGNATURE, Buffer, clean_text


class Format(Enum):
    TOSA_BINARY = "TOSA FlatBuffer"
    TOSA_TEXT = "TOSA JSON"
    DESCRIPTOR = "test descriptor"
    ONNX_BINARY = "ONNX protobuf"
    ONNX_PROTOTEXT = "ONNX protobuf text"
    ONNX_SYNTAX = "ONNX textual syntax"
    ONNX_JSON = "ONNX JSON"


TOSA_IDENTIFIER = b"TOSA"
_HEAD_BYTES = 1 << 16

_MLIR = (
    "this is MLIR; write it as a TOSA FlatBuffer first, with "
    "`tosa-translate --serialize` of Arm's tosa-tools"
)
_TENSOR = "this is a tensor, not a graph; give the graph, and the tensor as an input with -i"
_MISTAKEN_BINARIES = {
    rb"....TFL3": "this is a TensorFlow Lite model; convert it with tosa-converter-for-tflite",
    rb"....ET\d\d": "this is an ExecuTorch program; give the .tosa file that its Arm backend dumps",
    rb"ML\xefR": _MLIR,
    rb"\x93NUMPY": _TENSOR,
    rb"PK\x03\x04": (
        "this is a zip archive; unpack it, or export it to ONNX if it is a PyTorch or Keras model, "
        "or give it as an input with -i if it is a .npz file"
    ),
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd": "this file is compressed; unpack it first",
}
_MISTAKEN_TEXTS = {
    r"\Aversion https://git-lfs": (
        "this is a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`"
    ),
    r"(?i)\A\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html|head|body|!--)": (
        "this is an HTML page, not the file that it shows; download the raw file instead"
    ),
    r'(?m)^[ \t]*(?:"?(?:builtin\.)?module\b[^:\n]*[{(]|"?func\.func\b|%\w+ = "?tosa\.)': _MLIR,
}
# The first key that belongs to one kind of JSON file decides.
_JSON_KEYS = {
    Format.TOSA_TEXT: {"_major", "_minor", "regions", "blocks"},
    Format.DESCRIPTOR: {"tosa_file", "ifm_name", "ifm_file", "ofm_name", "ofm_file"},
    Format.ONNX_JSON: {"irVersion", "ir_version", "opsetImport", "opset_import", "graph"},
}
_JSON_KEY = re.compile(rf"""\b({"|".join(set().union(*_JSON_KEYS.values()))})["']?\s*:""")
_JSON_TENSOR = re.compile(r"""\{\s*["']?(?:type["']?\s*:|data["']?\s*:)""")
_COMMENTS = re.compile(r"\s*+(?:(?://[^\n]*|#[^\n]*|/\*.*?\*/)\s*+)*+", re.DOTALL)
_ONNX_SYNTAX = re.compile(rf"<\s*(?:{ONNX_FIELD}|>)|{ONNX_SIGNATURE}")
_ONNX_BINARY = re.compile(rb"\x08[\x01-\x7f]|[\x12\x1a]|[\x3a\x42].{1,5}\x0a", re.DOTALL)


def detect(data: Buffer, source: str | None = None) -> Format:
    """The format of `data`. Anything else is an error that says what it is and what to do."""
    if is_tosa_binary(data):
        return Format.TOSA_BINARY
    head = bytes(data[:_HEAD_BYTES])
    for pattern, advice in _MISTAKEN_BINARIES.items():
        if re.match(pattern, head, re.DOTALL):
            raise malformed("format", advice, file=source)
    if _ONNX_BINARY.match(head):
        return Format.ONNX_BINARY

    text = clean_text(head, source, partial=True).text
    found = _text_format(text, source)
    if found is None and len(data) > len(head) and "\0" not in text:
        text = clean_text(data, source, partial=True).text  # the telling part may come late
        found = _text_format(text, source)
    if found is None:
        raise _unrecognised(text, source)
    return found


def is_tosa_binary(data: Buffer) -> bool:
    """Whether `data` starts like a TOSA FlatBuffer. Those of TOSA 0.23 have no identifier."""
    head = bytes(data[:32])
    if head[4:8] == TOSA_IDENTIFIER:
        return b"\0" in head
    # The root table follows the offset that leads to it, after at most some padding and its vtable.
    return re.match(rb"[\x04\x08\x0c\x10\x14]\0\0\0", head) is not None


def _text_format(text: str, source: str | None) -> Format | None:
    comments = _COMMENTS.match(text)
    start = comments.end() if comments else 0
    if text.startswith("{", start):
        if key := _JSON_KEY.search(text, start):
            return next(kind for kind, keys in _JSON_KEYS.items() if key[1] in keys)
        if _JSON_TENSOR.match(text, start):
            raise malformed("format", _TENSOR, file=source)
        return None
    if re.compile(ONNX_FIELD).match(text, start):
        return Format.ONNX_PROTOTEXT
    if _ONNX_SYNTAX.match(text, start):
        return Format.ONNX_SYNTAX
    for pattern, advice in _MISTAKEN_TEXTS.items():
        if re.search(pattern, text[:_HEAD_BYTES]):
            raise malformed("format", advice, file=source)
    # Without its opening brace it is still a graph, and the parser can say what is missing.
    return Format.TOSA_TEXT if re.search(r'\b_major"?\s*:', text[:_HEAD_BYTES]) else None


def _unrecognised(text: str, source: str | None) -> UnusableError:
    start = text.strip()[:24]
    if not start:
        return malformed("format", "the file is empty", file=source)
    message = "this is not a TOSA graph, an ONNX model or a test descriptor, or it is truncated"
    return malformed("format", f"{message}; it starts with {start!r}", file=source)
