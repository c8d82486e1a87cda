"""The kernel for depthwise convolution."""

import math
from dataclasses import dataclass

from tosakit.kernels.dsl import Code, Index, KernelValue, Variable, join
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, locate, merge, unravel
from tosakit.kernels.instructions import accumulate
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import I8, I32
from tosakit.kernels.window import InputBlock, InputWindow

_UNROLLED_TAPS = 9


@dataclass(frozen=True)
class DepthwiseKernel(Kernel):
    """Filters each channel by itself, `pixels` neighbouring outputs by `lanes` channels at a time.

    A dot product's group is taps that lie above each other. Each weight is a sum of `parts`.

    Operands: the block's, the weights as [group][tap across][part][channel][member], for bytes what
    each channel's sum starts from, then the epilogue's, whose indices are (output position,
    channel).
    """

    window: InputWindow
    channels: int
    dot: Dot
    parts: int
    pixels: int
    lanes: int
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int]:
        return math.prod(self.window.block_counts), blocks(self.channels, self.window.channels)

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        window = self.window
        per_output = math.prod(axis.taps for axis in window.axes) + self.epilogue.formula.cost
        return window.block_outputs * window.channels * per_output

    @property
    def scratch_bytes(self) -> int:
        return self.window.scratch_bytes

    def emit(self, code: Code, call: KernelCall) -> None:
        window = self.window
        block_index, share = unravel(call.task, self._task_counts)
        first_channel = block_start(code, share, window.channels, self.channels)
        block = InputBlock(call, window, block_index, first_channel)
        weights = call.operand(self.dot.operand)
        starts = call.operand(I32) if self.dot.operand == I8 else None
        epilogue = BoundEpilogue(call, self.epilogue)

        block.stage()
        *lines, (width, pixel_pitch) = window.output_walk
        for vector in code.range(blocks(window.channels, self.lanes)):
            within = block_start(code, vector, self.lanes, window.channels)
            channel = first_channel + within
            zero = code.constant(self.dot.total.times(self.lanes), 0)
            initial = (starts + channel).load(self.lanes) if starts else zero
            filters = weights + channel * self.dot.group
            for line in code.range(window.block_outputs // width):
                inputs = block.data + within + locate(line, merge(lines))
                first_row = block.first_row + locate(line, merge(window.row_walk[:-1]))
                for tile in code.range(blocks(width, self.pixels)):
                    first = block_start(code, tile, self.pixels, width)
                    totals = self._filter(initial, inputs + first * pixel_pitch, filters)
                    for pixel, total in enumerate(totals):
                        epilogue.store((first_row + first + pixel, channel), self.lanes, total)

    def _filter(self, initial: KernelValue, inputs: Pointer, weights: Pointer) -> list[KernelValue]:
        """The sums for one tile, as a vector for each pixel."""
        code, dot = initial.code, self.dot
        lanes = min(self.lanes, dot.columns)
        firsts = range(0, self.lanes, lanes)
        totals = [[Variable(initial.part(at, lanes)) for at in firsts] for _ in range(self.pixels)]
        *outer, (width, tap_pitch) = self.window.tap_walk
        groups = blocks(math.prod(taps for taps, _ in outer), dot.group)
        pixel_pitch = self.window.output_walk[-1][1]
        is_short = groups * width <= _UNROLLED_TAPS or dot.group > 1
        for group in code.range(groups, unroll=groups if is_short else 1):
            lines = [inputs + locate(line, merge(outer)) for line in self._members(group)]
            for register, first in enumerate(firsts):
                loaded: dict[Index, KernelValue] = {}
                for tap in code.range(width, unroll=min(width, _UNROLLED_TAPS)):
                    place = (group * width + tap) * self.parts * self.channels + first
                    filters = [
                        (weights + (place + part * self.channels) * dot.group).load(
                            lanes * dot.group
                        )
                        for part in range(self.parts)
                    ]
                    for pixel, row in enumerate(totals):
                        at = tap * tap_pitch + (pixel * pixel_pitch + first)
                        if at not in loaded:
                            loaded[at] = self._interleave([line + at for line in lines], lanes)
                        for vector in filters:
                            total = row[register]
                            total.value = accumulate(dot, total.value, loaded[at], vector)
        return [join([total.value for total in row]) for row in totals]

    def _members(self, group: Index) -> list[Index]:
        """The lines of taps in a group. The last group may have fewer than the others."""
        if not isinstance(group, int):
            return [group]
        height = math.prod(taps for taps, _ in self.window.tap_walk[:-1])
        return list(range(height)[group * self.dot.group :][: self.dot.group])

    def _interleave(self, lines: list[Pointer], lanes: int) -> KernelValue:
        """For each channel, its input in each line. A line that is lacking has weights of zero."""
        size = self.dot.group
        vectors = [line.load(lanes) for line in lines]
        vectors += vectors[-1:] * (size - len(lines))
        order = [member * lanes + lane for lane in range(lanes) for member in range(size)]
        return join(vectors).shuffle(order)
