"""A file of either form to a graph."""

import re
from typing import Any

from tosakit.collector import collector_paused
from tosakit.errors import naming
from tosakit.formats.flatbuffers.binary_reader import read_binary, root_field_offsets
from tosakit.formats.flatbuffers.schema import Document, Table, Vector
from tosakit.formats.flatbuffers.text_reader import read_text
from tosakit.formats.relaxed_json import parse_json
from tosakit.formats.text import Buffer, clean_text
from tosakit.formats.tosa.captures import with_captures_passed
from tosakit.formats.tosa.decode import decode_blocks
from tosakit.formats.tosa.generation import STAMP_ONLY, TosaFile, read_document, read_stamp
from tosakit.formats.tosa.layout import IDENTIFIER
from tosakit.ir.graph import Graph
from tosakit.limits import OPERATORS
from tosakit.versions import Stamp, Version

MAGIC = rb"(?=.{0,31}\0)....%b|[\x04\x08\x0c\x10\x14]\0\0\0" % IDENTIFIER
"""How a binary starts. Those of TOSA 0.23 have no identifier, but their root table follows the
offset that leads to it, after at most some padding and its vtable."""


def read(data: Buffer, source: str | None = None, version: Version | None = None) -> Graph:
    """The graph in `data`, binary or text. The constants of a binary stay views of `data`.

    `source` names the file in messages. `version` is for files that do not state their own.
    """
    with naming(source), collector_paused():
        return _read(data, source, version)


def _read(data: Buffer, name: str | None, version: Version | None) -> Graph:
    file = None
    notices: tuple[str, ...] = ()
    if re.match(MAGIC, data, re.DOTALL):
        file = memoryview(data)
        source = _binary_source(file)
    else:
        text, notices = clean_text(data)
        source = _text_source(parse_json(text))
        del text
    stamp = read_stamp(source)
    reading = read_document(source, stamp, version)
    blocks, problems = decode_blocks(reading.document, reading.layout, file)
    if _may_capture(reading.layout.version, stamp):
        blocks = with_captures_passed(blocks)
    return Graph(
        reading.layout.version,
        blocks,
        source=name,
        stamp=stamp,
        problems=problems,
        notices=notices + reading.notices,
    )


def _may_capture(version: Version, stamp: Stamp | None) -> bool:
    """Whether Arm's model of the file's time let a block read the tensors of its caller."""
    return Version.V0_60 <= version <= Version.V1_0_RC or stamp == Stamp(1, 0, 0, draft=True)


def _binary_source(file: memoryview) -> TosaFile:
    return TosaFile(
        lambda root, strict: read_binary(file, root, strict=strict, on_list=_limit_operators),
        is_text=False,
        has_identifier=file[4:8] == IDENTIFIER,
        # Unlike flatc and the C++ writer, it stores the root's two fields in reverse.
        from_python_writer=root_field_offsets(file) == (8, 4),
    )


def _limit_operators(vector: Vector, length: int) -> None:
    if isinstance(vector.element, Table) and vector.element.name == "TosaOperator":
        OPERATORS.enforce(length, "the number of operators in one block")


def _text_source(value: Any) -> TosaFile:
    def document(root: Table, _strict: bool) -> Document:
        if root is STAMP_ONLY and isinstance(value, dict):
            return read_text({"version": value.get("version")}, root)
        return read_text(value, root)

    return TosaFile(document, is_text=True)
