"""The kernel for matrix products whose right side is read where it lies, without a packed copy."""

import math
from dataclasses import dataclass

from tosakit.ir.extents import is_fixed
from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, cover, round_up, unravel
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Access, Pointer
from tosakit.kernels.transpose import transposed

_LINE_BYTES = 64
_SQUARE_LANES = 8
_ROWS_AHEAD = 8
"""How far down a panel that is not staged its memory is asked for."""


@dataclass(frozen=True)
class MatMulKernel(Kernel):
    """Multiplies `tile_rows` rows by a panel of `width` columns at a time, in order of depth.

    Operands: the left side, whose indices are (matrix, row, depth); the right, with (matrix, depth,
    column); then the epilogue's, with (matrix, row, column). Any size may be an extent.
    """

    matrices: int
    rows: int
    depth: int
    columns: int
    left: Access
    right: Access
    tile_rows: int
    width: int
    task_rows: int
    stages: bool
    """Whether a task copies its panel to scratch memory. If not, columns must be neighbours."""
    prefetches: bool
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int, int]:
        return self.matrices, blocks(self.columns, self.width), blocks(self.rows, self.task_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        fetching = 8 if self.prefetches else 1  # in the time that a multiplication takes
        return self.width * (self.task_rows + fetching) * (self.depth + self.epilogue.formula.cost)

    @property
    def _staged_size(self) -> int:
        return self.depth * self._pitch if self.stages else 0

    @property
    def _pitch(self) -> int:
        return round_up(self.width, _SQUARE_LANES)

    @property
    def scratch_bytes(self) -> int:
        totals = (self.task_rows + self.tile_rows) * self.width
        return (self._staged_size + totals) * self.left.element.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        element = self.left.element
        left, right = call.operand(element), call.operand(element)
        epilogue = BoundEpilogue(call, self.epilogue)
        matrix, across, down = unravel(call.task, self._task_counts)
        top = block_start(code, down, self.task_rows, self.rows)
        first, count = self._panel_columns(code, across)
        source = right + self.right.offset((matrix, 0, first))
        staged = call.scratch.cast(element)
        totals = staged + self._staged_size

        if self.stages:  # the tasks of one panel follow each other, so it may be there already
            each = self._task_counts[2]
            with code.when(code.compare("ne", call.previous // each, call.task // each)):
                self._stage(code, source, staged, count)

        def multiply(tile: Index, height: int) -> None:
            start = tile * self.tile_rows
            rows = [top + code.minimum(start + at, self.task_rows + -1) for at in range(height)]
            inputs = [left + self.left.offset((matrix, row, 0)) for row in rows]
            self._multiply(code, inputs, source, staged, tile, totals + start * self.width)

        # Rows past the end repeat the last one. A lower tile at the end keeps those few.
        lower = self.tile_rows // 2
        whole = (self.task_rows + (self.tile_rows - lower - 1)) // self.tile_rows
        for tile in code.range(whole):
            multiply(tile, self.tile_rows)
        for _ in code.range(blocks(self.task_rows, self.tile_rows) - whole if lower else 0):
            multiply(whole, lower)

        for start, lanes in cover(code, count, code.target.lanes * (1 + is_fixed(count))):
            for row in code.range(self.task_rows):
                total = (totals + row * self.width + start).load(lanes)
                epilogue.store((matrix, top + row, first + start), lanes, total)

    def _panel_columns(self, code: Code, panel: Index) -> tuple[Index, Index]:
        """The first column of a panel, and how many it has."""
        if is_fixed(self.columns):
            count = min(self.width, self.columns)
            return block_start(code, panel, count, self.columns), count
        return panel * self.width, code.minimum(self.columns - panel * self.width, self.width)

    def _stage(self, code: Code, source: Pointer, staged: Pointer, count: Index) -> None:
        if self.right.step in (0, 1):
            for depth in code.range(self.depth):
                line = source + self.right.offset((0, depth, 0))
                for start, lanes in cover(code, count, code.target.lanes, unroll=4):
                    vector = (line + start * self.right.step).load(lanes, self.right.step)
                    (staged + depth * self._pitch + start).store(vector.splat(lanes))
            return
        is_deep = self.right.offset((0, 1, 0)) == 1
        for square in code.range(blocks(count, _SQUARE_LANES)):  # type: ignore[arg-type]
            start = square * _SQUARE_LANES
            columns = (code.minimum(start + at, count + -1) for at in range(_SQUARE_LANES))
            lines = [source + column * self.right.step for column in columns]
            for depth, lanes in cover(code, self.depth, _SQUARE_LANES if is_deep else 1):
                parts = [(line + self.right.offset((0, depth, 0))).load(lanes) for line in lines]
                for at, vector in enumerate(_turned(code, parts)):
                    (staged + (depth + at) * self._pitch + start).store(vector)

    def _multiply(
        self,
        code: Code,
        inputs: list[Pointer],
        source: Pointer,
        staged: Pointer,
        tile: Index,
        results: Pointer,
    ) -> None:
        lanes = code.target.vector_bits // source.element.bits
        starts = range(0, self.width, lanes)
        zero = code.constant(source.element.times(lanes), 0)
        totals = [[Variable(zero) for _ in starts] for _ in inputs]
        for depth in code.count_up(self.depth):
            line = source + self.right.offset((0, depth, 0))
            if self.prefetches:
                self._prefetch(source, tile, depth)
            line = staged + depth * self._pitch if self.stages else line
            weights = [(line + start).load(lanes) for start in starts]
            for pointer, row in zip(inputs, totals, strict=True):
                value = (pointer + self.left.offset((0, 0, depth))).load()
                for total, weight in zip(row, weights, strict=True):
                    if weight.type.is_float:
                        total.value = code.lanewise("fmuladd", value, weight, total.value)
                    else:
                        total.value += value * weight
        for at, row in enumerate(totals):
            for start, total in zip(starts, row, strict=True):
                (results + (at * self.width + start)).store(total.value)

    def _prefetch(self, source: Pointer, tile: Index, depth: Index) -> None:
        """Ask for rows further down, or else for this tile's share of the next panel."""
        line = _LINE_BYTES // source.element.bytes
        if not self.stages:
            ahead = source + self.right.offset((0, depth + _ROWS_AHEAD, 0))
            for start in range(0, self.width, line):
                (ahead + start).prefetch()
            return
        following, share = source + self.width * self.right.step, tile % blocks(self.width, line)
        if self.right.step == 1:
            (following + self.right.offset((0, depth, 0)) + share * line).prefetch()
        else:
            (following + (share * self.depth + depth) * line).prefetch()


def _turned(code: Code, columns: list[KernelValue]) -> list[KernelValue]:
    """The rows of a few columns."""
    lanes = columns[0].type.lanes
    if lanes == len(columns):
        return transposed(columns)
    return [code.vector([column.part(at, 1) for column in columns]) for at in range(lanes)]
