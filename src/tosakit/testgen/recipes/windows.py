"""Operators that add up many elements, or that slide a window."""

import math

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.block_scale import real
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.ops.profiles import LEVEL_8K
from tosakit.testgen.random_call import BLOCK, LONG, RandomCall, Style, Sums, recipe
from tosakit.testgen.rng import Unfit
from tosakit.versions import Version

_LONGEST_IMAGE_SIDE = 16383


def _kernel(call: RandomCall, axes: int) -> Shape:
    sizes = (1, 2) if call.style is Style.LONG else (1, 2, 3) if axes > 2 else (1, 1, 2, 3, 3, 5)
    return tuple(call.rng.pick(*sizes) for _ in range(axes))


def _slide(call: RandomCall, spans: Shape, most_pads: Shape) -> None:
    """Pad the input to hold the window, and take strides that divide the way that is left."""
    pads, strides = [], []
    for size, span, most in zip(call.shape("input")[1:-1], spans, most_pads, strict=True):
        before, after = (call.rng.randint(0, most) for _ in range(2))
        after = max(after, span - size - before)
        travel = size + before + after - span
        steps = (1, 2, 2, 3, *(LEVEL_8K.stride,) * (size == LONG))
        pads += [before, after]
        strides.append(call.rng.pick(*(step for step in steps if travel % step == 0)))
    call.give("pad", tuple(pads))
    call.give("stride", tuple(strides))


def _weights(call: RandomCall) -> Shape:
    """Settle the kernel and the bias of any convolution."""
    axes = len(call.shape("input")) - 2
    kernel = _kernel(call, axes)
    call.sizes |= zip(("KD", "KH", "KW")[-axes:], kernel, strict=True)
    if call.operator.name == "DEPTHWISE_CONV2D":
        call.sizes["M"] = call.rng.pick(1, 1, 2, 3)
        channels, depth = call.size("C") * call.size("M"), 1
    else:
        channels, depth = call.size("OC"), call.size("IC")
    call.sizes["BC"] = call.rng.pick(channels, channels, channels, 1)
    call.sums = Sums(math.prod(kernel) * depth, kernel)
    return kernel


@recipe("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "CONV2D_BLOCK_SCALED", sums=True)
def _convolution(call: RandomCall) -> None:
    kernel = _weights(call)
    dilation = tuple(call.rng.pick(1, 1, 1, 2, 3) for _ in kernel)
    spans = tuple((size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True))
    is_beyond_kernel = call.style is not Style.LONG and call.rng.chance(0.2)
    call.give("dilation", dilation)
    _slide(call, spans, tuple(span + 1 if is_beyond_kernel else span // 2 for span in spans))


@recipe("TRANSPOSE_CONV2D", sums=True)
def _transposed_convolution(call: RandomCall) -> None:
    kernel, stride = _weights(call), tuple(call.rng.pick(1, 1, 2, 3) for _ in range(2))
    out_pad = tuple(call.rng.randint(1 - size, size + 1) for size in kernel for _ in range(2))
    call.give("stride", stride)
    call.give("out_pad", out_pad)
    if call.version <= Version.V0_80:
        batch, *image, _ = call.shape("input")
        crops = sum(out_pad[:2]), sum(out_pad[2:])
        sides = zip(image, stride, kernel, crops, strict=True)
        places = [(size - 1) * step + span + crop for size, step, span, crop in sides]
        call.give("output_shape", (batch, *places, call.size("OC")))


@recipe("FULLY_CONNECTED", sums=True)
def _fully_connected(call: RandomCall) -> None:
    call.sizes["BC"] = call.size("OC")
    call.sums = Sums(call.size("IC"))


@recipe("MATMUL", "MATMUL_T", "MATMUL_T_BLOCK_SCALED", sums=True)
def _matrix_product(call: RandomCall) -> None:
    first = call.operator.inputs[0]
    if not first.dims:  # in 1.1, any number of batch dimensions, which broadcast
        _batched_matrices(call)
    call.sizes["D"] = call.rng.pick(1, call.size("N"))
    call.sums = Sums(call.shape(first.name)[-1])


def _batched_matrices(call: RandomCall) -> None:
    if "A" not in call.shapes:
        depth = BLOCK * call.rng.pick(1, 2) if call.has_blocks else call.size("C")
        height = LONG if call.style is Style.LONG else call.size("H")
        batches = (call.size("N"), *call.rng.pick((), (), (2,)))
        call.shapes["A"] = (*batches, height, depth)
    *leading, _, depth = call.shapes["A"]
    others = [call.rng.pick(size, size, 1) for size in leading]
    matrix = (depth, call.size("W")) if call.operator.name == "MATMUL" else (call.size("W"), depth)
    call.shapes["B"] = (*call.rng.pick(others, others, others[1:]), *matrix)


@recipe("MAX_POOL2D", "MAX_POOL2D_ADAPTIVE")
def _pool(call: RandomCall) -> None:
    kernel = _kernel(call, 2)
    call.give("kernel", kernel)
    _slide(call, kernel, tuple(size - 1 for size in kernel))
    if Trait.AVERAGE_POOL in call.operator.traits:
        call.sums = Sums(math.prod(kernel), kernel)


recipe(*operators_with(Trait.AVERAGE_POOL), sums=True)(_pool)


@recipe("FFT2D", "RFFT2D", sums=True)
def _fourier_transform(call: RandomCall) -> None:
    if call.style is Style.SPECIAL:
        raise Unfit  # a fast transform spreads infinities in its own way
    sides = (1, 2) if call.style is Style.LONG else (1, 2, 4, 8, 16)
    for name in ("H", "W"):
        call.sizes.setdefault(name, call.rng.pick(*sides))
    if any(call.size(name).bit_count() != 1 for name in ("H", "W")):
        raise Unfit  # the long axis, or an earlier result
    call.sums = Sums(call.size("H") * call.size("W") * len(call.operator.inputs))


@recipe("REDUCE_SUM", sums=True)
def _sum(call: RandomCall) -> None:
    if call.order.batch:
        call.shapes["input"] = (call.order.batch, call.any_size(40), call.any_size())
        call.give("axis", call.rng.pick(1, 2))
    call.sums = Sums(call.shape("input")[call.attrs["axis"]], axis=call.attrs["axis"])


@recipe("REDUCE_PRODUCT")
def _product(call: RandomCall) -> None:
    """Factors near 1, so that no order of multiplying them overflows."""
    if call.shape("input")[call.attrs["axis"]] == LONG:
        raise Unfit
    if call.style is not Style.SPECIAL:
        call.constraints["input"] = lambda x: np.copysign(0.75 + real(x) % 0.5, real(x))


@recipe("RESIZE")
def _resize(call: RandomCall) -> None:
    source, is_long = call.type("input"), call.style is Style.LONG
    if source.dtype.is_integer or source.scale:
        call.give("mode", "NEAREST" if call.dtype("out_t") is source.dtype else "BILINEAR")
    if call.style is Style.SPECIAL and source.dtype.is_float:
        call.give("mode", "NEAREST")  # blending infinities has no one right result
    scale, offsets, borders = [], [], []
    for name in ("IH", "IW"):
        size = call.sizes[name] = min(call.size(name), _LONGEST_IMAGE_SIDE)
        unit = call.rng.pick(1, 1, 1, 2, 511)
        up, down = call.rng.randint(1, 1 if is_long else 4) * unit, call.rng.randint(unit, 3 * unit)
        offset, border = call.rng.randint(-up, up), call.rng.randint(-up, up - 1)
        scale += [up, down]
        offsets.append(offset)
        borders.append(border - ((size - 1) * up - offset + border) % down)
    call.give("scale", scale)
    call.give("offset", offsets)
    call.give("border", borders)
