"""The native loop that takes one thread through the steps of a plan.

Every thread runs the same loop. In each step it claims tasks from its own share, then from the
others' shares, and then waits for the tasks in flight. No thread is ever waited for, only tasks,
so a worker that wakes late or never costs nothing, and it touches no tensor once the run is over.
"""

import ctypes
from dataclasses import dataclass

from tosakit.kernels.dsl import Code, Index, Value, Variable
from tosakit.kernels.kernel import Function
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.targets import Target
from tosakit.kernels.types import BOOL, I32, I64

STEP_FIELDS = 4
"""A step is its kernel's address, its tasks, its operands' count and the address of their list.

That list holds for each operand an index into the run's base addresses, and a byte offset.
"""
COUNTER_WORDS = 8
"""Each step has a cache line of zeroed counters for each thread, and one more for all of them."""
MAX_OPERANDS = 256

RunSteps = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 8)
_PARAMETERS = (
    "ptr %steps, i64 %count, ptr %bases, ptr %counters, ptr %scratch, i64 %thread, i64 %threads, "
    "ptr %give_way"
)
_SPINS_BEFORE_GIVING_WAY = 2000


@dataclass(frozen=True)
class Runner(Function):
    """Runs `count` steps. It returns 1, early, if a kernel flags a failed requirement."""

    def to_ir(self, name: str, target: Target) -> str:
        code = Code(target)
        count, threads = Value(code, I64, "%count"), Value(code, I64, "%threads")
        failed = Variable(code.constant(BOOL, 0))
        index = Variable(code.constant(I64, 0))
        with code.repeat() as again:
            step = Pointer.parameter(code, "%steps", I64) + index.value * STEP_FIELDS
            lines = index.value * (threads + 1)
            shared = Pointer.parameter(code, "%counters", I64) + lines * COUNTER_WORDS
            _work_on(code, step, shared)
            _wait_for(code, shared, (step + 1).load())
            flags = _atomic_load(shared + 1)
            failed.value = code.compare("ne", flags, 0)
            index.value += 1
            again.value = code.compare("eq", flags, 0) & code.compare("slt", index.value, count)
        return code.module(name, _PARAMETERS, failed.value.to(I32))


def _work_on(code: Code, step: Pointer, shared: Pointer) -> None:
    """Run tasks until none is left. `shared` counts the finished ones, then the flagged ones."""
    thread, threads = Value(code, I64, "%thread"), Value(code, I64, "%threads")
    kernel, tasks, operands = step.follow(I64), (step + 1).load(), _resolve_operands(code, step)
    previous = Variable(code.constant(I64, -1))
    finished = Variable(code.constant(I64, 0))
    for turn in code.count_up(threads):
        owner = (thread + turn) % threads
        first, stop = tasks * owner // threads, tasks * (owner + 1) // threads
        with code.repeat() as again:
            task = first + _atomic_add(shared + (owner + 1) * COUNTER_WORDS, 1)
            with code.when(code.compare("slt", task, stop)):
                arguments = f"{operands}, ptr %scratch, {task}, {previous.value}"
                flag = code.effect(I32, f"call i32 {kernel.address.name}({arguments})")
                with code.when(code.compare("ne", flag, 0)):
                    _atomic_add(shared + 1, 1)
                previous.value = task
                finished.value += 1
                again.value = code.constant(BOOL, 1)
    _atomic_add(shared, finished.value)


def _resolve_operands(code: Code, step: Pointer) -> Pointer:
    addresses = Pointer.on_stack(code, I64, MAX_OPERANDS)
    bases, listed = Pointer.parameter(code, "%bases", I64), (step + 3).follow(I64)
    for index in code.count_up((step + 2).load()):
        base, offset = (listed + index * 2).load(), (listed + index * 2 + 1).load()
        (addresses + index).store((bases + base).load() + offset)
    return addresses


def _wait_for(code: Code, counter: Pointer, tasks: Value) -> None:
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


def _atomic_add(counter: Pointer, amount: Index) -> Value:
    """Add to a counter, and give its earlier value."""
    code = counter.address.code
    return code.effect(I64, f"atomicrmw add {counter}, {code.alike(amount)[0]} acq_rel")


def _atomic_load(counter: Pointer) -> Value:
    return counter.address.code.effect(I64, f"load atomic i64, {counter} acquire, align 8")
