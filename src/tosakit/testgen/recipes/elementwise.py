"""Operators of single elements that are not defined on all data, or that have arguments."""

from dataclasses import replace

import numpy as np

from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.unary import TABLE_LENGTHS
from tosakit.testgen import data
from tosakit.testgen.sketch import Sketch, Style, recipe
from tosakit.versions import Version

_UNSIGNED = {8: DType.UINT8, 16: DType.UINT16}
_SHIFTS = (2, 62)


@recipe("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT", "ARITHMETIC_RIGHT_SHIFT")
def _shift(s: Sketch) -> None:
    for name in ("input1", "input2") if s.style is Style.SAME_INPUT else ("input2",):
        s.constraints[name] = lambda x: x % s.dtype("input1").bits


@recipe("INTDIV")
def _divide(s: Sketch) -> None:
    for name in ("input1", "input2") if s.style is Style.SAME_INPUT else ("input2",):
        s.constraints[name] = lambda x: np.where(x == 0, 1, x)


@recipe("POW")
def _power(s: Sketch) -> None:
    if s.style is not Style.SPECIAL:
        s.constraints["input1"] = lambda x: np.abs(real(x)) % 16 + 0.125
        s.constraints["input2"] = lambda x: np.fmod(real(x), 4)


@recipe("LOG", "RSQRT")
def _mostly_positive(s: Sketch) -> None:
    if s.style is Style.PLAIN:
        s.constraints["input1"] = np.abs


@recipe("MUL")
def _multiply(s: Sketch) -> None:
    may_shift = s.dtype("input1") is DType.INT32 and s.style is not Style.SPECIAL
    s.give("shift", s.dice.pick(0, 1, s.dice.randint(2, 31), 31, 63) if may_shift else 0)


@recipe("CLAMP")
def _clamp(s: Sketch) -> None:
    pair = replace(s.type("input"), shape=(2,))
    bounds = data.random_data(s.dice, pair, is_moderate=s.dice.chance(0.7))
    low, high = sorted((real(bounds) if pair.dtype.is_float else bounds).tolist())
    if s.style is Style.SPECIAL and s.dice.chance(0.5):
        low, high = (-np.inf, np.inf) if pair.dtype.is_float else pair.dtype.limits
    s.give("min_val", low)
    s.give("max_val", high)


@recipe("TABLE")
def _table(s: Sketch) -> None:
    dtype = s.dtype("input1")
    s.sizes["TABLE_SIZE"] = TABLE_LENGTHS[dtype]
    if dtype is DType.INT16:  # the difference of two neighbours must be an int16
        s.constraints["table"] = np.sort if s.dice.chance(0.5) else lambda x: x // 2


@recipe("CAST")
def _cast(s: Sketch) -> None:
    source = s.dtype("input")
    if "input_unsigned" in s.attrs and not source.is_integer:
        s.give("input_unsigned", False)
    if source.is_float and s.dtype("out_t").is_integer:
        s.special_set = "CAST_FP_TO_INT"
        s.constraints["input"] = lambda x: np.where(np.isnan(x), np.zeros_like(x), x)


@recipe("RESCALE")
def _rescale(s: Sketch) -> None:
    source, target = _signedness(s)
    scale32 = source is not DType.INT48 and s.dice.chance(0.75)
    modes = ["SINGLE_ROUND"] * 2
    has_extensions = s.version >= Version.V1_0
    if scale32 and (not has_extensions or "EXT-DOUBLEROUND" in s.order.target.extensions):
        modes += ["DOUBLE_ROUND"] * 2
    if has_extensions and "EXT-INEXACTROUND" in s.order.target.extensions:
        modes.append("INEXACT_ROUND")
    shape = s.shape("input")
    per_channel = bool(shape) and s.attrs["per_channel"]
    s.attrs |= {
        "scale32": scale32,
        "rounding_mode": s.dice.pick(*modes),
        "per_channel": per_channel,
    }
    input_zp, output_zp = (
        s.dice.pick(0, 32768) if dtype is DType.UINT16 else s.zero_point(dtype)
        for dtype in (source, target)
    )
    s.give("input_zp", input_zp)
    s.give("output_zp", output_zp)
    bits = _scales(s, source, target, shape[-1] if per_channel else 1)

    def within_reach(x: Array) -> Array:
        values = x.view(source.numpy).astype(np.int64) - input_zp
        if s.style is not Style.SPECIAL and source.bits > 16:
            values = np.asarray(s.dice.arrays.integers(-(1 << bits - 1), 1 << bits - 1, x.shape))
        limited = values.clip(-(1 << bits - 1), (1 << bits - 1) - 1)
        return np.asarray(limited + input_zp).astype(x.dtype)

    s.constraints["input"] = within_reach


def _signedness(s: Sketch) -> tuple[DType, DType]:
    """The types that the two sides are read as."""
    sides = {"input": s.dtype("in_t"), "output": s.dtype("out_t")}
    may_be_unsigned = all(dtype in (DType.INT8, DType.INT16) for dtype in sides.values())
    unsigned = s.dice.pick(None, "input", "output") if may_be_unsigned else None
    for side, dtype in sides.items():
        s.give(f"{side}_unsigned", side == unsigned)
        sides[side] = _UNSIGNED[dtype.bits] if side == unsigned else dtype
    return sides["input"], sides["output"]


def _scales(s: Sketch, source: DType, target: DType, count: int) -> int:
    """Settle the multipliers and shifts, and return how many bits a value may have."""
    arrays, width = s.dice.arrays, 31 if s.attrs["scale32"] else 15
    bits = source.bits + (source.bits <= 16)  # less a zero point
    if s.order.first:
        bits = min(bits, int(np.abs(s.order.first[1].astype(np.int64)).max()).bit_length() + 2)
    elif source.bits > 16 and s.style is not Style.SPECIAL:
        bits = min(bits, target.bits + s.dice.pick(1, 2, 4, 8, 48))
    # With a 32-bit scale a value must fit its shift, and otherwise its product must fit int32.
    slack = 0 if s.attrs["scale32"] else 16
    if s.style is Style.SPECIAL:
        multiplier = arrays.choice([0, 1, (1 << width) - 1], count)
        shift = arrays.choice([*_SHIFTS, 31, 32], count)
    else:
        # Most results are to be neither 0 nor saturated. A power of two makes many ties.
        is_power = s.dice.chance(0.3)
        multiplier = arrays.integers(
            1 << width - 1, (1 << width - 1) + 1 if is_power else 1 << width, count
        )
        shift = width + bits - target.bits + arrays.integers(-2, 3, count)
        shift = shift.clip(max(_SHIFTS[0], bits - slack), _SHIFTS[1])
    s.give("multiplier", multiplier, DType.INT32 if s.attrs["scale32"] else DType.INT16)
    s.give("shift", shift)
    return min(bits, int(shift.min()) + slack)
