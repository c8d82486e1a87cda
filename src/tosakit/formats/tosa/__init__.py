"""TOSA graphs of every version, as FlatBuffers and as JSON."""

from tosakit.formats.tosa.reader import MAGIC, read
from tosakit.formats.tosa.writer import WRITABLE, require_writable, to_bytes, write

__all__ = ["MAGIC", "WRITABLE", "read", "require_writable", "to_bytes", "write"]
