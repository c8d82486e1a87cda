"""The size of -1, by which MLIR leaves a size of RESHAPE or SLICE to be worked out."""

from tosakit.ir.graph import Graph, Node, Tensor
from tosakit.ir.types import DYNAMIC
from tosakit.numerics.dtypes import DType
from tosakit.transform.rewriter import Rewriter, rewrite

_OPERAND_COUNTS = {"RESHAPE": 2, "SLICE": 3}


def with_sizes_stated(graph: Graph) -> Graph:
    """TOSA has it only for a RESHAPE to a dynamic shape."""
    return rewrite(graph, dict.fromkeys(_OPERAND_COUNTS, _state_sizes))


def needs_shape_arithmetic(graph: Graph) -> bool:
    """Whether `with_sizes_stated` has added any. The file need not know that 1.0 has none."""
    nodes = (node for block in graph.blocks.values() for node in block.nodes)
    return any(node.op == "DIM" and node.origin.operator == "tosa.slice" for node in nodes)


def _state_sizes(graph: Rewriter, node: Node) -> None:
    declared = graph.source.tensors
    is_whole = len(node.inputs) == _OPERAND_COUNTS[node.op] and len(node.outputs) == 1
    if is_whole and all(name in declared for name in node.inputs + node.outputs):
        inputs, output = graph.inputs(node), graph.output(node).type
        sizes = _values(graph, inputs[-1])
        if DYNAMIC in sizes and node.op == "SLICE":
            stated = _rest_of_axes(graph, inputs[0], _values(graph, inputs[1]), sizes)
            graph.change(node, None, [*inputs[:-1], stated or inputs[-1]])
            return
        if sizes.count(DYNAMIC) == 1 and output.is_static and output.rank == len(sizes):
            sizes[sizes.index(DYNAMIC)] = output.shape[sizes.index(DYNAMIC)]
            graph.change(node, None, [inputs[0], graph.constant("shape", sizes, DType.SHAPE)])
            return
    graph.keep(node)


def _values(graph: Rewriter, shape: Tensor) -> list[int]:
    values = graph.value(shape) if shape.type.dtype is DType.SHAPE else None
    return [] if values is None else values.ravel().tolist()


def _rest_of_axes(graph: Rewriter, x: Tensor, starts: list[int], sizes: list[int]) -> Tensor | None:
    """A SLICE's sizes, where -1 stands for all that follows the start."""
    shape = x.type.shape if x.type.ranked else (DYNAMIC,) * len(sizes)
    if not len(shape) == len(starts) == len(sizes) or min(starts) < 0:
        return None
    axes = list(zip(shape, starts, sizes, strict=True))
    known = [length - start if size == DYNAMIC else size for length, start, size in axes]
    is_open = [length == size == DYNAMIC for length, _, size in axes]
    if not any(is_open):
        return graph.constant("size", known, DType.SHAPE)
    parts = []
    for axis, start in enumerate(starts):
        part = graph.constant("size", [start if is_open[axis] else known[axis]], DType.SHAPE)
        if is_open[axis]:
            length, rest = graph.fresh("length", part), graph.fresh("rest", part)
            graph.node("DIM", [x], [length], axis=axis)
            graph.node("SUB_SHAPE", [length, part], [rest])
            part = rest
        parts.append(part)
    joined = graph.fresh("sizes", parts[0], shape=(len(parts),))
    graph.node("CONCAT_SHAPE", parts, [joined])
    return joined
