"""Strides that do not divide their input. TOSA forbids them, but LLVM used to round down."""

from dataclasses import replace

from tosakit.ir.graph import Graph, Node, Tensor
from tosakit.ir.types import DYNAMIC
from tosakit.numerics.dtypes import DType
from tosakit.transform.rewriter import Rewriter, rewrite
from tosakit.transform.windows import WINDOWED, window_reach


def with_windows_fitted(graph: Graph) -> Graph:
    """Without the padding and the input that no window reaches, and with a notice of that."""
    fitted: list[Node] = []

    def fit(rewriter: Rewriter, node: Node) -> None:
        is_declared = set(node.inputs) <= rewriter.source.tensors.keys()
        inputs = rewriter.inputs(node) if is_declared else []
        spare = _spare(node, inputs)
        if not any(spare):
            rewriter.keep(node)
            return
        fitted.append(node)
        x, pad, shape = inputs[0], list(node.attrs["pad"]), list(inputs[0].type.shape)
        for axis, count in enumerate(spare):
            of_padding = min(count, pad[2 * axis + 1])
            pad[2 * axis + 1] -= of_padding
            shape[axis + 1] -= count - of_padding
        if tuple(shape) != x.type.shape:
            start = rewriter.constant("start", [0] * len(shape), DType.SHAPE)
            size = rewriter.constant("size", shape, DType.SHAPE)
            inputs[0] = rewriter.fresh("sliced", x, shape=tuple(shape))
            rewriter.node("SLICE", [x, start, size], [inputs[0]])
        rewriter.change(node, None, inputs, pad=pad)

    graph = rewrite(graph, dict.fromkeys(WINDOWED, fit))
    notices = [
        f"the stride of {node.origin.operator} at {node.origin.place} does not divide its input, "
        "which TOSA forbids; such sizes were rounded down, as LLVM did before TOSA 1.0"
        for node in fitted[:1]
    ]
    return replace(graph, notices=(*graph.notices, *notices))


def _spare(node: Node, inputs: list[Tensor]) -> list[int]:
    """What lies behind the last window along each axis. Nothing if the node has other faults."""
    axes, is_pool = 3 if node.op == "CONV3D" else 2, node.op.endswith("POOL2D")
    tensors = inputs[: 1 if is_pool else 2]
    if [each.type.rank for each in tensors] != [axes + 2] * (1 if is_pool else 2):
        return []
    for name in ("pad", "stride", "kernel" if is_pool else "dilation"):
        values, (length, least) = (
            node.attrs.get(name),
            (2 * axes, 0) if name == "pad" else (axes, 1),
        )
        is_list = isinstance(values, list) and len(values) == length
        if not (values and is_list and all(type(x) is int and x >= least for x in values)):
            return []
    x, *weights = tensors
    if DYNAMIC in x.type.shape[1:-1] or not all(each.type.is_static for each in weights):
        return []
    spare, pad = [], node.attrs["pad"]
    for axis, reach in enumerate(window_reach(node, weights)):
        size, after = x.type.shape[axis + 1], pad[2 * axis + 1]
        travel = pad[2 * axis] + size + after - reach
        spare.append(travel % node.attrs["stride"][axis])
        if travel < 0 or spare[-1] >= size + after:
            return []
    return spare
