"""The dialect before TOSA 1.0, said as it is today.

It changed one operator at a time over several releases, so a file may mix any of these forms.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tosakit.errors import Diagnostic
from tosakit.formats.mlir.signatures import attribute_problem
from tosakit.formats.mlir.syntax import DialectAttribute, ValueType
from tosakit.formats.tosa.attributes import RENAMED, TYPED_VALUES
from tosakit.ir.graph import Graph, Node, Tensor
from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.numerics.dtypes import DTYPES, UNSIGNED, Array, DType
from tosakit.numerics.floats import round_to
from tosakit.ops.definition import DEFINITIONS, Operand, Operator, Trait
from tosakit.transform.rewriter import EVERY_OPERATOR, Rewriter, rewrite
from tosakit.versions import OLDEST

_OPERATORS = {"DIV": "INTDIV", "INT_DIV": "INTDIV", "REDUCE_PROD": "REDUCE_PRODUCT"}
_ATTRIBUTES = {**RENAMED, "out_shape": "output_shape"}
_TELLING = {
    *("value", "quantization_info", "double_round", "min_int", "min_fp", "out_shape"),
    *("new_shape", "identifier"),
}
_LLVM_DYNAMIC = -(1 << 63)
"""LLVM's own mark of a dynamic size, which torch-mlir put in shapes."""
_ZERO_POINT = re.compile(r"\b(\w+)\s*=\s*(-?\d{1,18})\b")


def has_old_forms(graph: Graph) -> bool:
    return any(_is_old(node) for block in graph.blocks.values() for node in block.nodes)


def modernised(graph: Graph) -> Graph:
    problems = list(graph.problems)

    def modernise(rewriter: Rewriter, node: Node) -> None:
        node = replace(node, op=_OPERATORS.get(node.op, node.op))
        operator, declared = _definition(node.op), rewriter.source.tensors
        is_whole = node.inputs and node.outputs and {*node.inputs, *node.outputs} <= declared.keys()
        if operator and is_whole and not operator.subgraphs:
            problems.extend(_modernise(rewriter, node, operator))
        else:
            rewriter.keep(node)

    return replace(rewrite(graph, {EVERY_OPERATOR: modernise}), problems=tuple(problems))


def _definition(op: str) -> Operator | None:
    definitions = DEFINITIONS.get(op)
    return max(definitions, key=lambda each: each.until) if definitions else None


def _is_old(node: Node) -> bool:
    if node.op in (*_OPERATORS, "FULLY_CONNECTED") or not _TELLING.isdisjoint(node.attrs):
        return True
    if node.op == "TRANSPOSE":
        return len(node.inputs) == 2
    operands = DEFINITIONS[node.op][0].inputs if node.op in DEFINITIONS else ()
    missing = operands[len(node.inputs) :]
    return bool(missing) and all(
        each.attribute_before > OLDEST and (each.dims == "1" or each.name in node.attrs)
        for each in missing
    )


def _modernise(graph: Rewriter, node: Node, operator: Operator) -> list[Diagnostic]:
    inputs, output, problems = graph.inputs(node), graph.output(node), []
    attrs = _attributes(node, operator, inputs[0].type.dtype, output.type.dtype)
    if node.op == "TRANSPOSE" and len(inputs) == 2:
        perms = graph.value(inputs.pop())
        attrs["perms"] = None if perms is None else perms.ravel().tolist()
    if operator.traits & Trait.ELEMENTWISE and node.op != "RESCALE":
        _equalise_ranks(graph, operator, inputs)
    for position, operand in enumerate(operator.inputs):
        if operand.attribute_before == OLDEST or position > len(inputs):
            continue
        if position < len(inputs):
            known = graph.value(inputs[position])
            is_modern = operand.element != "shape" and inputs[position].type.rank == 1
            if known is None or is_modern:
                continue
            value = known.astype(float if inputs[position].type.dtype.is_float else int).tolist()
        else:
            value = attrs.get(operand.name, 0 if operand.dims == "1" else None)
        dtype = _element_type(operator, operand, attrs, inputs, output)
        side = {"input_zp": inputs[0], "output_zp": output}.get(operand.name)
        is_flagged = attrs.get(operand.name.replace("_zp", "_unsigned")) is True
        is_unsigned = side and (is_flagged or (side.source and side.source.is_unsigned))
        stated_in = UNSIGNED.get(dtype, dtype) if is_unsigned else dtype
        if (values := _values(operand, value, stated_in)) is None:
            problems.append(
                attribute_problem(node, f"{operand.name} must be given, in {stated_in}")
            )
        else:
            inputs[position : position + 1] = [graph.constant(operand.name, values, dtype)]
    graph.keep(replace(node, inputs=tuple(each.name for each in inputs), attrs=attrs))
    return problems


def _attributes(node: Node, operator: Operator, given: DType, result: DType) -> dict[str, Any]:
    stated = {**node.attrs, **_zero_points(node.attrs.get("quantization_info"))}
    attrs = {_ATTRIBUTES.get(name, name): value for name, value in stated.items()}
    if "input_zp" in attrs and node.op in ("PAD", "NEGATE"):
        attrs["pad_const" if node.op == "PAD" else "input1_zp"] = attrs.pop("input_zp")
    if isinstance(sizes := attrs.get("shape"), list):
        attrs["shape"] = [DYNAMIC if size == _LLVM_DYNAMIC else size for size in sizes]
    if isinstance(is_double := attrs.get("double_round"), bool):
        attrs["rounding_mode"] = b"DOUBLE_ROUND" if is_double else b"SINGLE_ROUND"
    for name, fields in TYPED_VALUES.get(node.op, {}).items():
        if (bound := attrs.get(fields[given.is_float])) is not None:
            low, high = (bound, bound) if given.is_float else given.limits
            attrs[name] = min(max(bound, low), high) if isinstance(bound, int) else bound
    if "acc_type" not in attrs and any(each.binds for each in operator.attributes):
        widest = DType.INT48 if result is DType.INT48 else DType.INT32
        implied = TensorType(DType.FP32 if given.is_float else widest, ())
        attrs["acc_type"] = ValueType("", implied, is_element=True)
    return attrs


def _zero_points(info: object) -> Mapping[str, Any]:
    if isinstance(info, DialectAttribute):
        return {name: int(value) for name, value in _ZERO_POINT.findall(info.body)}
    return info if isinstance(info, dict) else {}


def _equalise_ranks(graph: Rewriter, operator: Operator, inputs: list[Tensor]) -> None:
    """Operands were broadcast as in NumPy, and a pass then did what is done here."""
    places = [at for at, each in enumerate(operator.inputs[: len(inputs)]) if not each.constant]
    rank = max(inputs[at].type.rank for at in places)
    for at in places:
        of = inputs[at].type
        if of.ranked and of.rank < rank:
            shape = (1,) * (rank - of.rank) + of.shape
            operands = [inputs[at], graph.constant("shape", shape, DType.SHAPE)]
            inputs[at] = graph.fresh("reshaped", inputs[at], shape=shape)
            graph.node("RESHAPE", operands, [inputs[at]])


def _element_type(
    operator: Operator,
    operand: Operand,
    attrs: Mapping[str, Any],
    inputs: list[Tensor],
    output: Tensor,
) -> DType:
    if operand.element is None:  # RESCALE's multiplier
        return DType.INT16 if attrs.get("scale32") is False else DType.INT32
    alike = (
        x
        for each, x in zip(operator.inputs, inputs, strict=False)
        if each.element == operand.element
    )
    return DTYPES.get(operand.element) or next(alike, output).type.dtype


def _values(operand: Operand, value: Any, dtype: DType) -> Array | None:
    """None unless they are numbers that fit."""
    items = value if isinstance(value, list) else [value]
    if operand.element == "shape":  # padding was a matrix
        items = [each for row in items for each in (row if isinstance(row, list) else [row])]
    if not all(isinstance(each, int | float if dtype.is_float else int) for each in items):
        return None
    if dtype.is_float:
        return round_to(np.array(items, float), dtype)
    low, high = dtype.limits
    return np.array(items, np.int64) if all(low <= each <= high for each in items) else None
