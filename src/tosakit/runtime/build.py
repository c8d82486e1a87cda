"""From a graph to loaded code, in two stages so that the cost can be weighed between them."""

import sys
from contextlib import closing

import numpy as np

from tosakit.compiler.planner import make_plan
from tosakit.compiler.schedule import Schedule
from tosakit.ir.graph import Graph
from tosakit.kernels.library import Library
from tosakit.kernels.targets import host_target
from tosakit.progress import Progress
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.executor import Executable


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
        if self.schedule.is_static:
            np.empty(min(self.schedule.arena_bytes + outputs, sys.maxsize), np.uint8)
        self.library = Library([self.schedule.runner, *self.schedule.kernels], target)

    def finish(self, threads: int) -> Executable:
        with closing(Progress("kernels compiled", discreet=True)) as progress:
            self.library.compile(threads, progress.show)
        return Executable(self.schedule, self.library, self._interpreter, threads)
