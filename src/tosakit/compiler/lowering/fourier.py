"""FFT2D and RFFT2D, as one pass along the width and one along the height."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosakit.compiler.expr import Expr
from tosakit.compiler.lowering.context import Lowering, NodeContext, TensorExpr
from tosakit.compiler.steps import Accumulation, Launch, Step, access
from tosakit.compiler.views import View
from tosakit.kernels.fourier import FourierKernel
from tosakit.kernels.indexing import floor_power_of_two
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import F32, F64, I32


@dataclass(frozen=True)
class FourierPass(Accumulation):
    """Transforms the last axis of the parts. The output has an axis for them in front."""

    parts: tuple[View, ...]
    is_inverse: bool

    def reads(self) -> Iterator[View]:
        yield from self.parts

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        lines, length = math.prod(self.parts[0].shape[:2]), int(self.parts[0].shape[2])
        widest = target.vector_bits // F64.bits
        kernel = FourierKernel(
            lines,
            length,
            int(output.shape[-1]),
            widest if lines >= widest else floor_power_of_two(int(lines)),
            tuple(access(part, ([0, 1], [2])) for part in self.parts),
            access(output, ([0], [1, 2], [3])),
        )
        places = np.arange(length, dtype=np.int32).reshape([2] * (length.bit_length() - 1)).T
        angles = (2 if self.is_inverse else -2) * np.pi * np.arange(length // 2 or 1) / length
        twiddles = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        tables = View.constant(places.ravel(), I32), View.constant(twiddles, F64)
        yield Launch(kernel, [*self.parts, *tables], output)


def _transform(context: NodeContext) -> TensorExpr:
    parts = [context.view(index) for index in range(len(context.op.inputs))]
    is_inverse, steps = bool(context.op.attr("inverse")), context.steps
    has_height = context.shape[1] != 1
    for axes, type in (((0, 1, 2), F64), ((0, 2, 1), F32)) if has_height else (((0, 1, 2), F32),):
        output = View.new(type, (2, *context.shape))
        each_pass = FourierPass(tuple(part.permute(axes) for part in parts), is_inverse)
        turned = output.permute((0, *(axis + 1 for axis in axes)))
        steps.steps.append(Step(each_pass, Expr("total", type), turned, steps.nodes))
        parts = [output.along(0, part, 1).reshape(context.shape) for part in (0, 1)]
    return TensorExpr.stored(output)


LOWERINGS: dict[str, Lowering] = {"FFT2D": _transform, "RFFT2D": _transform}
