"""The kernel for chains of elementwise operators and for data movement."""

from collections.abc import Iterator
from dataclasses import dataclass

from tosakit.ir.extents import typical
from tosakit.kernels.dsl import Code, Index
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import (
    block_start,
    blocks,
    even_block,
    floor_power_of_two,
    unravel,
    widths,
)
from tosakit.kernels.kernel import Kernel, KernelCall

_TASK_ELEMENTS = 16384


@dataclass(frozen=True)
class TaskGrid:
    """Rows of vectors, shared out among tasks."""

    rows: int
    columns: int
    lanes: int
    task_rows: int
    task_vectors: int

    @classmethod
    def of(cls, rows: int, columns: int, widest: int, effort: int = 1) -> "TaskGrid":
        """A grid with vectors of up to `widest` lanes, where each element reads `effort` others."""
        lanes = floor_power_of_two(min(typical(columns), widest))
        vectors = blocks(columns, lanes)
        budget = _TASK_ELEMENTS // (effort * lanes)
        task_vectors = even_block(vectors, budget)
        task_rows = even_block(rows, budget // vectors)
        return cls(rows, columns, lanes, task_rows, task_vectors)

    @property
    def _task_counts(self) -> tuple[int, int]:
        vectors = blocks(self.columns, self.lanes)
        return blocks(self.rows, self.task_rows), blocks(vectors, self.task_vectors)

    @property
    def tasks(self) -> int:
        down, across = self._task_counts
        return down * across

    @property
    def task_elements(self) -> int:
        return self.task_rows * self.task_vectors * self.lanes

    def walk(self, code: Code, task: Index) -> Iterator[tuple[Index, Index, int]]:
        """The row, first column and lanes of each vector of a task."""
        down, across = unravel(task, self._task_counts)
        vectors = blocks(self.columns, self.lanes)
        first_row = block_start(code, down, self.task_rows, self.rows)
        first_vector = block_start(code, across, self.task_vectors, vectors)
        for lanes in widths(code, self.columns, self.lanes):
            count = self.task_vectors if lanes == self.lanes else blocks(self.columns, lanes)
            for row in code.range(self.task_rows):
                for vector in code.range(count):
                    column = block_start(code, first_vector + vector, lanes, self.columns)
                    yield first_row + row, column, lanes


@dataclass(frozen=True)
class MapKernel(Kernel):
    """Evaluates a formula at each (row, column). Operands: the epilogue's."""

    grid: TaskGrid
    epilogue: Epilogue

    @property
    def tasks(self) -> int:
        return self.grid.tasks

    @property
    def task_work(self) -> int:
        return self.grid.task_elements * (1 + self.epilogue.formula.cost)

    def emit(self, code: Code, call: KernelCall) -> None:
        epilogue = BoundEpilogue(call, self.epilogue)
        for row, column, lanes in self.grid.walk(code, call.task):
            epilogue.store((row, column), lanes)
