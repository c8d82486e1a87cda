"""FFT2D and RFFT2D."""

from collections.abc import Iterator

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.ops.call import Call
from tosakit.ops.common import LOCAL_BOUND, same_shape
from tosakit.ops.definition import Attribute, Bounded, Operand, Operator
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


def _planes(*names: str, dims: str = "N,H,W") -> tuple[Operand, ...]:
    return tuple(Operand(name, "in_out_t", dims) for name in names)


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
    since=Version.V0_60,
)
