"""MLIR's TOSA dialect, as text."""

from tosakit.formats.mlir.printer import to_text, write

__all__ = ["to_text", "write"]
