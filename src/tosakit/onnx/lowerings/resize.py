"""Resize and Upsample.

Where each output lies in the input is worked out here, an axis at a time. TOSA's RESIZE is used if
it samples at just those places. Otherwise the neighbours are gathered and weighted.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import onnx

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx.registry import choice, ints, lowers
from tosakit.symbolic import Value
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import INT8
from tosakit.symbolic.value import shape_operand

_TRANSFORMS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
)
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_LARGEST_NUMERATOR, _LARGEST_SIDE, _LARGEST_SCALE = 2048, 16383, 256  # of RESIZE at level 8K
_NATIVE_TYPES = (DType.FP32, DType.FP16, DType.BF16, DType.INT8)
_SAME_PLACE = 1e-6
_LAST_FRACTIONAL_OPSET = 26
"""Of onnx 1.21, whose tests align corners on the scaled length before it is rounded down."""

_Ratio = tuple[int, int, int]
"""RESIZE puts output `i` at `(i * denominator + offset) / numerator`."""


@dataclass(frozen=True, slots=True)
class _Line:
    """One axis that is resized."""

    axis: int
    size: int
    count: int
    scale: float
    crop: tuple[float, float] = (0, 1)

    def places(self, transform: str) -> Array:
        """Where each output lies, in input elements."""
        at: Array = np.arange(*sym.affordable([self.count]), dtype=float)
        last, length = self.size - 1, self.size * self.scale
        if transform == "asymmetric":
            return at / self.scale
        if transform == "tf_half_pixel_for_nn":
            return (at + 0.5) / self.scale
        if transform == "align_corners":
            is_disputed = 1 < self.count < self.size and not math.isclose(
                length, self.count, rel_tol=1e-6
            )
            if is_disputed and onnx.defs.onnx_opset_version() <= _LAST_FRACTIONAL_OPSET:
                raise sym.Refusal(
                    f"it shrinks an axis to {length:.4g} with align_corners, on which this onnx "
                    "and its runtimes differ; give sizes in place of scales, or upgrade onnx"
                )
            return at * last / max(self.count - 1, 1)
        if transform == "tf_crop_and_resize":
            start, end = self.crop
            along = at / (self.count - 1) if self.count > 1 else at + 0.5
            return (start + along * (end - start)) * last
        if transform == "pytorch_half_pixel" and self.count == 1:
            return at * 0
        shift = (
            self.size / 2 * (1 - self.count / length) if transform == "half_pixel_symmetric" else 0
        )
        return shift + (at + 0.5) / self.scale - 0.5


@lowers("Resize")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Value:
    """Every mode. Integers of over 8 bits only by the nearest neighbour."""
    if opset < 11:
        return upsample(x, roi, mode=mode)
    transform = choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, *_TRANSFORMS
    )
    chosen = [x.axis(each) for each in ints(axes, range(x.rank))]
    crop = roi.value().ravel().tolist() if roi and transform == "tf_crop_and_resize" else []
    lines = _lines(x, chosen, scales, sizes, keep_aspect_ratio_policy, crop)
    places = {line: _snapped(line.places(transform)) for line in lines}
    if choice("mode", mode, "nearest", "linear", "cubic") == "nearest":
        rounding = _ROUNDINGS[choice("nearest_mode", nearest_mode, *_ROUNDINGS)]
        result = _nearest(x, {line: rounding(at) for line, at in places.items()})
    else:
        cubic = cubic_coeff_a if mode == "cubic" else None
        result = _interpolated(x, places, cubic, bool(antialias), bool(exclude_outside))
    for line, at in places.items() if crop else ():
        is_inside = sym.constant((at >= 0) & (at <= line.size - 1))
        result = sym.where(sym.along(is_inside, line.axis, x.rank), result, extrapolation_value)
    return result


@lowers("Upsample")
def upsample(x: Value, scales: Value | Sequence[float] | None, *, mode: str = "nearest") -> Value:
    factors = scales if isinstance(scales, Value) else sym.constant(scales or (), np.dtype("f"))
    lines = _lines(x, range(x.rank), factors, None, "stretch", [])
    places = {line: _snapped(line.places("asymmetric")) for line in lines}
    if choice("mode", mode, "nearest", "linear", "bilinear") != "nearest":
        return _interpolated(x, places)
    return _nearest(
        x, {y: np.ceil(at) if y.scale < 1 else np.floor(at) for y, at in places.items()}
    )


def _lines(
    x: Value,
    axes: Sequence[int],
    scales: Value | None,
    sizes: Value | None,
    policy: str,
    crop: Sequence[float],
) -> list[_Line]:
    given = [each for each in (scales, sizes) if each and each.size]
    if len(given) != 1 or given[0].size != len(axes) or len(crop) not in (0, 2 * len(axes)):
        raise Malformed(
            f"it needs either scales or sizes, with an entry for each of {len(axes)} axes"
        )
    numbers, lengths = given[0].value().ravel().tolist(), [x.shape[axis] for axis in axes]
    if not all(0 <= number < math.inf for number in numbers):
        raise Malformed(f"it cannot resize by or to {numbers}")
    if given[0] is scales:
        factors = numbers
        counts = [int(np.float32(n) * np.float32(f)) for n, f in zip(lengths, factors, strict=True)]
    else:
        counts = numbers
        factors = [count / size if size else 1 for count, size in zip(counts, lengths, strict=True)]
        if (
            choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
            != "stretch"
        ):
            factors = [(min if policy == "not_larger" else max)(factors)] * len(axes)
            counts = [int(size * factors[0] + 0.5) for size in lengths]
    crops = zip(crop[: len(axes)], crop[len(axes) :], strict=True) if crop else [(0, 1)] * len(axes)
    lines = [_Line(*row) for row in zip(axes, lengths, counts, factors, crops, strict=True)]
    return [line for line in lines if line.scale != 1 or line.crop != (0, 1)]


def _snapped(places: Array) -> Array:
    """A scale such as 0.6 is stored inexactly, which must not decide a tie between neighbours."""
    halves = np.rint(places * 2) / 2
    return np.where(np.abs(places - halves) <= 2.0**-23 * (np.abs(halves) + 1), halves, places)


def _nearest(x: Value, picks: dict[_Line, Array]) -> Value:
    picks = {line: at.clip(0, line.size - 1).astype(np.int64) for line, at in picks.items()}
    ratios = {line: _nearest_ratio(line, at) for line, at in picks.items()}
    if native := _native(x, ratios, "NEAREST"):
        return native
    for line, at in picks.items():
        x = sym.take(x, sym.constant(at), line.axis)
    return x


def _interpolated(
    x: Value,
    places: dict[_Line, Array],
    cubic: float | None = None,
    antialias: bool = False,
    exclude_outside: bool = False,
) -> Value:
    if x.held_as is DType.INT8:  # quantised data, as onnxruntime's quantiser leaves it
        levels = sym.as_float32(sym.reinterpret(x, INT8))
        blend = _interpolated(levels, places, cubic, antialias, exclude_outside)
        return sym.reinterpret(sym.rounded(blend, INT8), x.dtype)
    if not x.is_float:
        raise sym.Refusal("ONNX does not say how interpolated integers are rounded")
    widths = {line: 1 / min(line.scale, 1) if antialias else 1 for line in places}
    is_plain = cubic is None and set(widths.values()) <= {1}
    ratios = {line: _linear_ratio(at) for line, at in places.items()}
    if is_plain and (native := _native(x, ratios, "BILINEAR")):
        return native
    result = sym.promoted(x)
    for line, at in places.items():
        radius = math.ceil(widths[line] * (1 if cubic is None else 2))
        sym.affordable([line.count, 2 * radius])
        taps = np.floor(at).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
        distances = np.abs(taps - at) / widths[line]
        weights = (1 - distances).clip(0) if cubic is None else cubic_weights(distances, cubic)
        if exclude_outside:
            weights *= (taps >= 0) & (taps < line.size)
        totals = weights.sum(0)
        source, result = result, sym.constant(0, result.dtype)
        for tap, weight in zip(
            taps.clip(0, line.size - 1), weights / (totals + (totals == 0)), strict=True
        ):
            factor = sym.along(sym.constant(weight, source.dtype), line.axis, x.rank)
            result += sym.take(source, sym.constant(tap), line.axis) * factor
    return sym.demoted(result, x)


def cubic_weights(distance: Array, a: float) -> Array:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _linear_ratio(places: Array) -> _Ratio | None:
    if places.size < 2:
        return None
    start, step = (
        Fraction(each).limit_denominator(_LARGEST_NUMERATOR)
        for each in (places[0], places[1] - places[0])
    )
    unit = math.lcm(start.denominator, step.denominator)
    error = np.abs(float(start) + np.arange(places.size) * float(step) - places).max()
    return (unit, int(step * unit), int(start * unit)) if error < _SAME_PLACE else None


def _nearest_ratio(line: _Line, picks: Array) -> _Ratio | None:
    ratio = Fraction(line.count, line.size or 1)
    unit, step = 2 * ratio.numerator, 2 * ratio.denominator
    for offset in (ratio.denominator - ratio.numerator, -ratio.numerator, 0) if unit else ():
        nearest = (np.arange(line.count) * step + offset + unit // 2) // unit
        if np.array_equal(nearest.clip(0, line.size - 1), picks):
            return unit, step, offset
    return None


def _native(x: Value, ratios: dict[_Line, _Ratio | None], mode: str) -> Value | None:
    """TOSA's RESIZE, if it can be used."""
    if x.rank != 4 or x.held_as not in _NATIVE_TYPES or not ratios or not x.size:
        return None
    scale, offsets, borders, counts = [1, 1, 1, 1], [0, 0], [0, 0], list(x.shape[2:])
    for line, ratio in ratios.items():
        if ratio is None or line.axis < 2 or max(line.size, line.count) > _LARGEST_SIDE:
            return None
        (unit, step, offset), at = ratio, line.axis - 2
        border = (line.count - 1) * step + offset - (line.size - 1) * unit
        fits = unit <= min(_LARGEST_NUMERATOR, _LARGEST_SCALE * step) and step < 16 * unit
        if not (fits and -unit <= offset < 16 * unit and -16 * unit <= border < unit):
            return None
        scale[2 * at : 2 * at + 2] = unit, step
        offsets[at], borders[at], counts[at] = offset, border, line.count
    if max(counts) > _LARGEST_SIDE:
        return None
    operands = [sym.move_axis(x, 1, -1), *map(shape_operand, (scale, offsets, borders))]
    shape = x.shape[0], *counts, x.shape[1]
    return sym.move_axis(sym.apply("RESIZE", operands, x.dtype, shape, mode=mode), -1, 1)
