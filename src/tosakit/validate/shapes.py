"""Giving the dynamic inputs of a graph their shapes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from tosakit.errors import malformed
from tosakit.ir.graph import Block, Constant, Graph, Node, Tensor, unused_name
from tosakit.ir.types import DYNAMIC, Shape, format_shape
from tosakit.numerics.dtypes import DType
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
        is_empty = any(size < 1 for size in shape)
        if declared and (is_empty or not declared.type.admits_shape(shape)):
            reason = "each size must be at least 1" if is_empty else f"it is {declared.type}"
            message = f"{name!r} cannot have shape {format_shape(shape)}: {reason}"
            raise malformed("input-shape", message, file=graph.source, tensor=name)


def with_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """The graph with these input shapes, and every dimension filled in that follows from them."""
    require_admitted(graph, shapes)
    bound = analyze(graph, shapes=shapes).graph
    blocks = {key: _sizes_stated(block, graph.blocks[key]) for key, block in bound.blocks.items()}
    return replace(bound, blocks=blocks)


def _sizes_stated(block: Block, before: Block) -> Block:
    """Replace the -1 of each RESHAPE whose output has become static: 1.0 allows it no longer."""
    tensors, nodes = dict(block.tensors), []
    for node in block.nodes:
        if _infers_size(before, node) and (output := tensors[node.outputs[0]]).type.is_static:
            name = unused_name(f"{output.name}_shape", tensors)
            sizes = Constant.of(np.array(output.type.shape, DType.SHAPE.numpy))
            tensors[name] = Tensor(name, tensors[node.inputs[1]].type, sizes)
            nodes.append(Node("CONST_SHAPE", (), (name,), {}, node.origin))
            nodes.append(replace(node, inputs=(node.inputs[0], name)))
        else:
            nodes.append(node)
    return replace(block, nodes=tuple(nodes), tensors=tensors)


def _infers_size(block: Block, node: Node) -> bool:
    if (node.op, len(node.inputs), len(node.outputs)) != ("RESHAPE", 2, 1):
        return False
    output, shape = block.tensors.get(node.outputs[0]), block.tensors.get(node.inputs[1])
    if output is None or shape is None or output.type.is_static:
        return False
    sizes = block.constant(shape.name)
    return sizes is not None and DYNAMIC in sizes
