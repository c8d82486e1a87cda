"""The facts about a graph that `info` shows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tosakit.ir.frontend import Port
from tosakit.ir.graph import Block, Graph
from tosakit.ops import operator_named
from tosakit.ops.call import Call
from tosakit.validate.analysis import analyze
from tosakit.validate.target import smallest_target


def describe(graph: Graph) -> dict[str, Any]:
    """The facts, ready for JSON. A dynamic dimension is -1."""
    analysis = analyze(graph)
    blocks, main, frontend = analysis.graph.blocks.values(), analysis.graph.main, graph.frontend
    profiles, extensions = smallest_target(analysis.needs)
    operators = Counter(node.op for block in blocks for node in block.nodes)
    stored = [each.type for block in blocks for each in block.tensors.values() if each.data]
    is_countable = not analysis.problems and all(block.is_static for block in blocks)
    return {
        "file": graph.source,
        "version": str(graph.version),
        "stamp": graph.stamp and str(graph.stamp),
        "source_format": frontend and frontend.description,
        "inputs": list(_ports(frontend.inputs) if frontend else _tensors(main, main.inputs)),
        "outputs": list(_ports(frontend.outputs) if frontend else _tensors(main, main.outputs)),
        "awaits": list(frontend.awaits) if frontend else [],
        "operators": dict(operators.most_common()),
        "macs": sum(count_macs(graph, block) for block in blocks) if is_countable else None,
        "constant_bytes": sum((each.size * each.dtype.bits + 7) // 8 for each in stored),
        "profiles": profiles,
        "extensions": extensions,
        "problems": len(analysis.problems),
    }


def _ports(ports: Iterable[Port]) -> Iterator[dict[str, Any]]:
    for port in ports:
        yield {"name": port.name, "dtype": port.dtype.name, "shape": port.shape}


def _tensors(block: Block, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        if name in block.tensors:
            declared = block.tensors[name].type
            shape = declared.shape if declared.ranked else None
            yield {"name": name, "dtype": declared.element, "shape": shape}


def count_macs(graph: Graph, block: Block) -> int:
    """The multiply-accumulates of one pass through a valid block."""
    total = 0
    for node in block.nodes:
        operator = operator_named(node.op, graph.version)
        if operator and operator.macs:
            inputs, outputs = (
                [block.tensors[name].type for name in side] for side in (node.inputs, node.outputs)
            )
            total += operator.macs(
                Call(operator, node, graph.version, inputs, outputs, block.constant)
            )
    return total
