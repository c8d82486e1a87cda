"""Cutting a schedule into native calls, and deciding how many threads each is worth."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from tosakit.compiler.schedule import ControlSteps, Schedule
from tosakit.compiler.steps import Fallback
from tosakit.ir.extents import Sizes
from tosakit.ir.tracing import SizeTable
from tosakit.numerics.dtypes import Array
from tosakit.runtime.flow import BasicBlock, Flow, FlowGraph

# Work counts operations on single elements, of which a core does some 30 billion a second.
_WORK_PER_THREAD = 1_000_000
"""What pays for one more thread's joining in."""
_WORK_PER_THREAD_AND_ENTRY = 100_000
"""What pays for its keeping step with the others."""
_WORK_PER_STRETCH = 4_000_000_000
"""Python acts on Ctrl-C only between native calls, so none may last long."""
_WORK_PER_CALL = 1000
"""What the native loop spends on an entry, however small."""


class Stretch(NamedTuple):
    """Entries that run in one native call."""

    first: int
    length: int
    threads: int


Part: TypeAlias = "Stretch | Fallback | Flow[Part]"
_Span: TypeAlias = range | Fallback | FlowGraph
"""Launches by their numbers, or what stands between them."""


class Dispatcher:
    """What is known of a schedule's calls before its sizes are."""

    def __init__(self, schedule: Schedule, threads: int, loop_limit: int) -> None:
        self.threads = threads
        self.loop_limit = loop_limit
        kernels = [launch.kernel for launch in schedule.launches]
        self.amounts = SizeTable([n for each in kernels for n in (each.tasks, each.task_work)])
        counts = (0 if isinstance(x, Fallback) else len(x.launches) for x in schedule.steps)
        self.steps: list[_Span] = []
        self.whole: list[_Span] = []
        joined = 0
        for step, ends in zip(schedule.steps, pairwise(accumulate(counts, initial=0)), strict=True):
            span: _Span = step if isinstance(step, Fallback) else range(*ends)
            if isinstance(step, ControlSteps):
                span = FlowGraph.of(step, ends[0])
            self.steps.append(span)
            if not isinstance(span, range):
                self.whole += [range(joined, ends[0]), span]
                joined = ends[1]
        self.whole.append(range(joined, len(kernels)))


class DispatchTable:
    """The entries of the runner's table: one for each launch, or several for a long one."""

    def __init__(self, dispatcher: Dispatcher, sizes: Sizes) -> None:
        self._dispatcher = dispatcher
        self.most_work = _WORK_PER_STRETCH
        tasks, work = dispatcher.amounts.at(sizes).reshape(-1, 2).T
        most = np.maximum(_WORK_PER_STRETCH // work, 1)
        counts = -(-tasks // most)
        self._starts = np.concatenate([[0], counts.cumsum()])
        self.launches: Array = np.arange(len(tasks)).repeat(counts)
        """Which launch each entry belongs to."""
        turns = np.arange(len(self.launches)) - self._starts[self.launches]
        self.first_tasks: Array = turns * most[self.launches]
        self.tasks: Array = np.minimum(most[self.launches], tasks[self.launches] - self.first_tasks)
        self._work_before = np.concatenate([[0], (self.tasks * work[self.launches]).cumsum()])
        self.whole = [part for span in dispatcher.whole for part in self._parts(span)]
        """The parts of a run."""

    @property
    def steps(self) -> list[list[Part]]:
        """For a profile, the parts of each step by itself."""
        return [list(self._parts(span)) for span in self._dispatcher.steps]

    def _measure(self, block: BasicBlock) -> tuple[range, int, list[Part]]:
        first, stop = (int(self._starts[at]) for at in (block.launches.start, block.launches.stop))
        work = int(self._work_before[stop] - self._work_before[first])
        parts = [*filter(None, [block.fallback]), *self._parts(block.launches)]
        is_light = parts == [Stretch(first, stop - first, 1)]
        calls = _WORK_PER_CALL * (stop - first + 1)
        return range(first, stop), work + calls, [] if is_light else parts

    def _parts(self, span: _Span) -> Iterator[Part]:
        if not isinstance(span, range):
            limit = self._dispatcher.loop_limit
            yield span if isinstance(span, Fallback) else Flow(span, self._measure, limit)
            return
        first, end = int(self._starts[span.start]), int(self._starts[span.stop])
        while first < end:
            before = self._work_before[first]
            stop = min(int(self._work_before.searchsorted(before + _WORK_PER_STRETCH)), end)
            work = int(self._work_before[stop] - before)
            worth = work // (_WORK_PER_THREAD + _WORK_PER_THREAD_AND_ENTRY * (stop - first))
            yield Stretch(first, stop - first, max(min(self._dispatcher.threads, worth), 1))
            first = stop
