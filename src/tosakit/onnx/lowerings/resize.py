"""Resize and Upsample: where each output lies in the input, an axis at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tosakit import symbolic as sym
from tosakit.ir.extents import is_fixed
from tosakit.numerics.dtypes import Array, DType
from tosakit.onnx.registry import choice, ints, lowers
from tosakit.symbolic import Value, resizing
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.resizing import interpolated, nearest
from tosakit.symbolic.types import FLOAT32, INT8

_CHANNELS = 1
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
_LARGEST_FACTOR = 2**63
"""No length is as large. Below it, a product with a length stays finite in float32."""


@dataclass(frozen=True, slots=True)
class _Line:
    """One axis that is resized."""

    axis: int
    size: int
    count: int
    scale: float
    crop: tuple[float, float] = (0, 1)

    def at(self, transform: str, size: int, count: int) -> Array:
        """Where each output lies, in input elements, for the lengths of one call."""
        return _snapped(replace(self, size=size, count=count)._places(transform))

    def _places(self, transform: str) -> Array:
        at: Array = np.arange(*sym.affordable([self.count]), dtype=float)
        if not self.count:
            return at
        last, length = self.size - 1, self.size * self.scale
        if transform == "asymmetric":
            return at / self.scale
        if transform == "tf_half_pixel_for_nn":
            return (at + 0.5) / self.scale
        if transform == "align_corners":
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
    if len(set(chosen)) < len(chosen):
        raise Malformed(f"axes is {chosen}, which names an axis twice")
    crop = roi.value().ravel().tolist() if roi and transform == "tf_crop_and_resize" else []
    lines = _lines(x, chosen, scales, sizes, keep_aspect_ratio_policy, crop)
    is_nearest = choice("mode", mode, "nearest", "linear", "cubic") == "nearest"
    cubic = cubic_coeff_a if mode == "cubic" else None
    rounding = _ROUNDINGS[
        choice("nearest_mode", nearest_mode, *_ROUNDINGS) if is_nearest else "floor"
    ]
    # An image is better served by TOSA's RESIZE, which needs plain sizes.
    is_plain = x.rank != 4 and not (crop or antialias) and (is_nearest or x.dtype == FLOAT32)
    if is_plain and len(lines) == 1 and not is_fixed((line := lines[0]).size):
        ends = x, line.axis, line.count
        if is_nearest:
            return resizing.nearest_at_any_size(*ends, lambda *n: rounding(line.at(transform, *n)))
        places_for = partial(line.at, transform)
        return resizing.interpolated_at_any_size(*ends, places_for, cubic, bool(exclude_outside))
    places = {line: line.at(transform, int(line.size), int(line.count)) for line in lines}
    if is_nearest:
        result = nearest(x, {line.axis: rounding(at) for line, at in places.items()}, _CHANNELS)
    else:
        result = _interpolated(x, places, cubic, bool(antialias), bool(exclude_outside))
    for line, at in places.items() if crop else ():
        is_inside = sym.constant((at >= 0) & (at <= line.size - 1))
        result = sym.where(sym.along(is_inside, line.axis, x.rank), result, extrapolation_value)
    return result


@lowers("Upsample")
def upsample(x: Value, scales: Value | Sequence[float] | None, *, mode: str = "nearest") -> Value:
    factors = scales if isinstance(scales, Value) else sym.constant(scales or (), np.dtype("f"))
    lines = _lines(x, range(x.rank), factors, None, "stretch", [])
    places = {line: line.at("asymmetric", int(line.size), int(line.count)) for line in lines}
    if choice("mode", mode, "nearest", "linear", "bilinear") != "nearest":
        return _interpolated(x, places)
    picks = {y.axis: np.ceil(at) if y.scale < 1 else np.floor(at) for y, at in places.items()}
    return nearest(x, picks, _CHANNELS)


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
    if not all(0 <= number < _LARGEST_FACTOR for number in numbers):
        raise Malformed(f"it cannot resize by or to {numbers}")
    if not all(map(math.isfinite, crop)):
        raise Malformed(f"roi is {list(crop)}; it must be finite")
    if given[0] is scales:
        factors = numbers
        counts = list(map(resizing.scaled_length, lengths, factors))
    else:
        counts = numbers
        if any(count and not size for count, size in zip(counts, lengths, strict=True)):
            raise Malformed(f"it cannot resize an empty axis to {counts}")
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
    widths = {y.axis: 1 / min(y.scale, 1) if antialias and y.count else 1 for y in places}
    by_axis = {line.axis: at for line, at in places.items()}
    return interpolated(x, by_axis, _CHANNELS, cubic, widths, exclude_outside)
