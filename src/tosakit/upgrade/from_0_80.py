"""From 0.80, where RESHAPE may infer a size and ordinary operators do the arithmetic of shapes."""

from dataclasses import replace

from tosakit.ir.graph import Graph, Node, Tensor
from tosakit.numerics.dtypes import DType
from tosakit.transform.rewriter import Rewriter, reinterpreted, retyped

_SHAPE_TWINS = {
    "CONST": "CONST_SHAPE",
    "CONCAT": "CONCAT_SHAPE",
    "ADD": "ADD_SHAPE",
    "SUB": "SUB_SHAPE",
    "MUL": "MUL_SHAPE",
    "INTDIV": "DIV_SHAPE",
}


def shapes_as_vectors(graph: Graph) -> Graph:
    """A single size was of rank 0."""
    return retyped(graph, _as_vector)


def _as_vector(tensor: Tensor) -> Tensor:
    if tensor.type.dtype is DType.SHAPE and tensor.type.rank == 0:
        return reinterpreted(tensor, replace(tensor.type, shape=(1,)))
    return tensor


def _shape_twin(graph: Rewriter, node: Node) -> None:
    if graph.output(node).type.dtype is DType.SHAPE:
        graph.change(node, _SHAPE_TWINS[node.op], axis=None, shift=None)
    else:
        graph.keep(node)


def _reshape(graph: Rewriter, node: Node) -> None:
    output = graph.output(node).type
    graph.change(node, shape=output.shape if output.is_static else node.attrs["shape"])


REWRITES = {**dict.fromkeys(_SHAPE_TWINS, _shape_twin), "RESHAPE": _reshape}
