"""Rearranging weights into the panels that the contraction kernel streams through."""

import math
from collections.abc import Iterator

import numpy as np

from tosakit.engine.expr import constant, literal, load
from tosakit.engine.steps import Launch, map_launch
from tosakit.engine.views import Buffer, View, aligned_bytes
from tosakit.kernels.contraction import Panels
from tosakit.kernels.targets import Target
from tosakit.kernels.types import I32, Type

Copies = list[tuple[View, View]]
"""Pairs of a destination and a source of the same shape."""


def pack(
    weights: View, zero_point: int, panels: Panels, target: Target
) -> tuple[View, list[Launch]]:
    """Pack [matrix, column, run, element of the run], less a zero point."""
    packed = View.new(panels.element, (weights.shape[0], *panels.shape))
    return packed, _fill(packed, list(_panel_copies(packed, weights, panels)), zero_point, target)


def convert(
    weights: View, zero_point: int, type: Type, target: Target
) -> tuple[View, list[Launch]]:
    """Copy weights in order, less a zero point, as another type."""
    packed = View.new(type, weights.shape)
    return packed, _fill(packed, [(packed, weights)], zero_point, target)


def _panel_copies(packed: View, weights: View, panels: Panels) -> Iterator[tuple[View, View]]:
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


def _fill(packed: View, copies: Copies, zero_point: int, target: Target) -> list[Launch]:
    """Make the copies now if their source is constant, or else give launches that make them."""
    buffer = packed.buffer
    if copies[0][1].buffer.data is not None:
        _fill_now(buffer, copies, zero_point)
        return []
    has_gaps = sum(math.prod(place.shape) for place, _ in copies) < buffer.size
    launches = [map_launch(literal(0, buffer.type), packed, target)] if has_gaps else []
    for place, source in copies:
        value = load(source) - constant(zero_point, I32) if zero_point else load(source)
        launches.append(map_launch(value, place, target))
    return launches


def _fill_now(buffer: Buffer, copies: Copies, zero_point: int) -> None:
    buffer.data = aligned_bytes(buffer.bytes).view(buffer.type.numpy)
    for place, source in copies:
        destination = place.array()
        np.copyto(destination, source.array(), casting="unsafe")
        if zero_point:
            destination -= np.array(zero_point).astype(buffer.type.numpy)
