"""Arithmetic, logic, comparisons, CLAMP, TABLE and CAST."""

import operator
from collections.abc import Callable

import numpy as np

from tosakit.compiler.expr import (
    Expr,
    Unsupported,
    clamp,
    compare,
    constant,
    intrinsic,
    is_nan,
    literal,
    look_up,
    maximum,
    minimum,
    require,
    require_within,
    select,
)
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elements import storage
from tosakit.kernels.types import BOOL, EXACT_IN_FP32, F32, F64, I8, I16, I32
from tosakit.numerics.dtypes import DType

ROUNDING_OFFSET = 1.5 * 2**23
"""Adding this rounds an fp32 below 2**22 to an integer, which then stands in the low bits."""
_ROUNDING_OFFSET_BITS = 0x4B400000
_GREATEST_FP32_BELOW_INT32_LIMIT = 2.0**31 - 128


def fitted(context: NodeContext, value: Expr) -> TensorExpr:
    """The output, from a result that as an integer is required to fit the output's type."""
    if not value.type.is_float:
        value = require_within(value, *context.dtype.limits).to(max(context.storage, I32))
    return context.result(value)


def _arithmetic(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda context: fitted(context, function(context.number(0), context.number(1)))


def _bitwise(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda context: context.result(function(context.number(0), context.number(1)))


def _comparison(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda context: context.result(function(context.number(0), context.number(1)).to(I8))


def _multiply(context: NodeContext) -> TensorExpr:
    product = context.number(0) * context.number(1)
    shift = context.op.scalar("shift")
    if not 0 <= shift < 64:  # no rule of TOSA 0.23 has checked it
        raise Unsupported
    if shift:
        return fitted(context, ((product >> (shift - 1)) + 1) >> 1)
    return context.result(product.to(context.storage) if context.dtype.is_integer else product)


def _divide(context: NodeContext) -> TensorExpr:
    """In fp64, which is exact for int32, has vector instructions and cannot trap."""
    if context.dtype is not DType.INT32:
        raise Unsupported
    a, b = context.number(0), context.number(1)
    quotient = a.to(F64) / b.to(F64)
    is_defined = (quotient < 2.0**31) & (quotient >= -(2.0**31))  # not so for infinity or NaN
    return context.result(require(select(is_defined, quotient, 0).to(I32), is_defined))


def _shift_amount(context: NodeContext) -> Expr:
    """One that breaks its REQUIRE is masked, since LLVM gives a longer shift no meaning."""
    longest = context.dtype.bits - 1
    amount = require_within(context.number(1), 0, longest)
    return amount & longest if amount.is_checked else amount


def _shift_left(context: NodeContext) -> TensorExpr:
    return context.result((context.number(0) << _shift_amount(context)).to(context.storage))


def _shift_right(context: NodeContext) -> TensorExpr:
    value = context.number(0).to(context.storage).unsigned()
    return context.result((value >> _shift_amount(context)).to(context.storage))


def _shift_arithmetic(context: NodeContext) -> TensorExpr:
    value, amount = context.number(0), _shift_amount(context)
    result = value >> amount
    if context.op.attr("round") and amount.high > 0:
        last_bit = (value >> maximum(amount - 1, 0)) & minimum(amount, 1)
        # Rounding cannot overflow, since it adds only after a shift.
        highest = min(result.high + 1, max(value.high, 0))
        result = Expr(
            "add", result.type, result, last_bit.to(result.type), range=(result.low, highest)
        )
    return context.result(result)


def _extreme(is_maximum: bool) -> Lowering:
    def lower(context: NodeContext) -> TensorExpr:
        a, b = context.number(0), context.number(1)
        if not a.type.is_float:
            return context.result(maximum(a, b) if is_maximum else minimum(a, b))
        suspect = b if context.op.attr("nan_mode") == "IGNORE" else a
        is_better = a >= b if is_maximum else a < b
        return context.result(select(is_better | is_nan(suspect), a, b))

    return lower


def _clamp(context: NodeContext) -> TensorExpr:
    value = context.number(0)
    low, high = context.op.attr("min_val"), context.op.attr("max_val")
    if context.dtype.is_integer:
        bounds = np.clip([low, high], *context.dtype.limits)
        if bounds[0] <= value.low and value.high <= bounds[1]:
            return context.result(value)
        floor, ceiling = (constant(bound, context.storage) for bound in bounds)
        return context.result(clamp(value.to(context.storage), floor, ceiling))
    floor, ceiling = constant(low, F32), constant(high, F32)
    ignores_nan = context.op.attr("nan_mode") == "IGNORE"
    value = select(value >= floor, value, floor) if ignores_nan else maximum(value, floor)
    if high == 0:  # the specification picks the bound's zero
        return context.result(select(value >= ceiling, ceiling, value))
    return context.result(value if high == np.inf else minimum(value, ceiling))


def _absolute(context: NodeContext) -> TensorExpr:
    value = context.number(0)
    if value.type.is_float:
        return context.result(intrinsic("fabs", value))
    return fitted(context, maximum(value, 0 - value))


def _negate(context: NodeContext) -> TensorExpr:
    value = context.number(0)
    if value.type.is_float:
        return context.result(-0.0 - value)
    if context.dtype.bits >= 32:
        return fitted(context, 0 - value)
    offset = constant(context.op.scalar("input1_zp") + context.op.scalar("output_zp"), I32)
    return context.result(clamp(offset - value, *context.dtype.limits))


def _leading_zeros(context: NodeContext) -> TensorExpr:
    value = context.number(0).to(context.storage)
    return context.result(Expr("leading_zeros", value.type, value, range=(0, value.type.bits)))


def _truth(stored: Expr) -> Expr:
    """A stored boolean as a condition."""
    is_comparison = stored.operation == "convert" and stored.arguments[0].type == BOOL
    return stored.arguments[0] if is_comparison else compare("ne", stored, 0)


def _select(context: NodeContext) -> TensorExpr:
    return TensorExpr(
        select(_truth(context.bits(0)), context.bits(1), context.bits(2)), context.shape
    )


def _table(context: NodeContext) -> TensorExpr:
    value, table = context.number(0), context.op.value("table").astype(np.int32)
    if context.dtype is DType.INT8:
        return context.result(look_up(table, I32, value + 128))
    entry = (value >> 7) + 256
    slope = require_within(look_up(np.diff(table), I32, entry), *I16.limits)
    interpolated = (look_up(table, I32, entry) << 7) + slope * (value & 127)
    return context.result(interpolated.within(int(table.min()) << 7, int(table.max()) << 7))


def _cast(context: NodeContext) -> TensorExpr:
    value, source = context.number(0), context.op.inputs[0].dtype
    if context.op.attr("input_unsigned"):
        value = value.to(storage(context.op.inputs[0])).unsigned()
    if context.dtype is DType.BOOL:
        return context.result(compare("ne", value, 0).to(I8))
    if source.is_float:
        return context.result(value if context.dtype.is_float else _rounded(value, context.dtype))
    if context.dtype is DType.BF16 and max(-value.low, value.high) > EXACT_IN_FP32:
        raise Unsupported  # going by way of fp32 would round twice
    return context.result(value.to(F32 if context.dtype.is_float else context.storage))


def rounded_bits(offset_value: Expr) -> Expr:
    """The integer in the low bits of a float to which `ROUNDING_OFFSET` was added."""
    bits = offset_value.reinterpret(I32)
    return Expr("sub", I32, bits, literal(_ROUNDING_OFFSET_BITS, I32), range=(-(1 << 22), 1 << 22))


def _rounded(value: Expr, dtype: DType) -> Expr:
    """The nearest integer, ties to even, saturated."""
    low, high = dtype.limits
    if dtype.bits > 32:
        raise Unsupported
    value = require(value, compare("eq", value, value))
    if dtype.bits < 32:
        return rounded_bits(clamp(value, low, high) + ROUNDING_OFFSET).within(low, high)
    size = intrinsic("fabs", value)
    # From 2**23 on an fp32 has no fraction, so adding that much rounds.
    whole = intrinsic("copysign", select(size < 2.0**23, size + 2.0**23 - 2.0**23, size), value)
    safe = select(whole >= low, minimum(whole, _GREATEST_FP32_BELOW_INT32_LIMIT), low)
    return select(whole > _GREATEST_FP32_BELOW_INT32_LIMIT, high, safe.to(I32))


LOWERINGS: dict[str, Lowering] = {
    "ABS": _absolute,
    "ADD": _arithmetic(operator.add),
    "ARITHMETIC_RIGHT_SHIFT": _shift_arithmetic,
    "BITWISE_AND": _bitwise(operator.and_),
    "BITWISE_NOT": lambda context: context.result(context.number(0) ^ -1),
    "BITWISE_OR": _bitwise(operator.or_),
    "BITWISE_XOR": _bitwise(operator.xor),
    "CAST": _cast,
    "CLAMP": _clamp,
    "CLZ": _leading_zeros,
    "EQUAL": _comparison(lambda a, b: compare("eq", a, b)),
    "GREATER": _comparison(operator.gt),
    "GREATER_EQUAL": _comparison(operator.ge),
    "INTDIV": _divide,
    "LOGICAL_AND": _bitwise(operator.and_),
    "LOGICAL_LEFT_SHIFT": _shift_left,
    "LOGICAL_NOT": lambda context: context.result(context.number(0) ^ 1),
    "LOGICAL_OR": _bitwise(operator.or_),
    "LOGICAL_RIGHT_SHIFT": _shift_right,
    "LOGICAL_XOR": _bitwise(operator.xor),
    "MAXIMUM": _extreme(is_maximum=True),
    "MINIMUM": _extreme(is_maximum=False),
    "MUL": _multiply,
    "NEGATE": _negate,
    "SELECT": _select,
    "SUB": _arithmetic(operator.sub),
    "TABLE": _table,
}
