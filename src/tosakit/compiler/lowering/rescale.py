"""RESCALE, and the fixed-point scaling that it shares with AVG_POOL2D.

The specification computes `(value * multiplier + round) >> shift` in 64 bits. Where the ranges
allow, the same bits come from the upper half of that sum, which stays in 32-bit lanes.
"""

from dataclasses import dataclass

import numpy as np

from tosakit.compiler.expr import (
    Expr,
    Range,
    Unsupported,
    clamp,
    constant,
    require,
    require_within,
    select,
    split_addend,
)
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.lowering.elements import storage
from tosakit.ir.types import Shape
from tosakit.kernels.types import I32, I64, Type
from tosakit.numerics.dtypes import Array
from tosakit.ops.rescale import meaning, zero_point
from tosakit.versions import Version

_NUDGE = 1 << 30
"""Double rounding moves a product this far from zero, if the shift is over 31."""
_SPARE_ADDEND_BITS = 28
"""A zero point this wide, once shifted, rides in the upper half of the rounding constant."""


@dataclass(frozen=True)
class Scaling:
    """Multipliers and shifts, as int64 arrays that broadcast to `shape`."""

    multiplier: Array
    shift: Array
    shape: Shape
    double_round: bool = False
    zero_point: int = 0
    """Added to the result."""
    saturates_below_zero: bool = False
    """Whether the caller clamps every result below the zero point, so their rounding is moot."""

    def apply(self, value: Expr) -> Expr:
        """The scaled value, for an int32 that meets the REQUIRE of a 32-bit scale."""
        result = self._by_shifts(value) or self._by_upper_half(value) or self.in_64_bits(value)
        low, high = self._range(value)
        return result.within(low, high).to(I32) if I32.holds(low, high) else result

    def in_64_bits(self, value: Expr) -> Expr:
        """The scaled value, worked out as the specification does."""
        product = value.to(I64) * self._constant(self.multiplier, I32)
        total = product + self._constant(self._round, I64)
        if self._depends_on_sign(value):
            total -= select(value < 0, self._constant(2 * self._nudge, I64), 0)
        return (total >> self._constant(self.shift, I64)) + constant(self.zero_point, I32)

    @property
    def _nudge(self) -> Array:
        return (self.shift > 31) * (_NUDGE * self.double_round)

    @property
    def _round(self) -> Array:
        return np.asarray((1 << (self.shift - 1)) + self._nudge)

    def _constant(self, values: Array, type: Type) -> Expr:
        return constant(values, type, self.shape)

    def _depends_on_sign(self, value: Expr) -> bool:
        return value.low < 0 and not self.saturates_below_zero and bool(self._nudge.any())

    def _range(self, value: Expr) -> Range:
        """The results' bounds, with room for the rounding of negative values to be either way."""
        low = (value.low * self.multiplier + self._round - 2 * self._nudge) >> self.shift
        high = (value.high * self.multiplier + self._round) >> self.shift
        return int(low.min()) + self.zero_point, int(high.max()) + self.zero_point

    def _by_shifts(self, value: Expr) -> Expr | None:
        """For one multiplier that is a power of two, as in most rescaling to int32."""
        if self.multiplier.size > 1 or self.shift.size > 1 or self._nudge.any():
            return None
        multiplier = int(self.multiplier.item())
        places = int(self.shift.item()) - (multiplier.bit_length() - 1)
        if multiplier.bit_count() != 1 or places > 31:
            return None
        scaled = value << -places if places <= 0 else (value + (1 << (places - 1))) >> places
        return scaled + constant(self.zero_point, I32)

    def _by_upper_half(self, value: Expr) -> Expr | None:
        """From the upper half of the sum, shifted down by `drop`, if the value has the room.

        Double rounding nudges negative values the other way, which is the "sign term".
        """
        has_sign_term = self._depends_on_sign(value)
        # Scale up first, so that the shift is at least 32. With a sign term, stop one bit short
        # of the upper half, where that term is -1.
        lift = np.maximum(32 - self.shift, has_sign_term * (self.shift > 31))
        drop = self.shift + lift - 32
        peak = max(-value.low, value.high + 1)
        # Where the shift is at most 31, the REQUIRE itself leaves room for the lift.
        if (np.minimum(peak, 1 << (self.shift - 1)) << lift).max() > 1 << 31:
            return None
        addend, zero_point = self._round << lift, self.zero_point
        if int(drop.max()) + abs(zero_point).bit_length() <= _SPARE_ADDEND_BITS:
            addend, zero_point = addend + (zero_point << (drop + 32)), 0
        operand = value.to(I32)
        if not (has_sign_term or lift.any()) and (parts := split_addend(operand)):
            operand, bias = parts
            addend = addend + bias * self.multiplier
        if lift.any():
            operand = Expr("shl", I32, operand, self._constant(lift, I32))
        arguments = operand, self._constant(self.multiplier, I32), self._constant(addend, I64)
        upper = Expr("multiply_high", I32, *arguments)
        if has_sign_term:
            sign = value.to(I32) >> 31
            if not self._nudge.all():
                sign &= self._constant(-np.sign(self._nudge), I32)
            upper = Expr("add", I32, upper, sign)
        low, high = (end - zero_point for end in self._range(value))
        return (upper >> self._constant(drop, I32)).within(low, high) + constant(zero_point, I32)


def _require_range(value: Expr, shift: Array, context: NodeContext) -> Expr:
    """The REQUIRE of a 32-bit scale: each value fits its channel's `shift` signed bits."""
    spare_bits = 2 if context.written_version == Version.V0_30 else 1
    limit = 1 << np.minimum(shift - spare_bits, 31)
    if -limit.min() <= value.low and value.high < limit.min():
        return value
    low, high = (constant(bound, I32, context.shape) for bound in (-limit, limit - 1))
    return require_within(require(value, (value >= low) & (value <= high)), low.low, high.high)


def _rescale(context: NodeContext) -> TensorExpr:
    op, value = context.op, context.number(0)
    if op.attr("rounding_mode") == "INEXACT_ROUND":
        raise Unsupported
    if op.attr("input_unsigned"):
        value = value.to(storage(op.inputs[0])).unsigned()
    value += constant(-zero_point(op, "input"), I32)
    multiplier, shift = (op.value(name).astype(np.int64) for name in ("multiplier", "shift"))
    low, high = meaning(op, "output").limits
    output_zp = zero_point(op, "output")
    is_double = op.attr("rounding_mode") == "DOUBLE_ROUND"
    if op.attr("scale32"):
        scaling = Scaling(multiplier, shift, context.shape, is_double, output_zp, output_zp <= low)
        result = scaling.apply(_require_range(value, shift, context))
    else:
        scaling = Scaling(multiplier, shift, context.shape)
        scaled = require_within(scaling.in_64_bits(value), *I32.limits)
        result = require_within(scaled + constant(output_zp, I32), *I32.limits)
    result = clamp(result, low, high).to(I32)
    return context.result(result.to(context.storage) if op.attr("output_unsigned") else result)


LOWERINGS: dict[str, Lowering] = {"RESCALE": _rescale}
