"""The kernel for reductions, pools and ARGMAX."""

from dataclasses import dataclass

from tosakit.ir.extents import is_fixed
from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.elementwise import TaskGrid
from tosakit.kernels.formula import BoundEpilogue, BoundFormula, Epilogue, Formula
from tosakit.kernels.indexing import block_start, blocks, floor_power_of_two, narrowing, pieces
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
        reduce_across = self._reduce_across if is_fixed(self.count) else self._reduce_any_count
        for row, column, lanes in self.grid.walk(code, call.task):
            if self.across:
                total = reduce_across(code, source, row, column)
            else:
                total = self._reduce_down(code, source, row, column, lanes)
            epilogue.store((row, column), lanes, total)

    def _reduce_down(
        self, code: Code, source: BoundFormula, row: Index, column: Index, lanes: int
    ) -> KernelValue:
        """The totals of a vector of outputs, each combined in order."""
        total = Variable(source.at((row, 0, column), lanes))
        for step in code.range(self.count - 1, unroll=self._unroll(self.count)):
            following = source.at((row, step + 1, column), lanes)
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

    def _reduce_any_count(
        self, code: Code, source: BoundFormula, row: Index, column: Index
    ) -> KernelValue:
        """The same for a count that only a run tells, with ever narrower vectors for the rest."""
        if self.combine == "add":
            total = code.constant(self.source.type.times(self.across), 0)
        else:
            total = source.at((row, column, 0), 1).splat(self.across)
        done = 0
        for lanes in narrowing(self.across):
            running, vectors = Variable(self._fold(total, lanes)), (self.count - done) // lanes
            for vector in code.range(vectors):
                following = source.at((row, column, done + vector * lanes), lanes)
                running.value = self._combine(running.value, following)
            total, done = running.value, done + vectors * lanes
        return total

    def _unroll(self, steps: int) -> int:
        return steps if is_fixed(steps) and steps * self.source.cost <= _UNROLLED_COST else 1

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
