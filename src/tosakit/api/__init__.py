"""The package's top-level functions: load, check and save."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence

from tosakit.api.formats import Format, detect, read_model, writer_for
from tosakit.errors import Diagnostic, malformed
from tosakit.files import StrPath
from tosakit.formats.options import ReadOptions
from tosakit.formats.text import Buffer
from tosakit.ir.types import Shape
from tosakit.runtime.model import Model, as_model
from tosakit.validate.target import Target
from tosakit.versions import Version

Graph = Model
"""The public name of what `load` gives."""


def load(
    source: StrPath | bytes | bytearray | memoryview,
    *,
    tosa_version: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    entry: str | None = None,
    match: str = "litert",
) -> Graph:
    """Open a TOSA, MLIR, ONNX, TFLite or ExecuTorch file, told apart by content.

    Args:
        source: A path, or the file's bytes.
        tosa_version: Such as "0.40", for an old binary whose layout leaves its version open.
        shapes: Shapes for inputs with dynamic dimensions. A Session needs none: it takes them from
            its inputs.
        entry: Which function, signature, method or delegate, where a file has several.
        match: Whose reference kernels a TFLite model follows: "litert" or "micro".

    Raises:
        UnusableError: The file cannot be read. A graph that is merely invalid loads: see `check`.
    """
    options = ReadOptions(tosa_version, _as_shapes(shapes or {}), entry, match)
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(bytes(source), None, options)
    if isinstance(source, str) and _is_content(source):
        raise malformed("option", "load reads a str as a path; give a graph's text as bytes")
    if not isinstance(source, str | os.PathLike):
        raise malformed("option", f"load takes a path or bytes, not {type(source).__name__}")
    return decode(read_model(source), os.fspath(source), options)


def decode(
    data: Buffer, source: str | None, options: ReadOptions, found: Format | None = None
) -> Model:
    """`load`, for what has been read from the file `source`, and perhaps recognised."""
    found = found or detect(data, source)
    if isinstance(found.open, str):
        raise malformed("format", found.open, file=source)
    if options.entry is not None and not found.has_entries:
        message = f"the entry {options.entry!r} is asked for, but this format has only one graph"
        raise malformed("option", message, file=source)
    model = found.open(data, source, options)
    return model.with_shapes(options.shapes) if options.shapes else model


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
    return as_model(graph, "check").problems(Target.parse(profile, extensions, level))


def save(graph: Graph, path: StrPath, version: str = "1.0") -> None:
    """Write a graph as TOSA "1.0", "1.1" or "0.80".

    It is JSON if the name ends in .json, MLIR if it ends in .mlir, and otherwise binary.

    Raises:
        TosaError: The graph is not valid, the version cannot express it, or the name's suffix is
            that of another format. Nothing is written.
    """
    from tosakit.upgrade import convert

    model, write, wanted = as_model(graph, "save"), writer_for(path), Version.parse(version)
    write(model.with_port_sources(convert(model.standalone(wanted), wanted)), path)


def _is_content(text: str) -> bool:
    """Whether it is a file's text, given in place of its name."""
    return "{" in text and ("\n" in text or ":" in text) and not os.path.lexists(text)


def _as_shapes(given: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    try:
        return {name: tuple(map(operator.index, shape)) for name, shape in dict(given).items()}
    except (TypeError, ValueError):
        message = f"shapes is {given!r}; it must be like {{'x': (1, 3, 224, 224)}}"
        raise malformed("option", message) from None
