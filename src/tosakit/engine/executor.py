"""Running a schedule: each stretch of kernels is one native call, without the GIL."""

import ctypes
import sys
import time
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tosakit.engine import workers
from tosakit.engine.schedule import NativeStep, Schedule
from tosakit.engine.steps import Fallback
from tosakit.engine.views import ALIGNMENT, View, aligned_bytes
from tosakit.kernels.library import Library
from tosakit.kernels.llvm import LoadedCode
from tosakit.kernels.pointers import blocks
from tosakit.kernels.runner import COUNTER_WORDS, STEP_FIELDS, Runner, RunSteps
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Interpreter

_ABSOLUTE, _ARENA, _FIRST_TENSOR = range(3)
"""What operands are relative to. A base for each input and output follows the first two."""
_WORK_PER_THREAD = 1_000_000
"""Less work than this, in multiplications, is over before a sleeping thread can join in."""
_WORK_PER_ELEMENT = 16


class _Stretch(NamedTuple):
    """Launches that follow each other with no Python between them."""

    first: int
    count: int
    threads: int


class _Workspace:
    """The memory of one run at a time."""

    def __init__(self, arena_bytes: int, scratch_bytes: int, threads: int, bases: int) -> None:
        share = blocks(scratch_bytes, ALIGNMENT) * ALIGNMENT
        self.memory = aligned_bytes(threads * share + arena_bytes)
        self.arena = self.memory[threads * share :]
        start = self.memory.ctypes.data
        self.scratch = [start + thread * share for thread in range(threads)]
        self.bases = (ctypes.c_int64 * bases)(0, start + threads * share)


class Executable:
    """A schedule with its code loaded. Any number of threads may run it at once."""

    def __init__(
        self, schedule: Schedule, library: Library, interpreter: Interpreter, threads: int
    ) -> None:
        self.schedule = schedule
        self._interpreter = interpreter
        self._block = interpreter.graph.main
        self._threads = threads
        self._code = LoadedCode(library.objects.values(), library.target.triple)
        self._run_steps = RunSteps(self._code.address(library.symbols[Runner()]))
        tensors = [*schedule.inputs.values(), *schedule.outputs.values()]
        self._bases = {view.buffer: base for base, view in enumerate(tensors, _FIRST_TENSOR)}
        self._output_types = [self._block.tensors[name].type for name in schedule.outputs]
        self._table, self._operands = self._tabulate(library)
        self._table_address = self._table.ctypes.data
        self._scratch_bytes = max((kernel.scratch_bytes for kernel in schedule.kernels), default=0)
        self._each_step = self._stretches(join=False)
        self._whole = self._stretches(join=True)
        self._idle: list[_Workspace] = []

    def run(
        self, inputs: Mapping[str, Array], seconds: list[float] | None = None
    ) -> dict[str, Array] | None:
        """The outputs, or None if a kernel found that a REQUIRE may not hold.

        Given a list, the run goes step by step and appends each one's time.
        """
        arrays = [inputs[name] for name in self.schedule.inputs]
        outputs = [np.empty(type.shape, type.numpy) for type in self._output_types]
        arrays += outputs
        try:
            workspace = self._idle.pop()
        except IndexError:
            sizes = self.schedule.arena_bytes, self._scratch_bytes
            workspace = _Workspace(*sizes, self._threads, _FIRST_TENSOR + len(arrays))
        workspace.bases[_FIRST_TENSOR:] = [array.ctypes.data for array in arrays]
        try:
            for part in self._whole if seconds is None else self._each_step:
                start = time.perf_counter()
                if isinstance(part, Fallback):
                    self._run_reference(part, workspace, arrays)
                elif not self._run_native(part, workspace):
                    return None
                if seconds is not None:
                    seconds.append(time.perf_counter() - start)
        finally:
            self._idle.append(workspace)
        return dict(zip(self.schedule.outputs, outputs, strict=True))

    def _run_native(self, stretch: _Stretch, workspace: _Workspace) -> bool:
        """Whether every requirement held."""
        # Counters are new for each run, so a helper that wakes too late finds all tasks taken.
        counters = (
            ctypes.c_int64 * ((stretch.count * (stretch.threads + 1) + 1) * COUNTER_WORDS)
        )()
        work = partial(self._work, stretch, workspace, counters)
        if stretch.threads > 1:
            workers.offer([partial(work, thread) for thread in range(1, stretch.threads)])
        return not work(0)

    def _work(
        self,
        stretch: _Stretch,
        workspace: _Workspace,
        counters: "ctypes.Array[ctypes.c_int64]",
        thread: int,
    ) -> int:
        flagged: int = self._run_steps(
            self._table_address + stretch.first * STEP_FIELDS * 8,
            stretch.count,
            ctypes.addressof(workspace.bases),
            ctypes.addressof(counters) + ALIGNMENT - 1 & -ALIGNMENT,
            workspace.scratch[thread],
            thread,
            stretch.threads,
            _give_way_address(),
        )
        return flagged

    def _run_reference(self, step: Fallback, workspace: _Workspace, arrays: list[Array]) -> None:
        def array(view: View | None, name: str) -> Array | None:
            if view is None:
                return None
            memory = view.buffer.data
            if view.buffer in self._bases:
                memory = arrays[self._bases[view.buffer] - _FIRST_TENSOR].reshape(-1).view(np.uint8)
            elif memory is None:
                memory = workspace.arena[self.schedule.offsets[view.buffer] :]
            return view.array(memory).view(self._block.tensors[name].type.numpy)

        inputs = list(map(array, step.inputs, step.node.inputs))
        results = self._interpreter.run_node(self._block, step.node, inputs)
        for place, result in zip(
            map(array, step.outputs, step.node.outputs), results, strict=False
        ):
            if place is not None:
                place[...] = result

    def _tabulate(self, library: Library) -> tuple[Array, Array]:
        """The runner's table of steps, and the lists of operands that it points to."""
        launches = self.schedule.launches
        lists = [[self._locate(view) for view in (*each.reads, each.output)] for each in launches]
        operands = np.array([operand for each in lists for operand in each], np.int64)
        rows, address = [], operands.ctypes.data
        for launch, listed in zip(launches, lists, strict=True):
            code = self._code.address(library.symbols[launch.kernel])
            rows.append((code, launch.kernel.tasks, len(listed), address))
            address += len(listed) * operands.strides[0]
        return np.array(rows, np.int64), operands

    def _locate(self, view: View) -> tuple[int, int]:
        buffer = view.buffer
        offset = view.offset * buffer.type.bytes
        if buffer.data is not None:
            return _ABSOLUTE, buffer.data.ctypes.data + offset
        if buffer in self._bases:
            return self._bases[buffer], offset
        return _ARENA, self.schedule.offsets[buffer] + offset

    def _stretches(self, *, join: bool) -> list[_Stretch | Fallback]:
        parts: list[_Stretch | Fallback] = []
        done = work = 0
        for step in self.schedule.steps:
            if not isinstance(step, NativeStep):
                parts.append(step)
                continue
            first = done
            if join and parts and isinstance(last := parts[-1], _Stretch):
                first = last.first
                parts.pop()
            else:
                work = 0
            done += len(step.launches)
            work += step.macs + _WORK_PER_ELEMENT * sum(each.output.size for each in step.launches)
            threads = max(min(self._threads, work // _WORK_PER_THREAD), 1)
            parts.append(_Stretch(first, done - first, threads))
        return parts


@cache
def _give_way_address() -> int:
    """The system call with which a waiting thread offers its core to others."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
