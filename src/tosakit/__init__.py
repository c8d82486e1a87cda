"""Open, check and run TOSA, MLIR, ONNX, TFLite and ExecuTorch graphs, exactly and fast.

The names in `__all__` and those of `tosakit.compat` are the public interface. They are imported on
first use, so that the command line starts without NumPy or LLVM.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tosakit import compat
    from tosakit.api import Graph, check, load, save
    from tosakit.building import GraphBuilder, GraphValue
    from tosakit.comparing.running import compare
    from tosakit.conformance.judging.verification import assert_conforms, verify
    from tosakit.errors import (
        Diagnostic,
        InvalidGraphError,
        TosaError,
        UnpredictableError,
        UnusableError,
    )
    from tosakit.judge.verdict import Verdict
    from tosakit.runtime.model import TensorInfo
    from tosakit.runtime.operators import OperatorInfo
    from tosakit.runtime.session import Session

__all__ = [
    "Diagnostic",
    "Graph",
    "GraphBuilder",
    "GraphValue",
    "InvalidGraphError",
    "OperatorInfo",
    "Session",
    "TensorInfo",
    "TosaError",
    "UnpredictableError",
    "UnusableError",
    "Verdict",
    "assert_conforms",
    "check",
    "compare",
    "compat",
    "load",
    "save",
    "verify",
]

# The lightest first, so that a name costs no more imports than it needs.
_HOMES = (
    "errors",
    "api",
    "runtime.model",
    "runtime.operators",
    "runtime.session",
    "building",
    "judge.verdict",
    "conformance.judging.verification",
    "comparing.running",
)


def __getattr__(name: str) -> object:
    if name == "compat":
        return import_module("tosakit.compat")
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"tosakit.{home}"), name, None):
            globals()[name] = found
            return found
    raise AttributeError(f"module 'tosakit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
