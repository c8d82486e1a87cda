"""The kernel that takes one block of rows through several others."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from tosakit.ir.extents import larger
from tosakit.kernels.dsl import Code, KernelValue
from tosakit.kernels.indexing import Dims, block_start, blocks, locate, unravel
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import I8, Type


class RowWalk(NamedTuple):
    """How far an operand moves from one matrix to the next, and from one row to the next."""

    matrices: Dims = ()
    pitch: int = 0


class StageOperand(NamedTuple):
    """The next operand of the whole kernel, or else a place in scratch memory."""

    walk: RowWalk
    scratch_offset: int | None = None


class RowStage(NamedTuple):
    kernel: Kernel
    """For one block of rows."""
    operands: tuple[StageOperand, ...]


@dataclass(frozen=True)
class RowsKernel(Kernel):
    """Runs every task of each stage on a block of rows. Operands: those that the stages name."""

    matrices: int
    rows: int
    task_matrices: int
    task_rows: int
    stages: tuple[RowStage, ...]
    held_bytes: int
    """Of the scratch memory, for what stages hand on. Their own comes after it."""

    @property
    def _task_counts(self) -> tuple[int, int]:
        return blocks(self.matrices, self.task_matrices), blocks(self.rows, self.task_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        return self.task_matrices * sum(x.kernel.tasks * x.kernel.task_work for x in self.stages)

    @property
    def scratch_bytes(self) -> int:
        return self.held_bytes + reduce(larger, (x.kernel.scratch_bytes for x in self.stages))

    def emit(self, code: Code, call: KernelCall) -> None:
        share, block = unravel(call.task, self._task_counts)
        first = block_start(code, share, self.task_matrices, self.matrices)
        top = block_start(code, block, self.task_rows, self.rows)
        for matrix in code.range(self.task_matrices):
            for stage in self.stages:
                starts = [
                    (call.operand(I8), locate(first + matrix, walk.matrices) + top * walk.pitch)
                    if offset is None
                    else (call.scratch + offset, 0)
                    for walk, offset in stage.operands
                ]
                # A loop that may be skipped keeps its loads, which must follow the stage before.
                for task in code.range(*code.alike(stage.kernel.tasks)):
                    scratch, (number,) = call.scratch + self.held_bytes, code.alike(task)
                    stage.kernel.emit(code, _StageCall(call, scratch, number, starts))


class _StageCall(KernelCall):
    """Each operand is given as an address, and a count of elements beyond it."""

    def __init__(
        self,
        call: KernelCall,
        scratch: Pointer,
        task: KernelValue,
        starts: Iterable[tuple[Pointer, KernelValue | int]],
    ) -> None:
        self.code, self.failed, self.scratch = call.code, call.failed, scratch
        self.task, self.previous = task, task - 1
        self._starts = iter(starts)

    def operand(self, element: Type, *, read_only: bool = True) -> Pointer:
        pointer, offset = next(self._starts)
        return Pointer(pointer.address, element, read_only) + offset
