"""The table of formats: how each is recognised, opened and written.

A row's functions import its package, so that a format costs nothing until a file has it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tosakit.errors import UnusableError, malformed, missing_extra, unsupported
from tosakit.files import StrPath, read_weights
from tosakit.formats import tosa
from tosakit.formats.options import ReadOptions
from tosakit.formats.text import Buffer, CleanText, clean_text
from tosakit.ir.graph import Graph
from tosakit.runtime.model import Model, TosaModel
from tosakit.versions import Version

Opener = Callable[[Buffer, str | None, ReadOptions], Model]
"""Given a file's content and its name."""


@dataclass(frozen=True, slots=True, eq=False)
class Format:
    open: Opener | str
    """A string tells a user who gave such a file as a graph what to do."""
    suffixes: tuple[str, ...] = ()
    """They decide only what is written. A file that is read is told by its content."""
    write: Callable[[Graph, StrPath], None] | None = None
    magic: bytes | None = None
    """How a binary file starts."""
    json_keys: tuple[str, ...] = ()
    """Of a JSON file. Its first key that belongs to any format decides."""
    opening: str | None = None
    """How a text starts, after its comments. What stands above that may be a title."""
    mark: str | None = None
    """What gives a text away anywhere near its top, if no format's opening fits."""
    has_entries: bool = False
    """Whether a file may hold several graphs, of which `entry` picks one."""


def _open_tosa(data: Buffer, source: str | None, options: ReadOptions) -> Model:
    version = Version.parse(options.tosa_version) if options.tosa_version else None
    return TosaModel(tosa.read(data, source, version))


def _open_onnx(form: str, data: Buffer, source: str | None, options: ReadOptions) -> Model:
    try:
        from tosakit.onnx import open_model
    except ModuleNotFoundError as error:
        user = f"{error.name} is not installed; an ONNX model"
        raise missing_extra(user, "onnx", file=source) from error
    return open_model(data if form == "binary" else _text(data, source), form, source)


def _open_mlir(form: str, data: Buffer, source: str | None, options: ReadOptions) -> Model:
    from tosakit.formats import mlir
    from tosakit.runtime.unsigned_ports import model_of

    text = _text(data, source) if form == "text" else mlir.bytecode_as_text(data, source)
    version = Version.parse(options.tosa_version) if options.tosa_version else None
    return model_of(mlir.read(text, source, options.entry, version))


def _write_mlir(graph: Graph, path: StrPath) -> None:
    from tosakit.formats import mlir

    mlir.write(graph, path)


def _open_executorch(data: Buffer, source: str | None, options: ReadOptions) -> Model:
    from tosakit.executorch import open_program

    return open_program(data, source, options)


def _open_tflite(form: str, data: Buffer, source: str | None, options: ReadOptions) -> Model:
    from tosakit.tflite import open_model

    return open_model(data if form == "binary" else _text(data, source), source, options)


_ONNX_FIELD = (
    "(?:ir_version|producer_name|producer_version|domain|model_version|doc_string|graph"
    r"|opset_import|metadata_props|functions)\s*[:{<]"
)
_MLIR_OPENING = (
    r"(?:builtin\.)?module\s*(?:[{@]|attributes)|(?:func\.|util\.)?func\s+(?:\w+\s+)?@"
    r'|"\w+\.\w+"\(|tosa\.variable\s|[#!%][\w$.]+ ?='
)
_A_TENSOR = "this is a tensor, not a graph; give the graph, and the tensor as an input with -i"

TOSA_BINARY = Format(_open_tosa, (".tosa",), tosa.write, magic=tosa.MAGIC)
TOSA_TEXT = Format(
    _open_tosa,
    (".json",),
    tosa.write,
    json_keys=("_major", "_minor", "regions", "blocks"),
    mark=r'\b_major"?\s*:',  # without its opening brace, the parser can say what is missing
)
DESCRIPTOR = Format(
    "this is a test's descriptor; its graph is the file that tosa_file names",
    json_keys=("tosa_file", "ifm_name", "ifm_file", "ofm_name", "ofm_file"),
)

# The first that fits counts, so binaries with an identifier come before those without.
FORMATS = (
    Format(partial(_open_tflite, "binary"), (".tflite",), magic=rb"....TFL3", has_entries=True),
    Format(_open_executorch, (".pte", ".bpte"), magic=rb"....(?:ET\d\d|BP08)", has_entries=True),
    Format(
        "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`",
        mark=r"\Aversion https://git-lfs",
    ),
    Format(
        "this is an HTML page, not the file that it shows; download the raw file instead",
        (".html",),
        mark=r"(?i)\A\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html|head|body|!--)",
    ),
    Format(partial(_open_mlir, "bytecode"), (".mlirbc",), magic=rb"ML\xefR", has_entries=True),
    Format(
        partial(_open_mlir, "text"),
        (".mlir",),
        _write_mlir,
        opening=_MLIR_OPENING,
        mark=r'(?m)^[ \t]*(?:"?(?:builtin\.)?module\b[^:\n]*[{(]|"?func\.func\b|%\w+ = "?tosa\.)',
        has_entries=True,
    ),
    TOSA_BINARY,
    TOSA_TEXT,
    DESCRIPTOR,
    Format(
        _A_TENSOR,
        (".npy",),
        magic=rb"\x93NUMPY",
        opening=r"""\{\s*["']?(?:type|data)["']?\s*:""",
    ),
    Format(
        "this is a zip archive; unpack it, or export it to ONNX if it is a PyTorch or Keras model, "
        "or give it as an input with -i if it is a .npz file",
        (".zip", ".npz", ".pt", ".pt2", ".pth", ".keras"),
        magic=rb"PK\x03\x04",
    ),
    Format(
        "this file is compressed; unpack it first",
        (".gz", ".xz", ".bz2", ".zst"),
        magic=rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd",
    ),
    Format(
        partial(_open_onnx, "binary"),
        (".onnx", ".pb"),
        magic=rb"\x08[\x01-\x7f]|[\x12\x1a]|[\x3a\x42].{1,5}\x0a",
    ),
    Format(
        partial(_open_onnx, "prototext"),
        (".textproto", ".prototxt", ".pbtxt", ".txtpb"),
        opening=_ONNX_FIELD,
    ),
    Format(
        partial(_open_onnx, "syntax"),
        (".onnxtxt", ".onnxtext"),
        opening=rf"<\s*(?:{_ONNX_FIELD}|>)|[\w.]+\s*\([^()]*\)\s*=>",
    ),
    Format(
        partial(_open_onnx, "json"),
        (".onnxjson",),
        json_keys=("irVersion", "ir_version", "opsetImport", "opset_import", "graph"),
    ),
    Format(
        partial(_open_tflite, "array"),
        (".c", ".cc", ".cpp", ".h"),
        mark=r"(?i)\b(?:0x54|84)u?\s*,\s*(?:0x46|70)u?\s*,\s*(?:0x4c|76)u?\s*,\s*(?:0x33|51)",
        has_entries=True,
    ),
)

# Of formats that are neither read nor written, but that a user may hope to convert to.
_OTHER_SUFFIXES = (
    *(".vgf", ".vmfb", ".ort", ".safetensors", ".gguf", ".h5", ".mlmodel", ".mlpackage"),
    *(".tar", ".tgz", ".xml", ".yaml", ".yml", ".dot", ".svg", ".png", ".pdf"),
)
_HEAD_BYTES = 1 << 16
_COMMENTS = r"(?s)\s*+(?:(?://[^\n]*|#[^\n]*|/\*.*?\*/)\s*+)*+"
_OPENINGS = "|".join(each.opening for each in FORMATS if each.opening)
_BY_JSON_KEY = {key: each for each in FORMATS for key in each.json_keys}
_JSON_KEY = rf"""\b({"|".join(_BY_JSON_KEY)})["']?\s*:"""


def read_model(path: StrPath) -> Buffer:
    """The content of a file of any format."""
    return read_weights(path, _binary_format)


def _binary_format(head: bytes) -> Format | None:
    return next((x for x in FORMATS if x.magic and re.match(x.magic, head, re.DOTALL)), None)


def detect(data: Buffer, source: str | None = None) -> Format:
    """The format of `data`."""
    head = bytes(data[:_HEAD_BYTES])
    if found := _binary_format(head):
        return found
    text = _text(head, source, partial=True).text
    found = _text_format(text)
    if found is None and len(data) > len(head) and "\0" not in text:
        text = _text(data, source, partial=True).text  # the telling part may come late
        found = _text_format(text)
    if found is None:
        raise _unrecognised(text, source)
    return found


def names_a_format(path: StrPath) -> bool:
    """Whether the name's suffix is that of any format, written or not."""
    suffix = Path(path).suffix.lower()
    return suffix in _OTHER_SUFFIXES or any(suffix in each.suffixes for each in FORMATS)


def writer_for(path: StrPath) -> Callable[[Graph, StrPath], None]:
    """By the name's suffix. One that names no format gets a TOSA binary."""
    suffix = Path(path).suffix.lower()
    found = next((each for each in FORMATS if suffix in each.suffixes), TOSA_BINARY)
    if found.write is None or suffix in _OTHER_SUFFIXES:
        known = ", ".join(each.suffixes[0] for each in FORMATS if each.write)
        message = f"tosakit does not write {suffix} files; it writes TOSA, as {known}"
        raise unsupported("format", message, file=path)
    return found.write


def _text(data: Buffer, source: str | None, partial: bool = False) -> CleanText:
    return clean_text(data, source, partial=partial, opening=_OPENINGS)


def _text_format(text: str) -> Format | None:
    comments = re.match(_COMMENTS, text)
    start = comments.end() if comments else 0
    is_json = text.startswith("{", start)
    if is_json and (key := re.compile(_JSON_KEY).search(text, start)):
        return _BY_JSON_KEY[key[1]]
    for each in FORMATS:
        if each.opening and re.compile(each.opening).match(text, start):
            return each
    head = "" if is_json else text[:_HEAD_BYTES]
    return next((each for each in FORMATS if each.mark and re.search(each.mark, head)), None)


def _unrecognised(text: str, source: str | None) -> UnusableError:
    start = text.strip()[:24]
    if not start:
        return malformed("format", "the file is empty", file=source)
    known = "a TOSA graph, a test descriptor, or an MLIR, ONNX, TFLite or ExecuTorch file"
    message = f"this is not {known}, or it is truncated"
    return malformed("format", f"{message}; it starts with {start!r}", file=source)
