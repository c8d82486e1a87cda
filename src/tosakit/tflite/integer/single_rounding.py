"""LiteRT's FULLY_CONNECTED, which takes `round(sums * factor)` in double precision.

A result of 8 bits has at most 255 steps, and nearly always some RESCALE steps at the same sums.
Otherwise the product is worked out in full, in digits small enough for int32.
"""

from collections.abc import Sequence

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value
from tosakit.symbolic.integers import magnitude
from tosakit.symbolic.rescaling import rescale_by
from tosakit.symbolic.types import INT32
from tosakit.tflite.integer.fixed_point import leading_zeros, shifted_left
from tosakit.tflite.integer.grids import Grid, round_away
from tosakit.tflite.integer.scaling import Multiplier, saturated

_DIGIT = 14  # bits: several products of two digits add up within an int32
_MASK = (1 << _DIGIT) - 1
_SUM_BITS = 3 * _DIGIT - 1
_NEGLIGIBLE = 2.0 ** -(_SUM_BITS + 4)


def rounded_once(sums: Value, factors: Array, grid: Grid) -> Value:
    """Of int32 sums, with one factor or one for each place along the last axis."""
    by = Multiplier.of(factors)
    if grid.dtype.itemsize == 1 and by.admits(sums):
        fraction = _equal_fraction(by, factors, magnitude(sums))
        if fraction is not None:
            return rescale_by(sums, fraction, by.shift, grid.dtype, 0, grid.zero_point)
    return rounded_in_full([(sums, 0)], np.zeros(1, np.int64), factors, grid)


def _equal_fraction(by: Multiplier, factors: Array, reach: int) -> Array | None:
    """Fractions for which SINGLE_ROUND is proven to agree, for all sums within `reach`.

    Both functions only rise, so they are equal if they agree on both sides of every step.
    """
    factor, shift, steps = factors.reshape(-1, 1), by.shift.reshape(-1, 1), np.arange(1, 256)
    after = np.ceil((steps - 0.5) / factor).clip(1, reach + 1)
    after += round_away(after * factor) < steps
    after -= round_away((after - 1) * factor) >= steps
    sums = np.minimum(np.concatenate([after - 1, after], 1), reach).astype(np.int64)
    wanted = np.minimum(round_away(sums * factor), 255).astype(np.int64)
    fraction, half = by.fraction.reshape(-1).copy(), 1 << shift - 1
    rows = np.arange(fraction.size)
    for change in (0, 1, -2):
        fraction[rows] = (fraction[rows] + change).clip(0, (1 << 31) - 1)
        rounded_up = sums[rows] * fraction[rows, None] + half[rows]
        # For a negative sum, halves are rounded towards zero.
        agrees = [np.minimum(rounded_up - x >> shift[rows], 255) == wanted[rows] for x in (0, 1)]
        rows = rows[~(agrees[0] & agrees[1]).all(1)]
    return None if rows.size else fraction


def rounded_in_full(
    terms: Sequence[tuple[Value, int]], bias: Array, factors: Array, grid: Grid
) -> Value:
    """Of the sum of an int64 bias and some int32s, each shifted left by up to 8 places."""
    if factors.max() > _MASK or max(-int(bias.min()), int(bias.max())) >> _SUM_BITS - 1:
        raise Refusal("its bias, or the factor that its scales make, is too large to be exact")
    digits = [sym.constant(x, INT32) for x in (bias & _MASK, bias >> _DIGIT & _MASK, bias >> 28)]
    for term, places in terms:
        rest = sym.shift_right(term, _DIGIT - places)
        lowest = (term & _MASK >> places) * (1 << places)
        parts = lowest, rest & _MASK, sym.shift_right(rest, _DIGIT)
        digits = [digit + part for digit, part in zip(digits, parts, strict=True)]
    digits = _carried(digits)
    sign = sym.shift_right(digits[-1], 31) * 2 + 1
    digits = _carried([digit * sign for digit in digits])

    factors = np.where(factors < _NEGLIGIBLE, 0, factors)
    point = max(-((int(np.frexp(factors)[1].min()) - 53) // _DIGIT), 4)  # digits after the point
    columns = [sym.constant(0, INT32)] * (point + len(digits))
    for at in range(point + 1):
        part = sym.constant(np.floor(np.ldexp(factors, _DIGIT * (point - at))) % (_MASK + 1), INT32)
        for place, digit in enumerate(digits, at) if part.value().any() else ():
            columns[place] += digit * part
    *fraction, units, higher, highest = _carried(columns)[point - 4 :]
    whole = units + sym.minimum(higher + sym.minimum(highest, 1) * 8, 8) * (_MASK + 1)

    # The double nearest to the product is a half from half a last place below that on. That is
    # 2**(e - 53) for a product from 2**e up, and the lowest digit here counts 2**-56.
    power = 34 - leading_zeros(whole) - (1 - sym.minimum(whole, 1))
    carry = shifted_left(1, power)
    fraction[-1] += 1 << _DIGIT - 1
    for digit in fraction:
        carry = sym.shift_right(digit + carry, _DIGIT)
    result = sym.expand((whole + carry) * sign, terms[0][0].shape)
    return saturated(result, grid.dtype, grid.zero_point)


def _carried(columns: Sequence[Value]) -> list[Value]:
    """Digits from the lowest up. The last takes whatever is left, and the sign."""
    digits, total = [], columns[0]
    for column in columns[1:]:
        digits.append(total & _MASK)
        total = column + sym.shift_right(total, _DIGIT)
    return [*digits, total]
