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
from tosakit.compiler.lowering.elements import storage
from tosakit.compiler.lowering.site import Lazy, Lowering, Site
from tosakit.kernels.types import BOOL, EXACT_IN_FP32, F32, F64, I8, I16, I32
from tosakit.numerics.dtypes import DType

ROUNDING_OFFSET = 1.5 * 2**23
"""Adding this rounds an fp32 below 2**22 to an integer, which then stands in the low bits."""
_ROUNDING_OFFSET_BITS = 0x4B400000
_GREATEST_FP32_BELOW_INT32_LIMIT = 2.0**31 - 128


def fitted(site: Site, value: Expr) -> Lazy:
    """The output, from a result that as an integer is required to fit the output's type."""
    if not value.type.is_float:
        value = require_within(value, *site.dtype.limits).to(max(site.storage, I32))
    return site.result(value)


def _arithmetic(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda site: fitted(site, function(site.number(0), site.number(1)))


def _bitwise(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda site: site.result(function(site.number(0), site.number(1)))


def _comparison(function: Callable[[Expr, Expr], Expr]) -> Lowering:
    return lambda site: site.result(function(site.number(0), site.number(1)).to(I8))


def _multiply(site: Site) -> Lazy:
    product = site.number(0) * site.number(1)
    shift = site.op.scalar("shift")
    if not 0 <= shift < 64:  # no rule of TOSA 0.23 has checked it
        raise Unsupported
    if shift:
        return fitted(site, ((product >> (shift - 1)) + 1) >> 1)
    return site.result(product.to(site.storage) if site.dtype.is_integer else product)


def _divide(site: Site) -> Lazy:
    """In fp64, which is exact for int32, has vector instructions and cannot trap."""
    if site.dtype is not DType.INT32:
        raise Unsupported
    a, b = site.number(0), site.number(1)
    quotient = a.to(F64) / b.to(F64)
    is_defined = (quotient < 2.0**31) & (quotient >= -(2.0**31))  # not so for infinity or NaN
    return site.result(require(select(is_defined, quotient, 0).to(I32), is_defined))


def _shift_amount(site: Site) -> Expr:
    """One that breaks its REQUIRE is masked, since LLVM gives a longer shift no meaning."""
    longest = site.dtype.bits - 1
    amount = require_within(site.number(1), 0, longest)
    return amount & longest if amount.is_checked else amount


def _shift_left(site: Site) -> Lazy:
    return site.result((site.number(0) << _shift_amount(site)).to(site.storage))


def _shift_right(site: Site) -> Lazy:
    value = site.number(0).to(site.storage).unsigned()
    return site.result((value >> _shift_amount(site)).to(site.storage))


def _shift_arithmetic(site: Site) -> Lazy:
    value, amount = site.number(0), _shift_amount(site)
    result = value >> amount
    if site.op.attr("round") and amount.high > 0:
        last_bit = (value >> maximum(amount - 1, 0)) & minimum(amount, 1)
        # Rounding cannot overflow, since it adds only after a shift.
        highest = min(result.high + 1, max(value.high, 0))
        result = Expr(
            "add", result.type, result, last_bit.to(result.type), range=(result.low, highest)
        )
    return site.result(result)


def _extreme(is_maximum: bool) -> Lowering:
    def lower(site: Site) -> Lazy:
        a, b = site.number(0), site.number(1)
        if not a.type.is_float:
            return site.result(maximum(a, b) if is_maximum else minimum(a, b))
        suspect = b if site.op.attr("nan_mode") == "IGNORE" else a
        is_better = a >= b if is_maximum else a < b
        return site.result(select(is_better | is_nan(suspect), a, b))

    return lower


def _clamp(site: Site) -> Lazy:
    value = site.number(0)
    low, high = site.op.attr("min_val"), site.op.attr("max_val")
    if site.dtype.is_integer:
        bounds = np.clip([low, high], *site.dtype.limits)
        if bounds[0] <= value.low and value.high <= bounds[1]:
            return site.result(value)
        floor, ceiling = (constant(bound, site.storage) for bound in bounds)
        return site.result(clamp(value.to(site.storage), floor, ceiling))
    floor, ceiling = constant(low, F32), constant(high, F32)
    ignores_nan = site.op.attr("nan_mode") == "IGNORE"
    value = select(value >= floor, value, floor) if ignores_nan else maximum(value, floor)
    if high == 0:  # the specification picks the bound's zero
        return site.result(select(value >= ceiling, ceiling, value))
    return site.result(value if high == np.inf else minimum(value, ceiling))


def _absolute(site: Site) -> Lazy:
    value = site.number(0)
    if value.type.is_float:
        return site.result(intrinsic("fabs", value))
    return fitted(site, maximum(value, 0 - value))


def _negate(site: Site) -> Lazy:
    value = site.number(0)
    if value.type.is_float:
        return site.result(-0.0 - value)
    if site.dtype.bits >= 32:
        return fitted(site, 0 - value)
    offset = constant(site.op.scalar("input1_zp") + site.op.scalar("output_zp"), I32)
    return site.result(clamp(offset - value, *site.dtype.limits))


def _leading_zeros(site: Site) -> Lazy:
    value = site.number(0).to(site.storage)
    return site.result(Expr("leading_zeros", value.type, value, range=(0, value.type.bits)))


def _truth(stored: Expr) -> Expr:
    """A stored boolean as a condition."""
    is_comparison = stored.operation == "convert" and stored.arguments[0].type == BOOL
    return stored.arguments[0] if is_comparison else compare("ne", stored, 0)


def _select(site: Site) -> Lazy:
    return Lazy(select(_truth(site.bits(0)), site.bits(1), site.bits(2)), site.shape)


def _table(site: Site) -> Lazy:
    value, table = site.number(0), site.op.value("table").astype(np.int32)
    if site.dtype is DType.INT8:
        return site.result(look_up(table, I32, value + 128))
    entry = (value >> 7) + 256
    slope = require_within(look_up(np.diff(table), I32, entry), *I16.limits)
    interpolated = (look_up(table, I32, entry) << 7) + slope * (value & 127)
    return site.result(interpolated.within(int(table.min()) << 7, int(table.max()) << 7))


def _cast(site: Site) -> Lazy:
    value, source = site.number(0), site.op.inputs[0].dtype
    if site.op.attr("input_unsigned"):
        value = value.to(storage(site.op.inputs[0])).unsigned()
    if site.dtype is DType.BOOL:
        return site.result(compare("ne", value, 0).to(I8))
    if source.is_float:
        return site.result(value if site.dtype.is_float else _rounded(value, site.dtype))
    if site.dtype is DType.BF16 and max(-value.low, value.high) > EXACT_IN_FP32:
        raise Unsupported  # going by way of fp32 would round twice
    return site.result(value.to(F32 if site.dtype.is_float else site.storage))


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
    "BITWISE_NOT": lambda site: site.result(site.number(0) ^ -1),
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
    "LOGICAL_NOT": lambda site: site.result(site.number(0) ^ 1),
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
