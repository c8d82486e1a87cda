"""Integers of any width and sign, in TOSA's arithmetic on int32 and int64.

Each result has proven bounds. An int64 is held in int32 whenever they allow, so that a model needs
TOSA 1.1 only if its values may really be that large.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tosakit.numerics.dtypes import DType
from tosakit.symbolic import types
from tosakit.symbolic.errors import Refusal
from tosakit.symbolic.layout import held, held_alike, peeled, transpose
from tosakit.symbolic.pointwise import pointwise, reinterpret
from tosakit.symbolic.types import INT32, INT64, Bounds, Type
from tosakit.symbolic.value import Value, constant, integer_holder


def flip_sign_bit(x: Value) -> Value:
    """From the bits of an unsigned integer to the form in which it is held, or back."""
    signed = reinterpret(x, x.held_as.numpy)
    inner, order = peeled(signed)
    sign = x.held_as.limits[0]
    mask = inner.inputs[1] if inner.op == "BITWISE_XOR" else None
    if mask and mask.is_constant and mask.size == 1 and mask.item() == sign:
        return transpose(inner.inputs[0], order)
    return pointwise("BITWISE_XOR", [signed, constant(sign, signed.dtype)])


def widened(x: Value) -> Value:
    """An integer or a bool as an int64."""
    if x.dtype == INT64:
        return x
    bounds, offset = x.bounds, types.offset(x.dtype)
    if not types.within(bounds, DType.INT64.limits):
        raise Refusal("a uint64 may be 2**63 or more here, and TOSA has no integer that wide")
    if x.array is not None:
        return constant(x.array, INT64)
    if x.held_as.bits < 32:
        x = pointwise("CAST", [x], INT64, DType.INT32, bounds)
    elif offset and bounds[1] < offset:
        return reinterpret(flip_sign_bit(x), INT64, bounds)
    elif offset:
        x = pointwise("CAST", [x], INT64, DType.INT64, bounds)
    else:
        return reinterpret(x, INT64, bounds)
    if not offset:
        return x
    return pointwise("ADD", [x, held(constant(offset, INT64), x.held_as)], bounds=bounds)


def wrapped(x: Value, dtype: Type) -> Value:
    """The low bits of an int64, as another integer type."""
    if dtype == INT64:
        return x
    low, high = limits = types.limits(dtype)
    bounds = x.bounds if types.within(x.bounds, limits) else limits
    holder = types.holder(dtype)
    x = held(x, DType.INT64 if holder is DType.INT64 else DType.INT32)
    if holder.bits > 16:
        x = reinterpret(x, holder.numpy)
    else:
        if high - low < 255 and not types.within(x.bounds, limits):
            x = pointwise("BITWISE_AND", [x, constant(high - low, INT64)])
            x = pointwise("BITWISE_XOR", [x, constant(-low, INT64)])
            x = pointwise("ADD", [x, constant(low, INT64)])
        x = pointwise("CAST", [x], holder.numpy)
    return reinterpret(flip_sign_bit(x) if dtype.kind == "u" else x, dtype, bounds)


def in_working_type(
    compute: Callable[..., Value], operands: Sequence[Value], bounds: Bounds
) -> Value:
    """Compute on the operands as TOSA's int32 or int64, for a result that is within `bounds`.

    Past the operands' own type the result wraps, but for int32 and int64, where TOSA's rules for
    overflow apply.
    """
    dtype = operands[0].dtype
    wide, _ = held_alike([widened(each) for each in operands])
    holder, _ = integer_holder(bounds)
    if types.within(types.limits(dtype), DType.INT32.limits):
        holder = DType.INT32
    elif wide[0].held_as is DType.INT64 or all(each.is_constant for each in wide):
        holder = DType.INT64
    working = [held(each, holder) for each in wide]
    if holder is DType.INT32:
        working = [reinterpret(each, INT32, each.bounds) for each in working]
    bounds = bounds if types.within(bounds, holder.limits) else holder.limits
    return wrapped(reinterpret(compute(*working), INT64, bounds), dtype)


def integer_operator(op: str, operands: Sequence[Value], bounds: Bounds, **attrs: Any) -> Value:
    return in_working_type(lambda *values: pointwise(op, values, **attrs), operands, bounds)


def magnitude(x: Value) -> int:
    return max(map(abs, x.bounds))
