"""Winograd's F(2x2, 3x3): a 3x3 convolution of stride 1 in 16 products for four outputs, not 36.

A patch of 4x4 inputs and the 3x3 weights are each turned into 4x4 terms, by sums and differences
along both axes. Each term's products are summed over the channels, and the 16 sums give 2x2
outputs. The weights' terms are taken four times too large, so that integers stay whole.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from tosakit.kernels.contraction import Panels
from tosakit.kernels.dsl import Code, Index, KernelValue
from tosakit.kernels.formula import BoundEpilogue, Epilogue
from tosakit.kernels.indexing import (
    block_start,
    blocks,
    floor_power_of_two,
    locate,
    merge,
    round_up,
    unravel,
)
from tosakit.kernels.isa.description import Dot
from tosakit.kernels.kernel import Kernel, KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.register_tile import RegisterTile
from tosakit.kernels.window import InputBlock, InputWindow

GAIN = 4
"""How many times greater than the convolution's a sum is, and a term of the inputs may be."""
_LINE_BYTES = 64

_Line = Sequence[KernelValue]


def _input_terms(d: _Line) -> _Line:
    return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]


def _weight_terms(g: _Line) -> _Line:
    ends = g[0] + g[2]
    return g[0] + g[0], ends + g[1], ends - g[1], g[2] + g[2]


def _outputs(m: _Line) -> _Line:
    return m[0] + m[1] + m[2], m[1] - m[2] - m[3]


def _along_both_axes(turn: Callable[[_Line], _Line], rows: Sequence[_Line]) -> list[KernelValue]:
    columns = zip(*map(turn, zip(*rows, strict=True)), strict=True)
    return [each for row in columns for each in turn(row)]


@dataclass(frozen=True)
class WinogradKernel(Kernel):
    """A task is a block of patches by one panel of weights, whose runs are the nine taps.

    The weights' terms are made anew for each block, `chunk` groups at a time: keeping them would
    take 16/9 of the weights' memory, and longer to fetch.
    The window's outputs are the patches, along (batch, height, width). Operands: the block's, the
    weights, their zero point, then the epilogue's, whose indices are (output position, output
    channel). A float that is not finite flags the call, since differences turn infinity into NaN.
    """

    window: InputWindow
    height: int
    width: int
    """Of the output."""
    panels: Panels
    dot: Dot
    rows: int
    chunk: int
    epilogue: Epilogue

    @property
    def _task_counts(self) -> tuple[int, int]:
        return math.prod(self.window.block_counts), self.panels.count

    @property
    def tasks(self) -> int:
        return math.prod(self._task_counts)

    @property
    def task_work(self) -> int:
        per_patch = 16 * self._depth + 4 * self.epilogue.formula.cost
        return self.window.block_outputs * self.panels.lanes * per_patch

    @property
    def _depth(self) -> int:
        return self.panels.groups * self.panels.group

    @property
    def _pitches(self) -> tuple[int, int, int]:
        """The bytes from one term to the next: of the inputs, the weights and the sums.

        A line more keeps the terms out of each other's cache sets.
        """
        lanes, operand = self.panels.lanes, self.dot.operand
        patches = round_up(self.window.block_outputs, self.rows)
        inputs, weights, sums = (
            round_up(size, _LINE_BYTES) + _LINE_BYTES
            for size in (
                patches * self._depth * operand.bytes,
                lanes * self.chunk * self.dot.group * operand.bytes,
                patches * lanes * self.dot.total.bytes,
            )
        )
        return inputs, weights, sums

    @property
    def _scratch_ends(self) -> list[int]:
        """The staged block, then 16 terms each of the inputs, the weights and the sums."""
        inputs, weights, sums = self._pitches
        staged = round_up(self.window.scratch_bytes, _LINE_BYTES)
        return list(accumulate((staged, 16 * inputs, 16 * weights, 16 * sums)))

    @property
    def scratch_bytes(self) -> int:
        return self._scratch_ends[-1]

    def emit(self, code: Code, call: KernelCall) -> None:
        panels, dot = self.panels, self.dot
        block_index, panel_index = unravel(call.task, self._task_counts)
        block = InputBlock(call, self.window, block_index)
        panel = call.operand(panels.element) + panel_index * panels.size
        zero_point = call.operand(dot.operand)
        epilogue = BoundEpilogue(call, self.epilogue)

        def term(part: int, index: Index) -> Pointer:
            start = call.scratch + self._scratch_ends[part] + index * self._pitches[part]
            return start.cast(dot.total if part == 2 else dot.operand)

        # The tasks of one block follow each other, so its terms may be there already.
        with code.when(code.compare("ne", call.previous // panels.count, block_index)):
            block.stage()
            self._turn_inputs(code, block.data, [term(0, index) for index in range(16)])
        for step in code.range(blocks(panels.groups, self.chunk)):
            first = step * self.chunk
            is_even = panels.groups % self.chunk == 0
            count = self.chunk if is_even else code.minimum(panels.groups - first, self.chunk)
            taps = panel + first * panels.lanes * dot.group
            self._turn_weights(taps, count, zero_point, [term(1, index) for index in range(16)])
            for index in code.range(16):
                inputs = term(0, index) + first * dot.group
                ahead = taps + code.minimum(index, 8) * self._depth * panels.lanes
                self._multiply(inputs, term(1, index), term(2, index), first, count, ahead)
        first_column = block_start(code, panel_index, panels.width, panels.columns)
        self._finish(call, block, [term(2, index) for index in range(16)], first_column, epilogue)

    def _turn_inputs(self, code: Code, staged: Pointer, terms: list[Pointer]) -> None:
        window = self.window
        _, down, across = window.pitches
        lanes = floor_power_of_two(min(window.channels, self.dot.columns * self.dot.group))
        for patch in code.range(window.block_outputs):
            corner = staged + locate(patch, merge(window.output_walk))
            for vector in code.range(blocks(window.channels, lanes)):
                channel = block_start(code, vector, lanes, window.channels)
                inputs = [
                    [(corner + (channel + y * down + x * across)).load(lanes) for x in range(4)]
                    for y in range(4)
                ]
                for term, value in zip(terms, _along_both_axes(_input_terms, inputs), strict=True):
                    (term + (patch * self._depth + channel)).store(value)

    def _turn_weights(
        self, taps: Pointer, groups: Index, zero_point: Pointer, terms: list[Pointer]
    ) -> None:
        panels, dot = self.panels, self.dot
        size, pitch = dot.columns * dot.group, self._depth * panels.lanes
        for vector in taps.address.code.range(groups * (panels.lanes // dot.columns)):
            first = taps + vector * size
            weights = [
                [panels.load(first + (3 * y + x) * pitch, dot, zero_point) for x in range(3)]
                for y in range(3)
            ]
            for term, value in zip(terms, _along_both_axes(_weight_terms, weights), strict=True):
                (term + vector * size).store(value)

    def _multiply(
        self,
        inputs: Pointer,
        weights: Pointer,
        sums: Pointer,
        first_group: Index,
        groups: Index,
        tap: Pointer,
    ) -> None:
        """Add a chunk to one term's sums, for every patch, and fetch the next chunk of a tap."""
        code, dot = inputs.address.code, self.dot
        lanes, patches = self.panels.lanes, self.window.block_outputs
        tiles, columns = blocks(patches, self.rows), range(0, lanes, dot.columns)
        is_cut = self.chunk < self.panels.groups
        zero = code.constant(dot.total.times(dot.columns), 0)
        for tile in code.range(tiles):
            first = block_start(code, tile, self.rows, patches)
            places = [
                [sums + ((tile * self.rows + row) * lanes + column) for column in columns]
                for row in range(self.rows)
            ]
            totals = RegisterTile(dot, self.rows, [zero] * len(columns))
            for group in code.range(groups):
                if is_cut:
                    share = (tile * self.chunk + group) * blocks(lanes * dot.group, tiles)
                    (tap + (self.chunk * lanes * dot.group + share)).prefetch()
                start = inputs + (first * self._depth + group * dot.group)
                vectors = (weights + (group * lanes + column) * dot.group for column in columns)
                totals.add(
                    [start + row * self._depth for row in range(self.rows)],
                    [vector.load(dot.columns * dot.group) for vector in vectors],
                )
            for row, row_places in enumerate(places):
                for place, total in zip(row_places, totals.row(row), strict=True):
                    if is_cut:
                        is_first = code.compare("eq", first_group, 0)
                        total += code.select(is_first, zero, place.load(dot.columns))
                    place.store(total)

    def _place_of_sums(self, code: Code, patch: Index) -> Index:
        """The last tile moves back, but has places of its own, or it would add a chunk twice."""
        patches = self.window.block_outputs
        if not (overlap := -patches % self.rows):
            return patch
        is_earlier = code.compare("slt", patch, patches + overlap - self.rows)
        return code.select(is_earlier, 0, overlap) + patch

    def _finish(
        self,
        call: KernelCall,
        block: InputBlock,
        terms: list[Pointer],
        first_column: Index,
        epilogue: BoundEpilogue,
    ) -> None:
        code, panels = call.code, self.panels
        lanes = floor_power_of_two(min(panels.width, self.dot.columns))
        for vector in code.range(blocks(panels.width, lanes)):
            column = block_start(code, vector, lanes, panels.width)
            for patch in code.range(self.window.block_outputs):
                place = self._place_of_sums(code, patch) * panels.lanes + column
                sums = [(term + place).load(lanes) for term in terms]
                totals = _along_both_axes(_outputs, [sums[y : y + 4] for y in range(0, 16, 4)])
                if self.dot.total.is_float:
                    whole = totals[0] + totals[1] + (totals[2] + totals[3])
                    call.require(code.compare("eq", whole - whole, 0))
                steps = unravel(patch, [axis.block for axis in self.window.axes])
                batch, down, across = (a + b for a, b in zip(block.origin, steps, strict=True))
                for (dy, dx), total in zip(product((0, 1), repeat=2), totals, strict=True):
                    y, x = 2 * down + dy, 2 * across + dx
                    # The last patch of an odd size reaches over the edge.
                    ends = ((y, self.height, dy), (x, self.width, dx))
                    with code.below([(at, size) for at, size, is_far in ends if size % 2 * is_far]):
                        position = (batch * self.height + y) * self.width + x
                        exact = total * (1 / GAIN) if total.type.is_float else total >> 2
                        epilogue.store((position, first_column + column), lanes, exact)
