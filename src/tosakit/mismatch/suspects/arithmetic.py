"""Faults of rounding and of range."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosakit.mismatch.suspects import quickly
from tosakit.mismatch.suspects.registry import (
    AVERAGE_POOLS,
    evaluate_with,
    is_integer,
    suspect,
)
from tosakit.numerics import fixed_point
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import precision
from tosakit.ops.call import Call
from tosakit.ops.rescale import in_slabs, meaning, zero_point
from tosakit.ops.window import Window

_Scale = Callable[[Array, Array, Array], Array]
_Rounding = Callable[[Array], Array]


def _half_away(x: Array) -> Array:
    return np.asarray(np.copysign(np.floor(np.abs(real(x)) + 0.5), x))


def _rescale(
    op: Call,
    inputs: Sequence[Array],
    scale: _Scale | None = None,
    read_zero_point: Callable[[Call, str], int] = zero_point,
    saturates: bool = True,
) -> Array:
    """RESCALE with one of its steps done differently."""
    x, multiplier, shift = inputs[:3]
    if not op.attr("per_channel"):
        multiplier, shift = multiplier.reshape(()), shift.reshape(())
    input_zp, output_zp = (read_zero_point(op, side) for side in ("input", "output"))
    factors, limits = (
        (multiplier.astype(np.int64), shift.astype(np.int64)),
        meaning(op, "output").limits,
    )
    is_double = op.attr("rounding_mode") == "DOUBLE_ROUND"
    scaled = scale or partial(fixed_point.scale, double_round=is_double)

    def rescaled(part: Array) -> Array:
        result = scaled(np.subtract(part, input_zp, dtype=np.int64), *factors)
        result = result.astype(np.int64, copy=False) + output_zp
        return np.asarray(result.clip(*limits, out=result) if saturates else result)

    return in_slabs(rescaled, x.view(meaning(op, "input").numpy), op.output.dtype)


def _shifting(cause: str, summary: str, addends: quickly.Addends, mode: str | None = None) -> None:
    """Register another way to round, for the RESCALEs of one rounding mode or of any."""

    def scale(value: Array, multiplier: Array, shift: Array) -> Array:
        positive, negative = addends(shift)
        return np.asarray(value * multiplier + np.where(value < 0, negative, positive) >> shift)

    @suspect(cause, summary, "RESCALE", lambda op: mode in (None, op.attr("rounding_mode")))
    def compute(op: Call, inputs: Sequence[Array]) -> Array:
        if quickly.can_rescale(op):
            return quickly.rescaling(op, inputs, addends)(inputs[0])
        return _rescale(op, inputs, scale)


def _in_floats(dtype: type[np.float32 | np.float64], rounding: _Rounding) -> _Scale:
    def scale(value: Array, multiplier: Array, shift: Array) -> Array:
        factor = np.ldexp(multiplier.astype(dtype), -shift.astype(np.int32))
        return rounding(value.astype(dtype) * factor)

    return scale


_shifting("single-rounding", "rounds once, not twice", quickly.round_once, "DOUBLE_ROUND")
_shifting("double-rounding", "rounds twice, not once", quickly.round_twice, "SINGLE_ROUND")
_shifting("truncation", "shifts without rounding", lambda shift: (0 * shift, 0 * shift))
_shifting("truncation", "truncates towards zero", lambda shift: (0 * shift, (1 << shift) - 1))
for _name, _dtype in (("fp32", np.float32), ("fp64", np.float64)):
    for _ties, _rounding in (("to even", np.rint), ("away from zero", _half_away)):
        _summary = f"scales in {_name}, with ties {_ties}"
        suspect("float-requantisation", _summary, "RESCALE")(
            partial(_rescale, scale=_in_floats(_dtype, _rounding))
        )


@suspect(
    "sign-extended-zero-point",
    "reads an unsigned zero point as signed",
    "RESCALE",
    lambda op: op.attr("input_unsigned") or op.attr("output_unsigned"),
)
def _signed_zero_point(op: Call, inputs: Sequence[Array]) -> Array:
    return _rescale(op, inputs, read_zero_point=lambda op, side: int(op.scalar(f"{side}_zp")))


@suspect("truncation", "shifts without rounding", "MUL", lambda op: op.scalar("shift"))
def _truncated_product(op: Call, inputs: Sequence[Array]) -> Array:
    return np.asarray(inputs[0].astype(np.int64) * inputs[1] >> op.scalar("shift"))


@suspect(
    "truncation", "shifts without rounding", "ARITHMETIC_RIGHT_SHIFT", lambda op: op.attr("round")
)
def _truncated_shift(op: Call, inputs: Sequence[Array]) -> Array:
    return evaluate_with(op, inputs, {"round": False})


def average(op: Call, inputs: Sequence[Array], divide: Callable[[Array, Array], Array]) -> Array:
    """An average pool with another division of each sum by its count."""
    x, input_zp, output_zp = (real(each) for each in inputs[:3])
    window = Window(op.ints("kernel"), op.ints("stride"), (1, 1), op.ints("pad"))
    total, count = np.zeros(op.output.shape), np.zeros(op.output.shape)
    for tap in window.taps(x.shape[1:3], total.shape[1:3]):
        total[tap.target] += x[tap.source] - input_zp
        count[tap.target] += 1
    mean = divide(total, count) + output_zp
    return mean.clip(*op.output.dtype.limits) if is_integer(op) else mean


for _summary, _divide in (
    ("divides without rounding, towards zero", lambda total, count: np.trunc(total / count)),
    ("divides without rounding, downwards", np.floor_divide),
):
    suspect("truncation", _summary, AVERAGE_POOLS, is_integer)(partial(average, divide=_divide))


def _is_float_to_integer(op: Call) -> bool:
    return op.inputs[0].dtype.is_float and op.output.dtype.is_integer


@suspect("truncation", "truncates towards zero", "CAST", _is_float_to_integer)
def _truncated_cast(op: Call, inputs: Sequence[Array]) -> Array:
    return np.asarray(np.trunc(real(inputs[0])).clip(*op.output.dtype.limits))


@suspect(
    "truncation",
    "drops the low bits without rounding",
    "CAST",
    lambda op: op.output.dtype.is_float and not op.output.scale,
)
def _truncated_float(op: Call, inputs: Sequence[Array]) -> Array:
    x = real(inputs[0])
    unit = precision(op.output.dtype).ulp(x)
    return np.where(unit > 0, np.trunc(x / unit) * unit, x)


@suspect("wrapping", "wraps around instead of saturating", "RESCALE")
def _wrapped_rescale(op: Call, inputs: Sequence[Array]) -> Array:
    if quickly.can_rescale(op):
        return quickly.rescaling(op, inputs, saturates=False)(inputs[0])
    return _rescale(op, inputs, saturates=False)


@suspect("wrapping", "wraps around instead of saturating", "CAST", _is_float_to_integer)
def _wrapped_cast(op: Call, inputs: Sequence[Array]) -> Array:
    return np.asarray(np.nan_to_num(np.rint(real(inputs[0])) % 2.0**32), np.int64)


@suspect("wrapping", "wraps around instead of saturating", "NEGATE", is_integer)
def _wrapped_negation(op: Call, inputs: Sequence[Array]) -> Array:
    x, input_zp, output_zp = (each.astype(np.int64) for each in inputs)
    return np.asarray(input_zp.item() + output_zp.item() - x)


def _flushed(x: Array, dtype: DType) -> Array:
    if not dtype.is_float or x.dtype.names or dtype is DType.FP8UE8M0:
        return x
    values = real(x)
    return round_to(
        np.where(np.abs(values) < precision(dtype).normal_min, values * 0, values), dtype
    )


def _flush(op: Call, inputs: Sequence[Array], before: bool, after: bool) -> Array:
    """Any operator, with subnormals taken for 0 on their way in, on their way out, or both."""
    if before:
        inputs = [_flushed(x, each.dtype) for x, each in zip(inputs, op.inputs, strict=True)]
    (result,) = op.evaluate(inputs)
    return _flushed(result, op.output.dtype) if after else result


def _has_floats(op: Call) -> bool:
    return not op.operator.subgraphs and any(each.dtype.is_float for _, each in op.tensors())


for _what, _before, _after in (
    ("operands and results", True, True),
    ("operands", True, False),
    ("results", False, True),
):
    suspect("flushed-subnormals", f"flushes subnormal {_what} to zero", when=_has_floats)(
        partial(_flush, before=_before, after=_after)
    )
