"""Updating state where it lies, so that neither a turn of a loop nor a run copies it.

Steps are planned as if each buffer were new. A buffer is then made an alias of the state that it
follows, if nothing reads the old state after that is begun.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tosakit.compiler.expr import load
from tosakit.compiler.lowering.movement import gather_along
from tosakit.compiler.scattering import Scatter
from tosakit.compiler.steps import PlanStep, Step
from tosakit.compiler.views import Buffer, View
from tosakit.ir.extents import is_fixed
from tosakit.kernels.types import I64


class RowBackup(NamedTuple):
    """Where a run keeps what a SCATTER overwrites in a variable, so that it can be put back."""

    values: View
    indices: View
    """The caller fills these with -1, which is what they stay unless the rows have been saved."""
    rows: View


def copy_step(source: View, output: View) -> Step:
    return Step(None, load(source), output, ())


class StateUpdater:
    """Edits the steps of a block, whose outputs are `kept`."""

    def __init__(
        self, steps: Sequence[PlanStep], kept: Collection[Buffer], aliases: dict[Buffer, Buffer]
    ) -> None:
        self._kept = kept
        self._aliases = aliases
        self._steps: dict[PlanStep, list[PlanStep]] = {step: [step] for step in steps}
        """What takes the place of each."""
        self._copies: list[PlanStep] = []
        self._last_read: dict[Buffer, int] = {}
        self._writers: defaultdict[Buffer, list[tuple[int, PlanStep]]] = defaultdict(list)
        for position, step in enumerate(steps):
            self._last_read.update((view.buffer, position) for view in step.reads())
            for view in step.writes():
                self._writers[view.buffer].append((position, step))

    @property
    def steps(self) -> list[PlanStep]:
        return [*(step for each in self._steps.values() for step in each), *self._copies]

    def update(self, state: View, result: View) -> None:
        """Have `state` hold `result`, an output of the block, at the end. Both are whole."""
        writers = self._writers[result.buffer]
        if copies := self._copies_between(state.buffer, result.buffer):
            self._drop(copies, state.buffer)
        elif (
            writers
            and result.buffer not in self._aliases
            and self._last_read.get(state.buffer, -1) < writers[0][0]
        ):
            self._aliases[result.buffer] = state.buffer
        elif writers:
            self._copies.append(copy_step(result.reshape(state.shape), state))

    def update_undoably(self, state: View, result: View) -> list[RowBackup]:
        """Update `state` if only SCATTERs lead to `result`. The list is empty if it is not."""
        copies = self._copies_between(state.buffer, result.buffer)
        changes = [x for copy in copies[::-1] for _, x in self._writers[copy.output.buffer][1:]]
        scatters = [(x, x.accumulation) for x in changes if isinstance(x, Step)]
        fixed = [
            (step, each)
            for step, each in scatters
            if isinstance(each, Scatter) and is_fixed(*each.values.shape, *each.shape)
        ]
        if not changes or len(fixed) < len(changes):
            return []
        self._drop(copies, state.buffer)
        return [self._back_up(*each) for each in fixed]

    def _back_up(self, step: Step, scatter: Scatter) -> RowBackup:
        indices = View.new(I64, scatter.indices.shape)
        rows = View.new(scatter.values.buffer.type, scatter.shape)
        old = gather_along(scatter.values, 1, load(scatter.spread_indices).to(I64), rows.shape)
        saving = [Step(None, old, rows, step.nodes), copy_step(scatter.indices, indices)]
        self._steps[step] = [*saving, step]
        return RowBackup(scatter.values, indices, rows)

    def _copies_between(self, state: Buffer, result: Buffer) -> list[Step]:
        """The steps that lead back from `result` to `state`, each a copy of a buffer that dies."""
        copies, buffer = [], result
        while buffer is not state:
            if not self._writers[buffer] or buffer in self._aliases:
                return []
            position, step = self._writers[buffer][0]
            source = _copied(step)
            if source is None or source in self._kept or self._last_read[source] > position:
                return []
            assert isinstance(step, Step)
            copies.append(step)
            buffer = source
        return copies

    def _drop(self, copies: Iterable[Step], state: Buffer) -> None:
        for step in copies:
            self._steps[step] = []
            self._aliases[step.output.buffer] = state


def _copied(step: PlanStep) -> Buffer | None:
    """The buffer that a step copies byte for byte, if that is all that it does."""
    if not isinstance(step, Step) or step.accumulation or step.body.operation != "load":
        return None
    source, output = step.body.view, step.output
    assert source is not None
    is_alike = source.shape == output.shape and source.buffer.type == output.buffer.type
    return source.buffer if is_alike and source.is_whole and output.is_whole else None
