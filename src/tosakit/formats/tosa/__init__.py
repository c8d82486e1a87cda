"""TOSA graphs of every version, as FlatBuffers and as JSON."""

from tosakit.formats.tosa.reader import read

__all__ = ["read"]
