"""RESIZE, and the stride-and-offset RESIZE of 0.23 and 0.30, which lives on as LEGACY_RESIZE."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.ops.accuracy import EXACT, Accuracy, Criterion, MaxRelative, rescaled_blocks
from tosakit.ops.call import Call
from tosakit.ops.definition import Attribute, Bounded, Operand, Operator, shape_value
from tosakit.ops.rules import Rule, Violation, requirement, rule
from tosakit.ops.type_rows import BLOCK_SCALED, FLOATS, FP8, Rows, TypeTable, alike
from tosakit.ops.window import EMPTY_OUTPUT, STRIDE, STRIDE_DIVISION
from tosakit.versions import OLDEST, Version

SCALE = Rule("resize-scale", "A scale is positive, above 1/16, with a numerator of at most 2048.")
OFFSET = Rule("resize-offset", "An offset stays within 16 input elements.")
SAMPLE_POSITION = requirement("resize-position", "An old RESIZE samples next to its input.")

_AXES = ("y", "x")
_LARGEST_NUMERATOR = 2048
_LARGEST_SIDE = 16383
_BILINEAR_OUTPUTS = {DType.INT8: DType.INT32, DType.INT16: DType.INT48}


class _Samples(NamedTuple):
    """Along one axis, each output's position: an input index and `fraction / unit` beyond it."""

    whole: Array
    fraction: Array
    unit: int


@rule("resize-size")
def _sides(op: Call) -> Iterator[str]:
    """An image's sides are below 16384."""
    for name, image in (("input", op.type("input")), ("output", op.output)):
        if max(image.shape[1:3], default=0) > _LARGEST_SIDE:
            yield f"the {name} is {image}; height and width must be at most {_LARGEST_SIDE}"


@rule("resize-mode")
def _mode_fits_types(op: Call) -> Iterator[str]:
    """Bilinear integer results are widened; all others keep their type. Blocks are not blended."""
    source, mode = op.type("input"), op.attr("mode")
    wanted = (
        _BILINEAR_OUTPUTS.get(source.dtype, source.dtype) if mode == "BILINEAR" else source.dtype
    )
    if source.scale and mode == "BILINEAR":
        yield f"mode is BILINEAR; for {source.element} it must be NEAREST"
    elif op.output.dtype is not wanted:
        yield f"the output is {op.output.dtype}; {mode} makes {wanted} of {source.dtype}"


def _ratios(op: Call) -> list[tuple[int, int]]:
    scale = op.ints("scale")
    return list(zip(scale[::2], scale[1::2], strict=True))


@SCALE.check()
def _scale_range(op: Call) -> Iterator[str]:
    for axis, (numerator, denominator) in zip(_AXES, _ratios(op), strict=True):
        facts = f"the {axis} scale is {numerator}/{denominator}"
        if min(numerator, denominator) < 1:
            yield f"{facts}; both numbers must be at least 1"
        elif numerator > _LARGEST_NUMERATOR:
            yield f"{facts}; the numerator must be at most {_LARGEST_NUMERATOR}"
        elif denominator >= 16 * numerator:
            yield f"{facts}; the denominator must be below {16 * numerator}"


def _within_steps(op: Call, name: str, back: int, forward: int) -> Iterator[str]:
    for axis, value, (step, _) in zip(_AXES, op.ints(name), _ratios(op), strict=True):
        low, high = -back * step, forward * step - 1
        if step > 0 and not low <= value <= high:
            yield f"the {axis} {name} is {value}; it must be from {low} to {high}"


@OFFSET.check()
def _offset_range(op: Call) -> Iterator[str]:
    return _within_steps(op, "offset", 1, 16)


@rule("resize-border")
def _border_range(op: Call) -> Iterator[str]:
    """A border stays within 16 input elements."""
    return _within_steps(op, "border", 16, 1)


def _output_shape(op: Call) -> list[Shape]:
    batch, *size, channels = op.shape("input")
    places = []
    for axis, (numerator, denominator) in enumerate(_ratios(op)):
        span = (size[axis] - 1) * numerator - op.ints("offset")[axis] + op.ints("border")[axis]
        facts = f"(size - 1) * numerator - offset + border is {span} in {_AXES[axis]}"
        if span % denominator:
            raise Violation(STRIDE_DIVISION, f"{facts}; it must be a multiple of {denominator}")
        if span < 0:
            raise Violation(EMPTY_OUTPUT, f"{facts}; it must be at least 0")
        places.append(span // denominator + 1)
    return [(batch, *places, channels)]


def _bounded(op: Call) -> Iterator[Bounded]:
    for numerator, denominator in _ratios(op):
        if denominator > 0 and numerator <= _LARGEST_NUMERATOR:  # otherwise it is no scale at all
            yield "scale", "the scale", numerator // denominator


def _fixed_point_samples(count: int, step: int, offset: int, unit: int) -> _Samples:
    return _Samples(*np.divmod(np.arange(count) * step + offset, unit), unit)


def _sample(op: Call, x: Array, axes: list[_Samples]) -> Array:
    """The image resampled along its height, then its width."""
    for axis, (whole, fraction, unit) in enumerate(axes, 1):
        below, above = np.maximum(whole, 0), np.minimum(whole + 1, x.shape[axis] - 1)
        if op.attr("mode") == "NEAREST":
            x = x.take(np.where(2 * fraction >= unit, above, below), axis)
            continue
        weight = fraction.reshape(-1, *[1] * (3 - axis))
        if op.output.dtype.is_float:
            x, weight, unit = real(x), weight / unit, 1
        else:
            x, weight = x.astype(op.output.numpy, copy=False), weight.astype(op.output.numpy)
        x = x.take(below, axis) * (unit - weight) + x.take(above, axis) * weight
    return x


def _resize(op: Call, x: Array, _scale: Array, offset: Array, _border: Array) -> Array:
    axes = zip(op.output.shape[1:3], _ratios(op), offset.tolist(), strict=True)
    samples = [_fixed_point_samples(count, d, start, n) for count, (n, d), start in axes]
    return _sample(op, x, samples)


def _criterion(op: Call, x: Array, *_geometry: Array) -> Criterion:
    if op.output.scale:
        return rescaled_blocks(op.output.dtype)
    if op.attr("mode") == "NEAREST":
        return EXACT
    magnitudes = np.abs(real(x))
    return MaxRelative(float(magnitudes.max(where=np.isfinite(magnitudes), initial=0)))


_INPUT = Operand("input", "in_t", "N,IH,IW,C")
_OUTPUTS = (Operand("output", "out_t", "N,OH,OW,C"),)
_MODE = Attribute("mode", choices=("NEAREST", "BILINEAR"))
_TYPES = TypeTable(
    "in_t out_t",
    Rows("int8 int8|int32"),
    Rows("int16 int16|int48", extension="EXT-INT16"),
    *alike("T T", FLOATS),
    *alike("T T", f"{FP8}|{BLOCK_SCALED}", since=Version.V1_1),
)

Operator(
    "RESIZE",
    inputs=(
        _INPUT,
        shape_value("scale", "4", Version.V1_0_RC),
        shape_value("offset", "2", Version.V1_0_RC),
        shape_value("border", "2", Version.V1_0_RC),
    ),
    outputs=_OUTPUTS,
    attributes=(_MODE,),
    types=_TYPES,
    checks=(_sides, _mode_fits_types, _offset_range, _border_range),
    shape_checks=(_scale_range,),
    bounded=_bounded,
    infer=_output_shape,
    compute=_resize,
    accuracy=Accuracy(_criterion),
    since=Version.V0_40,
)


def _legacy_steps(op: Call) -> tuple[list[float], list[float]]:
    suffix = "_fp" if op.type("input").dtype.is_float else ""
    return list(op.attr(f"stride{suffix}")), list(op.attr(f"offset{suffix}"))


@rule("resize-shift")
def _legacy_shift(op: Call) -> Iterator[str]:
    """An old RESIZE has 1 to 11 fraction bits for integers, and none for floats."""
    shift, dtype = op.attr("shift"), op.type("input").dtype
    if shift not in ((0,) if dtype.is_float else range(1, 12)):
        yield f"shift is {shift}; for {dtype} it must be {0 if dtype.is_float else 'from 1 to 11'}"


@STRIDE.check()
def _legacy_stride(op: Call) -> Iterator[str]:
    stride, _ = _legacy_steps(op)
    if op.type("input").dtype.is_float:
        most = list(op.shape("input")[1:3])
    else:
        most = [(16 << min(max(op.attr("shift"), 0), 11)) - 1] * 2
    if len(stride) != 2 or not all(0 < step <= top for step, top in zip(stride, most, strict=True)):
        yield f"stride is {stride}; it must be two positive numbers, at most {most}"


@OFFSET.check()
def _legacy_offset(op: Call) -> Iterator[str]:
    _, offset = _legacy_steps(op)
    is_float = op.type("input").dtype.is_float
    limit = np.inf if is_float else 16 << min(max(op.attr("shift"), 0), 11)
    if len(offset) != 2 or not all(abs(each) < limit for each in offset):
        yield f"offset is {offset}; it must be two numbers of magnitude below {limit}"


def _resize_legacy(op: Call, x: Array) -> Array:
    axes = []
    for axis, (step, offset) in enumerate(zip(*_legacy_steps(op), strict=True), 1):
        count, size = op.output.shape[axis], x.shape[axis]
        if op.output.dtype.is_float:
            position = np.arange(count, dtype=np.float32) * np.float32(step) + np.float32(offset)
            whole = np.floor(position).clip(-2, size)
            samples = _Samples(whole.astype(np.int64), real(position - whole), 1)
        else:
            samples = _fixed_point_samples(count, int(step), int(offset), 1 << op.attr("shift"))
        if samples.whole.min() < -1 or samples.whole.max() >= size:
            message = f"stride {step} and offset {offset} sample beyond the {size} elements"
            raise Violation(SAMPLE_POSITION, f"{message} of axis {axis}")
        axes.append(samples)
    return _sample(op, x, axes)


for _name, _since, _until in (
    ("RESIZE", OLDEST, Version.V0_30),
    ("LEGACY_RESIZE", Version.V0_40, Version.V1_1),
):
    Operator(
        _name,
        inputs=(_INPUT,),
        outputs=_OUTPUTS,
        attributes=(
            Attribute("output_size", 2),
            Attribute("shift", default=0),
            *(
                Attribute(name, default=())
                for name in ("stride", "offset", "stride_fp", "offset_fp")
            ),
            _MODE,
        ),
        types=_TYPES,
        checks=(_sides, _mode_fits_types, _legacy_shift, _legacy_stride, _legacy_offset),
        infer=lambda op: [(op.shape("input")[0], *op.ints("output_size"), op.shape("input")[3])],
        compute=_resize_legacy,
        accuracy=Accuracy(_criterion),
        since=_since,
        until=_until,
    )
