"""Open, check and run TOSA graphs and ONNX models, exactly and fast.

The names in `__all__` and those of `tosakit.compat` are the public interface. They are imported on
first use, so that the command line starts without NumPy or LLVM.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Diagnostic": "errors",
    "Graph": "ir.graph",
    "InvalidGraphError": "errors",
    "Session": "engine.session",
    "TosaError": "errors",
    "UnpredictableError": "errors",
    "UnusableError": "errors",
    "Verdict": "conformance.verdict",
    "assert_conforms": "conformance.verification",
    "check": "api",
    "load": "api",
    "save": "api",
    "verify": "conformance.verification",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tosakit' has no attribute {name!r}")
    return getattr(import_module(f"tosakit.{_HOMES[name]}"), name)
