"""Choosing register tiles and cache blocks, from rough counts of cycles."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tosakit.ir.extents import is_fixed, typical
from tosakit.kernels.contraction import Panels
from tosakit.kernels.indexing import blocks, even_block, floor_power_of_two, round_up
from tosakit.kernels.isa.description import CpuTarget, Dot
from tosakit.kernels.window import InputAxis, InputWindow

_TASK_MACS = 1 << 19
_MAX_ROWS = 8
"""Each row of a tile may need a register for its address."""
_DEPTHWISE_TOTALS = 8
"""Registers of sums: enough to hide the latency of two multiply-add units."""
_EPILOGUE_REGISTERS = 5
"""For each vector of channels: a multiplier and an addend, in two halves each, and a shift."""
_TASK_CYCLES = 150
_ASSURED_OUTPUTS = (32, 8, 4, 1)


class Tile(NamedTuple):
    rows: int
    width: int
    """Columns."""


@lru_cache(maxsize=1024)
def choose_tile(
    columns: int,
    dot: Dot,
    widens: bool,
    target: CpuTarget,
    outputs: int,
    is_shallow: bool = False,
) -> Tile:
    """The tile that covers `outputs` by `columns` soonest.

    With `widens` the weights are converted as they are loaded.
    One that `is_shallow` leaves registers for its epilogue's constants, where there are enough.
    """
    lanes = dot.columns

    def tiles() -> Iterator[Tile]:
        for vectors in range(
            1, min(blocks(columns, lanes), 8 if outputs == 1 else 4 * dot.rows) + 1
        ):
            spare = target.registers - vectors - (1 if dot.accumulates else 2)
            most = min(spare // vectors * dot.rows, outputs, _MAX_ROWS)
            for rows in range(most, 0, -1):
                yield Tile(rows, min(vectors * lanes, columns))

    def cycles(tile: Tile) -> float:
        vectors = blocks(tile.width, lanes)
        # Two multiplications or two loads a cycle, unless too few sums are under way.
        products, loads = blocks(tile.rows, dot.rows) * vectors, tile.rows + vectors
        latency = 4.5 if dot.accumulates else 1
        step = max((products + widens * vectors / 2) / 2, loads / 2, latency) + 0.1 * loads + 0.3
        if is_shallow and target.registers > 16 and outputs > 1:
            held = products + vectors * (1 + _EPILOGUE_REGISTERS) + 2
            step *= 1.05 if held > target.registers else 1
        return step * blocks(outputs, tile.rows) * blocks(columns, tile.width)

    return min(tiles(), key=cycles)


def block_for_contraction(
    window: InputWindow, rows: int, most_outputs: int, first_axis: int, target: CpuTarget
) -> InputWindow:
    """The window cut into blocks, along the axes from `first_axis` on."""
    axes = list(window.axes)
    element_bytes = (window.staged or window.element).bytes

    def input_bytes(index: int, block: int) -> int:
        trial = [*axes[:index], axes[index]._replace(block=block), *axes[index + 1 :]]
        return math.prod(axis.staged for axis in trial) * window.channels * element_bytes

    for index in reversed(range(first_axis, len(axes))):
        axis, inner = axes[index], math.prod(axis.block for axis in axes[index + 1 :])
        # A padded line is staged fastest whole.
        keeps_line = index == len(axes) - 1 and axis.is_padded and is_fixed(axis.outputs)
        outputs = typical(axis.outputs)
        most = outputs if keeps_line else min(outputs, max(most_outputs // inner, 1))
        while (
            most * inner > 4 * rows and most > 1 and input_bytes(index, most) > target.level_2_bytes
        ):
            most = most * 3 // 4
        if not is_fixed(axis.outputs):
            axes[index] = axis._replace(block=even_block(axis.outputs, most))
            break
        block = most if most == outputs else _least_waste(outputs, most, inner, rows)
        axes[index] = axis._replace(block=block)
        if block < outputs:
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
    outputs = window.block_outputs if is_fixed(window.block_outputs) else _ASSURED_OUTPUTS[0]
    macs_per_panel = outputs * panels.lanes * panels.runs * panels.run_length
    most = min(max(_TASK_MACS // macs_per_panel, 1), panels.count)
    return next(count for count in range(most, 0, -1) if panels.count % count == 0)


def assured(window: InputWindow) -> InputWindow:
    """A static window to choose blocks by, none of whose axes has more outputs than this one's."""

    def static(axis: InputAxis) -> InputAxis:
        sizes = (size for size in _ASSURED_OUTPUTS if axis.outputs >= size)
        outputs = axis.outputs if is_fixed(axis.outputs) else next(sizes)
        return InputAxis(outputs, axis.taps, axis.stride, axis.dilation)

    return replace(window, axes=tuple(map(static, window.axes[-2:])), channel_pitch=1)


class DepthwiseTiling(NamedTuple):
    lanes: int
    channels: int
    pixels: int
    height: InputAxis
    width: InputAxis


@lru_cache(maxsize=1024)
def tile_depthwise(window: InputWindow, dot: Dot, target: CpuTarget) -> DepthwiseTiling:
    """Blocks of height, width and channels whose staged inputs stay in the first cache level."""
    native, element_bytes = dot.columns, dot.operand.bytes
    taps = blocks(window.axes[-2].taps, dot.group) * window.axes[-1].taps
    # With many registers, those of one vector of channels hold its weights and its scaling.
    widths = (1,) if target.registers > 16 and target.lanes > 8 else (1, 2)
    totals = _DEPTHWISE_TOTALS * (2 if dot.group > 1 and target.registers > 16 else 1)
    counts = [1, 2, 3, 4] if element_bytes > 1 else [1, 2, 4, 8, 12, 16]
    if element_bytes > 1 and target.lanes > 8 and window.axes[-1].stride > 1:
        counts.append(6)  # its time goes into reading, which is quicker with all the channels

    def tilings() -> Iterator[DepthwiseTiling]:
        for registers, vectors, width in product(widths, counts, _splits(window.axes[-1])):
            lanes = floor_power_of_two(min(window.channels, registers * native))
            channels = min(vectors * lanes, window.channels)
            pixels = even_block(width.block, totals // registers)
            lines = target.level_1_bytes // (width.staged * channels * element_bytes)
            yield DepthwiseTiling(lanes, channels, pixels, _tallest(window.axes[-2], lines), width)

    def cycles(tiling: DepthwiseTiling) -> float:
        lanes, channels, pixels, height, width = tiling
        totals = pixels * blocks(lanes, native)
        copied = channels * element_bytes * 8 / target.vector_bits
        staging = height.staged * (
            width.staged * ((channels < window.channels) + 1.2 * copied) + 20
        )
        tile = taps * max(totals / 2, 4) + pixels + 2.5 * totals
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
