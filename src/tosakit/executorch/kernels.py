"""The operators that may stand outside a delegate, in TOSA, rounding as ExecuTorch's kernels do."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosakit.executorch.frame import Frame
from tosakit.formats.pte.program import MOVE, Instruction, ProgramTensor
from tosakit.formats.pte.rules import ProgramRule
from tosakit.ir.graph import Tensor
from tosakit.numerics.dtypes import Array, DType

# Up to here fp32 holds every sum of a zero point and a rounded value that is not clamped anyway.
_LARGEST_ZERO_POINT = 1 << 23

Lowering = Callable[[Frame, Sequence[int]], Tensor]


class PortableKernel(NamedTuple):
    """Its last argument is its result."""

    lower: Lowering
    arguments: int
    """How many it has at least."""
    source: int = 0
    """Which of them it reads."""
    keeps_shape: bool = True


def run_kernel(frame: Frame, instruction: Instruction) -> None:
    kernel, arguments = KERNELS[str(instruction.callee)], instruction.arguments
    if len(arguments) < kernel.arguments:
        facts = f"it is given {len(arguments)} arguments, and takes {kernel.arguments}"
        raise frame.breach(ProgramRule.ARGUMENTS, facts)
    result = kernel.lower(frame, arguments)
    if instruction.callee == _COPY_IN_PLACE:
        frame.write(arguments[0], result)
    frame.write(arguments[-1], result)


def _parameter(frame: Frame, number: int) -> Array:
    value = frame.method.values[number]
    if isinstance(value, ProgramTensor):
        if value.place:
            raise frame.breach(ProgramRule.OPERATOR, "its scales and zero points must be constants")
        return frame.constant(value).ravel()
    return np.array([value if isinstance(value, int | float) else 0])


def _coding(frame: Frame, arguments: Sequence[int], per_channel: bool) -> tuple[Array, Array]:
    """The scales in fp32 and the zero points, shaped to broadcast."""
    sizes = frame.tensor(arguments[0]).shape
    shape = [1] * len(sizes)
    if per_channel:
        axis = frame.value(arguments[3], int)
        if not -len(sizes) <= axis < len(sizes):
            raise frame.breach(
                ProgramRule.ARGUMENTS, f"the axis is {axis}, and the rank {len(sizes)}"
            )
        shape[axis] = sizes[axis]
    scales, zero_points = (_parameter(frame, number) for number in arguments[1:3])
    if frame.method.values[arguments[2]] is None:
        zero_points = np.zeros(scales.size, np.int64)
    count = max(shape, default=1)
    if not scales.size == zero_points.size == count or zero_points.dtype.kind != "i":
        raise frame.breach(
            ProgramRule.ARGUMENTS, f"it needs {count} scales and integer zero points"
        )
    if max(-int(zero_points.min()), int(zero_points.max())) > _LARGEST_ZERO_POINT:
        raise frame.breach(ProgramRule.OPERATOR, f"a zero point is beyond {_LARGEST_ZERO_POINT}")
    with np.errstate(all="ignore"):
        return scales.astype(np.float32).reshape(shape), zero_points.reshape(shape)


def _sides(frame: Frame, real: int, coded: int) -> tuple[int, int]:
    """The range of the quantised side, if the two are what they should be."""
    tensors = frame.tensor(real), frame.tensor(coded)
    floats, integers = (frame.type_of(each).dtype for each in tensors)
    if not (floats.is_float and floats.bits >= 16 and integers.is_integer and integers.bits <= 32):
        raise frame.breach(ProgramRule.OPERATOR, "{} cannot be quantised as {}".format(*tensors))
    limits = np.iinfo(tensors[1].dtype or int)
    return limits.min, limits.max


def _quantize(frame: Frame, arguments: Sequence[int], per_channel: bool = False) -> Tensor:
    """`clamp(zero_point + rint(x * (1 / scale)))` in fp32. NaN gives the least value."""
    builder, target = frame.builder, frame.type_of(frame.tensor(arguments[-1])).dtype
    least, most = _sides(frame, arguments[0], arguments[-1])
    scales, zero_points = _coding(frame, arguments, per_channel)
    low, high = (frame.value(n, int) for n in arguments[3 + per_channel : 5 + per_channel])
    if not least <= low <= high <= most:
        raise frame.breach(
            ProgramRule.ARGUMENTS, f"its range, {low} to {high}, does not fit its type"
        )
    if target is DType.INT32 and zero_points.any():
        raise frame.breach(ProgramRule.OPERATOR, "a zero point of int32 must be 0")
    with np.errstate(all="ignore"):
        x = builder.multiply(builder.cast(frame.read(arguments[0]), DType.FP32), 1 / scales)
    reach = 2.0**31 if target is DType.INT32 else 2.0**30
    x = builder.apply("CLAMP", x, min_val=-reach, max_val=reach, nan_mode="IGNORE")
    x = builder.cast(x, DType.INT32)
    if zero_points.any():
        x = builder.apply("ADD", x, builder.like(x, zero_points))
    x = builder.apply("MAXIMUM", x, builder.like(x, low))
    return builder.cast(builder.apply("MINIMUM", x, builder.like(x, high)), target)


def _dequantize(frame: Frame, arguments: Sequence[int], per_channel: bool = False) -> Tensor:
    builder = frame.builder
    _sides(frame, arguments[-1], arguments[0])
    scales, zero_points = _coding(frame, arguments, per_channel)
    x = _as_int32(frame, arguments[0])
    if zero_points.any():
        x = builder.apply("SUB", x, builder.like(x, zero_points))
    x = builder.multiply(builder.cast(x, DType.FP32), scales)
    return builder.cast(x, frame.type_of(frame.tensor(arguments[-1])).dtype)


def _as_int32(frame: Frame, number: int) -> Tensor:
    builder, dtype = frame.builder, frame.tensor(number).dtype
    x = builder.cast(frame.read(number), DType.INT32)
    if dtype and dtype.kind == "u":
        return builder.apply("BITWISE_AND", x, builder.like(x, np.iinfo(dtype).max))
    return x


def _converted(frame: Frame, source: int, target: int) -> Tensor:
    """A copy, perhaps in another type."""
    given, wanted = frame.tensor(source), frame.tensor(target)
    start, end = frame.type_of(given).dtype, frame.type_of(wanted).dtype
    if given.dtype == wanted.dtype:
        return frame.read(source)
    loses_bits = start is DType.INT64 and not (end.is_integer and end.bits <= 32)
    if loses_bits or (start.is_float and not end.is_float) or (end.is_float and end.bits < 16):
        raise frame.breach(
            ProgramRule.OPERATOR, f"TOSA does not cast {given} to {wanted} as it does"
        )
    x = frame.read(source) if start.is_float else _as_int32(frame, source)
    return frame.builder.cast(frame.builder.cast(x, DType.FP32) if end.is_float else x, end)


def _copy(frame: Frame, arguments: Sequence[int]) -> Tensor:
    return _converted(frame, arguments[0], arguments[-1])


def _copy_into(frame: Frame, arguments: Sequence[int]) -> Tensor:
    shapes = [frame.tensor(number).shape for number in arguments[:2]]
    if shapes[0] != shapes[1]:
        raise frame.breach(ProgramRule.OPERATOR, "it broadcasts")
    return _converted(frame, arguments[1], arguments[0])


def _view(frame: Frame, arguments: Sequence[int]) -> Tensor:
    given, wanted = frame.tensor(arguments[0]), frame.tensor(arguments[-1])
    x, declared = frame.read(arguments[0]), frame.type_of(wanted)
    if not x.type.is_static or x.type.size != declared.size:
        raise frame.breach(ProgramRule.OPERATOR, f"{given} cannot be viewed as {wanted}")
    return frame.builder.reshape(x, declared.shape)


def _permute(frame: Frame, arguments: Sequence[int]) -> Tensor:
    x = frame.read(arguments[0])
    listed = [frame.value(number, int) for number in frame.value(arguments[1], tuple)]
    axes = [axis + x.type.rank * (axis < 0) for axis in listed]
    if sorted(axes) != list(range(x.type.rank)):
        raise frame.breach(ProgramRule.ARGUMENTS, f"{listed} is no order of {x.type.rank} axes")
    return frame.builder.transpose(x, axes)


_COPY_IN_PLACE = "aten::copy_"
_COPIES = (
    *(f"aten::{name}.out" for name in ("clone", "alias_copy", "detach_copy", "_to_copy")),
    *(f"dim_order_ops::{name}.out" for name in ("_to_dim_order_copy", "_clone_dim_order")),
    *("aten::lift_fresh_copy.out", MOVE),
)
_VIEWS = (
    *("executorch_prim::et_view.default", "aten::view_copy.out", "aten::unsqueeze_copy.out"),
    *("aten::squeeze_copy.dim_out", "aten::squeeze_copy.dims_out"),
)
_PER_TENSOR = (
    "quantized_decomposed::{}.out",
    "quantized_decomposed::{}.Tensor_out",
    "cortex_m::{}.out",
)
QUANTIZERS = tuple(each.format("quantize_per_tensor") for each in _PER_TENSOR)
DEQUANTIZERS = tuple(each.format("dequantize_per_tensor") for each in _PER_TENSOR)

KERNELS = {
    **dict.fromkeys(QUANTIZERS, PortableKernel(_quantize, 7)),
    **dict.fromkeys(DEQUANTIZERS, PortableKernel(_dequantize, 7)),
    "quantized_decomposed::quantize_per_channel.out": PortableKernel(
        lambda frame, arguments: _quantize(frame, arguments, per_channel=True), 8
    ),
    "quantized_decomposed::dequantize_per_channel.out": PortableKernel(
        lambda frame, arguments: _dequantize(frame, arguments, per_channel=True), 8
    ),
    **dict.fromkeys(_COPIES, PortableKernel(_copy, 2)),
    **dict.fromkeys((_COPY_IN_PLACE, "aten::copy.out"), PortableKernel(_copy_into, 3, source=1)),
    **dict.fromkeys(_VIEWS, PortableKernel(_view, 3, keeps_shape=False)),
    "aten::permute_copy.out": PortableKernel(_permute, 3, keeps_shape=False),
}
