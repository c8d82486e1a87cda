"""Running a schedule: each stretch of kernels is one native call, without the GIL."""

import ctypes
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tosakit.compiler.schedule import Schedule
from tosakit.compiler.steps import Fallback
from tosakit.compiler.views import ALIGNMENT, Buffer, View, address_of, aligned_bytes
from tosakit.errors import InvalidGraphError, UnpredictableError, UnusableError
from tosakit.ir.extents import Sizes, value_of
from tosakit.ir.graph import Graph
from tosakit.ir.tracing import array_at, graph_at, has_extents
from tosakit.kernels.flow import FLAGGED, RunBlocks
from tosakit.kernels.indexing import round_up
from tosakit.kernels.library import Library
from tosakit.kernels.llvm import LoadedCode
from tosakit.kernels.runner import COUNTER_WORDS, STEP_FIELDS, RunFields, RunSteps
from tosakit.numerics.dtypes import Array
from tosakit.ops.control_flow import LOOP_LIMIT, too_many_turns
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime import workers
from tosakit.runtime.dispatch import Dispatcher, Part, Stretch
from tosakit.runtime.flow import Flow
from tosakit.runtime.tables import FIRST_TENSOR, Tables, Tabulator


class _Workspace:
    """The memory of one run at a time."""

    def __init__(self, tables: Tables, threads: int, tensors: int) -> None:
        self.tables = tables
        room = 2 if tables.sizes else 1  # to grow into; pages that are not touched cost nothing
        share = self.share = round_up(room * tables.scratch_bytes, ALIGNMENT)
        self.memory = aligned_bytes(threads * share + room * tables.arena_bytes)
        self.arena = self.memory[threads * share :]
        start = self.memory.ctypes.data
        self.scratch = [start + thread * share for thread in range(threads)]
        self.bases = (ctypes.c_int64 * (FIRST_TENSOR + tensors))(0, start + threads * share)
        self.tensors: list[Array] = []

    def suits(self, tables: Tables) -> bool:
        return tables.arena_bytes <= len(self.arena) and tables.scratch_bytes <= self.share

    def bind(self, tables: Tables, tensors: list[Array]) -> None:
        """Point at a run's inputs and outputs, and keep them alive."""
        self.tables, self.tensors = tables, tensors
        self.bases[FIRST_TENSOR:] = list(map(address_of, tensors))


class Executable:
    """A schedule with its code loaded. Any number of threads may run it at once."""

    def __init__(
        self, schedule: Schedule, library: Library, interpreter: Interpreter, threads: int
    ) -> None:
        self.schedule = schedule
        self._interpreter = interpreter
        self.graph = interpreter.graph
        self._code = LoadedCode(library.objects.values(), library.target.triple)
        self._run_steps = RunSteps(self._code.address(library.symbols[schedule.runner]))
        self._threads = threads
        self._output_types = [self.graph.main.tensors[name].type.numpy for name in schedule.outputs]
        code = {each: self._code.address(name) for each, name in library.symbols.items()}
        if flow_runner := schedule.flow_runner:
            self._run_blocks = RunBlocks(code[flow_runner])
        dispatcher = Dispatcher(schedule, threads, interpreter.loop_limit)
        self._tabulator = Tabulator(schedule, [code[x] for x in schedule.kernels], dispatcher)
        self._idle: list[_Workspace] = []

    def run(
        self, inputs: Mapping[str, Array], seconds: list[float] | None = None, sizes: Sizes = ()
    ) -> dict[str, Array] | None:
        """The outputs, or None if the graph may be at fault on these inputs.

        Given a list, the run goes step by step and appends each one's time.
        """
        tables = self._tabulator.at(sizes)
        outputs = list(map(np.empty, tables.output_shapes, self._output_types))
        workspace = self._workspace(tables)
        workspace.bind(tables, [*map(inputs.__getitem__, self.schedule.inputs), *outputs])
        if seconds is None:
            is_sound = self._run_parts(tables.dispatch.whole, workspace)
        else:
            is_sound = all(self._time(each, workspace, seconds) for each in tables.dispatch.steps)
        # After an exception workers may still be using the workspace, so it is left to them.
        workspace.tensors = []
        self._idle.append(workspace)
        return dict(zip(self.schedule.outputs, outputs, strict=True)) if is_sound else None

    def bound(self, tensors: list[Array]) -> Callable[[], int]:
        """A run on these very inputs and outputs, one at a time. It gives 1 if it is flagged."""
        tables = self._tabulator.at(())
        workspace, parts = self._workspace(tables), tables.dispatch.whole
        workspace.bind(tables, tensors)
        if len(parts) == 1 and isinstance(parts[0], Stretch) and parts[0].threads == 1:
            return self._work(parts[0], workspace)[0]
        return lambda: not self._run_parts(parts, workspace)

    def _workspace(self, tables: Tables) -> _Workspace:
        try:
            if (workspace := self._idle.pop()).suits(tables):
                return workspace
        except IndexError:
            pass
        return _Workspace(tables, self._threads, len(self._tabulator.bases))

    def _time(self, parts: list[Part], workspace: _Workspace, seconds: list[float]) -> bool:
        start = time.perf_counter()
        is_sound = self._run_parts(parts, workspace)
        seconds.append(time.perf_counter() - start)
        return is_sound

    def _run_parts(self, parts: list[Part], workspace: _Workspace) -> bool:
        """Whether every requirement held."""
        try:
            for part in parts:
                if isinstance(part, Fallback):
                    self._run_reference(part, workspace)
                elif isinstance(part, Flow):
                    if not self._run_flow(part, workspace):
                        return False
                elif not self._run_native(part, workspace):
                    return False
        except (InvalidGraphError, UnpredictableError):
            return False  # it may not be the graph's first fault, since fusion puts checks off
        return True

    def _run_native(self, stretch: Stretch, workspace: _Workspace) -> bool:
        if stretch.threads == 1:
            return not self._work(stretch, workspace)[0]()
        own, *others = self._work(stretch, workspace)
        try:
            workers.offer(others)
        finally:
            # Even after Ctrl-C, or a worker would wait for ever for the shares that nobody got.
            flagged = own()
        return not flagged

    def _work(self, stretch: Stretch, workspace: _Workspace) -> list[Callable[[], int]]:
        """For each thread, the call that does its part. It gives 1 if the run is flagged."""
        # Counters are new for each run, so a worker that wakes too late finds all tasks taken.
        lines = stretch.length * (stretch.threads + 1) + 1 if stretch.threads > 1 else 0
        words = (ctypes.c_int64 * (len(RunFields._fields) + lines * COUNTER_WORDS))()
        fields = RunFields(
            workspace.tables.address + stretch.first * STEP_FIELDS * 8,
            stretch.length,
            ctypes.addressof(workspace.bases),
            stretch.threads,
            round_up(ctypes.addressof(words) + len(RunFields._fields) * 8, ALIGNMENT),
            workers.GIVE_WAY_ADDRESS,
            workers.LATEST_RUN_ADDRESS,
            next(workers.RUN_NUMBERS),
        )
        words[: len(fields)] = list(fields)
        # A late worker holds the job, and with it the code and the memory that it reads.
        vars(words)["needs"] = self, workspace, workspace.tables
        job = ctypes.byref(words)
        return [
            partial(self._run_steps, job, ctypes.c_void_p(scratch), thread)
            for thread, scratch in enumerate(workspace.scratch[: stretch.threads])
        ]

    def _run_flow(self, flow: Flow[Part], workspace: _Workspace) -> bool:
        tables, turns = workspace.tables, (ctypes.c_int64 * flow.end)()
        memory = ctypes.addressof(workspace.bases), workspace.scratch[0], ctypes.addressof(turns)
        block, work = 0, tables.dispatch.most_work
        while 0 <= block < flow.end:
            if not self._run_parts(flow.parts[block], workspace):
                return False
            block = self._run_blocks(tables.address, flow.address, *memory, block, work)
        if block < FLAGGED and (loop := flow.blocks[FLAGGED - 1 - block].loop):
            message = too_many_turns(self._interpreter.loop_limit)
            problem = loop.problem(LOOP_LIMIT.kind, LOOP_LIMIT.id, message)
            raise UnusableError(problem).in_file(self.graph.source)
        return block == flow.end

    def _run_reference(self, step: Fallback, workspace: _Workspace) -> None:
        sizes = workspace.tables.sizes

        def array(view: View, name: str) -> Array:
            elements = view.at(sizes).array(self._memory(view.buffer, workspace))
            return elements.view(step.block.tensors[name].type.numpy)

        inputs = list(map(array, step.inputs, step.node.inputs))
        places = map(array, step.outputs, step.node.outputs)
        interpreter, block, node = self._interpreter, step.block, step.node
        if sizes:
            interpreter = replace(interpreter, graph=graph_at(self._alone(step), sizes))
            block = interpreter.graph.main
            (node,) = block.nodes
        for place, result in zip(places, interpreter.run_node(block, node, inputs), strict=True):
            place[...] = result

    def _alone(self, step: Fallback) -> Graph:
        """The graph with only this node in its entry block."""
        graph, node = self.graph, step.node
        tensors = {name: step.block.tensors[name] for name in (*node.inputs, *node.outputs)}
        main = replace(graph.main, nodes=(node,), tensors=tensors)
        return replace(graph, blocks={**graph.blocks, next(iter(graph.blocks)): main})

    def _memory(self, buffer: Buffer, workspace: _Workspace) -> Array:
        """An array that starts with a buffer's bytes."""
        sizes = workspace.tables.sizes
        if buffer.data is not None:
            return array_at(buffer.data, sizes) if has_extents(buffer.data) else buffer.data
        if base := self._tabulator.bases.get(buffer):
            return workspace.tensors[base - FIRST_TENSOR].reshape(-1).view(np.uint8)
        return workspace.arena[value_of(self.schedule.offsets[buffer], sizes) :]
