"""Dense dot products of int8 or bf16 on a target's matrix unit, where they are large enough."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tosakit.compiler import packing, tiling
from tosakit.compiler.dot_products import Contraction
from tosakit.compiler.expr import Expr
from tosakit.compiler.steps import Launch
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed
from tosakit.kernels.contraction import Panels
from tosakit.kernels.indexing import even_block, merge
from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.matrix_unit import MatrixUnitKernel
from tosakit.kernels.types import I8, I16
from tosakit.kernels.window import InputWindow
from tosakit.numerics.dtypes import DType

_OPERANDS = {
    (DType.INT8, DType.INT8): I8,
    (DType.INT8, DType.INT4): I8,
    (DType.BF16, DType.BF16): I16,
}
"""By the types of the input and the weights."""
_BLOCK_OUTPUTS = 256
_LEAST_USE = 1 / 8
"""Of an instruction's rows and depth. Vector registers are about that much slower."""


def on_matrix_unit(
    plain: Contraction, dtypes: tuple[DType, DType], target: CpuTarget
) -> Contraction:
    """The same sum, of factors of `dtypes`, on the matrix unit if it suits that."""
    dot = next((x for x in target.matrix_dots if x.operand == _OPERANDS.get(dtypes)), None)
    weights, source = plain.weights.view, plain.input.view
    if dot is None or weights.buffer.data is None or not is_fixed(*source.shape, *source.strides):
        return plain
    # An input whose zero point only a run gives has become int16.
    are_bytes = dot.operand == source.buffer.type == I8 and I8.holds(*plain.weights.limits)
    if weights.shape[0] > 1 or (dot.operand == I8 and not are_bytes):
        return plain
    product = MatrixUnitProduct(plain.input, plain.weights, plain.axes, plain.bound, dot)
    _, panels, rows = product.layout(target)
    # A run's padding has weights of zero, but a float that lies there may be NaN.
    is_exact = dot.operand == I8 or panels.groups * panels.group == panels.run_length
    is_used = rows * panels.step >= _LEAST_USE * dot.rows * dot.groups
    return product if is_exact and is_used else plain


@dataclass(frozen=True)
class MatrixUnitProduct(Contraction):
    dot: Dot

    def layout(self, target: CpuTarget) -> tuple[InputWindow, Panels, int]:
        """The window in blocks, the weights' panels, and the rows of one instruction."""
        dot, whole = self.dot, self._window(self.dot.operand).flattened()
        window = tiling.block_for_contraction(whole, dot.rows, _BLOCK_OUTPUTS, 0, target)
        width = min(2 * dot.columns, self.weights.view.shape[1])
        panels = self._panels(window, width, dot)
        step = even_block(panels.groups, dot.groups)
        walk = merge(window.output_walk)
        rows = even_block(walk[-1][0], dot.rows) if walk else 1
        return window, replace(panels, step=step), rows

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        dot, weights = self.dot, self.weights.view
        window, panels, rows = self.layout(target)
        if dot.operand == I8:
            body, starts = self._starts(body, dot, self._weight_sums())
        else:
            upper_halves = (weights.array().view(np.int32) >> 16).astype(np.int16)
            weights, starts = View.constant(upper_halves, I16), np.zeros(panels.columns, np.int32)
        packed, _ = packing.pack(weights, self.weights.zero_point, panels, target)
        epilogue, views = self._epilogue(body, dot, output)
        reads = [self._staging_values(dot), packed, packing.by_panel(starts, panels), *views]
        kernel = MatrixUnitKernel(window, panels, dot, rows, epilogue)
        yield Launch(kernel, [self.input.view, *reads], output)
