"""The facts about a graph that `info` shows."""

from collections import Counter
from typing import Any

from tosakit.ir.graph import Block, Graph, Node
from tosakit.ir.types import TensorType
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.validate.analysis import analyze
from tosakit.validate.target import smallest_target


def describe(graph: Graph) -> dict[str, Any]:
    """The facts, ready for JSON."""
    analysis = analyze(graph)
    blocks = analysis.graph.blocks.values()
    profiles, extensions = smallest_target(analysis.needs)
    operators = Counter(node.op for block in blocks for node in block.nodes)
    stored = [each.type for block in blocks for each in block.tensors.values() if each.data]
    is_countable = not analysis.problems and all(block.is_static for block in blocks)
    return {
        "version": str(graph.version),
        "stamp": graph.stamp and str(graph.stamp),
        "operators": dict(operators.most_common()),
        "macs": sum(count_macs(graph, block) for block in blocks) if is_countable else None,
        "constant_bytes": sum(map(packed_bytes, stored)),
        "profiles": profiles,
        "extensions": extensions,
        "problems": len(analysis.problems),
    }


def count_macs(graph: Graph, block: Block) -> int:
    """The multiply-accumulates of one pass through a valid block."""
    return sum(node_macs(graph, block, node) for node in block.nodes)


def node_macs(graph: Graph, block: Block, node: Node) -> int:
    operator = operator_named(node.op, graph.version)
    if operator is None or operator.macs is None:
        return 0
    inputs, outputs = (
        [block.tensors[name].type for name in side] for side in (node.inputs, node.outputs)
    )
    return operator.macs(Call(operator, node, graph.version, inputs, outputs, block.constant))


def packed_bytes(declared: TensorType) -> int:
    return (declared.size * declared.dtype.bits + 7) // 8
