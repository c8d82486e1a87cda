"""Moving arguments between attributes and operands, as the operators' definitions prescribe."""

from typing import Any

import numpy as np

from tosakit.ir.graph import Node, Tensor
from tosakit.numerics.dtypes import DTYPES, Array, DType
from tosakit.numerics.floats import round_to
from tosakit.ops import operator_named
from tosakit.ops.definition import Operand, Operator, attributes_in
from tosakit.transform.rewriter import Rewriter, refusal
from tosakit.versions import NEWEST, Version


def attributes_to_operands(graph: Rewriter, node: Node) -> None:
    """Give a node the signature of TOSA 1.0."""
    operator = operator_named(node.op, Version.V1_0) or operator_named(node.op, NEWEST)
    assert operator is not None, "earlier steps have replaced every dropped operator"
    inputs = graph.inputs(node)
    for operand in operator.inputs:
        if operand.constant and operand.name in node.attrs:
            dtype = _element_type(graph, node, operator, operand)
            values = _as_type(np.atleast_1d(node.attrs[operand.name]), dtype)
            inputs.append(graph.constant(operand.name, values, dtype))
    attrs = attributes_for(node, operator, Version.V1_0)
    if node.op == "CLAMP":
        attrs |= _clamp_bounds(attrs, inputs[0].type.dtype)
    graph.keep(Node(node.op, tuple(each.name for each in inputs), node.outputs, attrs, node.origin))


def operands_to_attributes(
    graph: Rewriter, node: Node, operands: dict[str, Tensor], version: Version
) -> dict[str, Any]:
    """The values of constant operands, as the attributes that they are in `version`."""
    attrs = {}
    for name, tensor in operands.items():
        values = graph.value(tensor)
        if values is None:
            reason = f"in TOSA {version} {name} is an attribute, but {tensor.name!r} is no constant"
            raise refusal(node, reason)
        is_number = (
            name.endswith("_zp") or name == "pad_const" or (node.op, name) == ("MUL", "shift")
        )
        numbers = values.astype(
            float if name == "pad_const" and tensor.type.dtype.is_float else int
        )
        attrs[name] = numbers.item() if is_number else tuple(numbers.ravel().tolist())
    return attrs


def attributes_for(node: Node, operator: Operator, version: Version) -> dict[str, Any]:
    """Those of a node's attributes that exist in a version, and the defaults of the rest."""
    pairs = (
        (each.name, node.attrs.get(each.name, each.default))
        for each in attributes_in(operator, version)
    )
    return {name: value for name, value in pairs if value is not None}


def _element_type(graph: Rewriter, node: Node, operator: Operator, operand: Operand) -> DType:
    if operand.element is None:  # RESCALE's multiplier
        return DType.INT32 if node.attrs["scale32"] else DType.INT16
    if operand.element in DTYPES:
        return DTYPES[operand.element]
    given = zip(operator.inputs, graph.inputs(node), strict=False)
    alike = (tensor for each, tensor in given if each.element == operand.element)
    return (next(alike, None) or graph.output(node)).type.dtype


def _as_type(values: Array, dtype: DType) -> Array:
    return round_to(values, dtype) if dtype.is_float else values


def _clamp_bounds(attrs: dict[str, Any], dtype: DType) -> dict[str, Any]:
    """The bounds were int32 or fp32 whatever the type. Narrowing them changes no result."""
    bounds = np.array([attrs["min_val"], attrs["max_val"]])
    narrow = round_to(bounds, dtype).astype(float) if dtype.is_float else bounds.clip(*dtype.limits)
    return dict(zip(("min_val", "max_val"), narrow.tolist(), strict=True))
