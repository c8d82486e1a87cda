"""Constant folding: working out a call before the graph runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait
from tosakit.versions import Version

NEEDS_A_RUN = Trait.OPAQUE | Trait.VARIABLE
"""The operators whose results depend on more than their operands."""


@dataclass(frozen=True)
class _FoldingHost:
    """Stands in for an engine. Operators that would ask more of one are not folded."""

    written_version: Version
    loop_limit: int = 0

    def run_block(self, name: str, inputs: Sequence[Array]) -> list[Array]:
        raise AssertionError("control flow is not folded")

    def run_custom(self, op: Call, inputs: Sequence[Array]) -> list[Array]:
        raise AssertionError("CUSTOM is not folded")


def _constant_operands(op: Call) -> list[Array] | None:
    """The values that a call reads, if they are all known and are all that it depends on."""
    if op.operator.traits & NEEDS_A_RUN:
        return None
    if op.node.op == "DIM":  # it reads only its input's type
        return [] if op.inputs[0].is_static else None
    values = [op.lookup(name) for name in op.node.inputs]
    known = [value for value in values if value is not None]
    return known if len(known) == len(values) else None


def fold(op: Call, precise: bool = False) -> list[Array] | None:
    """The results, or None if only a run can tell them. A broken REQUIRE raises `Violation`."""
    operands = _constant_operands(op)
    if operands is None:
        return None
    return replace(op, host=_FoldingHost(op.version)).evaluate(operands, precise)
