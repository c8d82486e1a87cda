"""Giving the dynamic inputs of a graph their shapes."""

from collections.abc import Iterable, Mapping

from tosakit.errors import malformed
from tosakit.ir.graph import Graph
from tosakit.ir.types import Shape, format_shape
from tosakit.validate.analysis import analyze


def require_known_inputs(graph: Graph, names: Iterable[str]) -> None:
    """Refuse a name that is not one of the graph's inputs."""
    for name in names:
        if name not in graph.main.inputs:
            inputs = ", ".join(map(repr, graph.main.inputs)) or "none"
            message = f"{name!r} is not an input of the graph; its inputs are {inputs}"
            raise malformed("input-name", message, file=graph.source, tensor=name)


def require_admitted(graph: Graph, shapes: Mapping[str, Shape]) -> None:
    """Refuse a shape that its input's declaration does not allow."""
    require_known_inputs(graph, shapes)
    for name, shape in shapes.items():
        declared = graph.main.tensors.get(name)
        if declared and (not declared.type.admits_shape(shape) or min(shape, default=1) < 1):
            message = f"{name!r} cannot have shape {format_shape(shape)}: it is {declared.type}"
            raise malformed("input-shape", message, file=graph.source, tensor=name)


def with_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """The graph with these input shapes, and every dimension filled in that follows from them."""
    if graph.frontend is not None:
        return graph.frontend.with_shapes(shapes)
    require_admitted(graph, shapes)
    return analyze(graph, shapes=shapes).graph
