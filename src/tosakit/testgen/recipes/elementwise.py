"""Operators of single elements that are not defined on all data, or that have arguments."""

from dataclasses import replace

import numpy as np

from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.unary import TABLE_LENGTHS
from tosakit.testgen import data
from tosakit.testgen.random_call import RandomCall, Style, recipe
from tosakit.versions import Version

_UNSIGNED = {8: DType.UINT8, 16: DType.UINT16}
_SHIFTS = (2, 62)


@recipe("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT", "ARITHMETIC_RIGHT_SHIFT")
def _shift(call: RandomCall) -> None:
    for name in ("input1", "input2") if call.style is Style.SAME_INPUT else ("input2",):
        call.constraints[name] = lambda x: x % call.dtype("input1").bits


@recipe("INTDIV")
def _divide(call: RandomCall) -> None:
    for name in ("input1", "input2") if call.style is Style.SAME_INPUT else ("input2",):
        call.constraints[name] = lambda x: np.where(x == 0, 1, x)


@recipe("POW")
def _power(call: RandomCall) -> None:
    if call.style is not Style.SPECIAL:
        call.constraints["input1"] = lambda x: np.abs(real(x)) % 16 + 0.125
        call.constraints["input2"] = lambda x: np.fmod(real(x), 4)


@recipe("LOG", "RSQRT")
def _mostly_positive(call: RandomCall) -> None:
    if call.style is Style.PLAIN:
        call.constraints["input1"] = np.abs


@recipe("MUL")
def _multiply(call: RandomCall) -> None:
    may_shift = call.dtype("input1") is DType.INT32 and call.style is not Style.SPECIAL
    call.give("shift", call.rng.pick(0, 1, call.rng.randint(2, 31), 31, 63) if may_shift else 0)


@recipe("CLAMP")
def _clamp(call: RandomCall) -> None:
    pair = replace(call.type("input"), shape=(2,))
    bounds = data.random_data(call.rng, pair, is_moderate=call.rng.chance(0.7))
    low, high = sorted((real(bounds) if pair.dtype.is_float else bounds).tolist())
    if call.style is Style.SPECIAL and call.rng.chance(0.5):
        low, high = (-np.inf, np.inf) if pair.dtype.is_float else pair.dtype.limits
    call.give("min_val", low)
    call.give("max_val", high)


@recipe("TABLE")
def _table(call: RandomCall) -> None:
    dtype = call.dtype("input1")
    call.sizes["TABLE_SIZE"] = TABLE_LENGTHS[dtype]
    if dtype is DType.INT16:  # the difference of two neighbours must be an int16
        call.constraints["table"] = np.sort if call.rng.chance(0.5) else lambda x: x // 2


@recipe("CAST")
def _cast(call: RandomCall) -> None:
    source = call.dtype("input")
    if "input_unsigned" in call.attrs and not source.is_integer:
        call.give("input_unsigned", False)
    if source.is_float and call.dtype("out_t").is_integer:
        call.special_set = "CAST_FP_TO_INT"
        call.constraints["input"] = lambda x: np.where(np.isnan(x), np.zeros_like(x), x)


@recipe("RESCALE")
def _rescale(call: RandomCall) -> None:
    source, target = _signedness(call)
    scale32 = source is not DType.INT48 and call.rng.chance(0.75)
    modes = ["SINGLE_ROUND"] * 2
    has_extensions = call.version >= Version.V1_0
    if scale32 and (not has_extensions or "EXT-DOUBLEROUND" in call.order.target.extensions):
        modes += ["DOUBLE_ROUND"] * 2
    if has_extensions and "EXT-INEXACTROUND" in call.order.target.extensions:
        modes.append("INEXACT_ROUND")
    shape = call.shape("input")
    per_channel = bool(shape) and call.attrs["per_channel"]
    call.attrs |= {
        "scale32": scale32,
        "rounding_mode": call.rng.pick(*modes),
        "per_channel": per_channel,
    }
    input_zp, output_zp = (
        call.rng.pick(0, 32768) if dtype is DType.UINT16 else call.zero_point(dtype)
        for dtype in (source, target)
    )
    call.give("input_zp", input_zp)
    call.give("output_zp", output_zp)
    bits = _scales(call, source, target, shape[-1] if per_channel else 1)

    def within_reach(x: Array) -> Array:
        values = x.view(source.numpy).astype(np.int64) - input_zp
        if call.style is not Style.SPECIAL and source.bits > 16:
            values = np.asarray(call.rng.arrays.integers(-(1 << bits - 1), 1 << bits - 1, x.shape))
        limited = values.clip(-(1 << bits - 1), (1 << bits - 1) - 1)
        return np.asarray(limited + input_zp).astype(x.dtype)

    call.constraints["input"] = within_reach


def _signedness(call: RandomCall) -> tuple[DType, DType]:
    """The types that the two sides are read as."""
    sides = {"input": call.dtype("in_t"), "output": call.dtype("out_t")}
    may_be_unsigned = all(dtype in (DType.INT8, DType.INT16) for dtype in sides.values())
    unsigned = call.rng.pick(None, "input", "output") if may_be_unsigned else None
    for side, dtype in sides.items():
        call.give(f"{side}_unsigned", side == unsigned)
        sides[side] = _UNSIGNED[dtype.bits] if side == unsigned else dtype
    return sides["input"], sides["output"]


def _scales(call: RandomCall, source: DType, target: DType, count: int) -> int:
    """Settle the multipliers and shifts, and return how many bits a value may have."""
    arrays, width = call.rng.arrays, 31 if call.attrs["scale32"] else 15
    bits = source.bits + (source.bits <= 16)  # less a zero point
    if call.order.first:
        bits = min(bits, int(np.abs(call.order.first[1].astype(np.int64)).max()).bit_length() + 2)
    elif source.bits > 16 and call.style is not Style.SPECIAL:
        bits = min(bits, target.bits + call.rng.pick(1, 2, 4, 8, 48))
    # With a 32-bit scale a value must fit its shift, and otherwise its product must fit int32.
    slack = 0 if call.attrs["scale32"] else 16
    if call.style is Style.SPECIAL:
        multiplier = arrays.choice([0, 1, (1 << width) - 1], count)
        shift = arrays.choice([*_SHIFTS, 31, 32], count)
    else:
        # Most results are to be neither 0 nor saturated. A power of two makes many ties.
        is_power = call.rng.chance(0.3)
        multiplier = arrays.integers(
            1 << width - 1, (1 << width - 1) + 1 if is_power else 1 << width, count
        )
        shift = width + bits - target.bits + arrays.integers(-2, 3, count)
        shift = shift.clip(max(_SHIFTS[0], bits - slack), _SHIFTS[1])
    call.give("multiplier", multiplier, DType.INT32 if call.attrs["scale32"] else DType.INT16)
    call.give("shift", shift)
    return min(bits, int(shift.min()) + slack)
