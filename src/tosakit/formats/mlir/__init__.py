"""MLIR's TOSA dialect, as text."""

from tosakit.formats.mlir.printer import to_text, write
from tosakit.formats.mlir.reader import bytecode_as_text, read

__all__ = ["bytecode_as_text", "read", "to_text", "write"]
