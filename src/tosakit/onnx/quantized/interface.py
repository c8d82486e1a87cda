"""Moving the quantisation of a model's inputs and outputs out to its caller.

An NPU without floating point can take a quantised network only when these are gone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosakit.ir.graph import Graph
from tosakit.numerics.dtypes import Array
from tosakit.onnx.model import Body, OnnxModel, OnnxNode
from tosakit.symbolic.types import INT8, UINT8

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_WITHOUT_ARITHMETIC = ("CONST", "IDENTITY", "RESHAPE", "TRANSPOSE")
_ON_INTEGERS = ("QLinear", "QGemm", "ConvInteger", "MatMulInteger", "DynamicQuantize", "QAttention")
_WRITING_CODES = {_QUANTIZE: 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6, "QGemm": 7}
"""Which of a node's inputs is the scale of its output."""


class Coding(NamedTuple):
    """The integer `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int
    dtype: np.dtype[np.generic]

    def encode(self, reals: Array) -> Array:
        info = np.iinfo(self.dtype.name)
        steps = np.rint(reals / np.float32(self.scale)) + self.zero_point
        return np.asarray(steps.clip(info.min, info.max), self.dtype)

    def decode(self, codes: Array) -> Array:
        return np.asarray((codes.astype(np.float32) - self.zero_point) * np.float32(self.scale))


def is_quantized(model: OnnxModel) -> bool:
    """Whether it computes on quantised activations, as opposed to only storing weights so."""
    return any(node.op_type.startswith((_QUANTIZE, *_ON_INTEGERS)) for node in model.main.nodes)


def float_nodes(graph: Graph) -> list[str]:
    """The ONNX operators, one for each node, that compute in floating point.

    Those are left out that only quantise, dequantise, or scale a product of integers.
    """
    in_float, in_integers = {}, set()
    for block in graph.blocks.values():
        for node in block.nodes:
            dtypes = [block.tensors[name].type.dtype for name in node.inputs + node.outputs]
            if node.op not in _WITHOUT_ARITHMETIC and any(each.is_float for each in dtypes):
                in_float[node.origin] = node.origin.operator
            elif node.op == "MATMUL" or "CONV" in node.op:
                in_integers.add(node.origin)
    names = (name for origin, name in in_float.items() if origin not in in_integers)
    return [name for name in names if name.rpartition(":")[2] not in (_QUANTIZE, _DEQUANTIZE)]


def with_integer_interface(model: OnnxModel) -> tuple[OnnxModel, dict[str, Coding]]:
    """The model without the nodes that quantise its inputs and dequantise its outputs.

    Also the coding of each input and output that is now an integer.
    """
    main, codings, dropped = model.main, {}, set()
    constants = _constants(main)
    for name, nodes in _candidates(model):
        found = {_coding(constants, node.inputs[1:3]) for node in nodes}
        if len(found) == 1 and (coding := found.pop()):
            codings[name] = coding
            dropped.update(nodes)
    kept = tuple(
        OnnxNode("Identity", node.inputs[:1], node.outputs, {}, node.origin)
        if node in dropped
        else node
        for node in main.nodes
    )
    inputs, outputs = (
        tuple(replace(x, dtype=codings[x.name].dtype) if x.name in codings else x for x in ports)
        for ports in (model.inputs, model.outputs)
    )
    return replace(model, main=replace(main, nodes=kept), inputs=inputs, outputs=outputs), codings


def _candidates(model: OnnxModel) -> Iterator[tuple[str, list[OnnxNode]]]:
    """The inputs that are only quantised, and the outputs that were only dequantised."""
    main = model.main
    for port in model.inputs:
        nodes = [x for x in main.nodes if x.op_type == _QUANTIZE and x.inputs[0] == port.name]
        if not port.optional and len(nodes) == main.readers[port.name]:
            yield port.name, nodes
    for node in main.nodes:
        name = node.outputs[0]
        if node.op_type == _DEQUANTIZE and name in main.outputs and main.readers[name] == 1:
            yield name, [node]


def scales_in(body: Body) -> dict[str, tuple[float, int]]:
    """The scale and zero point of each integer tensor whose writer and readers agree on them."""
    constants, found = _constants(body), defaultdict(set)
    for node in body.nodes:
        is_reader = node.op_type.startswith((_DEQUANTIZE, "QLinear", "QGemm"))
        if is_reader and node.inputs and node.op_type not in ("QLinearConcat", "QLinearWhere"):
            found[node.inputs[0]].add(_coding(constants, node.inputs[1:3]))
        if node.op_type in _WRITING_CODES and node.outputs:
            at = _WRITING_CODES[node.op_type]
            found[node.outputs[0]].add(_coding(constants, node.inputs[at : at + 2]))
    return {
        name: (x.scale, x.zero_point) for name, (x, *others) in found.items() if x and not others
    }


def _coding(constants: Mapping[str, Array], names: Sequence[str]) -> Coding | None:
    """From the names of a scale and a zero point."""
    scale, zero_point = (constants.get(name) for name in (*names, "", "")[:2])
    if scale is None or zero_point is None or scale.size != 1 or zero_point.size != 1:
        return None
    is_usable = zero_point.dtype in (INT8, UINT8) and scale.dtype.kind == "f"
    if not (is_usable and 0 < scale.item() < math.inf):
        return None
    return Coding(scale.item(), zero_point.item(), zero_point.dtype)


def _constants(body: Body) -> dict[str, Array]:
    nodes = (x for x in body.nodes if x.op_type == "Constant" and "value" in x.attributes)
    given = {name: np.asarray(x.attributes["value"].value) for x in nodes for name in x.outputs}
    return {**body.constants, **given}
