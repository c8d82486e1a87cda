"""The kernel for matrix products whose right side is read where it lies, without a packed copy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tosakit.ir.extents import is_fixed
from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, cover, unravel
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Access, Pointer
from tosakit.kernels.transpose import transposed
from tosakit.kernels.types import I64

_LINE_BYTES = 64
_ROUND = 8
"""Steps of depth from one request for the next panel to another."""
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
    def task_counts(self) -> tuple[int, int, int]:
        return self.matrices, blocks(self.columns, self.width), blocks(self.rows, self.task_rows)

    @property
    def tiles(self) -> int:
        return blocks(self.task_rows, self.tile_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self.task_counts)

    @property
    def task_work(self) -> int:
        fetching = 8 if self.prefetches else 1  # in the time that a multiplication takes
        return self.width * (self.task_rows + fetching) * (self.depth + self.epilogue.formula.cost)

    @property
    def staged_size(self) -> int:
        return self.depth * self.width if self.stages else 0

    @property
    def scratch_bytes(self) -> int:
        totals = (self.task_rows + self.tile_rows) * self.width
        return (self.staged_size + totals) * self.left.element.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        _Task(self, call).emit()


class _Task:
    """One panel by `task_rows` rows. The totals wait in scratch memory for the epilogue."""

    def __init__(self, kernel: MatMulKernel, call: KernelCall) -> None:
        code, element = call.code, kernel.left.element
        self._kernel, self._call, self._code = kernel, call, code
        self._lanes = code.target.vector_bits // element.bits
        self._left, right = call.operand(element), call.operand(element)
        self._epilogue = BoundEpilogue(call, kernel.epilogue)
        self._matrix, panel, self._down = unravel(call.task, kernel.task_counts)
        self._top = block_start(code, self._down, kernel.task_rows, kernel.rows)
        self._first, self._count = self._columns_of(panel)
        self._source = right + kernel.right.offset((self._matrix, 0, self._first))
        self._staged = call.scratch.cast(element)
        self._totals = self._staged + kernel.staged_size

    def _columns_of(self, panel: Index) -> tuple[Index, Index]:
        """The first column of a panel, and how many it has."""
        width, columns = self._kernel.width, self._kernel.columns
        if is_fixed(columns):
            return block_start(self._code, panel, min(width, columns), columns), min(width, columns)
        return panel * width, self._code.minimum(columns - panel * width, width)

    def emit(self) -> None:
        kernel, code = self._kernel, self._code
        done = self._stage_if_new() if kernel.stages else 0
        read = self._staged_line if kernel.stages else self._source_line
        # Rows past the end repeat the last one. A lower tile at the end keeps those few.
        height, lower = kernel.tile_rows, kernel.tile_rows // 2
        whole = code.maximum((kernel.task_rows + (height - lower - 1)) // height, done)
        for tile in code.range(whole - done):
            self._multiply(tile + done, height, read)
        for _ in code.range(kernel.tiles - whole if lower else 0):
            self._multiply(whole, lower, read)
        widest = code.target.lanes * (2 if is_fixed(self._count) else 1)
        for start, lanes in cover(code, self._count, widest):
            for row in code.range(kernel.task_rows):
                total = (self._totals + row * kernel.width + start).load(lanes)
                position = self._matrix, self._top + row, self._first + start
                self._epilogue.store(position, lanes, total)

    def _stage_if_new(self) -> Index:
        """Stage the panel unless the task before had the same. Gives how many tiles that did."""
        kernel, call, each = self._kernel, self._call, self._kernel.task_counts[2]
        is_new = self._code.compare("ne", call.previous // each, call.task // each)
        in_passing = kernel.right.step == 1 and self._count == kernel.width
        with self._code.when(is_new):
            if in_passing:
                self._multiply(0, kernel.tile_rows, self._copied_line)
            elif kernel.right.step in (0, 1):
                self._stage_by_lines()
            else:
                self._stage_by_squares()
        return is_new.to(I64) if in_passing else 0

    def _stage_by_lines(self) -> None:
        kernel, step = self._kernel, self._kernel.right.step
        for depth in self._code.range(kernel.depth):
            for start, lanes in cover(self._code, self._count, self._lanes, unroll=4):
                vector = (self._source + self._depth_offset(depth) + start * step).load(lanes, step)
                (self._staged + depth * kernel.width + start).store(vector.splat(lanes))

    def _stage_by_squares(self) -> None:
        """Columns past the end repeat the last one."""
        kernel, code, side = self._kernel, self._code, self._lanes
        for square in code.range((self._count + (side - 1)) // side):
            columns = (code.minimum(square * side + at, self._count + -1) for at in range(side))
            starts = [self._source + column * kernel.right.step for column in columns]
            for depth, lanes in cover(
                code, kernel.depth, side if self._depth_offset(1) == 1 else 1
            ):
                parts = [(start + self._depth_offset(depth)).load(lanes) for start in starts]
                for at, vector in enumerate(_turned(code, parts)):
                    (self._staged + (depth + at) * kernel.width + square * side).store(vector)

    def _depth_offset(self, depth: Index) -> Index:
        return self._kernel.right.offset((0, depth, 0))

    def _vectors(self, line: Pointer) -> list[KernelValue]:
        return [(line + at).load(self._lanes) for at in range(0, self._kernel.width, self._lanes)]

    def _source_line(self, depth: Index) -> list[KernelValue]:
        return self._vectors(self._source + self._depth_offset(depth))

    def _staged_line(self, depth: Index) -> list[KernelValue]:
        return self._vectors(self._staged + depth * self._kernel.width)

    def _copied_line(self, depth: Index) -> list[KernelValue]:
        vectors = self._source_line(depth)
        self._store(vectors, self._staged + depth * self._kernel.width)
        return vectors

    def _store(self, vectors: list[KernelValue], line: Pointer) -> None:
        for at, vector in enumerate(vectors):
            (line + at * self._lanes).store(vector)

    def _multiply(
        self, tile: Index, height: int, read: Callable[[Index], list[KernelValue]]
    ) -> None:
        kernel, code, first = self._kernel, self._code, tile * self._kernel.tile_rows
        rows = (code.minimum(first + at, kernel.task_rows + -1) for at in range(height))
        inputs = [self._left + kernel.left.offset((self._matrix, self._top + x, 0)) for x in rows]
        zero = code.constant(kernel.left.element.times(self._lanes), 0)
        totals = [[Variable(zero) for _ in range(kernel.width // self._lanes)] for _ in inputs]
        for depth in self._depths(tile):
            weights = read(depth)
            for pointer, row in zip(inputs, totals, strict=True):
                value = (pointer + kernel.left.offset((0, 0, depth))).load()
                for total, weight in zip(row, weights, strict=True):
                    if weight.type.is_float:
                        total.value = code.lanewise("fmuladd", value, weight, total.value)
                    else:
                        total.value += value * weight
        for at, row in enumerate(totals):
            self._store([total.value for total in row], self._totals + (first + at) * kernel.width)

    def _depths(self, tile: Index) -> Iterator[Index]:
        """Each index of depth. Meanwhile it asks for memory that will be needed later."""
        kernel, code = self._kernel, self._code
        if not (kernel.prefetches and kernel.stages):
            for depth in code.count_up(kernel.depth):
                if kernel.prefetches:
                    self._prefetch(self._source + self._depth_offset(depth + _ROWS_AHEAD))
                yield depth
            return
        # All the tiles of a panel share out the next one, so that memory is busy all the time.
        following = self._source + kernel.width * kernel.right.step
        pitch = self._depth_offset(1) if kernel.right.step == 1 else kernel.width
        tiles, rounds = kernel.task_counts[2] * kernel.tiles, blocks(kernel.depth, _ROUND)
        for turn in code.count_up(rounds):
            first = ((self._down * kernel.tiles + tile) * rounds + turn) * _ROUND // tiles
            for line in code.count_up(blocks(_ROUND, tiles)):
                self._prefetch(following + (first + line) * pitch)
            for step in code.count_up(code.minimum(kernel.depth - turn * _ROUND, _ROUND)):
                yield turn * _ROUND + step

    def _prefetch(self, line: Pointer) -> None:
        for start in range(0, self._kernel.width, _LINE_BYTES // line.element.bytes):
            (line + start).prefetch()


def _turned(code: Code, columns: list[KernelValue]) -> list[KernelValue]:
    """The rows of a few columns."""
    lanes = columns[0].type.lanes
    if lanes == len(columns):
        return transposed(columns)
    return [code.vector([column.part(at, 1) for column in columns]) for at in range(lanes)]
