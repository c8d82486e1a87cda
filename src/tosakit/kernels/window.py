"""The input of a convolution, and how a task stages the part that it needs.

Staging copies that part to scratch memory in the type that the inner loop multiplies, less the
zero point and with the padding written out, so that inner loops have no special cases.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tosakit.ir.extents import is_fixed, same
from tosakit.kernels.dsl import Code, Index, KernelValue
from tosakit.kernels.indexing import Dims, block_start, blocks, cover, unravel
from tosakit.kernels.kernel import KernelCall
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import I32, Type

_SLACK_BYTES = 64
"""A grouped dot product may read a little past the staged data, and multiply that by zero."""


class InputAxis(NamedTuple):
    """Output `o` reads, for each tap `t`, the input at `o * stride + t * dilation - before`."""

    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    size: int = 0
    """How many inputs there are."""
    pitch: int = 0
    """The distance in memory from one input to the next."""
    block: int = 1
    """How many outputs one task computes."""

    def span(self, outputs: int) -> int:
        """How many inputs so many outputs reach over, those in the gaps included."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def is_plain(self) -> bool:
        """Whether each output reads just the input of the same index."""
        is_pointwise = (self.taps, self.stride) == (1, 1) and same(self.before, 0)
        return is_pointwise and same(self.outputs, self.size)

    @property
    def is_padded(self) -> bool:
        """Whether it may be, if only a run tells."""
        if not is_fixed(self.outputs, self.before, self.size):
            return not self.is_plain
        return self.before > 0 or self.span(self.outputs) - self.before > self.size

    @property
    def is_sparse(self) -> bool:
        """Whether a block's inputs lie so far apart that a copy for each tap is smaller."""
        if not is_fixed(self.block):
            return self.taps < self.stride
        return self.taps * self.block < self.span(self.block)

    @property
    def staged(self) -> int:
        """How many inputs a block's staged copy has along this axis."""
        return self.taps * self.block if self.is_sparse else self.span(self.block)


@dataclass(frozen=True)
class InputWindow:
    """An input with any number of sliding axes, the batch included, and one of channels."""

    element: Type
    axes: tuple[InputAxis, ...]
    channels: int
    """How many channels one task reads."""
    channel_pitch: int
    staged: Type | None
    """The type of the staged copy, or None where the input can be read in place.

    A float that is staged as 16 bits must be a bf16.
    """

    def flattened(self) -> "InputWindow":
        """The same window, with neighbouring plain axes joined where memory allows."""
        axes: list[InputAxis] = []
        for axis in (axis for axis in self.axes if not axis.is_plain or axis.size > 1):
            follows = axes and axes[-1].is_plain and same(axes[-1].pitch, axis.size * axis.pitch)
            if follows and axis.is_plain:
                size = axes.pop().size * axis.size
                axes.append(axis._replace(outputs=size, size=size))
            else:
                axes.append(axis)
        return replace(self, axes=tuple(axes) or self.axes[-1:])

    @property
    def block_counts(self) -> list[int]:
        return [blocks(axis.outputs, axis.block) for axis in self.axes]

    @property
    def block_outputs(self) -> int:
        return math.prod(axis.block for axis in self.axes)

    @property
    def staged_size(self) -> int:
        return math.prod(axis.staged for axis in self.axes) * self.channels

    @property
    def scratch_bytes(self) -> int:
        return self.staged_size * self.staged.bytes + _SLACK_BYTES if self.staged else 0

    @cached_property
    def pitches(self) -> list[int]:
        """For each axis, the distance between neighbours in what the inner loop reads."""
        if self.staged is None:
            return [axis.pitch for axis in self.axes]
        sizes = [axis.staged for axis in self.axes]
        return [math.prod(sizes[index + 1 :]) * self.channels for index in range(len(sizes))]

    def _walks(self) -> list[tuple[InputAxis, int, int]]:
        """Each axis, with the distance from output to output and from tap to tap."""
        return [
            (axis, pitch, pitch * axis.block)
            if self.staged and axis.is_sparse
            else (axis, pitch * axis.stride, pitch * axis.dilation)
            for axis, pitch in zip(self.axes, self.pitches, strict=True)
        ]

    @property
    def output_walk(self) -> Dims:
        """From a block's first input to the first input of each of its outputs."""
        return tuple((axis.block, pitch) for axis, pitch, _ in self._walks())

    @property
    def tap_walk(self) -> Dims:
        """From an output's first input to that of each tap."""
        return tuple((axis.taps, pitch) for axis, _, pitch in self._walks())

    @property
    def row_walk(self) -> Dims:
        """From a block's first output to each of the others, counted through the whole output."""
        outputs = [axis.outputs for axis in self.axes]
        return tuple(
            (axis.block, math.prod(outputs[index + 1 :])) for index, axis in enumerate(self.axes)
        )


class InputBlock:
    """One block of a window within a kernel. Operands: the input, then its two staging values.

    Those are 32-bit integers: what to subtract from an input, and what to write as padding.
    """

    def __init__(
        self, call: KernelCall, window: InputWindow, index: Index, first_channel: Index = 0
    ) -> None:
        self._code: Code = call.code
        self._window = window
        self._input = call.operand(window.element) + first_channel * window.channel_pitch
        self._values = call.operand(I32)
        self.origin = [
            block_start(call.code, at, axis.block, axis.outputs)
            for at, axis in zip(unravel(index, window.block_counts), window.axes, strict=True)
        ]
        """The coordinates of the block's first output."""
        self.first_row: Index = sum(
            at * pitch for at, (_, pitch) in zip(self.origin, window.row_walk, strict=True)
        )
        if window.staged:
            self.data = call.scratch.cast(window.staged)
        else:
            self.data = self._input + sum(
                (at * axis.stride - axis.before) * axis.pitch
                for at, axis in zip(self.origin, window.axes, strict=True)
            )

    def stage(self) -> None:
        """Make `data` hold the block's inputs, unless they are read in place."""
        if self._window.staged:
            self._stage_axis(0, self._input, self.data)

    def _stage_axis(self, depth: int, source: Pointer, staged: Pointer) -> None:
        """Stage one axis: padding, the inputs that exist, and padding again."""
        code, window = self._code, self._window
        axis, pitch = window.axes[depth], window.pitches[depth]
        if axis.is_sparse:
            copies, count, step = axis.taps, axis.block, axis.stride
        else:
            copies, count, step = 1, axis.staged, 1
        for tap in code.range(copies):
            first = self.origin[depth] * axis.stride + tap * axis.dilation + -1 * axis.before
            line = staged + tap * count * pitch
            start: Index = 0
            stop: Index = count
            if axis.is_padded:
                start = self._steps_below(0 - first, step, count)
                stop = self._steps_below(axis.size - first, step, count)
                self._pad(line, start, pitch)
                self._pad(line + stop * pitch, count - stop, pitch)
            inputs = source + (first + start * step) * axis.pitch
            self._stage_inputs(depth, inputs, step * axis.pitch, line + start * pitch, stop - start)

    def _stage_inputs(
        self, depth: int, source: Pointer, step: int, staged: Pointer, count: Index
    ) -> None:
        window = self._window
        pitch, is_last = window.pitches[depth], depth == len(window.axes) - 1
        if is_last and step == window.channels * window.channel_pitch:
            self._copy(source, staged, count)
            return
        for index in self._code.range(count):
            if is_last:
                self._copy(source + index * step, staged + index * pitch, 1)
            else:
                self._stage_axis(depth + 1, source + index * step, staged + index * pitch)

    def _steps_below(self, distance: Index, step: int, count: int) -> Index:
        """How many of `count` steps from 0 stay below `distance`."""
        return self._code.minimum((self._code.maximum(distance, 0) + (step - 1)) // step, count)

    def _copy(self, source: Pointer, staged: Pointer, pixels: Index) -> None:
        step = self._window.channel_pitch
        for start, lanes in self._vectors(pixels, self._window.channels):
            value = (source + start * step).load(lanes, step).splat(lanes)
            if not value.type.is_float:
                exact = I32 if staged.element.is_float else staged.element
                value = value.to(exact) - self._values.load().to(exact)
            elif not staged.element.is_float:
                value = value.view(I32) >> 16
            (staged + start).store(value.to(staged.element))

    def _pad(self, staged: Pointer, count: Index, pitch: int) -> None:
        fill: KernelValue = (self._values + 1).load().to(staged.element)
        for start, lanes in self._vectors(count, pitch):
            (staged + start).store(fill.splat(lanes))

    def _vectors(self, count: Index, size: int) -> Iterator[tuple[Index, int]]:
        """The start and lanes of vectors that cover `count` runs of `size` elements."""
        code, channels = self._code, self._window.channels
        if not is_fixed(size):
            count, size = count * (size // channels), channels
        if isinstance(count, int):
            count, size = min(count, 1), count * size
        if size == 0:
            return
        widest = 2 * code.target.vector_bits // self.data.element.bits
        for run in code.range(count):
            for start, lanes in cover(code, size, widest, unroll=2):
                yield run * size + start, lanes
