"""Telling the user how a converted file's inputs and outputs stand for the model's."""

from collections.abc import Iterable, Iterator

from tosakit.ir.graph import Graph
from tosakit.runtime.model import TensorInfo
from tosakit.symbolic import types


def interface_lines(
    graph: Graph, inputs: Iterable[TensorInfo], outputs: Iterable[TensorInfo]
) -> Iterator[str]:
    """What a TOSA file cannot say of them: their quantisation, and types that it lacks."""
    tensors = graph.main.tensors
    for side, ports in (("input", inputs), ("output", outputs)):
        for port in ports:
            if port.optional or port.name not in tensors:
                continue
            if port.scale is not None:
                facts = f"scale {port.scale:.9g} and zero point {port.zero_point}"
                yield f"{side} {port.name!r} is quantised to {port.dtype}, with {facts}"
            if (held_as := tensors[port.name].type.dtype).numpy != port.dtype:
                what = "bits" if types.offset(port.dtype) else "values"
                yield f"{side} {port.name!r} is {held_as}, with the {what} of the {port.dtype}"
