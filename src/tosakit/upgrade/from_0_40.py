"""From 0.40, where the element type alone decides what an average accumulates in."""

from tosakit.ir.graph import Node
from tosakit.numerics.dtypes import DType
from tosakit.transform.rewriter import Rewriter


def _average_pool(graph: Rewriter, node: Node) -> None:
    is_float = graph.output(node).type.dtype.is_float
    graph.change(node, acc_type=DType.FP32 if is_float else DType.INT32)


REWRITES = {"AVG_POOL2D": _average_pool}
