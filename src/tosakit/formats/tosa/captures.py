"""Blocks that read their caller's tensors, as converters wrote them from 0.60 until 1.0.

A block of a graph sees only its own tensors. So each captured constant or variable is declared
again inside, and any other tensor becomes one more input, which a loop passes on unchanged.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tosakit.formats.tosa.attributes import BLOCK_ATTRIBUTES
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Node, Tensor, unused_name


def with_captures_passed(blocks: Mapping[str, Block]) -> dict[str, Block]:
    """The blocks, callers first, each with all the tensors that it uses."""
    result = dict(blocks)
    if len(blocks) == 1:
        return result
    calls = Counter(
        key for block in blocks.values() for node in block.nodes for key in _callees(node)
    )
    captures: dict[str, list[str]] = {}
    for key, block in reversed(result.items()):
        used = [name for node in block.nodes for name in node.inputs] + list(block.outputs)
        for node in block.nodes:
            used += [name for callee in _callees(node) for name in captures.get(callee, ())]
        # A block with several callers has no one scope around it.
        if calls[key] == 1 and block is not next(iter(blocks.values())):
            captures[key] = [name for name in dict.fromkeys(used) if name not in block.tensors]
    if not any(captures.values()):
        return result
    for key in blocks:
        block, tensors, nodes = result[key], dict(result[key].tensors), []
        for node in block.nodes:
            is_sound = key not in _callees(node) and set(_callees(node)) <= captures.keys()
            nodes.append(_passing(node, block, tensors, captures, result) if is_sound else node)
        result[key] = replace(block, nodes=tuple(nodes), tensors=tensors)
    return result


def _callees(node: Node) -> list[str]:
    return list(dict.fromkeys(node.attrs[name] for name in BLOCK_ATTRIBUTES if name in node.attrs))


def _passing(
    node: Node,
    caller: Block,
    tensors: dict[str, Tensor],
    captures: Mapping[str, list[str]],
    blocks: dict[str, Block],
) -> Node:
    """The node with its further operands. Its callees and the caller's `tensors` are updated."""
    passed: dict[str, Tensor] = {}
    for key in _callees(node):
        declared, constants = dict(blocks[key].tensors), []
        for name in filter(caller.tensors.__contains__, captures[key]):
            tensor, producer = caller.tensors[name], caller.producers.get(name)
            if producer and producer.op in CONSTANT_OPERATORS and not tensor.variable:
                constants.append(producer)
            elif not tensor.variable:
                passed[name] = tensor
            declared[name] = tensor
        blocks[key] = replace(blocks[key], nodes=(*constants, *blocks[key].nodes), tensors=declared)
    for key in _callees(node):
        is_body = key == node.attrs.get("body_graph")
        blocks[key] = _taking(blocks[key], passed, set(captures[key]), is_body)
    is_loop = node.op == "WHILE_LOOP"
    results = [_declare(tensors, tensor) for tensor in passed.values() if is_loop]
    return replace(node, inputs=(*node.inputs, *passed), outputs=(*node.outputs, *results))


def _taking(block: Block, passed: Mapping[str, Tensor], used: set[str], is_body: bool) -> Block:
    """The block with further inputs. Those that only its sibling uses get names of their own."""
    tensors = dict(block.tensors)
    names = [name if name in used else _declare(tensors, tensor) for name, tensor in passed.items()]
    outputs = (*block.outputs, *names) if is_body else block.outputs
    return replace(block, tensors=tensors, inputs=(*block.inputs, *names), outputs=outputs)


def _declare(tensors: dict[str, Tensor], like: Tensor) -> str:
    name = unused_name(f"{like.name}_passed", tensors)
    tensors[name] = Tensor(name, like.type)
    return name
