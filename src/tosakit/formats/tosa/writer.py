"""A graph to a file of either form. The same graph always gives the same bytes."""

import struct
from collections.abc import Iterator
from pathlib import Path

from tosakit.errors import unsupported
from tosakit.files import StrPath, atomic_write
from tosakit.formats.flatbuffers.binary_writer import MAX_SIZE, padding, write_binary
from tosakit.formats.flatbuffers.schema import Document, Piece, content
from tosakit.formats.flatbuffers.text_writer import write_text
from tosakit.formats.tosa.encode import STAMPS, encode
from tosakit.formats.tosa.generation import LAYOUTS
from tosakit.formats.tosa.layout import IDENTIFIER, Layout
from tosakit.ir.graph import Graph
from tosakit.versions import Version

WRITABLE = tuple(STAMPS)

_EXTERNAL_ALIGNMENT = 64


def write(graph: Graph, path: StrPath) -> None:
    """Write a graph in its own version, which is one of `WRITABLE`: as text if `path` is .json."""
    with atomic_write(path) as file:
        file.writelines(pieces(graph, text=Path(path).suffix.lower() == ".json"))


def to_bytes(graph: Graph, *, text: bool = False) -> bytes:
    """What `write` writes."""
    return b"".join(pieces(graph, text=text))


def require_writable(version: Version) -> None:
    if version not in WRITABLE:
        known = ", ".join(map(str, WRITABLE))
        raise unsupported("write-version", f"tosakit writes TOSA {known}, but not {version}")


def pieces(graph: Graph, *, text: bool, limit: int = MAX_SIZE) -> Iterator[bytes | memoryview]:
    """The file, piece by piece. Constants follow a FlatBuffer that would pass `limit` bytes."""
    require_writable(graph.version)
    layout = LAYOUTS[graph.version]
    document = encode(graph, layout)
    if text:
        yield from (piece.encode() for piece in write_text(document))
        yield b"\n"
        return
    data_size = sum(len(tensor[field]) for tensor, field in _data_fields(document))
    inline = _flatbuffer(document, layout) if data_size <= limit else None
    if inline and sum(map(len, inline)) <= limit:
        yield from map(content, inline)
    else:
        yield from map(content, _with_external_data(document, layout))


def _with_external_data(document: Document, layout: Layout) -> Iterator[Piece]:
    if layout.version < Version.V1_0:
        message = f"a file of TOSA {layout.version} holds at most 2 GB; write 1.0 or 1.1"
        raise unsupported("file-size", message)
    moved = []
    for tensor, field in list(_data_fields(document)):
        prefix, data = field.removesuffix("data"), tensor[field]
        tensor |= {field: b"", f"{prefix}offset": 0, f"{prefix}size": len(data)}
        moved.append((tensor, f"{prefix}offset", data))
    # The offsets do not change the FlatBuffer's size, so a first try tells where it ends.
    end = sum(map(len, _flatbuffer(document, layout)))
    tail = []
    for tensor, field, data in moved:
        lead = padding(end, _EXTERNAL_ALIGNMENT)
        tensor[field] = end + len(lead)
        tail += [lead, data]
        end += len(lead) + len(data)
    yield from _flatbuffer(document, layout)
    yield from tail


def _data_fields(document: Document) -> Iterator[tuple[Document, str]]:
    for region in document["regions"]:
        for tensor in region["blocks"][0]["tensors"]:
            yield from ((tensor, field) for field in ("data", "scale_data") if field in tensor)


def _flatbuffer(document: Document, layout: Layout) -> list[Piece]:
    try:
        return write_binary(document, layout.root, IDENTIFIER)
    except struct.error as error:
        message = f"a size or an attribute is too large for a TOSA file: {error}"
        raise unsupported("field-range", message) from error
