"""The package's top-level functions: load, check and save."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence

from tosakit.errors import Diagnostic, malformed, unsupported
from tosakit.files import StrPath, read_or_map
from tosakit.formats import tosa
from tosakit.formats.detect import Format, detect
from tosakit.formats.text import Buffer
from tosakit.ir.graph import Graph, require_graph
from tosakit.ir.types import Shape
from tosakit.validate.analysis import analyze
from tosakit.validate.shapes import with_shapes
from tosakit.validate.target import Target
from tosakit.versions import Version


def load(
    source: StrPath | bytes | bytearray | memoryview,
    *,
    tosa_version: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Graph:
    """Open a TOSA graph or an ONNX model, text or binary, told apart by content.

    Args:
        source: A path, or the file's bytes.
        tosa_version: Such as "0.40", for an old binary whose layout leaves its version open.
        shapes: Shapes for inputs with dynamic dimensions. A Session needs none: it takes them from
            its inputs.

    Raises:
        UnusableError: The file cannot be read. A graph that is merely invalid loads: see `check`.
    """
    data: Buffer
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = None, bytes(source)
    elif isinstance(source, str) and "{" in source and "\n" in source:
        raise malformed("option", "load reads a str as a path; give a graph's text as bytes")
    elif isinstance(source, str | os.PathLike):
        name, data = os.fspath(source), read_or_map(source)
    else:
        raise malformed("option", f"load takes a path or bytes, not {type(source).__name__}")
    return decode(data, name, tosa_version, shapes)


def decode(
    data: Buffer,
    source: str | None,
    tosa_version: str | None,
    shapes: Mapping[str, Sequence[int]] | None,
) -> Graph:
    """`load`, for what has been read from the file `source`."""
    graph = _by_format(data, source, Version.parse(tosa_version) if tosa_version else None)
    return with_shapes(graph, _as_shapes(shapes)) if shapes else graph


def check(
    graph: Graph,
    *,
    profile: str | Iterable[str] | None = None,
    extensions: Iterable[str] | None = None,
    level: str = "none",
) -> list[Diagnostic]:
    """Every problem that can be found without data. The list is empty for a valid graph.

    Args:
        graph: From `load`.
        profile: Such as "PRO-INT". By default any profile and extension may be used.
        extensions: Such as ["EXT-INT16"]. Given a profile or extensions, no others may be used.
        level: "none" or "8k".
    """
    require_graph(graph, "check")
    return analyze(graph, Target.parse(profile, extensions, level)).problems


def save(graph: Graph, path: StrPath, version: str = "1.0") -> None:
    """Write a graph as TOSA "1.0", "1.1" or "0.80": text if the name ends in .json, else binary.

    Raises:
        TosaError: The graph is not valid, or the version cannot express it. Nothing is written.
    """
    from tosakit.upgrade import convert

    require_graph(graph, "save")
    tosa.write(convert(graph, Version.parse(version)), path)


def _as_shapes(given: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    try:
        return {name: tuple(map(operator.index, shape)) for name, shape in dict(given).items()}
    except (TypeError, ValueError):
        message = f"shapes is {given!r}; it must be like {{'x': (1, 3, 224, 224)}}"
        raise malformed("option", message) from None


def _by_format(data: Buffer, source: str | None, version: Version | None) -> Graph:
    found = detect(data, source)
    if found in (Format.TOSA_BINARY, Format.TOSA_TEXT):
        return tosa.read(data, source, version)
    if found is Format.DESCRIPTOR:
        message = "this is a test's descriptor; its graph is the file that tosa_file names"
        raise malformed("format", message, file=source)
    try:
        from tosakit.onnx import load_model
    except ModuleNotFoundError as error:
        message = f"an ONNX model needs the `onnx` extra, and {error.name} is not installed"
        raise unsupported("extra", f"{message}: pip install '.[onnx]'", file=source) from error
    return load_model(data, found, source)
