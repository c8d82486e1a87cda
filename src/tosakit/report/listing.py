"""A graph as a few lines of text, for reports."""

import reprlib
from collections.abc import Iterator
from itertools import islice

from tosakit.ir.graph import Block, Graph, Node

_MOST_LINES = 60
_MOST_VALUES = 8


def graph_listing(graph: Graph) -> tuple[str, ...]:
    """Each block's inputs, operators and outputs. The graph need not be valid."""
    lines = tuple(islice(_lines(graph), _MOST_LINES + 1))
    return lines if len(lines) <= _MOST_LINES else (*lines[:_MOST_LINES], "...")


def _lines(graph: Graph) -> Iterator[str]:
    yield f"TOSA {graph.version}"
    for block in graph.blocks.values():
        yield f"{block.name}({_declarations(block, block.inputs)}):"
        yield from (f"  {_statement(block, node)}" for node in block.nodes)
        yield f"  return {', '.join(block.outputs)}"


def _declarations(block: Block, names: tuple[str, ...]) -> str:
    tensors = block.tensors
    return ", ".join(f"{name}: {tensors[name].type if name in tensors else '?'}" for name in names)


def _statement(block: Block, node: Node) -> str:
    arguments = [*node.inputs, *(f"{key}={_text(value)}" for key, value in node.attrs.items())]
    tensor = block.tensors.get(node.outputs[0]) if node.outputs and not node.inputs else None
    if tensor and tensor.data and not tensor.type.scale:
        is_short = tensor.type.size <= _MOST_VALUES
        arguments += map(str, tensor.data.array.ravel()) if is_short else ["..."]
    return f"{_declarations(block, node.outputs)} = {node.op}({', '.join(arguments)})"


def _text(value: object) -> str:
    return reprlib.repr(value) if isinstance(value, tuple | list | bytes) else str(value)
