"""The numbers that the native loop runs a schedule by, worked out for a call's sizes."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tosakit.compiler.schedule import Schedule
from tosakit.compiler.views import Buffer, View, address_of
from tosakit.ir.extents import Sizes
from tosakit.ir.tracing import SizeTable
from tosakit.ir.types import Shape
from tosakit.kernels.runner import STEP_FIELDS
from tosakit.numerics.dtypes import Array
from tosakit.runtime.dispatch import Dispatcher, DispatchTable

_ABSOLUTE, _ARENA, FIRST_TENSOR = range(3)
"""What operands are relative to. A base for each input and output follows the first two."""


class Tables(NamedTuple):
    """They never change, since a worker that is late for one run may read them during the next."""

    sizes: Sizes
    dispatch: DispatchTable
    address: int
    """Of the runner's table of steps."""
    arrays: tuple[Array, Array]
    """That table, and the lists of operands that it points to."""
    arena_bytes: int
    scratch_bytes: int
    output_shapes: list[Shape]


class Tabulator:
    """Makes a schedule's tables. `addresses` are those of its launches' code."""

    def __init__(self, schedule: Schedule, addresses: list[int], dispatcher: Dispatcher) -> None:
        self._schedule = schedule
        tensors = [*schedule.inputs.values(), *schedule.outputs.values()]
        self.bases: dict[Buffer, int] = {x.buffer: at for at, x in enumerate(tensors, FIRST_TENSOR)}
        self._dispatcher = dispatcher
        lists = [
            [*((_ABSOLUTE, size) for size in sizes), *map(self._locate, launch.operands)]
            for launch, (_, sizes) in zip(schedule.launches, schedule.calls, strict=True)
        ]
        self._operands = SizeTable([word for each in lists for pair in each for word in pair])
        starts = accumulate(map(len, lists), initial=0)
        rows = zip(addresses, lists, starts, strict=False)
        steps = [(code, 0, 0, len(listed), 16 * start) for code, listed, start in rows]
        self._steps = np.array(steps, np.int64).reshape(-1, STEP_FIELDS)
        scratch = {launch.kernel.scratch_bytes for launch in schedule.launches}
        self._memory = SizeTable([schedule.arena_bytes, 0, *scratch])
        shapes = [view.shape for view in schedule.outputs.values()]
        self._shapes = SizeTable([size for shape in shapes for size in shape])
        ends = list(accumulate(map(len, shapes), initial=0))
        self._shape_places = list(map(slice, ends, ends[1:]))
        self._latest: Tables | None = None

    def at(self, sizes: Sizes) -> Tables:
        tables = self._latest
        if tables is None or tables.sizes != sizes:
            tables = self._latest = self._tabulate(sizes)
        return tables

    def _tabulate(self, sizes: Sizes) -> Tables:
        dispatch, operands = DispatchTable(self._dispatcher, sizes), self._operands.at(sizes)
        steps = self._steps[dispatch.launches]
        steps[:, 1], steps[:, 2] = dispatch.first_tasks, dispatch.tasks
        steps[:, -1] += address_of(operands)
        arena_bytes, *scratch = self._memory.at(sizes).tolist()
        shapes = list(map(tuple(self._shapes.at(sizes).tolist()).__getitem__, self._shape_places))
        arrays = steps, operands
        return Tables(sizes, dispatch, address_of(steps), arrays, arena_bytes, max(scratch), shapes)

    def _locate(self, view: View) -> tuple[int, int]:
        """Which base a view's first element is relative to, and by how many bytes."""
        buffer = view.buffer
        offset = view.offset * buffer.type.bytes
        if buffer.data is not None:
            return _ABSOLUTE, address_of(buffer.data) + offset
        if buffer in self.bases:
            return self.bases[buffer], offset
        return _ARENA, self._schedule.offsets[buffer] + offset
