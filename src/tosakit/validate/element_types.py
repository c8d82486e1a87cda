"""Whether a call's element types are one of its operator's rows."""

from collections.abc import Iterator

from tosakit.ir.types import TensorType
from tosakit.ops.call import Call
from tosakit.ops.definition import Operand, attributes_in
from tosakit.ops.rules import Rule
from tosakit.ops.type_rows import ABSENT, Row, distance
from tosakit.validate.signature import Finding, output_operands

OPERAND_TYPE = Rule("operand-type", "Operands that share a type variable have the same type.")
TYPE_ROW = Rule("type-row", "The element types are a combination that the operator supports.")

_MOST_ROWS_SHOWN = 8


def match_types(op: Call) -> tuple[Row | None, list[Finding]]:
    """The row that the call's types make, and what is wrong with them."""
    table = op.operator.types
    bound: dict[str, tuple[str, str]] = {}  # from a variable to its type and who set it
    findings: list[Finding] = []
    for operand, variable, given in _typed_operands(op):
        element = ABSENT if given is None else given.element
        if variable not in table.variables:
            wanted, reason = variable, ""
        else:
            wanted, setter = bound.setdefault(variable, (element, operand.name))
            reason = f", to go with {setter}"
            if operand.constant and wanted.startswith("bs"):
                wanted = "fp32"  # the zero point of block-scaled data
        if element != wanted:
            findings.append(
                (OPERAND_TYPE, f"{operand.name} is {element}; it must be {wanted}{reason}")
            )
    for attribute in attributes_in(op.operator, op.version):
        if attribute.binds and (dtype := op.attr(attribute.name)):
            bound[attribute.binds] = str(dtype), attribute.name
    elements = tuple(bound[each][0] if each in bound else None for each in table.variables)
    row = table.match(op.version, elements)
    if row is None:
        setters = [bound[each][1] for each in table.variables if each in bound]
        findings.append((TYPE_ROW, _no_row(op, elements, setters)))
    return row, findings


def _typed_operands(op: Call) -> Iterator[tuple[Operand, str, TensorType | None]]:
    for operands, types in ((op.operands, op.inputs), (output_operands(op), op.outputs)):
        members: dict[Operand, list[TensorType | None]] = {}
        for operand, given in zip(operands, types, strict=True):
            members.setdefault(operand, []).append(given)
        for operand, tensors in members.items():
            variables = operand.element.split(",") if operand.element else []
            if len(variables) == 1:
                variables *= len(tensors)
            for variable, member in zip(variables, [*tensors, None], strict=False):
                yield operand, variable, member


def _no_row(op: Call, elements: tuple[str | None, ...], setters: list[str]) -> str:
    rows = op.operator.types.rows_in(op.version)
    least = min(distance(row, elements) for row in rows)

    def shown(row: tuple[str | None, ...]) -> str:
        known = [str(its) for mine, its in zip(elements, row, strict=True) if mine]
        return known[0] if len(known) == 1 else f"({', '.join(known)})"

    nearest = list(dict.fromkeys(shown(r.elements) for r in rows if distance(r, elements) == least))
    choices = ", ".join(nearest[:_MOST_ROWS_SHOWN]) + ", ..." * (len(nearest) > _MOST_ROWS_SHOWN)
    if len(setters) == 1:
        return f"{setters[0]} is {shown(elements)}; TOSA {op.version} takes {choices}"
    facts = f"({', '.join(setters)}) are {shown(elements)}"
    return f"{facts}; the nearest that TOSA {op.version} takes: {choices}"
