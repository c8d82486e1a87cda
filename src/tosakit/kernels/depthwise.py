"""The kernel for depthwise convolution."""

import math
from dataclasses import dataclass

from tosakit.kernels.dsl import Code, KernelValue, Variable, join
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import block_start, blocks, locate, merge, unravel
from tosakit.kernels.instructions import Dot
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.window import InputBlock, InputWindow

_UNROLLED_TAPS = 9


@dataclass(frozen=True)
class DepthwiseKernel(Kernel):
    """Filters each channel by itself, `pixels` neighbouring outputs by `lanes` channels at a time.

    Operands: the block's, the weights as [tap][channel], then the epilogue's, whose indices are
    (output position, channel).
    """

    window: InputWindow
    channels: int
    dot: Dot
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
        weights = call.operand(self.dot.operand) + first_channel
        epilogue = BoundEpilogue(call, self.epilogue)

        block.stage()
        *lines, (width, pixel_pitch) = window.output_walk
        for vector in code.range(blocks(window.channels, self.lanes)):
            channel = block_start(code, vector, self.lanes, window.channels)
            for line in code.range(window.block_outputs // width):
                inputs = block.data + channel + locate(line, merge(lines))
                first_row = block.first_row + locate(line, merge(window.row_walk[:-1]))
                for tile in code.range(blocks(width, self.pixels)):
                    first = block_start(code, tile, self.pixels, width)
                    totals = self._filter(code, inputs + first * pixel_pitch, weights + channel)
                    for pixel, total in enumerate(totals):
                        position = first_row + first + pixel, first_channel + channel
                        epilogue.store(position, self.lanes, total)

    def _filter(self, code: Code, inputs: Pointer, weights: Pointer) -> list[KernelValue]:
        """The sums for one tile, as a vector for each pixel."""
        lanes = min(self.lanes, self.dot.lanes(code.target))
        zero = code.constant(self.dot.total.times(lanes), 0)
        totals = [[Variable(zero) for _ in range(self.lanes // lanes)] for _ in range(self.pixels)]
        *outer, (width, tap_pitch) = self.window.tap_walk
        height = math.prod(taps for taps, _ in outer)
        pixel_pitch = self.window.output_walk[-1][1]
        for line in code.range(height, unroll=height if height * width <= _UNROLLED_TAPS else 1):
            line_inputs = inputs + locate(line, merge(outer))
            for register in range(self.lanes // lanes):
                for tap in code.range(width, unroll=min(width, _UNROLLED_TAPS)):
                    start = register * lanes
                    weight = (weights + ((line * width + tap) * self.channels + start)).load(lanes)
                    for pixel, row in enumerate(totals):
                        value = line_inputs + (tap * tap_pitch + pixel * pixel_pitch + start)
                        total = row[register]
                        total.value = self.dot.step(total.value, value.load(lanes), weight)
        return [join([total.value for total in row]) for row in totals]
