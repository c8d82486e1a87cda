"""The accumulation of float products whose constant weights stay as narrow as they are stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.compiler.expr import Expr
from tosakit.compiler.steps import Accumulation, Launch, freeze, freeze_epilogue
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed
from tosakit.kernels.indexing import even_block, round_up
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.narrow_product import CodeLayout, NarrowProductKernel
from tosakit.kernels.types import F32

_LEAST_LANES = 4
_TASK_TILES = 16
_TASK_COLUMNS = 64


class NarrowMatrix(NamedTuple):
    """Weights as a function of codes."""

    codes: View
    """[column, depth]. Its strides count codes, of which a byte may hold several."""
    bits: int
    weight: Expr
    """An fp32, from a `total` that is the code, and views of [column, block]."""
    block: int

    @property
    def is_deep(self) -> bool:
        return self.codes.strides[1] == 1

    @property
    def suits_vectors(self) -> bool:
        """Whether neighbouring codes fill lanes that start on a byte."""
        if self.is_deep:
            return self.block % _LEAST_LANES == self.codes.strides[0] * self.bits % 8 == 0
        return self.codes.strides[0] == 1 and self.bits >= 8


@dataclass(frozen=True)
class NarrowProduct(Accumulation):
    """[row, depth] of fp32, with neighbours along the depth, by a matrix."""

    left: View
    right: NarrowMatrix

    @property
    def macs(self) -> int:
        return self.left.shape[0] * self.right.codes.size

    def reads(self) -> Iterator[View]:
        yield from (self.left, self.right.codes, *self.right.weight.views())

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        rows, right = self.left.shape[0], self.right
        most_rows = 6 if target.registers > 16 else 4
        task_rows = even_block(rows, most_rows * _TASK_TILES)
        tile_rows = even_block(task_rows, most_rows) if is_fixed(rows) else most_rows
        stages = not is_fixed(rows) or rows > tile_rows
        layout = self._layout(tile_rows, stages, target)
        weight, parameters = freeze(right.weight, ([1], [0], [])[: 2 + right.is_deep])
        *row_axes, column_axis = range(len(output.shape))
        epilogue, views = freeze_epilogue(body, output, (row_axes, [column_axis]))
        task_columns = min(round_up(_TASK_COLUMNS, layout.width), layout.columns)
        kernel = NarrowProductKernel(
            rows,
            self.left.strides[0],
            layout,
            weight,
            tile_rows,
            task_rows,
            task_columns,
            stages,
            epilogue,
        )
        buffer = right.codes.buffer
        codes = View(buffer, (), (), right.codes.offset * right.bits // buffer.type.bits)
        yield Launch(kernel, [self.left, codes, *parameters, *views], output)

    def _layout(self, tile_rows: int, stages: bool, target: CpuTarget) -> CodeLayout:
        right = self.right
        columns, depth = right.codes.shape
        # Registers hold the totals, the panel's weights, and what widening them takes.
        most = max((target.registers - (1 if stages else 4)) // (tile_rows + 1), 1)
        if right.is_deep:
            lanes, pitch = math.gcd(right.block, target.lanes), right.codes.strides[0]
            # With nothing to widen and one row, it is quickest to read memory in its own order.
            is_streamed = tile_rows == 1 and right.bits == F32.bits
            vectors = 1 if is_streamed else min(most, columns, target.registers // 4)
        else:
            lanes, pitch = min(target.lanes, 1 << columns.bit_length() - 1), right.codes.strides[1]
            vectors = even_block(columns // lanes, most)
        facts = right.bits, columns, depth, right.block, right.is_deep
        return CodeLayout(*facts, pitch, lanes, vectors)
