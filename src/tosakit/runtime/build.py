"""From a graph to loaded code, in two stages so that the cost can be weighed between them."""

import sys
import time

import numpy as np

from tosakit.compiler.planner import make_plan
from tosakit.compiler.schedule import Schedule
from tosakit.ir.graph import Graph
from tosakit.kernels.library import Library
from tosakit.kernels.targets import host_target
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.executor import Executable

_SECONDS_BEFORE_PROGRESS = 1.0


class Build:
    """A schedule, and as much of its code as the cache had."""

    def __init__(self, graph: Graph, interpreter: Interpreter, *, observed: bool) -> None:
        target = host_target()
        self._interpreter = interpreter
        self.schedule = Schedule.of(
            make_plan(graph, interpreter, target, observed=observed), target
        )
        outputs = sum(view.buffer.bytes for view in self.schedule.outputs.values())
        # Raises MemoryError now, before time and memory go into a plan that could never run.
        np.empty(min(self.schedule.arena_bytes + outputs, sys.maxsize), np.uint8)
        self.library = Library([self.schedule.runner, *self.schedule.kernels], target)

    def finish(self, threads: int) -> Executable:
        progress = _Progress()
        try:
            self.library.compile(threads, progress.show)
        finally:
            progress.erase()
        return Executable(self.schedule, self.library, self._interpreter, threads)


class _Progress:
    """A line on a terminal that counts the kernels, once compiling has taken a while."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._width = 0

    def show(self, done: int, total: int) -> None:
        is_slow = time.monotonic() - self._start > _SECONDS_BEFORE_PROGRESS
        if is_slow and sys.stderr is not None and sys.stderr.isatty():
            line = f"Compiling kernels: {done} of {total}"
            self._width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
