"""FFT2D and RFFT2D."""

import math
from collections.abc import Iterator

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import precision
from tosakit.ops.call import Call
from tosakit.ops.common import LOCAL_BOUND, same_shape
from tosakit.ops.definition import Attribute, Bounded, Operand, Operator
from tosakit.ops.dot_product import dot_product_accuracy, magnitude
from tosakit.ops.rules import rule
from tosakit.ops.type_rows import Rows, TypeTable
from tosakit.versions import Version


@rule("power-of-two")
def _power_of_two(op: Call) -> Iterator[str]:
    """The height and width of an FFT are powers of two."""
    for name, size in zip(("height", "width"), op.shape("input_real")[1:], strict=True):
        if size & size - 1:
            above = 1 << size.bit_length()
            yield f"the {name} is {size}; it must be a power of 2: {above // 2} or {above}"


def _bounded(op: Call) -> Iterator[Bounded]:
    yield "kernel", "the height or width", max(op.shape("input_real")[1:])


def _half_spectrum_shape(op: Call) -> list[Shape]:
    batch, height, width = op.shape("input_real")
    return [(batch, height, width // 2 + 1)] * 2


def _transform(op: Call, real_part: Array, imaginary_part: Array | None = None) -> list[Array]:
    parts = [real(part) for part in (real_part, imaginary_part) if part is not None]
    inverse = bool(op.attr("inverse"))
    if not all(np.isfinite(part).all() for part in parts):
        return _transform_by_sums(parts, op.output.shape, inverse)
    if imaginary_part is None:
        spectrum = np.fft.rfft2(parts[0])
    elif inverse:
        spectrum = np.fft.ifft2(parts[0] + 1j * parts[1], norm="forward")
    else:
        spectrum = np.fft.fft2(parts[0] + 1j * parts[1])
    return [spectrum.real, spectrum.imag]


def _transform_by_sums(parts: list[Array], shape: Shape, inverse: bool) -> list[Array]:
    """The defining sums, which spread infinities differently from a fast transform."""
    _, height, width = parts[0].shape
    rows, columns = np.ogrid[:height, :width]
    out_real, out_imaginary = np.empty(shape), np.empty(shape)
    for row, column in np.ndindex(*shape[1:]):
        turns_y, turns_x = rows * row % height / height, columns * column % width / width
        angle = (-2 if inverse else 2) * np.pi * (turns_y + turns_x)
        cosine, sine = np.cos(angle), np.sin(angle)
        real_terms, imaginary_terms = parts[0] * cosine, -parts[0] * sine
        if len(parts) == 2:
            real_terms += parts[1] * sine
            imaginary_terms += parts[1] * cosine
        else:
            imaginary_terms[:, (turns_y % 0.5 == 0) & (turns_x % 0.5 == 0)] = 0
        out_real[:, row, column] = real_terms.sum(axis=(1, 2))
        out_imaginary[:, row, column] = imaginary_terms.sum(axis=(1, 2))
    return [out_real, out_imaginary]


def _bounds(op: Call, *inputs: Array) -> list[Array]:
    """The defining sums, over the magnitudes of the inputs and of their cosines and sines."""
    dtype, shape = op.output.dtype, op.output.shape
    parts = [magnitude(part, dtype) for part in inputs]
    if not op.attr("local_bound"):
        parts = [np.full(part.shape, part.max()) for part in parts]
    by_cosine, by_sine = zip(*(_sum_magnitudes(part, shape) for part in parts), strict=True)
    total = np.sum(parts, axis=(0, 2, 3))[:, None, None]
    least = total * 2.0**-26  # a bound below this would be broken by the reference's own rounding
    if len(parts) == 2:
        sums = (by_cosine[0] + by_sine[1], by_sine[0] + by_cosine[1])
        return [np.maximum(each, least) for each in sums]
    rows, columns = np.ogrid[: shape[1], : shape[2]]
    has_no_sines = (2 * rows % shape[1] == 0) & (2 * columns % parts[0].shape[2] == 0)
    for_sines = np.maximum(by_sine[0], least)
    for_zeros = total * precision(dtype).normal_min
    return [np.maximum(by_cosine[0], least), np.where(has_no_sines, for_zeros, for_sines)]


def _sum_magnitudes(part: Array, shape: Shape) -> tuple[Array, Array]:
    """The sums weighted by |cos| and by |sin|, each a series of the plain transform's values."""
    _, height, width = part.shape
    spectrum, (rows, columns) = np.fft.fft2(part).real, np.ogrid[: shape[1], : shape[2]]
    steps = max(height, width)
    series = np.fft.fft(np.abs(np.cos(2 * np.pi * np.arange(steps) / steps))).real / steps
    sine_series = np.fft.fft(np.abs(np.sin(2 * np.pi * np.arange(steps) / steps))).real / steps
    by_cosine, by_sine = np.zeros(shape), np.zeros(shape)
    for harmonic in range(0, steps, 2):  # a magnitude repeats every half turn
        term = spectrum[:, harmonic * rows % height, harmonic * columns % width]
        by_cosine += series[harmonic] * term
        by_sine += sine_series[harmonic] * term
    return by_cosine, by_sine


def _planes(*names: str, dims: str = "N,H,W") -> tuple[Operand, ...]:
    return tuple(Operand(name, "in_out_t", dims) for name in names)


_ACCURACY = dot_product_accuracy(
    lambda op: len(op.inputs) * math.prod(op.shape("input_real")[1:]), _bounds
)
_TYPES = TypeTable("in_out_t", Rows("fp32", extension="EXT-FFT"))

Operator(
    "FFT2D",
    inputs=_planes("input_real", "input_imag"),
    outputs=_planes("output_real", "output_imag"),
    attributes=(Attribute("inverse", default=False), LOCAL_BOUND),
    types=_TYPES,
    checks=(_power_of_two,),
    bounded=_bounded,
    infer=same_shape,
    compute=_transform,
    accuracy=_ACCURACY,
    since=Version.V0_60,
)

Operator(
    "RFFT2D",
    inputs=_planes("input_real"),
    outputs=_planes("output_real", "output_imag", dims="N,H,OW"),
    attributes=(LOCAL_BOUND,),
    types=_TYPES,
    checks=(_power_of_two,),
    bounded=_bounded,
    infer=_half_spectrum_shape,
    compute=_transform,
    accuracy=_ACCURACY,
    since=Version.V0_60,
)
