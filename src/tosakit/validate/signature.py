"""Whether a call has the operands, ranks and attributes that its operator's rules count on."""

from collections.abc import Iterator, Sequence

from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.ops.call import Call
from tosakit.ops.common import DIMENSION, RANK
from tosakit.ops.definition import Attribute, Operand, assign, attributes_in, inputs_in
from tosakit.ops.rules import Rule

OPERAND_COUNT = Rule("operand-count", "A node has as many inputs and outputs as its operator.")
ATTRIBUTE = Rule("attribute", "Each attribute is there, with the right length and a known value.")

Finding = tuple[Rule, str]


def count_findings(op: Call) -> Iterator[Finding]:
    for side, operands, count in (
        ("inputs", inputs_in(op.operator, op.version), len(op.node.inputs)),
        ("outputs", op.operator.outputs, len(op.node.outputs)),
    ):
        if assign(operands, count) is None:
            names = ", ".join(each.name + "..." * each.many for each in operands) or "none"
            yield OPERAND_COUNT, f"it has {count} {side}; in TOSA {op.version} they are: {names}"


def attribute_findings(op: Call) -> Iterator[Finding]:
    former_operands = (
        Attribute(each.name, _fixed_length(each) if each.element == "shape" else None)
        for each in op.operator.inputs
        if op.version < each.attribute_before
    )
    for attribute in (*attributes_in(op.operator, op.version), *former_operands):
        name, value = attribute.name, op.attr(attribute.name)
        choices = " or ".join(map(str, attribute.choices))
        if value is None:
            yield (
                ATTRIBUTE,
                f"{name} is missing or unknown" + (choices and f"; it must be {choices}"),
            )
        elif attribute.choices and value not in attribute.choices:
            yield ATTRIBUTE, f"{name} is {value}; it must be {choices}"
        elif attribute.length is not None and len(value) != attribute.length:
            yield ATTRIBUTE, f"{name} is {list(value)}; it must have {attribute.length} entries"


def _fixed_length(operand: Operand) -> int | None:
    return int(operand.dims) if operand.dims and operand.dims.isdigit() else None


def output_operands(op: Call) -> Sequence[Operand]:
    return assign(op.operator.outputs, len(op.outputs)) or ()


def rank_findings(operands: Sequence[Operand], types: Sequence[TensorType]) -> Iterator[Finding]:
    for operand, given in zip(operands, types, strict=True):
        if not given.ranked:
            continue
        if operand.dims is None:
            if given.rank < operand.min_rank:
                yield (
                    RANK,
                    f"{operand.name} is {given}; its rank must be at least {operand.min_rank}",
                )
        elif given.rank != (rank := operand.dims.count(",") + 1):
            yield RANK, f"{operand.name} is {given}; it must have rank {rank}: [{operand.dims}]"
        elif _fixed_length(operand) not in (None, given.size) and given.is_static:
            yield DIMENSION, f"{operand.name} is {given}; its shape must be [{operand.dims}]"


def tied_dimension_findings(op: Call) -> Iterator[Finding]:
    """Dimensions of one name must be equal across the inputs, whose ranks are right."""
    first_seen: dict[str, tuple[str, int]] = {}
    for operand, given in zip(op.operands, op.inputs, strict=True):
        for name, size in zip((operand.dims or "").split(","), given.shape, strict=False):
            if name and size != DYNAMIC:
                other, its_size = first_seen.setdefault(name, (operand.name, size))
                if size != its_size:
                    facts = (
                        f"{operand.name} has {name} = {size}, but {other} has {name} = {its_size}"
                    )
                    yield DIMENSION, f"{facts}; they must be equal"
