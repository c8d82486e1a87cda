"""Faults that implementations often have, each as another way to compute an operator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosakit.mismatch.suspects import quickly
from tosakit.numerics.dtypes import Array
from tosakit.ops import operators_with
from tosakit.ops.call import Call
from tosakit.ops.definition import Trait

Compute = Callable[[Call, Sequence[Array]], Array]
Condition = Callable[[Call], object]

CONVOLUTIONS = " ".join(operators_with(Trait.CONVOLUTION))
AVERAGE_POOLS = " ".join(operators_with(Trait.AVERAGE_POOL))


@dataclass(frozen=True, slots=True, eq=False)
class Suspect:
    cause: str
    """A stable id, which the variants of one fault share."""
    summary: str
    operators: tuple[str, ...]
    """Empty for any."""
    condition: Condition
    compute: Compute

    def could_affect(self, op: Call) -> bool:
        is_named = op.node.op in self.operators or not self.operators
        is_computing = bool(op.inputs) and len(op.outputs) == 1
        return is_named and is_computing and bool(self.condition(op))


SUSPECTS: list[Suspect] = []
"""Of several that reproduce a result, the first is named first."""


def suspect(
    cause: str, summary: str, operators: str = "", when: Condition = lambda op: True
) -> Callable[[Compute], Compute]:
    """Decorates a faulty computation of these operators, for the calls of which `when` holds."""

    def register(compute: Compute) -> Compute:
        SUSPECTS.append(Suspect(cause, summary, tuple(operators.split()), when, compute))
        return compute

    return register


def evaluate_with(
    op: Call, inputs: Sequence[Array], attrs: Mapping[str, Any] | None = None, **operands: Array
) -> Array:
    """The operator's result with some attributes and operands changed."""
    arrays = [operands.get(each.name, x) for each, x in zip(op.operands, inputs, strict=True)]
    names = tuple(f"operand {number}" for number in range(len(arrays)))  # one tensor may be two
    changed = replace(
        op,
        node=replace(op.node, inputs=names, attrs={**op.node.attrs, **(attrs or {})}),
        inputs=[replace(each, shape=x.shape) for each, x in zip(op.inputs, arrays, strict=True)],
        lookup=dict(zip(names, arrays, strict=True)).get,
    )
    return quickly.evaluate(changed, arrays)


def is_integer(op: Call) -> bool:
    return op.inputs[0].dtype.is_integer


def swap_nibbles(x: Array, bits: int) -> Array:
    """`x` with the halves of each byte exchanged: for int4, each two neighbours."""
    if bits == 8:
        raw = x.view(np.uint8)
        return np.asarray(raw << 4 | raw >> 4).view(x.dtype)
    pairs = np.append(x.ravel(), np.zeros(x.size % 2, x.dtype)).reshape(-1, 2)
    return pairs[:, ::-1].ravel()[: x.size].reshape(x.shape)
