"""Special values: zeros, infinities and NaNs for floats, and the ends of the range for integers.

A table is a list of cases, separated by commas, each with a value for every operand. A value is a
number, a name such as `max`, or a random draw such as `two..max`. A leading `-` negates all of it.
"""

import math

import numpy as np

from tosakit.conformance.data.twister import fractions32, integers_at
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import DTYPES, Array, DType
from tosakit.numerics.fixed_point import as_unsigned
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import precision
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait

_COMPARISONS = " ".join(operators_with(Trait.COMPARISON))
_NARROWER = ("fp8e4m3", "fp8e5m2", "fp6e2m3", "fp6e3m2", "fp4e2m1", "bf16", "fp16", "fp32")
_BEYOND = ", ".join(f"{{0}}above_{label}" for label in _NARROWER)
_DRAWS = {"any": "lowest..max", "small": "minus2..2", "odd": "", "even": ""}
_FLOAT_TABLES = {
    "": "0, -0, inf, -inf, min, -min, max, -max, subnormal, -subnormal, 1, -1, nan",
    _COMPARISONS: "inf inf, -inf -inf, inf -inf, -inf inf, -0 0, 0 -0, nan 1..max, 1..max nan, "
    "nan inf, inf nan, nan -inf, -inf nan, nan nan",
    "ADD": "ulp..max max, -max -ulp..max, max ulp, -ulp -max, inf -inf, inf inf, -inf -inf, "
    "inf 1..max, 1..max -inf, nan 1..max, 1..max nan",
    "SUB": "max -ulp..max, -max ulp..max, max -ulp, -ulp max, inf inf, -inf -inf, inf -inf, "
    "-inf inf, inf 1..max, -inf 1..max, 1..max inf, 1..max -inf, nan 1..max, 1..max nan",
    "MUL": "max 2..max, -max -2..max, -max 2..10, max -2..10, inf 0, -inf 0, inf -0, -inf -0, "
    "inf inf, -inf -inf, inf -inf, -inf inf, nan 1..max, 1..max nan",
    "POW": "min..max 2.71828, min..max -2.71828, min..max 1.41421, min..max -1.41421, "
    "max 2..max, max odd, max even, 0 1, 0 2, 0 max, 10 0, max 0",
    "MAXIMUM MINIMUM": "0 -0, inf -inf, min -min, max -max, 1..max nan, nan -1..max",
    "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D FULLY_CONNECTED AVG_POOL2D MATMUL "
    "AVG_POOL2D_ADAPTIVE REDUCE_SUM REDUCE_PRODUCT": "0 -0 0, inf -inf 1, nan 1 1, min min 0, "
    "1 min min",
    "REDUCE_PRODUCT_OVERFLOW_INF": "max, 2, 1",
    "REDUCE_PRODUCT_UNDERFLOW_ZERO": "min, min, 1",
    "REDUCE_PRODUCT_SUBNORMAL_INTERMEDIATE": "min, 0.5, max, 0.5, 1",
    "CAST_FP_TO_INT": "0, -0, 0.5, -0.5, 1.5, -1.5, inf, -inf, min, -min, max, -max, "
    "above_int8, above_int16, above_int32, -below_int8, -below_int16, -below_int32",
    "CAST": f"0, -0, inf, -inf, min, -min, max, -max, nan, {_BEYOND.format('')}, "
    f"{_BEYOND.format('-')}",
}
_INTEGER_TABLES = {
    "": "0, lowest, max, -max, 1, -1, any",
    f"{_COMPARISONS} BITWISE_AND BITWISE_OR BITWISE_XOR MAXIMUM MINIMUM": "max 0, 0 max, "
    "lowest 0, 0 lowest, 0 any, any 0, max any, any max, lowest any, any lowest, 0 0",
    "LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT ARITHMETIC_RIGHT_SHIFT": "max 0..shift, max 0, "
    "max shift, 0 0..shift, 0 0, 0 shift, lowest 0..shift, lowest 0, lowest shift, any 0, "
    "any shift",
    "MUL": "max 0, max 1, max -1, lowest 0, lowest 1, 0 max, 0 lowest, 0 any, 1 max, 1 lowest, "
    "1 any, -1 max, -1 0..max, -1 -0..max, any 0, any 1, 0..max -1, -0..max -1",
    "ADD": "max lowest, max -max, -max max, max 0, max lowest..0, lowest max, lowest 0, "
    "lowest 0..max, 0 max, 0 lowest, lowest..0 max, 0..max lowest",
    "SUB": "max max, max 0, max 0..max, 0 max, -1 lowest, 0..max max, lowest..0 lowest, "
    "lowest lowest, lowest 0, lowest -1, lowest lowest..0",
    "INTDIV": "0 max, 0 lowest, 0 any, max 1, max 1..max, max -1..max, lowest 1..max, lowest 1, "
    "-max -1..max, any max, any lowest",
    "ABS NEGATE": "0, max, -max, 1, -1, minus_max..max",
    "RESCALE": "-2 0 2 0 0, -2 max 2 0 0, 1 0 2 0 0, 1 max 2 0 0, lowest 0 62 0 0, "
    "lowest max 62 0 0, max 0 62 0 0, max max 62 0 0",
    "ALL_MAX_VALUES": "max",
    "ALL_LOWEST_VALUES": "lowest",
    "ALL_ZEROES": "0",
    "ALL_SMALL_VALUES": "small",
    "FIRST_MAX_THEN_ZEROES": "max, 0",
    "FIRST_LOWEST_THEN_ZEROES": "lowest, 0",
    "FIRST_MAX_THEN_MINUS_ONES": "max, -1",
    "FIRST_LOWEST_THEN_PLUS_ONES": "lowest, 1",
}


def special_values(
    dtype: DType, count: int, operator: str, operand: int, test_set: str, start: int, seed: int
) -> Array | None:
    """One operand's values, or None for a set or an operand that has no table."""
    tables = _FLOAT_TABLES if dtype.is_float else _INTEGER_TABLES
    by_name = {name: table for names, table in tables.items() for name in names.split()}
    if test_set != "DEFAULT":
        table, operand = by_name.get(test_set, ""), 0
    elif operator in by_name:
        table = by_name[operator]
    else:
        table, operand = tables[""], 0
    rows = [case.split() for case in table.split(",")]
    if not all(0 <= operand < len(row) for row in rows):
        return None
    words = [row[operand] for row in rows]
    start = start % 256 % count
    if test_set.startswith("FIRST_"):
        cases = (np.arange(count) != start).astype(np.intp)
    else:
        cases = (np.arange(count) + start) % len(words)
    is_drawn = np.array([".." in word or word.lstrip("-") in _DRAWS for word in words])[cases]
    fractions = np.zeros(count)
    fractions[is_drawn] = fractions32(seed, int(is_drawn.sum()))
    read = _floats if dtype.is_float else _integers
    values = np.empty(count, dtype.numpy)
    for case, word in enumerate(words):
        values[cases == case] = read(word, dtype, fractions[cases == case])
    return values


def _floats(word: str, dtype: DType, fractions: Array) -> Array:
    if word == "nan" and precision(dtype).has_nan:
        quiet = round_to(np.array([np.nan]), dtype)
        if dtype is not DType.FP32:
            as_unsigned(quiet)[0] |= 1  # the payload that Arm's narrow NaNs have
        return quiet
    name = word.removeprefix("-")
    if name in ("odd", "even"):
        whole = np.floor(
            real(_floats("1..9" if name == "odd" else "2..10", dtype, fractions)) + 0.5
        )
        values = whole + whole % 2 + (name == "odd")
        values = np.where(real(round_to(values, dtype)) == values, values, 3)
    elif ".." in name:
        low, high = (_named_float(end, dtype) for end in name.split(".."))
        values = (low + fractions * (high - low)).astype(np.float32)
    else:
        values = np.array([_named_float(name, dtype)])
    if dtype is DType.FP8UE8M0:
        values = np.maximum(values if name == word else 0 * values, precision(dtype).normal_min)
        return round_to(values, dtype)
    return round_to(values if name == word else -values, dtype)


def _named_float(name: str, dtype: DType) -> float:
    limits = precision(dtype)
    side, _, label = name.partition("_")
    if label:
        other = DTYPES[label]
        end = precision(other).highest if other.is_float else abs(other.limits[side == "above"])
        return min(2.0 * end, limits.highest)
    named = {
        "min": limits.normal_min,
        "max": limits.highest,
        "ulp": float(limits.ulp(np.asarray(limits.highest))),
        "inf": math.inf if limits.has_infinity else 0.0,
        "nan": limits.highest,  # of a type that has none
        # A type that may be flushed has no one right result for a subnormal.
        "subnormal": 0.0 if limits.may_flush else limits.normal_min / 2**limits.fraction_bits,
    }
    return named[name] if name in named else float(name)


def _integers(word: str, dtype: DType, fractions: Array) -> Array:
    lowest, highest = dtype.limits
    if dtype is DType.INT4:
        lowest = -highest  # TOSA's int4 leaves out -8
    named = {"lowest": lowest, "max": highest, "shift": dtype.bits - 1, "minus2": max(lowest, -2)}
    named["minus_max"] = max(lowest, -int(np.float32(highest)))  # as Arm's, by way of fp32
    name = word.removeprefix("-")
    ends = [named[end] if end in named else int(end) for end in _DRAWS.get(name, name).split("..")]
    values = integers_at(fractions, *ends) if len(ends) == 2 else np.array(ends)
    return values if name == word else np.maximum(-values, lowest)
