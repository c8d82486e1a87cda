"""A graph's operators, as a user inspects them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Graph, Node, Origin
from tosakit.numerics.dtypes import DType
from tosakit.runtime.model import TensorInfo, tensor_info
from tosakit.validate.analysis import analyze
from tosakit.validate.description import node_macs, packed_bytes
from tosakit.validate.structure import operations


@dataclass(frozen=True, slots=True, eq=False)
class OperatorInfo:
    """One use of a TOSA operator. An input that is a constant has a `value`."""

    op: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    attributes: Mapping[str, Any]
    origin: Origin
    """The `operator`, `place` and `location` in the user's file that it came from."""
    block: str
    node: Node = field(repr=False)


def operators_of(graph: Graph) -> Iterator[OperatorInfo]:
    """Each block's operators in the order in which they run. The graph need not be valid."""
    for name, block in graph.blocks.items():
        for node in operations(block):
            inputs, outputs = (
                tuple(operand_info(block, each) for each in side)
                for side in (node.inputs, node.outputs)
            )
            attrs = {
                key: str(it) if isinstance(it, DType) else it for key, it in node.attrs.items()
            }
            yield OperatorInfo(
                node.op, inputs, outputs, MappingProxyType(attrs), node.origin, name, node
            )


def operand_info(block: Block, name: str) -> TensorInfo:
    """A tensor that is not declared has no shape and the dtype `void`."""
    if name not in block.tensors:
        return TensorInfo(name, None, np.dtype(np.void))
    tensor, producer = block.tensors[name], block.producers.get(name)
    is_constant = producer and producer.op in CONSTANT_OPERATORS and not tensor.variable
    return replace(tensor_info(tensor), data=tensor.data if is_constant else None)


def operator_facts(graph: Graph) -> list[dict[str, Any]]:
    """Each operator's shapes and costs, ready for JSON. A cost that is not known is None."""
    analysis = analyze(graph)
    graph, facts = analysis.graph, []
    for each in operators_of(graph):
        block = graph.blocks[each.block]
        is_countable = not analysis.problems and block.is_static
        facts.append(
            {
                "op": each.op,
                "block": each.block,
                "origin": asdict(each.origin),
                "inputs": list(map(_tensor_facts, each.inputs)),
                "outputs": list(map(_tensor_facts, each.outputs)),
                "macs": node_macs(graph, block, each.node) if is_countable else None,
                "constant_bytes": _bytes(x for x in each.inputs if x.data),
                "output_bytes": _bytes(each.outputs),
            }
        )
    return facts


def _tensor_facts(tensor: TensorInfo) -> dict[str, Any]:
    return {"name": tensor.name, "type": tensor.type_text, "constant": tensor.data is not None}


def _bytes(tensors: Iterable[TensorInfo]) -> int | None:
    types = [each.tosa_type for each in dict.fromkeys(tensors)]
    known = [each for each in types if each and each.is_static]
    return sum(map(packed_bytes, known)) if len(known) == len(types) else None
