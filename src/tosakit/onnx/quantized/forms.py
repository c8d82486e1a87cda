"""What is known about a float tensor that stands for quantised data.

Such a tensor has its float expression, and also a form: a way to get it on any int8 grid with
integer operators. QuantizeLinear takes the form, and the float expression is then never written.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx.lowerings.folding import affine
from tosakit.symbolic import Value
from tosakit.symbolic.pointwise import pointwise
from tosakit.symbolic.types import FLOAT32, INT8, INT32, Type

CODES = np.arange(-128, 128)
_ROOM = 1 << 30
_MOST_BIAS_ERROR = 1 / 16  # in steps of the output
_TIE_BITS = 24  # a scale with a longer fraction than this gives no ties to speak of


class Grid(NamedTuple):
    """The int8 `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int

    def codes(self, reals: Array | float) -> Array:
        steps = np.rint(np.asarray(reals, FLOAT32) / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.nan_to_num(steps, nan=-128).clip(-128, 127), INT8)


class Form(Protocol):
    def quantized(self, grid: Grid) -> Value | None:
        """The tensor as int8, or None if that takes floats after all."""


@dataclass(frozen=True, slots=True)
class Deferred:
    quantized: Callable[[Grid], Value | None]


@dataclass(frozen=True, slots=True)
class Tabulated:
    """A function of an int8 tensor, given by its value at each of the `CODES`."""

    source: Value
    table: Value

    def quantized(self, grid: Grid) -> Value:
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

    @property
    def grid(self) -> Grid | None:
        """Its own, if it is int8 with one scale and one zero point."""
        is_plain = self.values.dtype == INT8 and self.scale.size == self.zero_point.size == 1
        return Grid(self.scale.item(), self.zero_point.item()) if is_plain else None

    def tabulated(self) -> Tabulated:
        steps = (CODES - self.zero_point.item()).astype(FLOAT32)
        return Tabulated(self.values, sym.constant(steps * np.float32(self.scale.item())))

    def dequantized(self) -> Value:
        """Of sums."""
        return sym.as_float32(self.values) * self.scale + self.bias

    def quantized(self, grid: Grid) -> Value | None:
        if self.grid:
            return self.tabulated().quantized(grid)
        sums, scale, reach = self.values, self.scale, np.asarray(self.reach)
        room = DType.INT32.limits[1] - reach
        if sums.dtype != INT32 or room.min() < _ROOM or np.isnan(self.bias).any():
            return None
        saturating = (reach * scale).max() + len(CODES) * grid.scale
        bias = self.bias.clip(-saturating, saturating)  # an attention mask may be any size
        if (np.abs(bias / scale) > room).any():  # the bias has to be added in coarser steps
            scale = np.maximum(scale, np.abs(bias).max() / _ROOM)
            sums = rescale(sums, self.scale / scale, INT32)
        elif np.abs(bias - np.rint(bias / scale) * scale).max() > grid.scale * _MOST_BIAS_ERROR:
            finer = max(int(_ROOM / 2 / (reach + np.abs(bias / scale)).max()), 1)
            sums, scale, reach = sums * finer, scale / finer, reach * finer
        steps = np.rint(bias / scale)
        sums = affine(sums, None, sym.constant(steps, INT32))
        return _requantized(sums, scale / grid.scale, grid.zero_point, reach + np.abs(steps))

    def in_steps_of(self, step: float) -> Value:
        """Int8 data as int32 multiples of `step`."""
        return rescale(self.values, self.scale / step, INT32, self.zero_point.item())

    def with_values(self, values: Value) -> "Affine":
        return replace(self, values=values)


def _requantized(sums: Value, factor: Array, zero_point: int, reach: Array) -> Value | None:
    if not factor.max() < 1 << 20:
        return None
    if (reach * factor).max() >= _ROOM / 2:  # RESCALE's result must fit, though it then saturates
        reach = np.minimum(reach.max(), _ROOM / 4 // factor)
        sums = sym.minimum(sym.maximum(sums, -reach), reach)
    for bits in range(1, _TIE_BITS + 1) if (factor % 1).any() else ():
        whole = factor * 2.0**bits
        if not (whole % 1).any() and (reach * whole).max() < _ROOM / 2 and whole.max() < 256:
            # With so short a scale, ties are common. RESCALE rounds them up, and ONNX to even.
            sums *= sym.constant(whole, INT32)
            sums += (sym.shift_right(sums, bits) & 1) - 1
            return rescale(sums, np.asarray(2.0**-bits), INT8, output_zp=zero_point)
    return rescale(sums, factor, INT8, output_zp=zero_point)


def rescale(x: Value, factor: Array, dtype: Type, input_zp: int = 0, output_zp: int = 0) -> Value:
    """RESCALE by positive factors, which broadcast to `x` and vary along one axis at most."""
    shift = (31 - np.frexp(factor.ravel())[1]).clip(2, 62)
    multiplier = np.rint(np.ldexp(factor.ravel(), shift)).clip(0, DType.INT32.limits[1])
    more = [
        sym.constant(multiplier, INT32),
        sym.constant(shift, INT8),
        sym.constant([input_zp], x.dtype),
        sym.constant([output_zp], dtype),
    ]
    attrs = {
        "scale32": True,
        "rounding_mode": "SINGLE_ROUND",
        "per_channel": factor.size > 1,
        "input_unsigned": False,
        "output_unsigned": False,
    }
    if factor.size == 1:
        return pointwise("RESCALE", [x], dtype, None, None, more, **attrs)
    axis = factor.shape.index(factor.size) - factor.ndim
    last = sym.move_axis(x, axis, -1)
    return sym.move_axis(
        sym.apply("RESCALE", [last, *more], dtype, last.shape, None, None, **attrs), -1, axis
    )


def simplified(parameters: Array) -> Array:
    """One number in place of many that are equal."""
    return (
        np.asarray(parameters.flat[0]) if (parameters == parameters.flat[0]).all() else parameters
    )
