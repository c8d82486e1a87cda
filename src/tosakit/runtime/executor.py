"""Running a schedule: each stretch of kernels is one native call, without the GIL."""

import ctypes
import time
from collections.abc import Mapping
from functools import partial

import numpy as np

from tosakit.compiler.schedule import Schedule
from tosakit.compiler.steps import Fallback
from tosakit.compiler.views import ALIGNMENT, Buffer, View, address_of, aligned_bytes
from tosakit.errors import InvalidGraphError, UnpredictableError
from tosakit.kernels.indexing import round_up
from tosakit.kernels.library import Library
from tosakit.kernels.llvm import LoadedCode
from tosakit.kernels.runner import COUNTER_WORDS, STEP_FIELDS, RunSteps
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime import workers
from tosakit.runtime.dispatch import DispatchTable, Part, Stretch

_ABSOLUTE, _ARENA, _FIRST_TENSOR = range(3)
"""What operands are relative to. A base for each input and output follows the first two."""


class _Workspace:
    """The memory of one run at a time."""

    def __init__(self, arena_bytes: int, scratch_bytes: int, threads: int, tensors: int) -> None:
        share = round_up(scratch_bytes, ALIGNMENT)
        self.memory = aligned_bytes(threads * share + arena_bytes)
        self.arena = self.memory[threads * share :]
        start = self.memory.ctypes.data
        self.scratch = [start + thread * share for thread in range(threads)]
        self.bases = (ctypes.c_int64 * (_FIRST_TENSOR + tensors))(0, start + threads * share)
        self.tensors: list[Array] = []

    def bind(self, tensors: list[Array]) -> None:
        """Point at a run's inputs and outputs, and keep them alive."""
        self.tensors = tensors
        self.bases[_FIRST_TENSOR:] = list(map(address_of, tensors))


class Executable:
    """A schedule with its code loaded. Any number of threads may run it at once."""

    def __init__(
        self, schedule: Schedule, library: Library, interpreter: Interpreter, threads: int
    ) -> None:
        self.schedule = schedule
        self._interpreter = interpreter
        self._block = interpreter.graph.main
        self._code = LoadedCode(library.objects.values(), library.target.triple)
        self._run_steps = RunSteps(self._code.address(library.symbols[schedule.runner]))
        tensors = [*schedule.inputs.values(), *schedule.outputs.values()]
        self._bases = {view.buffer: base for base, view in enumerate(tensors, _FIRST_TENSOR)}
        types = [self._block.tensors[name].type for name in schedule.outputs]
        self._output_forms = [(type.shape, type.numpy) for type in types]
        self._dispatch = DispatchTable(schedule, threads)
        self._table, self._operands = self._tabulate(library)
        self._table_address = address_of(self._table)
        self._idle: list[_Workspace] = []

    def run(
        self, inputs: Mapping[str, Array], seconds: list[float] | None = None
    ) -> dict[str, Array] | None:
        """The outputs, or None if the graph may be at fault on these inputs.

        Given a list, the run goes step by step and appends each one's time.
        """
        outputs = [np.empty(*form) for form in self._output_forms]
        workspace = self._workspace()
        workspace.bind([*map(inputs.__getitem__, self.schedule.inputs), *outputs])
        if seconds is None:
            is_sound = self._run_parts(self._dispatch.whole, workspace)
        else:
            is_sound = all(self._time(each, workspace, seconds) for each in self._dispatch.steps)
        # After an exception workers may still be using the workspace, so it is left to them.
        workspace.tensors = []
        self._idle.append(workspace)
        return dict(zip(self.schedule.outputs, outputs, strict=True)) if is_sound else None

    def _workspace(self) -> _Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            scratch_bytes = max((each.scratch_bytes for each in self.schedule.kernels), default=0)
            threads = self._dispatch.most_threads
            return _Workspace(self.schedule.arena_bytes, scratch_bytes, threads, len(self._bases))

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
                elif not self._run_native(part, workspace):
                    return False
        except (InvalidGraphError, UnpredictableError):
            return False  # it may not be the graph's first fault, since fusion puts checks off
        return True

    def _run_native(self, stretch: Stretch, workspace: _Workspace) -> bool:
        # Counters are new for each run, so a worker that wakes too late finds all tasks taken.
        lines = stretch.length * (stretch.threads + 1) + 1
        counters = (ctypes.c_int64 * (lines * COUNTER_WORDS))()
        run = next(workers.RUN_NUMBERS)

        def work(thread: int) -> int:
            flagged: int = self._run_steps(
                self._table_address + stretch.first * STEP_FIELDS * 8,
                stretch.length,
                ctypes.addressof(workspace.bases),
                round_up(ctypes.addressof(counters), ALIGNMENT),
                workspace.scratch[thread],
                thread,
                stretch.threads,
                workers.GIVE_WAY_ADDRESS,
                workers.LATEST_RUN_ADDRESS,
                run,
            )
            return flagged

        try:
            if stretch.threads > 1:
                workers.offer([partial(work, thread) for thread in range(1, stretch.threads)])
        finally:
            # Even after Ctrl-C, or a worker would wait for ever for the shares that nobody got.
            flagged = work(0)
        return not flagged

    def _run_reference(self, step: Fallback, workspace: _Workspace) -> None:
        def array(view: View | None, name: str) -> Array | None:
            if view is None:
                return None
            elements = view.array(self._memory(view.buffer, workspace))
            return elements.view(self._block.tensors[name].type.numpy)

        inputs = list(map(array, step.inputs, step.node.inputs))
        places = map(array, step.outputs, step.node.outputs)
        results = self._interpreter.run_node(self._block, step.node, inputs)
        for place, result in zip(places, results, strict=False):  # a VARIABLE gives no value
            if place is not None:
                place[...] = result

    def _memory(self, buffer: Buffer, workspace: _Workspace) -> Array:
        """An array that starts with a buffer's bytes."""
        if buffer.data is not None:
            return buffer.data
        if buffer in self._bases:
            tensor = workspace.tensors[self._bases[buffer] - _FIRST_TENSOR]
            return tensor.reshape(-1).view(np.uint8)
        return workspace.arena[self.schedule.offsets[buffer] :]

    def _tabulate(self, library: Library) -> tuple[Array, Array]:
        """The runner's table of steps, and the lists of operands that it points to."""
        entries = self._dispatch.entries
        lists = [[self._locate(view) for view in entry.launch.operands] for entry in entries]
        operands = np.array([operand for each in lists for operand in each], np.int64)
        rows, address = [], address_of(operands)
        for (launch, tasks), listed in zip(entries, lists, strict=True):
            code = self._code.address(library.symbols[launch.kernel])
            rows.append((code, tasks.start, len(tasks), len(listed), address))
            address += len(listed) * operands.strides[0]
        return np.array(rows, np.int64), operands

    def _locate(self, view: View) -> tuple[int, int]:
        """Which base a view's first element is relative to, and by how many bytes."""
        buffer = view.buffer
        offset = view.offset * buffer.type.bytes
        if buffer.data is not None:
            return _ABSOLUTE, address_of(buffer.data) + offset
        if buffer in self._bases:
            return self._bases[buffer], offset
        return _ARENA, self.schedule.offsets[buffer] + offset
