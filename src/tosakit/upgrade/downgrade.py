"""The way back: from the 1.1 draft to 1.0, and from 1.0 to 0.80."""

from dataclasses import replace

from tosakit.ir.graph import Node
from tosakit.numerics.dtypes import DType
from tosakit.ops import operator_named, operators_with
from tosakit.ops.definition import Trait, assign
from tosakit.transform.rewriter import EVERY_OPERATOR, Rewriter, refusal
from tosakit.upgrade.signatures import attributes_for, operands_to_attributes
from tosakit.versions import Version

_WINDOW = ("kernel", "stride", "pad")
_OLD_NAMES = {"CONST_SHAPE": "CONST", "VARIABLE_READ": "IDENTITY", "VARIABLE_WRITE": "IDENTITY"}


def _adaptive_pool(graph: Rewriter, node: Node) -> None:
    inputs = graph.inputs(node)
    window = dict(zip(_WINDOW, inputs[-len(_WINDOW) :], strict=True))
    attrs = operands_to_attributes(graph, node, window, Version.V1_0)
    graph.change(node, node.op.removesuffix("_ADAPTIVE"), inputs[: -len(_WINDOW)], **attrs)


def _cast(graph: Rewriter, node: Node) -> None:
    if node.attrs.get("input_unsigned"):
        raise refusal(node, "before TOSA 1.1 a CAST cannot read its input as unsigned")
    graph.change(node, input_unsigned=None)


def _reshape(graph: Rewriter, node: Node) -> None:
    """1.0 does not infer a size."""
    x, shape = graph.inputs(node)
    sizes, output = graph.value(shape), graph.output(node).type
    if sizes is not None and -1 in sizes and output.is_static:
        shape = graph.constant("shape", output.shape, DType.SHAPE)
    graph.change(node, None, [x, shape])


TO_1_0 = {
    "AVG_POOL2D_ADAPTIVE": _adaptive_pool,
    "MAX_POOL2D_ADAPTIVE": _adaptive_pool,
    "CAST": _cast,
    "RESHAPE": _reshape,
}


def _accumulate_in_output(graph: Rewriter, node: Node) -> None:
    """In 0.80 the output has the accumulator's type, so narrow it afterwards."""
    x, weight, bias, *zero_points = graph.inputs(node)
    output, accumulator = graph.output(node), node.attrs["acc_type"]
    if output.type.dtype is accumulator:
        graph.keep(node)
        return
    wide = graph.fresh("wide", output, dtype=accumulator)
    graph.change(node, None, [x, weight, graph.cast(bias, accumulator), *zero_points], wide)
    graph.node("CAST", [wide], [output])


def _constants_as_attributes(graph: Rewriter, node: Node) -> None:
    operator = operator_named(node.op, Version.V1_0)
    if operator is None:
        graph.keep(node)  # for the final check to refuse
        return
    inputs = graph.inputs(node)
    if node.attrs.get("nan_mode") == "IGNORE" and inputs[0].type.dtype.is_float:
        raise refusal(node, "nan_mode is IGNORE, but TOSA 0.80 always propagates NaN")
    given = list(zip(assign(operator.inputs, len(inputs)) or (), inputs, strict=True))
    moved = {each.name: tensor for each, tensor in given if each.attribute_before > Version.V0_80}
    attrs = operands_to_attributes(graph, node, moved, Version.V0_80)
    if node.op == "RESCALE":
        for side, tensor in (("input", inputs[0]), ("output", graph.output(node))):
            if node.attrs.get(f"{side}_unsigned"):
                attrs[f"{side}_zp"] %= 1 << tensor.type.dtype.bits
        if node.attrs["rounding_mode"] == "INEXACT_ROUND":
            attrs["rounding_mode"] = "SINGLE_ROUND"  # one of the results that it allows
    kept = [tensor for each, tensor in given if each.name not in moved]
    if node.op != "VARIABLE":  # the tensor's declaration says it all
        graph.change(node, _OLD_NAMES.get(node.op), kept, **attrs)


def _old_attributes(graph: Rewriter, node: Node) -> None:
    """Keep exactly the attributes that 0.80 has."""
    operator = operator_named(node.op, Version.V0_80)
    if operator is None:
        graph.keep(node)
        return
    attrs = attributes_for(node, operator, Version.V0_80)
    arguments = (each.name for each in operator.inputs if each.attribute_before > Version.V0_80)
    attrs |= {name: node.attrs[name] for name in arguments}
    if node.op == "TRANSPOSE_CONV2D":
        attrs["output_shape"] = graph.output(node).type.shape
    graph.keep(replace(node, attrs=attrs))


OLD_SIGNATURES = {EVERY_OPERATOR: _old_attributes}
TO_0_80 = (
    dict.fromkeys(operators_with(Trait.CONVOLUTION), _accumulate_in_output),
    {EVERY_OPERATOR: _constants_as_attributes},
    OLD_SIGNATURES,
)
