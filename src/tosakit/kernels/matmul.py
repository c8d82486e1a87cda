"""The kernel for matrix products whose right side is read where it lies, without a packed copy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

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
"""Steps of depth from one request for the next piece to another."""
ROWS_AHEAD = 8
"""How far down a panel that is not staged its memory is asked for, unless by the next piece."""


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
    task_panels: int
    piece_depth: int
    """A task takes this much of each of its panels before it goes deeper. All, of an extent."""
    stages: bool
    """Whether a task copies each piece to scratch memory. If not, columns must be neighbours."""
    prefetches: bool
    epilogue: Epilogue

    @property
    def panels(self) -> int:
        return blocks(self.columns, self.width)

    @property
    def task_counts(self) -> tuple[int, int, int]:
        spans = blocks(self.panels, self.task_panels)
        return self.matrices, spans, blocks(self.rows, self.task_rows)

    @property
    def piece_counts(self) -> tuple[int, int]:
        levels = blocks(self.depth, self.piece_depth) if is_fixed(self.depth) else 1
        return levels, self.task_panels

    @property
    def tiles(self) -> int:
        return blocks(self.task_rows, self.tile_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self.task_counts)

    @property
    def task_work(self) -> int:
        fetching = 8 if self.prefetches else 1  # in the time that a multiplication takes
        totals = self.task_panels * self.width * (self.task_rows + fetching)
        return totals * (self.depth + self.epilogue.formula.cost)

    @property
    def staged_size(self) -> int:
        return self.piece_depth * self.width if self.stages else 0

    @property
    def panel_totals(self) -> int:
        return (self.task_rows + self.tile_rows) * self.width

    @property
    def scratch_bytes(self) -> int:
        return (self.staged_size + self.task_panels * self.panel_totals) * self.left.element.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        _MatMulTask(self, call).emit()


class _Piece(NamedTuple):
    """Part of a panel of the right side."""

    source: Pointer
    top: Index
    """Its first index of depth."""
    depth: Index
    first: Index
    """Its first column."""
    columns: Index


class _MatMulTask:
    """Some panels by `task_rows` rows. The totals wait in scratch memory for the epilogue."""

    def __init__(self, kernel: MatMulKernel, call: KernelCall) -> None:
        code, element = call.code, kernel.left.element
        self._kernel, self._call, self._code = kernel, call, code
        self._lanes = code.target.vector_bits // element.bits
        self._left, self._right = call.operand(element), call.operand(element)
        self._epilogue = BoundEpilogue(call, kernel.epilogue)
        self._matrix, _, down = unravel(call.task, kernel.task_counts)
        self._top = block_start(code, down, kernel.task_rows, kernel.rows)
        self._staged = call.scratch.cast(element)

    def emit(self) -> None:
        kernel, code = self._kernel, self._code
        pieces = math.prod(kernel.piece_counts)
        for number in code.range(pieces):
            place = self._call.task * pieces + number
            self._piece, self._following = self._piece_at(place), self._piece_at(place + 1)
            panel = unravel(number, kernel.piece_counts)[1]
            self._totals = self._staged + kernel.staged_size + panel * kernel.panel_totals
            self._add_piece()
            with code.when(code.compare("sle", kernel.depth, self._piece.top + kernel.piece_depth)):
                self._finish_panel()

    def _piece_at(self, place: Index) -> _Piece:
        """Pieces are numbered through all the tasks."""
        kernel, code = self._kernel, self._code
        width, columns = kernel.width, kernel.columns
        matrix, span, _, level, panel = unravel(place, (*kernel.task_counts, *kernel.piece_counts))
        panel = panel + block_start(code, span, kernel.task_panels, kernel.panels)
        if is_fixed(columns):
            count: Index = min(width, columns)
            first = block_start(code, panel, min(width, columns), columns)
        else:
            first, count = panel * width, code.minimum(columns - panel * width, width)
        top = level * kernel.piece_depth
        depth = code.minimum(kernel.depth - top, kernel.piece_depth)
        source = self._right + kernel.right.offset((matrix, top, first))
        return _Piece(source, top, depth, first, count)

    def _add_piece(self) -> None:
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

    def _finish_panel(self) -> None:
        kernel, code, piece = self._kernel, self._code, self._piece
        widest = code.target.lanes * (2 if is_fixed(piece.columns) else 1)
        for start, lanes in cover(code, piece.columns, widest):
            for row in code.range(kernel.task_rows):
                total = (self._totals + row * kernel.width + start).load(lanes)
                position = self._matrix, self._top + row, piece.first + start
                self._epilogue.store(position, lanes, total)

    def _stage_if_new(self) -> Index:
        """Stage the piece unless the task before had the same. Gives how many tiles that did."""
        kernel, call = self._kernel, self._call
        each = kernel.task_counts[2] if kernel.piece_counts == (1, 1) else 1
        is_new = self._code.compare("ne", call.previous // each, call.task // each)
        in_passing = kernel.right.step == 1 and self._piece.columns == kernel.width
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
        for depth in self._code.range(self._piece.depth):
            for start, lanes in cover(self._code, self._piece.columns, self._lanes, unroll=4):
                vector = (self._piece.source + self._depth_offset(depth) + start * step).load(
                    lanes, step
                )
                (self._staged + depth * kernel.width + start).store(vector.splat(lanes))

    def _stage_by_squares(self) -> None:
        """Columns past the end repeat the last one."""
        kernel, code, side = self._kernel, self._code, self._lanes
        for square in code.range((self._piece.columns + (side - 1)) // side):
            columns = (
                code.minimum(square * side + at, self._piece.columns + -1) for at in range(side)
            )
            starts = [self._piece.source + column * kernel.right.step for column in columns]
            for depth, lanes in cover(
                code, self._piece.depth, side if self._depth_offset(1) == 1 else 1
            ):
                parts = [(start + self._depth_offset(depth)).load(lanes) for start in starts]
                for at, vector in enumerate(_turned(code, parts)):
                    (self._staged + (depth + at) * kernel.width + square * side).store(vector)

    def _depth_offset(self, depth: Index) -> Index:
        return self._kernel.right.offset((0, depth, 0))

    def _vectors(self, line: Pointer) -> list[KernelValue]:
        return [(line + at).load(self._lanes) for at in range(0, self._kernel.width, self._lanes)]

    def _source_line(self, depth: Index) -> list[KernelValue]:
        return self._vectors(self._piece.source + self._depth_offset(depth))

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
        inputs = [
            self._left + kernel.left.offset((self._matrix, self._top + x, self._piece.top))
            for x in rows
        ]
        zero = code.constant(kernel.left.element.times(self._lanes), 0)
        totals = [[Variable(zero) for _ in range(kernel.width // self._lanes)] for _ in inputs]
        lines = [self._totals + (first + at) * kernel.width for at in range(height)]
        if kernel.piece_counts[0] != 1:
            with code.when(code.compare("slt", 0, self._piece.top)):
                for line, row in zip(lines, totals, strict=True):
                    for total, vector in zip(row, self._vectors(line), strict=True):
                        total.value = vector
        for depth in self._depths(tile):
            weights = read(depth)
            for pointer, row in zip(inputs, totals, strict=True):
                value = (pointer + kernel.left.offset((0, 0, depth))).load()
                for total, weight in zip(row, weights, strict=True):
                    if weight.type.is_float:
                        total.value = code.lanewise("fmuladd", value, weight, total.value)
                    else:
                        total.value += value * weight
        for line, row in zip(lines, totals, strict=True):
            self._store([total.value for total in row], line)

    def _depths(self, tile: Index) -> Iterator[Index]:
        """Each index of depth. Meanwhile it asks for memory that will be needed later."""
        kernel, code = self._kernel, self._code
        if not (kernel.prefetches and kernel.stages):
            below = self._piece.source + self._depth_offset(ROWS_AHEAD)
            looks_down = kernel.piece_counts == (1, 1) or kernel.tile_rows == 1
            ahead = below if looks_down else self._following.source
            for depth in code.count_up(self._piece.depth):
                if kernel.prefetches:
                    self._prefetch(ahead + self._depth_offset(depth))
                yield depth
            return
        # All the tiles share out the next piece, so that memory is busy all the time.
        following, pitch, tiles = self._following.source, self._depth_offset(1), kernel.tiles
        if kernel.right.step != 1:  # a whole panel, which is best fetched in the order of memory
            following, pitch = self._piece.source + kernel.width * kernel.right.step, kernel.width
        rounds = (self._piece.depth + (_ROUND - 1)) // _ROUND
        for turn in code.count_up(rounds):
            first = (tile * rounds + turn) * _ROUND // tiles
            for line in code.count_up(blocks(_ROUND, tiles)):
                self._prefetch(following + (first + line) * pitch)
            for step in code.count_up(code.minimum(self._piece.depth - turn * _ROUND, _ROUND)):
                yield turn * _ROUND + step

    def _prefetch(self, line: Pointer) -> None:
        """Weights within a model's file need not start on a cache line, and then touch one more."""
        width = self._kernel.width
        for start in (*range(0, width, _LINE_BYTES // line.element.bytes), width - 1):
            (line + start).prefetch()


def _turned(code: Code, columns: list[KernelValue]) -> list[KernelValue]:
    """The rows of a few columns."""
    lanes = columns[0].type.lanes
    if lanes == len(columns):
        return transposed(columns)
    return [code.vector([column.part(at, 1) for column in columns]) for at in range(lanes)]
