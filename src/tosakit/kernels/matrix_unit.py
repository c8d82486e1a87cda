"""The kernel for Intel's AMX, whose registers are matrices that it loads with a stride."""

import math
from dataclasses import dataclass
from itertools import product

from tosakit.kernels.contraction import Panels, depth_walk
from tosakit.kernels.dsl import Code, Index
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, locate, merge, pieces, unravel
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import I8
from tosakit.kernels.window import InputBlock, InputWindow

_SUMS, _INPUTS, _WEIGHTS = 0, 4, 6
"""The first of the registers for each: two by two of sums, and two of each factor."""
_ROW_BYTES = 64


@dataclass(frozen=True)
class MatrixUnitKernel(Kernel):
    """A task is a block by one panel. An instruction takes `rows` outputs that lie along a line.

    Operands: the block's, the weights, what the sums start from as [panel][lane], then the
    epilogue's, whose indices are (output position, output channel).
    """

    window: InputWindow
    panels: Panels
    dot: Dot
    rows: int
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int]:
        return math.prod(self.window.block_counts), self.panels.count

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        panels = self.panels
        per_output = panels.runs * panels.run_length // 8 + self.epilogue.formula.cost
        return self.window.block_outputs * panels.lanes * per_output

    @property
    def scratch_bytes(self) -> int:
        """The last run is read to the end of its padding."""
        padding = self.panels.groups * self.panels.group - self.panels.run_length
        return self.window.scratch_bytes + padding * self.dot.operand.bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        window, panels = self.window, self.panels
        block_index, panel_index = unravel(call.task, self._task_counts)
        block = InputBlock(call, window, block_index)
        panel = call.operand(panels.element) + panel_index * panels.size
        starts = call.operand(self.dot.total) + panel_index * panels.lanes
        epilogue = BoundEpilogue(call, self.epilogue)

        with code.when(code.compare("ne", call.previous // panels.count, block_index)):
            block.stage()
        self._configure(code)
        column = block_start(code, panel_index, panels.width, panels.columns)
        sums = Pointer.on_stack(code, self.dot.total, 2 * self.rows * panels.lanes)
        walk = merge(window.output_walk)
        length, pitch = walk[-1]
        per_line = blocks(length, self.rows)
        strips = window.block_outputs // length * per_line

        def first_of(strip: Index) -> Index:
            """An odd last strip is done twice."""
            line, step = unravel(code.minimum(strip, strips - 1), (strips // per_line, per_line))
            return line * length + block_start(code, step, self.rows, length)

        for pair in code.range(blocks(strips, 2)):
            inputs = [block.data + locate(first_of(2 * pair + half), walk) for half in (0, 1)]
            self._multiply(code, inputs, pitch, panel, starts, sums)
            for half in code.range(2):
                for row in code.range(self.rows):
                    at = locate(first_of(2 * pair + half) + row, merge(window.row_walk))
                    totals = sums + (half * self.rows + row) * panels.lanes
                    for start, lanes in pieces(panels.width, 4 * code.target.lanes):
                        position = block.first_row + at, column + start
                        epilogue.store(position, lanes, (totals + start).load(lanes))
        _instruction(code, "llvm.x86.tilerelease")

    def _configure(self, code: Code) -> None:
        """Give each register its rows and the bytes of a row."""
        step = self.panels.step
        shapes = [(self.rows, _ROW_BYTES)] * 4 + [(self.rows, 4 * step)] * 2
        shapes += [(step, _ROW_BYTES)] * 2
        table = [1, *[0] * 63]  # the first byte is the palette
        for register, (rows, size) in enumerate(shapes):
            table[48 + register], table[16 + 2 * register] = rows, size
        memory = Pointer.on_stack(code, I8, len(table))
        memory.store(code.constants(I8, table))
        _instruction(code, "llvm.x86.ldtilecfg", str(memory))

    def _multiply(
        self,
        code: Code,
        inputs: list[Pointer],
        pitch: int,
        panel: Pointer,
        starts: Pointer,
        sums: Pointer,
    ) -> None:
        """Fill `sums` for two strips, whose rows of inputs are `pitch` apart."""
        dot, panels = self.dot, self.panels
        columns = list(enumerate(range(0, panels.lanes, dot.columns)))
        tiles = [(2 * half + n, half, n, first) for half, (n, first) in product((0, 1), columns)]
        for tile, _, _, first in tiles:
            _move("tileloadd64", _SUMS + tile, starts + first, 0)
        runs, _ = depth_walk(self.window)
        for run in code.range(panels.runs):
            for turn in code.range(panels.groups // panels.step):
                group = turn * panels.step
                for half, start in enumerate(inputs):
                    source = start + (locate(run, runs) + group * dot.group)
                    _move("tileloadd64", _INPUTS + half, source, pitch)
                for n, first in columns:
                    at = ((run * panels.groups + group) * panels.lanes + first) * dot.group
                    _move("tileloadd64", _WEIGHTS + n, panel + at, panels.lanes * dot.group)
                for tile, half, n, _ in tiles:
                    registers = _SUMS + tile, _INPUTS + half, _WEIGHTS + n
                    _instruction(code, str(dot.intrinsic), *(f"i8 {each}" for each in registers))
        for tile, half, _, first in tiles:
            place = sums + (half * self.rows * panels.lanes + first)
            _move("tilestored64", _SUMS + tile, place, panels.lanes)


def _move(name: str, register: int, memory: Pointer, pitch: int) -> None:
    operands = f"i8 {register}", str(memory), f"i64 {pitch * memory.element.bytes}"
    _instruction(memory.address.code, f"llvm.x86.{name}", *operands)


def _instruction(code: Code, name: str, *operands: str) -> None:
    code.declare(f"void @{name}({', '.join(each.split()[0] for each in operands)})")
    code.line(f"call void @{name}({', '.join(operands)})")
