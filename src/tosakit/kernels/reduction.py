"""The kernel for reductions, pools and ARGMAX."""

from dataclasses import dataclass

from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.elementwise import TaskGrid
from tosakit.kernels.formula import BoundEpilogue, BoundFormula, Epilogue, Formula
from tosakit.kernels.indexing import block_start, blocks, floor_power_of_two, pieces
from tosakit.kernels.kernel import Kernel, KernelCall

_UNROLLED_COST = 40


@dataclass(frozen=True)
class ReduceKernel(Kernel):
    """Combines `count` results of `source` for each output. Operands: source's, then epilogue's.

    With `across` at 0, lanes hold neighbouring outputs, and the source's indices are (row, step,
    column). Otherwise that many lanes hold neighbouring steps, and they are (row, column, step).
    """

    grid: TaskGrid
    count: int
    across: int
    combine: str
    """`add`, `mul`, `max` or `min`. The last two propagate NaN, or with `_number` ignore it."""
    source: Formula
    epilogue: Epilogue

    @property
    def tasks(self) -> int:
        return self.grid.tasks

    @property
    def task_work(self) -> int:
        reducing = self.count * (1 + self.source.cost)
        return self.grid.task_elements * (reducing + self.epilogue.formula.cost)

    def emit(self, code: Code, call: KernelCall) -> None:
        source = BoundFormula(call, self.source)
        epilogue = BoundEpilogue(call, self.epilogue)
        reduce = self._reduce_across if self.across else self._reduce_down
        for row, column in self.grid.walk(code, call.task):
            epilogue.store((row, column), self.grid.lanes, reduce(code, source, row, column))

    def _reduce_down(
        self, code: Code, source: BoundFormula, row: Index, column: Index
    ) -> KernelValue:
        """The totals of a vector of outputs, each combined in order."""
        total = Variable(source.at((row, 0, column), self.grid.lanes))
        for step in code.range(self.count - 1, unroll=self._unroll(self.count)):
            following = source.at((row, step + 1, column), self.grid.lanes)
            total.value = self._combine(total.value, following)
        return total.value

    def _reduce_across(
        self, code: Code, source: BoundFormula, row: Index, column: Index
    ) -> KernelValue:
        """The total of one output. An extreme may see an element twice, but a sum may not."""
        lanes = floor_power_of_two(min(self.across, self.count))
        may_overlap = self.combine not in ("add", "mul")
        vectors = blocks(self.count, lanes) if may_overlap else self.count // lanes
        total = Variable(source.at((row, column, 0), lanes))
        for vector in code.range(vectors - 1, unroll=self._unroll(vectors)):
            step = block_start(code, vector + 1, lanes, min(self.count, vectors * lanes))
            total.value = self._combine(total.value, source.at((row, column, step), lanes))
        result = total.value
        for start, width in pieces(self.count - vectors * lanes, lanes):
            rest = source.at((row, column, vectors * lanes + start), width)
            result = self._combine(self._fold(result, width), rest)
        return self._fold(result, 1)

    def _unroll(self, steps: int) -> int:
        return steps if steps * self.source.cost <= _UNROLLED_COST else 1

    def _fold(self, vector: KernelValue, lanes: int) -> KernelValue:
        """The halves of a vector combined, until only `lanes` are left."""
        while (half := vector.type.lanes // 2) >= lanes:
            vector = self._combine(vector.part(0, half), vector.part(half, half))
        return vector

    def _combine(self, total: KernelValue, value: KernelValue) -> KernelValue:
        code = total.code
        if self.combine in ("add", "mul"):
            return code.binary(self.combine, total, value)
        extreme, _, ignores_nan = self.combine.partition("_")
        if not total.type.is_float:
            return code.lanewise(f"s{extreme}", total, value)
        lesser, greater = (total, value) if extreme == "max" else (value, total)
        best = code.select(code.compare("slt", lesser, greater), value, total)
        suspect = total if ignores_nan else value
        return code.select(code.compare("ne", suspect, suspect), value, best)
