"""The accumulation of matrix products that need no packed copy of their right side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.compiler.expr import Expr, load
from tosakit.compiler.narrow_products import NarrowMatrix, NarrowProduct
from tosakit.compiler.reductions import Reduction
from tosakit.compiler.steps import Accumulation, Launch, access, freeze_epilogue
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed, same, typical
from tosakit.kernels.indexing import blocks, even_block
from tosakit.kernels.matmul import MatMulKernel
from tosakit.kernels.targets import CpuTarget
from tosakit.kernels.types import F32

_TILE_ROWS = 6
_TASK_TILES = 8
_MOST_ROWS_UNSTAGED = 4
_PREFETCHED_BYTES = 1 << 16
_BY_AXIS = ([0], [1], [2])


@dataclass(frozen=True)
class MatrixProduct(Accumulation):
    """[matrix, row, depth] by [matrix, depth, column], both of the type of the totals."""

    left: View
    right: View

    @property
    def macs(self) -> int:
        return math.prod(self.left.shape) * self.right.shape[2]

    def reads(self) -> Iterator[View]:
        yield from (self.left, self.right)

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        (matrices, rows, depth), columns = self.left.shape, self.right.shape[2]
        if streamed := self._as_streamed(target):
            yield from streamed.launches(body, output, target)
            return
        has_adjacent_columns = same(self.right.strides[2], 1)
        if same(rows, 1) and not has_adjacent_columns:
            yield from self._as_reduction().launches(body, output, target)
            return
        lanes = target.vector_bits // self.left.buffer.type.bits
        is_few = is_fixed(rows, columns) and rows <= _MOST_ROWS_UNSTAGED and columns >= lanes
        stages = not (is_few and has_adjacent_columns)
        tile_rows = min(typical(rows), _TILE_ROWS)
        # Registers hold the totals, one line of the panel, and an element of the left side.
        most = min((target.registers - 2) // (tile_rows + 1), 4 if stages else 16)
        if is_fixed(columns):
            vectors = even_block(
                blocks(columns, lanes), most if stages else min(most, columns // lanes)
            )
        else:
            vectors = min(most, 2)
        task_rows = tile_rows * _TASK_TILES
        is_far = self.right.buffer.data is not None and self.right.buffer.bytes > _PREFETCHED_BYTES
        epilogue, views = freeze_epilogue(body, output, _BY_AXIS)
        kernel = MatMulKernel(
            matrices,
            rows,
            depth,
            columns,
            access(self.left, _BY_AXIS),
            access(self.right, _BY_AXIS),
            tile_rows,
            vectors * lanes,
            even_block(rows, task_rows),
            stages,
            is_far,
            epilogue,
        )
        yield Launch(kernel, [self.left, self.right, *views], output)

    def _as_streamed(self, target: CpuTarget) -> NarrowProduct | None:
        """A few rows by weights whose columns each lie in one piece, and need not be turned."""
        (matrices, rows, depth), right = self.left.shape, self.right
        is_weights = right.buffer.data is not None and right.buffer.type == F32
        if not (is_weights and is_fixed(*self.left.shape, *right.shape, *right.strides)):
            return None
        is_deep = same(self.left.strides[2], 1) and right.strides[1] == 1
        if matrices > 1 or rows > _TILE_ROWS or not is_deep or depth % target.lanes:
            return None
        columns = right.reshape(right.shape[1:]).permute((1, 0))
        matrix = NarrowMatrix(columns, F32.bits, Expr("total", F32), depth)
        return NarrowProduct(self.left.reshape((rows, depth)), matrix)

    def _as_reduction(self) -> Reduction:
        """One row by columns that each lie in one piece, which are best read as they come."""
        (matrices, depth, columns), right = self.right.shape, self.right.permute((0, 2, 1))
        shape = matrices, 1, columns, depth
        left = self.left.reshape((matrices, 1, 1, depth)).broadcast(shape)
        # The product of integers is known to fit, and must not be widened.
        products = Expr("mul", left.buffer.type, load(left), load(right.reshape(shape)))
        return Reduction(products, (depth,), "add")
