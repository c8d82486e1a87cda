"""The facts about a model that `info` shows."""

from typing import Any

from tosakit.ir.graph import Block, Graph
from tosakit.runtime.model import Model, TensorInfo
from tosakit.validate.description import describe
from tosakit.versions import Version

_NO_GRAPH = Graph(Version.V1_0, {"main": Block("main", (), {}, (), ())})


def describe_model(model: Model) -> dict[str, Any]:
    """The facts, ready for JSON. A dynamic dimension is -1."""
    return {
        "file": model.source,
        "source_format": model.description,
        "inputs": list(map(_port, model.all_inputs)),
        "outputs": list(map(_port, model.outputs)),
        "awaits": list(model.awaits),
        "cuts": model.cuts(),
        **model.contents,
        **describe(_NO_GRAPH if model.awaits else model.graph),
    }


def _port(port: TensorInfo) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": port.name, "dtype": port.element, "shape": port.sizes}
    if port.shape and any(isinstance(size, str) for size in port.shape):
        facts["dimensions"] = [size if isinstance(size, str) else None for size in port.shape]
    if port.scale is not None:
        facts |= {"scale": port.scale, "zero_point": port.zero_point}
    return facts
