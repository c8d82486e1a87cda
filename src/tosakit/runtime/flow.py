"""Loops and branches as basic blocks, for the native loop to go through.

A block that is worth several threads, or that has an operator without a kernel, is run from Python
like any other steps. Even then the native loop picks the next block, and counts the turns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from tosakit.compiler.schedule import ControlSteps, ScheduledStep
from tosakit.compiler.steps import Fallback
from tosakit.compiler.views import address_of
from tosakit.ir.graph import Node
from tosakit.kernels.flow import BlockRow

_Part = TypeVar("_Part")
_UNLIMITED = (1 << 63) - 1


@dataclass
class BasicBlock:
    launches: range
    """By their numbers in the schedule."""
    if_false: int
    """The next block, unless there is a condition and it holds."""
    fallback: Fallback | None = None
    """It comes before the launches."""
    if_true: int | None = None
    """If there is a condition, it is what the last launch writes."""
    loop: Node | None = None
    """The loop whose condition that is."""


@dataclass
class FlowGraph:
    """One of a schedule's own steps that is a loop or a branch. It ends with an empty block."""

    blocks: list[BasicBlock] = field(default_factory=list)

    @classmethod
    def of(cls, control: ControlSteps, first_launch: int) -> "FlowGraph":
        graph = cls([BasicBlock(range(first_launch, first_launch), 1)])
        graph._add([control])
        return graph

    def _begin(self, fallback: Fallback | None = None) -> int:
        """Start a block, to which the one before leads unless it is told otherwise."""
        number, launch = len(self.blocks), self.blocks[-1].launches.stop
        self.blocks.append(BasicBlock(range(launch, launch), number + 1, fallback))
        return number

    def _add(self, steps: Sequence[ScheduledStep]) -> None:
        for step in steps:
            if isinstance(step, ControlSteps):
                self._add_control(step)
            elif isinstance(step, Fallback):
                self._begin(step)
            else:
                so_far = self.blocks[-1].launches
                self.blocks[-1].launches = range(so_far.start, so_far.stop + len(step.launches))

    def _add_control(self, control: ControlSteps) -> None:
        head = self._begin()
        self._add(control.test)
        test = self.blocks[-1]
        test.if_true = self._begin()
        self._add(control.taken)
        last = self.blocks[-1]
        test.if_false = self._begin()
        if control.otherwise is None:
            test.loop, last.if_false = control.node, head
        else:
            self._add(control.otherwise)
            last.if_false = self._begin()


class Flow(Generic[_Part]):
    """A `FlowGraph` for one call's sizes.

    `measure` gives a block's entries, its work, and its parts if Python has to run them.
    """

    def __init__(
        self,
        graph: FlowGraph,
        measure: Callable[[BasicBlock], tuple[range, int, list[_Part]]],
        loop_limit: int,
    ) -> None:
        self.blocks = graph.blocks
        self.end = len(graph.blocks) - 1
        self.parts: list[list[_Part]] = []
        rows = []
        for number, block in enumerate(graph.blocks):
            entries, work, parts = measure(block)
            self.parts.append(parts)
            row = BlockRow(
                first=entries.stop if parts else entries.start,
                stop=entries.stop,
                work=work,
                test=-1 if block.if_true is None else entries.stop - 1,
                if_true=block.if_true or 0,
                if_false=block.if_false,
                most_turns=min(loop_limit, _UNLIMITED) if block.loop else _UNLIMITED,
                needs_caller=bool(parts) or number == self.end,
            )
            rows.append(row)
        self._table = np.array(rows, np.int64)
        self.address = address_of(self._table)
