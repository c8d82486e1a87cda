"""The native loop that takes one thread through loops and branches.

They are flattened into basic blocks, each some entries of the runner's table and a choice of the
next block. Nothing is shared with other threads, so a small step costs only its call.
"""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.kernels.dsl import Code, KernelValue, Variable
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import NativeFunction
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.runner import Entry, run_alone
from tosakit.kernels.types import BOOL, I8, I64

RunBlocks = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 7)
_PARAMETERS = "ptr %steps, ptr %blocks, ptr %bases, ptr %scratch, ptr %turns, i64 %start, i64 %work"

FLAGGED = -1
"""Returned in place of the next block. A loop at its limit gives `FLAGGED - 1 - block`."""


class BlockRow(NamedTuple):
    """The 64-bit fields of a basic block."""

    first: int
    stop: int
    work: int
    test: int
    """The entry whose output says whether the condition holds, or -1 if there is no condition."""
    if_true: int
    if_false: int
    most_turns: int
    """How often in a row the condition may hold."""
    needs_caller: int
    """Whether a call that comes to this block returns, for its caller to do the block's work."""


@dataclass(frozen=True)
class FlowRunner(NativeFunction):
    """Runs blocks from `start` on until `work` is spent, and returns the next one."""

    capacity: int
    """The most operands that a kernel may have."""

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        block, work = (Variable(KernelValue(code, I64, each)) for each in ("%start", "%work"))
        with code.repeat() as again:
            at = block.value
            failed = run_alone(_field(at, "first"), _field(at, "stop"), self.capacity)
            holds = self._holds(code, _field(at, "test"))
            counter = Pointer.parameter(code, "%turns", I64) + at
            turns = code.select(holds, counter.load() + 1, 0)
            counter.store(turns)
            following = code.select(holds, _field(at, "if_true"), _field(at, "if_false"))
            is_endless = code.compare("slt", _field(at, "most_turns"), turns)
            work.value -= _field(at, "work")
            outcome = code.select(is_endless, FLAGGED - 1 - at, following)
            block.value = outcome = code.select(failed, FLAGGED, outcome)
            is_own = code.compare("eq", _field(following, "needs_caller"), 0)
            has_time = code.compare("slt", 0, work.value)
            again.value = code.compare("sle", 0, outcome) & is_own & has_time
        return code.module(name, _PARAMETERS, block.value)

    def _holds(self, code: Code, test: KernelValue) -> KernelValue:
        holds = Variable(code.constant(BOOL, 0))
        with code.when(code.compare("sle", 0, test)):
            entry = Entry.at(test)
            output = entry.operands(self.capacity) + (entry.operand_count - 1)
            holds.value = code.compare("ne", output.follow(I8).load(), 0)
        return holds.value


def _field(block: KernelValue, name: str) -> KernelValue:
    row = Pointer.parameter(block.code, "%blocks", I64) + block * len(BlockRow._fields)
    return (row + BlockRow._fields.index(name)).load()
