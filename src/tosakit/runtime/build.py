"""From a graph to loaded code, in two stages so that the cost can be weighed between them."""

import sys
from contextlib import closing
from dataclasses import replace

import numpy as np

from tosakit.compiler.planner import make_plan
from tosakit.compiler.schedule import Schedule
from tosakit.ir.graph import Graph
from tosakit.kernels.library import Library
from tosakit.kernels.targets import host_target
from tosakit.progress import Progress
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.executor import Executable
from tosakit.runtime.state import StatefulExecutable
from tosakit.transform.variables import without_variables


class Build:
    """A schedule, and as much of its code as the cache had."""

    def __init__(self, graph: Graph, interpreter: Interpreter, *, observed: bool) -> None:
        target = host_target()
        self._original, self._stateless, updates = graph, None, {}
        if graph.variables:
            stateless = self._stateless = without_variables(graph)
            graph, interpreter = stateless.graph, replace(interpreter, graph=stateless.graph)
            updates = {stateless.inputs[name]: new for name, new in stateless.outputs.items()}
        self._interpreter = interpreter
        plan = make_plan(graph, interpreter, target, observed=observed, updates=updates)
        self.schedule = Schedule.of(plan, target)
        outputs = sum(view.buffer.bytes for view in self.schedule.outputs.values())
        # Raises MemoryError now, before time and memory go into a plan that could never run.
        if self.schedule.is_static:
            np.empty(min(self.schedule.arena_bytes + outputs, sys.maxsize), np.uint8)
        runners = filter(None, (self.schedule.runner, self.schedule.flow_runner))
        self.library = Library([*runners, *self.schedule.kernels], target)

    def finish(self, threads: int) -> Executable:
        with closing(Progress("kernels compiled", discreet=True)) as progress:
            self.library.compile(threads, progress.show)
        parts = self.schedule, self.library, self._interpreter, threads
        if self._stateless:
            return StatefulExecutable(*parts, self._stateless, self._original)
        return Executable(*parts)
