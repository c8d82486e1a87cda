"""The kernel for an operand that lies across the output, as after a TRANSPOSE that must be made."""

import math
from dataclasses import dataclass

from tosakit.kernels.dsl import Code, KernelValue
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, even_block, unravel, widths
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Access

_TASK_SIDE = 64
"""A task's square uses whole cache lines on both sides, whatever the element."""


@dataclass(frozen=True)
class TransposeKernel(Kernel):
    """Turns squares of `lanes` in registers. Operands: the source, then the epilogue's.

    The indices are (matrix, row, column). The source is contiguous from row to row, and is the
    epilogue's total.
    """

    matrices: int
    rows: int
    columns: int
    lanes: int
    source: Access
    epilogue: Epilogue

    @property
    def _task_shape(self) -> tuple[int, int]:
        return even_block(self.rows, _TASK_SIDE), even_block(self.columns, _TASK_SIDE)

    @property
    def _task_counts(self) -> tuple[int, int, int]:
        rows, columns = self._task_shape
        return self.matrices, blocks(self.rows, rows), blocks(self.columns, columns)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        return math.prod(self._task_shape) * (4 + self.epilogue.formula.cost)

    def emit(self, code: Code, call: KernelCall) -> None:
        source = call.operand(self.source.element)
        epilogue = BoundEpilogue(call, self.epilogue)
        matrix, down, across = unravel(call.task, self._task_counts)
        rows, columns = self._task_shape
        top = block_start(code, down, rows, self.rows)
        left = block_start(code, across, columns, self.columns)
        for lanes in widths(code, code.minimum(rows, columns), self.lanes):
            for row_step in code.range(blocks(rows, lanes)):
                row = top + block_start(code, row_step, lanes, rows)
                for column_step in code.range(blocks(columns, lanes)):
                    column = left + block_start(code, column_step, lanes, columns)
                    places = ((matrix, row, column + at) for at in range(lanes))
                    square = [(source + self.source.offset(at)).load(lanes) for at in places]
                    for at, vector in enumerate(transposed(square)):
                        epilogue.store((matrix, row + at, column), lanes, vector)


def transposed(vectors: list[KernelValue]) -> list[KernelValue]:
    """Interleaving the first half with the second, once for each bit of the size, transposes."""
    lanes = len(vectors)
    half = lanes // 2
    interleaved = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
    for _ in range(half.bit_length()):
        vectors = [
            vectors[pair].shuffle(part, vectors[pair + half])
            for pair in range(half)
            for part in (interleaved[:lanes], interleaved[lanes:])
        ]
    return vectors
