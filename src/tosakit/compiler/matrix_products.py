"""The accumulation of matrix products that need no packed copy of their right side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.compiler.expr import Expr, load
from tosakit.compiler.narrow_products import NarrowMatrix, NarrowProduct
from tosakit.compiler.reductions import Reduction
from tosakit.compiler.steps import Accumulation, Launch, access, freeze_epilogue
from tosakit.compiler.views import ALIGNMENT, View, address_of
from tosakit.ir.extents import is_fixed, same, typical
from tosakit.kernels.indexing import blocks, even_block, round_up
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.matmul import ROWS_AHEAD, MatMulKernel
from tosakit.kernels.types import F32

_TILE_ROWS = 6
_TASK_TILES = 8
_PIECE_TILES = 16
"""More than `_TASK_TILES`, since a task cannot take over the pieces that another has staged."""
_STAGED_DEPTH, _UNSTAGED_DEPTH = 128, 16
_SWEPT_LANES, _BAND_COLUMNS = 16, 1024
_MOST_TASK_PANELS = 4
_FEWEST_TASKS = 6
_MOST_ROWS_UNSTAGED = 4
_PREFETCHED_BYTES = 1 << 16
_MOST_ROWS_PACKED = 64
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
        is_far = self.right.buffer.data is not None and self.right.buffer.bytes > _PREFETCHED_BYTES
        task_tiles, task_panels, piece_depth = _TASK_TILES, 1, depth
        in_pieces = is_far and has_adjacent_columns and is_fixed(depth, columns)
        if in_pieces and same(rows, 1) and not stages:
            # Memory is quickest in a few long streams, so a task sweeps along a band of columns.
            vectors = min(max(_SWEPT_LANES // lanes, 1), columns // lanes)
            bands = round_up(blocks(columns, _BAND_COLUMNS), 2)
            task_panels = blocks(blocks(columns, vectors * lanes), bands)
            piece_depth = min(depth, ROWS_AHEAD)
        elif in_pieces and tile_rows > 1:
            # The lines of a whole panel are a row apart, and would crowd a few sets of the cache.
            task_tiles, task_panels = _PIECE_TILES, _task_panels(blocks(columns, vectors * lanes))
            piece_depth = even_block(depth, _STAGED_DEPTH if stages else _UNSTAGED_DEPTH)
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
            even_block(rows, tile_rows * task_tiles),
            task_panels,
            piece_depth,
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


def gains_by_packing(rows: int, right: View) -> bool:
    """Whether static weights [matrix, depth, column] are much slower to read where they lie."""
    if right.buffer.data is None or rows == 1:
        return False
    if right.strides[2] != 1:  # a few rows need no panels turned, and many pay for that
        return _TILE_ROWS < rows <= _MOST_ROWS_PACKED
    return address_of(right.buffer.data) % ALIGNMENT != 0


def _task_panels(panels: int) -> int:
    """As many as leave enough tasks for the threads, and little for the last task to repeat."""
    most = min(max(panels // _FEWEST_TASKS, 1), _MOST_TASK_PANELS)
    return next(count for count in range(most, 0, -1) if -panels % count <= panels // 64)
