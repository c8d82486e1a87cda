"""The accumulation of a 3x3 convolution that takes Winograd's shorter way where that pays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tosakit.compiler import packing, tiling
from tosakit.compiler.dot_products import Contraction
from tosakit.compiler.expr import Expr
from tosakit.compiler.steps import Launch
from tosakit.compiler.views import View
from tosakit.ir.extents import is_fixed
from tosakit.kernels.indexing import blocks
from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.types import F32, I16, I32
from tosakit.kernels.window import InputAxis
from tosakit.kernels.winograd import GAIN, WinogradKernel

_FEWEST_CHANNELS = 16
_FEWEST_OUTPUTS = 36
"""With less, turning inputs and weights into terms costs more than the products that it saves."""
_LEAST_SHARE = 1 / 16
_PANEL_COLUMNS = 32
_CHUNK_GROUPS = 64
"""Few enough that the weights' terms stay in a near cache."""
_BLOCK_PATCHES = 56
"""Enough to pay for turning the weights, which each block does anew."""
_SMALL_BLOCK_PATCHES = 16
"""Few enough that, with few channels, their terms stay in the first cache level."""


@dataclass(frozen=True)
class Convolution(Contraction):
    """A CONV2D whose floats may be summed in any way that meets the specification's loose bound."""

    def launches(self, body: Expr, output: View, target: CpuTarget) -> Iterator[Launch]:
        dot = self._choose_dot(target)
        if not self._suits_winograd(dot):
            yield from super().launches(body, output, target)
            return
        whole = self._window(dot.operand)
        batch, *sides = whole.axes
        patches = [
            axis._replace(outputs=blocks(axis.outputs, 2), taps=4, stride=2) for axis in sides
        ]
        window, columns = replace(whole, axes=(batch, *patches)), int(output.shape[-1])
        # A narrow panel has fewer terms, and more rows for each load of them.
        widest = _PANEL_COLUMNS if target.lanes > 8 and columns % _PANEL_COLUMNS == 0 else columns
        rows = tiling.choose_tile(widest, dot, False, target, _BLOCK_PATCHES).rows
        patch_bytes = 16 * (window.channels + columns) * dot.operand.bytes
        is_small = _SMALL_BLOCK_PATCHES * patch_bytes <= 2 * target.level_1_bytes
        most = _SMALL_BLOCK_PATCHES if is_small else _BLOCK_PATCHES
        first_axis = 0 if is_fixed(batch.outputs) else 1  # its blocks have to be static
        window = tiling.block_for_contraction(window, rows, most, first_axis, target)
        tile = tiling.choose_tile(widest, dot, False, target, window.block_outputs)
        panels = replace(self._panels(whole, tile.width, dot), runs=9, run_length=whole.channels)
        packed, launches = packing.pack(self.weights.view, self.weights.zero_point, panels, target)
        yield from launches
        epilogue, views = self._epilogue(body, dot, output)
        height, width = (axis.outputs for axis in sides)
        kernel = WinogradKernel(
            window,
            height,
            width,
            panels,
            dot,
            tile.rows,
            min(panels.groups, _CHUNK_GROUPS),
            epilogue,
        )
        reads = [self.input.view, self._staging_values(dot), packed, self._zero_point(dot), *views]
        yield Launch(kernel, reads, output)

    def _suits_winograd(self, dot: Dot) -> bool:
        """Terms of bytes take 16 bits, so where there is a dot product of bytes nothing is won."""
        _, height, width = self._window(dot.operand).axes
        _, columns, *_, channels = self.weights.view.shape
        fits = dot.operand == F32 or (
            dot.operand == I16 and I16.holds(0, max(GAIN * self.input.peak, 9 * self.weights.peak))
        )
        return (
            all((axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in (height, width))
            and is_fixed(height.outputs, width.outputs, height.size, width.size)
            and min(channels, columns) >= _FEWEST_CHANNELS
            and min(height.outputs, width.outputs, height.size, width.size) >= 4
            and height.outputs * width.outputs >= _FEWEST_OUTPUTS
            and fits
            and I32.holds(0, GAIN * self.bound)
            and (dot.operand != F32 or self._has_even_weights())
        )

    def _has_even_weights(self) -> bool:
        """Whether the taps that meet the input at a corner have a fair share of each filter.

        Rounding errors grow with all nine, but the specification's bound leaves out the padding.
        """
        _, *sides = self._window(F32).axes
        if not any(axis.is_padded for axis in sides):
            return True
        if self.weights.view.buffer.data is None:
            return False
        sizes = np.abs(self.weights.view.array()[0, :, 0]).sum(-1, np.float64)
        corners = product(*map(_taps_at_the_ends, sides))
        least = np.min([sizes[:, down, across].sum((1, 2)) for down, across in corners], axis=0)
        return bool((least >= _LEAST_SHARE * sizes.sum((1, 2))).all())


def _taps_at_the_ends(axis: InputAxis) -> tuple[slice, slice]:
    """The fewest that meet the input for any one output, near the start and near the end."""
    after = axis.span(axis.outputs) - axis.before - axis.size
    return slice(min(axis.before, 2), None), slice(3 - min(after, 2))
