"""Elementwise operators of one tensor, activations included."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tosakit.errors import Kind
from tosakit.numerics import floats
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.numerics.precision import precision
from tosakit.ops.accuracy import AbsError, Accuracy, exp_units, within_ulps
from tosakit.ops.call import Call
from tosakit.ops.common import NAN_MODE, checked_sum, same_shape, zero_point_of
from tosakit.ops.definition import Attribute, Operand, Operator, Trait, constant
from tosakit.ops.profiles import ANY_PROFILE
from tosakit.ops.rules import requirement, rule
from tosakit.ops.type_rows import FLOATS, INTEGERS, Rows, TypeTable
from tosakit.versions import OLDEST, Version

TABLE_SLOPE = requirement("table-slope", "Neighbours in an int16 table differ by an int16.")
TABLE_LENGTHS = {DType.INT8: 256, DType.INT16: 513}

_INPUT = Operand("input1", "in_out_t")
_OUTPUTS = (Operand("output", "in_out_t"),)


def _unary(name: str, rows: Rows, compute: Callable[..., Array], **more: Any) -> None:
    types, traits = TypeTable("in_out_t", rows), Trait.ELEMENTWISE
    Operator(name, (_INPUT,), _OUTPUTS, types, same_shape, compute, traits=traits, **more)


def _function(
    name: str, function: Callable[[Array], Array], accuracy: Accuracy, since: Version = OLDEST
) -> None:
    """A function of real numbers, worked out in fp64 and then rounded once."""
    _unary(name, Rows(FLOATS), lambda op, x: function(real(x)), accuracy=accuracy, since=since)


def _within(criterion: Callable[[DType], AbsError], bounds: Callable[[Array], Array]) -> Accuracy:
    return Accuracy(lambda op, x: criterion(op.output.dtype), lambda op, x: bounds(x))


def _periodic(units: float, least: float = 0.0) -> AbsError:
    """Half of the fraction's bits are right, counted from the argument's magnitude."""
    return AbsError(units, normal_divisor=2, bound_as_magnitude=True, max_compare=least)


def _negated(op: Call, x: Array) -> Array:
    return checked_sum(op, np.zeros((), x.dtype), x, op.output.dtype, subtract=True)


def _absolute(op: Call, x: Array) -> Array:
    if op.output.dtype.is_float:
        return np.asarray(np.abs(floats.widened(x)))
    return np.where(x < 0, _negated(op, x), x)


def _leading_zeros(op: Call, x: Array) -> Array:
    rest, count = as_unsigned(x).astype(np.uint64), np.full(x.shape, op.output.dtype.bits)
    for step in (32, 16, 8, 4, 2, 1):
        upper = rest >> np.uint64(step)
        rest, count = np.where(upper != 0, upper, rest), count - step * (upper != 0)
    return np.asarray(count - (rest != 0))


_function("CEIL", np.ceil, within_ulps(0.5))
_function("FLOOR", np.floor, within_ulps(0.5))
_function("RECIPROCAL", lambda x: 1 / x, within_ulps(1))
_function("RSQRT", lambda x: 1 / np.sqrt(x), within_ulps(2))
_function("ERF", floats.erf, within_ulps(5), since=Version.V0_80)
_function("EXP", np.exp, _within(lambda dtype: AbsError(exp_units(dtype)), lambda x: 2 * abs(x)))
_function(
    "LOG", np.log, _within(lambda dtype: AbsError(lower_bound=0.5), lambda x: np.full(x.shape, 5.0))
)
_function(
    "SIGMOID",
    lambda x: 1 / (1 + np.exp(-x)),
    _within(lambda dtype: AbsError(), lambda x: 2 * (1 + abs(x))),
)
_function(
    "TANH",
    np.tanh,
    _within(lambda dtype: AbsError(4 * exp_units(dtype), lower_bound=0.5), lambda x: 8 * abs(x)),
)
_function(
    "COS", np.cos, _within(lambda dtype: _periodic(1), lambda x: 1 + abs(x)), since=Version.V1_0_RC
)
_function(
    "SIN",
    np.sin,
    _within(lambda dtype: _periodic(2, math.pi * precision(dtype).normal_min), lambda x: x),
    since=Version.V1_0_RC,
)
_unary("ABS", Rows(f"int32|int64|{FLOATS}"), _absolute)
_unary("CLZ", Rows("int32|int64"), _leading_zeros)
_unary("BITWISE_NOT", Rows(f"{INTEGERS}|int64"), lambda op, x: ~x)
_unary("LOGICAL_NOT", Rows("bool", ANY_PROFILE), lambda op, x: ~x)


def _negate(op: Call, x: Array, input_zp: Array, output_zp: Array) -> Array:
    dtype = op.output.dtype
    if dtype.is_float:
        return -floats.widened(x)
    if dtype.bits >= 32:
        return _negated(op, x)
    return np.asarray(input_zp.item() + output_zp.item() - x.astype(np.int32)).clip(*dtype.limits)


Operator(
    "NEGATE",
    inputs=(_INPUT, constant("input1_zp", "in_out_t"), constant("output_zp", "in_out_t")),
    outputs=_OUTPUTS,
    types=TypeTable("in_out_t", Rows(f"{INTEGERS}|int64|{FLOATS}")),
    checks=(zero_point_of("input1_zp", "input1"), zero_point_of("output_zp", "input1")),
    infer=same_shape,
    compute=_negate,
    traits=Trait.ELEMENTWISE,
)


@rule("clamp-bounds")
def _clamp_bounds(op: Call) -> Iterator[str]:
    """CLAMP's bounds are numbers, in order."""
    low, high = op.attr("min_val"), op.attr("max_val")
    if math.isnan(low) or math.isnan(high):
        yield f"min_val is {low} and max_val is {high}; neither may be NaN"
    elif high < low:
        yield f"max_val is {high}; it must be at least min_val, {low}"


def _clamp(op: Call, x: Array) -> Array:
    dtype, bounds = op.output.dtype, np.array([op.attr("min_val"), op.attr("max_val")])
    if dtype.is_integer:
        low, high = bounds.clip(*dtype.limits).astype(x.dtype)
        return x.clip(low, high)
    x, nan_mode = floats.widened(x), op.attr("nan_mode")
    low, high = bounds.astype(x.dtype)
    return floats.minimum(floats.maximum(x, low, nan_mode), high, nan_mode)


Operator(
    "CLAMP",
    inputs=(Operand("input", "in_out_t"),),
    outputs=_OUTPUTS,
    attributes=(Attribute("min_val", holds=float), Attribute("max_val", holds=float), NAN_MODE),
    types=TypeTable("in_out_t", Rows(f"int8|{FLOATS}"), Rows("int16", extension="EXT-INT16")),
    checks=(_clamp_bounds,),
    infer=same_shape,
    compute=_clamp,
    traits=Trait.ELEMENTWISE,
)


@rule("table-length", Kind.UNPREDICTABLE)
def _table_length(op: Call) -> Iterator[str]:
    """A table has 256 entries for int8 and 513 for int16."""
    dtype = op.type("input1").dtype
    length = op.shape("table")[0] if op.version >= Version.V1_0 else len(op.attr("table"))
    if length != TABLE_LENGTHS.get(dtype, length):
        yield f"the table has {length} entries; for {dtype} it must have {TABLE_LENGTHS[dtype]}"


def _look_up(op: Call, x: Array, table: Array) -> Array:
    if x.dtype == np.int8:
        return np.asarray(np.roll(table, 128)[as_unsigned(x)])
    entry, fraction = np.divmod(x.astype(np.int32) + 32768, 128)
    table = table.astype(np.int32)
    base, slope = table[entry], np.diff(table)[entry]
    if op.engine.written_version > Version.V0_23:
        op.require(
            TABLE_SLOPE,
            (slope >= -32768) & (slope <= 32767),
            lambda index: (
                f"table entries {entry[index]} and {entry[index] + 1} differ by "
                f"{slope[index]}; the difference must be from -32768 to 32767"
            ),
        )
    return np.asarray((base << 7) + slope * fraction)


Operator(
    "TABLE",
    inputs=(Operand("input1", "in_t"), constant("table", "in_t", "TABLE_SIZE")),
    outputs=(Operand("output", "out_t"),),
    types=TypeTable("in_t out_t", Rows("int8 int8"), Rows("int16 int32", extension="EXT-INT16")),
    checks=(_table_length,),
    infer=same_shape,
    compute=_look_up,
    traits=Trait.ELEMENTWISE,
)
