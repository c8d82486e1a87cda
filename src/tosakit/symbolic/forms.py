"""What is known about a float tensor that stands for quantised data.

Such a tensor has its float expression, and also a form: a way to get it on any int8 grid with
integer operators. Quantising takes the form, and the float expression is then never written.
Where integers cannot come within a sixteenth of a step of the real result, floats are used.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.symbolic.folding import affine
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.rescaling import rescale
from tosakit.symbolic.types import FLOAT32, INT8, INT32
from tosakit.symbolic.value import Value

CODES = np.arange(-128, 128)
_ROOM = 1 << 30
_MOST_ERROR = 1 / 16  # in steps of the output
_FINEST_STEP = 2.0**-20  # likewise: a bias that does not saturate fits int32 in these
_WIDEST_TERM = 2.0**19  # likewise: where two wider ones cancel, float32's own rounding shows
_SUM_BITS = 28
_NORMAL_RANGE = 2.0**-126, 2.0**127
_TIE_BITS = 24  # a scale with a longer fraction than this gives no ties to speak of


class Int8Grid(NamedTuple):
    """The int8 `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int
    ties: Literal["even", "away"] = "even"
    """Where a real goes that is halfway between two steps: to the even one, or away from zero."""

    def codes(self, reals: Array | float) -> Array:
        exact = (np.asarray(reals, FLOAT32) / np.float32(self.scale)).astype(float)
        whole = np.rint(exact) if self.ties == "even" else np.trunc(exact + np.copysign(0.5, exact))
        steps = whole + self.zero_point
        return np.asarray(np.nan_to_num(steps, nan=-128).clip(-128, 127), INT8)


class Form(Protocol):
    def quantized(self, grid: Int8Grid) -> Value | None:
        """The tensor as int8, or None if that takes floats after all."""


@dataclass(frozen=True, slots=True)
class Deferred:
    quantized: Callable[[Int8Grid], Value | None]


@dataclass(frozen=True, slots=True)
class Tabulated:
    """A function of an int8 tensor, given by its value at each of the `CODES`."""

    source: Value
    table: Value

    def quantized(self, grid: Int8Grid) -> Value:
        codes = grid.codes(self.table.value().ravel())
        low, high = int(codes.min()), int(codes.max())
        if np.array_equal(codes, CODES.clip(low, high)):
            return sym.clamp(self.source, low, high)
        return pointwise("TABLE", [self.source], more=[sym.constant(codes)])


@dataclass(frozen=True, slots=True)
class Affine:
    """`(values - zero_point) * scale + bias`, of int8 data or of int32 sums.

    The arrays broadcast to the values, and the scale varies along one axis at most.
    """

    values: Value
    scale: Array
    zero_point: Array = field(default_factory=lambda: np.zeros((), np.int64))
    reach: Array | int = 255
    """The greatest magnitude of `values - zero_point`, of all or of each channel."""
    bias: Array = field(default_factory=lambda: np.zeros(()))
    error: Array | float = 0
    """How far it may be from the real result, if its values are rounded."""

    @property
    def grid(self) -> Int8Grid | None:
        """Its own, if it is int8 with one scale and one zero point."""
        is_plain = self.values.dtype == INT8 and self.scale.size == self.zero_point.size == 1
        return Int8Grid(self.scale.item(), self.zero_point.item()) if is_plain else None

    def tabulated(self) -> Tabulated:
        steps = (CODES - self.zero_point.item()).astype(FLOAT32)
        return Tabulated(self.values, sym.constant(steps * np.float32(self.scale.item())))

    def dequantized(self) -> Value:
        """Of sums. A product of two scales may be beyond float32, though the result is not."""
        first: Array = self.scale.clip(*_NORMAL_RANGE)
        second: Array = (self.scale / first).clip(*_NORMAL_RANGE)
        return sym.as_float32(self.values) * first * second + self.bias

    def quantized(self, grid: Int8Grid) -> Value | None:
        if self.grid:
            return self.tabulated().quantized(grid)
        sums, scale, reach = self.values, self.scale, np.asarray(self.reach)
        if sums.dtype != INT32 or reach.max() >= _ROOM or np.isnan(self.bias).any():
            return None
        saturating = (reach + 1) * scale + len(CODES) * grid.scale
        bias = self.bias.clip(-saturating, saturating)  # an attention mask may be any size
        matters = np.abs(self.bias) < saturating + self.error

        def is_close(step: Array) -> bool:
            error = np.abs(bias - np.rint(bias / step) * step) + self.error
            return not (matters & (error > grid.scale * _MOST_ERROR)).any()

        if (np.abs(bias / scale) > DType.INT32.limits[1] - reach).any():
            if reach.max() >= _ROOM / 2:
                return None
            scale = np.maximum(scale, grid.scale * _FINEST_STEP)
            sums = rescale(sums, self.scale / scale, INT32)
        if not is_close(scale):
            finer = max(int(_ROOM / 2 / (reach + np.abs(bias / scale) + 1).max()), 1)
            sums, scale, reach = sums * finer, scale / finer, reach * finer
        if not is_close(scale):
            return None
        steps = np.rint(bias / scale)
        sums = affine(sums, None, sym.constant(steps, INT32))
        return _requantized(sums, scale / grid.scale, grid, reach + np.abs(steps))

    def in_steps_of(self, step: float) -> Value:
        """Int8 data as int32 multiples of `step`."""
        return rescale(self.values, self.scale / step, INT32, self.zero_point.item())

    def with_values(self, values: Value) -> "Affine":
        return replace(self, values=values)


@dataclass(frozen=True, slots=True)
class Summed:
    """`first + sign * second + bias`, of int8 data with one scale each."""

    first: Affine
    second: Affine | None = None
    sign: int = 1
    bias: Array = field(default_factory=lambda: np.zeros(()))

    def quantized(self, grid: Int8Grid) -> Value | None:
        terms = [each for each in (self.first, self.second) if each]
        coarse = max(terms, key=lambda each: each.scale.item())
        scale, reach = coarse.scale.item(), 255
        if scale > len(CODES) * grid.scale:
            # Int32 cannot hold both this term's range and the steps of the others. But beyond what
            # those can make up for, the result saturates, so the term is clamped to that.
            rest = sum(255 * each.scale.item() for each in terms if each is not coarse)
            span = (rest + np.abs(self.bias).max()) / grid.scale + len(CODES)
            if not span <= _WIDEST_TERM:
                return None
            limit = grid.scale * 2.0 ** math.ceil(math.log2(span))
            scale, reach = min(scale, limit), min(math.ceil(limit / scale), reach)
            zero = coarse.zero_point.item()
            values = sym.clamp(coarse.values, zero - reach, zero + reach)
            clamped = Affine(values, np.asarray(scale), coarse.zero_point)
            terms = [clamped if each is coarse else each for each in terms]
        bits = _SUM_BITS - (2 * reach).bit_length()
        step = scale * 2.0**-bits
        total, *others = (each.in_steps_of(step) for each in terms)
        for other in others:
            total = total + other if self.sign > 0 else total - other
        most = len(terms) * reach << bits
        return Affine(total, np.asarray(step), reach=most, bias=self.bias).quantized(grid)


def _requantized(sums: Value, factor: Array, grid: Int8Grid, reach: Array) -> Value:
    factor = np.minimum(factor, len(CODES))  # with this, any sum but 0 already saturates
    if (reach * factor).max() >= _ROOM / 2:  # RESCALE's result must fit, though it then saturates
        reach = np.minimum(reach.max(), _ROOM / 4 // factor)
        sums = sym.minimum(sym.maximum(sums, -reach), reach)
    for bits in range(1, _TIE_BITS + 1) if (factor % 1).any() else ():
        whole = factor * 2.0**bits
        if not (whole % 1).any() and (reach * whole).max() < _ROOM / 2 and whole.max() < 256:
            # With so short a scale, ties are common. RESCALE would round them all up.
            sums *= sym.constant(whole, INT32)
            is_even = grid.ties == "even"
            sums += (sym.shift_right(sums, bits) & 1) - 1 if is_even else sym.shift_right(sums, 31)
            return rescale(sums, np.asarray(2.0**-bits), INT8, output_zp=grid.zero_point)
    return rescale(sums, factor, INT8, output_zp=grid.zero_point)


def simplified(parameters: Array) -> Array:
    """One number in place of many that are equal."""
    return (
        np.asarray(parameters.flat[0]) if (parameters == parameters.flat[0]).all() else parameters
    )
