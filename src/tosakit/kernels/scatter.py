"""The kernels for SCATTER: one that checks its indices, and one that writes its rows."""

from dataclasses import dataclass

from tosakit.kernels.dsl import Code, Index, KernelValue
from tosakit.kernels.elementwise import TaskGrid
from tosakit.kernels.formula import BoundFormula, Formula
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Access, Pointer
from tosakit.kernels.types import I32, I64


def _clamped(index: KernelValue, rows: int) -> KernelValue:
    """An index from data is never followed out of its buffer, whatever its check says."""
    return index.code.lanewise("umin", index.to(I64), rows - 1)


@dataclass(frozen=True)
class DistinctRowsKernel(Kernel):
    """Flags the run unless each batch's `count` indices name distinct rows.

    Operands: the indices, and room for a mark on each row of each batch.
    """

    batches: int
    count: int
    rows: int
    indices: Access

    @property
    def tasks(self) -> int:
        return self.batches

    @property
    def task_work(self) -> int:
        return 64 * self.count

    def emit(self, code: Code, call: KernelCall) -> None:
        indices = call.operand(self.indices.element)
        marks = call.operand(I32, read_only=False) + call.task * self.rows

        def marked(place: Index) -> tuple[Pointer, KernelValue]:
            index = (indices + self.indices.offset((call.task, place))).load().to(I64)
            call.require(code.compare("ult", index, self.rows))
            return marks + _clamped(index, self.rows), code.alike(place)[0].to(I32)

        for place in code.range(self.count):
            mark, own = marked(place)
            mark.store(own)
        for place in code.range(self.count):
            mark, own = marked(place)
            call.require(code.compare("eq", mark.load(), own))


@dataclass(frozen=True)
class ScatterKernel(Kernel):
    """Writes each row of a formula to the row of the output that its index names.

    Operands: the formula's, the indices, the output. `output` leads to row 0 of the right batch.
    """

    grid: TaskGrid
    rows: int
    updates: Formula
    indices: Access
    output: Access

    @property
    def tasks(self) -> int:
        return self.grid.tasks

    @property
    def task_work(self) -> int:
        return self.grid.task_elements * (1 + self.updates.cost)

    def emit(self, code: Code, call: KernelCall) -> None:
        updates, indices = BoundFormula(call, self.updates), call.operand(self.indices.element)
        output = call.operand(self.output.element, read_only=False)
        for row, column, lanes in self.grid.walk(code, call.task):
            index = _clamped((indices + self.indices.offset((row, 0))).load(), self.rows)
            place = output + index * self.grid.columns + self.output.offset((row, column))
            place.store(updates.at((row, column), lanes))
