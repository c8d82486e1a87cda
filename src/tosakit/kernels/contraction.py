"""The register-tiled kernel behind dense convolutions and matrix products."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tosakit.ir.extents import is_fixed
from tosakit.kernels.dsl import Code, Index, KernelValue, join
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import Dims, block_start, blocks, locate, merge, pieces, unravel
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.register_tile import RegisterTile
from tosakit.kernels.types import I8, I32, Type
from tosakit.kernels.window import InputBlock, InputWindow

_UNROLLED_EPILOGUE_COST = 20


def depth_walk(window: InputWindow) -> tuple[Dims, int]:
    """The inputs of one output, as where each contiguous run starts, and the length of a run."""
    walk = *window.tap_walk, (window.channels, 1)
    # What a trace knows of an extent, the kernel's code does not, so none is merged into a run.
    fixed = max((at + 1 for at, (_, pitch) in enumerate(walk) if not is_fixed(pitch)), default=0)
    dims = (*walk[:fixed], *merge(walk[fixed:]))
    if dims and is_fixed(dims[-1][1]) and dims[-1][1] == 1:
        return dims[:-1], dims[-1][0]
    return dims, 1


@dataclass(frozen=True)
class Panels:
    """Packed weights: [matrix][panel][run][group of the run][column][member of the group].

    A panel is `width` columns, padded to `lanes`. The last one moves back to end with the matrix.
    """

    element: Type
    columns: int
    width: int
    lanes: int
    runs: int
    run_length: int
    group: int
    has_zero_point: bool = False
    """Whether the kernel has to subtract one, since the differences would not fit the element."""
    per_batch: bool = False
    """Whether there is a matrix for each position along the window's first axis."""
    step: int = 1
    """A run is padded to a multiple of this many groups."""

    @property
    def count(self) -> int:
        return blocks(self.columns, self.width)

    @property
    def groups(self) -> int:
        return blocks(self.run_length, self.group * self.step) * self.step

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, self.runs, self.groups, self.lanes, self.group

    @property
    def size(self) -> int:
        """The elements of one panel."""
        return math.prod(self.shape[1:])

    def load(self, packed: Pointer, dot: Dot, zero_point: Pointer) -> KernelValue:
        """A group of weights for each of `dot.columns`, as its operand."""
        vector = packed.load(dot.columns * dot.group).to(dot.operand)
        return vector - zero_point.load() if self.has_zero_point and dot.operand != I8 else vector


@dataclass(frozen=True)
class ContractionKernel(Kernel):
    """Multiplies a window by packed weights, `rows` outputs by one panel at a time.

    Operands: the block's, the weights, their zero point, for bytes what the sums start from as
    [panel][lane], then the epilogue's, whose indices are (output position, output channel).
    """

    window: InputWindow
    panels: Panels
    dot: Dot
    rows: int
    task_panels: int
    prefetches: bool
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int]:
        return math.prod(self.window.block_counts), blocks(self.panels.count, self.task_panels)

    @property
    def _tiles(self) -> int:
        """How many tiles of `rows` cover a block."""
        return blocks(self.window.block_outputs, self.rows)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        panels = self.panels
        per_output = panels.runs * panels.run_length + self.epilogue.formula.cost
        return self.window.block_outputs * self.task_panels * panels.lanes * per_output

    @property
    def scratch_bytes(self) -> int:
        return (
            self.window.scratch_bytes + self._sums_zero_point * self._tiles * self.rows * I32.bytes
        )

    @property
    def _subtracts(self) -> bool:
        """Bytes have no room for a difference, so the zero point's products are summed apart."""
        return self.panels.has_zero_point and self.dot.operand == I8

    @property
    def _sums_zero_point(self) -> bool:
        """Whether that takes a pass over each block. A panel's padding would have done it."""
        return self._subtracts and self.panels.lanes == self.panels.width

    def emit(self, code: Code, call: KernelCall) -> None:
        window, panels = self.window, self.panels
        block_index, share = unravel(call.task, self._task_counts)
        block = InputBlock(call, window, block_index)
        weights = call.operand(panels.element)
        zero_point = call.operand(self.dot.operand)
        # Loading these for each tile costs no more than copying them, and holds no registers.
        starts = call.operand(I32, read_only=False) if self.dot.operand == I8 else None
        epilogue = BoundEpilogue(call, self.epilogue)
        if panels.per_batch:
            weights += block.origin[0] * math.prod(panels.shape)

        excesses = (call.scratch + window.scratch_bytes).cast(I32)
        # The tasks of one block follow each other, so its inputs may be staged already.
        staged_index = call.previous // self._task_counts[1]
        with code.when(code.compare("ne", staged_index, block_index)):
            block.stage()
            if self._sums_zero_point:
                self._sum_zero_point(code, block, zero_point, excesses)
        first_panel = block_start(code, share, self.task_panels, panels.count)
        for step in code.range(self.task_panels):
            index = first_panel + step
            column = block_start(code, index, panels.width, panels.columns)
            for tile in code.range(self._tiles):
                inputs = self._inputs(code, block, tile)
                initial = self._initial(code, starts and starts + index * panels.lanes)
                load = partial(self._weights, weights + index * panels.size, zero_point, tile)
                totals = list(map(join, self._multiply(inputs, initial, load)))
                if self._sums_zero_point:
                    first = excesses + tile * self.rows
                    totals = [total - (first + row).load() for row, total in enumerate(totals)]
                elif self._subtracts:
                    totals = [total - total.part(panels.lanes - 1, 1) for total in totals]
                for row, total in self._finished_rows(self._first_row(code, tile), totals):
                    for start, lanes in pieces(panels.width, 4 * code.target.lanes):
                        position = block.first_row + row, column + start
                        epilogue.store(position, lanes, total.part(start, lanes))

    def _sum_zero_point(
        self, code: Code, block: InputBlock, zero_point: Pointer, sums: Pointer
    ) -> None:
        """For each row of each tile, the products of its inputs and the zero point."""
        vector = zero_point.load().splat(self.dot.columns * self.dot.group)
        for tile in code.range(self._tiles):
            inputs = self._inputs(code, block, tile)
            rows = self._multiply(inputs, [self._zero(code)], lambda _: [vector])
            for row, (total,) in enumerate(rows):
                (sums + (tile * self.rows + row)).store(total.part(0, 1))

    def _first_row(self, code: Code, tile: Index) -> Index:
        outputs = self.window.block_outputs
        return (
            block_start(code, tile, self.rows, outputs) if is_fixed(outputs) else tile * self.rows
        )

    def _inputs(self, code: Code, block: InputBlock, tile: Index) -> list[Pointer]:
        """Where the inputs of each row of a tile start."""
        offsets = self._offsets(code, self._first_row(code, tile), self.window.output_walk)
        return [block.data + offset for offset in offsets]

    def _offsets(self, code: Code, first: Index, walk: Dims) -> list[Index]:
        """Where along a walk through the block each row of a tile is."""
        dims = merge(walk)
        is_even = dims and is_fixed(self.window.block_outputs) and dims[-1][0] % self.rows == 0
        if is_even:  # no tile straddles two lines
            return [locate(first, dims) + row * dims[-1][1] for row in range(self.rows)]
        return [locate(self._within_block(code, first + row), dims) for row in range(self.rows)]

    def _within_block(self, code: Code, row: Index) -> Index:
        """A block that only a run sizes may not fill a tile, which then repeats its last row."""
        outputs = self.window.block_outputs
        return row if is_fixed(outputs) else code.minimum(row, outputs - 1)

    def _zero(self, code: Code) -> KernelValue:
        return code.constant(self.dot.total.times(self.dot.columns), 0)

    def _initial(self, code: Code, starts: Pointer | None) -> list[KernelValue]:
        """What the sums of a row start from."""
        lanes = self.dot.columns
        firsts = range(0, self.panels.lanes, lanes)
        return [(starts + first).load(lanes) if starts else self._zero(code) for first in firsts]

    def _multiply(
        self,
        inputs: list[Pointer],
        initial: list[KernelValue],
        weights: Callable[[Index], list[KernelValue]],
    ) -> list[list[KernelValue]]:
        """The sums of each row of a tile. `weights` gives those of a group."""
        code, panels = initial[0].code, self.panels
        totals = RegisterTile(self.dot, self.rows, initial)
        runs, _ = depth_walk(self.window)
        for run in code.range(panels.runs):
            starts = [pointer + locate(run, runs) for pointer in inputs]
            for group in code.range(panels.groups, unroll=2 if self.prefetches else 1):
                vectors = weights(run * panels.groups + group)
                totals.add([start + group * self.dot.group for start in starts], vectors)
        return [totals.row(index) for index in range(self.rows)]

    def _weights(
        self, panel: Pointer, zero_point: Pointer, tile: Index, depth: Index
    ) -> list[KernelValue]:
        dot, panels = self.dot, self.panels
        if self.prefetches:
            self._prefetch_next(panel, tile, depth)
        firsts = range(0, panels.lanes, dot.columns)
        packed = (panel + (depth * panels.lanes + first) * dot.group for first in firsts)
        return [panels.load(each, dot, zero_point) for each in packed]

    def _prefetch_next(self, panel: Pointer, tile: Index, depth: Index) -> None:
        """Each tile asks for its share of the next panel, so that memory is busy all the time."""
        panels = self.panels
        share = blocks(panels.lanes * panels.group * panels.element.bytes, self._tiles)
        following = (panel + panels.size).cast(I8)
        (following + (tile * panels.runs * panels.groups + depth) * share).prefetch()

    def _finished_rows(
        self, first: Index, totals: list[KernelValue]
    ) -> Iterator[tuple[Index, KernelValue]]:
        """Each row of a tile: straight from the registers, or in a loop for a long epilogue."""
        code, lanes, walk = totals[0].code, self.panels.lanes, self.window.row_walk
        if self.epilogue.formula.cost <= _UNROLLED_EPILOGUE_COST:
            yield from zip(self._offsets(code, first, walk), totals, strict=True)
            return
        spilled = Pointer.on_stack(code, self.dot.total, self.rows * lanes)
        for at, total in enumerate(totals):
            (spilled + at * lanes).store(total)
        for index in code.range(self.rows):
            row = self._within_block(code, first + index)
            yield locate(row, merge(walk)), (spilled + index * lanes).load(lanes)
