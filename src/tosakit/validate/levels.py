"""Whether a call stays within a level."""

from collections.abc import Iterator
from contextlib import suppress

from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import DType
from tosakit.ops.call import Call, UnknownValue
from tosakit.ops.definition import Bounded
from tosakit.ops.profiles import NO_LEVEL, Level
from tosakit.ops.rules import Rule, requirement
from tosakit.validate.signature import Finding
from tosakit.versions import Version

_RULES = {
    field: requirement(f"level-{field.replace('_', '-')}", f"The level's limit on {what} is kept.")
    for field, what in (
        ("kernel", "kernels and padding"),
        ("stride", "strides"),
        ("scale", "RESIZE's scale"),
        ("tensor_bytes", "a tensor's bytes"),
        ("list_size", "the length of a list of tensors"),
        ("shape_length", "the length of a shape value"),
    )
}
# Each operand's range of ranks ends at the level's limit, and an operand outside it is an error.
_RULES["rank"] = Rule("level-rank", "The level's limit on rank is kept.")


def level_findings(op: Call, level: Level) -> Iterator[Finding]:
    if level is NO_LEVEL and op.version < Version.V1_0:
        return  # only since 1.0 has the level `none` had limits of its own
    for field, what, value in dict.fromkeys(_bounded(op)):
        limit = getattr(level, field)
        if value > limit:
            yield _RULES[field], f"{what} is {value}; level {level.name} allows up to {limit}"


def _bounded(op: Call) -> Iterator[Bounded]:
    for name, given in op.tensors():
        yield from _tensor_quantities(name, given, op.version)
    if listed := sum(operand.many for operand in op.operands):
        yield "list_size", "the number of listed inputs", listed
    yield "list_size", "the number of outputs", len(op.outputs)
    if all(each.is_static for each in op.inputs):
        with suppress(UnknownValue):
            yield from op.operator.bounded(op)


def _tensor_quantities(name: str, given: TensorType, version: Version) -> Iterator[Bounded]:
    if given.dtype is DType.SHAPE:
        if version >= Version.V1_1:
            yield "shape_length", f"the length of {name!r}", given.size
        return
    yield "rank", f"the rank of {name!r}", given.rank
    if given.is_static:
        size = given.size * max(1, given.dtype.bits // 8)
        yield "tensor_bytes", f"the size in bytes of {name!r}", size
