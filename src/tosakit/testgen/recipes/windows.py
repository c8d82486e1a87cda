"""Operators that add up many elements, or that slide a window."""

import math

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.ops.profiles import LEVEL_8K
from tosakit.testgen.dice import Unfit
from tosakit.testgen.sketch import BLOCK, LONG, Sketch, Style, Sums, recipe
from tosakit.versions import Version

_LONGEST_IMAGE_SIDE = 16383


def _kernel(s: Sketch, axes: int) -> Shape:
    sizes = (1, 2) if s.style is Style.LONG else (1, 2, 3) if axes > 2 else (1, 1, 2, 3, 3, 5)
    return tuple(s.dice.pick(*sizes) for _ in range(axes))


def _slide(s: Sketch, spans: Shape, most_pads: Shape) -> None:
    """Pad the input to hold the window, and take strides that divide the way that is left."""
    pads, strides = [], []
    for size, span, most in zip(s.shape("input")[1:-1], spans, most_pads, strict=True):
        before, after = (s.dice.randint(0, most) for _ in range(2))
        after = max(after, span - size - before)
        travel = size + before + after - span
        steps = (1, 2, 2, 3, *(LEVEL_8K.stride,) * (size == LONG))
        pads += [before, after]
        strides.append(s.dice.pick(*(step for step in steps if travel % step == 0)))
    s.give("pad", tuple(pads))
    s.give("stride", tuple(strides))


def _weights(s: Sketch) -> Shape:
    """Settle the kernel and the bias of any convolution."""
    axes = len(s.shape("input")) - 2
    kernel = _kernel(s, axes)
    s.sizes |= zip(("KD", "KH", "KW")[-axes:], kernel, strict=True)
    if s.operator.name == "DEPTHWISE_CONV2D":
        s.sizes["M"] = s.dice.pick(1, 1, 2, 3)
        channels, depth = s.size("C") * s.size("M"), 1
    else:
        channels, depth = s.size("OC"), s.size("IC")
    s.sizes["BC"] = s.dice.pick(channels, channels, channels, 1)
    s.sums = Sums(math.prod(kernel) * depth, kernel)
    return kernel


@recipe("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "CONV2D_BLOCK_SCALED", sums=True)
def _convolution(s: Sketch) -> None:
    kernel = _weights(s)
    dilation = tuple(s.dice.pick(1, 1, 1, 2, 3) for _ in kernel)
    spans = tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))
    is_beyond_kernel = s.style is not Style.LONG and s.dice.chance(0.2)
    s.give("dilation", dilation)
    _slide(s, spans, tuple(span + 1 if is_beyond_kernel else span // 2 for span in spans))


@recipe("TRANSPOSE_CONV2D", sums=True)
def _transposed_convolution(s: Sketch) -> None:
    kernel, stride = _weights(s), tuple(s.dice.pick(1, 1, 2, 3) for _ in range(2))
    out_pad = tuple(s.dice.randint(1 - size, size + 1) for size in kernel for _ in range(2))
    s.give("stride", stride)
    s.give("out_pad", out_pad)
    if s.version <= Version.V0_80:
        batch, *image, _ = s.shape("input")
        crops = sum(out_pad[:2]), sum(out_pad[2:])
        sides = zip(image, stride, kernel, crops, strict=True)
        places = [(size - 1) * step + span + crop for size, step, span, crop in sides]
        s.give("output_shape", (batch, *places, s.size("OC")))


@recipe("FULLY_CONNECTED", sums=True)
def _fully_connected(s: Sketch) -> None:
    s.sizes["BC"] = s.size("OC")
    s.sums = Sums(s.size("IC"))


@recipe("MATMUL", "MATMUL_T", "MATMUL_T_BLOCK_SCALED", sums=True)
def _matrix_product(s: Sketch) -> None:
    first = s.operator.inputs[0]
    if not first.dims:  # in 1.1, any number of batch dimensions, which broadcast
        _batched_matrices(s)
    s.sizes["D"] = s.dice.pick(1, s.size("N"))
    s.sums = Sums(s.shape(first.name)[-1])


def _batched_matrices(s: Sketch) -> None:
    if "A" not in s.shapes:
        depth = BLOCK * s.dice.pick(1, 2) if s.has_blocks else s.size("C")
        height = LONG if s.style is Style.LONG else s.size("H")
        batches = (s.size("N"), *s.dice.pick((), (), (2,)))
        s.shapes["A"] = (*batches, height, depth)
    *leading, _, depth = s.shapes["A"]
    others = [s.dice.pick(size, size, 1) for size in leading]
    matrix = (depth, s.size("W")) if s.operator.name == "MATMUL" else (s.size("W"), depth)
    s.shapes["B"] = (*s.dice.pick(others, others, others[1:]), *matrix)


@recipe("MAX_POOL2D", "MAX_POOL2D_ADAPTIVE")
def _pool(s: Sketch) -> None:
    kernel = _kernel(s, 2)
    s.give("kernel", kernel)
    _slide(s, kernel, tuple(size - 1 for size in kernel))
    if s.operator.name.startswith("AVG"):
        s.sums = Sums(math.prod(kernel), kernel)


recipe("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE", sums=True)(_pool)


@recipe("FFT2D", "RFFT2D", sums=True)
def _fourier_transform(s: Sketch) -> None:
    if s.style is Style.SPECIAL:
        raise Unfit  # a fast transform spreads infinities in its own way
    sides = (1, 2) if s.style is Style.LONG else (1, 2, 4, 8, 16)
    for name in ("H", "W"):
        s.sizes.setdefault(name, s.dice.pick(*sides))
    s.sums = Sums(s.size("H") * s.size("W") * len(s.operator.inputs))


@recipe("REDUCE_SUM", sums=True)
def _sum(s: Sketch) -> None:
    if s.order.batch:
        s.shapes["input"] = (s.order.batch, s.any_size(40), s.any_size())
        s.give("axis", s.dice.pick(1, 2))
    s.sums = Sums(s.shape("input")[s.attrs["axis"]], axis=s.attrs["axis"])


@recipe("REDUCE_PRODUCT")
def _product(s: Sketch) -> None:
    """Factors near 1, so that no order of multiplying them overflows."""
    if s.shape("input")[s.attrs["axis"]] == LONG:
        raise Unfit
    if s.style is not Style.SPECIAL:
        s.constraints["input"] = lambda x: np.copysign(0.75 + real(x) % 0.5, real(x))


@recipe("RESIZE")
def _resize(s: Sketch) -> None:
    source, is_long = s.type("input"), s.style is Style.LONG
    if source.dtype.is_integer or source.scale:
        s.give("mode", "NEAREST" if s.dtype("out_t") is source.dtype else "BILINEAR")
    if s.style is Style.SPECIAL and source.dtype.is_float:
        s.give("mode", "NEAREST")  # blending infinities has no one right result
    scale, offsets, borders = [], [], []
    for name in ("IH", "IW"):
        size = s.sizes[name] = min(s.size(name), _LONGEST_IMAGE_SIDE)
        unit = s.dice.pick(1, 1, 1, 2, 511)
        up, down = s.dice.randint(1, 1 if is_long else 4) * unit, s.dice.randint(unit, 3 * unit)
        offset, border = s.dice.randint(-up, up), s.dice.randint(-up, up - 1)
        scale += [up, down]
        offsets.append(offset)
        borders.append(border - ((size - 1) * up - offset + border) % down)
    s.give("scale", scale)
    s.give("offset", offsets)
    s.give("border", borders)
