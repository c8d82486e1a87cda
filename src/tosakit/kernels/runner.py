"""The native loop that takes one thread through the steps of a plan.

Every thread runs the same loop. In each step it claims tasks from its own share, then from the
others' shares, and then waits for the tasks in flight. No thread is ever waited for, only tasks,
so a worker that wakes late or never costs nothing, and it touches no tensor once the run is over.
After a run a worker lingers a moment, since waking it for the next would take longer than many do.

A thread adds its finished tasks to a counter with release order, and each thread reads that
counter with acquire order before it goes on. So every step sees all of the steps before it, also
on a processor that reorders memory accesses as freely as Arm's.
"""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.kernels.dsl import Code, Index, KernelValue, Variable
from tosakit.kernels.indexing import round_up
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import NativeFunction
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import BOOL, I32, I64

_KERNEL, _FIRST_TASK, _TASKS, _OPERAND_COUNT, _OPERANDS, STEP_FIELDS = range(6)
"""The 64-bit fields of a step. The first and the last are addresses.

The list of operands holds for each an index into the run's base addresses, and a byte offset.
"""
COUNTER_WORDS = 8
"""Each step has a cache line of zeroed counters for each thread, and one more for all of them."""

RunSteps = ctypes.CFUNCTYPE(ctypes.c_int32)
"""Takes pointers to a `RunFields` and to scratch memory, and an int for the thread. Declaring those
would have ctypes convert them, which takes longer than the call."""
_SPINS_BEFORE_GIVING_WAY = 2000
_LINGERING_TURNS = 400
_SHARES_PER_WORKER = 4
"""Thread 0 looks into every share. If the others did too, many threads would only contend."""


class RunFields(NamedTuple):
    """The 64-bit fields of what the threads are to do. One thread needs only the first four."""

    steps: int
    length: int
    bases: int
    threads: int
    counters: int = 0
    give_way: int = 0
    latest_run: int = 0
    run: int = 0


_ADDRESSES = ("steps", "bases", "counters", "give_way", "latest_run")


@dataclass(frozen=True)
class Entry:
    """A row of the table of steps, within a function that has `%bases` and `%scratch`."""

    row: Pointer

    @classmethod
    def at(cls, index: KernelValue) -> "Entry":
        return cls(Pointer.parameter(index.code, "%steps", I64) + index * STEP_FIELDS)

    @property
    def first_task(self) -> KernelValue:
        return (self.row + _FIRST_TASK).load()

    @property
    def tasks(self) -> KernelValue:
        return (self.row + _TASKS).load()

    @property
    def operand_count(self) -> KernelValue:
        return (self.row + _OPERAND_COUNT).load()

    def operands(self, capacity: int) -> Pointer:
        """Their addresses in this run."""
        code = self.row.address.code
        addresses = Pointer.on_stack(code, I64, capacity)
        bases, listed = Pointer.parameter(code, "%bases", I64), (self.row + _OPERANDS).follow(I64)
        for index in code.count_up(self.operand_count):
            base, offset = (listed + index * 2).load(), (listed + index * 2 + 1).load()
            (addresses + index).store((bases + base).load() + offset)
        return addresses

    def call(self, operands: Pointer, task: KernelValue, previous: KernelValue) -> KernelValue:
        """Run one task, and say whether it was flagged."""
        code, kernel = task.code, (self.row + _KERNEL).follow(I64).address.name
        flag = code.effect(I32, f"call i32 {kernel}({operands}, ptr %scratch, {task}, {previous})")
        return code.compare("ne", flag, 0)


@dataclass(frozen=True)
class Runner(NativeFunction):
    """Runs a stretch of steps. It returns 1, early, if a kernel flags a failed requirement."""

    capacity: int
    """The most operands that a kernel may have."""

    @classmethod
    def for_operands(cls, count: int) -> "Runner":
        """A runner with room for `count`, and with enough to spare that most plans share it."""
        return cls(round_up(count + 1, 128))

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        for index, field in enumerate(RunFields._fields):
            place = Pointer.parameter(code, "%job", I64) + index
            code.line(f"%{field} = load {'ptr' if field in _ADDRESSES else I64}, {place}")
        code.line("%thread = sext i32 %number to i64")
        length, threads = KernelValue(code, I64, "%length"), KernelValue(code, I64, "%threads")
        failed = Variable(code.constant(BOOL, 0))
        with code.when(code.compare("eq", threads, 1)):
            failed.value = run_alone(code.constant(I64, 0), length, self.capacity)
        with code.when(code.compare("ne", threads, 1)):
            failed.value = _run_together(length, threads, self.capacity)
        return code.module(name, "ptr %job, ptr %scratch, i32 %number", failed.value.to(I32))


def run_alone(first: KernelValue, stop: KernelValue, capacity: int) -> KernelValue:
    """Run entries on this thread, and say whether one flagged the run. No later one is begun."""
    code = first.code
    failed, index = Variable(code.constant(BOOL, 0)), Variable(first)
    with code.when(code.compare("slt", first, stop)), code.repeat() as again:
        entry = Entry.at(index.value)
        operands, previous = entry.operands(capacity), Variable(code.constant(I64, -1))
        for turn in code.count_up(entry.tasks):
            task = entry.first_task + turn
            failed.value |= entry.call(operands, task, previous.value)
            previous.value = task
        index.value += 1
        again.value = code.compare("eq", failed.value, 0) & code.compare("slt", index.value, stop)
    return failed.value


def _run_together(length: KernelValue, threads: KernelValue, capacity: int) -> KernelValue:
    code = length.code
    thread, run = KernelValue(code, I64, "%thread"), KernelValue(code, I64, "%run")
    latest_run = Pointer.parameter(code, "%latest_run", I64)
    code.effect(I64, f"atomicrmw max {latest_run}, {run} monotonic")
    failed, index = Variable(code.constant(BOOL, 0)), Variable(code.constant(I64, 0))
    with code.repeat() as again:
        step = Entry.at(index.value)
        lines = index.value * (threads + 1)
        shared = Pointer.parameter(code, "%counters", I64) + lines * COUNTER_WORDS
        _work_on(code, step, step.operands(capacity), shared)
        _wait_for(code, shared, step.tasks)
        flags = _atomic_load(shared + 1)
        failed.value = code.compare("ne", flags, 0)
        index.value += 1
        again.value = code.compare("eq", flags, 0) & code.compare("slt", index.value, length)
    with code.when(code.compare("ne", thread, 0)):
        _linger(code, latest_run, run)
    return failed.value


def _work_on(code: Code, step: Entry, operands: Pointer, shared: Pointer) -> None:
    """Run tasks until none is left. `shared` counts the finished ones, then the flagged ones."""
    thread, threads = KernelValue(code, I64, "%thread"), KernelValue(code, I64, "%threads")
    tasks = step.tasks
    previous = Variable(code.constant(I64, -1))
    finished = Variable(code.constant(I64, 0))
    shares = code.select(code.compare("eq", thread, 0), threads, _SHARES_PER_WORKER)
    for turn in code.count_up(code.minimum(shares, threads)):
        owner = (thread + turn) % threads
        first, stop = (step.first_task + tasks * n // threads for n in (owner, owner + 1))
        claimed = shared + (owner + 1) * COUNTER_WORDS
        has_more = code.compare("slt", first + _atomic_load(claimed), stop)
        with code.when(has_more), code.repeat() as again:
            task = first + _atomic_add(claimed, 1)
            again.value = code.compare("slt", task, stop)
            with code.when(again.value):
                with code.when(step.call(operands, task, previous.value)):
                    _atomic_add(shared + 1, 1)
                previous.value = task
                finished.value += 1
    with code.when(code.compare("ne", finished.value, 0)):
        _atomic_add(shared, finished.value)


def _wait_for(code: Code, counter: Pointer, tasks: KernelValue) -> None:
    """Spin, and offer the core to others if that takes long: a task's thread may be waiting."""
    spins = Variable(code.constant(I64, 0))
    with code.repeat() as again:
        again.value = code.compare("slt", _atomic_load(counter), tasks)
        with code.when(again.value):
            if code.target.architecture == "x86_64":
                code.declare("void @llvm.x86.sse2.pause()")
                code.line("call void @llvm.x86.sse2.pause()")
            spins.value += 1
            with code.when(code.compare("slt", _SPINS_BEFORE_GIVING_WAY, spins.value)):
                code.effect(I32, "call i32 %give_way()")


def _linger(code: Code, latest_run: Pointer, run: KernelValue) -> None:
    """Stay awake until a later run starts. Its thread has let go of the GIL by then."""
    turns = Variable(code.constant(I64, 0))
    with code.repeat() as again:
        code.effect(I32, "call i32 %give_way()")
        turns.value += 1
        is_latest = code.compare("sle", _atomic_load(latest_run), run)
        again.value = is_latest & code.compare("slt", turns.value, _LINGERING_TURNS)


def _atomic_add(counter: Pointer, amount: Index) -> KernelValue:
    """Add to a counter, and give its earlier value."""
    code = counter.address.code
    return code.effect(I64, f"atomicrmw add {counter}, {code.alike(amount)[0]} acq_rel")


def _atomic_load(counter: Pointer) -> KernelValue:
    return counter.address.code.effect(I64, f"load atomic i64, {counter} acquire, align 8")
