"""The kernel for products with narrow weights, which it widens in registers as it reads them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tosakit.kernels.dsl import Code, Index, KernelValue, Variable, join
from tosakit.kernels.formula import BoundEpilogue, BoundFormula, Epilogue, Formula
from tosakit.kernels.indexing import block_start, blocks, cover, unravel
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import F32, I8, I32, Type

_LINE_BYTES = 64
_BYTES_AHEAD = 4096
"""How far ahead of the codes in use memory is asked for."""
_TABLE_LANES = 16
"""With this many lanes, one register holds the weight for each code of up to four bits."""

_Steps = Iterator[tuple[Index, list[KernelValue]]]
"""Each step along the depth, with a panel's weights there."""


@dataclass(frozen=True)
class CodeLayout:
    """How the codes of a matrix lie in memory, and how a panel of them is read."""

    bits: int
    columns: int
    depth: int
    block: int
    """How many steps of depth share their scale and zero point."""
    is_deep: bool
    """Whether neighbours in memory, and so the lanes, run along the depth or else the columns."""
    pitch: int
    """The distance along the other axis, in codes."""
    lanes: int
    vectors: int
    """Of a panel. If it `is_deep`, each is a column."""

    @property
    def width(self) -> int:
        """The columns of a panel."""
        return self.vectors * (1 if self.is_deep else self.lanes)

    @property
    def stride(self) -> int:
        """The depth that one step covers."""
        return self.lanes if self.is_deep else 1

    @property
    def order(self) -> list[int]:
        """Which code each lane gets. Words of small codes take turns, as in a broadcast."""
        words = max(self.lanes * self.bits // 32, 1) if self.bits < 8 else 1
        return [lane % words * (self.lanes // words) + lane // words for lane in range(self.lanes)]


@dataclass(frozen=True)
class NarrowProductKernel(Kernel):
    """Multiplies `tile_rows` rows of fp32 by one panel of weights at a time.

    Operands: the rows; the codes; those of `weight`, whose total is a code and whose indices are
    (block, column), and a third that no operand follows if the layout is deep; then the epilogue's,
    with (row, column). The count of rows may be an extent.
    """

    rows: int
    row_pitch: int
    layout: CodeLayout
    weight: Formula
    tile_rows: int
    task_rows: int
    task_columns: int
    stages: bool
    """Whether a panel is widened once, into scratch memory, for several tiles."""
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int]:
        return blocks(self.rows, self.task_rows), blocks(self.layout.columns, self.task_columns)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        per_output = self.layout.depth + self.epilogue.formula.cost
        return self.task_columns * (self.task_rows + 1) * per_output

    @property
    def _staged_size(self) -> int:
        return self.layout.depth * self.layout.width if self.stages else 0

    @property
    def scratch_bytes(self) -> int:
        totals = (self.task_rows + self.tile_rows) * self.task_columns
        return (self._staged_size + totals) * F32.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        layout = self.layout
        left, codes = call.operand(F32), call.operand(I8)
        weight, epilogue = BoundFormula(call, self.weight), BoundEpilogue(call, self.epilogue)
        down, across = unravel(call.task, self._task_counts)
        top = block_start(code, down, self.task_rows, self.rows)
        first = block_start(code, across, self.task_columns, layout.columns)
        staged = call.scratch.cast(F32)
        totals = staged + self._staged_size

        for panel in code.range(blocks(self.task_columns, layout.width)):
            column = block_start(code, panel, layout.width, self.task_columns)
            widened = self._widened(code, codes, weight, first + column)
            if self.stages:
                self._stage(widened, staged)
            for tile in code.range(blocks(self.task_rows, self.tile_rows)):
                start = tile * self.tile_rows  # rows past the end repeat the last one
                rows = (
                    code.minimum(start + at, self.task_rows + -1) for at in range(self.tile_rows)
                )
                inputs = [left + (top + row) * self.row_pitch for row in rows]
                steps = self._staged(code, staged) if self.stages else widened
                for at, sums in enumerate(self._multiply(code, inputs, steps)):
                    (totals + (start + at) * self.task_columns + column).store(sums)

        for start, lanes in cover(code, self.task_columns, code.target.lanes):
            for row in code.range(self.task_rows):
                total = (totals + row * self.task_columns + start).load(lanes)
                epilogue.store((top + row, first + start), lanes, total)

    def _widened(self, code: Code, codes: Pointer, weight: BoundFormula, column: Index) -> _Steps:
        """A panel's weights from its codes, with their lanes in the layout's order."""
        layout = self.layout
        along, across = (1, layout.pitch) if layout.is_deep else (layout.pitch, 1)
        step_bytes = layout.stride * along * layout.bits // 8
        column_bytes = across * layout.bits // 8
        panel, each = codes + column * column_bytes, layout.block // layout.stride
        for block in code.range(layout.depth // layout.block):
            for turn in code.range(each, unroll=2 if layout.is_deep else 1):
                step, vectors = block * each + turn, []
                self._prefetch(panel, step, step_bytes)
                for at in range(0, layout.width, layout.width // layout.vectors):
                    place = (block, column + at, 0)[: 2 + layout.is_deep]
                    source = panel + step * step_bytes + at * column_bytes
                    vectors.append(self._load(source, partial(weight.at, place, layout.lanes)))
                yield step, vectors

    def _prefetch(self, panel: Pointer, step: Index, step_bytes: int) -> None:
        """Ask for as many codes as a step uses: of a later panel, or else further down this."""
        layout = self.layout
        used = layout.vectors * layout.lanes * layout.bits // 8
        if layout.is_deep:
            ahead = panel + step * used + max(_BYTES_AHEAD, used * layout.depth // layout.stride)
        else:
            ahead = panel + (step + blocks(_BYTES_AHEAD, used)) * step_bytes
        for start in range(0, used, _LINE_BYTES):
            (ahead + start).prefetch()

    def _load(self, source: Pointer, weight: Callable[[KernelValue], KernelValue]) -> KernelValue:
        code, bits, lanes = source.address.code, self.layout.bits, self.layout.lanes
        if bits >= 8:
            return weight(source.cast(F32 if bits == F32.bits else Type(bits)).load(lanes))
        word, mask = source.cast(Type(lanes * bits)).load(), (1 << bits) - 1
        if word.type.bits > 32:
            words = word.splat(lanes * 32 // word.type.bits).view(I32)
        else:
            words = word.to(I32, unsigned=True)
        shifts = code.constants(I32, [at * bits % 32 for at in self.layout.order])
        fields = code.binary("lshr", words, shifts)
        if lanes != _TABLE_LANES:
            return weight(fields & mask)
        table = weight(code.constants(I32, [at & mask for at in range(lanes)]))
        return code.call("llvm.x86.avx512.permvar.sf.512", table.type, table, fields)

    def _stage(self, widened: _Steps, staged: Pointer) -> None:
        layout = self.layout
        in_order = sorted(range(layout.lanes), key=layout.order.__getitem__)
        for step, vectors in widened:
            for at, vector in enumerate(vectors):
                place = staged + (step * layout.vectors + at) * layout.lanes
                place.store(vector.shuffle(in_order))

    def _staged(self, code: Code, staged: Pointer) -> _Steps:
        lanes, count = self.layout.lanes, self.layout.vectors
        for step in code.range(self.layout.depth // self.layout.stride):
            yield step, [(staged + (step * count + at) * lanes).load(lanes) for at in range(count)]

    def _multiply(self, code: Code, inputs: list[Pointer], steps: _Steps) -> list[KernelValue]:
        """For each row, its sums for the panel's columns."""
        layout = self.layout
        zero = code.constant(F32.times(layout.lanes), 0)
        totals = [[Variable(zero) for _ in range(layout.vectors)] for _ in inputs]
        for step, weights in steps:
            for pointer, row in zip(inputs, totals, strict=True):
                value = (pointer + step * layout.stride).load(layout.stride)
                if layout.is_deep and not self.stages:
                    value = value.shuffle(layout.order)
                for total, weight in zip(row, weights, strict=True):
                    total.value = code.lanewise("fmuladd", value, weight, total.value)
        return [_summed(join([total.value for total in row]), layout.width) for row in totals]


def _summed(vector: KernelValue, count: int) -> KernelValue:
    """The sum of each of `count` equal parts."""
    while (lanes := vector.type.lanes) > count:
        vector = vector.shuffle(range(0, lanes, 2)) + vector.shuffle(range(1, lanes, 2))
    return vector
