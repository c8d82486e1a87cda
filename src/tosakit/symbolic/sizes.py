"""Small integer tensors that hold extents, as a model's arithmetic on its own shapes makes them.

They are object arrays. TOSA's operators are folded on them, so that a shape reaches its reader as
an expression in the dimensions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosakit.ir.extents import bounds, ceiling, is_fixed, simplified
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.symbolic.types import Bounds

MOST_SIZES = 64
"""A larger tensor is data, and is computed in a run."""


def _truncated_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a >= 0) == (b >= 0) else -1)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "ABS": abs,
    "ADD": operator.add,
    "CAST": lambda size: size,
    "EQUAL": operator.eq,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "INTDIV": _truncated_quotient,
    "MAXIMUM": max,
    "MINIMUM": min,
    "MUL": lambda a, b, shift: a * b,
    "SELECT": lambda condition, a, b: a if condition else b,
    "SUB": operator.sub,
}
_MOVING = ("GATHER", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE")
"""These take their elements from the first operand, and need plain numbers in the others."""


def size_array(sizes: Array | Sequence[int]) -> Array:
    """An object array, or one of int64 if no extent is left in it."""
    given = np.asarray(sizes, object)
    entries = [simplified(size) for size in given.flat]
    return np.array(entries, np.int64 if is_fixed(*entries) else object).reshape(given.shape)


def size_bounds(sizes: Array) -> Bounds:
    lows = (max(bounds(size)[0], -ceiling(-size)) for size in sizes.flat)
    return min(lows), max(map(ceiling, sizes.flat))


def folded_sizes(op: Call, operands: Sequence[Array]) -> Array | None:
    """The result of an operator, or None if it has to wait for a run."""
    name, (first, *others) = op.node.op, operands
    if name == "INTDIV" and 0 in others[0].ravel().tolist():
        return None
    if name in _ELEMENTWISE:
        function = np.frompyfunc(_ELEMENTWISE[name], len(operands), 1)
        return size_array(function(*operands)).reshape(op.output.shape)
    if name == "REDUCE_SUM":
        return size_array(first.sum(op.attr("axis"), keepdims=True))
    has_plain_arguments = all(each.dtype != object for each in others)
    if name == "CONCAT" or (name in (*_MOVING, "PAD") and has_plain_arguments):
        assert op.operator.compute is not None
        return size_array(np.asarray(op.operator.compute(op, first.astype(object), *others)))
    return None
