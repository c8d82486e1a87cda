"""The sums of a tile of a matrix product, held in registers."""

from collections.abc import Sequence

from tosakit.kernels.dsl import KernelValue, Variable, join
from tosakit.kernels.instructions import accumulate
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import Type


class RegisterTile:
    """`rows` rows, each starting from `initial`: a vector for every `dot.columns` columns."""

    def __init__(self, dot: Dot, rows: int, initial: Sequence[KernelValue]) -> None:
        self._dot = dot
        self._rows = rows
        self._totals = [
            [Variable(join([vector] * dot.rows)) for vector in initial]
            for _ in range(0, rows, dot.rows)
        ]

    def add(self, inputs: Sequence[Pointer], weights: Sequence[KernelValue]) -> None:
        """Add the products of one group: each row's inputs by each vector of weights."""
        dot = self._dot
        for index, totals in enumerate(self._totals):
            rows = range(index * dot.rows, (index + 1) * dot.rows)
            groups = self._load([inputs[min(row, self._rows - 1)] for row in rows])
            for total, vector in zip(totals, weights, strict=True):
                total.value = accumulate(dot, total.value, groups, vector)

    def row(self, index: int) -> list[KernelValue]:
        """The sums of one row, in vectors like those that it started from."""
        register, row = divmod(index, self._dot.rows)
        columns = self._dot.columns
        return [total.value.part(row * columns, columns) for total in self._totals[register]]

    def _load(self, inputs: list[Pointer]) -> KernelValue:
        """The instruction's inputs. Each group is loaded as a single wider element."""
        dot = self._dot
        whole = dot.operand if dot.group == 1 else Type(dot.operand.bits * dot.group)
        groups = [pointer.cast(whole).load() for pointer in inputs]
        vector = groups[0].splat(dot.columns) if dot.rows == 1 else groups[0].code.vector(groups)
        return vector.view(dot.operand)
