"""Choosing register tiles and cache blocks, from rough counts of cycles."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tosakit.kernels.contraction import Panels
from tosakit.kernels.indexing import blocks, even_block, floor_power_of_two, round_up
from tosakit.kernels.instructions import Dot
from tosakit.kernels.targets import CpuTarget
from tosakit.kernels.window import InputAxis, InputWindow

_LEVEL_1_BYTES = 20 << 10
_LEVEL_2_BYTES = 200 << 10
_BLOCK_OUTPUTS = 128
"""Enough outputs to pay for fetching a panel, and few enough that their cache lines stay near."""
_TASK_MACS = 1 << 19
_MAX_ROWS = 8
"""Each row of a tile may need a register for its address."""
_DEPTHWISE_TOTALS = 8
"""Registers of sums: enough to hide the latency of two multiply-add units."""
_TASK_CYCLES = 150


class Tile(NamedTuple):
    rows: int
    width: int
    """Columns."""


@lru_cache(maxsize=1024)
def choose_tile(
    columns: int, dot: Dot, widens: bool, extra: int, target: CpuTarget, outputs: int
) -> Tile:
    """The tile that covers `outputs` by `columns` soonest.

    With `widens` the weights are converted as they are loaded. Each row needs `extra` more sums.
    """
    lanes = dot.lanes(target)

    def tiles() -> Iterator[Tile]:
        for vectors in range(1, min(blocks(columns, lanes), 8 if outputs == 1 else 4) + 1):
            spare = target.registers - vectors - extra - (1 if dot.accumulates else 2)
            most = 1 if outputs == 1 else min(spare // (vectors + extra), outputs, _MAX_ROWS)
            for rows in range(most, 0, -1):
                yield Tile(rows, min(vectors * lanes, columns))

    def cycles(tile: Tile) -> float:
        vectors = blocks(tile.width, lanes)
        # Two multiplications or two loads a cycle, unless too few sums are under way.
        products, loads = tile.rows * (vectors + extra), tile.rows + vectors
        latency = 4.5 if dot.accumulates else 1
        step = max((products + widens * vectors / 2) / 2, loads / 2, latency) + 0.1 * loads + 0.3
        return step * blocks(outputs, tile.rows) * blocks(columns, tile.width)

    return min(tiles(), key=cycles)


def block_for_contraction(
    window: InputWindow, rows: int, row_bytes: int, first_axis: int
) -> InputWindow:
    """The window cut into blocks, along the axes from `first_axis` on."""
    most_outputs = max(_BLOCK_OUTPUTS, _LEVEL_1_BYTES // row_bytes)
    axes = list(window.axes)
    element_bytes = (window.staged or window.element).bytes

    def input_bytes(index: int, block: int) -> int:
        trial = [*axes[:index], axes[index]._replace(block=block), *axes[index + 1 :]]
        return math.prod(axis.staged for axis in trial) * window.channels * element_bytes

    for index in reversed(range(first_axis, len(axes))):
        axis, inner = axes[index], math.prod(axis.block for axis in axes[index + 1 :])
        # A padded line is staged fastest whole.
        keeps_line = index == len(axes) - 1 and axis.is_padded
        most = axis.outputs if keeps_line else min(axis.outputs, max(most_outputs // inner, 1))
        while most * inner > 4 * rows and most > 1 and input_bytes(index, most) > _LEVEL_2_BYTES:
            most = most * 3 // 4
        block = most if most == axis.outputs else _least_waste(axis.outputs, most, inner, rows)
        axes[index] = axis._replace(block=block)
        if block < axis.outputs:
            break
    return replace(window, axes=tuple(axes))


def _least_waste(size: int, most: int, inner: int, rows: int) -> int:
    """The block of at most `most` for which overlapping blocks and tiles repeat the least work."""
    fewest = blocks(size, most)
    candidates = {blocks(size, count) for count in range(fewest, fewest + min(2 * fewest, 24))}
    candidates |= {round_up(block, rows) for block in candidates}
    return min(
        (block for block in sorted(candidates) if block <= most),
        key=lambda block: blocks(size, block) * (blocks(block * inner, rows) + 0.25),
    )


def panels_per_task(window: InputWindow, panels: Panels) -> int:
    """As many as keep a task short, so that threads finish together."""
    macs_per_panel = window.block_outputs * panels.lanes * panels.runs * panels.run_length
    most = min(max(_TASK_MACS // macs_per_panel, 1), panels.count)
    return next(count for count in range(most, 0, -1) if panels.count % count == 0)


class DepthwiseTiling(NamedTuple):
    lanes: int
    channels: int
    pixels: int
    height: InputAxis
    width: InputAxis


@lru_cache(maxsize=1024)
def tile_depthwise(window: InputWindow, target: CpuTarget) -> DepthwiseTiling:
    """Blocks of height, width and channels whose staged inputs stay in the first cache level."""
    assert window.staged
    native, element_bytes = target.vector_bits // window.staged.bits, window.staged.bytes

    def tilings() -> Iterator[DepthwiseTiling]:
        for registers, vectors, width in product((1, 2), (1, 2, 3, 4), _splits(window.axes[-1])):
            lanes = floor_power_of_two(min(window.channels, registers * native))
            channels = min(vectors * lanes, window.channels)
            pixels = even_block(width.block, _DEPTHWISE_TOTALS // registers)
            lines = _LEVEL_1_BYTES // (width.staged * channels * element_bytes)
            yield DepthwiseTiling(lanes, channels, pixels, _tallest(window.axes[-2], lines), width)

    def cycles(tiling: DepthwiseTiling) -> float:
        lanes, channels, pixels, height, width = tiling
        totals = pixels * blocks(lanes, native)
        staging = height.staged * (width.staged * (1 + 1.2 * channels / native) + 20)
        tile = height.taps * width.taps * max(totals / 2, 4) + pixels + 2.5 * totals
        tiles = height.block * blocks(width.block, pixels) * blocks(channels, lanes)
        tasks = blocks(height.outputs, height.block) * blocks(width.outputs, width.block)
        return tasks * blocks(window.channels, channels) * (staging + tiles * tile + _TASK_CYCLES)

    return min(tilings(), key=cycles)


def _splits(axis: InputAxis) -> list[InputAxis]:
    """A few ways to cut an axis into even blocks."""
    sizes = {even_block(axis.outputs, most) for most in (16, 32, 64)}
    rounded = {min(round_up(size, 4), axis.outputs) for size in sizes}
    return [axis._replace(block=size) for size in sorted(sizes | rounded)]


def _tallest(axis: InputAxis, staged: int) -> InputAxis:
    """The axis in even blocks, each with at most `staged` inputs if that can be."""
    most = max((staged - axis.span(1)) // axis.stride + 1, staged // axis.taps)
    return axis._replace(block=even_block(axis.outputs, most))
