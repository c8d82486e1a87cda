"""The accumulations of convolutions and matrix products: from views to tiled kernels."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tosakit.compiler import packing, tiling
from tosakit.compiler.expr import Expr, literal, split_addend
from tosakit.compiler.maps import map_launch
from tosakit.compiler.steps import Accumulation, Launch, freeze_epilogue
from tosakit.compiler.views import View
from tosakit.ir.extents import same, typical
from tosakit.kernels.contraction import ContractionKernel, Panels, depth_walk
from tosakit.kernels.depthwise import DepthwiseKernel
from tosakit.kernels.formula import Epilogue
from tosakit.kernels.indexing import blocks, round_up
from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.types import EXACT_IN_FP32, F32, F64, I8, I16, I32, Type
from tosakit.kernels.window import InputAxis, InputWindow
from tosakit.numerics.dtypes import Array

_BLOCK_OUTPUTS = 128
"""Enough outputs to pay for fetching a panel, and few enough that their cache lines stay near."""
_SHALLOW_DEPTH = 128
"""With no more bytes than this to a sum, rescaling it is much of the work."""
_WIDENED_WEIGHTS = 1 << 14
_MOST_GROUPED_TAPS = 49
"""A depthwise kernel on bytes unrolls its taps."""
_PREFETCHED_BYTES = 1 << 16
"""Larger weights are unlikely to be in a near cache."""


@dataclass(frozen=True)
class Factor:
    """One side of a dot product."""

    view: View
    zero_point: int = 0
    known: tuple[int, int] | None = None
    """Bounds on elements that are no constants, if closer than those of their type."""

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The bounds of an integer element less the zero point."""
        data, bounds = self.view.buffer.data, self.known or self.view.buffer.type.limits
        low, high = bounds if data is None else (data.min(), data.max())
        return int(low) - self.zero_point, int(high) - self.zero_point

    @property
    def peak(self) -> int:
        return max(-self.limits[0], self.limits[1])


@dataclass(frozen=True)
class WeightedSum(Accumulation):
    """The input is [*positions, channel], with one of `axes` for each of the positions."""

    input: Factor
    weights: Factor
    axes: tuple[InputAxis, ...]
    bound: int
    """No partial sum of integers is greater in magnitude."""

    def reads(self) -> Iterator[View]:
        yield from (self.input.view, self.weights.view)

    @property
    def _outputs(self) -> int:
        return math.prod(axis.outputs for axis in self.axes)

    def _window(self, staged: Type) -> InputWindow:
        """The input as kernels take it, not yet cut into blocks."""
        view = self.input.view
        axes = tuple(
            axis._replace(size=size, pitch=pitch if size > 1 else 0)
            for axis, size, pitch in zip(self.axes, view.shape, view.strides, strict=False)
        )
        channels = int(view.shape[-1])
        pitch = view.strides[-1] if channels > 1 else 1
        return InputWindow(view.buffer.type, axes, channels, pitch, staged)

    def _excess(self, dot: Dot) -> int:
        """Bytes have no room to subtract a zero point, so they are staged with this much more."""
        return self.input.zero_point + dot.input_bias if dot.operand == I8 else 0

    def _staging_values(self, dot: Dot) -> View:
        """What staging subtracts from inputs, and what it writes as padding."""
        excess = self._excess(dot)
        return View.constant(np.array([self.input.zero_point - excess, excess], np.int32), I32)

    def _epilogue(self, body: Expr, dot: Dot, output: View) -> tuple[Epilogue, list[View]]:
        """The body for a kernel whose indices are (output position, channel)."""
        *positions, channel = range(len(output.shape))
        body = _with_total(body, Expr("total", dot.total))
        return freeze_epilogue(body, output, (positions, [channel]))

    def _starts(self, body: Expr, dot: Dot, weight_sums: Array) -> tuple[Expr, Array]:
        """For bytes: the body less its bias, and what each channel's sum starts from.

        That is the bias, less what the excess in the inputs will add. Both may wrap on the way.
        """
        starts = -self._excess(dot) * weight_sums
        readers = [n for n in body.nodes() if any(a.operation == "total" for a in n.arguments)]
        if len(readers) == 1 and readers[0].type == I32 and (parts := split_addend(readers[0])):
            (biased,) = readers
            total = Expr("total", I32, range=(biased.low, biased.high))
            body = body.rewrite(replace=lambda node: total if node is biased else None)
            starts = starts + parts[1].reshape(-1)
        return body, starts.astype(np.int32)


def _reads_padding(axis: InputAxis) -> bool:
    """Like `is_padded`, but not merely because there are extents."""
    return not same(axis.before, 0) or axis.span(axis.outputs) > axis.size


def _with_total(body: Expr, total: Expr) -> Expr:
    """`body`, with its total taken from an expression of any type."""
    return body.rewrite(
        replace=lambda node: total.to(node.type) if node.operation == "total" else None
    )


@dataclass(frozen=True)
class Contraction(WeightedSum):
    """A dense dot product. The weights are [matrix, column, *taps, channel].

    There is one matrix, or one for each position along the first axis.
    """

    @property
    def macs(self) -> int:
        return self._outputs * math.prod(self.weights.view.shape[1:])

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        dot = self._choose_dot(target)
        zero_point = self.weights.zero_point
        window, tile = self._tile(dot, output.buffer.type, target)
        panels = self._panels(window, tile.width, dot)
        packed, launches = packing.pack(self.weights.view, zero_point, panels, target)
        yield from launches

        reads = [self.input.view, self._staging_values(dot), packed, self._zero_point(dot)]
        if dot.operand == I8:
            body, starts = self._starts(body, dot, self._weight_sums())
            reads.append(packing.by_panel(starts, panels))
        epilogue, views = self._epilogue(body, dot, output)
        task_panels = tiling.panels_per_task(window, panels)
        has_many_tiles = typical(window.block_outputs) > tile.rows
        prefetches = packed.buffer.bytes > _PREFETCHED_BYTES and has_many_tiles
        kernel = ContractionKernel(
            window, panels, dot, tile.rows, task_panels, prefetches, epilogue
        )
        yield Launch(kernel, [*reads, *views], output)

    def _weight_sums(self) -> Array:
        """For each column of a constant matrix of integers."""
        weights = self.weights.view.array()[0].reshape(self.weights.view.shape[1], -1)
        return np.asarray(weights.sum(1, np.int64) - self.weights.zero_point * weights.shape[1])

    def _zero_point(self, dot: Dot) -> View:
        return View.constant(np.array(self.weights.zero_point, dot.operand.numpy), dot.operand)

    def _panels(self, window: InputWindow, width: int, dot: Dot) -> Panels:
        matrices, columns, *_ = self.weights.view.shape
        element = self._packed_element(dot)
        runs, run_length = depth_walk(window)
        return Panels(
            element,
            columns,
            width,
            lanes=round_up(width, dot.columns),
            runs=math.prod(size for size, _ in runs),
            run_length=run_length,
            group=dot.group,
            has_zero_point=element == I8 and not I8.holds(*self.weights.limits),
            per_batch=matrices > 1,
        )

    def _choose_dot(self, target: CpuTarget) -> Dot:
        view, weights = self.input.view, self.weights
        if view.buffer.type.is_float:
            return target.dot(F32)
        # A pair of the least int16 would wrap in `pmaddwd`, but has a bound beyond int32 too.
        if self.bound > I32.limits[1]:
            return target.dot(F64)
        is_one_constant = weights.view.buffer.data is not None and weights.view.shape[0] == 1
        takes_bytes = view.buffer.type == I8 and is_one_constant
        return target.dot(I8, I16, rows=typical(self._outputs)) if takes_bytes else target.dot(I16)

    def _packed_element(self, dot: Dot) -> Type:
        """Weights stay bytes, which the kernel widens, unless they are few."""
        weights = self.weights.view
        if weights.buffer.type != I8 or dot.operand == I8:
            return dot.operand
        is_small = weights.size <= _WIDENED_WEIGHTS and self._outputs > 1
        return I16 if is_small and dot.operand == I16 else I8

    def _tile(self, dot: Dot, result: Type, target: CpuTarget) -> tuple[InputWindow, tiling.Tile]:
        """The window in blocks, and the register tile that suits a block."""
        matrices, columns, *_ = self.weights.view.shape
        window = self._window(dot.operand)
        if matrices == 1:
            window = window.flattened()
        is_padded = any(map(_reads_padding, window.axes))
        if window.element.is_float and window.channel_pitch == 1 and not is_padded:
            window = replace(window, staged=None)
        widens = self._packed_element(dot) != dot.operand
        is_shallow = dot.operand == I8 and self.weights.view.size <= columns * _SHALLOW_DEPTH
        choose = partial(tiling.choose_tile, columns, dot, widens, target, is_shallow=is_shallow)
        tile = choose(typical(self._outputs // matrices))
        row_bytes = window.channels * dot.operand.bytes + columns * result.bytes
        most = max(_BLOCK_OUTPUTS, target.level_1_bytes // row_bytes)
        window = tiling.block_for_contraction(window, tile.rows, most, int(matrices > 1), target)
        return window, choose(typical(window.block_outputs))


@dataclass(frozen=True)
class TransposedContraction(Contraction):
    """A transposed convolution: input `i` and tap `t` add to output `i * stride + t + before`.

    The outputs that share a remainder by the strides meet the same taps, so each such phase is a
    plain convolution, and no zeros are inserted or multiplied.
    """

    @property
    def macs(self) -> int:
        return self.input.view.size * math.prod(self.weights.view.shape[1:-1])

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        if any(axis.stride > axis.taps for axis in self.axes):  # some outputs meet no tap
            yield map_launch(_with_total(body, literal(0, I32)), output, target)
        first_taps = (range(min(axis.stride, axis.taps)) for axis in self.axes)
        steps = (*(axis.stride for axis in self.axes), 1)
        for phase in itertools.product(*first_taps):
            plain, start = self._phase(phase)
            shape = (*(axis.outputs for axis in plain.axes), output.shape[-1])
            if 0 not in shape:
                select = partial(View.slice, start=(*start, 0), shape=shape, steps=steps)
                yield from plain.launches(body.rewrite(select), select(output), target)

    def _phase(self, first_taps: tuple[int, ...]) -> tuple[Contraction, list[int]]:
        """The plain convolution of the outputs that meet these taps, and the first such output."""
        weights = self.weights.view
        axes, starts = [], []
        for index, (axis, first_tap) in enumerate(zip(self.axes, first_taps, strict=True)):
            taps = range(first_tap, axis.taps, axis.stride)
            shift, start = divmod(axis.before + first_tap, axis.stride)
            outputs = max(blocks(axis.outputs - start, axis.stride), 0)
            axes.append(InputAxis(outputs, len(taps), before=shift + len(taps) - 1))
            starts.append(start)
            weights = weights.along(2 + index, taps[-1], len(taps), -axis.stride)  # last tap first
        factor = replace(self.weights, view=weights)
        return Contraction(self.input, factor, tuple(axes), self.bound), starts


@dataclass(frozen=True)
class Depthwise(WeightedSum):
    """A dot product for each channel by itself. The weights are [*taps, channel]."""

    @property
    def macs(self) -> int:
        return self._outputs * self.weights.view.size

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        dot, weights = self._choose_dot(output.shape[-1], target), self.weights
        whole = self._window(dot.operand)
        static = tiling.assured(whole)
        lanes, channels, pixels, height, width = tiling.tile_depthwise(static, dot, target)
        *outer, down, across = whole.axes
        sides = down._replace(block=height.block), across._replace(block=width.block)
        window = replace(whole, axes=(*outer, *sides), channels=channels)
        parts = 1
        if dot.operand == I8:
            filters = weights.view.array().astype(np.int16) - weights.zero_point
            packed = packing.group_filters(filters, dot.group)
            parts = packed.shape[2]
            body, starts = self._starts(body, dot, filters.sum((0, 1), np.int64))
            reads = [packed, View.constant(starts, I32)]
        else:
            packed, launches = packing.convert(
                weights.view, weights.zero_point, dot.operand, target
            )
            yield from launches
            reads = [packed]
        epilogue, views = self._epilogue(body, dot, output)
        kernel = DepthwiseKernel(window, whole.channels, dot, parts, pixels, lanes, epilogue)
        yield Launch(kernel, [self.input.view, self._staging_values(dot), *reads, *views], output)

    def _choose_dot(self, channels: int, target: CpuTarget) -> Dot:
        """Bytes where that pays. Other integers are multiplied as floats that hold them exactly."""
        weights = self.weights
        height, width, _ = weights.view.shape
        takes_bytes = self.input.view.buffer.type == I8 and weights.view.buffer.data is not None
        is_grouped = height > 1 and height * width <= _MOST_GROUPED_TAPS
        if takes_bytes and is_grouped and weights.limits[1] <= 2 * I8.limits[1]:
            dot = target.dot(I8, F32)
            if dot.operand == I8 and channels >= dot.columns // 2:
                return dot
        return target.dot(F32 if self.bound <= EXACT_IN_FP32 else F64)
