"""ExecuTorch programs: a method's TOSA delegates and the operators around them, as one graph."""

from tosakit.executorch.model import open_program

__all__ = ["open_program"]
