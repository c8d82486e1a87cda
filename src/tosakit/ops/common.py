"""Rules, attributes and checked arithmetic that several operator families share."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosakit.ir.types import Shape, format_shape
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.call import Call, Index
from tosakit.ops.definition import Attribute
from tosakit.ops.rules import Check, Rule, Violation, requirement, rule
from tosakit.versions import Version

NAN_MODE = Attribute(
    "nan_mode", choices=("PROPAGATE", "IGNORE"), default="PROPAGATE", since=Version.V1_0
)
LOCAL_BOUND = Attribute("local_bound", default=False, since=Version.V0_80)
AXIS = Attribute("axis")

RANK = Rule("rank", "Each operand has a rank that the operator takes.")
DIMENSION = Rule("dimension", "Dimensions that the operator ties together are equal.")
BROADCAST = Rule("broadcast", "Broadcast operands have one rank, and equal sizes or size 1.")
ZERO_POINT = Rule("zero-point", "A zero point fits its type, and is 0 unless that type is 8-bit.")
BLOCK_SIZE = Rule("block-size", "Block-scaled data is whole blocks along its last axis.")
OVERFLOW = requirement("overflow", "An integer result fits its type.")


def same_shape(op: Call) -> list[Shape]:
    """Every output has the shape of the first input."""
    return [op.inputs[0].shape] * len(op.outputs)


def declared_shapes(op: Call) -> list[Shape]:
    """Nothing but their declarations tells the output shapes."""
    return [each.shape for each in op.outputs]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """The shape to which operands of one rank stretch."""
    listed = " and ".join(map(format_shape, shapes))
    if len(set(map(len, shapes))) > 1:
        raise Violation(BROADCAST, f"{listed} differ in rank; RESHAPE them to the same rank")
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        if any(size != 1 and size != max(sizes) for size in sizes):
            message = f"{listed} differ in axis {axis}; its sizes must be equal, or 1"
            raise Violation(BROADCAST, message)
    return tuple(map(max, zip(*shapes, strict=True)))


@rule("axis")
def axis_in_range(op: Call) -> Iterator[str]:
    """The axis is one of the input's."""
    for first in op.inputs[:1]:
        # Shape values were rank 0 in 0.80, and joined along axis 0.
        rank = 1 if first.dtype is DType.SHAPE else first.rank
        if not 0 <= op.attr("axis") < rank:
            yield f"axis is {op.attr('axis')}; for {first} it must be from 0 to {rank - 1}"


def rank_at_most(limit: int, until: Version) -> Check:
    """The rank limit that an operator had before levels took over."""

    @RANK.check(until=until)
    def check(op: Call) -> Iterator[str]:
        if op.inputs and op.inputs[0].rank > limit:
            yield f"the input has rank {op.inputs[0].rank}; TOSA {op.version} takes up to {limit}"

    return check


def zero_point_of(name: str, tensor: str) -> Check:
    """The check of the zero point `name`, which belongs to the input `tensor`."""

    @ZERO_POINT.check()
    def check(op: Call) -> Iterator[str]:
        dtype, value = op.type(tensor).dtype, op.scalar(name)
        if dtype is not DType.INT8 and value != 0:
            yield f"{name} is {value}; for {dtype} it must be 0"
        elif not -128 <= value <= 127:
            yield f"{name} is {value}; for int8 it must be from -128 to 127"

    return check


def at(array: Array, index: Index) -> int | float:
    """The element that a broadcast operand gives to the output element at `index`."""
    trailing = index[len(index) - array.ndim :]
    value: int | float = array[
        tuple(min(each, size - 1) for each, size in zip(trailing, array.shape, strict=True))
    ].item()
    return value


def require_fit(op: Call, values: Array, dtype: DType, what: str, rule: Rule = OVERFLOW) -> Array:
    """`values`, if all of them are in the range of `dtype`."""
    low, high = dtype.limits
    if int(values.min(initial=0)) < low or int(values.max(initial=0)) > high:
        op.require(
            rule,
            (values >= low) & (values <= high),
            lambda index: f"{what} is {int(values[index])}; {dtype} runs from {low} to {high}",
        )
    return values


def checked_sum(op: Call, a: Array, b: Array, dtype: DType, subtract: bool = False) -> Array:
    """The sum or difference of integers, which must fit `dtype`."""
    wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
    result = np.asarray(wide_a - wide_b if subtract else wide_a + wide_b)
    if dtype.bits == 64:
        # Nothing is wider, so look for a sign that no true result could have.
        same_signs = wide_a ^ wide_b if subtract else ~(wide_a ^ wide_b)
        if np.any(same_signs & (wide_a ^ result) < 0):
            exact_a, exact_b = a.astype(object), b.astype(object)
            result = np.asarray(exact_a - exact_b if subtract else exact_a + exact_b, object)
    return require_fit(op, result, dtype, "the difference" if subtract else "the sum")
