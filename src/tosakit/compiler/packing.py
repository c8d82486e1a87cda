"""Rearranging weights into the panels that the contraction kernel streams through."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosakit.compiler.expr import constant, load
from tosakit.compiler.maps import map_launch
from tosakit.compiler.steps import Launch
from tosakit.compiler.views import NeedsCopy, View, aligned_bytes
from tosakit.kernels.contraction import Panels
from tosakit.kernels.indexing import round_up
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.types import I8, I32, Type
from tosakit.numerics.dtypes import Array

Copies = list[tuple[View, View]]
"""Pairs of a destination and a source of the same shape."""


def pack(
    weights: View, zero_point: int, panels: Panels, target: CpuTarget
) -> tuple[View, list[Launch]]:
    """Pack [matrix, column, *depth]: constants now, and others by the launches that are given."""
    packing = partial(_pack, weights, zero_point, panels, target)
    if weights.buffer.data is None:
        return packing()
    # Every step of an unrolled RNN has the same weights.
    return weights.shared_copy((zero_point, panels), lambda: packing()[0]), []


def _pack(
    weights: View, zero_point: int, panels: Panels, target: CpuTarget
) -> tuple[View, list[Launch]]:
    shape = (*weights.shape[:2], panels.runs, panels.run_length)
    launches: list[Launch] = []
    try:
        weights = weights.reshape(shape)
    except NeedsCopy:
        copy, launches = convert(weights, 0, weights.buffer.type, target)
        weights = copy.reshape(shape)
    packed = View.new(panels.element, (weights.shape[0], *panels.shape))
    copies = list(_panel_copies(packed, weights, panels))
    # Gaps get the weight that counts as zero.
    subtracted, gap = (0, zero_point) if panels.has_zero_point else (zero_point, 0)
    return packed, launches + _fill(packed, copies, subtracted, gap, target)


def convert(
    weights: View, zero_point: int, type: Type, target: CpuTarget
) -> tuple[View, list[Launch]]:
    """Copy weights in order, less a zero point, as another type."""
    packed = View.new(type, weights.shape)
    return packed, _fill(packed, [(packed, weights)], zero_point, 0, target)


def by_panel(columns: Array, panels: Panels) -> View:
    """An int32 for each column, as [panel][lane] with zeros for padding."""
    firsts = np.minimum(np.arange(panels.count) * panels.width, panels.columns - panels.width)
    table = np.zeros((panels.count, panels.lanes), np.int32)
    table[:, : panels.width] = columns[firsts[:, None] + np.arange(panels.width)]
    return View.constant(table, I32)


def group_filters(filters: Array, group: int) -> View:
    """Depthwise weights [height, width, channel] as bytes, in two parts if one cannot hold them."""
    height, width, channels = filters.shape
    first = filters.clip(*I8.limits)
    parts = [first] if (first == filters).all() else [first, filters - first]
    padded = np.zeros((round_up(height, group), width, len(parts), channels), np.int8)
    padded[:height] = np.stack(parts, 2)
    return View.constant(np.moveaxis(padded.reshape(-1, group, *padded.shape[1:]), 1, -1), I8)


def _panel_copies(packed: View, weights: View, panels: Panels) -> Iterator[tuple[View, View]]:
    """A copy for each member of a group: of the whole panels, and of a last one that moves back."""
    matrices, columns, runs, length = weights.shape
    spans = [(0, 0, columns // panels.width)]
    if columns % panels.width:
        spans.append((panels.count - 1, columns - panels.width, 1))
    for first_panel, first_column, count in spans:
        source = weights.along(1, first_column, count * panels.width)
        source = source.reshape((matrices, count, panels.width, runs, length))
        destination = packed.along(1, first_panel, count).along(4, 0, panels.width)
        for member in range(min(panels.group, length)):
            groups = len(range(member, length, panels.group))
            part = source.along(4, member, groups, panels.group).permute((0, 1, 3, 4, 2))
            place = destination.along(3, 0, groups).along(5, member, 1)
            yield place.reshape(part.shape), part


def _fill(
    packed: View, copies: Copies, zero_point: int, gap: int, target: CpuTarget
) -> list[Launch]:
    """Make the copies now if their source is constant, or else give launches that make them."""
    buffer = packed.buffer
    has_gaps = sum(place.size for place, _ in copies) < buffer.size
    if copies[0][1].buffer.data is not None:
        buffer.data = aligned_bytes(buffer.bytes).view(buffer.type.numpy)
        if has_gaps:
            buffer.data.fill(gap)
        for place, source in copies:
            np.copyto(place.array(), source.array(), casting="unsafe")
            if zero_point:
                place.array()[...] -= np.array(zero_point).astype(buffer.type.numpy)
        return []
    launches = [map_launch(constant(gap, buffer.type), packed, target)] if has_gaps else []
    for place, source in copies:
        value = load(source) - constant(zero_point, I32) if zero_point else load(source)
        launches.append(map_launch(value, place, target))
    return launches
